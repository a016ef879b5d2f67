"""numba-dpex, used as a compiler alone. Every shim that it needs is here.

It was last released in 2024, and patches dpnp and Numba when imported, so only the compiler process may import this.
"""

from __future__ import annotations

import glob
import sys
import types
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import dpctl
import dpnp
import dpnp.tensor
from dpcpp_llvm_spirv import get_llvm_spirv_path
from numba.core import compiler_machinery, ssa
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.target_extension import target_override

from ..lang.functions import FrontEnd
from . import tools
from .spirv_words import without_repeated_decorations


def _import_numba_dpex() -> None:
    sys.modules["dpctl.tensor"] = dpctl.tensor = dpnp.tensor  # moved in dpnp 0.20
    dpnp.erf = lambda x: x  # moved too; no kernel calls it
    # Its launcher links against the SYCL runtime of 2024. We launch through dpctl instead.
    launcher = types.ModuleType("numba_dpex.core.runtime._dpexrt_python")
    vars(launcher)["c_helpers"] = {}
    sys.modules[launcher.__name__] = launcher
    Dispatcher._get_dispatcher_for_current_target = lambda self: self  # removed in Numba 0.60
    find = glob.glob  # dpctl's library has lost its version suffix
    with mock.patch("glob.glob", lambda pattern, **kw: find(pattern.replace("Interface.so.0", "Interface.so"), **kw)):
        import numba_dpex  # noqa: F401
    cpu_target.target_context.refresh()  # loads Numba's arithmetic, which the SPIR-V target borrows


_import_numba_dpex()
for _module in compiler_machinery, ssa:
    vars(_module)["pformat"] = lambda _: ""  # Numba 0.60 formats these messages even when nobody listens

from numba_dpex.core.pipelines.kernel_compiler import KernelCompiler  # noqa: E402
from numba_dpex.kernel_api_impl.spirv import codegen, target  # noqa: E402


class _WithoutLibrary:
    """Leaves out its dpnp functions: no kernel uses them, and typing a `+` against them needs a device."""

    def load_additional_registries(self) -> None:
        pass


class _TypingContext(_WithoutLibrary, target.SPIRVTypingContext):
    pass


class _TargetContext(_WithoutLibrary, target.SPIRVTargetContext):
    pass


TRIPLE, machine_for_passes = "spir64-unknown-unknown", None
DATA_LAYOUT = codegen.SPIR_DATA_LAYOUT[64] + "-n8:16:32:64"  # or LLVM narrows integers to widths that SPIR-V lacks
_context = _TargetContext(_TypingContext())
front_end = FrontEnd(_context.typing_context, _context, KernelCompiler)


def as_current_target() -> AbstractContextManager[None]:
    return target_override(target.SPIRV_TARGET_NAME)


# A CPU kernel's selects of whole vectors need SPIR-V 1.4. Older GPU drivers stop at 1.2.
_CPU_FLAGS = ["--spirv-allow-unknown-intrinsics=llvm.prefetch,llvm.masked.load,llvm.x86.sse.sfence"]
_GPU_FLAGS = [
    "--spirv-max-version=1.2",
    # LLVM can turn a permutation of a lane's bits into the reversal of an integer.
    "--spirv-ext=+SPV_INTEL_subgroups,+SPV_KHR_bit_instructions",
]


def translate(module: Any, for_one_item: bool) -> bytes:
    """An LLVM module as SPIR-V."""
    # numba-dpex would run its translator on temporary files, which a full disk cannot hold.
    command = [get_llvm_spirv_path(), *(_CPU_FLAGS if for_one_item else _GPU_FLAGS), "-o", "-", "-"]
    # The translator decorates a value twice if a phi names it first, which is invalid.
    return without_repeated_decorations(tools.piped(command, module.as_bitcode()))
