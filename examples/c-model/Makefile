# make && mrc run --agent ./model --waivers waivers.yaml
CFLAGS ?= -O2 -Wall -Wextra -pedantic
SOURCES = agent.c frame.c json.c responder.c

model: $(SOURCES) frame.h json.h responder.h
	$(CC) -std=c11 $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(SOURCES)

clean:
	rm -f model

.PHONY: clean
