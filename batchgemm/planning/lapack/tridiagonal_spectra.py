"""Eigenvalues and eigenvectors of symmetric tridiagonal matrices."""

from __future__ import annotations

from functools import cache

import numpy as np

from batchgemm_kernels.abi.lapack_params import Task

from ...core.arithmetic import ceil_div, round_up
from ...core.launch import Param
from . import divide_and_conquer, methods, orthogonal, step
from .chunk import Chunk
from .geometry import WorkspaceShape, WorkspaceSpec, direct_geometry
from .kernels import LapackKernel
from .matrices import MatrixBatch

_SHORT = 96  # the order up to which finding all values is the cheapest way to any
_MANY_MEMBERS = {"cpu": 32, "gpu": 4096}  # from which a lane for each member beats a lane for each value
_FEW_VALUES = 3  # times as many as are wanted must not exceed the order, for bisection to beat a CPU's sweeps
_FEW_VECTORS = 4  # likewise, for inverse iteration to beat divide and conquer
_FILTER_WIDTH = 4  # in epsilons of the norm. It covers the errors of a value and of a solve.
_VECTORS_TOGETHER = 4
_MULTISECTED_TO = 4  # values of a member, up to which lanes would otherwise be idle

_SWEEPS = "spectral:tridiagonal_eigh_kernel"
_VALUES = LapackKernel("tridiagonal eigh", _SWEEPS, passes=2000, resident_items=96, items_per_line=1)
_VECTORS = LapackKernel("tridiagonal eigh", _SWEEPS, passes=8, resident_items=384, items_per_line=1)
_COUNT = LapackKernel("count of eigenvalues", "bisection:count_kernel", passes=100)


@cache
def _bisection(width: int, together: int, multisects: bool) -> LapackKernel:
    return LapackKernel("bisection", "bisection:bisection_kernel", (width, together, multisects), passes=4000)


@cache
def _inverse_iteration(width: int) -> LapackKernel:
    return LapackKernel("inverse iteration", "bisection:inverse_iteration_kernel", (width,), passes=100)


def _width(chunk: Chunk, d: MatrixBatch) -> int:
    """How many values a work-item holds in a register."""
    device = step.planned_device(chunk.device)
    return device.vector_unit.vector_size // d.dtype.itemsize if device.kind == "cpu" else 1


def _in_shares(
    chunk: Chunk, kernel: LapackKernel, shares: int, params: dict[str, int | Param], **operands: MatrixBatch | None
) -> None:
    """Launch a kernel with a team for each share of each member's values."""
    chunk.of(chunk.members * shares).kernel(kernel, Task(), None, reports=False, params=params, **operands)


def _team_size(chunk: Chunk, largest: MatrixBatch) -> int:
    return direct_geometry(largest.rows * largest.cols, step.planned_device(chunk.device)).team.size


def _check(chunk: Chunk, d: MatrixBatch, e: MatrixBatch) -> None:
    chunk.check(d.t, -1)
    if not e.is_empty:
        chunk.check(e.t, -2)


def _rounded(chunk: Chunk, name: str, value: float, like: MatrixBatch) -> bytes:
    """A number beyond the type's range becomes infinite."""
    with np.errstate(over="ignore"):
        return chunk.real_bits(name, float(like.dtype.type(value)), like.dtype)


def count_up_to(chunk: Chunk, d: MatrixBatch, e: MatrixBatch, counts: MatrixBatch, ends: tuple[float, float]) -> None:
    """How many values are at most each of the two ends."""
    _check(chunk, d, e)
    names = "absolute_cutoff", "relative_cutoff"
    params: dict[str, int | Param] = {
        name: _rounded(chunk, "select_range", end, d) for name, end in zip(names, ends, strict=True)
    }
    chunk.kernel(_COUNT, Task(), params=params, a=d, b=e, values=counts)


def _bisect(chunk: Chunk, d: MatrixBatch, e: MatrixBatch, w: MatrixBatch, first_index: int, tolerance: float) -> None:
    width = _width(chunk, d)
    together = _VECTORS_TOGETHER if width > 1 else 1
    if tolerance > 0:
        tolerance = max(tolerance, float(np.finfo(d.dtype).smallest_subnormal))
    params: dict[str, int | Param] = {
        "first_index": first_index,
        "absolute_cutoff": _rounded(chunk, "tol", tolerance, d),
    }
    multisects = w.rows <= _MULTISECTED_TO
    shares = ceil_div(w.rows, together if multisects else _team_size(chunk, d) * width * together)
    _in_shares(chunk, _bisection(width, together, multisects), shares, params, a=d, b=e, values=w)


