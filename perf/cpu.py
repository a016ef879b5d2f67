"""The benchmark on the CPU: dpnp arrays on the SYCL CPU device, beside dpnp and the host's libraries."""

from __future__ import annotations

from collections.abc import Iterator

import dpnp

from . import dpnp_overheads, gemm_cpu, libxsmm, linalg_peers
from .host import HostMachine
from .linalg_problems import LinalgProblem
from .machine import GemmContender, LinalgContender
from .places import Array, DpnpPlace, Run
from .platforms import Platform
from .results import Figure
from .workload import Workload


class CpuMachine(DpnpPlace, HostMachine):
    def __init__(self, platform: Platform) -> None:
        DpnpPlace.__init__(self, platform.device.id)
        HostMachine.__init__(self, platform)

    def _aligned_ones(self, count: int) -> Array:
        return dpnp.ones(count, dtype="float32", sycl_queue=self.queue)

    def gemm_contenders(self, workload: Workload) -> dict[str, GemmContender]:
        return gemm_cpu.contenders(workload, self.device.id)

    def matmul_peers(self, a: Array, b: Array) -> dict[str, tuple[Run, Array]]:
        out = dpnp.empty_like(a, shape=(*a.shape[:-1], b.shape[-1]))
        return {"dpnp": (self.timeable(lambda: dpnp.matmul(a, b, out=out)), out), **super().matmul_peers(a, b)}

    def linalg_peers(self, problem: LinalgProblem, operands: list[Array]) -> dict[str, LinalgContender]:
        return {**super().linalg_peers(problem, operands), "dpnp": linalg_peers.of_dpnp(problem, operands, self)}

    def missing_peers(self, routine: str) -> list[str]:
        if routine == "gemm" and not libxsmm.library():
            return ["LIBXSMM is left out: it needs cc and libxsmm-dev."]
        return super().missing_peers(routine)

    def overheads(self, thorough: bool) -> Iterator[Figure]:
        yield from super().overheads(thorough)
        yield from dpnp_overheads.small_calls(self.device.id, "float64")
        if thorough:
            yield from dpnp_overheads.new_processes(self.device.id)
