"""The user's data on the mapped netlist, with every answer checked against the integer model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hwsim import progress
from hwsim.errors import ToolError
from hwsim.netlist import Batch
from hwsim.netlist.batch import frame_numbers, rows_per_sequence
from hwsim.netlist.wire import Ints
from hwsim.rtl.export import verilog
from hwsim.rtl.top import Top
from hwsim.rtl.weights import memory_image
from hwsim.synth.asic.netlist import GateNetlist
from hwsim.synth.asic.simulator import LANES, Activity, Simulator, Stream

MOST_WORK = 500_000_000  # cells evaluated, each for all lanes; about ten seconds
MOST_BEATS = 1 << 15  # for each lane
LEAST_STRETCH = 256  # frames; a shorter sequence is never cut


@dataclass(frozen=True)
class Run:
    """The `activity` of this many `frames`, among which were `checked` different ones of the data."""

    activity: Activity
    frames: float
    checked: int


def run(netlist: GateNetlist, top: Top, batch: Batch, whole: bool) -> Run:
    """The lanes start evenly over the data and go round it, so that the design is never idle.

    They stop when all of it has been seen or, unless it is wanted `whole`, when the work has reached its limit.
    Counting starts once the pipeline is full.
    """
    period, timing = top.datapath.net.period, top.timing
    batch = _stretches(batch, period, whole)
    ends = np.cumsum(batch.lengths)
    firsts = np.searchsorted(ends, np.arange(LANES) * ends[-1] // LANES, side="right")
    rows = rows_per_sequence(batch.lengths, period)
    beats_in, beats_out = verilog.beats(top.datapath, batch)
    sent = _stream(netlist, "s_axis", beats_in, (ends - batch.lengths)[firsts])
    expected = _stream(netlist, "m_axis", beats_out, (np.cumsum(rows) - rows)[firsts])
    starts = expected.place.copy()
    shares = np.diff(starts, append=len(beats_out))

    simulator = Simulator(netlist)
    simulator.clock(rst=1)
    simulator.clock(rst=0, m_axis_tready=1)
    for address, word in memory_image(top.datapath):
        simulator.clock(cfg_write=1, cfg_address=address, cfg_data=word)
    if top.regions:
        simulator.clock(cfg_write=0)
        simulator.clock()
    due, frame = np.full(LANES, simulator.clocks), verilog.clocks_per_frame(top)

    def play(clocks: int) -> int:
        """Gives how many different frames have been checked so far."""
        if (row := simulator.play(sent, expected, due, 0, clocks)) is not None:
            raise ToolError(
                f"the mapped netlist differs from the integer model, first in the output beat {row}"
            )
        return int(np.minimum(expected.place - starts, shares).sum())

    with progress.task("Simulating the gates", len(beats_out)) as advance:
        advance(checked := play(timing.latency + frame))
        simulator.start_counting()
        before, loaded, frames = sent.place.sum(), simulator.work, 1
        while True:
            reached, work = expected.place.copy(), simulator.work
            advance(-checked + (checked := play((frames + 1) * frame)))
            if (expected.place == reached).any():
                raise ToolError("the mapped netlist stalls, and the integer model does not")
            if checked == len(beats_out) or (not whole and simulator.work - loaded > MOST_WORK):
                break
            frames = min(2 * frames, 1 + frames * MOST_WORK // (20 * (simulator.work - work)))
            frames = min(frames, int((shares - (expected.place - starts)).max()))
    return Run(simulator.activity(), (sent.place.sum() - before) / period, checked)


def _stretches(batch: Batch, period: int, whole: bool) -> Batch:
    """Long sequences cut into shorter ones, so that every lane has one; of very long data, an even sample."""
    steps = int(batch.lengths.sum())
    share = -(-steps // LANES) if whole else min(-(-steps // LANES), MOST_BEATS)
    longest = max(LEAST_STRETCH, -(-share // period)) * period
    starts = np.flatnonzero(frame_numbers(batch.lengths) % longest == 0)
    lengths = np.diff(starts, append=steps)
    kept = np.arange(len(lengths)) % max(1, steps // (LANES * max(share, longest))) == 0
    chosen = np.repeat(kept, lengths)
    return Batch({name: x[chosen] for name, x in batch.inputs.items()}, lengths[kept])


def _stream(netlist: GateNetlist, port: str, beats: np.ndarray, places: Ints) -> Stream:
    ports = {**netlist.inputs, **netlist.outputs}
    nets = np.array(ports[f"{port}_tdata"] + ports[f"{port}_tlast"])
    return Stream(nets, ports[f"{port}_tvalid"][0], ports[f"{port}_tready"][0], beats, places)
