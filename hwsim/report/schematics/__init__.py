"""Schematics of cells, drawn from their devices: what is shown is what is simulated."""

from __future__ import annotations

import os
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import EngFormatter

from hwsim.report.figures import figure
from hwsim.report.schematics.placing import place
from hwsim.report.schematics.symbols import (
    DOWN,
    LEFT,
    POSES,
    RIGHT,
    UP,
    Pin,
    Point,
    Stroke,
    Symbol,
    Text,
    label,
)
from hwsim.report.schematics.wiring import Wiring, wire
from hwsim.spice.cells.parts import GROUND, SUPPLY, Capacitor, Current, Mos, Resistor
from hwsim.spice.ngspice.blocks import Block
from hwsim.spice.ngspice.hierarchy import VSS

INCHES_PER_STEP, FONT_POINTS = 0.2, 7.6
TRIES = 12
SIGNALS = "out", "flag", "x", "in", "term", "choice"  # the ports that a signal passes, from left to right
MOST_SYMBOLS = 60  # more would be no easier to read than the netlist
PORT_COLOUR, NET_COLOUR = "#0072b2", "#767676"


def _lines(cell: Block) -> set[str]:
    """The ports that come with their complement: clocks, and the lines of an index."""
    return {net for port in cell.ports if f"{port}_bar" in cell.ports for net in (port, f"{port}_bar")}


def _size(mos: Mos) -> str:
    return f"{mos.size.width_um:g}/{mos.size.length_um:g}" + f" ×{mos.multiple}" * (mos.multiple != 1)


def symbols(cell: Block) -> tuple[list[Symbol], list[str]]:
    """The cell's devices, and the sizes of those transistors that are drawn as switches."""
    found, lines, switches = [], _lines(cell), defaultdict(list)
    amount = EngFormatter(sep="", useMathText=False)
    for name, device in cell.devices.items():
        nets = tuple(GROUND if net == VSS else net for net in device if isinstance(net, str))
        match device:
            case Mos(gate=gate, size=size) if gate in lines:
                opposite = gate.removesuffix("_bar") if gate.endswith("_bar") else f"{gate}_bar"
                switches[nets[0], nets[2], gate if size.polarity == "n" else opposite].append(device)
            case Mos(size=size) if size.polarity == "n":
                found.append(Symbol("n", (nets[1], nets[0], nets[2]), name, _size(device)))
            case Mos():
                found.append(Symbol("p", (nets[1], nets[2], nets[0]), name, _size(device)))
            case Capacitor(farads=farads):
                found.append(Symbol("capacitor", nets, name, f"{amount(float(f'{farads:.3g}'))}F"))
            case Resistor(ohms=ohms):
                found.append(Symbol("resistor", nets, name, f"{amount(float(f'{ohms:.3g}'))}Ω"))
            case Current(amps=amps):
                found.append(Symbol("current", nets, name, f"{amount(float(f'{amps:.3g}'))}A"))
    for (*ends, line), members in switches.items():
        found.append(Symbol("switch", tuple(ends), line, f"({'+'.join(m.size.polarity for m in members)})"))
    sizes = (f"{mos.size.polarity} {_size(mos)}" for members in switches.values() for mos in members)
    return found, sorted(set(sizes))


def sheet(cell: Block) -> Wiring:
    """The best wired of a few placings. Rails, and ports that have one pin or only gates, are labels with no wires."""
    drawn, _ = symbols(cell)
    pins = Counter(net for symbol in drawn for net in symbol.nets)
    outputs = [port for port in cell.ports if port.startswith(("out", "flag"))]
    shared = {port for port, net in cell.ports.items() if port == net} - {*outputs}
    loaded = {net for symbol in drawn for net in symbol.nets[-2:]}
    labelled = {
        GROUND,
        SUPPLY,
        *shared,
        *(cell.ports.keys() - loaded),
        *(net for net in pins if pins[net] == 1),
    }
    for i, symbol in enumerate(drawn):  # what comes in through a capacitor or a switch does so from the left
        ends = [net in labelled and net in cell.ports and net != SUPPLY for net in symbol.nets]
        if len(symbol.poses) == len(POSES) and any(ends):
            drawn[i] = replace(symbol, pose=LEFT if ends[0] else RIGHT)
    wired = [port for port in cell.ports if pins[port] and port not in labelled]
    drawn += [Symbol("port", (port,), port, pose=LEFT if port in outputs else RIGHT) for port in wired]
    pulls = {port: 0.6 if port in outputs else -0.4 for port in cell.ports if port.startswith(SIGNALS)}
    tries = (wire(place(drawn, labelled, pulls, seed), labelled) for seed in range(TRIES))
    return min(tries, key=lambda wiring: wiring.cost)


def _rail(pin: Pin) -> list[Stroke]:
    x, y = pin.at
    if (pin.net, pin.toward) == (GROUND, DOWN):
        return [
            [(x, y), (x, y - 0.3)],
            [(x - 0.4, y - 0.3), (x + 0.4, y - 0.3), (x, y - 0.8), (x - 0.4, y - 0.3)],
        ]
    return [[(x, y), (x, y + 0.3)], [(x - 0.5, y + 0.3), (x + 0.5, y + 0.3)]] * (
        (pin.net, pin.toward) == (SUPPLY, UP)
    )


