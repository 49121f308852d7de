"""The `behavioral` back end: the same cells and the same mismatch, run on fitted models and not in ngspice."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from hwsim.errors import InputError
from hwsim.netlist import Batch, Trace
from hwsim.spice.behavioral.calibration import fitted
from hwsim.spice.behavioral.chips import Chips
from hwsim.spice.cells.behavior import Fit
from hwsim.spice.model import AnalogModel

LEAST_STEP_SECONDS = 0.005  # on the usual bias


class Behavioral(AnalogModel):
    """Each frame's settled voltages. The models are fitted to ngspice, once for each process."""

    @cached_property
    def fit(self) -> Fit:
        if self.options.cells:
            raise InputError("your own cells have no behavioral model; run them on the back end spice")
        if self.options.leak_siemens:
            raise InputError("the behavioral models have no leaks; the back end spice has")
        seconds, bias = self.timing.step_seconds, self.options.bias
        if seconds * bias < LEAST_STEP_SECONDS * (1 - 1e-9):
            raise InputError(
                f"the cells do not settle in {seconds:g} s on a bias of {bias:g}, and the behavioral models assume "
                f"that they do; give a bias of {LEAST_STEP_SECONDS / seconds:.3g} or more, or use the back end spice"
            )
        return fitted(self.schematic.process, self.options, seconds, self.flat.warmth)

    @cached_property
    def _chip(self) -> Chips:
        noise_seed = (self.options.seed or 0) if self.options.noise else None
        return Chips(self.net, self.fit, self.flat, self.flat.draw([self.options.seed]), noise_seed)

    def stated(self, *, mismatch: bool, noise: bool) -> dict[str, Any]:
        facts = super().stated(mismatch=mismatch, noise=noise)
        return facts | {"ideal": [*facts["ideal"], "settling (complete in every frame)"]}

    def trace(self, batch: Batch, signals: Sequence[str]) -> Trace:
        """The named signals at the end of every frame. An index that nothing reads is not formed."""
        return self._traced(batch, self._chip.run(batch, signals)[0], self.facts)
