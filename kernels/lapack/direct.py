"""Kernels that need no workspace. A team works on one member, in the caller's memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

from ..abi.lapack_params import LARGEST, NONZEROS, SMALLEST, SQUARES, SUM_BLOCK
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, maximum, minimum, span
from ..lang.algebra import (
    abs1,
    abs2,
    converted_to,
    exp,
    exponent,
    floor_pow2,
    inverse_power,
    largest_exponent,
    log,
    number,
    number_from_bits,
    plus_product,
    real,
    sqrt,
    times_power_of_two,
    where,
)
from ..lang.functions import variant_of
from ..lang.matrices import zeros_like
from ..lang.types import LaneNumber, Matrix
from . import resident
from .basics import magnitude, modulus, structured_element, swap_rows
from .frame import (
    first_failure,
    in_place,
    index_as_number,
    kernel_of,
    pivot_at,
    put_index,
    put_number,
    rank_at,
    report_info,
    stray_pivots,
)
from .sums import compensated_add
from .team import is_leader, lane_range, larger, smaller, sub_group_range, sync, team_max, team_range, team_sum

_LN2 = math.log(2)


@device
def _copy(args: Params, member: int, workspace: Pointer, like: LaneNumber) -> None:
    """x = a, with the task's band, symmetry and conjugation. With no a, x is zero but for a `unit` diagonal."""
    view = args.views.x
    a, x = in_place(args, args.views.a, member, like), in_place(args, view, member, like)
    for i in sub_group_range(args.team, 0, view.rows if member < args.call.members else 0):
        for j in lane_range(args.team, maximum(i - view.below, 0), minimum(i + view.above + 1, view.cols)):
            x[i, j] = structured_element(args.task, a, i, j)


@device
def _row_nan_flag(a: Matrix, i: int, start: int, end: int) -> LaneNumber:
    """For one work-item. Four sums hide the latency of an FMA."""
    first = second = third = fourth = zeros_like(a)
    zero = real(first)
    for j in span(start, end - 3, 4):
        first, second = plus_product(first, a[i, j], zero), plus_product(second, a[i, j + 1], zero)
        third, fourth = plus_product(third, a[i, j + 2], zero), plus_product(fourth, a[i, j + 3], zero)
    for j in span(end - (maximum(end - start, 0) & 3), end):
        first = plus_product(first, a[i, j], zero)
    return (first + second) + (third + fourth)


@device
def _check(args: Params, member: int, workspace: Pointer, like: LaneNumber) -> None:
    """Report elements of a's band that are not finite, pivots out of range, and if asked a zero on the diagonal."""
    view = args.views.a
    a = in_place(args, view, member, like)
    nan_flag, info = like, real(like)
    for i in span(0, view.rows if args.task.info_a else 0):
        start, end = maximum(i - view.below, 0), minimum(i + view.above + 1, view.cols)
        if args.team.size == 1 and not view.unit:
            nan_flag += _row_nan_flag(a, i, start, end)
        else:
            for j in lane_range(args.team, start, end):
                if i != j or not view.unit:
                    nan_flag += a[i, j] - a[i, j]
    for i in span(0, view.rows if args.task.finds_zero_diagonal else 0):
        info = first_failure(info, abs1(a[i, i]) == 0, i + 1)
    stray = real(like)
    for i in lane_range(args.team, 0, args.views.pivots.rows):
        stray += stray_pivots(args, member, i, like)
    report_info(args, member, info, team_sum(args.team, abs1(nan_flag)), team_sum(args.team, stray))


@device
def _swap(args: Params, member: int, workspace: Pointer, like: LaneNumber) -> None:
    """Apply the pivots' row swaps to x, or undo them."""
    view = args.views.x
    x = in_place(args, view, member, like)
    count = args.views.pivots.rows
    for j in team_range(args.team, 0, view.cols if member < args.call.members else 0):
        for i in span(0, view.rows if args.task.starts_from_identity else 0):
            put_index(args, view, member, i, i)
        for step in span(0, count):
            k = count - 1 - step if args.task.undoes_swaps else step
            other = pivot_at(args, member, k, view.rows)
            x[k, j], x[other, j] = x[other, j], x[k, j]


@variant_of(_swap, resident.RESIDENT)
def _swap_resident(args: Params, member: int, workspace: Pointer, like: LaneNumber) -> None:
    view, count = args.views.x, args.views.pivots.rows
    x = in_place(args, view, member, like)
    for i in team_range(args.team, 0, view.rows if args.task.starts_from_identity else 0):
        resident.put_indices(view, i, real(like) + i)
    sync(args.team)
    for step in span(0, count):
        k = count - 1 - step if args.task.undoes_swaps else step
        swap_rows(args.team, x, view.cols, k, resident.pivot_at(args, k, view.rows, like), 0, view.rows)


