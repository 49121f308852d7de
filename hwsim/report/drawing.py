"""A netlist as an SVG drawing."""

from __future__ import annotations

from collections.abc import Mapping

from hwsim.design import Source, as_design
from hwsim.fixed import Format
from hwsim.netlist import Activation, Delay, Input, Kind, Netlist, Sum, Unit, Wire
from hwsim.options import refusing_unknown

_COLOURS = {
    Kind.PROB: "#0072b2",
    Kind.LOG: "#d55e00",
    Kind.TOTAL: "#8c3b00",
    Kind.REAL: "#009e73",
    Kind.INDEX: "#555555",
}
_FONT = {"fontname": "sans-serif", "fontsize": 11}


@refusing_unknown
def draw(net: Source, formats: Mapping[str, Format] | None = None) -> str:
    """Units as boxes, with their sizes and any formats; wires coloured by what they hold."""
    from pygraphviz import AGraph

    net = net if isinstance(net, Netlist) else as_design(net).pruned_net()
    graph = AGraph(directed=True, strict=False, rankdir="TB", nodesep=0.35, ranksep=0.3, **_FONT)
    graph.node_attr.update(_FONT, shape="box", style="rounded,filled", fillcolor="white", margin="0.2,0.06")
    graph.edge_attr.update(_FONT, fontsize=9, arrowsize=0.7)
    node = {unit: f"unit{i}" for i, unit in enumerate(net.units)}

    def connect(wire: Wire, reader: str, closes_loop: bool = False) -> None:
        for i, name in enumerate(wire.sources):
            driver, signal = net.drivers[name], net.signals[name]
            slower = f"every {wire.period // signal.period}" if wire.period != signal.period else ""
            count = str(len(set(wire.element[wire.which == i].tolist())))
            label = " " + ", ".join(filter(None, [name[len(driver.name) + 1 :], count, slower]))
            style = {"label": label, "color": _COLOURS[signal.kind]}
            if closes_loop:  # drawn from the delay, so that the delay stays at the top of its loop
                graph.add_edge(reader, node[driver], dir="back", style="dashed", **style)
            else:
                graph.add_edge(node[driver], reader, **style)

    for unit in net.units:
        label = _label(unit.name, _describe(unit), *([str(formats[unit.name])] if formats else []))
        fill = "#fff3c4" if isinstance(unit, Delay) else "#e8e8e8" if isinstance(unit, Input) else "white"
        graph.add_node(node[unit], label=label, fillcolor=fill)
    for stage in net.stages:
        for unit in stage.units:
            for wire in unit.wires.values():
                connect(wire, node[unit], stage.loop and isinstance(unit, Delay))
    for i, (name, wire) in enumerate(net.outputs.items()):
        label = _label(name, "output")
        graph.add_node(f"output{i}", label=label, shape="ellipse", fillcolor="#dcecf7", margin="0.05")
        connect(wire, f"output{i}")
    kinds = dict.fromkeys(signal.kind for signal in net.signals.values())
    legend = (f'<font color="{_COLOURS[kind]}">{kind.value}</font>' for kind in kinds)
    graph.add_node("legend", label=_label(net.name, "wires hold:", *legend), shape="plaintext", style="")
    return str(graph.draw(format="svg", prog="dot").decode())


def _describe(unit: Unit) -> str:
    signal = unit.signals[0]
    text = f"{unit.function if isinstance(unit, Activation) else type(unit).__name__} × {signal.size}"
    return f"{text}, {len(unit.x)} terms" if isinstance(unit, Sum) else text


def _label(name: str, *lines: str) -> str:
    """A name in bold over lines of Graphviz's markup. The name stays text; a backslash is special there too."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in name).replace("\\", "\\\\")
    escaped = "".join(f"&#{ord(c)};" if c in "&<>\"'[]" else c for c in shown)
    return f"<<b>{escaped}</b><br/>{'<br/>'.join(lines)}>"
