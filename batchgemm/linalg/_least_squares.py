"""Least squares and the pseudo-inverse, through the SVD."""

from __future__ import annotations

import numbers

import numpy as np

from batchgemm_kernels.abi.lapack_params import SQUARES, Task

from ..core.arguments import Arguments, choice
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array, DType, real_type
from ..core.signature import Checks, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import kernels, orthogonal
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ._faults import unconverged

# In epsilons. Rounding leaves less than this of a dependent column, however long, beside the largest singular value.
_LSTSQ_CUTOFF = 32
_MAX_PINV_CUTOFF = 1024  # SciPy's grows with the length, until it clears every value of a tall 32-bit matrix
RANK = Result("rank", (), np.dtype("int64"))
_IS_GELSY = {None: False, "gelsd": False, "gelss": False, "gelsy": True}


def _inverse_factors(
    chunk: Chunk, a: MatrixBatch, cutoff: tuple[float, float], rank: MatrixBatch | None, s: MatrixBatch | None = None
) -> tuple[MatrixBatch, MatrixBatch]:
    """u and vh, such that the pseudo-inverse is vh^H u^H."""
    k = min(a.rows, a.cols)
    if chunk.can_factor_once(a):
        once = chunk.once()
        own_rank, own_s = (
            each and once.temporary(name, each.rows, 1, each.dtype) for name, each in (("rank", rank), ("s", s))
        )
        u, vh = _inverse_factors(once, a.first, cutoff, own_rank, own_s)
        chunk.adopt_codes(once)
        for target, source in (rank, own_rank), (s, own_s):
            if target and source:
                chunk.convert(target, source.repeated(chunk.members))
        return u.repeated(chunk.members), vh.repeated(chunk.members)
    u, vh = chunk.temporary("u", a.rows, k, a.dtype), chunk.temporary("vh", k, a.cols, a.dtype)
    if k:
        orthogonal.svd(chunk, a, u=u, values=s, vh=vh, cutoff=cutoff, rank=rank)
    elif rank:
        chunk.convert(rank, None)
    return u, vh


