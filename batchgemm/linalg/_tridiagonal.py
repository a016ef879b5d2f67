"""Eigenproblems of symmetric tridiagonal matrices."""

from __future__ import annotations

import numbers
from collections.abc import Sequence

import numpy as np

from ..arrays import read_arrays
from ..call.cache import read_operands
from ..call.placement import has_lazy_input
from ..core.arguments import Arguments, choice, read_outs
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array, DType
from ..core.signature import Checks, Fault, Input, Result, Routine, Signature
from ..interop.dispatch import batched, dispatch
from ..planning.lapack import tridiagonal_spectra
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ._faults import unconverged

_SELECTIONS = {key: name for index, name in enumerate(("all", "value", "index")) for key in (name[0], name, index)}
# Those that SciPy takes, by whether there is a selection and whether there are vectors.
_DRIVERS = {
    (False, False): dict.fromkeys(("auto", "stemr", "stebz", "stev", "stevd", "sterf")),
    (False, True): dict.fromkeys(("auto", "stemr", "stebz", "stev", "stevd")),
    (True, False): dict.fromkeys(("auto", "stemr", "stebz")),
    (True, True): dict.fromkeys(("auto", "stemr", "stebz")),
}


def _unconverged(code: int) -> Fault:
    return unconverged(code)._replace(operand="d")


def _diagonals(given: Arguments) -> tuple[DType, int, list[Input]]:
    """The type and the order. An empty `e`, which may be a list, has no say in the type."""
    for name, layout in given.inputs.items():
        if not layout.shape:
            raise ValueError(f"{given.routine}: {name} is a number, not a vector or a stack of them")
        if layout.dtype.kind == "c":
            raise TypeError(f"{given.routine}: {name} is {layout.dtype}, but must be real")
    n, links = given.shape("d")[-1], given.shape("e")[-1]
    if links != max(n - 1, 0):
        raise ValueError(f"{given.routine}: d has {n} elements and e has {links}, but d must have one more")
    dtype = given.working_type() if links else given.working_type("d")
    return dtype, n, [Input("d", 1, dtype), Input("e", 1, dtype)]


def _eigh_tridiagonal(
    given: Arguments, subset: range | None, tolerance: float, only_values: bool, check_finite: bool, return_info: bool
) -> Signature:
    dtype, n, inputs = _diagonals(given)
    indices = range(n) if subset is None else subset
    if indices.stop > n:
        raise _bad_indices(given.routine, indices.start, indices.stop - 1, n)

    def body(chunk: Chunk, d: MatrixBatch, e: MatrixBatch, w: MatrixBatch, v: MatrixBatch | None = None) -> None:
        tridiagonal_spectra.eigh(chunk, d, e, w, v, first_index=indices.start, tolerance=tolerance)

    results = [Result("w", (len(indices),), dtype)]
    if not only_values:
        results.append(Result("v", (n, len(indices)), dtype))
    signature = chunked_signature(given, inputs, results, body, Checks(check_finite, return_info, _unconverged))
    return signature if tridiagonal_spectra.can_be_fused(n, tolerance) else signature._replace(body=None)


def _counts(given: Arguments, ends: tuple[float, float], check_finite: bool) -> Signature:
    """How many values are at most each end of the range that `select="v"` takes."""
    dtype, n, inputs = _diagonals(given)
    if any(len(layout.shape) > 1 for layout in given.inputs.values()):
        raise _ragged(given.routine)

    def body(chunk: Chunk, d: MatrixBatch, e: MatrixBatch, counts: MatrixBatch) -> None:
        if n:
            tridiagonal_spectra.count_up_to(chunk, d, e, counts, ends)
        else:
            chunk.set_zero(counts)

    counts = Result("counts", (2,), dtype, is_hidden=True)
    return chunked_signature(given, inputs, [counts], body, Checks(check_finite, False))._replace(
        needs_whole_batch='select="v" takes neither Dask arrays nor device=. '
        "The size of its result depends on the data."
    )


_EIGH_TRIDIAGONAL = Routine("eigh_tridiagonal", ("d", "e"), _eigh_tridiagonal)
_EIGVALSH_TRIDIAGONAL = Routine("eigvalsh_tridiagonal", ("d", "e"), _eigh_tridiagonal)
_COUNTS = Routine('eigh_tridiagonal with select="v"', ("d", "e"), _counts)


def _bad_indices(routine: str, low: int, high: int, n: int | str) -> ValueError:
    return ValueError(f"{routine}: select_range is ({low}, {high}), but must satisfy 0 <= low <= high < {n}")


def _ragged(routine: str) -> ValueError:
    return ValueError(
        f'{routine}: select="v" finds a number of values that depends on the data, '
        "so it takes one matrix, and no return_info"
    )


