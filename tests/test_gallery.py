"""Each net of examples/gallery does what its figure claims, in RTL; the triads and the memory in transistors too."""

import csv
import runpy
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hwsim

GALLERY = Path(__file__).parent.parent / "examples" / "gallery"


def example(name):
    return SimpleNamespace(**runpy.run_path(str(GALLERY / f"{name}.py")))


@pytest.fixture
def drawn(tmp_path, monkeypatch):
    """Runs an example, which must pass its own check and leave its figure. Gives what it drew, from RTL."""
    monkeypatch.chdir(tmp_path)

    def run(net):
        names, shown = net.main.__globals__, []
        names["draw"] = lambda *given: (shown.extend(given), net.draw(*given))
        result = net.main()
        assert result.passed and list(result.backends) == ["rtl"], result
        assert [path.name for path in tmp_path.iterdir()] == [Path(net.__file__).stem + ".png"]
        net.plt.close("all")
        return shown

    return run


def at_ends(out, name):
    return out[name][out.lengths.cumsum() - 1]


def test_time_concentration_tells_words_apart_at_rates_that_it_never_learned(drawn):
    runs, labels, names = drawn(example("time_concentration"))
    assert min(runs) < 2 / 3 and max(runs) > 3 / 2 and {"ah-ee", "ee-ah"} < set(names)
    for out in runs.values():
        assert np.mean(np.array(names)[at_ends(out, "winner")] == labels) >= 0.9
        for pulse, label in zip(np.split(out["pulse"], out.lengths.cumsum()[:-1]), labels, strict=True):
            assert pulse[:, names.index(label)].argmax() > len(pulse) / 2


def test_temporal_flow_tells_the_two_orders_apart_at_rates_that_it_never_learned(drawn):
    net = example("temporal_flow")
    _, labels, out = drawn(net)
    right = np.array(net.NAMES)[at_ends(out, "winner")] == labels
    assert net.NAMES == ("ah-ee", "ee-ah") and min(net.RATES) < 2 / 3 and max(net.RATES) > 3 / 2
    assert right.reshape(len(net.RATES), -1).mean(axis=1).min() >= 0.9


def test_carry_nodes_help_the_boltzmann_machine_to_name_vowels(drawn):
    _, classes, answers = drawn(example("boltzmann_machine"))
    without, carried = ((fired == np.eye(6)[classes]).all(axis=1).mean() for fired in answers.values())
    assert carried > 0.9 and carried > without + 0.04


def test_the_boltzmann_machines_noise_alone_decides_what_it_does():
    net, rng = example("boltzmann_machine"), np.random.default_rng(1)
    # One hidden node and one output; only the output's bias is not 0. Columns: bit, carry, 1, the other node.
    machine = net.machine([np.zeros((1, 4)), np.array([[0, 0, 0.25, 0]])])
    bits, noise = np.zeros(4000), net.noise_for(machine, 4000, rng)
    fired = hwsim.run(machine, bits, U=noise)["vowel"]
    assert fired.mean() == pytest.approx(1 / (1 + np.exp(-0.25 / net.TEMPERATURES[-1])), abs=0.025)
    assert np.array_equal(hwsim.run(machine, bits, backend="rtl", U=noise)["vowel"], fired)


