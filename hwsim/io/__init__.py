"""Model and data files."""

from hwsim.io.data.files import load_data, load_training_data
from hwsim.io.dataset import Dataset
from hwsim.io.models import load_models, save_models

__all__ = ["Dataset", "load_data", "load_models", "load_training_data", "save_models"]
