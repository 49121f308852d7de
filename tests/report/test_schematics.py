from collections import Counter

import pytest

from hwsim.report import schematics
from hwsim.report.analog import circuit_files
from hwsim.spice import Transistors
from hwsim.spice.cells.parts import GROUND, Mos
from hwsim.spice.ngspice.hierarchy import VSS
from hwsim.spice.sweeps.benches import BENCHES


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(schematics, "TRIES", 2)


def traced(wiring):
    """What a reader would take to be joined: wires that end on or meet at a point, and labels that are alike."""
    groups = {}

    def find(x):
        while (parent := groups.setdefault(x, x)) != x:
            x = parent
        return x

    steps = {frozenset((a, b)) for links in wiring.links.values() for a in links for b in links[a]}
    meeting = Counter(point for step in steps for point in step)
    dots = {point for links in wiring.links.values() for point in links if len(links[point]) > 2}
    for a, b in steps:
        # Four wires with no dot cross each other.
        ends = [(p, a[0] == b[0]) if meeting[p] == 4 and p not in dots else p for p in (a, b)]
        groups[find(ends[0])] = find(ends[1])
    for pin in wiring.loose:
        groups[find(pin.at)] = find(pin.net)
    return find


@pytest.mark.parametrize("bench", ["score-sum", "tanh"])
def test_a_drawing_joins_just_what_the_netlist_joins(bench):
    cells = Transistors(BENCHES[bench].netlist()).hierarchy.cells_of("out")
    for cell in {cell.name.rstrip("0123456789"): cell for cell in cells}.values():
        wiring = schematics.sheet(cell)
        find = traced(wiring)
        pairs = {(pin.net, find(pin.at)) for each in wiring.placed for pin in each.pins}
        assert len(pairs) == len({net for net, _ in pairs}) == len({group for _, group in pairs})

        drawn = {each.symbol.name: each.symbol for each in wiring.placed}
        switches = [each.symbol for each in wiring.placed if each.symbol.kind == "switch"]
        for name, device in cell.devices.items():
            nets = {GROUND if net == VSS else net for net in device if isinstance(net, str)}
            if name in drawn:
                assert set(drawn[name].nets) == nets
                assert not isinstance(device, Mos) or drawn[name].nets[0] == device.gate
            else:
                assert any({*switch.nets, device.gate} == nets for switch in switches)


def test_a_cells_files():
    files = circuit_files("score-max")
    assert ".subckt maximum_" in files["score-max.spice"] and "maximum0" in files["score-max-cells.svg"]
    assert files["score-max-schematic.png"].startswith(b"\x89PNG")
