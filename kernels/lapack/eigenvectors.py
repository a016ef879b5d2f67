"""The kernel that turns a Schur form, in a, and its vectors, in b, into eigenvectors, in x. y holds the balancing.

It works in complex numbers. For a real form, the two columns of a pair take conjugate steps, and so are exact
conjugates, and the vector of a real eigenvalue is real.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.lapack_params import MAX_TOGETHER
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, maximum, minimum, span, unrolled
from ..lang.algebra import (
    abs1,
    abs2,
    conj,
    epsilon,
    floor_pow2,
    imag,
    inverse_power,
    is_complex,
    minus_product,
    number,
    plus_product,
    real,
    smallest_normal,
    sqrt,
    where,
)
from ..lang.complex_parts import complex_of
from ..lang.matrices import numbers, submatrix, transposed, upside_down, zeros_like
from ..lang.types import LaneNumber, Matrix
from .basics import conj_if, magnitude, reciprocal
from .frame import kernel_of, workspace_view
from .householder import line_index
from .moves import movers
from .schur_blocks import eigenvalue_at, link_above, quotient
from .team import highest, larger, sync, sync_group, team_range

_LARGEST_ELEMENT = 1024  # of a vector, which is scaled down before it grows past that


@device
def _own_elements(t: Matrix, j: int, n: int, value: LaneNumber) -> tuple[LaneNumber, LaneNumber, LaneNumber]:
    """The first row of the block that holds row j, and the eigenvector's elements in that row and the next."""
    zero = zeros_like(real(value))
    above, below = real(link_above(t, j, n)), real(link_above(t, j + 1, n))
    is_second = abs1(above) > 0
    b, c = real(where(is_second, t[maximum(j - 1, 0), j], t[j, minimum(j + 1, n - 1)])), above + below
    spread, is_pair = abs1(imag(value)), abs1(c) > 0
    upper = where(is_pair & (abs1(b) < abs1(c)), -spread / c, 1)
    lower = where(is_pair, where(abs1(b) < abs1(c), 1, spread / b), 0)
    return where(is_second, j - 1, zero + j), complex_of(upper, zero), complex_of(zero, where(is_second, -lower, lower))


@device
def _substitute(t: Matrix, x: Matrix, j: int, n: int) -> None:
    """Solve (t - value) x = 0 for the eigenvalue in row j. A 2 x 2 block is eliminated with partial pivoting.

    As in LAPACK, a pivot that is lost in the rounding of the value is raised to that size.
    """
    value, zero = eigenvalue_at(t, j, n), zeros_like(x)
    top, upper, lower = _own_elements(t, j, n, value)
    least = larger(epsilon(top) * abs1(value), smallest_normal(top) / epsilon(top))
    rows = minimum(j + 2, n)
    for i in span(0, rows):
        x[i] = 0
    pivot = t[rows - 1, rows - 1] - value
    for step in span(0, rows):
        i, above = rows - 1 - step, maximum(rows - 2 - step, 0)
        rest, next_rest, next_pivot, across = x[i], x[above], t[above, above] - value, number(t[above, i], zero)
        if not is_complex(zeros_like(t)):
            link = where(top > i, link_above(t, i, n), 0)
            swaps = abs1(link) > abs1(next_pivot)
            next_pivot, eliminated = where(swaps, link, next_pivot), where(swaps, next_pivot, link)
            across, pivot = where(swaps, pivot, across), where(swaps, across, pivot)
            next_rest, rest = where(swaps, rest, next_rest), where(swaps, next_rest, rest)
            multiplier = where(abs1(link) > 0, quotient(eliminated, next_pivot), 0)
            pivot, rest = minus_product(pivot, multiplier, across), minus_product(rest, multiplier, next_rest)
        pivot = where(abs1(pivot) < least, least, pivot)
        pivot_power, rest_power = floor_pow2(magnitude(pivot)), floor_pow2(magnitude(rest))
        grows = (rest_power > _LARGEST_ELEMENT * pivot_power) & (top > i)
        element = rest * inverse_power(where(grows, rest_power, pivot_power))
        element = element * reciprocal(pivot * inverse_power(pivot_power))
        element = where(top > i, element, where(top == i, upper, where(top == i - 1, lower, 0)))
        if highest(where(grows, 1, zeros_like(top))):
            shrink = where(grows, pivot_power * inverse_power(rest_power), 1)
            next_rest = next_rest * shrink
            for k in span(0, rows):
                x[k] = x[k] * shrink
        for k in span(0, above):
            x[k] = minus_product(x[k], t[k, i], element)
        x[above] = minus_product(next_rest, across, element)
        x[i], pivot = element, next_pivot


