"""The Schur form and the Hessenberg form."""

from __future__ import annotations

import numpy as np

from batchgemm_kernels.abi.lapack_params import (
    INSEPARABLE,
    INSIDE_CIRCLE,
    LEFT_HALF,
    LEFT_ITS_REGION,
    OUTSIDE_CIRCLE,
    RIGHT_HALF,
)

from ..core.arguments import Arguments, choice, read_outs
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array
from ..core.signature import Checks, Fault, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import nonsymmetric
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ._faults import unconverged

_IS_COMPLEX = {"real": False, "complex": True, "r": False, "c": True}
_REGIONS = {None: None, "lhp": LEFT_HALF, "rhp": RIGHT_HALF, "iuc": INSIDE_CIRCLE, "ouc": OUTSIDE_CIRCLE}
_SORTING_FAULTS = {
    INSEPARABLE: Fault("a", "impossible to sort", ", as two of its eigenvalues are too close to swap"),
    LEFT_ITS_REGION: Fault("a", "impossible to sort", ", as rounding moves an eigenvalue across the region's edge"),
}


def _fault(code: int) -> Fault:
    return _SORTING_FAULTS.get(code) or unconverged(code)


def _schur(
    given: Arguments, is_complex: bool, region: int | None, overwrite_a: bool, check_finite: bool, return_info: bool
) -> Signature:
    dtype, n = given.working_type(at_least="F" if is_complex else "", widens_integers=True), given.square("a")
    results = [Result("T", (n, n), dtype, replaces="a", overwrites=overwrite_a), Result("Z", (n, n), dtype)]
    if region is not None:
        results.append(Result("sdim", (), np.dtype("int64")))

    def body(chunk: Chunk, a: MatrixBatch, T: MatrixBatch, Z: MatrixBatch, sdim: MatrixBatch | None = None) -> None:
        nonsymmetric.schur(chunk, a, T, Z)
        if sdim and region is not None:
            nonsymmetric.reorder(chunk, T, Z, sdim, region)

    checks = Checks(check_finite, return_info, _fault)
    return chunked_signature(given, [Input("a", 2, dtype)], results, body, checks)


def _hessenberg(given: Arguments, calc_q: bool, overwrite_a: bool, check_finite: bool, return_info: bool) -> Signature:
    dtype, n = given.working_type(), given.square("a")
    results = [Result("H", (n, n), dtype, replaces="a", overwrites=overwrite_a)]
    if calc_q:
        results.append(Result("Q", (n, n), dtype))

    def body(chunk: Chunk, a: MatrixBatch, H: MatrixBatch, Q: MatrixBatch | None = None) -> None:
        nonsymmetric.hessenberg(chunk, a, H, Q)

    return chunked_signature(given, [Input("a", 2, dtype)], results, body, Checks(check_finite, return_info))


_SCHUR = Routine("schur", ("a",), _schur)
_HESSENBERG = Routine("hessenberg", ("a",), _hessenberg)


@batched("a")
def schur(
    a: Array,
    output: str = "real",
    lwork: int | None = None,
    overwrite_a: bool = False,
    sort: str | None = None,
    check_finite: bool = True,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute ``a = Z @ T @ Z^H`` for each member, with a unitary Z and an upper triangular T.

    Parameters
    ----------
    a : (..., n, n) array
    output : {"real", "complex"}
        With "real", a real `a` has real results. T then has a 2 x 2 block on its diagonal for each pair of conjugate
        eigenvalues. The block's diagonal elements are equal, and the other two differ in sign.
    lwork : int, optional
        It has no effect.
    sort : {"lhp", "rhp", "iuc", "ouc"}, optional
        The eigenvalues that come first: those with ``x.real < 0``, ``x.real >= 0``, ``abs(x) <= 1`` or ``abs(x) > 1``.
    overwrite_a, check_finite, out, return_info, device
        See `batchgemm.linalg`. T may take the place of `a`.

    Returns
    -------
    T, Z : (..., n, n) array
    sdim : (...) int64 array
        With `sort`, how many eigenvalues lie in that region.

    Examples
    --------
    >>> schur([[1.0, 0.0], [3.0, 2.0]])[0]
    array([[2., 3.],
           [0., 1.]])
    """
    if callable(sort):
        raise NotImplementedError(
            'schur: sort cannot be a function, since a kernel chooses the eigenvalues. Use "lhp", "rhp", "iuc" or '
            '"ouc". For another half-plane or disc, shift and scale a first.'
        )
    is_complex, region = choice("schur", "output", output, _IS_COMPLEX), choice("schur", "sort", sort, _REGIONS)
    options = is_complex, region, bool(overwrite_a), bool(check_finite), bool(return_info)
    return Call(_SCHUR, (a, *read_outs("schur", out, 2 if sort is None else 3)), options, device)


@batched("a")
def hessenberg(
    a: Array,
    calc_q: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute ``a = Q @ H @ Q^H`` for each member, with a unitary Q and an H that is zero below its first subdiagonal.

    Parameters
    ----------
    a : (..., n, n) array
    calc_q : bool
        Whether to return ``(H, Q)``, or else H alone.
    overwrite_a, check_finite, out, return_info, device
        See `batchgemm.linalg`. H may take the place of `a`.

    Examples
    --------
    >>> hessenberg([[1.0, 0.0, 0.0], [3.0, 1.0, 0.0], [4.0, 0.0, 1.0]])[:, 0]
    array([ 1., -5.,  0.])
    """
    outs = read_outs("hessenberg", out, 2) if calc_q else (out,)
    options = bool(calc_q), bool(overwrite_a), bool(check_finite), bool(return_info)
    return Call(_HESSENBERG, (a, *outs), options, device)
