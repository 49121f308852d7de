"""Every top-level call takes a `Dataset` where it takes data, and names a misspelt option."""

from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

import hwsim
from hwsim import InputError
from tests.hand_wired import spoken, word_models
from tests.spotters import whistled, whistles

MODELS = word_models(2, 2, 4)
X, LENGTHS, LABELS = spoken(MODELS, 8, seed=1)
DATA = hwsim.Dataset(np.reshape(X, (-1, 1)), np.array(LENGTHS), tuple(LABELS))
DESIGN = hwsim.design_for(MODELS)
RELOADABLE = replace(DESIGN, reloadable=True)


def stored(folder):
    np.savez(folder / "data.npz", X=DATA.X, lengths=DATA.lengths, labels=DATA.labels)
    return folder / "data.npz"


def coin():
    model = CategoricalHMM(1, n_features=2)
    model.startprob_, model.transmat_, model.emissionprob_ = np.ones(1), np.ones((1, 1)), np.full((1, 2), 0.5)
    return model


def checked():
    return hwsim.check(DESIGN, DATA, backends="fixed")


def names(paths):
    return {path.name for path in paths}


# For each call: its arguments, given a folder, and what must be true of its result.
CALLS = {
    "Budget": (lambda _: [0.02], lambda budget: budget.probability == 0.02),
    "Design": (lambda _: [DESIGN.net], lambda design: design.exported == ("winner", "margin")),
    "check": (lambda _: [DESIGN, DATA], lambda result: result.backends["rtl"].decisions.accuracy.count == 8),
    "data_for": (lambda at: [DESIGN, stored(at)], lambda data: data.labels == DATA.labels),
    "design_for": (lambda _: [MODELS], lambda design: design.origin.network == "viterbi"),
    "draw": (lambda _: [DESIGN], lambda svg: "<svg" in svg),
    "export": (lambda at: [DESIGN, at, DATA], lambda files: "top.v" in names(files)),
    "export_weights": (lambda at: [RELOADABLE, at, DATA], lambda files: "weights.hex" in names(files)),
    "from_hmmlearn": (lambda _: [coin()], lambda models: models.names == ("0",)),
    "listen": (lambda _: [whistles(), whistled(["rising"])[0]], lambda found: next(found).word == "rising"),
    "load": (lambda at: [hwsim.save(MODELS, at / "m.json")], lambda models: models.names == MODELS.names),
    "load_data": (lambda at: [stored(at)], lambda data: np.array_equal(data.X, DATA.X)),
    "load_training_data": (lambda at: [stored(at), "discrete"], lambda data: data.labels == DATA.labels),
    "montecarlo": (lambda _: [DESIGN, DATA], lambda study: len(study.lots[0].accuracies) == 3),
    "plot_check": (lambda at: [checked(), at], lambda files: names(files) == {"fixed.png"}),
    "review": (lambda at: [DESIGN, at, DATA], lambda review: "report.html" in names(review.files)),
    "run": (lambda _: [DESIGN, DATA], lambda outputs: np.array_equal(outputs.lengths, LENGTHS)),
    "save": (lambda at: [DESIGN, at / "d.json"], lambda path: hwsim.load(path).frozen),
    "simulator": (lambda _: [DESIGN], lambda simulator: len(simulator.run(DATA)["winner"]) == len(X)),
    "sweep": (lambda _: ["sum"], lambda found: len(found.points) == 1),
    "synthesise": (lambda _: [DESIGN], lambda area: area.luts > 0),
    "train": (lambda _: [DATA], lambda models: set(models.names) == set(LABELS)),
    "tune": (lambda _: [DESIGN, DATA], lambda tuning: tuning.confirmation.passed and "has 8" in tuning.goal),
    "with_models": (lambda _: [RELOADABLE, MODELS], lambda design: design.reloadable),
}
QUICKLY = {
    "montecarlo": {"chips": 3, "sizes": [1]},
    "review": {"analog_seconds": 0},
    "synthesise": {"estimate": True},
}


def test_no_call_is_left_out():
    found = {name for name in dir(hwsim) if name.islower() and callable(getattr(hwsim, name))}
    assert found <= CALLS.keys()


@pytest.mark.parametrize("name", CALLS)
def test_a_call_works_and_names_a_misspelt_option(name, tmp_path):
    make, right = CALLS[name]
    call, arguments = getattr(hwsim, name), make(tmp_path)
    with pytest.raises(InputError, match="'lenghts'"):
        call(*arguments, lenghts=3)
    assert right(call(*arguments, **QUICKLY.get(name, {})))


def test_a_plot_replaces_an_earlier_plot_but_no_other_file(tmp_path):
    from matplotlib.figure import Figure

    result = checked()
    [path] = hwsim.plot_check(result, tmp_path)
    assert hwsim.plot_check(result, tmp_path) == [path]
    Figure().savefig(path)
    own = path.read_bytes()
    with pytest.raises(InputError, match=r"will not replace .*fixed\.png"):
        hwsim.plot_check(result, tmp_path)
    assert path.read_bytes() == own


@pytest.mark.parametrize(
    ("data", "max_drop", "held_to"), [(replace(DATA, labels=None), None, 2), (DATA, 1, 1)]
)
def test_a_review_holds_a_tuned_design_to_the_drop_asked_for_or_its_own(data, max_drop, held_to, tmp_path):
    design = replace(DESIGN, formats=DESIGN.datapath.formats, max_drop=2)
    found = hwsim.review(design, tmp_path, data, max_drop=max_drop, analog_seconds=0)
    assert found.check.backends["rtl"].decisions.allowance.max_drop == held_to
