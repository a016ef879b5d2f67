"""Francis's QR sweeps with two shifts, which leave a Hessenberg matrix with blocks of one or two rows on its diagonal.

Each member has its own active block. The members of a vector, or of a work-group, walk together over the rows that
their blocks span, and outside its block a member's reflectors are the identity. An element below the diagonal is called
a link.
"""

from __future__ import annotations

from typing import NamedTuple

from ..lang import Params, device, maximum, minimum, span
from ..lang.algebra import (
    abs1,
    abs2,
    conj,
    epsilon,
    floor_pow2,
    inverse_power,
    is_complex,
    lane_count,
    minus_product,
    plus_product,
    real,
    smallest_normal,
    sqrt,
    where,
)
from ..lang.matrices import for_strips, in_strips, submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Mask, Matrix
from .basics import magnitude, reciprocal, scan_finite
from .householder import whole_strips
from .schur_blocks import Block, block_at, chosen_block, roots_of
from .team import group_highest, highest, is_leader, lane_range, larger, lowest, smaller, sync, team_max, team_range

_SWEEPS_PER_VALUE = 30
_LEAST_SWEEPS = 300
# These count the sweeps since an eigenvalue last converged.
_EXCEPTIONAL_EVERY = 10
_ONE_SHIFT_FROM = 5  # Two shifts that lie evenly about the eigenvalues favour none of them.
_NORMWISE_FROM = 32  # The bulge may be underflowing, so a link need then only be small beside the whole matrix.


class Column(NamedTuple):
    """The three elements that a reflector turns into one."""

    x: LaneNumber
    y: LaneNumber
    z: LaneNumber


class Reflector(NamedTuple):
    """I - tau v v^H, with v = (1, second, third)."""

    tau: LaneNumber
    second: LaneNumber
    third: LaneNumber


@device
def _is_link(h: Matrix, k: int, n: int, floor: LaneNumber) -> Mask:
    """Whether h[k, k - 1] is too large to drop, by the test of Ahues and Tisseur (1997). NaN is not."""
    a, b, c, d = block_at(h, k - 1)
    eps, link, across = epsilon(floor), abs1(c), abs1(b)
    diagonal = abs1(a) + abs1(d)
    others = abs1(h[k - 1, maximum(k - 2, 0)]) + abs1(h[minimum(k + 1, n - 1), k])
    last, gap = abs1(d), abs1(a - d)
    unit = inverse_power(floor_pow2(larger(larger(link, across), larger(last, gap))))
    coupling = smaller(link, across) * (larger(link, across) * unit)
    separation = smaller(last, gap) * (larger(last, gap) * unit)
    underflow = (diagonal + others) * (smallest_normal(floor) / eps)
    is_large = link > eps * where(diagonal > 0, diagonal, others)
    return (link > floor) & (is_large | (coupling > larger(underflow, eps * separation)))


@device
def _active_block(
    team: Params, h: Matrix, n: int, links: Matrix, end: LaneNumber, floor: LaneNumber
) -> tuple[LaneNumber, LaneNumber]:
    """Clear the small links up to row `end`. It returns the first and last row of the lowest block of three or more.

    Both are zero if there is none.
    """
    zero, stop = zeros_like(end), highest(end) + 1
    for k in team_range(team, 1, stop):
        links[k] = where(_is_link(h, k, n, floor) & (end >= k), 1, zero)
    sync(team)
    for k in team_range(team, 1, stop):
        h[k, k - 1] = where((links[k] == 0) & (end >= k), 0, h[k, k - 1])
    low = high = zero
    for k in lane_range(team, 2, stop):
        high = where(links[k] * links[k - 1] > 0, k, high)
    high = team_max(team, high)
    for k in lane_range(team, 1, stop):
        low = where((links[k] == 0) & (high > k), k, low)
    return team_max(team, low), high


@device
def _corner(h: Matrix, n: int, row: LaneNumber, is_active: Mask, is_top: bool) -> tuple[Block, LaneNumber]:
    """The 2 x 2 block at each member's `row`, and the next link towards the middle of the active block."""
    first = lowest(where(is_active, row, n - 3 if is_top else n - 2))
    block, link = block_at(h, first), h[first + 2, first + 1] if is_top else h[first, first - 1]
    for k in span(first + 1, highest(where(is_active, row, 0)) + 1 if lane_count(row) > 1 else 0):
        block = chosen_block(row == k, block_at(h, k), block)
        link = where(row == k, h[k + 2, k + 1] if is_top else h[k, k - 1], link)
    return block, link


