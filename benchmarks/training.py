"""The figures of docs/training.md: accuracy on real recordings, and training time beside hmmlearn.

    python benchmarks/training.py [vowels] [recovery] [digits] [options] [speakers] [speed]

It reads the outside data from $HWSIM_DATA. Models are scored by hmmlearn or by the few lines here, so the
figures do not rest on hwsim's own networks.
"""

import logging
import sys
import time

import numpy as np
from hmmlearn import hmm
from places import DATA
from threadpoolctl import threadpool_limits

from hwsim.io import load_data, load_training_data
from hwsim.models import SRN, Discrete, SRNUnit, train


def viterbi_scores(model, X, lengths):
    """Each sequence's best path through a left-to-right model, ending in any state."""
    emission = model.emission
    if isinstance(emission, Discrete):
        scores = np.log(emission.probabilities.T)[X[:, 0]]
    else:
        squares = (X[:, None, None] - emission.means) ** 2 / emission.variances
        logs = np.log(emission.weights) - 0.5 * (squares + np.log(2 * np.pi * emission.variances)).sum(
            axis=-1
        )
        scores = np.logaddexp.reduce(logs, axis=-1)
    stay, advance = np.log(np.diag(model.transmat)), np.log(np.diag(model.transmat, 1))
    first = np.cumsum(lengths) - lengths
    best = np.where(model.startprob > 0, scores[first], -np.inf)
    for t in range(1, lengths.max()):
        going = lengths > t
        step = best[going] + stay
        step[:, 1:] = np.maximum(step[:, 1:], best[going, :-1] + advance)
        best[going] = step + scores[first[going] + t]
    return best.max(axis=1)


def mistakes(models, X, lengths, labels):
    if models.frontend.codebook is not None:
        X = models.frontend.symbols(X)
    winners = np.argmax([viterbi_scores(model, X, lengths) for model in models], axis=0)
    return int(np.sum(np.array(models.names)[winners] != np.array(labels)))


def part(data, chosen):
    return data.X[np.repeat(chosen, data.lengths)], data.lengths[chosen], np.array(data.labels)[chosen]


def held_out_mistakes(data, groups, **options):
    """For each group in turn, the mistakes on it of models trained on all the others."""
    return [
        mistakes(
            train(*part(data, groups != group), frontend=data.frontend, **options),
            *part(data, groups == group),
        )
        for group in np.unique(groups)
    ]


def first_posterior(models, symbols, forgetting=0.0):
    """P(first model) after each symbol: normalise over all models, then add `forgetting` to each state."""
    matrices = [(model.transition_matrices()[0], model.emission_matrices()[0]) for model in models]
    alpha, result = np.ones((len(models), models[0].states)), []
    for symbol in symbols:
        alpha = np.array(
            [row @ moves * emits[:, symbol] for row, (moves, emits) in zip(alpha, matrices, strict=True)]
        )
        alpha /= alpha.sum()
        result.append(alpha[0].sum())
        alpha += forgetting
    return np.array(result)


def vowels():
    seen, unseen = (
        [load_data(DATA / "vowels" / f"{name}-{use}.txt").X[:, 0] for name in ("one", "two")]
        for use in ("train", "test")
    )
    print("seed, samples until a posterior of 0.99 (one, two), share right on A-B-A-B with forgetting 1e-4")
    for seed in range(10):
        models = train(np.concatenate(seen), [180, 180], ["one", "two"], "srn", seed=seed)
        sure = first_posterior(models, unseen[0]) >= 0.99, first_posterior(models, unseen[1]) <= 0.01
        right = (first_posterior(models, np.concatenate(unseen * 2), 1e-4) > 0.5) == np.repeat(
            [1, 0, 1, 0], 180
        )
        print(seed, [int(np.argmax(row)) + 1 if row.any() else None for row in sure], f"{right.mean():.1%}")


def loglik(model, X, U):
    moves, emits = model.transition_matrices(), model.emission_matrices()
    alpha, total = np.full(model.states, 1 / model.states), 0.0
    for symbol, given in zip(X[:, 0], U, strict=True):
        alpha = alpha @ moves[given] * emits[given, :, symbol]
        total += np.log(alpha.sum())
        alpha /= alpha.sum()
    return total


