"""The main jobs, by the command line, on recordings of the Free Spoken Digit Dataset."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.command_line import hwsim


def checked(*arguments):
    found = json.loads(hwsim("check", *arguments, "--json", "--no-plot").out)
    assert found["passed"] is True
    return found


def errors(verdicts):
    return {output["output"]: output["error"] for output in verdicts["within_budget"]["outputs"]}


def test_a_vowel_passes_in_rtl_and_transistors_with_the_default_budgets(data):
    whole = data / "vowels/one-test.txt"
    Path("stretch.txt").write_text(" ".join(whole.read_text().split()[30:70]))
    rtl, spice = (
        checked(data / "vowels/one.json", X, "--network", "predictor", "--backend", name)["backends"][name]
        for name, X in [("rtl", whole), ("spice", "stretch.txt")]
    )
    assert (rtl["decisions"]["count"], spice["decisions"]["count"]) == (180, 40)
    assert rtl["exact"]["compared"] > 0 and rtl["exact"]["different"] == 0
    for output in "state", "next":
        assert 0 < errors(rtl)[output] <= 0.01 and 0 < errors(spice)[output] <= 0.05


@pytest.mark.parametrize("architecture", [[], ["--fold"]], ids=["parallel", "folded"])
@pytest.mark.parametrize(("model", "inputs"), [("discrete-10x8", "symbols"), ("gaussian-10x15", "features")])
def test_all_300_digits_pass_with_default_formats(data, model, inputs, architecture):
    utterances = data / f"digits/test-{inputs}.npz"
    rtl = checked(data / f"digits/{model}.json", utterances, *architecture)["backends"]["rtl"]
    assert rtl["decisions"]["count"] == 300 and rtl["exact"]["different"] == 0
    assert (rtl["facts"]["clocks per frame"] > 1) == bool(architecture)
    by_hmmlearn = np.load(data / f"digits/{model}.expected.npz")["viterbi"].argmax(axis=1)
    share = np.mean(by_hmmlearn == np.load(utterances)["labels"].astype(int))
    assert rtl["decisions"]["accuracy"]["reference"] == pytest.approx(share)


@pytest.mark.parametrize("backend", ["float", "rtl"])
def test_trained_srns_tell_two_vowels_apart_and_follow_switches(data, backend):
    Path("seen").mkdir()
    for name in "one", "two":
        Path(f"seen/{name}.txt").write_text((data / f"vowels/{name}-train.txt").read_text())
    hwsim("train", "seen", "--kind", "srn", "-o", "srns.json")
    unseen = [(data / f"vowels/{name}-test.txt").read_text().strip() for name in ("one", "two")]

    Path("each.txt").write_text("\n".join(unseen))
    hwsim("run", "srns.json", "each.txt", "--backend", backend, "-o", "each.npz")
    posterior = np.load("each.npz")["posterior"].reshape(2, 180, 2)
    assert posterior[0, :30, 0].max() >= 0.99 and posterior[1, :30, 1].max() >= 0.99

    Path("abab.txt").write_text(" ".join(unseen * 2))
    hwsim("run", "srns.json", "abab.txt", "--forgetting", 1e-4, "--backend", backend, "-o", "abab.npz")
    assert np.mean(np.load("abab.npz")["winner"] == np.repeat([0, 1, 0, 1], 180)) >= 0.9
