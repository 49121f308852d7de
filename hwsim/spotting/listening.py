"""A spotter on sound of any length, a block at a time."""

from __future__ import annotations

import os
import wave
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from hwsim.design import Design, Source, as_design
from hwsim.errors import InputError
from hwsim.files import PathLike
from hwsim.io import Dataset
from hwsim.io.dataset import joined
from hwsim.models.spotter import Spotter, checked_threshold
from hwsim.netlist import Netlist, bind
from hwsim.netlist.batch import Array
from hwsim.netlist.wire import Floats
from hwsim.options import one_of, refusing_unknown
from hwsim.progress import note
from hwsim.simulate import simulator
from hwsim.speech.audio import PCM_STEP, at_once, blocks, opened, pcm
from hwsim.speech.frontend import check_band
from hwsim.spotting.clips import read_clips
from hwsim.spotting.scenes import at_most, scenes
from hwsim.spotting.tracks import LATE_SECONDS, Detection, track_beside

#: The most of a folder's keywords, and of its other sounds, that is played to try a design.
_KEYWORD_SECONDS, _OTHER_SECONDS, _LEAST_SECONDS = 240, 100, 60
_BLOCK_BYTES = 2**17


def spotter_of(design: Design) -> Spotter | None:
    return design.origin.models if design.origin and isinstance(design.origin.models, Spotter) else None


@refusing_unknown
def listen(
    source: Source,
    sound: PathLike | BinaryIO | ArrayLike,
    backend: str = "float",
    *,
    threshold: float | None = None,
) -> Iterator[Detection]:
    """Give each detection as soon as the sound has been heard up to it, in constant memory.

    Args:
        source: A spotter, or a design of one.
        sound: A recording; an open binary stream of 16-bit PCM, raw and mono at the spotter's rate or with a WAV
            header; or samples at that rate with a full scale of 1. Half a second of silence follows its end.
        backend: `float`, `fixed` or `rtl`.
        threshold: In nats, in place of the spotter's own. Higher gives fewer detections.

    Raises:
        InputError: The source is no spotter, the sound cannot be read, or an option is wrong.
    """
    design = as_design(source)
    if not (model := spotter_of(design)):
        raise InputError("only a spotter can listen; train one with --kind spotter")
    one_of("the back end", backend, "float", "fixed", "rtl")
    level = model.threshold if threshold is None else checked_threshold(threshold)
    return _listening(design, backend, _blocks(sound, model.rate), model.rate, level)


def _listening(
    design: Design, backend: str, sound: Iterable[Floats], rate: int, threshold: float
) -> Iterator[Detection]:
    sim, net = simulator(design, backend), design.net
    carry: dict[object, Any] = {}
    waiting, start, overflowed = np.zeros(0), 0, False
    for block in sound:
        waiting = np.concatenate([waiting, block])
        if size := len(waiting) - len(waiting) % net.period:
            batch = bind(net, {"X": waiting[:size], "threshold": np.full(size, threshold)})
            found = sim.run(
                replace(batch, start=start, unfinished=True, carry=carry),
                outputs=["word", "confidence", "detected"],
            )
            yield from detections(net, found, rate, start)
            if found.overflow.any() and not overflowed:
                note(
                    f"A value overflowed its format after {start / rate:.0f} s; `hwsim check` names the unit."
                )
                overflowed = True
            waiting, start = waiting[size:], start + size


def detections(net: Netlist, outputs: Mapping[str, Array], rate: int, start: int = 0) -> list[Detection]:
    """Those in one sequence's outputs, which begin at its sample `start`."""
    assert net.decision and net.decision.when
    rows = np.flatnonzero(outputs[net.decision.when])
    words = outputs[net.decision.output].ravel()[rows].tolist()
    sure = outputs["confidence"].ravel()[rows] if "confidence" in outputs else np.zeros(len(rows))
    names, ends = net.decision.labels, (start + (rows + 1) * net.period) / rate
    return [
        Detection(end, names[word] if names else str(word), confidence)
        for end, word, confidence in zip(ends.tolist(), words, sure.tolist(), strict=True)
    ]


