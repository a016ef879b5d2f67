"""LU of a member whose rows stay in registers, one in each lane of a sub-group. Its sizes must be compiled in.

Rows never move: a lane keeps track of its row's position instead. The arithmetic is that of `factor_lu`, in the same
order, so both give the same bits.
"""

from __future__ import annotations

from llvmlite import ir
from numba.core import types

from ..abi.lapack_params import MAX_HELD_COLUMNS
from ..lang import Params, device, is_less_32, lane_id, minimum, unrolled
from ..lang.algebra import abs1, minus_product, number, real, where
from ..lang.emit import Builder, Intrinsic, Value, intrinsic
from ..lang.groups import emit_sub_group_max
from ..lang.matrices import numbers, zeros_like
from ..lang.types import I32, I64, LaneNumber, Matrix
from .basics import divisor
from .elimination import multiplier_of
from .team import sync

_LOWEST = I32(-(1 << 31))


@intrinsic
def _pivot_position(size: LaneNumber, is_candidate: types.Integer, position: types.Integer) -> Intrinsic:
    """The lowest position among the candidates of the largest size. NaN is less than any number."""

    def emit(builder: Builder, value: Value, is_candidate: Value, position: Value) -> Value:
        # Numbers that are not negative are in the order of their bits, which are compared 32 at a time.
        kind = ir.IntType(8 * size.scalar.size)
        bits = builder.select(builder.fcmp_ordered("ord", value, value), builder.bitcast(value, kind), kind(-1))
        words = [builder.trunc(builder.lshr(bits, kind(kind.width - 32)), I32)]
        if kind.width == 64:
            words.append(builder.xor(builder.trunc(bits, I32), _LOWEST))
        leads = builder.icmp_signed("!=", is_candidate, I64(0))
        for word in words:
            largest = emit_sub_group_max(builder, builder.select(leads, word, _LOWEST))
            leads = builder.and_(leads, builder.icmp_signed("==", word, largest))
        negated = builder.select(leads, builder.neg(builder.trunc(position, I32)), _LOWEST)
        return builder.sext(builder.neg(emit_sub_group_max(builder, negated)), I64)

    return types.int64, emit


@device
def factor_lu_in_registers(team: Params, a: Matrix, pivots: Matrix, rows: int, cols: int) -> LaneNumber:
    """As `factor_lu`, for a team that is one sub-group of 32, and has a lane for every row."""
    like = zeros_like(a)
    row = numbers(like, MAX_HELD_COLUMNS)
    steps, lane = minimum(rows, cols), lane_id()
    position = my_pivot = lane
    for j in unrolled(cols):
        row[j] = a[minimum(lane, rows - 1), j]
    sync(team)
    for k in unrolled(steps):
        chosen = _pivot_position(abs1(row[k]), (lane < rows) & is_less_32(k - 1, position), position)
        is_pivot = not (is_less_32(position, chosen) | is_less_32(chosen, position))
        position = k if is_pivot else position if is_less_32(position, k) | is_less_32(k, position) else chosen
        my_pivot = chosen if lane == k else my_pivot
        if is_pivot:  # The others read this row from its final place.
            for j in unrolled(cols):
                if j >= k:
                    a[k, j] = row[j]
        sync(team)
        if k + 1 < rows and is_less_32(k, position):
            pivot = where(abs1(a[k, k]) == 0, 1, a[k, k])
            scale, inverse = divisor(pivot)
            row[k] = multiplier = multiplier_of(row[k], pivot, scale, inverse)
            for j in unrolled(cols):
                if j > k:
                    row[j] = minus_product(row[j], multiplier, a[k, j])
    sync(team)
    if lane < rows:
        for j in unrolled(steps):
            a[position, j] = row[j]
    if lane < steps:
        pivots[lane] = number(my_pivot, real(like))
    sync(team)
    last = minimum(lane, steps - 1)
    first = _pivot_position(where(abs1(a[last, last]) == 0, 1, real(like)), lane < steps, lane)
    return where(abs1(a[first, first]) == 0, first + 1, real(like))
