"""What every kernel does around its algorithm: it finds its members and workspace, and moves vectors and `info`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from numba.core import types

from ..abi.scalars import SCALAR_TYPES, ScalarType
from ..abi.workspace_pool import WORKSPACE_SIZE
from ..lang import (
    LOCAL,
    Params,
    Pointer,
    device,
    div_mod,
    group_id,
    group_memory,
    local_id,
    maximum,
    minimum,
    pointer,
    unrolled,
)
from ..lang.algebra import in_all_lanes, is_lane, lane_count, lane_of, number, real, to_int, where
from ..lang.emit import Builder, Intrinsic, Value, call, intrinsic
from ..lang.matrices import matrix, zeros_like
from ..lang.types import LaneNumber, Mask, Matrix
from ..lang.workspace_pool import acquire_workspace, release_workspace
from .team import is_leader, sync, team_range

_INT32 = Pointer(SCALAR_TYPES["int32"], aligned=True)
_INT64 = Pointer(SCALAR_TYPES["int64"], aligned=True)


@intrinsic
def resident_at(address: types.Integer, like: LaneNumber) -> Intrinsic:
    """A place in a fused kernel's workspace. Only a CPU has several lanes, and only a GPU has local memory."""
    if like.lanes > 1:
        anywhere = Pointer(like.scalar, aligned=True)
        return anywhere, lambda builder, address, _: builder.inttoptr(address, anywhere.llvm)
    local = Pointer(like.scalar, LOCAL, aligned=True)

    def emit(builder: Builder, offset: Value, _: Value) -> Value:
        return builder.gep(call(builder, "builtin.group_memory", local.llvm), [offset], True)

    return local, emit


