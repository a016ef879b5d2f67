"""Any op, from its traits alone: the same registers in the same lanes, exchanged by sub-group shuffles."""

from __future__ import annotations

from llvmlite import ir
from numba.core import cgutils

from ..lang.arithmetic import emit_fma
from ..lang.conversion import converted
from ..lang.emit import Builder, Value, join, lanes
from ..lang.groups import emit_lane_id, shuffled
from ..lang.types import I32, I64, Vector
from .layout import Layout, Moves
from .ops import Op

_TF32_BITS = -1 << 13  # the instruction ignores the rest


def emit_moved(builder: Builder, value: Value, moves: Moves) -> Value:
    """`layout.moved`, at run time."""
    result = I64(0)
    for shift in {target - source for source, target in moves}:
        mask = sum(1 << source for source, target in moves if target - source == shift)
        bits = builder.and_(value, I64(mask))
        result = builder.or_(result, builder.shl(bits, I64(shift)) if shift > 0 else builder.lshr(bits, I64(-shift)))
    return result


def following(source: tuple[str, ...], target: tuple[str, ...], axes: str) -> Moves:
    """From a number whose bits are `source` to one whose bits are `target`, for the bits of these axes."""
    return tuple((bit, target.index(name)) for bit, name in enumerate(source) if name in target and name[0] in axes)


def define(op: Op) -> tuple[ir.Function, Builder]:
    """The empty body of the function that stands for an op: (A, B, C) -> C, each a vector of a lane's registers."""
    a, b = (Vector(op.operand, layout.registers).llvm for layout in (op.a, op.b))
    c = Vector(op.accumulator, op.c.registers).llvm
    function = ir.Function(ir.Module(), ir.FunctionType(c, [a, b, c]), f"spelled.mma.{op.name}")
    function.attributes.add("alwaysinline")
    function.attributes.add("convergent")
    return function, ir.IRBuilder(function.append_basic_block())


def emulation(op: Op) -> str:
    function, builder = define(op)
    lane, total = emit_lane_id(builder), Vector(op.accumulator)
    a, b = (_widened(builder, op, value) for value in function.args[:2])
    sums = [cgutils.alloca_once_value(builder, value) for value in lanes(builder, function.args[2])]
    k_lanes, k_registers = (
        tuple(name for name in names if name[0] == "k") for names in (op.a.lane, op.a.register)
    )  # B's are the same bits, in every instruction set that we know

    def fetch(layout: Layout, values: list[Value], axis: str, register: int, turn: Value, k: int) -> Value:
        """The element of A or B that one of this lane's sums needs."""
        assert not following(op.c.lane, layout.register, axis), "the register to send would depend on the receiver"
        first, held_in = layout.holder(**{axis: op.c.coordinate(axis, 0, register), "k": k})
        source = builder.or_(I64(first), emit_moved(builder, lane, following(op.c.lane, layout.lane, axis)))
        source = builder.or_(source, emit_moved(builder, turn, following(k_lanes, layout.lane, "k")))
        return shuffled(builder, values[held_in], source)

    with cgutils.for_range(builder, I64(1 << len(k_lanes))) as loop:
        for index in range(1 << len(k_registers)):
            k, fetched = Layout((), k_registers).coordinate("k", 0, index), {}
            for register, place in enumerate(sums):
                factors = []
                for layout, values, axis in (op.a, a, "m"), (op.b, b, "n"):
                    key = axis, op.c.coordinate(axis, 0, register)
                    if key not in fetched:
                        fetched[key] = fetch(layout, values, axis, register, loop.index, k)
                    factors.append(fetched[key])
                builder.store(emit_fma(total, builder, factors[0], factors[1], builder.load(place)), place)
    builder.ret(join(builder, [builder.load(place) for place in sums]))
    return str(function.module)


def _widened(builder: Builder, op: Op, vector: Value) -> list[Value]:
    values = [converted(builder, value, Vector(op.operand), op.accumulator) for value in lanes(builder, vector)]
    if op.transforms == "tf32":
        return [builder.bitcast(builder.and_(builder.bitcast(x, I32), I32(_TF32_BITS)), x.type) for x in values]
    return values
