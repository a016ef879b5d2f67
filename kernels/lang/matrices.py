"""Views of `LaneNumber`s in memory. `a[i, j]` reads or writes one, and `a[i]` is `a[i, 0]`."""

from __future__ import annotations

import operator

from llvmlite import ir
from numba.core import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, type_callable

from ..abi.conventions import LOCAL
from ..abi.scalars import CACHE_LINE
from .algebra import assembled, parts
from .emit import Builder, Intrinsic, Value, intrinsic, join, lanes, shuffle
from .memory import emit_load, emit_store, register_array
from .types import I32, I64, LaneNumber, Matrix, Pointer, Registers


def _view(builder: Builder, kind: Matrix, *fields: Value) -> Value:
    value = kind.llvm(ir.Undefined)
    for index, field in enumerate(fields):
        value = builder.insert_value(value, field, index)
    return value


def _fields(builder: Builder, view: Value) -> list[Value]:
    return [builder.extract_value(view, index) for index in range(3)]


def _address(builder: Builder, kind: Matrix, view: Value, indices: list[Value]) -> Value:
    address, *strides = _fields(builder, view)
    width = I32 if kind.space == LOCAL else I64
    for index, stride in zip(indices, strides, strict=False):
        offset = builder.mul(builder.trunc(index, width), builder.trunc(stride, width), flags=["nsw"])
        address = builder.gep(address, [offset], inbounds=True)
    return address


def _element_address(context: BaseContext, builder: Builder, signature: Signature, values: list[Value]) -> Value:
    kind, index = signature.args[:2]
    if isinstance(index, types.Integer):
        indices = [context.cast(builder, values[1], index, types.int64)]
    else:
        indices = [
            context.cast(builder, builder.extract_value(values[1], axis), index[axis], types.int64) for axis in range(2)
        ]
    return _address(builder, kind, values[0], indices)


type_callable(operator.getitem)(lambda _: lambda view, index: view.number if isinstance(view, Matrix) else None)
type_callable(operator.setitem)(lambda _: lambda view, index, value: types.void if isinstance(view, Matrix) else None)


@lower_builtin(operator.getitem, Matrix, types.Any)
def _read(context: BaseContext, builder: Builder, signature: Signature, values: list[Value]) -> Value:
    kind = signature.args[0]
    address = _element_address(context, builder, signature, values)
    number = kind.number
    if number.lanes == 1 or kind.lanes_hold == "copies":  # both parts in one access
        element = emit_load(builder, Pointer(number.scalar, kind.space, aligned=True), address, 1)
        return assembled(builder, number, [join(builder, [part] * number.lanes) for part in lanes(builder, element)])
    loaded = [emit_load(builder, _reals(kind), at, number.lanes) for at in _part_addresses(builder, number, address)]
    if kind.lanes_hold == "rows" and number.scalar.is_complex:
        loaded = [shuffle(builder, loaded[0], loaded[1], range(part, 2 * number.lanes, 2)) for part in range(2)]
    return assembled(builder, number, loaded)


@lower_builtin(operator.setitem, Matrix, types.Any, types.Any)
def _write(context: BaseContext, builder: Builder, signature: Signature, values: list[Value]) -> Value:
    kind = signature.args[0]
    address = _element_address(context, builder, signature, values)
    number = kind.number
    given = parts(builder, signature.args[2], values[2], number)
    if len(given) > number.scalar.parts:
        raise TypeError(f"storing {signature.args[2]} in {kind} would drop the imaginary part")
    given = [*given, number.part.llvm(None)][: number.scalar.parts]
    if kind.lanes_hold == "rows" and number.scalar.is_complex:
        order = [lane + part * number.lanes for lane in range(number.lanes) for part in range(2)]
        given = [shuffle(builder, given[0], given[1], half) for half in (order[: number.lanes], order[number.lanes :])]
    if number.lanes == 1:
        emit_store(builder, Pointer(number.scalar, kind.space, aligned=True), address, 1, join(builder, given))
    else:
        for part_address, part in zip(_part_addresses(builder, number, address), given, strict=True):
            emit_store(builder, _reals(kind), part_address, number.lanes, part)
    return context.get_dummy_value()


