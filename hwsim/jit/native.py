"""From LLVM IR to machine code that Python can call, by way of a cache on disk."""

from __future__ import annotations

import ctypes
import functools
import itertools

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import DTypeLike

from hwsim import progress
from hwsim.cache import cached
from hwsim.errors import InputError

ISAS = ("avx512", "avx2", "portable", "scalar")
DRAFT = "draft"  # in place of one: scalar code that is not optimised, and compiles twenty times sooner

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

_serial = itertools.count()
_LEVEL_3 = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_X86 = {
    "avx512": ("x86-64-v4", (*_LEVEL_3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")),
    "avx2": ("x86-64-v3", _LEVEL_3),
}


@functools.cache
def available_isas() -> tuple[str, ...]:
    """The paths that this processor can run, best first."""
    features = llvm.get_host_cpu_features() if llvm.get_process_triple().startswith("x86_64") else {}
    return tuple(isa for isa in ISAS if isa not in _X86 or all(features.get(name) for name in _X86[isa][1]))


def pick_isa(isa: str | None) -> str:
    if isa is None:
        return available_isas()[0]
    if isa not in available_isas():
        problem = "this processor lacks" if isa in ISAS else "there is no instruction set"
        raise InputError(f"{problem} {isa!r}; choose from {', '.join(available_isas())}")
    return isa


def aligned(size: int, dtype: DTypeLike = np.uint8) -> np.ndarray:
    """Zeros that start on a cache line."""
    spare = np.zeros(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // spare.itemsize :][:size]


def target_machine(triple: str, cpu: str, optimised: bool = True) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, opt=2 * optimised, reloc="pic", codemodel="small", jit=True)


def object_code(ir: str, machine: llvm.TargetMachine, optimised: bool = True) -> bytes:
    """Compile with only the passes that pay: the graph has been simplified already."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    if optimised:
        passes.add_always_inliner_pass()
        passes.add_instruction_combine_pass()
    # Left to the garbage collector, as after Ctrl-C, the context might go before its module, which would crash.
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return machine.emit_object(module)


# JITLink keeps code beside its constants, and reports a fault where MCJIT would end the process.
_linker = llvm.create_lljit_compiler(use_jit_link=True)


class Code:
    """Loaded machine code. `run(work, job)` releases the GIL while it works; other code calls its `address`."""

    def __init__(self, ir: str, isa: str) -> None:
        optimised = isa != DRAFT
        if isa in ("scalar", DRAFT) and "avx2" in available_isas():
            isa = "avx2"  # for its shifts and bit counts
        triple, cpu = llvm.get_process_triple(), _X86[isa][0] if isa in _X86 else ""

        def compiled() -> bytes:
            with progress.task("Compiling the design"):
                return object_code(ir, target_machine(triple, cpu, optimised), optimised)

        self.__setstate__(
            cached("batchsim", [str((llvm.llvm_version_info, optimised)), triple, cpu, ir], compiled)
        )

    def __getstate__(self) -> bytes:
        return self._object

    def __setstate__(self, code: bytes) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol("run")
        self._object, self._library = code, builder.link(_linker, f"design{next(_serial)}")
        self.size = len(code)
        self.address: int = self._library["run"]
        self.run = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)(self.address)
