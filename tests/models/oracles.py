"""Slow, plain answers that share no code with the package."""

import itertools
import math

import numpy as np

from hwsim.models import SRN, SRNUnit


def random_srn(layout, seed, concentration=1.0):
    """`layout` lists (name, levels, parents); a name's first letter gives its role."""
    rng, levels = np.random.default_rng(seed), {name: size for name, size, _ in layout}
    units = []
    for name, size, parents in layout:
        role = {"u": "input", "x": "hidden", "y": "output"}[name[0]]
        table = rng.dirichlet([concentration] * size, [levels[parent] for parent in parents.split()])
        units.append(SRNUnit(name, role, size, parents.split(), None if role == "input" else table))
    return SRN("known", units)


def ring(size):
    hidden = [(f"x{i}", 2, f"x{(i - 1) % size} x{i}") for i in range(size)]
    return [*hidden, ("y", 4, "x0 x1")]


def joint_values(units):
    names = [unit.name for unit in units]
    return [
        dict(zip(names, row, strict=True)) for row in itertools.product(*(range(u.levels) for u in units))
    ]


def entry(unit, read, own):
    return (*(read[parent] for parent in unit.parents), own[unit.name])


def local_product(units, read, own):
    return math.prod(unit.table[entry(unit, read, own)] for unit in units)


def enumerated_step(model, sequences):
    """The log likelihood and EM's next tables, from every hidden path of each (symbols, inputs)."""
    states, symbols, inputs = map(joint_values, (model.hidden, model.outputs, model.inputs))
    counts = {unit.name: np.zeros(unit.table.shape) for unit in model.hidden + model.outputs}
    loglik = 0.0
    for ys, us in sequences:
        paths = []
        for path in itertools.product(states, repeat=len(ys) + 1):
            used = []
            for t, (y, u) in enumerate(zip(ys, us, strict=True)):
                used += [(unit, entry(unit, path[t] | inputs[u], path[t + 1])) for unit in model.hidden]
                used += [(unit, entry(unit, path[t + 1] | inputs[u], symbols[y])) for unit in model.outputs]
            paths.append((math.prod(unit.table[index] for unit, index in used) / len(states), used))
        total = sum(probability for probability, _ in paths)
        loglik += math.log(total)
        for probability, used in paths:
            for unit, index in used:
                counts[unit.name][index] += probability / total
    return loglik, {name: table / table.sum(axis=-1, keepdims=True) for name, table in counts.items()}


def dense_loglik(model, X, U=None):
    moves, emits = model.transition_matrices(), model.emission_matrices()
    alpha, total = np.full(model.states, 1 / model.states), 0.0
    for y, u in zip(np.ravel(X), np.zeros(len(X), int) if U is None else U, strict=True):
        alpha = alpha @ moves[u] * emits[u, :, y]
        total += math.log(alpha.sum())
        alpha /= alpha.sum()
    return total
