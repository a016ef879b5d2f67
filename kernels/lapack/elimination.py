"""Substitution, LU and Cholesky in the workspace, a panel at a time."""

from __future__ import annotations

from ..abi.lapack_params import CHOLESKY, LU, PANEL, TRIANGULAR
from ..lang import Params, device, minimum, span, unrolled
from ..lang.algebra import (
    abs1,
    abs2,
    conj,
    floor_pow2,
    inverse_power,
    is_complex,
    minus_product,
    number,
    plus_product,
    quick_reciprocal,
    real,
    sqrt,
    where,
)
from ..lang.matrices import numbers, submatrix, transposed, upside_down, zeros_like
from ..lang.types import LaneNumber, Matrix
from .basics import conj_if, divisor, largest_from, magnitude, panel_depth, subtract_product, swap_rows
from .frame import first_failure
from .team import is_leader, larger, sync, team_argmax, team_range

_BLOCK = PANEL * PANEL


@device
def _eliminate(
    team: Params,
    lower: Matrix,
    b: Matrix,
    rows: int,
    cols: int,
    depth: int,
    *,
    is_wide: bool,
    unit: bool,
    conjugates: bool = False,
) -> None:
    """Solve for the first `depth` rows of b, and eliminate them from the others."""
    like = zeros_like(b)
    scales, inverses, x = numbers(real(like), PANEL), numbers(like, PANEL), numbers(like, PANEL)
    for p in unrolled(PANEL):
        k = minimum(p, depth - 1)
        scales[p], inverses[p] = (real(like), like) if unit else divisor(conj_if(conjugates, lower[k, k]))
    for j in team_range(team, 0, cols):
        for p in unrolled(PANEL):
            x[p] = like
            if p < depth:
                total = b[p, j]
                for q in unrolled(PANEL):
                    if q < p:
                        total = minus_product(total, conj_if(conjugates, lower[p, q]), x[q])
                b[p, j] = x[p] = total if unit else total * scales[p] * inverses[p]
    sync(team)
    if rows > depth:
        c, left, right = submatrix(b, depth, 0), submatrix(lower, depth, 0), b
        m, n = rows - depth, cols
        conj_a, conj_b = conjugates, False
        if is_wide and team.size > 1:  # the transposed update has enough rows for all the work-items
            c, left, right = transposed(c), transposed(right), transposed(left)
            m, n = n, m
            conj_a, conj_b = conj_b, conj_a
        subtract_product(team, c, left, right, m, n, depth, conj_a=conj_a, conj_b=conj_b)
        sync(team)


@device
def substitute(
    team: Params, t: Matrix, b: Matrix, n: int, cols: int, *, upper: bool, unit: bool = False, conjugates: bool = False
) -> None:
    """b = t^-1 b, as BLAS's trsm. Reversing the rows and columns of an upper triangle makes it a lower one."""
    if upper:
        t, b = transposed(upside_down(transposed(upside_down(t, n)), n)), upside_down(b, n)
    for k in span(0, n, PANEL):
        panel, rest = submatrix(t, k, k), submatrix(b, k, 0)
        depth = panel_depth(n - k, n)
        _eliminate(team, panel, rest, n - k, cols, depth, is_wide=2 * cols > n, unit=unit, conjugates=conjugates)


@device
def apply_inverse(args: Params, a: Matrix, b: Matrix, cols: int, *, adjoint: bool, skips_forward: bool = False) -> None:
    """Substitute forwards and then backwards through the factors, without the row swaps."""
    task, n = args.task, args.views.a.rows
    for stage in unrolled(2):
        upper = stage == 1
        is_flipped = upper if task.method == CHOLESKY else adjoint
        unit = upper == adjoint if task.method == LU else task.unit != 0
        has_stage = task.method != TRIANGULAR or upper == (task.above > 0) ^ adjoint
        if has_stage and (upper or not skips_forward):
            triangle = transposed(a) if is_flipped else a
            substitute(args.team, triangle, b, n, cols, upper=upper, unit=unit, conjugates=is_flipped)


@device
def pivot_divisor(pivot: LaneNumber) -> tuple[LaneNumber, LaneNumber]:
    """`divisor` of a number that is not zero, to within the rounding that `multiplier_of` corrects."""
    scale = inverse_power(floor_pow2(magnitude(pivot)))
    x = pivot * scale
    if is_complex(x):
        return scale, conj(x) * quick_reciprocal(abs2(x))
    return scale, plus_product(number(quick_reciprocal(real(x)), x), pivot, zeros_like(x))


