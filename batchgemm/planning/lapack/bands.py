"""Systems with a band matrix, in time that follows the band."""

from __future__ import annotations

from functools import cache

from batchgemm_kernels.abi.lapack_params import ALL, CHOLESKY, LU, PANEL, Task

from . import step
from .chunk import Chunk
from .geometry import WorkspaceShape, WorkspaceSpec
from .kernels import LapackKernel
from .matrices import MatrixBatch

_CPU_TILE = 64  # columns
_GPU_TILE_SIZE = 128  # bytes of a diagonal, and at least `_MIN_GPU_TILE` columns
_MIN_GPU_TILE = 16
_WIDE_FROM = 24  # diagonals below, from which a band takes panels, and a CPU's vectors run along its columns
_RESIDENT_ITEMS = {False: 192, True: 512}  # by whether the band is wide
_CHECKED_WITHIN_TO = 12  # the order up to which a pass of its own would double the time
_LONG_FROM = 2048  # elements of a member, from which idle lanes cost more than a call does
_FEW_MEMBERS = {"cpu": 2, "gpu": 16}  # for each compute unit
_MAX_SUB_GROUPS = 32  # of a team

_WIDEN = LapackKernel("widening of bands", "band_storage:widening_kernel")


@cache
def _kernel(name: str, source: str, template_args: tuple[int, ...], are_few: bool, is_wide: bool) -> LapackKernel:
    """Each of few members gets all of a CPU's vector, or the largest team that its workspace can employ."""
    return LapackKernel(
        name,
        source,
        template_args,
        passes=4,
        resident_items=ALL if are_few else _RESIDENT_ITEMS[is_wide],
        items_per_line=1,
        takes_lanes=not (are_few or is_wide),
    )


def _band_kernel(
    chunk: Chunk, name: str, source: str, elements: int, is_wide: bool, *template_args: int
) -> LapackKernel:
    """It may follow the batch count, since a member's bits are the same in every geometry."""
    device = step.planned_device(chunk.device)
    are_few = chunk.members <= _FEW_MEMBERS.get(device.kind, 0) * device.compute_units and elements >= _LONG_FROM
    vector_size = device.vector_unit.vector_size if device.kind == "cpu" else 0
    return _kernel(name, source, (*template_args, vector_size), are_few, is_wide)


def solve_stored(
    chunk: Chunk, ab: MatrixBatch, b: MatrixBatch, x: MatrixBatch, *, below: int, above: int, is_definite: bool = False
) -> None:
    """x = a^-1 b, where `ab` has a's diagonals as its rows. A positive definite `a` has those of one triangle."""
    n, cols = x.rows, x.cols
    if x.is_empty:
        return
    if max(below, above) >= n:
        if chunk.checks_finite:
            chunk.check(ab, -1)
        ab = ab.block(slice(max(above - n + 1, 0), above + min(below + 1, n)))
        below, above = min(below, n - 1), min(above, n - 1)
    reach, is_lower = below + above, is_definite and below > 0
    is_cpu = step.planned_device(chunk.device).kind == "cpu"
    tile = _CPU_TILE if is_cpu else max(_GPU_TILE_SIZE // x.dtype.itemsize, _MIN_GPU_TILE)
    slides = not is_cpu and n > 2 * tile + reach
    length = tile + reach if slides else n
    eliminated = reach if is_definite else below
    is_wide = eliminated >= _WIDE_FROM
    multipliers = WorkspaceShape(reach if is_definite else 0, 1)
    workspace = WorkspaceSpec(
        a=WorkspaceShape(reach + 1 + (0 if is_definite else below), length + (reach if is_lower else 0)),
        b=WorkspaceShape(length, cols),
        vectors=WorkspaceShape(eliminated + PANEL, PANEL) if is_wide else multipliers,
    )
    method, conjugates = CHOLESKY if is_definite else LU, is_lower and x.dtype.kind == "c"
    chunk.kernel(
        _band_kernel(chunk, "band", "band_storage:band_storage_kernel", n * (ab.rows + cols), is_wide, tile),
        Task(method, below=below, above=above, conjugates=conjugates, is_panel=is_wide, info_a=-1, info_b=-2),
        workspace,
        reports=True,
        a=ab,
        b=b,
        x=x,
        y=chunk.temporary("band of U", n, reach + 1, x.dtype).t if slides else None,
        z=chunk.temporary("eliminated b", n, cols, x.dtype) if slides else None,
    )


def in_common_band(chunk: Chunk, ab: MatrixBatch, own_above: MatrixBatch, *, below: int, above: int) -> MatrixBatch:
    """The storage of members that each have their own number of diagonals above, in a band that holds them all."""
    common = chunk.temporary("common band", below + above + 1, ab.cols, ab.dtype)
    if ab.cols:
        chunk.kernel(_WIDEN, Task(above=above), a=ab, pivots=own_above, x=common)
    return common


def solve_dense(
    chunk: Chunk, task: Task, a: MatrixBatch, b: MatrixBatch | None, x: MatrixBatch, *, rcond: MatrixBatch | None
) -> None:
    """x = a^-1 b, or the inverse if there is no b, for the task's band of `a`. If that is all, a's zeros give it."""
    n, finds_band = a.rows, task.below == ALL
    if x.is_empty:
        return
    checks_apart = chunk.checks_finite and not finds_band and n > _CHECKED_WITHIN_TO
    if checks_apart:
        chunk.check(a.transposed_if(abs(a.row_stride) < abs(a.col_stride)), task.info_a)
    if checks_apart or not chunk.checks_finite:
        a = a._replace(below=task.below, above=task.above)
    workspace = WorkspaceSpec(
        a=WorkspaceShape(min(2 * task.below + task.above + 1, n), n),
        b=WorkspaceShape(n, x.cols),
        vectors=WorkspaceShape(n, 2 if rcond else 1),
        reals=WorkspaceShape(min(n, _MAX_SUB_GROUPS), 2 if finds_band else 0),
    )
    kernel = _band_kernel(chunk, "band of a dense matrix", "dense_band:dense_band_kernel", n * n, is_wide=False)
    chunk.kernel(kernel, task, workspace, reports=True, a=a, b=b, x=x, summary=rcond)
