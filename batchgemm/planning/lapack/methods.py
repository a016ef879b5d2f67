"""Whether one kernel takes a member whole, or the routine is blocked on `gemm` and the kernels for large members.

On a CPU the one kernel has a member in each SIMD lane, so the fewer the members, the sooner blocking wins.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ...core.dtypes import DType
from .chunk import Chunk

ALWAYS_WHOLE = 32  # the side up to which a square member is never blocked
_LONG_FROM = 1 << 16  # elements
_MIN_LONG_COLUMNS = 3
_MIN_SHARED_ORDER = 8
_SHARED_FROM = {"cpu": 1 << 21, "gpu": 1 << 28}  # members times the cube of the order


class Crossover(NamedTuple):
    """The largest side that one kernel takes."""

    of_one: float  # member
    of_many: float


_ELIMINATION_OF_ONE = 48
_CPU_SPECTRAL, _CPU_EXPONENTIAL = 80, 36
_GPU_SPECTRAL = 16 << 10  # bytes


def _fill(chunk: Chunk, dtype: DType) -> float:
    """How much of a vector or of a GPU the members use. This decides bits, so a CPU's threads must not count."""
    strips = chunk.strips(dtype)
    return min(chunk.batch_size / (strips.device.compute_units if strips.on_gpu else strips.lanes), 1)


def largest_side(chunk: Chunk, dtype: DType, crossover: Crossover) -> float:
    """The tests replace it, to block small members."""
    return max(crossover.of_one, crossover.of_many * _fill(chunk, dtype))


def fits_elimination(chunk: Chunk, dtype: DType, rows: int, cols: int) -> bool:
    """For LU, Cholesky, substitution and QR, with any right-hand sides among the columns."""
    device = chunk.device
    if device.kind == "cpu":  # The workspace should stay near L2.
        side = device.vector_unit.max_fused_side / (math.sqrt(2) if dtype.kind == "c" else 1)
        size, crossover = rows * cols, Crossover(_ELIMINATION_OF_ONE, side)
    else:  # Three work-groups should stay resident.
        side = math.sqrt(device.local_memory_size / 3 / dtype.itemsize)
        size, crossover = (rows + 1) * (cols + 3), Crossover(side, side)
    return min(rows, cols) <= ALWAYS_WHOLE or size <= largest_side(chunk, dtype, crossover) ** 2


def repays_sharing(chunk: Chunk, n: int) -> bool:
    """Whether factoring a shared matrix for each member would take longer than the launches that factor it once."""
    return n >= _MIN_SHARED_ORDER and chunk.batch_size * n**3 >= _SHARED_FROM.get(
        chunk.device.kind, _SHARED_FROM["gpu"]
    )


def is_long(chunk: Chunk, dtype: DType, rows: int, cols: int) -> bool:
    """Whether a few thin members are so long that a lane, or a work-item for each column, would take too long."""
    return min(rows, cols) >= _MIN_LONG_COLUMNS and rows * cols >= _LONG_FROM and 2 * _fill(chunk, dtype) <= 1


def fits_spectrum(chunk: Chunk, dtype: DType, rows: int, cols: int) -> bool:
    """For `eigh`, and for the `svd` of a square or tall member."""
    side = _CPU_SPECTRAL if chunk.device.kind == "cpu" else math.sqrt(_GPU_SPECTRAL / dtype.itemsize)
    crossover = Crossover(ALWAYS_WHOLE, side)
    return cols <= max(largest_side(chunk, dtype, crossover), ALWAYS_WHOLE) and not is_long(chunk, dtype, rows, cols)


def fits_exponential(chunk: Chunk, dtype: DType, n: int) -> bool:
    crossover = Crossover(ALWAYS_WHOLE, _CPU_EXPONENTIAL if chunk.device.kind == "cpu" else ALWAYS_WHOLE)
    return n <= max(largest_side(chunk, dtype, crossover), ALWAYS_WHOLE)