def read_tolerance(routine: str, name: str, value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{routine}: {name} must be a real number, not {type(value).__name__}")
    return float(value)


def _pinv(
    given: Arguments, atol: float | None, rtol: float | None, return_rank: bool, check_finite: bool, return_info: bool
) -> Signature:
    dtype, (m, n) = given.working_type(), given.matrix("a")
    absolute = 0.0 if atol is None else atol
    relative = min(max(m, n), _MAX_PINV_CUTOFF) * float(np.finfo(dtype).eps) if rtol is None else rtol
    if not (absolute >= 0 and relative >= 0):
        raise ValueError(f"pinv: atol and rtol must not be negative, but are {absolute} and {relative}")

    def body(chunk: Chunk, a: MatrixBatch, x: MatrixBatch, rank: MatrixBatch | None = None) -> None:
        u, vh = _inverse_factors(chunk, a, (absolute, relative), rank)
        chunk.gemm(x, vh.t, u.t, conjugate_a=True, conjugate_b=True)

    inverse = Result("x", (n, m), dtype)
    results = [inverse, RANK] if return_rank else [inverse]
    checks = Checks(check_finite, return_info, unconverged)
    return chunked_signature(given, [Input("a", 2, dtype)], results, body, checks)


def lstsq_cutoff(cond: float | None, dtype: DType) -> float:
    eps = float(np.finfo(dtype).eps)
    return _LSTSQ_CUTOFF * eps if cond is None else eps if cond < 0 else cond


def _lstsq(
    given: Arguments, cond: float | None, is_gelsy: bool, overwrite_b: bool, check_finite: bool, return_info: bool
) -> Signature:
    dtype, (m, n) = given.working_type(), given.matrix("a")
    cols, k = given.right_hand_sides("b", "a", m), min(m, n)
    has_residues = m > n and not is_gelsy
    relative = lstsq_cutoff(cond, dtype)

    def body(
        chunk: Chunk,
        a: MatrixBatch,
        b: MatrixBatch,
        x: MatrixBatch,
        residues: MatrixBatch,
        rank: MatrixBatch,
        s: MatrixBatch | None = None,
    ) -> None:
        u, vh = _inverse_factors(chunk, a, (0, relative), rank, s)
        chunk.check(b, -2)
        projected = chunk.temporary("projected", k, b.cols, dtype)
        chunk.gemm(projected, u.t, b, conjugate_a=True)
        chunk.gemm(x, vh.t, projected, conjugate_a=True)
        if has_residues and b.cols:
            residuals = chunk.temporary("residuals", m, b.cols, dtype)
            chunk.gemm(residuals, a, x, alpha=-1, beta=1, c=b)
            chunk.set_zero(residues)  # as in SciPy, they are complex if `a` is
            chunk.kernel(
                kernels.NORM,
                Task(norm=SQUARES),
                params={"min_rank": n, "order": chunk.real_bits("ord", 2, dtype)},
                a=residuals.t,
                x=residues._replace(dtype=real_type(dtype)),
                summary=rank,
            )

    results = [
        Result("x", (n, *cols), dtype, replaces="b" if m == n else "", overwrites=overwrite_b and m == n),
        Result("residues", cols if has_residues else (0,), dtype),
        RANK,
    ]
    if not is_gelsy:
        results.append(Result("s", (k,), real_type(dtype)))
    inputs = [Input("a", 2, dtype), Input("b", 1 + len(cols), dtype)]
    checks = Checks(check_finite, return_info, unconverged)
    assemble = (lambda x, residues, rank: (x, residues, rank, None)) if is_gelsy else None
    return chunked_signature(given, inputs, results, body, checks, assemble=assemble)


_PINV = Routine("pinv", ("a",), _pinv)
_LSTSQ = Routine("lstsq", ("a", "b"), _lstsq)


@batched("a")
def pinv(
    a: Array,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute each matrix's Moore-Penrose pseudo-inverse.

    Parameters
    ----------
    a : (..., m, n) array
    atol, rtol : float, optional
        A singular value of at most ``atol + rtol * s[0]`` counts as zero. They default to 0 and
        ``min(max(m, n), 1024) * eps``.
    return_rank : bool
        Also return each member's rank, as int64.
    check_finite, out, return_info, device
        See `batchgemm.linalg`.
    """
    atol, rtol = read_tolerance("pinv", "atol", atol), read_tolerance("pinv", "rtol", rtol)
    return Call(_PINV, (a, out), (atol, rtol, bool(return_rank), bool(check_finite), bool(return_info)), device)


@batched("a", "b")
def lstsq(
    a: Array,
    b: Array,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Find, for each member, the shortest `x` that minimises the 2-norm of ``b - a @ x``.

    Parameters
    ----------
    a : (..., m, n) array
    b : (m,) or (..., m, k) array
    cond : float, optional
        A singular value of at most ``cond * s[0]`` counts as zero. The default, ``32 * eps``, finds a repeated
        column, which SciPy's ``eps`` often misses. A negative value means ``eps``.
    lapack_driver : {None, "gelsd", "gelss", "gelsy"}
        All give the method of gelss. As in SciPy, "gelsy" returns no residues, and None for `s`.
    overwrite_a, overwrite_b, check_finite, out, return_info, device
        See `batchgemm.linalg`. `out` is for `x`, which may take the place of `b` if `a` is square.

    Returns
    -------
    x : (..., n) or (..., n, k) array
    residues : (...) or (..., k) array
        The squared norms of the residuals, or NaN where the rank is below n. It has no elements unless ``m > n``.
    rank : (...) int64 array
    s : (..., min(m, n)) real array

    Examples
    --------
    >>> lstsq([[1.0], [1.0]], [1.0, 3.0])[0].round(12)
    array([2.])
    """
    is_gelsy = choice("lstsq", "lapack_driver", lapack_driver, _IS_GELSY)
    options = read_tolerance("lstsq", "cond", cond), is_gelsy, bool(overwrite_b), bool(check_finite), bool(return_info)
    return Call(_LSTSQ, (a, b, out), options, device)
