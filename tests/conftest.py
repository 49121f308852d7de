import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("HWSIM_DATA", ROOT.parent / "shared" / "data")).resolve()


@pytest.fixture(scope="session")
def data():
    """The folder of outside data. Tests that need it skip without it."""
    if not DATA.is_dir():
        pytest.skip("needs the outside data; set HWSIM_DATA")
    return DATA


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Missing data is the one reason to skip, so with the data a skip is a failure."""
    report = yield
    if report.skipped and DATA.is_dir():
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or fills the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HWSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def patched_code_is_other_code(request):
    """The cache knows hwsim's code by its source files, so a test that may patch it shares no results."""
    with pytest.MonkeyPatch.context() as patch:
        if "monkeypatch" in request.fixturenames:
            patch.setattr("hwsim.cache._own_code", lambda: request.node.nodeid)
        yield
