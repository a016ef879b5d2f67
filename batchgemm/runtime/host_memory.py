"""Whether the host can hold a new array. Linux grants more than it has, and kills the process that then uses it."""

from __future__ import annotations

import ctypes
import math
import mmap
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..core.dtypes import DType, HostArray
from .control_groups import memory_limit

CHECKED_FROM = 256 << 20  # bytes; the check takes a fraction of a millisecond
_HUGE_FROM = 4 << 20
_madvise = ctypes.CDLL(None).madvise


def _kilobytes(file: str, *names: str) -> int:
    return sum(map(int, re.findall(rf"^(?:{'|'.join(names)}):\s+(\d+) kB", Path(file).read_text(), re.MULTILINE))) << 10


def room() -> float:
    """The most bytes that this process could still get, if no other used any."""
    try:
        memory, swap = (_kilobytes("/proc/meminfo", name) for name in ("MemTotal", "SwapTotal"))
        return min(memory, memory_limit()) + swap - _kilobytes("/proc/self/status", "RssAnon", "VmSwap")
    except (OSError, ValueError):
        return math.inf


def can_hold(size: int) -> bool:
    return size < CHECKED_FROM or size <= room()


def prefer_huge_pages(address: int, size: int) -> None:
    """As NumPy does for its own arrays. Faulting small pages in can take longer than the kernel that fills them."""
    if size >= _HUGE_FROM:
        skipped = -address % mmap.PAGESIZE
        _madvise(ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped), mmap.MADV_HUGEPAGE)


def new_host_array(routine: str, shape: tuple[int, ...], dtype: DType) -> HostArray:
    size = math.prod(shape) * dtype.itemsize
    with suppress(MemoryError):
        if can_hold(size):
            return np.empty(shape, dtype)
    raise MemoryError(
        f"{routine}: the host has no room for {size / 2**30:.3g} GiB, the result of shape {shape}. "
        "Pass a numpy.memmap as out, or use Dask arrays."
    )
