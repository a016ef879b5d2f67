"""The compiler process. It answers each (spec, target) with a binary or an error's text, until its socket closes."""

from __future__ import annotations

import gc
import importlib
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from ..spec import KernelSpec
from . import cache
from .tools import MissingToolError


def compile_kernel(spec: KernelSpec, target: str) -> bytes:
    """The target's name tells its compiler, which is imported when it is first needed."""
    name = "ptx" if target.startswith("sm_") else "amdgpu" if target.startswith("gfx") else "spirv"
    name = "stores" if target == "stores" else name
    return bytes(importlib.import_module(f"{__package__}.{name}").compile_kernel(spec, target))


def _explained(error: Exception) -> str:
    if isinstance(error, MissingToolError):
        return str(error)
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
    # CPython maps and unmaps a block of frames whenever a call crosses its end, another tenth. A frame of just over
    # 1 MiB gets a block of 2 MiB, and Numba's deep recursion fits in the rest.
    serve.__code__ = serve.__code__.replace(co_stacksize=1 << 17)
    serve(Connection(int(sys.argv[1])))
