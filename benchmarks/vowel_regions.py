"""The static nets on Peterson and Barney's vowels, and Lippmann's figure 2 redrawn from RTL.

    python benchmarks/vowel_regions.py

It reads the outside data from $HWSIM_DATA, and writes reports/recognisers/vowel-regions.png. Speakers with odd
numbers train, and those with even numbers test.
"""

import csv

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.patheffects import withStroke
from places import DATA, ROOT
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hwsim
from hwsim.models import neural
from hwsim.report.figures import figure

KINDS = ("perceptron", "map-classifier", "lvq", "rbf")
VOWELS = ["i", "I", "E", "{", "A", "O", "U", "u", "V", "3'"]
WORDS = ["heed", "hid", "head", "had", "hod", "hawed", "hood", "who'd", "hud", "heard"]
F1, F2 = np.linspace(150, 1350, 240), np.linspace(500, 3700, 240)


def read_vowels():
    with (DATA / "peterson-barney" / "vowels.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    formants = np.array([[row["f1"], row["f2"]] for row in rows], float)
    vowels = np.array([VOWELS.index(row["vowel"]) for row in rows])
    return formants, vowels, np.array([int(row["speaker"]) for row in rows])


def draw(axes, regions, formants, vowels, title):
    colours = colormaps["tab10"]
    pale = ListedColormap([0.28 * np.array(colour) + 0.72 for colour in colours.colors])
    axes.pcolormesh(F1, F2, regions, cmap=pale, vmin=-0.5, vmax=9.5, rasterized=True)
    axes.scatter(*formants.T, c=colours(vowels), s=5, linewidths=0)
    for vowel, word in enumerate(WORDS):
        outline = [withStroke(linewidth=2.5, foreground="white")]
        axes.text(
            *np.median(formants[vowels == vowel], axis=0),
            word,
            ha="center",
            va="center",
            path_effects=outline,
        )
    axes.set(title=title, xlabel="first formant (Hz)", ylabel="second formant (Hz)")
    axes.label_outer()


def main():
    formants, vowels, speakers = read_vowels()
    known, X, y = speakers % 2 == 1, formants[speakers % 2 == 0], vowels[speakers % 2 == 0]
    neighbours = GridSearchCV(
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        {"kneighborsclassifier__n_neighbors": [1, 3, 5, 9, 15, 25]},
        cv=GroupKFold(4),
    ).fit(formants[known], vowels[known], groups=speakers[known])
    k = neighbours.best_estimator_[-1].n_neighbors
    print("| Classifier | Weights | Errors, float | Errors, RTL | `check` |\n| --- | --- | --- | --- | --- |")
    print(f"| {k} nearest neighbours (scikit-learn) | | {1 - neighbours.score(X, y):.1%} | | |")

    grid = np.stack(np.meshgrid(F1, F2), axis=2).reshape(-1, 2)
    with figure(ROOT / "reports" / "recognisers" / "vowel-regions.png", 9, 8) as made:
        made.suptitle(
            "Decision regions from simulated RTL; the dots are unseen speakers (Peterson and Barney, 1952)"
        )
        for kind, axes in zip(KINDS, made.subplots(2, 2, sharex=True, sharey=True).flat, strict=True):
            model = neural.train(formants[known], None, vowels[known], kind)
            design = hwsim.Design(hwsim.networks.build(model), fold=True)
            rtl = hwsim.simulator(design, "rtl")
            errors = [
                np.mean(run(X, [1] * len(X))["winner"] != y) for run in (hwsim.simulator(design).run, rtl.run)
            ]
            verdict = "pass" if hwsim.check(design, X, [1] * len(X)).passed else "FAIL"
            print(f"| `{kind}` | {model.weights} | {errors[0]:.1%} | {errors[1]:.1%} | {verdict} |")
            regions = rtl.run(grid, [len(F1)] * len(F2))["winner"].reshape(len(F2), -1)
            draw(axes, regions, X, y, f"{kind}: {errors[1]:.1%} errors")


if __name__ == "__main__":
    main()
