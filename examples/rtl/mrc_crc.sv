// The CRC-32 of BYTES bytes at once, with the first byte in the low bits. The state is not inverted here.
module mrc_crc #(
    parameter int BYTES = 32
) (
    input  logic [31:0]        state,
    input  logic [8*BYTES-1:0] data,
    output logic [31:0]        next
);
  localparam int BITS = 8 * BYTES;

  // A CRC is linear, so each bit of the result is the parity of a fixed choice of the data's bits.
  function automatic [BITS-1:0] taps(input integer result_bit);
    logic [31:0] effect;
    integer i;
    begin
      effect = 32'hEDB88320;
      for (i = BITS - 1; i >= 0; i = i - 1) begin
        taps[i] = effect[result_bit];
        effect  = (effect >> 1) ^ (effect[0] ? 32'hEDB88320 : 32'h0);
      end
    end
  endfunction

  wire [BITS-1:0] mixed = {data[BITS-1:32], data[31:0] ^ state};
  for (genvar b = 0; b < 32; b++) begin : parity
    localparam logic [BITS-1:0] TAPS = taps(b);
    assign next[b] = ^(mixed & TAPS);
  end
endmodule
