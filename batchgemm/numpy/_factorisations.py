"""Factorisations, determinants and eigenproblems."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import linalg
from ..core.arguments import Arguments, choice
from ..core.dtypes import Array
from ..core.signature import Checks, Signature
from ..core.warning import warn_caller
from ..linalg._faults import indefinite, unconverged
from ..linalg._lu import SlogdetResult
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.matrices import MatrixBatch
from ._arrays import like, moved_axis
from ._signatures import ONLY_NAN, SVD_CHECKS, checked, of_lower_triangle, routine, signature_of, with_body

_IS_LOWER = {"L": True, "U": False, "l": True, "u": False}
_QR_MODES = {name: name for name in ("reduced", "complete", "r", "raw")}
_OLD_QR_MODES = "full", "f", "economic", "e"
_EIGH_CHECKS = Checks(False, False, unconverged, numpy_message="Eigenvalues did not converge")
_EIG_CHECKS = _EIGH_CHECKS._replace(finite=True)
_DET_CHECKS = ONLY_NAN._replace(keeps_singular=True)


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@routine("cholesky", "a")
def _cholesky(given: Arguments, upper: bool) -> Signature:
    ours = signature_of(linalg.cholesky, checked(given, square=True), lower=not upper)

    def body(chunk: Chunk, **operands: MatrixBatch) -> None:
        assert ours.body is not None
        chunk.checks_finite = True  # A member with NaN then gets a negative code, and does not count as indefinite.
        ours.body(chunk, **operands)

    # That NaN may lie in the other triangle, so the factor stays as the arithmetic leaves it.
    message = "Matrix is not positive definite"
    checks = Checks(False, False, indefinite, spreads_nan=True, invalidates=True, numpy_message=message)
    return with_body(given, ours._replace(checks=checks), body)


def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    """Compute the lower Cholesky factor from the lower triangle, or with `upper` the upper one from the upper.

    Examples
    --------
    >>> cholesky([[4.0, 2.0], [2.0, 5.0]])
    array([[2., 0.],
           [1., 2.]])
    """
    return like(a, _cholesky(a, bool(upper)))


@routine("det", "a")
def _det(given: Arguments) -> Signature:
    given = checked(given, square=True)
    ours = signature_of(linalg.det, given)
    return ours._replace(results=(ours.results[0]._replace(dtype=given.working_type()),), checks=_DET_CHECKS)


def det(a: Array) -> Array:
    """Compute each matrix's determinant, in its own type."""
    return _det(a)


@routine("slogdet", "a")
def _slogdet(given: Arguments) -> Signature:
    return signature_of(linalg.slogdet, checked(given, square=True))._replace(checks=_DET_CHECKS)


def slogdet(a: Array) -> SlogdetResult:
    """Compute each determinant's `sign`, and `logabsdet`, the logarithm of its modulus."""
    result: SlogdetResult = _slogdet(a)
    return result


@routine("qr", "a")
def _qr(given: Arguments, mode: str) -> Signature:
    own_mode = {"complete": "full", "raw": "raw"}.get(mode, "economic")
    ours = signature_of(linalg.qr, checked(given), mode=own_mode)._replace(checks=ONLY_NAN)
    return ours._replace(results=ours.results[1:] if mode == "r" else ours.results, assemble=None)


def qr(a: Array, mode: str = "reduced") -> Any:
    """Compute ``a = Q @ R`` for each member, with LAPACK's signs.

    Parameters
    ----------
    a : (..., m, n) array
    mode : {"reduced", "complete", "r", "raw"}
        With ``k = min(m, n)``: `Q` is m x k and `R` is k x n; `Q` is m x m and `R` is m x n; R alone, k x n; or the
        transposed reflectors and their factors, ``(h, tau)``.

    Examples
    --------
    >>> qr([[3.0], [4.0]]).R
    array([[-5.]])
    """
    if mode in _OLD_QR_MODES:
        warn_caller(f'linalg.qr: mode="{mode}" is deprecated. Use "reduced" or "raw".', DeprecationWarning)
        return qr(a) if mode.startswith("f") else like(a, _qr(a, "raw")[0])
    result = _qr(a, choice("linalg.qr", "mode", mode, _QR_MODES))
    if mode == "raw":
        return like(a, moved_axis("linalg.qr", result[0], -1, -2)), result[1]
    return like(a, result) if mode == "r" else QRResult(like(a, result[0]), like(a, result[1]))


