"""The demos, through the command line. Those with transistors get short data."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

from hwsim import Design, Format, check, networks, simulator
from hwsim.demos import digits, kehagias, vowel
from hwsim.demos.waveforms import STRETCH, find_vowels, steadiest, traces_of, train_srns
from hwsim.netlist import Kind
from hwsim.speech import synthetic
from tests.command_line import hwsim, refused
from tests.hand_wired import dense_hmm, symbols


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def short_vowels():
    folder = Path("My Vowels")
    folder.mkdir()
    for name, cycle in ("fast", "0 3 "), ("$slow^$", "1 1 2 2 "):
        (folder / f"{name}-train.txt").write_text(cycle * 40)
        (folder / f"{name}-test.txt").write_text((cycle * 4)[:12])
    return folder


def listed_files(text, folder):
    """The files that a demo says it left. They exist, and no picture is blank."""
    names = re.findall(r"^  (\S+)  ", text.split(f"In {folder}:\n")[1], re.M)
    assert {name.rstrip("/") for name in names} == {path.name for path in Path(folder).glob("[!.]*")}
    assert all(imread(Path(folder, name)).std() > 0.05 for name in names if name.endswith(".png"))
    return names


def bench_passes(folder):
    command = "iverilog -g2012 -o tb top.v top_tb.v && vvp tb"
    return "PASS" in subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True).stdout


def test_the_vowel_demo_runs_all_three_back_ends(short_vowels):
    out = hwsim("demo", "--data", short_vowels, "-o", "My Run").out
    assert "rtl: pass" in out and "spice: pass" in out and "synthetic" not in out
    assert {"rtl.png", "spice.png", "netlist.svg", "spice/"} <= set(listed_files(out, "My Run"))
    assert bench_passes("My Run/verilog")
    assert hwsim("check", "My Run/model.json", "My Run/unseen.txt", "--no-plot").out.endswith("PASSED\n")


def test_without_ngspice_the_vowel_demo_does_the_rest_and_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    run = hwsim("demo")
    assert "apt install ngspice" in run.err
    assert "synthetic vowel" in run.out and run.out.endswith("PASSED: rtl against float\n")
    assert "spice.png" not in listed_files(run.out, "hwsim-demo/vowel")
    found = re.search(r"hardware ([\d.]+)%.*last symbol ([\d.]+)%", run.out)
    X = np.loadtxt("hwsim-demo/vowel/unseen.txt")
    assert float(found[1]) > float(found[2]) == round(100 * np.mean(X[1:] == X[:-1]), 1)


@pytest.mark.parametrize("demo", [vowel, kehagias])
def test_a_failed_check_fails_the_demo(short_vowels, monkeypatch, demo):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(demo, "check", lambda *given, **named: check(*given, faults=["emission"], **named))
    out = hwsim("demo", demo.__name__.split(".")[-1], "--data", short_vowels, status=1).out
    assert "unit 'emission'" in out and out.endswith("FAILED: rtl against float\n")


def test_the_nine_figures_with_transistors_on_a_stretch(short_vowels, monkeypatch):
    monkeypatch.setattr(kehagias, "STATES", 4)
    monkeypatch.setattr(kehagias, "ANALOG_SAMPLES", 4)
    out = hwsim("demo", "kehagias", "--data", short_vowels, "-o", "paper").out
    assert listed_files(out, "paper")[:9] == [f"figure-{number}.png" for number in range(1, 10)]
    assert len(re.findall(r"(RTL|transistors), \d+ samples: pass", out)) == 10
    assert re.search(r"\[fast\] predicted right: float 100.0%.*; repeating the last sample 0.0%", out)
    assert re.search(r"composite classified right.*transistors [\d.]+% of samples 4 to 9\n", out)


def test_a_figure_shows_the_hardware_s_own_decisions():
    net, (X, _) = networks.predictor(dense_hmm()), symbols(3, [200])
    coarse = Design(net, {"state": Format.parse("u1.2")})
    in_float, found = simulator(net).run(X), simulator(coarse, "fixed").run(X)
    assert (found["prediction"] != in_float["prediction"]).any()
    result = check(coarse, X, backends=["fixed"])
    for output in "prediction", "next":
        np.testing.assert_array_equal(traces_of(result, output, in_float[output])["fixed"], found[output])


def test_the_steadiest_stretch_is_the_loud_vowel_among_noise_and_hum():
    noise, hum = np.random.default_rng(0).normal(0, 0.3, 2000), 0.05 * np.sin(np.arange(2000) * np.pi / 32)
    _, first = steadiest(np.concatenate([noise, hum, synthetic.vowel("eh", 900), np.zeros(1000)]))
    assert 4000 - 30 <= first <= 4900 - STRETCH + 30


def test_only_labels_with_a_voiced_stretch_count_at_any_sample_rate():
    Path("calls").mkdir()
    soundfile.write("calls/a-hiss_1.wav", np.random.default_rng(0).uniform(-0.5, 0.5, 8000), 16000)
    soundfile.write("calls/blip_1.wav", np.repeat(synthetic.vowel("ah", 200), 2) / 2, 16000)
    soundfile.write("calls/ou_1.wav", np.repeat(synthetic.vowel("ou", 2000), 2) / 2, 16000)
    [found] = find_vowels(Path("calls"), 1)
    assert found.name == "ou" and "calls/ou_1.wav" in found.source
    assert len(found.unseen) == 180 and set(found.training) == {0, 1, 2, 3}
    assert "voiced stretch" in refused("demo", "kehagias", "--data", "calls")


def test_two_vowels_are_found_in_real_recordings(data):
    for found in find_vowels(data / "fsdd/test", 2):
        assert found.source.startswith(f"fsdd/test/{found.name}_")
        wave = found.unseen - found.unseen.mean()
        assert max(np.corrcoef(wave[:-period], wave[period:])[0, 1] for period in range(30, 120)) > 0.7


def test_real_vowels_get_srns_that_need_no_logs(data):
    models = train_srns(find_vowels(data / "vowels", 2), kehagias.STATES)
    assert networks.classifier(models).signals["joint"].kind is Kind.PROB


def test_the_digits_demo_on_its_synthetic_words(monkeypatch):
    monkeypatch.setattr(digits, "TRAINING_TAKES", 5)
    monkeypatch.setattr(digits, "TEST_TAKES", 2)
    out = hwsim("demo", "digits", "-o", "My Run").out
    assert "synthetic words" in out and "on 50 utterances" in out
    assert float(re.search(r"accuracy on 20: .* hardware ([\d.]+)%", out)[1]) >= 90
    assert {"confusion.png", "trellis.png"} <= set(listed_files(out, "My Run"))
    assert json.loads(Path("My Run/verilog/manifest.json").read_text())["clocks_between_beats"] > 100


def test_the_digits_demo_splits_one_folder():
    synthetic.write_words("takes", 6, vocabulary=2)
    out = hwsim("demo", "digits", "--data", "takes").out
    assert "on 8 utterances" in out and "meets 4 unseen" in out
    assert bench_passes("hwsim-demo/digits/verilog")


def test_unsuitable_data_is_refused_before_anything_is_written(short_vowels):
    Path("empty").mkdir()
    synthetic.write_words("one word", 3, vocabulary=1)
    synthetic.write_words("one take", 1, vocabulary=2)
    synthetic.write_words("split/train", 2, vocabulary=2)
    synthetic.write_words("split/test", 1, vocabulary=3)
    (short_vowels / "fast-test.txt").unlink()
    for name, folder, cause in [
        ("vowel", "empty", "no recordings"),
        ("kehagias", short_vowels, "fast-test.txt"),
        ("digits", short_vowels, "recordings of two or more words"),
        ("digits", "one word", "two or more words"),
        ("digits", "one take", "has one recording"),
        ("digits", "split", "'ah-ou' is in test/"),
    ]:
        assert cause in refused("demo", name, "--data", folder)
    assert not Path("hwsim-demo").exists()
