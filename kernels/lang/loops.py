"""Loops: `unrolled`, `repeated`, `span`, and a leaner `range`."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.imputils import RefType, Registry, iternext_impl, lower_builtin
from numba.core.typing import Signature

from ..abi.conventions import SPAN_HINT, UNROLL_HINT
from .emit import Builder, Intrinsic, Value, call, intrinsic, overridable_call
from .types import I32, I64, Counter, Span

REPLACEMENTS = Registry()  # installed in a front end alone, never in a user's Numba


def _start(builder: Builder, count: Value) -> Value:
    state = builder.bitcast(cgutils.alloca_once(builder, ir.ArrayType(I64, 2)), I64.as_pointer())
    builder.store(I64(0), state)
    builder.store(count, builder.gep(state, [I64(1)]))
    return state


@intrinsic
def unrolled(count: types.Integer) -> Intrinsic:
    """`range(count)`, unrolled if `count` is a constant after inlining and specialisation."""
    return Counter(), _start


@intrinsic
def repeated(count: types.Integer) -> Intrinsic:
    """`unrolled`, except on a target with few registers, which hides the count. So it must not index registers."""
    return Counter(), lambda builder, count: _start(builder, call(builder, "builtin.repeats", I64, count))


@lower_builtin("iternext", Counter)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: BaseContext, builder: Builder, signature: Signature, values: list[Value], result: Any) -> None:
    _hint_back_edge(builder, UNROLL_HINT)
    (state,) = values
    index = builder.load(state)
    result.set_valid(builder.icmp_signed("<", index, builder.load(builder.gep(state, [I64(1)]))))
    result.yield_(index)
    builder.store(builder.add(index, I64(1), flags=["nsw"]), state)


def start_span(builder: Builder, start: Value, stop: Value, step: Value, offset: Value) -> Value:
    """A target with few registers hides the end of a long loop, which its compiler would otherwise unroll."""
    stop = overridable_call(builder, "builtin.span_end", lambda _, stop, step: stop, stop, step)
    state = builder.bitcast(cgutils.alloca_once(builder, ir.ArrayType(I32, 4)), I32.as_pointer())
    for index, value in enumerate((start, stop, step, offset)):
        builder.store(builder.trunc(value, I32), builder.gep(state, [I64(index)]))
    return state


@intrinsic
def span(start: types.Integer, stop: types.Integer, step: types.Integer = None) -> Intrinsic:
    """A rising `range` that counts in 32 bits, as GPUs like, and needs no division."""
    return Span(), lambda builder, start, stop, step=None: start_span(builder, start, stop, step or I64(1), I64(0))


@lower_builtin("iternext", Span)
@iternext_impl(RefType.UNTRACKED)
def _advance_span(
    context: BaseContext, builder: Builder, signature: Signature, values: list[Value], result: Any
) -> None:
    _hint_back_edge(builder, SPAN_HINT)
    base, stop, step, offset = (builder.load(builder.gep(values[0], [I64(index)])) for index in range(4))
    index = builder.add(base, offset, flags=["nsw"])
    # The first test follows from the second, but only it tells LLVM a bound on a work-item's iterations.
    result.set_valid(builder.and_(builder.icmp_signed("<", base, stop), builder.icmp_signed("<", index, stop)))
    result.yield_(builder.sext(index, I64))
    builder.store(builder.add(base, step, flags=["nsw"]), values[0])


@REPLACEMENTS.lower("iternext", types.range_iter64_type)
@iternext_impl(RefType.UNTRACKED)
def _advance_range(
    context: BaseContext, builder: Builder, signature: Signature, values: list[Value], result: Any
) -> None:
    """Replaces Numba's own, which advances only while valid and so leaves selects in every short loop."""
    state = context.make_helper(builder, signature.args[0], values[0])
    index, left = builder.load(state.iter), builder.load(state.count)
    result.set_valid(builder.icmp_signed(">", left, I64(0)))
    result.yield_(index)
    builder.store(builder.add(index, state.step), state.iter)
    builder.store(builder.sub(left, I64(1), flags=["nsw"]), state.count)


def _hint_back_edge(builder: Builder, hint: str) -> None:
    """LLVM wants the hint on the back edge, which Numba has yet to emit.

    So the loop's head moves to a new block, and the old one, which the back edges will name, becomes the latch.
    """
    current = builder.block
    head = builder.append_basic_block("unrolled")
    # A long loop starts with an EXTENDED_ARG, two bytes earlier, to which Numba gives a block of its own.
    prefix = f"B{int(current.name[1:]) - 2}"
    latch = next((block for block in builder.function.blocks if block.name == prefix), current)
    for block in builder.function.blocks:
        if block.is_terminated:
            block.terminator.replace_usage(latch, head)
    head.instructions, latch.instructions = latch.instructions, []
    head.terminator, latch.terminator = latch.terminator, None
    for instruction in head.instructions:
        instruction.parent = head
    module = builder.module
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, module.add_metadata([hint]))
    builder.position_at_end(latch)
    builder.branch(head).set_metadata("llvm.loop", loop)
    builder.position_at_end(head if latch is current else current)
