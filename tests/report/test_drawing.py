from xml.etree import ElementTree

import hwsim
from hwsim.report.drawing import draw
from tests.hand_wired import HOSTILE_NAMES, dense_hmm, hostile_net

SVG = "{http://www.w3.org/2000/svg}"


def groups(svg, kind):
    return [g for g in ElementTree.fromstring(svg).iter(f"{SVG}g") if g.get("class") == kind]


def boxes(svg):
    """Each node's lines of text, by its identifier."""
    return {g.findtext(f"{SVG}title"): [t.text for t in g.iter(f"{SVG}text")] for g in groups(svg, "node")}


def test_every_unit_output_and_connection_is_drawn():
    net = hwsim.networks.predictor(dense_hmm())
    svg = draw(net)
    names = {node: lines[0] for node, lines in boxes(svg).items() if node != "legend"}
    assert sorted(names.values()) == sorted([*(unit.name for unit in net.units), *net.outputs])
    drawn = {tuple(names[end] for end in g.findtext(f"{SVG}title").split("->")) for g in groups(svg, "edge")}
    assert {("emission", "joint"), ("prior", "joint"), ("joint", "state")} <= drawn
    assert ("joint", "emission") not in drawn


def test_formats_are_shown_on_request():
    design = hwsim.Design(hwsim.networks.predictor(dense_hmm()), {"state": hwsim.Format.parse("u1.9")})
    assert ["state", "Normalize × 4", "u1.9"] in boxes(draw(design.net, design.datapath.formats)).values()
    assert ["state", "Normalize × 4"] in boxes(draw(design.net)).values()


def test_any_name_stays_text():
    svg = draw(hostile_net())
    tags = {element.tag.removeprefix(SVG) for element in ElementTree.fromstring(svg).iter()}
    assert tags <= {"svg", "g", "title", "text", "path", "polygon", "ellipse"}
    firsts = [lines[0] for lines in boxes(svg).values()]
    for name in HOSTILE_NAMES:
        assert firsts.count(name.replace("\n", "\\n")) == 2, name  # the unit, and its output
    assert "<b>\\n*/" in firsts
