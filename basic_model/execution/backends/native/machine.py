"""All that calls LLVM: what the processor has, turning text into machine code, and loading that."""

import ctypes
import itertools
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

ENTRY = "run"

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_library_numbers = itertools.count()


class Processor(NamedTuple):
    """A processor in LLVM's terms, such as `x86_64-unknown-linux-gnu`, `haswell` and `+avx2,+fma`."""

    triple: str
    name: str
    features: str

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_supported(self) -> bool:
        return self.is_arm or self.triple.startswith("x86_64")

    @property
    def vector_bytes(self) -> int:
        if self._has("avx512vl"):
            return 64
        return 32 if self._has("avx2") else 16

    @property
    def registers(self) -> int:
        """Its number of vector registers."""
        return 32 if self.is_arm or self._has("avx512vl") else 16

    def _has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


@cache
def host() -> Processor:
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def machine_code(text: str, processor: Processor) -> bytes:
    """An object file for LLVM's text. Only the optimisers of code generation run, which keeps compiling short."""
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = processor.triple
        module.verify()
        return _target_machine(processor).emit_object(module)


class Library:
    """Machine code in this process. `run` may be called for as long as this object lives."""

    def __init__(self, code: bytes) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(ENTRY)
        self._tracker = builder.link(_linker(), f"routine{next(_library_numbers)}")
        self.run = _SIGNATURE(self._tracker[ENTRY])


@cache
def _target_machine(processor: Processor) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.features, opt=2, reloc="pic", codemodel="small")


@cache
def _linker() -> llvm.LLJIT:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True)
