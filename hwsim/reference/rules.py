"""What a Fold does with each term. `shared` is its group's operand, or for one term a second operand."""

from __future__ import annotations

import math
from collections.abc import Callable

from hwsim.jit.vectors import ROUNDER, Value, Vectors
from hwsim.reference.fold import ADD, MAXIMUM, MINIMUM, Merge, Operands, Rule


def _over(merge: Merge, term: Callable[[Vectors, Operands], Value] = lambda v, t: t.x, cost: int = 1) -> Rule:
    return Rule(lambda v, partial, t: merge(v, partial, term(v, t)), merge, cost)


def _each(term: Callable[[Vectors, Operands], Value], cost: int = 1) -> Rule:
    return _over(ADD, term, cost)


def _below_best(v: Vectors, t: Operands) -> str:
    return v.subtract(t.x, v.where(v.equal(t.shared, -math.inf), 0.0, t.shared))


SUM = COPY = _over(ADD)
WEIGHTED = Rule(lambda v, partial, t: v.multiply_add(t.x, t.constant, partial))
ABSORBING = Rule(
    lambda v, partial, t: v.multiply_add(t.x, v.where(v.equal(t.x, -math.inf), 1.0, t.constant), partial)
)
BEST = _over(MAXIMUM)
LEAST = _over(MINIMUM)
FAINTEST = _over(MINIMUM, lambda v, t: v.where(v.less(0.0, t.x), t.x, math.inf), cost=2)
FIRST_BEST = _over(MINIMUM, lambda v, t: v.where(v.less(t.x, t.shared), math.inf, t.constant), cost=2)
SUM_EXP = _over(ADD, lambda v, t: v.exp(_below_best(v, t)), cost=24)
LOG_PLUS = _each(lambda v, t: v.add(v.log(t.x), t.shared), cost=24)
LOG_ADD_EXP = _each(lambda v, t: v.log_add_exp(t.x, t.shared), cost=36)
NORMAL_LOG = _each(lambda v, t: v.normal_log(t.x), cost=20)
BELOW_BEST = _each(_below_best)
SHARE = _each(lambda v, t: v.divide(t.x, v.where(v.less(0.0, t.shared), t.shared, 1.0)))
INVERSE = _each(lambda v, t: v.divide(1.0, v.where(v.less(0.0, t.x), t.x, 1.0)))
PLUS = _each(lambda v, t: v.add(t.x, t.shared))
TIMES = _each(lambda v, t: v.multiply(t.x, t.shared))
ROUND = _each(lambda v, t: v.subtract(v.add(t.x, ROUNDER), ROUNDER))
FUNCTIONS = {
    "ramp": _each(lambda v, t: v.maximum(0.0, t.x)),
    "step": _each(lambda v, t: v.where(v.less(0.0, t.x), 1.0, 0.0)),
    "sigmoid": _each(lambda v, t: v.multiply_add(v.tanh(v.multiply(t.x, 0.5)), 0.5, 0.5), cost=24),
    "tanh": _each(lambda v, t: v.tanh(t.x), cost=24),
    "square": _each(lambda v, t: v.multiply(t.x, t.x)),
    "exp": _each(lambda v, t: v.exp(t.x), cost=24),
    "log": _each(lambda v, t: v.log(t.x), cost=24),
}
