"""The log densities of diagonal Gaussians, in one of two forms.

Expanded into a weighted sum of the features and their squares, all Gaussians share one squarer per
feature. But that subtracts large terms wherever a Gaussian is narrow for its feature's range. The direct
form measures each feature from each Gaussian's own mean, in its own standard deviations, and loses nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwsim.models import Gaussian, ModelSet
from hwsim.netlist import Builder, Kind, Netlist, Sum, Wire, join
from hwsim.netlist.wire import Floats, Ints
from hwsim.networks.chain import Chain

REACH = 8.0  # a feature's range ends this many standard deviations beyond any Gaussian's mean
FEW_MEANS = 1024  # up to this many, a few more bits in every multiplier cost little
# The most standard deviations of one Gaussian in half a feature's range, for few means and for many.
EXPANDED_REACH = 128.0, 512.0
UNLIKE = 2.0**8  # features whose sizes are further apart than this cannot share a format
HEADROOM = 16.0  # of few means in the expanded form. One outlier among n frames is at most √n deviations out

# The direct form follows a feature this many standard deviations out, in steps of this many, so that
# a square fits 62 bits. One that is further out is then sure to put its density below the floor.
FARTHEST, STEP, FLOOR_NATS = 2.0**13, 2.0**-17, 2.0**24
# Its ports have as much of this headroom as leaves them so many of the narrowest deviations wide.
DIRECT_HEADROOM, PORT_REACH = (4.0, 512.0), 2.0**44


def dense(b: Builder, name: str, x: Wire, weights: Floats, bias: Floats, kind: Kind) -> Wire:
    """A dense Sum that keeps weights of 0, so that its wiring does not depend on their values."""
    return b.sum_groups(name, x.tile(len(weights)), len(x), weights.ravel(), bias, kind=kind)


@dataclass(frozen=True, eq=False)
class _Components:
    """Every state's Gaussians, a row each. `shares` are the logs of their weights."""

    means: Floats
    variances: Floats
    shares: Floats

    @cached_property
    def deviations(self) -> Floats:
        return np.sqrt(self.variances)

    @cached_property
    def low(self) -> Floats:
        return (self.means - REACH * self.deviations).min(axis=0)

    @cached_property
    def high(self) -> Floats:
        return (self.means + REACH * self.deviations).max(axis=0)

    @cached_property
    def sizes(self) -> Floats:
        return np.maximum(-self.low, self.high)

    @property
    def heights(self) -> Floats:
        return -np.log(2 * np.pi * self.variances).sum(axis=1) / 2

    @property
    def share_variance(self) -> bool:
        return bool((self.variances == self.variances[0]).all())

    @property
    def unlike(self) -> bool:
        return any(x.max() > UNLIKE * x.min() for x in (self.sizes, self.deviations.min(axis=0)))

    @property
    def expandable(self) -> bool:
        half = (self.high - self.low) / 2
        most = EXPANDED_REACH[self.means.size > FEW_MEANS or self.share_variance]
        return bool((half <= most * self.deviations).all() and self.sizes.max() <= UNLIKE * half.min())


def log_densities(
    b: Builder, models: ModelSet, chains: Sequence[Chain], like: Netlist | None
) -> tuple[Wire, Wire | None]:
    """Each state's log density times its gain, and any term that all share and that is left out of them."""
    emissions = [e for chain in chains if isinstance(e := getattr(chain.model, "emission", None), Gaussian)]
    mixtures = np.concatenate([(e.weights > 0).sum(axis=1) for e in emissions])
    gains = np.concatenate([chain.gain for chain in chains]).repeat(mixtures)
    parts = _Components(
        np.vstack([e.means[e.weights > 0] for e in emissions]),
        np.vstack([e.variances[e.weights > 0] for e in emissions]),
        np.log(np.concatenate([e.weights[e.weights > 0] for e in emissions])) + np.log(gains),
    )
    name, common = "emission" if mixtures.max() == 1 else "components", None
    octaves = _octaves_of(like)
    if parts.expandable if like is None else octaves is None:
        scores, common = _expanded(b, name, parts)
    else:
        if octaves is None or octaves.size != parts.means.size:
            octaves = np.ceil(np.log2(parts.deviations)).astype(np.int64).ravel()
        # A front end in hardware feeds one input, and standardises its features anyway.
        unlike = models.frontend is None and parts.unlike
        scores = _direct(b, name, parts, octaves, unlike if like is None else "feature0" in like.signals)
    return scores if mixtures.max() == 1 else b.logsum("emission", scores, mixtures), common


