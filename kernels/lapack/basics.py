"""Steps that several algorithms share: safe division, searches, swaps and the update of a trailing matrix."""

from __future__ import annotations

from ..abi.lapack_params import HERMITIAN, PANEL
from ..lang import Params, counters, device, div_mod, minimum, span, unrolled
from ..lang.algebra import (
    abs1,
    abs2,
    conj,
    floor_pow2,
    imag,
    inverse_power,
    is_complex,
    is_lane,
    lane_count,
    minus_product,
    number,
    plus_product,
    real,
    sqrt,
    times_power_of_two,
    to_int,
    where,
)
from ..lang.matrices import numbers, submatrix, zeros_like
from ..lang.types import LaneNumber, Matrix
from .team import lane_range, larger, sub_group_range, sync, team_argmax, team_max, team_range, team_sum

_MAX_LANES = 16
# A work-item's tile of an update has at most two rows and two columns.
_MAX_HELD = 2 * PANEL
_MAX_SUMS = 2 * 2


@device
def magnitude(x: LaneNumber) -> LaneNumber:
    """max(|re|, |im|), which unlike the modulus cannot overflow."""
    return larger(abs1(real(x)), abs1(imag(x))) if is_complex(x) else abs1(x)


@device
def modulus(x: LaneNumber) -> LaneNumber:
    if not is_complex(x):
        return abs1(x)
    power = floor_pow2(magnitude(x))
    return sqrt(abs2(x * inverse_power(power))) * power


@device
def reciprocal(x: LaneNumber) -> LaneNumber:
    """1 / x, for an x that is not far from 1 in size."""
    return conj(x) * (1 / abs2(x)) if is_complex(x) else number(1 / real(x), x)


@device
def divisor(x: LaneNumber) -> tuple[LaneNumber, LaneNumber]:
    """Two factors whose product is 1 / x. Neither overflows, even if 1 / x does.

    An infinite x gives NaN. It is a pivot that has overflowed, and zero would make a plausible, wrong solution.
    """
    scale = inverse_power(floor_pow2(magnitude(x)))
    inverse = reciprocal(x * scale)  # which is NaN already for a complex infinity
    return scale, inverse if is_complex(x) else plus_product(inverse, x, zeros_like(x))


@device
def conj_if(wanted: bool, x: LaneNumber) -> LaneNumber:
    return conj(x) if wanted else x


@device
def scan_finite(team: Params, a: Matrix, rows: int, cols: int) -> tuple[LaneNumber, LaneNumber]:
    """A NaN flag, which is zero if all elements are finite and NaN otherwise, and the largest magnitude."""
    nan_flag, largest = zeros_like(a), real(zeros_like(a))
    for i in lane_range(team, 0, rows):
        row_flag, row_largest = zeros_like(a), real(zeros_like(a))
        for j in span(0, cols):
            x = a[i, j]
            row_flag = plus_product(row_flag, x, real(zeros_like(a)))
            row_largest = larger(row_largest, magnitude(x))
        nan_flag += row_flag
        largest = larger(largest, row_largest)
    return team_sum(team, abs1(nan_flag)), team_max(team, largest)


@device
def one_norm(team: Params, a: Matrix, rows: int, cols: int) -> LaneNumber:
    norm = real(zeros_like(a))
    for j in lane_range(team, 0, cols):
        total = real(zeros_like(a))
        for i in span(0, rows):
            total += modulus(a[i, j])
        norm = larger(norm, total)
    return team_max(team, norm)


@device
def scale_by(team: Params, a: Matrix, rows: int, cols: int, factor: LaneNumber) -> None:
    sync(team)
    for j in sub_group_range(team, 0, cols):
        for i in lane_range(team, 0, rows):
            a[i, j] = a[i, j] * factor
    sync(team)


@device
def normalise(team: Params, a: Matrix, rows: int, cols: int, exponent: int) -> tuple[LaneNumber, LaneNumber]:
    """Bring the largest number to 2^exponent, or as near as one factor can. A member that is not finite turns NaN.

    It returns the power of two that it divided by, and the NaN flag. The higher the exponent, the more small numbers
    stay clear of underflow.
    """
    nan_flag, largest = scan_finite(team, a, rows, cols)
    power = floor_pow2(times_power_of_two(largest, number(-exponent, largest)))
    scale_by(team, a, rows, cols, inverse_power(power) + nan_flag)
    return power, nan_flag


@device
def set_identity(team: Params, a: Matrix, rows: int, cols: int, *, first_col: int = 0) -> None:
    """Set the columns from `first_col` on to those of the identity."""
    for j in sub_group_range(team, first_col, cols):
        for i in lane_range(team, 0, rows):
            a[i, j] = 1 if i == j else 0


@device
def structured_element(task: Params, a: Matrix, i: int, j: int) -> LaneNumber:
    """Element (i, j) of the matrix that the task's band, symmetry and conjugation make of `a`."""
    is_mirrored = task.mirror != 0 and j > i
    row, col = (j, i) if is_mirrored else (i, j)
    if task.unit and i == j:
        return number(1, zeros_like(a))
    if not -task.below <= col - row <= task.above:
        return zeros_like(a)
    x = conj_if(task.conjugates ^ (is_mirrored and task.mirror == HERMITIAN), a[row, col])
    return number(real(x), x) if task.mirror == HERMITIAN and i == j else x


