"""Chosen eigenvalues of a symmetric tridiagonal matrix by bisection, and their vectors by inverse iteration.

The diagonal is a and the off-diagonal b. Each value is found apart from the others, so a launch's "members" are shares
of a matrix's values, and a CPU's lanes hold values, not matrices. There is no workspace.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, Registers, device, div_mod, local_id, minimum, span, unrolled
from ..lang.algebra import (
    abs1,
    abs2,
    epsilon,
    floor_pow2,
    in_all_lanes,
    inverse_power,
    is_lane,
    lane_count,
    lane_of,
    minus_product,
    number,
    number_from_bits,
    plus_abs2,
    plus_product,
    smallest_normal,
    where,
)
from ..lang.matrices import matrix, numbers, start_of, zeros_like
from ..lang.types import LaneNumber, Matrix
from .frame import in_place, kernel_of
from .team import group_highest, highest, is_leader, lane_range, larger, smaller, team_max, team_range


class Tridiagonal(NamedTuple):
    d: Matrix
    e: Matrix
    n: int
    scale: LaneNumber  # the power of two that brings the largest element near 1
    low: LaneNumber  # Gershgorin's bounds on the scaled values
    high: LaneNumber


@device
def _tridiagonal(args: Params, member: int, like: LaneNumber) -> Tridiagonal:
    team, n = args.team, args.views.a.rows
    d, e = in_place(args, args.views.a, member, like), in_place(args, args.views.b, member, like)
    largest = like
    for k in lane_range(team, 0, n):
        largest = larger(largest, larger(abs1(d[k]), abs1(e[k]) if k + 1 < n else like))
    scale = inverse_power(floor_pow2(team_max(team, largest)))
    low, high = d[0] * scale, d[0] * scale
    for k in lane_range(team, 0, n):
        radius = (abs1(e[k - 1]) * scale if k else like) + (abs1(e[k]) * scale if k + 1 < n else like)
        low, high = smaller(low, d[k] * scale - radius), larger(high, d[k] * scale + radius)
    return Tridiagonal(d, e, n, scale, -team_max(team, -low), team_max(team, high))


@device
def _share(args: Params, first: int, size: int) -> tuple[int, int, int]:
    """The member, and the range of its values, of a share of this size. A team that has no share gets no values."""
    count = args.views.values.rows
    member, share = div_mod(minimum(first, args.call.members - 1), div_mod(count + size - 1, size)[0])
    return member, share * size, minimum(share * size + size, count) if first < args.call.members else 0


@device
def _next_pivot(pivot: LaneNumber, shifted: LaneNumber, squared_link: LaneNumber) -> LaneNumber:
    """Of L D L^T = T - x. As many are negative as values are at most x, so a zero counts as negative."""
    pivot = shifted - squared_link / pivot
    least = smallest_normal(pivot) * 16
    return where(abs1(pivot) < least, -least, pivot)


@cache
def count_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    """It writes to `values` how many eigenvalues are at most the first cutoff, and how many at most the second."""

    @device
    def body(args: Params, member: int, workspace: Pointer, like: LaneNumber) -> None:
        t = _tridiagonal(args, member, like)
        for end in team_range(args.team, 0, 2 if member < args.call.members else 0):
            x = number_from_bits(args.call.relative_cutoff if end else args.call.absolute_cutoff, 0, like) * t.scale
            pivot, count = number(1, like), like
            for k in span(0, t.n):
                pivot = _next_pivot(pivot, t.d[k] * t.scale - x, abs2(t.e[k - 1] * t.scale) if k else like)
                count = where(pivot < 0, count + 1, count)
            in_place(args, args.views.values, member, like)[end] = count

    return kernel_of(body, scalar, lanes, memory_space)


@device
def _largest_of_all(team: Params, x: LaneNumber) -> LaneNumber:
    """Among a vector's lanes and a sub-group's work-items."""
    largest = lane_of(x, 0)
    for lane in unrolled(lane_count(x)):
        largest = larger(largest, lane_of(x, lane))
    return in_all_lanes(team_max(team, largest), x)


@cache
def bisection_kernel(
    scalar: ScalarType, lanes: int, memory_space: str, width: int, together: int, multisects: bool
) -> Callable[[Params], None]:
    """It writes the values from `first_index` on, to within the absolute cutoff, or if that is 0 to the norm's epsilon.

    A work-item takes `together` vectors of `width` values, since each division waits for the last of its own value.
    If it `multisects`, a whole vector, or a sub-group, has one value, and cuts its interval at as many points.
    """
    wide = LaneNumber(scalar, width)
    per_vector = 1 if multisects else width

    @device
    def bisect(team: Params, t: Tridiagonal, first: int, count: int, tolerance: LaneNumber, low: Registers) -> None:
        """It leaves `count` values in `low`, from the index `first` on."""
        zero = lane_index = zeros_like(wide)
        for lane in unrolled(width):
            lane_index = where(is_lane(lane, zero), lane, lane_index)
        index = (zero if multisects else lane_index) + first
        fraction = (lane_index + ((local_id() & (team.width - 1)) + 1)) / (width * team.width + 1)
        high, cuts = numbers(zero, together), numbers(zero, together)
        pivots, counts = numbers(zero, together), numbers(zero, together)
        for v in unrolled(together):
            low[v], high[v] = in_all_lanes(t.low, zero), in_all_lanes(t.high, zero)
        while True:  # An interval shrinks until its ends are neighbours. One that is not finite is never open.
            is_open = zero
            for v in unrolled(together):
                middle = (low[v] + high[v]) * 0.5
                is_wide = (high[v] - low[v] > tolerance) & (low[v] < middle) & (middle < high[v])
                low[v], high[v] = where(is_wide, low[v], middle), where(is_wide, high[v], middle)
                is_open = where(is_wide, 1, is_open) if v * per_vector < count else is_open
                cuts[v] = plus_product(low[v], fraction, high[v] - low[v]) if multisects else middle
                pivots[v], counts[v] = zero + 1, zero
            if not (group_highest(team, is_open) if multisects else highest(is_open)):
                return
            for k in span(0, t.n):
                d = in_all_lanes(t.d[k] * t.scale, zero)
                squared_link = in_all_lanes(abs2(t.e[k - 1] * t.scale), zero) if k else zero
                for v in unrolled(together):
                    if v * per_vector < count:
                        pivots[v] = _next_pivot(pivots[v], d - cuts[v], squared_link)
                        counts[v] = where(pivots[v] < 0, counts[v] + 1, counts[v])
            for v in unrolled(together):
                is_lower = counts[v] > index + v * per_vector
                low[v], high[v] = where(is_lower, low[v], cuts[v]), where(is_lower, cuts[v], high[v])
                if multisects:
                    low[v], high[v] = _largest_of_all(team, low[v]), -_largest_of_all(team, -high[v])

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, zero = args.team, zeros_like(wide)
        member, start, stop = _share(args, first, together if multisects else team.size * width * together)
        t = _tridiagonal(args, member, like)
        given = number_from_bits(args.call.absolute_cutoff, 0, like)
        tolerance = where(given > 0, given * t.scale, larger(t.high, -t.low) * epsilon(like) * 0.25)
        tolerance = in_all_lanes(larger(tolerance, smallest_normal(like)), zero)
        values, found = in_place(args, args.views.values, member, like), numbers(zero, together)
        if not multisects:
            start += (local_id() & (team.size - 1)) * width * together
        bisect(team, t, args.call.first_index + start, stop - start, tolerance, found)
        for v in unrolled(together):
            j = start + v * per_vector
            for lane in span(0, minimum(stop - j, per_vector) if is_leader(team) or not multisects else 0):
                values[j + lane] = lane_of(found[v], lane) / t.scale

    return kernel_of(body, scalar, lanes, memory_space)


@device
def _noise(row: int, col: int, like: LaneNumber) -> LaneNumber:
    """A hash of the place, from -1 to 1."""
    bits = (row * 0x2545F491 + col * 0x1B873593 + 0x3C6EF372) & 0x7FFFFFFF
    for _ in unrolled(2):
        bits = (bits ^ bits >> 15) * 0x45D9F3B & 0x7FFFFFFF
    return number((bits >> 10) * 2 - 0x1FFFFF, like) * inverse_power(number(0x200000, like))


@cache
def inverse_iteration_kernel(scalar: ScalarType, lanes: int, memory_space: str, width: int) -> Callable[[Params], None]:
    """One step on each column of x, for its shift in `values`. z is x again, or absent for a start from noise.

    A column is multiplied by Im(h / (T - shift - ih)) = h^2 / ((T - shift)^2 + h^2), where h is the relative cutoff
    times the norm. That damps the far eigenvectors, and unlike a real shift favours none within h, so the columns of a
    cluster stay independent. No pivot is smaller than h, so no rows are swapped. x has whole vectors of columns, and
    the scratch matrix y four times as many.
    """
    wide = LaneNumber(scalar, width)
    scalar_size = scalar.size

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        views, zero = args.views, zeros_like(wide)
        member, start, stop = _share(args, first, args.team.size * width)
        t = _tridiagonal(args, member, like)
        values = in_place(args, views.values, member, like)
        norm = larger(larger(t.high, -t.low), epsilon(like))
        h = in_all_lanes(norm * number_from_bits(args.call.relative_cutoff, 0, like), zero)
        for j in team_range(args.team, start, stop, width):
            x = matrix(start_of(in_place(args, views.x, member, like)) + j * scalar_size, views.x.row_stride, 0, zero)
            notes = start_of(in_place(args, views.y, member, like)) + j * scalar_size
            y = matrix(notes, views.y.row_stride, views.x.cols * scalar_size, zero)
            shift = zero
            for lane in unrolled(width):
                value = values[minimum(j + lane, stop - 1)] * t.scale
                shift = where(is_lane(lane, zero), in_all_lanes(value, zero), shift)
            # r is the pivot's reciprocal, and z the solution of the leading rows' system in its last row.
            r_real = r_imag = z_real = z_imag = zero
            for k in span(0, t.n):
                link = in_all_lanes(t.e[k - 1] * t.scale, zero) if k else zero
                side = x[k]
                for lane in unrolled(width):
                    if not views.z.rows:
                        side = where(is_lane(lane, zero), in_all_lanes(_noise(k, j + lane, like), zero), side)
                pivot_real = minus_product(in_all_lanes(t.d[k] * t.scale, zero) - shift, abs2(link), r_real)
                minus_imag = plus_product(h, abs2(link), r_imag)
                inverse = 1 / plus_abs2(abs2(pivot_real), minus_imag)
                r_real, r_imag = pivot_real * inverse, minus_imag * inverse
                sum_real, sum_imag = minus_product(side * h, link, z_real), minus_product(zero, link, z_imag)
                z_real = minus_product(sum_real * r_real, sum_imag, r_imag)
                z_imag = plus_product(sum_real * r_imag, sum_imag, r_real)
                y[k, 0], y[k, 1], y[k, 2], y[k, 3] = r_real, r_imag, z_real, z_imag
            x[t.n - 1] = z_imag
            for step in span(1, t.n):
                k = t.n - 1 - step
                link = in_all_lanes(t.e[k] * t.scale, zero)
                r_real, r_imag = y[k, 0] * link, y[k, 1] * link
                z_real, z_imag = (
                    plus_product(minus_product(y[k, 2], r_real, z_real), r_imag, z_imag),
                    minus_product(minus_product(y[k, 3], r_real, z_imag), r_imag, z_real),
                )
                x[k] = z_imag

    return kernel_of(body, scalar, lanes, memory_space)
