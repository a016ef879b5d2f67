"""A work-item's place in the launch. Launches are one-dimensional."""

from __future__ import annotations

from llvmlite import ir
from numba.core import types

from .emit import Builder, Value, Word, call, join, lanes, word
from .types import I32, I64


@word
def group_id() -> Word:
    return types.int64, lambda builder: call(builder, "spelled.group_id", I64)


@word
def local_id() -> Word:
    return types.int64, lambda builder: call(builder, "spelled.local_id", I64)


@word
def barrier() -> Word:
    """Wait for the whole work-group, and see what it wrote to local memory."""
    return types.void, lambda builder: call(builder, "spelled.barrier", ir.VoidType(), convergent=True)


def emit_lane_id(builder: Builder) -> Value:
    return call(builder, "spelled.lane_id", I64)


@word
def lane_id() -> Word:
    """The work-item's place in its sub-group."""
    return types.int64, emit_lane_id


def shuffled(builder: Builder, value: Value, lane: Value) -> Value:
    """A number as another lane of the sub-group has it. Every lane must take part."""
    widths = {ir.HalfType: 16, ir.FloatType: 32, ir.DoubleType: 64}
    bits = ir.IntType(widths.get(type(value.type)) or value.type.width)
    carrier = ir.VectorType(I32, 2) if bits.width == 64 else I32
    raw = builder.bitcast(value, bits)
    words = lanes(builder, builder.bitcast(raw, carrier) if bits.width == 64 else builder.zext(raw, I32))
    source = builder.trunc(lane, I32)
    moved = join(builder, [call(builder, "spelled.shuffle", I32, each, source, convergent=True) for each in words])
    return builder.bitcast(moved if bits.width == 64 else builder.trunc(moved, bits), value.type)
