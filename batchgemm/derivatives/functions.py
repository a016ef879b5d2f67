"""The derivatives of matrix functions, equations, polar factors and pseudo-inverses.

None goes through the gaps between eigenvalues, so all hold where those repeat.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import linalg
from ..linalg._least_squares import lstsq_cutoff
from ..numpy._solvers import numpys_lstsq_cutoff
from .algebra import adjoint, called, hermitian_part, mirrored, or_zeros, unchecked
from .spectra import of_lower_triangle, of_singular_values
from .sweep import Shares, Stage, routine_rule
from .systems import as_columns

_NOISE_CUTOFF = 1024  # epsilons. What a lower cutoff drops is rounding, and does not change the derivative.


def _exponent(x: Any) -> Any:
    size = abs(x).max((-2, -1), keepdims=True)
    return np.log2(np.where(size > 0, size, 1)).astype("int32")


def _frechet(function: Callable[[Any], Any], a: Any, direction: Any) -> Any:
    """The derivative at a is a block of the function of [[a, direction], [0, a]].

    The direction is scaled to the size of a, so that it neither drowns a nor is drowned.
    """
    n, limit = a.shape[-1], np.finfo(a.dtype).maxexp - 2
    scale = np.exp2(np.clip(_exponent(a) - _exponent(direction) - 2, -limit, limit).astype(a.real.dtype))
    a, scaled = np.broadcast_arrays(a, direction * scale)
    derivative = function(np.block([[a, scaled], [np.zeros_like(a), a]]))[..., :n, n:] * (1 / scale)
    a.record.adjoints[derivative.node] = direction, partial(_adjoint_frechet, function, a)
    return derivative


def _adjoint_frechet(function: Callable[[Any], Any], a: Any, cotangent: Any) -> Any:
    """It stays at a, since a^H would be on the other side of a branch cut."""
    return adjoint(_frechet(function, a, adjoint(cotangent)))


def _of_function(stage: Stage, function: Callable[[Any], Any]) -> Shares:
    a, cotangent = stage.inputs["A"], stage.cotangents["x"]
    yield a, _adjoint_frechet(function, a, cotangent)


@routine_rule("expm")
def _expm(stage: Stage, return_info: bool) -> Shares:
    return _of_function(stage, lambda block: unchecked(linalg.expm, block)["x"])


@routine_rule("logm")
def _logm(stage: Stage, return_info: bool) -> Shares:
    return _of_function(stage, lambda block: called(linalg.logm, block)[0])


@routine_rule("sqrtm")
def _sqrtm(stage: Stage, return_info: bool) -> Shares:
    root = adjoint(stage.results["x"])
    yield stage.inputs["A"], called(linalg.solve_sylvester, root, root, stage.cotangents["x"])[0]


@routine_rule("fractional_matrix_power")
def _power(stage: Stage, power: float, return_info: bool) -> Shares:
    if power != int(power):
        yield from _of_function(stage, lambda block: called(linalg.fractional_matrix_power, block, power)[0])
    elif power:
        result = base = stage.inputs["A"] if power > 0 else called(linalg.inv, stage.inputs["A"])[0]
        for bit in f"{abs(int(power)):b}"[1:]:
            result = result @ result @ base if bit == "1" else result @ result
        yield result, stage.cotangents["x"]


@routine_rule("solve_sylvester")
def _sylvester(stage: Stage, return_info: bool) -> Shares:
    a, b, x = stage.inputs["a"], stage.inputs["b"], stage.results["x"]
    (solved,) = called(linalg.solve_sylvester, adjoint(a), adjoint(b), stage.cotangents["x"])
    return (stage.inputs["q"], solved), (a, -solved @ adjoint(x)), (b, -adjoint(x) @ solved)


@routine_rule("solve_continuous_lyapunov")
def _continuous(stage: Stage, return_info: bool) -> Shares:
    a, x = stage.inputs["a"], stage.results["x"]
    (solved,) = called(linalg.solve_continuous_lyapunov, adjoint(a), stage.cotangents["x"])
    return (stage.inputs["q"], solved), (a, -solved @ adjoint(x)), (a, -adjoint(solved) @ x)


@routine_rule("solve_discrete_lyapunov")
def _discrete(stage: Stage, method: str | None, return_info: bool) -> Shares:
    a, x = stage.inputs["a"], stage.results["x"]
    (solved,) = called(linalg.solve_discrete_lyapunov, adjoint(a), stage.cotangents["x"])
    return (stage.inputs["q"], solved), (a, solved @ a @ adjoint(x)), (a, adjoint(solved) @ a @ x)


def _of_tall_polar(a: Any, u: Any, cotangent: Any) -> Any:
    positive, along = hermitian_part(adjoint(u) @ a), adjoint(u) @ cotangent
    within = u @ called(linalg.solve_continuous_lyapunov, positive, along - adjoint(along))[0]
    if a.shape[-2] == a.shape[-1]:
        return within
    (outside,) = called(linalg.solve, positive, adjoint(cotangent - u @ along), check_finite=False, assume_a="pos")
    return within + adjoint(outside)


@routine_rule("polar")
def _polar(stage: Stage, is_left: bool, return_info: bool) -> Shares:
    a, u, of_u = stage.inputs["a"], stage.results["u"], stage.cotangents.get("u")
    if "p" in stage.cotangents:  # p is a u^H or u^H a.
        of_p = hermitian_part(stage.cotangents["p"])
        yield a, of_p @ u if is_left else u @ of_p
        of_u = or_zeros(of_u, u) + (of_p @ a if is_left else a @ of_p)
    if a.shape[-2] >= a.shape[-1]:
        yield a, _of_tall_polar(a, u, of_u)
    else:
        yield a, adjoint(_of_tall_polar(adjoint(a), adjoint(u), adjoint(of_u)))


def _at_constant_rank(a: Any, x: Any, cotangent: Any) -> Any:
    """Golub and Pereyra's formula, in an order that makes no matrix larger than a."""
    if a.shape[-2] < a.shape[-1]:
        return adjoint(_at_constant_rank(adjoint(a), adjoint(x), adjoint(cotangent)))
    left, right = adjoint(cotangent) @ (x @ adjoint(x)), adjoint(x) @ (x @ adjoint(cotangent))
    return (left - a @ (x @ left)) + (right - right @ (x @ a)) - adjoint(x) @ (cotangent @ adjoint(x))


