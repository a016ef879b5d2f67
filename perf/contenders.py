"""batchgemm and its peers, each set up to compute one workload into a result that it already has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dpnp
import numpy as np

import batchgemm

from . import libxsmm
from .workload import HostArray, Workload

OURS = "batchgemm"


@dataclass(frozen=True)
class Contender:
    run: Callable[[], object]  # returns once the result is complete
    fresh_result: Callable[[], HostArray]  # of one run from the workload's own c


def _contender(run: Callable[[], object], c: Any, workload: Workload) -> Contender:
    def fresh_result() -> HostArray:
        c[...] = workload.c
        run()
        return c if isinstance(c, np.ndarray) else dpnp.asnumpy(c)

    return Contender(run, fresh_result)


def _with_matmul(library: Any, workload: Workload, a: Any, b: Any, c: Any) -> Callable[[], None]:
    """What a user of `matmul` has to write. Its temporaries are allocated ahead."""
    case = workload.case
    conjugates = [
        library.empty_like(x) if op == "C" and case.is_complex else None for x, op in zip((a, b), case.ops, strict=True)
    ]
    product = library.empty_like(c) if case.updates else c

    def run() -> None:
        factors = []
        for x, op, conjugate in zip((a, b), case.ops, conjugates, strict=True):
            x = x if conjugate is None else library.conj(x, out=conjugate)
            factors.append(x if op == "N" else x.mT)
        library.matmul(*factors, out=product)
        if case.updates:
            library.subtract(c, product, out=c)

    return run


def contenders(workload: Workload, device: str) -> dict[str, Contender]:
    case = workload.case
    a, b, c = (dpnp.asarray(x, device=device) for x in (workload.a, workload.b, workload.c))
    host_c, queue = workload.c.copy(), c.sycl_queue
    update = {"c": c, "alpha": -1, "beta": 1} if case.updates else {}
    with_dpnp = _with_matmul(dpnp, workload, a, b, c)

    def ours() -> None:
        batchgemm.gemm(a, b, trans_a=case.ops[0], trans_b=case.ops[1], out=c, **update)
        queue.wait()

    def theirs() -> None:
        with_dpnp()
        queue.wait()

    found = {
        OURS: _contender(ours, c, workload),
        "dpnp": _contender(theirs, c, workload),
        "NumPy": _contender(_with_matmul(np, workload, workload.a, workload.b, host_c), host_c, workload),
    }
    if not case.is_complex and libxsmm.library() is not None:
        # On the CPU device these are host addresses: the same memory, alignment and pages as ours.
        addresses = [x.get_array()._pointer for x in (a, b, c)]
        found["LIBXSMM"] = _contender(libxsmm.runner(case, workload.batch, *addresses, queue.wait), c, workload)
    return found
