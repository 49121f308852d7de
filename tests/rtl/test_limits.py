"""A design too large for its architecture is refused before its formats are chosen."""

import pytest

import hwsim
from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed.lower import lower
from hwsim.rtl import limits
from hwsim.rtl.architecture import Architecture
from hwsim.rtl.top import Top
from tests.hand_wired import dense_hmm

USES = {
    "check": lambda design, folder: hwsim.check(design, [0, 1]),
    "run": lambda design, folder: hwsim.simulator(design, "rtl").run([0, 1]),
    "export": hwsim.export,
    "review": lambda design, folder: hwsim.review(design, folder, [0, 1] * 4, fold=design.fold),
}


@pytest.fixture(scope="module")
def large():
    return hwsim.networks.predictor(dense_hmm(400))


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("fold", "message"),
    [(False, "160,000 of them in unit 'predicted'.*use --fold"), (2, "larger --fold-factor")],
)
def test_a_large_design_is_refused_at_once(monkeypatch, tmp_path, large, use, fold, message):
    monkeypatch.setattr(Design, "datapath", property(lambda _: pytest.fail("formats were chosen first")))
    with pytest.raises(InputError, match=message):
        USES[use](Design(large, fold=fold), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fold", [True, 4000])
def test_the_same_design_is_taken_with_fewer_lanes(large, fold):
    assert limits.check_size(lower(large).net, Architecture.of(fold)) is None


def test_no_way_to_the_rtl_passes_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MOST_OPERATIONS", 20)
    with pytest.raises(InputError, match="the limit is 20"):
        Top(Design(hwsim.networks.predictor(dense_hmm())).datapath)
