import numpy as np
import pytest

from hwsim.errors import InputError
from hwsim.netlist import Builder, Decision, Kind, bind, interleave, join, prune


@pytest.fixture
def b():
    return Builder("net")


def test_a_loop_with_no_delay_is_named(b):
    first = b.add("first", b.input("x", 2), b.later("second", 2, Kind.REAL))
    with pytest.raises(InputError, match="loop with no delay") as error:
        b.build({"y": b.activation("second", first, "tanh")})
    assert "'first'" in str(error.value) and "'second'" in str(error.value)


@pytest.mark.parametrize(
    ("wire", "message"),
    [
        (lambda b, p, r, i: b.product("bad", p, p[:2]), "Product 'bad'.*differ in size"),
        (lambda b, p, r, i: b.logsum("bad", p), "LogSum 'bad'.*takes a log probability.*hold a probability"),
        (lambda b, p, r, i: b.sum("bad", p, np.ones((2, 4))), r"Sum 'bad'.*shape \(2, 4\)"),
        (lambda b, p, r, i: b.sum("bad", p, -np.ones((2, 3))), "Sum 'bad'.*-1.0 in its weights"),
        (lambda b, p, r, i: b.sum("bad", r, [[1, np.nan, 1]]), "Sum 'bad'.*nan in its weights"),
        (lambda b, p, r, i: b.add("bad", p, r), "Sum 'bad'.*cannot join"),
        (lambda b, p, r, i: b.max("bad", p, [1, 1]), "Max 'bad'.*groups hold 2"),
        (lambda b, p, r, i: b.lookup("bad", i, np.ones((3, 2))), "Lookup 'bad'.*3 rows.*4 levels"),
        (lambda b, p, r, i: b.lookup("bad", p, np.ones((3, 2))), "Lookup 'bad'.*takes an index"),
        (lambda b, p, r, i: b.delay("bad", p, [1, 0]), "'bad'.*3 initial values"),
        (lambda b, p, r, i: b.product("bad", p, p.every(2)), "Product 'bad'.*different periods"),
        (lambda b, p, r, i: b.activation("bad", p, "relu"), "Activation 'bad'.*'relu' is not one of"),
        (lambda b, p, r, i: b.input("bad", 2, default=[0.1, 0.2]), "Input 'bad'.*must be one number"),
        (lambda b, p, r, i: b.input("bad", 1, default=-0.5), "Input 'bad'.*-0.5.*within its bounds"),
        (lambda b, p, r, i: b.input("bad", 1, default=-np.inf), "Input 'bad'.*-inf.*within its bounds"),
        (lambda b, p, r, i: b.input("bad", 1, Kind.INDEX, default=0.5), "Input 'bad'.*0.5 in its default"),
        (lambda b, p, r, i: b.delay("p", p), "Delay 'p'.*already taken"),
        (lambda b, p, r, i: b.delay("bad", b.later("nowhere", 1, Kind.PROB)), "Delay 'bad'.*no unit drives"),
        (lambda b, p, r, i: b.delay("bad", b.later("r", 3, Kind.PROB)), "Delay 'bad'.*is a signed real"),
        (lambda b, p, r, i: b.delay("bad", b.later("p", 2, Kind.PROB)), "Input 'p'.*announced with 2"),
    ],
)
def test_a_broken_rule_names_its_unit(b, wire, message):
    inputs = b.input("p", 3, Kind.PROB), b.input("r", 3, source="R"), b.symbols("i", 4, source="U")
    with pytest.raises(InputError, match=message):
        b.build({"y": wire(b, *inputs)})


def test_wiring_selects_repeats_and_joins(b):
    x, y = b.input("x", 3), b.input("y", 3, source="Y")
    assert join([x[::-1], y[1]]).taps() == [("x", 2), ("x", 1), ("x", 0), ("y", 1)]
    assert interleave([x[:2], y[:2]]).taps() == [("x", 0), ("y", 0), ("x", 1), ("y", 1)]
    assert [e for _, e in x.repeat([2, 0, 1]).taps()] == [0, 0, 2]
    assert join([x, y])[3:].sources == ("y",)


def test_a_netlist_does_not_change_with_the_array_it_was_built_from(b):
    table = np.full((2, 2), 0.5)
    net = b.build({"y": b.lookup("t", b.symbols("i", 2), table)})
    table[:] = 0
    assert net.parameters["t.table"].values.tolist() == [[0.5, 0.5], [0.5, 0.5]]


def test_pruning_keeps_only_what_the_outputs_need(b):
    x = b.input("x", 2)
    outputs = {"big": b.max("big", x)[1], "square": b.activation("square", x, "square")}
    net = b.build(outputs, Decision("big"))
    assert [unit.name for unit in prune(net, ["big"]).units] == ["x", "big"]
    assert prune(net, ["square"]).decision is None
    with pytest.raises(InputError, match="no output 'small'; it has big, square"):
        prune(net, ["small"])


@pytest.mark.parametrize(
    ("X", "lengths", "message"),
    [
        ([0, 1, 3], [1, 2], "sequence 1, frame 1: 3 is not a whole number from 0 to 2"),
        ([0, -1], None, "sequence 0, frame 1: -1"),
        ([0, 0.5], None, "frame 1: 0.5"),
        ([0, np.nan], None, "frame 1: nan"),
        ([0, 1], [2, 0], "sequence 1 has length 0"),
        ([0, 1], [3], "add up to 3, but the data has 2"),
        ([], None, "no frames"),
        ([[0, 1]], None, "takes 1 values a frame, but X has 2"),
        (["a"], None, "must be numbers"),
    ],
)
def test_bad_data_is_refused_with_its_place(b, X, lengths, message):
    with pytest.raises(InputError, match=message):
        bind(b.build({"y": b.symbols("i", 3)}), X, lengths)
