"""The last kernel of divide and conquer. It gives the values their scale again, and reports.

Divide and conquer errs by a few epsilons of the largest value. So where a member was bidiagonal as given, its singular
values far below that are found again by bisection. That gives them a small relative error (Demmel and Kahan, 1990).
"""

from __future__ import annotations

from collections.abc import Callable

from ..abi.scalars import SCALAR_TYPES, ScalarType
from ..lang import Params, Pointer, device, maximum, retyped, span
from ..lang.algebra import (
    abs1,
    epsilon,
    exponent,
    floor_pow2,
    in_all_lanes,
    inverse_power,
    lane_count,
    lane_of,
    largest_exponent,
    number,
    number_from_bits,
    smallest_normal,
    sqrt,
    times_power_of_two,
    to_int,
    where,
)
from ..lang.matrices import matrix, start_of, submatrix, transposed, zeros_like
from ..lang.strips import element_size, holds
from ..lang.types import LaneNumber, Matrix
from ..lapack.team import is_leader, larger, team_range
from .frame import index_of, kernel_of, member_of, report
from .reductions import group_sum, is_upper
from .tiles import positions, read_strip, write_strip

_INT64 = Pointer(SCALAR_TYPES["int64"], aligned=True)
_SMALL_FROM = 256  # times the order: the ratio to the largest value beyond which a value is found again
_MAX_HALVINGS = 72  # enough for the exponent and the digits


@device
def _split(x: LaneNumber) -> tuple[LaneNumber, LaneNumber]:
    """A fraction and an exponent."""
    power = floor_pow2(abs1(x))
    return x * inverse_power(power), exponent(power)


@device
def _count_below(diagonal: Matrix, links: Matrix, n: int, shift: LaneNumber) -> LaneNumber:
    """Sturm's count of singular values, on the tridiagonal matrix of Golub and Kahan.

    Its pivots span twice the range of the elements, so their exponents are kept apart.
    """
    own, own_exponent = _split(shift * -1)
    pivot, pivot_exponent, negatives = own, own_exponent, zeros_like(shift) + (1 - n)
    least = number(-largest_exponent(shift), shift)
    for k in span(0, 2 * n - 1):
        element, element_exponent = _split(in_all_lanes(links[k >> 1] if k & 1 else diagonal[k >> 1], shift))
        term_exponent = where(element == 0, own_exponent, 2 * element_exponent - pivot_exponent)
        top = larger(own_exponent, term_exponent)
        term = times_power_of_two(element * element / pivot, larger(term_exponent - top, least))
        difference = times_power_of_two(own, larger(own_exponent - top, least)) - term
        pivot, gained = _split(where(difference == 0, 0 - epsilon(shift), difference))
        pivot_exponent, negatives = top + gained, where(pivot < 0, negatives + 1, negatives)
    return negatives


@device
def _bisect(diagonal: Matrix, links: Matrix, n: int, below: LaneNumber, limit: LaneNumber) -> LaneNumber:
    """The singular values that have so many others `below` them, or else the limit."""
    floor = smallest_normal(below)
    low, high = floor, larger(limit, floor)
    for _ in range(_MAX_HALVINGS):
        middle = where(high > 2 * low, sqrt(low) * sqrt(high), (low + high) * 0.5)
        is_above = _count_below(diagonal, links, n, middle) > below
        low, high = where(is_above, low, middle), where(is_above, middle, high)
        if not holds(high - low > epsilon(low) * high):
            break
    return where(low > floor, (low + high) * 0.5, 0)


@device
def _is_banded(args: Params, member: int, scratch: Pointer, like: LaneNumber) -> bool:
    """Whether all is zero beyond the diagonals beside the main one."""
    view = args.given
    for turn in range(4 if args.is_complex else 2):
        start = start_of(member_of(view, member, like)) + (turn >> 1) * element_size(like)
        a, rows, cols = matrix(start, view.row_stride, view.col_stride, lane_of(like, 0)), view.rows, view.cols
        if turn & 1:
            a, rows, cols = transposed(a), cols, rows
        if not is_upper(args.team, submatrix(a, 1, 0), rows - 1, cols, scratch):
            return False
    return True


@device
def _finish(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    team, count, zero = args.team, args.found.rows, lane_of(like, 0)
    found, power = transposed(member_of(args.found, member, like)), member_of(args.power, member, like)[0]
    earlier = member_of(args.earlier_power, member, like)[0] if args.earlier_power.rows else zero + 1
    diagonal, links = member_of(args.diagonal, member, like), member_of(args.links, member, like)
    largest, scale = found[0, 0] * power, inverse_power(earlier)
    # The padding's rounding is all that a matrix of zeros has, and it is far below the padding.
    limit = in_all_lanes(larger(largest, power) / _SMALL_FROM / count, like)
    refines = args.given.rows > 0 and _is_banded(args, member, workspace, like)
    cutoff = number_from_bits(args.absolute_cutoff, 0, zero) * scale
    cutoff = in_all_lanes(cutoff + number_from_bits(args.relative_cutoff, 0, zero) * largest, like)
    earlier_powers, ranks = in_all_lanes(earlier, like), like
    for j in team_range(team, 0, count, lane_count(like)):
        value, exists = read_strip(found, 0, j, count, like) * in_all_lanes(power, like), positions(j, like) < count
        is_small = exists & (value < limit)
        if refines and holds(is_small):
            value = where(is_small, _bisect(diagonal, links, count, count - 1 - positions(j, like), limit), value)
        if args.values.rows:
            write_strip(transposed(member_of(args.values, member, like)), 0, j, count, value * earlier_powers)
        if args.factors.rows:  # Each takes about the square root, since a value's reciprocal may be out of range.
            factors, is_dropped = transposed(member_of(args.factors, member, like)), value <= cutoff
            root = floor_pow2(in_all_lanes(sqrt(scale), like) / sqrt(value))
            write_strip(factors, 0, j, count, where(is_dropped, 0, root))
            write_strip(factors, 1, j, count, where(is_dropped, 0, 1 / (value * root * earlier_powers)))
            ranks = where(exists & ~is_dropped, ranks + 1, ranks)
    rank = to_int(group_sum(team, workspace, ranks), 0)
    if is_leader(team):
        code = 0
        for i in span(0, args.codes.rows):
            code = maximum(code, index_of(args.codes, member, i)[0])
        report(args, member, code if holds(power + earlier > 0) else args.code)
        if args.rank.rows:
            retyped(index_of(args.rank, member, 0), _INT64)[0] = rank


def values_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_finish, scalar, lanes, memory_space)
