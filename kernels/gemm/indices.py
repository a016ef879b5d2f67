"""Index arithmetic in 32 bits, for a GPU kernel whose sizes come at run time."""

from __future__ import annotations

from numba.core import cgutils, types

from ..abi.gemm_params import RECIPROCAL_BITS
from ..lang import device, div_mod_32
from ..lang.emit import Builder, Intrinsic, Value, intrinsic
from ..lang.types import I32, I64


@intrinsic
def quotient(index: types.Integer, reciprocal: types.Integer) -> Intrinsic:
    """A small index divided by a count, given the count's reciprocal with `RECIPROCAL_BITS`."""

    def emit(builder: Builder, index: Value, reciprocal: Value) -> Value:
        product = builder.mul(builder.trunc(index, I32), builder.trunc(reciprocal, I32))
        return builder.zext(builder.lshr(product, I32(RECIPROCAL_BITS)), I64)

    return types.int64, emit


@intrinsic
def small_div_mod(index: types.Integer, size: types.Integer) -> Intrinsic:
    """`div_mod` by a fixed size, where `index * size` is below 2**32. LLVM would do it in 16 bits, which is slower."""

    def emit(builder: Builder, index: Value, size: Value) -> Value:
        reciprocal = builder.udiv(builder.add(size, I64((1 << 32) - 1)), size)
        result = builder.lshr(builder.mul(builder.and_(index, I64((1 << 32) - 1)), reciprocal), I64(32))
        return cgutils.pack_array(builder, [result, builder.sub(index, builder.mul(result, size))])

    return types.UniTuple(types.int64, 2), emit


@intrinsic
def narrowed(x: types.Integer) -> Intrinsic:
    """A number that fits 32 bits. A GPU then computes it in one register, and with a third of the instructions.

    It must not be a sum of products with constants. LLVM moves those to the high half, where ptxas 13.0 mixes them up.
    """
    return types.int64, lambda builder, x: builder.sext(builder.trunc(x, I32), I64)


@device
def inline_div_mod(index: int, size: int) -> tuple[int, int]:
    """`div_mod` with no 64-bit division. NVIDIA's driver makes that a call, which costs a kernel its registers."""
    if (index | size) >> 32 == 0:
        return div_mod_32(index, size)
    result = 0
    while index >= size:  # ptxas would unroll a loop over the 63 bits.
        bit = 0
        while index >> bit + 1 >= size:
            bit += 1
        index, result = index - (size << bit), result + (1 << bit)
    return result, index
