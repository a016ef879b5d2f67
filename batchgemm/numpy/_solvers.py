"""Linear systems, inverses and least squares."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterable
from threading import get_ident
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.linalg import LinAlgError

from batchgemm_kernels.abi.lapack_params import LU, Task

from .. import linalg
from ..arrays import framework_of, is_lazy, library_of
from ..core.arguments import Arguments
from ..core.dtypes import INDEX, Array, DType, Shape, real_type
from ..core.signature import Checks, Signature
from ..fusion.einsum import transpose
from ..fusion.function import fuse
from ..interop.dispatch import tracers
from ..linalg._faults import singular
from ..planning.lapack import systems
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.matrices import MatrixBatch
from ..tracing.arrays import Traced, lift
from ._arrays import as_array, as_arrays, converted, like
from ._factorisations import svd
from ._signatures import (
    ONLY_NAN,
    SVD_CHECKS,
    check_matrices,
    check_right_hand_sides,
    checked,
    floating_type,
    of_lower_triangle,
    routine,
    signature_of,
    with_body,
)

_SINGULAR = Checks(False, False, singular, numpy_message="Singular matrix")
_PINV_CUTOFF = 1e-15
_NO_VALUE = np._NoValue  # type: ignore[attr-defined]  # NumPy tells an `rtol` of None from none at all.


def _eliminate(chunk: Chunk, a: MatrixBatch, x: MatrixBatch, b: MatrixBatch | None = None) -> None:
    """`b` is not checked, so a NaN there stays in its column."""
    chunk.checks_finite = True  # A member with NaN then gets a negative code, and does not count as singular.
    systems.solve(chunk, Task(LU, factors=True, info_a=-1), a, b, x)


@routine("solve", "a", "b")
def _solve(given: Arguments) -> Signature:
    given = checked(given, square=True)
    check_right_hand_sides(given, ValueError, "Their rows must be equally many.")
    return with_body(given, signature_of(linalg.solve, given)._replace(checks=_SINGULAR), _eliminate)


def _solve_with_shared_matrix(a: Any, b: Any) -> Array:
    """The tracer factors the matrix once for all members. It knows only `batchgemm.linalg.solve`."""
    check_matrices("linalg.solve", "a", a.shape, square=True)
    dtype = np.result_type(*(floating_type(operand.dtype, b.record.has_float64) for operand in (a, b)))
    operands = a.astype(dtype), b.astype(dtype)
    return tracers[get_ident()](linalg.solve, operands, {"check_finite": False}, estimates_condition=False)


def solve(a: Array, b: Array) -> Array:
    """Solve ``a @ x = b`` for each member. Only a `b` of one axis is a vector, and a stack of them is ``b[..., None]``.

    Examples
    --------
    >>> solve([[2.0, 0.0], [0.0, 4.0]], [2.0, 8.0])
    array([1., 2.])
    """
    if isinstance(b, Traced) and b.sources and not (a := lift(b.record, a)).sources:
        return _solve_with_shared_matrix(a, b)
    return like(b, _solve(a, b))


@routine("inv", "a")
def inverse(given: Arguments, raises: bool) -> Signature:
    ours = signature_of(linalg.inv, checked(given, square=True))
    return with_body(given, ours._replace(checks=_SINGULAR if raises else ONLY_NAN), _eliminate)


def inv(a: Array) -> Array:
    """Compute each matrix's inverse."""
    return like(a, inverse(a, True))


def tensorsolve(a: Array, b: Array, axes: Iterable[int] | None = None) -> Array:
    """Solve ``tensordot(a, x, x.ndim) = b``. The `axes` of `a` are first moved to its end."""
    a, b = as_arrays("linalg.tensorsolve", a=a, b=b)
    if axes is not None:
        last = normalize_axis_tuple(tuple(axes), a.ndim, "axes")
        a = transpose(a, [*(axis for axis in range(a.ndim) if axis not in last), *last])
    shape = tuple(a.shape[b.ndim :])
    if math.prod(a.shape) != (n := math.prod(shape)) ** 2 or math.prod(b.shape) != n:
        raise LinAlgError(
            f"linalg.tensorsolve: a has shape {tuple(a.shape)} and b has shape {tuple(b.shape)}, "
            "but prod(a.shape[b.ndim:]), prod(a.shape[:b.ndim]) and b.size must be equal."
        )
    return solve(a.reshape((n, n)), b.reshape((n,))).reshape(shape)


def tensorinv(a: Array, ind: int = 2) -> Array:
    """Compute the inverse of `a` under ``tensordot(inverse, a, ind)``."""
    a = as_array("linalg.tensorinv", "a", a)
    if operator.index(ind) <= 0:
        raise ValueError(f"linalg.tensorinv: ind must be positive, not {ind}")
    rows, cols = tuple(a.shape[:ind]), tuple(a.shape[ind:])
    return inv(a.reshape((math.prod(rows), math.prod(cols)))).reshape(cols + rows)


