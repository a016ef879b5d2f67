"""The derivatives of solves, inverses and determinants."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import linalg
from ..fusion.products import with_op
from ..tracing.joining import diagonals
from .algebra import (
    adjoint,
    called,
    conjugated,
    counting,
    diagonal_of,
    identity_like,
    is_diagonal,
    mirrored,
    substituted,
    triangle,
    unchecked,
)
from .sweep import Shares, Stage, routine_rule

_LARGEST_BY_COFACTORS = 3


def as_columns(stage: Stage) -> tuple[Any, Any, Any]:
    """The right-hand sides, the solution and its cotangent, of which a vector becomes a column."""
    b, x, cotangent = stage.inputs["b"], stage.results["x"], stage.cotangents.get("x")
    if stage.ranks["b"] == 2:
        return b, x, cotangent
    return b[..., None], x[..., None], None if cotangent is None else cotangent[..., None]


def _assumed(a: Any, assume_a: str | None, lower: bool) -> Any:
    """The matrix that a solver takes `a` for."""
    if assume_a in ("diagonal", "tridiagonal"):
        return np.where(abs(diagonals(a)) <= (assume_a == "tridiagonal"), a, 0)
    if assume_a in ("upper triangular", "lower triangular"):
        return triangle(a, assume_a == "lower triangular")
    if assume_a in (None, "general", "gen", "banded"):
        return a
    return mirrored(a, lower, is_hermitian=assume_a not in ("sym", "symmetric"))


@routine_rule("solve", "linalg.solve")
def _solve(
    stage: Stage, assume_a: str | None = None, lower: bool = False, transposed: bool = False, *_: bool
) -> Shares:
    a, (b, x, cotangent) = stage.inputs["a"], as_columns(stage)
    whole = _assumed(a, assume_a, lower)
    if a.shape[-1] != b.shape[-2]:  # One number divides all of b.
        yield b / whole, cotangent
        return
    options = {"lower": lower, "assume_a": assume_a, "transposed": not transposed, "check_finite": False}
    solved = conjugated(called(linalg.solve, a, conjugated(cotangent), **options)[0])
    yield b, solved
    yield whole.mT if transposed else whole, -solved @ adjoint(x)


def _inverse(a: Any, x: Any, cotangent: Any) -> Shares:
    yield a, -(adjoint(x) @ cotangent) @ adjoint(x)


@routine_rule("inv")
def _inv(stage: Stage, assume_a: str | None, lower: bool, *_: bool) -> Shares:
    return _inverse(_assumed(stage.inputs["a"], assume_a, lower), stage.results["x"], stage.cotangents["x"])


@routine_rule("linalg.inv")
def _numpys_inv(stage: Stage, raises: bool) -> Shares:
    return _inv(stage, None, False)


def adjoint_substitution(a: Any, b: Any, lower: bool, op: str, unit: bool) -> Any:
    """op(a)^-H b."""
    if op == "T":
        return conjugated(substituted(a, conjugated(b), lower, unit=unit))
    return substituted(a, b, lower, "C" if op == "N" else "N", unit)


@routine_rule("solve_triangular")
def _solve_triangular(stage: Stage, op: str, lower: bool, unit: bool, *_: bool) -> Shares:
    a, (b, x, cotangent) = stage.inputs["a"], as_columns(stage)
    solved = adjoint_substitution(a, cotangent, lower, op, unit)
    yield b, solved
    yield with_op(triangle(a, lower, unit), op), -solved @ adjoint(x)


@routine_rule("cho_solve")
def _cho_solve(stage: Stage, lower: bool, *_: bool) -> Shares:
    c, (b, x, cotangent) = stage.inputs["c"], as_columns(stage)
    solved = unchecked(linalg.cho_solve, (c, lower), cotangent, check_finite=False)["x"]
    factor = triangle(c, lower) if lower else adjoint(triangle(c, lower))
    yield b, solved
    yield factor, -solved @ (adjoint(x) @ factor)
    yield factor, -x @ (adjoint(solved) @ factor)


def swapped_rows(x: Any, pivots: Any, undoes: bool = False) -> Any:
    """P^T x, or P x, where a = P L U. It is a solve whose factors are the identity."""
    rows = x.shape[-2]
    if (count := pivots.shape[-1]) < rows:
        rest = np.broadcast_to(counting(x.record, rows)[count:], (*pivots.shape[:-1], rows - count))
        pivots = np.concatenate([pivots, rest], -1)
    return unchecked(linalg.lu_solve, (identity_like(x, rows), pivots), x, int(undoes), check_finite=False)["x"]


@routine_rule("lu_solve")
def _lu_solve(stage: Stage, op: str, *_: bool) -> Shares:
    """With op(a) = op(P L U), the cotangent of a is an outer product, whose factors go through L and U."""
    lu, pivots, (b, x, cotangent) = stage.inputs["lu"], stage.inputs["piv"].astype("int32"), as_columns(stage)
    conjugate = conjugated if op == "T" else lambda value: value
    trans = 2 if op == "N" else 0
    solved = conjugate(unchecked(linalg.lu_solve, (lu, pivots), conjugate(cotangent), trans, check_finite=False)["x"])
    yield b, solved
    left, right = (solved, x) if op == "N" else (conjugate(x), conjugate(solved))
    left, lower, upper = -swapped_rows(left, pivots), triangle(lu, True, unit=True), triangle(lu, False)
    yield lower, left @ adjoint(upper @ right)
    yield upper, (adjoint(lower) @ left) @ adjoint(right)


def _expanded_determinant(a: Any) -> Any:
    """By the first row. A polynomial has all its derivatives at a singular matrix too."""
    if a.shape[-1] == 1:
        return a[..., 0, 0]
    if a.shape[-1] == 2:
        return a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0]
    return (a[..., 0, :] * np.cross(a[..., 1, :], a[..., 2, :])).sum(-1)


def _adjugate(a: Any, dtype: Any) -> Any:
    """The determinant times the inverse, with a rounding error in the place of any zero pivot."""
    factors = unchecked(linalg.lu_factor, a, check_finite=False)
    lu, pivots, n = factors["lu"], factors["piv"], a.shape[-1]
    size = abs(a).max((-2, -1), keepdims=True)
    lu = np.where(is_diagonal(a) & (lu == 0), float(np.finfo(a.dtype).eps) * np.where(size == 0, 1, size), lu)
    signs = np.where(pivots == counting(a.record, n), 1, -1).astype(lu.real.dtype)
    determinant = (diagonal_of(lu) * signs).astype(dtype).prod(-1)[..., None, None]
    inverse = unchecked(linalg.lu_solve, (lu, pivots), identity_like(a, n), check_finite=False)["x"]
    return np.where(size == 0, 0, determinant * inverse)


@routine_rule("det", "linalg.det")
def _det(stage: Stage, *_: bool) -> Shares:
    a, cotangent = stage.inputs["a"], stage.cotangents["det"]
    if a.shape[-1] <= _LARGEST_BY_COFACTORS:
        yield _expanded_determinant(a.astype(cotangent.dtype)), cotangent
    else:
        yield a, cotangent[..., None, None] * adjoint(_adjugate(a, cotangent.dtype))


@routine_rule("slogdet", "linalg.slogdet")
def _slogdet(stage: Stage, *_: bool) -> Shares:
    a, cotangents = stage.inputs["a"], stage.cotangents
    factor = cotangents.get("logabsdet")
    if "det" in cotangents and a.dtype.kind == "c":
        turn = 1j * (conjugated(stage.results["det"]) * cotangents["det"]).imag
        factor = turn if factor is None else factor + turn
    if factor is not None:
        yield a, factor[..., None, None] * adjoint(called(linalg.inv, a, check_finite=False)[0])
