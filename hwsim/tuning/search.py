"""The descent: always the move that saves the most hardware for the least harm, until none is acceptable."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hwsim import progress
from hwsim.errors import InputError
from hwsim.fixed import Datapath
from hwsim.fixed.ranges import Range
from hwsim.rtl.estimate import Estimate, estimate
from hwsim.tuning.judges import Score
from hwsim.tuning.space import Move, Point, Space, fitted

Judge = Callable[[Datapath], Score]
LEAST_HARM = 0.02  # a move that seems to do less is charged this, so that large savings go first


@dataclass(frozen=True)
class Step:
    """A point that the search reached, and the move that led there."""

    move: str
    point: Point
    path: Datapath
    area: Estimate
    score: Score


class Search:
    """`judged` and `built` are the outputs that the judge looks at, and that the hardware will carry."""

    def __init__(self, space: Space, judge: Judge, judged: Sequence[str], built: Sequence[str]) -> None:
        self.space, self.judge, self.judged, self.built = space, judge, judged, built
        self.tried = 0

    def run(self) -> list[Step]:
        """Every step taken, from the default design on."""
        with progress.task("Searching for the fewest bits") as self._advance:
            self.steps = [self._judged("defaults", *self._built(Point({}, {})))]
            if self.steps[0].score.acceptable:
                self._trim()
                for move in self.space.together():
                    self._plunge(move)
                while self._descend():
                    pass
        return self.steps

    def beyond(self, step: Step, count: int = 3) -> list[Step]:
        """What happens past a step if everything loses more bits, acceptable or not."""
        path, found = step.path, []
        everything = tuple(name for name in self.space.kinds if not name.endswith(".bias"))
        point = step.point
        for _ in range(count if everything else 0):
            try:
                point, path, area = self._built(self.space.moved(point, path, Move("coarsen", everything)))
            except InputError:
                break
            found.append(Step("coarsen everything", point, path, area, self.judge(path.pruned(self.judged))))
        return found

    def _built(self, point: Point) -> tuple[Point, Datapath, Estimate]:
        path = self.space.datapath(point)
        return point, path, estimate(path.pruned(self.built), self.space.design.fold)

    def _judged(self, move: str, point: Point, path: Datapath, area: Estimate) -> Step:
        self.tried += 1
        self._advance(1)
        return Step(move, point, path, area, self.judge(path.pruned(self.judged)))

    def _trim(self) -> None:
        """Cut each range to what the data needs and a bit more, wherever that saves hardware."""
        seen = self.space.seen
        point, path, area = self.steps[0].point, self.steps[0].path, self.steps[0].area
        for name in (name for name in seen if name in self.space.kinds and name not in self.space.unbounded):
            form, size = path.formats[name], np.full(1, 2 * seen[name].size.max())
            narrow = fitted(form, Range(-size * form.signed, size, np.full(1, form.infinite)))
            try:
                found = self._built(Point({**point.formats, name: narrow}, point.coarse))
            except InputError:
                continue
            if found[2].cost < area.cost:
                point, path, area = found
        step = self._judged("trim to the ranges seen", point, path, area)
        if step.score.acceptable and step.area.cost < self.steps[-1].area.cost:
            self.steps.append(step)

    def _plunge(self, move: Move) -> None:
        """Repeat a move while it does next to no harm."""
        while (step := self._try(move, needs_saving=False)) and step.score.harm < 5 * LEAST_HARM:
            self.steps.append(step)

    def _try(self, move: Move, needs_saving: bool = True) -> Step | None:
        """The move's result, if it saves hardware and is acceptable."""
        here = self.steps[-1]
        try:
            point, path, area = self._built(self.space.moved(here.point, here.path, move))
        except InputError:
            return None
        if path.formats == here.path.formats or (needs_saving and area.cost > here.area.cost - 1):
            return None
        step = self._judged(str(move), point, path, area)
        return step if step.score.acceptable else None

    def _descend(self) -> bool:
        """One round. A move's worth seldom grows as others are made, so only the best is tried afresh."""
        before, order = len(self.steps), itertools.count()
        queue: list[tuple[float, int, Move, int, Step]] = []

        def offer(move: Move) -> None:
            if step := self._try(move):
                here = self.steps[-1]
                worth = (here.area.cost - step.area.cost) / max(step.score.harm - here.score.harm, LEAST_HARM)
                heapq.heappush(queue, (-worth, next(order), move, len(self.steps), step))

        for move in self.space.moves():
            offer(move)
        while queue:
            _, _, move, made_at, step = heapq.heappop(queue)
            if made_at == len(self.steps):
                self.steps.append(step)
            offer(move)
        return len(self.steps) > before
