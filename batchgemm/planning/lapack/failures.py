"""The programs round a routine whose members can fail: the check before it writes, and the clean-up after."""

from __future__ import annotations

import struct

from batchgemm_kernels.abi.lapack_params import Filling, Fillings, InvalidationParams
from batchgemm_kernels.abi.spec import KernelSpec

from ...core.dtypes import INDEX
from ...core.launch import KernelLaunch, Param, SingleLaunch
from ...core.program import Program
from ...core.signature import Operands, Signature
from ..elementwise import elementwise_grid
from .chunk import Chunk
from .chunking import plan_chunks, plan_converted, ranks_in
from .matrices import MatrixBatch

_NAN = 0x7FF80000  # a float32 NaN, and twice over a float64 one
_ANY_BIT, _SIGN_BIT = -1, -(1 << 31)
_MIN_MEMBERS_PER_ITEM = 8
_TWO_PARAMS = struct.Struct("<2q")
_AFTER_ADDRESS = struct.Struct(f"<{len(Filling._fields) - 1}q")
_NO_FILLING = bytes(8 * len(Filling._fields))


def checked_inputs(signature: Signature) -> list[str]:
    """Those that may not be finite, in the order of their negative codes."""
    return [operand.name for operand in signature.inputs if operand.dtype is not None and operand.dtype.kind in "fc"]


def _in_long_rows(a: MatrixBatch) -> MatrixBatch:
    """The same elements with the densest axis last, and as one row if they are evenly spaced."""
    a = a.by_rows
    return a._replace(rows=1, cols=a.rows * a.cols) if a.row_stride == a.cols * a.col_stride else a


def plan_finite_check(program: Program, operands: Operands) -> None:
    """Gives each member whose inputs are not finite its code."""
    names = checked_inputs(operands.signature)

    def body(chunk: Chunk, **inputs: MatrixBatch) -> None:
        for position, name in enumerate(names, 1):
            a = inputs[name]
            chunk.check(a if chunk.is_large(a.by_rows) else _in_long_rows(a), -position)

    plan_converted(program, operands._replace(views={name: operands.views[name] for name in (*names, "info")}), body)


def plan_invalidation(program: Program, operands: Operands) -> None:
    """Makes the results of failed members NaN and their ranks 0, so that none passes for an answer.

    Pivots and orders stay, so that they are in range.
    """
    signature = operands.signature
    assert signature.checks is not None
    if signature.checks.invalidates:
        return
    failing_bits = _SIGN_BIT if signature.checks.keeps_singular else _ANY_BIT

    def body(chunk: Chunk, **results: MatrixBatch) -> None:
        assert chunk.info is not None
        grid = elementwise_grid(chunk.members, chunk.device, _MIN_MEMBERS_PER_ITEM)
        params: list[Param] = [
            _TWO_PARAMS.pack(chunk.members, grid.per_item),
            chunk.info.address,
            _TWO_PARAMS.pack(chunk.info.batch_stride, failing_bits),
        ]
        for result in results.values():
            strides = result.batch_stride, result.row_stride, result.col_stride
            bits = 0 if result.dtype.kind == "i" else _NAN
            params.append(result.address)
            params.append(_AFTER_ADDRESS.pack(*strides, result.rows, result.cols, result.dtype.itemsize // 4, bits))
        params.append(_NO_FILLING * (len(Fillings._fields) - len(results)))
        source = ".lapack.invalidation:invalidation_kernel"
        spec = KernelSpec(source, (grid.group_size,), InvalidationParams, grid.group_size)
        launch = KernelLaunch(spec, grid.groups, tuple(params))
        chunk.steps.append(SingleLaunch(launch, "writes NaN over the results of failed members"))

    names = [result.name for result in signature.results if result.dtype != INDEX]
    views = {name: operands.views[name] for name in (*names, "info")}
    plan_chunks(program, operands.batch, views, ranks_in(signature, views), body)
