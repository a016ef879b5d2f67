"""Balancing, as LAPACK's gebal: a permutation that isolates eigenvalues, and a scaling by powers of two.

Here and in the other steps of the Schur form, the matrix `h` lies below the `z_rows` rows of its transformation, in one
`stack`. So one loop transforms the columns of both.
"""

from __future__ import annotations

from ..lang import Params, device, span
from ..lang.algebra import (
    abs1,
    abs2,
    floor_pow2,
    inverse_power,
    largest_exponent,
    number,
    real,
    sqrt,
    times_power_of_two,
    where,
)
from ..lang.matrices import submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Matrix
from .basics import magnitude, swap_rows
from .team import group_any, is_leader, lane_range, larger, smaller, sync, team_max, team_range, team_sum

_MAX_PASSES = 256  # Any scaling is valid, so one that has not settled may stop.
_HEADROOM = 32  # binary orders of magnitude that scaling leaves below overflow


@device
def _isolated_line(team: Params, lines: Matrix, start: int, stop: int, high: LaneNumber, sign: int) -> LaneNumber:
    """The last row up to `high` that is zero beside the diagonal, or with a `sign` of -1 the first. -1 if none is."""
    none = zeros_like(high) - stop
    best = none
    for i in lane_range(team, start, stop):
        total = zeros_like(high)
        for j in span(start, stop):
            total += abs1(lines[i, j]) if j != i else zeros_like(high)
        best = larger(best, where((total == 0) & (high >= i), sign * i, none))
    best = team_max(team, best)
    return where(best > none, abs1(best), -1)


@device
def isolate(team: Params, stack: Matrix, z_rows: int, n: int) -> tuple[LaneNumber, LaneNumber]:
    """Move rows to the bottom, and then columns to the left. It returns the first and last row that remain."""
    h = submatrix(stack, z_rows, 0)
    low = real(zeros_like(h))
    high = low + (n - 1)
    for by_columns in span(0, 2):
        for step in span(0, n - 1):
            k, start, stop, sign = (step, step, n, -1) if by_columns else (n - 1 - step, 0, n - step, 1)
            found = _isolated_line(team, transposed(h) if by_columns else h, start, stop, high, sign)
            moves = (found >= 0) & ((low == k) & (high > k) if by_columns else high == k)
            if not group_any(team, moves):
                break
            for side in span(0, 2):
                lines, length = (transposed(stack), z_rows + n) if side else (h, n)
                sync(team)
                swap_rows(team, lines, length, k, where(moves, found, k), start, stop)
            sync(team)
            low, high = where(moves, low + by_columns, low), where(moves, high - (1 - by_columns), high)
    return low, high


@device
def _sizes(team: Params, line: Matrix, n: int, low: LaneNumber, high: LaneNumber) -> tuple[LaneNumber, LaneNumber]:
    """The norm of a column's elements from `low` to `high`, and the largest of all its elements."""
    inside = largest = squares = zeros_like(low)
    for i in lane_range(team, 0, n):
        size = magnitude(line[i])
        inside, largest = larger(inside, where((low <= i) & (high >= i), size, 0)), larger(largest, size)
    power = floor_pow2(team_max(team, inside))
    for i in lane_range(team, 0, n):
        squares += where((low <= i) & (high >= i), abs2(line[i] * inverse_power(power)), 0)
    return sqrt(team_sum(team, squares)) * power, team_max(team, largest)


@device
def equilibrate(team: Params, h: Matrix, n: int, low: LaneNumber, high: LaneNumber, scales: Matrix) -> None:
    """h = D^-1 h D, so that each row from `low` to `high` has about its column's norm. `scales` gets D."""
    one = number(1, low)
    ceiling = times_power_of_two(one, number(largest_exponent(low) - _HEADROOM, low))
    for k in team_range(team, 0, n):
        scales[k] = 1
    sync(team)
    for _ in span(0, _MAX_PASSES):
        has_changed = False
        for k in span(0, n):
            column, row, scale = submatrix(h, 0, k), submatrix(transposed(h), 0, k), scales[k]
            column_norm, column_largest = _sizes(team, column, n, low, high)
            row_norm, row_largest = _sizes(team, row, n, low, high)
            most = ceiling * inverse_power(floor_pow2(larger(column_largest, scale)))
            least = floor_pow2(larger(row_largest, inverse_power(scale))) * inverse_power(ceiling)
            factor = floor_pow2(larger(smaller(sqrt(2 * row_norm) / sqrt(column_norm), most), least))
            helps = column_norm * factor + row_norm * inverse_power(factor) < 0.95 * (column_norm + row_norm)
            helps = helps & (low <= k) & (high >= k) & (column_norm > 0) & (row_norm > 0)
            if group_any(team, helps):
                has_changed, factor = True, where(helps, factor, one)
                sync(team)
                for i in team_range(team, 0, n):
                    if i != k:
                        column[i], row[i] = column[i] * factor, row[i] * inverse_power(factor)
                if is_leader(team):
                    scales[k] = scale * factor
                sync(team)
        if not has_changed:
            break
