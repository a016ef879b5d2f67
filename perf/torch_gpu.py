"""The benchmark on an AMD or NVIDIA GPU. The peer is PyTorch, with TF32 off. `cuda.py` builds on it."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from functools import cache

import torch

import batchgemm

from . import linalg_torch
from .gemm_problems import real_dtype
from .linalg_problems import LinalgProblem
from .machine import GemmContender, LinalgContender, Machine
from .places import Array, Run, TorchPlace, timed
from .platforms import Platform
from .results import OURS, Figure
from .workload import Workload

_PEAK_SIZE = 3072  # of the one large product that shows the peak
_HOST_ROUNDS, _HOST_CALLS = 21, 300


class TorchMachine(TorchPlace, Machine):
    gemm_peer = "PyTorch"  # On ROCm it chooses between rocBLAS and hipBLASLt.

    def __init__(self, platform: Platform) -> None:
        super().__init__(platform.device.id)
        self.platform = platform
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        self.title = self.device.name
        self._triad = [torch.rand(self.working_set // 12, device="cuda") for _ in range(3)]

    def gemm_contenders(self, workload: Workload) -> dict[str, GemmContender]:
        problem = workload.problem
        a, b, initial = (self.repeated(operand, workload.batch) for operand in (workload.a, workload.b, workload.c))
        c = initial.clone()
        keywords = problem.keywords(c)
        left, right = (
            x if op == "N" else x.mT if op == "T" else x.mH for x, op in zip((a, b), problem.ops, strict=True)
        )

        def contender(name: str, run: Run) -> GemmContender:
            def check() -> None:
                c.copy_(initial)
                run()
                workload.check(name, c, self.array)

            return GemmContender(run, check)

        runs: dict[str, Run] = {
            OURS: lambda: batchgemm.gemm(a, b, **keywords),
            self.gemm_peer: lambda: (
                c.baddbmm_(left, right, alpha=-1) if problem.updates else torch.bmm(left, right, out=c)
            ),
        }
        return {name: contender(name, run) for name, run in runs.items()}

    def matmul_peers(self, a: Array, b: Array) -> dict[str, tuple[Run, Array]]:
        out = a.new_empty((*a.shape[:-1], b.shape[-1]))
        return {self.gemm_peer: (lambda: torch.bmm(a, b, out=out), out)}

    def linalg_peers(self, problem: LinalgProblem, operands: list[Array]) -> dict[str, LinalgContender]:
        return {"PyTorch": linalg_torch.peer(problem, operands)}

    def probes(self, dtype: str) -> Mapping[str, Run]:
        x, y, z = self._triad
        square, product = _squares(real_dtype(dtype), self.device.id)
        return {"triad": lambda: torch.add(x, y, out=z), "peak": lambda: torch.mm(square, square, out=product)}

    def roofline(self, seconds: Mapping[str, float], dtype: str) -> tuple[float, float]:
        return 3 * self._triad[0].nbytes / seconds["triad"], 2 * _PEAK_SIZE**3 / seconds["peak"]

    def settle(self) -> None:
        torch.cuda.synchronize()

    def seconds(self, run: Run) -> float:
        return self.sample(run, calls=3)

    def overheads(self, thorough: bool) -> Iterator[Figure]:
        a, b = torch.randn(2, 16, 8, 8, dtype=torch.float64, device="cuda")
        yield from _host_times("into out", a, b, torch.empty_like(a))
        yield from _host_times("new result", a, b, None)


@cache
def _squares(dtype: str, device_id: str) -> Array:
    """The id is only a key. Its device is the current one."""
    return torch.randn(2, _PEAK_SIZE, _PEAK_SIZE, dtype=getattr(torch, dtype), device="cuda")


def _host_microseconds(run: Run) -> float:
    """The loop does not wait for the GPU."""
    torch.cuda.synchronize()
    return timed(lambda: any(run() is None for _ in range(_HOST_CALLS))) / _HOST_CALLS * 1e6


def _host_times(result: str, a: Array, b: Array, out: Array) -> Iterator[Figure]:
    planned = batchgemm.plan(a, b, out=out)
    runs = lambda: torch.bmm(a, b, out=out), lambda: planned(a, b, out=out), lambda: batchgemm.gemm(a, b, out=out)
    rounds = [[_host_microseconds(run) for run in runs] for _ in range(_HOST_ROUNDS)]
    theirs, *ours = map(statistics.median, zip(*rounds, strict=True))
    for call, microseconds in zip(("planned", "plain"), ours, strict=True):
        what = f"host time of a {call} call, {result}"
        yield Figure(what, microseconds, "us")
        yield Figure(f"{what}, over torch.bmm's", microseconds / theirs, "x")
