"""Constant weights as shifts and adders."""

import itertools

import numpy as np
import pytest
from amaranth.back import rtlil
from hypothesis import given, settings
from hypothesis import strategies as st

import hwsim
from hwsim.design import Design
from hwsim.fixed import Format
from hwsim.netlist import Builder
from hwsim.rtl.arithmetic.adders import BLOCK_DIGITS, adder_graph, signed_digits
from hwsim.rtl.arithmetic.logic import shape_of
from hwsim.rtl.arithmetic.sums import adder_bits, digit_count
from hwsim.rtl.top import Top

BYTE = (-128, 127)


def graph_of(matrix, ranges):
    return adder_graph([dict(enumerate(row)) for row in np.asarray(matrix).tolist()], ranges)


def evaluated(graph, x):
    """Every node's value, and each row's."""
    nodes = list(x)

    def value(term):
        return term.sign * nodes[term.node] << term.shift if term else 0 * nodes[0]

    for adder in graph.adders:
        nodes.append(value(adder.a) + value(adder.b))
    return nodes, [value(term) for term in graph.sums]


def integer_design(matrix, bias=None, signed=True, weight_bits=24, columns=slice(None)):
    b = Builder()
    x = b.input("x", np.shape(matrix)[1], low=-signed, high=1)
    formats = {"x": Format(8, signed=signed), "y": Format(40, signed=True)}
    formats |= {"y.weights": Format(weight_bits, signed=True), "y.bias": Format(16, signed=True)}
    return Design(b.build({"y": b.sum("y", x[columns], matrix, bias)}), formats)


def test_signed_digits_add_up_and_are_the_fewest():
    fewest = {0: 0}
    for count in range(1, 7):
        for total, shift, sign in itertools.product(list(fewest), range(10), (1, -1)):
            fewest.setdefault(total + (sign << shift), count)
    for weight in range(-300, 301):
        digits = list(signed_digits(weight))
        assert sum(sign << shift for shift, sign in digits) == weight
        assert len(digits) == fewest[weight] == digit_count(np.array([weight]))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.lists(st.integers(-300, 300), min_size=3, max_size=3), min_size=1, max_size=5),
    st.lists(st.tuples(st.integers(-40, 40), st.integers(0, 90)), min_size=3, max_size=3),
)
def test_the_graph_is_the_matrix_and_its_ranges_are_exact(matrix, spans):
    ranges = [(low, low + span) for low, span in spans]
    graph, corners = graph_of(matrix, ranges), np.array(list(itertools.product(*ranges))).T
    nodes, sums = evaluated(graph, corners)
    assert np.array_equal(sums, np.array(matrix) @ corners)
    assert [(x.min(), x.max()) for x in nodes[3:]] == [(adder.low, adder.high) for adder in graph.adders]


def test_a_common_term_is_added_once():
    # 5a + 5b, 10a + 10b and −5a − 5b are all 5(a + b): two adders, where digit by digit would take nine.
    assert len(graph_of([[5, 5], [10, 10], [-5, -5]], [BYTE] * 2).adders) == 2


def test_sharing_saves_a_third_of_a_random_matrix():
    matrix = np.random.default_rng(0).integers(-128, 128, (16, 16))
    assert len(graph_of(matrix, [BYTE] * 16).adders) < 2 / 3 * (digit_count(matrix) - 16)


def test_rows_longer_than_a_block_are_still_exact():
    rng, size = np.random.default_rng(1), 2 * BLOCK_DIGITS
    matrix, x = rng.integers(-128, 128, (3, size)), rng.integers(-128, 128, (size, 20))
    assert np.array_equal(evaluated(graph_of(matrix, [BYTE] * size), x)[1], matrix @ x)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("bits", [2, 8, 20])
def test_rtl_is_the_matrix_product(bits, signed):
    rng = np.random.default_rng(bits)
    matrix, bias = rng.integers(-(1 << bits - 1), 1 << bits - 1, (8, 8)), rng.integers(-999, 999, 8)
    matrix[0], matrix[1], bias[:3] = 0, -abs(matrix[1]), 0
    columns = [0, 1, 2, 3, 4, 5, 0, 0]  # an input may feed a sum more than once
    low, high = BYTE if signed else (0, 255)
    X = np.vstack([rng.integers(low, high + 1, (100, 8)), rng.choice([low, high], (400, 8))])
    found = hwsim.simulator(integer_design(matrix, bias, signed, columns=columns), "rtl").run(X)
    assert np.array_equal(found["y"], X[:, columns] @ matrix.T + bias)


@pytest.mark.parametrize(("size", "bits", "multiplies"), [(12, 12, False), (2, 20, False), (12, 20, True)])
def test_only_many_wide_weights_are_multiplied(size, bits, multiplies):
    matrix = np.random.default_rng(0).integers(1 << bits - 1, 1 << bits, (size, size))
    assert ("$mul" in rtlil.convert(Top(integer_design(matrix).datapath))) == multiplies


@pytest.mark.parametrize(("rows", "size", "bits"), [(3, 5, 4), (12, 12, 5), (30, 6, 7), (4, 40, 10)])
def test_the_quick_count_of_adder_bits_is_near_the_search(rows, size, bits):
    matrix = np.random.default_rng(bits).integers(-(1 << bits - 1), 1 << bits - 1, (rows, size))
    adders = graph_of(matrix, [BYTE] * size).adders
    counted = sum(shape_of(low, high).width - max(a.shift, b.shift) for a, b, low, high in adders)
    path = integer_design(matrix).datapath
    assert adder_bits(path, path.net.drivers["y"]) == pytest.approx(counted, rel=0.15)
