"""The cells: MOS transistors in weak inversion, and capacitors.

A probability is a current, and travels as the gate voltage of the mirror that carries it, so any number
of readers can copy it. That voltage is its logarithm. Scores and signed reals are voltages too, and one
amplifier, one adder and one hold cell therefore serve every kind of signal.

Each cell adds its devices to a `Parts`. Its inner nodes are named after its output.
"""

from hwsim.spice.cells.amplifiers import Adder, Bias, Maximum, SoftMaximum
from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.integrator import Integrator
from hwsim.spice.cells.switches import Hold, Nor, Selector
from hwsim.spice.cells.translinear import Collector, Diode, Gilbert, Load, Splitter

__all__ = [
    "Adder",
    "Bias",
    "Cell",
    "Collector",
    "Diode",
    "Gilbert",
    "Hold",
    "Integrator",
    "Load",
    "Maximum",
    "Nor",
    "Selector",
    "SoftMaximum",
    "Splitter",
]
