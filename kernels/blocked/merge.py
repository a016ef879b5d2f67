"""The merge of divide and conquer: from the values of a block's halves to its own, and its vectors in their basis.

A tridiagonal block is diag(poles) + z z^T in that basis. A bidiagonal one is diag(poles) with z in the row that its
upper half lacks. It lacks its own last row too, so the last of its values is zero, and the others fall. A tridiagonal
block's values rise.
"""

from __future__ import annotations

from collections.abc import Callable

from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, minimum, span
from ..lang.algebra import (
    abs1,
    abs2,
    epsilon,
    floor_pow2,
    in_all_lanes,
    inverse_power,
    lane_count,
    lane_of,
    minus_product,
    number,
    plus_abs2,
    plus_product,
    quick_reciprocal,
    sqrt,
    to_int,
    where,
)
from ..lang.matrices import submatrix, zeros_like
from ..lang.strips import holds
from ..lang.types import LaneNumber, Matrix
from ..lapack.team import is_leader, larger, sync, team_range
from .frame import kernel_of, member_of, report, rows_in
from .reductions import group_max, group_sum
from .secular import exact_weights, find_roots, gap
from .tiles import load_strip, positions, read_strip, store_strip, write_strip

# The rows of the workspace. An entry is a pole with its weight, and with its row in the halves' basis. They come in the
# halves' order, are sorted, and then have the deflated ones put last. A slot is a place in the block's own order.
_KEY, _WEIGHT, _SORTED_POLE, _SORTED_WEIGHT, _SORTED_ROW, _POLE, _ROW = range(7)
_ORIGIN, _OFFSET, _VALUE, _FIRST_ROW, _SECOND_ROW, _COSINE, _SINE, _COUNTS, _EXACT_WEIGHT = range(7, 16)
_SLOT_ORIGIN, _SLOT_OFFSET, _SLOT_ENTRY = _SORTED_POLE, _SORTED_WEIGHT, _SORTED_ROW


@device
def _load_entries(args: Params, member: int, work: Matrix, scratch: Pointer, zero: LaneNumber) -> LaneNumber:
    """It scales them to about 1, and returns the power of two that it divided by."""
    team, side = args.team, args.values.rows
    half, padded, values = side >> 1, member_of(args.padded, member, zero), member_of(args.values, member, zero)
    last_row, first_row = member_of(args.last_row, member, zero), member_of(args.first_row, member, zero)
    corner, link = padded[half - 1, 0], padded[half - 1, 1]
    largest = larger(abs1(link), abs1(corner) if args.is_bidiagonal else zero)
    for i in team_range(team, 0, side):
        largest = larger(largest, abs1(values[i]))
    power = floor_pow2(group_max(team, scratch, largest))
    scale = inverse_power(power)
    upper, lower = corner * scale, link * scale
    if not args.is_bidiagonal:
        upper = sqrt(abs1(lower))
        lower = where(link < 0, 0 - upper, upper)
    for i in team_range(team, 0, side):
        is_missing = args.is_bidiagonal != 0 and (i == half - 1 or i == side - 1)
        work[_KEY, i] = number(-1 if i < half else -2, zero) if is_missing else values[i] * scale
        work[_WEIGHT, i] = upper * last_row[i] if i < half else lower * first_row[i - half]
    sync(team)
    return power


@device
def _ranks(keys: Matrix, count: int, j: int, like: LaneNumber) -> LaneNumber:
    """How many keys come before each of a strip's. Equal ones keep their order."""
    own, places, ranks, place = read_strip(keys, 0, j, count, like), positions(j, like), like, like
    for i in span(0, count):
        other = in_all_lanes(keys[0, i], like)
        ranks = where((other < own) | ((other == own) & (place < places)), ranks + 1, ranks)
        place += 1
    return ranks


@device
def _sort_entries(team: Params, work: Matrix, side: int, like: LaneNumber) -> None:
    for j in team_range(team, 0, side, lane_count(like)):
        ranks = _ranks(submatrix(work, _KEY, 0), side, j, like)
        for lane in span(0, minimum(lane_count(like), side - j)):
            rank, i = to_int(ranks, lane), j + lane
            work[_SORTED_POLE, rank], work[_SORTED_WEIGHT, rank] = work[_KEY, i], work[_WEIGHT, i]
            work[_SORTED_ROW, rank] = i
    sync(team)


