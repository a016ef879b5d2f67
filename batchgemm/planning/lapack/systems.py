"""Cholesky, LU and solves: one fused kernel for a small member, and a recursion on `gemm` for a large one."""

from __future__ import annotations

from typing import NamedTuple

from batchgemm_kernels.abi.gemm_features import Triangle
from batchgemm_kernels.abi.lapack_params import ALL, CHOLESKY, LU, TRIANGULAR, Task

from ...core.dtypes import INDEX
from ...core.launch import Param
from ...core.scalars import Scalar, scalar_kind
from . import eliminations, kernels
from .chunk import Chunk
from .eliminations import halves
from .geometry import WorkspaceShape, WorkspaceSpec
from .matrices import MatrixBatch
from .methods import ALWAYS_WHOLE, fits_elimination, repays_sharing

_CHOLESKY = Task(CHOLESKY, factors=True, above=0)


def fused(
    chunk: Chunk,
    task: Task,
    a: MatrixBatch,
    *,
    reports: bool = False,
    params: dict[str, int | Param] | None = None,
    **operands: MatrixBatch | None,
) -> None:
    """The kernel of `kernels/lapack/solve.py`. The task gives the structure of `a`."""
    x, estimates = operands.get("x"), operands.get("summary") is not None
    applies_structure = task.mirror or task.conjugates or (task.method == TRIANGULAR and estimates)
    if not (chunk.checks_finite and task.info_a):
        a = a.as_in(task)
    workspace = WorkspaceSpec(
        a=WorkspaceShape(a.rows, a.cols + (x.cols if x else 0), by_columns=False),
        vectors=WorkspaceShape(a.rows if estimates else 0, 1),
        reals=WorkspaceShape(min(a.rows, a.cols) if task.method == LU else 0, 1),
    )
    task = task._replace(applies_structure=bool(applies_structure))
    chunk.kernel(kernels.SOLVE, task, workspace, reports=reports, params=params, a=a, **operands)


def triangular_task(*, lower: bool, unit: bool = False, conjugates: bool = False) -> Task:
    return Task(TRIANGULAR, below=ALL if lower else 0, above=0 if lower else ALL, unit=unit, conjugates=conjugates)


def substitute(chunk: Chunk, task: Task, t: MatrixBatch, b: MatrixBatch, x: MatrixBatch, alpha: Scalar = 1) -> None:
    """x = alpha t^-1 b, where x may be b."""
    n = t.rows
    if not (n and b.cols):
        return
    if fits_elimination(chunk, t.dtype, max(n, ALWAYS_WHOLE + 1) if b.cols > ALWAYS_WHOLE else n, n + b.cols):
        task = task._replace(scales=not scalar_kind(alpha).is_one)
        fused(chunk, task, t, b=b, x=x, params=chunk.alpha_params(alpha, x.dtype))
    else:
        eliminations.substitute(chunk, t.as_in(task), b, x, conjugates=bool(task.conjugates), alpha=alpha)


def _blocked_cholesky(chunk: Chunk, a: MatrixBatch, offset: int) -> None:
    """In place, on the lower triangle."""
    on_gpu = chunk.strips(a.dtype).on_gpu
    if a.rows <= ALWAYS_WHOLE or (
        on_gpu and a.rows <= 2 * ALWAYS_WHOLE and fits_elimination(chunk, a.dtype, a.rows, a.rows)
    ):
        fused(chunk, _CHOLESKY, a, y=a.triangle(lower=True), reports=True, params={"offset": offset})
        return
    top, bottom = halves(a.rows)
    l11, l21 = a.block(top, top), a.block(bottom, top)
    _blocked_cholesky(chunk, l11, offset)
    eliminations.substitute(chunk, l11.triangle(lower=True), l21.t, l21.t, conjugates=True)
    a22, lower = a.block(bottom, bottom), Triangle(uplo=-1)
    chunk.gemm(a22, l21, l21.t, alpha=-1, beta=1, conjugate_b=True, triangle=lower, is_one_of_many=True)
    _blocked_cholesky(chunk, a22, offset + l11.rows)


def factor_cholesky(chunk: Chunk, a: MatrixBatch, factor: MatrixBatch, offset: int = 0, code: int = 0) -> None:
    """The lower factor, from the lower triangle. `offset` is added to a failed member's code.

    One that is not finite gets `code`.
    """
    task = _CHOLESKY._replace(info_a=code)
    if fits_elimination(chunk, a.dtype, a.rows, a.rows):
        fused(chunk, task, a, y=factor.triangle(lower=True), reports=True, params={"offset": offset})
        return
    is_transposed = factor.by_rows != factor
    lower, target = a.triangle(lower=True).transposed_if(is_transposed), factor.transposed_if(is_transposed)
    chunk.pass_over(lower, target, code=code, checks_all=chunk.checks_finite)
    _blocked_cholesky(chunk, factor, offset)


def factor_lu(chunk: Chunk, a: MatrixBatch, lu: MatrixBatch, pivots: MatrixBatch, code: int = -1) -> None:
    """For large members. `lu` may be `a`."""
    is_transposed = lu.by_rows != lu
    chunk.pass_over(a.transposed_if(is_transposed), lu.transposed_if(is_transposed), code=code)
    eliminations.factor_lu(chunk, lu, pivots)


