"""Arithmetic on vectors and indices. `+`, `*` and `fma` work lane by lane; `multiply_add` knows complex numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from .conversion import converted
from .emit import Builder, Intrinsic, Value, call, constant, emit_min, intrinsic, join, lanes, pick, shuffle
from .types import I32, I64, Registers, Vector


def emit_lanewise(name: str, kind: Vector, builder: Builder, x: Value, y: Value) -> Value:
    if kind.scalar.name == "bfloat16":
        wide = Vector(kind.scalar.accumulator, kind.length)
        x, y = (converted(builder, operand, kind, wide.scalar) for operand in (x, y))
        return converted(builder, emit_lanewise(name, wide, builder, x, y), wide, kind.scalar)
    return getattr(builder, name if kind.scalar.is_integral else f"f{name}")(x, y)


def _define_operator(symbol: Callable[..., Any], name: str) -> None:
    type_callable(symbol)(lambda _: lambda x, y: x if isinstance(x, Vector) and x == y else None)
    lower_builtin(symbol, Vector, Vector)(
        lambda _, builder, sig, xy: emit_lanewise(name, sig.return_type, builder, *xy)
    )


_define_operator(operator.add, "add")
_define_operator(operator.iadd, "add")
_define_operator(operator.mul, "mul")


def emit_fma(kind: Vector, builder: Builder, x: Value, y: Value, z: Value) -> Value:
    if kind.scalar.is_integral:
        return builder.add(builder.mul(x, y), z)
    return call(builder, f"llvm.fma.{kind.suffix}", kind.llvm, x, y, z)


def _parts(kind: Vector, part: int, builder: Builder, value: Value) -> Value:
    return pick(builder, value, [lane - lane % kind.scalar.parts + part for lane in range(kind.lanes)])


@intrinsic
def fma(x: Vector, y: Vector, z: Vector) -> Intrinsic:
    """`x * y + z` in each lane, rounded once."""
    return z, partial(emit_fma, z)


@intrinsic
def multiply_add(x: Vector, y: Vector, z: Vector) -> Intrinsic:
    """`x * y + z` in each element: four fused multiply-adds if it is complex."""

    def emit(builder: Builder, x: Value, y: Value, total: Value) -> Value:
        total = emit_fma(z, builder, _parts(z, 0, builder, x), y, total)
        if not z.scalar.is_complex:
            return total
        order = [lane for real in range(0, z.lanes, 2) for lane in (z.lanes + real + 1, real)]
        return emit_fma(z, builder, _parts(z, 1, builder, x), shuffle(builder, y, builder.fneg(y), order), total)

    return z, emit


@intrinsic
def sum_error(total: Vector, part: Vector) -> Intrinsic:
    """What rounding takes from `total + part`, as in Kahan's summation. It is zero where that sum is not finite."""

    def emit(builder: Builder, first: Value, second: Value) -> Value:
        if total.scalar.is_integral:
            return constant(total.llvm, 0)
        error = builder.fsub(second, builder.fsub(builder.fadd(first, second), first))
        size = call(builder, f"llvm.fabs.{total.suffix}", total.llvm, error)
        is_finite = builder.fcmp_ordered("<", size, constant(total.llvm, math.inf))
        return builder.select(is_finite, error, constant(total.llvm, 0))

    return total, emit


@intrinsic
def real_parts(x: Vector) -> Intrinsic:
    """Each element's real part, in both of its lanes."""
    return x, partial(_parts, x, 0)


@intrinsic
def imag_parts(x: Vector) -> Intrinsic:
    """Each complex element's imaginary part, in both of its lanes."""
    return x, partial(_parts, x, x.scalar.parts - 1)


@intrinsic
def swap_parts(x: Vector) -> Intrinsic:
    return x, lambda builder, value: pick(builder, value, [lane ^ x.scalar.is_complex for lane in range(x.lanes)])


@intrinsic
def signs(kind: Vector, negate_real: types.Integer, negate_imag: types.Integer) -> Intrinsic:
    """1 or -1 in each real and in each imaginary lane."""

    def emit(builder: Builder, _: Value, *flags: Value) -> Value:
        pair = [builder.select(cgutils.as_bool_bit(builder, flag), kind.lane(-1), kind.lane(1)) for flag in flags]
        return join(builder, pair[: kind.scalar.parts] * kind.length)

    return kind, emit


def emit_without_negatives(kind: Vector, builder: Builder, value: Value) -> Value:
    if kind.scalar.is_integral:
        return builder.select(builder.icmp_signed("<", value, kind.llvm(None)), kind.llvm(None), value)
    wide = converted(builder, value, kind, kind.scalar.accumulator)
    return builder.select(builder.fcmp_ordered("<", wide, wide.type(None)), kind.llvm(None), value)


@intrinsic
def without_negatives(x: Vector, applies: int) -> Intrinsic:
    """Zeros for the negative lanes, if a constant says so. NaN stays."""
    return x, lambda builder, value, _: emit_without_negatives(x, builder, value) if applies else value


