"""Random models, and their answers by enumerating every path, with no code of the networks."""

import itertools
import math

import numpy as np
from scipy.stats import norm

import hwsim
from hwsim.models import HMM, SRN, Discrete, Gaussian, SRNUnit


def run(net, X, lengths=None, U=None):
    return hwsim.simulator(net).run(X, lengths, U=U)


def random_hmm(seed, states=3, symbols=3, *, name="hmm", mask=None, endprob=None, emission=None):
    rng = np.random.default_rng(seed)
    transmat = rng.uniform(0.1, 1, (states, states)) * (1 if mask is None else mask)
    emission = emission or Discrete(rng.dirichlet(np.full(symbols, 2.0), states))
    start = rng.dirichlet(np.full(states, 2.0))
    return HMM(name, start, transmat / transmat.sum(axis=1, keepdims=True), emission, endprob)


def word(seed, states=4, skip=False, **options):
    """Left to right, from the first state."""
    mask = np.eye(states) + np.eye(states, k=1) + skip * np.eye(states, k=2)
    model = random_hmm(seed, states, mask=mask, **{"name": f"word{seed}", **options})
    return HMM(model.name, np.eye(states)[0], model.transmat, model.emission, model.endprob)


def gaussian(seed, states, mixtures=1, shared=False):
    rng = np.random.default_rng(seed)
    shape = states, mixtures, 2
    variances = np.broadcast_to([0.7, 40.0], shape) if shared else rng.uniform(0.3, 2, shape) * [1, 30]
    return Gaussian(rng.normal([0, 50], [1, 8], shape), variances, rng.dirichlet(np.ones(mixtures), states))


def random_srn(seed, *, name="srn", inputs=True, hidden=(2, 3)):
    """Random parents in random order; 4 joint symbols, and 4 joint inputs or none."""
    rng = np.random.default_rng(seed)
    levels = {"u": 2, "v": 2} if inputs else {}
    units = [SRNUnit(unit, "input", count) for unit, count in levels.items()]
    levels |= {f"x{i}": count for i, count in enumerate(hidden)}
    made = [(f"x{i}", "hidden", count) for i, count in enumerate(hidden)]
    for unit, role, count in [*made, ("y", "output", 2), ("z", "output", 2)]:
        parents = [str(p) for p in rng.permutation(list(levels)) if rng.random() < 0.55]
        table = rng.dirichlet(np.ones(count), [levels[p] for p in parents])
        units.append(SRNUnit(unit, role, count, parents, table))
    return SRN(name, [units[i] for i in rng.permutation(len(units))])


def ring(size, seed=0):
    """Binary hidden units that each read themselves and the one before."""
    rng = np.random.default_rng(seed)
    parents = [(f"x{(i - 1) % size}", f"x{i}") for i in range(size)]
    units = [SRNUnit(p[1], "hidden", 2, p, rng.dirichlet([3, 3], (2, 2))) for p in parents]
    return SRN("ring", [*units, SRNUnit("y", "output", 2, ["x0"], [[0.8, 0.2], [0.3, 0.7]])])


def _values(model, role, joint):
    units = [unit for unit in model.units if unit.role == role]
    digits = np.unravel_index(joint, [unit.levels for unit in units]) if units else ()
    return {unit.name: digit for unit, digit in zip(units, digits, strict=True)}


def _local(model, role, own, state, given):
    known, own = _values(model, "hidden", state) | _values(model, "input", given), _values(model, role, own)
    units = [unit for unit in model.units if unit.role == role]
    return math.prod(unit.table[(*(known[p] for p in unit.parents), own[unit.name])] for unit in units)


def moves(model, given):
    """[from, to]."""
    if isinstance(model, HMM):
        return model.transmat
    states = np.arange(model.states)
    return np.broadcast_to(_local(model, "hidden", states, states[:, None], given), (model.states,) * 2)


def emits(model, x, given):
    """Per state."""
    if isinstance(model, SRN):
        return np.broadcast_to(_local(model, "output", x, np.arange(model.states), given), model.states)
    if isinstance(e := model.emission, Discrete):
        return e.probabilities[:, x]
    return (e.weights * norm.pdf(x, e.means, np.sqrt(e.variances)).prod(axis=2)).sum(axis=1)


def first_state(model, given):
    return model.startprob if isinstance(model, HMM) else moves(model, given).mean(axis=0)


def paths(model, X, U=None, unseen=0):
    """The probability of the data with each path: an axis per frame, and `unseen` more beyond the data."""
    frames = len(X) + unseen
    U = np.zeros(frames, int) if U is None else U
    every = np.array(list(itertools.product(range(model.states), repeat=frames)))
    weights = first_state(model, U[0])[every[:, 0]]
    for t in range(1, frames):
        weights = weights * moves(model, U[t])[every[:, t - 1], every[:, t]]
    for t, x in enumerate(X):
        weights = weights * emits(model, x, U[t])[every[:, t]]
    return weights.reshape((model.states,) * frames)


def marginal(weights, frame):
    return np.moveaxis(weights, frame, 0).reshape(len(weights), -1).sum(axis=1) / weights.sum()


def ended(model, X, U=None):
    """Path weights with `endprob`."""
    end = getattr(model, "endprob", None)
    return paths(model, X, U) * (1 if end is None else end)


def log(x):
    with np.errstate(divide="ignore"):
        return np.log(x)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
