"""The benchmark on a CPU that has no SYCL device, on NumPy arrays. `cpu.py` builds on it."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from functools import cached_property, partial

import numpy as np

import batchgemm
from batchgemm.runtime.opencl_runtime import no_cpu_device_advice
from batchgemm_kernels.abi.scalars import CACHE_LINE

from . import linalg_peers
from .cpu_roofline import Roofline
from .gemm_matmul import with_matmul
from .linalg_problems import LinalgProblem
from .machine import GemmContender, LinalgContender, Machine, wait_for_idle_threads
from .places import Array, NumpyPlace, Run, timed
from .platforms import Platform
from .results import OURS, Figure
from .workload import Workload

_WINDOW = 0.05  # seconds


class HostMachine(NumpyPlace, Machine):
    def __init__(self, platform: Platform) -> None:
        self.platform = platform
        self.title = f"{self.device}, {self.device.compute_units} threads"

    def _aligned_ones(self, count: int) -> Array:
        """The probes' streaming stores need whole cache lines."""
        block = np.ones(count + CACHE_LINE // 4, "float32")
        return block[-block.ctypes.data % CACHE_LINE // 4 :][:count]

    @cached_property
    def _roofline(self) -> Roofline:
        return Roofline(self._aligned_ones, self.working_set)

    def gemm_contenders(self, workload: Workload) -> dict[str, GemmContender]:
        problem = workload.problem
        a, b, initial = map(workload.whole, (workload.a, workload.b, workload.c))
        c = initial.copy()

        def check(name: str, run: Run) -> None:
            c[...] = initial
            run()
            workload.check(name, c)

        ours = partial(batchgemm.gemm, a, b, **problem.keywords(c))
        runs: dict[str, Run] = {OURS: ours, "NumPy": with_matmul(np, problem, a, b, c)}
        return {name: GemmContender(run, partial(check, name, run)) for name, run in runs.items()}

    def matmul_peers(self, a: Array, b: Array) -> dict[str, tuple[Run, Array]]:
        host_a, host_b = self.host(a), self.host(b)
        out = np.empty((*a.shape[:-1], b.shape[-1]), a.dtype)
        return {"NumPy": (lambda: np.matmul(host_a, host_b, out=out), out)}

    def linalg_peers(self, problem: LinalgProblem, operands: list[Array]) -> dict[str, LinalgContender]:
        return linalg_peers.on_the_host(problem, [*map(self.host, operands)], self)

    def probes(self, dtype: str) -> Mapping[str, Run]:
        return self._roofline.probes

    def roofline(self, seconds: Mapping[str, float], dtype: str) -> tuple[float, float]:
        return self._roofline.bandwidth(seconds), self._roofline.peak(seconds, dtype)

    def settle(self) -> None:
        wait_for_idle_threads()

    def seconds(self, run: Run) -> float:
        """The median of the calls that fill a window, and of three unless they are very long.

        On a shared machine, the minimum would favour whichever has the shortest calls.
        """
        self.settle()
        samples = [timed(run)]
        while sum(samples) < (3 if len(samples) < 3 else 1) * _WINDOW:
            samples.append(timed(run))
        return statistics.median_low(samples)

    def missing_peers(self, routine: str) -> list[str]:
        missing = []
        if self.platform.backend == "host":
            missing.append(f"dpnp is left out: it needs the SYCL CPU device. {no_cpu_device_advice()}")
        if routine != "gemm" and not linalg_peers.has_scipy():
            missing.append("SciPy is left out: it needs to be installed, in version 1.16 or later.")
        return missing

    def overheads(self, thorough: bool) -> Iterator[Figure]:
        yield Figure("the memory's bandwidth", self.bandwidth / 1e9, "GB/s")
