import json
import os
import re

import numpy as np
import pytest

from benchmarks.training import first_posterior, mistakes, viterbi_scores
from hwsim.errors import InputError
from hwsim.io import load_data, load_training_data
from hwsim.io.modelfile import models_to_document
from hwsim.models import SRNUnit, train
from hwsim.speech import quantise, synthetic


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    return [synthetic.write_words(tmp_path_factory.mktemp("words"), 6, seed, vocabulary=4) for seed in (0, 1)]


@pytest.mark.parametrize(
    "kind, options",
    [
        ("discrete", {}),
        ("gaussian", {}),
        ("gaussian", {"mixtures": 3}),
        ("gaussian", {"shared_variance": True}),
    ],
)
def test_word_models_recognise_unseen_synthetic_words(words, kind, options):
    seen = load_training_data(words[0], kind, symbols=16 if kind == "discrete" else None)
    models = train(seen.X, seen.lengths, seen.labels, kind, frontend=seen.frontend, **options)
    unseen = load_data(words[1], models.frontend)
    assert models.names == ("ah-ee", "ah-ou", "ee-ah", "ou-ah")
    assert all(model.left_to_right and model.states == 8 for model in models)
    assert mistakes(models, unseen.X, unseen.lengths, unseen.labels) == 0
    if kind == "gaussian":
        variances = np.array([model.emission.variances for model in models])
        assert variances.shape == (4, 8, options.get("mixtures", 1), 26)
        assert np.all(variances == variances[0, 0, 0]) == ("shared_variance" in options)


@pytest.mark.parametrize("kind", ["discrete", "gaussian", "srn"])
def test_a_seed_gives_the_same_bits_on_any_number_of_cores(words, kind, monkeypatch):
    def trained(seed, cores):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
        seen = load_training_data(words[0], kind, seed=seed)
        models = train(
            seen.X, seen.lengths, seen.labels, kind, states=4, seed=seed, frontend=seen.frontend, iterations=2
        )
        return json.dumps(models_to_document(models))

    assert trained(0, 1) == trained(0, 3) != trained(1, 3)


def test_the_discriminative_stage_mends_what_likelihood_gets_wrong():
    # Rare wild frames inflate the variances, until only their ratio matters to EM's models.
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 200)
    X = rng.normal(size=(2000, 1)) + 2 * np.repeat(labels, 5)[:, None]
    X[:1000:100] -= 40
    lengths = np.full(400, 5)

    def wrong(discriminative):
        models = train(X, lengths, labels, "gaussian", states=1, discriminative=discriminative)
        return np.sum(np.argmax([viterbi_scores(model, X, lengths) for model in models], axis=0) != labels)

    assert wrong(True) < wrong(False) / 2


def test_unlabelled_gaussian_data_far_from_zero_gives_one_connected_model():
    rng = np.random.default_rng(0)
    X = 1e9 + np.tile(np.repeat([0, 8], 10), 50) + rng.normal(size=1000)
    (model,) = train(X, kind="gaussian", states=2)
    assert model.name == "model" and not model.left_to_right
    assert sorted(model.emission.means.ravel() - 1e9) == pytest.approx([0, 8], abs=0.15)
    assert model.emission.variances.ravel() == pytest.approx([1, 1], abs=0.15)


@pytest.mark.parametrize("kind", ["discrete", "gaussian", "srn"])
def test_constant_data_and_sequences_shorter_than_the_model_train(kind):
    models = train(np.ones(4), [1, 2, 1], ["10", "2", "10"], kind, states=6)
    assert models.names == ("2", "10") and models[0].states == 6


def test_no_symbol_or_input_is_impossible_because_it_was_unseen():
    X = np.tile([0, 1], 5000)
    assert train(X, states=2, symbols=3)[0].emission.probabilities.min() == pytest.approx(1e-4)
    units = [
        SRNUnit("u", "input", 2),
        SRNUnit("x", "hidden", 2, ("u", "x")),
        SRNUnit("y", "output", 3, ("x",)),
    ]
    (model,) = train(X, kind="srn", units=units, U=0 * X)
    assert model.emission_matrices().min() == pytest.approx(1e-4)
    assert model.transition_matrices()[1].tolist() == [[0.5, 0.5]] * 2


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ({"kind": "hmm"}, "must be one of discrete, gaussian, srn"),
        ({"X": [0, -1, 1]}, "X has -1 in row 1"),
        ({"X": [0, 0.5, 1]}, "X has 0.5 in row 1"),
        ({"X": [0, np.nan, 1], "kind": "gaussian"}, "X row 1 has nan"),
        ({"X": np.ones((3, 2))}, "X has 2 columns"),
        ({"symbols": 2}, "X has 2 in row 2"),
        ({"lengths": [2, 2]}, "lengths add up to 4, but X has 3 frames"),
        ({"lengths": [3, 0]}, "sequence 1 is empty"),
        ({"labels": ["a", "b"]}, "2 labels for 1 sequences"),
        ({"states": 0}, "states is 0"),
        ({"states": 2**40, "kind": "srn"}, "more than the limit"),
        ({"states": 2**15, "kind": "srn", "topology": "full", "symbols": 2**10}, "more than the limit"),
        ({"mixtures": 2}, "mixtures applies to kind 'gaussian'"),
        ({"U": [0, 1], "kind": "srn"}, "U has shape [2]"),
        ({"topology": "ring"}, "must be one of left-to-right, full"),
    ],
)
def test_refusals(arguments, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)):
        train(**{"X": [0, 1, 2]} | arguments)


def test_a_model_of_a_synthetic_vowel_beats_repeating_the_last_symbol():
    for name in "ah", "ou":
        seen, unseen = quantise(synthetic.vowel(name, 2000), 4).reshape(2, -1)
        (model,) = train(seen, kind="srn")
        moves, emits = model.transition_matrices()[0], model.emission_matrices()[0]
        state, right = np.full(16, 1 / 16) @ moves, 0
        for symbol in unseen:
            right += np.argmax(state @ emits) == symbol
            state = state * emits[:, symbol] @ moves / (state @ emits[:, symbol])
        assert right > np.sum(unseen[1:] == unseen[:-1]) + 10


@pytest.mark.parametrize("seed", range(3))
def test_trained_networks_tell_two_real_vowels_apart(data, seed):
    seen, unseen = (
        [load_data(data / "vowels" / f"{name}-{use}.txt").X[:, 0] for name in ("one", "two")]
        for use in ("train", "test")
    )
    models = train(np.concatenate(seen), [180, 180], ["one", "two"], "srn", seed=seed)
    assert first_posterior(models, unseen[0][:30]).max() >= 0.99
    assert first_posterior(models, unseen[1][:30]).min() <= 0.01
    first_wins = first_posterior(models, np.concatenate(unseen * 2), 1e-4) > 0.5
    assert np.mean(first_wins == np.repeat([1, 0, 1, 0], 180)) >= 0.9


def test_spoken_digits_with_default_settings(data):
    seen = load_training_data(data / "fsdd" / "train", "gaussian")
    models = train(seen.X, seen.lengths, seen.labels, "gaussian", states=15, frontend=seen.frontend)
    unseen, forms = (load_data(data / folder, models.frontend) for folder in ("fsdd/test", "audio-forms"))
    assert len(unseen.lengths) == 300 and mistakes(models, unseen.X, unseen.lengths, unseen.labels) <= 3
    assert mistakes(models, forms.X, forms.lengths, ["7"] * 7) == 0