def recovery():
    """Random SRNs of one input and two binary hidden units; 10,000 frames to train and 10,000 to test."""
    shortfalls = []
    for seed in range(100, 120):
        rng = np.random.default_rng(seed)
        units = [
            SRNUnit(name, role, levels, ("u", "x0", "x1"), rng.dirichlet([0.3] * levels, (2, 2, 2)))
            for name, role, levels in (("x0", "hidden", 2), ("x1", "hidden", 2), ("y", "output", 4))
        ]
        known, U = SRN("known", [SRNUnit("u", "input", 2), *units]), rng.integers(2, size=(2, 10_000))
        seen, unseen = (known.sample(10_000, index, inputs)[0] for index, inputs in enumerate(U))
        (trained,) = train(seen, kind="srn", states=4, U=U[0], symbols=4)
        shortfalls.append(100 * (loglik(trained, unseen, U[1]) / loglik(known, unseen, U[1]) - 1))
    print("percent short of the known SRN's log likelihood on unseen data:", np.sort(shortfalls).round(1))


def digits():
    wall, cpu = time.perf_counter(), time.process_time()
    data = load_training_data(DATA / "fsdd" / "train", "gaussian")
    models = train(data.X, data.lengths, data.labels, "gaussian", states=15, frontend=data.frontend)
    print(f"features and training: {time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} CPU s")
    test = load_data(DATA / "fsdd" / "test", models.frontend)
    print(f"fsdd/test: {mistakes(models, test.X, test.lengths, test.labels)} mistakes in {len(test.lengths)}")
    forms = load_data(DATA / "audio-forms", models.frontend)
    print(f"audio-forms: {mistakes(models, forms.X, forms.lengths, ['7'] * 7)} mistakes in 7")


def compare(group_of):
    for kind, symbols, settings in (
        ("gaussian", None, [{}, {"mixtures": 2}, {"shared_variance": True}, {"discriminative": False}]),
        ("discrete", 64, [{}]),
        ("discrete", 256, [{}]),
    ):
        data = load_training_data(DATA / "fsdd" / "train", kind, symbols=symbols)
        groups = np.array([group_of(*name.removesuffix(".wav").split("_")[1:]) for name in data.names])
        for options in settings:
            wrong = held_out_mistakes(data, groups, kind=kind, states=15, **options)
            print(
                kind,
                symbols or "",
                options,
                f"{1 - sum(wrong) / len(groups):.1%}, mistakes {wrong}",
                flush=True,
            )


def options():
    print("fsdd/train, ten consecutive takes left out in turn")
    compare(lambda speaker, take: (int(take) - 5) // 10)


def speakers():
    print("fsdd/train, each speaker left out in turn")
    compare(lambda speaker, take: speaker)


def cpu_seconds(work):
    """The best of three, after one run that loads compiled code."""
    times = []
    for _ in range(4):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times[1:])


def speed():
    """Ten iterations on each side. hwsim's time includes making its start; hmmlearn is handed one."""
    symbols = load_data(DATA / "digits" / "train-symbols.npz")
    features = load_training_data(DATA / "fsdd" / "train", "gaussian")
    stream = symbols.X % 4
    for title, data, settings in (
        ("10 words, 8 states, 64 symbols", (symbols.X, symbols.lengths, symbols.labels), {"states": 8}),
        (
            "10 words, 15 Gaussian states",
            (features.X, features.lengths, features.labels),
            {"kind": "gaussian", "states": 15},
        ),
        ("16 dense states, 180 frames", (stream[:180], np.array([180]), None), {"states": 16}),
        ("16 dense states, one long sequence", (stream, np.array([len(stream)]), None), {"states": 16}),
        ("64 dense states, 2,400 sequences", (stream, symbols.lengths, None), {"states": 64}),
    ):
        settings |= {"restarts": 1, "discriminative": False}
        begin = train(*data, iterations=1, **settings)
        ours = cpu_seconds(lambda data=data, settings=settings: train(*data, iterations=10, **settings))
        theirs = cpu_seconds(lambda data=data, begin=begin: [fit_hmmlearn(model, *data) for model in begin])
        print(
            f"{title}: hwsim {ours:.3f} CPU s, hmmlearn {theirs:.3f}, ratio {theirs / ours:.1f}", flush=True
        )


def fit_hmmlearn(model, X, lengths, labels):
    common = {"n_iter": 10, "tol": -np.inf, "init_params": "", "implementation": "scaling"}
    if isinstance(model.emission, Discrete):
        other = hmm.CategoricalHMM(model.states, n_features=model.emission.symbols, **common)
        other.emissionprob_ = model.emission.probabilities.copy()
    else:
        other = hmm.GaussianHMM(model.states, "diag", **common)
        other.means_, other.covars_ = model.emission.means[:, 0].copy(), model.emission.variances[:, 0].copy()
    other.startprob_, other.transmat_ = model.startprob.copy(), model.transmat.copy()
    own = np.full(len(lengths), True) if labels is None else np.array(labels) == model.name
    other.fit(X[np.repeat(own, lengths)], lengths[own])


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    parts = {part.__name__: part for part in (vowels, recovery, digits, options, speakers, speed)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
