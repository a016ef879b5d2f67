"""The block-wise Mma: a sub-group's product, as transforms and ops on its registers, and their way to and from memory.

Registers hold real numbers. A complex block has all its real parts first, and then all its imaginary parts.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import types

from ..lang import Pointer, Registers, Vector, device, registers, signs, unrolled
from ..lang.arithmetic import emit_fma
from ..lang.conversion import converted
from ..lang.emit import Builder, Value, Word, call, join, lanes, word
from ..lang.memory import emit_load, emit_store
from ..lang.types import I64
from ..scalars import Scalar
from .emulation import emit_moved
from .layout import Moves
from .ops import Op
from .tiling import Tiling
from .transforms import TRANSFORMS, Transforms


def emit_op(builder: Builder, op: Op, a: list[Value], b: list[Value], c: list[Value]) -> list[Value]:
    if not op.instruction:
        return [emit_fma(Vector(op.accumulator), builder, *a, *b, *c)]
    vectors = [join(builder, values) for values in (a, b, c)]
    return lanes(builder, call(builder, f"spelled.mma.{op.name}", vectors[2].type, *vectors, convergent=True))


@cache
def instruction(op: Op) -> Any:
    """A word that runs the op once, on the given blocks of three arrays of registers."""

    @word
    def run(a: Registers, i: types.Integer, b: Registers, j: types.Integer, c: Registers, at: types.Integer) -> Word:
        def emit(builder: Builder, *values: Value) -> None:
            slots = [
                [
                    builder.gep(array, [builder.add(builder.mul(block, I64(layout.registers)), I64(register))])
                    for register in range(layout.registers)
                ]
                for array, block, layout in zip(values[::2], values[1::2], (op.a, op.b, op.c), strict=True)
            ]
            results = emit_op(builder, op, *([builder.load(slot) for slot in own] for own in slots))
            for result, slot in zip(results, slots[2], strict=True):
                builder.store(result, slot)

        return types.void, emit

    return run


@cache
def block_mma(
    tiling: Tiling, is_complex: bool, transforms: Transforms | None = None, run: Any = None
) -> Callable[..., None]:
    """`mma(c, a, b, conjugate_a, conjugate_b)`, which adds a @ b to c and may change a and b.

    `transforms` and `run` replace the op's own fix-ups and its instruction.
    """
    op, parts, steps = tiling.op, 1 + is_complex, tiling.steps
    (before_a, before_b, before_c, after_c), run = transforms or TRANSFORMS[op.transforms], run or instruction(op)
    down, across, real = tiling.side("m").blocks, tiling.side("n").blocks, Vector(op.operand)
    in_a, in_b, in_c = tiling.operand_registers("m"), tiling.operand_registers("n"), tiling.accumulator_registers
    a_imag, b_imag, c_imag = steps * down, steps * across, down * across  # the first blocks of imaginary parts

    @device
    def add_products(c: Registers, to: int, a: Registers, a_first: int, b: Registers, b_first: int) -> None:
        for i in unrolled(down):
            for j in unrolled(across):
                run(a, a_first + i, b, b_first + j, c, to + i * across + j)

    @device
    def real_products(c: Registers, a: Registers, b: Registers, conjugate_a: int, conjugate_b: int) -> None:
        for step in unrolled(steps):
            add_products(c, 0, a, step * down, b, step * across)

    @device
    def complex_products(c: Registers, a: Registers, b: Registers, conjugate_a: int, conjugate_b: int) -> None:
        negated = registers(real, in_b)
        for slot in unrolled(in_a):
            a[in_a + slot] = a[in_a + slot] * signs(real, conjugate_a, False)
        for slot in unrolled(in_b):
            negated[slot] = b[in_b + slot] * signs(real, not conjugate_b, False)
            b[in_b + slot] = b[in_b + slot] * signs(real, conjugate_b, False)
        for step in unrolled(steps):
            i, j = step * down, step * across
            add_products(c, 0, a, i, b, j)
            add_products(c, c_imag, a, i, b, b_imag + j)
            add_products(c, 0, a, a_imag + i, negated, j)
            add_products(c, c_imag, a, a_imag + i, b, j)

    products = complex_products if is_complex else real_products

    @device
    def mma(c: Registers, a: Registers, b: Registers, conjugate_a: int, conjugate_b: int) -> None:
        before_a(a, parts * in_a)
        before_b(b, parts * in_b)
        before_c(c, parts * in_c)
        products(c, a, b, conjugate_a, conjugate_b)
        after_c(c, parts * in_c)

    return mma


def _lane_offset(builder: Builder, lane: Value, *axes: tuple[Moves, int]) -> Value:
    first, second = (builder.mul(emit_moved(builder, lane, moves), I64(stride)) for moves, stride in axes)
    return builder.add(first, second)


def operand_loader(
    tiling: Tiling, axis: str, scalar: Scalar, strides: tuple[int, int], along_k: bool, width: int
) -> Any:
    """A word `load(registers, block, lane)`. `strides` are in bytes: along `axis`, and along K."""
    side, count = tiling.side(axis), tiling.operand_registers(axis)

    @word
    def load(into: Registers, block: Pointer, lane: types.Integer) -> Word:
        def emit(builder: Builder, array: Value, start: Value, lane: Value) -> None:
            moves = side.lane_moves(side.layout), side.layout.lane_moves("k")
            start = builder.gep(start, [_lane_offset(builder, lane, *zip(moves, strides, strict=True))])
            for outer, k, slots in tiling.reads(axis, along_k, width):
                stored = emit_load(
                    builder, block, builder.gep(start, [I64(outer * strides[0] + k * strides[1])]), width
                )
                values = lanes(builder, converted(builder, stored, Vector(block.scalar, width), scalar))
                for index, value in enumerate(values):
                    element, part = divmod(index, scalar.parts)
                    builder.store(value, builder.gep(array, [I64(part * count + slots[element])]))

        return types.void, emit

    return load


def accumulator_storer(tiling: Tiling, pitch: int, width: int, is_limited: bool = True) -> Any:
    """A word `store(block, registers, lane, rows, cols)`, which writes those elements of a row-major block."""
    moves, count = [tiling.side(axis).lane_moves(tiling.op.c) for axis in "mn"], tiling.accumulator_registers

    @word
    def store(block: Pointer, sums: Registers, lane: types.Integer, rows: types.Integer, cols: types.Integer) -> Word:
        size, parts = block.scalar.size, block.scalar.parts

        def emit(builder: Builder, start: Value, array: Value, lane: Value, *limits: Value) -> None:
            start = builder.gep(start, [_lane_offset(builder, lane, *zip(moves, (pitch, size), strict=True))])
            left = [
                builder.sub(limit, emit_moved(builder, lane, own)) for limit, own in zip(limits, moves, strict=True)
            ]
            for slot in range(parts * count if is_limited else 0):
                # Or LLVM sinks each sum's whole chain under its condition, and holds every operand in a register.
                value = builder.load(builder.gep(array, [I64(slot)]))
                call(builder, f"spelled.keep.{sums.item.suffix}", ir.VoidType(), value)
            for row, col, slots in tiling.writes(width):
                values = [builder.load(builder.gep(array, [I64(p * count + s)])) for s in slots for p in range(parts)]
                inside = builder.icmp_signed(">", left[0], I64(row)), builder.icmp_signed(">", left[1], I64(col))
                with builder.if_then(builder.and_(*inside)):
                    emit_store(
                        builder,
                        block,
                        builder.gep(start, [I64(row * pitch + col * size)]),
                        width,
                        join(builder, values),
                    )

        return types.void, emit

    return store