@intrinsic
def zero(kind: Vector) -> Intrinsic:
    return kind, lambda builder, _: constant(kind.llvm, 0)


@intrinsic
def splat(x: Vector, kind: Vector) -> Intrinsic:
    """The lanes of `x`, repeated to fill a `kind`. One real fills both parts of complex elements."""
    return kind, lambda builder, value, _: pick(builder, value, [lane % x.lanes for lane in range(kind.lanes)])


@intrinsic
def from_bits(real: types.Integer, imag: types.Integer, kind: Vector) -> Intrinsic:
    """Every element set to the number whose parts are in the low bits of two integers."""

    def emit(builder: Builder, real: Value, imag: Value, _: Value) -> Value:
        bits = ir.IntType(8 * kind.scalar.real.size)
        parts = [builder.bitcast(builder.trunc(part, bits), kind.lane) for part in (real, imag)[: kind.scalar.parts]]
        return join(builder, parts * kind.length)

    return kind, emit


@intrinsic
def element(x: Vector, index: types.Integer) -> Intrinsic:
    def emit(builder: Builder, value: Value, index: Value) -> Value:
        if x.length == 1:
            return value
        first = builder.mul(index, I64(x.scalar.parts))
        return join(
            builder, [builder.extract_element(value, builder.add(first, I64(p))) for p in range(x.scalar.parts)]
        )

    return Vector(x.scalar), emit


@intrinsic
def sum_elements(x: Vector) -> Intrinsic:
    def emit(builder: Builder, value: Value) -> Value:
        while (half := len(lanes(builder, value)) // 2) >= x.scalar.parts:
            low, high = pick(builder, value, range(half)), pick(builder, value, range(half, 2 * half))
            value = emit_lanewise("add", x, builder, low, high)
        return value

    return Vector(x.scalar), emit


def transposed_blocks(builder: Builder, rows: list[Value], count: int, parts: int = 1) -> list[Value]:
    """Transpose each of the squares that lie side by side in these vectors of `count` lanes."""
    step = len(rows) // 2
    while step:  # swap the off-diagonal blocks of step x step elements
        block = step * parts
        upper = [lane + count - block if lane & block else lane for lane in range(count)]
        lower = [lane + block for lane in upper]
        rows = [
            shuffle(builder, rows[row & ~step], rows[row | step], lower if row & step else upper)
            for row in range(len(rows))
        ]
        step //= 2
    return rows


@intrinsic
def transpose(square: Registers) -> Intrinsic:
    """Transpose, in place, the first `length` vectors of `square`."""
    kind = square.item

    def emit(builder: Builder, start: Value) -> None:
        addresses = [builder.gep(start, [I64(row)]) for row in range(kind.length)]
        rows = transposed_blocks(builder, [builder.load(at) for at in addresses], kind.lanes, kind.scalar.parts)
        for row, address in zip(rows, addresses, strict=True):
            builder.store(row, address)

    return types.void, emit


@intrinsic
def maximum(x: types.Integer, y: types.Integer) -> Intrinsic:
    return types.int64, lambda builder, x, y: builder.select(builder.icmp_signed(">", x, y), x, y)


@intrinsic
def minimum(x: types.Integer, y: types.Integer) -> Intrinsic:
    return types.int64, emit_min


@intrinsic
def div_mod(index: types.Integer, size: types.Integer) -> Intrinsic:
    """`divmod` for numbers that are not negative, without Python's sign corrections."""

    def emit(builder: Builder, index: Value, size: Value) -> Value:
        return cgutils.pack_array(builder, [builder.udiv(index, size), builder.urem(index, size)])

    return types.UniTuple(types.int64, 2), emit


@intrinsic
def div_mod_32(index: types.Integer, size: types.Integer) -> Intrinsic:
    """`div_mod` for numbers that fit 32 bits, which a GPU does in a quarter of the time."""

    def emit(builder: Builder, index: Value, size: Value) -> Value:
        pair = builder.trunc(index, I32), builder.trunc(size, I32)
        results = builder.udiv(*pair), builder.urem(*pair)
        return cgutils.pack_array(builder, [builder.zext(result, I64) for result in results])

    return types.UniTuple(types.int64, 2), emit


@intrinsic
def is_less_32(x: types.Integer, y: types.Integer) -> Intrinsic:
    """`x < y` for numbers that fit 32 bits, so that a GPU computes only their low halves."""
    return types.boolean, lambda builder, *pair: builder.icmp_signed("<", *(builder.trunc(x, I32) for x in pair))


@intrinsic
def keep(x: Vector) -> Intrinsic:
    """Have `x` computed by now. LLVM would sink a sum's chain under a later condition, and hold all its operands."""

    def emit(builder: Builder, value: Value) -> None:
        for lane in lanes(builder, value):
            call(builder, f"builtin.keep.{Vector(x.scalar.real).suffix}", ir.VoidType(), lane)

    return types.void, emit
