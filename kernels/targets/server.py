"""The compiler process. It answers each (spec, target) with a binary or an error's text, until its socket closes."""

from __future__ import annotations

import gc
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from ..spec import KernelSpec
from . import cache


def compile_kernel(spec: KernelSpec, target: str) -> bytes:
    if target in ("spirv", "spirv-cpu"):
        from . import spirv

        return spirv.compile_kernel(spec, for_cpu=target == "spirv-cpu")
    from . import ptx

    return ptx.compile_kernel(spec, target)


def _explained(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in ("numba", "llvmlite"):
        return f"{error}. For NVIDIA GPUs, install batchgemm with its [cuda] extra."
    # The frames of Numba's passes say nothing to anyone; its message names the kernel's line.
    return "".join(traceback.format_exception(error, limit=-3))


def serve(connection: Connection) -> None:
    digest = cache.toolchain_digest()
    with suppress(EOFError, ConnectionError):
        while True:
            spec, target = connection.recv()
            answer: bytes | str
            try:
                answer = compile_kernel(spec, target)
            except Exception as error:
                answer = _explained(error)
            connection.send((digest, answer))


if __name__ == "__main__":
    gc.set_threshold(100_000)  # Numba makes millions of objects, and looking through them is a tenth of a compile
    serve(Connection(int(sys.argv[1])))
