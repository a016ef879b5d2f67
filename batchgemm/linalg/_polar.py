"""The polar decomposition and the Hermitian pseudo-inverse, which are products of spectral factors."""

from __future__ import annotations

import numpy as np

from batchgemm_kernels.abi.lapack_params import HERMITIAN, Task

from ..core.arguments import Arguments, choice, read_outs
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array, real_type
from ..core.launch import Param
from ..core.signature import Checks, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import orthogonal
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.kernels import LapackKernel
from ..planning.lapack.matrices import MatrixBatch
from ._faults import unconverged
from ._least_squares import RANK, read_tolerance

_IS_LEFT = {"right": False, "left": True}
_FROM_LOWER = Task(above=0, mirror=HERMITIAN)
_DIVIDE_VECTORS = LapackKernel("division by eigenvalues", "pseudo_inverse:divide_vectors_kernel")


def _polar(given: Arguments, is_left: bool, return_info: bool) -> Signature:
    dtype, (m, n) = given.working_type(), given.matrix("a")
    k, side = min(m, n), m if is_left else n

    def body(chunk: Chunk, a: MatrixBatch, u: MatrixBatch, p: MatrixBatch) -> None:
        if not k:
            chunk.set_zero(p)
            return
        left, right = chunk.temporary("left vectors", m, k, dtype), chunk.temporary("right vectors", k, n, dtype)
        orthogonal.svd(chunk, a, u=left, vh=right)
        chunk.gemm(u, left, right)
        product = chunk.temporary("positive factor", side, side, dtype)
        if is_left:
            chunk.gemm(product, a, u.t, conjugate_b=True)
        else:
            chunk.gemm(product, u.t, a, conjugate_a=True)
        chunk.copy(p, product, _FROM_LOWER)

    results = [Result("u", (m, n), dtype), Result("p", (side, side), dtype)]
    return chunked_signature(given, [Input("a", 2, dtype)], results, body, Checks(True, return_info, unconverged))


def _pinvh(
    given: Arguments,
    atol: float | None,
    rtol: float | None,
    lower: bool,
    return_rank: bool,
    check_finite: bool,
    return_info: bool,
) -> Signature:
    dtype, n = given.working_type(), given.square("a")
    absolute, relative = atol or 0.0, n * float(np.finfo(dtype).eps) if rtol is None else rtol
    if not (absolute >= 0 and relative >= 0):
        raise ValueError(f"pinvh: atol and rtol must not be negative, but are {absolute} and {relative}")

    def body(chunk: Chunk, a: MatrixBatch, x: MatrixBatch, rank: MatrixBatch | None = None) -> None:
        if not n:
            if rank:
                chunk.convert(rank, None)
            return
        values = chunk.temporary("eigenvalues", n, 1, real_type(dtype))
        vectors, divided = (chunk.temporary(name, n, n, dtype) for name in ("eigenvectors", "divided eigenvectors"))
        orthogonal.eigh(chunk, a, values, vectors, lower=lower, first_index=0, code=-1)
        cutoffs: dict[str, int | Param] = {
            "absolute_cutoff": chunk.real_bits("atol", absolute, dtype),
            "relative_cutoff": chunk.real_bits("rtol", relative, dtype),
        }
        if chunk.is_large(vectors):
            reciprocals = chunk.temporary("reciprocals", 1, n, values.dtype)
            chunk.kernel(_DIVIDE_VECTORS, Task(), params=cutoffs, values=values, x=reciprocals, summary=rank)
            chunk.pass_over(vectors, divided, column_factors=reciprocals)
        else:
            chunk.kernel(_DIVIDE_VECTORS, Task(), params=cutoffs, a=vectors, values=values, x=divided, summary=rank)
        chunk.gemm(x, divided, vectors.t, conjugate_b=True)

    inverse = Result("x", (n, n), dtype)
    results = [inverse, RANK] if return_rank else [inverse]
    checks = Checks(check_finite, return_info, unconverged)
    return chunked_signature(given, [Input("a", 2, dtype)], results, body, checks)


_POLAR = Routine("polar", ("a",), _polar)
_PINVH = Routine("pinvh", ("a",), _pinvh)


@batched("a")
def polar(
    a: Array, side: str = "right", *, out: Array = None, return_info: bool = False, device: str | Device | None = None
) -> Call:
    """Compute ``a = u @ p`` for each member, or ``a = p @ u``, from its SVD.

    Parameters
    ----------
    a : (..., m, n) array
        It is always checked to be finite.
    side : {"right", "left"}
        Where `p` stands.
    out, return_info, device
        See `batchgemm.linalg`.

    Returns
    -------
    u : (..., m, n) array
        Its columns are orthonormal, or its rows if they are fewer. It is the nearest such matrix to `a`.
    p : (..., n, n) or (..., m, m) array
        Hermitian and positive semidefinite.

    Examples
    --------
    >>> polar([[0.0, -3.0], [2.0, 0.0]])[1].round(12) + 0
    array([[2., 0.],
           [0., 3.]])
    """
    options = choice("polar", "side", side, _IS_LEFT), bool(return_info)
    return Call(_POLAR, (a, *read_outs("polar", out, 2)), options, device)


@batched("a")
def pinvh(
    a: Array,
    atol: float | None = None,
    rtol: float | None = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute the Moore-Penrose pseudo-inverse of each Hermitian matrix, from its eigenvectors.

    Parameters
    ----------
    a : (..., n, n) array
    atol, rtol : float, optional
        An eigenvalue whose size is at most ``atol + rtol * abs(w).max()`` counts as zero. They default to 0 and
        ``n * eps``.
    lower : bool
        Which triangle is used.
    return_rank : bool
        Also return each member's rank, as int64.
    check_finite, out, return_info, device
        See `batchgemm.linalg`.

    Examples
    --------
    >>> pinvh([[1.0, 1.0], [1.0, 1.0]]).round(12)
    array([[0.25, 0.25],
           [0.25, 0.25]])
    """
    cutoffs = read_tolerance("pinvh", "atol", atol), read_tolerance("pinvh", "rtol", rtol)
    options = *cutoffs, bool(lower), bool(return_rank), bool(check_finite), bool(return_info)
    return Call(_PINVH, (a, out), options, device)
