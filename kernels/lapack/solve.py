"""The kernel that factors a member, solves with it, or both.

It writes the solution to x, the factor to y and z, and the factor's diagonal to `values`. With x but no b, it inverts.
With `summary` it checks the condition, and must then write no factor. A member gets its reciprocal condition number
there, or 1 if a bound shows that to be above epsilon.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.lapack_params import CHOLESKY, LU, TRIANGULAR
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, span
from ..lang.algebra import abs1, epsilon, number, number_from_bits, real, where
from ..lang.matrices import submatrix, zeros_like
from ..lang.types import LaneNumber, Matrix
from .basics import apply_structure, one_norm, scale_by, scan_finite, set_identity, swap_rows
from .condition import estimate_inverse_norm, input_norms, is_well_conditioned
from .elimination import apply_inverse, factor_cholesky, factor_lu
from .frame import (
    first_failure,
    kernel_of,
    load_pivots,
    number_at,
    put_number,
    raise_status,
    report_info,
    store_pivots,
    workspace_view,
)
from .moves import movers
from .register_lu import factor_lu_in_registers
from .team import group_highest, highest, is_leader, smaller, sync, sync_group, team_range


@device
def _swap_all(team: Params, b: Matrix, pivots: Matrix, n: int, cols: int, *, undoes: bool = False) -> None:
    for step in span(0, n):
        k = n - 1 - step if undoes else step
        swap_rows(team, b, cols, k, pivots[k], 0, n)
    sync(team)


@cache
def solve_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    read, await_reads, write = movers(scalar, lanes, memory_space)
    is_real = not scalar.is_complex
    factor_held = factor_lu_in_registers if memory_space == "local" else factor_lu

    @device
    def late_norm(args: Params, first: int, a: Matrix, early_norm: LaneNumber) -> LaneNumber:
        """The matrix's 1-norm, once the factor in `a` is no longer needed.

        Only a real LU gets it beforehand for free. Moduli or a mirror would slow every call, so the others read the
        matrix again here. A factor that is given comes with its matrix's norm, in `summary`.
        """
        team, task, n = args.team, args.task, args.views.a.rows
        if task.method != TRIANGULAR and not task.factors:
            return number_at(args, args.views.summary, first, early_norm)
        if task.method == LU and is_real:
            return early_norm
        if task.factors:
            sync_group(team)
            read(args, first, args.views.a, a)
            await_reads(team)
        if task.applies_structure:
            apply_structure(team, task, a, n)
        return one_norm(team, a, n, n)

    @device
    def check_condition(
        args: Params,
        first: int,
        a: Matrix,
        solution: Matrix,
        vector: Matrix,
        norm: LaneNumber,
        input_squares: LaneNumber,
    ) -> None:
        team = args.team
        rcond = one = number(1, input_squares)
        is_cleared = is_well_conditioned(args, a, solution, input_squares)
        # A team that has no member holds zeros, which no bound clears.
        is_in_doubt = where(is_cleared, 0, one) if first < args.call.members else zeros_like(one)
        if group_highest(team, is_in_doubt):
            inverse_norm, scale = estimate_inverse_norm(args, a, vector)
            rcond = where(is_cleared, one, smaller(scale / late_norm(args, first, a, norm) / inverse_norm, one))
            if is_leader(team) and highest(where(rcond < epsilon(one), is_in_doubt, 0)):
                raise_status(args)
        if is_leader(team):
            put_number(args, args.views.summary, first, 0, rcond)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, task, views = args.team, args.task, args.views
        m, n, cols = views.a.rows, views.a.cols, views.x.cols
        a = workspace_view(workspace, args.workspace_views.a, like)
        pivots = workspace_view(workspace, args.workspace_views.reals, real(like))
        b = submatrix(a, 0, n)
        is_given_pivots = task.method == LU and not task.factors and views.pivots.rows > 0
        read(args, first, views.a, a)
        read(args, first, views.b, b)
        if not views.b.rows:
            set_identity(team, b, m, cols)
        if is_given_pivots:
            load_pivots(args, first, pivots, n)
        await_reads(team)

        info = nan_flag_a = nan_flag_b = norm = input_squares = real(like)
        if task.info_a and views.a.unit:
            for k in team_range(team, 0, n):
                a[k, k] = 1
            sync(team)
        is_eliminated = task.method == LU and task.factors != 0
        takes_norms = is_eliminated and views.summary.rows > 0
        if task.info_a and (task.applies_structure or not takes_norms):  # or else the norms' pass sees every element
            nan_flag_a, _ = scan_finite(team, a, m, n)
        if task.info_b:
            nan_flag_b, _ = scan_finite(team, b, m, cols)
        # Cholesky and substitution read one triangle, so only the estimate needs the other.
        if task.applies_structure and (task.method == LU or task.conjugates or task.unit):
            apply_structure(team, task, a, n)
        if task.scales:
            alpha = number_from_bits(args.call.alpha_real, args.call.alpha_imag, like)
            scale_by(team, b, m, cols, alpha)
        if takes_norms:
            norm, input_squares, nan_flag = input_norms(team, a, n)
            nan_flag_a += nan_flag
        sync(team)

        if task.method == TRIANGULAR and views.info.rows and not task.unit:
            for k in span(0, n):
                info = first_failure(info, abs1(a[k, k]) == 0, k + 1)
        if task.method == CHOLESKY and task.factors:
            info = factor_cholesky(team, a, n)
        if is_eliminated:
            if team.holds_rows:
                info = factor_held(team, a, pivots, m, n + cols)
            else:
                info = factor_lu(team, a, pivots, m, n + cols)
            store_pivots(args, first, pivots)
        if cols:
            if is_given_pivots and not task.adjoint:
                _swap_all(team, b, pivots, n, cols)
            apply_inverse(args, a, b, cols, adjoint=task.adjoint, skips_forward=is_eliminated)
            if is_given_pivots and task.adjoint:
                _swap_all(team, b, pivots, n, cols, undoes=True)
        if views.summary.rows:
            vector = workspace_view(workspace, args.workspace_views.vectors, like)
            check_condition(args, first, a, b, vector, norm, input_squares)

        for k in team_range(team, 0, views.values.rows):
            put_number(args, views.values, first, k, a[k, k])
        write(args, first, views.x, b)
        write(args, first, views.y, a)
        write(args, first, views.z, a)
        report_info(args, first, info, nan_flag_a, nan_flag_b)

    return kernel_of(body, scalar, lanes, memory_space)
