"""Linear systems and inverses."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from batchgemm_kernels.abi.lapack_params import CHOLESKY, HERMITIAN, LU, SYMMETRIC, Task

from ..core.arguments import Arguments, choice, read_op
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array, DType
from ..core.signature import Checks, Fault, Input, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.lapack import bands, systems
from ..planning.lapack.chunk import Chunk
from ..planning.lapack.chunking import chunked_signature
from ..planning.lapack.matrices import MatrixBatch
from ._faults import singular

_GENERAL = Task(LU, factors=True)
_STRUCTURES: dict[str | None, Task] = {
    None: _GENERAL,
    **dict.fromkeys(("general", "gen", "banded"), _GENERAL),
    "diagonal": _GENERAL._replace(below=0, above=0),
    "tridiagonal": _GENERAL._replace(below=1, above=1),
    "upper triangular": systems.triangular_task(lower=False),
    "lower triangular": systems.triangular_task(lower=True),
    **dict.fromkeys(("pos", "positive definite"), Task(CHOLESKY, factors=True, above=0, mirror=HERMITIAN)),
    **dict.fromkeys(("sym", "symmetric"), _GENERAL._replace(above=0, mirror=SYMMETRIC)),
    **dict.fromkeys(("her", "hermitian"), _GENERAL._replace(above=0, mirror=HERMITIAN)),
}
_BANDED = ("diagonal", "tridiagonal", "banded")
_NAMES = {name: name for name in _STRUCTURES}  # a name is a quicker key than its task


class _System(NamedTuple):
    task: Task
    transposes: bool  # whether the task is on the transpose of `a`
    checks: Checks


def _not_positive(code: int) -> Fault:
    return Fault("a", "singular or not positive definite", f", at leading minor {code}")


def _system(
    assume_a: str | None, dtype: DType, checks: Checks, *, lower: bool, transposed: bool, is_empty: bool
) -> _System:
    """The condition is estimated unless the call must not wait, or has nothing to solve."""
    task = _STRUCTURES[assume_a]._replace(info_a=-1)
    checks = checks._replace(fault=singular, estimates_condition=not (checks.return_info or is_empty))
    if not task.mirror:
        return _System(task._replace(below=task.above, above=task.below) if transposed else task, transposed, checks)
    task = task._replace(conjugates=task.mirror == HERMITIAN and dtype.kind == "c" and lower == transposed)
    if task.method == CHOLESKY:
        checks = checks._replace(fault=_not_positive)
        if checks.return_info:  # only the norm for the estimate needs the other triangle
            task = task._replace(mirror=0)
    return _System(task, not lower, checks)


def _planner(assume_a: str | None) -> Callable[..., None]:
    return bands.solve_dense if assume_a in _BANDED else systems.solve


def _solve(
    given: Arguments,
    assume_a: str | None,
    lower: bool,
    transposed: bool,
    overwrite_b: bool,
    check_finite: bool,
    return_info: bool,
) -> Signature:
    dtype, n = given.working_type(), given.square("a", takes_numbers=True)
    is_number = math.prod(given.shape("a")) == 1  # as in SciPy, it divides a b of any shape
    rows = (given.shape("b")[-2:] or (1,))[0] if is_number else n
    cols = given.right_hand_sides("b", "a", rows)
    is_empty = 0 in (rows, *cols)
    checks = Checks(check_finite, return_info)
    system = _system(assume_a, dtype, checks, lower=lower, transposed=transposed, is_empty=is_empty)
    task, solve = system.task._replace(info_b=-2), _planner(assume_a)

    def body(chunk: Chunk, a: MatrixBatch, b: MatrixBatch, x: MatrixBatch, rcond: MatrixBatch | None = None) -> None:
        if rows == n:
            solve(chunk, task, a.transposed_if(system.transposes), b, x, rcond=rcond)
            return
        dense = chunk.temporary("dense b", b.rows, b.cols, dtype)
        one_row = dense._replace(rows=1, cols=b.rows * b.cols)
        chunk.copy(dense, b)
        systems.solve(chunk, task, a, one_row, one_row, rcond=rcond)
        chunk.copy(x, dense)

    inputs = [Input("a", 2, dtype), Input("b", 1 + len(cols), dtype)]
    solution = Result("x", (rows, *cols), dtype, replaces="b", overwrites=overwrite_b)
    return chunked_signature(given, inputs, [solution], body, system.checks)


def _inv(
    given: Arguments, assume_a: str | None, lower: bool, overwrite_a: bool, check_finite: bool, return_info: bool
) -> Signature:
    dtype, n = given.working_type(), given.square("a")
    system = _system(assume_a, dtype, Checks(check_finite, return_info), lower=lower, transposed=False, is_empty=not n)

    def body(chunk: Chunk, a: MatrixBatch, x: MatrixBatch, rcond: MatrixBatch | None = None) -> None:
        _planner(assume_a)(chunk, system.task, a.transposed_if(system.transposes), None, x, rcond=rcond)

    inverse = Result("x", (n, n), dtype, replaces="a", overwrites=overwrite_a)
    return chunked_signature(given, [Input("a", 2, dtype)], [inverse], body, system.checks)


def _solve_triangular(
    given: Arguments, op: str, lower: bool, unit: bool, overwrite_b: bool, check_finite: bool, return_info: bool
) -> Signature:
    dtype, n = given.working_type(), given.square("a")
    cols = given.right_hand_sides("b", "a", n)
    task = systems.triangular_task(lower=lower == (op == "N"), unit=unit, conjugates=op == "C" and dtype.kind == "c")

    def body(chunk: Chunk, a: MatrixBatch, b: MatrixBatch, x: MatrixBatch) -> None:
        systems.solve(chunk, task._replace(info_a=-1, info_b=-2), a.transposed_if(op != "N"), b, x)

    inputs = [Input("a", 2, dtype), Input("b", 1 + len(cols), dtype)]
    solution = Result("x", (n, *cols), dtype, replaces="b", overwrites=overwrite_b)
    return chunked_signature(given, inputs, [solution], body, Checks(check_finite, return_info, singular))


_SOLVE = Routine("solve", ("a", "b"), _solve)
_INV = Routine("inv", ("a",), _inv)
_SOLVE_TRIANGULAR = Routine("solve_triangular", ("a", "b"), _solve_triangular)


@batched("a", "b")
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Solve ``a @ x = b`` for each member. It warns if one's reciprocal condition number is below the epsilon.

    Parameters
    ----------
    a : (..., n, n) array
        One number divides a `b` of any shape.
    b : (n,) or (..., n, k) array
        A stack of vectors is ``b[..., None]``.
    lower : bool
        Which triangle of `a` is used if `assume_a` is "sym", "her" or "pos".
    assume_a : str, optional
        "general", "diagonal", "tridiagonal", "banded", "upper triangular", "lower triangular", "symmetric",
        "hermitian" or "positive definite", or one of "gen", "sym", "her" and "pos". "banded" finds each member's
        band from its zeros.
    transposed : bool
        Solve with the transpose of `a`.
    overwrite_a, overwrite_b, check_finite, out, return_info, device
        See `batchgemm.linalg`. The solution may take the place of `b`.

    Examples
    --------
    >>> solve([[[2.0, 0.0], [0.0, 4.0]], [[0.0, 1.0], [1.0, 0.0]]], [2.0, 8.0])
    array([[1., 2.],
           [8., 2.]])
    """
    assume_a = choice("solve", "assume_a", assume_a, _NAMES)
    options = assume_a, bool(lower), bool(transposed), bool(overwrite_b), bool(check_finite), bool(return_info)
    return Call(_SOLVE, (a, b, out), options, device)


