"""The descent: always the move that saves the most hardware for the least harm, until none is acceptable."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hwsim import progress
from hwsim.errors import InputError
from hwsim.executor import spread
from hwsim.fixed import Datapath
from hwsim.netlist.ranges import Range
from hwsim.rtl.estimate import Estimate
from hwsim.tuning.judge import Score
from hwsim.tuning.space import Move, Point, Space, fitted

Candidate = tuple[str, Point, Datapath, Estimate]
LEAST_HARM = 0.02  # a move that seems to do less is charged this, so that large savings go first


@dataclass(frozen=True, eq=False)
class Step:
    """A point that the search reached, and the move that led there."""

    move: str
    point: Point
    datapath: Datapath
    area: Estimate
    score: Score


class Search:
    """Minimises `cost` while `judge` accepts. Both are given the datapath of the `judged` outputs alone."""

    def __init__(
        self,
        space: Space,
        judge: Callable[[Datapath], Score],
        cost: Callable[[Datapath], Estimate],
        judged: Sequence[str],
    ) -> None:
        self.space, self.judge, self.cost, self.judged = space, judge, cost, judged
        self.tried, self._most_harm = 0, math.inf
        self._refused: set[Hashable] = set()

    def run(self) -> list[Step]:
        """Every step taken, from the default design on."""
        with progress.task("Searching for the fewest bits") as self._advance:
            self.steps = self._judged([("defaults", *self._built(Point({}, {}), None))])
            if self.steps[0].score.acceptable:
                self._trim()
                for move in self.space.together():
                    self._plunge(move)
                while self._descend():
                    pass
        return self.steps

    def resume(self, steps: Sequence[Step], most_harm: float) -> list[Step]:
        """These steps, and then all that can still be taken with no more than this much harm."""
        with progress.task("Searching again, with more caution") as self._advance:
            self.steps, self._most_harm = list(steps), most_harm
            self._refused.clear()
            while self._descend():
                pass
        return self.steps

    def beyond(self, step: Step, count: int = 3) -> list[Step]:
        """What happens past a step if everything loses more bits, acceptable or not."""
        point, datapath, found = step.point, step.datapath, []
        with suppress(InputError):  # no bits are left
            for _ in range(count):
                if not (everything := tuple(n for n in self.space.kinds if datapath.formats[n].bits > 2)):
                    break
                point = self.space.moved(point, datapath, Move("coarsen", everything))
                point, datapath, area = self._built(point, datapath)
                score = self.judge(datapath.pruned(self.judged))
                found.append(Step("coarsen everything", point, datapath, area, score))
        return found

    def _built(self, point: Point, like: Datapath | None) -> tuple[Point, Datapath, Estimate]:
        datapath = self.space.datapath(point, like)
        return point, datapath, self.cost(datapath.pruned(self.judged))

    def _judged(self, candidates: Sequence[Candidate]) -> list[Step]:
        scores = spread(self.judge, [datapath.pruned(self.judged) for _, _, datapath, _ in candidates])
        steps = []
        for candidate, score in zip(candidates, scores, strict=True):
            steps.append(Step(*candidate, score))
            self.tried += 1
            self._advance(1)
        return steps

    def _trim(self) -> None:
        """Cut each range to what the data needs and a bit more, wherever that saves hardware."""
        seen = self.space.seen
        point, datapath, area = self.steps[0].point, self.steps[0].datapath, self.steps[0].area
        for name in (name for name in seen if name in self.space.kinds and name not in self.space.unbounded):
            form, size = datapath.formats[name], np.full(1, 2 * seen[name].size.max())
            narrow = fitted(form, Range(-size * form.signed, size, np.full(1, form.infinite)))
            try:
                found = self._built(Point({**point.formats, name: narrow}, point.coarse), datapath)
            except InputError:
                continue
            if found[2].cost < area.cost:
                point, datapath, area = found
        [step] = self._judged([("trim to the ranges seen", point, datapath, area)])
        if step.score.acceptable and step.area.cost < self.steps[-1].area.cost:
            self.steps.append(step)

    def _plunge(self, move: Move) -> None:
        """Repeat a move while it does next to no harm."""
        while (found := self._try([move], needs_saving=False)) and found[move].score.harm < 5 * LEAST_HARM:
            self.steps.append(found[move])

    def _try(self, moves: Iterable[Move], needs_saving: bool = True) -> dict[Move, Step]:
        """The result of each move that saves hardware and is acceptable.

        Other moves only add harm, so one that was refused could pass later only by luck, and is not tried again.
        """
        here, candidates = self.steps[-1], {}
        for move in moves:
            with suppress(InputError):
                point = self.space.moved(here.point, here.datapath, move)
                if point == here.point or _outcome(move, point) in self._refused:
                    continue
                point, datapath, area = self._built(point, here.datapath)
                saves = area.cost <= here.area.cost - 1
                if datapath.formats != here.datapath.formats and (saves or not needs_saving):
                    candidates[move] = str(move), point, datapath, area
        accepted = {}
        for move, step in zip(candidates, self._judged(list(candidates.values())), strict=True):
            if step.score.acceptable and step.score.harm <= self._most_harm:
                accepted[move] = step
            else:
                self._refused.add(_outcome(move, step.point))
        return accepted

    def _descend(self) -> bool:
        """One round. A move's worth seldom grows as others are made, so only the best is tried afresh."""
        before, order = len(self.steps), itertools.count()
        queue: list[tuple[float, int, Move, int, Step]] = []

        def offer(moves: Iterable[Move]) -> None:
            here = self.steps[-1]
            for move, step in self._try(moves).items():
                worth = (here.area.cost - step.area.cost) / max(step.score.harm - here.score.harm, LEAST_HARM)
                heapq.heappush(queue, (-worth, next(order), move, len(self.steps), step))

        offer(self.space.moves())
        while queue:
            _, _, move, made_at, step = heapq.heappop(queue)
            if made_at == len(self.steps):
                self.steps.append(step)
            offer([move])
        return len(self.steps) > before


def _outcome(move: Move, point: Point) -> Hashable:
    """The formats that a move leaves, and how scores are normalised there."""
    return move, tuple(map(point.formats.get, move.names)), tuple(point.coarse.items())