def _blocks(sound: Any, rate: int) -> Iterator[Floats]:
    if isinstance(sound, str | os.PathLike):
        with opened(sound) as file:
            check_band(file.samplerate, rate)
            yield from pcm(blocks(file), file.samplerate, rate)
    elif hasattr(sound, "read"):
        yield from _from_stream(sound, rate)
    else:
        samples = np.asarray(sound)
        if samples.dtype.kind != "f" or samples.ndim not in (1, 2):
            raise InputError(
                "samples must be floats with a full scale of 1, as [samples] or [samples, channels]"
            )
        yield from pcm(np.array_split(samples, len(samples) // _BLOCK_BYTES + 1), rate, rate)
    yield np.zeros(round(LATE_SECONDS * rate))


class _Rejoined:
    """A stream, with the bytes that were already taken from it put back in front."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self.head, self.rest = head, rest

    def read(self, size: int) -> bytes:
        given, self.head = self.head[:size], self.head[size:]
        return given + self.rest.read(size - len(given))


def _from_stream(stream: BinaryIO, rate: int) -> Iterator[Floats]:
    head, own_rate, channels = stream.read(4), rate, 1
    if head in (b"fLaC", b"OggS", b"FORM", b".snd") or head.startswith(b"ID3"):
        raise InputError("the stream is not 16-bit PCM; decode it first, or name the file")
    if head == b"RIFF":
        try:
            header = wave.Wave_read(_Rejoined(head, stream))  # type: ignore[arg-type]
        except (wave.Error, EOFError) as error:
            raise InputError(f"the stream's WAV header is not that of 16-bit PCM: {error}") from None
        if header.getsampwidth() != 2:
            raise InputError(f"the stream has samples of {8 * header.getsampwidth()} bits, and must have 16")
        head, own_rate, channels = b"", header.getframerate(), header.getnchannels()
        check_band(own_rate, rate)

    def parts() -> Iterator[Floats]:
        left, read = (
            b"",
            getattr(stream, "read1", stream.read),
        )  # read1 gives what has come, without waiting for more
        for more in chain([head], iter(lambda: read(_BLOCK_BYTES), b"")):
            left += more
            whole = len(left) - len(left) % (2 * channels)
            yield np.frombuffer(left[:whole], "<i2").reshape(-1, channels) * PCM_STEP
            left = left[whole:]

    return pcm(parts(), own_rate, rate)


def recordings_for(model: Spotter, path: PathLike) -> Dataset:
    """A recording, labelled by the track beside it; or noisy scenes made of what training sets aside in a folder."""
    if os.path.isdir(path):
        _, aside = read_clips(path, model.words, model.rate).split()
        rng = np.random.default_rng(0)
        played = at_most(aside.keywords, _KEYWORD_SECONDS * model.rate, rng)
        played += at_most(aside.others, _OTHER_SECONDS * model.rate, rng)
        if not played:
            raise InputError(f"{path}: it has too few recordings to set any aside")
        # Little is set aside in a small folder. Each repeat gets another level and another noise.
        played *= -(-_LEAST_SECONDS * model.rate // sum(len(clip.samples) for clip in played))
        sounds, tracks = zip(*scenes(aside, played, rng), strict=True)
        # As after any recording, silence follows. A front end's rounding shows most there.
        ended = [np.append(sound, np.zeros(round(LATE_SECONDS * model.rate))) for sound in sounds]
        return replace(joined(ended, [f"scene {i}" for i in range(len(sounds))]), labels=tracks)
    track = track_beside(path, model.words, model.rate)
    data = joined([at_once(_blocks(path, model.rate))], [os.path.basename(path)])
    return replace(data, labels=(track,) if track else None)
