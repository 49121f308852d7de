"""HTK's names for kinds of features, such as MFCC_0_D. Two kinds may have one size and different meanings."""

from __future__ import annotations

from hwsim.errors import InputError

#: In the order of their codes in a feature file's header.
_BASES = "WAVEFORM LPC LPREFC LPCEPSTRA LPDELCEP IREFC MFCC FBANK MELSPEC USER DISCRETE PLP"
BASES = _BASES.split()
#: Each one's bit in that header. _C and _K are left out, as they say only how a file is stored.
QUALIFIERS = {
    "E": 0o100,
    "0": 0o20000,
    "N": 0o200,
    "D": 0o400,
    "A": 0o1000,
    "T": 0o100000,
    "Z": 0o4000,
    "V": 0o40000,
}


def plain_kind(name: str) -> str:
    """The one spelling of a parameter kind, whose qualifiers may stand in any order."""
    base, *qualifiers = str(name).upper().split("_")
    if base not in BASES or not set(qualifiers) <= {*QUALIFIERS, "C", "K"}:
        raise InputError(f"{name!r:.40} is not one of HTK's parameter kinds, such as MFCC_0_D")
    return "_".join([base, *(letter for letter in QUALIFIERS if letter in qualifiers)])