@device
def _rotation(first: LaneNumber, second: LaneNumber) -> tuple[LaneNumber, LaneNumber, LaneNumber]:
    """The cosine and sine that move all the weight to the second of two entries, and that weight."""
    power = floor_pow2(larger(abs1(first), abs1(second)))
    x, y = first * inverse_power(power), second * inverse_power(power)
    length = sqrt(plus_abs2(abs2(x), y))
    return where(length > 0, y / length, 1), where(length > 0, x / length, 0), length * power


@device
def _put_entry(work: Matrix, entry: int, pole: LaneNumber, weight: LaneNumber, row: LaneNumber) -> None:
    work[_POLE, entry], work[_WEIGHT, entry], work[_ROW, entry] = pole, weight, row


@device
def _put_rotation(
    work: Matrix, index: int, first: LaneNumber, second: LaneNumber, c: LaneNumber, s: LaneNumber
) -> None:
    work[_FIRST_ROW, index], work[_SECOND_ROW, index], work[_COSINE, index], work[_SINE, index] = first, second, c, s


@device
def _deflate(work: Matrix, side: int, total: LaneNumber, is_bidiagonal: bool) -> None:
    """An entry of negligible weight is solved already. So is one whose weight a rotation can pass to a close pole."""
    zero = zeros_like(work)
    tolerance = 2 * epsilon(zero)
    kept = rotations = 0
    end, least_pole, least_weight = side, zero - 1 / zero, tolerance / sqrt(total)
    if is_bidiagonal:  # The two columns with no value leave one that has no weight, and one that is never deflated.
        c, s, weight = _rotation(work[_SORTED_WEIGHT, 0], work[_SORTED_WEIGHT, 1])
        _put_rotation(work, 0, work[_SORTED_ROW, 0], work[_SORTED_ROW, 1], c, s)
        _put_entry(work, 0, zero, larger(weight, tolerance), work[_SORTED_ROW, 1])
        _put_entry(work, side - 1, zero - 1, zero, work[_SORTED_ROW, 0])
        kept = rotations = 1
        end, least_pole, least_weight = side - 1, tolerance * 0.5, tolerance
    pole = weight = row = zero  # of the last entry, which has no weight until one is kept
    for i in span(2 * kept, side):
        next_pole, next_weight, next_row = work[_SORTED_POLE, i], work[_SORTED_WEIGHT, i], work[_SORTED_ROW, i]
        if not holds(abs1(next_weight) > least_weight):
            end -= 1
            _put_entry(work, end, next_pole, zero, next_row)
            continue
        distance, squares = next_pole - pole, plus_abs2(abs2(weight), next_weight)
        coupling = distance * (squares if is_bidiagonal else abs1(weight * next_weight))
        if holds((coupling <= tolerance * squares) & (abs1(weight) > 0)):
            c, s, next_weight = _rotation(weight, next_weight)
            _put_rotation(work, rotations, row, next_row, c, s)
            rotations, end = rotations + 1, end - 1
            _put_entry(work, end, plus_product(pole, abs2(s), distance), zero, row)
            next_pole = minus_product(next_pole, abs2(s), distance)
        elif holds(abs1(weight) > 0):
            _put_entry(work, kept, larger(pole, least_pole), weight, row)
            kept += 1
        pole, weight, row = next_pole, next_weight, next_row
    if kept < end:
        _put_entry(work, kept, larger(pole, least_pole), weight, row)
    work[_COUNTS, 0], work[_COUNTS, 1] = end, rotations


@device
def _solve(team: Params, work: Matrix, side: int, kept: int, scratch: Pointer, squares: bool, like: LaneNumber) -> int:
    """It leaves every entry's value, and the exact weights. It returns how many roots have not converged."""
    poles, weights = submatrix(work, _POLE, 0), submatrix(work, _WEIGHT, 0)
    origins, offsets = submatrix(work, _ORIGIN, 0), submatrix(work, _OFFSET, 0)
    partial = failures = like
    for j in team_range(team, 0, kept, lane_count(like)):
        partial = plus_abs2(partial, read_strip(weights, 0, j, kept, like))
    total = group_sum(team, scratch, partial)
    for j in team_range(team, 0, side, lane_count(like)):
        value, origin, offset = read_strip(poles, 0, j, side, like), like, like
        if j < kept:
            origin, offset, has_converged = find_roots(poles, weights, kept, total, j, squares, like)
            root = sqrt(plus_product(offset, origin, origin)) if squares else origin + offset
            value = where(has_converged & (positions(j, like) < kept), root, value)
            failures = where(has_converged, failures, failures + 1)
        store_strip(origins, 0, j, origin)
        store_strip(offsets, 0, j, offset)
        store_strip(work, _VALUE, j, value)
        store_strip(work, _KEY, j, value * -1 if squares else value)
    failed = to_int(group_sum(team, scratch, failures), 0)
    for i in team_range(team, 0, kept, lane_count(like)):
        store_strip(work, _EXACT_WEIGHT, i, exact_weights(poles, weights, origins, offsets, kept, i, squares, like))
    return failed


