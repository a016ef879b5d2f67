"""A call, without its data, and the rules that give its result's shape and type. All bad requests end here."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from batchgemm_kernels.gemm.arguments import Types
from batchgemm_kernels.scalars import SCALARS, Scalar

from ..arrays.operand import Form
from ..arrays.overlap import may_overlap_itself
from ..backends.base import Context
from .factors import FactorKind
from .options import Options


class Request(NamedTuple):
    routine: str  # "matmul" follows NumPy's rules for vectors and types; any other follows gemm's
    context: Context
    a: Form
    b: Form
    c: Form | None
    out: Form | None
    op_a: str
    op_b: str
    alpha: FactorKind
    beta: FactorKind
    out_dtype: np.dtype[Any] | None
    options: Options | None


class Shapes(NamedTuple):
    batch: tuple[int, ...]
    m: int
    n: int
    k: int
    result: tuple[int, ...]  # without the axes that vectors lack


def resolve_shapes(request: Request) -> Shapes:
    routine, a, b, c, out = request.routine, request.a.shape, request.b.shape, request.c, request.out
    for name, shape in ("a", a), ("b", b):
        if len(shape) < (1 if routine == "matmul" else 2):
            hint = " matmul takes vectors." if shape else ""
            raise ValueError(f"{routine}: {name} has shape {shape}, which is not a matrix or a stack of them.{hint}")
    m, k = _after_op(a[-2:], request.op_a) if len(a) > 1 else (1, a[0])
    k_of_b, n = _after_op(b[-2:], request.op_b) if len(b) > 1 else (b[0], 1)
    if k != k_of_b:
        raise ValueError(_inner_size_mismatch(request, m, k, k_of_b, n))
    core = (m,) * (len(a) > 1) + (n,) * (len(b) > 1)
    batch = _broadcast(a[:-2], b[:-2])
    if batch is None:
        raise ValueError(f"{routine}: the batch axes of a, {a[:-2]}, and of b, {b[:-2]}, do not broadcast")
    if c is not None:
        joint = _broadcast(batch + core, c.shape)
        if joint is None or joint[len(joint) - len(core) :] != core:
            raise ValueError(
                f"{routine}: c has shape {c.shape}, which does not broadcast to the product's {batch + core}"
            )
        batch = joint[: len(joint) - len(core)]
    if out is not None:
        out_batch = out.shape[: len(out.shape) - len(core)]
        if out.shape != out_batch + core or _broadcast(batch, out_batch) != out_batch:
            raise ValueError(f"{routine}: out has shape {out.shape}, but the result has shape {batch + core}")
        if may_overlap_itself(out):
            raise ValueError(f"{routine}: out overlaps itself (shape {out.shape}, strides {out.strides} in bytes)")
        batch = out_batch
    return Shapes(batch, m, n, k, batch + core)


def _after_op(matrix: tuple[int, ...], op: str) -> tuple[int, int]:
    return (matrix[0], matrix[1]) if op == "N" else (matrix[1], matrix[0])


def _broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...] | None:
    pairs = list(
        zip((1,) * (len(second) - len(first)) + first, (1,) * (len(first) - len(second)) + second, strict=True)
    )
    return None if any(x != y and 1 not in (x, y) for x, y in pairs) else tuple(y if x == 1 else x for x, y in pairs)


def _inner_size_mismatch(request: Request, m: int, k: int, k_of_b: int, n: int) -> str:
    differ = f"the inner sizes {k} and {k_of_b} differ."
    if request.routine == "matmul":
        return f"matmul: a has shape {request.a.shape} but b has shape {request.b.shape}; {differ}"
    message = f"{request.routine}: op(a) is {m} x {k} but op(b) is {k_of_b} x {n}; {differ}"
    for name, op, fits in ("trans_a", request.op_a, m == k_of_b), ("trans_b", request.op_b, n == k):
        if fits:
            return f'{message} Did you mean {name}="{"T" if op == "N" else "N"}"?'
    return message


def resolve_types(request: Request) -> Types:
    routine, device = request.routine, request.context.device
    forms = {"a": request.a, "b": request.b, "c": request.c, "out": request.out}
    dtypes = {name: form.dtype for name, form in forms.items() if form is not None}
    if request.out_dtype is not None:
        if dtypes.get("out", request.out_dtype) != request.out_dtype:
            raise TypeError(f"{routine}: out is {dtypes['out']} but out_dtype is {request.out_dtype}")
        dtypes["out_dtype"] = request.out_dtype
    scalars = {name: scalar_of(routine, name, dtype) for name, dtype in dtypes.items()}
    result = _promoted(*(dtypes[name] for name in ("a", "b", "c") if name in dtypes))
    target = "out" if "out" in dtypes else "out_dtype"
    for name, factor in ("alpha", request.alpha), ("beta", request.beta):
        if factor.type is not int:
            if target in dtypes and not np.can_cast(factor.type, _as_numpys(dtypes[target]), "same_kind"):
                raise TypeError(f"{routine}: {name} is {factor.type.__name__}, but {target} is {dtypes[target]}")
            result = _promoted(result, factor.type(1))
    out = dtypes.get(target, result)
    if not np.can_cast(_as_numpys(result), _as_numpys(out), "same_kind"):
        raise TypeError(f"{routine}: the result is {result}, which cannot be stored in {target} of type {out}")
    if routine != "matmul":
        result = _promoted(result, out)  # a wider out gets the wider sums
        if result.kind == "b":
            raise TypeError(f"{routine}: a and b are bool. Use matmul for a logical product, or an integer out_dtype.")
    stored = SCALARS[out.name]
    c = SCALARS[result.name] if request.beta.is_zero else scalars["c"]
    types = Types(scalars["a"], scalars["b"], c, stored, SCALARS[result.name])
    if not device.has_float64 and any(scalar.real.name == "float64" for scalar in (types.result, stored)):
        raise TypeError(f"{routine}: this product needs float64, which {device} lacks. Use float32 or complex64.")
    return types


def _as_numpys(dtype: Any) -> Any:
    return np.dtype("float16") if getattr(dtype, "name", "") == "bfloat16" else dtype


def _promoted(*kinds: Any) -> np.dtype[Any]:
    """NumPy's promotion. bfloat16 takes float16's place in it, and the two together make float32."""
    halves = {kind for kind in kinds if getattr(kind, "name", "") in ("float16", "bfloat16")}
    result = np.result_type(*map(_as_numpys, kinds))
    if result.name != "float16":
        return result
    return halves.pop() if len(halves) == 1 else np.dtype("float32")


def scalar_of(routine: str, name: str, dtype: np.dtype[Any]) -> Scalar:
    if dtype.name not in SCALARS:
        raise TypeError(f"{routine}: {name} has type {dtype}; the supported types are {', '.join(SCALARS)}")
    if not dtype.isnative:
        raise TypeError(
            f"{routine}: {name} has a foreign byte order ({dtype.str}). Convert it with astype('{dtype.name}')."
        )
    return SCALARS[dtype.name]
