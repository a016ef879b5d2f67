"""The benchmark on a SYCL device that its id names. The peers are dpnp and oneMKL, on that device's queue."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from functools import cached_property, partial

import dpnp

import batchgemm

from . import dpnp_overheads, linalg_peers, mkl_sycl
from .gemm_matmul import with_matmul
from .gemm_problems import GemmProblem, real_dtype
from .linalg_problems import LinalgProblem
from .machine import GemmContender, LinalgContender, Machine, wait_for_idle_threads
from .places import Array, Run, SyclPlace
from .platforms import Platform
from .results import OURS, Figure
from .workload import Workload

MKL = "oneMKL"
_CPU_PEAK_SIZE, _GPU_PEAK_SIZE = 768, 3072  # of the one large product that shows the peak
_SAMPLES, _CALLS = 3, 4
_LONG_CALL = 0.05  # seconds, beside which a launch does not count


class SyclMachine(SyclPlace, Machine):
    def __init__(self, platform: Platform) -> None:
        SyclPlace.__init__(self, platform.device.id)
        self.platform = platform
        self.title = f"{self.device}, {self.device.compute_units} compute units"
        self._peak_size = _CPU_PEAK_SIZE if self.device.kind == "cpu" else _GPU_PEAK_SIZE
        self._squares: dict[str, Array] = {}

    def _peers(self, problem: GemmProblem, a: Array, b: Array, c: Array) -> dict[str, Run]:
        """dpnp comes first, since it reports the errors of oneMKL."""
        direct = {MKL: mkl_sycl.gemm(problem, a, b, c)} if mkl_sycl.functions() else {}
        return {"dpnp": with_matmul(dpnp, problem, a, b, c), **direct}

    def gemm_contenders(self, workload: Workload) -> dict[str, GemmContender]:
        problem = workload.problem
        a, b, initial = (self.repeated(operand, workload.batch) for operand in (workload.a, workload.b, workload.c))
        c = initial.copy()

        def check(name: str, run: Run) -> None:
            c[...] = initial
            run()
            workload.check(name, self.host(c))  # The device may lack the float64 of the check.

        ours: Run = partial(batchgemm.gemm, a, b, **problem.keywords(c))
        runs = {OURS: ours, **self._peers(problem, a, b, c)}
        return {name: GemmContender(run, partial(check, name, run)) for name, run in runs.items()}

    def matmul_peers(self, a: Array, b: Array) -> dict[str, tuple[Run, Array]]:
        (batch, m, k), n = a.shape, b.shape[-1]
        problem = GemmProblem(a.dtype.name, m, n, k)
        outs = {name: dpnp.empty_like(a, shape=(batch, m, n)) for name in ("dpnp", MKL)}
        found = {name: (self._peers(problem, a, b, out).get(name), out) for name, out in outs.items()}
        return {name: (run, out) for name, (run, out) in found.items() if run}

    def linalg_peers(self, problem: LinalgProblem, operands: list[Array]) -> dict[str, LinalgContender]:
        return {"dpnp": linalg_peers.of_dpnp(problem, operands, self)}

    def missing_peers(self, routine: str) -> list[str]:
        is_missing = routine == "gemm" and not mkl_sycl.functions()
        return ["oneMKL is timed only through dpnp: this release has another gemm_batch."] if is_missing else []

    @cached_property
    def _triad(self) -> list[Array]:
        return [dpnp.ones(self.working_set // 12, dtype="float32", sycl_queue=self.queue) for _ in range(3)]

    def probes(self, dtype: str) -> Mapping[str, Run]:
        x, y, z = self._triad
        if (real := real_dtype(dtype)) not in self._squares:
            self._squares[real] = dpnp.ones((2, self._peak_size, self._peak_size), dtype=real, sycl_queue=self.queue)
        square, product = self._squares[real]
        return {
            "triad": lambda: dpnp.add(x, y, out=z),
            "copy": lambda: dpnp.copyto(z, x),
            "peak": lambda: dpnp.matmul(square, square, out=product),
        }

    def roofline(self, seconds: Mapping[str, float], dtype: str) -> tuple[float, float]:
        size = self._triad[0].nbytes
        return max(3 * size / seconds["triad"], 2 * size / seconds["copy"]), 2 * self._peak_size**3 / seconds["peak"]

    def settle(self) -> None:
        self.wait()
        wait_for_idle_threads()

    def seconds(self, run: Run) -> float:
        """Several calls share one wait, so that the device works while the host submits the next."""
        self.settle()
        self.sample(run)  # The device may have slowed its clock, and a first call may build a kernel.
        if (single := self.sample(run)) > _LONG_CALL:
            return single
        return statistics.median(self.sample(run, _CALLS) for _ in range(_SAMPLES))

    def overheads(self, thorough: bool) -> Iterator[Figure]:
        yield Figure("the memory's bandwidth", self.bandwidth / 1e9, "GB/s")
        yield from dpnp_overheads.small_calls(self.device.id, self.platform.widest_real)
