"""`numpy.linalg` in a fused function: NumPy's defaults and result types, on our routines."""

from __future__ import annotations

from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from .. import linalg
from ..core.dtypes import DType
from ..interop.dispatch import tracers
from ..linalg._lu import SlogdetResult
from ..tracing.arrays import lift, rule, trace_of
from ..tracing.trace import UntraceableError, is_half


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def _working(*arrays: Any) -> list[Any]:
    """As in NumPy, integers count as float64."""
    trace = trace_of(arrays)
    values = [lift(trace, array) for array in arrays]
    if any(is_half(value.dtype) for value in values):
        raise TypeError("numpy.linalg takes no 16-bit floats")
    dtype: DType = np.result_type(*(value.dtype if value.dtype.kind in "fc" else float for value in values))
    return [value.astype(dtype, copy=False) for value in values]


def _alone(a: Any) -> Any:
    return _working(a)[0]


def _solved(routine: Any, *arrays: Any) -> Any:
    """NumPy neither refuses NaN nor warns of a poor condition."""
    return tracers[get_ident()](routine, _working(*arrays), {"check_finite": False}, estimates_condition=False)


@rule(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    return _solved(linalg.solve, a, b)


@rule(np.linalg.inv)
def inv(a: Any) -> Any:
    return _solved(linalg.inv, a)


@rule(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    return linalg.cholesky(_alone(a), lower=not upper, check_finite=False)


@rule(np.linalg.det)
def det(a: Any) -> Any:
    a = _alone(a)
    return linalg.det(a, check_finite=False).astype(a.dtype)


@rule(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    return linalg.slogdet(_alone(a))


def _is_lower(triangle: str) -> bool:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return triangle.upper() == "L"


@rule(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> EighResult:
    return EighResult(*linalg.eigh(_alone(a), lower=_is_lower(UPLO), check_finite=False))


@rule(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return linalg.eigvalsh(_alone(a), lower=_is_lower(UPLO), check_finite=False)


@rule(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    a = _alone(a)
    if mode == "r":
        return linalg.qr(a, mode="r", check_finite=False)[0][..., : min(a.shape[-2:]), :]
    if mode not in ("reduced", "complete"):
        raise UntraceableError(f"it calls np.linalg.qr with mode {mode!r}. Use 'reduced', 'complete' or 'r'")
    return QRResult(*linalg.qr(a, mode="economic" if mode == "reduced" else "full", check_finite=False))


@rule(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    return linalg.svdvals(_alone(x), check_finite=False)


@rule(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return SVDResult(*linalg.svd(_alone(a), full_matrices, check_finite=False)) if compute_uv else svdvals(a)


@rule(np.linalg.pinv)
def pinv(a: Any, rcond: float | None = None, *, rtol: float | None = None) -> Any:
    cutoff = rcond if rcond is not None else rtol if rtol is not None else 1e-15
    return linalg.pinv(_alone(a), rtol=cutoff, check_finite=False)


@rule(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return linalg.norm(_alone(x), ord, axis, keepdims, check_finite=False)


@rule(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@rule(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if isinstance(axis, int):
        return norm(x, ord, axis, keepdims)
    axes = [each % x.ndim for each in (range(x.ndim) if axis is None else axis)]
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    result = norm(moved.reshape(*moved.shape[: -len(axes)], -1), ord, -1)
    return np.expand_dims(result, axes) if keepdims else result
