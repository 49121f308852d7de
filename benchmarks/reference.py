"""The float back end, and the integer model, beside hmmlearn, on one core: `python benchmarks/reference.py`.

Models and data are random. Each side's time is the least CPU time of three runs, hmmlearn takes
whichever of its two implementations is quicker, and the two sides' answers must agree.
"""

import os
import tempfile
import time
from functools import partial

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
from hmmlearn.hmm import CategoricalHMM, GaussianHMM

import hwsim
from hwsim.networks import classifier, predictor, viterbi

rng = np.random.default_rng(0)


def timed(job, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = job()
        times.append(time.process_time() - start)
    return min(times), result


def model(states, symbols=0, features=0, word=False):
    if features:
        peer = GaussianHMM(states)
        peer.means_, peer.n_features = rng.normal(size=(states, features)), features
        peer.covars_ = rng.uniform(0.5, 2, (states, features))
    else:
        peer = CategoricalHMM(states)
        peer.emissionprob_ = rng.dirichlet(np.ones(symbols), states)
    weights = rng.dirichlet(np.ones(states), states)
    if word:
        weights = (np.eye(states) + np.eye(states, k=1)) * rng.uniform(0.2, 1, (states, states))
    peer.transmat_ = weights / weights.sum(axis=1, keepdims=True)
    peer.startprob_ = np.eye(states)[0] if word else rng.dirichlet(np.ones(states))
    return peer


def hmmlearn_time(peers, X, lengths, best_path):
    if best_path:
        return timed(lambda: [peer.decode(X, lengths)[0] for peer in peers])
    tries = []
    for implementation in ("scaling", "log"):
        for peer in peers:
            peer.implementation = implementation
        tries.append(timed(lambda: [peer.score(X, lengths) for peer in peers], 1 if tries else 3))
    return min(tries)


def compare(job, network, peers, sequences, frames, backend="float"):
    lengths = np.full(sequences, frames)
    if isinstance(peers[0], GaussianHMM):
        X = rng.normal(size=(lengths.sum(), peers[0].n_features))
    else:
        X = rng.integers(peers[0].emissionprob_.shape[1], size=(lengths.sum(), 1))
    models, output = hwsim.from_hmmlearn(peers), "score" if network is viterbi else "loglik"

    def first_result():
        simulator = hwsim.simulator(network(models), backend)
        simulator.run(X[:10], outputs=[output])
        return simulator

    with tempfile.TemporaryDirectory() as os.environ["HWSIM_CACHE"]:
        cold, simulator = timed(first_result, repeats=1)
        simulator.run(X, lengths, outputs=[output])  # a long run of the integer model has kernels of its own
    ours, out = timed(lambda: simulator.run(X, lengths, outputs=[output]))
    theirs, expected = hmmlearn_time(peers, X, lengths, network is viterbi)
    np.testing.assert_allclose(
        out[output][np.cumsum(lengths) - 1].sum(axis=0), expected, rtol=1e-9 if backend == "float" else 1e-4
    )
    rates = " | ".join(f"{len(X) / seconds / 1e6:.3g}" for seconds in (theirs, ours))
    print(f"| {job} | {sequences:,} × {frames:,} | {rates} | {theirs / ours:.1f}× | {cold:.2f} |", flush=True)


def main():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    hwsim.simulator(predictor(hwsim.from_hmmlearn(model(2, 2)))).run([0])  # imports are not timed
    print("| Job | Sequences × frames | hmmlearn | hwsim | Ratio | First result, s |")
    print("| --- | --- | --- | --- | --- | --- |")
    logs = partial(predictor, domain="log")
    words = [model(8, 64, word=True) for _ in range(10)]
    gaussian_words = [model(15, features=25, word=True) for _ in range(35)]
    compare("Forward, 16 states", predictor, [model(16, 4)], 3000, 40)
    compare("Forward, 16 states", predictor, [model(16, 4)], 1, 1_000_000)
    compare("Forward, 16 states, log domain", logs, [model(16, 4)], 1, 100_000)
    compare("Forward, 3 states", predictor, [model(3, 4)], 3000, 40)
    compare("Forward, 3 states", predictor, [model(3, 4)], 1, 1_000_000)
    compare("Forward, 3 states, log domain", logs, [model(3, 4)], 1, 1_000_000)
    compare("Forward, 50 states", predictor, [model(50, 20)], 1, 20_000)
    compare("Forward, 1,024 states", predictor, [model(1024, 20)], 1, 100)
    compare("Forward, 12 Gaussian states, 13 features", predictor, [model(12, features=13)], 1, 100_000)
    compare("Viterbi, 16 states", viterbi, [model(16, 4)], 1, 300_000)
    compare("Viterbi, 10 words × 8 states", viterbi, words, 3000, 40)
    compare("Forward, 10 words × 8 states", classifier, words, 3000, 40)
    compare("Viterbi, 35 words × 15 Gaussians, 25 features", viterbi, gaussian_words, 300, 40)
    compare("Integer model: Viterbi, 10 words × 8 states", viterbi, words, 3000, 40, "fixed")
    compare(
        "Integer model: the same", viterbi, words, 1, 20_000, "fixed"
    )  # before any score reaches its floor
    compare("Integer model: Viterbi, 35 × 15 Gaussians", viterbi, gaussian_words, 300, 40, "fixed")


if __name__ == "__main__":
    main()
