"""A child that runs `server.py`, with a pipe each way."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import zlib
from contextlib import suppress
from multiprocessing import Pipe
from typing import Literal

from ..abi.spec import KernelSpec
from . import cache

TIME_LIMIT = 300.0  # seconds for one kernel, start-up included; a few are usual
LOWERING = "lowering"  # a target that only stores plain Numba's output
KERNELS_PER_PROCESS = 500  # Numba never frees what it has compiled


class CompileError(RuntimeError):
    """A kernel could not be compiled."""


class CompilerProcess:
    def __init__(self, role: Literal["foreground", "background"]) -> None:
        self.requests = 0
        (their_requests, self.outgoing), (self.incoming, their_answers) = Pipe(duplex=False), Pipe(duplex=False)
        # Numba's settings would change the code without changing its key. Its BLAS needs no threads.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment["OPENBLAS_NUM_THREADS"] = "1"
        # The child finds modules where this process does, not in whatever its current folder holds.
        start = "import sys, runpy; sys.path[:] = sys.argv[5:]; runpy.run_module(sys.argv[4], run_name='__main__')"
        paths = [os.path.abspath(path) for path in sys.path if path and isinstance(path, str)]
        pipes = [their_requests.fileno(), their_answers.fileno()]
        command = [sys.executable, "-W", "ignore", "-c", start, role, *map(str, pipes), f"{__package__}.server", *paths]
        with their_requests, their_answers:
            try:
                self.child = subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,  # LLVM remarks on every loop that it could not unroll
                    pass_fds=pipes,
                    start_new_session=True,  # Ctrl-C is for the caller, who then stops the whole group
                )
            except OSError as error:
                raise CompileError(f"batchgemm could not start its compiler process: {error}") from error

    def send(self, spec: KernelSpec, target: str) -> None:
        """Requests are compressed, so that dozens fit in the pipe while the child is busy."""
        with suppress(OSError):  # `cache.write` reports it
            cache.created_folder()
        self.requests += 1
        self.outgoing.send_bytes(zlib.compress(pickle.dumps((spec, target, str(cache.folder().parent.absolute())))))

    def stop(self) -> None:
        if self.child.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()
        self.outgoing.close()
        self.incoming.close()

    def let_go(self) -> None:
        """The child ends by itself, once it has compiled what it was sent and no process has its pipe."""
        self.outgoing.close()
        self.incoming.close()
        self.child.returncode = 0


def binary_in(answer: tuple[str, bytes | str], spec: KernelSpec, target: str) -> bytes:
    digest, binary = answer
    if digest != cache.toolchain_digest():
        raise CompileError("batchgemm or its compilers changed on disk while this program ran; restart it")
    if isinstance(binary, str):
        raise CompileError(f"batchgemm could not compile {spec.source} for {target}:\n{binary}")
    return binary
