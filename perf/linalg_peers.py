"""NumPy, SciPy and dpnp as peers in the `linalg` suite. None of them checks its input."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from .linalg_problems import LinalgProblem
from .machine import LinalgContender
from .places import Array, Place, Run, timed
from .workload import HostArray

_UNCHECKED = {"check_finite": False}


def _plain_call(problem: LinalgProblem, xp: ModuleType) -> Callable[..., object] | None:
    """The routine in NumPy or dpnp, if that library has it."""
    return {
        "qr": partial(xp.linalg.qr, mode="raw"),
        "svd": partial(xp.linalg.svd, full_matrices=problem.m == problem.n),
        "trsm": xp.linalg.solve,
        "syrk": lambda a, out: xp.matmul(a, a.mT, out=out),
        "herk": lambda a, out: xp.matmul(a, a.mT, out=out),  # The conjugation is left out, in the peer's favour.
    }.get(problem.routine, getattr(xp.linalg, problem.routine, None))


def _scipy_call(problem: LinalgProblem) -> Callable[..., object] | None:
    if not has_scipy():
        return None
    import scipy.linalg as la

    return {
        "cholesky": partial(la.cholesky, lower=True, **_UNCHECKED),
        "solve": partial(la.solve, assume_a="general", **_UNCHECKED),
        "qr": partial(la.qr, mode="r", **_UNCHECKED),
        "svd": partial(la.svd, full_matrices=problem.m == problem.n, **_UNCHECKED),
        "trsm": partial(la.solve_triangular, lower=True, **_UNCHECKED),
        **{name: partial(getattr(la, name), **_UNCHECKED) for name in ("lu_factor", "inv", "eigh")},
    }.get(problem.routine)


def has_scipy() -> bool:
    """Before version 1.16, SciPy takes no batches."""
    try:
        import scipy
    except ModuleNotFoundError:
        return False
    return np.lib.NumpyVersion(scipy.__version__) >= "1.16.0"


def _contender(call: Callable[..., object], arrays: list[Array], place: Place) -> LinalgContender:
    """A peer that would take long gets as much of the batch as it does in a tenth of a second."""

    def on(members: int) -> Run:
        return partial(call, *(array[:members] for array in arrays))

    batch = len(arrays[0])
    members = min(16, batch)
    place.synchronous(on(members))()
    while members < batch and (taken := timed(place.synchronous(on(members)))) < 0.05:
        members = min(int(members * min(0.1 / taken, 16)), batch)
    return LinalgContender(place.timeable(on(members)), members)


def on_the_host(problem: LinalgProblem, operands: list[HostArray], place: Place) -> dict[str, LinalgContender]:
    calls = {"NumPy": _plain_call(problem, np), "SciPy": _scipy_call(problem)}
    return {name: _contender(call, operands, place) for name, call in calls.items() if call}


def of_dpnp(problem: LinalgProblem, operands: list[Array], place: Place) -> LinalgContender:
    """It calls oneMKL's LAPACK."""
    import dpnp
    import dpnp.scipy.linalg

    return _contender(_plain_call(problem, dpnp) or partial(dpnp.scipy.linalg.lu_factor, **_UNCHECKED), operands, place)
