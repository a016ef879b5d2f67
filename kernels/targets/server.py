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
    if target == "spirv":
        from . import spirv

        return spirv.compile_kernel(spec)
    from . import ptx

    return ptx.compile_kernel(spec, target)


def serve(connection: Connection) -> None:
    digest = cache.toolchain_digest()
    with suppress(EOFError, ConnectionError):
        while True:
            spec, target = connection.recv()
            answer: bytes | str
            try:
                answer = compile_kernel(spec, target)
            except Exception:
                answer = traceback.format_exc()
            connection.send((digest, answer))


if __name__ == "__main__":
    gc.set_threshold(100_000)  # Numba makes millions of objects, and looking through them is a tenth of a compile
    serve(Connection(int(sys.argv[1])))
