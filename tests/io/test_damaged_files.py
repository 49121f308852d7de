"""Whatever is done to a file, reading it ends in a result or in the project's own error."""

import contextlib
import io
import random
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from hwsim.errors import InputError
from hwsim.io import load_data, load_models, load_training_data
from hwsim.speech import Cepstra, synthetic

FIXTURES = Path(__file__).parent / "fixtures"
ROUNDS = 300
SCRAPS = [
    *b'0 -1 1.5 1e999 99999999999999999999 nan null true "" " , ; [ ] [] {} [[ < > ~ ~s ~h \\ * # label walk'.split(),
    *(b"", b" ", b"\n", b"\r", b"\t", b"\0", b"\xff", b"\xff\xff\xff\xff", "\u2028²٣".encode()),
]
ODD_ARRAYS = [
    *(
        np.array(value)
        for value in (0, -1, 0.5, np.nan, "a", b"\xff", [], [[]], [1j], [True], ["a", "b"], [1e300, 1])
    ),
    *(np.ones(shape) for shape in [2, (2, 1), (2, 2), (1, 2, 2), (2, 2, 2), (0, 2, 2), (2, 2, 2, 2)]),
    np.zeros(2, "i4,f4"),
    np.zeros(2, "M8[s]"),
]
ARRAYS = {
    "data": {"X": [0, 1], "lengths": [1, 1], "labels": ["a", "b"], "U": [0, 1]},
    "model": {"startprob": [1, 0], "transmat": np.eye(2), "means": np.eye(2), "covars": np.ones((2, 2))},
    "stack": {
        "startprob": [[1]],
        "transmat": [[[1]]],
        "emissionprob": [[[1]]],
        "names": ["a"],
        "endprob": [[1]],
    },
}


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


SAMPLES = {
    "m.json": (FIXTURES / "models-v1.json").read_bytes(),
    "m.mmf": (FIXTURES / "words.mmf").read_bytes(),
    "discrete.mmf": b"<BeginHMM> <NumStates> 3 <State> 2 <NumMixes> 2 <DProb> 1644*2 "
    b"<TransP> 3 0 1 0 0 0 1 0 0 0 <EndHMM>",
    "d.txt": b"Title\n0 1 2\n1,0\n",
    "named.txt": b"walk shop\nshop walk\n",
    "d.csv": b"sequence;label;input;a;b\n1;x;0;0,5;2\n2;y;1;3;4\n",
    "bare.csv": b",0\n0,1\n1,0\n",
    "named.csv": b"walk\nshop\nwalk\n",
    "d.mfc": struct.pack(">iihh4f5h", 6, 100_000, 4, 0o12011, 2, 4, 1, 0, 0, 4, 3, -12, 99),
    "d.npy": written(lambda stream: np.save(stream, np.eye(2))),
    "d.npz": written(lambda stream: np.savez_compressed(stream, **ARRAYS["data"])),
    "d.wav": written(
        lambda stream: soundfile.write(stream, synthetic.vowel("ah", 400), 8000, "FLOAT", format="WAV")
    ),
}


def read_every_way(path):
    for read in (
        load_models,
        lambda path: load_data(path, Cepstra()),
        lambda path: load_data(path, symbols=["walk", "shop", "clean"]),
        lambda path: load_training_data(path, "srn"),
    ):
        with contextlib.suppress(InputError):
            yield read(path)


@pytest.mark.parametrize("name", SAMPLES)
def test_edited_bytes(tmp_path, name):
    rng, path, outcomes = random.Random(name), tmp_path / name, set()
    for _ in range(ROUNDS):
        content = bytearray(SAMPLES[name])
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, min(len(content), rng.choice([64, 10_000, 10_000])))
            scrap = rng.choice([*SCRAPS, rng.randbytes(1), rng.randbytes(4)])
            content[at : at + rng.choice([0, 1, len(scrap), len(scrap), 8, 10_000])] = scrap
        path.write_bytes(content)
        outcomes.add(len(list(read_every_way(path))) > 0)
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ARRAYS)
def test_every_array_replaced_by_every_odd_one(tmp_path, name):
    outcomes = set()
    for field in [*ARRAYS[name], "weights", "covariance_type"]:
        for odd in ODD_ARRAYS:
            np.savez(tmp_path / "a.npz", **ARRAYS[name] | {field: odd})
            outcomes.add(len(list(read_every_way(tmp_path / "a.npz"))) > 0)
    assert outcomes == {True, False}


def test_a_header_that_claims_a_terabyte_takes_no_memory(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**37,)}
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as archive:
        archive.writestr(
            "X.npy", written(lambda stream: np.lib.format.write_array_header_1_0(stream, header))
        )
    with pytest.raises(InputError, match="shorter than its header says"):
        load_data(tmp_path / "d.npz")
