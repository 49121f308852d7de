"""The command that makes a model file from data."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import hwsim
from hwsim.cli.options import Data

if TYPE_CHECKING:
    from hwsim.io import Dataset
    from hwsim.models import Model, ModelSet
    from hwsim.models.neural import NeuralNet


@dataclass(frozen=True)
class TrainingOptions:
    """Options of `hwsim.train`, under its names. It gets only those given, and refuses any that do not apply."""

    states: Annotated[
        int | None, Option(metavar="N", help="Per model: 8 if left-to-right, and otherwise 16.")
    ] = None
    nodes: Annotated[
        int | None, Option(metavar="N", help="Neural nets: hidden nodes, or codewords or templates a label.")
    ] = None
    topology: Annotated[
        str | None, Option(help="left-to-right (HMMs of labelled data), full, or ring (SRNs).")
    ] = None
    mixtures: Annotated[int | None, Option(metavar="N", help="gaussian: Gaussians per state.")] = None
    shared_variance: Annotated[
        bool | None,
        Option("--shared-variance", help="gaussian: one variance for all states, so scores are linear."),
    ] = None
    discriminative: Annotated[
        bool | None, Option(help="gaussian: after EM, train the words against each other (the default).")
    ] = None
    iterations: Annotated[
        int | None, Option(metavar="N", help="At most this many steps of EM, or passes over the data.")
    ] = None
    restarts: Annotated[
        int | None, Option(metavar="N", help="Keep the likeliest of this many random starts.")
    ] = None
    smoothing: Annotated[
        float | None, Option(metavar="P", help="The least probability of anything that is allowed.")
    ] = None
    false_alarms: Annotated[
        float | None, Option(metavar="N", help="spotter: how many in 100 other sounds may set it off (6).")
    ] = None


def train(
    data: Data,
    kind: Annotated[
        str,
        Option(
            "--kind",
            metavar="KIND",
            help="discrete, gaussian, srn or spotter; or a neural net: perceptron, autoassociative, feature-map, "
            "map-classifier, lvq, rbf, time-delay, time-delay-lvq, recurrent, hybrid, dtw or second-stage.",
        ),
    ],
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    settings: TrainingOptions,
    symbols: Annotated[
        int | None,
        Option(
            "--symbols",
            "--levels",
            metavar="N",
            help="The size of the codebook (64), of the waveform quantiser (4), or of the data's alphabet.",
        ),
    ] = None,
    frontend: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What makes features of recordings: cepstra (the default), on the host; or in the design, "
            "which then takes samples: mel, cochlea, ghitza, seneff, shamma, deng-geisler or hunt-lefebvre.",
        ),
    ] = None,
    cochlea: Annotated[bool, Option("--cochlea", help="Short for --frontend cochlea.")] = False,
    features: Annotated[
        str | None, Option(metavar="A,B", help="CSV: take only the columns with these headings.")
    ] = None,
    label: Annotated[
        str,
        Option(
            metavar="HEADING", help="CSV: the column of labels. Nested folders: folder1, folder2, and so on."
        ),
    ] = "label",
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same file.")] = 0,
) -> None:
    """Train one model per label, named by it, or one neural net for all labels."""
    from hwsim.cli.printing import printable
    from hwsim.io.outputs import check_output
    from hwsim.models import Columns, ModelSet
    from hwsim.models.spotter import Spotter
    from hwsim.training import trainer_for

    check_output(output, "a model file", data=data)
    options = {
        name: value for name, value in {**asdict(settings), "symbols": symbols}.items() if value is not None
    }
    trainer_for(kind, list(options))
    if kind == "spotter":
        if features or label != "label":
            raise hwsim.InputError("--features and --label do not apply to a spotter")
        options |= {"frontend": "cochlea" if cochlea else frontend} if cochlea or frontend else {}
        spotter = hwsim.train(data, kind=kind, seed=seed, **options)
        assert isinstance(spotter, Spotter)
        print(f"A spotter of {', '.join(map(printable, spotter.words))}, for samples at {spotter.rate:,} Hz.")
        print(f"It has {spotter.weights:,} weights, and its threshold is {spotter.threshold:g} nats.")
        print(f"Wrote {hwsim.save(spotter, output)}")
        return
    columns = Columns(tuple(map(str.strip, features.split(","))) if features else (), label)
    given = hwsim.load_training_data(
        data, kind, symbols=symbols, seed=seed, frontend=frontend, cochlea=cochlea, columns=columns
    )
    trained = hwsim.train(given, kind=kind, seed=seed, **options)
    hwsim.save(trained, output)
    if isinstance(trained, ModelSet):
        _print_summary(trained, given)
    elif not isinstance(trained, Spotter):
        _print_net(trained, given)
    if trained.frontend and (rate := getattr(trained.frontend, "rate", None)):
        size, what = trained.frontend.gives
        print(f"The file holds its front end, from recordings at {rate:,} Hz to {size} {what}.")
    print(f"Wrote {output}")


def _print_net(net: "NeuralNet", data: "Dataset") -> None:
    from hwsim.cli.printing import print_table
    from hwsim.crosscheck.summary import counted
    from hwsim.models.neural.layers import layer_name, output_size

    rows, size = [("layer", "values"), ("features", str(len(net.low)))], len(net.low)
    for number, layer in enumerate(net.layers):
        size = output_size(layer, size)
        rows.append((f"{layer_name(layer)}{number}", str(size)))
    print_table(rows)
    print(f"{counted(net.weights, 'weight')}, trained on {counted(len(data.X), 'frame')}.")


def _print_summary(models: "ModelSet", data: "Dataset") -> None:
    import numpy as np

    from hwsim.cli.printing import print_table, printable

    labels = np.array(data.labels or models.names * len(data.lengths))
    rows = [("model", "sequences", "frames", "shape")]
    for model in models:
        lengths = data.lengths[labels == model.name]
        rows.append((printable(model.name), f"{len(lengths):,}", f"{lengths.sum():,}", _shape(model)))
    print_table(rows)


def _shape(model: "Model") -> str:
    from hwsim.crosscheck.summary import counted
    from hwsim.models import SRN, Discrete

    if isinstance(model, SRN):
        levels = " x ".join(str(unit.levels) for unit in model.units if unit.role == "hidden")
        return f"SRN of {levels} states, {counted(model.symbols, 'symbol')}"
    states = counted(model.states, "left-to-right state" if model.left_to_right else "state")
    if isinstance(model.emission, Discrete):
        return f"{states}, {counted(model.emission.symbols, 'symbol')}"
    _, mixtures, features = model.emission.means.shape
    return f"{states}, each {counted(mixtures, 'Gaussian')} over {counted(features, 'feature')}"
