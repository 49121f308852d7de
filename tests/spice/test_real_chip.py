"""What makes the chip one that could be built, and that its cells survive it."""

from collections import defaultdict

import numpy as np
import pytest

import hwsim
from hwsim.errors import InputError
from hwsim.netlist import Builder, Kind, bind
from hwsim.spice import Behavioral, Transistors
from hwsim.spice.cells.parts import Capacitor, Mos, Resistor, Stray
from hwsim.spice.ngspice import deck
from tests.spice import circuits


@pytest.mark.parametrize("circuit", circuits.ALL)
def test_capacitors_are_whole_units_and_no_node_floats(circuit):
    flat = Transistors(circuit()[0]).flat
    capacitors = [device for device in flat.devices if isinstance(device, Capacitor)]
    units = np.array([capacitor.farads for capacitor in capacitors]) / 2e-15
    assert units.min() > 0.999 and np.allclose(units, units.round())
    conducting = {node for d in flat.devices if isinstance(d, Mos) for node in (d.drain, d.source)}
    conducting |= {node for d in flat.devices if isinstance(d, Resistor) for node in d[:2]}
    assert {node for capacitor in capacitors for node in capacitor[:2]} <= conducting


@pytest.mark.parametrize("circuit", [circuits.weather, circuits.reals, circuits.scores])
def test_conditions_never_change_the_chip(data, circuit):
    net, kit = circuit()[0], data / "pdk" / "gf180mcu"
    usual, other = (
        Transistors(net, pdk=kit, **given).flat
        for given in ({}, {"temperature": 85, "corner": "ff", "supply": 3})
    )
    assert usual.devices == other.devices


def test_a_seed_draws_strays_charge_and_references():
    flat, found = Transistors(circuits.weather()[0]).flat, defaultdict(list)
    summing = [i for i, d in enumerate(flat.devices) if isinstance(d, Stray) and d.node in flat.charged]
    for seed in range(200):
        found["strays"] += [
            flat.devices[i].farads * (1 + e)
            for i, e in zip(summing, flat.mismatch(seed)[1, summing], strict=True)
        ]
        found["top"].append(flat.pins(seed)["top"])
        found["start"].append(flat.powered_up(seed)[flat.charged[0]])
    assert np.percentile(found["strays"], [0, 100]) == pytest.approx([2.5e-15, 7.5e-15], rel=0.01, abs=0)
    assert np.std(found["top"]) == pytest.approx(0.005 * 3, rel=0.15)
    assert np.ptp(found["start"]) > 1.8


def test_zeroing_leaves_a_seeded_adder_within_two_millivolts():
    """Its amplifier alone has an offset of about 7 mV, times a gain of 3."""
    b = Builder()
    net = b.build({"y": b.add("y", x := b.input("x", 4, Kind.LOG, low=-30, high=0), x[[1, 2, 3, 0]])})
    X = np.array([[0, -1, -2, -3], [-4, 0, -2, -1]])
    chip = Transistors(net, seed=1)
    error = chip.trace(bind(net, X), ["y"]).values["y"] - (X + np.roll(X, -1, axis=1))
    assert 0 < abs(error).max() * chip.schematic.scales["y"].slope < 2e-3


def test_sequences_back_to_back_and_a_leak_change_nothing():
    net, _ = circuits.weather()
    batch = bind(net, [0, 1, 1, 0, 1, 1], [3, 3])
    fresh, worn = (
        Transistors(net, seed=2, **given).trace(batch, ["state"]).values["state"]
        for given in ({}, {"back_to_back": True, "leak_siemens": 1e-15})
    )
    assert 0 < abs(fresh - worn).max() < 0.002


def test_even_a_hot_fast_chip_counts_a_sequences_first_steps_itself(data):
    def chain(length):
        b = Builder()
        x = b.input("x", 1, Kind.LOG, low=-10, high=0)
        for i in range(length):
            x = b.delay(f"late{i}", x, [-np.inf])
        return b.build({"y": b.max("y", x)[0]})

    assert deck.pins(Transistors(chain(2)).schematic) == deck.pins(Transistors(chain(9)).schematic)
    chip = Transistors(
        chain(3), seed=1, back_to_back=True, pdk=data / "pdk/gf180mcu", corner="ff", temperature=125
    )
    waves = chip.waveforms(bind(chip.net, [0] * 7, [2, 5]), "*step_before3")
    (volts,) = waves.volts.values()
    assert (np.interp(chip.timing.ends(7), waves.seconds, volts) > 1.65).tolist() == [1, 1, 1, 1, 1, 0, 0]


def test_a_maximum_forgets_the_last_winner_and_finds_a_lead_of_two_millivolts():
    b = Builder()
    net = b.build({"which": b.max("y", b.input("x", 2, low=-1, high=1))[1]})
    found = hwsim.run(net, [[1, -1], [0.998, 1], [-1, 1], [1, 0.998]], backend="spice")
    assert found["which"].ravel().tolist() == [0, 1, 1, 0]


def test_a_delayed_probability_keeps_its_value_also_behind_sky130s_large_switches(data):
    b = Builder()
    net = b.build({"y": b.delay("y", b.lookup("x", b.symbols("row", 2), [[1.0], [0.5]], Kind.PROB), [1.0])})
    for kit in "gf180mcu", "sky130":
        found = hwsim.run(net, [0, 0], backend="spice", pdk=data / "pdk" / kit)
        assert found["y"][1] == pytest.approx(1, abs=0.015)


def test_a_unit_grows_alone():
    net, _ = circuits.weather()
    plain, grown = (Behavioral(net, grow=grow).flat for grow in ({}, {"joint": 4}))
    ratios = {
        u: grown.areas_um2[grown.owners == u].sum() / plain.areas_um2[plain.owners == u].sum()
        for u in ("joint", "next")
    }
    assert ratios == pytest.approx({"joint": 4, "next": 1}, rel=0.02)
    with pytest.raises(InputError, match="cannot grow 'nothing'"):
        Behavioral(net, grow={"nothing": 2})


def test_a_check_counts_clipped_inputs():
    b = Builder()
    net = b.build({"y": b.max("y", b.input("x", 1, low=-1, high=1))[0]})
    result = hwsim.check(net, [1, 5, 0, -5], backends=["behavioral"])
    assert result.backends["behavioral"].saturations["x"].overflows == 2
