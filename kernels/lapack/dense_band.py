"""The kernel that solves with the band of a matrix that is stored whole. With no b, it inverts.

If the task gives no band, it finds one from the zeros. If a's view is wider than the task's band, all of it must be
finite. With `summary` it checks the condition, as `solve.py` does.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.lapack_params import ALL
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, div_mod, maximum, minimum, span
from ..lang.algebra import abs1, conj, minus_product, number, plus_product, real, where
from ..lang.matrices import matrix, submatrix, zeros_like
from ..lang.types import LaneNumber, Matrix
from .band_elimination import Band, band_solver, no_progress
from .band_storage import band_movers, block_of
from .basics import divisor, modulus, scale_by, scan_finite, set_identity, swap_rows
from .condition import inverse_norm_estimator, is_below_threshold, report_condition
from .frame import kernel_of, number_at, report_info, workspace_view
from .team import (
    group_any,
    group_highest,
    is_leader,
    lane_range,
    larger,
    smaller,
    sub_group_range,
    sync,
    team_max,
    team_range,
    team_sum,
)


@device
def _element(args: Params, first: int, i: int, j: int, like: LaneNumber) -> LaneNumber:
    return number_at(args, block_of(args, args.views.a, i, j, 1, 1), first, like)


@device
def _found_band(args: Params, first: int, findings: Matrix, like: LaneNumber) -> tuple[int, int]:
    """The diagonals below and above that hold all that is not zero, NaN too, in any member of the group."""
    team, view, n = args.team, args.views.a, args.views.a.rows
    by_rows = abs(view.col_stride) <= abs(view.row_stride)
    before = after = zero = real(like)
    for line in sub_group_range(team, 0, n):
        line_before = line_after = zero
        for k in lane_range(team, 0, n):
            i, j = (line, k) if by_rows else (k, line)
            distance = where(abs1(_element(args, first, i, j, like)) == 0, zero, k - line)
            line_before, line_after = smaller(line_before, distance), larger(line_after, distance)
        before, after = larger(before, -line_before), larger(after, line_after)
    before, after = team_max(team, before), team_max(team, after)
    sub_groups = minimum(div_mod(team.size, team.width)[0], n)
    for slot in sub_group_range(team, 0, sub_groups):
        for _ in lane_range(team, 0, 1):
            findings[slot, 0], findings[slot, 1] = before, after
    sync(team)
    for slot in span(0, sub_groups):
        before, after = larger(before, findings[slot, 0]), larger(after, findings[slot, 1])
    below, above = (before, after) if by_rows else (after, before)
    return group_highest(team, below), group_highest(team, above)


@device
def _whole_nan_flag(args: Params, first: int, like: LaneNumber) -> LaneNumber:
    n, nan_flag = args.views.a.rows, like
    for i in span(0, n):
        for j in lane_range(args.team, 0, n):
            x = _element(args, first, i, j, like)
            nan_flag += x - x
    return team_sum(args.team, abs1(nan_flag))


@device
def _read_band(args: Params, first: int, band: Band) -> tuple[LaneNumber, LaneNumber]:
    """It returns the 1-norm and the NaN flag."""
    team, a, n, like = args.team, band.a, band.n, zeros_like(band.a)
    for j in team_range(team, 0, n):
        top = maximum(j - band.reach + band.below, 0)
        for i in span(maximum(j - band.reach, 0), top):
            a[i, j] = 0
        for i in span(top, minimum(j + band.below + 1, n)):
            a[i, j] = _element(args, first, i, j, like)
    sync(team)
    norm, nan_flag = real(like), like
    for j in lane_range(team, 0, n):
        total, column_flag = real(like), like
        for i in span(maximum(j - band.reach + band.below, 0), minimum(j + band.below + 1, n)):
            total += modulus(a[i, j])
            column_flag = plus_product(column_flag, a[i, j], real(like))
        norm = larger(norm, total)
        nan_flag += column_flag
    return team_max(team, norm), team_sum(team, abs1(nan_flag))


@device
def _minus_dot(team: Params, column: Matrix, x: Matrix, start: int, stop: int, bounds: bool) -> LaneNumber:
    total = zeros_like(x)
    for i in lane_range(team, start, stop):
        total = minus_product(total, number(-abs1(column[i]), total) if bounds else conj(column[i]), x[i])
    return team_sum(team, total)


@device
def _solve_adjoint(team: Params, band: Band, pivots: Matrix, x: Matrix, *, bounds: bool) -> None:
    """x = a^-H x. With `bounds` every term adds its size, so that a positive x gives a bound on |a^-H| x."""
    a, n = band.a, band.n
    for k in span(0, n):
        total = _minus_dot(team, submatrix(a, 0, k), x, maximum(k - band.reach, 0), k, bounds)
        if is_leader(team):
            scale, inverse = divisor(number(modulus(a[k, k]), total) if bounds else conj(a[k, k]))
            x[k] = (x[k] + total) * scale * inverse
        sync(team)
    for step in span(1, n):
        k = n - 1 - step
        rows = minimum(band.below, step)
        total = _minus_dot(team, submatrix(a, 0, k), x, k + 1, k + rows + 1, bounds)
        sync(team)
        if is_leader(team):
            x[k] += total
        swap_rows(team, submatrix(x, k, 0), 1, 0, real(pivots[k]), 1, rows + 1)
        sync(team)


@device
def _condition_bound(team: Params, band: Band, pivots: Matrix, x: Matrix, norm: LaneNumber) -> LaneNumber:
    """One solve bounds the condition number in the 1-norm. It is near for a dominant diagonal, and NaN on overflow."""
    for i in team_range(team, 0, band.n):
        x[i] = norm
    sync(team)
    _solve_adjoint(team, band, pivots, x, bounds=True)
    nan_flag, largest = scan_finite(team, x, band.n, 1)
    return largest + nan_flag


@device
def _pivot(factors: tuple[Band, Matrix], k: int) -> LaneNumber:
    return factors[0].a[k, k]


@cache
def dense_band_kernel(scalar: ScalarType, lanes: int, memory_space: str, vector_size: int) -> Callable[[Params], None]:
    vector_size = vector_size if lanes == 1 else 0
    read, await_reads, write = band_movers(scalar, lanes, memory_space, vector_size)
    eliminate, replay, substitute = band_solver(scalar, vector_size)

    @device
    def apply_inverse(args: Params, factors: tuple[Band, Matrix], x: Matrix, is_adjoint: bool) -> None:
        band, pivots = factors
        if is_adjoint:
            _solve_adjoint(args.team, band, pivots, x, bounds=False)
        else:
            band = Band(band.a, x, band.n, 1, band.below, band.reach, band.origin)
            replay(args.team, band, pivots)
            substitute(args, band, 0, band.n, zeros_like(x))

    estimate_inverse_norm = inverse_norm_estimator(apply_inverse, _pivot)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, task, views, layout = args.team, args.task, args.views, args.workspace_views.a
        n, cols = views.a.rows, views.x.cols
        b = workspace_view(workspace, args.workspace_views.b, like)
        pivots = workspace_view(workspace, args.workspace_views.vectors, like)
        read(args, first, views.b, b)
        if not views.b.rows:
            set_identity(team, b, n, cols)
        below, above = task.below, task.above
        if task.below == ALL:
            findings = workspace_view(workspace, args.workspace_views.reals, real(like))
            below, above = _found_band(args, first, findings, like)
        # Columns are as close as the band lets them be, so the workspace is used only that far.
        pitch = minimum(2 * below + above, n) * layout.row_stride
        a = matrix(workspace + layout.start, layout.row_stride, pitch, like)
        band = Band(a, b, n, cols, below, below + above, 0)
        norm, nan_flag_a = _read_band(args, first, band)
        if views.a.below > task.below:
            nan_flag_a = _whole_nan_flag(args, first, like)
        await_reads(team)
        nan_flag_b, _ = scan_finite(team, b, n, cols)
        sync(team)

        progress = eliminate(args, band, pivots, 0, n, no_progress(like), keeps_factors=True)
        substitute(args, band, 0, n, progress.overflow)
        if task.below == ALL:  # A neighbour's wider band would decide how far an infinity spreads as NaN.
            scale_by(team, b, n, cols, scan_finite(team, b, n, cols)[0] + 1)
        if views.summary.rows:
            vector = submatrix(pivots, 0, 1)
            rcond = one = number(1, norm)
            is_cleared = is_below_threshold(_condition_bound(team, band, pivots, vector, norm))
            if group_any(team, ~is_cleared):
                inverse_norm, scale = estimate_inverse_norm(args, (band, pivots), vector)
                rcond = where(is_cleared, one, smaller(scale / norm / inverse_norm, one))
            report_condition(args, first, rcond)
        write(args, first, views.x, b)
        report_info(args, first, progress.info, nan_flag_a, nan_flag_b)

    return kernel_of(body, scalar, lanes, memory_space)
