"""The compiler process. It answers each request with a binary or an error's text, until its pipe closes."""

from __future__ import annotations

import fcntl
import gc
import importlib
import os
import pickle
import signal
import sys
import traceback
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

from ..abi.spec import KernelSpec
from . import cache
from .process import LOWERING, TIME_LIMIT
from .tools import MissingToolError

# By the start of a target's name.
_MODULES = {
    "sm_": "targets.ptx",
    "gfx": "targets.amdgpu",
    "host": "targets.host",
    "stores": "stores",
    LOWERING: "lowered",
}


def compile_kernel(spec: KernelSpec, target: str) -> bytes:
    """A target's compiler is imported when it is first needed."""
    name = next((module for start, module in _MODULES.items() if target.startswith(start)), "targets.spirv")
    return bytes(importlib.import_module(f"{__package__}.{name}").compile_kernel(spec, target))


def _compile_and_store(spec: KernelSpec, target: str) -> bytes:
    """The workers of a process pool all want the same kernel. One compiles it, and the others wait for that."""
    key = cache.key(spec, target)
    signal.alarm(int(TIME_LIMIT))  # no program may be left to stop this process
    with ExitStack() as held:
        held.callback(signal.alarm, 0)
        with suppress(OSError):
            held.enter_context(lock := open(path := cache.lock_file(key), "w"))  # noqa: SIM115
            held.callback(path.unlink, missing_ok=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if (binary := cache.read(key)) is None:
            binary = compile_kernel(spec, target)
            with suppress(OSError):
                cache.put(key, binary)
    return binary


def _explained(error: Exception) -> str:
    if isinstance(error, MissingToolError):
        return str(error)
    # The frames of Numba's passes say nothing to anyone; its message names the kernel's line.
    return "".join(traceback.format_exception(error, limit=-3))


def serve(requests: Connection, answers: Connection, in_background: bool) -> None:
    digest = cache.toolchain_digest()
    # A program may read its answers much later, or never, and the queue must not wait for that.
    with suppress(EOFError), ThreadPoolExecutor(1) as sender:
        while True:
            spec, target, os.environ["BATCHGEMM_CACHE_DIR"] = pickle.loads(zlib.decompress(requests.recv_bytes()))
            answer: bytes | str
            try:
                answer = (_compile_and_store if in_background else compile_kernel)(spec, target)
            except Exception as error:
                answer = _explained(error)
            sender.submit(answers.send, (digest, answer))


if __name__ == "__main__":
    gc.set_threshold(100_000)  # Numba makes millions of objects, and looking through them is a tenth of a compile
    # CPython maps and unmaps a block of frames whenever a call crosses its end, another tenth. A frame of just over
    # 1 MiB gets a block of 2 MiB, and Numba's deep recursion fits in the rest.
    serve.__code__ = serve.__code__.replace(co_stacksize=1 << 17)
    role, *pipes = sys.argv[1:4]
    serve(Connection(int(pipes[0]), writable=False), Connection(int(pipes[1]), readable=False), role == "background")
    os._exit(0)  # tearing down Numba and LLVM takes a second
