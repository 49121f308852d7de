"""Netlists: the one description of a network that every back end implements."""

from hwsim.netlist.batch import Batch, Trace, bind, gather
from hwsim.netlist.builder import Builder
from hwsim.netlist.compose import compose
from hwsim.netlist.graph import Decision, Netlist, Stage, Traceback
from hwsim.netlist.passes import prune
from hwsim.netlist.tidying import tidy
from hwsim.netlist.units import (
    Activation,
    Delay,
    Filter,
    Input,
    LogSum,
    Lookup,
    Max,
    Normalize,
    Parameter,
    Product,
    Sum,
    Total,
    Unit,
)
from hwsim.netlist.wire import Kind, Signal, Wire, interleave, join

__all__ = [
    "Activation",
    "Batch",
    "Builder",
    "Decision",
    "Delay",
    "Filter",
    "Input",
    "Kind",
    "LogSum",
    "Lookup",
    "Max",
    "Netlist",
    "Normalize",
    "Parameter",
    "Product",
    "Signal",
    "Stage",
    "Sum",
    "Total",
    "Trace",
    "Traceback",
    "Unit",
    "Wire",
    "bind",
    "compose",
    "gather",
    "interleave",
    "join",
    "prune",
    "tidy",
]
