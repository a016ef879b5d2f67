"""What a kernel does otherwise as a stage of a fused one, whose operands are resident in the workspace.

Such an operand has a member in each lane, as the kernel's own matrices have. Its address is a CPU's whole one, or an
offset in a GPU's local memory.
"""

from __future__ import annotations

from numba.core import types

from ..abi.lapack_params import ResidentParams
from ..abi.scalars import SCALAR_TYPES
from ..lang import Params, Pointer, device
from ..lang.algebra import number, real, where
from ..lang.emit import Builder, Intrinsic, Value, intrinsic
from ..lang.functions import variant_of
from ..lang.matrices import matrix, zeros_like
from ..lang.memory import emit_load, emit_store
from ..lang.types import LaneNumber, Mask, Matrix, Vector
from . import frame
from .frame import resident_at
from .team import is_leader, lane_range, larger, smaller, sub_group_range, sync, team_range

RESIDENT = Params(ResidentParams)


@intrinsic
def _load_integers(at: Pointer, like: LaneNumber, bits: int) -> Intrinsic:
    integers = Pointer(SCALAR_TYPES[f"int{bits}"], at.space, aligned=True)
    return like.real, lambda builder, address, *_: builder.sitofp(
        emit_load(builder, integers, address, like.lanes), like.part.llvm
    )


@intrinsic
def _store_integers(at: Pointer, x: LaneNumber, bits: int) -> Intrinsic:
    integers = Pointer(SCALAR_TYPES[f"int{bits}"], at.space, aligned=True)

    def emit(builder: Builder, address: Value, value: Value, _: Value) -> None:
        emit_store(builder, integers, address, x.lanes, builder.fptosi(value, Vector(integers.scalar, x.lanes).llvm))

    return types.void, emit


@device
def _element_at(view: Params, i: int, like: LaneNumber) -> Pointer:
    return resident_at(view.address, like) + i * view.row_stride


@variant_of(frame.in_place, RESIDENT)
def in_place(args: Params, view: Params, member: int, like: LaneNumber) -> Matrix:
    return matrix(resident_at(view.address, like), view.row_stride, view.col_stride, like)


@variant_of(frame.put_number, RESIDENT)
def put_number(args: Params, view: Params, first: int, i: int, value: LaneNumber) -> None:
    frame.in_place(args, view, first, value)[i] = value


@variant_of(frame.number_at, RESIDENT)
def number_at(args: Params, view: Params, first: int, like: LaneNumber) -> LaneNumber:
    return frame.in_place(args, view, first, like)[0]


@variant_of(frame.index_as_number, RESIDENT)
def index_as_number(args: Params, view: Params, member: int, i: int, like: LaneNumber) -> LaneNumber:
    return _load_integers(_element_at(view, i, like), like, 32)


@device
def put_indices(view: Params, i: int, value: LaneNumber) -> None:
    _store_integers(_element_at(view, i, value), value, 32)


@variant_of(frame.stray_pivots, RESIDENT)
def stray_pivots(args: Params, member: int, i: int, like: LaneNumber) -> LaneNumber:
    pivot = frame.index_as_number(args, args.views.pivots, member, i, like)
    return where((pivot < 0) | (pivot >= args.views.pivots.rows), 1, real(like))


@variant_of(frame.put_rank, RESIDENT)
def put_rank(args: Params, first: int, rank: LaneNumber) -> None:
    if args.views.summary.rows and is_leader(args.team):
        _store_integers(_element_at(args.views.summary, 0, rank), rank, 64)


@variant_of(frame.rank_at, RESIDENT)
def rank_at(args: Params, member: int, like: LaneNumber) -> LaneNumber:
    return _load_integers(_element_at(args.views.summary, 0, like), like, 64)


@variant_of(frame.store_pivots, RESIDENT)
def store_pivots(args: Params, first: int, pivots: Matrix) -> None:
    for i in team_range(args.team, 0, args.views.pivots.rows):
        put_indices(args.views.pivots, i, pivots[i] + args.call.offset)


@device
def pivot_at(args: Params, i: int, rows: int, like: LaneNumber) -> LaneNumber:
    """Clamped to the rows, so that a bad one cannot reach other memory."""
    pivot = frame.index_as_number(args, args.views.pivots, 0, i, like) - args.call.offset
    return smaller(larger(pivot, real(like)), real(like) + (rows - 1))


@variant_of(frame.load_pivots, RESIDENT)
def load_pivots(args: Params, first: int, pivots: Matrix, rows: int) -> None:
    for i in team_range(args.team, 0, args.views.pivots.rows):
        pivots[i] = pivot_at(args, i, rows, zeros_like(pivots))


@device
def _outranks(new: LaneNumber, old: LaneNumber, strict: int) -> Mask:
    """As in `frame.report_info`, the first failure stays unless the new one's sign ranks higher."""
    sign = 1 if strict else -1
    return (old == 0) | ((new * sign < 0) & (old * sign > 0))


@variant_of(frame.report_info, RESIDENT)
def report_info(args: Params, first: int, info: LaneNumber, nan_flag_a: LaneNumber, nan_flag_b: LaneNumber) -> None:
    task, view = args.task, args.views.info
    zero = zeros_like(info)
    bad = where(nan_flag_a == 0, where(nan_flag_b == 0, zero, task.info_b), number(task.info_a, zero))
    if view.rows and is_leader(args.team):
        code = where(info == 0, zero, info + args.call.offset)
        code = where(_outranks(bad, code, task.strict), bad, code)
        if task.merges:
            earlier = frame.index_as_number(args, view, first, 0, zero)
            code = where(_outranks(code, earlier, task.strict), code, earlier)
        put_indices(view, 0, code)


@device
def read(args: Params, first: int, view: Params, to: Matrix) -> None:
    a = frame.in_place(args, view, first, zeros_like(to))
    for i in sub_group_range(args.team, 0, view.rows):
        for j in lane_range(args.team, 0, view.cols):
            to[i, j] = a[i, j] if -view.below <= j - i <= view.above else zeros_like(to)


@device
def write(args: Params, first: int, view: Params, source: Matrix) -> None:
    like = zeros_like(source)
    x = frame.in_place(args, view, first, like)
    if view.rows:
        sync(args.team)
        for i in sub_group_range(args.team, 0, view.rows):
            for j in lane_range(args.team, 0, view.cols):
                value = source[i, j] if -view.below <= j - i <= view.above else like
                x[i, j] = number(1, like) if view.unit and i == j else value
        sync(args.team)