def _net_names(wiring: Wiring, ports: Sequence[str]) -> Iterator[Text]:
    """Each inner net's name, beside its wire where there is room."""
    busy: set[Point] = wiring.covered.union(*wiring.links.values())
    for net, links in wiring.links.items():
        places = [Text(net, x, y + 0.1, UP) for x, y in links if {(x - 1, y), (x + 1, y)} == links[x, y]]
        places += [Text(net, x + 0.2, y, RIGHT) for x, y in links if (x + 1, y) not in links[x, y]]

        def crowding(text: Text, own: dict[Point, set[Point]] = links) -> int:
            points = [(x, y + up) for x, y in text.points() for up in range(1 + text.side[1])]
            return sum(point in busy and (point[1] > text.y or point not in own) for point in points)

        if net not in ports and places:
            yield (best := min(places, key=crowding))
            busy.update(best.points())


def _draw(axes: Axes, wiring: Wiring, ports: Sequence[str]) -> None:
    def write(text: Text, colour: str) -> None:
        across, up = (
            ("right", "center", "left")[text.side[0] + 1],
            ("top", "center", "bottom")[text.side[1] + 1],
        )
        words = VSS if text.words == GROUND else text.words
        axes.text(text.x, text.y, words, ha=across, va=up, color=colour, fontsize=FONT_POINTS)

    wires = [[a, b] for links in wiring.links.values() for a in links for b in links[a] if a < b]
    strokes = [stroke for each in wiring.placed for stroke in each.strokes]
    strokes += [stroke for pin in wiring.loose for stroke in _rail(pin)]
    axes.add_collection(LineCollection(wires, colors="#333333", linewidths=0.7, capstyle="projecting"))
    axes.add_collection(LineCollection(strokes, colors="black", linewidths=1.1, capstyle="round"))
    joints = [point for links in wiring.links.values() for point in links if len(links[point]) > 2]
    axes.scatter([x for x, _ in joints], [y for _, y in joints], s=7, color="black")
    for each in wiring.placed:
        write(each.text, {"port": PORT_COLOUR, "switch": "#b34700"}.get(each.symbol.kind, "black"))
    for pin in wiring.loose:
        write(label(pin), PORT_COLOUR if pin.net in ports else NET_COLOUR)
    for text in _net_names(wiring, ports):
        write(text, NET_COLOUR)


def draw_cells(cells: Sequence[Block], path: str | os.PathLike[str]) -> None:
    """One picture, with a schematic for each kind of cell: that of its instance with the most devices."""
    kinds: dict[str, list[Block]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: (-len(cell.devices), -len(set(cell.ports.values())))):
        kinds[cell.subcircuit if cell.call else cell.name.rstrip("0123456789")].append(cell)
    panels = []
    for cell, *others in kinds.values():
        drawn, sizes = symbols(cell)
        caption = f"{cell.about} Sizes are W/L in µm."
        caption += (
            f" A switch is on while its line is high; its transistors are {' and '.join(sizes)}."
            * bool(sizes)
        )
        title = f"{cell.name} ({cell.subcircuit})" + f", one of {len(others) + 1}" * bool(others)
        if 0 < len(drawn) <= MOST_SYMBOLS:
            wiring = sheet(cell)
            xs, ys = zip(*wiring.covered.union(*wiring.links.values()), strict=True)
            panels.append(
                (
                    title,
                    caption,
                    wiring,
                    list(cell.ports),
                    (min(xs) - 2, max(xs) + 2, min(ys) - 2, max(ys) + 1),
                )
            )
        else:
            panels.append(
                (title, f"Not drawn: it has {len(drawn)} plain devices.", Wiring([], set()), [], (0, 1, 0, 1))
            )

    width = max(40, *(box[1] - box[0] for *_, box in panels))
    captions = [textwrap.wrap(caption, int(2.9 * width)) for _, caption, *_ in panels]
    tops = [0]
    for (*_, box), lines in zip(panels, captions, strict=True):
        tops.append(tops[-1] + box[3] - box[2] + len(lines) + 3)
    with figure(path, width * INCHES_PER_STEP, tops[-1] * INCHES_PER_STEP) as made:
        made.set_layout_engine("none")
        for (title, _, wiring, ports, box), lines, (top, bottom) in zip(
            panels, captions, pairwise(tops), strict=True
        ):
            axes = made.add_axes((0, 1 - bottom / tops[-1], 1, (bottom - top) / tops[-1]))
            axes.set_axis_off()
            ceiling = box[2] + bottom - top
            axes.set(xlim=(box[0], box[0] + width), ylim=(box[2], ceiling))
            axes.text(box[0] + 1, ceiling - 0.7, title, va="top", fontweight="bold")
            axes.text(box[0] + 1, ceiling - 1.8, "\n".join(lines), va="top", fontsize=8)
            _draw(axes, wiring, ports)


def draw_unit(cells: Sequence[Block]) -> str:
    """How a unit's cells are joined, as SVG. The nets that all cells share are left out."""
    from pygraphviz import AGraph

    font = {"fontname": "sans-serif", "fontsize": 10}
    graph = AGraph(directed=True, strict=False, rankdir="LR", nodesep=0.2, ranksep=0.3)
    graph.node_attr.update(font, shape="plaintext", fontcolor=PORT_COLOUR, height=0.2, margin="0.1,0.04")
    graph.edge_attr.update(font, fontsize=8, arrowsize=0.6)
    drivers = {cell.ports["out"]: cell.name for cell in cells if "out" in cell.ports}
    read = set()
    for cell in cells:
        graph.add_node(cell.name, label=f"{cell.name}\\n{cell.subcircuit}", shape="box", fontcolor="black")
    for cell in cells:
        for port, net in cell.ports.items():
            if port not in (net, "out") and not port.endswith("_bar"):
                graph.add_edge(drivers.get(net, f" {net}"), cell.name, label=port)
                read.add(net)
    for net, name in drivers.items():
        if net not in read:
            graph.add_edge(name, f" {net}")
    return str(graph.draw(format="svg", prog="dot").decode())