def _reals(kind: Matrix) -> Pointer:
    return Pointer(kind.number.scalar.real, kind.space, aligned=kind.lanes_hold == "members")


def _part_addresses(builder: Builder, number: LaneNumber, address: Value) -> list[Value]:
    return [builder.gep(address, [I64(part * number.part.size)]) for part in range(number.scalar.parts)]


@intrinsic
def matrix(at: Pointer, row_stride: types.Integer, col_stride: types.Integer, like: LaneNumber) -> Intrinsic:
    kind = Matrix(like, at.space)

    def emit(builder: Builder, address: Value, row_stride: Value, col_stride: Value, _: Value) -> Value:
        return _view(builder, kind, address, row_stride, col_stride)

    return kind, emit


@intrinsic
def submatrix(a: Matrix, i: types.Integer, j: types.Integer) -> Intrinsic:
    """`a[i:, j:]`."""
    return a, lambda builder, view, i, j: builder.insert_value(view, _address(builder, a, view, [i, j]), 0)


@intrinsic
def transposed(a: Matrix) -> Intrinsic:
    def emit(builder: Builder, view: Value) -> Value:
        address, row_stride, col_stride = _fields(builder, view)
        return _view(builder, a, address, col_stride, row_stride)

    return a, emit


@intrinsic
def upside_down(a: Matrix, rows: types.Integer) -> Intrinsic:
    """`a[rows - 1::-1]`."""

    def emit(builder: Builder, view: Value, rows: Value) -> Value:
        _, row_stride, col_stride = _fields(builder, view)
        last_row = _address(builder, a, view, [builder.sub(rows, I64(1))])
        return _view(builder, a, last_row, builder.neg(row_stride), col_stride)

    return a, emit


def _with_lanes(a: Matrix, lanes_hold: str) -> Matrix:
    """A view whose lanes are in use, or that lies in a GPU's local memory, stays as it is."""
    if a.number.lanes > 1 or a.space == LOCAL:
        return a
    return Matrix(LaneNumber(a.number.scalar, CACHE_LINE // a.number.scalar.real.size), a.space, lanes_hold)


@intrinsic
def in_strips(a: Matrix) -> Intrinsic:
    """For contiguous columns: a view whose row i is the i-th strip of `a`, with one of its rows in each lane."""
    kind = _with_lanes(a, "rows")

    def emit(builder: Builder, view: Value) -> Value:
        address, row_stride, col_stride = _fields(builder, view)
        rows = I64(kind.number.lanes // a.number.lanes)
        return _view(builder, kind, address, builder.mul(row_stride, rows), col_stride)

    return kind, emit


@intrinsic
def beside_strips(a: Matrix) -> Intrinsic:
    """A view for reading, which has each element in all the lanes of a strip."""
    return _with_lanes(a, "copies"), lambda builder, view: view


@intrinsic
def for_strips(x: LaneNumber, strips: Matrix) -> Intrinsic:
    """A member's number in all the lanes of a strip."""
    kind = LaneNumber(x.scalar, strips.number.lanes)

    def emit(builder: Builder, value: Value, _: Value) -> Value:
        copies = kind.lanes // x.lanes
        return assembled(builder, kind, [join(builder, [part] * copies) for part in parts(builder, x, value, x)])

    return kind, emit


@intrinsic
def start_of(a: Matrix) -> Intrinsic:
    return Pointer(a.number.scalar, a.space, aligned=True), lambda builder, view: builder.extract_value(view, 0)


@intrinsic
def zeros_like(like: Matrix | LaneNumber) -> Intrinsic:
    """Zero, in the type of a number or of a matrix's elements."""
    number = like.number if isinstance(like, Matrix) else like
    return number, lambda builder, _: assembled(builder, number, [number.part.llvm(None)])


@intrinsic
def numbers(like: LaneNumber, count: int) -> Intrinsic:
    """An array of `count` numbers in registers, not yet set."""
    return register_array(Registers(like), count)
