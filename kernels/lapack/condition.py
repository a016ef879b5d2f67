"""The condition check of `solve` and `inv`: a cheap bound, and an estimate for the members that it cannot clear."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..abi.lapack_params import CHOLESKY, LU, TRIANGULAR
from ..lang import Params, device, span
from ..lang.algebra import (
    abs1,
    abs2,
    epsilon,
    floor_pow2,
    number,
    plus_abs2,
    plus_product,
    real,
    smallest_normal,
    sqrt,
    where,
)
from ..lang.matrices import transposed, zeros_like
from ..lang.types import LaneNumber, Mask, Matrix
from .basics import largest_from, magnitude, modulus
from .elimination import apply_inverse
from .frame import put_number, raise_status
from .team import highest, is_leader, lane_range, larger, sync, team_max, team_range, team_sum

_ESTIMATE_STEPS = 6
_MARGIN = 4  # between the bound and 1 / epsilon, for the rounding errors of the bound and of the estimate


@device
def input_norms(team: Params, a: Matrix, n: int) -> tuple[LaneNumber, LaneNumber, LaneNumber]:
    """The 1-norm, the square of the Frobenius norm, and the NaN flag of `scan_finite`, in one pass."""
    norm = squares = zero = real(zeros_like(a))
    nan_flag = zeros_like(a)
    for j in lane_range(team, 0, n):
        column_sum = column_squares = zero
        column_flag = zeros_like(a)
        for i in span(0, n):
            x = a[i, j]
            column_sum += modulus(x)
            column_squares = plus_abs2(column_squares, x)
            column_flag = plus_product(column_flag, x, zero)
        norm = larger(norm, column_sum)
        squares += column_squares
        nan_flag += column_flag
    return team_max(team, norm), team_sum(team, squares), team_sum(team, abs1(nan_flag))


@device
def _squared_norm(team: Params, a: Matrix, n: int, *, lower: bool = False) -> LaneNumber:
    """The square of the Frobenius norm of a matrix, or of its lower triangle. It may overflow or underflow."""
    total = real(zeros_like(a))
    for i in span(0, n):
        row = real(zeros_like(a))
        for j in lane_range(team, 0, i + 1 if lower else n):
            row = plus_abs2(row, a[i, j])
        total += row
    return team_sum(team, total)


@device
def _is_accurate(squares: LaneNumber) -> Mask:
    """Whether a sum of squares is so large that the terms that underflowed do not matter."""
    return squares > smallest_normal(squares) / abs2(epsilon(squares))


@device
def _determinant_bound(factor: Matrix, n: int, squares: LaneNumber) -> LaneNumber:
    """The square of Guggenheimer, Edelman and Johnson's bound: cond(A) < 2 (|A|_F / sqrt(n))^n / |det A|.

    The determinant is the product of the factor's diagonal, and `squares` is the square of |A|_F.
    """
    scale, product = n / squares, number(1, squares)
    for k in span(0, n):
        product *= abs2(factor[k, k]) * scale
        product = where(product > smallest_normal(product), product, 0)  # a subnormal number could round up
    # Hadamard's inequality keeps the product below 1, unless it has overflowed on the way.
    return 4 / where(product < 2, product, 0)


@device
def is_well_conditioned(args: Params, factor: Matrix, solution: Matrix, input_squares: LaneNumber) -> Mask:
    """Whether a bound shows that the condition number in the 1-norm is well below 1 / epsilon.

    An inverse gives its own norm, and any other solve the determinant. `input_squares` is from the `input_norms`
    of the matrix before LU; the other methods need only their triangle. NaN, overflow and underflow all give False.
    """
    team, task, n = args.team, args.task, args.views.a.rows
    is_upper = task.method == LU or (task.method == TRIANGULAR and task.above > 0)
    triangle_squares = _squared_norm(team, transposed(factor) if is_upper else factor, n, lower=True)
    squares = input_squares if task.method == LU else triangle_squares
    is_accurate = _is_accurate(squares)
    # `bound` is the square of a bound on the condition number in the 2-norm.
    if args.views.x.cols and not args.views.b.rows:
        inverse_squares = _squared_norm(team, solution, n)
        is_accurate = is_accurate & _is_accurate(inverse_squares)
        bound = squares * inverse_squares
        if task.method == CHOLESKY:  # |A|_F is at most the square of |L|_F
            bound *= squares
    else:
        bound = _determinant_bound(factor, n, squares)
        if task.method == CHOLESKY:  # cond(A) is the square of cond(L)
            bound *= bound
    if task.method == LU:  # the errors of a solve grow with U, and the estimate would see them
        bound *= larger(triangle_squares / squares, number(1, squares))
    # The condition number in the 1-norm is at most n times that in the 2-norm.
    return is_accurate & (bound * abs2(epsilon(bound) * (_MARGIN * n)) < 1)


@device
def is_below_threshold(bound: LaneNumber) -> Mask:
    """Whether a bound on the condition number in the 1-norm is well below 1 / epsilon."""
    return (bound > 0) & (bound * epsilon(bound) * _MARGIN < 1)


@device
def report_condition(args: Params, first: int, rcond: LaneNumber) -> None:
    if is_leader(args.team):
        if first < args.call.members and highest(where(rcond < epsilon(rcond), 1, zeros_like(rcond))):
            raise_status(args)
        put_number(args, args.views.summary, first, 0, rcond)


def inverse_norm_estimator(
    solve: Callable[..., None], pivot_of: Callable[..., LaneNumber]
) -> Callable[..., tuple[LaneNumber, LaneNumber]]:
    """Hager's estimate in the 1-norm, cut at two rounds, and then Higham's alternating vector.

    `solve(args, factors, x, is_adjoint)` applies the inverse to x, and `pivot_of(factors, k)` reads the diagonal.
    """

    @device
    def estimator(args: Params, factors: Any, x: Matrix) -> tuple[LaneNumber, LaneNumber]:
        """It returns the estimate times a scale, and the scale. `x` is its workspace.

        The scale is the size of the vectors: about the square root of the matrix's size, so that no product in a solve
        overflows.
        """
        team, n = args.team, args.views.a.rows
        zero = largest = real(zeros_like(x))
        for k in lane_range(team, 0, n):
            largest = larger(largest, magnitude(pivot_of(factors, k)))
        scale = floor_pow2(team_max(team, largest))
        if args.task.method != CHOLESKY:
            scale = sqrt(scale)
        estimate = peak = zero
        for step in range(_ESTIMATE_STEPS):
            is_adjoint = step == 1 or step == 3
            sync(team)
            for i in team_range(team, 0, n):
                if is_adjoint:
                    length = modulus(x[i])
                    x[i] = where(length > 0, x[i] / length, 1) * scale
                elif step == 0:
                    x[i] = scale / n
                elif step < _ESTIMATE_STEPS - 1:
                    x[i] = where(peak == i, scale, 0)
                else:
                    x[i] = scale * (1 - 2 * (i & 1)) * (n + i) / (1.5 * (zero + n)) / n
            sync(team)
            solve(args, factors, x, is_adjoint)
            if is_adjoint:
                _, peak = largest_from(team, x, 0, n)
            else:
                total = zero
                for i in lane_range(team, 0, n):
                    total += modulus(x[i])
                total = team_sum(team, total)
                estimate = where(total == total, larger(estimate, total), 1 / zero)
        return estimate, scale

    return estimator


@device
def _solve_with_triangles(args: Params, factor: Matrix, x: Matrix, is_adjoint: bool) -> None:
    apply_inverse(args, factor, x, 1, adjoint=is_adjoint)


@device
def _diagonal_element(factor: Matrix, k: int) -> LaneNumber:
    return factor[k, k]


estimate_inverse_norm = inverse_norm_estimator(_solve_with_triangles, _diagonal_element)
