"""Streams of unequal length through a design's handshake, compiled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from hwsim.batchsim import handshake, stream_driver
from hwsim.batchsim.handshake import Feed, HandshakeSimulator, Request, Tap
from hwsim.batchsim.kernel import Kernel, Paths, State
from hwsim.batchsim.lower import graph_of
from hwsim.batchsim.plan import make_plan
from hwsim.batchsim.products import streamlined
from hwsim.batchsim.stream_driver import Channel, Ledger
from hwsim.cache import remembered
from hwsim.executor import building
from hwsim.jit.native import DRAFT, available_isas
from hwsim.options import refusing_unknown


@refusing_unknown
class StreamSimulator(HandshakeSimulator):
    """Feeds rows to a design through a valid/ready handshake, and records its taps on their strobes.

    `isa` is one of `available_isas()`, by default the best. Machine code is made at the first run that needs it,
    and holds only the logic of the wanted taps. Raises `InputError` for what cannot be simulated.
    """

    _guessing = True

    @building()
    def __init__(
        self, component: Any, feed: Feed, taps: Mapping[str, Tap], *, isa: str | None = None
    ) -> None:
        self._paths = Paths(isa)
        self.isa = self._paths.best
        super().__init__(feed, taps)
        tapped = [value for tap in self.taps.values() for value in (tap.strobe, *tap.values)]
        ports, watched = [self.feed.valid, *self.feed.values], [self.feed.ready, *tapped]
        self._graph, self._inputs, outputs = graph_of(component, ports, watched, self.feed.hold)
        self._ready, nodes = outputs[0], iter(outputs[1:])
        self._taps = {
            name: Channel(next(nodes), [next(nodes) for _ in tap.values], tap.dtype)
            for name, tap in self.taps.items()
        }
        self._kernel = cache(self._compile)

    def _simulate(self, request: Request, threads: int, state: State | None) -> np.ndarray | None:
        rows, names, lengths = request.rows, tuple(request.records), np.diff(request.starts)
        longest = int(lengths.max(initial=0))
        path = self._paths.choose(request.max_cycles, len(rows) / longest if longest else len(lengths))
        # Streams of like length share a group, and the longest go first so that the threads end together.
        order = np.argsort((longest - lengths).astype(np.min_scalar_type(longest)), kind="stable")
        channels = [(rows, request.starts), *((request.out[name], request.records[name]) for name in names)]
        never = np.zeros_like(request.starts)  # the records of a tap that fires if a guess is wrong
        own = [order, *(array for channel in channels for array in channel), never, never]
        while True:
            guess = self._guessing and state is None and path != DRAFT
            kernel = self._kernel(names, rows.dtype, state is not None, guess, path)
            old = None if state is None else kernel.saved(state)
            new, faults = kernel.launch(
                len(order), request.max_cycles, old, [x.ctypes.data for x in own], threads
            )
            if not (faults and guess):
                break
            self._guessing = False
        if not faults:
            return new
        self._check_rows(rows)
        culprit, stream, reached = Ledger(kernel.plan, kernel.lanes).read(faults[0], len(channels))
        taken, *made = (
            (int(row - at[stream]), int(at[stream + 1] - at[stream]))
            for row, (_, at) in zip(reached, channels, strict=True)
        )
        if culprit is None:
            raise handshake.stalled(stream, request.max_cycles, taken, dict(zip(names, made, strict=True)))
        raise handshake.surplus(names[culprit - 1], stream, made[culprit - 1][1])

    def _check_rows(self, rows: np.ndarray) -> None:
        handshake.check_rows(self.feed, rows)

    @building()
    def _compile(
        self, names: tuple[str, ...], dtype: np.dtype, stateful: bool, guess: bool, isa: str
    ) -> Kernel:
        graph, valid = self._graph, self._inputs[0]
        channels = [Channel(self._ready, self._inputs[1:], dtype), *(self._taps[name] for name in names)]
        if guess:
            roots = [valid, *(node for channel in channels for node in (channel.strobe, *channel.values))]
            graph, (valid, *roots, wrong) = streamlined(graph, roots, isa == "scalar")
            nodes = iter(roots)
            channels = [Channel(next(nodes), [next(nodes) for _ in x.values], x.dtype) for x in channels]
            channels += [Channel(wrong, [], dtype)] * wrong.hi
        feed, *taps = channels
        strobes = {node: [node] for node in (channel.strobe for channel in channels)}
        for tap in taps:
            for node in tap.values:
                strobes.setdefault(node, []).append(tap.strobe)
        plan = make_plan(graph, [valid, *feed.values], [*strobes], stateful, strobes, isa == "scalar")
        ranges = [handshake.accepted(value) for value in self.feed.values]
        return Kernel(
            plan, isa, lambda module: stream_driver.emit(module, plan, valid, channels, ranges, stateful)
        )


class RememberedSimulator(StreamSimulator):
    """A `StreamSimulator` of what `describe` gives, which is called only if the cache lacks code for this `key`.

    The key must change with anything that the design depends on, apart from hwsim itself.
    """

    def __init__(self, key: bytes, describe: Callable[[], tuple[Any, Feed, Mapping[str, Tap]]]) -> None:
        self._paths = Paths(None)
        self._built = built = cache(lambda: StreamSimulator(*describe()))
        self._columns, self._records = remembered(
            "batchsim", key, lambda: (built()._columns, built()._records)
        )
        self._kernel = cache(
            lambda *build: remembered(
                "batchsim", (key, available_isas(), build), lambda: built()._compile(*build)
            )
        )

    def _check_rows(self, rows: np.ndarray) -> None:
        self._built()._check_rows(rows)
