"""Linear systems with a matrix in band storage."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.arguments import Arguments
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import INDEX, Array
from ..core.signature import Checks, Fault, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import bands
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ._faults import indefinite, singular


def _singular(code: int) -> Fault:
    return singular(code)._replace(operand="ab")


def _indefinite(code: int) -> Fault:
    return indefinite(code)._replace(operand="ab")


def _band_system(
    given: Arguments, below: int, above: int, checks: Checks, *, overwrite_b: bool, is_definite: bool
) -> Signature:
    dtype, (_, n) = given.working_type("ab", "b"), given.matrix("ab")
    cols = given.right_hand_sides("b", "ab", n)

    def body(chunk: Chunk, ab: MatrixBatch, b: MatrixBatch, x: MatrixBatch, u: MatrixBatch | None = None) -> None:
        if u:
            ab = bands.in_common_band(chunk, ab, u, below=below, above=above)
        bands.solve_stored(chunk, ab, b, x, below=below, above=above, is_definite=is_definite)

    inputs = [Input("ab", 2, dtype), Input("b", 1 + len(cols), dtype)]
    solution = Result("x", (n, *cols), dtype, replaces="b", overwrites=overwrite_b)
    if "u" not in given.inputs:
        return chunked_signature(given, inputs, [solution], body, checks)
    return chunked_signature(given, [*inputs, Input("u", 0, INDEX)], [solution], body, checks)._replace(body=None)


def _solve_banded(
    given: Arguments, diagonals: int, below: int, above: int, overwrite_b: bool, check_finite: bool, return_info: bool
) -> Signature:
    """`below` and `above` are the most of any member."""
    if (rows := given.matrix("ab")[0]) != diagonals:
        raise ValueError(
            f"solve_banded: ab has shape {given.shape('ab')}, with {rows} diagonals, but l + u + 1 is {diagonals}"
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
_SOLVE_OWN_BANDS = Routine("solve_banded", ("ab", "b"), _solve_banded, auxiliary=("u",))
_SOLVEH_BANDED = Routine("solveh_banded", ("ab", "b"), _solveh_banded)


def _read_band(l_and_u: Sequence[Array]) -> tuple[tuple[int, int, int], list[object] | None]:
    """The number of diagonals, and the most below and above. Arrays also give each member's number above."""
    try:
        below, above = l_and_u
        if type(below) is type(above) is int and min(below, above) >= 0:
            return (below + above + 1, below, above), None
        below, above = np.broadcast_arrays(below, above)
    except (TypeError, ValueError):
        raise ValueError(f"solve_banded: l_and_u must be a pair of integers or of arrays, not {l_and_u!r}") from None
    if not {below.dtype.kind, above.dtype.kind} <= set("iu"):
        raise TypeError(f"solve_banded: l_and_u must hold integers, not {l_and_u!r}")
    below, above = below.astype("int64"), above.astype("int64")
    if (below < 0).any() or (above < 0).any() or len(counts := np.unique(below + above + 1)) != 1:
        raise ValueError(f"solve_banded: l and u must not be negative, and must have one sum, but are {l_and_u!r}")
    # A list joins the operands on their device.
    return (int(counts[0]), int(below.max()), int(above.max())), above.tolist() if above.ndim else None


@batched("ab", "b")
def solve_banded(
    l_and_u: Sequence[Array],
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
    l_and_u : pair of int, or of host arrays of them
        How many diagonals lie below the main one, and how many above. Arrays broadcast against the batch.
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
    band, own_above = _read_band(l_and_u)
    options = *band, bool(overwrite_b), bool(check_finite), bool(return_info)
    if own_above is None:
        return Call(_SOLVE_BANDED, (ab, b, out), options, device)
    return Call(_SOLVE_OWN_BANDS, (ab, b, own_above, out), options, device)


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