@routine("eig", "a")
def _eig(given: Arguments) -> Signature:
    ours = signature_of(linalg.eig, checked(given, square=True))
    return ours._replace(results=tuple(each._replace(narrows=False) for each in ours.results), checks=_EIG_CHECKS)


def eig(a: Array) -> EigResult:
    """Compute each matrix's `eigenvalues` and right `eigenvectors`. As in NumPy 2.5, both are always complex."""
    values, vectors = _eig(a)
    return EigResult(values, like(a, vectors))


@routine("eigvals", "a")
def _eigvals(given: Arguments) -> Signature:
    return signature_of(linalg.eigvals, checked(given, square=True))._replace(checks=_EIG_CHECKS)


def eigvals(a: Array) -> Array:
    """Compute the eigenvalues of `eig` alone.

    Examples
    --------
    >>> eigvals([[2.0, 1.0], [0.0, 3.0]])
    array([2.+0.j, 3.+0.j])
    """
    return _eigvals(a)


@routine("eigh", "a")
def _eigh(given: Arguments, lower: bool) -> Signature:
    return signature_of(linalg.eigh, checked(given, square=True), lower=lower)._replace(checks=_EIGH_CHECKS)


def eigh(a: Array, UPLO: str = "L") -> EighResult:
    """Compute each Hermitian matrix's rising `eigenvalues` and its `eigenvectors`, from the triangle `UPLO`.

    Examples
    --------
    >>> eigh([[2.0, 9.0], [1.0, 2.0]]).eigenvalues.round(12)
    array([1., 3.])
    """
    values, vectors = _eigh(a, choice("linalg.eigh", "UPLO", UPLO, _IS_LOWER))
    return EighResult(values, like(a, vectors))


@routine("eigvalsh", "a")
def _eigvalsh(given: Arguments, lower: bool) -> Signature:
    return signature_of(linalg.eigvalsh, checked(given, square=True), lower=lower)._replace(checks=_EIGH_CHECKS)


def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    """Compute the eigenvalues of `eigh` alone."""
    return _eigvalsh(a, choice("linalg.eigvalsh", "UPLO", UPLO, _IS_LOWER))


@routine("svd", "a")
def _svd(given: Arguments, full_matrices: bool, hermitian: bool) -> Signature:
    ours = signature_of(linalg.svd, checked(given, square=hermitian), full_matrices=full_matrices)
    ours = ours._replace(checks=SVD_CHECKS)
    return of_lower_triangle(given, ours) if hermitian else ours


@routine("svdvals", "a")
def singular_values(given: Arguments, hermitian: bool, raises: bool) -> Signature:
    ours = signature_of(linalg.svdvals, checked(given, square=hermitian))
    ours = ours._replace(checks=SVD_CHECKS if raises else ONLY_NAN)
    return of_lower_triangle(given, ours) if hermitian else ours


def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """Compute `U`, `S` and `Vh` for each member, or without `compute_uv` the falling values alone.

    With `hermitian`, only the lower triangle is used.

    Examples
    --------
    >>> svd([[0.0, 2.0], [-3.0, 0.0]]).S
    array([3., 2.])
    """
    if not compute_uv:
        return singular_values(a, bool(hermitian), True)
    u, values, vh = _svd(a, bool(full_matrices), bool(hermitian))
    return SVDResult(like(a, u), values, like(a, vh))


def svdvals(x: Array, /) -> Array:
    """Compute the singular values of `svd` alone."""
    return svd(x, compute_uv=False)
