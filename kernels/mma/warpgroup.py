"""The block product by Hopper's `wgmma`, with which four warps multiply straight from local memory.

Each warp gets 16 rows of the sums, laid out as a row of `mma.sync` atoms, and with the same bits. So only the main loop
differs from `block.py`. The product is asynchronous: nothing may touch the sums or the operands until it is awaited.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import types

from ..abi.mma_resolved import SWIZZLE_LINES, SWIZZLE_WIDTH, WARPGROUP_ROWS, ResolvedConfig, SharedTile
from ..lang import Pointer, Registers
from ..lang.emit import Builder, Intrinsic, Value, intrinsic
from ..lang.types import I32, I64

_UNIT = 16  # bytes, in which a descriptor counts
_SWIZZLED_BY_128 = 1 << 62
_WAIT = "wgmma.wait_group.sync.aligned 0;"


def _offset(tile: SharedTile, size: int, first: int, k: int) -> int:
    """Of a row of A or a column of B that starts a warpgroup's part, at `k`."""
    if tile.along_k:
        panel, within = divmod(k * size, SWIZZLE_WIDTH)
        return first * SWIZZLE_WIDTH + panel * tile.panel_size + within
    return first * size // SWIZZLE_WIDTH * tile.panel_size + k * SWIZZLE_WIDTH


def _descriptor(builder: Builder, tile: SharedTile, start: Value, offset: int) -> Value:
    """The address, the bytes from panel to panel, the bytes from one group of lines to the next, and the swizzle."""
    fields = tile.panel_size // _UNIT << 16 | SWIZZLE_LINES * SWIZZLE_WIDTH // _UNIT << 32 | _SWIZZLED_BY_128
    address = builder.and_(builder.ptrtoint(start, I32), I32((1 << 18) - 1))
    first = builder.udiv(address, I32(_UNIT))
    return builder.or_(builder.zext(builder.add(first, I32(offset // _UNIT)), I64), I64(fields))


def _emit_on_sums(builder: Builder, array: Value, count: int, text: str, descriptors: list[Value]) -> None:
    """Assembly that reads and writes the sums, which are its first operands, in place."""
    registers = [builder.gep(array, [I64(index)]) for index in range(count)]
    inputs = [*descriptors, *map(builder.load, registers)]
    constraints = ["=f"] * count + ["l"] * len(descriptors) + [*map(str, range(count)), "~{memory}"]
    signature = ir.FunctionType(ir.LiteralStructType([ir.FloatType()] * count), [value.type for value in inputs])
    assembly = ir.InlineAsm(signature, text, ",".join(constraints), side_effect=True)
    results = builder.call(assembly, inputs, attrs=("convergent",))
    for index, register in enumerate(registers):
        builder.store(builder.extract_value(results, index), register)


@intrinsic
def show_to_warpgroups() -> Intrinsic:
    """Before the barrier that ends staging: `wgmma` does not otherwise see what this work-item has written."""

    def emit(builder: Builder) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "fence.proxy.async.shared::cta;", "~{memory}", [], True)

    return types.void, emit


def warpgroup_product(resolved: ResolvedConfig) -> tuple[Any, Any]:
    """The intrinsics `start(sums, sa, sb, warpgroup)` over one staged K block, and `finish(sums)`."""
    tiling, a, b = resolved.tiling, resolved.a, resolved.b
    atom, count = tiling.atom, tiling.accumulator_registers
    size = atom.operand.size
    instruction = atom.warpgroup_instruction.format(n=tiling.n)
    sums_text = ", ".join(f"${index}" for index in range(count))
    steps = range(0, resolved.config.depth, atom.k)
    # The flags add to the sums, negate neither operand, and say whether each is transposed.
    flags = f"1, 1, 1, {int(not a.along_k)}, {int(not b.along_k)}"
    products = [
        f"{instruction} {{{sums_text}}}, ${count + 2 * step}, ${count + 2 * step + 1}, {flags};"
        for step in range(len(steps))
    ]
    text = " ".join(["wgmma.fence.sync.aligned;", *products, "wgmma.commit_group.sync.aligned;"])

    @intrinsic
    def start(sums: Registers, sa: Pointer, sb: Pointer, warpgroup: types.Integer) -> Intrinsic:
        def emit(builder: Builder, array: Value, sa: Value, sb: Value, warpgroup: Value) -> None:
            my_rows = builder.gep(sa, [builder.mul(warpgroup, I64(_offset(a, size, WARPGROUP_ROWS, 0)))])
            corners = (a, my_rows), (b, sb)
            descriptors = [
                _descriptor(builder, tile, at, _offset(tile, size, 0, k)) for k in steps for tile, at in corners
            ]
            _emit_on_sums(builder, array, count, text, descriptors)

        return types.void, emit

    @intrinsic
    def finish(sums: Registers) -> Intrinsic:
        return types.void, lambda builder, array: _emit_on_sums(builder, array, count, _WAIT, [])

    return start, finish
