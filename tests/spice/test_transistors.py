import re
import subprocess

import numpy as np
import pytest

import hwsim
from hwsim import progress
from hwsim.budget import ANALOG, deviation
from hwsim.errors import InputError, ToolError
from hwsim.files import write_all
from hwsim.netlist import Batch, Builder, Kind, bind
from hwsim.reference import spec
from hwsim.spice import Behavioral, Transistors, ngspice
from scripts import cell_library
from tests.spice import circuits


def assert_close(net, batch, found, budget):
    expected = spec.evaluate(net, batch)
    for name, values in found.items():
        signal = net.signals[name]
        assert values.shape == expected[name].shape
        if signal.kind is not Kind.INDEX:
            assert not deviation(net, signal.wire, expected, found, batch.lengths, budget).over.any(), name
        elif net.drivers[name].name not in ("pick", "second", "predicted", "best"):  # these have exact ties
            assert np.array_equal(values, expected[name]), name


@pytest.mark.parametrize("backend", [Transistors, Behavioral])
@pytest.mark.parametrize("circuit", circuits.ALL)
def test_every_signal_is_within_half_the_budget(circuit, backend):
    net, batch = circuit()
    found = backend(net).trace(batch, list(net.signals)).values
    unformed = set(net.signals) - set(found)
    assert all(name.endswith(".index") for name in unformed)
    assert not unformed & {name for wire in net.outputs.values() for name in wire.sources}
    assert_close(net, batch, found, ANALOG.scaled(0.5))


@pytest.mark.parametrize("circuit", [circuits.weather, circuits.words])
@pytest.mark.parametrize(("corner", "temperature"), [("ss", 0), ("ff", 85)])
def test_a_foundrys_corners_hold_the_budget(data, circuit, corner, temperature):
    net, batch = circuit()
    chip = Transistors(net, pdk=data / "pdk" / "gf180mcu", corner=corner, temperature=temperature)
    trace = chip.trace(batch, list(net.signals))
    assert trace.facts["process"] == f"GF180MCU, {corner}, {temperature} °C, 3.3 V"
    assert_close(net, batch, trace.values, ANALOG)


def test_a_real_vowel_is_within_two_hundredths(data):
    net = hwsim.networks.predictor(hwsim.load(data / "vowels" / "one.json"))
    batch = bind(net, np.loadtxt(data / "vowels" / "one-test.txt")[44:56])  # its most surprising frames
    found, expected = Transistors(net).trace(batch, ["state", "next"]).values, spec.evaluate(net, batch)
    assert all(0 < abs(found[name] - expected[name]).max() < 0.02 for name in found)


def test_a_state_stays_shut_until_the_masks_let_a_path_reach_it():
    b = Builder()
    gain = b.input("gain", 3, Kind.LOG, low=-60, high=0)
    prior = b.delay("prior", b.later("state", 3, Kind.LOG)[[0, 0, 1]], [0, -np.inf, -np.inf])
    state, _ = b.normalize("state", b.add("joint", prior, gain))
    net = b.build({"state": state})
    # Were the last state left at the floor and not held there, the second frame would lift it to the top.
    batch = bind(net, [[-50, 0, 0], [-50, -50, 0], [-1, -2, -3]])
    found = Transistors(net).trace(batch, ["state"]).values["state"]
    np.testing.assert_allclose(found, spec.evaluate(net, batch)["state"], atol=0.1)


@pytest.mark.parametrize("backend", ["spice", "behavioral"])
def test_a_clipped_input_is_an_overflow(backend):
    b = Builder()
    net = b.build({"y": b.max("y", b.input("x", 1, low=-1, high=1))[0]})
    found = hwsim.run(net, [1, 5, 0, -1, 0, -5], [3, 3], backend=backend)
    assert found.overflow.tolist() == [False, True, True, False, False, True]


def test_an_exact_tie_raises_one_line():
    b = Builder()
    _, where = b.max("max", b.input("x", 3))
    net = b.build({"value": b.lookup("value", where, [10, 20, 30], Kind.REAL)})
    found = Transistors(net).trace(bind(net, [[1, 1, 1], [0, 1, 1], [0, 0.5, 0.501]]), ["value"])
    np.testing.assert_allclose(found.values["value"][:, 0], [10, 20, 30], atol=0.1)


