"""The Hessenberg and the Schur form of general matrices, and their eigenvectors."""

from __future__ import annotations

from batchgemm_kernels.abi.lapack_params import Task

from ...core.dtypes import real_type
from . import kernels
from .chunk import Chunk, scalar_for
from .geometry import WorkspaceShape, WorkspaceSpec
from .matrices import MatrixBatch

_SWAP_SCRATCH = WorkspaceShape(4, 11)  # two blocks, their Sylvester equation, and a basis


def _stacked(n: int, z: MatrixBatch | None) -> WorkspaceSpec:
    """The matrix lies below its transformation."""
    return WorkspaceSpec(a=WorkspaceShape(2 * n if z else n, n), reals=WorkspaceShape(n, 1))


def hessenberg(chunk: Chunk, a: MatrixBatch, h: MatrixBatch, q: MatrixBatch | None) -> None:
    """a = q h q^H. `h` may be `a`."""
    if not a.is_empty:
        chunk.kernel(kernels.HESSENBERG, Task(info_a=-1), _stacked(a.rows, q), reports=True, a=a, x=h, z=q)


def schur(chunk: Chunk, a: MatrixBatch, t: MatrixBatch, z: MatrixBatch | None, *, code: int = -1) -> None:
    """a = z t z^H, in a's type. `t` may be `a`. A real t has standard 2 x 2 blocks, and exact zeros between them.

    A member that is not finite gets `code`, and one that does not converge 1. The t of either is NaN.
    """
    if not a.is_empty:
        chunk.kernel(kernels.SCHUR, Task(info_a=code), _stacked(a.rows, z), reports=True, a=a, x=t, z=z)


def reorder(chunk: Chunk, t: MatrixBatch, z: MatrixBatch, count: MatrixBatch, region: int) -> None:
    """Move the eigenvalues that lie in the region to the top of a Schur form, in place, and count them."""
    if t.is_empty:
        chunk.convert(count, None)
    else:
        task, workspace = Task(region=region), _stacked(t.rows, z)._replace(b=_SWAP_SCRATCH)
        chunk.kernel(kernels.REORDERING, task, workspace, reports=True, a=t, b=z, x=t, z=z, summary=count)


def eig(chunk: Chunk, a: MatrixBatch, values: MatrixBatch, left: MatrixBatch | None, right: MatrixBatch | None) -> None:
    """All results are complex."""
    n, t, z, scales = a.rows, None, None, None
    if a.is_empty:
        return
    if left or right:
        t, z = chunk.temporary("form", n, n, a.dtype), chunk.temporary("schur vectors", n, n, a.dtype)
        scales = chunk.temporary("scales", n, 1, real_type(a.dtype))
    task = Task(balances=True, info_a=-1)
    chunk.kernel(kernels.SCHUR, task, _stacked(n, z), reports=True, a=a, x=t, y=scales, z=z, values=values)
    workspace = WorkspaceSpec(a=WorkspaceShape(n, n), b=WorkspaceShape(n, n), reals=WorkspaceShape(n, 1))
    scalar_types = scalar_for(values.dtype), scalar_for(a.dtype)
    for vectors, is_left in (left, True), (right, False):
        if vectors and t and z and scales:
            operands = {"a": t, "b": z, "y": scales, "x": vectors}
            chunk.add_kernel(kernels.EIGENVECTORS, scalar_types, operands, Task(adjoint=is_left), workspace, {})
