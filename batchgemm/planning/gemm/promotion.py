"""The types of a product: NumPy's promotion, with bfloat16 and with scalars that have no width."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from batchgemm_kernels.abi.gemm_params import Types
from batchgemm_kernels.abi.scalars import SCALAR_TYPES

from ...core.dtypes import DType, scalar_type_of
from ...core.scalars import Number

_HALVES = ("float16", "bfloat16")


@lru_cache(256)  # NumPy's rules take longer than all the rest of a signature
def product_types(
    routine: str,
    operands: tuple[tuple[str, DType], ...],
    scalars: tuple[tuple[str, type], ...] = (),
    *,
    reads_c: bool = False,
    sums_follow_out: bool = True,
) -> Types:
    """`operands` may have a, b, c, bias, alpha, beta, and out or out_dtype. `scalars` are int, float or complex.

    With `sums_follow_out`, a wider out gets wider sums. Without, the result is cast to it, as by `numpy.matmul`.
    """
    dtypes = dict(operands)
    scalar_types = {name: scalar_type_of(routine, name, dtype) for name, dtype in operands}
    result = promoted(*(dtypes[name] for name in ("a", "b", "c", "bias") if name in dtypes))
    target = "out" if "out" in dtypes else "out_dtype"
    kinds = dict(scalars)
    for name in {"alpha", "beta"} & dtypes.keys():  # in memory or not, a scalar has no width of its own
        kinds[name] = {"f": float, "c": complex}.get(scalar_types[name].kind, int)
    for name, kind in kinds.items():
        if kind is not int:
            if target in dtypes and not np.can_cast(kind, _known_to_numpy(dtypes[target]), "same_kind"):
                raise TypeError(f"{routine}: {name} is {kind.__name__}, but {target} is {dtypes[target]}")
            result = promoted(result, number=kind(1))
    out = dtypes.get(target, result)
    if not np.can_cast(_known_to_numpy(result), _known_to_numpy(out), "same_kind"):
        raise TypeError(f"{routine}: the result is {result}, which cannot be stored in {target} of type {out}")
    if sums_follow_out:
        wider = promoted(result, out)
        if (wider.kind, out.kind) != ("f", "i"):  # no integer is wider than uint64
            result = wider
        if result.kind == "b":
            raise TypeError(f"{routine}: a and b are bool. Use matmul for a logical product, or an integer out_dtype.")
    return Types(
        a=scalar_types["a"],
        b=scalar_types["b"],
        c=scalar_types["c"] if reads_c else SCALAR_TYPES[result.name],
        out=SCALAR_TYPES[out.name],
        result=SCALAR_TYPES[result.name],
    )


def _known_to_numpy(dtype: DType) -> DType:
    return np.dtype("float16") if dtype.name == "bfloat16" else dtype


def promoted(*dtypes: DType, number: Number = False) -> DType:
    """bfloat16 takes float16's place in NumPy's promotion, and the two together make float32."""
    halves = {dtype for dtype in dtypes if dtype.name in _HALVES}
    result = np.result_type(*map(_known_to_numpy, dtypes), number)
    if result.name != "float16":
        return result
    return halves.pop() if len(halves) == 1 else np.dtype("float32")