@pytest.mark.parametrize("backend", ["spice", "behavioral"])
@pytest.mark.parametrize("unit", ["emission", "prior", "joint", "state", "predicted", "next"])
def test_a_wrongly_sized_device_is_traced_to_its_unit(unit, backend):
    net, batch = circuits.weather()
    result = hwsim.check(net, batch.inputs["symbol"], backends=[backend], faults=[unit])
    assert not result.passed
    assert result.first_divergence.unit == unit


def test_a_fault_is_one_device():
    net, _ = circuits.weather()
    sound, faulty = (Transistors(net, faults=f).hierarchy.cells for f in ([], ["joint"]))
    pairs = (
        pair for a, b in zip(sound, faulty, strict=True) for pair in zip(a.elements, b.elements, strict=True)
    )
    assert [line.name[0] for line, other in pairs if line != other] == ["C"]


def test_a_finer_time_step_finds_no_ringing():
    net, batch = circuits.weather()
    coarse, fine = (Transistors(net, points=n).trace(batch, ["state"]).values["state"] for n in (32, 400))
    np.testing.assert_allclose(coarse, fine, atol=2e-4)


def test_a_frame_too_short_to_settle_fails_the_check():
    net, batch = circuits.weather()
    assert not hwsim.check(net, batch.inputs["symbol"], backends=["spice"], frame_seconds=2e-5).passed


def test_size_and_bias_multiply_power_and_leave_values():
    net, batch = circuits.words()
    plain, large, fast = (
        Transistors(net, **o).trace(batch, ["best"]) for o in ({}, {"size": 4}, {"bias": 2})
    )
    assert large.facts["power_watts"] == pytest.approx(4 * plain.facts["power_watts"], rel=0.05)
    assert fast.facts["power_watts"] == pytest.approx(2 * plain.facts["power_watts"], rel=0.1)
    assert large.facts["gate_area_um2"] == pytest.approx(4 * plain.facts["gate_area_um2"], abs=4)
    np.testing.assert_allclose(large.values["best"], plain.values["best"], atol=0.01)


def test_power_is_the_bias_currents_times_the_supply():
    b = Builder()
    net = b.build({"y": b.max("y", b.input("x", 1))[0]})
    facts = Transistors(net).trace(bind(net, [0.5] * 4), ["y"]).facts
    units = 128 + 2 + 2  # the bias generator, a tail and an output stage
    assert facts["power_watts"] == pytest.approx(3.3 * units * 0.25e-9, rel=0.02)
    assert (facts["transistors"], facts["frames_per_second"]) == (8, 100)


def test_the_deck_runs_as_it_stands_and_resets_between_sequences(tmp_path):
    net, batch = circuits.words()
    chip = Transistors(net)
    write_all(tmp_path, chip.files(batch))
    plain = subprocess.run(["ngspice", "-b", "top.cir"], cwd=tmp_path, capture_output=True, text=True)
    assert plain.returncode == 0 and "Transient Analysis" in plain.stdout

    nodes, ends = ["v(xchip.best_0)", "v(xchip.best_1)"], chip.timing.ends(10)
    times, volts = ngspice.simulate(chip.deck(batch), nodes, ends[-1], 60)
    scale = chip.schematic.scales["best"]
    found = (np.array([np.interp(ends, times, volts[node]) for node in nodes]).T - scale.zero) / scale.slope
    np.testing.assert_allclose(found, spec.evaluate(net, batch)["best"], atol=0.1)


@pytest.mark.parametrize("circuit", circuits.ALL)
def test_a_deck_holds_only_devices_and_independent_sources(circuit):
    net, batch = circuit()
    text = Transistors(net).deck(batch)
    assert text == Transistors(circuit()[0]).deck(batch)
    assert {line[0] for line in text.splitlines()} <= set("MCRVIX.*+")
    commands = {line.split()[0] for line in text.splitlines() if line[0] == "."}
    assert commands <= {
        ".title",
        ".model",
        ".subckt",
        ".ends",
        ".options",
        ".ic",
        ".save",
        ".print",
        ".tran",
        ".end",
    }
    bodies = dict(re.findall(r"(?ms)^\.subckt (\w+)(.*?)^\.ends", text.replace("\n+", "")))

    def transistors(name):
        called = re.findall(r"(?m)^X[^=\n]* (\w+)(?= \w+=|$)", bodies[name])
        return bodies[name].count("\nM") + sum(map(transistors, called))

    assert Transistors(net).facts["transistors"] == transistors("chip")


