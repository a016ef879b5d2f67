"""Cuts a batch into chunks: the runs of evenly spaced members that a kernel takes, with bounded temporaries."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from batchgemm_kernels.abi.lapack_params import ALL

from ...core.arguments import Arguments
from ...core.arithmetic import balanced_size
from ...core.dtypes import DType, Shape
from ...core.launch import View
from ...core.layout import merge_batch_axes
from ...core.program import LoopAxis, Program
from ...core.signature import Checks, Input, Operands, Result, Signature, batch_first
from .chunk import Chunk
from .matrices import MatrixBatch
from .spread import SpreadStep

MAX_TEMPORARIES = {"cpu": 32 << 20, "gpu": 512 << 20}  # bytes, unless one member needs more
# A CPU's chunk may take more, so that its cores have a member each.
_ENOUGH_MEMBERS, _MAX_CPU_TEMPORARIES = 16, 256 << 20
MAX_MEMBERS = 1 << 22  # of a launch
MAX_DIMENSION = 1 << 24  # an index is held in the kernel's own real type

Body = Callable[..., None]  # takes a `Chunk`, and by name a `MatrixBatch` for each input and result, and `rcond`


def chunked_signature(
    given: Arguments,
    inputs: Sequence[Input],
    results: Sequence[Result],
    body: Body,
    checks: Checks | None = None,
    *,
    assemble: Callable[..., object] | None = None,
    max_dimension: int = MAX_DIMENSION,
) -> Signature:
    """The signature of a routine whose `body` plans one chunk. It refuses members that no kernel can index."""
    sizes = []
    for operand in inputs:
        shape = given.shape(operand.name)
        axes = batch_first(len(shape), operand.rank, operand.core_axes)
        rows, cols = _as_matrix([shape[axis] for axis in axes], operand.rank, 1)
        if max(rows, cols) > max_dimension:
            raise ValueError(
                f"{given.routine}: {operand.name} is {rows} x {cols}, and a side may be at most {max_dimension}"
            )
        _check_size(given.routine, operand.name, rows, cols)
        sizes.append(f"{operand.name} {rows} x {cols}")
    for result in results:
        _check_size(given.routine, f"the result {result.name}", *_as_matrix(result.core, len(result.core), 1))
    summary = ", ".join([given.routine, *sizes])
    plan = partial(plan_converted, body=body)
    return Signature(summary, tuple(inputs), tuple(results), plan, checks, assemble, body=body)


def _check_size(routine: str, name: str, rows: int, cols: int) -> None:
    if rows * cols > ALL:
        raise ValueError(f"{routine}: {name} is {rows} x {cols}, and a member may have at most {ALL} elements")


def _as_matrix(values: Sequence[int], rank: int, missing: int) -> tuple[int, int]:
    """The extents or strides of the last `rank` axes, for rows and columns. A vector is a column."""
    core = values[len(values) - rank :] if rank <= len(values) else [missing] * (rank - len(values)) + list(values)
    rows, cols, *_ = *core, missing, missing
    return rows, cols


def ranks_in(signature: Signature, views: Mapping[str, View]) -> dict[str, int]:
    """`info` and `rcond` have one number for each member."""
    ranks = dict.fromkeys(views, 0)
    ranks |= {operand.name: operand.rank for operand in signature.inputs}
    return ranks | {result.name: len(result.core) for result in signature.results}


def plan_converted(program: Program, operands: Operands, body: Body) -> None:
    """The body gets each operand aligned and in the type that the signature wants, through a temporary if need be."""
    signature, views = operands.signature, operands.views
    wanted: dict[str, DType] = {}
    dtypes = {operand.name: operand.dtype for operand in signature.inputs}
    for name, dtype in (dtypes | {result.name: result.dtype for result in signature.results}).items():
        if name in views and dtype is not None:
            layout = views[name].layout
            if layout.dtype != dtype or not layout.is_aligned or layout.is_lazy:
                wanted[name] = dtype
    results = {result.name: result for result in signature.results}

    def with_conversions(chunk: Chunk, **given: MatrixBatch) -> None:
        plain = {
            name: chunk.temporary(f"plain {name}", given[name].rows, given[name].cols, wanted[name]) for name in wanted
        }
        for name in wanted:
            if name not in results or results[name].keeps_rest:
                chunk.convert(plain[name], given[name])
        body(chunk, **given | plain)
        if not chunk.has_codes:
            chunk.set_zero(chunk.info)
        for name in wanted:
            if name in results:
                chunk.convert(given[name], plain[name])

    checks_finite = bool(signature.checks and signature.checks.finite)
    plan_chunks(program, operands.batch, views, ranks_in(signature, views), with_conversions, checks_finite)


def plan_chunks(
    program: Program,
    batch: Shape,
    views: Mapping[str, View],
    ranks: Mapping[str, int],
    body: Body,
    checks_finite: bool = False,
) -> None:
    """Kernels take the longest run of evenly spaced members, and the host loops over the rest."""
    if 0 in batch:
        return
    extents, merged = merge_batch_axes(batch, [_batch_strides(views[name], ranks[name], batch) for name in views])
    strides = dict(zip(views, merged, strict=True))
    axis = extents.index(max(extents))
    extent = extents[axis]

    def loop_axis(index: int, turns: int, step: int = 1) -> LoopAxis:
        return LoopAxis(turns, {str(views[name].address.buffer): strides[name][index] * step for name in views})

    outer = [loop_axis(index, turns) for index, turns in enumerate(extents) if index != axis]

    def planned(first: int, members: int, loop: list[LoopAxis]) -> Chunk:
        batches = {
            name: matrix_batch(views[name], ranks[name], first, members, strides[name][axis], loop) for name in views
        }
        chunk = Chunk(program, members, batches.pop("info", None), checks_finite)
        chunk.batch_size = extent
        body(chunk, **batches)
        return chunk

    def full_chunks(max_members: int) -> tuple[Chunk, list[LoopAxis]]:
        length = balanced_size(extent, max_members)
        loop = [*outer, loop_axis(axis, extent // length, length)]
        return planned(0, length, loop), loop

    chunk, loop = full_chunks(MAX_MEMBERS)
    room, per_member = MAX_TEMPORARIES.get(program.device.kind, 0), sum(chunk.temporaries.values())
    if program.device.kind == "cpu" and any(isinstance(step, SpreadStep) for step in chunk.steps):
        room = max(room, min(_ENOUGH_MEMBERS * per_member, _MAX_CPU_TEMPORARIES))
    if chunk.members > 1 and chunk.members * per_member > room:
        chunk, loop = full_chunks(max(room // per_member, 1))
    _add(program, chunk, loop)
    if rest := extent % chunk.members:
        _add(program, planned(extent - rest, rest, outer), outer)


def _add(program: Program, chunk: Chunk, loop: list[LoopAxis]) -> None:
    program.add(chunk.steps, loop)
    for buffer, size in chunk.temporaries.items():
        program.reserve(buffer, size * chunk.members)
    for buffer, size in chunk.shared_temporaries.items():
        program.reserve(buffer, size)


def _batch_strides(view: View, rank: int, batch: Shape) -> list[int]:
    """Broadcast to the whole batch."""
    shape = view.layout.shape[: max(len(view.layout.shape) - rank, 0)]
    strides = [stride if extent > 1 else 0 for extent, stride in zip(shape, view.layout.strides, strict=False)]
    return [0] * (len(batch) - len(strides)) + strides


def matrix_batch(
    view: View, rank: int, first: int = 0, count: int = 1, batch_stride: int = 0, loop: Sequence[LoopAxis] = ()
) -> MatrixBatch:
    layout, buffer = view.layout, str(view.address.buffer)
    rows, cols = _as_matrix(layout.shape, rank, 1)
    row_stride, col_stride = _as_matrix(layout.strides, rank, 0)
    return MatrixBatch(
        view.address.shifted(first * batch_stride),
        layout.dtype,
        count,
        rows,
        cols,
        batch_stride=batch_stride,
        row_stride=row_stride if rows > 1 else layout.dtype.itemsize,  # one element counts as contiguous
        col_stride=col_stride if cols > 1 else layout.dtype.itemsize,
        buffer_alignment=math.gcd(layout.alignment, *(axis.strides[buffer] for axis in loop if axis.extent > 1)),
        conjugate=layout.conjugate,
        negative=layout.negative,
    )
