"""The host back end: the CPU kernels as machine code in this process, with no SYCL runtime."""

from __future__ import annotations

import ctypes
import itertools
import os
import platform
import struct
import threading
from collections.abc import Callable
from typing import TypeVar

import llvmlite.binding as llvm
import numpy as np

from batchgemm_kernels.abi.cpu_table import VECTOR_UNITS, widest_unit
from batchgemm_kernels.abi.scalars import CACHE_LINE
from batchgemm_kernels.abi.spec import ENTRY_POINT, KernelSpec
from batchgemm_kernels.abi.thread_pool import PoolLaunch, TeamLaunch, Worker
from batchgemm_kernels.compiler.client import compiler

from ..core.device import HOST_ID, Device
from ..core.dtypes import HostArray
from . import host_cpu
from .context import RefusedError, Stream
from .host_threads import ThreadPool
from .openmp import OpenMpTeam

LAUNCHER = KernelSpec(".utility.thread_pool:launcher", (), PoolLaunch)
WORKER = KernelSpec(".utility.thread_pool:worker", (), Worker)
TEAM_MEMBER = KernelSpec(".utility.thread_pool:team_member", (), TeamLaunch)
_Kept = TypeVar("_Kept")
_LAUNCH = struct.Struct(f"={len(PoolLaunch._fields)}q")
_Launcher = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)  # which releases the GIL


def _describe() -> Device:
    features = {name for name, is_present in llvm.get_host_cpu_features().items() if is_present}
    unit = widest_unit(platform.machine(), features)
    core_cache, last_cache = host_cpu.cache_sizes()
    return Device(
        name=host_cpu.processor_name(),
        id=HOST_ID,
        kind="cpu",
        has_float64=True,
        compute_units=host_cpu.thread_count(),
        max_group_size=1,
        local_memory_size=0,
        vector_unit=unit,
        core_cache_size=core_cache,
        last_cache_size=last_cache,
        target=unit.target,
    )


class _Memory:
    def __init__(self, size: int) -> None:
        block = np.empty(size + CACHE_LINE, "uint8")
        self._bytes = block[-block.ctypes.data % CACHE_LINE :][:size]
        self.address = self._bytes.ctypes.data

    def write(self, data: bytes) -> None:
        self.send(np.frombuffer(data, "uint8"))

    def read(self, size: int | None = None) -> bytes:
        return self._bytes[:size].tobytes()

    def send(self, pinned: HostArray) -> None:
        self._bytes[: pinned.size] = pinned

    def receive(self, pinned: HostArray) -> None:
        pinned[:] = self._bytes[: pinned.size]


class HostContext:
    default_stream: Stream = None
    thread_stream: Stream = None
    builds_slowly = False

    def __init__(self) -> None:
        self.device = _describe()
        self._kernels: dict[KernelSpec, int] = {}
        self._pool: ThreadPool | None = None
        self._launcher: Callable[[bytes, bytes], None] | None = None
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._linker = _never_freed(llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True))
        self._lock = threading.RLock()
        self._names = itertools.count()
        release = self._lock.release
        os.register_at_fork(before=self._before_fork, after_in_parent=release, after_in_child=release)

    def allocate(self, size: int) -> _Memory:
        return _Memory(size)

    def pinned(self, size: int) -> HostArray:
        return np.empty(size, "uint8")

    def finish(self, stream: Stream) -> None:
        pass

    def is_prepared(self, spec: KernelSpec) -> bool:
        return spec in self._kernels or compiler.has(spec, self.device.target)

    def prepare(self, spec: KernelSpec) -> bytes:
        return compiler.binary(spec, self.device.target)

    def load(self, spec: KernelSpec) -> int:
        """The address of its function."""
        if spec not in self._kernels:
            assert spec.group_size == 1
            library = llvm.JITLibraryBuilder().add_object_img(self.prepare(spec))
            library.add_current_process().export_symbol(ENTRY_POINT)
            with self._lock:
                try:
                    linked = library.link(self._linker, f"kernel{next(self._names)}")
                except RuntimeError as error:
                    raise RefusedError(f"batchgemm could not load {spec.source} into this process: {error}") from None
                self._kernels.setdefault(spec, _never_freed(linked)[ENTRY_POINT])
        return self._kernels[spec]

    def launch(self, kernel: int, groups: int, group_size: int, params: bytes, stream: Stream) -> None:
        if self._launcher is None:
            self._launcher = _Launcher(self.load(LAUNCHER))
        if groups == 1:
            self._launcher(_LAUNCH.pack(0, 1, kernel, 1), params)
        elif isinstance(stream, OpenMpTeam) and stream:
            stream.run(self.load(TEAM_MEMBER), kernel, groups, params, self.device.compute_units)
        else:
            pool = self._pool or self._started_pool()
            self._launcher(_LAUNCH.pack(pool.address, pool.threads, kernel, groups), params)

    def _started_pool(self) -> ThreadPool:
        worker = self.load(WORKER)
        with self._lock:
            if self._pool is None:
                self._pool = ThreadPool(host_cpu.thread_count())
                self._pool.start(worker)
            return self._pool

    def _before_fork(self) -> None:
        """The process forks with no thread of ours, and each side starts its own when it next needs them."""
        self._lock.acquire()
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.stop()


def _never_freed(value: _Kept) -> _Kept:
    """Threads may still run machine code while Python exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


_contexts: list[HostContext] = []


def context() -> HostContext:
    """One object, even if threads ask at once: operands are matched by its identity."""
    if not _contexts:
        _contexts.append(HostContext())
    return _contexts[0]


def devices() -> list[Device]:
    return [context().device] if any(unit.machine == platform.machine() for unit in VECTOR_UNITS) else []
