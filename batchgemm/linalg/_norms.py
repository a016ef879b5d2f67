"""Vector and matrix norms."""

from __future__ import annotations

import math
import numbers
import operator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from batchgemm_kernels.abi.lapack_params import (
    ALL,
    LARGEST,
    NONZEROS,
    POWERS,
    SMALLEST,
    Task,
)

from ..arrays import host_array, is_lazy, is_on_host
from ..core.arguments import Arguments, choice
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array, real_type
from ..core.layout import dense_layout
from ..core.program import Program
from ..core.signature import Checks, Input, Operands, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import kernels, orthogonal
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import MAX_DIMENSION, chunked_signature
from ..planning.lapack.matrices import MatrixBatch


class _Reduction(NamedTuple):
    """A matrix first becomes a vector: of its singular values, or of the norms of its rows or columns."""

    lines: str  # "values", "rows" or "columns"; none for a vector
    line_order: float
    vector_order: float


_MATRIX_ORDERS: dict[object, _Reduction] = {
    **dict.fromkeys((None, "fro", "f"), _Reduction("rows", 2, 2)),
    "nuc": _Reduction("values", 0, 1),
    **{
        sign * order: _Reduction(lines, 1, sign * math.inf)
        for sign in (1, -1)
        for order, lines in ((1, "columns"), (math.inf, "rows"), (2, "values"))
    },
}
_NO_CHECKS = Checks(finite=False, return_info=False, spreads_nan=True)


def _reduce_rows(chunk: Chunk, a: MatrixBatch, norms: MatrixBatch, order: float) -> None:
    kind = {math.inf: LARGEST, -math.inf: SMALLEST, 0: NONZEROS}.get(order, POWERS)
    task = Task(norm=kind, has_negative_order=order < 0, has_general_order=kind == POWERS and order not in (1, 2))
    if a.rows > 1 and chunk.is_large(a) and (chunk.members == 1 or a.batch_stride == a.rows * a.row_stride):
        # Each row becomes a member, so that the rows spread over the device.
        chunk, a = chunk.of(chunk.members * a.rows), a._replace(batch_stride=a.rows * a.row_stride).split(a.rows)
        norms = norms.split(norms.rows)
    if a.cols:
        chunk.kernel(kernels.NORM, task, params={"order": chunk.real_bits("ord", order, norms.dtype)}, a=a, x=norms)
    else:
        chunk.set_zero(norms)


def _over_axes(given: Arguments, axes: tuple[int, ...], order: object, keepdims: bool, checks: Checks) -> Signature:
    dtype, shape = given.working_type(widens_integers=True), given.shape("a")
    if len(axes) == 2:
        lines, line_order, vector_order = choice("norm", "ord of a matrix", order, _MATRIX_ORDERS)
    elif order is None or isinstance(order, numbers.Real):
        lines, line_order, vector_order = _Reduction("", 0, 2 if order is None else float(order))
    else:
        raise ValueError(f"norm: ord of a vector must be a number, not {order!r}")
    m, n, *_ = *(shape[axis] for axis in axes), 1, 1
    length = {"": m, "rows": m, "columns": n, "values": min(m, n)}[lines]
    if vector_order < 0 and not length:
        raise ValueError(f"norm: a has shape {shape}, and a norm of order {order} needs at least one element")

    def body(chunk: Chunk, a: MatrixBatch, norm: MatrixBatch) -> None:
        chunk.check(a if lines else a.t, -1)
        vector = chunk.temporary("line norms", length, 1, norm.dtype) if lines else a
        if lines == "values" and length:
            orthogonal.svd(chunk, a, values=vector)
        elif lines and length:
            _reduce_rows(chunk, a.transposed_if(lines == "columns"), vector, line_order)
        _reduce_rows(chunk, vector.t, norm, vector_order)

    result = Result("norm", (), real_type(dtype))
    if keepdims:
        result = result._replace(core=(1,) * len(axes), core_axes=axes)
    inputs = [Input("a", len(axes), dtype, core_axes=axes)]
    max_dimension = MAX_DIMENSION if lines == "values" else ALL
    return chunked_signature(given, inputs, [result], body, checks, max_dimension=max_dimension)


