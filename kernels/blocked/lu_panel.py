"""The LU of a tall panel, with partial pivoting. The workspace holds its transpose, so a strip runs down a column."""

from __future__ import annotations

from collections.abc import Callable

from ..abi.blocked_params import BLOCK
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, minimum, span
from ..lang.algebra import abs1, in_all_lanes, lane_count, lane_of, minus_product, real, to_int, where
from ..lang.matrices import submatrix, transposed
from ..lang.types import LaneNumber, Matrix
from ..lapack.elimination import multiplier_of, pivot_divisor
from ..lapack.frame import first_failure
from ..lapack.team import is_leader, larger, sync, team_range
from .frame import index_of, kernel_of, member_of, report, rows_in
from .reductions import group_argmax
from .substitution import solve_block
from .tiles import (
    copy_tile,
    is_by_rows,
    load_panel,
    load_strip,
    positions,
    store_strip,
    strip_start,
    subtract_block_product,
)


@device
def _candidates(team: Params, columns: Matrix, k: int, rows: int, like: LaneNumber) -> tuple[LaneNumber, LaneNumber]:
    """The size and the row of each lane's best pivot for column k."""
    best, index = real(like) - 1, real(like) + k
    for i in team_range(team, strip_start(k, like), rows, lane_count(like)):
        places = positions(i, like)
        size = where(places >= k, abs1(load_strip(columns, k, i, like)), -1)
        best, index = larger(best, size), where(size > best, places, index)
    return best, index


@device
def _eliminate(
    team: Params, columns: Matrix, k: int, end: int, rows: int, pivot: LaneNumber, like: LaneNumber
) -> tuple[LaneNumber, LaneNumber]:
    """Turn column k into multipliers, and update those up to `end`. It returns the next one's `_candidates`."""
    scale, inverse = pivot_divisor(pivot)
    scales, inverses, pivots = in_all_lanes(scale, like), in_all_lanes(inverse, like), in_all_lanes(pivot, like)
    best, index = real(like) - 1, real(like) + (k + 1)
    for i in team_range(team, strip_start(k + 1, like), rows, lane_count(like)):
        places = positions(i, like)
        is_below, old = places > k, load_strip(columns, k, i, like)
        multiplier = multiplier_of(old, pivots, scales, inverses)
        store_strip(columns, k, i, where(is_below, multiplier, old))
        for back in span(1, end - k):  # The next column comes last, so that it stays in `old`.
            old = load_strip(columns, end - back, i, like)
            old = where(is_below, minus_product(old, multiplier, in_all_lanes(columns[end - back, k], like)), old)
            store_strip(columns, end - back, i, old)
        size = where(is_below, abs1(old), -1)
        best, index = larger(best, size), where(size > best, places, index)
    return best, index


@device
def _factor(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    team, rows, cols = args.team, args.a.rows, args.a.cols
    a, columns, one = member_of(args.a, member, like), rows_in(args.call, workspace, like), lane_of(like, 0)
    panel, info = transposed(columns), real(one)
    load_panel(args, columns, a, like)
    for start in span(0, cols, BLOCK):
        end = minimum(start + BLOCK, cols)
        sizes, places = _candidates(team, columns, start, rows, like)
        for k in span(start, end):
            best, index = group_argmax(team, workspace, sizes, places)
            row = minimum(to_int(index, 0), rows - 1)  # The padding wins in a column of NaN.
            info = first_failure(info, best == 0, k + 1)
            if is_leader(team):
                index_of(args.pivots, member, k)[0] = row + args.offset
            for j in team_range(team, 0, cols):
                panel[k, j], panel[row, j] = panel[row, j], panel[k, j]
            sync(team)
            sizes, places = _eliminate(team, columns, k, end, rows, where(best == 0, 1, panel[k, k]), like)
        sync(team)
        if end < cols:
            block = submatrix(panel, start, start)
            for j in team_range(team, BLOCK, cols - start):
                solve_block(block, block, block, j, BLOCK, True, False, one)
            sync(team)
            rest, right, below = (
                submatrix(columns, end, end),
                submatrix(columns, end, start),
                submatrix(columns, start, end),
            )
            subtract_block_product(team, rest, right, below, cols - end, rows - end, team.size, False, like)
            sync(team)
    copy_tile(team, a, panel, rows, cols, is_by_rows(args.a), like)
    report(args, member, to_int(where(info == 0, info, info + args.offset), 0))


def lu_panel_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_factor, scalar, lanes, memory_space)
