"""batchgemm and its peers, each set up to compute one workload into a result that it already has."""

from __future__ import annotations

import dpnp
import numpy as np

import batchgemm

from . import libxsmm
from .gemm_matmul import with_matmul
from .machine import GemmContender
from .places import Array, Run
from .results import OURS
from .workload import Workload


def contenders(workload: Workload, device: str) -> dict[str, GemmContender]:
    problem = workload.problem
    host_a, host_b, initial = map(workload.whole, (workload.a, workload.b, workload.c))
    a, b, c = (dpnp.asarray(x, device=device) for x in (host_a, host_b, initial))
    host_c = initial.copy()
    queue = c.sycl_queue
    keywords = problem.keywords(c)
    with_dpnp = with_matmul(dpnp, problem, a, b, c)

    def ours() -> None:
        batchgemm.gemm(a, b, **keywords)
        queue.wait()

    def theirs() -> None:
        with_dpnp()
        queue.wait()

    def contender(name: str, run: Run, result: Array) -> GemmContender:
        def check() -> None:
            result[...] = initial
            run()
            workload.check(name, dpnp.asnumpy(result))

        return GemmContender(run, check)

    runs: dict[str, tuple[Run, Array]] = {
        OURS: (ours, c),
        "dpnp": (theirs, c),
        "NumPy": (with_matmul(np, problem, host_a, host_b, host_c), host_c),
    }
    if not problem.is_complex and libxsmm.library() is not None:
        # On the CPU device these are host addresses: the same memory, alignment and pages as ours.
        addresses = a.get_array()._pointer, b.get_array()._pointer, c.get_array()._pointer
        runs["LIBXSMM"] = libxsmm.runner(problem, workload.batch, *addresses, queue.wait), c
    return {name: contender(name, *run) for name, run in runs.items()}
