"""Yosys proves the whole `top` against specifications in plain Verilog, for every input. Planted faults must fail."""

from dataclasses import replace

import pytest
from amaranth.back import rtlil

from hwsim.design import Design
from hwsim.fixed import Format, datapath
from hwsim.netlist import Builder, Kind
from hwsim.rtl.arithmetic.elements import Arithmetic
from hwsim.rtl.arithmetic.logic import Logic
from hwsim.synth.programs import yosys

HARNESS = """
module proof(input clk, input [{bits_in}:0] free, input free_last, output ok);
  wire [{bits_in}:0] in; wire last, valid; wire [{bits_out}:0] out;
  wire overflow = out[{flags}];
  top dut(.clk(clk), .rst(1'b0), .s_axis_tdata(in), .s_axis_tvalid(1'b1), .s_axis_tlast(last),
          .m_axis_tdata(out), .m_axis_tvalid(valid), .m_axis_tready(1'b1));
  {specification}
endmodule
"""
ANY_ONE_FRAME = "reg [255:0] frame; always @(posedge clk) frame <= frame; assign in = frame, last = 1;"


def top_of(design):
    return design.top()


def proven(top, specification, how):
    """True for a proof, False for a counterexample from reset; anything else is an error."""
    layout = top.layout
    sizes = {
        "bits_in": layout.input_bits - 1,
        "bits_out": layout.output_bits - 1,
        "flags": layout.flags.offset,
    }
    files = {
        "top.il": rtlil.convert(top, name="top", emit_src=False),
        "proof.v": HARNESS.format(specification=specification, **sizes),
    }
    script = [
        "read_rtlil top.il",
        "read_verilog proof.v",
        "hierarchy -top proof",
        "proc",
        "flatten",
        "memory",
    ]
    log = yosys([*script, "opt_clean", f"tee -q -o log sat -prove ok 1 {how}"], files, ["log"])["log"]
    assert ("SUCCESS!" in log) != ("model found" in log.replace("no model found", "")), log[-2000:]
    return "SUCCESS!" in log


def proven_for_any_frame(design, specification):
    """Every result must be right, and one must come, so that no proof is empty."""
    top = top_of(design)
    steps = top.timing.latency + 2
    verdict = f"""
      reg [7:0] waited = 0; reg seen = 0;
      always @(posedge clk) begin waited <= waited + 1; seen <= seen || valid; end
      assign ok = valid ? right : seen || waited < {steps - 1};
    """
    return proven(top, ANY_ONE_FRAME + specification + verdict, f"-seq {steps}")


def narrows(kind, wide, narrow, fold=False):
    """x, in 16 bits with 4 after the point, narrowed to 1 after the point."""
    b = Builder()
    net = b.build({"y": b.sum("y", b.input("x", 1, kind), [[1]])})
    form = Format.parse(narrow)
    formats = {"x": Format.parse(wide), "y": form, "y.weights": Format(1)}
    low, high = (-(2 ** (form.bits - 1)), 2 ** (form.bits - 1) - 1) if form.signed else (0, 2**form.bits - 1)
    up = {"floor": "0", "nearest": "rest >= 4", "even": "rest > 4 || rest == 4 && whole[0]"}[form.rounding]
    specification = f"""
      wire signed [31:0] x = {"$signed" if wide[0] == "s" else ""}(in[15:0]);
      wire signed [31:0] y = {"$signed" if form.signed else ""}(out[7:0]);
      wire signed [31:0] whole = x >>> 3, rest = x - 8 * whole;
      wire signed [31:0] rounded = {up} ? whole + 1 : whole;
      wire impossible = {int("inf" in wide)} && x == -32768;
      wire above = !impossible && rounded > {high}, below = impossible || rounded < {low + form.infinite};
      wire signed [31:0] wanted = impossible ? {low} : above ? {high} : below ? {low + form.infinite} : rounded;
      wire right = y == wanted && overflow == (above || below && {int(kind is not Kind.LOG)});
    """
    return proven_for_any_frame(Design(net, formats, fold=fold), specification)


@pytest.mark.parametrize(
    "case",
    [
        (Kind.REAL, "s12.4", "s5.1"),
        (Kind.REAL, "s12.4", "s7.1 even"),
        (Kind.REAL, "s12.4", "u4.1 floor"),
        (Kind.PROB, "u12.4", "u6.1 even"),
        (Kind.LOG, "s12.4 -inf", "s6.1 -inf"),
        (Kind.LOG, "s12.4 -inf", "s6.1 floor"),
        (Kind.LOG, "s12.4 -inf", "s6.1 -inf even", True),
    ],
    ids=str,
)
def test_rounding_and_saturation_match_their_specification(case):
    assert narrows(*case)


