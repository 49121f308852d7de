"""The exported component: a datapath between two AXI4-Stream ports."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from amaranth.hdl import Fragment, Signal
from amaranth.lib.wiring import Component, In, Out

from hwsim.fixed.datapath import Datapath
from hwsim.rtl.architecture import PARALLEL, Architecture
from hwsim.rtl.arithmetic.logic import Logic
from hwsim.rtl.folded.core import Folded
from hwsim.rtl.limits import check_size
from hwsim.rtl.parallel import Parallel
from hwsim.rtl.stream import StreamLayout
from hwsim.rtl.weights import Weights, WritePort, register_map


class Top(Component):
    """One beat is one frame, `tlast` ends a sequence, and the next may follow at once.

    A reloadable design also has `cfg_write`, `cfg_address` and `cfg_data`.
    `layout` says where the fields of `tdata` lie, `timing` how many clocks they take, and `probes`
    where each signal can be watched. `row_valid` marks every row on `m_axis_tdata`, also those that a
    detector does not emit.
    """

    def __init__(self, datapath: Datapath, architecture: Architecture = PARALLEL) -> None:
        self._MustUse__silence = True  # asking only for the layout or the timing is a use, as is a refusal
        check_size(datapath.net, architecture)
        self.datapath, self.architecture, self.layout = datapath, architecture, StreamLayout.of(datapath)
        self.regions = register_map(datapath)
        members = {
            "s_axis_tdata": In(self.layout.input_bits),
            "s_axis_tvalid": In(1),
            "s_axis_tready": Out(1),
            "s_axis_tlast": In(1),
            "m_axis_tdata": Out(self.layout.output_bits),
            "m_axis_tvalid": Out(1),
            "m_axis_tready": In(1),
            "m_axis_tlast": Out(1),
        }
        if regions := self.regions.values():
            members["cfg_write"] = In(1)
            members["cfg_address"] = In(range(max(2, *(region.base + region.words for region in regions))))
            members["cfg_data"] = In(max(region.format.bits for region in regions))
        super().__init__(members)

        logic, port = Logic(), None
        if regions:
            ports = self.cfg_write, self.cfg_address, self.cfg_data
            held = [Signal.like(signal, name=f"{signal.name}_q") for signal in ports]
            logic.m.d.sync += [register.eq(signal) for register, signal in zip(held, ports, strict=True)]
            port = WritePort(*held)
        rows = self._rows(logic)
        self.row_valid = rows.m_axis_tvalid
        parts = rows, self.layout, logic, Weights(datapath, port)
        core = Folded(*parts, architecture) if architecture.folded else Parallel(*parts)
        self.probes, self.timing = core.probes, core.timing
        self._fragment = Fragment.get(logic.m, None)

    def _rows(self, logic: Logic) -> Any:
        """The ports as the core sees them. A detector's rows leave only if they are flagged, or end a sequence."""
        decision = self.datapath.net.decision
        if not (decision and decision.when):
            return self
        flag = next(field for field in self.layout.outputs if field.name == decision.when)
        wanted = logic.net(self.m_axis_tdata[flag.offset] | self.m_axis_tlast, "wanted")
        valid, ready = Signal(name="row_valid"), logic.net(self.m_axis_tready | ~wanted, "row_ready")
        logic.m.d.comb += self.m_axis_tvalid.eq(valid & wanted)
        ports = {name: getattr(self, name) for name in self.signature.members}
        return SimpleNamespace(**ports | {"m_axis_tvalid": valid, "m_axis_tready": ready})

    def elaborate(self, platform: object) -> Fragment:
        return self._fragment
