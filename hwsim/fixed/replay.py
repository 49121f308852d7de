"""The integer model for a search: the same data through datapaths that differ in a few formats."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from hwsim.fixed.datapath import Datapath
from hwsim.netlist import Batch, Kind, Netlist, Unit
from hwsim.netlist.batch import Array, rows_per_sequence
from hwsim.netlist.graph import Stage
from hwsim.netlist.wire import Ints

LEAST_KEPT_BYTES, MOST_KEPT_BYTES = 2**25, 2**28
KEPT_RUNS = 3  # between those limits; older versions of a signal seldom repay the memory
WORTH_KEEPING = 8  # terms that a value must spare, to pay for being written out and read back


class Replay:
    """Runs only the units that a datapath does not share with earlier ones, from signals kept at their edge.

    A stage's results follow from its formats and the stages that it reads, so those are its key.
    """

    def __init__(self, batch: Batch) -> None:
        self.batch, self._room = batch, LEAST_KEPT_BYTES
        self._keys: dict[Hashable, int] = {}
        self._overflowed: dict[int, bool] = {}
        self._kept: OrderedDict[tuple[int, str], Ints] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Replay, (self.batch,)

    def run(self, datapath: Datapath, signals: Sequence[str]) -> tuple[dict[str, Array], bool]:
        """The named signals on float's scale, and whether any unit overflowed or any input was clipped."""
        from hwsim.fixed.runner import Runner

        net, batch = datapath.net, self.batch
        with self._lock:
            keys = self._stage_keys(datapath)
            stages, given = self._remaining(net, keys, signals)
        units = [unit for stage in stages for unit in stage.units]
        values = {name: datapath.decode(name, given[name]) for name in signals if name in given}
        if units:
            fresh = replace(batch, inputs={u.name: batch.inputs[u.name] for u in net.inputs if u in units})
            keep = self._worth_keeping(net, stages)
            wanted = [name for name in dict.fromkeys([*signals, *keep]) if name not in given]
            decoded = {
                name for name in wanted if name not in keep and net.signals[name].kind is not Kind.INDEX
            }
            run = Runner(datapath, units, wanted, decoded, one_of_many=True).run(
                batch, given | datapath.encode(fresh)
            )
            for name in set(signals) - set(given):
                values[name] = (
                    run.values[name] if name in decoded else datapath.decode(name, run.values[name])
                )
            over = {name for name, count in datapath.clipped(fresh).items() if count.any()}
            over |= {name for name, (overflows, _) in run.saturations.items() if overflows}
            with self._lock:
                for stage in stages:
                    self._overflowed[keys[stage.units[0]]] = any(unit.name in over for unit in stage.units)
                self._kept.update({(keys[net.drivers[name]], name): run.values[name] for name in keep})
                self._room = max(self._room, KEPT_RUNS * sum(run.values[name].nbytes for name in keep))
                while sum(x.nbytes for x in self._kept.values()) > min(self._room, MOST_KEPT_BYTES):
                    self._kept.popitem(last=False)
        return values, any(self._overflowed[key] for key in keys.values())

    def _stage_keys(self, datapath: Datapath) -> dict[Unit, int]:
        keys: dict[Unit, int] = {}
        for stage in datapath.net.stages:
            read = tuple(keys.get(source) for unit in stage.units for source in datapath.net.reads(unit))
            key = self._keys.setdefault((stage.units, datapath.formats_of(stage), read), len(self._keys))
            keys |= dict.fromkeys(stage.units, key)
        return keys

    def _remaining(
        self, net: Netlist, keys: dict[Unit, int], signals: Sequence[str]
    ) -> tuple[list[Stage], dict[str, Ints]]:
        """The stages to run, and the kept signals that they, or the caller, need."""
        needed, stages, given = set(signals), [], {}
        for stage in reversed(net.stages):
            key = keys[stage.units[0]]
            own = [signal.name for unit in stage.units for signal in unit.signals if signal.name in needed]
            if key in self._overflowed and all((key, name) in self._kept for name in own):
                for name in own:
                    given[name] = self._kept[key, name]
                    self._kept.move_to_end((key, name))
            else:
                stages.append(stage)
                needed.update(name for unit in stage.units for x in unit.wires.values() for name in x.sources)
        return stages[::-1], given

    def _worth_keeping(self, net: Netlist, stages: Sequence[Stage]) -> list[str]:
        """The signals that later stages read, and that took enough work since the last ones kept."""
        stage_of = {unit: stage for stage in stages for unit in stage.units}
        leaving = {
            name
            for unit, stage in stage_of.items()
            for wire in unit.wires.values()
            for name in wire.sources
            if stage_of.get(net.drivers[name]) is not stage
        }
        behind: dict[str, set[Unit]] = {}  # the units to run again for a signal that is not kept
        keep = []
        for stage in stages:
            read = (name for unit in stage.units for wire in unit.wires.values() for name in wire.sources)
            units = set(stage.units).union(*(behind.get(name, ()) for name in read))
            terms = sum(unit.terms / unit.signals[0].period for unit in units)
            own = [signal for unit in stage.units for signal in unit.signals if signal.name in leaving]
            size = sum(signal.size for signal in own)
            small = (
                8 * size * rows_per_sequence(self.batch.lengths, stage.period).sum() <= MOST_KEPT_BYTES / 4
            )
            is_input = not stage.units[0].wires and stage.units[0].signals[0].kind is not Kind.INDEX
            if small and (is_input or terms >= WORTH_KEEPING * size / stage.period):
                keep += [signal.name for signal in own]
            else:
                behind |= {signal.name: units for signal in own}
        return keep
