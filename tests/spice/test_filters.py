"""Filters as transconductors and capacitors, in ngspice."""

import numpy as np
import pytest

import hwsim
from hwsim.errors import InputError
from hwsim.netlist import Builder, bind, compose
from hwsim.networks.cochlea import cochlea, envelopes
from hwsim.spice import Transistors, ngspice


def sections():
    b = Builder()
    x = b.input("x", 1, low=-1)
    return b.build(
        {"first": b.filter("first", x, 300, 8000), "second": b.filter("second", x, 400, 8000, q=2)}
    )


@pytest.mark.parametrize("pace", [{}, {"frame_seconds": 1 / 8000, "bias": 100}], ids=["slowed", "real time"])
def test_both_orders_follow_float(pace):
    result = hwsim.check(sections(), np.repeat([0.8, -0.5], 25), backends=["spice"], **pace)
    assert result.passed, result


@pytest.mark.parametrize(("kit", "most"), [("gf180mcu", 0.002), ("sky130", 0.005)])
def test_silence_gives_nearly_nothing(data, kit, most):
    """A tap is amplified fifty times, and so is any offset of its buffer. Full scale is 1."""
    found = hwsim.run(sections(), np.zeros(3), backend="spice", pdk=data / "pdk" / kit)
    assert abs(found["first"]).max() < most


def test_a_fault_in_a_filter_is_named():
    result = hwsim.check(sections(), np.repeat([0.8, -0.5], 10), backends=["spice"], faults=["second"])
    assert result.first_divergence.unit == "second"


def test_in_one_deck_each_sequence_starts_from_rest():
    chip, x = Transistors(sections()), np.repeat([1.0, 0.0], [20, 5])
    ends = chip.timing.ends(len(x))
    text = chip.deck(bind(chip.net, x, [20, 5]))
    times, found = ngspice.simulate(text, ["v(first_0)"], ends[-1], 60)
    scale = chip.schematic.scales["first"]
    y = (np.interp(ends, times, found["v(first_0)"]) - scale.zero) / scale.slope
    assert y[19] > 0.95 and np.abs(y[20:]).max() < 0.03


def test_a_small_cochlea_with_hair_cells_passes():
    ear = compose(cochlea(8000, 3, highest=300, lowest=150), envelopes(3, taps_per_band=1, smoothing=100))
    tone = np.sin(2 * np.pi * 200 / 8000 * np.arange(120)) * np.hanning(120)
    result = hwsim.check(ear, tone, backends=["spice"])
    assert result.passed, result


def test_the_peaks_are_within_a_tenth_of_floats():
    net, pulse = cochlea(8000, 6, highest=1500, lowest=500), np.eye(1, 80)[0]
    expected, found = (
        np.abs(np.fft.rfft(taps - taps[-1], 4096, axis=0)).argmax(axis=0)
        for taps in (hwsim.simulator(net, backend).run(pulse)["taps"] for backend in ("float", "spice"))
    )
    assert expected.min() > 0
    np.testing.assert_allclose(found, expected, rtol=0.1)


def test_what_has_no_analog_form_is_refused():
    b = Builder()
    slowed = b.build({"y": b.filter("y", b.input("x", 1).every(2), 100, 4000)})
    with pytest.raises(InputError, match=r"Filter 'y'.*cannot be slowed"):
        Transistors(slowed)
