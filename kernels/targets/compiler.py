"""Gets binaries for the host: from the disk cache, or else from one long-lived compiler process."""

from __future__ import annotations

import atexit
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing import Pipe

from ..spec import KernelSpec
from ..threads import share_out
from . import cache

TIME_LIMIT = 300.0  # seconds for one kernel, start-up included; a few are usual
KERNELS_PER_PROCESS = 500  # Numba never frees what it has compiled
_MOST_PROCESSES = 12


class CompileError(RuntimeError):
    """A kernel could not be compiled."""


class _Process:
    def __init__(self) -> None:
        self.requests = 0
        self.connection, theirs = Pipe()
        # Numba's settings would change the code without changing its key.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        # The child finds modules where this process does, not in whatever its current folder holds.
        start = "import sys, runpy; sys.path[:] = sys.argv[3:]; runpy.run_module(sys.argv[2], run_name='__main__')"
        paths = [path for path in sys.path if path and isinstance(path, str)]
        command = [sys.executable, "-W", "ignore", "-c", start, str(theirs.fileno()), f"{__package__}.server", *paths]
        with theirs:
            self.child = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # LLVM remarks on every loop that it could not unroll
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the caller, who then stops the whole group
            )

    def ask(self, spec: KernelSpec, target: str) -> tuple[str, bytes | str]:
        self.requests += 1
        self.connection.send((spec, target))
        if not self.connection.poll(TIME_LIMIT):
            raise CompileError(f"batchgemm's compiler process gave no answer in {TIME_LIMIT:.0f} s and was stopped")
        digest, answer = self.connection.recv()
        return digest, answer

    def stop(self) -> None:
        self.connection.close()
        if self.child.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()


class Compiler:
    def __init__(self) -> None:
        self.compiled = 0
        self._lock = threading.Lock()
        self._process: _Process | None = None

    def binary(self, spec: KernelSpec, target: str) -> bytes:
        key = cache.key(spec, target)
        if (cached := cache.read(key)) is not None:
            return cached
        with self._lock:
            if (cached := cache.read(key)) is not None:  # another thread got there first
                return cached
            digest, answer = self._ask(spec, target)
            if digest != cache.toolchain_digest():
                self.stop()
                raise CompileError("batchgemm or its compilers changed on disk while this program ran; restart it")
            if isinstance(answer, str):
                raise CompileError(f"batchgemm could not compile {spec.source} for {target}:\n{answer}")
            self.compiled += 1
            if not spec.is_users:
                cache.write(key, answer)
            return answer

    def _ask(self, spec: KernelSpec, target: str) -> tuple[str, bytes | str]:
        if self._process is not None and self._process.requests >= KERNELS_PER_PROCESS:
            self.stop()
        for _ in range(2):  # a process that was killed gets one successor
            try:
                process = self._process = self._process or _Process()
            except OSError as error:
                raise CompileError(f"batchgemm could not start its compiler process: {error}") from error
            try:
                return process.ask(spec, target)
            except (EOFError, OSError):
                self.stop()
            except BaseException:
                self.stop()  # or its late answer would be taken for the next kernel's
                raise
        raise CompileError(
            f"batchgemm's compiler process died twice while compiling {spec.source} "
            f"(exit status {process.child.returncode}). Is the machine out of memory?"
        )

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.stop()

    def forget_after_fork(self) -> None:
        """The process and the lock's holder belong to the parent."""
        if self._process is not None:
            self._process.connection.close()
            self._process.child.returncode = 0
        self._lock, self._process = threading.Lock(), None


def compile_ahead(batches: Sequence[Sequence[KernelSpec]], target: str, on_batch: Callable[[], object]) -> None:
    """Fill the disk cache with several processes. Errors wait for the real use, and Ctrl-C for the batches in hand."""

    def work(taken: Iterator[Sequence[KernelSpec]]) -> None:
        own = Compiler()
        try:
            for specs in taken:
                with suppress(CompileError):
                    for spec in specs:
                        own.binary(spec, target)
        finally:
            own.stop()

    share_out(work, batches, min(len(os.sched_getaffinity(0)), _MOST_PROCESSES), on_batch)


compiler = Compiler()
atexit.register(compiler.stop)
os.register_at_fork(after_in_child=compiler.forget_after_fork)
