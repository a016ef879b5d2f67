"""Products, and the views and sums that the Array API puts beside them."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import DTypeLike

from ..arrays import is_lazy
from ..blas import gemm as products
from ..core.dtypes import Array
from ..fusion import einsum as contractions
from ..fusion.function import fuse
from ._arrays import as_array, as_arrays, dtype_of, like, moved_axis
from ._signatures import check_matrices
from ._solvers import inv


def matmul(x1: Array, x2: Array, /) -> Array:
    """Compute ``x1 @ x2``, as `batchgemm.matmul` does."""
    return like(x1, like(x2, products.matmul(x1, x2)))


def tensordot(x1: Array, x2: Array, /, *, axes: Any = 2) -> Array:
    """Sum the products of two arrays over some of their axes, as `batchgemm.tensordot` does."""
    return contractions.tensordot(x1, x2, axes)


def outer(x1: Array, x2: Array, /) -> Array:
    """Compute the outer product of two vectors."""
    x1, x2 = as_arrays("linalg.outer", x1=x1, x2=x2)
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ValueError(
            f"linalg.outer: Input arrays must be one-dimensional, but they have {x1.ndim} and {x2.ndim} axes"
        )
    return products.matmul(x1[:, None], x2[None, :])


def _vectors_last(routine: str, x1: Array, x2: Array, axis: int) -> list[Array]:
    return [moved_axis(routine, x, axis, -1) for x in as_arrays(routine, x1=x1, x2=x2)]


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """Compute the inner products of the vectors along `axis`. Those of `x1` are conjugated."""
    x1, x2 = _vectors_last("linalg.vecdot", x1, x2, axis)
    if x1.shape[-1] != x2.shape[-1]:
        raise ValueError(f"linalg.vecdot: the vectors have {x1.shape[-1]} and {x2.shape[-1]} elements")
    sums = products.gemm(x1[..., None], x2[..., None], trans_a="C")
    return sums[0, 0] if sums.ndim == 2 else sums[..., 0, 0]  # With an ellipsis, NumPy would give no number.


@fuse
def _cross(x1: Array, x2: Array) -> Array:
    return np.cross(x1[..., 0], x2[..., 0])


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """Compute the cross products of the vectors along `axis`, which have 3 elements."""
    x1, x2 = _vectors_last("linalg.cross", x1, x2, axis)
    if (x1.shape[-1], x2.shape[-1]) != (3, 3):
        raise ValueError(
            "linalg.cross: Both input arrays must be (arrays of) 3-dimensional vectors, "
            f"but they have {x1.shape[-1]} and {x2.shape[-1]} elements"
        )
    return moved_axis("linalg.cross", _cross(x1[..., None], x2[..., None]), -1, axis)


@fuse
def _identities(a: Array) -> Array:
    return np.triu(np.tril(np.ones_like(a)))


def matrix_power(a: Array, n: int) -> Array:
    """Raise each matrix to an integer power, by repeated squaring. A negative power is that of the inverse.

    Examples
    --------
    >>> matrix_power([[1, 1], [1, 0]], 10)
    array([[89, 55],
           [55, 34]])
    """
    base = as_array("linalg.matrix_power", "a", a)
    check_matrices("linalg.matrix_power", "a", base.shape, square=True)
    try:
        n = operator.index(n)
    except TypeError:
        raise TypeError(f"linalg.matrix_power: the exponent must be an integer, not {n!r}") from None
    if not n:
        return like(a, _identities(base))
    power = base = inv(base) if n < 0 else base
    for bit in f"{abs(n):b}"[1:]:
        power = products.matmul(power, power)
        if bit == "1":
            power = products.matmul(power, base)
    return like(a, power)


def _cheapest_splits(sides: Sequence[int]) -> dict[tuple[int, int], int]:
    """For each run of a chain of matrices, where its last product parts it. Matrix i is sides[i] x sides[i + 1]."""
    count, splits = len(sides) - 1, {}
    costs = {(start, start + 1): 0 for start in range(count)}
    for length in range(2, count + 1):
        for start in range(count - length + 1):
            end = start + length
            costs[start, end], splits[start, end] = min(
                (costs[start, split] + costs[split, end] + sides[start] * sides[split] * sides[end], split)
                for split in range(start + 1, end)
            )
    return splits


def _dot(a: Array, b: Array, out: Array) -> Array:
    if 0 < a.ndim <= 2 and 0 < b.ndim <= 2:
        return products.matmul(a, b, out)
    return contractions.tensordot(a, b, ([-1], [-min(b.ndim, 2)]) if a.ndim and b.ndim else 0, out=out)


def _chain_product(name: str, chain: Sequence[Array], out: Array) -> Array:
    for position, array in enumerate(chain):
        if array.ndim != 2 and not (array.ndim == 1 and position in (0, len(chain) - 1)):
            raise LinAlgError(f"{name}: arrays[{position}] has {array.ndim} axes. Array must be two-dimensional.")
    first, *_, last = chain
    sides = [first.shape[0] if first.ndim == 2 else 1, *(array.shape[0] for array in chain[1:])]
    splits = _cheapest_splits([*sides, last.shape[1] if last.ndim == 2 else 1])

    def product(start: int, end: int, out: Array = None) -> Array:
        if end == start + 1:
            return chain[start]
        return products.matmul(product(start, splits[start, end]), product(splits[start, end], end), out)

    return product(0, len(chain), out)


def multi_dot(arrays: Iterable[Array], *, out: Array = None) -> Array:
    """Multiply a chain of matrices in the cheapest order. The first and the last may be vectors."""
    name, arrays = "linalg.multi_dot", list(arrays)
    chain = as_arrays(name, **{f"arrays[{position}]": array for position, array in enumerate(arrays)})
    if len(chain) < 2:
        raise ValueError(f"{name}: it needs at least two arrays, and got {len(chain)}")
    result = _dot(chain[0], chain[1], out) if len(chain) == 2 else _chain_product(name, chain, out)
    return result if out is not None else like(arrays[0], like(arrays[-1], result))


def _matrices(routine: str, x: Array) -> Array:
    if (x := as_array(routine, "x", x)).ndim < 2:
        raise ValueError(f"{routine}: x has shape {tuple(x.shape)}, but the array must be at least 2-dimensional")
    return x


def matrix_transpose(x: Array, /) -> Array:
    """Give a view of each matrix's transpose."""
    return like(x, moved_axis("linalg.matrix_transpose", _matrices("linalg.matrix_transpose", x), -1, -2))


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """Give a view of each matrix's diagonal, or of the one that lies `offset` above it."""
    x, offset = _matrices("linalg.diagonal", x), operator.index(offset)
    return np.diagonal(x, offset, -2, -1) if is_lazy(x) else x.diagonal(offset, -2, -1)


def trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike = None) -> Array:
    """Sum each matrix's `diagonal`. Unless `dtype` says otherwise, integers are summed in 64 bits."""
    x = _matrices("linalg.trace", x)
    if dtype is None and (own := dtype_of("linalg.trace", x)).kind in "biu":
        dtype = "uint64" if own.kind == "u" else "int64"
    return contractions.einsum("...i->...", diagonal(x, offset=offset), dtype=dtype, casting="unsafe")
