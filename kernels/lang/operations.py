"""The operations of traced code, on each lane of a vector. Epilogues and fused kernels share them.

A value is a list of parts. A complex one whose imaginary part is known to be zero has only the first. A truth is a bit.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..abi.scalars import SCALAR_TYPES, ScalarType
from .algebra import Parts, add_parts, multiply_parts, subtract_parts
from .conversion import converted
from .elementary import FUNCTIONS, Lanes
from .emit import Builder, Value, constant
from .types import I1, LaneNumber, Vector

_RELATIONS = {"lt": "<", "le": "<=", "eq": "=="}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "rint": "rint"}
_BITWISE = {"and": "and_", "or": "or_", "xor": "xor"}


def literal(kind: LaneNumber, number: complex) -> Parts:
    scalar = kind.scalar
    if scalar.kind == "b":
        return [constant(kind.part.lanes_of(I1), int(bool(number)))]
    if scalar.is_integral:
        half = 1 << 8 * scalar.size - 1
        return [constant(kind.part.llvm, (int(number.real) + half) % (2 * half) - half)]
    with np.errstate(over="ignore"):
        parts = np.array([number.real, number.imag], scalar.real.name)
    return [constant(kind.part.llvm, part) for part in parts[: scalar.parts].tolist()]


def whole(value: Parts, scalar: ScalarType) -> Parts:
    """With all the parts of its type."""
    return [*value, value[0].type(None)][: scalar.parts]


def operate(builder: Builder, name: str, kind: LaneNumber, operands: Sequence[Parts], result: ScalarType) -> Parts:
    """`kind` is that of the last operand."""
    if name == "convert":
        return [_converted(builder, part, kind.part, result.real) for part in operands[0][: result.parts]]
    if name == "select":
        (condition,), *choices = operands
        if len(choices[0]) != len(choices[1]):
            choices = [whole(choice, result) for choice in choices]
        return [builder.select(condition, *pair) for pair in zip(*choices, strict=True)]
    if name == "complex":
        return [part for (part,) in operands]
    if kind.scalar.is_complex:
        return _on_complex(builder, name, kind, *operands)
    return [on_reals(builder, name, kind.part, *(part for (part,) in operands))]


def _converted(builder: Builder, value: Value, source: Vector, scalar: ScalarType) -> Value:
    target = Vector(scalar, source.length)
    if source.scalar.kind == "b":
        byte = builder.select(value, constant(source.llvm, 1), constant(source.llvm, 0))
        return converted(builder, byte, Vector(SCALAR_TYPES["uint8"], source.length), scalar)
    if scalar.kind == "b":
        return builder.not_(on_reals(builder, "eq", source, value, value.type(None)))
    if scalar.is_integral and not source.scalar.is_integral:
        return (builder.fptosi if scalar.kind == "i" or scalar.size < 8 else builder.fptoui)(value, target.llvm)
    return converted(builder, value, source, scalar)


def _on_complex(builder: Builder, name: str, kind: LaneNumber, x: Parts, y: Parts | None = None) -> Parts:
    if y is not None:
        compute = {"add": add_parts, "sub": subtract_parts, "mul": multiply_parts}[name]
        return compute(builder, kind, x, y)
    if name == "real":
        return x[:1]
    if name == "imag":
        return whole(x, kind.scalar)[1:]
    real, imag = whole(x, kind.scalar)
    return [{"neg": builder.fneg(real), "conj": real}[name], builder.fneg(imag)]


def on_reals(builder: Builder, name: str, kind: Vector, *operands: Value) -> Value:
    scalar = kind.scalar
    x, *others = operands
    if name == "not":
        return builder.xor(x, constant(x.type, 1 if x.type == kind.lanes_of(I1) else -1))
    if name in _BITWISE:
        return getattr(builder, _BITWISE[name])(*operands)
    if name in _RELATIONS:
        if not scalar.is_integral:
            return builder.fcmp_ordered(_RELATIONS[name], *operands)
        return (builder.icmp_signed if scalar.kind == "i" else builder.icmp_unsigned)(_RELATIONS[name], *operands)
    if name in ("maximum", "minimum"):
        return _extreme(builder, name, kind, *operands)
    if scalar.is_integral:
        return _on_integers(builder, name, scalar, *operands)
    if name in ("add", "sub", "mul", "div", "neg"):
        return getattr(builder, f"f{name}")(*operands)
    lanes = Lanes(builder, kind, x)
    if name in _INTRINSICS:
        return lanes.intrinsic(_INTRINSICS[name]).value
    return FUNCTIONS[name](lanes, *map(lanes.new, others)).value


def _extreme(builder: Builder, name: str, kind: Vector, x: Value, y: Value) -> Value:
    """NaN wins, as in NumPy."""
    if kind.scalar.kind == "b":
        return builder.or_(x, y) if name == "maximum" else builder.and_(x, y)
    takes_y = on_reals(builder, "lt", kind, *((x, y) if name == "maximum" else (y, x)))
    if not kind.scalar.is_integral:
        takes_y = builder.or_(takes_y, builder.fcmp_unordered("!=", y, y))
    return builder.select(takes_y, y, x)


def _on_integers(builder: Builder, name: str, scalar: ScalarType, x: Value, y: Value | None = None) -> Value:
    zero = x.type(None)
    if name in ("add", "sub", "mul"):
        return getattr(builder, name)(x, y)
    if name == "neg":
        return builder.sub(zero, x)
    if name == "abs" and scalar.kind == "i":
        return builder.select(builder.icmp_signed("<", x, zero), builder.sub(zero, x), x)
    if name in ("div", "fmod"):  # The tracer keeps away the divisors that would trap.
        return getattr(builder, ("s" if scalar.kind == "i" else "u") + ("div" if name == "div" else "rem"))(x, y)
    return {"abs": x, "floor": x, "rint": x}[name]
