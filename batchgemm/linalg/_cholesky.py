"""Cholesky factors, and solves with them."""

from __future__ import annotations

import numpy as np

from batchgemm_kernels.abi.lapack_params import CHOLESKY, Task

from ..core.arguments import Arguments
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array
from ..core.signature import Checks, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import systems
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ._faults import indefinite


def _cholesky(given: Arguments, lower: bool, overwrite_a: bool, check_finite: bool, return_info: bool) -> Signature:
    dtype, n = given.working_type(), given.square("a", takes_numbers=True)

    def body(chunk: Chunk, a: MatrixBatch, c: MatrixBatch) -> None:
        a, c = a.transposed_if(not lower), c.transposed_if(not lower)  # U is the transpose of the L of a^T
        if n:
            systems.factor_cholesky(chunk, a, c, code=-1)

    factor = Result("c", (n, n), dtype, replaces="a", overwrites=overwrite_a)
    checks = Checks(check_finite, return_info, indefinite)
    return chunked_signature(given, [Input("a", 2, dtype)], [factor], body, checks)


def _cho_factor(given: Arguments, lower: bool, overwrite_a: bool, check_finite: bool, return_info: bool) -> Signature:
    is_lower = np.broadcast_to(lower, given.shape("a")[:-2])
    signature = _cholesky(given, lower, overwrite_a, check_finite, return_info)
    return signature._replace(assemble=lambda factor: (factor, is_lower.view() if is_lower.ndim else is_lower[()]))


def _cho_solve(given: Arguments, lower: bool, overwrite_b: bool, check_finite: bool, return_info: bool) -> Signature:
    dtype, n = given.working_type(), given.square("c")
    cols = given.right_hand_sides("b", "c", n)
    task = Task(CHOLESKY, above=0, conjugates=not lower and dtype.kind == "c", info_a=-1, info_b=-2)

    def body(chunk: Chunk, c: MatrixBatch, b: MatrixBatch, x: MatrixBatch) -> None:
        systems.solve(chunk, task, c.transposed_if(not lower), b, x)

    inputs = [Input("c", 2, dtype), Input("b", 1 + len(cols), dtype)]
    solution = Result("x", (n, *cols), dtype, replaces="b", overwrites=overwrite_b)
    return chunked_signature(given, inputs, [solution], body, Checks(check_finite, return_info))


_CHOLESKY = Routine("cholesky", ("a",), _cholesky)
_CHO_FACTOR = Routine("cho_factor", ("a",), _cho_factor)
_CHO_SOLVE = Routine("cho_solve", ("c", "b"), _cho_solve)


@batched("a")
def cholesky(
    a: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute the Cholesky factor of each Hermitian positive definite matrix.

    Parameters
    ----------
    a : (..., n, n) array
    lower : bool
        Which triangle of `a` is used, and which factor is returned: ``a = U^H U`` by default, or ``a = L L^H``.
    overwrite_a, check_finite, out, return_info, device
        See `batchgemm.linalg`. A member's code is the order of its first leading minor that is not positive.

    Returns
    -------
    (..., n, n) array
        With zeros in the other triangle.

    Examples
    --------
    >>> cholesky([[4.0, 2.0], [2.0, 5.0]])
    array([[2., 1.],
           [0., 2.]])
    """
    return Call(_CHOLESKY, (a, out), (bool(lower), bool(overwrite_a), bool(check_finite), bool(return_info)), device)


@batched("a")
def cho_factor(
    a: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute the Cholesky factors for `cho_solve`. The arguments are `cholesky`'s.

    Returns
    -------
    c : (..., n, n) array
    lower : (...) NumPy array of bool
        The argument, for each member. It stays on the host.
    """
    return Call(_CHO_FACTOR, (a, out), (bool(lower), bool(overwrite_a), bool(check_finite), bool(return_info)), device)


def _is_lower(flags: Array) -> bool:
    if type(flags) is bool:
        return flags
    flags = np.asarray(flags)
    if flags.size and not any(flags.strides):  # as cho_factor's are, which would take long to scan
        return bool(flags.flat[0])
    if flags.any() and not flags.all():
        raise ValueError("cho_solve: lower must be the same for every member")
    return bool(flags.any())


@batched("c_and_lower", "b")
def cho_solve(
    c_and_lower: tuple[Array, Array],
    b: Array,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Solve ``a @ x = b`` from `cho_factor`'s result.

    Parameters
    ----------
    c_and_lower : tuple
        The factors, and whether they are lower ones. All members must agree in that.
    b : (n,) or (..., n, k) array
    overwrite_b, check_finite, out, return_info, device
        See `batchgemm.linalg`.

    Examples
    --------
    >>> cho_solve(cho_factor([[4.0, 2.0], [2.0, 5.0]]), [6.0, 7.0])
    array([1., 1.])
    """
    c, lower = c_and_lower
    options = _is_lower(lower), bool(overwrite_b), bool(check_finite), bool(return_info)
    return Call(_CHO_SOLVE, (c, b, out), options, device)
