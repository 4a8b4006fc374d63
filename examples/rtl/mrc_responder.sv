// A responder for MRC writes over IPv4: one port, a window of 128 packets, and no completion queue.
// It handles one request at a time: check it, place it, record it, and answer it.
module mrc_responder #(
    parameter int QP_BITS = 5,  // It has 2 ** QP_BITS QPs, and as many regions.

    // Each of these puts in one bug.
    parameter bit BUG_NO_ICRC_CHECK = 0,
    parameter bit BUG_SHORT_WINDOW = 0,
    parameter bit BUG_NO_SACK_AFTER_GAP = 0,
    parameter bit BUG_IGNORES_DUPLICATES = 0,
    parameter bit BUG_NACK_DROPS_RTX = 0,
    parameter bit BUG_NO_BOUNDS_CHECK = 0
) (
    input  logic clk,
    input  logic rst,
    output logic idle,  // Nothing will change until a frame comes or a register is written.

    // Whole Ethernet frames with no FCS
    input  logic [255:0] rx_tdata,
    input  logic [31:0]  rx_tkeep,
    input  logic         rx_tlast,
    input  logic         rx_tvalid,
    output logic         rx_tready,
    output logic [255:0] tx_tdata,
    output logic [31:0]  tx_tkeep,
    output logic         tx_tlast,
    output logic         tx_tvalid,
    input  logic         tx_tready,

    // Registers; README.md has the map
    input  logic               reg_write,
    input  logic [4:0]         reg_number,
    input  logic [QP_BITS-1:0] reg_index,
    input  logic [63:0]        reg_data,
    output logic [1:0]         reg_qp_state,

    // Writes to host memory: the low dma_bytes bytes of dma_data
    output logic         dma_valid,
    output logic [31:0]  dma_r_key,
    output logic [31:0]  dma_offset,
    output logic [5:0]   dma_bytes,
    output logic [255:0] dma_data
);
  `include "mrc_opcodes.svh"
  localparam int QPS = 1 << QP_BITS;
  localparam int WINDOW = 128;
  localparam int SACK_THRESHOLD = 16384;
  localparam logic [1:0] QP_READY = 1, QP_ERROR = 2;
  localparam logic [7:0] ACKED = 8'h1F, INVALID_REQUEST = 8'h61, REMOTE_ACCESS_ERROR = 8'h62;
  localparam logic [2:0] CHECK = 0, PLACE = 1, RECORD = 2, ADVANCE = 3, ANSWER = 4;

  // The port
  logic [47:0] mac, peer_mac;
  logic [31:0] own_ip;
  logic [15:0] udp_port, port_p_key;
  logic [5:0] dscp_control, dscp_trimmed, dscp_trimmed_lasthop;

  // The regions, by the low bits of the R_Key
  logic [QPS-1:0] region_writable;
  logic [31:0] region_r_key[0:QPS-1], region_length[0:QPS-1];
  logic [63:0] region_address[0:QPS-1];

  // The QPs, by the low bits of the QPN (Table 7-5). Bit 0 of each bitmap is the expected PSN.
  logic [2*QPS-1:0] qp_states;
  logic [23:0] qp_qpn[0:QPS-1], qp_peer_qpn[0:QPS-1];
  logic [31:0] qp_peer_ip[0:QPS-1];
  logic [15:0] qp_p_key[0:QPS-1], qp_pmtu[0:QPS-1];
  logic [23:0] qp_cack[0:QPS-1], qp_msn[0:QPS-1];
  logic [7:0] qp_highest[0:QPS-1], qp_lowest_unsacked[0:QPS-1];  // both counted from cack_psn
  logic [7:0] qp_ooo_count[0:QPS-1];
  logic [31:0] qp_rcvd_bytes[0:QPS-1];
  logic [15:0] qp_trigger_count[0:QPS-1];
  logic [WINDOW-1:0] qp_received[0:QPS-1], qp_ends_message[0:QPS-1], qp_asks_for_ack[0:QPS-1];

  // The request
  wire rx_valid, rx_idle, icrc_ok, is_for_us, is_whole, is_trimmed, ecn_marked, ack_request, rtx;
  wire [767:0] header;
  wire [255:0] read_data;
  wire [63:0] address;
  wire [31:0] source_ip, destination_ip, r_key, dma_length;
  wire [23:0] qpn, psn;
  wire [15:0] length, source_port, udp_length, p_key, timestamp, probe_id, payload_start, payload_length;
  wire [7:0] opcode;
  wire [5:0] dscp;
  wire [1:0] endpoint_op;

  logic [2:0] stage;
  logic [7:0] read_beat, syndrome;
  logic [15:0] placed;
  logic is_reading, owes_sack, owes_ack, owes_nack, owes_response, advanced;
  wire tx_idle;
  wire done = stage == ANSWER && !(owes_sack || owes_ack || owes_nack || owes_response);

  mrc_rx rx (
      .tdata(rx_tdata), .tkeep(rx_tkeep), .tlast(rx_tlast), .tvalid(rx_tvalid), .tready(rx_tready),
      .valid(rx_valid), .idle(rx_idle), .*
  );
  mrc_parser parser (.*);

  assign idle = rx_idle && tx_idle && !dma_valid;
  assign reg_qp_state = qp_states[2*reg_index+:2];

  // Is it ours? P_Keys must name one partition, with a full member at either end (§6.3.1).
  wire [QP_BITS-1:0] q = qpn[QP_BITS-1:0];
  wire is_endpoint_request = opcode == ENDPOINT_REQUEST;
  wire [15:0] own_p_key = is_endpoint_request ? port_p_key : qp_p_key[q];
  wire p_key_ok = p_key[14:0] == own_p_key[14:0] && p_key[14:0] != 0 && (p_key[15] || own_p_key[15]);
  wire is_reply = opcode == ACK || opcode == SACK || opcode == NACK || opcode == ENDPOINT_RESPONSE;
  wire is_connected = qp_states[2*q+:2] == QP_READY && qp_qpn[q] == qpn && qp_peer_ip[q] == source_ip;
  wire is_request = is_for_us && destination_ip == own_ip && opcode[7:5] == 3'b110 && !is_reply
      && (is_endpoint_request ? qpn == 2 : is_connected) && p_key_ok;
  wire is_intact = is_whole && (icrc_ok || BUG_NO_ICRC_CHECK);

  // Where does it lie? PSNs wrap at 24 bits, and half of them lie behind the expected one (§6.3.1).
  wire [23:0] cack = qp_cack[q];
  wire [23:0] from_cack = psn - cack;
  wire [23:0] ahead = from_cack - 24'd1;
  wire in_window = ahead < 24'(BUG_SHORT_WINDOW ? WINDOW - 1 : WINDOW);
  wire [WINDOW-1:0] received = qp_received[q], ends_message = qp_ends_message[q];
  wire [WINDOW-1:0] asks_for_ack = qp_asks_for_ack[q], own_bit = WINDOW'(1) << ahead[6:0];
  wire is_duplicate = ahead[23] || (in_window && received[ahead[6:0]]);

  // May it be placed? A payload must suit its opcode and the length in its own RETH (Table 6-14).
  wire [31:0] pmtu = 32'(qp_pmtu[q]), size = 32'(payload_length);
  wire is_valid_write = udp_length[1:0] == 0 && (
      opcode == WRITE_ONLY ? size <= pmtu && size == dma_length
      : opcode == WRITE_FIRST ? size == pmtu && dma_length > pmtu
      : opcode == WRITE_MIDDLE ? size == pmtu && dma_length > 2 * pmtu
      : opcode == WRITE_LAST && dma_length > pmtu && size == (dma_length - 1 & pmtu - 1) + 1);
  wire [QP_BITS-1:0] r = r_key[QP_BITS-1:0];
  wire [63:0] offset = address - region_address[r];
  wire starts_inside = offset[63:32] == 0 && offset[31:0] <= region_length[r];
  wire ends_inside = size <= region_length[r] - offset[31:0] || BUG_NO_BOUNDS_CHECK;
  wire may_write = size == 0 || (region_writable[r] && region_r_key[r] == r_key && starts_inside && ends_inside);

  // The payload starts in the frame's third beat, and part of the way through it.
  wire [5:0] skipped = placed == 0 ? 6'(payload_start[4:0]) : 6'd0;
  wire [5:0] room = 6'd32 - skipped;
  wire [15:0] unplaced = payload_length - placed;
  wire [5:0] in_this_beat = unplaced < 16'(room) ? unplaced[5:0] : room;

  // A bitmap covers 64 PSNs, so successive ones sweep up from the oldest news (§7.5.2.2).
  wire [7:0] highest = qp_highest[q], lowest_unsacked = qp_lowest_unsacked[q];
  wire [7:0] sack_offset = highest <= 64 ? 8'd0 : lowest_unsacked >= highest - 64 ? highest - 8'd64 : lowest_unsacked;
  wire [63:0] bitmap = 64'({received, 1'b1} >> sack_offset);
  wire [23:0] rcvd_units = 24'((qp_rcvd_bytes[q] + 32'd255) >> 8);

  // The replies (Tables 7-6, 7-13, 7-15, 7-17 and 7-23). IPv4 has no flow label to reflect.
  wire is_probe = opcode == PROBE;
  wire [23:0] peer_qpn = qp_peer_qpn[q];
  wire [63:0] entropy_and_ids = {16'h0, source_port, peer_qpn[15:0], qpn[15:0]};
  wire [383:0] sack = {
    SACK, 8'h0, own_p_key, 8'h0, peer_qpn, 2'b00, rtx, 5'h0, cack,
    10'h0, ecn_marked, 3'b000, is_probe, 1'b0, is_probe ? probe_id : from_cack[15:0], entropy_and_ids,
    8'h0, cack, 24'h0, sack_offset, bitmap,
    timestamp, 8'h0, qp_ooo_count[q], 8'h0, rcvd_units
  };
  wire [383:0] nack = {
    NACK, 8'h0, own_p_key, 8'h0, peer_qpn, 2'b00, rtx && !BUG_NACK_DROPS_RTX, 5'h0, psn,
    16'h0, dscp == dscp_trimmed ? 8'h01 : 8'h02, 8'h0, entropy_and_ids, 8'h0, psn, 16'h2000, timestamp, 128'h0
  };
  wire [383:0] ack = {ACK, 8'h0, own_p_key, 8'h0, peer_qpn, 8'h0, cack, syndrome, qp_msn[q], 256'h0};
  wire [383:0] response = {
    ENDPOINT_RESPONSE, 8'h0, own_p_key, 32'h2, 16'h0, psn[15:0], 12'h0, endpoint_op, 210'h0, timestamp, 48'h0
  };

  wire tx_start = stage == ANSWER && !done && tx_idle;
  mrc_tx tx (
      .start(tx_start), .idle(tx_idle), .dscp(dscp_control), .source_ip(own_ip), .destination_ip(source_ip),
      .udp_length(owes_nack ? udp_length : 16'd0),  // A trim NACK carries the request's (§7.5.5.6).
      .reply(owes_sack ? sack : owes_nack ? nack : owes_response ? response : ack),
      .reply_length(owes_sack || owes_response ? 6'd48 : owes_nack ? 6'd32 : 6'd16),
      .tdata(tx_tdata), .tkeep(tx_tkeep), .tlast(tx_tlast), .tvalid(tx_tvalid), .tready(tx_tready), .*
  );

  always_ff @(posedge clk) begin
    dma_valid <= 1'b0;
    case (stage)
      CHECK:
      if (rx_valid) begin
        stage      <= ANSWER;
        syndrome   <= ACKED;
        read_beat  <= 8'd2;
        is_reading <= 1'b0;
        placed     <= '0;
        advanced   <= 1'b0;
        if (!is_request) begin
          // It is dropped in silence.
        end else if (is_trimmed) begin
          owes_nack <= !is_endpoint_request && (is_probe || in_window || ahead[23]);
        end else if (!is_intact) begin
          // So is this.
        end else if (is_endpoint_request) begin
          owes_response <= !endpoint_op[1];
        end else if (is_probe) begin
          owes_sack <= 1'b1;
        end else if (is_duplicate) begin
          // An older PSN would wrap ack_psn_offset, and so acknowledge some other packet.
          owes_sack <= (in_window || from_cack == 0 || &from_cack[23:15]) && !BUG_IGNORES_DUPLICATES;
          owes_ack  <= !BUG_IGNORES_DUPLICATES;
        end else if (in_window && is_valid_write && may_write) begin
          stage <= PLACE;
        end else if (in_window) begin
          // Both NAKs end the connection, as in RC (§6.3.5).
          syndrome          <= is_valid_write ? REMOTE_ACCESS_ERROR : INVALID_REQUEST;
          owes_ack          <= 1'b1;
          qp_states[2*q+:2] <= QP_ERROR;
        end
      end

      // Every packet has its own address, so it is placed in any order (§6.3.2).
      PLACE: begin
        read_beat  <= read_beat + 1'b1;
        is_reading <= 1'b1;
        if (unplaced == 0) begin
          stage <= RECORD;
        end else if (is_reading) begin
          dma_valid  <= 1'b1;
          dma_r_key  <= r_key;
          dma_offset <= offset[31:0] + 32'(placed);
          dma_bytes  <= in_this_beat;
          dma_data   <= read_data >> {skipped, 3'd0} & ~({256{1'b1}} << {in_this_beat, 3'd0});
          placed     <= placed + 16'(in_this_beat);
        end
      end

      RECORD: begin
        qp_received[q] <= received | own_bit;
        if (opcode == WRITE_LAST || opcode == WRITE_ONLY) qp_ends_message[q] <= ends_message | own_bit;
        if (ack_request) qp_asks_for_ack[q] <= asks_for_ack | own_bit;
        if (from_cack[7:0] > highest) qp_highest[q] <= from_cack[7:0];
        qp_ooo_count[q]     <= qp_ooo_count[q] + 1'b1;
        qp_rcvd_bytes[q]    <= qp_rcvd_bytes[q] + 32'(udp_length) + 32'd40;  // §8.3.1
        qp_trigger_count[q] <= qp_trigger_count[q] + (payload_length > 1024 ? payload_length : 16'd1024);
        owes_sack           <= ack_request || rtx || ecn_marked;
        stage               <= ADVANCE;
      end

      // cack_psn moves up by one each cycle, as far as the next hole.
      ADVANCE:
      if (received[0]) begin
        qp_cack[q]         <= cack + 1'b1;
        qp_received[q]     <= received >> 1;
        qp_ends_message[q] <= ends_message >> 1;
        qp_asks_for_ack[q] <= asks_for_ack >> 1;
        qp_highest[q]      <= highest - 1'b1;
        qp_ooo_count[q]    <= qp_ooo_count[q] - 1'b1;
        qp_msn[q]          <= qp_msn[q] + 24'(ends_message[0]);
        advanced           <= 1'b1;
        if (lowest_unsacked != 0) qp_lowest_unsacked[q] <= lowest_unsacked - 1'b1;
        // An ack request that overtook other packets is answered again once they are in (§7.5.2).
        if (asks_for_ack[0] && !BUG_NO_SACK_AFTER_GAP) owes_sack <= 1'b1;
        if (asks_for_ack[0] || ends_message[0]) owes_ack <= 1'b1;
      end else begin
        if (qp_trigger_count[q] > 16'(SACK_THRESHOLD)) owes_sack <= 1'b1;
        else if (!owes_sack && !advanced && from_cack[7:0] < lowest_unsacked) qp_lowest_unsacked[q] <= from_cack[7:0];
        stage <= ANSWER;
      end

      default:
      if (done) begin
        stage <= CHECK;
      end else if (tx_start && owes_sack) begin
        owes_sack             <= 1'b0;
        qp_trigger_count[q]   <= '0;
        qp_lowest_unsacked[q] <= sack_offset + 8'd64;
      end else if (tx_start) begin
        {owes_ack, owes_nack, owes_response} <= '0;
      end
    endcase

    if (reg_write) begin
      case (reg_number)
        0: mac <= reg_data[47:0];
        1: peer_mac <= reg_data[47:0];
        2: own_ip <= reg_data[31:0];
        3: udp_port <= reg_data[15:0];
        4: port_p_key <= reg_data[15:0];
        5: dscp_control <= reg_data[5:0];
        6: dscp_trimmed <= reg_data[5:0];
        7: dscp_trimmed_lasthop <= reg_data[5:0];
        8: region_r_key[reg_index] <= reg_data[31:0];
        9: region_address[reg_index] <= reg_data;
        10: region_length[reg_index] <= reg_data[31:0];
        11: region_writable[reg_index] <= reg_data[0];
        12: qp_qpn[reg_index] <= reg_data[23:0];
        13: qp_peer_qpn[reg_index] <= reg_data[23:0];
        14: qp_peer_ip[reg_index] <= reg_data[31:0];
        15: qp_p_key[reg_index] <= reg_data[15:0];
        16: qp_pmtu[reg_index] <= reg_data[15:0];
        17: begin
          qp_cack[reg_index]            <= reg_data[23:0] - 1'b1;
          qp_msn[reg_index]             <= '0;
          qp_highest[reg_index]         <= '0;
          qp_lowest_unsacked[reg_index] <= '0;
          qp_ooo_count[reg_index]       <= '0;
          qp_rcvd_bytes[reg_index]      <= '0;
          qp_trigger_count[reg_index]   <= '0;
          qp_received[reg_index]        <= '0;
          qp_ends_message[reg_index]    <= '0;
          qp_asks_for_ack[reg_index]    <= '0;
        end
        18: qp_states[2*reg_index+:2] <= reg_data[1:0];
        default: ;
      endcase
    end

    if (rst) begin
      stage           <= CHECK;
      qp_states       <= '0;
      region_writable <= '0;
      udp_port        <= 16'd4971;
      dma_valid       <= 1'b0;
      {owes_sack, owes_ack, owes_nack, owes_response} <= '0;
    end
  end
endmodule
