"""The IR that feeds and taps a group of lanes, straight from and into the caller's arrays.

The feed is channel 0 and the taps follow. The job lists the order of the streams, then for each
channel its array and the row at which each stream begins. A lane whose stream is done computes on,
unheeded, so that the others keep in step.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwsim.batchsim import scheduler
from hwsim.batchsim.graph import Node
from hwsim.batchsim.plan import Plan, stored_width
from hwsim.batchsim.scheduler import CYCLES, FAULT, NEW_STATE, OLD_STATE, OWN, STREAMS, entry
from hwsim.jit.ir import Function, Module

Ranges = Sequence[tuple[int, int]]

_PARAMETERS = "ptr noalias %work, ptr noalias %job, i64 %lanes"
_VALUES_PER_LOOP = 64  # so many vectors stay in the first-level cache while each lane is visited


@dataclass(frozen=True)
class Channel:
    strobe: Node
    values: Sequence[Node]
    dtype: np.dtype  # of the caller's array


class Ledger:
    """The driver's part of the working memory, as byte offsets of int64.

    A fault is 1 + lane + 64·(1 + channel), where channel -1 stands for running out of cycles.
    """

    def __init__(self, plan: Plan, lanes: int) -> None:
        self.plan, self.lanes = plan, lanes
        self.fault = -(-plan.size * lanes // 64) * 64
        self.closed = self.fault + 8  # lanes that have just reached the end of a channel
        self.streams = self.fault + 64
        self.stride = 16 * lanes + 8  # from one channel to the next

    def row(self, channel: int) -> int:
        """Each lane's next row."""
        return self.streams + 8 * self.lanes + channel * self.stride

    def end(self, channel: int) -> int:
        return self.row(channel) + 8 * self.lanes

    def open(self, channel: int) -> int:
        """The set of lanes that have not reached their end."""
        return self.row(channel) + 16 * self.lanes

    def read(self, memory: np.ndarray, channels: int) -> tuple[int | None, int, list[int]]:
        """A fault's channel and stream, and the row that the stream reached in each channel."""
        cells = memory.view(np.int64)
        channel, lane = divmod(int(cells[self.fault // 8]) - 1, 64)
        rows = [int(cells[self.row(index) // 8 + lane]) for index in range(channels)]
        return channel - 1 if channel else None, int(cells[self.streams // 8 + lane]), rows


def emit(
    module: Module, plan: Plan, valid: Node, channels: Sequence[Channel], ranges: Ranges, stateful: bool
) -> int:
    """Add `begin` and `finish`, and give the size of a group's working memory."""
    ledger, (feed, *taps) = Ledger(plan, module.lanes), channels
    _emit_offer(module, ledger, feed, ranges)
    for index, tap in enumerate(taps, 1):
        _emit_record(module, ledger, index, tap)

    f = module.function("begin", scheduler.BEGIN, "i64")
    active = _assign_streams(f, ledger, len(channels), stateful)
    for node in feed.values:
        f.store(f.type(stored_width(node)), "zeroinitializer", f.slot(plan.home[node]))
    f.do(f"call void @offer(ptr %work, ptr %job, i64 {_cell(f, ledger.open(0))})")
    _go_on(f, ledger, valid, active, "0")

    f = module.function("finish", scheduler.FINISH, "i64", inline=True)
    active = _handshakes(f, ledger, feed, taps)
    if stateful:
        with f.each_lane(f(f"xor i64 %lanes, {active}")) as lane:
            scheduler.move_state(f, plan, NEW_STATE, f.load("i64", _of_lane(f, ledger.streams, lane)), lane)
    _go_on(f, ledger, valid, active, "%cycles")
    return ledger.row(len(channels))


def _go_on(f: Function, ledger: Ledger, valid: Node, active: str, cycles: str) -> None:
    """Return to the scheduler, ready for the next cycle unless there is a fault or no time."""
    f.return_if(f(f"icmp ne i64 {_cell(f, ledger.fault)}, 0"), f"i64 {FAULT}")
    f.return_if(f(f"icmp eq i64 {active}, 0"), "i64 0")
    with f.when(f(f"icmp sge i64 {cycles}, {entry(f, CYCLES)}"), f"ret i64 {FAULT}"):
        f.store("i64", f(f"add i64 {f.first_lane(active)}, 1"), f.at("%work", ledger.fault))
    hungry = f.flags(_cell(f, ledger.open(0)))
    f.store(f.type(8), f.resize(hungry, 1, 8, valid.lo < 0), f.slot(ledger.plan.home[valid]))
    f.do(f"ret i64 {active}")


def _cell(f: Function, offset: int) -> str:
    return f.load("i64", f.at("%work", offset))


def _of_lane(f: Function, offset: int, lane: str) -> str:
    return f.at(f.at("%work", offset), lane, 8)


def _assign_streams(f: Function, ledger: Ledger, channels: int, stateful: bool) -> str:
    """Give each lane its stream. Returns the lanes that have anything to do."""
    left = f(f"sub i64 {entry(f, STREAMS)}, %first")
    present = f.intrinsic("umin.i64", "i64", ("i64", left), ("i64", str(f.lanes)))
    with f.repeat(present) as lane:
        stream = f.load("i64", f.at(f.at(entry(f, OWN, "ptr"), "%first", 8), lane, 8))
        f.store("i64", stream, _of_lane(f, ledger.streams, lane))
        if stateful:
            scheduler.move_state(f, ledger.plan, OLD_STATE, stream, lane)
    active = f.variable("i64", 0)
    with f.repeat(channels) as channel:
        starts = f.load("ptr", f.at(f.at("%job", OWN + 2, 8), channel, 16))
        cells = f.at("%work", channel, ledger.stride)
        f.store(f.type(64), "zeroinitializer", f.at(cells, ledger.row(0)))
        f.store(f.type(64), "zeroinitializer", f.at(cells, ledger.end(0)))
        with f.repeat(present) as lane:
            start = f.at(starts, f.load("i64", _of_lane(f, ledger.streams, lane)), 8)
            f.store("i64", f.load("i64", start), f.at(f.at(cells, ledger.row(0)), lane, 8))
            f.store("i64", f.load("i64", f.at(start, 8)), f.at(f.at(cells, ledger.end(0)), lane, 8))
        unfinished = _note_open(f, ledger, cells, 0, f.load(f.type(64), f.at(cells, ledger.row(0))))
        f.store("i64", f(f"or i64 {f.load('i64', active)}, {unfinished}"), active)
    return f.load("i64", active)


def _note_open(f: Function, ledger: Ledger, base: str, channel: int, rows: str) -> str:
    ends = f.load(f.type(64), f.at(base, ledger.end(channel)))
    lanes = f.lane_set(f(f"icmp ne {f.type(64)} {rows}, {ends}"))
    f.store("i64", lanes, f.at(base, ledger.open(channel)))
    return lanes


def _advance(f: Function, ledger: Ledger, channel: int, lanes: str) -> str:
    """Move some lanes on by a row. Returns the lanes that are still open."""
    place = f.at("%work", ledger.row(channel))
    steps = f.resize(f.flags(lanes), 1, 64, False)
    rows = f(f"add {f.type(64)} {f.load(f.type(64), place)}, {steps}")
    f.store(f.type(64), rows, place)
    still = _note_open(f, ledger, "%work", channel, rows)
    closed = f(f"and i64 {lanes}, {f(f'xor i64 {still}, -1')}")
    f.store("i64", f(f"or i64 {_cell(f, ledger.closed)}, {closed}"), f.at("%work", ledger.closed))
    return still


def _strobing(f: Function, plan: Plan, strobe: Node, among: str) -> str:
    if strobe.op == "const":
        return among if strobe.lo else "0"
    values = f.load(f.type(8), f.slot(plan.outputs[strobe]))
    return f(f"and i64 {among}, {f.lane_set(f(f'icmp ne {f.type(8)} {values}, zeroinitializer'))}")


def _handshakes(f: Function, ledger: Ledger, feed: Channel, taps: Sequence[Channel]) -> str:
    """Act on the strobes of the cycle just computed. Returns the lanes that are not done yet."""
    plan, active = ledger.plan, f.variable("i64", "%lanes")
    taken = _strobing(f, plan, feed.strobe, _cell(f, ledger.open(0)))
    with f.when(f(f"icmp ne i64 {taken}, 0")):
        again = f(f"and i64 {taken}, {_advance(f, ledger, 0, taken)}")
        f.do(f"call void @offer(ptr %work, ptr %job, i64 {again})")
    for strobe in dict.fromkeys(tap.strobe for tap in taps):
        fired = _strobing(f, plan, strobe, "%lanes")
        with f.when(f(f"icmp ne i64 {fired}, 0")):
            for index in (index for index, tap in enumerate(taps, 1) if tap.strobe is strobe):
                f.do(f"call void @record{index}(ptr %work, ptr %job, i64 {fired})")
    with f.when(f(f"icmp ne i64 {_cell(f, ledger.closed)}, 0")):
        f.store("i64", 0, f.at("%work", ledger.closed))
        f.store("i64", 0, active)
        with f.repeat(1 + len(taps)) as channel:
            lanes = f.load("i64", f.at(f.at("%work", ledger.open(0)), channel, ledger.stride))
            f.store("i64", f(f"or i64 {f.load('i64', active)}, {lanes}"), active)
    return f.load("i64", active)


def _row_address(f: Function, ledger: Ledger, channel: int, array: str, size: int, lane: str) -> str:
    """The address of a lane's next row, where a row has `size` bytes."""
    row = f.at(array, f.load("i64", _of_lane(f, ledger.row(channel), lane)), size)
    if f.lanes > 1 and size <= 64:  # the processor cannot follow so many short rows by itself
        f.prefetch(row, 128)
    return row


def _cast(f: Function, number: str, have: int, want: int, signed: bool) -> str:
    how = "bitcast" if want == have else "trunc" if want < have else "sext" if signed else "zext"
    return f(f"{how} i{have} {number} to i{want}")


def _emit_offer(module: Module, ledger: Ledger, feed: Channel, ranges: Ranges) -> None:
    """`offer` puts the next row of some lanes on the inputs. A number that does not fit is a fault."""
    f = module.function("offer", _PARAMETERS, inline=len(feed.values) < 8)
    array, size = entry(f, OWN + 1, "ptr"), feed.dtype.itemsize
    for first in range(0, len(feed.values), _VALUES_PER_LOOP):
        with f.each_lane("%lanes") as lane:
            row, misfit = _row_address(f, ledger, 0, array, size * len(feed.values), lane), "false"
            for column, node in enumerate(feed.values[first : first + _VALUES_PER_LOOP], first):
                (least, most), width = ranges[column], stored_width(node)
                number = f.load(f"i{8 * size}", f.at(row, column, size))
                number = _cast(f, number, 8 * size, 64, feed.dtype.kind == "i")
                beyond = f(f"icmp ugt i64 {f(f'sub i64 {number}, {least}')}, {most - least}")
                misfit = f(f"or i1 {misfit}, {beyond}")
                # Even a misfit is brought into the input's range, on which every address relies.
                wrapped = f(f"and i64 {f(f'sub i64 {number}, {node.lo}')}, {node.hi - node.lo}")
                place = f.at(f.slot(ledger.plan.home[node]), lane, width // 8)
                number = f(f"add i64 {wrapped}, {node.lo}")
                f.store(f"i{width}", _cast(f, number, 64, width, False), place)
            with f.when(misfit):
                f.store("i64", 65, f.at("%work", ledger.fault))
    f.do("ret void")


def _emit_record(module: Module, ledger: Ledger, channel: int, tap: Channel) -> None:
    """`record<channel>` appends a tap's values for some lanes. A lane that owes no more is a fault."""
    f = module.function(f"record{channel}", _PARAMETERS, inline=module.lanes == 1)
    extra = f(f"and i64 %lanes, {f(f'xor i64 {_cell(f, ledger.open(channel))}, -1')}")
    with f.when(f(f"icmp ne i64 {extra}, 0"), "ret void"):
        f.store("i64", f(f"add i64 {f.first_lane(extra)}, {65 + 64 * channel}"), f.at("%work", ledger.fault))
    for first in range(0, len(tap.values), _VALUES_PER_LOOP):
        g = module.function(f"record{channel}.{first}", _PARAMETERS, inline=len(tap.values) < 8)
        array, size = entry(g, OWN + 1 + 2 * channel, "ptr"), tap.dtype.itemsize
        with g.each_lane("%lanes") as lane:
            row = _row_address(g, ledger, channel, array, size * len(tap.values), lane)
            for column, node in enumerate(tap.values[first : first + _VALUES_PER_LOOP], first):
                number, width = str(node.lo), stored_width(node)
                if node.op != "const":
                    number = g.load(f"i{width}", g.at(g.slot(ledger.plan.outputs[node]), lane, width // 8))
                    number = _cast(g, number, width, 8 * size, node.lo < 0)
                g.store(f"i{8 * size}", number, g.at(row, column, size))
        g.do("ret void")
        f.do(f"call void @record{channel}.{first}(ptr %work, ptr %job, i64 %lanes)")
    _advance(f, ledger, channel, "%lanes")
    f.do("ret void")
