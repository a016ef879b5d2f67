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
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.target_extension import target_override

from ..lang.functions import FrontEnd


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

from numba_dpex.core.descriptor import dpex_kernel_target  # noqa: E402
from numba_dpex.core.pipelines.kernel_compiler import KernelCompiler  # noqa: E402
from numba_dpex.kernel_api_impl.spirv import spirv_generator  # noqa: E402
from numba_dpex.kernel_api_impl.spirv.target import LLVM_SPIRV_ARGS, SPIRV_TARGET_NAME  # noqa: E402

_context = dpex_kernel_target.target_context


def _install_new_definitions() -> None:
    for registry in list(_context._registries):
        _context.install_registry(registry)


# Its own version adds its whole library again on every refresh, which slows each later look-up.
_context.refresh()
_context.load_additional_registries = _install_new_definitions

front_end = FrontEnd(dpex_kernel_target.typing_context, _context, KernelCompiler)


def as_current_target() -> AbstractContextManager[None]:
    return target_override(SPIRV_TARGET_NAME)


def translate(module: Any, flags: list[str]) -> bytes:
    """An LLVM module as SPIR-V."""
    _context.extra_compile_options[LLVM_SPIRV_ARGS] = flags
    return bytes(spirv_generator.llvm_to_spirv(_context, module, module.as_bitcode()))
