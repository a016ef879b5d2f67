"""The kernel that cuts a tridiagonal or a bidiagonal matrix into the leaves of divide and conquer.

The matrix is scaled, and padded to a power of two of equal leaves. The padding is a diagonal above all its values, with
no link to them. A tridiagonal leaf has the links to its neighbours taken off its corners, as Cuppen does. A bidiagonal
one is used without its last row, which returns in the merge that joins it to the next.
"""

from __future__ import annotations

from collections.abc import Callable

from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, div_mod_32
from ..lang.algebra import abs1, floor_pow2, inverse_power, lane_of, plus_product, where
from ..lang.types import LaneNumber
from ..lapack.team import is_leader, larger, sync, team_range
from .frame import kernel_of, member_of
from .reductions import group_max, group_sum

_PADDING = 1.25  # times Gershgorin's bound


@device
def _cut(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    team, n, total, side = args.team, args.diagonal.rows, args.padded.rows, args.leaves.cols
    diagonal, links = member_of(args.diagonal, member, like), member_of(args.links, member, like)
    padded, leaves = member_of(args.padded, member, like), member_of(args.leaves, member, like)
    zero = largest = nan_flag = bound = lane_of(like, 0)
    for i in team_range(team, 0, n):
        link = links[i] if i < n - 1 else zero
        largest = larger(largest, larger(abs1(diagonal[i]), abs1(link)))
        nan_flag = plus_product(plus_product(nan_flag, diagonal[i], zero), link, zero)
    nan_flag, power = group_sum(team, workspace, nan_flag), floor_pow2(group_max(team, workspace, largest))
    scale = inverse_power(power)
    for i in team_range(team, 0, n):  # Zeros stand in for a member that is not finite, so that the merges can sort.
        d, before = diagonal[i] * scale, links[i - 1] * scale if i else zero
        link = links[i] * scale if i < n - 1 else zero
        padded[i, 0], padded[i, 1] = where(nan_flag == 0, d, 0), where(nan_flag == 0, link, 0)
        bound = larger(bound, where(nan_flag == 0, abs1(d) + abs1(before) + abs1(link), 0))
    bound = group_max(team, workspace, bound)
    for i in team_range(team, n, total):
        padded[i, 0], padded[i, 1] = where(bound > 0, bound, 1) * _PADDING, 0
    sync(team)
    for index in team_range(team, 0, total * side):
        i, col = div_mod_32(index, side)
        row = div_mod_32(i, side)[1]
        before = padded[i - 1, 1] if i else zero
        if args.is_bidiagonal:
            leaves[i, col] = padded[i, col - row] if 0 <= col - row <= 1 else zero
        elif row == col:
            torn = (abs1(before) if row == 0 else zero) + (abs1(padded[i, 1]) if row == side - 1 else zero)
            leaves[i, col] = padded[i, 0] - torn
        else:
            leaves[i, col] = before if col == row - 1 else zero
        if args.left.rows:
            member_of(args.left, member, like)[i, col] = 1 if row == col else 0
    for i in team_range(team, 0, total):
        member_of(args.values, member, like)[i] = 0
    if is_leader(team):
        member_of(args.power, member, like)[0] = power + nan_flag


def leaves_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_cut, scalar, lanes, memory_space)
