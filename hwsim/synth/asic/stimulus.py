"""The user's data on the mapped netlist, with every answer checked against the integer model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hwsim import progress
from hwsim.errors import ToolError
from hwsim.netlist import Batch
from hwsim.netlist.batch import Array, frame_numbers, rows_per_sequence
from hwsim.netlist.wire import Ints
from hwsim.rtl.export import verilog
from hwsim.rtl.top import Top
from hwsim.rtl.weights import memory_image
from hwsim.synth.asic.netlist import GateNetlist
from hwsim.synth.asic.simulator import LANES, Activity, Simulator, Stream

MOST_WORK = 500_000_000  # cells evaluated, each for all lanes; about ten seconds
MOST_BEATS = 1 << 15  # for each lane
GLITCH_WORK = 20_000_000  # the part of it that is run again with delays
LEAST_STRETCH = 256  # frames; a shorter sequence is never cut


@dataclass(frozen=True)
class Run:
    """The `activity` of this many `frames`, among which were `checked` different ones of the data.

    `glitching` adds the glitches, at their rate in the first of those frames.
    """

    activity: Activity
    glitching: Activity
    frames: int
    checked: int


@dataclass(frozen=True)
class _Bench:
    """Beats are offered at a steady `pace`, in clocks."""

    simulator: Simulator
    sent: Stream
    expected: Stream
    pace: int

    def play(self, clocks: int) -> Activity:
        """Gives the activity since counting started."""
        if (row := self.simulator.play(self.sent, self.expected, self.pace, clocks)) is not None:
            raise ToolError(
                f"the mapped netlist differs from the integer model, first in the output beat {row}"
            )
        return self.simulator.activity()

    def fork(self, seconds: Array | None = None) -> _Bench:
        streams = (s._replace(place=s.place.copy(), due=s.due.copy()) for s in (self.sent, self.expected))
        return _Bench(self.simulator.fork(seconds), next(streams), next(streams), self.pace)


def run(netlist: GateNetlist, top: Top, batch: Batch, whole: bool, seconds: Array) -> Run:
    """The lanes start evenly over the data and go round it, so that the design is never idle.

    They stop when all of it has been seen or, unless it is wanted `whole`, when the work has reached its limit.
    Counting starts once the pipeline is full. `seconds` has the delay of each net's driver, for the glitches.
    """
    period, pace = top.datapath.net.period, top.timing.pace
    batch = _stretches(batch, period, whole)
    ends, rows = np.cumsum(batch.lengths), rows_per_sequence(batch.lengths, period)
    firsts = np.searchsorted(ends, np.arange(LANES) * ends[-1] // LANES, side="right")
    beats_in, beats_out = verilog.beats(top.datapath, batch)
    sent = _stream(netlist, "s_axis", beats_in, (ends - batch.lengths)[firsts])
    starts, first_sent = (np.cumsum(rows) - rows)[firsts], sent.place.copy()
    leaving = np.flatnonzero(verilog.emitted(top.datapath, beats_out))
    expected = _stream(netlist, "m_axis", beats_out[leaving], np.searchsorted(leaving, starts))
    goals = np.append(starts[1:], len(beats_out))
    simulator = _loaded(netlist, top)
    sent.due[:] = simulator.clocks
    bench, frame = _Bench(simulator, sent, expected, pace), pace * period

    def place() -> Ints:
        """Each lane's frame. A detector is silent in most, so its beats in are counted."""
        silent = len(leaving) < len(beats_out)
        return starts + (sent.place - first_sent) // period if silent else expected.place.copy()

    def unchecked() -> Ints:
        return np.maximum(goals - place(), 0)

    with progress.task("Simulating the gates", len(beats_out)) as advance:
        bench.play(top.timing.latency + frame)
        simulator.start_counting()
        start, before, frames, left = bench.fork(), place().sum(), 1, len(beats_out)
        while True:
            reached = place()
            activity = bench.play(frames * frame)
            if (place() == reached).any():  # the end of a sequence can delay a beat, but not by a frame
                activity = bench.play(frame)
            if (place() == reached).any():
                raise ToolError("the mapped netlist stalls, and the integer model does not")
            advance(left - (left := int(unchecked().sum())))
            work, clocks = simulator.work - start.simulator.work, activity.clocks // LANES
            if not left or (not whole and work > MOST_WORK):
                break
            frames = min(
                2 * frames, 1 + MOST_WORK // 20 * clocks // frame // max(work, 1), int(unchecked().max())
            )
        sample = min(clocks, 1 + GLITCH_WORK * clocks // max(work, 1))
        timed, plain = (start.fork(x).play(sample - sample % frame or sample) for x in (seconds, None))
    glitches = (timed.changes - plain.changes) * (activity.clocks / plain.clocks)
    glitching = replace(activity, changes=activity.changes + glitches)
    return Run(activity, glitching, int(place().sum() - before), len(beats_out) - left)


def _loaded(netlist: GateNetlist, top: Top) -> Simulator:
    """After one clock of reset, and with any weights written."""
    simulator = Simulator(netlist)
    simulator.clock(rst=1)
    simulator.clock(rst=0, m_axis_tready=1)
    for address, word in memory_image(top.datapath):
        simulator.clock(cfg_write=1, cfg_address=address, cfg_data=word)
    if top.regions:
        simulator.clock(cfg_write=0)
        simulator.clock()
    return simulator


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
    return Stream(
        nets, ports[f"{port}_tvalid"][0], ports[f"{port}_tready"][0], beats, places, np.zeros(LANES, np.int64)
    )
