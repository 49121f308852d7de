"""The cells: MOS transistors in weak inversion, capacitors and resistors.

A probability is a current, and travels as the gate voltage of the mirror that carries it, so any number
of readers can copy it. That voltage is its logarithm. Scores and signed reals are voltages too, and one
amplifier, one adder and one delay therefore serve every kind of signal.

Each step has two phases. In the first, every signal is at its rest, which stands for a score or a real of 0,
or for a probability of 1, and every adder is zeroed. In the second, signals move away from rest, and only
that movement counts.
"""

from hwsim.spice.cells.adder import Adder, Delay
from hwsim.spice.cells.amplifiers import Maximum, SoftMaximum
from hwsim.spice.cells.cell import Cell
from hwsim.spice.cells.integrator import Divider, Integrator
from hwsim.spice.cells.references import Bias, Ladder, UnitDiode
from hwsim.spice.cells.switches import Gate, Hold, Nor, Selector
from hwsim.spice.cells.translinear import Collector, Diode, Gilbert, Load, Splitter

__all__ = [
    "Adder",
    "Bias",
    "Cell",
    "Collector",
    "Delay",
    "Diode",
    "Divider",
    "Gate",
    "Gilbert",
    "Hold",
    "Integrator",
    "Ladder",
    "Load",
    "Maximum",
    "Nor",
    "Selector",
    "SoftMaximum",
    "Splitter",
    "UnitDiode",
]
