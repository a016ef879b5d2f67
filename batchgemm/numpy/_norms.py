"""Norms, and the condition number and the rank, which come from them."""

from __future__ import annotations

import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.linalg import LinAlgError

from .. import linalg
from ..arrays import is_lazy
from ..core.arguments import Arguments
from ..core.dtypes import Array
from ..core.signature import Signature
from ..fusion.function import fuse
from ..linalg._norms import read_axis, read_order
from ..tracing.numbers import pinned
from ..tracing.trace import is_half
from ._arrays import as_array, as_arrays, converted, dtype_of
from ._factorisations import singular_values, svd
from ._signatures import SVD_CHECKS, check_matrices, routine, signature_of, with_floating_types
from ._solvers import inverse

_MATRIX = (-2, -1)
_FROM_SINGULAR_VALUES = (2, -2, "nuc")


@routine("norm", "a")
def _norm(given: Arguments, order: Hashable, axes: tuple[int, ...] | None, keepdims: bool, raises: bool) -> Signature:
    ours = signature_of(linalg.norm, with_floating_types(given), ord=order, axis=axes, keepdims=keepdims)
    if raises and ours.inputs[0].rank == 2 and order in _FROM_SINGULAR_VALUES:
        return ours._replace(checks=SVD_CHECKS)
    assert ours.checks is not None
    return ours._replace(checks=ours.checks._replace(finite=False, return_info=False))


def _in_type_of(x: Array, norms: Array) -> Array:
    """The kernels give float32 for a narrower float."""
    return converted(norms, dtype) if is_half(dtype := dtype_of("linalg.norm", x)) else norms


def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    """Compute a vector or matrix norm. With neither `ord` nor `axis`, it is the 2-norm of all the elements.

    Examples
    --------
    >>> norm([[3.0, 4.0], [5.0, 12.0]], axis=1)
    array([ 5., 13.])
    """
    x = parts = as_array("linalg.norm", "x", x)
    if axis is None and ord is None and x.ndim > 2 and is_lazy(x):  # Only the members' norms can be cut into pieces.
        parts = _norm(x, None, _MATRIX, True, False)
    return _in_type_of(x, _norm(parts, read_order(ord), read_axis(axis), bool(keepdims), True))


def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """Compute each matrix's norm."""
    return norm(x, ord, _MATRIX, keepdims)


def vector_norm(x: Array, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """Compute the norms of the vectors that lie along any axes, by default all."""
    x, ord = as_array("linalg.vector_norm", "x", x), pinned(read_order(ord))
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(pinned(axis), x.ndim, "axis")
    if len(axes) == 2 and ord == 2:
        return norm(x, None, tuple(axes), keepdims)
    # A norm of norms needs no copy, whatever the strides. Counts of the elements that are not zero add up.
    norms = x if axes else _norm(x[..., None], ord, (-1,), False, False)
    for turn, each in enumerate(sorted(axes, reverse=True)):
        norms = _norm(norms, 1 if turn and ord == 0 else ord, (each,), bool(keepdims), False)
    return _in_type_of(x, norms)


def _infinite_if_singular(condition: Array, size: Array) -> Array:
    """Only a matrix with NaN, whose `size` is NaN too, keeps a condition number of NaN."""
    return np.where(np.isnan(condition) & ~np.isnan(size), np.inf, condition)[..., 0, 0]


@fuse
def _ratio_of_extremes(values: Array, size: Array, is_reciprocal: bool) -> Array:
    largest, smallest = values[..., :1, :], values[..., -1:, :]
    return _infinite_if_singular(smallest / largest if is_reciprocal else largest / smallest, size)


@fuse
def _product_of_norms(of_matrix: Array, of_inverse: Array, size: Array) -> Array:
    return _infinite_if_singular(of_matrix * of_inverse, size)


def cond(x: Array, p: Any = None) -> Array:
    """Compute each matrix's condition number in the norm of order `p`, by default 2. A singular one's is infinite.

    Examples
    --------
    >>> cond([[[4.0, 0.0], [0.0, 0.5]], [[1.0, 1.0], [1.0, 1.0]]], 1)
    array([ 8., inf])
    """
    x, p = as_array("linalg.cond", "x", x), pinned(read_order(p))
    is_spectral = p in (None, 2, -2)
    check_matrices("linalg.cond", "x", x.shape, square=not is_spectral)
    if 0 in x.shape[-2:]:
        raise LinAlgError(f"linalg.cond: x has shape {tuple(x.shape)}, and cond is not defined on empty arrays.")

    def norm_of(matrix: Array, order: Any) -> Array:
        return _norm(matrix, order, _MATRIX, True, False)

    if is_spectral:
        return _ratio_of_extremes(singular_values(x, False, False)[..., None], norm_of(x, None), bool(p == -2))
    own = norm_of(x, p)
    return _product_of_norms(own, norm_of(inverse(x, False), p), norm_of(x, None) if p == "nuc" else own)


@fuse
def _count_above(values: Array, tolerance: Array, is_relative: bool) -> Array:
    return (values > (tolerance * values[..., :1, :] if is_relative else tolerance)).sum(_MATRIX)


def matrix_rank(A: Array, tol: Array = None, hermitian: bool = False, *, rtol: Array = None) -> Array:
    """Count each matrix's singular values that exceed `tol`, or else `rtol` times the largest.

    Either may be an array, with a number for each member. `rtol` defaults to ``max(m, n) * eps``.

    Examples
    --------
    >>> matrix_rank([[[1, 2], [2, 4]], [[1, 2], [2, 5]]])
    array([1, 2])
    """
    name = "linalg.matrix_rank"
    if tol is not None and rtol is not None:
        raise ValueError(f"{name}: `tol` and `rtol` can't be both set.")
    tolerance = rtol if tol is None else tol
    if isinstance(tolerance, numbers.Real | None):
        A = as_array(name, "A", A)
    else:
        A, tolerance = as_arrays(name, A=A, tol=tolerance)
        tolerance = tolerance[..., None, None]
    if A.ndim < 2:
        return _count_above(vector_norm(A, ord=0)[..., None, None], 0, False)
    values = svd(A, compute_uv=False, hermitian=hermitian)
    if tolerance is None:
        tolerance = max(A.shape[-2:]) * float(np.finfo(dtype_of(name, values)).eps)
    return _count_above(values[..., None], tolerance, tol is None)
