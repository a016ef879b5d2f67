"""The CUDA back end. It works in each GPU's primary context, which the array libraries share."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_void_p

from batchgemm_kernels.abi.architectures import nvidia_architecture
from batchgemm_kernels.abi.spec import KernelSpec
from batchgemm_kernels.compiler import cache as disk
from batchgemm_kernels.compiler.client import compiler

from ..core.device import Device
from . import cuda_driver
from .context import Stream
from .cuda_driver import DRIVER
from .gpu import GpuContext, GpuKernel

LEGACY_STREAM = 1


def devices() -> list[Device]:
    try:
        count = DRIVER.ask_number("cuDeviceGetCount")
    except cuda_driver.NoDriverError:
        return []
    return [device for ordinal in range(count) if (device := _describe(ordinal)).architecture]


def _attribute(ordinal: int, number: int) -> int:
    return DRIVER.ask_number("cuDeviceGetAttribute", number, DRIVER.ask_number("cuDeviceGet", ordinal))


def _capability(ordinal: int) -> int:
    return 10 * _attribute(ordinal, cuda_driver.MAJOR) + _attribute(ordinal, cuda_driver.MINOR)


def _describe(ordinal: int) -> Device:
    name = ctypes.create_string_buffer(256)
    DRIVER.call("cuDeviceGetName", name, len(name), DRIVER.ask_number("cuDeviceGet", ordinal))
    architecture = nvidia_architecture(_capability(ordinal))
    return Device(
        name=name.value.decode(),
        id=f"cuda:{ordinal}",
        kind="gpu",
        has_float64=True,
        compute_units=_attribute(ordinal, cuda_driver.MULTIPROCESSORS),
        max_group_size=_attribute(ordinal, cuda_driver.MAX_THREADS_PER_BLOCK),
        local_memory_size=_attribute(ordinal, cuda_driver.MAX_SHARED_MEMORY_OPT_IN),
        architecture=architecture,
        sub_group_sizes=(8, 16, 32),
        has_warpgroups=_capability(ordinal) == 90,
        target=architecture,
    )


class CudaContext(GpuContext):
    driver = DRIVER
    default_stream: Stream = LEGACY_STREAM
    builds_slowly = True

    def __init__(self, ordinal: int) -> None:
        super().__init__(_describe(ordinal))
        if not self.device.architecture:
            raise ValueError(f"batchgemm cannot run on {self.device}: it needs compute capability 7.0 or later")
        self._handle = DRIVER.ask("cuDevicePrimaryCtxRetain", c_void_p, DRIVER.ask_number("cuDeviceGet", ordinal))
        self._assembler = f"cubin {_capability(ordinal)} {DRIVER.ask_number('cuDriverGetVersion')}"
        self._is_only_gpu = DRIVER.ask_number("cuDeviceGetCount") == 1
        self._launch = cuda_driver.library().cuLaunchKernel
        self._wait = cuda_driver.library().cuStreamSynchronize
        self._cubins: dict[KernelSpec, bytes] = {}  # until they are loaded

    @contextmanager
    def current(self) -> Iterator[None]:
        DRIVER.call("cuCtxPushCurrent_v2", self._handle)
        try:
            yield
        finally:
            DRIVER.ask("cuCtxPopCurrent_v2", c_void_p)

    def free(self, function: str, handle: c_void_p) -> None:
        self.call("cuCtxSynchronize")  # a kernel on any stream may still use it
        super().free(function, handle)

    def is_prepared(self, spec: KernelSpec) -> bool:
        return spec in self._kernels or spec in self._cubins or disk.read(disk.key(spec, self._assembler)) is not None

    def prepare(self, spec: KernelSpec) -> bytes:
        """Its cubin. Loading that is left to a calling thread, which knows that it is capturing no graph."""
        key = disk.key(spec, self._assembler)
        if (cubin := self._cubins.get(spec) or disk.read(key)) is None:
            ptx = compiler.binary(spec, self.device.target)
            with self.current():
                cubin = self._cubins[spec] = cuda_driver.assemble(ptx)
            if not spec.is_users:
                disk.write(key, cubin)
        return cubin

    def _loaded(self, spec: KernelSpec, image: bytes) -> GpuKernel:
        kernel = super()._loaded(spec, image)
        DRIVER.call("cuFuncSetAttribute", kernel.function, cuda_driver.MAX_DYNAMIC_SHARED_SIZE, spec.local_size)
        self._cubins.pop(spec, None)
        return kernel._replace(image=b"")

    def launch(self, kernel: GpuKernel, groups: int, group_size: int, params: bytes, stream: Stream) -> None:
        assert isinstance(stream, int)
        handle, pointers = c_void_p(stream) if stream else None, byref(c_char_p(params))
        arguments = kernel.function, groups, 1, 1, group_size, 1, 1, kernel.local_size, handle, pointers, None
        # With one GPU, the only way for the context not to be current is a thread that has none, and that fails.
        if not (self._is_only_gpu or self._is_current()) or self._launch(*arguments):
            self.call("cuLaunchKernel", *arguments)

    def finish(self, stream: Stream) -> None:
        assert isinstance(stream, int)
        status = self._wait(c_void_p(stream)) if self._is_only_gpu else cuda_driver.INVALID_CONTEXT
        if status == cuda_driver.INVALID_CONTEXT:
            super().finish(stream)
        elif status:
            cuda_driver.fail(DRIVER.wait_for_stream, status)

    def _is_current(self) -> bool:
        return DRIVER.ask("cuCtxGetCurrent", c_void_p).value == self._handle.value


_contexts: dict[int, CudaContext] = {}


def context_of(ordinal: int) -> CudaContext:
    """One object for each GPU, even if threads ask at once: operands are matched by its identity."""
    return _contexts.get(ordinal) or _contexts.setdefault(ordinal, CudaContext(ordinal))


def context_at(address: int) -> CudaContext:
    return context_of(DRIVER.ask_number("cuPointerGetAttribute", cuda_driver.DEVICE_ORDINAL, c_void_p(address)))
