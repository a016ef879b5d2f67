"""batchgemm and its peers, each set up to compute one workload into a result that it already has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dpnp
import numpy as np

import batchgemm

from . import libxsmm
from .machine import Contender
from .places import Run
from .saved import OURS
from .workload import Workload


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
    host_a, host_b, initial = map(workload.whole, (workload.a, workload.b, workload.c))
    a, b, c = (dpnp.asarray(x, device=device) for x in (host_a, host_b, initial))
    host_c, queue = initial.copy(), c.sycl_queue
    update = {"c": c, "alpha": -1, "beta": 1} if case.updates else {}
    with_dpnp = _with_matmul(dpnp, workload, a, b, c)

    def ours() -> None:
        batchgemm.gemm(a, b, trans_a=case.ops[0], trans_b=case.ops[1], out=c, **update)
        queue.wait()

    def theirs() -> None:
        with_dpnp()
        queue.wait()

    def contender(name: str, run: Run, result: Any) -> Contender:
        def check() -> None:
            result[...] = initial
            run()
            workload.check(name, dpnp.asnumpy(result))

        return Contender(run, check)

    runs: dict[str, tuple[Run, Any]] = {
        OURS: (ours, c),
        "dpnp": (theirs, c),
        "NumPy": (_with_matmul(np, workload, host_a, host_b, host_c), host_c),
    }
    if not case.is_complex and libxsmm.library() is not None:
        # On the CPU device these are host addresses: the same memory, alignment and pages as ours.
        addresses = a.get_array()._pointer, b.get_array()._pointer, c.get_array()._pointer
        runs["LIBXSMM"] = libxsmm.runner(case, workload.batch, *addresses, queue.wait), c
    return {name: contender(name, *run) for name, run in runs.items()}
