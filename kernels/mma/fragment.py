"""A small matrix in the registers of one sub-group of 32 lanes, for users' own kernels."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

from numba.core import cgutils, types

from ..lang import Pointer, Vector
from ..lang.arithmetic import emit_lanewise
from ..lang.conversion import converted
from ..lang.emit import Builder, Value, Word, constant, join, lanes, word
from ..lang.groups import emit_lane_id, shuffled
from ..lang.memory import emit_load, emit_store
from ..lang.numbers import number_type
from ..lang.types import I64
from ..scalars import SCALARS, Scalar
from .block import emit_op
from .emulation import emit_moved, following
from .layout import Layout, log2, moved
from .selector import select

WAVE = 32
_ARCHITECTURE = "sm_80"  # its layouts hold on later GPUs, and every other device emulates its ops
_TYPES = ("float16", "bfloat16", "int8", "float32", "int32")


@dataclass(frozen=True)
class Shape:
    rows: int
    cols: int
    order: str

    def __str__(self) -> str:
        return f"{self.rows}x{self.cols} {self.order}-major fragment"

    def layout(self, scalar: Scalar) -> Layout:
        """Over the axes r and c. Its lanes are an op's, and its registers count through the other bits."""
        op = select(_ARCHITECTURE, SCALARS["int8" if scalar.size == 1 else "float16"], _sums_of(scalar), 16, 16, 16)
        assert op is not None
        major, minor = "rc" if self.order == "row" else "cr"
        lane = (op.c if scalar.size == 4 else op.a).renamed(m=major, n=minor, k=minor).lane
        extents = {"r": self.rows, "c": self.cols}
        every = (f"{axis}{bit}" for axis in (minor, major) for bit in range(log2(extents[axis])))
        return Layout(lane, tuple(name for name in every if name not in lane))


def _sums_of(scalar: Scalar) -> Scalar:
    return SCALARS["int32" if scalar.size == 1 else "float32"]


def Fragment(dtype: str, order: str = "row", shape: tuple[int, int] | None = None) -> Vector:
    """The type of a matrix that the 32 lanes of a sub-group hold together.

    Parameters
    ----------
    dtype : {"float16", "bfloat16", "int8", "float32", "int32"}
        The first three are operands of `mma`, and the last two its sums.
    order : {"row", "col"}
        The major axis, in the registers and in memory.
    shape : tuple, optional
        16 x 16. For int8 it is 16 x 32 if row-major and 32 x 16 if column-major, and may be set to any of the three.
    """
    if dtype not in _TYPES:
        raise TypeError(f"Fragment: dtype must be one of {', '.join(_TYPES)}, not {dtype!r}")
    if order not in ("row", "col"):
        raise ValueError(f'Fragment: order must be "row" or "col", not {order!r}')
    shapes = [(16, 32), (32, 16)][:: 1 if order == "row" else -1] * (dtype == "int8") + [(16, 16)]
    if shape not in (None, *shapes):
        raise ValueError(f"Fragment: the shape of a {dtype} fragment must be one of {shapes}, not {shape!r}")
    return _typed(SCALARS[dtype], Shape(*(shape or shapes[0]), order))


