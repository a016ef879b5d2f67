"""A matrix to a whole power, by repeated squaring."""

from __future__ import annotations

from batchgemm_kernels.abi.lapack_params import LU, Task

from . import systems
from .chunk import Chunk
from .matrices import MatrixBatch


def whole_power(chunk: Chunk, a: MatrixBatch, x: MatrixBatch, power: int) -> None:
    """x shares no memory with a. A negative power is that of the inverse."""
    if a.is_empty:
        return
    if power < 0:
        given, a = a, chunk.temporary("inverse", a.rows, a.cols, a.dtype)
        systems.solve(chunk, Task(LU, factors=True, info_a=-1), given, None, a)
    else:
        chunk.check(a, -1)
    if not power:
        chunk.set_identity(x)
        return
    # After the leading bit, each one squares, and a set one also takes another factor.
    squares = [is_square for bit in f"{abs(power):b}"[1:] for is_square in (True, False)[: 1 + int(bit)]]
    if not squares:
        chunk.copy(x, a)
    reached = a
    for step, is_square in enumerate(squares, 1):
        product = x if step == len(squares) else chunk.temporary(f"power {step % 2}", a.rows, a.cols, a.dtype)
        chunk.gemm(product, reached, reached if is_square else a)
        reached = product
