"""Arithmetic on complex upper triangles. None touches what lies below a diagonal, so two can share a square.

Each step waits for the team before it starts. One that takes a mask leaves the other members as they are.
"""

from __future__ import annotations

from ..lang import Params, device, span
from ..lang.algebra import imag, plus_product, real, where
from ..lang.complex_parts import complex_of
from ..lang.matrices import submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Mask, Matrix
from .basics import divisor
from .team import sync, team_range


@device
def everywhere(like: LaneNumber) -> Mask:
    return real(zeros_like(like)) == 0


@device
def times_i(x: LaneNumber) -> LaneNumber:
    return complex_of(-imag(x), real(x))


@device
def row_times_column(
    a: Matrix, b: Matrix, i: int, j: int, start: int, stop: int, *, conj_a: bool = False
) -> LaneNumber:
    """The sum of a[i, k] b[k, j] over a range of k. Two sums halve the wait for each FMA."""
    row, column = transposed(submatrix(a, i, 0)), submatrix(b, 0, j)
    by_real = by_imag = zeros_like(a)
    for k in span(start, stop):
        x, y = row[k], column[k]
        by_real, by_imag = plus_product(by_real, real(x), y), plus_product(by_imag, imag(x), y)
    return by_real - times_i(by_imag) if conj_a else by_real + times_i(by_imag)


@device
def copy_triangle(team: Params, to: Matrix, a: Matrix, n: int, factor: LaneNumber, shift: int) -> None:
    """to = factor a + shift I, where `to` may be `a`."""
    sync(team)
    for j in team_range(team, 0, n):
        for i in span(0, j):
            to[i, j] = a[i, j] * factor
        to[j, j] = a[j, j] * factor + shift


@device
def multiply_triangles(team: Params, a: Matrix, b: Matrix, spare: Matrix, n: int, applies: Mask) -> None:
    """a = a b, where b may be a."""
    sync(team)
    for j in team_range(team, 0, n):
        for i in span(0, j + 1):
            spare[i, j] = row_times_column(a, b, i, j, i, j + 1)
    sync(team)
    for j in team_range(team, 0, n):
        for i in span(0, j + 1):
            a[i, j] = where(applies, spare[i, j], a[i, j])


@device
def solve_triangles(team: Params, x: Matrix, a: Matrix, b: Matrix, n: int) -> None:
    """x = a^-1 b, where x may be b. A work-item keeps to its columns, so it needs no other's results."""
    sync(team)
    for step in span(0, n):
        i = n - 1 - step
        scale, inverse = divisor(a[i, i])
        for from_right in team_range(team, 0, step + 1):
            j = n - 1 - from_right
            x[i, j] = (b[i, j] - row_times_column(a, x, i, j, i + 1, j + 1)) * scale * inverse