@batched("a")
def inv(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Compute each matrix's inverse. The arguments, the errors and the warning are `solve`'s.

    Examples
    --------
    >>> inv([[2.0, 1.0], [0.0, 4.0]])
    array([[ 0.5  , -0.125],
           [ 0.   ,  0.25 ]])
    """
    assume_a = choice("inv", "assume_a", assume_a, _NAMES)
    options = assume_a, bool(lower), bool(overwrite_a), bool(check_finite), bool(return_info)
    return Call(_INV, (a, out), options, device)


@batched("a", "b")
def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    out: Array = None,
    return_info: bool = False,
    device: str | Device | None = None,
) -> Call:
    """Solve ``op(a) @ x = b`` for each triangular member.

    Parameters
    ----------
    a : (..., n, n) array
    b : (n,) or (..., n, k) array
    trans : {0, 1, 2} or {"N", "T", "C"}
    lower, unit_diagonal : bool
        Which triangle is used, and whether its diagonal counts as ones.
    overwrite_b, check_finite, out, return_info, device
        See `batchgemm.linalg`. A member's code is the place of its first zero on the diagonal, from 1.
    """
    op = read_op("solve_triangular", "trans", trans)
    options = op, bool(lower), bool(unit_diagonal), bool(overwrite_b), bool(check_finite), bool(return_info)
    return Call(_SOLVE_TRIANGULAR, (a, b, out), options, device)
