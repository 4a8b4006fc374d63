// Takes a request's fields from its first 96 bytes: Ethernet, IPv4, UDP, the BTH, and what its opcode adds.
module mrc_parser (
    input  logic [767:0] header,
    input  logic [15:0]  length,
    input  logic [47:0]  mac,
    input  logic [15:0]  udp_port,
    input  logic [5:0]   dscp_trimmed,
    input  logic [5:0]   dscp_trimmed_lasthop,

    output logic        is_for_us,  // as far as the end of its BTH
    output logic        is_whole,   // It has the lengths that it claims, and all the headers of its opcode.
    output logic        is_trimmed,
    output logic [5:0]  dscp,
    output logic        ecn_marked,
    output logic [31:0] source_ip,
    output logic [31:0] destination_ip,
    output logic [15:0] source_port,
    output logic [15:0] udp_length,

    output logic [7:0]  opcode,
    output logic [15:0] p_key,
    output logic [23:0] qpn,
    output logic        ack_request,
    output logic        rtx,
    output logic [23:0] psn,

    output logic [15:0] timestamp,  // 0 if it has none
    output logic [15:0] probe_id,
    output logic [1:0]  endpoint_op,
    output logic [63:0] address,
    output logic [31:0] r_key,
    output logic [31:0] dma_length,
    output logic [15:0] payload_start,
    output logic [15:0] payload_length
);
  `include "mrc_opcodes.svh"

  wire [111:0] ethernet = header[767-:112];
  wire [159:0] ip = header[655-:160];
  wire [63:0] udp = header[495-:64];
  wire [95:0] bth = header[431-:96];
  wire [191:0] after_bth = header[335-:192];

  wire [15:0] ip_length = ip[143:128];
  wire [19:0] sum = 20'(ip[159:144]) + 20'(ip[143:128]) + 20'(ip[127:112]) + 20'(ip[111:96]) + 20'(ip[95:80])
      + 20'(ip[79:64]) + 20'(ip[63:48]) + 20'(ip[47:32]) + 20'(ip[31:16]) + 20'(ip[15:0]);
  wire checksum_ok = sum[15:0] + 16'(sum[19:16]) == 16'hFFFF;
  wire is_plain_udp = ip[159:152] == 8'h45 && ip[109:96] == 0 && ip[87:80] == 17;

  assign dscp = ip[151:146];
  assign ecn_marked = ip[145:144] == 2'b11;
  assign {source_ip, destination_ip} = ip[63:0];
  assign source_port = udp[63:48];
  assign udp_length = udp[31:16];

  assign opcode = bth[95:88];
  wire [1:0] pad = bth[85:84];
  wire [3:0] version = bth[83:80];
  assign p_key = bth[79:64];
  assign qpn = bth[55:32];
  assign ack_request = bth[31];
  assign rtx = bth[29];
  assign psn = bth[23:0];

  // A write has a METH, perhaps a TSETH, a RETH and perhaps an ImmDt (§6.2.2).
  wire is_write = opcode >= WRITE_FIRST && opcode <= WRITE_ONLY_IMMEDIATE;
  wire has_tseth = is_write && bth[28];
  wire has_immdt = opcode == WRITE_LAST_IMMEDIATE || opcode == WRITE_ONLY_IMMEDIATE;
  assign {address, r_key, dma_length} = has_tseth ? after_bth[127:0] : after_bth[159:32];

  // A PETH and an ERTH are 16 bytes each, and end alike (Tables 7-19 and 7-21).
  wire is_short_request = opcode == PROBE || opcode == ENDPOINT_REQUEST;
  assign probe_id = after_bth[159:144];
  assign endpoint_op = after_bth[177:176];

  // A trim may have cut the timestamp off.
  assign timestamp = has_tseth && length >= 60 ? after_bth[159:144]
      : is_short_request && length >= 70 && after_bth[67:64] == 1 ? after_bth[95:80] : 16'd0;

  assign payload_start = is_write ? 16'd74 + (has_tseth ? 16'd4 : 16'd0) + (has_immdt ? 16'd4 : 16'd0)
      : is_short_request ? 16'd70 : 16'd54;
  wire [15:0] overhead = payload_start - 16'd14 + 16'd4 + (is_write ? 16'(pad) : 16'd0);
  assign payload_length = ip_length - overhead;

  // Some switches leave the IP length and checksum stale when they trim.
  assign is_trimmed = dscp == dscp_trimmed || dscp == dscp_trimmed_lasthop;
  assign is_for_us = length >= 54 && ethernet[111:64] == mac && ethernet[15:0] == 16'h0800 && is_plain_udp
      && (checksum_ok || is_trimmed) && udp[47:32] == udp_port && version == 0;
  assign is_whole = ip_length <= length - 16'd14 && ip_length >= overhead && udp_length == ip_length - 16'd20;
endmodule
