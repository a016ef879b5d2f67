"""The CPU rows: register tiles for each vector unit, and the sizes of the kernels' buffers."""

from __future__ import annotations

from dataclasses import dataclass

from ..pool_layout import WORKSPACE_SIZE
from .arguments import VectorTile

# The parts of a work-item's workspace, in bytes. A long K needs the partial sums twice.
PACKED_A_SIZE = 64 << 10
PACKED_B_SIZE = 320 << 10
PARTIAL_SUMS_SIZE = (WORKSPACE_SIZE - PACKED_A_SIZE - PACKED_B_SIZE) // 2

MOST_REGISTERS = 32
LANES_KERNEL_ELEMENTS = 64  # the most that one operand of a member may have in the batch-lanes kernel
DOT_ROWS = 4


@dataclass(frozen=True)
class VectorUnit:
    name: str
    vector_size: int  # bytes
    registers: int
    real: VectorTile  # the rows for run-time sizes
    complex: VectorTile  # a complex row holds two accumulators for each vector
    widths: tuple[int, ...]  # the values of `wide` that a specialised tile may take


VECTOR_UNITS = (
    VectorUnit("SSE", 16, 16, VectorTile(6, 6, 2, 1, 4), VectorTile(3, 3, 2, 1, 4), (1, 2, 3, 4, 8)),
    VectorUnit("AVX2", 32, 16, VectorTile(6, 6, 2, 1, 4), VectorTile(3, 3, 2, 1, 4), (1, 2, 3, 4, 8)),
    VectorUnit("AVX-512", 64, 32, VectorTile(8, 8, 2, 1, 4), VectorTile(4, 4, 2, 1, 4), (1, 2, 3, 4, 6, 8)),
)


def vector_unit(vector_size: int) -> VectorUnit:
    """The widest unit whose vectors have at most `vector_size` bytes."""
    return next((unit for unit in reversed(VECTOR_UNITS) if unit.vector_size <= vector_size), VECTOR_UNITS[0])