@cache
def kernel_of(body: Callable[..., None], scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    """Runs `body(args, first, workspace, like)` on a group's units. `first` is the team's first member.

    The workspace's `memory_space` is "pool", "local" or "global", or "resident" for a stage of a fused kernel, which
    has one unit. `like` is a zero of the type to compute in.
    """
    kind = LaneNumber(scalar, lanes)

    def stage(args: Params) -> None:
        like = zeros_like(kind)
        body(args, 0, resident_at(args.call.workspace, like), like)

    if memory_space == "resident":
        return stage
    in_local, in_global = Pointer(scalar, LOCAL, aligned=True), Pointer(scalar, aligned=True)

    @device
    def in_local_memory(args: Params, team: int) -> Pointer:
        return group_memory(in_local) + team * args.workspace_views.size

    @device
    def in_global_memory(args: Params, team: int) -> Pointer:
        return pointer(
            args.call.workspace + (group_id() * args.team.teams + team) * args.workspace_views.size, in_global
        )

    @device
    def in_the_pool(args: Params, team: int) -> Pointer:
        if args.workspace_views.size > WORKSPACE_SIZE:  # so that large members need no kernel of their own
            return in_global_memory(args, team)
        return pointer(acquire_workspace(args.call.workspace), in_global)

    acquire = {"pool": in_the_pool, "local": in_local_memory, "global": in_global_memory}[memory_space]

    @device
    def release_to_pool(args: Params, workspace: Pointer) -> None:
        if args.workspace_views.size <= WORKSPACE_SIZE:
            release_workspace(workspace)

    @device
    def keep(args: Params, workspace: Pointer) -> None:
        pass

    release = release_to_pool if memory_space == "pool" else keep

    def kernel(args: Params) -> None:
        team = div_mod(local_id(), args.team.size)[0] & (args.team.teams - 1)
        units = args.call.units_per_group
        workspace = acquire(args, team)
        for unit in range(units):
            first = (group_id() * units + unit) * args.team.teams * lanes
            if first >= args.call.members:
                break
            body(args, first + team * lanes, workspace, zeros_like(kind))
            sync(args.team)
        release(args, workspace)

    return kernel


@device
def workspace_view(workspace: Pointer, view: Params, like: LaneNumber) -> Matrix:
    return matrix(workspace + view.start, view.row_stride, view.col_stride, like)


@device
def address_of(args: Params, view: Params, member: int) -> int:
    """A team or a lane that has no member repeats the last one, and writes nothing."""
    return view.address + minimum(member, args.call.members - 1) * view.batch_stride


@device
def in_place(args: Params, view: Params, member: int, like: LaneNumber) -> Matrix:
    """A view of one member of an operand, in the caller's memory."""
    return matrix(pointer(address_of(args, view, member), _INT32), view.row_stride, view.col_stride, lane_of(like, 0))


@device
def index_at(args: Params, view: Params, member: int, i: int) -> int:
    return pointer(address_of(args, view, member) + i * view.row_stride, _INT32)[0]


@device
def index_as_number(args: Params, view: Params, member: int, i: int, like: LaneNumber) -> LaneNumber:
    return number(index_at(args, view, member, i), real(like))


@device
def stray_pivots(args: Params, member: int, i: int, like: LaneNumber) -> LaneNumber:
    """1 if pivot i is out of range, or else 0."""
    view = args.views.pivots
    high = (
        pointer(address_of(args, view, member) + i * view.row_stride + view.col_stride, _INT32)[0]
        if view.cols > 1
        else 0
    )
    return number(0 if high == 0 and 0 <= index_at(args, view, member, i) < view.rows else 1, real(like))


@device
def put_index(args: Params, view: Params, member: int, i: int, value: int) -> None:
    if member < args.call.members:
        pointer(address_of(args, view, member) + i * view.row_stride, _INT32)[0] = value


@device
def put_number(args: Params, view: Params, first: int, i: int, value: LaneNumber) -> None:
    for lane in unrolled(lane_count(value)):
        if first + lane < args.call.members:
            in_place(args, view, first + lane, value)[i] = lane_of(value, lane)


@device
def number_at(args: Params, view: Params, first: int, like: LaneNumber) -> LaneNumber:
    value = zeros_like(like)
    for lane in unrolled(lane_count(like)):
        value = where(is_lane(lane, like), in_all_lanes(in_place(args, view, first + lane, like)[0], like), value)
    return value


@device
def put_rank(args: Params, first: int, rank: LaneNumber) -> None:
    for lane in unrolled(lane_count(rank)):
        if args.views.summary.rows and is_leader(args.team) and first + lane < args.call.members:
            pointer(address_of(args, args.views.summary, first + lane), _INT64)[0] = to_int(rank, lane)


@device
def rank_at(args: Params, member: int, like: LaneNumber) -> LaneNumber:
    return number(pointer(address_of(args, args.views.summary, member), _INT64)[0], real(like))


@device
def store_pivots(args: Params, first: int, pivots: Matrix) -> None:
    for i in team_range(args.team, 0, args.views.pivots.rows):
        value = pivots[i]
        for lane in unrolled(lane_count(value)):
            put_index(args, args.views.pivots, first + lane, i, to_int(value, lane) + args.call.offset)


@device
def pivot_at(args: Params, member: int, i: int, rows: int) -> int:
    """A pivot, clamped to the rows, so that a bad one from the caller cannot reach other memory."""
    return minimum(maximum(index_at(args, args.views.pivots, member, i) - args.call.offset, 0), rows - 1)


@device
def load_pivots(args: Params, first: int, pivots: Matrix, rows: int) -> None:
    for i in team_range(args.team, 0, args.views.pivots.rows):
        value = zeros_like(pivots)
        for lane in unrolled(lane_count(value)):
            value = where(is_lane(lane, value), pivot_at(args, first + lane, i, rows), value)
        pivots[i] = value


@device
def raise_status(args: Params) -> None:
    """Every writer stores the same value, so it needs no atomic."""
    if args.call.status:
        pointer(args.call.status, _INT32)[0] = 1


@device
def merged_code(old: int, new: int, strict: int) -> int:
    """The first failure stays, unless the new one's sign ranks higher: negative if `strict`, or else positive."""
    return new if (old == 0) | ((new < 0) & (old > 0) if strict else (new > 0) & (old < 0)) else old


@device
def first_failure(info: LaneNumber, fails: Mask, position: int) -> LaneNumber:
    return where(fails & (info == 0), position, info)


@device
def report_info(args: Params, first: int, info: LaneNumber, nan_flag_a: LaneNumber, nan_flag_b: LaneNumber) -> None:
    """Store each member's `info`: LAPACK's, or the task's code for an operand whose NaN flag is set."""
    task, view = args.task, args.views.info
    zero = real(zeros_like(info))
    bad = where(nan_flag_a == 0, where(nan_flag_b == 0, zero, task.info_b), number(task.info_a, zero))
    if view.rows and is_leader(args.team):
        for lane in unrolled(lane_count(info)):
            value = to_int(info, lane)
            value = merged_code(value + args.call.offset if value else 0, to_int(bad, lane), task.strict)
            if task.merges and first + lane < args.call.members:
                value = merged_code(index_at(args, view, first + lane, 0), value, task.strict)
            put_index(args, view, first + lane, 0, value)
            if value and first + lane < args.call.members:
                raise_status(args)