def test_the_boltzmann_machine_names_real_vowels_of_unseen_speakers(data):
    net, rng = example("boltzmann_machine"), np.random.default_rng(0)
    with (data / "peterson-barney" / "vowels.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    hertz = np.array([[row[f"f{i}"] for i in range(4)] for row in rows], float)
    vowels = np.unique([row["vowel"] for row in rows], return_inverse=True)[1]
    known = np.array([int(row["speaker"]) % 2 == 1 for row in rows])
    bits = 1.0 * np.hstack(
        [hertz > edge for edge in np.quantile(hertz[known], np.arange(1, 12) / 12, axis=0)]
    )
    machine = net.machine(net.learn(bits[known], vowels[known], rng, carry=False, passes=600))
    fired = hwsim.run(machine, bits[~known], U=net.noise_for(machine, np.sum(~known), rng))["vowel"]
    right = (fired == np.eye(10)[vowels[~known]]).all(axis=1).mean()
    print(f"{right:.1%} right")
    assert right > 0.6  # six times chance


def test_a_triad_fires_for_a_then_b_and_not_for_b_then_a(drawn):
    net = example("synaptic_triads")
    _, out = drawn(net)
    fired = dict(
        zip(net.TRIALS, out["fires"].reshape(len(net.TRIALS), -1, 2).sum(axis=1).tolist(), strict=True)
    )
    assert fired == {
        "A then B": [1, 0],
        "B then A": [0, 0],
        "B too late": [0, 0],
        "A, B, C": [1, 1],
        "A, C, B": [1, 0],
    }


def test_triads_in_transistors():
    net = example("synaptic_triads")
    data = net.pulses(["A.BC", "BAC."])
    assert hwsim.check(net.triads(), *data, ["spice"]).passed
    assert np.argwhere(hwsim.run(net.triads(), *data, "spice")["fires"]).tolist() == [[2, 0], [3, 1]]


def test_a_masking_field_tells_cat_from_tac_and_masks_shorter_patterns(drawn):
    net = example("masking_field")
    (out,) = drawn(net)

    def above_half(out, name):
        return [{net.PATTERNS[i] for i in np.flatnonzero(row > 0.5)} for row in at_ends(out, name)]

    assert net.HEARD == ["CAT", "TAC", "AT"]
    assert above_half(out, "match") == [{"CAT", "AT", "T"}, {"TAC", "AC", "C"}, {"AT", "T"}]
    assert above_half(out, "activity") == [{"CAT"}, {"TAC"}, {"AT"}]
    words = ["".join(word) for size in (1, 2, 3) for word in permutations("CAT", size)]
    longest = [set(sorted((p for p in net.PATTERNS if word.endswith(p)), key=len)[-1:]) for word in words]
    assert above_half(hwsim.run(net.masking_field(), *net.spelt(words)), "activity") == longest


def test_the_memory_completes_each_word_from_its_smudged_first_letter(drawn):
    net = example("sequence_memory")
    X, _, state = drawn(net)
    assert np.count_nonzero(X.any(axis=1)) == 2 and np.sum(X[0] != net.LETTERS["C"]) == 2
    settled = state[net.LONG_DELAY - 1 :: net.LONG_DELAY]
    assert np.array_equal(settled.round(), [net.LETTERS[letter] for letter in "CHIPVOX"])


def test_the_whole_memory_passes_in_the_model_of_its_transistors():
    net = example("sequence_memory")
    memory = net.memory([[net.LETTERS[letter] for letter in word] for word in net.WORDS])
    result = hwsim.check(memory, *net.cues(net.WORDS), ["behavioral"])
    assert result.passed, result


def test_a_small_memory_in_transistors():
    patterns = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]]).repeat(2, axis=1)
    memory, cue = example("sequence_memory").memory([patterns]), np.eye(8, 1) * patterns[0]
    assert hwsim.check(memory, cue, backends=["spice"]).passed
    state = hwsim.run(memory, cue, backend="spice")["state"]
    assert np.array_equal(np.sign(state), patterns.repeat([3, 3, 2], axis=0))


def test_in_trace_the_word_settles_an_unclear_phoneme(drawn):
    net = example("trace_model")
    (out,) = drawn(net)
    assert [list(net.LEXICON)[i] for i in at_ends(out, "words").argmax(axis=1)] == ["plug", "blush"]
    p_over_b = (out["phonemes"][:, 0] - out["phonemes"][:, 1]).reshape(2, -1)
    assert np.abs(p_over_b[:, : 3 * net.PACE]).max() < 0.01  # until the last sound comes
    assert p_over_b[0, -1] > 0.3 and p_over_b[1, -1] < -0.3
    unaided = hwsim.run(net.trace(feedback=0), *net.spoken(net.HEARD))["phonemes"]
    assert np.abs(unaided[:, 0] - unaided[:, 1]).max() < 0.01
