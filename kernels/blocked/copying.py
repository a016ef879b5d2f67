"""The kernel that goes once over a large member: it checks it, measures it, scales it and copies it, as asked."""

from __future__ import annotations

from collections.abc import Callable

from ..abi.lapack_params import HERMITIAN
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, minimum, span, unrolled
from ..lang.algebra import (
    abs1,
    conj,
    floor_pow2,
    in_all_lanes,
    inverse_power,
    lane_count,
    lane_of,
    number,
    plus_product,
    real,
    times_power_of_two,
    where,
)
from ..lang.matrices import numbers, transposed
from ..lang.strips import holds
from ..lang.types import LaneNumber, Matrix
from ..lapack.basics import conj_if, modulus
from ..lapack.team import is_leader, larger, team_range
from .frame import kernel_of, member_of, report
from .reductions import group_max, group_sum
from .tiles import positions, read_strip, write_strip

_MAX_ROWS = 8  # that a work-item reads before it writes


@device
def _structured_strip(args: Params, a: Matrix, i: int, j: int, like: LaneNumber) -> LaneNumber:
    """A strip of the matrix that the band, the symmetry and the conjugation make of `a`."""
    view, last = args.a, j + lane_count(like) - 1
    x = like
    if i < view.rows and j < view.cols:
        if last - i >= -view.below and j - i <= view.above:
            x = read_strip(a, i, j, view.cols, like)
            if j - i < -view.below or last - i > view.above:
                diagonal = positions(j - i, like)
                x = where((diagonal >= -view.below) & (diagonal <= view.above), x, 0)
        if args.mirror and last >= i:
            diagonal = positions(j - i, like)
            mirrored = read_strip(transposed(a), i, j, view.cols, like)
            if args.mirror == HERMITIAN:
                mirrored = where(diagonal == 0, real(mirrored), conj(mirrored))
            x = where(diagonal >= 0, mirrored, x)
    if view.unit:
        x = where(positions(j - i, like) == 0, 1, x)
    return conj_if(args.conjugates, x)


@device
def _scale(args: Params, member: int, part: int, zero: LaneNumber) -> LaneNumber:
    """It is NaN for a member that is not finite."""
    norms, norm = member_of(args.given_norms, member, zero), zero
    for i in span(0, args.given_norms.rows):
        norm += norms[i]
    nan_flag = where(norm == norm, zero, norm)
    power = floor_pow2(times_power_of_two(floor_pow2(norm), number(-args.exponent, zero)))
    if args.only_shrinks:
        power = larger(power, zero + 1)
    if part == 0 and args.power.rows and is_leader(args.team):
        member_of(args.power, member, zero)[0] = power + nan_flag
    return inverse_power(power) + nan_flag


@device
def _copy(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    team, cols, zero = args.team, args.cols, real(like)
    a, x = member_of(args.a, member, like), member_of(args.x, member, like)
    sums, factors = member_of(args.sums, member, zero), member_of(args.column_factors, member, zero)
    scales = args.given_norms.rows > 0 or args.column_factors.rows > 0
    scale = in_all_lanes(_scale(args, member, part, lane_of(zero, 0)), like) if args.given_norms.rows else zero + 1
    first = part * args.rows_per_part
    end = minimum(first + args.rows_per_part, args.rows)
    held = numbers(like, _MAX_ROWS)
    nan_flag, norm = like, zero
    for top in span(first, end, team.rows):
        for j in team_range(team, 0, cols, lane_count(like)):
            for r in unrolled(team.rows):
                held[r] = _structured_strip(args, a, top + r, j, like) if top + r < end else like
            if args.code or args.norms.rows:
                flag = like
                for r in unrolled(team.rows):
                    is_whole = args.checks_all and top + r < end and j < args.a.cols
                    seen = read_strip(a, top + r, j, args.a.cols, like) if is_whole else held[r]
                    flag = plus_product(flag, seen, zero)
                nan_flag += flag
            if args.sums.rows:
                total = read_strip(sums, part, j, cols, like) if top > first else zero
                for r in unrolled(team.rows):
                    total += modulus(held[r])
                write_strip(sums, part, j, cols, total)
                norm = larger(norm, total)
            if args.x.rows:
                factor = scale * read_strip(factors, 0, j, cols, like) if args.column_factors.rows else scale
                for r in unrolled(team.rows):
                    if top + r < end:
                        write_strip(x, top + r, j, cols, held[r] * factor if scales else held[r])
    if args.code or args.norms.rows:
        any_flag = group_sum(team, workspace, abs1(nan_flag))
        report(args, member, 0 if holds(any_flag == 0) else args.code)
        if args.norms.rows:
            largest = group_max(team, workspace, norm) + any_flag
            if is_leader(team):
                member_of(args.norms, member, zero)[part] = largest


def copy_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_copy, scalar, lanes, memory_space)
