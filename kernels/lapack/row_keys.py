"""Pivoting among rows that never move. Each lane of a team has a 32-bit key for each of its rows.

A key holds the row's position in the permuted matrix, above the number that the row started with. All of this is
emitted in 32 bits, since it takes more of a small LU's instructions than the arithmetic does.
"""

from __future__ import annotations

from functools import reduce

from llvmlite import ir
from numba.core import cgutils, types

from ..abi.lapack_params import MAX_HELD_ROWS
from ..abi.scalars import SCALAR_TYPES
from ..lang import Params, Registers, Vector
from ..lang.emit import Builder, Intrinsic, Value, intrinsic
from ..lang.groups import emit_lane_id, shuffled
from ..lang.params import param_address
from ..lang.types import I32, I64

KEY = Vector(SCALAR_TYPES["int32"])
_ROW_BITS = 8
_LOWEST = I32(-(1 << 31))
_MAX_HALVINGS = 5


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


@intrinsic
def pivot_key(team: Params, sizes: Registers, keys: Registers, k: types.Integer) -> Intrinsic:
    """Of the team's first row, from position k on, that has the largest size."""

    def emit(builder: Builder, params: Value, size_array: Value, key_array: Value, k: Value) -> Value:
        held_rows, halvings = (
            builder.load(param_address(builder, team, params, name)) for name in ("held_rows", "log2_width")
        )

        def higher(x: Value, y: Value) -> Value:
            return builder.select(builder.icmp_signed(">", x, y), x, y)

        def team_highest(leads: list[Value], words: list[Value]) -> Value:
            mine = reduce(higher, [builder.select(*pair, _LOWEST) for pair in zip(leads, words, strict=True)])
            highest = cgutils.alloca_once_value(builder, mine)
            for halving in range(_MAX_HALVINGS):
                with builder.if_then(builder.icmp_signed(">", halvings, I64(halving))):
                    mine, other_lane = builder.load(highest), builder.xor(emit_lane_id(builder), I64(1 << halving))
                    builder.store(higher(mine, shuffled(builder, mine, other_lane)), highest)
            return builder.load(highest)

        # Registers beyond the rows that are held repeat the first, and so fold away.
        slots = [
            builder.select(builder.icmp_signed(">", held_rows, I64(r)), I64(r), I64(0)) for r in range(MAX_HELD_ROWS)
        ]
        my_keys = [builder.load(builder.gep(key_array, [slot])) for slot in slots]
        my_sizes = [builder.load(builder.gep(size_array, [slot])) for slot in slots]
        leads = [builder.icmp_signed(">=", key, _shifted(builder, k)) for key in my_keys]
        for words in zip(*(_words(builder, size, 8 * sizes.item.scalar.size) for size in my_sizes), strict=True):
            highest = team_highest(leads, list(words))
            pairs = zip(leads, words, strict=True)
            leads = [builder.and_(lead, builder.icmp_signed("==", word, highest)) for lead, word in pairs]
        return builder.not_(team_highest(leads, [builder.not_(key) for key in my_keys]))

    return KEY, emit
