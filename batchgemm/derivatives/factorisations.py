"""The derivatives of Cholesky, LU and QR factors."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import linalg
from ..tracing.joining import diagonals
from .algebra import (
    adjoint,
    called,
    counting,
    diagonal_of,
    identity_like,
    is_diagonal,
    mirrored,
    or_zeros,
    over_adjoint,
    substituted,
    triangle,
    unchecked,
)
from .sweep import Shares, Stage, no_derivative, routine_rule
from .systems import swapped_rows


@routine_rule("cholesky", "cho_factor")
def _cholesky(stage: Stage, lower: bool, *_: bool) -> Shares:
    a, factor, cotangent = stage.inputs["a"], stage.results["c"], stage.cotangents["c"]
    if not lower:  # U is the transpose of the L of a^T.
        a, factor, cotangent = a.mT, factor.mT, cotangent.mT
    middle = mirrored(adjoint(factor) @ np.tril(cotangent), lower=True)
    whole = substituted(factor, adjoint(substituted(factor, middle, True, "C")), True, "C")
    yield a, np.where(is_diagonal(a), whole.real * 0.5, np.tril(whole))


@routine_rule("linalg.cholesky")
def _numpys_cholesky(stage: Stage, upper: bool) -> Shares:
    return _cholesky(stage, not upper)


def _of_rows_in_order(lower: Any, upper: Any, of_lower: Any, of_upper: Any) -> Any:
    """The cotangent of L U. What lies beyond the leading square is a solve with one of its factors."""
    k = lower.shape[-1]
    square_lower, square_upper, rest, axis = lower[..., :k, :], upper[..., :k], None, -1
    if upper.shape[-1] > k:
        rest = substituted(square_lower, of_upper[..., k:], True, "C", unit=True)
        of_lower, of_upper = of_lower - rest @ adjoint(upper[..., k:]), of_upper[..., :k]
    elif lower.shape[-2] > k:
        rest, axis = over_adjoint(of_lower[..., k:, :], square_upper, lower=False), -2
        of_lower, of_upper = of_lower[..., :k, :], of_upper - adjoint(lower[..., k:, :]) @ rest
    below, above = adjoint(square_lower) @ np.tril(of_lower, -1), np.triu(of_upper) @ adjoint(square_upper)
    middle = np.where(diagonals(below) < 0, below, above)
    square = over_adjoint(substituted(square_lower, middle, True, "C", unit=True), square_upper, lower=False)
    return square if rest is None else np.concatenate([square, rest], axis)


@routine_rule("lu_factor")
def _lu_factor(stage: Stage, *_: bool) -> Shares:
    lu, cotangent, k = stage.results["lu"], stage.cotangents["lu"], stage.results["piv"].shape[-1]
    lower, upper = triangle(lu[..., :k], True, unit=True), np.triu(lu[..., :k, :])
    in_order = _of_rows_in_order(lower, upper, cotangent[..., :k], cotangent[..., :k, :])
    yield stage.inputs["a"], swapped_rows(in_order, stage.results["piv"], undoes=True)


def _permutation(indices: Any, dtype: Any) -> Any:
    """The matrix whose product with x is x[indices]."""
    return (indices[..., None] == counting(indices.record, indices.shape[-1])).astype(dtype)


@routine_rule("lu")
def _lu(stage: Stage, permute_l: bool, p_indices: bool, *_: bool) -> Shares:
    a, results, cotangents = stage.inputs["a"], stage.results, stage.cotangents
    lower, upper = results["L"], results["U"]
    of_lower, of_upper = or_zeros(cotangents.get("L"), lower), or_zeros(cotangents.get("U"), upper)
    if permute_l:
        rows = unchecked(linalg.lu, a, check_finite=False, p_indices=True)["P"]
        permutation = _permutation(rows, a.dtype)
        lower, of_lower = permutation.mT @ lower, permutation.mT @ of_lower
    else:
        permutation = _permutation(results["P"], a.dtype) if p_indices else results["P"]
    yield a, permutation @ _of_rows_in_order(lower, upper, of_lower, of_upper)


def _through_complement(q: Any, cotangent: Any) -> Any:
    """The cotangent of Q's first n columns, from that of the others.

    Q is the identity plus a matrix of rank n, so the others are E2 + (Q1 - E1) (Q11 - I)^-H Q21^H.
    """
    m = q.shape[-1]
    n = m - cotangent.shape[-1]
    shifted = (q - identity_like(q, m))[..., :n]
    # A column that needed no reflector makes Q11 - I singular, which must not matter if nothing depends on it.
    is_unused = (cotangent == 0).all((-2, -1), keepdims=True)
    corner = np.where(
        is_unused & (diagonal_of(shifted)[..., None, :] == 0) & is_diagonal(q[..., :n, :n]), 1, shifted[..., :n, :]
    )
    (inverse,) = called(linalg.inv, corner, check_finite=False)
    mixed = shifted[..., n:, :] @ inverse
    reached = adjoint(cotangent) @ shifted @ adjoint(inverse)
    return cotangent @ mixed + np.concatenate([-adjoint(mixed) @ reached, reached], -2)


def _of_qr(q: Any, r: Any, of_q: Any, of_r: Any) -> Any:
    """The cotangent of Q R. Q may have further columns, and R rows of zeros."""
    k = min(r.shape[-2:])
    of_r = np.triu(or_zeros(of_r, r))[..., :k, :]
    if of_q is not None and q.shape[-1] > k:
        of_q = of_q[..., :k] + _through_complement(q, of_q[..., k:])
    q, r = q[..., :k], r[..., :k, :]
    of_q, rest = or_zeros(of_q, q), None
    if r.shape[-1] > k:  # The further columns of R are Q^H a.
        rest, of_q = q @ of_r[..., k:], of_q + q @ (r[..., k:] @ adjoint(of_r[..., k:]))
    middle = mirrored(of_r[..., :k] @ adjoint(r[..., :k]) - adjoint(q) @ of_q, lower=False)
    square = over_adjoint(of_q + q @ middle, r[..., :k], lower=False)
    return square if rest is None else np.concatenate([square, rest], -1)


@routine_rule("qr")
def _qr(stage: Stage, mode: str, pivoting: bool, *_: object) -> Shares:
    if mode == "raw":
        raise no_derivative('qr with mode="raw"', "Use another mode")
    a, results = stage.inputs["a"], stage.results
    q = results["q"] if "q" in results else called(linalg.qr, a, mode="economic", pivoting=pivoting)[0]
    cotangent = _of_qr(q, results["r"], stage.cotangents.get("q"), stage.cotangents.get("r"))
    yield a, cotangent @ _permutation(results["order"], a.dtype) if pivoting else cotangent


@routine_rule("linalg.qr")
def _numpys_qr(stage: Stage, mode: str) -> Shares:
    return _qr(stage, mode, pivoting=False)
