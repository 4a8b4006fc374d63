// Puts Ethernet, IPv4, UDP and the iCRC around a reply, and sends it.
module mrc_tx (
    input  logic clk,
    input  logic rst,

    input  logic         start,        // only while idle
    output logic         idle,
    input  logic [47:0]  mac,
    input  logic [47:0]  peer_mac,
    input  logic [5:0]   dscp,
    input  logic [31:0]  source_ip,
    input  logic [31:0]  destination_ip,
    input  logic [15:0]  source_port,
    input  logic [15:0]  udp_port,
    input  logic [15:0]  udp_length,   // or 0 for the true one
    input  logic [383:0] reply,        // from the BTH on, with the first byte in the top bits
    input  logic [5:0]   reply_length,

    output logic [255:0] tdata,
    output logic [31:0]  tkeep,
    output logic         tlast,
    output logic         tvalid,
    input  logic         tready
);
  // The fields that the network may rewrite count as ones in the iCRC: TOS, TTL, both checksums, BTH byte 4.
  localparam logic [607:0] MASKED = {160'h00FF0000_00000000_FF00FFFF_00000000_00000000, 64'hFFFF, 40'hFF, 344'h0};

  wire [15:0] true_udp_length = 16'd12 + 16'(reply_length);
  wire [15:0] ip_length = 16'd20 + true_udp_length;
  wire [15:0] ip_start = {8'h45, dscp, 2'b00};
  wire [19:0] sum = 20'(ip_start) + 20'(ip_length) + 20'h4000 + 20'h4011 + 20'(source_ip[31:16])
      + 20'(source_ip[15:0]) + 20'(destination_ip[31:16]) + 20'(destination_ip[15:0]);
  wire [16:0] folded = 17'(sum[15:0]) + 17'(sum[19:16]);
  wire [15:0] checksum = ~(folded[15:0] + 16'(folded[16]));

  logic [607:0] packet;   // from the IP header on
  logic [639:0] covered;  // what the iCRC covers, in the order of the wire
  logic [767:0] frame;
  logic [6:0] left;
  logic [1:0] stage;
  wire [31:0] crc;
  localparam logic [1:0] IDLE = 0, ALIGN = 1, SEAL = 2, SEND = 3;

  mrc_crc #(.BYTES(80)) crc32 (.state(32'h0), .data(covered), .next(crc));

  function automatic [767:0] reversed(input [767:0] bytes);
    integer i;
    for (i = 0; i < 96; i = i + 1) reversed[8*i+:8] = bytes[8*(95-i)+:8];
  endfunction

  assign idle   = stage == IDLE;
  assign tvalid = stage == SEND;
  assign tdata  = frame[255:0];
  assign tlast  = left <= 32;
  assign tkeep  = ~({32{1'b1}} << left);

  always_ff @(posedge clk) begin
    case (stage)
      IDLE:
      if (start) begin
        packet <= {
          ip_start, ip_length, 32'h0000_4000, 16'h4011, checksum, source_ip, destination_ip,
          source_port, udp_port, udp_length != 0 ? udp_length : true_udp_length, 16'h0, reply
        };
        left  <= 7'd46 + 7'(reply_length);
        stage <= ALIGN;
      end
      ALIGN: begin
        // Leading zeros do not change a state of zero, so one CRC unit serves every length.
        covered <= 640'(reversed({32'hFFFF_FFFF, packet | MASKED, 128'h0})) << {7'd94 - left, 3'd0};
        frame   <= reversed({peer_mac, mac, 16'h0800, packet, 48'h0});
        stage   <= SEAL;
      end
      SEAL: begin
        frame <= frame | {736'h0, ~crc} << {left - 7'd4, 3'd0};
        stage <= SEND;
      end
      default:
      if (tready) begin
        frame <= frame >> 256;
        left  <= left - 7'd32;
        if (tlast) stage <= IDLE;
      end
    endcase
    if (rst) stage <= IDLE;
  end
endmodule
