"""Streams of unequal length through a design's handshake, compiled."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from hwsim.batchsim import handshake, stream_driver
from hwsim.batchsim.elaboration import Elaboration
from hwsim.batchsim.graph import building
from hwsim.batchsim.handshake import Feed, Tap
from hwsim.batchsim.kernel import SCALAR_BREAK_EVEN, Kernel, State, check_state, thread_count, whole_number
from hwsim.batchsim.lower import Lowering
from hwsim.batchsim.narrow import narrowed
from hwsim.batchsim.plan import make_plan
from hwsim.batchsim.stream_driver import Channel, Ledger
from hwsim.jit.native import pick_isa
from hwsim.options import refusing_unknown


@refusing_unknown
class StreamSimulator:
    """Feeds rows to a design through a valid/ready handshake, and records its taps on their strobes.

    `isa` is one of `available_isas()`, by default the best. Machine code is made at the first run that needs it,
    and holds only the logic of the wanted taps. Raises `InputError` for what cannot be simulated.
    """

    @building()
    def __init__(
        self, component: Any, feed: Feed, taps: Mapping[str, Tap], *, isa: str | None = None
    ) -> None:
        self.isa, self._may_go_scalar = pick_isa(isa), isa is None
        self.feed = handshake.checked_feed(feed)
        self.taps = {name: handshake.checked_tap(name, tap) for name, tap in taps.items()}
        design = Elaboration(component)
        lowering = Lowering(design)
        graph = lowering.graph
        ports = [self.feed.valid, *self.feed.values]
        inputs = [graph.input(len(port), port.shape().signed) for port in ports]
        held = [(port, graph.const(number)) for port, number in self.feed.hold]
        design.connect([*zip(ports, inputs, strict=True), *held])
        watched = [
            self.feed.ready,
            *(value for tap in self.taps.values() for value in (tap.strobe, *tap.values)),
        ]
        self._graph, roots = narrowed(graph, [*inputs, *map(lowering.node, watched)])
        nodes = iter(roots)
        self._inputs = [next(nodes) for _ in inputs]
        self._ready = next(nodes)
        self._taps = {
            name: Channel(next(nodes), [next(nodes) for _ in tap.values], tap.dtype)
            for name, tap in self.taps.items()
        }
        self._kernels: dict[tuple[tuple[str, ...], np.dtype, bool, str], Kernel] = {}

    def start(self, streams: int) -> State:
        """Streams just out of reset. Each `run` that is given this state carries on from the last."""
        return State(self, whole_number(streams, "streams", 0))

    @refusing_unknown
    def run(
        self,
        rows: Any,
        counts: Any,
        expect: Mapping[str, Any],
        *,
        max_cycles: int,
        threads: int | None = None,
        state: State | None = None,
    ) -> dict[str, np.ndarray]:
        """Offer each stream its `counts` rows, until it has taken them and given the records in `expect`.

        `rows` has a column for each fed value, and `expect` each wanted tap's count for each stream. `threads`
        limits the cores, and `state` comes from `start`. Returns each wanted tap's records. Rows and records
        have the streams end to end. Raises `InputError` for rows that do not fit, and `ToolError` if a stream
        takes over `max_cycles` or a tap fires too often; `state` then stays as it was.
        """
        rows, starts, records = handshake.checked_run(self.feed, self.taps, rows, counts, expect)
        max_cycles, threads = whole_number(max_cycles, "max_cycles", 0), thread_count(threads)
        lengths = np.diff(starts)
        check_state(state, self, len(lengths))
        longest = int(lengths.max(initial=0))
        scalar = self._may_go_scalar and len(rows) <= SCALAR_BREAK_EVEN * longest
        kernel = self._kernel(tuple(records), rows.dtype, state is not None, "scalar" if scalar else self.isa)
        # Streams of like length share a group, and the longest go first so that the threads end together.
        order = np.argsort((longest - lengths).astype(np.min_scalar_type(longest)), kind="stable")
        out = handshake.empty_records(self.taps, records)
        arrays = [order, rows, starts, *(array for name in records for array in (out[name], records[name]))]
        old = None if state is None else kernel.saved(state)
        new, faults = kernel.launch(len(order), max_cycles, old, [a.ctypes.data for a in arrays], threads)
        if faults:
            handshake.check_rows(self.feed, rows)
            culprit, stream, reached = Ledger(kernel.plan, kernel.lanes).read(faults[0], 1 + len(records))
            tally = [
                (int(row - at[stream]), int(at[stream + 1] - at[stream]))
                for row, at in zip(reached, [starts, *records.values()], strict=True)
            ]
            if culprit is None:
                raise handshake.stalled(
                    stream, max_cycles, tally[0], dict(zip(records, tally[1:], strict=True))
                )
            raise handshake.surplus(list(records)[culprit - 1], stream, tally[culprit][1])
        if state is not None:
            state.saved = new
        return out

    @building()
    def _kernel(self, names: tuple[str, ...], dtype: np.dtype, stateful: bool, isa: str) -> Kernel:
        key = names, dtype, stateful, isa
        if key not in self._kernels:
            taps = [self._taps[name] for name in names]
            outputs = [self._ready, *(node for tap in taps for node in (tap.strobe, *tap.values))]
            plan = make_plan(self._graph, self._inputs, outputs, stateful)
            feed = Channel(self._ready, self._inputs[1:], dtype)
            ranges = [handshake.accepted(value) for value in self.feed.values]
            wiring = plan, self._inputs[0], feed, ranges, taps, stateful
            self._kernels[key] = Kernel(plan, isa, lambda module: stream_driver.emit(module, *wiring))
        return self._kernels[key]
