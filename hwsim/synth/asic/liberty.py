"""Reading a Liberty file: which of its cells to use, and what each costs."""

from __future__ import annotations

import gzip
import io
import math
import os
import re
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from hwsim.errors import InputError, ToolError
from hwsim.netlist.batch import Array
from hwsim.synth.asic.functions import Truth, evaluate, variables
from hwsim.synth.asic.library import BUFFER, FANOUT, INVERTER, NAND, Arc, Cell, Library, Power, Tables

MOST_BYTES = 1 << 30
MOST_INPUTS = 6
_NOT_FOR_LOGIC = (
    "dont_use",
    "pad_cell",
    "is_macro_cell",
    "is_level_shifter",
    "is_isolation_cell",
    "always_on",
)
_NOT_PLAIN = ("latch", "latch_bank", "ff_bank", "bus", "bundle", "test_cell", "retention_cell")
_PREFIXES = {"": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
# The axis of `Tables` that each variable lies along. For a setup time, the second is the clock's slew.
_AXES = {
    "input_net_transition": 0,
    "input_transition_time": 0,
    "constrained_pin_transition": 0,
    "total_output_net_capacitance": 1,
    "related_pin_transition": 1,
}


def read_liberty(path: str | os.PathLike[str]) -> Library:
    """The cells that mapping needs, from a file that may be gzipped. `InputError` says what is wrong with it."""
    try:
        from libparse import LibertyParser
    except ImportError as error:
        raise ToolError(
            "reading Liberty needs libparse; run `pip install '.[synth]'` in hwsim's folder"
        ) from error
    with tempfile.TemporaryFile() as file:
        text = _text(Path(path))
        # The parser would look for the end of a cut string for ever. This ends one, and is otherwise a comment.
        file.write(text + b'\n/*"*/\n')
        file.seek(0)
        try:
            parser = LibertyParser(file)
        except RuntimeError as error:
            cause = " ".join(str(error).replace(" in liberty file", "").split())
            if (line := re.search(r"line (\d+)", cause)) and int(line[1]) > text.count(b"\n") + 1:
                cause = "It is cut short, or a quote or a bracket is never closed."
            raise InputError(f"{path} is damaged. {cause[:200]}") from error
    try:
        return _Reader(_Group(parser.ast)).library()
    except ValueError as error:
        raise InputError(f"cannot use {path}: {error}") from error


def _text(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            zipped = file.peek(2)[:2] == b"\x1f\x8b"
            content = (gzip.GzipFile(fileobj=file) if zipped else file).read(MOST_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged: it cannot be unzipped ({error})") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > MOST_BYTES:
        raise InputError(f"{path} holds over {MOST_BYTES >> 30} GB; give the library without its CCS tables")
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    content = io.TextIOWrapper(io.BytesIO(content), encoding, "replace").read().encode("ascii", "replace")
    # On a file that has no first group, the parser would end this process.
    if not re.match(rb"(?:\s|/\*.*?\*/|//[^\n]*)*+library\s*\(", content, re.DOTALL):
        raise InputError(f"{path} is not a Liberty file: it does not start with a library")
    return content


class _Group:
    """A statement of the file, with those inside it by name."""

    def __init__(self, node: Any) -> None:
        self.names = [name.strip('"') for name in node.args]
        self.value = node.value.strip('"').strip()
        self._inside = defaultdict(list)
        for child in node.children:
            self._inside[child.id].append(child)

    def __contains__(self, name: str) -> bool:
        return name in self._inside

    def all(self, name: str) -> list[_Group]:
        return [_Group(node) for node in self._inside.get(name, ())]

    def text(self, name: str, default: str = "") -> str:
        return self.all(name)[0].value if name in self else default

    def number(self, name: str, default: float = 0.0) -> float:
        return float(_numbers(name, [self.text(name)])[0]) if name in self else default

    def listed(self, name: str) -> Array:
        return _numbers(name, [text for group in self.all(name) for text in group.names])


def _numbers(name: str, texts: list[str]) -> Array:
    try:
        found = np.array(re.sub(r"[,\\]", " ", " ".join(texts)).split(), float)
    except ValueError:
        found = np.zeros(0)
    if not len(found) or not np.isfinite(found).all():
        raise ValueError(f"its {name} is {', '.join(texts)[:40]!r}, where it needs numbers")
    return found


@contextmanager
def _inside(cell: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"in the cell {cell}, {error}") from error


def _pins(cell: _Group, direction: str) -> dict[str, _Group]:
    return {name: pin for pin in cell.all("pin") if pin.text("direction") == direction for name in pin.names}


def _meanings(group: _Group, cell: Cell) -> dict[str, Truth]:
    """What each name in a cell's expressions stands for."""
    values = variables(cell.first_output)
    known = {**dict(zip(cell.inputs, values, strict=False)), **cell.outputs}
    for state in (*group.all("ff"), *group.all("latch")):
        held = values[-1 if cell.stores else cell.data]
        known |= zip(state.names, (held, ~held), strict=False)
    return {name: values[cell.data] for name in _pins(group, "internal") if cell.clock is not None} | known


def _described(group: _Group) -> Cell | None:
    """What a cell does, if it is a plain gate, a plain flip-flop or a clock gate, each for the rising edge."""
    inputs, outputs = _pins(group, "input"), _pins(group, "output")
    if (
        any(group.text(flag) == "true" for flag in _NOT_FOR_LOGIC)
        or len(inputs) > MOST_INPUTS
        or not (outputs and group.names and group.number("area") > 0)
        or not all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in (*group.names, *inputs, *outputs))
        or any("three_state" in pin for pin in outputs.values())
    ):
        return None
    cell = Cell(group.names[0], group.number("area"), tuple(inputs), {}, stores="ff" in group)
    if group.text("clock_gating_integrated_cell").startswith("latch_posedge"):
        return _clock_gate(cell, inputs, outputs)
    if any(name in group for name in _NOT_PLAIN) or not all("function" in pin for pin in outputs.values()):
        return None
    if "statetable" in group or (len(outputs) > 1 and not cell.stores):
        return None
    known, rows = _meanings(group, cell), 1 << cell.first_output
    cell = replace(
        cell, outputs={n: evaluate(pin.text("function"), known, rows) for n, pin in outputs.items()}
    )
    if not cell.stores:
        return cell
    ff, values = group.all("ff")[0], [value.tolist() for value in variables(cell.first_output)[:-1]]
    clock, data = (
        evaluate(ff.text(name, "0"), known, rows).tolist() for name in ("clocked_on", "next_state")
    )
    resting = ~evaluate(f"({ff.text('clear', '0')})|({ff.text('preset', '0')})", known, rows)
    if clock not in values or data not in values or not resting.any():
        return None
    cell = replace(cell, clock=values.index(clock), data=values.index(data))
    ties = {n: values[i][resting.argmax()] for i, n in enumerate(inputs) if i not in (cell.clock, cell.data)}
    return replace(cell, ties=ties)


def _clock_gate(cell: Cell, inputs: dict[str, _Group], outputs: dict[str, _Group]) -> Cell | None:
    clock, enable = (
        [i for i, pin in enumerate(inputs.values()) if pin.text(f"clock_gate_{role}_pin") == "true"]
        for role in ("clock", "enable")
    )
    if not len(clock) == len(enable) == len(outputs) == 1:
        return None
    values = variables(len(inputs))
    ties = {name: False for i, name in enumerate(inputs) if i not in clock + enable}
    gated = dict.fromkeys(outputs, values[clock[0]] & values[enable[0]])
    return replace(cell, outputs=gated, clock=clock[0], data=enable[0], ties=ties)


class _Reader:
    def __init__(self, root: _Group) -> None:
        self.root = root
        self.tables: list[tuple[Array, Array, Array]] = []
        self.templates = {
            (kind, name): template
            for kind in ("lu_table_template", "power_lut_template")
            for template in root.all(kind)
            for name in template.names
        }

    def unit(self, name: str, default: str = "") -> float:
        text = self.root.text(name, default) or "".join(n for g in self.root.all(name) for n in g.names)
        if not (found := re.fullmatch(r"(\d+\.?\d*) *([munpf]?)[svwf]", text.lower())):
            raise ValueError(f"the library's {name} is {repr(text) if text else 'missing'}")
        return float(found[1]) * _PREFIXES[found[2]]

    def library(self) -> Library:
        kinds: dict[Any, list[tuple[Cell, _Group]]] = defaultdict(list)
        for group in self.root.all("cell"):
            with _inside(" ".join(group.names)):
                if cell := _described(group):
                    kind = "flip-flop" if cell.stores else "gate" if cell.clock is not None else cell.function
                    kinds[kind].append((cell, group))
        needed = {
            "flip-flop": "D flip-flop for the rising edge",
            NAND: "two-input NAND",
            INVERTER: "inverter",
            BUFFER: "buffer",
        }
        if missing := [words for kind, words in needed.items() if kind not in kinds]:
            raise ValueError(
                f"it has no {' and no '.join(missing)} with an area, and not marked dont_use; "
                "give a library of standard cells, in one file"
            )
        buffers = [self.priced(*pair) for pair in kinds.pop(BUFFER)]
        chosen = {kind: self.priced(*min(pairs, key=_size)) for kind, pairs in kinds.items()}
        tables, load = Tables(self.tables), FANOUT * chosen[NAND].farads[0]

        def effort(cell: Cell) -> float:
            return cell.area * max((float(tables.at(arc.delay, 0, load)) for arc in cell.arcs), default=1)

        chosen[BUFFER] = min(buffers, key=effort)
        volts = self.root.number("nom_voltage")
        for conditions in self.root.all("operating_conditions"):
            if not volts or self.root.text("default_operating_conditions") in conditions.names:
                volts = conditions.number("voltage", volts)
        flip_flop, gate = chosen.pop("flip-flop"), chosen.pop("gate", None)
        name = " ".join(self.root.names)
        return Library(name, chosen, flip_flop, gate, tables, volts * self.unit("voltage_unit", "1V"))

    def priced(self, cell: Cell, group: _Group) -> Cell:
        """The cell with its capacitances, delays, energies and leakage."""
        pins, known = _pins(group, "input") | _pins(group, "output"), _meanings(group, cell)
        grounds = [name for pg in group.all("pg_pin") if "ground" in pg.text("pg_type") for name in pg.names]

        def states(groups: list[_Group]) -> Iterator[tuple[_Group, Truth]]:
            """Each with the states in which it applies. One with no `when` has those that the others leave."""
            groups = [each for each in groups if each.text("related_pg_pin") not in grounds]
            whens = [evaluate(each.text("when", "0"), known, 1 << cell.first_output) for each in groups]
            for each, when in zip(groups, whens, strict=True):
                yield each, when if "when" in each else ~reduce(np.logical_or, whens)

        with _inside(cell.name):
            arcs: list[Arc] = []
            setups, powers = [], []
            for name, pin in cell.pins.items():
                related = defaultdict(list)
                for power in pins[name].all("internal_power"):
                    for source in _sources(cell, power) if name in cell.outputs else [pin]:
                        related[source].append(power)
                for source, groups in related.items():
                    powers += [Power(pin, source, when, self.energies(each)) for each, when in states(groups)]
                for timing in pins[name].all("timing"):
                    arcs += self.arcs(cell, pin, timing)
                    if timing.text("timing_type") == "setup_rising" and pin == cell.data:
                        edges = [e for e in ("rise", "fall") if f"{e}_constraint" in timing]
                        setups += [(e == "rise", self.table(timing, f"{e}_constraint")) for e in edges]
            leakage = np.full(1 << cell.first_output, self.root.number("default_cell_leakage_power"))
            leakage[:] = group.number("cell_leakage_power", leakage[0])
            for each, when in states(group.all("leakage_power")):
                leakage[when] = each.number("value")
            usual = self.root.number("default_input_pin_cap")
            loads = np.array([pins[name].number("capacitance", usual) for name in cell.inputs])
            if (loads < 0).any():
                raise ValueError("a pin's capacitance is negative")
            farads = loads * self.unit("capacitive_load_unit") if loads.any() else loads
            watts = leakage * self.unit("leakage_power_unit") if leakage.any() else leakage
        cell = replace(cell, arcs=tuple(arcs), setups=tuple(setups), powers=tuple(powers))
        return replace(cell, farads=tuple(farads), leakage=watts)

    def arcs(self, cell: Cell, pin: int, timing: _Group) -> Iterator[Arc]:
        kind, sense = timing.text("timing_type", "combinational"), timing.text("timing_sense")
        for edge, rises in (("rise", True), ("fall", False)):
            if f"cell_{edge}" in timing and re.match("rising_edge" if cell.stores else "combinational", kind):
                tables = self.table(timing, f"cell_{edge}"), self.table(timing, f"{edge}_transition")
                causes = {"positive_unate": [rises], "negative_unate": [not rises]}.get(sense, [True, False])
                for source in _sources(cell, timing):
                    yield from (Arc(source, cause, pin, rises, *tables) for cause in causes)

    def energies(self, power: _Group) -> tuple[int, ...]:
        names = ["power"] * 2 if "power" in power else ["rise_power", "fall_power"]
        joules = self.unit("capacitive_load_unit") * self.unit("voltage_unit", "1V") ** 2
        return tuple(self.table(power, name, joules) for name in names if name in power)

    def table(self, owner: _Group, name: str, joules: float = 0) -> int:
        """Keep a table of energies or else of times, and give its number. Of any other variable, the least counts."""
        if name not in owner:
            raise ValueError(f"a table {name} is missing")
        table, seconds = owner.all(name)[0], self.unit("time_unit", "1ns")
        key = "power_lut_template" if joules else "lu_table_template", "".join(table.names)
        if key not in self.templates and key[1] != "scalar":
            raise ValueError(f"the table {name} needs the template {key[1]!r}, which the library lacks")
        template = self.templates.get(key, table)
        meanings = [template.text(f"variable_{i}") for i in (1, 2, 3) if f"variable_{i}" in template]
        indices = [f"index_{i + 1}" for i in range(len(meanings))]
        points = [(table if index in table else template).listed(index) for index in indices]
        values, shape = table.listed("values") * (joules or seconds), [len(axis) for axis in points]
        if values.size != math.prod(shape):
            raise ValueError(f"the table {name} has {values.size} values for {math.prod(shape)} points")
        if any((np.diff(axis) <= 0).any() for axis in points):
            raise ValueError(f"an index of the table {name} does not rise")
        axes = [np.arange(2.0)] * 2
        for meaning, axis in zip(meanings, points, strict=True):
            if meaning in _AXES and len(axis) > 1:
                unit = self.unit("capacitive_load_unit") if "capacitance" in meaning else seconds
                axes[_AXES[meaning]] = axis * unit
        grid = np.indices([len(axis) for axis in axes])
        places = [
            grid[_AXES[meaning]] if meaning in _AXES and len(axis) > 1 else 0 * grid[0]
            for meaning, axis in zip(meanings, points, strict=True)
        ]
        self.tables.append(
            (axes[0], axes[1], np.broadcast_to(values.reshape(shape)[tuple(places)], grid[0].shape))
        )
        return len(self.tables) - 1


def _sources(cell: Cell, group: _Group) -> list[int]:
    """The inputs that a delay or an output's energy is given for."""
    names = group.text("related_pin").split() or cell.inputs
    return [cell.inputs.index(name) for name in names if name in cell.inputs]


def _size(pair: tuple[Cell, _Group]) -> tuple[float, float]:
    cell, group = pair
    with _inside(cell.name):
        return cell.area, sum(pin.number("capacitance") for pin in _pins(group, "input").values())
