import numpy as np
import pytest

from hwsim.io import save_models
from hwsim.models import HMM, Discrete
from tests.hand_wired import word_models


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """Every test runs in a folder with a space in its name, beside two model files and their data."""
    folder = tmp_path / "My Run"
    folder.mkdir()
    monkeypatch.chdir(folder)
    umbrella = HMM("weather", [0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], Discrete([[0.9, 0.1], [0.2, 0.8]]))
    save_models(umbrella, "weather.json")
    (folder / "days.txt").write_text("0 0 1 0 0\n1 1 0\n")
    words = word_models()
    save_models(words, "words.json")
    X = np.concatenate([model.sample(20, seed)[0] for seed in range(2) for model in words])
    np.savez("words.npz", X=X, lengths=[20] * 6, labels=words.names * 2)
    return folder
