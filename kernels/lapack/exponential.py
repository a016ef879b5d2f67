"""The kernel of `expm`: scaling, the Pade approximant of degree 13, and squaring.

The number of squarings follows Al-Mohy and Higham (2009): it comes from the norms of powers, which can be far below
the powers of the norm, and from the norm of |A|^27, which bounds the rounding in the approximant.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from math import factorial

from ..abi.lapack_params import PANEL
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, span
from ..lang.algebra import (
    epsilon,
    exponent,
    floor_pow2,
    inverse_power,
    log,
    number,
    plus_product,
    real,
    times_power_of_two,
    where,
)
from ..lang.matrices import submatrix, zeros_like
from ..lang.types import LaneNumber, Matrix
from .basics import modulus, one_norm, panel_depth, scan_finite, subtract_product
from .elimination import factor_lu, substitute
from .frame import kernel_of, report_info, workspace_view
from .moves import movers
from .team import group_highest, lane_range, larger, smaller, sync, team_max, team_range
from .triangular_exponential import restore_bands, transpose_where, zero_triangles

_PADE = tuple(factorial(26 - j) * factorial(13) / (factorial(26) * factorial(j) * factorial(13 - j)) for j in range(14))
_EVEN, _ODD = _PADE[::2], _PADE[1::2]
# The first term of the approximant's backward error.
_LOG2_ERROR = math.log2(factorial(13) ** 2 / (factorial(26) * factorial(27)))
_LOG2_RADIUS, _LOG2_E = math.log2(4.25), math.log2(math.e)


@device
def _multiply(team: Params, c: Matrix, a: Matrix, b: Matrix, n: int) -> None:
    sync(team)
    for i in team_range(team, 0, n):
        for j in span(0, n):
            c[i, j] = 0
    sync(team)
    for k in span(0, n, PANEL):
        subtract_product(team, c, submatrix(a, 0, k), submatrix(b, k, 0), n, n, panel_depth(n - k, n))
    sync(team)
    for i in team_range(team, 0, n):
        for j in span(0, n):
            c[i, j] = 0 - c[i, j]
    sync(team)


@device
def _even_powers(team: Params, a: Matrix, powers: Matrix, n: int) -> None:
    """Write a^2, a^4 and a^6 to `powers`, one below the other."""
    for step in range(3):
        left, right = (submatrix(powers, (step - 1) * n, 0), powers) if step else (a, a)
        _multiply(team, submatrix(powers, step * n, 0), left, right, n)


@device
def log2(x: LaneNumber) -> LaneNumber:
    """log2(x), where an x that has underflowed counts as the smallest normal number."""
    return log(larger(x, floor_pow2(zeros_like(x)))) * _LOG2_E


@device
def ceiling(x: LaneNumber) -> LaneNumber:
    rounder = 1.5 / epsilon(x)  # adding it rounds to a whole number
    nearest = x + rounder - rounder
    return where(nearest < x, nearest + 1, nearest)


@device
def _log2_of_absolute_power(team: Params, a: Matrix, sums: Matrix, n: int) -> LaneNumber:
    """log2 of the 1-norm of |a|^27, at most 1 too large. The column sums are rescaled after each product."""
    total, scale = zeros_like(sums), zeros_like(sums) + 1
    for j in team_range(team, 0, n):
        sums[j, 0] = 1
    for step in range(27):
        sync(team)
        old, new = submatrix(sums, 0, step & 1), submatrix(sums, 0, 1 - (step & 1))
        for j in team_range(team, 0, n):
            column_sum = zeros_like(sums)
            for i in span(0, n):
                column_sum = plus_product(column_sum, old[i] * scale, modulus(a[i, j]))
            new[j] = column_sum
        sync(team)
        largest = zeros_like(sums)
        for j in lane_range(team, 0, n):
            largest = larger(largest, new[j])
        power = floor_pow2(team_max(team, largest))
        total, scale = total + exponent(power), inverse_power(power)
    return total + 1


@device
def _squarings(team: Params, a: Matrix, powers: Matrix, sums: Matrix, n: int, removed: LaneNumber) -> LaneNumber:
    """How many squarings the matrix `a` times 2^removed needs."""
    _even_powers(team, a, powers, n)
    norm = log2(one_norm(team, a, n, n))
    fourth = log2(one_norm(team, submatrix(powers, n, 0), n, n)) / 4
    by_powers = larger(fourth, log2(one_norm(team, submatrix(powers, 2 * n, 0), n, n)) / 6) - _LOG2_RADIUS
    by_rounding = (_log2_of_absolute_power(team, a, sums, n) - norm + _LOG2_ERROR - log2(epsilon(norm) / 2)) / 26
    wanted = larger(zeros_like(norm), smaller(larger(by_powers, by_rounding), norm - _LOG2_RADIUS) + removed)
    return ceiling(wanted)


@device
def _half_of_pade(team: Params, to: Matrix, spare: Matrix, powers: Matrix, n: int, parity: int) -> None:
    """The even terms, or the odd ones without their factor a."""
    c = _ODD if parity else _EVEN
    for i in team_range(team, 0, n):
        for j in span(0, n):
            spare[i, j] = powers[2 * n + i, j] * c[6] + powers[n + i, j] * c[5] + powers[i, j] * c[4]
    _multiply(team, to, submatrix(powers, 2 * n, 0), spare, n)
    for i in team_range(team, 0, n):
        for j in span(0, n):
            to[i, j] += powers[2 * n + i, j] * c[3] + powers[n + i, j] * c[2] + powers[i, j] * c[1]
        to[i, i] += c[0]
    sync(team)


@cache
def expm_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    read, await_reads, write = movers(scalar, lanes, memory_space)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, n = args.team, args.views.a.rows
        one = number(1, real(like))
        even = workspace_view(workspace, args.workspace_views.a, like)
        a = workspace_view(workspace, args.workspace_views.b, like)
        reals = workspace_view(workspace, args.workspace_views.reals, one)
        x, odd, powers = submatrix(even, 0, n), submatrix(a, n, 0), submatrix(a, 2 * n, 0)
        read(args, first, args.views.a, x)
        await_reads(team)
        nan_flag, largest = scan_finite(team, x, n, n)
        is_upper, is_lower = zero_triangles(team, x, n)
        is_triangular = (is_upper | is_lower) & (nan_flag == 0)
        is_diagonal = is_upper & is_lower & (nan_flag == 0)
        has_triangular = group_highest(team, where(is_triangular, one, 0))
        if has_triangular:
            transpose_where(team, is_lower, x, n)
        power = floor_pow2(largest)
        for i in team_range(team, 0, n):
            for j in span(0, n):
                a[i, j] = x[i, j] * (inverse_power(power) + nan_flag)
        squarings = where((nan_flag == 0) & ~is_diagonal, _squarings(team, a, powers, reals, n, exponent(power)), 0)
        sync(team)
        for i in team_range(team, 0, n):
            for j in span(0, n):
                a[i, j] = times_power_of_two(x[i, j], -squarings) + nan_flag
        _even_powers(team, a, powers, n)
        for parity in range(2):
            _half_of_pade(team, odd if parity else even, x, powers, n, parity)
        _multiply(team, x, a, odd, n)
        for i in team_range(team, 0, n):
            for j in span(0, n):
                even[i, j], x[i, j] = even[i, j] - x[i, j], even[i, j] + x[i, j]
        sync(team)
        factor_lu(team, even, reals, n, 2 * n)
        substitute(team, even, x, n, n, upper=True)
        max_squarings = group_highest(team, squarings)
        original = odd
        if has_triangular:  # reading it again takes less workspace than keeping it
            await_reads(team)  # it serves as a barrier, since the whole group fills each team's workspace
            read(args, first, args.views.a, original)
            await_reads(team)
            transpose_where(team, is_lower, original, n)
        for step in range(max_squarings + 1):
            if has_triangular:
                exponent_left = smaller(step - squarings, real(like))
                restore_bands(team, x, original, n, exponent_left, is_triangular & (squarings >= step), is_diagonal)
            if step == max_squarings:
                break
            _multiply(team, a, x, x, n)
            for i in team_range(team, 0, n):
                for j in span(0, n):
                    x[i, j] = where(squarings > step, a[i, j], x[i, j])
        if has_triangular:
            transpose_where(team, is_lower, x, n)
        write(args, first, args.views.x, x)
        report_info(args, first, real(like), nan_flag, real(like))

    return kernel_of(body, scalar, lanes, memory_space)
