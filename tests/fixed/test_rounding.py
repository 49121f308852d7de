"""Rounding and saturation against apytypes, for every code of every small pair of formats."""

import itertools

import numpy as np
import pytest
from apytypes import APyFixedArray, OverflowMode, QuantizationMode

import hwsim
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed import Format
from hwsim.netlist import Builder

MODES = {"nearest": QuantizationMode.RND, "even": QuantizationMode.RND_CONV, "floor": QuantizationMode.TRN}
SOURCE = Format(8, 4, signed=True)
EVERY_VALUE = np.arange(-128, 128) / 16


def targets(rounding, widths):
    for bits, fraction, signed in itertools.product(widths, range(-2, 7), [True, False]):
        yield Format(bits, fraction, signed, rounding=rounding)


def by_apytypes(values, form):
    """apytypes has only signed numbers: an unsigned one is one bit wider, and never below 0."""
    exact = values if isinstance(values, APyFixedArray) else APyFixedArray.from_float(values, 12, 12)
    cast = exact.cast(
        bits=form.bits + (not form.signed),
        frac_bits=form.fraction,
        quantization=MODES[form.rounding],
        overflow=OverflowMode.SAT,
    ).to_numpy()
    return cast if form.signed else np.maximum(cast, 0)


@pytest.mark.parametrize("rounding", MODES)
def test_the_host_quantiser(rounding):
    for form in targets(rounding, range(1, 9)):
        assert np.array_equal(form.decode(form.encode(EVERY_VALUE)), by_apytypes(EVERY_VALUE, form)), form


@pytest.mark.parametrize("rounding", MODES)
@pytest.mark.parametrize("backend", ["fixed", "rtl"])
def test_a_unit_rounds_and_saturates(rounding, backend):
    b = Builder()
    x, forms = b.input("x", 1, low=-8, high=7), {str(form): form for form in targets(rounding, range(1, 9))}
    net = b.build({name: b.max(name, x)[0][0] for name in forms})
    indices = {f"{name}.index": Format.index(1) for name in forms}
    found = hwsim.simulator(Design(net, {"x": SOURCE, **forms, **indices}), backend).run(EVERY_VALUE)
    for name, form in forms.items():
        assert np.array_equal(found[name], by_apytypes(EVERY_VALUE, form)), name


@pytest.mark.parametrize("backend", ["fixed", "rtl"])
def test_products_and_sums_of_every_pair_including_the_most_negative(backend):
    pairs = np.array(list(itertools.product(np.arange(-16, 16) / 4, repeat=2)))
    small, weights = Format(5, 2, signed=True), Format(4, 2, signed=True)
    b = Builder()
    x = b.input("x", 2, low=-4, high=3)
    outputs = {
        "product": b.product("product", x[0], x[1])[0],
        "square": b.activation("square", x[0], "square")[0],
        "sum": b.sum("sum", x, [[-2, 1.75]], [0.25])[0],
    }
    formats = {"x": small, "sum.weights": weights, "sum.bias": weights} | dict.fromkeys(outputs, small)
    found = hwsim.simulator(Design(b.build(outputs), formats), backend).run(pairs)
    first, second = pairs.T
    exact = {"product": first * second, "square": first**2, "sum": -2 * first + 1.75 * second + 0.25}
    for name, values in exact.items():
        assert np.array_equal(found[name], by_apytypes(values, small)), name
    assert found.overflow.all()  # (−4)² overflows in the first frame, and the flag sticks


def test_finite_scores_stop_above_the_code_for_minus_infinity():
    form = Format(4, 1, signed=True, infinite=True)
    codes = form.encode([-np.inf, -1e9, -4, -3.5, 1e9])
    assert form.to_port(codes).tolist() == [-8, -7, -7, -7, 7]
    assert form.decode(codes).tolist() == [-np.inf, -3.5, -3.5, -3.5, 3.5]


def test_a_format_reads_as_it_prints():
    assert Format.parse("s8.2 -inf floor") == Format(10, 2, True, True, "floor")
    for form in [Format(10, 9), Format(4, -2, True), Format(6, 8, rounding="even")]:
        assert Format.parse(str(form)) == form
    for text in ["8 bits", "u40.40", "u1.9 -inf", "s4.4 upward"]:
        with pytest.raises(InputError):
            Format.parse(text)
