"""The kernel of Sylvester's and Lyapunov's equations on Schur forms, by the substitution of Bartels and Stewart.

It computes in a complex type. The operands have the type `given`, and real forms may have blocks of two.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.scalars import ScalarType
from ..abi.schur_methods import DISCRETE, NO_RESULT, SINGULAR, SYLVESTER
from ..lang import Params, Pointer, device, maximum, minimum, span
from ..lang.algebra import abs1, conj, epsilon, real, smallest_normal, where
from ..lang.complex_parts import complex_of
from ..lang.matrices import submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Mask, Matrix
from .basics import scan_finite
from .conjugate_pairs import clear_imaginary_parts, rotate, split_pairs
from .frame import kernel_of, report_info, workspace_view
from .moves import movers
from .schur_blocks import quotient
from .team import lane_range, larger, sync, team_max, team_range
from .triangles import row_times_column


@device
def _pivot(r: Matrix, s: Matrix, i: int, j: int, is_discrete: bool) -> LaneNumber:
    return 1 - r[i, i] * conj(s[j, j]) if is_discrete else r[i, i] + conj(s[j, j])


@device
def _has_small_pivot(team: Params, r: Matrix, s: Matrix, m: int, n: int, least: LaneNumber, is_discrete: bool) -> Mask:
    found = zeros_like(least)
    for i in lane_range(team, 0, m):
        for j in span(0, n):
            found = where(abs1(_pivot(r, s, i, j, is_discrete)) <= least, 1, found)
    return team_max(team, found) > 0


@device
def _substitute(
    team: Params, y: Matrix, r: Matrix, s: Matrix, w: Matrix, m: int, n: int, least: LaneNumber, is_discrete: bool
) -> None:
    """Turn f into the y of r y + y s^H = f, or of y - r y s^H = f, which keeps y s^H in w.

    The elements of an antidiagonal need only those after it. As in LAPACK, no pivot is smaller than `least`.
    """
    for step in span(0, m + n - 1):
        total = m + n - 2 - step
        sync(team)
        for i in team_range(team, maximum(total - n + 1, 0), minimum(total + 1, m)):
            j = total - i
            down = row_times_column(r, w if is_discrete else y, i, j, i + 1, m)
            across = row_times_column(s, transposed(y), j, i, j + 1, n, conj_a=True)
            rest = y[i, j] + down + r[i, i] * across if is_discrete else y[i, j] - down - across
            pivot = _pivot(r, s, i, j, is_discrete)
            y[i, j] = value = quotient(rest, where(abs1(pivot) <= least, least, pivot))
            if is_discrete:
                w[i, j] = across + value * conj(s[j, j])
    sync(team)


@cache
def equation_kernel(scalar: ScalarType, lanes: int, memory_space: str, given: ScalarType) -> Callable[[Params], None]:
    """The forms are in a and b, or both in a. It works on x in place."""
    read, await_reads, write = movers(given, lanes, memory_space)
    is_real, given_kind = not given.is_complex, LaneNumber(given, lanes)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, views, places, zero = args.team, args.views, args.workspace_views, real(like)
        m, n = views.x.rows, views.x.cols
        has_two_forms, is_discrete = args.task.method == SYLVESTER, args.task.method == DISCRETE
        y, r = workspace_view(workspace, places.a, like), workspace_view(workspace, places.b, like)
        given_y = workspace_view(workspace, places.a, zeros_like(given_kind))
        given_r = workspace_view(workspace, places.b, zeros_like(given_kind))
        left = workspace_view(workspace, places.reals, zero)
        second = m if has_two_forms else 0
        s, right = submatrix(r, 0, second), submatrix(left, second, 0)
        read(args, first, views.x, given_y)
        read(args, first, views.a, given_r)
        if has_two_forms:
            read(args, first, views.b, submatrix(given_r, 0, second))
        await_reads(team)
        form_flag = largest = zero
        for index in range(2 if has_two_forms else 1):
            form, order = (s, n) if index else (r, m)
            if is_real:
                clear_imaginary_parts(team, form, order, order)
                split_pairs(team, form, order, right if index else left)
            flag, size = scan_finite(team, form, order, order)
            form_flag, largest = form_flag + flag, larger(largest, size)
        given_flag = where(form_flag == 0, scan_finite(team, given_y, m, n)[0], 0)
        sync(team)
        if is_real:
            clear_imaginary_parts(team, y, m, n)
            rotate(team, y, m, n, left, right, -1)
        least = epsilon(like) if is_discrete else larger(largest * epsilon(like), smallest_normal(like))
        _substitute(team, y, r, s, submatrix(r, 0, m), m, n, least, is_discrete)
        if is_real:
            rotate(team, y, m, n, left, right, 1)
        nan_flag = form_flag + scan_finite(team, given_y, m, n)[0]
        code = where(_has_small_pivot(team, r, s, m, n, least, is_discrete), SINGULAR, zero)
        sync(team)
        for i in team_range(team, 0, m):
            for j in span(0, n):
                y[i, j] += complex_of(nan_flag, nan_flag)
        write(args, first, views.x, given_y)
        report_info(args, first, where(nan_flag == 0, code, NO_RESULT), given_flag, zero)

    return kernel_of(body, scalar, lanes, memory_space)
