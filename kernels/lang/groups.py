"""A work-item's ids, the barrier and shuffles. Launches are one-dimensional."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir
from numba.core import types

from .emit import Builder, Intrinsic, Value, call, intrinsic, join, lanes, overridable_call
from .types import I32, I64


@intrinsic
def group_id() -> Intrinsic:
    return types.int64, lambda builder: call(builder, "builtin.group_id", I64)


@intrinsic
def local_id() -> Intrinsic:
    return types.int64, lambda builder: call(builder, "builtin.local_id", I64)


@intrinsic
def local_id_in_turn(turn: types.Integer) -> Intrinsic:
    """`local_id`. On a target with few registers it seems to depend on a loop's `turn`, so that nothing which follows
    from it is computed before the loop and then held."""

    def emit(builder: Builder, turn: Value) -> Value:
        item = call(builder, "builtin.local_id", I64)
        return overridable_call(builder, "builtin.in_turn", lambda _, item, turn: item, item, turn)

    return types.int64, emit


@intrinsic
def barrier() -> Intrinsic:
    """Wait for the whole work-group, and see what it wrote to local memory."""
    return types.void, lambda builder: call(builder, "builtin.barrier", ir.VoidType(), convergent=True)


def emit_lane_id(builder: Builder) -> Value:
    return call(builder, "builtin.lane_id", I64)


@intrinsic
def lane_id() -> Intrinsic:
    """The work-item's index in its sub-group."""
    return types.int64, emit_lane_id


def bit_width(kind: ir.Type) -> int:
    return {ir.HalfType: 16, ir.FloatType: 32, ir.DoubleType: 64}.get(type(kind)) or int(kind.width)


def packed(builder: Builder, values: Sequence[Value], width: int = 32) -> list[Value]:
    """Narrow numbers side by side in integers of `width` bits, lowest first. SPIR-V has no vector long enough."""
    count = width // bit_width(values[0].type)
    pieces = (join(builder, values[first : first + count]) for first in range(0, len(values), count))
    return [builder.bitcast(piece, ir.IntType(width)) for piece in pieces]


def unpacked(builder: Builder, words: Sequence[Value], kind: ir.Type) -> list[Value]:
    """The inverse of `packed`, for 32-bit words."""
    pieces = (builder.bitcast(word, ir.VectorType(kind, 32 // bit_width(kind))) for word in words)
    return [value for piece in pieces for value in lanes(builder, piece)]


def _to_words32(builder: Builder, value: Value) -> list[Value]:
    raw = builder.bitcast(value, ir.IntType(bit_width(value.type)))
    return lanes(
        builder, builder.bitcast(raw, ir.VectorType(I32, 2)) if raw.type.width == 64 else builder.zext(raw, I32)
    )


def publish(builder: Builder, values: Sequence[Value | None]) -> None:
    """Let the sub-group `fetch` these numbers of one type, until the next are published. Every lane must take part."""
    call(builder, "builtin.meet_lanes", ir.VoidType(), convergent=True)
    for index, value in enumerate(values):
        words = [] if value is None else _to_words32(builder, value)
        for position, word in enumerate(words):
            call(builder, "builtin.publish", ir.VoidType(), I32(index * len(words) + position), word)
    call(builder, "builtin.meet_lanes", ir.VoidType(), convergent=True)


def fetch(builder: Builder, value: Value, index: Value, lane: Value) -> Value:
    """The published number `index` as another lane has it. `value` is this lane's, which a real shuffle sends."""
    words = _to_words32(builder, value)
    source = builder.trunc(lane, I32)
    first = builder.mul(builder.trunc(index, I32), I32(len(words)))
    moved = [
        call(builder, "builtin.shuffle", I32, word, source, builder.add(first, I32(position)), convergent=True)
        for position, word in enumerate(words)
    ]
    bits = builder.trunc(moved[0], ir.IntType(bit_width(value.type))) if len(moved) == 1 else join(builder, moved)
    return builder.bitcast(bits, value.type)


def shuffled(builder: Builder, value: Value, lane: Value) -> Value:
    """A number as another lane of the sub-group has it. Every lane must take part."""
    publish(builder, [value])
    return fetch(builder, value, I64(0), lane)


def all_shuffled(builder: Builder, values: Sequence[Value], lane: Value) -> list[Value]:
    publish(builder, values)
    return [fetch(builder, value, I64(index), lane) for index, value in enumerate(values)]
