"""Recordings as mono samples."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwsim.errors import InputError

Floats = NDArray[np.float64]

MAX_SAMPLES = 2**26
LOWEST_RATE, HIGHEST_RATE = 1000, 768_000
#: Two steps of 16-bit audio: dither stays below this.
_SILENCE = 2.0**-14


def check_rate(rate: Any) -> int:
    if not isinstance(rate, int | np.integer) or not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(f"the sample rate is {rate!r}; it must be {LOWEST_RATE} to {HIGHEST_RATE} Hz")
    return int(rate)


def _check_length(samples: int) -> None:
    if samples > MAX_SAMPLES:
        raise InputError(f"{samples:,} samples are more than the limit of {MAX_SAMPLES:,}")


def mono(samples: Any) -> Floats:
    """The mean of the channels of [samples] or [samples, channels], which must hold some sound."""
    array = np.asarray(samples, dtype=np.float64)
    if array.size == 0:
        raise InputError("the recording is empty")
    if not np.isfinite(array).all():
        raise InputError("the recording holds NaN or infinite samples")
    mixed = array.reshape(len(array), -1).mean(axis=1)
    if np.ptp(mixed) <= 2 * _SILENCE:
        cancelled = np.ptp(array, axis=0).max() > 4 * _SILENCE
        raise InputError(
            "the recording's channels cancel each other" if cancelled else "the recording is silent"
        )
    return mixed


def read_audio(path: str | os.PathLike[str]) -> tuple[Floats, int]:
    """Mono samples, with a full scale of 1, and their rate, from any file that libsndfile reads."""
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(Path(path).read_bytes())) as file:
            _check_length(file.frames * file.channels)
            return mono(file.read(file.frames)), check_rate(file.samplerate)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: it is not audio that libsndfile reads: {error.error_string}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def at_rate(samples: Any, rate: int, wanted: int) -> Floats:
    """Mono samples at the wanted rate, without their offset and with a peak of 1: gain plays no part."""
    result = mono(samples)
    result = result - result.mean()
    result /= np.abs(result).max()
    if check_rate(rate) == wanted:
        return result
    import soxr

    _check_length(len(result) * wanted // rate)
    result = soxr.resample(result, rate, wanted)
    if not result.any():
        raise InputError(f"the recording is too short to be resampled to {wanted} Hz")
    return result / np.abs(result).max()
