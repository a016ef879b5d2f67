"""The few operations on stand-ins that all rules share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..call.binding import Binding
from ..core.call import Call
from ..core.dtypes import INDEX, DType
from ..core.layout import dense_layout
from ..core.scalars import RuntimeScalar
from ..fusion.failures import invalidated
from ..fusion.routines import routine_call
from ..linalg import solve_triangular
from ..tracing.arrays import Traced, aligned
from ..tracing.joining import diagonals
from ..tracing.trace import Trace
from .sweep import results_of


def conjugated(x: Any) -> Any:
    """It goes beneath views, where a product takes it for free."""
    trace, node = x.record, x.record.nodes[x.node]
    if x.dtype.kind != "c" or (node.name == "convert" and trace.nodes[node.operands[0]].dtype.kind != "c"):
        return x
    if node.name == "conj":
        return Traced(trace, node.operands[0])
    if node.name == "view":
        return conjugated(Traced(trace, node.operands[0])).viewed(node.shape, node.detail)
    return x.conj()


def adjoint(x: Any) -> Any:
    return conjugated(x).mT


def hermitian_part(x: Any) -> Any:
    return (x + adjoint(x)) * 0.5


def is_diagonal(x: Any) -> Any:
    return diagonals(x) == 0


def diagonal_of(x: Any) -> Any:
    return np.diagonal(x, 0, -2, -1)


def counting(trace: Trace, count: int) -> Any:
    return Traced(trace, trace.add("index", [], (count,), INDEX))


def identity_like(x: Any, n: int) -> Any:
    indices = counting(x.record, n)
    return (indices[:, None] == indices).astype(x.dtype)


def mirrored(a: Any, lower: bool, is_hermitian: bool = True) -> Any:
    """The whole matrix that one triangle stands for."""
    other, is_own = adjoint(a) if is_hermitian else a.mT, diagonals(a) <= 0 if lower else diagonals(a) >= 0
    whole = np.where(is_own, a, other)
    return np.where(is_diagonal(a), a.real, whole) if is_hermitian and a.dtype.kind == "c" else whole


def triangle(a: Any, lower: bool, unit: bool = False) -> Any:
    part = np.tril(a, -unit) if lower else np.triu(a, +unit)
    return np.where(is_diagonal(a), 1, part) if unit else part


def padded(x: Any, before: int, total: int) -> Any:
    """With zeros along its last axis."""
    if x.shape[-1] == total:
        return x
    whole = np.zeros_like(x, shape=(*x.shape[:-1], total))
    whole[..., before : before + x.shape[-1]] = x
    return whole


def or_zeros(cotangent: Any, like: Any) -> Any:
    return np.zeros_like(like) if cotangent is None else cotangent


def number(trace: Trace, scalar: RuntimeScalar, dtype: DType) -> Any:
    """alpha or beta. A derivative is called with the numbers of the call that it is of."""
    return Traced(trace, trace.add("number", [], (), dtype, scalar))


def unchecked(routine: Callable[..., Any], *arguments: Any, **keywords: Any) -> dict[str, Any]:
    """The results and the codes of one of our routines, on matrices."""
    call: Call = vars(routine)["describe"](*arguments, return_info=True, **keywords)
    inputs = call.inputs
    dtype = np.result_type(*(value.dtype for value in inputs.values() if value.dtype != INDEX))
    inputs = {name: value if value.dtype == INDEX else value.astype(dtype) for name, value in inputs.items()}
    layouts = {
        name: dense_layout((2, *value.core[-1 if name == "piv" else -2 :]), value.dtype)
        for name, value in inputs.items()
    }
    binding = Binding(call.routine, call.options, [*map(layouts.get, call.routine.inputs)], None)
    operands = binding.signature.inputs
    _, batch, nodes = aligned([inputs[each.name] for each in operands], [each.rank for each in operands])
    trace = inputs[operands[0].name].record
    return results_of(
        trace, trace.add("routine", nodes, batch, INDEX, routine_call(binding, call.routine, call.options))
    )


def called(routine: Callable[..., Any], *arguments: Any, **keywords: Any) -> list[Any]:
    """Its results, which are NaN where it fails or would warn."""
    results = unchecked(routine, *arguments, **keywords)
    has_failed = results.pop("info") != 0
    return [value if value.dtype == INDEX else invalidated(value, has_failed) for value in results.values()]


def substituted(a: Any, b: Any, lower: bool, trans: str = "N", unit: bool = False) -> Any:
    """A zero on the diagonal gives infinities or NaN by itself."""
    return unchecked(solve_triangular, a, b, trans, lower, unit, check_finite=False)["x"]


def over_adjoint(b: Any, a: Any, lower: bool, unit: bool = False) -> Any:
    """b a^-H, for a triangular a."""
    return adjoint(substituted(a, adjoint(b), lower, unit=unit))
