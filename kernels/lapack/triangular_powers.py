"""The logarithm and the real powers of a complex triangle, by inverse scaling and squaring.

Square roots bring it near the identity. There one continued fraction is the Pade approximant of ((1 + x)^p - 1) / p,
and so for p = 0 of log(1 + x). For a power, that is the Schur-Pade method of Higham and Lin (2011). Diagonals come from
the eigenvalues' own formulas, so nothing is lost where a root's is nearly 1.
"""

from __future__ import annotations

import math

from ..lang import Params, device, span
from ..lang.algebra import (
    abs1,
    arctan2,
    imag,
    largest_exponent,
    log,
    number,
    phase_of,
    raised_to,
    real,
    times_power_of_two,
    where,
)
from ..lang.complex_parts import complex_of
from ..lang.matrices import submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Mask, Matrix
from .basics import magnitude, modulus
from .schur_blocks import quotient
from .team import group_any, group_highest, lane_range, larger, smaller, sync, team_max, team_range
from .triangles import (
    copy_triangle,
    everywhere,
    multiply_triangles,
    row_times_column,
    solve_triangles,
)
from .triangular_root import Traits, take_root

_RADIUS = 0.1  # Within it, the approximants of these degrees err by less than the rounding.
_SINGLE_DEGREE, _DOUBLE_DEGREE = 3, 5
_SPARE_ROOTS = 20  # A root halves the distance from the identity, once a dozen have taken the eigenvalues there.
_FOR_ZERO = 1e-20  # the eigenvalue whose logarithm SciPy takes for that of zero


@device
def _two_triangles(squares: Matrix, n: int, index: int) -> tuple[Matrix, Matrix]:
    """They share n rows of n + 1 elements."""
    both = submatrix(squares, index * n, 0)
    return submatrix(both, 0, 1), transposed(both)


@device
def _polar(x: LaneNumber) -> LaneNumber:
    """The modulus and the angle, as the parts of one number. Adding zero gives a negative number the angle pi."""
    return complex_of(modulus(x), arctan2(imag(x) + 0, real(x)))


@device
def _distance_from_identity(team: Params, t: Matrix, n: int) -> LaneNumber:
    """A bound on the 1-norm."""
    sync(team)
    norm = real(zeros_like(t))
    for j in lane_range(team, 0, n):
        total = abs1(t[j, j] - 1)
        for i in span(0, j):
            total += abs1(t[i, j])
        norm = larger(norm, total)
    return team_max(team, norm)


@device
def _approximate(
    team: Params, y: Matrix, t: Matrix, spare: Matrix, n: int, power: LaneNumber, traits: Traits
) -> LaneNumber:
    """Take roots of t in place, and write (r^power - I) / power for the last root r to y. It returns their number.

    Only the first root can be near the branch cut, and is kept real. A member whose roots overflow gets NaN.
    """
    zero = roots = zeros_like(power)
    distance = zero
    for _ in range(largest_exponent(power) + _SPARE_ROOTS):
        distance = _distance_from_identity(team, t, n)
        is_far = (distance > _RADIUS) & (distance < math.inf)
        if not group_any(team, is_far):
            break
        current = Traits(zero, traits.is_diagonal, traits.stays_real & (roots == 0), traits.rotations)
        take_root(team, t, n, current, is_far)
        roots += where(is_far, 1, zero)
    copy_triangle(team, t, t, n, where(distance > _RADIUS, math.nan, zero + 1), -1)
    copy_triangle(team, y, t, n, zero + 1, 0)
    last = 2 * (_DOUBLE_DEGREE if largest_exponent(power) > 127 else _SINGLE_DEGREE)
    for step in range(last - 1):
        term = last - step
        half = number(term >> 1, power)
        coefficient = (half + power) / (2 * term) if term & 1 else (half - power) / (2 * term - 2)
        copy_triangle(team, spare, y, n, coefficient, 1)
        solve_triangles(team, y, spare, t, n)
    return roots


@device
def take_logarithm(team: Params, t: Matrix, squares: Matrix, values: Matrix, n: int, traits: Traits) -> None:
    """In place. As in SciPy, a tiny eigenvalue stands in for a zero one."""
    y, spare = _two_triangles(squares, n, 0)
    tiny = where((traits.negligible > 0) & (traits.negligible < _FOR_ZERO), traits.negligible, _FOR_ZERO)
    sync(team)
    for k in team_range(team, 0, n):
        t[k, k] = where(magnitude(t[k, k]) == 0, tiny, t[k, k])
        values[k] = _polar(t[k, k])
    roots = _approximate(team, y, t, spare, n, zeros_like(tiny), traits)
    sync(team)
    for j in team_range(team, 0, n):
        for i in span(0, j):
            t[i, j] = times_power_of_two(y[i, j], roots)
        t[j, j] = complex_of(log(real(values[j])), imag(values[j]))


