"""LU factors, solves with them, and determinants."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from batchgemm_kernels.abi.lapack_params import LU, Task

from ..call.errors import STRAY_PIVOTS
from ..core.arguments import Arguments, choice, read_outs
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import INDEX, Array, real_type
from ..core.signature import Checks, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import kernels, methods, systems
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ._faults import singular

_FACTOR = Task(LU, factors=True, info_a=-1)
_OPS = {0: "N", 1: "T", 2: "C"}


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _lu_factor(given: Arguments, overwrite_a: bool, check_finite: bool, return_info: bool) -> Signature:
    dtype, (m, n) = given.working_type(), given.matrix("a")

    def body(chunk: Chunk, a: MatrixBatch, lu: MatrixBatch, piv: MatrixBatch) -> None:
        if not methods.fits_elimination(chunk, dtype, m, n):
            systems.factor_lu(chunk, a, lu, piv)
        elif m and n:
            systems.fused(chunk, _FACTOR, a, y=lu, pivots=piv, reports=True)

    results = [Result("lu", (m, n), dtype, replaces="a", overwrites=overwrite_a), Result("piv", (min(m, n),), INDEX)]
    checks = Checks(check_finite, return_info, singular, keeps_singular=True)
    return chunked_signature(given, [Input("a", 2, dtype)], results, body, checks)


def _lu(
    given: Arguments, permute_l: bool, p_indices: bool, overwrite_a: bool, check_finite: bool, return_info: bool
) -> Signature:
    dtype, (m, n) = given.working_type(), given.matrix("a")
    k = min(m, n)

    def body(chunk: Chunk, a: MatrixBatch, L: MatrixBatch, U: MatrixBatch, P: MatrixBatch | None = None) -> None:
        if not k:
            return
        pivots = chunk.temporary("pivots", k, 1, INDEX)
        if methods.fits_elimination(chunk, dtype, m, n):
            lower, upper = L.triangle(lower=True, unit=True), U.triangle(lower=False)
            systems.fused(chunk, _FACTOR, a, y=lower, z=upper, pivots=pivots, reports=True)
        else:
            systems.factor_lu(chunk, a, both := chunk.temporary("factor", m, n, dtype), pivots)
            chunk.copy(L, both, Task(above=0, unit=True))
            chunk.copy(U, both, Task(below=0))
        if P and p_indices:
            chunk.kernel(kernels.SWAP, Task(undoes_swaps=True, starts_from_identity=True), x=P, pivots=pivots)
        else:
            chunk.set_identity(P)
            chunk.swap_rows(P or L, pivots, undoes=True)

    results = [Result("L", (m, k), dtype), Result("U", (k, n), dtype, replaces="a", overwrites=overwrite_a)]
    if not permute_l:
        order = m if k else 0
        results.insert(0, Result("P", (order,), INDEX) if p_indices else Result("P", (order, order), real_type(dtype)))
    checks = Checks(check_finite, return_info, keeps_singular=True)
    return chunked_signature(given, [Input("a", 2, dtype)], results, body, checks)


def _lu_solve(given: Arguments, op: str, overwrite_b: bool, check_finite: bool, return_info: bool) -> Signature:
    dtype, n = given.working_type("lu", "b"), given.square("lu")
    pivot_type, pivot_shape = given.inputs["piv"].dtype, given.shape("piv")
    if pivot_type.kind not in "iu" and 0 not in pivot_shape:  # NumPy's [] is of floats
        raise TypeError(f"lu_solve: piv must hold integers, not {pivot_type}")
    if (pivot_shape[-1:] or (1,)) != (n,):
        raise ValueError(f"lu_solve: lu has shape {given.shape('lu')}, but piv has shape {pivot_shape}")
    # A cast to 32 bits could wrap a pivot into range, so the check gets the high halves too.
    wanted = np.dtype("int64") if pivot_type.itemsize > INDEX.itemsize else INDEX
    cols = given.right_hand_sides("b", "lu", n)
    task = Task(LU, adjoint=op != "N", conjugates=op == "T" and dtype.kind == "c", info_a=-1, info_b=-2)

    def body(chunk: Chunk, lu: MatrixBatch, piv: MatrixBatch, b: MatrixBatch, x: MatrixBatch) -> None:
        halves = piv._replace(dtype=INDEX, cols=wanted.itemsize // INDEX.itemsize, col_stride=INDEX.itemsize)
        chunk.kernel(kernels.CHECK, Task(info_b=STRAY_PIVOTS), reports=True, a=lu.block(slice(0)), pivots=halves)
        systems.solve(chunk, task, lu, b, x, pivots=halves.block(cols=slice(1)))

    inputs = [Input("lu", 2, dtype), Input("piv", 1, wanted), Input("b", 1 + len(cols), dtype)]
    solution = Result("x", (n, *cols), dtype, replaces="b", overwrites=overwrite_b)
    return chunked_signature(given, inputs, [solution], body, Checks(check_finite, return_info, singular))


def _determinant(chunk: Chunk, a: MatrixBatch, det: MatrixBatch, logabsdet: MatrixBatch | None = None) -> None:
    """With `logabsdet`, `det` gets only the sign."""
    n = a.rows
    pivots = chunk.temporary("pivots", n, 1, INDEX)
    if methods.fits_elimination(chunk, a.dtype, n, n):
        diagonal = chunk.temporary("diagonal", n, 1, a.dtype)
        if n:
            systems.fused(chunk, _FACTOR, a, values=diagonal, pivots=pivots, reports=True)
    else:
        systems.factor_lu(chunk, a, factor := chunk.temporary("factor", n, n, a.dtype), pivots)
        diagonal = factor.diagonal()
    chunk.kernel(kernels.DETERMINANT, Task(), a=diagonal, pivots=pivots, x=det, y=logabsdet)


def _det(given: Arguments, check_finite: bool, return_info: bool) -> Signature:
    dtype = given.working_type()
    given.square("a")
    result = Result("det", (), np.result_type(dtype, "d" if given.has_float64 else "f"))
    checks = Checks(check_finite, return_info, keeps_singular=True)
    return chunked_signature(given, [Input("a", 2, dtype)], [result], _determinant, checks)


def _slogdet(given: Arguments, return_info: bool) -> Signature:
    dtype = given.working_type(widens_integers=True)
    given.square("a")
    results = [Result("det", (), dtype), Result("logabsdet", (), real_type(dtype))]
    checks = Checks(finite=False, return_info=return_info, keeps_singular=True)
    return chunked_signature(given, [Input("a", 2, dtype)], results, _determinant, checks, assemble=SlogdetResult)


_LU_FACTOR = Routine("lu_factor", ("a",), _lu_factor)
_LU = Routine("lu", ("a",), _lu)
_LU_SOLVE = Routine("lu_solve", ("lu", "piv", "b"), _lu_solve)
_DET = Routine("det", ("a",), _det)
_SLOGDET = Routine("slogdet", ("a",), _slogdet)


@batched("a")
def lu_factor(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    out: tuple[Array, Array] | None = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute the LU factors with partial pivoting, for `lu_solve`. It warns of a member that is exactly singular.

    Parameters
    ----------
    a : (..., m, n) array
    overwrite_a, check_finite, out, return_info, device
        See `batchgemm.linalg`. `out` is a pair. A member's code is the place of U's first zero pivot, from 1.

    Returns
    -------
    lu : (..., m, n) array
        U, and below it L without its unit diagonal.
    piv : (..., min(m, n)) int32 array
        Row `i` was exchanged with row ``piv[i]``, counting from 0.

    Examples
    --------
    >>> lu_factor([[1.0, 2.0], [2.0, 2.0]])[1]
    array([1, 1], dtype=int32)
    """
    options = bool(overwrite_a), bool(check_finite), bool(return_info)
    return Call(_LU_FACTOR, (a, *read_outs("lu_factor", out, 2)), options, device)


