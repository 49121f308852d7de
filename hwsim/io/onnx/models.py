"""Neural nets from ONNX files, as PyTorch and scikit-learn export them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hwsim.errors import InputError, ToolError
from hwsim.io.dataset import Dataset
from hwsim.io.onnx import graph as graphs
from hwsim.io.onnx.operators import MOVING, ON_CONSTANTS, OPERATORS, POOLED
from hwsim.io.onnx.tracing import Trace, find_time_axis, recurs
from hwsim.io.onnx.verify import Layout, difference, first_difference
from hwsim.io.reading import read_bytes
from hwsim.models import rules
from hwsim.models.neural.layers import MAX_LAG, Apply, Layer, NeuralNet, Wired, input_bounds
from hwsim.models.rules import Floats
from hwsim.netlist import Delay, Netlist, Sum, Unit
from hwsim.networks import neural
from hwsim.options import check_count, check_limit

#: A file says nothing of its input's range. Without a scaler, hardware holds this much either side of 0.
REACH = 16.0
#: With one, it holds the widest feature to the first of these spreads. The others share that feature's
#: format, so as far as that goes they get the second.
SCALED_REACH = 8.0, 32.0
#: A net that treats all frames alike gives the same hardware for any length that covers what it sees.
_ANY_LENGTHS = 48, MAX_LAG + 1
#: Such a net is verified on a sequence this much longer than what it sees, and at so many shorter lengths.
_SPARE_FRAMES, _SHORT_PROBES = 32, 5
_MOST_NODES = 4096
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")


def is_onnx_file(path: Path) -> bool:
    """By its name, or by its first field, the format's version, with which no text or archive starts."""
    with rules.about(path):
        return path.is_file() and (path.suffix.lower() == ".onnx" or read_bytes(path, 1) == b"\x08")


def load_onnx(
    path: Path,
    *,
    frames: int | None = None,
    hop: int = 1,
    time_axis: int | None = None,
    input_range: Any = None,
    data: Dataset | None = None,
) -> NeuralNet:
    """The net in an ONNX file; `hwsim.load` explains the options. One that differs from `onnx.reference` is refused.

    `data` stands in for two of them: the default range grows to hold it, and sequences all of one length
    give `frames`.
    """
    with rules.about(path):
        model = _read(path)
        _check_operators(model.graph)
        shape = graphs.declared_shape(graphs.graph_input(model.graph))
        time = find_time_axis(model) if time_axis is None else check_count(time_axis, "time_axis", 0)
        if time is None and (frames, hop) != (None, 1):
            option = "hop" if frames is None else "frames"
            raise InputError(f"{option} applies only to a net whose input has a time axis")
        if time is not None and time >= len(shape):
            raise InputError(f"time_axis is {time}, but its input has only {len(shape)} axes")
        length = 1 if time is None else shape[time]
        if frames is not None and length not in (0, check_count(frames, "frames")):
            raise InputError(f"frames is {frames}, but the net was exported for {length}")
        job = _Import(time, int(frames or length), hop, input_range, data)
        if not job.frames:
            if isinstance(found := _of_any_length(model, job), NeuralNet):
                return found
            job = replace(job, frames=_common_length(data, found))
        check_limit(job.frames, MAX_LAG, "frames")
        net, layout = job.imported(model)
        if fault := difference(model, neural(net), layout):
            raise job.refusal(model, fault)
        return net


@dataclass(frozen=True)
class _Import:
    """How a graph is to be built. If its length is `free`, `frames` only stands in for it."""

    time: int | None
    frames: int
    hop: int
    input_range: Any
    data: Dataset | None
    free: bool = False

    def imported(self, model: Any, rest: Any = 0.0) -> tuple[NeuralNet, Layout]:
        sliding = not (self.free or recurs(model.graph))
        trace = Trace(model, self.time, self.frames, rest, sliding=sliding, hop=self.hop).run()
        scores, output_time, labels = trace.result()
        wired, function = trace.netlist(scores)
        low, high = _bounds(wired, self.input_range, self.data)
        if self.time is not None and np.any(rest != (nearest := np.clip(0.0, low, high))):
            return self.imported(model, nearest)
        at_end = self.time is not None and recurs(model.graph) and output_time is None and self.hop == 1
        layers: tuple[Layer, ...] = Wired(wired, at_end), *([Apply(function)] if function else [])
        net = NeuralNet("onnx", layers, labels or tuple(map(str, range(max(len(scores), 2)))), low, high)
        return net, Layout(trace.shape, trace.batch_axis, self.time, output_time)

    def refusal(self, model: Any, fault: str) -> InputError:
        def built(part: Any) -> tuple[Netlist, Layout]:
            net, layout = self.imported(part)
            return neural(net), layout

        node = first_difference(model, built)
        return InputError(f"hwsim cannot reproduce {node or 'it'}: on random inputs, {fault}")


