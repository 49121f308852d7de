"""Whether a netlist computes what an ONNX graph does, by running both on the same random probes.

Nothing here knows how the netlist was made. The graph runs in `onnx.reference`, in float64, so that the
tolerance need not allow for rounding.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hwsim.errors import InputError
from hwsim.io.dataset import plain_label
from hwsim.io.onnx import graph as graphs
from hwsim.io.onnx.meaning import Meaning, meaning
from hwsim.netlist import Netlist, bind, gather
from hwsim.netlist.batch import Array
from hwsim.reference import Reference, spec

#: Of a probe's largest score. An importer may work out its constants in float32.
TOLERANCE = 1e-4
_EXAMPLES, _SEQUENCES = 16, 3
#: Probes fill from this share of the input's range to all of it, because large ones saturate a net.
_NARROWEST = 1 / 64
#: Beyond this many values, compiling the netlist is quicker than NumPy.
_MOST_FOR_NUMPY = 2**23


@dataclass(frozen=True)
class Layout:
    """How the graph's tensors become rows. `shape` is the input's, for a batch of one.

    A row is a step along the input's axis `time` or, without one, the whole example. If the output has the
    axis `output_time`, only its last step counts. `shorter` are other lengths that the graph may be given.
    `batch` is the input's axis of examples, if it has one.
    """

    shape: tuple[int, ...]
    batch: int | None
    time: int | None = None
    output_time: int | None = None
    shorter: tuple[int, ...] = ()


def difference(model: Any, net: Netlist, layout: Layout) -> str | None:
    """How the netlist's `score` or `winner` differs from the graph's outputs, if it does."""
    graph, probes = _Graph(model), _probes(model, net, layout)
    score, winner = _run_netlist(net, probes)
    last = probes.shape[1] - 1
    for row in last, *(length - 1 for length in layout.shorter):
        try:
            scores, labels = graph.answers(probes[:, : row + 1], layout, score.shape[2])
        except graphs.INVALID as error:
            if row == last:
                return f"onnx.reference cannot run it ({error!r:.120})"
            continue  # too short for a convolution that does not pad
        scored, won = score[:, row // net.period], winner[:, row // net.period]
        if found := _other_scores(scored, scores) or _other_labels(net, scored, won, labels):
            return found
    return None


def first_difference(model: Any, imported: Callable[[Any], tuple[Netlist, Layout]]) -> str | None:
    """The name of the node at which a difference begins, found by importing the graph up to each node."""
    from onnx import helper

    def differs(node: Any) -> bool:
        part = type(model)()
        part.CopyFrom(model)
        del part.graph.node[list(model.graph.node).index(node) + 1 :], part.graph.output[:]
        part.graph.output.extend(map(helper.make_empty_tensor_value_info, node.output))
        try:
            return difference(part, *imported(part)) is not None
        except InputError:
            return False

    nodes = graphs.nodes_after(model.graph, [graphs.graph_input(model.graph).name])
    place = bisect_left(nodes, True, key=differs)
    return graphs.node_name(nodes[place]) if place < len(nodes) else None


def _input_type(model: Any) -> np.dtype[Any]:
    from onnx import helper

    code = graphs.graph_input(model.graph).type.tensor_type.elem_type
    return np.dtype(float if code in (0, *graphs.FLOAT_TYPES) else helper.tensor_dtype_to_np_dtype(code))


def _probes(model: Any, net: Netlist, layout: Layout) -> Array:
    """[sequences, frames, features], about the middle of the range that hardware holds."""
    low, high = np.hstack([[unit.low, unit.high] for unit in net.inputs])
    kind = _input_type(model)
    count, frames = (_EXAMPLES, 1) if layout.time is None else (_SEQUENCES, layout.shape[layout.time])
    shares = np.random.default_rng(0).uniform(-1, 1, (count, frames, len(low)))
    shares *= np.geomspace(_NARROWEST, 1, count)[:, None, None]
    probes = (high + low + shares * (high - low)) / 2
    if kind.kind in "iu":
        return np.clip(np.rint(probes), np.iinfo(kind).min, np.iinfo(kind).max)
    return (shares > 0).astype(float) if kind.kind == "b" else probes


def _run_netlist(net: Netlist, probes: Array) -> tuple[Array, Array]:
    """`score` and `winner`, each [sequences, frames, size]."""
    count, frames, _ = probes.shape
    batch = bind(net, probes.reshape(count * frames, -1), [frames] * count)
    wires = net.outputs["score"], net.outputs["winner"]
    values_per_frame = sum(len(wire) / wire.period for unit in net.units for wire in unit.wires.values())
    if count * frames * values_per_frame > _MOST_FOR_NUMPY:
        values = Reference(net).trace(batch, [name for wire in wires for name in wire.sources]).values
    else:
        values = spec.evaluate(net, batch)
    score, winner = (gather(net, wire, values, batch.lengths).reshape(count, -1, len(wire)) for wire in wires)
    return score, winner


def _allowed(scores: Array) -> Array:
    return TOLERANCE * np.abs(scores).max(axis=1, keepdims=True) + 1e-9


def _other_scores(score: Array, candidates: list[Array]) -> str | None:
    """A graph may give its scores in several forms, and `score` is one of them."""
    found = None
    for expected in candidates:
        if expected.shape != score.shape:
            found = found or f"the graph gives {expected.shape[1]} scores, and the netlist {score.shape[1]}"
        elif (good := np.abs(score - expected) <= _allowed(score)).all():
            return None
        else:
            found = f"the graph gives {expected[~good][0]:.6g} where the netlist gives {score[~good][0]:.6g}"
    return found


def _other_labels(net: Netlist, score: Array, winner: Array, outputs: list[Array]) -> str | None:
    """Where scores tie, either label will do."""
    assert net.decision is not None
    names = np.array(list(map(plain_label, net.decision.labels)))
    least = np.take_along_axis(score, winner % score.shape[1], 1) - _allowed(score)
    tied = (score >= least) & (score.shape[1] > 1)
    for given in outputs:
        for labels, best, ties in zip(given, winner[:, 0], tied, strict=True):
            label = plain_label(str(labels[0] * 1))  # True is the class 1
            if label != names[best] and label not in names[np.flatnonzero(ties)]:
                return f"the graph gives the label {label!r} where the netlist gives {str(names[best])!r}"
    return None


def _wide(x: Any) -> Any:
    return x.astype(float, copy=False) if np.asarray(x).dtype.kind == "f" else x


class _Graph:
    """A graph's answers, an example to a row."""

    def __init__(self, model: Any) -> None:
        from onnx import numpy_helper

        graph = self.graph = model.graph
        self.input, self.kind = graphs.graph_input(graph), _input_type(model)
        self.stored = {tensor.name: _wide(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
        self.versions = graphs.opsets(model)
        self.meanings: dict[int, Meaning] = {}
        flow = graphs.nodes_after(graph, [self.input.name])
        choices = [node for node in flow if node.op_type == "ArgMax" or node.op_type.endswith("Classifier")]
        chosen = [node.output[0] for node in choices]
        chosen += [name for node in graphs.nodes_after(graph, chosen) for name in node.output]
        self.varying = varying = {self.input.name, *(name for node in flow for name in node.output)}
        outputs = [output.name for output in graph.output if output.name in varying]
        self.labels = [name for name in outputs if name in chosen]
        self.scores = [name for name in outputs if name not in chosen]
        if self.labels:
            self.scores += [node.input[0] for node in choices if node.op_type == "ArgMax"]

    def _run(self, x: Array) -> dict[str, Any]:
        values = {**self.stored, self.input.name: x.astype(self.kind)}
        for number, node in enumerate(self.graph.node):
            if number not in self.meanings:
                self.meanings[number] = meaning(node, self.versions, node.output[0] in self.varying)
            with np.errstate(all="ignore"):
                outputs = self.meanings[number]([values[name] if name else None for name in node.input])
            values.update(zip(filter(None, node.output), map(_wide, outputs), strict=False))
        return values

    def answers(self, probes: Array, layout: Layout, size: int) -> tuple[list[Array], list[Array]]:
        """Each output of scores, and each of labels. Probes share a batch where the graph allows it."""
        if layout.time is None:
            examples = probes.reshape(-1, *layout.shape)
        else:
            steps = [length for axis, length in enumerate(layout.shape) if axis != layout.time]
            examples = np.moveaxis(probes.reshape(*probes.shape[:2], *steps), 1, 1 + layout.time)
        exported = 1 if layout.batch is None else graphs.declared_shape(self.input)[layout.batch]
        if exported != 1:
            # A large batch is slow, so it is used only if the graph has that size built in.
            try:
                scores, labels = self._in_batches(examples, len(examples), layout)
                if not scores or any(each.shape[1] == size for each in scores):
                    return scores, labels
            except graphs.INVALID:
                pass
        return self._in_batches(examples, exported or 1, layout)

    def _in_batches(self, examples: Array, batch: int, layout: Layout) -> tuple[list[Array], list[Array]]:
        count = len(examples)
        runs = [
            self._run(np.concatenate(examples[np.arange(first, first + batch) % count], layout.batch or 0))
            for first in range(0, count, batch)
        ]

        def rows(name: str, time: int | None) -> Array:
            parts = [np.asarray(values[name]) for values in runs]
            parts = [x if time is None or x.ndim <= time else np.take(x, -1, time) for x in parts]
            return np.vstack([x.reshape(batch, -1) for x in parts])[:count]

        scores = [rows(name, layout.output_time).astype(float) for name in self.scores]
        return scores, [rows(name, None)[:, -1:] for name in self.labels]