@batched("a")
def lu(
    a: Array,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
    *,
    out: tuple[Array, ...] | None = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute ``a = P @ L @ U`` with partial pivoting.

    Parameters
    ----------
    a : (..., m, n) array
    permute_l : bool
        Return ``P @ L`` and `U`.
    p_indices : bool
        Return `P` as int32 indices, so that ``a = L[P] @ U`` for each member.
    overwrite_a, check_finite, out, return_info, device
        See `batchgemm.linalg`. `out` is a tuple like the result. U may take the place of `a`.

    Returns
    -------
    P : (..., m, m) real array
    L : (..., m, min(m, n)) array
    U : (..., min(m, n), n) array
    """
    options = bool(permute_l), bool(p_indices), bool(overwrite_a), bool(check_finite), bool(return_info)
    return Call(_LU, (a, *read_outs("lu", out, 2 if permute_l else 3)), options, device)


@batched("lu_and_piv", "b")
def lu_solve(
    lu_and_piv: tuple[Array, Array],
    b: Array,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Solve ``a @ x = b`` from `lu_factor`'s result.

    Parameters
    ----------
    lu_and_piv : tuple
    b : (n,) or (..., n, k) array
    trans : {0, 1, 2}
        Solve with `a`, its transpose, or its conjugate transpose.
    overwrite_b, check_finite, out, return_info, device
        See `batchgemm.linalg`. A member whose pivots are out of range has the code -3.

    Examples
    --------
    >>> lu_solve(lu_factor([[1.0, 2.0], [2.0, 2.0]]), [3.0, 4.0])
    array([1., 1.])
    """
    factors, pivots = lu_and_piv
    options = choice("lu_solve", "trans", trans, _OPS), bool(overwrite_b), bool(check_finite), bool(return_info)
    return Call(_LU_SOLVE, (factors, pivots, b, out), options, device)


@batched("a")
def det(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute each matrix's determinant, as float64 or complex128 if the device has those.

    Examples
    --------
    >>> float(det([[1, 2], [2, 2]]))
    -2.0
    """
    return Call(_DET, (a,), (bool(check_finite), bool(return_info)), device)


@batched("a")
def slogdet(a: Array, *, return_info: bool = False, device: str | Device | None = None) -> Call:
    """Compute the sign and the logarithm of the modulus of each determinant, as `numpy.linalg.slogdet` does.

    Examples
    --------
    >>> float(slogdet([[1, 2], [2, 2]]).sign)
    -1.0
    """
    return Call(_SLOGDET, (a,), (bool(return_info),), device)
