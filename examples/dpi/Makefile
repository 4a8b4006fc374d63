# Builds the bench with Verilator 5. Then: mrc run --socket --agent build/Vbench
RTL = ../rtl
JSON = ../c-model
BUILD = build
CFLAGS = -std=c11 -O2 -Wall -Wextra -Werror -I$(JSON)

$(BUILD)/Vbench: mrc_pkg.sv bench.sv $(wildcard $(RTL)/*.sv) $(BUILD)/mrc_dpi.o $(BUILD)/json.o
	verilator --binary -j 0 --timescale 1ns/1ps --top-module bench --Mdir $(BUILD) -I$(RTL) \
		$(filter %.sv,$^) $(abspath $(filter %.o,$^))

vpath json.c $(JSON)
$(BUILD)/%.o: %.c
	mkdir -p $(BUILD)
	$(CC) $(CFLAGS) -c -o $@ $<