@device
def apply_structure(team: Params, task: Params, a: Matrix, n: int) -> None:
    """Write every `structured_element` in place. One work-item takes both (i, j) and (j, i)."""
    sync(team)
    for i in team_range(team, 0, n):
        for j in span(0, i + 1):
            a[i, j], a[j, i] = structured_element(task, a, i, j), structured_element(task, a, j, i)
    sync(team)


@device
def largest_from(team: Params, column: Matrix, start: int, stop: int) -> tuple[LaneNumber, LaneNumber]:
    """The largest `abs1` among a column's elements, and its first index."""
    best, index = real(zeros_like(column)) - 1, real(zeros_like(column)) + start
    for i in lane_range(team, start, stop):
        size = abs1(column[i])
        best, index = larger(best, size), where(size > best, i, index)
    return team_argmax(team, best, index)


@device
def _swap_by_blends(a: Matrix, cols: int, k: int, other: LaneNumber, first: int, stop: int) -> None:
    for j in span(0, cols):
        old = new = a[k, j]
        row = zeros_like(other) + first
        for i in span(first, stop):
            other_value = a[i, j]
            is_selected = other == row
            a[i, j], new = where(is_selected, old, other_value), where(is_selected, other_value, new)
            row += 1
        a[k, j] = new


@device
def swap_rows(team: Params, a: Matrix, cols: int, k: int, other: LaneNumber, first: int, stop: int) -> None:
    """Swap row `k` with each member's row `other`, which is `k` or lies from `first` to `stop`."""
    rows = counters(_MAX_LANES)
    count = lane_count(other)
    if count > 1 and stop - first <= count:  # lanes would share rows, and wait for each other's stores
        _swap_by_blends(a, cols, k, other, first, stop)
        return
    for lane in unrolled(count):
        rows[lane] = to_int(other, lane)
    for j in team_range(team, 0, cols):
        old = new = a[k, j]
        for lane in unrolled(count):
            other_value = a[rows[lane], j]
            is_selected = is_lane(lane, other)
            a[rows[lane], j], new = where(is_selected, old, other_value), where(is_selected, other_value, new)
        a[k, j] = new


@device
def panel_depth(left: int, total: int) -> int:
    """The next panel's depth. It is a constant if the total is a multiple of `PANEL`."""
    return PANEL if total & (PANEL - 1) == 0 else minimum(PANEL, left)


@device
def _subtract(
    team: Params,
    c: Matrix,
    a: Matrix,
    b: Matrix,
    rows: int,
    cols: int,
    depth: int,
    conj_a: bool,
    conj_b: bool,
    lower: bool,
) -> None:
    """`subtract_product` for a constant depth. A work-item updates a tile of `team.rows` by `team.cols` elements."""
    a_rows, sums = numbers(zeros_like(c), _MAX_HELD), numbers(zeros_like(c), _MAX_SUMS)
    for top in lane_range(team, 0, rows, team.rows):
        last = top + (team.rows - 1) * team.width
        last = last if last < rows else top  # a row or a column that is taken twice gets the same numbers twice
        for r in unrolled(team.rows):
            for p in unrolled(depth):
                a_rows[r * PANEL + p] = conj_if(conj_a, a[last if r else top, p])
        tiles, _ = div_mod((last + 1 if lower else cols) + team.cols - 1, team.cols)
        for tile in sub_group_range(team, 0, tiles):
            for s in unrolled(team.cols):
                j = minimum(tile * team.cols + s, cols - 1) if s else tile * team.cols
                for r in unrolled(team.rows):
                    sums[2 * s + r] = c[last if r else top, j]
                for p in unrolled(depth):
                    x = conj_if(conj_b, b[p, j])
                    for r in unrolled(team.rows):
                        sums[2 * s + r] = minus_product(sums[2 * s + r], a_rows[r * PANEL + p], x)
            for s in unrolled(team.cols):  # the stores come last, since no load could be moved past one
                j = minimum(tile * team.cols + s, cols - 1) if s else tile * team.cols
                for r in unrolled(team.rows):
                    c[last if r else top, j] = sums[2 * s + r]


@device
def subtract_product(
    team: Params,
    c: Matrix,
    a: Matrix,
    b: Matrix,
    rows: int,
    cols: int,
    depth: int,
    *,
    conj_a: bool = False,
    conj_b: bool = False,
    lower: bool = False,
) -> None:
    """c -= a @ b, for a depth of at most a panel. With `lower`, what lies above c's diagonal becomes undefined."""
    if depth == PANEL:
        _subtract(team, c, a, b, rows, cols, PANEL, conj_a, conj_b, lower)
    else:
        for p in span(0, depth):
            _subtract(team, c, submatrix(a, 0, p), submatrix(b, p, 0), rows, cols, 1, conj_a, conj_b, lower)