def _typed(scalar: Scalar, shape: Shape) -> Vector:
    return Vector(scalar, shape.rows * shape.cols // WAVE, shape)


def _layout(fragment: Any) -> Layout:
    if not isinstance(getattr(fragment, "meaning", None), Shape):
        raise TypeError(f"expected a fragment, not {fragment}")
    return fragment.meaning.layout(fragment.scalar)


def _other(order: str) -> str:
    return "col" if order == "row" else "row"


def _rearranged(builder: Builder, values: list[Value], old: Layout, new: Layout, **origin: int) -> list[Value]:
    """The registers of `new`, for the block at `origin`. Nothing moves between lanes if the two agree about those."""
    lane, result = emit_lane_id(builder), []
    to_lane, to_register = (following(new.lane, names, "rc") for names in (old.lane, old.register))
    for register in range(new.registers):
        first_lane, first = old.holder(
            **{axis: origin.get(axis, 0) + new.coordinate(axis, 0, register) for axis in "rc"}
        )
        if old.lane == new.lane:
            result.append(values[first])
            continue
        # A sender cannot know which register its receiver wants, so it sends each candidate.
        source, wanted = (
            builder.or_(I64(first_lane), emit_moved(builder, lane, to_lane)),
            emit_moved(builder, lane, to_register),
        )
        value = None
        for candidate in sorted({moved(each, to_register) for each in range(WAVE)}):
            sent = shuffled(builder, values[first | candidate], source)
            value = (
                sent
                if value is None
                else builder.select(builder.icmp_signed("==", wanted, I64(candidate)), sent, value)
            )
        result.append(value)
    return result


def _addresses(builder: Builder, kind: Vector, at: Pointer, array: Value, offset: Value, leading: Value) -> list[Value]:
    layout, lane = _layout(kind), emit_lane_id(builder)
    major, minor = "rc" if kind.meaning.order == "row" else "cr"

    def index(line: Value, place: Value) -> Value:
        return builder.add(builder.mul(line, leading), place)

    first = builder.add(offset, index(*(emit_moved(builder, lane, layout.lane_moves(axis)) for axis in (major, minor))))
    rest = (index(*(I64(layout.coordinate(axis, 0, r)) for axis in (major, minor))) for r in range(layout.registers))
    return [builder.gep(array, [builder.mul(builder.add(first, each), I64(at.scalar.size))]) for each in rest]


@word
def clear(kind: Vector) -> Word:
    """`clear(kind)`: a fragment of zeros."""
    return kind, lambda builder, _: constant(kind.llvm, 0)


@word
def load(array: Pointer, offset: types.Integer, leading: types.Integer, kind: Vector) -> Word:
    """`load(array, offset, leading, kind)`: the fragment at `array[offset]`, with lines `leading` elements apart."""

    def emit(builder: Builder, start: Value, offset: Value, leading: Value, _: Value) -> Value:
        values = [
            emit_load(builder, array, each, 1) for each in _addresses(builder, kind, array, start, offset, leading)
        ]
        return converted(builder, join(builder, values), Vector(array.scalar, kind.length), kind.scalar)

    return kind, emit


@word
def store(array: Pointer, offset: types.Integer, leading: types.Integer, fragment: Vector) -> Word:
    """`store(array, offset, leading, fragment)`: the inverse of `load`."""

    def emit(builder: Builder, start: Value, offset: Value, leading: Value, value: Value) -> None:
        values = lanes(builder, converted(builder, value, fragment, array.scalar))
        for each, value in zip(_addresses(builder, fragment, array, start, offset, leading), values, strict=True):
            emit_store(builder, array, each, 1, value)

    return types.void, emit


@word
def position(kind: Vector, lane: types.Integer, register: types.Integer) -> Word:
    """`position(kind, lane, register)`: the row and column that a register of a lane holds."""
    layout = _layout(kind)

    def emit(builder: Builder, _: Value, lane: Value, register: Value) -> Value:
        return cgutils.pack_array(
            builder,
            [
                builder.or_(
                    emit_moved(builder, lane, layout.lane_moves(axis)),
                    emit_moved(builder, register, layout.register_moves(axis)),
                )
                for axis in "rc"
            ],
        )

    return types.UniTuple(types.int64, 2), emit


@word
def holder(kind: Vector, row: types.Integer, col: types.Integer) -> Word:
    """`holder(kind, row, col)`: the lane and register that hold an element."""
    layout = _layout(kind)

    def emit(builder: Builder, _: Value, row: Value, col: Value) -> Value:
        def number(moves: Any) -> Value:
            back = [tuple((to, bit) for bit, to in moves(axis)) for axis in "rc"]
            return builder.or_(emit_moved(builder, row, back[0]), emit_moved(builder, col, back[1]))

        return cgutils.pack_array(builder, [number(layout.lane_moves), number(layout.register_moves)])

    return types.UniTuple(types.int64, 2), emit


@word
def element(fragment: Vector, register: types.Integer) -> Word:
    """`element(fragment, register)`: one of this lane's elements, as float32 or int32."""
    wide = fragment.scalar.accumulator
    return number_type(wide), lambda builder, value, index: builder.extract_element(
        converted(builder, value, fragment, wide), index
    )


@word
def transposed(fragment: Vector) -> Word:
    """`transposed(fragment)`: the transpose, with the other major axis. No data moves."""
    _layout(fragment)
    shape = fragment.meaning
    return _typed(fragment.scalar, Shape(shape.cols, shape.rows, _other(shape.order))), lambda builder, value: value


def _conversion(source: Vector, target: Vector) -> Word:
    old, new = _layout(source), _layout(target)
    if (source.meaning.rows, source.meaning.cols) != (target.meaning.rows, target.meaning.cols):
        raise TypeError(f"cannot convert a {source} to a {target}: their shapes differ")

    def emit(builder: Builder, value: Value, *_: Value) -> Value:
        return join(
            builder, _rearranged(builder, lanes(builder, converted(builder, value, source, target.scalar)), old, new)
        )

    return target, emit


@word
def change_major(fragment: Vector) -> Word:
    """`change_major(fragment)`: the same matrix with the other major axis. Data moves between lanes."""
    _layout(fragment)
    shape = fragment.meaning
    return _conversion(fragment, _typed(fragment.scalar, Shape(shape.rows, shape.cols, _other(shape.order))))


@word
def convert(fragment: Vector, kind: Vector) -> Word:
    """`convert(fragment, kind)`: the same matrix as another kind, such as sums as an operand. Integers wrap."""
    return _conversion(fragment, kind)


@word
def mma(a: Vector, b: Vector, c: Vector) -> Word:
    """`mma(a, b, c)`: `a @ b + c`. No data moves between lanes if a and c are row-major and b is column-major."""
    layouts, depth = [_layout(each) for each in (a, b, c)], a.meaning.cols
    op = select(_ARCHITECTURE, a.scalar, c.scalar, 16, 16, depth)
    if op is None or b.scalar != a.scalar or (a.meaning.rows, b.meaning.rows, b.meaning.cols) != (16, depth, 16):
        raise TypeError(f"mma cannot add the product of a {a} and a {b} to a {c}")

    def emit(builder: Builder, *values: Value) -> Value:
        in_a, in_b, in_c = (lanes(builder, value) for value in values)
        left, results = _rearranged(builder, in_a, layouts[0], op.a.renamed(m="r", k="c")), []
        for col in range(0, 16, op.n):
            right = _rearranged(builder, in_b, layouts[1], op.b.renamed(k="r", n="c"), c=col)
            results += emit_op(
                builder, op, left, right, _rearranged(builder, in_c, layouts[2], op.c.renamed(m="r", n="c"), c=col)
            )
        block = op.c.renamed(m="r", n="c")
        return join(builder, _rearranged(builder, results, Layout(block.lane, (*block.register, "c3")), layouts[2]))

    return c, emit


@word
def column_sums(fragment: Vector) -> Word:
    """`column_sums(fragment)`: the sum down the column `lane_id() % columns`, as float32 or int32."""
    layout, wide, cols = _layout(fragment), Vector(fragment.scalar.accumulator), fragment.meaning.cols

    def emit(builder: Builder, value: Value) -> Value:
        lane = emit_lane_id(builder)
        sums: dict[int, Value] = {}
        for register, term in enumerate(lanes(builder, converted(builder, value, fragment, wide.scalar))):
            top = layout.holder(c=layout.coordinate("c", 0, register))[1]
            sums[top] = emit_lanewise("add", wide, builder, sums[top], term) if top in sums else term
        for top, (bit, _) in itertools.product(sums, layout.lane_moves("r")):
            theirs = shuffled(builder, sums[top], builder.xor(lane, I64(1 << bit)))
            sums[top] = emit_lanewise("add", wide, builder, sums[top], theirs)
        by_lane = Layout(tuple(f"c{bit}" for bit in range(log2(cols))), ())
        return _rearranged(builder, [sums.get(register) for register in range(layout.registers)], layout, by_lane)[0]

    return number_type(wide.scalar), emit
