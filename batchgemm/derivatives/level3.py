"""The derivatives of the level-3 routines. All but `trsm` are products, and say only which."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..blas.level3 import RuntimeScalars
from ..core.scalars import RuntimeScalar
from ..fusion.products import with_op
from .algebra import adjoint, is_diagonal, mirrored, number, triangle
from .sweep import ROUTINE_RULES, Shares, Stage, routine_rule
from .systems import adjoint_substitution


def _scaled(scalar: RuntimeScalar, x: Any) -> Any:
    return x if scalar.kind.is_one else number(x.record, scalar, x.dtype) * x


def _terms(stage: Stage, scalars: RuntimeScalars, product: Any, cotangent: Any) -> Shares:
    """A term whose factor is zero is not read."""
    alpha, beta = scalars
    if alpha:
        yield product, _scaled(alpha.conjugate(), cotangent)
    if beta and "c" in stage.inputs:
        yield np.broadcast_to(stage.inputs["c"], cotangent.shape), _scaled(beta.conjugate(), cotangent)


def _rank_update(stage: Stage, op: str, lower: bool, scalars: RuntimeScalars, *, is_hermitian: bool) -> Shares:
    flipped = adjoint if is_hermitian else np.matrix_transpose
    a, b = (x if op == "N" else flipped(x) for x in (stage.inputs["a"], stage.inputs.get("b", stage.inputs["a"])))
    cotangent = triangle(stage.cotangents["out"], lower)
    if is_hermitian:
        cotangent = np.where(is_diagonal(cotangent), cotangent.real, cotangent)
    yield from _terms(stage, scalars, a @ flipped(b), cotangent)
    if "b" in stage.inputs and (alpha := scalars[0]):
        yield b @ flipped(a), _scaled(alpha if is_hermitian else alpha.conjugate(), cotangent)


def _mirrored(stage: Stage, on_right: bool, lower: bool, scalars: RuntimeScalars, *, is_hermitian: bool) -> Shares:
    a, b = mirrored(stage.inputs["a"], lower, is_hermitian), stage.inputs["b"]
    return _terms(stage, scalars, b @ a if on_right else a @ b, stage.cotangents["out"])


for _names, _rule, _is_hermitian in (
    (("syrk", "syr2k"), _rank_update, False),
    (("herk", "her2k"), _rank_update, True),
    (("symm",), _mirrored, False),
    (("hemm",), _mirrored, True),
):
    ROUTINE_RULES.update(dict.fromkeys(_names, partial(_rule, is_hermitian=_is_hermitian)))


@routine_rule("trmm")
def _trmm(stage: Stage, on_right: bool, lower: bool, op: str, unit: bool, scalars: RuntimeScalars) -> Shares:
    a, b = with_op(triangle(stage.inputs["a"], lower, unit), op), stage.inputs["b"]
    return _terms(stage, scalars, b @ a if on_right else a @ b, stage.cotangents["out"])


@routine_rule("trsm")
def _trsm(stage: Stage, on_right: bool, lower: bool, op: str, unit: bool, scalars: RuntimeScalars) -> Shares:
    if not (alpha := scalars[0]):
        return
    a, b, x, cotangent = stage.inputs["a"], stage.inputs["b"], stage.results["out"], stage.cotangents["out"]
    if on_right:  # x a = b is a^T x^T = b^T.
        a, lower, b, x, cotangent = a.mT, not lower, b.mT, x.mT, cotangent.mT
    solved = adjoint_substitution(a, cotangent, lower, op, unit)
    yield b, _scaled(alpha.conjugate(), solved)
    yield with_op(triangle(a, lower, unit), op), -solved @ adjoint(x)
