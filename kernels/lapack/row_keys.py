"""Pivoting among rows that never move. Each of a sub-group's 32 lanes has a key for its row.

A key holds the row's position in the permuted matrix, above the number that the row started with. All of this is
emitted in 32 bits, since it takes more of a small LU's instructions than the arithmetic does.
"""

from __future__ import annotations

from llvmlite import ir
from numba.core import cgutils, types

from ..abi.scalars import SCALAR_TYPES
from ..lang import Vector
from ..lang.emit import Builder, Intrinsic, Value, intrinsic, overridable_call
from ..lang.groups import emit_lane_id, shuffled
from ..lang.types import I32, I64, LaneNumber

KEY = Vector(SCALAR_TYPES["int32"])
_ROW_BITS = 8
_LOWEST = I32(-(1 << 31))


def _shifted(builder: Builder, position: Value) -> Value:
    return builder.shl(builder.trunc(position, I32), I32(_ROW_BITS))


def _row(builder: Builder, key: Value) -> Value:
    return builder.and_(key, I32((1 << _ROW_BITS) - 1))


@intrinsic
def key_of(row: types.Integer, exists: types.Integer) -> Intrinsic:
    """A row that does not exist is before every position, and so is never a pivot."""

    def emit(builder: Builder, row: Value, exists: Value) -> Value:
        key = builder.or_(_shifted(builder, row), builder.trunc(row, I32))
        return builder.select(cgutils.as_bool_bit(builder, exists), key, I32(-1))

    return KEY, emit


@intrinsic
def position_of(key: Vector) -> Intrinsic:
    return types.int64, lambda builder, key: builder.zext(builder.lshr(key, I32(_ROW_BITS)), I64)


@intrinsic
def row_of(key: Vector) -> Intrinsic:
    return types.int64, lambda builder, key: builder.zext(_row(builder, key), I64)


@intrinsic
def is_below(key: Vector, position: types.Integer) -> Intrinsic:
    def emit(builder: Builder, key: Value, position: Value) -> Value:
        return builder.icmp_signed(">=", key, _shifted(builder, builder.add(position, I64(1))))

    return types.boolean, emit


@intrinsic
def is_same(key: Vector, other: Vector) -> Intrinsic:
    return types.boolean, lambda builder, key, other: builder.icmp_signed("==", key, other)


@intrinsic
def after_swap(key: Vector, pivot: Vector, k: types.Integer) -> Intrinsic:
    """The key once the pivot's row has changed places with the row at position k."""

    def emit(builder: Builder, key: Value, pivot: Value, k: Value) -> Value:
        first = _shifted(builder, k)
        # Both rows flip the bits in which their positions differ.
        flipped = builder.xor(key, builder.and_(builder.xor(pivot, first), I32(-1 << _ROW_BITS)))
        is_at_k = builder.icmp_unsigned("<", builder.xor(key, first), I32(1 << _ROW_BITS))
        return builder.select(builder.or_(is_at_k, builder.icmp_signed("==", key, pivot)), flipped, key)

    return KEY, emit


def _words(builder: Builder, size: Value, bits: int) -> list[Value]:
    """Sizes are in the order of their 32-bit words, the high one first. NaN comes below them all."""
    whole = builder.bitcast(size, ir.IntType(bits))
    high = builder.trunc(builder.lshr(whole, whole.type(bits - 32)), I32)
    words = [high] if bits == 32 else [high, builder.xor(builder.trunc(whole, I32), _LOWEST)]
    return [builder.select(builder.fcmp_ordered("ord", size, size), word, I32(-1)) for word in words]


def _emit_butterfly_max(builder: Builder, word: Value) -> Value:
    for distance in 1, 2, 4, 8, 16:
        other = shuffled(builder, word, builder.xor(emit_lane_id(builder), I64(distance)))
        word = builder.select(builder.icmp_signed(">", other, word), other, word)
    return word


@intrinsic
def pivot_key(size: LaneNumber, key: Vector, k: types.Integer) -> Intrinsic:
    """Of the sub-group's first row, from position k on, that has the largest size."""

    def emit(builder: Builder, value: Value, key: Value, k: Value) -> Value:
        def highest(leads: Value, word: Value) -> Value:
            mine = builder.select(leads, word, _LOWEST)
            return overridable_call(builder, "builtin.sub_group_max", _emit_butterfly_max, mine, convergent=True)

        leads = builder.icmp_signed(">=", key, _shifted(builder, k))
        for word in _words(builder, value, 8 * size.scalar.size):
            leads = builder.and_(leads, builder.icmp_signed("==", word, highest(leads, word)))
        return builder.not_(highest(leads, builder.not_(key)))

    return KEY, emit
