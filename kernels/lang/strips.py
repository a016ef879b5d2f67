"""Strips: `LaneNumber`s whose lanes hold neighbouring elements of one row. On a GPU a strip is one element."""

from __future__ import annotations

from numba.core import types

from .algebra import assembled, parts
from .arithmetic import transposed_blocks
from .emit import Builder, Intrinsic, Value, any_lane, constant, intrinsic, join, pick, shuffle
from .emit import lanes as lanes_of
from .memory import emit_load, emit_store
from .types import I32, I64, LaneNumber, Mask, Matrix, Pointer, Registers


def _pieces(builder: Builder, kind: LaneNumber, view: Value) -> list[Value]:
    """The addresses of the vectors that a strip fills. SPIR-V has none that holds a whole complex one."""
    start = builder.extract_value(view, 0)
    return [builder.gep(start, [I64(part * kind.part.size)]) for part in range(kind.scalar.parts)]


@intrinsic
def strip_at(a: Matrix, like: LaneNumber) -> Intrinsic:
    """The first elements of a contiguous row, in the lanes of `like`."""
    kind = LaneNumber(a.number.scalar, like.lanes)

    def emit(builder: Builder, view: Value, _: Value) -> Value:
        if kind.lanes == 1:
            at = Pointer(kind.scalar, a.space, aligned=True)
            return assembled(
                builder, kind, lanes_of(builder, emit_load(builder, at, builder.extract_value(view, 0), 1))
            )
        reals = Pointer(kind.scalar.real, a.space)
        loaded = [emit_load(builder, reals, address, kind.lanes) for address in _pieces(builder, kind, view)]
        if kind.scalar.is_complex:
            loaded = [shuffle(builder, loaded[0], loaded[1], range(part, 2 * kind.lanes, 2)) for part in range(2)]
        return assembled(builder, kind, loaded)

    return kind, emit


@intrinsic
def put_strip(a: Matrix, x: LaneNumber) -> Intrinsic:
    assert x.scalar == a.number.scalar

    def emit(builder: Builder, view: Value, value: Value) -> None:
        given = parts(builder, x, value, x)
        if x.lanes == 1:
            at = Pointer(x.scalar, a.space, aligned=True)
            emit_store(builder, at, builder.extract_value(view, 0), 1, join(builder, given))
            return
        if x.scalar.is_complex:
            order = [lane + part * x.lanes for lane in range(x.lanes) for part in range(2)]
            given = [shuffle(builder, given[0], given[1], half) for half in (order[: x.lanes], order[x.lanes :])]
        for address, piece in zip(_pieces(builder, x, view), given, strict=True):
            emit_store(builder, Pointer(x.scalar.real, a.space), address, x.lanes, piece)

    return types.void, emit


@intrinsic
def element_size(like: LaneNumber) -> Intrinsic:
    return types.int64, lambda builder, _: I64(like.scalar.size)


@intrinsic
def column_stride(a: Matrix) -> Intrinsic:
    return types.int64, lambda builder, view: builder.extract_value(view, 2)


@intrinsic
def lane_numbers(like: LaneNumber) -> Intrinsic:
    """0, 1, 2 and so on."""
    return like.real, lambda builder, _: constant(like.part.llvm, *range(like.lanes))


@intrinsic
def with_lane(x: LaneNumber, lane: types.Integer, one: LaneNumber) -> Intrinsic:
    def emit(builder: Builder, value: Value, lane: Value, single: Value) -> Value:
        if x.lanes == 1:
            return single
        pairs = zip(parts(builder, x, value, x), parts(builder, one, single, one), strict=True)
        return assembled(builder, x, [builder.insert_element(whole, part, lane) for whole, part in pairs])

    return x, emit


@intrinsic
def holds(mask: Mask) -> Intrinsic:
    """Whether it does in any lane. All lanes of a strip belong to one member, so a kernel may branch on that."""
    return types.boolean, any_lane


@intrinsic
def halvings(like: LaneNumber) -> Intrinsic:
    return types.int64, lambda builder, _: I64(like.lanes.bit_length() - 1)


@intrinsic
def exchanged(x: LaneNumber, halving: types.Integer) -> Intrinsic:
    """Each lane's partner in one step of a butterfly reduction. Unrolling makes `halving` a constant."""

    def emit(builder: Builder, value: Value, halving: Value) -> Value:
        result = given = parts(builder, x, value, x)
        for step in range(x.lanes.bit_length() - 1):
            is_wanted, order = builder.icmp_signed("==", halving, I64(step)), [i ^ 1 << step for i in range(x.lanes)]
            pairs = zip(given, result, strict=True)
            result = [builder.select(is_wanted, pick(builder, part, order), other) for part, other in pairs]
        return assembled(builder, x, result)

    return x, emit


@intrinsic
def transpose_strips(square: Registers) -> Intrinsic:
    """Transpose, in place, as many strips as each has lanes."""
    kind = square.item

    def emit(builder: Builder, start: Value) -> None:
        addresses = [builder.gep(start, [I32(row)]) for row in range(kind.lanes)]
        rows = [parts(builder, kind, builder.load(address), kind) for address in addresses]
        turned = [transposed_blocks(builder, list(part), kind.lanes) for part in zip(*rows, strict=True)]
        for address, *row in zip(addresses, *turned, strict=True):
            builder.store(assembled(builder, kind, row), address)

    return types.void, emit
