"""The one table of the front ends that make features of recordings."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from hwsim.errors import InputError
from hwsim.networks import auditory
from hwsim.networks.cochlea import Ear, cochlear_cepstra
from hwsim.networks.filterbank import FilterBank
from hwsim.networks.mel import mel_cepstra
from hwsim.speech.frontend import Cepstra, Standardised
from hwsim.speech.mlperf import MLPerf

_EARS = {
    "mel": mel_cepstra,
    "cochlea": cochlear_cepstra,
    "ghitza": auditory.ghitza,
    "seneff": auditory.seneff,
    "shamma": auditory.shamma,
    "deng-geisler": auditory.deng_geisler,
    "hunt-lefebvre": auditory.hunt_lefebvre,
}
#: By the name in `--frontend` and in model files. Each takes `rate`, `offset`, `scale` and `codebook`.
FRONTENDS: dict[str, Callable[..., Standardised]] = {
    "cepstra": Cepstra,
    "mlperf": MLPerf,
    "filterbank": FilterBank,
    **{name: partial(Ear, kind=name, build=build) for name, build in _EARS.items()},
}


def frontend_named(name: str) -> Callable[..., Standardised]:
    if name not in FRONTENDS:
        raise InputError(f"there is no front end {name!r:.40}; choose from {', '.join(FRONTENDS)}")
    return FRONTENDS[name]
