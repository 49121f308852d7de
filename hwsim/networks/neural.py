"""Neural nets (Lippmann's sections 4 to 7.1): a few units for each kind of layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never, cast

import numpy as np

from hwsim.errors import InputError
from hwsim.models import HMM, Discrete
from hwsim.models.neural.layers import (
    Align,
    Apply,
    Closeness,
    Dense,
    Integrate,
    Kernels,
    Largest,
    Layer,
    NeuralNet,
    Recurrent,
    Window,
    Wired,
    layer_name,
)
from hwsim.netlist import Builder, Decision, Input, Kind, Netlist, Parameter, Sum, Wire, join
from hwsim.netlist.units import Function
from hwsim.netlist.wire import frozen
from hwsim.networks.chain import Chain
from hwsim.networks.options import finish
from hwsim.networks.steps import UNWEIGHTED, sparse_step
from hwsim.networks.trellis import Semiring, Trellis, running_total
from hwsim.options import refusing_unknown
from hwsim.shaped.arithmetic import softmax_units
from hwsim.speech.frontend import with_front_end

UNLIKE = 2.0**12  # features whose ranges are further apart than this cannot share a format


@refusing_unknown
def neural(
    model: NeuralNet, *, picker: str = "compare", depth: int | None = None, like: Netlist | None = None
) -> Netlist:
    """Outputs: `score` for each label, and `winner`; for an auto-associative net, `code` and `reconstruction`.

    A net that sums or aligns over time decides at each sequence's end, and any other at every frame.
    """
    if not isinstance(model, NeuralNet):
        raise InputError("the network neural needs a neural net, and these are Markov models")
    b = Builder("neural")
    x, layers = b.input("features", len(model.low), low=model.low, high=model.high), model.layers
    ranked = before = x
    scale = None  # what the Viterbi net has taken off all scores in this frame
    for number, layer in enumerate(layers):
        name, before = f"{layer_name(layer)}{number}", x
        if isinstance(layer, Align):
            x, scale = _align(b, name, _as(b, name, x, Kind.LOG), layer)
        else:
            x = _place(b, name, x, layer, _wanted(layers[number + 1 :]))
            scale = scale if isinstance(layer, Largest) else None
        # A last squashing keeps the order, so the decision needs none of its hardware.
        ranked = before if isinstance(layer, Apply) and layer.function != "ramp" else x
    outputs, decision = {"code": before, "reconstruction": x}, None
    if model.labels:
        score = x if scale is None else running_total(b, "score", scale, None, x)
        if len(ranked) < len(model.labels):  # one score, whose sign decides
            ranked = join([b.constant("zero", 0.0, ranked.kind, period=ranked.period, learned=False), ranked])
        outputs = {"score": score, "winner": b.max("pick", ranked)[1][0]}
        decision = Decision("winner", model.labels, model.over_time)
    net = _with_unlike_features(b.build(outputs, decision), model, like)
    return with_front_end(finish(net, picker, depth), model.frontend)


def _with_unlike_features(net: Netlist, model: NeuralNet, like: Netlist | None) -> Netlist:
    """Unlike features that only weighted sums read get a port each, and are shifted to one range."""
    low, high, (port,) = model.low, model.high, net.inputs
    spans = (high - low)[high > low]
    unlike = model.frontend is None and spans.max(initial=0) > UNLIKE * spans.min(initial=np.inf)
    if like:
        unlike = "feature0" in like.signals and len(like.inputs) == len(low)
    readers = [unit for unit in net.units if port in net.reads(unit)]
    sums = [unit for unit in readers if isinstance(unit, Sum) and unit.x.sources == (port.name,)]
    shown = any(port.name in wire.sources for wire in net.outputs.values())
    if not (unlike and isinstance(model.layers[0], Dense | Wired) and sums == readers) or shown:
        return net
    if like:
        low, high = np.array([(unit.low[0], unit.high[0]) for unit in like.inputs]).T
    centres, spreads = (low + high) / 2, 2.0 ** np.frexp(high - low)[1]
    b, shifted = Builder(), []
    for i, (centre, spread) in enumerate(zip(centres, spreads, strict=True)):
        x = b.input(f"feature{i}", 1, low=low[i], high=high[i], column=i)
        shifted.append(b.add(f"centred{i}", x, signs=[1 / spread], bias=-centre / spread, learned=False))
    for unit in sums:
        own, weights = unit.x.element, unit.weights.values
        bias = unit.bias.values + np.bincount(unit.group_of, weights * centres[own], len(unit.groups))
        constants = Parameter(frozen(weights * spreads[own])), Parameter(frozen(bias))
        b.place(
            replace(unit, x=join(shifted)[own].every(unit.x.period), weights=constants[0], bias=constants[1])
        )
    return replace(net, units=(*b.units, *(unit for unit in net.units if unit not in (port, *sums))))


def _wanted(following: Sequence[Layer]) -> Kind:
    """Whether the layers that follow take their input as log scores or as signed reals."""
    match next((layer for layer in following if not isinstance(layer, Largest)), None):
        case Integrate() | Align() | Closeness() | Apply(function="softmax" | "log_softmax"):
            return Kind.LOG
    return Kind.REAL


def _as(b: Builder, name: str, x: Wire, kind: Kind) -> Wire:
    """The same numbers, as another kind of signal."""
    if x.kind is Kind.PROB and kind is Kind.LOG:
        x = b.add(f"{name}_real", x, kind=Kind.REAL)
    return x if x.kind is kind else b.add(f"{name}_in", x, kind=kind)


def _place(b: Builder, name: str, x: Wire, layer: Layer, wanted: Kind) -> Wire:
    match layer:
        case Dense(weights, bias):
            return b.sum(name, x, weights, bias, kind=Kind.REAL if x.kind is Kind.PROB else wanted)
        case Apply():
            return _apply(b, name, x, layer.function)
        case Window():
            return _window(b, name, x, layer)
        case Largest(group):
            return b.max(name, x, group)[0] if group > 1 else x
        case Kernels():
            return _kernels(b, name, _as(b, name, x, Kind.REAL), layer)
        case Recurrent(weights, bias):  # figure 5
            carry = b.delay(f"{name}_carry", b.later(name, len(bias), Kind.REAL))
            drive = b.sum(f"{name}_sum", join([_as(b, name, x, Kind.REAL), carry]), weights, bias)
            return b.activation(name, drive, "tanh")
        case Closeness(nats):
            behind, _ = b.normalize(f"{name}_behind", _as(b, name, x, Kind.LOG))
            height = b.activation(f"{name}_height", b.add(f"{name}_lift", behind, bias=nats), "ramp")
            return b.add(name, height, signs=[1 / nats], kind=Kind.REAL)
        case Integrate():
            return b.total(name, _as(b, name, x, Kind.LOG))
        case Wired(net):
            b.units += [unit for unit in net.units if not isinstance(unit, Input)]
            return layer.output
        case Align():
            raise TypeError("an Align gives a scale too, so the caller places it")
    assert_never(layer)


def _apply(b: Builder, name: str, x: Wire, function: str) -> Wire:
    if function not in ("softmax", "log_softmax"):  # an Activation refuses a function that it does not have
        return b.activation(name, _as(b, name, x, Kind.REAL), cast(Function, function))
    return softmax_units(b, name, _as(b, name, x, Kind.LOG), len(x), function == "log_softmax")


def _window(b: Builder, name: str, x: Wire, window: Window) -> Wire:
    """Figure 4's boxes. Each delay holds only the elements that a tap further on still needs."""
    oldest = np.full(len(x), -1)
    np.maximum.at(oldest, window.elements, window.lags)
    stages, held = [x], [np.arange(len(x))]
    for lag in range(1, oldest.max() + 1):
        kept = oldest[held[-1]] >= lag
        held.append(held[-1][kept])
        rest = window.rest[held[-1]]
        stages.append(b.delay(f"{name}_lag{lag}", stages[-1][kept], rest if rest.any() else None))
    places = np.concatenate([lag * len(x) + elements for lag, elements in enumerate(held)])
    return join(stages)[np.searchsorted(places, window.lags * len(x) + window.elements)]