def _of_all_elements(given: Arguments, keepdims: bool, checks: Checks) -> Signature:
    """The members' norms, with any NaN or infinity among them, and then the norm of those."""
    shape = given.shape("a")
    batch, rank = shape[:-2], len(shape)
    of_members = _over_axes(given, (rank - 2, rank - 1), None, keepdims=False, checks=_NO_CHECKS)
    dtype = of_members.results[0].dtype
    flat = dense_layout((math.prod(batch),), dtype)
    of_norms = _over_axes(replace(given, inputs={"a": flat}), (0,), None, keepdims=False, checks=checks)

    def plan(program: Program, operands: Operands) -> None:
        outer = operands.batch  # which only `vmap` gives it
        norms = program.temporary("member norms", outer + batch, dtype)
        of_members.plan(program, Operands(of_members, outer + batch, {"a": operands.views["a"], "norm": norms}))
        total = operands.views["norm"]
        views = {
            "a": norms._replace(layout=dense_layout(outer + flat.shape, dtype)),
            "norm": total.restrided(0, outer, total.layout.strides[: len(outer)]),
        }
        of_norms.plan(program, Operands(of_norms, outer, operands.views | views))

    inputs = (of_members.inputs[0]._replace(rank=rank, core_axes=None),)
    result = Result("norm", (1,) * rank if keepdims else (), dtype)
    return Signature(f"norm of all of {shape}", inputs, (result,), plan, checks)


def _norm(
    given: Arguments,
    order: object,
    axis: tuple[int, ...] | None,
    keepdims: bool,
    check_finite: bool,
    return_info: bool,
) -> Signature:
    ndim, checks = len(given.shape("a")), Checks(check_finite, return_info, spreads_nan=True)
    if axis is None and order is None and ndim > 2:
        return _of_all_elements(given, keepdims, checks)
    axes = tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim, "norm: axis")
    if len(axes) > 2 or not (axes or order is None):
        raise ValueError(
            f"norm: a norm is over one axis or two, not {len(axes)}. For each member's, pass axis=(-2, -1)."
        )
    return _over_axes(given, axes, order, keepdims, checks)


_NORM = Routine("norm", ("a",), _norm)


def read_order(order: object) -> Any:
    if not isinstance(order, numbers.Real | str | None):
        raise ValueError(f'norm: ord must be a number, "fro" or "nuc", not {order!r}')
    return order


def read_axis(axis: Array) -> tuple[int, ...] | None:
    if axis is None:
        return None
    try:
        return tuple(map(operator.index, axis if np.iterable(axis) else (axis,)))
    except TypeError:
        raise TypeError(f"norm: axis must be an integer or a pair of them, not {axis!r}") from None


@batched("a")
def norm(
    a: Array,
    ord: float | str | None = None,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    check_finite: bool = True,
    *,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute a vector or matrix norm, as `numpy.linalg.norm` does, but without overflow in the squares.

    Parameters
    ----------
    a : array
    ord : number, "fro" or "nuc", optional
    axis : int or pair of int, optional
        The axes of each vector or matrix. A norm for each member needs ``axis=(-2, -1)``: with neither `ord` nor
        `axis`, the result is the 2-norm of all the elements.
    keepdims : bool
    check_finite, return_info, device
        See `batchgemm.linalg`.

    Examples
    --------
    >>> norm([[[3.0, 4.0]], [[5.0, 12.0]]], axis=(-2, -1))
    array([ 5., 13.])
    """
    ord = read_order(ord)
    if axis is None and ord is None and (is_lazy(a) or (device is not None and is_on_host(a))):
        a = host_array("norm", "a", a)
        if a.ndim > 2:  # this norm has no batch to cut into pieces, but its members' norms have
            a = norm(a, axis=(-2, -1), keepdims=True, check_finite=False, device=device)
    return Call(_NORM, (a,), (ord, read_axis(axis), bool(keepdims), bool(check_finite), bool(return_info)), device)
