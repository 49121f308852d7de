// Self-checking bench for `top`. It prints PASS, or ends with an error, also if the design stalls.
//
//   $ iverilog -g2012 -o tb top.v top_tb.v && vvp tb
//   $ verilator --binary --top-module top_tb top.v top_tb.v && obj_dir/Vtop_tb
//
// The second is much the faster, and a long bench, such as a spotter's, needs it.
// It plays inputs.hex and expects expected.hex, the integer model's answer; each line is tlast, then tdata.
// +vectors=DIR reads them from another folder, +seed=N changes the stalls, and +vcd writes top_tb.vcd.
//
//   Round 0: full rate, with the sequences back to back.
//   Round 1: random stalls on both ports.
//   Round 2: cut short by a reset in the middle of a sequence.
//   Round 3: from the start again, with long stalls.
module top_tb;
  localparam IN_BITS = 8;
  localparam OUT_BITS = 48;
  localparam PATIENCE = 1320;  // clocks without a beat on either port

  reg clk = 0;
  reg rst = 1;
  reg [IN_BITS-1:0] s_axis_tdata = 0;
  reg s_axis_tvalid = 0;
  reg s_axis_tlast = 0;
  reg m_axis_tready = 0;
  wire s_axis_tready, m_axis_tvalid, m_axis_tlast;
  wire [OUT_BITS-1:0] m_axis_tdata;

  top dut (
    .clk(clk), .rst(rst),
    .s_axis_tdata(s_axis_tdata), .s_axis_tvalid(s_axis_tvalid),
    .s_axis_tready(s_axis_tready), .s_axis_tlast(s_axis_tlast),
    .m_axis_tdata(m_axis_tdata), .m_axis_tvalid(m_axis_tvalid),
    .m_axis_tready(m_axis_tready), .m_axis_tlast(m_axis_tlast)
  );

  string folder;
  reg [31:0] noise;
  reg [IN_BITS-1:0] next_data;
  reg [OUT_BITS-1:0] wanted_data;
  reg next_last, wanted_last, more_in, more_out, taken, given, waiting, inside_sequence;
  integer inputs, expected, round, sent, checked, quiet;

  function automatic integer open_vectors(input string name);
    open_vectors = $fopen({folder, "/", name}, "r");
    if (open_vectors == 0) $fatal(1, "FAIL: cannot open %s/%s", folder, name);
  endfunction

  // The bench drives its outputs while the clock is low, and samples just before the rising edge.
  task tick;
    begin
      #1 clk = 1;
      #1 clk = 0;
      noise = noise ^ (noise << 13);
      noise = noise ^ (noise >> 17);
      noise = noise ^ (noise << 5);
    end
  endtask

  task fetch_input;
    more_in = $fscanf(inputs, "%h %h\n", next_last, next_data) == 2;
  endtask

  task fetch_expected;
    more_out = $fscanf(expected, "%h %h\n", wanted_last, wanted_data) == 2;
  endtask

  function automatic reg willing(input [3:0] draw);
    willing = round == 0 || draw < (round == 3 ? 2 : 9);
  endfunction

  task step;
    begin
      if (!s_axis_tvalid) begin
        s_axis_tvalid = more_in && willing(noise[3:0]);
        s_axis_tdata = s_axis_tvalid ? next_data : ~next_data;
        s_axis_tlast = s_axis_tvalid ? next_last : noise[8];
      end
      m_axis_tready = willing(noise[7:4]);
      #1;
      if (^{s_axis_tready, m_axis_tvalid} === 1'bx) $fatal(1, "FAIL: round %0d: a handshake is unknown", round);
      if (waiting && !m_axis_tvalid) $fatal(1, "FAIL: round %0d: beat %0d was withdrawn", round, checked);
      if (m_axis_tvalid && !more_out) $fatal(1, "FAIL: round %0d: beat %0d is one too many", round, checked);
      if (m_axis_tvalid && {m_axis_tlast, m_axis_tdata} !== {wanted_last, wanted_data})
        $fatal(1, "FAIL: round %0d, beat %0d: got %h %h, expected %h %h",
               round, checked, m_axis_tlast, m_axis_tdata, wanted_last, wanted_data);
      taken = s_axis_tvalid && s_axis_tready;
      given = m_axis_tvalid && m_axis_tready;
      waiting = m_axis_tvalid && !m_axis_tready;
      tick;
      if (taken) begin
        sent = sent + 1;
        inside_sequence = !s_axis_tlast;
        s_axis_tvalid = 0;
        fetch_input;
      end
      if (given) begin
        checked = checked + 1;
        fetch_expected;
      end
      quiet = taken || given ? 0 : quiet + 1;
    end
  endtask

  task reset;
    begin
      {rst, s_axis_tvalid, waiting} = 3'b100;
      tick;
      rst = 0;
    end
  endtask

  initial begin
    if (!$value$plusargs("vectors=%s", folder)) folder = ".";
    if (!$value$plusargs("seed=%d", noise)) noise = 0;
    noise = noise * 2 + 32'h9e3779b9;
    if ($test$plusargs("vcd")) begin
      $dumpfile("top_tb.vcd");
      $dumpvars(0, dut);
    end
    #1 if (s_axis_tready !== 1'b0) $fatal(1, "FAIL: ready during reset");
    reset;
    for (round = 0; round < 4; round = round + 1) begin
      inputs = open_vectors("inputs.hex");
      expected = open_vectors("expected.hex");
      {sent, checked, quiet, inside_sequence} = 0;
      fetch_input;
      fetch_expected;
      if (!more_in || !more_out) $fatal(1, "FAIL: there are no vectors to check");
      while ((more_in || more_out) && !(round == 2 && sent >= 3 && inside_sequence)) begin
        step;
        if (quiet > PATIENCE) $fatal(1, "FAIL: round %0d: stalled after %0d beats in, %0d out", round, sent, checked);
      end
      if (round == 2) begin
        repeat (20) step;
        reset;
      end else begin
        repeat (42) step;  // nothing more may come out
      end
      $fclose(inputs);
      $fclose(expected);
    end
    $display("PASS");
    $finish;
  end
endmodule
