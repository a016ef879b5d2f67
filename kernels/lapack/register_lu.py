"""LU of a member whose rows stay in registers, one in each lane of a sub-group. Its sizes must be compiled in.

Rows never move: a lane keeps track of its row's position instead. The arithmetic is that of `factor_lu`, in the same
order, so both give the same bits.
"""

from __future__ import annotations

from numba.core import types

from ..abi.lapack_params import MAX_HELD_COLUMNS
from ..lang import Params, device, lane_id, minimum, unrolled
from ..lang.algebra import abs1, assembled, minus_product, number, parts, real, where
from ..lang.emit import Builder, Intrinsic, Value, intrinsic
from ..lang.groups import all_shuffled
from ..lang.matrices import numbers, zeros_like
from ..lang.types import LaneNumber, Matrix
from .elimination import multiplier_of, pivot_divisor
from .row_keys import after_swap, is_below, is_same, key_of, pivot_key, position_of, row_of
from .team import sync


@intrinsic
def _from_lane(x: LaneNumber, lane: types.Integer) -> Intrinsic:
    def emit(builder: Builder, value: Value, lane: Value) -> Value:
        return assembled(builder, x, all_shuffled(builder, parts(builder, x, value, x), lane))

    return x, emit


@device
def factor_lu_in_registers(team: Params, a: Matrix, pivots: Matrix, rows: int, cols: int) -> LaneNumber:
    """As `factor_lu`, for a team that is one sub-group of 32, and has a lane for every row."""
    like = zeros_like(a)
    row = numbers(like, MAX_HELD_COLUMNS)
    steps, lane = minimum(rows, cols), lane_id()
    key = swap = key_of(lane, lane < rows)
    for j in unrolled(cols):
        row[j] = a[minimum(lane, rows - 1), j]
    sync(team)
    for k in unrolled(steps):
        pivot = pivot_key(abs1(row[k]), key, k)
        diagonal = _from_lane(row[k], row_of(pivot))
        diagonal = where(abs1(diagonal) == 0, 1, diagonal)
        scale, inverse = pivot_divisor(diagonal)
        multiplier = multiplier_of(row[k], diagonal, scale, inverse)
        if is_same(key, pivot):  # The others read this row of U from its final place.
            for j in unrolled(cols):
                if j >= k:
                    a[k, j] = row[j]
        sync(team)
        row[k] = multiplier
        for j in unrolled(cols):  # The rows above are stored already, so they too may be updated.
            if j > k:
                row[j] = minus_product(row[j], multiplier, a[k, j])
        swap = pivot if lane == k else swap
        key = after_swap(key, pivot, k)
    if lane < steps:
        pivots[lane] = number(position_of(swap), real(like))
    for j in unrolled(steps):
        if is_below(key, j):
            a[position_of(key), j] = row[j]
    sync(team)
    # The first zero on the diagonal is found as a pivot is.
    i = minimum(lane, steps - 1)
    first = row_of(pivot_key(where(abs1(a[i, i]) == 0, 1, real(like)), key_of(i, True), 0))
    return where(abs1(a[first, first]) == 0, first + 1, real(like))
