"""The square root, the logarithm and the real powers of a matrix."""

from __future__ import annotations

import math
import numbers
from functools import partial

import numpy as np

from batchgemm_kernels.abi.schur_methods import LOGARITHM, POWER, ROOT, UNCONVERGED

from ..core.arguments import Arguments
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array, complex_type
from ..core.signature import Checks, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ..planning.lapack.schur_methods import function_of
from ..planning.lapack.whole_powers import whole_power
from ._faults import on_schur_form, singular

_NO_RESULT = {
    ROOT: "without a principal square root that is finite",
    LOGARITHM: "without a logarithm that is finite",
    POWER: "without such a power that is finite",
}


def _function(given: Arguments, return_info: bool, *, method: int, power: float = 0) -> Signature:
    """As in SciPy, only `sqrtm` lets a member that is not finite pass."""
    dtype, n = given.working_type(widens_integers=True), given.square("A", takes_numbers=method == ROOT)

    def body(chunk: Chunk, A: MatrixBatch, x: MatrixBatch) -> None:
        function_of(chunk, method, A, x, power)

    result = Result("x", (n, n), complex_type(dtype), narrows=dtype.kind != "c")
    fault = partial(on_schur_form, "A", "singular", _NO_RESULT[method])
    checks = Checks(method != ROOT, return_info, fault, keeps_singular=True, max_failure=UNCONVERGED)
    return chunked_signature(given, [Input("A", 2, dtype)], [result], body, checks)


def _power(given: Arguments, power: float, return_info: bool) -> Signature:
    if power != int(power):
        return _function(given, return_info, method=POWER, power=power)
    dtype, n = given.working_type(widens_integers=True), given.square("A")

    def body(chunk: Chunk, A: MatrixBatch, x: MatrixBatch) -> None:
        whole_power(chunk, A, x, int(power))

    checks = Checks(False, return_info, partial(singular, operand="A") if power < 0 else None)
    return chunked_signature(given, [Input("A", 2, dtype)], [Result("x", (n, n), dtype)], body, checks)


_SQRTM = Routine("sqrtm", ("A",), partial(_function, method=ROOT))
_LOGM = Routine("logm", ("A",), partial(_function, method=LOGARITHM))
_POWER = Routine("fractional_matrix_power", ("A",), _power)


@batched("A")
def sqrtm(A: Array, *, out: Array = None, return_info: bool = False, device: str | Device | None = None) -> Call:
    """Compute each matrix's principal square root.

    Parameters
    ----------
    A : (..., n, n) array
        A member that is not finite gives NaN.
    out, return_info, device
        See `batchgemm.linalg`. A member's code is 1 if its Schur form does not converge, which raises. It is 2 if the
        member is singular, and 3, with NaN, if its root does not exist or overflows. Those two only warn.

    Returns
    -------
    (..., n, n) array
        It is real if `A` is, and no member has a negative eigenvalue. With `out`, `return_info`, Dask arrays or in a
        fused function it is always complex, and a real root has imaginary parts of exactly zero.

    Examples
    --------
    >>> sqrtm([[4.0, 5.0], [0.0, 9.0]])
    array([[2., 1.],
           [0., 3.]])
    """
    return Call(_SQRTM, (A, out), (bool(return_info),), device)


@batched("A")
def logm(A: Array, *, out: Array = None, return_info: bool = False, device: str | Device | None = None) -> Call:
    """Compute each matrix's principal logarithm.

    Parameters
    ----------
    A : (..., n, n) array
        As in SciPy, an eigenvalue of exactly zero counts as 1e-20, with a warning.
    out, return_info, device
        See `batchgemm.linalg`. The codes are those of `sqrtm`.

    Returns
    -------
    (..., n, n) array
        Real or complex, as in `sqrtm`.

    Examples
    --------
    >>> logm([[1.0, 2.0], [0.0, 1.0]])
    array([[0., 2.],
           [0., 0.]])
    """
    return Call(_LOGM, (A, out), (bool(return_info),), device)


def _read_power(t: object) -> float:
    if isinstance(t, np.ndarray | np.generic) and t.size == 1:
        t = t.item()
    if not isinstance(t, numbers.Real):
        raise TypeError(f"fractional_matrix_power: t must be one real number, not {type(t).__name__}")
    if not math.isfinite(t):
        raise ValueError(f"fractional_matrix_power: t must be finite, not {t}")
    return int(t) if isinstance(t, numbers.Integral) else float(t)


@batched("A")
def fractional_matrix_power(
    A: Array, t: float, *, out: Array = None, return_info: bool = False, device: str | Device | None = None
) -> Call:
    """Compute the principal power ``A^t`` of each matrix.

    Parameters
    ----------
    A : (..., n, n) array
    t : float
        A whole number takes products alone, and a negative one `inv` before them, with its codes.
    out, return_info, device
        See `batchgemm.linalg`. For any other `t`, the codes are 1 and 3 of `sqrtm`. A singular member has no negative
        powers, and none at all if its eigenvalue zero is defective.

    Returns
    -------
    (..., n, n) array
        In the type of `A` for a whole `t`. Otherwise it is real or complex, as in `sqrtm`.

    Examples
    --------
    >>> fractional_matrix_power([[1.0, 2.0], [0.0, 1.0]], -1.5)
    array([[ 1., -3.],
           [ 0.,  1.]])
    """
    return Call(_POWER, (A, out), (_read_power(t), bool(return_info)), device)
