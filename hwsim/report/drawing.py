"""A netlist as an SVG drawing."""

from __future__ import annotations

from collections.abc import Mapping

from hwsim.fixed import Format
from hwsim.netlist import Activation, Delay, Input, Kind, Netlist, Sum, Unit, Wire

_COLOURS = {
    Kind.PROB: "#0072b2",
    Kind.LOG: "#d55e00",
    Kind.TOTAL: "#8c3b00",
    Kind.REAL: "#009e73",
    Kind.INDEX: "#555555",
}


def draw(net: Netlist, formats: Mapping[str, Format] | None = None) -> str:
    """Units as boxes, with their sizes and any formats; wires coloured by what they hold."""
    from pygraphviz import AGraph

    graph = AGraph(
        directed=True,
        strict=False,
        rankdir="TB",
        nodesep=0.35,
        ranksep=0.3,
        fontname="sans-serif",
        fontsize=11,
    )
    graph.node_attr.update(
        shape="box",
        style="rounded,filled",
        fillcolor="white",
        fontname="sans-serif",
        fontsize=11,
        margin="0.2,0.06",
    )
    graph.edge_attr.update(fontname="sans-serif", fontsize=9, arrowsize=0.7)
    node = {unit: f"unit{i}" for i, unit in enumerate(net.units)}

    def connect(wire: Wire, reader: str, closes_loop: bool = False) -> None:
        for i, name in enumerate(wire.sources):
            driver, signal = net.drivers[name], net.signals[name]
            slower = f"every {wire.period // signal.period}" if wire.period != signal.period else ""
            count = str(len(set(wire.element[wire.which == i].tolist())))
            label = " " + ", ".join(filter(None, [name[len(driver.name) + 1 :], count, slower]))
            if closes_loop:  # drawn from the delay, so that the delay stays at the top of its loop
                graph.add_edge(
                    reader, node[driver], label=label, color=_COLOURS[signal.kind], dir="back", style="dashed"
                )
            else:
                graph.add_edge(node[driver], reader, label=label, color=_COLOURS[signal.kind])

    for unit in net.units:
        lines = [
            f"<b>{_escaped(unit.name)}</b>",
            _describe(unit),
            *([str(formats[unit.name])] if formats else []),
        ]
        fill = "#fff3c4" if isinstance(unit, Delay) else "#e8e8e8" if isinstance(unit, Input) else "white"
        graph.add_node(node[unit], label=f"<{'<br/>'.join(lines)}>", fillcolor=fill)
    for stage in net.stages:
        for unit in stage.units:
            for wire in unit.wires.values():
                connect(wire, node[unit], stage.loop and isinstance(unit, Delay))
    for i, (name, wire) in enumerate(net.outputs.items()):
        graph.add_node(
            f"output{i}",
            label=f"<<b>{_escaped(name)}</b><br/>output>",
            shape="ellipse",
            fillcolor="#dcecf7",
            margin="0.05",
        )
        connect(wire, f"output{i}")
    kinds = dict.fromkeys(signal.kind for signal in net.signals.values())
    legend = "<br/>".join(f'<font color="{_COLOURS[kind]}">{kind.value}</font>' for kind in kinds)
    graph.add_node(
        "legend",
        label=f"<<b>{_escaped(net.name)}</b><br/>wires hold:<br/>{legend}>",
        shape="plaintext",
        style="",
    )
    return str(graph.draw(format="svg", prog="dot").decode())


def _describe(unit: Unit) -> str:
    signal = unit.signals[0]
    text = f"{unit.function if isinstance(unit, Activation) else type(unit).__name__} × {signal.size}"
    return f"{text}, {len(unit.x)} terms" if isinstance(unit, Sum) else text


def _escaped(name: str) -> str:
    """Text for Graphviz's markup, in which a backslash is also special."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in name).replace("\\", "\\\\")
    return "".join(f"&#{ord(c)};" if c in "&<>\"'[]" else c for c in shown)
