"""The reference of the Python interface, as Markdown, from its signatures and docstrings."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from typing import Any

import hwsim
from hwsim.batchsim import BatchSimulator
from hwsim.netlist import Builder

INTRO = """# Python reference

Every public call, with its parameters, result and errors. [Using Python](python.md) shows them at work.
`make generated` writes this page from the docstrings, which `help` also shows.
"""


def page() -> str:
    names = [name for name in dir(hwsim) if not inspect.ismodule(getattr(hwsim, name))]
    groups = {
        "Calls": [(f"hwsim.{name}", getattr(hwsim, name)) for name in names if name.islower()],
        "Classes": [(f"hwsim.{name}", getattr(hwsim, name)) for name in names if not name.islower()],
        "Networks": [(f"hwsim.networks.{net.__name__}", net) for net in hwsim.networks.NETWORKS.values()],
        "Wiring a netlist": list(_with_methods("hwsim.netlist", Builder)),
        "Simulating any Amaranth design": list(_with_methods("hwsim.batchsim", BatchSimulator)),
    }
    parts = [INTRO, hwsim.__doc__.partition("\n\n")[2]]
    for title, items in groups.items():
        parts += [f"## {title}\n", *(_entry(name, item) for name, item in items)]
    return "\n".join(parts)


def _with_methods(package: str, owner: type) -> Iterator[tuple[str, Any]]:
    yield f"{package}.{owner.__name__}", owner
    for name, method in vars(owner).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            yield f"{owner.__name__}.{name}", method


def _entry(name: str, item: Any) -> str:
    is_error = inspect.isclass(item) and issubclass(item, Exception)
    call = "" if is_error else f"`{name.rpartition('.')[2]}{_parameters(item)}`\n\n"
    return f"### {name}\n\n{call}{_markdown(inspect.getdoc(item) or '')}\n"


def _parameters(item: Any) -> str:
    """Without types, and with an ellipsis for a default that is no plain value."""
    listed = [p for p in inspect.signature(item).parameters.values() if p.name != "self"]
    bare = [
        p.replace(annotation=p.empty, default=p.default if p.default is p.empty or _plain(p.default) else ...)
        for p in listed
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def _plain(value: Any) -> bool:
    return isinstance(value, str | int | float | tuple | None)


def _markdown(doc: str) -> str:
    """Sections such as `Args:` get a bold title, and each of their entries is an item of a list."""
    doc = re.sub(r"\n {8}(?=\S)", " ", doc)
    doc = re.sub(r"^ {4}([\w, ]+): ", r"- `\1`: ", doc, flags=re.MULTILINE)
    doc = re.sub(r"^ {4}", "", doc, flags=re.MULTILINE)
    return re.sub(r"^(Args|Returns|Raises):$", r"**\1**\n", doc, flags=re.MULTILINE)
