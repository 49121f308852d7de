"""Another model's parameters in an existing reloadable design."""

from __future__ import annotations

from dataclasses import fields, replace

import numpy as np

from hwsim.design import Design
from hwsim.errors import InputError
from hwsim.fixed.defaults import Trial
from hwsim.netlist import Activation, Input, LogSum, Netlist, Parameter, Unit, Wire


def reloaded(design: Design, net: Netlist) -> Design:
    """The same hardware, computing `net`. Refuses a netlist that this hardware cannot compute."""
    if not design.reloadable:
        raise InputError(
            "the design is not reloadable, so its weights are built in; export it with --reloadable"
        )
    if not any(getattr(unit, "fine", False) for unit in design.net.units):  # its tables are built in
        units = (replace(u, fine=False) if isinstance(u, LogSum | Activation) else u for u in net.units)
        net = replace(net, units=tuple(units))
    old, new = ({unit.name: unit for unit in n.units} for n in (design.net, net))
    for name in [*old, *new]:
        if name not in old or name not in new:
            raise InputError(
                f"the model does not fit: only the {'design' if name in old else 'model'} has a unit {name!r}"
            )
        if difference := _difference(old[name], new[name]):
            raise InputError(f"the model does not fit: {old[name]} {difference}")
    formats = design.datapath.formats
    for name, parameter in net.parameters.items():
        form, values = formats[name], parameter.values
        steps = form.rounded(values)
        outside = ((steps < form.low) | (steps > form.high)) & np.isfinite(values)
        if parameter.learned and outside.any() and not _clips(design, name):
            raise InputError(
                f"the model does not fit: {name} holds {values[outside][0]:.6g}, outside its format {form}"
            )
    result = replace(design, net=net, formats=formats)
    before, after = (Trial(d.net).passes(d.datapath, d.budget).mean() for d in (design, result))
    if after < 0.8 * before:
        raise InputError(
            f"the model does not fit: in the design's formats it keeps the error budget on {after:.0%} of the "
            f"stress stimulus, where the design's own model keeps it on {before:.0%}"
        )
    return result


def _clips(design: Design, name: str) -> bool:
    """Whether a parameter's format was chosen to saturate even the design's own values."""
    form, values = design.datapath.formats[name], design.net.parameters[name].values
    steps = form.rounded(values[np.isfinite(values)])
    return bool(((steps < form.low) | (steps > form.high)).any())


def _difference(old: Unit, new: Unit) -> str:
    """How two units differ in anything that is built into hardware."""
    if type(old) is not type(new):
        return f"would have to be a {type(new).__name__}"
    for mine, theirs in zip(old.signals, new.signals, strict=True):
        if mine != theirs:
            sizes = [
                f"{s.size} of kind {s.kind.value}" + (f" ({s.levels} levels)" if s.levels else "")
                for s in (mine, theirs)
            ]
            return f"has {sizes[0]}, and the model needs {sizes[1]}"
    for name in [] if isinstance(old, Input) else [f.name for f in fields(old) if f.name != "resolution"]:
        a, b = getattr(old, name), getattr(new, name)
        if isinstance(a, Wire) and isinstance(b, Wire):
            same = a.taps() == b.taps()
        elif isinstance(a, Parameter) and isinstance(b, Parameter):
            same = a.values.shape == b.values.shape and (a.learned or np.array_equal(a.values, b.values))
            same = same and a.learned == b.learned
        else:
            same = np.array_equal(a, b)
        if not same:
            return "is wired differently in the model, whose transitions or weights exist in other places"
    return ""
