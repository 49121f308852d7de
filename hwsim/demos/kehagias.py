"""The experiments of Kehagias's sections 4 and 6, and his nine figures."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from hwsim import check, networks, simulator
from hwsim.crosscheck import Result
from hwsim.demos import waveform_figures as figures
from hwsim.demos.messages import available_backends, conclude, say
from hwsim.demos.waveforms import find_vowels, joined, levels_of, traces_of, train_srns
from hwsim.files import write_whole
from hwsim.io import save_models
from hwsim.netlist import Netlist
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Ints
from hwsim.report.figures import NAMES

STATES = 12
FORGETTING = 1e-4
SURE = 0.99
#: Transistors are slow to simulate, so they run only this far past a start or a switch, and half as far before it.
ANALOG_SAMPLES = 30


def run(data: Path | None, folder: Path) -> bool:
    vowels = find_vowels(data, 2)
    models = train_srns(vowels, STATES)
    save_models(models, folder / "model.json")
    say(
        f"Data: {vowels[0].source} and {vowels[1].source}, in {levels_of(vowels)} levels.",
        f"Trained an SRN of {STATES} states on each. All that follows is simulated, on unseen samples.",
    )
    backends, files, names = available_backends(), {}, models.names
    checks: list[tuple[str, Result]] = []

    def experiment(title: str, net: Netlist, X: Ints, output: str, event: int = 0) -> dict[str, Array]:
        """One output, by back end. Transistors start a little before the `event`, and give NaN until then."""
        in_float = simulator(net).run(X)[output]
        traces = {"float": in_float}
        for backend in backends:
            first, end = max(event - ANALOG_SAMPLES // 2, 0), event + ANALOG_SAMPLES
            first, end = (first, end) if backend == "spice" else (0, len(X))
            result = check(net, X[first:end], backends=[backend])
            checks.append((title, result))
            found = traces_of(result, output, in_float[first:])[backend]
            traces[backend] = np.concatenate([np.nan * in_float[:first], found]) if first else found
        return traces

    def sheet(number: int, title: str) -> tuple[Path, str]:
        files[f"figure-{number}.png"] = title
        return folder / f"figure-{number}.png", f"Figure {number}. {title}"

    for i, vowel in enumerate(vowels):
        X, name = vowel.unseen, f"[{vowel.name}]"
        figures.plot_waveform(*sheet(1 + i, f"Quantised waveform of {name}"), [vowel])
        predictor = networks.predictor(models[names.index(vowel.name)])
        guesses = experiment(f"predicting {name}", predictor, X, "prediction")
        figures.plot_prediction(*sheet(3 + i, f"Predicted and actual waveform of {name}"), vowel, guesses)
        right = {backend: _share_right(found[: len(X) - 1], X[1:]) for backend, found in guesses.items()}
        baseline = f"repeating the last sample {np.mean(X[:-1] == X[1:]):.1%}"
        say(f"Next sample of {name} predicted right: {_by_backend(right)}; {baseline}")

    for i, vowel in enumerate(vowels):
        name, own, classifier = f"[{vowel.name}]", names.index(vowel.name), networks.classifier(models)
        found = experiment(f"classifying {name}", classifier, vowel.unseen, "posterior")
        figures.plot_posteriors(*sheet(5 + i, f"Posteriors, given {name}"), [vowel], names, found)
        needed = {backend: _samples_until_sure(posterior[:, own]) for backend, posterior in found.items()}
        say(f"Samples of {name} until its posterior reaches {SURE}: {_by_backend(needed)}")

    parts, classifier = vowels * 2, networks.classifier(models, forgetting=FORGETTING)
    found = experiment(
        "classifying the composite", classifier, joined(parts), "posterior", len(parts[0].unseen)
    )
    title = f"with forgetting (ε = {FORGETTING:g})"
    figures.plot_waveform(*sheet(7, "Composite waveform"), parts)
    figures.plot_posteriors_over_waveform(
        *sheet(8, f"Posterior over the composite waveform, {title}"), parts, names, found
    )
    figures.plot_posteriors(*sheet(9, f"Posteriors, given the composite, {title}"), parts, names, found)
    truth = np.concatenate([np.full(len(part.unseen), names.index(part.name)) for part in parts])
    right = {
        backend: _share_right(posterior.argmax(axis=1), truth, figures.first_of(posterior))
        for backend, posterior in found.items()
    }
    say(f"Samples of the composite classified right, with forgetting: {_by_backend(right)}")

    write_whole(folder / "checks.txt", "".join(f"{title}\n{result}\n\n" for title, result in checks))
    say("Cross-checks:", *(_verdict(title, result) for title, result in checks))
    others = {"checks.txt": "every cross-check in full", "model.json": "the two SRNs"}
    passed = all(result.passed for _, result in checks)
    return conclude(folder, dict(sorted(files.items())) | others, passed, backends)


def _by_backend(values: dict[str, str]) -> str:
    return ", ".join(f"{NAMES.get(backend, backend)} {value}" for backend, value in values.items())


def _samples_until_sure(posterior: Array) -> str:
    sure = posterior >= SURE
    return str(sure.argmax() + 1) if sure.any() else f"over {len(sure)}"


def _share_right(answers: Ints, truth: Ints, first: int = 0) -> str:
    share = f"{np.mean(answers[first:] == truth[first : len(answers)]):.1%}"
    stretch = figures.stretch(first, len(answers), len(truth))
    return f"{share} of {stretch}" if stretch else share


def _verdict(title: str, result: Result) -> str:
    [backend] = result.backends
    outcome = "pass" if result.passed else f"FAIL: {result.first_divergence}"
    return f"  {title}, {NAMES[backend]}, {result.frames} samples: {outcome}"
