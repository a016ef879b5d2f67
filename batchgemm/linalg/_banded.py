"""Linear systems with a matrix in band storage."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from ..core.arguments import Arguments
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array
from ..core.signature import Checks, Fault, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import bands
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ._faults import indefinite, singular

__all__ = ["solve_banded", "solveh_banded"]


def _singular(code: int) -> Fault:
    return singular(code)._replace(operand="ab")


def _indefinite(code: int) -> Fault:
    return indefinite(code)._replace(operand="ab")


def _band_system(
    given: Arguments, below: int, above: int, checks: Checks, *, overwrite_b: bool, is_definite: bool
) -> Signature:
    dtype, (_, n) = given.working_type(), given.matrix("ab")
    cols = given.right_hand_sides("b", "ab", n)

    def body(chunk: Chunk, ab: MatrixBatch, b: MatrixBatch, x: MatrixBatch) -> None:
        bands.solve_stored(chunk, ab, b, x, below=below, above=above, is_definite=is_definite)

    inputs = [Input("ab", 2, dtype), Input("b", 1 + len(cols), dtype)]
    solution = Result("x", (n, *cols), dtype, replaces="b", overwrites=overwrite_b)
    return chunked_signature(given, inputs, [solution], body, checks)


def _solve_banded(
    given: Arguments, below: int, above: int, overwrite_b: bool, check_finite: bool, return_info: bool
) -> Signature:
    if (rows := given.matrix("ab")[0]) != below + above + 1:
        raise ValueError(
            f"solve_banded: ab has shape {given.shape('ab')}, with {rows} diagonals, "
            f"but l_and_u is ({below}, {above}), which makes {below + above + 1}"
        )
    checks = Checks(check_finite, return_info, _singular)
    return _band_system(given, below, above, checks, overwrite_b=overwrite_b, is_definite=False)


def _solveh_banded(
    given: Arguments, lower: bool, overwrite_b: bool, check_finite: bool, return_info: bool
) -> Signature:
    if (others := given.matrix("ab")[0] - 1) < 0:
        raise ValueError(f"solveh_banded: ab has shape {given.shape('ab')}, and so lacks the main diagonal")
    below, above = (others, 0) if lower else (0, others)
    checks = Checks(check_finite, return_info, _indefinite)
    return _band_system(given, below, above, checks, overwrite_b=overwrite_b, is_definite=True)


_SOLVE_BANDED = Routine("solve_banded", ("ab", "b"), _solve_banded)
_SOLVEH_BANDED = Routine("solveh_banded", ("ab", "b"), _solveh_banded)


def _read_diagonals(l_and_u: Sequence[int]) -> tuple[int, int]:
    try:
        below, above = map(operator.index, l_and_u)
    except (TypeError, ValueError) as error:
        raise type(error)(f"solve_banded: l_and_u must be two integers for all members, not {l_and_u!r}") from None
    if min(below, above) < 0:
        raise ValueError(f"solve_banded: l_and_u is ({below}, {above}), but neither may be negative")
    return below, above


@batched("ab", "b")
def solve_banded(
    l_and_u: Sequence[int],
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Solve ``a @ x = b`` for each band matrix, by LU with partial pivoting.

    Parameters
    ----------
    l_and_u : pair of int
        How many diagonals lie below the main one, and how many above. All members share them.
    ab : (..., l + u + 1, n) array
        The diagonals, with ``ab[..., u + i - j, j] == a[..., i, j]``. Its corners are not used.
    b : (n,) or (..., n, k) array
        A stack of vectors is ``b[..., None]``.
    overwrite_ab, overwrite_b, check_finite, out, return_info, device
        See `batchgemm.linalg`. A member's code is the place of its first zero pivot, from 1.

    Examples
    --------
    >>> solve_banded((1, 1), [[0.0, 1.0, 1.0], [0.0, 2.0, 2.0], [1.0, 1.0, 0.0]], [2.0, 8.0, 8.0])
    array([1., 2., 3.])
    """
    options = *_read_diagonals(l_and_u), bool(overwrite_b), bool(check_finite), bool(return_info)
    return Call(_SOLVE_BANDED, (ab, b, out), options, device)


@batched("ab", "b")
def solveh_banded(
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Solve ``a @ x = b`` for each Hermitian positive definite band matrix, by Cholesky's method.

    Parameters
    ----------
    ab : (..., u + 1, n) array
        The upper diagonals, with ``ab[..., u + i - j, j] == a[..., i, j]``.
    b : (n,) or (..., n, k) array
    lower : bool
        Whether `ab` has the lower diagonals instead, with ``ab[..., i - j, j] == a[..., i, j]``.
    overwrite_ab, overwrite_b, check_finite, out, return_info, device
        See `batchgemm.linalg`. A member's code is the order of its first leading minor that is not positive.

    Examples
    --------
    >>> solveh_banded([[0.0, 2.0], [4.0, 5.0]], [6.0, 7.0])
    array([1., 1.])
    """
    options = bool(lower), bool(overwrite_b), bool(check_finite), bool(return_info)
    return Call(_SOLVEH_BANDED, (ab, b, out), options, device)
