"""Naming the bits that a module leaves unread, such as padding, carries out, and what rounding drops."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict

_MODULE = re.compile(r"^module (\w+) ?\(.*?^endmodule", re.MULTILINE | re.DOTALL)
_DECLARED = re.compile(
    r"^  (input|output|wire|reg) (?:signed )?(?:\[(\d+):0\] )?(\w+|\\\S+ ).*\n", re.MULTILINE
)
_INSTANCE = re.compile(r"^  (\w+) \S+ +\(\n.*?^  \);", re.MULTILINE | re.DOTALL)
_WRITTEN = re.compile(r"^ *(?:assign [^=]*=|[^=\n]*? <=)", re.MULTILINE)
_READ = re.compile(r"(?<![\w'.$])([A-Za-z_]\w*|\\\S+ )(?:\[(\d+)(?::(\d+))?\])?")


def with_sinks(verilog: str) -> str:
    """Yosys's Verilog, with each module's unread bits gathered in a wire whose name tells a linter that this is meant.

    Synthesis removes that wire. Unlike a waiver, it hides no bit that a later edit leaves unread.
    """
    outputs = {
        module[1]: {name for kind, _, name in _DECLARED.findall(module[0]) if kind == "output"}
        for module in _MODULE.finditer(verilog)
    }

    def inputs_of(instance: re.Match[str]) -> str:
        given = re.findall(r"^    \.(\w+|\\\S+ )\((.*)\)", instance[0], re.MULTILINE)
        driven = outputs.get(instance[1]) or {
            port for port, _ in given if re.fullmatch(r"read\d+_data", port)
        }
        return " ".join(value for port, value in given if port not in driven) + ";"

    def sunk(module: re.Match[str]) -> str:
        body = _DECLARED.sub("", module[0].partition(";")[2])
        read: dict[str, int] = defaultdict(int)
        for name, high, low in _READ.findall(_WRITTEN.sub("", _INSTANCE.sub(inputs_of, body))):
            read[name] |= (2 << int(high)) - (1 << int(low or high)) if high else -1
        unread = []
        for name, high in {name: int(high or 0) for _, high, name in _DECLARED.findall(module[0])}.items():
            bits = "" if name in outputs[module[1]] else f"{~read[name] % (2 << high):0{high + 1}b}"
            for run in re.finditer("1+", bits):
                unread.append(
                    name if len(run[0]) > high else f"{name}[{high - run.start()}:{high + 1 - run.end()}]"
                )
        if not unread:
            return module[0]
        sink = textwrap.wrap(
            f"wire unused__bits = &{{1'b0, {', '.join(unread)}}};", 110, break_long_words=False
        )
        return module[0].removesuffix("endmodule") + "  " + "\n    ".join(sink) + "\nendmodule"

    return _MODULE.sub(sunk, verilog)