def _kernels(b: Builder, name: str, x: Wire, kernels: Kernels) -> Wire:
    """|x − c|² = |x|² − 2 c·x + |c|², so all kernels share the squares. The ramp undoes rounding below 0."""
    centres, gain = kernels.centres, 1 / (2 * kernels.width**2)
    energy = b.sum_groups(f"{name}_energy", b.activation(f"{name}_squares", x, "square"))
    weights = gain * np.column_stack([-2 * centres, np.ones(len(centres))])
    away = b.sum(f"{name}_away", join([x, energy]), weights, gain * (centres**2).sum(axis=1), kind=Kind.LOG)
    return b.activation(
        name, b.add(f"{name}_log", b.activation(f"{name}_ramp", away, "ramp"), signs=[-1]), "exp"
    )


def _align(b: Builder, name: str, emission: Wire, align: Align) -> tuple[Wire, Wire]:
    """Figure 7. Gives each chain's best score, less the scales so far, and this frame's scale."""
    states, chains = align.moves.shape[1], []
    start = np.eye(states)[0]
    for moves in align.moves:
        sources, targets = np.nonzero(moves)
        weights = moves[sources, targets]
        entries = np.where(weights == 1, UNWEIGHTED, np.arange(len(weights)))
        step = sparse_step(targets, sources, entries, weights[None], states, states)
        structure = HMM(name, start, moves / moves.sum(axis=1, keepdims=True), Discrete(np.ones((states, 1))))
        chains.append(Chain(structure, start, (step,), np.ones(states), None))
    trellis = Trellis(Semiring(b, Kind.LOG, best_path=True), chains, None)
    state, scale = trellis.update("state", emission, one_scale=True, free=True)
    trellis.advance(state)
    return trellis.ending(name, state), scale
