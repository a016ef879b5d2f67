"""The derivatives of eigenvalues, singular values and their vectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import linalg
from ..tracing.complex_functions import from_parts
from .algebra import adjoint, called, conjugated, counting, diagonal_of, is_diagonal, mirrored, padded
from .gaps import inverse_gaps, reciprocal, unless_phases_count, unless_turns_count
from .sweep import Shares, Stage, routine_rule


def _with_diagonal(matrix: Any, diagonal: Any) -> Any:
    return matrix if diagonal is None else np.where(is_diagonal(matrix), diagonal[..., None, :], matrix)


def _hermitian_pair(w: Any, v: Any, of_w: Any, of_v: Any) -> tuple[Any, Any]:
    """The cotangents of a and of b, where a v = b v w and v^H b v = I. Only their Hermitian parts count."""
    if of_v is None:
        weighted = v * of_w[..., None, :]
        return weighted @ adjoint(v), -(weighted * w[..., None, :]) @ adjoint(v)
    turns = adjoint(v) @ of_v
    inverses = inverse_gaps(w, of_w, turns)
    # Taking the difference first keeps what cancels between close values out of the products.
    middle = unless_phases_count(_with_diagonal((turns - adjoint(turns)) * inverses * 0.5, of_w), turns)
    of_b = -(middle * (w[..., :, None] + w[..., None, :]) + turns) * 0.5
    return v @ middle @ adjoint(v), v @ of_b @ adjoint(v)


@routine_rule("eigh", "eigvalsh", "linalg.eigh", "linalg.eigvalsh")
def _eigh(stage: Stage, lower: bool, problem_type: int = 1, subset: range | None = None, *_: bool) -> Shares:
    a, b, w, v = stage.inputs["a"], stage.inputs.get("b"), stage.results["w"], stage.results.get("v")
    of_w, of_v, n = stage.cotangents.get("w"), stage.cotangents.get("v"), a.shape[-1]
    if v is None or subset is not None:
        w, whole = called(linalg.eigh, a, b, lower=lower, type=problem_type, check_finite=False)
        if subset is not None:
            of_w, of_v = (None if each is None else padded(each, subset.start, n) for each in (of_w, of_v))
            if v is not None:  # The caller's vectors have their own signs.
                whole = whole.copy()
                whole[..., subset.start : subset.stop] = v
        v = whole
    a = mirrored(a, lower)
    if b is None or problem_type == 1:
        of_a, of_b = _hermitian_pair(w, v, of_w, of_v)
        yield from [(a, of_a)] if b is None else [(a, of_a), (mirrored(b, lower), of_b)]
        return
    # Type 3 is type 1 with the inverse of b, and b v solves it if v solves type 2.
    b = mirrored(b, lower)
    (inverse,) = called(linalg.inv, b, check_finite=False, assume_a="pos")
    if problem_type == 2:
        if of_v is not None:
            of_v = inverse @ of_v
            yield b, -of_v @ adjoint(v)
        v = b @ v
    of_a, of_inverse = _hermitian_pair(w, v, of_w, of_v)
    yield a, of_a
    yield b, -inverse @ of_inverse @ inverse


def _beyond(full: Any, cotangent: Any, k: int) -> Any:
    """The cotangent of the first k vectors, with what the others give it as they stay orthogonal to those."""
    if cotangent is None or full.shape[-1] == k:
        return cotangent
    rest, of_rest = full[..., k:], cotangent[..., k:]
    own = cotangent[..., :k] - rest @ (adjoint(of_rest) @ full[..., :k])
    if rest.shape[-1] == 1 and rest.dtype.kind != "c":
        return own
    # Their basis is arbitrary, so a loss that depends on it has no derivative.
    turns = adjoint(rest) @ of_rest
    return unless_turns_count(own, turns - adjoint(turns), adjoint(full) @ cotangent)


def _of_vectors(u: Any, s: Any, v: Any, of_u: Any, of_s: Any, of_v: Any) -> Any:
    k = s.shape[-1]
    left: Any = None if of_u is None else adjoint(u) @ of_u
    right: Any = None if of_v is None else adjoint(v) @ of_v
    together = right if left is None else left if right is None else left + right
    apart = -right if left is None else left if right is None else left - right
    apart, sums = apart - adjoint(apart), s[..., :, None] + s[..., None, :]
    if u.dtype.kind != "c":  # The diagonal is zero, and so needs no division.
        sums = np.where(is_diagonal(sums), 1, sums)
    middle = ((together - adjoint(together)) * inverse_gaps(s, of_s, together) + apart * reciprocal(sums, apart)) * 0.5
    if of_s is not None:
        middle = middle + np.where(is_diagonal(middle), of_s[..., None, :], 0)
    first = u @ unless_phases_count(middle, together)
    if left is not None and u.shape[-2] > k:
        outside = of_u - u @ left
        first = first + outside * reciprocal(s[..., None, :], outside)
    if right is not None and v.shape[-2] > k:
        outside = of_v - v @ right
        return first @ adjoint(v) + u @ adjoint(outside * reciprocal(s[..., None, :], outside))
    return first @ adjoint(v)


def of_singular_values(a: Any, cotangent: Any) -> Any:
    u, _, vh = called(linalg.svd, a, full_matrices=False, check_finite=False)
    return (u * cotangent[..., None, :]) @ vh


@routine_rule("svd", "svdvals")
def _svd(stage: Stage, *_: bool) -> Shares:
    a, results, cotangents = stage.inputs["a"], stage.results, stage.cotangents
    if "U" not in results:
        yield a, of_singular_values(a, cotangents["s"])
        return
    u, s, v, k = results["U"], results["s"], adjoint(results["Vh"]), results["s"].shape[-1]
    of_u = _beyond(u, cotangents.get("U"), k)
    of_v = _beyond(v, adjoint(cotangents["Vh"]), k) if "Vh" in cotangents else None
    if of_u is None and of_v is None:
        yield a, (u[..., :k] * cotangents["s"][..., None, :]) @ adjoint(v[..., :k])
    else:
        yield a, _of_vectors(u[..., :k], s, v[..., :k], of_u, cotangents.get("s"), of_v)


def of_lower_triangle(stage: Stage, is_hermitian: bool) -> Stage:
    """For NumPy's `hermitian`."""
    return stage._replace(inputs={"a": mirrored(stage.inputs["a"], lower=True)}) if is_hermitian else stage