def _when_truncated(a: Any, cotangent: Any, absolute: float, relative: float) -> Any:
    """By divided differences of 1 / s, which is 0 for the values that are dropped."""
    u, s, vh = called(linalg.svd, a, full_matrices=False, check_finite=False)
    is_kept = s > absolute + relative * s[..., :1]
    inverses = np.where(is_kept, 1 / np.where(is_kept, s, 1), 0)
    (row, col), (first, second) = ((x[..., :, None], x[..., None, :]) for x in (s, inverses))
    is_mixed = is_kept[..., :, None] != is_kept[..., None, :]
    over_gaps = np.where(is_mixed, (first - second) / np.where(is_mixed, row - col, 1), -first * second)
    over_sums = np.where(is_mixed, (first + second) / np.where(is_mixed, row + col, 1), first * second)
    right, left = adjoint(vh @ cotangent), adjoint(cotangent @ u)
    within = adjoint(u) @ right
    middle = (over_gaps * (within + adjoint(within)) + over_sums * (within - adjoint(within))) * 0.5
    return (u @ middle + (right - u @ within) * (second * second)) @ vh + u @ ((left - within @ vh) * (first * first))


def _of_pseudo_inverse(a: Any, x: Any, cotangent: Any, absolute: float | None, relative: float | None) -> Any:
    if absolute or (relative or 0) > _NOISE_CUTOFF * float(np.finfo(a.dtype).eps):
        default = min(max(a.shape[-2:]), _NOISE_CUTOFF) * float(np.finfo(a.dtype).eps)
        return _when_truncated(a, cotangent, absolute or 0, default if relative is None else relative)
    return _at_constant_rank(a, x, cotangent)


@routine_rule("pinv")
def _pinv(stage: Stage, atol: float | None, rtol: float | None, *_: bool) -> Shares:
    a = stage.inputs["a"]
    yield a, _of_pseudo_inverse(a, stage.results["x"], stage.cotangents["x"], atol, rtol)


@routine_rule("pinvh")
def _pinvh(stage: Stage, atol: float | None, rtol: float | None, lower: bool, *_: bool) -> Shares:
    return _pinv(stage._replace(inputs={"a": mirrored(stage.inputs["a"], lower)}), atol, rtol)


@routine_rule("linalg.pinv")
def _numpys_pinv(stage: Stage, cutoff: Any, hermitian: bool) -> Shares:
    return _pinv(of_lower_triangle(stage, hermitian), None, float(cutoff) if isinstance(cutoff, numbers.Real) else None)


def _least_squares(stage: Stage, relative: float) -> Shares:
    a, (b, x, of_x), cotangents = stage.inputs["a"], as_columns(stage), stage.cotangents
    if of_x is not None:
        (inverse,) = called(linalg.pinv, a, rtol=relative, check_finite=False)
        yield inverse @ b, of_x
    if "residues" in cotangents:  # They are least at x, so its own change does not count.
        of_residues = cotangents["residues"].real
        weights = of_residues[..., None, :] if stage.ranks["b"] == 2 else of_residues[..., None, None]
        weighted = 2 * weights * (b - a @ x)
        yield b, weighted
        yield a, -weighted @ adjoint(x)
    if "s" in cotangents:
        yield a, of_singular_values(a, cotangents["s"])


@routine_rule("lstsq")
def _lstsq(stage: Stage, cond: float | None, *_: bool) -> Shares:
    return _least_squares(stage, lstsq_cutoff(cond, stage.inputs["a"].dtype))


@routine_rule("linalg.lstsq")
def _numpys_lstsq(stage: Stage, cutoff: float | None) -> Shares:
    a = stage.inputs["a"]
    return _lstsq(stage, numpys_lstsq_cutoff(cutoff, a.shape[-2:], a.dtype))
