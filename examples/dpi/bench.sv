// A plain SystemVerilog bench for the responder of ../rtl. In UVM, the driver and the monitor are your own.
package bench_pkg;
  timeunit 1ns;
  timeprecision 1ps;
  import mrc_pkg::*;

  localparam int SLOTS = 32;
  typedef enum bit [4:0] {
    MAC, PEER_MAC, OWN_IP, UDP_PORT, P_KEY, DSCP_CONTROL, DSCP_TRIMMED, DSCP_TRIMMED_LASTHOP,
    R_KEY, ADDRESS, LENGTH, WRITABLE, QPN, PEER_QPN, PEER_IP, QP_P_KEY, PMTU, FIRST_PSN, STATE
  } register_t;

  class responder_agent extends mrc_agent;
    // The module below carries these to and from the design.
    mrc_bytes_t to_drive[$];
    bit [73:0] to_write[$];  // a register's number, its index and its value
    bit [4:0] queried;
    bit [1:0] qp_state;
    bit design_is_idle;
    mrc_bytes_t memory[int];  // by R_Key

    local bit [SLOTS-1:0] qps_in_use, regions_in_use;
    local int serial;

    virtual function void drive(int port, mrc_bytes_t frame);
      to_drive.push_back(frame);
    endfunction

    virtual function longint unsigned skip_idle(longint unsigned ns);
      return design_is_idle ? ns : 0;
    endfunction

    local function void write(register_t which, int number, bit [127:0] value);
      to_write.push_back({which, number[4:0], value[63:0]});
    endfunction

    local function void copy(register_t which, int number, string path);
      write(which, number, 128'(mrc_number(path)));
    endfunction

    // Returns a QPN or R_Key whose low bits name a free slot, or 0 after a refusal.
    local function int new_number(bit [SLOTS-1:0] in_use);
      serial++;
      for (int slot = 0; slot < SLOTS; slot++) if (!in_use[slot]) return serial * SLOTS + slot;
      mrc_refuse("all are in use");
      return 0;
    endfunction

    local function void hello();
      write(MAC, 0, mrc_address("ports.0.mac"));
      write(PEER_MAC, 0, mrc_address("ports.0.peer_mac"));
      write(OWN_IP, 0, mrc_address("addresses.0"));
      copy(UDP_PORT, 0, "udp_port");
      copy(P_KEY, 0, "p_key");
      copy(DSCP_CONTROL, 0, "dscp.control");
      copy(DSCP_TRIMMED, 0, "dscp.trimmed");
      copy(DSCP_TRIMMED_LASTHOP, 0, "dscp.trimmed_lasthop");
      mrc_result("\"name\": \"example RTL responder, by DPI\", \"ports\": [1], \"hooks\": [\"skip_idle_time\"]");
      mrc_result("\"lacks\": [\"requestor\", \"completions\", \"ipv6\", \"srv6\"]");
      mrc_result("\"capabilities\": [\"trim_nack\", \"trim_lasthop\", \"ev_probe\"]");
      mrc_result("\"limits\": {\"latency_ns\": 2000, \"max_mpr\": 1, \"max_wimm\": 0, \"sack_threshold\": 16384}");
    endfunction

    local function void connect_qp(int qpn);
      copy(QPN, qpn, "qpn");
      copy(PEER_QPN, qpn, "peer_qpn");
      write(PEER_IP, qpn, mrc_address("peer_address"));
      copy(QP_P_KEY, qpn, "p_key");
      copy(PMTU, qpn, "pmtu");
      copy(FIRST_PSN, qpn, "receive_psn");
      write(STATE, qpn, 1);
    endfunction

    local function void register_memory();
      int r_key = new_number(regions_in_use);
      bit [63:0] address = {r_key, 32'h0}, length = mrc_number("length");
      if (length > 1 << 24) mrc_refuse("the bench holds regions of up to 16 MiB");
      if (length > 1 << 24 || r_key == 0) return;
      regions_in_use[r_key%SLOTS] = 1;
      repeat (int'(length)) memory[r_key].push_back(0);
      write(R_KEY, r_key, 128'(r_key));
      write(ADDRESS, r_key, 128'(address));
      copy(LENGTH, r_key, "length");
      copy(WRITABLE, r_key, "remote_write");
      mrc_result($sformatf("\"r_key\": %0d, \"address\": %0d", r_key, address));
    endfunction

    local function void fill_memory(int r_key, bit [7:0] value);
      for (int i = 0; i < memory[r_key].size(); i++) memory[r_key][i] = value;
    endfunction

    local function void read_memory(int r_key, int offset, int length);
      mrc_bytes_t data;
      for (int i = 0; i < length; i++) data.push_back(memory[r_key][offset+i]);
      mrc_result_bytes("data", data);
    endfunction

    virtual task call(string op);
      int qpn = 0, r_key = 0;
      if (mrc_has("qpn") != 0) qpn = int'(mrc_number("qpn"));
      if (mrc_has("r_key") != 0) r_key = int'(mrc_number("r_key"));
      case (op)
        "hello": hello();
        "create_qp": begin
          qpn = new_number(qps_in_use);
          if (qpn != 0) qps_in_use[qpn%SLOTS] = 1;
          mrc_result($sformatf("\"qpn\": %0d", qpn));
        end
        "connect_qp": connect_qp(qpn);
        "query_qp": begin
          queried = qpn[4:0];
          #12;
          mrc_result({"\"state\": ", qp_state == 2 ? "\"error\"" : "\"ready\""});
        end
        "destroy_qp": begin
          qps_in_use[qpn%SLOTS] = 0;
          write(STATE, qpn, 0);
        end
        "register_memory": register_memory();
        "deregister_memory": begin
          regions_in_use[r_key%SLOTS] = 0;
          memory.delete(r_key);
          write(WRITABLE, r_key, 0);
        end
        "fill_memory": fill_memory(r_key, 8'(mrc_number("byte")));
        "read_memory": read_memory(r_key, int'(mrc_number("offset")), int'(mrc_number("length")));
        default: mrc_refuse({"no operation ", op});
      endcase
      if (to_write.size() != 0) #(4 * to_write.size() + 8);
    endtask
  endclass
endpackage

module bench;
  timeunit 1ns;
  timeprecision 1ps;
  import mrc_pkg::*;
  import bench_pkg::*;

  logic clk = 0, rst = 1, idle;
  logic [255:0] rx_tdata, tx_tdata, dma_data;
  logic [31:0] rx_tkeep, tx_tkeep, dma_r_key, dma_offset;
  logic rx_tlast, rx_tvalid = 0, rx_tready, tx_tlast, tx_tvalid, tx_tready = 1, reg_write = 0, dma_valid;
  logic [4:0] reg_number, reg_index;
  logic [63:0] reg_data;
  logic [5:0] dma_bytes;
  logic [1:0] reg_qp_state;
  mrc_responder dut (.*);

  responder_agent agent = new;
  mrc_bytes_t going_in, coming_out;

  initial begin
    #20 rst = 0;
    agent.serve();
    $finish;
  end

  always begin
    wait (!mrc_clock_stopped);
    #2 clk = !clk;
  end

  // The driver
  always @(posedge clk) begin
    if (rx_tvalid && rx_tready && rx_tlast) agent.received();
    if (!rx_tvalid || rx_tready) begin
      logic [255:0] data;
      logic [31:0] keep;
      {data, keep} = '0;
      if (going_in.size() == 0 && agent.to_drive.size() != 0) going_in = agent.to_drive.pop_front();
      for (int lane = 0; lane < 32 && going_in.size() != 0; lane++) {keep[lane], data[8*lane+:8]} = {1'b1, going_in.pop_front()};
      {rx_tvalid, rx_tdata, rx_tkeep, rx_tlast} <= {keep[0], data, keep, going_in.size() == 0};
    end
  end

  // The monitor, with back-pressure in one cycle of four
  always @(posedge clk) begin
    if (!rst && $isunknown(tx_tvalid)) agent.fail("tx_tvalid is X or Z");
    if (!rst && tx_tvalid && tx_tready) begin
      if ($isunknown({tx_tkeep, tx_tlast})) agent.fail("tx_tkeep or tx_tlast is X or Z");
      for (int lane = 0; lane < 32; lane++) if (tx_tkeep[lane]) coming_out.push_back(tx_tdata[8*lane+:8]);
      if (tx_tlast) begin
        agent.transmitted(1, coming_out);
        coming_out.delete();
      end
    end
    tx_tready <= $urandom % 4 != 0;
  end

  // The registers and the host's memory
  always @(posedge clk) begin
    reg_write <= agent.to_write.size() != 0;
    reg_index <= agent.queried;
    if (agent.to_write.size() != 0) begin
      {reg_number, reg_index, reg_data} <= agent.to_write[0];
      agent.to_write.delete(0);
    end
    if (!rst && dma_valid)
      for (int i = 0; i < dma_bytes; i++) agent.memory[dma_r_key][dma_offset+i] = dma_data[8*i+:8];
  end

  always @(negedge clk) begin
    agent.qp_state = reg_qp_state;
    agent.design_is_idle = idle && !rx_tvalid;
  end
endmodule
