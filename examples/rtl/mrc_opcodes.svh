// Table 6-2. A module uses only some of them.
// verilator lint_off UNUSEDPARAM
localparam logic [7:0] WRITE_FIRST = 8'hC6, WRITE_MIDDLE = 8'hC7, WRITE_LAST = 8'hC8, WRITE_ONLY = 8'hCA;
localparam logic [7:0] WRITE_LAST_IMMEDIATE = 8'hC9, WRITE_ONLY_IMMEDIATE = 8'hCB;
localparam logic [7:0] ACK = 8'hD1, SACK = 8'hDC, NACK = 8'hDD, PROBE = 8'hDE;
localparam logic [7:0] ENDPOINT_REQUEST = 8'hD8, ENDPOINT_RESPONSE = 8'hD9;
// verilator lint_on UNUSEDPARAM
