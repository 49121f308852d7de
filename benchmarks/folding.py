"""The table of docs/folding.md: what three folded designs store, counted in their RTL. Needs $HWSIM_DATA."""

from amaranth.hdl import Fragment, _nir
from amaranth.hdl._ir import build_netlist
from places import DATA

import hwsim
from hwsim.design import as_design


def stored(top):
    """The bits of writable memory, with a copy for each read port, and the flip-flops."""
    ports = [getattr(top, name) for name in top.signature.members]
    cells = build_netlist(Fragment.get(top, None), ports=ports).cells
    written = {cell.memory for cell in cells if isinstance(cell, _nir.SyncWritePort)}
    read = [cell.memory for cell in cells if isinstance(cell, _nir.SyncReadPort | _nir.AsyncReadPort)]
    ram = sum(cells[memory].width * cells[memory].depth for memory in read if memory in written)
    return ram, sum(len(cell.data) for cell in cells if isinstance(cell, _nir.FlipFlop))


def main():
    sources = {
        "Vowel predictor, 16 states": lambda: hwsim.load(DATA / "vowels" / "one.json"),
        "Digits, 10 × 15 Gaussian states": lambda: hwsim.load(DATA / "digits" / "gaussian-10x15.json"),
        "Digits, time-delay net": lambda: hwsim.train(DATA / "fsdd" / "train", kind="time-delay"),
    }
    print("| Design | RAM bits | Flip-flops | Clocks a frame |\n" + "| --- " * 4 + "|")
    for name, source in sources.items():
        top = as_design(source(), fold=True).top()
        ram, flip_flops = stored(top)
        print(f"| {name} | {ram:,} | {flip_flops:,} | {top.timing.pace:,} |", flush=True)


if __name__ == "__main__":
    main()
