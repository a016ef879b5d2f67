"""The CPU's peers for the `linalg` suite: NumPy, SciPy and dpnp, none of which checks its input."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import dpnp
import dpnp.scipy.linalg
import numpy as np
import scipy.linalg

from .linalg_cases import LinalgCase, Peer

ON_HOST = "NumPy", "SciPy"  # the peers that take NumPy arrays


def _calls(routine: str, xp: Any, la: Any) -> dict[str, Callable[..., Any]]:
    """One library's plain routines, and those of its SciPy."""
    unchecked = {"check_finite": False}
    plain: Any = {
        "qr": partial(xp.linalg.qr, mode="raw"),
        "syrk": lambda a, out: xp.matmul(a, a.mT, out=out),
        "herk": lambda a, out: xp.matmul(a, a.mT, out=out),  # the conjugation is left out, in the peer's favour
    }.get(routine, getattr(xp.linalg, routine, None))
    if la is not scipy.linalg:
        return {"dpnp": partial(la.lu_factor, **unchecked) if routine == "lu_factor" else plain or xp.linalg.solve}
    theirs: dict[str, Any] = {
        "cholesky": partial(la.cholesky, lower=True, **unchecked),
        "solve": partial(la.solve, assume_a="general", **unchecked),
        "qr": partial(la.qr, mode="r", **unchecked),
        "trsm": partial(la.solve_triangular, lower=True, **unchecked),
        **{name: partial(getattr(la, name), **unchecked) for name in ("lu_factor", "inv", "eigh", "svd")},
    }
    found = {"NumPy": xp.linalg.solve if routine == "trsm" else plain, "SciPy": theirs.get(routine)}
    return {name: call for name, call in found.items() if call}


def peers(case: LinalgCase, operands: list[Any], seconds: Callable[[Peer], float]) -> dict[str, Peer]:
    """A peer that would take long gets as much of the batch as it does in a tenth of a second."""
    on_host, batch, found = [dpnp.asnumpy(each) for each in operands], len(operands[0]), {}

    def on(call: Callable[..., Any], arrays: list[Any], members: int) -> Peer:
        own = [each[:members] for each in arrays]
        return Peer(lambda: (call(*own), operands[0].sycl_queue.wait()), members)

    for arrays, calls in (
        (on_host, _calls(case.routine, np, scipy.linalg)),
        (operands, _calls(case.routine, dpnp, dpnp.scipy.linalg)),
    ):
        for name, call in calls.items():
            members = min(16, batch)
            on(call, arrays, members).run()
            while members < batch and (taken := seconds(on(call, arrays, members))) < 0.05:
                members = min(int(members * min(0.1 / taken, 16)), batch)
            found[name] = on(call, arrays, members)
    return found
