"""Memory: allocating it, and moving vectors in and out. Loads and stores convert between element types."""

from __future__ import annotations

import operator
from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import lower_builtin, type_callable

from ..abi.conventions import LOCAL
from ..abi.scalars import GRANULE
from .conversion import converted
from .emit import Builder, Intrinsic, Value, call, constant, emit_min, intrinsic, join, lanes, pick
from .types import I32, I64, Pointer, Registers, Vector

for _symbol in operator.add, operator.iadd:
    type_callable(_symbol)(
        lambda _: lambda at, by: at if isinstance(at, Pointer) and by in types.integer_domain else None
    )
    lower_builtin(_symbol, Pointer, types.Integer)(lambda _, builder, sig, values: builder.gep(values[0], values[1:]))


@intrinsic
def pointer(address: types.Integer, kind: Pointer) -> Intrinsic:
    return kind, lambda builder, address, _: builder.inttoptr(address, kind.llvm)


@intrinsic
def parts_of(at: Pointer) -> Intrinsic:
    """The same address, as that of real numbers."""
    return Pointer(at.scalar.real, at.space, at.aligned), lambda builder, address: address


def emit_local_memory(builder: Builder, kind: Pointer, size: int) -> Value:
    cells = ir.ArrayType(ir.VectorType(I32, 4), -(-size // 16))
    memory = ir.GlobalVariable(builder.module, cells, builder.module.get_unique_name("cells").replace(".", "_"), LOCAL)
    memory.linkage, memory.initializer, memory.align = "internal", cells(ir.Undefined), 16
    return builder.bitcast(memory, kind.llvm)


@intrinsic
def local_memory(kind: Pointer, size: int) -> Intrinsic:
    """`size` bytes that the work-group shares."""
    return kind, lambda builder, *_: emit_local_memory(builder, kind, size)


@intrinsic
def group_memory(kind: Pointer) -> Intrinsic:
    """The `KernelSpec.local_size` bytes that the work-group shares."""
    return kind, lambda builder, _: call(builder, "builtin.group_memory", kind.llvm)


@intrinsic
def stack_address() -> Intrinsic:
    """An address in the work-item's stack. On a CPU it tells threads apart."""

    def emit(builder: Builder) -> Value:
        with builder.goto_entry_block():
            return builder.ptrtoint(builder.alloca(I64), I64)

    return types.int64, emit


def register_array(kind: Registers, count: int) -> Intrinsic:
    def emit(builder: Builder, *_: Value) -> Value:
        # Stack slots rather than one array value: LLVM's SPIR-V back end aborts on an array in a phi.
        with builder.goto_entry_block():
            return builder.gep(builder.alloca(ir.ArrayType(kind.llvm.pointee, count)), [I32(0), I32(0)])

    return kind, emit


@intrinsic
def registers(kind: Vector, count: int) -> Intrinsic:
    """An array of `count` vectors, not yet set."""
    return register_array(Registers(kind), count)


@intrinsic
def counters(count: int) -> Intrinsic:
    """An array of `count` integers, not yet set, that device functions can update."""
    return register_array(Registers(types.int64), count)


@type_callable(operator.getitem)
def _type_read(_: Context) -> Callable[..., types.Type | None]:
    return lambda array, index: array.item if isinstance(array, Registers) else None


@type_callable(operator.setitem)
def _type_write(_: Context) -> Callable[..., types.Type | None]:
    return lambda array, index, value: types.void if isinstance(array, Registers) and value == array.item else None


@lower_builtin(operator.getitem, Registers, types.Integer)
def _read(context: BaseContext, builder: Builder, signature: Signature, values: list[Value]) -> Value:
    return builder.load(builder.gep(values[0], [values[1]]))


@lower_builtin(operator.setitem, Registers, types.Integer, types.Any)
def _write(context: BaseContext, builder: Builder, signature: Signature, values: list[Value]) -> Value:
    builder.store(values[2], builder.gep(values[0], [values[1]]))
    return context.get_dummy_value()


def _typed(builder: Builder, at: Pointer, address: Value, length: int) -> tuple[Value, int]:
    """The address as that of `length` elements, and the alignment that it is known to have."""
    stored = Vector(at.scalar, length)
    return builder.bitcast(address, stored.llvm.as_pointer(at.space)), min(stored.size, 16) if at.aligned else 1


def emit_load(builder: Builder, at: Pointer, address: Value, length: int) -> Value:
    typed, alignment = _typed(builder, at, address, length)
    return builder.load(typed, align=alignment)


def emit_store(builder: Builder, at: Pointer, address: Value, length: int, value: Value) -> Value:
    return builder.store(value, *_typed(builder, at, address, length))


def _strided(builder: Builder, address: Value, stride: Value, count: Value, length: int) -> list[Value]:
    last = builder.sub(count, I64(1))
    return [builder.gep(address, [builder.mul(emit_min(builder, I64(i), last), stride)]) for i in range(length)]


@intrinsic
def load(at: Pointer, kind: Vector) -> Intrinsic:
    stored = Vector(at.scalar, kind.length)
    return kind, lambda builder, address, _: converted(
        builder, emit_load(builder, at, address, kind.length), stored, kind.scalar
    )


@intrinsic
def load_first(at: Pointer, count: types.Integer, kind: Vector) -> Intrinsic:
    """The first `count` elements, 1 or more, and then zeros. Nothing is read beyond them. For CPUs."""
    stored = Vector(at.scalar, kind.length)

    def emit(builder: Builder, address: Value, count: Value, _: Value) -> Value:
        if kind.length == 1:
            return converted(builder, emit_load(builder, at, address, 1), stored, kind.scalar)
        index = ir.IntType(max(32, 8 * at.scalar.real.size))
        positions = constant(stored.lanes_of(index), *(lane // at.scalar.parts for lane in range(stored.lanes)))
        mask = builder.icmp_signed("<", positions, pick(builder, builder.trunc(count, index), [0] * stored.lanes))
        typed, alignment = _typed(builder, at, address, kind.length)
        name = f"llvm.masked.load.{stored.suffix}.p{at.space}{stored.suffix}"
        value = call(builder, name, stored.llvm, typed, I32(alignment), mask, stored.llvm(None))
        return converted(builder, value, stored, kind.scalar)

    return kind, emit


@intrinsic
def gather(at: Pointer, stride: types.Integer, count: types.Integer, kind: Vector) -> Intrinsic:
    """`count` elements, 1 or more, that are `stride` bytes apart, and then copies of the last."""

    def emit(builder: Builder, address: Value, stride: Value, count: Value, _: Value) -> Value:
        elements = [
            emit_load(builder, at, element_address, 1)
            for element_address in _strided(builder, address, stride, count, kind.length)
        ]
        value = join(builder, [lane for element in elements for lane in lanes(builder, element)])
        return converted(builder, value, Vector(at.scalar, kind.length), kind.scalar)

    return kind, emit


@intrinsic
def store(at: Pointer, x: Vector) -> Intrinsic:
    def emit(builder: Builder, address: Value, value: Value) -> None:
        emit_store(builder, at, address, x.length, converted(builder, value, x, at.scalar))

    return types.void, emit


def _for_each_run(builder: Builder, kind: Vector, length: Value, emit: Callable[[int], None]) -> None:
    """Emit a move for each power of two up to a granule's elements. A fixed `length` leaves only its own."""
    for exponent in range((GRANULE // kind.size).bit_length()):
        with builder.if_then(builder.icmp_signed("==", length, I64(1 << exponent))):
            emit(1 << exponent)


def _loaded_elements(builder: Builder, at: Pointer, address: Value, length: int, kind: Vector) -> list[Value]:
    stored, parts = emit_load(builder, at, address, length), kind.scalar.parts
    values = lanes(builder, converted(builder, stored, Vector(at.scalar, length), kind.scalar))
    return [join(builder, values[first : first + parts]) for first in range(0, len(values), parts)]


def _set_registers(builder: Builder, array: Value, slot: Value, values: list[Value]) -> None:
    for i, value in enumerate(values):
        builder.store(value, builder.gep(array, [builder.add(slot, I64(i))]))


@intrinsic
def load_run(into: Registers, slot: types.Integer, at: Pointer, length: types.Integer) -> Intrinsic:
    """Fill `length` registers, from `slot` on, with one load. `length` is a power of two, within a granule of them."""

    def emit(builder: Builder, array: Value, slot: Value, address: Value, length: Value) -> None:
        def move(count: int) -> None:
            _set_registers(builder, array, slot, _loaded_elements(builder, at, address, count, into.item))

        _for_each_run(builder, into.item, length, move)

    return types.void, emit


@intrinsic
def load_padded_run(
    into: Registers,
    slot: types.Integer,
    at: Pointer,
    length: types.Integer,
    left: types.Integer,
    may_end: types.Integer,
) -> Intrinsic:
    """`load_run`, with zeros beyond the `left` elements that exist. Only if it `may_end` can that be inside the run."""
    kind = into.item

    def emit(builder: Builder, array: Value, slot: Value, address: Value, length: Value, *bound: Value) -> None:
        left, may_end = builder.trunc(bound[0], I32), cgutils.as_bool_bit(builder, bound[1])

        def move(count: int) -> None:
            # LLVM would merge conditional stores to `into` under a run-time index, which puts it in memory.
            values = [cgutils.alloca_once_value(builder, constant(kind.llvm, 0)) for _ in range(count)]
            with builder.if_else(builder.icmp_signed(">=", left, I32(count))) as (whole, part):
                with whole:
                    for value, to in zip(_loaded_elements(builder, at, address, count, kind), values, strict=True):
                        builder.store(value, to)
                with part, builder.if_then(builder.and_(may_end, builder.icmp_signed(">", left, I32(0)))):
                    for i, to in enumerate(values[:-1]):
                        with builder.if_then(builder.icmp_signed(">", left, I32(i))):
                            element = builder.gep(address, [I64(i * at.scalar.size)])
                            builder.store(*_loaded_elements(builder, at, element, 1, kind), to)
            _set_registers(builder, array, slot, [builder.load(value) for value in values])

        _for_each_run(builder, kind, length, move)

    return types.void, emit


@intrinsic
def store_run(at: Pointer, source: Registers, slot: types.Integer, length: types.Integer) -> Intrinsic:
    """The inverse of `load_run`."""

    def emit(builder: Builder, address: Value, array: Value, slot: Value, length: Value) -> None:
        def move(count: int) -> None:
            elements = [builder.load(builder.gep(array, [builder.add(slot, I64(i))])) for i in range(count)]
            value = join(builder, [lane for element in elements for lane in lanes(builder, element)])
            stored = converted(builder, value, Vector(source.item.scalar, count), at.scalar)
            emit_store(builder, at, address, count, stored)

        _for_each_run(builder, source.item, length, move)

    return types.void, emit


@intrinsic
def add_atomically(at: Pointer, x: Vector) -> Intrinsic:
    """Add each lane to global memory of its own type, in no order with other work-items."""
    real = Vector(x.scalar.real)

    def emit(builder: Builder, address: Value, value: Value) -> None:
        for index, lane in enumerate(lanes(builder, value)):
            typed = builder.bitcast(builder.gep(address, [I64(index * real.size)]), real.llvm.as_pointer(at.space))
            call(builder, f"builtin.add_atomically.{real.suffix}", ir.VoidType(), typed, lane)

    return types.void, emit


@intrinsic
def exchange(at: Pointer, value: types.Integer) -> Intrinsic:
    """Swap 32 bits atomically, in order with all other accesses. It returns the old ones."""

    def emit(builder: Builder, address: Value, value: Value) -> Value:
        typed = builder.bitcast(address, I32.as_pointer(at.space))
        return builder.zext(builder.atomic_rmw("xchg", typed, builder.trunc(value, I32), "seq_cst"), I64)

    return types.int64, emit


@intrinsic
def store_first(at: Pointer, count: types.Integer, x: Vector) -> Intrinsic:
    """Store the first `count` elements, in a piece for each bit of `count`: AMD's masked stores are slow."""

    def emit(builder: Builder, address: Value, count: Value, value: Value) -> None:
        value = converted(builder, value, x, at.scalar)
        length = x.length
        while length:
            width = length * at.scalar.parts
            wanted = cgutils.as_bool_bit(builder, builder.and_(count, I64(length)))
            piece = pick(builder, value, range(width))
            with builder.if_then(wanted):
                emit_store(builder, at, address, length, piece)
            if length < x.length:
                value = builder.select(wanted, pick(builder, value, range(width, 2 * width)), piece)
                address = builder.gep(address, [builder.select(wanted, I64(length * at.scalar.size), I64(0))])
            length //= 2

    return types.void, emit


@intrinsic
def scatter(at: Pointer, stride: types.Integer, count: types.Integer, x: Vector) -> Intrinsic:
    """Store the first `count` elements, 1 or more, `stride` bytes apart."""

    def emit(builder: Builder, address: Value, stride: Value, count: Value, value: Value) -> None:
        value = converted(builder, value, x, at.scalar)
        parts = at.scalar.parts
        # Last to first, so that the surplus elements, which share the last address, are overwritten.
        for i, element_address in reversed(list(enumerate(_strided(builder, address, stride, count, x.length)))):
            emit_store(builder, at, element_address, 1, pick(builder, value, range(i * parts, (i + 1) * parts)))

    return types.void, emit


@intrinsic
def copy_async(to: Pointer, source: Pointer, present: types.Integer, size: int) -> Intrinsic:
    """Start filling `size` aligned bytes of local memory: from `source` if `present`, or else with zeros."""

    def emit(builder: Builder, to: Value, source: Value, present: Value, _: Value) -> None:
        call(builder, f"builtin.copy.{size}", ir.VoidType(), to, source, cgutils.as_bool_bit(builder, present))

    return types.void, emit


@intrinsic
def commit_copies() -> Intrinsic:
    """Close the work-item's current group of copies."""
    return types.void, lambda builder: call(builder, "builtin.commit_copies", ir.VoidType())


@intrinsic
def await_copies(pending: int) -> Intrinsic:
    """Wait until at most the `pending` latest of the work-item's groups are unfinished."""
    return types.void, lambda builder, _: call(builder, f"builtin.await_copies.{pending}", ir.VoidType())


@intrinsic
def retyped(at: Pointer, kind: Pointer) -> Intrinsic:
    """The same address, as that of other elements."""
    return kind, lambda builder, address, _: address


@intrinsic
def stream(at: Pointer, x: Vector) -> Intrinsic:
    """Store past the caches, at an address aligned to the whole vector. `stream_fence` must follow.

    Choose between this and `store` by a constant. LLVM merges the two arms of a run-time choice into plain stores,
    and a cache line that gets both kinds is written forty times slower.
    """

    def emit(builder: Builder, address: Value, value: Value) -> None:
        written = emit_store(builder, at, address, x.length, converted(builder, value, x, at.scalar))
        written.align = x.length * at.scalar.size
        written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

    return types.void, emit


@intrinsic
def stream_fence() -> Intrinsic:
    return types.void, lambda builder: call(builder, "builtin.stream_fence", ir.VoidType())


@intrinsic
def prefetch(address: types.Integer) -> Intrinsic:
    """Start fetching the cache line at `address`, which need not be valid."""
    return types.void, lambda builder, address: call(builder, "builtin.prefetch", ir.VoidType(), address)
