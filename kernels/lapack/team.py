"""The work-items that share a member: how they share loops, and how they agree.

On a CPU a team is one work-item, and all of this compiles to nothing. Every team of a group takes the same branches
around a `sync` or a reduction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from numba.core import types

from ..abi.scalars import SCALAR_TYPES
from ..lang import Params, barrier, device, local_id, maximum, minimum, unrolled
from ..lang.algebra import assembled, lane_count, parts, to_int, where
from ..lang.emit import Builder, Intrinsic, Value, call, constant, intrinsic
from ..lang.groups import all_shuffled, emit_lane_id
from ..lang.loops import start_span
from ..lang.params import param_address
from ..lang.types import I64, LaneNumber, Mask, Span


def _distributed_range(step_and_offset: Callable[..., tuple[Value, Value]]) -> Callable[..., Iterable[int]]:
    @intrinsic
    def shared(team: Params, start: types.Integer, stop: types.Integer, together: types.Integer = None) -> Intrinsic:
        def emit(builder: Builder, params: Value, start: Value, stop: Value, together: Value = None) -> Value:
            size, width = (builder.load(param_address(builder, team, params, name)) for name in ("size", "width"))
            rank = builder.urem(call(builder, "builtin.local_id", I64), size)
            step, offset = step_and_offset(builder, rank, size, width)
            return start_span(builder, start, stop, builder.mul(step, together or I64(1)), offset)

        return Span(), emit

    return shared


# `team_range(team, start, stop)` deals a range out to the team's work-items. `sub_group_range` deals it out to the
# team's sub-groups, and `lane_range` to the items of each sub-group, so a nest of those two covers a rectangle.
# A fourth argument multiplies the step.
team_range = _distributed_range(lambda builder, rank, size, width: (size, rank))
lane_range = _distributed_range(lambda builder, rank, size, width: (width, builder.urem(rank, width)))
sub_group_range = _distributed_range(
    lambda builder, rank, size, width: (builder.udiv(size, width), builder.udiv(rank, width))
)


@intrinsic
def _shuffle_xor(x: LaneNumber, halving: types.Integer) -> Intrinsic:
    """`x` of the lane whose id differs in the bit `halving`: one step of a butterfly reduction."""

    def emit(builder: Builder, value: Value, halving: Value) -> Value:
        if x.lanes > 1:
            return value
        lane = builder.xor(emit_lane_id(builder), builder.shl(I64(1), halving))
        return assembled(builder, x, all_shuffled(builder, parts(builder, x, value, x), lane))

    return x, emit


@device
def is_leader(team: Params) -> bool:
    return local_id() & (team.size - 1) == 0


@device
def sync(team: Params) -> None:
    if team.size > 1:
        barrier()


@device
def sync_group(team: Params) -> None:
    """Wait for all the teams of the group, which fill and empty each other's workspaces."""
    if team.size * team.teams > 1:
        barrier()


@device
def larger(x: LaneNumber, y: LaneNumber) -> LaneNumber:
    """The larger number, or `x` if `y` is NaN."""
    return where(y > x, y, x)


@device
def smaller(x: LaneNumber, y: LaneNumber) -> LaneNumber:
    return where(y < x, y, x)


@device
def team_sum(team: Params, x: LaneNumber) -> LaneNumber:
    """The sum after a `lane_range` loop. Each sub-group of a team runs that for itself, so no barrier is needed."""
    for halving in unrolled(team.log2_width):
        x = x + _shuffle_xor(x, halving)
    return x


@device
def team_max(team: Params, x: LaneNumber) -> LaneNumber:
    for halving in unrolled(team.log2_width):
        x = larger(x, _shuffle_xor(x, halving))
    return x


@device
def team_argmax(team: Params, best: LaneNumber, index: LaneNumber) -> tuple[LaneNumber, LaneNumber]:
    """The team's largest `best`, and its index. The lowest index wins a tie."""
    for halving in unrolled(team.log2_width):
        other, other_index = _shuffle_xor(best, halving), _shuffle_xor(index, halving)
        wins = (other > best) | ((other == best) & (other_index < index))
        best, index = where(wins, other, best), where(wins, other_index, index)
    return best, index


@device
def lowest(index: LaneNumber) -> int:
    """The smallest index in any lane."""
    found = to_int(index, 0)
    for lane in unrolled(lane_count(index)):
        found = minimum(found, to_int(index, lane))
    return found


@device
def highest(index: LaneNumber) -> int:
    """The largest index in any lane."""
    found = to_int(index, 0)
    for lane in unrolled(lane_count(index)):
        found = maximum(found, to_int(index, lane))
    return found


@device
def group_highest(team: Params, index: LaneNumber) -> int:
    """The largest index of any member of the group, which may therefore steer a branch that holds a barrier."""
    for halving in unrolled(team.log2_sub_group - team.log2_width):
        index = larger(index, _shuffle_xor(index, team.log2_width + halving))
    return highest(index)


@intrinsic
def _as_number(mask: Mask) -> Intrinsic:
    kind = LaneNumber(SCALAR_TYPES["float32"], mask.lanes)
    return kind, lambda builder, value: builder.select(value, constant(kind.llvm, 1), constant(kind.llvm, 0))


@device
def group_any(team: Params, mask: Mask) -> bool:
    """Whether it holds for any member of the group. Like `group_highest`, it may steer a branch with a barrier."""
    return group_highest(team, _as_number(mask)) > 0