@routine_rule("linalg.svd")
def _numpys_svd(stage: Stage, full_matrices: bool, hermitian: bool) -> Shares:
    return _svd(of_lower_triangle(stage, hermitian))


@routine_rule("linalg.svdvals")
def _numpys_svdvals(stage: Stage, hermitian: bool, raises: bool) -> Shares:
    return _svd(of_lower_triangle(stage, hermitian))


def _of_general(w: Any, v: Any, of_w: Any, of_v: Any) -> Any:
    """The cotangent of a, where a v = v w, and each vector has norm 1 and a real largest element."""
    if of_v is None:
        weighted = of_w[..., :, None] * adjoint(v)
    else:
        along = (conjugated(v) * of_v).sum(-2, keepdims=True)
        is_largest = counting(v.record, v.shape[-1])[:, None] == abs(v.real).argmax(-2, keepdims=True)
        turn = np.where(is_largest, along.imag / np.where(is_largest, v.real, 1), 0)
        turns = adjoint(v) @ (of_v - v * along.real - from_parts(np.zeros_like(turn), turn))
        inverses = conjugated(inverse_gaps(w, of_w, turns, is_hermitian=False))
        weighted = _with_diagonal(turns * inverses, of_w) @ adjoint(v)
    return called(linalg.solve, adjoint(v), weighted, check_finite=False)[0]


def _in_order_of(values: Any, given: Any, cotangent: Any) -> Any:
    """A second solver may find the values in another order. Among equal ones, each keeps its place."""
    distances = abs(values[..., :, None] - given[..., None, :])
    stays = diagonal_of(distances) <= distances.min(-1)
    places = counting(values.record, values.shape[-1])
    nearest = np.where(stays, places, distances.argmin(-1))
    return np.where(nearest[..., None] == places, cotangent[..., None, :], 0).sum(-1)


@routine_rule("eig", "eigvals", "linalg.eig", "linalg.eigvals")
def _eig(stage: Stage, left: bool = False, right: bool = False, is_homogeneous: bool = False, *_: bool) -> Shares:
    a, results, cotangents = stage.inputs["a"], stage.results, stage.cotangents
    w, of_w = (
        each[..., 0, :] if is_homogeneous and each is not None else each for each in (results["w"], cotangents.get("w"))
    )
    if "vr" in results and (of_w is not None or "vr" in cotangents):
        yield a, _of_general(w, results["vr"], of_w, cotangents.get("vr"))
        of_w = None
    if "vl" in results and (of_w is not None or "vl" in cotangents):  # They are the right vectors of a^H.
        of_conjugates = None if of_w is None else conjugated(of_w)
        yield a, adjoint(_of_general(conjugated(w), results["vl"], of_conjugates, cotangents.get("vl")))
    elif of_w is not None:
        values, vectors = called(linalg.eig, a, check_finite=False)
        yield a, _of_general(values, vectors, _in_order_of(values, w, of_w), None)