@device
def _project_on_null_space(team: Params, p: Matrix, t: Matrix, n: int, negligible: LaneNumber) -> None:
    """p = t's spectral projector for zero, from t p = p t = 0 and p p = p. It is NaN if zero is defective."""
    sync(team)
    for k in team_range(team, 0, n):
        p[k, k] = where(magnitude(t[k, k]) == 0, 1, zeros_like(negligible))
    for distance in span(1, n):
        sync(team)
        for i in team_range(team, 0, n - distance):
            j = i + distance
            has_row, has_column = magnitude(t[i, i]) > 0, magnitude(t[j, j]) > 0
            down, across = row_times_column(t, p, i, j, i + 1, j + 1), row_times_column(p, t, i, j, i, j)
            solved = quotient(where(has_row, down, across), where(has_row, t[i, i], t[j, j]))
            between = where(magnitude(down) <= negligible, row_times_column(p, p, i, j, i + 1, j), math.nan)
            p[i, j] = -where(has_row | has_column, solved, between)


@device
def _add_where(team: Params, applies: Mask, t: Matrix, p: Matrix, n: int, factor: LaneNumber) -> None:
    sync(team)
    for j in team_range(team, 0, n):
        for i in span(0, j + 1):
            t[i, j] = where(applies, t[i, j] + p[i, j] * factor, t[i, j])


@device
def _least_nonzero_modulus(team: Params, t: Matrix, n: int) -> LaneNumber:
    """Among the eigenvalues, or else 1."""
    least = real(zeros_like(t)) + math.inf
    for k in lane_range(team, 0, n):
        least = where(magnitude(t[k, k]) > 0, smaller(least, modulus(t[k, k])), least)
    least = 0 - team_max(team, 0 - least)
    return where(least < math.inf, least, 1)


@device
def _fractional_power(
    team: Params, y: Matrix, t: Matrix, spare: Matrix, values: Matrix, n: int, power: LaneNumber, traits: Traits
) -> None:
    """y = t^power, for a power between -1 and 1. It uses up t."""
    sync(team)
    for k in team_range(team, 0, n):
        values[k] = _polar(t[k, k])
    roots = _approximate(team, y, t, spare, n, power, traits)
    copy_triangle(team, y, y, n, power, 1)
    most = group_highest(team, roots)
    for step in range(most + 1):
        if step:
            multiply_triangles(team, y, y, spare, n, roots >= step)
        reached = times_power_of_two(power, smaller(number(step, roots) - roots, zeros_like(roots)))
        sync(team)
        for k in team_range(team, 0, n):  # Squaring would double their errors each time.
            size, angle = real(values[k]), imag(values[k])
            y[k, k] = phase_of(angle / math.pi * reached, values[k]) * raised_to(size, reached)


@device
def take_power(
    team: Params,
    t: Matrix,
    squares: Matrix,
    values: Matrix,
    n: int,
    whole: int,
    fraction: LaneNumber,
    traits: Traits,
    is_singular: Mask,
) -> None:
    """t = t^(whole + fraction), where the two have one sign.

    With the projector p on its null space, a singular t has the positive powers (t + s p)^f - s^f p, for any s.
    """
    (y, spare), (x, projector) = _two_triangles(squares, n, 0), _two_triangles(squares, n, 1)
    one, shift = zeros_like(fraction) + 1, _least_nonzero_modulus(team, t, n)
    has_singular = group_any(team, is_singular)
    copy_triangle(team, x, t, n, one, 0)
    if has_singular:
        _project_on_null_space(team, projector, t, n, traits.negligible)
        _add_where(team, is_singular, x, projector, n, shift)
    _fractional_power(team, y, x, spare, values, n, fraction, traits)
    if has_singular:
        _add_where(team, is_singular, y, projector, n, where(fraction > 0, -raised_to(shift, fraction), math.nan))
    if whole < 0:
        copy_triangle(team, x, t, n, zeros_like(one), 1)
        solve_triangles(team, x, t, x, n)
        copy_triangle(team, t, x, n, one, 0)
    left = abs(whole)
    while left:
        is_odd = left & 1  # Either y takes a factor, or the factor is squared.
        multiply_triangles(team, y if is_odd else t, t, spare, n, everywhere(one))
        left = left - 1 if is_odd else left >> 1
    copy_triangle(team, t, y, n, one, 0)