def _resolves_numpys_cutoffs(dtype: DType) -> bool:
    """NumPy works in 64 bits for any type. In 32 bits its default cutoffs would take rounding errors for rank."""
    return real_type(dtype).itemsize == 8


@routine("pinv", "a")
def _pinv(given: Arguments, cutoff: Any, hermitian: bool) -> Signature:
    given = checked(given, square=hermitian)
    if cutoff is None:
        cutoff = max(given.matrix("a")) * float(np.finfo(given.working_type()).eps)
    elif cutoff is _NO_VALUE:
        cutoff = _PINV_CUTOFF if _resolves_numpys_cutoffs(given.working_type()) else None
    else:
        cutoff = max(cutoff, 0)
    ours = signature_of(linalg.pinv, given, rtol=cutoff)._replace(checks=SVD_CHECKS)
    return of_lower_triangle(given, ours) if hermitian else ours


@fuse
def _inverse_of_factors(u: Array, values: Array, vh: Array, cutoff: Array) -> Array:
    inverses = np.where(values > cutoff * values[..., :1, :], 1 / values, 0)
    return vh.mT.conj() @ (inverses * u.mT.conj())


def pinv(a: Array, rcond: Array = None, hermitian: bool = False, *, rtol: Array = _NO_VALUE) -> Array:
    """Compute each matrix's Moore-Penrose pseudo-inverse.

    Parameters
    ----------
    a : (..., m, n) array
    rcond, rtol : float or (...) array, optional
        Give one of them. A singular value of at most this times the largest counts as zero. The default is 1e-15, and
        in 32 bits that of `batchgemm.linalg.pinv`. An `rtol` of None means ``max(m, n) * eps``.
    hermitian : bool
        Use only the lower triangle.
    """
    if rcond is not None and rtol is not _NO_VALUE:
        raise ValueError("linalg.pinv: `rtol` and `rcond` can't be both set. They name the same cutoff.")
    cutoff = rtol if rcond is None else rcond
    if cutoff is None or cutoff is _NO_VALUE or isinstance(cutoff, numbers.Real):
        return like(a, _pinv(a, cutoff, bool(hermitian)))
    matrices, cutoff = as_arrays("linalg.pinv", a=a, rcond=cutoff)
    u, values, vh = svd(matrices, full_matrices=False, hermitian=hermitian)
    return like(a, _inverse_of_factors(u, values[..., None], vh, cutoff[..., None, None]))


def numpys_lstsq_cutoff(cutoff: float | None, shape: Shape, dtype: DType) -> float | None:
    if cutoff is None:
        return max(shape) * float(np.finfo("d").eps) if _resolves_numpys_cutoffs(dtype) else None
    return float(np.finfo(dtype).epsneg) if cutoff <= 0 or cutoff >= 1 else cutoff  # as in LAPACK


@routine("lstsq", "a", "b")
def _lstsq(given: Arguments, cutoff: float | None) -> Signature:
    given = checked(given)
    check_right_hand_sides(given, LinAlgError, "Incompatible dimensions.")
    cutoff = numpys_lstsq_cutoff(cutoff, given.matrix("a"), given.working_type())
    # A NaN in `b` raises nothing, and the products keep it in its column.
    checks = SVD_CHECKS._replace(invalidates=True, numpy_message="SVD did not converge in Linear Least Squares")
    return signature_of(linalg.lstsq, given, cond=cutoff)._replace(checks=checks)


def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """Find the shortest `x` that minimises the 2-norm of ``b - a @ x``. Unlike NumPy's, it also takes stacks.

    Parameters
    ----------
    a : (..., m, n) array
    b : (m,) or (..., m, k) array
    rcond : float, optional
        A singular value of at most this times the largest counts as zero. The default is ``max(m, n) * eps``, and in
        32 bits that of `batchgemm.linalg.lstsq`. A value outside (0, 1) means ``eps / 2``.

    Returns
    -------
    x : (..., n) or (..., n, k) array
    residuals : (..., 1) or (..., k) real array
        The squared norms. It has no elements unless ``m > n`` and the rank is n. A stack, a Dask array and a trace
        have NaN where the rank is lower.
    rank : (...) int32 array
    s : (..., min(m, n)) real array
    """
    if not isinstance(rcond, numbers.Real | None):
        raise TypeError(f"linalg.lstsq: rcond must be a real number, not {type(rcond).__name__}")
    x, residuals, rank, values = _lstsq(a, b, rcond)
    if residuals.ndim == rank.ndim:
        residuals = residuals[..., None]
    is_known = not (rank.ndim or is_lazy(rank) or isinstance(rank, Traced))
    is_known = is_known and not (framework_of(rank) and library_of(rank).is_traced(rank))
    if is_known and residuals.shape[0] and int(rank) < x.shape[0]:
        residuals = residuals[:0]
    return like(b, x), like(b, residuals.real), converted(rank, INDEX), values
