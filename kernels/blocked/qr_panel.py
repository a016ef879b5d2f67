"""The QR of a panel. The workspace holds its transpose, so a strip runs down a column.

With column pivoting, the whole matrix is one panel.
"""

from __future__ import annotations

from collections.abc import Callable

from ..abi.lapack_params import SUM_BLOCK
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, minimum, span, unrolled
from ..lang.algebra import (
    conj,
    floor_pow2,
    in_all_lanes,
    inverse_power,
    lane_count,
    minus_product,
    plus_abs2,
    plus_product,
    real,
    sqrt,
    to_int,
    where,
)
from ..lang.matrices import numbers, submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Matrix
from ..lapack.basics import magnitude
from ..lapack.sums import compensated_add
from ..lapack.team import is_leader, lane_range, larger, sync, team_range
from .frame import contiguous_member_of, index_of, kernel_of, member_of, rows_in
from .reductions import group_argmax, rank_in, sub_group_max, sub_group_sum, sub_groups_of
from .reflectors import make_reflector, note_tau
from .tiles import copy_tile, is_by_rows, load_panel, load_strip, positions, store_strip, strip_start

_MAX_COLUMNS = 4


@device
def _reflect(
    team: Params, reflectors: Matrix, k: int, tau: LaneNumber, columns: Matrix, rows: int, cols: int, like: LaneNumber
) -> None:
    """Apply the adjoint of reflector k. A sub-group takes `team.rows` columns at a time."""
    sums, errors, held = numbers(like, _MAX_COLUMNS), numbers(like, _MAX_COLUMNS), numbers(like, _MAX_COLUMNS)
    lanes, top = lane_count(like), strip_start(k, like)
    run = SUM_BLOCK * team.width * lanes
    for base in span(0, cols, sub_groups_of(team) * team.rows):
        first = base + (rank_in(team) >> team.log2_width) * team.rows
        end = rows if first < cols else 0
        for r in unrolled(team.rows):
            sums[r] = errors[r] = like
        for start in span(top, end, run):
            for r in unrolled(team.rows):
                held[r] = like
            for i in lane_range(team, start, minimum(start + run, end), lanes):
                v = conj(load_strip(reflectors, k, i, like))
                for r in unrolled(team.rows):  # A column that is taken twice gets the same numbers twice.
                    held[r] = plus_product(held[r], v, load_strip(columns, minimum(first + r, cols - 1), i, like))
            for r in unrolled(team.rows):
                sums[r], errors[r] = compensated_add(sums[r], errors[r], held[r])
        for r in unrolled(team.rows):
            sums[r] = in_all_lanes(conj(tau) * sub_group_sum(team, sums[r]), like)
        for i in lane_range(team, top, end, lanes):
            v = load_strip(reflectors, k, i, like)
            for r in unrolled(team.rows):
                held[r] = load_strip(columns, minimum(first + r, cols - 1), i, like)
            for r in unrolled(team.rows):
                store_strip(columns, minimum(first + r, cols - 1), i, minus_product(held[r], v, sums[r]))
    sync(team)


@device
def _length(team: Params, columns: Matrix, j: int, k: int, end: int, like: LaneNumber) -> LaneNumber:
    """Of column j from row k on. It is summed anew, since updating it loses digits."""
    sizes = squares = error = real(like)
    for i in lane_range(team, strip_start(k, like), end, lane_count(like)):
        sizes = larger(sizes, where(positions(i, like) >= k, magnitude(load_strip(columns, j, i, like)), 0))
    power = floor_pow2(sub_group_max(team, sizes))
    scales, run = in_all_lanes(inverse_power(power), like), SUM_BLOCK * team.width * lane_count(like)
    for start in span(strip_start(k, like), end, run):
        block = real(like)
        for i in lane_range(team, start, minimum(start + run, end), lane_count(like)):
            block = plus_abs2(block, where(positions(i, like) >= k, load_strip(columns, j, i, like), 0) * scales)
        squares, error = compensated_add(squares, error, block)
    return sqrt(sub_group_sum(team, squares)) * power


@device
def _bring_longest(args: Params, member: int, columns: Matrix, k: int, scratch: Pointer, like: LaneNumber) -> None:
    team, rows, cols = args.team, args.a.rows, args.a.cols
    best, index = real(zeros_like(columns)) - 1, real(zeros_like(columns)) + k
    for base in span(k, cols, sub_groups_of(team)):
        j = base + (rank_in(team) >> team.log2_width)
        length = _length(team, columns, j, k, rows if j < cols else 0, like)
        if j < cols:
            best, index = larger(best, length), where(length > best, j, index)
    longest = to_int(group_argmax(team, scratch, best, index)[1], 0)
    for i in team_range(team, 0, rows, lane_count(like)):
        first, second = load_strip(columns, k, i, like), load_strip(columns, longest, i, like)
        store_strip(columns, k, i, second)
        store_strip(columns, longest, i, first)
    if is_leader(team):
        here, there = index_of(args.order, member, k), index_of(args.order, member, longest)
        here[0], there[0] = there[0], here[0]
    sync(team)


@device
def _factor(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    """Each column's part of R leaves for `a` before its reflector is made, so that the workspace ends as V."""
    team, rows, cols, steps = args.team, args.a.rows, args.a.cols, args.v.cols
    a, columns = member_of(args.a, member, like), rows_in(args.call, workspace, like)
    for j in team_range(team, 0, args.order.rows):
        index_of(args.order, member, j)[0] = j
    load_panel(args, columns, a, like)
    for k in span(0, cols):
        if args.order.rows and k < steps:
            _bring_longest(args, member, columns, k, workspace, like)
        for i in team_range(team, 0, minimum(k, rows)):
            a[i, k], columns[k, i] = columns[k, i], 0
        if k < steps:
            tau, beta = make_reflector(team, submatrix(columns, k, 0), k, rows, workspace, like)
            if is_leader(team):
                a[k, k] = beta
                note_tau(member_of(args.taus, member, like), k, tau)
            _reflect(team, columns, k, tau, submatrix(columns, k + 1, 0), rows, cols - k - 1, like)
    copy_tile(team, member_of(args.v, member, like), transposed(columns), rows, steps, is_by_rows(args.v), like)


@device
def _reflect_columns(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    team, taus = args.team, member_of(args.taus, member, like)
    width = sub_groups_of(team) * team.rows
    columns = submatrix(contiguous_member_of(args.columns, member, like), part * width, 0)
    reflectors, cols = (
        contiguous_member_of(args.reflectors, member, like),
        minimum(width, args.columns.rows - part * width),
    )
    for k in span(0, args.taus.rows):
        _reflect(team, reflectors, k, taus[k, 0], columns, args.columns.cols, cols, like)


def reflection_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    """It applies a panel's reflectors to other columns one by one, with compensated sums."""
    return kernel_of(_reflect_columns, scalar, lanes, memory_space)


def qr_panel_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_factor, scalar, lanes, memory_space)