@device
def _first_column(h: Matrix, n: int, low: LaneNumber, high: LaneNumber, stalls: LaneNumber) -> Column:
    """The direction of the first column of the product of the two shifted matrices."""
    bottom, bottom_link = _corner(h, n, high - 1, high > 0, False)
    first, second, spread, _ = roots_of(bottom)
    first = where(stalls < _ONE_SHIFT_FROM, first, second) if is_complex(first) else second
    last, bottom_size = bottom.d, abs1(bottom.c) + abs1(bottom_link)
    top, top_link = _corner(h, n, low, high > 0, True)
    # LAPACK's exceptional shifts, from the bottom and the top in turn, break the symmetry of a cyclic matrix.
    for turn in span(1, highest(stalls) // _EXCEPTIONAL_EVERY + 1):
        is_due = stalls == turn * _EXCEPTIONAL_EVERY
        size = bottom_size if turn & 1 else abs1(top.c) + abs1(top_link)
        centre = (last if turn & 1 else top.a) + 0.75 * size
        first, second = where(is_due, centre, first), where(is_due, centre, second)
        spread = where(is_due, 0.6614378 * size, spread)
    unit = inverse_power(floor_pow2(abs1(top.a - second) + spread + abs1(top.c)))
    link = top.c * unit
    x = plus_product((top.a - first) * ((top.a - second) * unit) + spread * (spread * unit), link, top.b)
    return Column(x, link * ((top.a - first) + (top.d - second)), link * top_link)


@device
def _reflector(column: Column, is_active: Mask) -> tuple[Reflector, LaneNumber]:
    """As `make_reflector`, in registers. It also returns what the column's first element becomes."""
    rest = larger(magnitude(column.y), magnitude(column.z))
    power = floor_pow2(larger(rest, magnitude(column.x)))
    unit = inverse_power(power)
    x, y, z = column.x * unit, column.y * unit, column.z * unit
    norm = sqrt(abs2(x) + (abs2(y) + abs2(z)))
    beta = where(real(x) < 0, norm, -norm)
    reflects = is_active & (rest > 0)
    factor = reciprocal(x - beta)
    tau = where(reflects, (beta - x) / beta, 0)
    reflector = Reflector(tau, where(reflects, y * factor, 0), where(reflects, z * factor, 0))
    return reflector, where(reflects, beta * power, column.x)


@device
def _reflect(team: Params, lines: Matrix, last: int, start: int, stop: int, reflector: Reflector) -> None:
    """Multiply columns 0, 1 and `last` by a reflector. At the matrix's edge `last` is 1, and `third` is zero."""
    tau, second, third = reflector
    for i in team_range(team, start, stop):
        x, y, z = lines[i, 0], lines[i, 1], lines[i, last]
        total = plus_product(plus_product(x, y, second), z, third) * tau
        lines[i, last] = minus_product(z, total, conj(third))
        lines[i, 1] = minus_product(y, total, conj(second))
        lines[i, 0] = x - total


@device
def _reflect_columns(team: Params, columns: Matrix, last: int, rows: int, reflector: Reflector) -> None:
    tau, second, third = reflector
    strips, (count, covered) = in_strips(columns), whole_strips(team, columns, rows)
    if count:
        copies = Reflector(for_strips(tau, strips), for_strips(second, strips), for_strips(third, strips))
        _reflect(team, strips, last, 0, count, copies)
    _reflect(team, columns, last, covered, rows, reflector)


@device
def _sweep(
    team: Params, stack: Matrix, z_rows: int, n: int, low: LaneNumber, high: LaneNumber, first: Matrix, is_whole: bool
) -> None:
    h = submatrix(stack, z_rows, 0)
    start, stop = n - group_highest(team, where(high > 0, n - low, 0)), group_highest(team, high)
    first_row, cols = (0, n) if is_whole else (z_rows + start, stop + 1)
    for k in span(start, stop):
        bulge, last = submatrix(h, k, maximum(k - 1, 0)), minimum(2, n - 1 - k)
        link, is_first = bulge[0], low == k
        column = Column(
            where(is_first, first[0], link),
            where(is_first, first[1], bulge[1]),
            where(is_first, first[2], where(high > k + 1, bulge[last], 0)),
        )
        reflector, beta = _reflector(column, (low <= k) & (high > k))
        if k == 0:  # The column that was read in place of a bulge is about to change.
            sync(team)
        adjoint = Reflector(conj(reflector.tau), conj(reflector.second), conj(reflector.third))
        _reflect(team, submatrix(transposed(h), 0, k), last, k, cols, adjoint)
        sync(team)
        if k > start and is_leader(team):
            bulge[0], bulge[1], bulge[last] = where(is_first, link, beta), 0, 0
        rows = z_rows + minimum(k + 3, stop) + 1 - first_row
        _reflect_columns(team, submatrix(stack, first_row, k), last, rows, reflector)
        sync(team)


@device
def iterate(
    team: Params, stack: Matrix, z_rows: int, n: int, links: Matrix, first: Matrix, is_whole: bool
) -> LaneNumber:
    """It returns 1 for a member that has not converged. Unless `is_whole`, only the diagonal blocks are valid.

    `links` is a real column to work in, and `first` has room for a sweep's first column.
    """
    h = submatrix(stack, z_rows, 0)
    largest = scan_finite(team, h, n, n)[1]
    eps, stalls = epsilon(largest), zeros_like(largest)
    high = stalls + (n - 1)
    for _ in span(0, maximum(_SWEEPS_PER_VALUE * n, _LEAST_SWEEPS)):
        floor = where(stalls < _NORMWISE_FROM, smallest_normal(eps) / eps, eps * largest)
        end = high
        low, high = _active_block(team, h, n, links, end, floor)
        stalls = where((high == end) & (high > 0), stalls + 1, 0)
        sync(team)
        if not group_highest(team, high):
            break
        if is_leader(team):
            first[0], first[1], first[2] = _first_column(h, n, low, high, stalls)
        sync(team)
        _sweep(team, stack, z_rows, n, low, high, first, is_whole)
    return where(high > 0, 1, zeros_like(high))
