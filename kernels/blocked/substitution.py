"""Substitution on a tile of right-hand sides in the workspace, as BLAS's trsm."""

from __future__ import annotations

from collections.abc import Callable

from ..abi.blocked_params import BLOCK
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, minimum, span, unrolled
from ..lang.algebra import in_all_lanes, lane_count, minus_product, number_from_bits, real
from ..lang.matrices import matrix, numbers, start_of, submatrix, transposed, upside_down, zeros_like
from ..lang.strips import element_size
from ..lang.types import LaneNumber, Matrix
from ..lapack.basics import conj_if, divisor
from ..lapack.team import lane_range, sub_group_range, sync, team_range
from .frame import kernel_of, member_of, rows_in
from .tiles import (
    MAX_STRIPS,
    MAX_SUMS,
    copy_tile,
    is_by_rows,
    load_strip,
    store_strip,
    strip_start,
    subtract_block_product,
)


@device
def solve_block(
    t: Matrix, divisors: Matrix, x: Matrix, j: int, depth: int, unit: bool, conjugates: bool, like: LaneNumber
) -> None:
    """Solve for the first rows of one strip. Past the `depth` it repeats the last row, so that no load waits."""
    solved = numbers(like, BLOCK)
    for p in unrolled(BLOCK):
        i = minimum(p, depth - 1)
        total = load_strip(x, i, j, like)
        for q in unrolled(BLOCK):
            if q < p:
                total = minus_product(total, in_all_lanes(conj_if(conjugates, t[i, minimum(q, i)]), like), solved[q])
        scaled = total * in_all_lanes(real(divisors[i, 0]), like) * in_all_lanes(divisors[i, 1], like)
        solved[p] = total if unit else scaled
    for p in unrolled(BLOCK):
        if p < depth:
            store_strip(x, p, j, solved[p])


@device
def _solve_alone(
    t: Matrix,
    divisors: Matrix,
    x: Matrix,
    n: int,
    rows: int,
    strips: int,
    unit: bool,
    conjugates: bool,
    like: LaneNumber,
) -> None:
    """For one work-item, which keeps so many rows and strips in registers until they are solved."""
    sums, solved, lanes = numbers(like, MAX_SUMS), numbers(like, MAX_STRIPS), lane_count(like)
    for top in span(0, n, rows):
        for r in unrolled(rows):
            for s in unrolled(strips):
                sums[r * strips + s] = load_strip(x, minimum(top + r, n - 1), s * lanes, like)
        for p in span(0, top):
            for s in unrolled(strips):
                solved[s] = load_strip(x, p, s * lanes, like)
            for r in unrolled(rows):
                element = in_all_lanes(conj_if(conjugates, t[minimum(top + r, n - 1), p]), like)
                for s in unrolled(strips):
                    sums[r * strips + s] = minus_product(sums[r * strips + s], element, solved[s])
        for q in unrolled(rows):
            if top + q < n:
                scale, inverse = (
                    in_all_lanes(real(divisors[top + q, 0]), like),
                    in_all_lanes(divisors[top + q, 1], like),
                )
                for s in unrolled(strips):
                    solved[s] = sums[q * strips + s] if unit else sums[q * strips + s] * scale * inverse
                    store_strip(x, top + q, s * lanes, solved[s])
                for r in unrolled(rows):
                    if r > q:
                        element = in_all_lanes(conj_if(conjugates, t[minimum(top + r, n - 1), top + q]), like)
                        for s in unrolled(strips):
                            sums[r * strips + s] = minus_product(sums[r * strips + s], element, solved[s])


@device
def divisors_after(tile: Matrix, n: int) -> Matrix:
    """Room for two numbers for each row."""
    like = zeros_like(tile)
    return matrix(start_of(submatrix(tile, n, 0)), 2 * element_size(like), element_size(like), like)


@device
def substitute(
    team: Params,
    t: Matrix,
    tile: Matrix,
    n: int,
    cols: int,
    across: int,
    like: LaneNumber,
    *,
    upper: bool,
    unit: bool,
    conjugates: bool,
) -> None:
    """tile = t^-1 tile. Reversing the rows and columns of an upper triangle makes it a lower one."""
    divisors = divisors_after(tile, n)
    if upper:
        t, tile = transposed(upside_down(transposed(upside_down(t, n)), n)), upside_down(tile, n)
    for k in team_range(team, 0, 0 if unit else n):
        divisors[k, 0], divisors[k, 1] = divisor(conj_if(conjugates, t[k, k]))
    sync(team)
    if team.size == 1:
        if team.cols > 1 and cols > (team.cols - 1) * lane_count(like):
            _solve_alone(t, divisors, tile, n, team.rows, team.cols, unit, conjugates, like)
            return
        for j in span(0, cols, lane_count(like)):
            rows = minimum(team.rows * team.cols, BLOCK)
            _solve_alone(t, divisors, submatrix(tile, 0, j), n, rows, 1, unit, conjugates, like)
        return
    for k in span(0, n, BLOCK):
        block, top = submatrix(t, k, k), submatrix(tile, k, 0)
        for j in team_range(team, 0, cols, lane_count(like)):
            solve_block(block, submatrix(divisors, k, 0), top, j, minimum(BLOCK, n - k), unit, conjugates, like)
        sync(team)
        below, left = submatrix(top, BLOCK, 0), submatrix(block, BLOCK, 0)
        subtract_block_product(team, below, left, top, n - k - BLOCK, cols, across, conjugates, like)
        sync(team)


@device
def _substitute_tile(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    team, n, left = args.team, args.t.rows, part * args.tile_cols
    cols = minimum(args.tile_cols, args.b.cols - left)
    tile = rows_in(args.call, workspace, like)
    if lane_count(like) > 1:  # What earlier kernels left in the padding could be slow to compute with.
        for i in span(0, n):
            store_strip(tile, i, strip_start(cols - 1, like), like)
    copy_tile(team, tile, submatrix(member_of(args.b, member, like), 0, left), n, cols, is_by_rows(args.b), like)
    if args.scales:
        sync(team)
        alpha = number_from_bits(args.alpha_real, args.alpha_imag, like)
        for i in sub_group_range(team, 0, n):
            for j in lane_range(team, 0, cols, lane_count(like)):
                store_strip(tile, i, j, load_strip(tile, i, j, like) * alpha)
    t, across = member_of(args.t, member, like), minimum(team.width, args.tile_cols)
    upper, unit, conjugates = args.t.above > 0, args.t.unit, args.conjugates
    if lane_count(like) == 1:  # A GPU's every step would wait for global memory.
        size = element_size(like)
        staged = matrix(start_of(submatrix(divisors_after(tile, n), n, 0)), (n | 1) * size, size, zeros_like(tile))
        copy_tile(team, staged, t, n, n, is_by_rows(args.t), like)
        sync(team)
        substitute(team, staged, tile, n, cols, across, like, upper=upper, unit=unit, conjugates=conjugates)
    else:
        substitute(team, t, tile, n, cols, across, like, upper=upper, unit=unit, conjugates=conjugates)
    copy_tile(team, submatrix(member_of(args.x, member, like), 0, left), tile, n, cols, is_by_rows(args.x), like)


def substitution_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_substitute_tile, scalar, lanes, memory_space)