def _expanded(b: Builder, name: str, parts: _Components) -> tuple[Wire, Wire | None]:
    means, variances = parts.means, parts.variances
    lippmann = parts.share_variance and len(means) > 1
    headroom = 1.0 if lippmann or means.size > FEW_MEANS else HEADROOM
    x = b.input("features", means.shape[1], low=parts.low, high=parts.high, headroom=headroom)
    centre = means.mean(axis=0)
    spread = 2 ** np.round(np.log2(means.var(axis=0) + variances.mean(axis=0)) / 2)  # a shift, in hardware
    z = b.sum_groups("standard", x, 1, 1 / spread, -centre / spread)
    squares = b.activation("squares", z, "square")

    linear, quadratic = (means - centre) * spread / variances, -(spread**2) / (2 * variances)
    bias = parts.shares - ((means - centre) ** 2 / variances).sum(axis=1) / 2
    if parts.share_variance:  # Lippmann's net: one sum unit per state, linear in the input
        scores = dense(b, name, z, linear, bias, Kind.LOG)
        return scores, dense(b, "common", squares, quadratic[:1], parts.heights[:1], Kind.LOG)
    weights = np.hstack([linear, quadratic])
    return dense(b, name, join([z, squares]), weights, bias + parts.heights, Kind.LOG), None


def _direct(b: Builder, name: str, parts: _Components, octaves: Ints, own_ports: bool) -> Wire:
    """(x − mean) / deviation takes two steps: a shift by `octaves`, which is exact, and a factor near 1."""
    means, deviations, features = parts.means.ravel(), parts.deviations.ravel(), parts.means.shape[1]
    column = np.arange(len(means)) % features
    shifted: list[Wire] = []
    places = []
    for number, columns in enumerate(np.split(np.arange(features), features if own_ports else 1)):
        mine = np.isin(column, columns)
        narrowest = 2.0 ** octaves[mine].min()
        headroom = float(np.clip(PORT_REACH * narrowest / parts.sizes[columns].max(), *DIRECT_HEADROOM))
        x = b.input(
            f"feature{number}" if own_ports else "features",
            len(columns),
            low=parts.low[columns],
            high=parts.high[columns],
            headroom=headroom,
            column=number if own_ports else None,
            resolution=STEP * narrowest,
        )
        for octave in np.unique(octaves[mine]).tolist():
            at, factor = np.flatnonzero(mine & (octaves == octave)), 2.0**-octave
            places.append(at)
            shifted.append(
                b.add(
                    f"centred{len(shifted)}",
                    x[column[at] - columns[0]],
                    signs=[factor],
                    bias=-means[at] * factor,
                    limit=FARTHEST,
                    resolution=STEP,
                )
            )
    centred = join(shifted)[np.argsort(np.concatenate(places))]
    z = b.sum_groups("standard", centred, 1, 2.0**octaves / deviations, limit=FARTHEST, resolution=STEP)
    squares = b.activation("squares", z, "square", resolution=STEP)
    terms = (squares[feature::features] for feature in range(features))
    bias = parts.shares + parts.heights
    return b.add(name, *terms, signs=[-0.5] * features, bias=bias, kind=Kind.LOG, limit=FLOOR_NATS)


def _octaves_of(net: Netlist | None) -> Ints | None:
    """The shifts of a netlist that has the direct form."""
    standard = net and net.drivers.get("standard")
    if not (net and isinstance(standard, Sum) and standard.limit):
        return None
    factors = [net.parameters[f"{source}.weights"].values[0] for source in standard.x.sources]
    return -np.log2(factors).astype(np.int64)[standard.x.which]
