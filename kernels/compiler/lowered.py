"""Numba's output, from the cache if it is there. Only otherwise is Numba imported."""

from __future__ import annotations

import importlib
import zlib
from contextlib import suppress
from functools import lru_cache

import llvmlite.binding as llvm

from ..abi.spec import KernelSpec
from . import cache

_SEPARATOR = "\0"


def entry_of(spec: KernelSpec, front_end: str) -> tuple[KernelSpec, str]:
    """The spec and the target that a lowering is stored under. LLVM's text differs between its versions."""
    plain = KernelSpec(spec.source, spec.template_args, spec.params_type, is_users=spec.is_users)
    return plain, f"{front_end} for LLVM {llvm.llvm_version_info[0]}"


def lowered(spec: KernelSpec, front_end: str) -> list[str]:
    """The texts of `lowering.lower_with`. `front_end` is "thin" or "dpex"."""
    return zlib.decompress(packed_lowering(*entry_of(spec, front_end), front_end)).decode().split(_SEPARATOR)


@lru_cache(256)
def packed_lowering(spec: KernelSpec, target: str, front_end: str) -> bytes:
    if (stored := cache.find(spec, target)) is not None:
        return stored
    texts = importlib.import_module(f"{__package__}.{front_end}").lower(spec)
    packed = zlib.compress(_SEPARATOR.join(texts).encode(), 1)
    if not spec.is_users:
        with suppress(OSError):
            cache.put(cache.key(spec, target), packed)
    return packed


def compile_kernel(spec: KernelSpec, target: str) -> bytes:
    lowered(spec, "thin")
    return b""
