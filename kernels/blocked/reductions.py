"""Reductions over the lanes of a strip and the items of a group. All items take part, and all get the result."""

from __future__ import annotations

from ..lang import Params, Pointer, device, local_id, minimum, span, unrolled
from ..lang.algebra import lane_count, lane_of, real, where
from ..lang.matrices import matrix, zeros_like
from ..lang.strips import exchanged, halvings, holds
from ..lang.types import LaneNumber, Matrix
from ..lapack.basics import magnitude
from ..lapack.team import lane_range, larger, sub_group_range, sync, team_argmax, team_max, team_range, team_sum
from .tiles import read_strip


@device
def rank_in(team: Params) -> int:
    return local_id() & (team.size - 1)


@device
def sub_groups_of(team: Params) -> int:
    return team.size >> team.log2_width


@device
def _published(team: Params, scratch: Pointer, x: LaneNumber, y: LaneNumber) -> Matrix:
    """A row for each sub-group, with its two numbers."""
    slots, rank = matrix(scratch, 32, 16, x), rank_in(team)
    sync(team)
    if rank & (team.width - 1) == 0:
        slots[rank >> team.log2_width, 0], slots[rank >> team.log2_width, 1] = x, y
    sync(team)
    return slots


@device
def sub_group_sum(team: Params, x: LaneNumber) -> LaneNumber:
    for halving in unrolled(halvings(x)):
        x = x + exchanged(x, halving)
    return team_sum(team, lane_of(x, 0))


@device
def group_sum(team: Params, scratch: Pointer, x: LaneNumber) -> LaneNumber:
    total = sub_group_sum(team, x)
    if team.size == team.width:
        sync(team)
        return total
    slots = _published(team, scratch, total, total)
    total = zeros_like(total)
    for i in lane_range(team, 0, sub_groups_of(team)):
        total += slots[i]
    return team_sum(team, total)


@device
def sub_group_max(team: Params, x: LaneNumber) -> LaneNumber:
    for halving in unrolled(halvings(x)):
        x = larger(x, exchanged(x, halving))
    return team_max(team, lane_of(x, 0))


@device
def group_max(team: Params, scratch: Pointer, x: LaneNumber) -> LaneNumber:
    largest = sub_group_max(team, x)
    if team.size == team.width:
        sync(team)
        return largest
    slots = _published(team, scratch, largest, largest)
    for i in lane_range(team, 0, sub_groups_of(team)):
        largest = larger(largest, slots[i])
    return team_max(team, largest)


@device
def _better(
    best: LaneNumber, index: LaneNumber, other: LaneNumber, other_index: LaneNumber
) -> tuple[LaneNumber, LaneNumber]:
    wins = (other > best) | ((other == best) & (other_index < index))
    return where(wins, other, best), where(wins, other_index, index)


@device
def group_argmax(
    team: Params, scratch: Pointer, sizes: LaneNumber, places: LaneNumber
) -> tuple[LaneNumber, LaneNumber]:
    """The largest size, and its place. The lowest place wins a tie."""
    for halving in unrolled(halvings(sizes)):
        sizes, places = _better(sizes, places, exchanged(sizes, halving), exchanged(places, halving))
    best, index = team_argmax(team, lane_of(sizes, 0), lane_of(places, 0))
    if team.size == team.width:
        sync(team)
        return best, index
    slots = _published(team, scratch, best, index)
    for i in unrolled(sub_groups_of(team)):
        best, index = _better(best, index, slots[i, 0], slots[i, 1])
    return best, index


@device
def one_norm(team: Params, scratch: Pointer, sums: Matrix, parts: int, cols: int, like: LaneNumber) -> LaneNumber:
    """From the `sums` that the copy kernel has written. NaN counts as an infinity."""
    norm = zeros_like(like)
    for j in team_range(team, 0, cols, lane_count(like)):
        total = zeros_like(like)
        for part in span(0, parts):
            total += read_strip(sums, part, j, cols, like)
        norm = larger(norm, where(total == total, total, 1 / zeros_like(like)))
    return group_max(team, scratch, norm)


@device
def is_upper(team: Params, a: Matrix, rows: int, cols: int, scratch: Pointer) -> bool:
    """Whether all is zero below the diagonal. It looks at ever more rows, so that a full member costs little."""
    first = 1
    while first < rows:
        largest = real(zeros_like(a))
        for i in sub_group_range(team, first, minimum(8 * first, rows)):
            for j in lane_range(team, 0, minimum(i, cols)):
                largest = larger(largest, magnitude(a[i, j]))
        if holds(group_max(team, scratch, largest) > 0):
            return False
        first *= 8
    return True
