"""Which files at a path are the data."""

from __future__ import annotations

from pathlib import Path

from hwsim.errors import InputError
from hwsim.io.reading import ZIP_MAGIC, files_under, read_bytes
from hwsim.models import rules
from hwsim.progress import note

#: In a folder, the first of these forms that occurs is the data; other files are taken to be about it.
_SUFFIXES = {
    "audio": "wav wave flac ogg oga opus mp3 aif aiff aifc au snd sph nist caf w64 rf64 voc paf sf ircam svx 8svx",
    "htk": "mfc htk mfcc plp fbank",
    "numpy": "npz npy",
    "table": "csv tsv",
    "lines": "txt",
}
_FORMS = {f".{suffix}": form for form, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def find_data(path: Path) -> tuple[str, list[Path]]:
    """The form of the data at `path`, and its files."""
    if not path.is_dir():
        with rules.about(path):
            head = read_bytes(path, 4096)
        binary = b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
        guess = "numpy" if binary and head.startswith(ZIP_MAGIC) else "audio" if binary else "lines"
        return _FORMS.get(path.suffix.lower(), guess), [path]
    files = files_under(path)
    for form in _SUFFIXES:
        if found := [file for file in files if _FORMS.get(file.suffix.lower()) == form]:
            if others := sorted(set(files) - set(found)):
                note(f"{path}: left out {len(others)} files of other kinds, such as {others[0].name}.")
            return form, found
    raise InputError(f"{path}: the folder holds no recordings and no .mfc, .htk, .npz, .csv or .txt files")


def would_be_read(file: Path, folder: Path) -> bool:
    """Whether a file in this folder would be among its data, or be taken for the data in their place."""
    if (form := _FORMS.get(file.suffix.lower())) is None:
        return False
    present = {_FORMS.get(other.suffix.lower()) for other in files_under(folder)}
    return form == next(first for first in _SUFFIXES if first in {form, *present})
