"""The kernel that goes once over a large member: it checks it, measures it, scales it and copies it, as asked."""

from __future__ import annotations

from collections.abc import Callable

from ..abi.lapack_params import ALL, HERMITIAN
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, Registers, device, minimum, span, unrolled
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
def _read_rows(
    team: Params, held: Registers, a: Matrix, view: Params, top: int, j: int, wanted: bool, like: LaneNumber
) -> None:
    """One branch covers all the loads, so that none waits for another. A row past the last repeats that."""
    for r in unrolled(team.rows):
        held[r] = like
    if wanted and top < view.rows and j < view.cols:
        for r in unrolled(team.rows):
            held[r] = read_strip(a, minimum(top + r, view.rows - 1), j, view.cols, like)


@device
def _apply_structure(args: Params, held: Registers, a: Matrix, top: int, j: int, like: LaneNumber) -> None:
    """Make the strips those of the matrix that the band, the symmetry and the conjugation make of `a`."""
    team, view, mirrored = args.team, args.a, numbers(like, _MAX_ROWS)
    if args.mirror:
        _read_rows(team, mirrored, transposed(a), view, top, j, j + lane_count(like) > top, like)
    for r in unrolled(team.rows):
        diagonal = positions(j - top - r, like)
        x = where((diagonal >= -view.below) & (diagonal <= view.above), held[r], 0)
        if args.mirror == HERMITIAN:
            x = where(diagonal > 0, conj(mirrored[r]), where(diagonal == 0, real(x), x))
        elif args.mirror:
            x = where(diagonal > 0, mirrored[r], x)
        x = x if top + r < view.rows else like
        held[r] = conj_if(args.conjugates, where(diagonal == 0, 1, x) if view.unit else x)


@device
def _nan_flag(team: Params, held: Registers, like: LaneNumber) -> LaneNumber:
    flag = like
    for r in unrolled(team.rows):
        flag = plus_product(flag, held[r], real(like))
    return flag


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
    view, lanes = args.a, lane_count(like)
    is_structured = minimum(view.below, view.above) < ALL or (view.unit | args.mirror | args.conjugates) != 0
    nan_flag, norm = like, zero
    for top in span(first, end, team.rows):
        for j in team_range(team, 0, cols, lanes):
            touches_band = j + lanes - top > -view.below and j - top - team.rows < view.above
            _read_rows(team, held, a, view, top, j, touches_band or args.checks_all != 0, like)
            if args.checks_all:
                nan_flag += _nan_flag(team, held, like)
            if is_structured or top + team.rows > view.rows:
                _apply_structure(args, held, a, top, j, like)
            if args.code or args.norms.rows:
                nan_flag += _nan_flag(team, held, like)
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
