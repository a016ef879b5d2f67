"""Arithmetic on `LaneNumber`s, which hold one member in each lane. They mix with reals and with Python's numbers.

Comparisons give a `Mask`. A kernel chooses with `where`, so that no member's data steers another's arithmetic.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, type_callable

from . import elementary
from .emit import Builder, Intrinsic, Value, any_lane, call, constant, intrinsic, join, overridable_call
from .types import I32, I64, LaneNumber, Mask

Parts = list[Value]  # the real part, and the imaginary one if there is one
_PLAIN = types.Integer, types.Float


def parts(builder: Builder, kind: Any, value: Value, like: LaneNumber) -> Parts:
    if isinstance(kind, LaneNumber):
        return [builder.extract_value(value, index) for index in range(2)] if kind.scalar.is_complex else [value]
    lane = like.part.lane
    one = (
        builder.sitofp(builder.trunc(value, I32), lane)
        if isinstance(kind, types.Integer)
        else builder.fptrunc(value, lane)
    )
    return [join(builder, [one] * like.lanes)]


def assembled(builder: Builder, kind: LaneNumber, values: Parts) -> Value:
    if not kind.scalar.is_complex:
        return values[0]
    real, imag = [*values, kind.part.llvm(None)][:2]
    return builder.insert_value(builder.insert_value(kind.llvm(ir.Undefined), real, 0), imag, 1)


def _widest(*kinds: Any) -> LaneNumber:
    return max((kind for kind in kinds if isinstance(kind, LaneNumber)), key=lambda kind: kind.scalar.size)


def _on_parts(kinds: tuple[Any, ...], result: Any, compute: Callable[..., Any]) -> Intrinsic:
    like = _widest(*kinds)

    def emit(builder: Builder, *values: Value) -> Value:
        given = (parts(builder, kind, value, like) for kind, value in zip(kinds, values, strict=True))
        answer = compute(builder, like, *given)
        return assembled(builder, result, answer) if isinstance(result, LaneNumber) else answer

    return result, emit


def _call_llvm(builder: Builder, kind: LaneNumber, name: str, *values: Value) -> Value:
    return call(builder, f"llvm.{name}.{kind.part.suffix}", kind.part.llvm, *values)


def add_parts(builder: Builder, kind: LaneNumber, x: Parts, y: Parts) -> Parts:
    return [*map(builder.fadd, x, y), *x[len(y) :], *y[len(x) :]]


def subtract_parts(builder: Builder, kind: LaneNumber, x: Parts, y: Parts) -> Parts:
    return [*map(builder.fsub, x, y), *x[len(y) :], *map(builder.fneg, y[len(x) :])]


def add_product(builder: Builder, kind: LaneNumber, total: Parts, x: Parts, y: Parts, negated: bool = False) -> Parts:
    sums = dict(enumerate(total))
    for i, left in enumerate(x):
        for j, right in enumerate(y):
            factor = builder.fneg(left) if (i + j == 2) != negated else left
            part = (i + j) % 2
            sums[part] = (
                _call_llvm(builder, kind, "fma", factor, right, sums[part])
                if part in sums
                else builder.fmul(factor, right)
            )
    return list(sums.values())


def _define(symbols: tuple[Any, ...], compute: Callable[..., Any], compares: bool = False) -> None:
    def typed(x: Any, y: Any) -> Any:
        if not (LaneNumber in (type(x), type(y)) and all(isinstance(kind, (LaneNumber, *_PLAIN)) for kind in (x, y))):
            return None
        return Mask(_widest(x, y).lanes) if compares else _widest(x, y)

    def lower(_: BaseContext, builder: Builder, signature: Signature, values: list[Value]) -> Value:
        return _on_parts(signature.args, signature.return_type, compute)[1](builder, *values)

    for symbol in symbols:
        type_callable(symbol)(lambda _: typed)
        for pair in (LaneNumber, LaneNumber), (LaneNumber, types.Number), (types.Number, LaneNumber):
            lower_builtin(symbol, *pair)(lower)


def multiply_parts(builder: Builder, kind: LaneNumber, x: Parts, y: Parts) -> Parts:
    return add_product(builder, kind, [], x, y)


def _divide(builder: Builder, kind: LaneNumber, x: Parts, y: Parts) -> Parts:
    (real,) = y  # a complex divisor needs scaling: see `divisor`
    return [builder.fdiv(part, real) for part in x]


def _compare(relation: str, builder: Builder, kind: LaneNumber, x: Parts, y: Parts) -> Value:
    (left,), (right,) = x, y
    return builder.fcmp_ordered(relation, left, right)


_define((operator.add, operator.iadd), add_parts)
_define((operator.sub, operator.isub), subtract_parts)
_define((operator.mul, operator.imul), multiply_parts)
_define((operator.truediv,), _divide)
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define((getattr(operator, _name),), partial(_compare, _relation), compares=True)

for _name in "and_", "or_":
    type_callable(getattr(operator, _name))(lambda _: lambda x, y: x if isinstance(x, Mask) and x == y else None)
    lower_builtin(getattr(operator, _name), Mask, Mask)(
        lambda _, builder, sig, xy, name=_name: getattr(builder, name)(*xy)
    )
type_callable(operator.invert)(lambda _: lambda x: x if isinstance(x, Mask) else None)
lower_builtin(operator.invert, Mask)(lambda _, builder, sig, x: builder.xor(x[0], constant(x[0].type, 1)))
type_callable(operator.neg)(lambda _: lambda x: x if isinstance(x, LaneNumber) else None)


@lower_builtin(operator.neg, LaneNumber)
def _negated(_: BaseContext, builder: Builder, signature: Signature, values: list[Value]) -> Value:
    (kind,) = signature.args
    return assembled(builder, kind, [*map(builder.fneg, parts(builder, kind, values[0], kind))])


@intrinsic
def plus_product(total: LaneNumber, x: LaneNumber, y: LaneNumber) -> Intrinsic:
    """`total + x * y`, by fused multiply-adds."""
    return _on_parts((total, x, y), _widest(total, x, y), add_product)


@intrinsic
def minus_product(total: LaneNumber, x: LaneNumber, y: LaneNumber) -> Intrinsic:
    return _on_parts((total, x, y), _widest(total, x, y), partial(add_product, negated=True))


@intrinsic
def where(mask: Mask, x: LaneNumber, y: LaneNumber) -> Intrinsic:
    kind = _widest(x, y)

    def emit(builder: Builder, mask: Value, first: Value, second: Value) -> Value:
        zero = kind.part.llvm(None)
        both = ([*parts(builder, *operand, kind), zero][: kind.scalar.parts] for operand in ((x, first), (y, second)))
        return assembled(builder, kind, [builder.select(mask, *pair) for pair in zip(*both, strict=True)])

    return kind, emit


@intrinsic
def number(value: Any, like: LaneNumber) -> Intrinsic:
    """A Python number or a real `LaneNumber`, in the type of `like`."""
    return _on_parts((value, like), like, lambda builder, kind, value, _: value)


@intrinsic
def number_from_bits(real: types.Integer, imag: types.Integer, like: LaneNumber) -> Intrinsic:
    def emit(builder: Builder, *given: Value) -> Value:
        bits = (builder.trunc(part, ir.IntType(8 * like.scalar.real.size)) for part in given[: like.scalar.parts])
        return assembled(
            builder, like, [join(builder, [builder.bitcast(part, like.part.lane)] * like.lanes) for part in bits]
        )

    return like, emit


@intrinsic
def real(x: LaneNumber) -> Intrinsic:
    return _on_parts((x,), x.real, lambda builder, kind, x: x[:1])


@intrinsic
def imag(x: LaneNumber) -> Intrinsic:
    return _on_parts((x,), x.real, lambda builder, kind, x: x[1:] or [kind.part.llvm(None)])


@intrinsic
def is_complex(x: LaneNumber) -> Intrinsic:
    return types.int64, lambda builder, _: I64(int(x.scalar.is_complex))


@intrinsic
def conj(x: LaneNumber) -> Intrinsic:
    return _on_parts((x,), x, lambda builder, kind, x: [x[0], *map(builder.fneg, x[1:])])


@intrinsic
def abs1(x: LaneNumber) -> Intrinsic:
    """|re| + |im|, which LAPACK pivots by."""
    return _on_parts(
        (x,),
        x.real,
        lambda builder, kind, x: [reduce(builder.fadd, (_call_llvm(builder, kind, "fabs", part) for part in x))],
    )


def _add_squares(builder: Builder, kind: LaneNumber, total: Parts, x: Parts) -> Parts:
    for part in x:
        total = add_product(builder, kind, total, [part], [part])
    return total


@intrinsic
def abs2(x: LaneNumber) -> Intrinsic:
    """The squared modulus."""
    return _on_parts((x,), x.real, lambda builder, kind, x: _add_squares(builder, kind, [], x))


@intrinsic
def plus_abs2(total: LaneNumber, x: LaneNumber) -> Intrinsic:
    """A real `total` plus the squared modulus of `x`, by fused multiply-adds."""
    return _on_parts((total, x), x.real, _add_squares)


@intrinsic
def sqrt(x: LaneNumber) -> Intrinsic:
    return x, lambda builder, value: _call_llvm(builder, x, "sqrt", value)


@intrinsic
def quick_reciprocal(x: LaneNumber) -> Intrinsic:
    """1 / x for a real x that is far from the ends of the range. A target may do it without its slow path."""

    def emit(builder: Builder, value: Value) -> Value:
        if x.lanes > 1:
            return builder.fdiv(constant(x.part.llvm, 1), value)
        name = f"builtin.reciprocal.{x.part.suffix}"
        return overridable_call(builder, name, lambda body, number: body.fdiv(x.part.llvm(1), number), value)

    return x, emit


@intrinsic
def log(x: LaneNumber) -> Intrinsic:
    return x, lambda builder, value: elementary.log(elementary.Lanes(builder, x.part, value)).value


@intrinsic
def exp(x: LaneNumber) -> Intrinsic:
    def compute(builder: Builder, kind: LaneNumber, x: Parts) -> Parts:
        real, *imag = (elementary.Lanes(builder, kind.part, part) for part in x)
        size = elementary.exp(real)
        if not imag:
            return [size.value]
        # A part that is zero stays so, even where the size overflows.
        return [part.where("==", 0, 0, part * size).value for part in elementary.cos_and_sin(imag[0])]

    return _on_parts((x,), x, compute)


@intrinsic
def raised_to(x: LaneNumber, power: LaneNumber) -> Intrinsic:
    """For real numbers. Its error does not grow with the logarithm of the result."""
    return x, lambda builder, *values: elementary.power(*(elementary.Lanes(builder, x.part, v) for v in values)).value


@intrinsic
def arctan2(y: LaneNumber, x: LaneNumber) -> Intrinsic:
    return x, lambda builder, *values: elementary.arctan2(*(elementary.Lanes(builder, x.part, v) for v in values)).value


@intrinsic
def phase_of(half_turns: LaneNumber, like: LaneNumber) -> Intrinsic:
    """exp(i pi half_turns), in the complex type of `like`."""

    def emit(builder: Builder, value: Value, _: Value) -> Value:
        both = elementary.cos_and_sin_of_half_turns(elementary.Lanes(builder, like.part, value))
        return assembled(builder, like, [part.value for part in both])

    return like, emit


@intrinsic
def times_power_of_two(x: LaneNumber, power: LaneNumber) -> Intrinsic:
    """`power` is whole, and at most twice the largest exponent in size."""

    def compute(builder: Builder, kind: LaneNumber, x: Parts, power: Parts) -> Parts:
        wrap = partial(elementary.Lanes, builder, kind.part)
        return [elementary.times_power_of_two(wrap(part), wrap(power[0])).value for part in x]

    return _on_parts((x, power), x, compute)


def _limits(kind: LaneNumber) -> np.finfo[Any]:
    return np.finfo(kind.scalar.real.name)


@intrinsic
def epsilon(like: LaneNumber) -> Intrinsic:
    return like.real, lambda builder, _: constant(like.part.llvm, float(_limits(like).eps))


@intrinsic
def smallest_normal(like: LaneNumber) -> Intrinsic:
    return like.real, lambda builder, _: constant(like.part.llvm, float(_limits(like).tiny))


@intrinsic
def largest_exponent(like: LaneNumber) -> Intrinsic:
    return types.int64, lambda builder, _: I64(_limits(like).maxexp - 1)


@intrinsic
def floor_pow2(x: LaneNumber) -> Intrinsic:
    """A real `x`, not negative, rounded down to a power of two whose reciprocal is normal too."""

    def emit(builder: Builder, value: Value) -> Value:
        limits = _limits(x)
        given = elementary.Lanes(builder, x.part, value)
        tiny = float(limits.tiny)
        exponents = (2 * limits.maxexp - 1) << limits.nmant
        return given.where(">", tiny, given, tiny).at_most(1 / tiny).on_bits(("and_", exponents)).value

    return x, emit


@intrinsic
def inverse_power(power: LaneNumber) -> Intrinsic:
    """The reciprocal of a result of `floor_pow2`, with no division."""
    limits = _limits(power)
    steps = ("xor", -1), ("add", ((2 * limits.maxexp - 2) << limits.nmant) + 1)
    return power, lambda builder, value: elementary.Lanes(builder, power.part, value).on_bits(*steps).value


@intrinsic
def exponent(power: LaneNumber) -> Intrinsic:
    """log2 of a result of `floor_pow2`."""
    shift, bias = _limits(power).nmant, _limits(power).maxexp - 1
    steps = ("lshr", shift), ("or_", bias + shift << shift)

    def emit(builder: Builder, value: Value) -> Value:
        biased = elementary.Lanes(builder, power.part, value).on_bits(*steps)
        return (biased - (2.0**shift + bias)).value

    return power, emit


@intrinsic
def lane_count(x: LaneNumber) -> Intrinsic:
    return types.int64, lambda builder, _: I64(x.lanes)


@intrinsic
def is_lane(lane: types.Integer, like: LaneNumber) -> Intrinsic:
    def emit(builder: Builder, lane: Value, _: Value) -> Value:
        wanted = parts(builder, types.int64, lane, like)[0]
        return builder.fcmp_ordered("==", wanted, constant(like.part.llvm, *range(like.lanes)))

    return Mask(like.lanes), emit


@intrinsic
def in_any_lane(mask: Mask) -> Intrinsic:
    """For a branch that skips work which `where` would discard. It must hold no barrier."""
    return types.boolean, any_lane


@intrinsic
def lane_of(x: LaneNumber, lane: types.Integer) -> Intrinsic:
    """One member's number."""
    one = LaneNumber(x.scalar)

    def emit(builder: Builder, value: Value, lane: Value) -> Value:
        if x.lanes == 1:
            return value
        return assembled(builder, one, [builder.extract_element(part, lane) for part in parts(builder, x, value, x)])

    return one, emit


@intrinsic
def in_all_lanes(x: LaneNumber, like: LaneNumber) -> Intrinsic:
    kind = LaneNumber(x.scalar, like.lanes)

    def emit(builder: Builder, value: Value, _: Value) -> Value:
        return assembled(builder, kind, [join(builder, [part] * like.lanes) for part in parts(builder, x, value, x)])

    return kind, emit


@intrinsic
def to_int(x: LaneNumber, lane: types.Integer) -> Intrinsic:
    """One member's real number, as an integer."""

    def emit(builder: Builder, value: Value, lane: Value) -> Value:
        return builder.sext(builder.fptosi(value if x.lanes == 1 else builder.extract_element(value, lane), I32), I64)

    return types.int64, emit


@intrinsic
def converted_to(x: LaneNumber, like: LaneNumber) -> Intrinsic:
    """`x` in the precision of `like`, which is no lower."""
    return like, lambda builder, value, _: assembled(
        builder, like, [builder.fpext(part, like.part.llvm) for part in parts(builder, x, value, x)]
    )
