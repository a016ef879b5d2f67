"""`eigh` and `svd` of members that one kernel takes whole."""

from __future__ import annotations

from batchgemm_kernels.abi.lapack_params import HERMITIAN, Task

from ...core.launch import Param
from . import kernels
from .chunk import Chunk
from .geometry import WorkspaceShape, WorkspaceSpec
from .matrices import MatrixBatch

JACOBI_TO = {"cpu": 2, "gpu": 5}  # the largest dimension at which it is the faster method


def _suits_jacobi(chunk: Chunk, dimension: int) -> bool:
    return dimension <= JACOBI_TO.get(chunk.device.kind, 0)


def cutoff_params(chunk: Chunk, a: MatrixBatch, cutoff: tuple[float, float] | None) -> dict[str, int | Param]:
    names = "absolute_cutoff", "relative_cutoff"
    return {
        name: chunk.real_bits("the cutoff", value, a.dtype) for name, value in zip(names, cutoff or (), strict=False)
    }


def eigh(
    chunk: Chunk,
    a: MatrixBatch,
    values: MatrixBatch,
    vectors: MatrixBatch | None,
    *,
    conjugates: bool = False,
    first_index: int = 0,
    code: int = 0,
) -> None:
    """From the lower triangle."""
    n = a.rows
    matrix = WorkspaceShape(n, n + 1)
    if _suits_jacobi(chunk, n):
        kernel = kernels.JACOBI_EIGH
        workspace = WorkspaceSpec(a=matrix, b=WorkspaceShape(n, n), reals=WorkspaceShape(n, 1))
    else:
        kernel = kernels.EIGH
        workspace = WorkspaceSpec(a=matrix, vectors=WorkspaceShape(n, 1), reals=WorkspaceShape(max(n, 2), 5))
    chunk.kernel(
        kernel,
        Task(above=0, mirror=HERMITIAN, conjugates=conjugates, info_a=code),
        workspace,
        reports=True,
        params={"first_index": first_index},
        a=a if chunk.checks_finite else a.triangle(lower=True),
        x=vectors,
        values=values,
    )


def svd(
    chunk: Chunk,
    a: MatrixBatch,
    u: MatrixBatch | None,
    values: MatrixBatch | None,
    vh: MatrixBatch | None,
    cutoff: tuple[float, float] | None = None,
    rank: MatrixBatch | None = None,
) -> None:
    """Of a square or tall matrix."""
    m, n = a.rows, a.cols
    if _suits_jacobi(chunk, m):
        kernel, vectors, reals = kernels.JACOBI_SVD, WorkspaceShape(n, 1), WorkspaceShape(n, 1)
    else:
        kernel, vectors, reals = kernels.SVD, WorkspaceShape(n, 2), WorkspaceShape(max(n, 2), 7)
    workspace = WorkspaceSpec(WorkspaceShape(m, u.cols if u else n), WorkspaceShape(n, n if u else 0), vectors, reals)
    task, params = Task(pseudo_inverts=bool(cutoff), info_a=-1), cutoff_params(chunk, a, cutoff)
    chunk.kernel(kernel, task, workspace, reports=True, params=params, a=a, x=u, y=vh, values=values, summary=rank)