@device
def multiplier_of(element: LaneNumber, pivot: LaneNumber, scale: LaneNumber, inverse: LaneNumber) -> LaneNumber:
    """element / pivot, given the `pivot_divisor`."""
    x = element * scale
    multiplier = x * inverse
    # One correction makes the multiplier of a repeated row exactly 1, so that it is found singular.
    return plus_product(multiplier, minus_product(x, multiplier, pivot * scale), inverse)


@device
def _eliminate_column(
    team: Params, panel: Matrix, rows: int, depth: int, q: int, pivot: LaneNumber
) -> tuple[LaneNumber, LaneNumber]:
    """Turn a panel's column q into multipliers, and update the later ones. It returns the next pivot's size and row."""
    like = zeros_like(panel)
    scale, inverse = pivot_divisor(pivot)
    pivot_row, row = numbers(like, PANEL), numbers(like, PANEL)
    best, index = real(like) - 1, real(like) + (q + 1)
    for p in unrolled(PANEL):
        pivot_row[p] = panel[q, p] if q < p < depth else like
    for i in team_range(team, q + 1, rows):
        for p in unrolled(PANEL):
            row[p] = panel[i, p] if q <= p < depth else like
        panel[i, q] = multiplier = multiplier_of(row[q], pivot, scale, inverse)
        for p in unrolled(PANEL):
            if q < p < depth:
                panel[i, p] = x = minus_product(row[p], multiplier, pivot_row[p])
                if p == q + 1:
                    best, index = larger(best, abs1(x)), where(abs1(x) > best, i, index)
    sync(team)
    if q + 1 == depth:
        return best, index
    if team.size > team.width:
        return largest_from(team, submatrix(panel, 0, q + 1), q + 1, rows)
    return team_argmax(team, best, index)


@device
def factor_lu(team: Params, a: Matrix, pivots: Matrix, rows: int, cols: int) -> LaneNumber:
    """As LAPACK's getrf, whose `info` it returns. Right-hand sides may follow as further columns."""
    info = zeros_like(pivots)
    steps = minimum(rows, cols)
    for start in span(0, steps, PANEL):
        depth = panel_depth(steps - start, steps)
        panel = submatrix(a, start, start)
        best, row = largest_from(team, panel, 0, rows - start)
        for q in unrolled(PANEL):
            if q < depth:
                info = first_failure(info, best == 0, start + q + 1)
                if is_leader(team):
                    pivots[start + q] = row + start
                sync(team)
                swap_rows(team, submatrix(a, start, 0), cols, q, row, q + 1, rows - start)
                sync(team)
                best, row = _eliminate_column(team, panel, rows - start, depth, q, where(best == 0, 1, panel[q, q]))
        if start + depth < cols:
            right, right_cols = submatrix(panel, 0, depth), cols - start - depth
            _eliminate(team, panel, right, rows - start, right_cols, depth, is_wide=2 * cols > 3 * rows, unit=True)
    return info


@device
def factor_cholesky(team: Params, a: Matrix, n: int) -> LaneNumber:
    """As LAPACK's potrf, on the lower triangle. Each work-item factors a panel's top block for itself."""
    like = zeros_like(a)
    info = real(like)
    block, inverses, x = numbers(like, _BLOCK), numbers(real(like), PANEL), numbers(like, PANEL)
    for k in span(0, n, PANEL):
        depth = panel_depth(n - k, n)
        for p in unrolled(PANEL):
            for q in unrolled(PANEL):
                if q <= p:
                    total = a[k + p, k + q] if p < depth else number(1 if p == q else 0, like)
                    for s in unrolled(PANEL):
                        if s < q:
                            total = minus_product(total, block[p * PANEL + s], conj(block[q * PANEL + s]))
                    if q < p:
                        block[p * PANEL + q] = total * inverses[q]
                    else:
                        if p < depth:
                            info = first_failure(info, ~(real(total) > 0), k + p + 1)
                        root = sqrt(real(total))
                        block[p * PANEL + p], inverses[p] = number(root, like), 1 / root
        for i in team_range(team, k + PANEL, n):
            for p in unrolled(PANEL):
                total = a[i, k + p]
                for s in unrolled(PANEL):
                    if s < p:
                        total = minus_product(total, x[s], conj(block[p * PANEL + s]))
                a[i, k + p] = x[p] = total * inverses[p]
        sync(team)
        if is_leader(team):
            for p in unrolled(PANEL):
                for q in unrolled(PANEL):
                    if q <= p < depth:
                        a[k + p, k + q] = block[p * PANEL + q]
        below, trailing = submatrix(a, k + PANEL, k), submatrix(a, k + PANEL, k + PANEL)
        rest = n - k - PANEL
        subtract_product(team, trailing, below, transposed(below), rest, rest, PANEL, conj_b=True, lower=True)
        sync(team)
    return info