def test_users_names_stay_text(tmp_path):
    hostile = f"x\n.control\nshell touch {tmp_path}/made\n.endc\r$é"
    b = Builder(hostile)
    net = b.build(
        {"0": b.add("GND", b.input("gnd", 1), b.delay(hostile, b.later("GND", 1, Kind.REAL)), signs=(1, 0.5))}
    )
    batch = bind(net, [0.2, 0.4])
    assert not re.search(r"(?m)^(\.control|shell)", Transistors(net).deck(batch))
    found = Transistors(net).trace(batch, ["GND"]).values["GND"]
    np.testing.assert_allclose(found[:, 0], [0.2, 0.5], atol=0.01)
    assert not (tmp_path / "made").exists()


def test_only_totals_are_left_to_the_host():
    net, _ = circuits.words()
    (on_host,) = [item for item in Transistors(net).facts["ideal"] if "host" in item]
    assert on_host.endswith("(score_base, score)")


def test_a_finished_run_is_not_made_again(monkeypatch, capsys):
    net, batch = circuits.weather()
    batch = Batch({"symbol": batch.inputs["symbol"][::-1]}, np.array([3, 5]))
    monkeypatch.setattr("hwsim.spice.transistors.WORTH_A_NOTE_SECONDS", 0)
    with progress.shown():
        first = Transistors(net).trace(batch, ["state"])
        assert re.fullmatch(r"ngspice: \d+ transistors over 8 frames; about \d+ s\n", capsys.readouterr().err)
        monkeypatch.setattr(ngspice, "simulate", None)
        again = Transistors(net).trace(batch.sequence(1), ["state"])
        assert not capsys.readouterr().err
    assert np.array_equal(first.values["state"][3:], again.values["state"])


def test_without_ngspice_only_a_run_fails(monkeypatch):
    monkeypatch.setenv("PATH", "")
    net, batch = circuits.weather()
    assert Transistors(net).deck(batch).endswith(".end\n")
    with pytest.raises(ToolError, match="apt install ngspice"):
        Transistors(net).trace(batch, ["state"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"faults": ["nothing"]}, "cannot plant a fault in 'nothing'"),
        ({"faults": ["loglik"]}, "cannot plant a fault in 'loglik'"),
        ({"temprature": 60}, "no option 'temprature'"),
        ({"temperature": "hot"}, "temperature is 'hot'"),
        ({"size": 1.5}, "size is 1.5"),
        ({"seed": -1}, "seed is -1"),
        ({"frame_seconds": 0}, "frame_seconds is 0"),
        ({"temperature": float("nan")}, "temperature is nan"),
        ({"supply": 1.8}, "supply is 1.8 V"),
        ({"corner": "ff"}, "generic card has no corner 'ff'"),
        ({"noise": True}, "has no noise"),
    ],
)
def test_bad_options_are_named(options, message):
    net, batch = circuits.weather()
    with pytest.raises(InputError, match=message):
        Transistors(net, **options).trace(batch, ["state"])


def test_what_has_no_analog_form_is_refused_by_name():
    b = Builder()
    with pytest.raises(InputError, match=r"Sum 'loud'.*add up to 1000"):
        Transistors(b.build({"y": b.sum("loud", b.input("x", 1, Kind.PROB), [[1000]])}))
    b = Builder()
    with pytest.raises(InputError, match="1,000,000 constants"):
        Transistors(b.build({"y": b.lookup("table", b.symbols("x", 1000), np.ones((1000, 1000)))}))


def test_the_subcircuits_work_on_their_own():
    library = cell_library.subcircuits()
    bias, buffer = (
        re.search(rf"(?m)^\.subckt ({x}\w+) {ports}", library)[1]
        for x, ports in [("bias", "out"), ("maximum", "out input0 bias")]
    )
    text = f"""library
{library}
Vdd vdd 0 3.3
Vin in 0 1.7
Xbias bias vdd 0 {bias}
Xbuffer out in bias vdd 0 {buffer}
.options gmin=1e-18 abstol=1e-13 method=gear
.tran 1m 0.1 uic
.end
"""
    _, found = ngspice.simulate(text, ["v(out)"], 0.1, 60)
    assert found["v(out)"][-1] == pytest.approx(1.7, abs=0.005)
