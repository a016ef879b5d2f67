"""Compiles the host's generic kernels into the package that it is run from. `wheel_build.py` runs it."""

from __future__ import annotations

import time
from contextlib import suppress

from batchgemm_kernels.compiler import cache
from batchgemm_kernels.compiler.client import compile_ahead
from batchgemm_kernels.compiler.lowered import entry_of
from batchgemm_kernels.compiler.process import LOWERING

from ..runtime import host
from .precompile import BLAS_TYPES, fused_parts, needed_kernels

_TIME_LIMIT = 150  # seconds, after which a slow machine leaves the rest to their first calls


def main() -> None:
    device, deadline = host.context().device, time.monotonic() + _TIME_LIMIT
    families = [[(spec, device.target) for spec in family] for family in needed_kernels(device, BLAS_TYPES)]
    families = [[(spec, LOWERING)] for spec in fused_parts(device, BLAS_TYPES)] + families

    def check_time() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    with suppress(TimeoutError):
        compile_ahead(families, check_time)
    for family in families:
        # With its lowering, a specialised kernel is compiled without Numba.
        for spec, target in *family, entry_of(family[0][0], "thin"):
            if binary := cache.find(spec, target):
                cache.build_in(spec, target, binary)


if __name__ == "__main__":
    main()