def _of_any_length(model: Any, job: _Import) -> NeuralNet | str:
    """The net whose row t is the graph's answer for frames 0 to t, or else what needs the length."""
    if job.hop != 1:
        return "window for a hop"
    binding = _may_need_length(model.graph)
    for frames in _ANY_LENGTHS:
        job = replace(job, frames=frames, free=True)
        try:
            net, layout = job.imported(model)
        except InputError:
            if binding or frames != _ANY_LENGTHS[-1]:
                continue
            raise
        if (memory := _memory(netlist := neural(net))) < frames - 1:
            break
    else:
        return binding or "output"
    longest = memory + _SPARE_FRAMES
    shape = tuple(longest if axis == job.time else size for axis, size in enumerate(layout.shape))
    shorter = np.unique(np.geomspace(1, memory + 2, _SHORT_PROBES).astype(int)).tolist()
    if not difference(model, netlist, replace(layout, shape=shape, shorter=(*shorter, longest - 1))):
        return net
    if fault := difference(model, netlist, layout):
        raise job.refusal(model, fault)
    return binding or "padding"


def _may_need_length(graph: Any) -> str | None:
    """The operator that is likeliest to. Exporters also reshape for ends of their own, so that comes last."""
    flow = graphs.nodes_after(graph, [graphs.graph_input(graph).name])
    suspects = [node for node in flow if node.op_type in POOLED]
    suspects += [node for node in flow if max(graphs.attributes(node).get("strides", [1])) > 1]
    suspects += [node for node in flow if node.op_type in ("Flatten", "Reshape")]
    return suspects[0].op_type if suspects else None


def _memory(net: Netlist) -> int:
    """How many frames back its delay lines can see, loops aside."""
    depths: dict[Unit, int] = {}
    for stage in net.stages:
        depth = max((depths.get(source, 0) for unit in stage.units for source in net.reads(unit)), default=0)
        depths |= dict.fromkeys(stage.units, depth + (not stage.loop and isinstance(stage.units[0], Delay)))
    return max(depths.values())


def _common_length(data: Dataset | None, needing: str) -> int:
    if data is None or len(set(data.lengths)) > 1:
        raise InputError(
            f"its number of frames is left free, but its {needing} depends on that; "
            "say how many it sees with --frames N"
        )
    return int(data.lengths[0])


def _check_operators(graph: Any) -> None:
    unknown: dict[str, str] = {}
    for node in graph.node:
        operator = node.op_type if node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"
        if operator not in (*OPERATORS, *MOVING, *ON_CONSTANTS):
            unknown.setdefault(operator, f"{operator!r} at node {node.name or next(iter(node.output), '')!r}")
    if unknown:
        raise InputError(f"unsupported operator {', '.join(unknown.values())}")
    check_limit(len(graph.node), _MOST_NODES, "nodes")


def _read(path: Path) -> Any:
    try:
        import onnx
        from google.protobuf.message import DecodeError
    except ImportError:
        raise ToolError(
            "reading ONNX files needs the extra `onnx`: run `pip install '.[onnx]'` in hwsim's folder"
        ) from None
    try:
        model = onnx.load_model_from_string(read_bytes(path))
        onnx.load_external_data_for_model(model, str(path.parent))
    except InputError:
        raise
    except (DecodeError, onnx.checker.ValidationError, OSError, ValueError) as error:
        raise InputError(f"it is not a readable ONNX file ({error})") from None
    if not model.graph.node:
        raise InputError("it is not a readable ONNX file (it holds no graph)")
    return model


def _bounds(net: Netlist, given: Any, data: Dataset | None) -> tuple[Floats, Floats]:
    (port,) = net.inputs
    features = len(port.low)
    if given is not None:
        try:
            low, high = (np.broadcast_to(np.asarray(bound, float), features) for bound in given)
        except (TypeError, ValueError):
            raise InputError(f"input_range must be (low, high), each one number or {features}") from None
        return low, high
    low, high = np.full(features, -REACH), np.full(features, REACH)
    readers = [unit for unit in net.units if port in net.reads(unit) and not isinstance(unit, Delay)]
    first = readers[0] if len(readers) == 1 else None
    # A scaler is a whole operator, where a clip's first Sum is only a part, and is named as one.
    # A quantiser's scale is a step, and no spread.
    if isinstance(first, Sum) and (first.groups == 1).all() and "/" not in first.name and not first.whole:
        live = (first.x.which == first.x.sources.index(port.name)) & (first.weights.values != 0)
        own, scale = first.x.element[live], first.weights.values[live]
        centre, spread = -first.bias.values[live] / scale, 1 / np.abs(scale)
        widest = (np.abs(centre) + SCALED_REACH[0] * spread).max(initial=0)
        low[own], high[own] = np.clip(centre + np.outer([-1, 1], SCALED_REACH[1] * spread), -widest, widest)
    if data is not None and data.X.shape[1] == features:
        least, most = input_bounds(data.X)
        return np.minimum(low, least), np.maximum(high, most)
    return low, high
