"""The text of each file in a Verilog bundle. The same design gives the same bytes."""

from __future__ import annotations

import json

import numpy as np
from amaranth.back import verilog
from jinja2 import Environment, PackageLoader, StrictUndefined

from hwsim import progress
from hwsim.fixed import Datapath, IntegerModel
from hwsim.fixed.stimulus import stimulus
from hwsim.netlist import Batch
from hwsim.netlist.batch import rows_per_sequence
from hwsim.netlist.wire import Ints
from hwsim.rtl.stream import Layout
from hwsim.rtl.top import Top
from hwsim.rtl.weights import memory_image

_CONSTRAINTS = """\
# Timing constraints for top. Set the period to your clock's, in ns; this is 24 MHz.
create_clock -name clk -period 41.667 [get_ports clk]
set_input_delay -clock clk 5 [get_ports {{rst s_axis_tdata* s_axis_tvalid s_axis_tlast m_axis_tready{more}}}]
set_output_delay -clock clk 5 [all_outputs]
"""
_SCRIPT = """\
# Run in this folder: yosys synth.ys
# For another family, change synth_ice40 to synth_ecp5, synth_xilinx or plain synth.
read_verilog top.v
synth_ice40 -top top -json top.json
stat
"""


def sources(top: Top, longest: int) -> dict[str, str]:
    """The design, its bench, its timing constraints and a Yosys script."""
    templates = Environment(
        loader=PackageLoader("hwsim.rtl", ""),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    # ASCII on one line, and with no slash or backtick, so that a name can neither leave its comment nor be a directive.
    templates.filters["quoted"] = lambda text: json.dumps(text).replace("`", "\\u0060").replace("*/", "*\\/")
    architecture = (
        "a frame per clock" if not top.fold else "folded" if top.fold is True else f"folded by {top.fold}"
    )
    header = templates.get_template("header.v.j2").render(top=top, architecture=architecture, longest=longest)
    with progress.task("Writing Verilog (Yosys takes about 20 s more, the first time)"):
        body = verilog.convert(top, name="top", emit_src=False, strip_internal_attrs=True)
    patience = 4 * (top.timing.latency + max(top.timing.interval.values())) + 1000
    return {
        "top.v": header + body,
        "top_tb.v": templates.get_template("bench.v.j2").render(top=top, patience=patience),
        "top.sdc": _CONSTRAINTS.format(more=" cfg_*" if top.regions else ""),
        "synth.ys": _SCRIPT,
    }


def default_stimulus(top: Top) -> Batch:
    """Back-to-back sequences, one of a single frame, short enough for an event-driven simulator."""
    clocks = max(top.timing.interval.values()) + (top.path.net.period - 1) * top.timing.interval[1]
    frames = int(np.clip(8000 // clocks, 4, 32))
    return stimulus(top.path.net, [frames, 1, frames // 2, frames // 2])


def vectors(path: Datapath, batch: Batch) -> dict[str, str]:
    """What the bench plays, what the integer model answers, and for a reloadable design the words to load."""
    layout = Layout.of(path)
    sent = path.encode(batch)
    codes = IntegerModel(path).codes(
        batch, sorted({name for wire in path.net.outputs.values() for name in wire.sources})
    )
    answers = codes.outputs(path, batch.lengths)
    flags = (codes.overflow + 2 * codes.impossible)[:, None]
    files = {
        "inputs.hex": _beats([field.to_bytes(sent[field.name]) for field in layout.inputs], batch.lengths),
        "expected.hex": _beats(
            [
                *(field.to_bytes(answers[field.name]) for field in layout.outputs),
                layout.flags.to_bytes(flags),
            ],
            rows_per_sequence(batch.lengths, path.net.period),
        ),
    }
    if image := memory_image(path):
        files["weights.hex"] = "".join(f"{address:x} {word:x}\n" for address, word in image)
    return files


def _beats(fields: list[np.ndarray], lengths: Ints) -> str:
    octets = np.hstack(fields or [np.zeros((lengths.sum(), 1), np.uint8)])[:, ::-1]
    last = np.isin(np.arange(len(octets)) + 1, np.cumsum(lengths))
    return "".join(f"{int(end)} {row.tobytes().hex()}\n" for end, row in zip(last, octets, strict=True))
