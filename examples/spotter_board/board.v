// A keyword spotter on an iCE40 UP5K: an I²S microphone in, and a byte on the serial port for each detection.
// No board has run it. It is simulated at these pins, and built to a bitstream, by build.py.
//
// The byte is "0" plus the word's number. A byte that is received sets the threshold: signed, in eighths of a nat.
// Both go at 115,200 baud. Tie the microphone's L/R pin low.
module board #(
  parameter GAIN_BITS = 3  // 18 dB: such microphones give speech at about 60 dB under full scale
) (
  input clk_12mhz,
  output reg mic_sck = 0,
  output mic_ws,
  input mic_sd,
  input rx,
  output tx,
  output detected_n,  // low for a third of a second after a detection
  output reg lost_n = 1  // low for good, if the spotter was ever too late for a sample
);
  localparam BAUD = 52;  // clocks a bit

  reg clk = 0;  // 6 MHz
  always @(posedge clk_12mhz) clk <= !clk;
  reg [8:0] boot = 0;  // block RAM is not ready for the first microseconds
  wire rst = !boot[8];
  always @(posedge clk) if (rst) boot <= boot + 1;

  // 6 clocks a bit and 64 bits a sample make 15,625 Hz. That is 2.3% slow, and training covers 17%.
  reg [2:0] phase = 0;
  reg [5:0] slot = 0;
  reg [23:0] shifted = 0;
  reg [15:0] sample = 0;
  reg [7:0] threshold = `THRESHOLD;
  reg valid = 0;
  wire ready;
  wire fits = shifted[23-:GAIN_BITS+1] == {GAIN_BITS + 1{shifted[23]}};
  assign mic_ws = slot[5];
  always @(posedge clk) begin
    if (ready) valid <= 0;
    if (!rst) phase <= phase == 5 ? 0 : phase + 1;
    if (phase == 2) {mic_sck, shifted} <= {1'b1, shifted[22:0], mic_sd};
    if (phase == 5) {mic_sck, slot} <= {1'b0, slot + 6'd1};
    if (phase == 5 && slot == 24) begin  // the top bit came in slot 1
      sample <= fits ? shifted[23-GAIN_BITS-:16] : {shifted[23], {15{!shifted[23]}}};
      valid <= 1;
      if (valid && !ready) lost_n <= 0;
    end
  end

  wire [`OUT_BITS-1:0] result;
  wire detected;
  spotter core (
    .clk(clk), .rst(rst),
    .s_axis_tdata({threshold, sample}), .s_axis_tvalid(valid), .s_axis_tready(ready), .s_axis_tlast(1'b0),
    .m_axis_tdata(result), .m_axis_tvalid(detected), .m_axis_tready(1'b1), .m_axis_tlast()
  );

  reg [8:0] sending = 0;  // inverted, so that an empty register is an idle line
  reg [5:0] sent_for = 0;
  reg [20:0] lit = 0;
  assign tx = !sending[0], detected_n = lit == 0;
  always @(posedge clk) begin
    sent_for <= sent_for == BAUD - 1 ? 0 : sent_for + 1;
    if (sent_for == BAUD - 1) sending <= sending >> 1;
    if (lit != 0) lit <= lit + 1;
    if (detected && !rst) {sending, sent_for, lit} <= {~(result[7:0] + 8'd48), 1'b1, 6'd0, 21'd1};
  end

  reg [1:0] line = 2'b11;
  reg [3:0] bits_left = 0;
  reg [5:0] wait_for = 0;
  reg [7:0] received = 0;
  always @(posedge clk) begin
    line <= {line[0], rx};
    if (bits_left == 0) {bits_left, wait_for} <= {line[1] ? 4'd0 : 4'd10, 6'(BAUD / 2)};
    else if (wait_for != 0) wait_for <= wait_for - 1;
    else begin
      {bits_left, wait_for, received} <= {bits_left - 4'd1, 6'(BAUD - 1), line[1], received[7:1]};
      if (bits_left == 1 && line[1]) threshold <= received;
    end
  end
endmodule