def check_operands(chunk: Chunk, task: Task, a: MatrixBatch, b: MatrixBatch | None = None) -> None:
    """Reports what the fused kernel would report of its inputs."""
    finds_zero_diagonal = task.method == TRIANGULAR and not task.unit
    chunk.check(a if chunk.checks_finite else a.as_in(task), task.info_a, finds_zero_diagonal)
    if b:
        chunk.check(b, task.info_b)


def _solve_with_factor(
    chunk: Chunk, task: Task, a: MatrixBatch, pivots: MatrixBatch | None, b: MatrixBatch, x: MatrixBatch
) -> None:
    conjugates, lower, upper = bool(task.conjugates), a.triangle(lower=True), a.triangle(lower=False)
    if task.method == TRIANGULAR:
        eliminations.substitute(chunk, a.as_in(task), b, x, conjugates=conjugates)
    elif pivots is None:
        eliminations.substitute(chunk, lower, b, x, conjugates=conjugates)
        eliminations.substitute(chunk, lower.t, x, x, conjugates=not conjugates)
    elif task.adjoint:
        eliminations.substitute(chunk, upper.t, b, x, conjugates=not conjugates)
        eliminations.substitute(chunk, lower.t._replace(unit=True), x, x, conjugates=not conjugates)
        chunk.swap_rows(x, pivots, undoes=True)
    else:
        chunk.copy(x, b)
        chunk.swap_rows(x, pivots)
        eliminations.substitute(chunk, lower._replace(unit=True), x, x)
        eliminations.substitute(chunk, upper, x, x)


class _Factor(NamedTuple):
    task: Task  # of a solve with it
    matrix: MatrixBatch
    pivots: MatrixBatch | None
    sums: MatrixBatch | None  # of the given matrix's columns, for its condition


def _factored(
    chunk: Chunk, task: Task, a: MatrixBatch, pivots: MatrixBatch | None, *, copies: bool, measures: bool
) -> _Factor:
    """One pass checks a, measures it and copies it."""
    n, code = a.rows, task.info_a
    checks_all = chunk.checks_finite and a.as_in(task) != a
    if not task.factors:
        check_operands(chunk, task, a)
        code = 0
    sums = chunk.column_sums("column sums", a) if measures else None
    copy = chunk.padded_temporary("factor", n, n, a.dtype) if task.factors or copies else None
    if copy or sums:
        chunk.pass_over(
            a.as_in(task),
            copy,
            mirror=task.mirror,
            conjugates=task.conjugates,
            code=code,
            checks_all=checks_all,
            sums=sums,
        )
    if copy:
        a, task = copy, task._replace(mirror=0, conjugates=0)
    if task.factors and task.method == LU:
        task, pivots = task._replace(below=ALL, above=ALL), chunk.temporary("pivots", n, 1, INDEX)
        eliminations.factor_lu(chunk, a, pivots)
    elif task.factors:
        _blocked_cholesky(chunk, a, 0)
    return _Factor(task._replace(factors=0, info_a=0, info_b=0), a, pivots, sums)


def _factored_once(chunk: Chunk, task: Task, a: MatrixBatch, rcond: MatrixBatch | None) -> _Factor:
    once = chunk.once()
    own_task, matrix, pivots, sums = _factored(once, task, a.first, None, copies=False, measures=bool(rcond))
    if rcond and sums:
        shared = once.temporary("rcond", 1, 1, rcond.dtype)
        eliminations.check_condition(once, shared, sums, matrix.as_in(own_task), task.method)
        chunk.convert(rcond, shared.repeated(chunk.members))
    chunk.adopt_codes(once)
    return _Factor(own_task, matrix.repeated(chunk.members), pivots and pivots.repeated(chunk.members), None)


def solve(
    chunk: Chunk,
    task: Task,
    a: MatrixBatch,
    b: MatrixBatch | None,
    x: MatrixBatch,
    *,
    pivots: MatrixBatch | None = None,
    rcond: MatrixBatch | None = None,
) -> None:
    """x = a^-1 b, or the inverse if there is no b."""
    n = a.rows
    if not (n and x.cols):
        return
    fits = fits_elimination(chunk, a.dtype, n, n + x.cols)
    # Vectors become the columns of one matrix, which gains even where there is nothing to factor.
    gains = task.factors or (task.method == TRIANGULAR and x.cols == 1)
    if b and gains and chunk.can_factor_once(a) and (not fits or repays_sharing(chunk, n)):
        factor = _factored_once(chunk, task, a, rcond)
        if fits and x.cols > 1:
            own = factor.task._replace(info_b=task.info_b)
            fused(chunk, own, factor.matrix, b=b, x=x, pivots=factor.pivots, reports=True)
            return
    elif fits:
        fused(chunk, task, a, b=b, x=x, pivots=pivots, summary=rcond, reports=True)
        return
    else:  # An inverse may take the place of a.
        factor = _factored(chunk, task, a, pivots, copies=b is None, measures=bool(rcond))
    if b:
        chunk.check(b, task.info_b)
    else:
        chunk.set_identity(x)
    _solve_with_factor(chunk, factor.task, factor.matrix, factor.pivots, b or x, x)
    if rcond and factor.sums:
        inverse = None if b else x
        eliminations.check_condition(chunk, rcond, factor.sums, factor.matrix.as_in(factor.task), task.method, inverse)
