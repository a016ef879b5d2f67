"""The CPU's peers for the `linalg` suite: NumPy, SciPy and dpnp, none of which checks its input."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import dpnp
import dpnp.scipy.linalg
import numpy as np

from .linalg_cases import LinalgCase, Peer

_UNCHECKED = {"check_finite": False}


def _plain_call(case: LinalgCase, xp: Any) -> Any:
    """NumPy's or dpnp's, if it has one."""
    return {
        "qr": partial(xp.linalg.qr, mode="raw"),
        "svd": partial(xp.linalg.svd, full_matrices=case.m == case.n),
        "trsm": xp.linalg.solve,
        "syrk": lambda a, out: xp.matmul(a, a.mT, out=out),
        "herk": lambda a, out: xp.matmul(a, a.mT, out=out),  # the conjugation is left out, in the peer's favour
    }.get(case.routine, getattr(xp.linalg, case.routine, None))


def _scipy_call(case: LinalgCase) -> Any:
    if not has_scipy():
        return None
    import scipy.linalg as la

    return {
        "cholesky": partial(la.cholesky, lower=True, **_UNCHECKED),
        "solve": partial(la.solve, assume_a="general", **_UNCHECKED),
        "qr": partial(la.qr, mode="r", **_UNCHECKED),
        "svd": partial(la.svd, full_matrices=case.m == case.n, **_UNCHECKED),
        "trsm": partial(la.solve_triangular, lower=True, **_UNCHECKED),
        **{name: partial(getattr(la, name), **_UNCHECKED) for name in ("lu_factor", "inv", "eigh")},
    }.get(case.routine)


def has_scipy() -> bool:
    """An earlier SciPy takes no batches."""
    try:
        import scipy
    except ModuleNotFoundError:
        return False
    return np.lib.NumpyVersion(scipy.__version__) >= "1.16.0"


def peers(case: LinalgCase, operands: list[Any], seconds: Callable[[Peer], float]) -> dict[str, Peer]:
    """A peer that would take long gets as much of the batch as it does in a tenth of a second."""
    on_host, batch, found = [dpnp.asnumpy(each) for each in operands], len(operands[0]), {}

    def on(call: Callable[..., Any], arrays: list[Any], members: int) -> Peer:
        own = [each[:members] for each in arrays]
        return Peer(lambda: (call(*own), operands[0].sycl_queue.wait()), members)

    for name, call, arrays in (
        ("NumPy", _plain_call(case, np), on_host),
        ("SciPy", _scipy_call(case), on_host),
        ("dpnp", _plain_call(case, dpnp) or partial(dpnp.scipy.linalg.lu_factor, **_UNCHECKED), operands),
    ):
        if call:
            members = min(16, batch)
            on(call, arrays, members).run()
            while members < batch and (taken := seconds(on(call, arrays, members))) < 0.05:
                members = min(int(members * min(0.1 / taken, 16)), batch)
            found[name] = on(call, arrays, members)
    return found
