"""Loading and saving models."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path

from hwsim.files import write_whole
from hwsim.io.modelfile import models_to_document, parse_model_file
from hwsim.io.plumbing import decode, read_bytes
from hwsim.models import Model, ModelSet, as_model_set
from hwsim.models.rules import about


def load_models(path: str | os.PathLike[str]) -> ModelSet:
    with about(path):
        return parse_model_file(decode(read_bytes(Path(path))))


def save_models(models: Model | Iterable[Model], path: str | os.PathLike[str]) -> Path:
    """Write the project's JSON model file. Loading it again gives the same bits."""
    return write_whole(path, json.dumps(models_to_document(as_model_set(models))) + "\n")
