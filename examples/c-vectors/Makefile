# make && ./check_vectors ../../vectors/mrc_vectors
CFLAGS ?= -O2 -Wall -Wextra -pedantic
JSON = ../c-model
SOURCES = main.c input.c layouts.c parse.c $(JSON)/json.c

check_vectors: $(SOURCES) input.h layouts.h parse.h $(JSON)/json.h
	$(CC) -std=c11 -I$(JSON) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(SOURCES) -lz

clean:
	rm -f check_vectors

.PHONY: clean
