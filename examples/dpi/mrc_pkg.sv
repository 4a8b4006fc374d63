// Serves the device protocol in lock step from a SystemVerilog bench. docs/rtl.md explains it.
package mrc_pkg;
  timeunit 1ns;
  timeprecision 1ps;

  typedef logic [7:0] mrc_bytes_t[$];
  bit mrc_clock_stopped;  // The bench's clock must stand still while this is set.

  // The arguments of the request that is being served. One that is missing refuses the request.
  import "DPI-C" function int mrc_has(input string path);
  import "DPI-C" function longint unsigned mrc_number(input string path);  // true is 1
  import "DPI-C" function string mrc_text(input string path);
  import "DPI-C" function void mrc_refuse(input string why);

  // A bench needs none of these.
  import "DPI-C" function int mrc_connect();
  import "DPI-C" function int mrc_next_request();
  import "DPI-C" function int mrc_take_bytes(input string path);
  import "DPI-C" function int mrc_take_address(input string path);
  import "DPI-C" function int mrc_take_frame();
  import "DPI-C" function int mrc_byte_count();
  import "DPI-C" function byte unsigned mrc_byte(input int index);
  import "DPI-C" function void mrc_put_json(input string text);
  import "DPI-C" function void mrc_put_hex(input byte unsigned value);
  import "DPI-C" function void mrc_reply(input longint unsigned now, input int fatal);

  function automatic mrc_bytes_t mrc_taken();
    mrc_bytes_t data;
    int count = mrc_byte_count();
    data.delete();
    for (int i = 0; i < count; i++) data.push_back(mrc_byte(i));
    return data;
  endfunction

  function automatic mrc_bytes_t mrc_bytes(string path);
    if (mrc_take_bytes(path) < 0) mrc_refuse(path);
    return mrc_taken();
  endfunction

  // Returns a MAC or an IP address, in the low bits.
  function automatic bit [127:0] mrc_address(string path);
    bit [127:0] address = 0;
    int count = mrc_take_address(path);
    for (int i = 0; i < count; i++) address = {address[119:0], mrc_byte(i)};
    return address;
  endfunction

  // Adds members to the result, such as "\"qpn\": 7".
  function automatic void mrc_result(string members);
    mrc_put_json({", ", members});
  endfunction

  function automatic void mrc_result_bytes(string key, mrc_bytes_t data);
    mrc_result({"\"", key, "\": \""});
    foreach (data[i]) mrc_put_hex(data[i]);
    mrc_put_json("\"");
  endfunction

  virtual class mrc_agent;
    longint unsigned look_every_ns = 32;           // at whether a frame has left, or the design is idle

    local longint unsigned origin, received_at;
    local int unreceived;
    local string broken;
    local int sent_ports[$];
    local longint unsigned sent_times[$];
    local mrc_bytes_t sent_frames[$];

    // Carries out any operation but `step`. It may take simulated time.
    virtual task call(string op);
      mrc_refuse({"no operation ", op});
      #1;  // Version 5.006 of Verilator lets an override wait only if this task does.
    endtask

    // Hands a frame to the bench's driver, which calls `received` once the design has taken all of it.
    virtual function void drive(int port, mrc_bytes_t frame);
      fail("the agent has no drive function");
    endfunction

    // Returns for how much of the next `ns` the clock may be stopped, as nothing would change.
    virtual function longint unsigned skip_idle(longint unsigned ns);
      return 0;
    endfunction

    function void received();
      unreceived--;
      received_at = now();
    endfunction

    // The bench's monitor calls this at the last beat of each frame that leaves the design.
    function void transmitted(int port, mrc_bytes_t frame);
      foreach (frame[i]) if ($isunknown(frame[i])) fail($sformatf("byte %0d of a frame is X or Z", i));
      sent_ports.push_back(port);
      sent_times.push_back(now());
      sent_frames.push_back(frame);
    endfunction

    // Ends the run with this cause and the time. The results so far are kept.
    function void fail(string why);
      if (broken == "") broken = $sformatf("%s at %0d ns of simulated time", why, origin + now());
    endfunction

    // Answers the tester until it hangs up. Call it once the design is out of reset.
    task serve();
      string op;
      origin = longint'($floor($realtime));
      if (mrc_connect() == 0) $fatal(1, "MRC_SOCKET names no socket; start this with `mrc run --socket`");
      forever begin
        if (mrc_next_request() == 0) break;
        op = mrc_text("op");
        if (broken == "" && op == "step") step();
        else if (broken == "") call(op);
        if (op == "hello" || op == "hello_switch")
          mrc_result($sformatf("\"protocol\": 1, \"mode\": \"lock_step\", \"time_origin_ns\": %0d", origin));
        if (broken != "") mrc_refuse(broken);
        mrc_reply(now(), int'(broken != ""));
      end
    endtask

    local function longint unsigned now();
      return longint'($floor($realtime)) - origin;
    endfunction

    local task step();
      longint unsigned stop = mrc_number("until"), wait_ns;
      int port;
      forever begin
        port = mrc_take_frame();
        if (port == 0) break;
        unreceived++;
        drive(port, mrc_taken());
      end
      while (now() < stop && sent_frames.size() == 0 && broken == "") begin
        wait_ns = unreceived == 0 ? skip_idle(stop - now()) : 0;
        mrc_clock_stopped = wait_ns != 0;
        if (!mrc_clock_stopped) wait_ns = look_every_ns;
        if (wait_ns > stop - now()) wait_ns = stop - now();
        #(wait_ns);
        mrc_clock_stopped = 0;
      end
      mrc_result($sformatf("\"received_at\": %0d, \"frames\": [", unreceived != 0 ? now() : received_at));
      while (sent_frames.size() != 0) begin
        mrc_put_json($sformatf("{\"port\": %0d, \"time\": %0d", sent_ports[0], sent_times[0]));
        mrc_result_bytes("data", sent_frames[0]);
        sent_ports.delete(0);
        sent_times.delete(0);
        sent_frames.delete(0);
        mrc_put_json(sent_frames.size() != 0 ? "}, " : "}");
      end
      mrc_put_json("]");
    endtask
  endclass
endpackage