def test_a_limit_that_is_one_too_low_fails_the_proof(monkeypatch):
    clamp = Logic.clamp
    monkeypatch.setattr(Logic, "clamp", lambda self, x, low, high: clamp(self, x, low, high - 1))
    assert not narrows(Kind.REAL, "s12.4", "s5.1")


def test_ties_rounded_the_wrong_way_fail_the_proof(monkeypatch):
    build = Arithmetic.__init__

    def faulty(self, *arguments):
        build(self, *arguments)
        self.format = replace(self.format, rounding="nearest")

    monkeypatch.setattr(Arithmetic, "__init__", faulty)
    assert not narrows(Kind.REAL, "s12.4", "s7.1 even")


def picks_the_first_largest(fold=False):
    """Of five scores. −∞ has the lowest code, so the specification needs no case for it."""
    b = Builder()
    best, winner = b.max("pick", b.input("x", 5, Kind.LOG))
    form = Format.parse("s5.0 -inf")
    design = Design(b.build({"best": best, "winner": winner}), {"x": form, "pick": form}, fold=fold)
    specification = """
      reg signed [7:0] best; reg [7:0] winner; integer i;
      always @* begin
        best = $signed(in[4:0]); winner = 0;
        for (i = 1; i < 5; i = i + 1)
          if ($signed(in[8 * i +: 5]) > best) begin best = $signed(in[8 * i +: 5]); winner = i; end
      end
      wire right = out[15:0] == {winner, best} && !overflow;
    """
    return proven_for_any_frame(design, specification)


@pytest.mark.parametrize("fold", [False, True])
def test_the_max_unit_matches_its_specification(fold):
    assert picks_the_first_largest(fold)


def test_ties_given_to_the_later_fail_the_proof(monkeypatch):
    beats = Arithmetic.beats
    monkeypatch.setattr(Arithmetic, "beats", lambda self, later, earlier, **_: ~beats(self, earlier, later))
    assert not picks_the_first_largest()


def test_minus_infinity_that_can_win_fails_the_proof(monkeypatch):
    beats = Arithmetic.beats

    def faulty(self, later, earlier, **_):
        return beats(self, later, earlier) | (later.neg_inf & ~earlier.neg_inf)

    monkeypatch.setattr(Arithmetic, "beats", faulty)
    assert not picks_the_first_largest()


def leaky_sum(bits):
    """y = floor(3/8 of the last y, + 5/4 x), where x has 4 bits."""
    b = Builder()
    earlier = b.delay("earlier", b.later("y", 1, Kind.REAL))
    terms = b.add("y", earlier, b.input("x", 1), signs=(3 / 8, 5 / 4))
    formats = dict.fromkeys(["y", "earlier"], Format(bits, signed=True, rounding="floor"))
    return Design(b.build({"y": terms}), formats | {"x": Format(4, signed=True), "y.weights": Format(4, 3)})


def reported_range(design):
    """The range of y before saturation, if that is reported to lie inside its format."""
    found, form = design.datapath.bounds[1]["y"], design.datapath.formats["y"]
    low, high = int(found.low[0]), int(found.high[0])
    return (low, high) if form.low <= low and high <= form.high else None


def never_overflows(design):
    """By induction, for sequences of any length. A proven signal has no saturating logic, so its flag would
    show nothing: the hardware must instead equal a wide recursion that stays in the reported range.
    """
    top, (low, high) = top_of(design), reported_range(design)
    delay = top.timing.latency
    specification = f"""
      assign in = free, last = free_last;
      reg [{6 * delay - 1}:0] line = 0;
      always @(posedge clk) line <= {{line, 1'b1, last, in[3:0]}};
      wire due, ends; wire signed [3:0] x;
      assign {{due, ends, x}} = line[{6 * delay - 1} -: 6];
      reg signed [11:0] earlier = 0;
      wire signed [15:0] y = (3 * earlier + 10 * x) >>> 3;
      always @(posedge clk) earlier <= due && !ends ? y : 0;
      assign ok = valid == due && (!due || $signed(out[7:0]) == y && {low} <= y && y <= {high} && !overflow);
    """
    return proven(top, specification, f"-tempinduct -maxsteps {3 * delay + 4}")


def test_a_signal_that_is_reported_as_proven_cannot_overflow():
    assert never_overflows(leaky_sum(6))


def test_a_range_that_is_reported_too_narrow_fails_the_proof(monkeypatch):
    assert reported_range(leaky_sum(4)) is None
    reach = datapath.reach
    monkeypatch.setattr(datapath, "reach", lambda *arguments: reach(*arguments).clipped(-8, 7))
    assert not never_overflows(leaky_sum(4))
