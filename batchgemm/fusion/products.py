"""`gemm` and `gemv` on stand-ins, with all their options."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..blas.product import Product
from ..core.arguments import Arguments
from ..core.dtypes import DType, dtype_named
from ..core.scalars import RuntimeScalar
from ..tracing.arrays import Traced, across_members, marked
from ..tracing.contractions import matmul, product
from ..tracing.expressions import applied
from ..tracing.views import permuted

Number = Callable[[RuntimeScalar, DType], Traced]


def with_op(value: Any, op: str) -> Any:
    return value if op == "N" else value.mT if op == "T" else value.mT.conj()


def _summed_over(a: Any, b: Any, sum_over: tuple[int, ...]) -> Traced:
    """One product, whose summed axes include those of the batch."""
    if a.sources or b.sources:
        raise across_members("it passes sum_over to gemm")
    a, b = np.broadcast_arrays(a[..., None, :], b.mT[..., None, :, :])
    summed = [*sorted(axis % (a.ndim - 1) for axis in sum_over), a.ndim - 1]
    order = [axis for axis in range(a.ndim) if axis not in summed] + summed
    return product(permuted(a, order), permuted(b, order), len(summed))


def traced_product(given: Arguments, options: Any, inputs: Mapping[str, Any], number: Number) -> Traced:
    """In the type of its sums. `number` gives alpha or beta in a type."""
    op_a, op_b, kinds, out_dtype, _, fused = options
    is_gemv = given.routine == "gemv"
    names: dict[str, Any] = {"b_name": "x", "c_name": "y"} if is_gemv else {}
    types = Product(op_a, op_b, kinds[0], kinds[1], out_dtype, None, fused, **names).types(given)
    dtype = dtype_named(types.result.accumulator.name)
    values = {name: value.astype(dtype) for name, value in inputs.items()}
    a, b = (with_op(values["a"], op_a), values["x"][..., None] if is_gemv else with_op(values["b"], op_b))
    if fused.filters_a:
        a = np.where(a < 0, 0, a)
    points = {**dict(fused.zero_points), **values}
    a, b = a - points["zero_a"] if "zero_a" in points else a, b - points["zero_b"] if "zero_b" in points else b
    total = _summed_over(a, b, fused.sum_over) if fused.sum_over else matmul(a, b)
    total = total[..., 0] if is_gemv else total

    def scaled(name: str, kind: RuntimeScalar, value: Any) -> Any:
        """Where its factor is zero, a term is not read."""
        if name in values:
            factor = values[name][(..., *[None] * (1 if is_gemv else 2))]
            term: Any = np.where(factor == 0, 0, factor * value)
            return marked("multiply", term, factor, value)
        if not kind:
            return np.zeros_like(value)
        return value if kind.kind.is_one else number(kind, dtype) * value

    total = scaled("alpha", kinds[0], total)
    if (c := values.get("y" if is_gemv else "c")) is not None:
        total = total + scaled("beta", kinds[1], c)
    if "bias" in values:
        total = total + values["bias"]
    return applied(fused.marked_activation, total)
