// Stores one frame, and checks its iCRC on the way in (§6.2.2.1). It takes the next after `done`.
module mrc_rx (
    input  logic         clk,
    input  logic         rst,
    input  logic [255:0] tdata,
    input  logic [31:0]  tkeep,
    input  logic         tlast,
    input  logic         tvalid,
    output logic         tready,

    output logic         valid,
    output logic [767:0] header,   // the first 96 bytes, with the first in the top bits
    output logic [15:0]  length,
    output logic         icrc_ok,
    output logic         idle,
    input  logic         done,

    input  logic [7:0]   read_beat,
    output logic [255:0] read_data  // a cycle after read_beat
);
  // A state of zero and the bytes 10 to 13 of all ones stand for the start value and the masked LRH.
  localparam logic [255:0] ETHERNET = {144'h0, {112{1'b1}}};
  localparam logic [255:0] MASKED_0 = 256'hFFFF_00FF_0000_0000_0000_FF00_FFFF_FFFF << 80;  // TOS, TTL, checksum
  localparam logic [255:0] MASKED_1 = 256'h00FF_0000_0000_FFFF << 64;  // UDP checksum, BTH byte 4

  logic [255:0] buffer[0:255];
  logic [10:0] beat;
  logic [15:0] ip_end;
  logic [31:0] crc, next_crc;
  logic [767:0] first_beats;

  // The IP length finds the iCRC, since Ethernet may have padded the frame.
  wire [15:0] position = {beat, 5'd0};
  wire [15:0] end_now = beat == 0 ? {tdata[135:128], tdata[143:136]} + 16'd14 : ip_end;
  wire [255:0] before_end = lanes_below(end_now, position);
  wire [255:0] in_icrc = before_end & ~lanes_below(end_now - 16'd4, position);
  wire [255:0] masked = beat == 0 ? tdata & ~ETHERNET | MASKED_0 : beat == 1 ? tdata | MASKED_1 : tdata;

  // With the iCRC inverted, a good frame leaves a state of zero, and the zeros after it change nothing.
  mrc_crc #(.BYTES(32)) crc32 (.state(crc), .data((masked ^ in_icrc) & before_end), .next(next_crc));

  function automatic [255:0] lanes_below(input [15:0] limit, input [15:0] from);
    lanes_below = limit <= from ? 256'h0 : ~({256{1'b1}} << {limit - from, 3'd0});
  endfunction

  function automatic [15:0] count(input [31:0] keep);
    integer i;
    begin
      count = 16'd0;
      for (i = 0; i < 32; i = i + 1) count = count + {15'd0, keep[i]};
    end
  endfunction

  function automatic [767:0] reversed(input [767:0] bytes);
    integer i;
    for (i = 0; i < 96; i = i + 1) reversed[8*i+:8] = bytes[8*(95-i)+:8];
  endfunction

  assign tready  = !valid;
  assign idle    = !valid && beat == 0;
  assign icrc_ok = crc == 0;

  always_ff @(posedge clk) begin
    read_data <= buffer[read_beat];
    if (tvalid && tready) begin
      buffer[beat[7:0]] <= tdata;
      if (beat < 3) first_beats[256*beat[1:0]+:256] <= tdata;
      ip_end <= end_now;
      crc    <= next_crc;
      beat   <= beat + 1'b1;
      if (tlast) begin
        header <= reversed(beat < 3 ? first_beats | {512'h0, tdata} << 256 * beat[1:0] : first_beats);
        length <= position + count(tkeep);
        valid  <= 1'b1;
      end
    end
    if (rst || done) begin
      valid       <= 1'b0;
      beat        <= '0;
      crc         <= '0;
      first_beats <= '0;
    end
  end
endmodule
