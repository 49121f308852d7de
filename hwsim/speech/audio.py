"""Recordings as mono samples."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hwsim.errors import InputError
from hwsim.netlist.wire import Floats

if TYPE_CHECKING:
    from soundfile import SoundFile

MAX_SAMPLES = 2**26
PCM_STEP = 2.0**-15
LOWEST_RATE, HIGHEST_RATE = 1000, 768_000
#: Two steps of 16-bit audio: dither stays below this.
_SILENCE = 2.0**-14
#: What libsndfile gives for the frames of a file that does not count them.
_UNKNOWN_LENGTH = 2**63 - 1
_BLOCK_FRAMES = 2**16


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
    mixed = _mixed(array)
    if _is_silent(mixed):
        raise InputError("the recording is silent")
    return mixed


def _mixed(samples: Floats) -> Floats:
    if not np.isfinite(samples).all():
        raise InputError("the recording holds NaN or infinite samples")
    return _in_phase(samples.reshape(len(samples), -1)).mean(axis=1)


def _in_phase(channels: Floats) -> Floats:
    """A channel that was wired the wrong way round would cancel the others. The first sets the polarity."""
    if channels.shape[1] == 1:
        return channels
    covariance = np.cov(channels, rowvar=False, bias=True)
    spread = np.sqrt(covariance.diagonal())
    loudest = spread.argmax()
    signs = np.where(covariance[loudest] < -0.5 * spread * spread[loudest], -1, 1)
    return channels * signs * signs[0]


def _is_silent(samples: Floats) -> bool:
    """No louder than dither, and like it either coarse or steady. 16-bit values in a 32-bit file are neither."""
    if np.ptp(samples) > 2 * _SILENCE:
        return False
    if len(np.unique(samples)) < 64:
        return True
    levels = [part.std() for part in np.array_split(samples, 8)]
    return max(levels) < 3 * min(levels)


def _without_tag(content: bytes) -> bytes:
    """Taggers pad past the end of an ID3 tag, where libsndfile looks for the first MP3 frame."""
    if not content.startswith(b"ID3"):
        return content
    size = sum(byte << 7 * place for place, byte in enumerate(reversed(content[6:10])))
    return content[10 + size :].lstrip(b"\0")


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[SoundFile]:
    """Any file that libsndfile reads. A complaint about it, also from inside the block, names it."""
    import soundfile

    class Stream(soundfile.SoundFile):
        def seekable(self) -> bool:
            """A FLAC file written to a pipe does not state its length, and a seek to its end fails."""
            return False

    try:
        with Path(path).open("rb") as raw:
            whole = not raw.seekable() or raw.peek(3).startswith(b"ID3")
            with Stream(io.BytesIO(_without_tag(raw.read())) if whole else raw) as file:
                check_rate(file.samplerate)
                yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: it is not audio that libsndfile reads: {error.error_string}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def blocks(file: SoundFile) -> Iterator[Floats]:
    """A file's samples, a few seconds at a time."""
    yield (block := file.read(min(file.frames, _BLOCK_FRAMES)))
    while len(block) == _BLOCK_FRAMES:
        yield (block := file.read(_BLOCK_FRAMES))


def read_audio(path: str | os.PathLike[str]) -> tuple[Floats, int]:
    """Mono samples, with a full scale of 1, and their rate, from any file that libsndfile reads."""
    with opened(path) as file:
        if file.frames < _UNKNOWN_LENGTH:
            _check_length(file.frames * file.channels)
        return mono(at_once(blocks(file))), file.samplerate


def at_once(parts: Iterable[Floats]) -> Floats:
    """Blocks end to end, unless they are too many to hold."""
    kept, size = [], 0
    for part in parts:
        _check_length(size := size + part.size)
        kept.append(part)
    return np.concatenate(kept)


def pcm(parts: Iterable[Floats], rate: int, wanted: int) -> Iterator[Floats]:
    """Blocks as a 16-bit microphone at the wanted rate would give them: mono, and at their own level."""
    import soxr

    resampler = None if rate == wanted else soxr.ResampleStream(rate, wanted, 1, "float64")

    def coded(block: Floats, last: bool) -> Floats:
        block = resampler.resample_chunk(block, last) if resampler else block
        return (np.rint(block / PCM_STEP) * PCM_STEP).clip(-1, 1 - PCM_STEP)

    for part in parts:
        if len(part):
            yield coded(_mixed(part), False)
    yield coded(np.zeros(0), True)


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
