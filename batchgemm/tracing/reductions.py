"""Sums, products and extremes over the axes of a member."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from ..core.dtypes import DType
from .arrays import Traced, rule
from .numbers import pinned
from .trace import UntraceableError, widened
from .views import along, diagonal, permuted, reshaped

_ON_TRUTHS = {"sum": "max", "prod": "min"}


def member_axes(a: Traced, axis: Any) -> list[int]:
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(pinned(axis), a.ndim)
    return sorted(a.member_axis(each, "it reduces, as it does when given no axis, over") for each in axes)


def reduced(name: str, a: Traced, axes: list[int], keepdims: bool = False) -> Traced:
    """Over axes of a member, in its own type."""
    trace, kept = a.record, [axis for axis in range(len(a.core)) if axis not in axes]
    shape, count = tuple(a.core[axis] for axis in kept), math.prod(a.core[axis] for axis in axes)
    if not count and name in ("max", "min"):
        raise ValueError(f"{name}: a member has no elements along the axes that are reduced")
    if name in ("max", "min") and a.dtype.kind == "c":
        raise UntraceableError(f"it takes the {name} of complex numbers. Use their abs, .real or .imag")
    wide = permuted(a, kept + axes).astype(widened(a.dtype))
    if count:
        kernels = _ON_TRUTHS.get(name, name) if a.dtype.kind == "b" else name
        node = (
            trace.add(kernels, [wide.node], shape, wide.dtype, len(axes)) if count > 1 else reshaped(wide, shape).node
        )
    else:
        node = trace.broadcast(trace.literal(int(name == "prod"), wide.dtype), shape)
    result = a.like(node).astype(a.dtype)
    if keepdims:
        result = reshaped(result, tuple(1 if axis in axes else extent for axis, extent in enumerate(a.core)))
    return result


def _total_type(a: Traced, dtype: DTypeLike) -> DType:
    return np.zeros(1, a.dtype).sum(dtype=dtype).dtype


def _total(name: str, a: Traced, axis: Any = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Traced:
    return reduced(name, a.astype(_total_type(a, dtype)), member_axes(a, axis), bool(keepdims))


def _extreme(name: str, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    return reduced(name, a, member_axes(a, axis), bool(keepdims))


def _truth(name: str, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    return reduced(name, a.astype(bool), member_axes(a, axis), bool(keepdims))


rule(np.sum)(partial(_total, "sum"))
rule(np.prod)(partial(_total, "prod"))
rule(np.max, np.amax)(partial(_extreme, "max"))
rule(np.min, np.amin)(partial(_extreme, "min"))
rule(np.any)(partial(_truth, "sum"))
rule(np.all)(partial(_truth, "prod"))


for _ufunc, _reduction in ("add", np.sum), ("multiply", np.prod), ("maximum", np.max), ("minimum", np.min):
    rule(f"{_ufunc}.reduce")(partial(lambda reduce, a, axis=0, **rest: reduce(a, axis, **rest), _reduction))


def _place_of(name: str, a: Any, axis: int, *, keepdims: bool = False) -> Any:
    """The first that is the extreme, or is NaN."""
    own = a.member_axis(axis, "it searches along")
    counts = np.arange(a.core[own]).reshape(-1, *[1] * (len(a.core) - own - 1))
    is_found = (a == reduced(name, a, [own], keepdims=True)) | (a != a)
    return np.where(is_found, counts, a.core[own]).min(axis, keepdims=keepdims)


rule(np.argmax)(partial(_place_of, "max"))
rule(np.argmin)(partial(_place_of, "min"))


@rule(np.mean)
def mean(a: Traced, axis: Any = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Any:
    wanted = np.zeros(1, a.dtype).mean(dtype=dtype).dtype
    count = math.prod(a.core[each] for each in member_axes(a, axis))
    return (_total("sum", a, axis, widened(wanted), keepdims=keepdims) / count).astype(wanted)


@rule(np.var)
def var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    deviation = a - mean(a, axis, keepdims=True)
    squares = (deviation * deviation.conj()).real
    return squares.sum(axis, keepdims=keepdims) / max(
        math.prod(a.core[each] for each in member_axes(a, axis)) - pinned(ddof), 0
    )


@rule(np.std)
def std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


@rule(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: DTypeLike = None) -> Any:
    if axis is None:
        a, axis = a.ravel(), 0
    own, a = a.member_axis(axis, "it sums along"), a.astype(_total_type(a, dtype))
    sums = [along(a, own, slice(0, 1))]
    for index in range(1, a.core[own]):
        sums.append(sums[-1] + along(a, own, slice(index, index + 1)))
    return np.concatenate(sums, axis)


@rule(np.trace)
def trace(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None) -> Traced:
    return _total("sum", diagonal(a, offset, axis1, axis2), -1, dtype)