@device
def _fill_slots(args: Params, member: int, work: Matrix, power: LaneNumber, like: LaneNumber) -> None:
    team, side, values = args.team, args.values.rows, member_of(args.values, member, like)
    for j in team_range(team, 0, side, lane_count(like)):
        ranks = _ranks(submatrix(work, _KEY, 0), side, j, like)
        for lane in span(0, minimum(lane_count(like), side - j)):
            slot, entry = to_int(ranks, lane), j + lane
            work[_SLOT_ORIGIN, slot], work[_SLOT_OFFSET, slot] = work[_ORIGIN, entry], work[_OFFSET, entry]
            work[_SLOT_ENTRY, slot] = entry
            values[slot] = work[_VALUE, entry] * power
    sync(team)


@device
def _component(
    work: Matrix, i: int, origin: LaneNumber, offset: LaneNumber, squares: bool, is_left: bool
) -> LaneNumber:
    """Entry i of the roots' vectors. The right ones are times the offset, to keep their squares in range."""
    pole, weight = in_all_lanes(work[_POLE, i], origin), in_all_lanes(work[_EXACT_WEIGHT, i], origin)
    inverse = quick_reciprocal(gap(pole, origin, squares) - offset)
    if is_left:
        return pole * weight * inverse if i else zeros_like(origin) - 1
    return weight * (abs1(offset) * inverse)


@device
def _write_vectors(
    team: Params, work: Matrix, to: Matrix, side: int, kept: int, squares: bool, is_left: bool, like: LaneNumber
) -> None:
    rotations = to_int(work[_COUNTS, 1], 0)
    for j in team_range(team, 0, side, lane_count(like)):
        entry = read_strip(work, _SLOT_ENTRY, j, side, like)
        is_root = (entry < kept) & (positions(j, like) < side)
        origin = where(is_root, load_strip(work, _SLOT_ORIGIN, j, like), 0)
        offset = where(is_root, load_strip(work, _SLOT_OFFSET, j, like), 1)
        norm = like
        for i in span(0, kept):
            norm = plus_abs2(norm, _component(work, i, origin, offset, squares, is_left))
        scale = 1 / sqrt(norm)
        for i in span(0, side):
            x = where(entry == i, 1, like)
            if i < kept:
                x = where(is_root, _component(work, i, origin, offset, squares, is_left) * scale, 0)
            write_strip(to, to_int(work[_ROW, i], 0), j, side, x)
        for back in span(0, rotations - is_left):  # The first rotation of a bidiagonal block is of columns alone.
            index = rotations - 1 - back
            first, second = to_int(work[_FIRST_ROW, index], 0), to_int(work[_SECOND_ROW, index], 0)
            c, s = in_all_lanes(work[_COSINE, index], like), in_all_lanes(work[_SINE, index], like)
            x, y = read_strip(to, first, j, side, like), read_strip(to, second, j, side, like)
            write_strip(to, first, j, side, plus_product(c * x, s, y))
            write_strip(to, second, j, side, minus_product(c * y, s, x))


@device
def _merge(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    team, side, work = args.team, args.values.rows, rows_in(args.call, workspace, like)
    power = _load_entries(args, member, work, workspace, lane_of(like, 0))
    partial = like
    for j in team_range(team, 0, side, lane_count(like)):
        partial = plus_abs2(partial, read_strip(work, _WEIGHT, j, side, like))
    total = group_sum(team, workspace, partial)
    _sort_entries(team, work, side, like)
    if is_leader(team):
        _deflate(work, side, total, args.is_bidiagonal)
    sync(team)
    kept = to_int(work[_COUNTS, 0], 0)
    report(args, member, _solve(team, work, side, kept, workspace, args.is_bidiagonal, like))
    _fill_slots(args, member, work, power, like)
    for is_left in range(2 if args.left.rows else 1):
        to = member_of(args.left if is_left else args.right, member, like)
        _write_vectors(team, work, to, side, kept, args.is_bidiagonal, is_left == 1, like)


def merge_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_merge, scalar, lanes, memory_space)
