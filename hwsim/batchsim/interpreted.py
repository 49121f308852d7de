"""The same streams on Amaranth's own simulator: far slower, and sharing no logic with the compiled one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from amaranth.hdl import Fragment
from amaranth.sim import Simulator

from hwsim import progress
from hwsim.batchsim import handshake
from hwsim.batchsim.elaboration import Elaboration
from hwsim.batchsim.graph import cut
from hwsim.batchsim.handshake import Feed, HandshakeSimulator, Request, Tap
from hwsim.batchsim.kernel import State
from hwsim.options import refusing_unknown


@refusing_unknown
class AmaranthSimulator(HandshakeSimulator):
    """Runs as `StreamSimulator` does, one stream after another on one thread."""

    def __init__(self, component: Any, feed: Feed, taps: Mapping[str, Tap]) -> None:
        super().__init__(feed, taps)
        design = Elaboration(component)
        driven = self.feed.valid, *self.feed.values, *(port for port, _ in self.feed.hold)
        design.connect((port, None) for port in driven)
        self._clock = design.clock
        top = Fragment()
        top.add_subfragment(design.fragment, "design")
        if self._clock is not None and self._clock.name not in design.declared:
            top.add_domains(self._clock)
        self._simulator = Simulator(top)
        self._job: tuple[Any, ...] = ()

    def _simulate(self, request: Request, threads: int, state: State | None) -> list[list[Any]]:
        handshake.check_rows(self.feed, request.rows)
        streams, saved = len(request.starts) - 1, []
        with progress.task("Simulating in Amaranth", streams) as advance:
            for stream in range(streams):
                if self._job:
                    self._simulator.reset()
                else:
                    self._simulator.add_testbench(self._bench)
                if state is not None and state.saved is not None:
                    self._restore(state.saved[stream])
                self._job = request, stream
                self._simulator.run()
                if state is not None:
                    saved.append(
                        [list(slot.data) if hasattr(slot, "data") else slot.curr for slot in self._slots]
                    )
                advance(1)
        return saved

    @property
    def _slots(self) -> list[Any]:
        """Every signal and memory. Amaranth has no public way to save them all."""
        return self._simulator._engine._state.slots

    def _restore(self, saved: list[Any]) -> None:
        for slot, content in zip(self._slots, saved, strict=False):
            if isinstance(content, list):
                slot.data = list(content)
            else:
                slot.curr = slot.next = content

    async def _bench(self, ctx: Any) -> None:
        request, stream = self._job
        rows = request.rows[request.starts[stream] : request.starts[stream + 1]].tolist()
        due = {name: request.out[name][at[stream] : at[stream + 1]] for name, at in request.records.items()}
        feed, taken, cycle = self.feed, 0, 0
        made = dict.fromkeys(due, 0)
        for port, number in (*feed.hold, *((port, 0) for port in feed.values)):
            ctx.set(port, number)
        while taken < len(rows) or any(made[name] < len(due[name]) for name in due):
            if cycle == request.max_cycles:
                tally = {name: (made[name], len(due[name])) for name in due}
                raise handshake.stalled(stream, cycle, (taken, len(rows)), tally)
            cycle += 1
            ctx.set(feed.valid, taken < len(rows))
            if taken < len(rows):
                for port, number in zip(feed.values, rows[taken], strict=True):
                    ctx.set(port, number)
                taken += bool(ctx.get(feed.ready))
            for name, records in due.items():
                if ctx.get(self.taps[name].strobe):
                    if made[name] == len(records):
                        raise handshake.surplus(name, stream, len(records))
                    numbers = map(ctx.get, self.taps[name].values)
                    records[made[name]] = cut(numbers, 0, 64, records.dtype.kind == "i")
                    made[name] += 1
            if self._clock is not None:
                ctx.set(self._clock.clk, 1)
                ctx.set(self._clock.clk, 0)
