"""The Hessenberg and the Schur form of general matrices, and their eigenvectors."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from batchgemm_kernels.abi.lapack_params import Task

from ...core.dtypes import real_type
from . import kernels
from .chunk import Chunk, scalar_for
from .geometry import WorkspaceShape, WorkspaceSpec
from .kernels import LapackKernel
from .matrices import MatrixBatch

LARGE_FROM = 96
_FEW_PER_CORE = 3
_SWAP_SCRATCH = WorkspaceShape(4, 11)  # two blocks, their Sylvester equation, and a basis


@cache
def _without_lanes(kernel: LapackKernel) -> LapackKernel:
    return replace(kernel, takes_lanes=False)


def _fitted(kernel: LapackKernel, chunk: Chunk, n: int) -> LapackKernel:
    """A few large members would leave a CPU's lanes and cores idle. Both forms of a kernel give the same bits."""
    are_few = chunk.members <= _FEW_PER_CORE * chunk.device.compute_units
    return _without_lanes(kernel) if n >= LARGE_FROM and are_few else kernel


def _stacked(n: int, z: MatrixBatch | None) -> WorkspaceSpec:
    """The matrix lies below its transformation."""
    stack = WorkspaceShape(2 * n if z else n, n)
    return WorkspaceSpec(a=stack, vectors=WorkspaceShape(3, 1), reals=WorkspaceShape(n, 1))


def hessenberg(chunk: Chunk, a: MatrixBatch, h: MatrixBatch, q: MatrixBatch | None) -> None:
    """a = q h q^H. `h` may be `a`."""
    if not a.is_empty:
        kernel = _fitted(kernels.HESSENBERG, chunk, a.rows)
        chunk.kernel(kernel, Task(info_a=-1), _stacked(a.rows, q), reports=True, a=a, x=h, z=q)


def schur(chunk: Chunk, a: MatrixBatch, t: MatrixBatch, z: MatrixBatch | None, *, code: int = -1) -> None:
    """a = z t z^H, in a's type. `t` may be `a`. A real t has standard 2 x 2 blocks, and exact zeros between them.

    A member that is not finite gets `code`, and one that does not converge 1. The t of either is NaN.
    """
    if not a.is_empty:
        kernel = _fitted(kernels.SCHUR, chunk, a.rows)
        chunk.kernel(kernel, Task(info_a=code), _stacked(a.rows, z), reports=True, a=a, x=t, z=z)


def reorder(chunk: Chunk, t: MatrixBatch, z: MatrixBatch, count: MatrixBatch, region: int) -> None:
    """Move the eigenvalues that lie in the region to the top of a Schur form, in place, and count them."""
    if t.is_empty:
        chunk.convert(count, None)
    else:
        task, workspace = Task(region=region), _stacked(t.rows, z)._replace(b=_SWAP_SCRATCH)
        kernel = _fitted(kernels.REORDERING, chunk, t.rows)
        chunk.kernel(kernel, task, workspace, reports=True, a=t, b=z, x=t, z=z, summary=count)


def eig(chunk: Chunk, a: MatrixBatch, values: MatrixBatch, left: MatrixBatch | None, right: MatrixBatch | None) -> None:
    """All results are complex."""
    n, t, z, scales = a.rows, None, None, None
    if a.is_empty:
        return
    if left or right:
        t, z = chunk.temporary("form", n, n, a.dtype), chunk.temporary("schur vectors", n, n, a.dtype)
        scales = chunk.temporary("scales", n, 1, real_type(a.dtype))
    kernel, task = _fitted(kernels.SCHUR, chunk, n), Task(balances=True, info_a=-1)
    chunk.kernel(kernel, task, _stacked(n, z), reports=True, a=a, x=t, y=scales, z=z, values=values)
    workspace = WorkspaceSpec(a=WorkspaceShape(n, n), b=WorkspaceShape(n, n), reals=WorkspaceShape(n, 1))
    kernel, scalar_types = _fitted(kernels.EIGENVECTORS, chunk, n), (scalar_for(values.dtype), scalar_for(a.dtype))
    for vectors, is_left in (left, True), (right, False):
        if vectors and t and z and scales:
            operands = {"a": t, "b": z, "y": scales, "x": vectors}
            chunk.add_kernel(kernel, scalar_types, operands, Task(adjoint=is_left), workspace, {})
