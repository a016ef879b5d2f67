"""A kernel that runs one block product, with every part of the Mma open to replacement."""

import struct
from typing import NamedTuple

import numpy as np

from batchgemm.arrays import read_arrays
from batchgemm_kernels.spec import KernelSpec


class Addresses(NamedTuple):
    a: int
    b: int
    c: int


def one_block(tiling, variant):
    from batchgemm_kernels import lang
    from batchgemm_kernels.mma import block, transforms

    op, (m, n, k) = tiling.op, (tiling.m, tiling.n, tiling.k)
    operand, total, size = lang.Vector(op.operand), lang.Vector(op.accumulator), op.operand.size
    operands, sums = lang.Pointer(op.operand, aligned=True), lang.Pointer(op.accumulator, aligned=True)
    load_a = block.operand_loader(tiling, "m", op.operand, (k * size, size), True, 1)
    load_b = block.operand_loader(tiling, "n", op.operand, (size, n * size), False, 1)
    store_c = block.accumulator_storer(tiling, n * op.accumulator.size, 1)
    in_a, in_b, in_c = tiling.operand_registers("m"), tiling.operand_registers("n"), tiling.accumulator_registers
    once = block.instruction(op)

    @lang.device
    def double(values, count):
        for slot in lang.unrolled(count):
            values[slot] = values[slot] + values[slot]

    @lang.device
    def twice(a, i, b, j, c, at):
        once(a, i, b, j, c, at)
        once(a, i, b, j, c, at)

    replaced = {
        "own": {},
        "no transforms": {"transforms": transforms.Transforms()},
        "pre": {"transforms": transforms.Transforms(a=double)},
        "post": {"transforms": transforms.Transforms(after_c=double)},
        "op": {"run": twice},
    }
    mma = block.block_mma(tiling, False, **replaced[variant])

    def kernel(args):
        a, b, c = lang.registers(operand, in_a), lang.registers(operand, in_b), lang.registers(total, in_c)
        for slot in lang.unrolled(in_c):
            c[slot] = lang.zero(total)
        load_a(a, lang.pointer(args.a, operands), lang.lane_id())
        load_b(b, lang.pointer(args.b, operands), lang.lane_id())
        mma(c, a, b, False, False)
        store_c(lang.pointer(args.c, sums), c, lang.lane_id(), m, n)

    return kernel


def run_block(library, tiling, a, b, *, emulated, variant="own"):
    c = library.array(np.zeros((tiling.m, tiling.n), tiling.op.accumulator.name))
    operands = list(read_arrays("test", {"a": library.array(a), "b": library.array(b), "c": c}).values())
    wave, context = tiling.op.wave, operands[0].context
    spec = KernelSpec(
        f"{__name__}:one_block",
        (tiling, variant),
        Addresses,
        wave,
        sub_group_size=wave,
        emulated=emulated,
        is_users=True,
    )
    context.launch(context.load(spec), 1, wave, struct.pack("<3Q", *(each.address for each in operands)), operands)
    return library.host(c)
