"""Eigenvalues and eigenvectors of general matrices."""

from __future__ import annotations

import numpy as np

from ..core.arguments import Arguments, read_outs
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array
from ..core.signature import Checks, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import nonsymmetric
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ._faults import unconverged


def _set_ones(chunk: Chunk, column: MatrixBatch) -> None:
    """The column is the diagonal of an identity matrix whose columns all lie in one place."""
    chunk.set_identity(column._replace(cols=column.rows, col_stride=0, below=0, above=0))


def _eig(
    given: Arguments, left: bool, right: bool, is_homogeneous: bool, check_finite: bool, return_info: bool
) -> Signature:
    dtype, n = given.working_type(), given.square("a")
    result_type = np.result_type(dtype, np.complex64)
    results = [Result("w", (2, n) if is_homogeneous else (n,), result_type)]
    for name, is_wanted in ("vl", left), ("vr", right):
        if is_wanted:
            results.append(Result(name, (n, n), result_type, narrows=dtype.kind == "f"))

    def body(
        chunk: Chunk, a: MatrixBatch, w: MatrixBatch, vl: MatrixBatch | None = None, vr: MatrixBatch | None = None
    ) -> None:
        nonsymmetric.eig(chunk, a, w.block(slice(0, 1)).t if is_homogeneous else w, vl, vr)
        if is_homogeneous:
            _set_ones(chunk, w.block(slice(1, 2)).t)

    checks = Checks(check_finite, return_info, unconverged)
    return chunked_signature(given, [Input("a", 2, dtype)], results, body, checks)


_EIG = Routine("eig", ("a",), _eig)
_EIGVALS = Routine("eigvals", ("a",), _eig)


def _refuse_a_pair(routine: str, b: Array) -> None:
    if b is not None:
        raise NotImplementedError(
            f"{routine}: b is not supported. For a Hermitian a and a positive definite b, use eigh(a, b). "
            f"For a b that is well conditioned, use {routine}(solve(b, a))."
        )


@batched("a")
def eig(
    a: Array,
    b: Array = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute the eigenvalues and eigenvectors of each member, after balancing it.

    Parameters
    ----------
    a : (..., n, n) array
    b : None
        A pair of matrices raises `NotImplementedError`.
    left, right : bool
        Whether to return the vectors with ``a^H @ vl = vl * conj(w)``, and those with ``a @ vr = vr * w``.
    homogeneous_eigvals : bool
        Whether `w` has a second row, of ones.
    overwrite_a, overwrite_b, check_finite, out, return_info, device
        See `batchgemm.linalg`. No result takes the place of `a`.

    Returns
    -------
    w : (..., n) or (..., 2, n) complex array
        In no particular order. A real member's pairs are adjacent exact conjugates, with the upper one first.
    vl, vr : (..., n, n) array
        Each column has norm 1, and its largest element is real. They are real if `a` and all eigenvalues of the batch
        are, except with `out` or `return_info`, on Dask, or in a fused function.

    Examples
    --------
    >>> eig([[0.0, -2.0], [2.0, 0.0]])[0]
    array([0.+2.j, 0.-2.j])
    """
    _refuse_a_pair("eig", b)
    outs = read_outs("eig", out, 1 + bool(left) + bool(right)) if left or right else (out,)
    options = bool(left), bool(right), bool(homogeneous_eigvals), bool(check_finite), bool(return_info)
    return Call(_EIG, (a, *outs), options, device)


@batched("a")
def eigvals(
    a: Array,
    b: Array = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute the eigenvalues of `eig` alone."""
    _refuse_a_pair("eigvals", b)
    options = False, False, bool(homogeneous_eigvals), bool(check_finite), bool(return_info)
    return Call(_EIGVALS, (a, out), options, device)
