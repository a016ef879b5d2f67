"""What every back end offers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from batchgemm_kernels.abi.spec import KernelSpec

from ..core.device import Device
from ..core.dtypes import HostArray
from .openmp import OpenMpTeam

Kernel: TypeAlias = Any  # loaded; only its back end knows what it is
SyclQueue: TypeAlias = Any  # dpctl's, which may not be installed


@dataclass(slots=True)
class SyclStream:
    """One call's place among dpnp's work."""

    queues: Sequence[SyclQueue]  # its kernels go to the first, after the work on all and before any later work
    keep_alive: object = None  # until its kernels end
    size: int = 0  # the bytes that this keeps allocated
    last_event: Any = None


# A CUDA or HIP stream, or SYCL's. With an OpenMP team or None, a launch returns when its kernel has ended.
Stream: TypeAlias = int | SyclStream | OpenMpTeam | None


class RefusedError(RuntimeError):
    """A driver would not build or load a kernel."""


class Memory(Protocol):
    """Device memory of our own, which is freed with this object. Copies wait until they are done."""

    address: int

    def write(self, data: bytes) -> None: ...

    def read(self, size: int | None = None) -> bytes:
        """Its first `size` bytes, or all."""

    def send(self, pinned: HostArray) -> None:
        """Fill its start, in order with the `thread_stream`."""

    def receive(self, pinned: HostArray) -> None: ...


class Context(Protocol):
    """A device, with the memory and the loaded kernels that its streams share."""

    device: Device
    default_stream: Stream  # for work on memory that no array library orders
    thread_stream: Stream  # the calling thread's alone
    builds_slowly: bool  # whether its driver has work of its own to do on a binary, in `prepare`

    def __hash__(self) -> int: ...

    def allocate(self, size: int) -> Memory: ...

    def pinned(self, size: int) -> HostArray:
        """Bytes of host memory that the device can reach."""

    def finish(self, stream: Stream) -> None:
        """Wait for the work on a stream."""

    def is_prepared(self, spec: KernelSpec) -> bool:
        """Whether `load` would be quick."""

    def prepare(self, spec: KernelSpec) -> object:
        """The slow part of `load`. Any thread may do it, while others launch."""

    def load(self, spec: KernelSpec) -> Kernel:
        """The kernel, compiled if need be, ready for `launch`."""

    def launch(self, kernel: Kernel, groups: int, group_size: int, params: bytes, stream: Stream) -> None: ...
