"""Tracing a best path, on the host, through the back-pointers that the hardware emits."""

from __future__ import annotations

import numpy as np

from hwsim.netlist.graph import Traceback
from hwsim.netlist.wire import Ints


def trace_states(traceback: Traceback, pointers: Ints, last: Ints, rows: Ints) -> Ints:
    """The path's state in each row, numbered over all models. `rows` has each sequence's length."""
    ends = np.cumsum(rows) - 1
    states = np.empty(rows.sum(), np.int64)
    states[ends] = last.reshape(-1)[ends]
    for back in range(1, rows.max()):
        at = ends[rows > back] - back
        states[at] = traceback.sources[states[at + 1], pointers[at, states[at + 1]]]
    return states