def _iterate_inversely(chunk: Chunk, d: MatrixBatch, e: MatrixBatch, w: MatrixBatch, v: MatrixBatch) -> None:
    """All vectors take a step at once, and a QR makes them orthonormal again.

    In a long chain of close values the QR cancels, which magnifies rounding errors in all directions. So the last step
    is as wide as such a chain can be: it leaves nothing to cancel, and still damps those errors.
    """
    n, count, width = v.rows, v.cols, _width(chunk, d)
    padded = chunk.temporary("iterates", n, round_up(count, width), d.dtype)
    notes = chunk.temporary("shifted factors", n, 4 * padded.cols, d.dtype)
    iterates, r = padded.block(cols=slice(count)), chunk.temporary("r of the iterates", count, count, d.dtype)
    shares = ceil_div(count, _team_size(chunk, notes) * width)
    narrow = _FILTER_WIDTH * float(np.finfo(d.dtype).eps)
    cutoffs = narrow, narrow, narrow * count
    for turn, cutoff in enumerate(cutoffs):
        params: dict[str, int | Param] = {"relative_cutoff": chunk.real_bits("the cutoff", cutoff, d.dtype)}
        start = padded if turn else None
        _in_shares(chunk, _inverse_iteration(width), shares, params, a=d, b=e, values=w, x=padded, y=notes, z=start)
        orthogonal.qr(chunk, iterates, r, v if turn == len(cutoffs) - 1 else iterates)


def _sweep(
    chunk: Chunk, d: MatrixBatch, e: MatrixBatch, w: MatrixBatch, v: MatrixBatch | None, first_index: int
) -> None:
    n = d.rows
    chunk.kernel(
        _VECTORS if v else _VALUES,
        Task(info_a=-1, info_b=-2),
        WorkspaceSpec(a=WorkspaceShape(n, n if v else 0), reals=WorkspaceShape(max(n, 2), 5)),
        reports=True,
        params={"first_index": first_index},
        a=d,
        b=e,
        x=v,
        values=w,
    )


def can_be_fused(n: int, tolerance: float) -> bool:
    """Bisection cannot, since it has shares of a member."""
    return n <= _SHORT and not tolerance


def _suits_sweeps(chunk: Chunk, d: MatrixBatch, count: int, has_vectors: bool) -> bool:
    n, kind = d.rows, step.planned_device(chunk.device).kind
    if has_vectors or n <= methods.ALWAYS_WHOLE:
        return methods.fits_spectrum(chunk, d.dtype, n, n)
    are_many = chunk.batch_size >= _MANY_MEMBERS.get(kind, _MANY_MEMBERS["gpu"])
    return are_many and (n <= _SHORT or (kind == "cpu" and _FEW_VALUES * count > n))


def eigh(
    chunk: Chunk,
    d: MatrixBatch,
    e: MatrixBatch,
    w: MatrixBatch,
    v: MatrixBatch | None,
    *,
    first_index: int,
    tolerance: float,
) -> None:
    """The values from `first_index` on. A positive `tolerance` asks for bisection to that width."""
    n = d.rows
    if w.is_empty:
        return
    if _suits_sweeps(chunk, d, w.rows, bool(v)) and (v or not tolerance):
        _sweep(chunk, d, e, w, v, first_index)
    else:
        _check(chunk, d, e)
        if not v:
            _bisect(chunk, d, e, w, first_index, tolerance)
        elif n > _SHORT and _FEW_VECTORS * w.rows <= n:
            _bisect(chunk, d, e, w, first_index, 0)
            _iterate_inversely(chunk, d, e, w, v)
        else:
            divide_and_conquer.eigh_tridiagonal(chunk, d, e, w, v, first_index=first_index)
    if v and tolerance:  # The vectors need values of the usual accuracy, whatever the caller wants.
        _bisect(chunk, d, e, w, first_index, tolerance)
