"""LU of a member whose rows stay in registers, a few in each lane of its team. Its sizes must be compiled in.

Rows never move: a lane keeps track of their positions instead, and shuffles each pivot row to the others. The
arithmetic is that of `factor_lu`, in the same order, so both give the same bits.
"""

from __future__ import annotations

from numba.core import types

from ..abi.lapack_params import MAX_HELD_COLUMNS
from ..lang import Params, Registers, device, is_less_32, lane_id, minimum, unrolled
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
def _own_of(run: Registers) -> LaneNumber:
    """`run[lane_id()]`, by selects on the lane's bits. It overwrites the run."""
    for halving in unrolled(5):
        for i in unrolled(32 >> halving + 1):
            even, odd = run[2 * i], run[2 * i + 1]
            run[i] = odd if lane_id() >> halving & 1 else even
    return run[0]


@device
def factor_lu_in_registers(team: Params, a: Matrix, pivots: Matrix, rows: int, cols: int) -> LaneNumber:
    """As `factor_lu`, for a team that is one sub-group of 32, and has a lane for every row."""
    like = zeros_like(a)
    row, upper = numbers(like, MAX_HELD_COLUMNS), numbers(like, 32)
    steps, lane = minimum(rows, cols), lane_id()
    key = swap = key_of(lane, lane < rows)
    for j in unrolled(cols):
        row[j] = a[minimum(lane, rows - 1), j]
    sync(team)
    for k in unrolled(steps):
        pivot = pivot_key(abs1(row[k]), key, k)
        owner = row_of(pivot)
        if team.held_rows & 2:
            # Every lane inverts its own candidate, which takes no longer than finding the one that wins.
            mine = where(abs1(row[k]) == 0, 1, row[k])
            scale, inverse = pivot_divisor(mine)
            scaled = _from_lane(mine * scale, owner)
            scale, inverse = _from_lane(scale, owner), _from_lane(inverse, owner)
        else:
            mine = _from_lane(row[k], owner)
            mine = where(abs1(mine) == 0, 1, mine)
            scale, inverse = pivot_divisor(mine)
            scaled = mine * scale
        multiplier = multiplier_of(row[k], scaled, scale, inverse)
        if team.held_rows & 4:
            above = _from_lane(row[k], owner)
            for run in unrolled(2):
                first = k + run * 32
                for index in unrolled(32):
                    j = first + index
                    if k < j < cols:
                        above = _from_lane(row[j], owner)
                        row[j] = minus_product(row[j], multiplier, above)
                    upper[index] = above
                own = _own_of(upper)
                if is_less_32(first + lane, cols):
                    a[k, first + lane] = own
        else:
            if is_same(key, pivot):  # The others read this row from its final place.
                for j in unrolled(cols):
                    if j >= k:
                        a[k, j] = row[j]
            sync(team)
            for j in unrolled(cols):
                if j > k:
                    row[j] = minus_product(row[j], multiplier, a[k, j])
        row[k] = multiplier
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