@device
def _transform(team: Params, v: Matrix, z: Matrix, x: Matrix, scales: Matrix, n: int, is_left: bool) -> None:
    """v = D z x, or D^-1 z conj(x) for a complex form's left vectors. v takes z's place, and x is Hessenberg."""
    sums, overwritten = numbers(zeros_like(x), MAX_TOGETHER), numbers(zeros_like(z), MAX_TOGETHER)
    conjugates = is_left and is_complex(zeros_like(z)) != 0
    for i in team_range(team, 0, n, team.together):
        for s in unrolled(team.together):
            overwritten[s] = zeros_like(z)
        for step in span(0, n):
            j = n - 1 - step
            for s in unrolled(team.together):
                sums[s] = zeros_like(x)
            for k in span(0, j + 1):
                element = conj_if(conjugates, x[k, j])
                for s in unrolled(team.together):
                    sums[s] = plus_product(sums[s], z[line_index(team, i, s, n), k], element)
            for s in unrolled(team.together):  # This term comes last, as it does in the second column of a pair.
                sums[s] = plus_product(sums[s], overwritten[s], x[minimum(j + 1, n - 1), j])
                overwritten[s] = z[line_index(team, i, s, n), j]
            for s in unrolled(team.together):
                row = line_index(team, i, s, n)
                v[row, j] = sums[s] * (inverse_power(scales[row]) if is_left else scales[row])


@device
def _to_unit_length(v: Matrix, n: int, is_real: bool) -> None:
    """As in LAPACK, the norm becomes 1 and the largest element real. With a real form, its real part keeps its sign."""
    peak, zero = zeros_like(v), real(zeros_like(v))
    largest = squares = peak_square = peak_row = zero
    for i in span(0, n):
        largest = larger(largest, magnitude(v[i]))
    unit = inverse_power(floor_pow2(largest))
    for i in span(0, n):
        square = abs2(v[i] * unit)
        is_peak = square > peak_square
        peak, peak_row = where(is_peak, v[i] * unit, peak), where(is_peak, i, peak_row)
        peak_square, squares = larger(peak_square, square), squares + square
    peak = where(real(peak) < 0, -peak, peak) if is_real else peak
    phase, norm = conj(peak) / sqrt(peak_square), sqrt(squares)
    factor = phase / norm
    for i in span(0, n):
        element = plus_product(zeros_like(v), v[i] * unit, factor)
        v[i] = where(peak_row == i, real(element), element)


@device
def _backwards(a: Matrix, cols: int) -> Matrix:
    """`a[:, cols - 1::-1]`."""
    return transposed(upside_down(transposed(a), cols))


@cache
def eigenvector_kernel(
    scalar: ScalarType, lanes: int, memory_space: str, form_scalar: ScalarType
) -> Callable[[Params], None]:
    """With `adjoint` it gives the left vectors, which are the right ones of the form's adjoint, taken backwards."""
    _, await_reads, write = movers(scalar, lanes, memory_space)
    read, _, _ = movers(form_scalar, lanes, memory_space)
    read_reals, _, _ = movers(scalar.real, lanes, memory_space)
    form_kind, is_real = LaneNumber(form_scalar, lanes), not form_scalar.is_complex

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, views, n, is_left = args.team, args.views, args.views.a.rows, args.task.adjoint != 0
        v = workspace_view(workspace, args.workspace_views.a, like)
        form = workspace_view(workspace, args.workspace_views.a, zeros_like(form_kind))  # and later its vectors
        x = workspace_view(workspace, args.workspace_views.b, like)
        scales = workspace_view(workspace, args.workspace_views.reals, real(like))
        read(args, first, views.a, form)
        read_reals(args, first, views.y, scales)
        await_reads(team)
        t = upside_down(_backwards(transposed(form), n), n) if is_left else form
        for j in team_range(team, 0, n):
            _substitute(t, submatrix(x, 0, j), j, n)
        sync_group(team)
        read(args, first, views.b, form)
        await_reads(team)
        if is_left:
            columns, z = _backwards(v, n), _backwards(form, n)
        else:
            columns, z = v, form
        _transform(team, columns, z, x, scales, n, is_left)
        sync(team)
        for j in team_range(team, 0, n):
            _to_unit_length(submatrix(v, 0, j), n, is_real)
        write(args, first, views.x, v)

    return kernel_of(body, scalar, lanes, memory_space)
