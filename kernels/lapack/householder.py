"""Householder reflectors, H = I - tau v v^H, stored as LAPACK stores them: v[0] is 1, and not kept."""

from __future__ import annotations

from ..abi.lapack_params import MAX_TOGETHER, SUM_BLOCK
from ..lang import Params, Registers, device, div_mod, minimum, span, unrolled
from ..lang.algebra import (
    abs2,
    conj,
    floor_pow2,
    imag,
    inverse_power,
    lane_count,
    minus_product,
    plus_product,
    real,
    sqrt,
    where,
)
from ..lang.matrices import beside_strips, for_strips, in_strips, numbers, submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Matrix
from .basics import conj_if, magnitude, reciprocal, set_identity
from .sums import compensated_add, sum_of_squares
from .team import is_leader, lane_range, larger, sync, team_max, team_range


@device
def make_reflector(team: Params, x: Matrix, length: int) -> LaneNumber:
    """As LAPACK's larfg: the column becomes a real beta above v. It returns tau."""
    alpha = x[0]
    largest = real(zeros_like(x))
    for i in lane_range(team, 1, length):
        largest = larger(largest, magnitude(x[i]))
    largest = team_max(team, largest)
    power = floor_pow2(larger(largest, magnitude(alpha)))
    scale = inverse_power(power)
    is_done = (largest == 0) & (imag(alpha) == 0)
    top = alpha * scale
    norm = sqrt(abs2(top) + sum_of_squares(team, x, 1, length, scale))
    beta = where(real(top) < 0, norm, -norm)
    factor = where(is_done, 0, reciprocal(top - beta))
    sync(team)
    for i in team_range(team, 1, length):
        x[i] = x[i] * scale * factor
    if is_leader(team):
        x[0] = where(is_done, alpha, beta * power)
    sync(team)
    return where(is_done, 0, (beta - top) / beta)


@device
def line_index(team: Params, first: int, position: int, count: int) -> int:
    """The index of one of the lines that a work-item takes together. Past the last, it takes its first again."""
    index = first + position * team.size
    return index if position == 0 or index < count else first


@device
def _add_products(
    team: Params,
    sums: Registers,
    v: Matrix,
    c: Matrix,
    start: int,
    stop: int,
    first_col: int,
    cols: int,
    conjugates: bool,
) -> None:
    """sums += v^H c, over the rows from `start` to `stop` and the work-item's columns."""
    for i in span(start, stop):
        x = conj(conj_if(conjugates, v[i]))
        for t in unrolled(team.together):
            sums[t] = plus_product(sums[t], x, c[i, line_index(team, first_col, t, cols)])


@device
def _add_products_compensated(
    team: Params,
    sums: Registers,
    v: Matrix,
    c: Matrix,
    start: int,
    stop: int,
    first_col: int,
    cols: int,
    conjugates: bool,
) -> None:
    blocks, errors = numbers(zeros_like(c), MAX_TOGETHER), numbers(zeros_like(c), MAX_TOGETHER)
    for t in unrolled(team.together):
        errors[t] = zeros_like(c)
    for first in span(start, stop, SUM_BLOCK):
        for t in unrolled(team.together):
            blocks[t] = zeros_like(c)
        _add_products(team, blocks, v, c, first, minimum(first + SUM_BLOCK, stop), first_col, cols, conjugates)
        for t in unrolled(team.together):
            sums[t], errors[t] = compensated_add(sums[t], errors[t], blocks[t])


@device
def reflect(
    team: Params, v: Matrix, tau: LaneNumber, c: Matrix, length: int, cols: int, *, conjugates: bool = False
) -> None:
    """c = H c, with conj(v) in place of v if `conjugates`."""
    sums, old = numbers(zeros_like(c), MAX_TOGETHER), numbers(zeros_like(c), MAX_TOGETHER)
    for j in team_range(team, 0, cols, team.together):
        for t in unrolled(team.together):
            sums[t] = old[t] = c[0, line_index(team, j, t, cols)]
        if team.compensates:
            _add_products_compensated(team, sums, v, c, 1, length, j, cols, conjugates)
        else:
            _add_products(team, sums, v, c, 1, length, j, cols, conjugates)
        for t in unrolled(team.together):
            sums[t] = tau * sums[t]
            c[0, line_index(team, j, t, cols)] = old[t] - sums[t]
        for i in span(1, length):
            x = conj_if(conjugates, v[i])
            for t in unrolled(team.together):
                old[t] = c[i, line_index(team, j, t, cols)]
            for t in unrolled(team.together):
                c[i, line_index(team, j, t, cols)] = minus_product(old[t], x, sums[t])
    sync(team)


@device
def whole_strips(team: Params, c: Matrix, rows: int) -> tuple[int, int]:
    """How many strips a CPU takes of a member that has its vectors to itself, and the rows that they cover."""
    length = lane_count(zeros_like(in_strips(c))) // lane_count(zeros_like(c))
    count = div_mod(rows, length)[0] if length > 1 and team.size == 1 else 0
    return count, count * length


@device
def reflect_from_right(team: Params, v: Matrix, tau: LaneNumber, c: Matrix, length: int, rows: int) -> None:
    """c = c H, for a c whose columns are contiguous."""
    strips, (count, covered) = in_strips(c), whole_strips(team, c, rows)
    if count:
        reflect(team, beside_strips(v), for_strips(tau, strips), transposed(strips), length, count, conjugates=True)
    reflect(team, v, tau, transposed(submatrix(c, covered, 0)), length, rows - covered, conjugates=True)


@device
def form_q(team: Params, a: Matrix, taus: Matrix, rows: int, cols: int, count: int) -> None:
    """As LAPACK's orgqr, from `count` reflectors."""
    sync(team)
    set_identity(team, a, rows, cols, first_col=count)
    sync(team)
    for step in span(0, count):
        k = count - 1 - step
        tau = taus[k]
        reflect(team, submatrix(a, k, k), tau, submatrix(a, k, k + 1), rows - k, cols - k - 1)
        for i in team_range(team, 0, rows):
            a[i, k] = a[i, k] * -tau if i > k else 1 - tau if i == k else zeros_like(a)
        sync(team)


@device
def form_bordered_q(team: Params, z: Matrix, taus: Matrix, n: int) -> None:
    """Form Q from n - 1 reflectors in z[1:, 1:], which leave the first row and column alone."""
    form_q(team, submatrix(z, 1, 1), taus, n - 1, n - 1, n - 1)
    for i in team_range(team, 0, n):
        z[i, 0] = z[0, i] = 1 if i == 0 else 0
    sync(team)
