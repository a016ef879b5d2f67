"""Helpers for writing the DSL's intrinsics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.imputils import lower_builtin
from numba.core.typing import Context as TypingContext
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global

from .types import I32

Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
Intrinsic = tuple[types.Type, Callable[..., Value | None]]


def intrinsic(define: Callable[..., Intrinsic]) -> Any:
    """Make an operation that emits LLVM IR itself.

    `define` takes the Numba types of the arguments, and returns the result's type and `emit(builder, *values)`.
    A type that the kernel passes as a value arrives as that type. Integers are emitted as 64-bit, and the
    parameters annotated `int` arrive in `define` as their values, so they must be constants.
    """
    names = define.__code__.co_varnames[: define.__code__.co_argcount]
    constants = [define.__annotations__.get(name) == "int" for name in names]

    def type_call(_: TypingContext, given: tuple[types.Type, ...], keywords: dict[str, types.Type]) -> Signature | None:
        if keywords:
            raise TypeError(f"{define.__name__} takes no keyword arguments")
        if not len(names) - len(define.__defaults__ or ()) <= len(given) <= len(names):
            raise TypeError(f"{define.__name__} takes {len(names)} arguments, not {len(given)}")
        pairs = list(zip(given, constants, strict=False))
        if any(constant and not isinstance(kind, types.IntegerLiteral) for kind, constant in pairs):
            return None
        taken = [kind if constant else _widened(kind) for kind, constant in pairs]
        return define(*map(_described, taken))[0](*taken)

    def lower(context: BaseContext, builder: Builder, signature: Signature, values: Sequence[Value]) -> Value:
        result, emit = define(*map(_described, signature.args))
        value = emit(builder, *values)
        return context.get_dummy_value() if result is types.void else value

    register(define, type_call, lower, prefers_literals=any(constants))
    return define


def register(
    function: Callable[..., Any],
    type_call: Callable[..., Signature | None],
    lower: Callable[..., Value],
    prefers_literals: bool,
) -> None:
    """Make a function callable in every Numba target."""

    class Typing(AbstractTemplate):
        key, prefer_literal = function, prefers_literals

        def generic(self, arguments: tuple[types.Type, ...], keywords: dict[str, types.Type]) -> Signature | None:
            return type_call(self.context, arguments, keywords)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(lower)


def _widened(kind: types.Type) -> types.Type:
    return types.int64 if isinstance(kind, types.Integer | types.Boolean) else kind


def _described(kind: types.Type) -> Any:
    if isinstance(kind, types.IntegerLiteral):
        return kind.literal_value
    return kind.instance_type if isinstance(kind, types.TypeRef) else kind


def call(builder: Builder, name: str, result: ir.Type, *arguments: Value, convergent: bool = False) -> Value:
    """Call an LLVM intrinsic, or one of the target's builtins."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    if convergent:
        function.attributes.add("convergent")
    return builder.call(function, arguments)


def overridable_call(
    builder: Builder, name: str, emit: Callable[..., Value], *arguments: Value, convergent: bool = False
) -> Value:
    """Call a builtin whose body is `emit(builder, *arguments)`, unless the target's prelude has a better one.

    The result has the type of the first argument.
    """
    if name not in builder.module.globals:
        kinds = [argument.type for argument in arguments]
        function = ir.Function(builder.module, ir.FunctionType(kinds[0], kinds), name)
        function.linkage = "weak"
        function.attributes.add("alwaysinline")
        body = ir.IRBuilder(function.append_basic_block())
        body.ret(emit(body, *function.args))
    return call(builder, name, arguments[0].type, *arguments, convergent=convergent)


def constant(kind: ir.Type, *values: float) -> Value:
    """`values`, repeated to fill the lanes of `kind`."""
    if not isinstance(kind, ir.VectorType):
        return kind(values[0])
    return kind([kind.element(values[lane % len(values)]) for lane in range(kind.count)])


def lanes(builder: Builder, value: Value) -> list[Value]:
    if isinstance(value.type, ir.ArrayType):
        return [builder.extract_value(value, lane) for lane in range(value.type.count)]
    if not isinstance(value.type, ir.VectorType):
        return [value]
    return [builder.extract_element(value, I32(lane)) for lane in range(value.type.count)]


def join(builder: Builder, values: Sequence[Value]) -> Value:
    """The inverse of `lanes`."""
    if len(values) == 1:
        return values[0]
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, I32(lane))
    return vector


def any_lane(builder: Builder, truths: Value) -> Value:
    if not isinstance(truths.type, ir.VectorType):
        return truths
    # SPIR-V has no integer of a vector's bits, which LLVM would make of a chain of `or`s on the truths themselves.
    integers = ir.VectorType(I32, truths.type.count)
    counts = builder.select(truths, constant(integers, 1), constant(integers, 0))
    while (half := len(lanes(builder, counts)) // 2) >= 1:
        counts = builder.add(pick(builder, counts, range(half)), pick(builder, counts, range(half, 2 * half)))
    return builder.icmp_signed("!=", counts, I32(0))


def chosen(builder: Builder, values: Sequence[Value], index: Value) -> Value:
    """`values[index]` by selects, so that they stay in registers. Their number is a power of two."""
    bit = 1
    while len(values) > 1:
        is_odd = cgutils.as_bool_bit(builder, builder.and_(index, index.type(bit)))
        values = [builder.select(is_odd, odd, even) for even, odd in zip(values[::2], values[1::2], strict=True)]
        bit *= 2
    return values[0]


def shuffle(builder: Builder, first: Value, second: Value, order: Sequence[int]) -> Value:
    """The lanes `order` of `first` followed by `second`."""
    if isinstance(first.type, ir.VectorType) and len(order) > 1:
        return builder.shuffle_vector(first, second, constant(ir.VectorType(I32, len(order)), *order))
    both = lanes(builder, first) + lanes(builder, second)
    return join(builder, [both[lane] for lane in order])


def pick(builder: Builder, value: Value, order: Sequence[int]) -> Value:
    return shuffle(builder, value, value, order)


def emit_min(builder: Builder, x: Value, y: Value) -> Value:
    return builder.select(builder.icmp_signed("<", x, y), x, y)