@device
def _extreme(team: Params, a: Matrix, i: int, cols: int, *, is_smallest: bool) -> LaneNumber:
    """The largest or smallest modulus in row i, or NaN if the row holds one."""
    nans = zero = real(zeros_like(a))
    sign = -1 if is_smallest else 1
    best = zero - 1 / zero if is_smallest else zero
    for j in lane_range(team, 0, cols):
        size = modulus(a[i, j])
        best, nans = larger(best, size * sign), where(size == size, nans, size)
    return abs1(team_max(team, best)) + team_sum(team, nans)


@device
def _norm(args: Params, member: int, workspace: Pointer, like: LaneNumber) -> None:
    """x[i] = the norm of a's row i that the task names. It is NaN for a member whose rank is below `min_rank`."""
    team, cols, kind = args.team, args.views.a.cols, args.task.norm
    a = in_place(args, args.views.a, member, like)
    zero = real(like)
    power = number_from_bits(args.call.order, 0, zero)
    for i in sub_group_range(team, 0, args.views.a.rows):
        extreme = result = _extreme(team, a, i, cols, is_smallest=kind == SMALLEST or args.task.has_negative_order != 0)
        if kind != LARGEST and kind != SMALLEST:
            unit = where((power == 1) | (power == 2), floor_pow2(extreme), extreme)
            total = error = zero
            for start in span(0, cols, SUM_BLOCK * team.width):
                block = zero
                for j in lane_range(team, start, minimum(start + SUM_BLOCK * team.width, cols)):
                    x = a[i, j] / unit
                    term = where(power == 2, abs2(x), modulus(x))
                    if args.task.has_general_order:
                        term = exp(power * log(term))
                    block += where(abs1(a[i, j]) == 0, zero, 1) if kind == NONZEROS else term
                total, error = compensated_add(total, error, block)
            result = total = team_sum(team, total)
            if kind == SQUARES:
                result = total * unit * unit
            elif kind != NONZEROS:
                root = exp(log(total) / power) if args.task.has_general_order else where(power == 2, sqrt(total), total)
                result = root * unit
            if kind != NONZEROS:
                result = where((extreme > 0) & (extreme - extreme == 0), result, extreme)
        if args.views.summary.rows:
            result = where(rank_at(args, member, zero) < args.call.min_rank, zero / zero, result)
        for _ in lane_range(team, 0, 1):
            put_number(args, args.views.x, member, i, result)


@cache
def direct_kernel(scalar: ScalarType, lanes: int, memory_space: str, name: str) -> Callable[[Params], None]:
    return kernel_of({"copy": _copy, "check": _check, "swap": _swap, "norm": _norm}[name], scalar, lanes, memory_space)


@cache
def determinant_kernel(
    scalar: ScalarType, lanes: int, memory_space: str, result: ScalarType
) -> Callable[[Params], None]:
    """From U's diagonal in a, and the pivots: x = the determinant, or with y its sign, and y = log |det|.

    The exponent is kept apart, so that only a result that is out of range overflows.
    """
    wide = LaneNumber(result, lanes)

    @device
    def body(args: Params, member: int, workspace: Pointer, like: LaneNumber) -> None:
        diagonal = in_place(args, args.views.a, member, like)
        product = number(1, zeros_like(wide))
        exponents = real(zeros_like(wide))
        for k in span(0, args.views.a.rows):
            factor = converted_to(diagonal[k], product)
            factor_power = floor_pow2(magnitude(factor))
            signed = where(index_as_number(args, args.views.pivots, member, k, exponents) == k, factor, -factor)
            product *= signed * inverse_power(factor_power)
            power = floor_pow2(magnitude(product))
            product, exponents = product * inverse_power(power), exponents + exponent(factor_power) + exponent(power)
        size = modulus(product)
        limit = number(2 * largest_exponent(product) - 4, exponents)
        if is_leader(args.team) and args.views.y.rows:
            put_number(args, args.views.x, member, 0, where(size == 0, 0, product / size))
            put_number(args, args.views.y, member, 0, log(size) + exponents * _LN2)
        elif is_leader(args.team):
            determinant = times_power_of_two(product, larger(smaller(exponents, limit), -limit))
            put_number(args, args.views.x, member, 0, determinant + 0)  # adding zero turns -0 into 0

    return kernel_of(body, scalar, lanes, memory_space)
