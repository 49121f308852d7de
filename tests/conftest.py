import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    """The folder of outside data. Tests that need it skip without it, except in CI."""
    folder = Path(os.environ.get("HWSIM_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        if os.environ.get("HWSIM_REQUIRE_DATA"):
            pytest.fail(f"no data in {folder}")
        pytest.skip("needs the outside data; set HWSIM_DATA")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or fills the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HWSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