def _indices_between(call: Call, ends: tuple[float, float], check_finite: bool) -> range:
    """It counts the values on the device, and waits for that."""
    d, e, *outs = call.arrays
    if not has_lazy_input(call):  # an array-like is converted once, for both calls
        d, e, *_ = (operand and operand.array for operand in read_operands(call))
        call.arrays = d, e, *outs
    counted = dispatch(Call(_COUNTS, (d, e), (ends, check_finite), call.device))
    counts = read_arrays(call.routine.name, {"counts": counted})["counts"]
    call.options_follow_values = True
    return range(*np.nan_to_num(counts.library.download(counts.array)).astype(int).tolist())


def _with_options(
    call: Call,
    select: str | int,
    select_range: Sequence[float] | None,
    tol: float,
    driver: str,
    *,
    only_values: bool,
    check_finite: bool,
    return_info: bool,
) -> Call:
    routine = call.routine.name
    selection = choice(routine, "select", select.lower() if isinstance(select, str) else select, _SELECTIONS)
    if not isinstance(driver, str):
        raise TypeError(f"{routine}: lapack_driver must be a string, not {driver!r}")
    choice(routine, "lapack_driver", driver, _DRIVERS[selection != "all", not only_values])
    tolerance = 0.0
    if driver == "stebz" or (driver == "auto" and selection != "all"):
        if not isinstance(tol, numbers.Real):
            raise TypeError(f"{routine}: tol must be a real number, not {type(tol).__name__}")
        tolerance = float(tol) if float(tol) > 0 else 0.0
    subset = None
    if selection != "all":
        ends = np.asarray(select_range)
        if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not ends[0] <= ends[1]:
            raise ValueError(f"{routine}: select_range must be two real numbers in rising order, not {select_range!r}")
        low, high = ends.tolist()
        if selection == "value":
            if return_info:
                raise _ragged(routine)
            subset = _indices_between(call, (float(low), float(high)), check_finite)
        elif ends.dtype.kind == "f":
            raise ValueError(f'{routine}: with select="i", select_range must hold integers, not {select_range!r}')
        elif low < 0:
            raise _bad_indices(routine, low, high, "n")
        else:
            subset = range(low, high + 1)
    call.options = subset, tolerance, only_values, check_finite, return_info
    return call


@batched("d", "e")
def eigh_tridiagonal(
    d: Array,
    e: Array,
    eigvals_only: bool = False,
    select: str | int = "a",
    select_range: Sequence[float] | None = None,
    check_finite: bool = True,
    tol: float = 0.0,
    lapack_driver: str = "auto",
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Solve the eigenproblem of each real symmetric tridiagonal matrix.

    Parameters
    ----------
    d : (..., n) array
        The diagonal.
    e : (..., n - 1) array
        The off-diagonal.
    eigvals_only : bool
    select : {"a", "v", "i"}
        All values, those in ``(low, high]``, or those whose index, from 0, is from low to high. "v" takes one matrix,
        not a batch.
    select_range : pair of numbers, optional
        ``(low, high)``.
    tol : float
        If it is positive, the values are found by bisection to this absolute width. It counts only with a selection,
        or with the driver "stebz". The default is about the epsilon times the matrix's norm.
    lapack_driver : {"auto", "stemr", "stebz", "stev", "stevd", "sterf"}
        The sizes choose the method. As in SciPy, a selection needs one of the first three, and "sterf" has no vectors.
    check_finite, out, return_info, device
        See `batchgemm.linalg`.

    Returns
    -------
    w : (..., k) array
        In rising order.
    v : (..., n, k) array
        Its columns are the vectors. Their signs are arbitrary.

    Examples
    --------
    >>> eigh_tridiagonal([2.0, 2.0], [1.0])[0].round(12)
    array([1., 3.])
    """
    outs = (out,) if eigvals_only else read_outs("eigh_tridiagonal", out, 2)
    call = Call(_EIGH_TRIDIAGONAL, (d, e, *outs), (), device)
    flags = {"only_values": bool(eigvals_only), "check_finite": bool(check_finite), "return_info": bool(return_info)}
    return _with_options(call, select, select_range, tol, lapack_driver, **flags)


@batched("d", "e")
def eigvalsh_tridiagonal(
    d: Array,
    e: Array,
    select: str | int = "a",
    select_range: Sequence[float] | None = None,
    check_finite: bool = True,
    tol: float = 0.0,
    lapack_driver: str = "auto",
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute the values of `eigh_tridiagonal` alone, in memory that follows n.

    Examples
    --------
    >>> eigvalsh_tridiagonal([2.0, 2.0, 2.0], [1.0, 1.0], select="i", select_range=(1, 1)).round(12)
    array([2.])
    """
    call = Call(_EIGVALSH_TRIDIAGONAL, (d, e, out), (), device)
    flags = {"only_values": True, "check_finite": bool(check_finite), "return_info": bool(return_info)}
    return _with_options(call, select, select_range, tol, lapack_driver, **flags)
