"""What the benchmark needs from the device that it runs on: a timer, a roofline and the vendors' libraries."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from batchgemm.core.device import Device

from .linalg_problems import LinalgProblem
from .places import Array, Place, Run
from .platforms import Platform
from .results import Figure
from .workload import Workload


class GemmContender(NamedTuple):
    run: Run  # It computes the workload into a result that it already has.
    check: Callable[[], None]  # It runs once from the workload's c, and raises if the result is wrong.


class LinalgContender(NamedTuple):
    run: Run
    members: int  # A slow peer takes only the start of the batch.
    restore: Run | None = None  # It restores the operands that the run overwrites.


def wait_for_idle_threads() -> None:
    """A BLAS's threads spin for a tenth of a second after a call, which would slow whoever is timed next."""
    nap = 0.01
    for _ in range(50):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return


class Machine(Place):
    platform: Platform
    title: str

    @property
    def device(self) -> Device:
        return self.platform.device

    @property
    def working_set(self) -> int:
        return self.platform.working_set

    @abstractmethod
    def settle(self) -> None:
        """Wait until the last contender has left the device idle."""

    @abstractmethod
    def seconds(self, run: Run) -> float:
        """The seconds of a run, from several calls."""

    @abstractmethod
    def probes(self, dtype: str) -> Mapping[str, Run]:
        """Runs that show the roofline."""

    @abstractmethod
    def roofline(self, seconds: Mapping[str, float], dtype: str) -> tuple[float, float]:
        """Bytes and flops a second, from the times of the probes."""

    @cached_property
    def bandwidth(self) -> float:
        """Bytes a second, by the best of three rounds of the probes."""
        dtype = self.platform.widest_real
        rounds = ({name: self.seconds(run) for name, run in self.probes(dtype).items()} for _ in range(3))
        return max(self.roofline(seconds, dtype)[0] for seconds in rounds)

    @abstractmethod
    def gemm_contenders(self, workload: Workload) -> dict[str, GemmContender]:
        """batchgemm and its peers."""

    @abstractmethod
    def matmul_peers(self, a: Array, b: Array) -> dict[str, tuple[Run, Array]]:
        """Each peer's product of two arrays, and the result that it fills."""

    @abstractmethod
    def linalg_peers(self, problem: LinalgProblem, operands: list[Array]) -> dict[str, LinalgContender]: ...

    def missing_peers(self, routine: str) -> list[str]:
        """A sentence on each optional peer of this routine that is not installed."""
        return []

    @abstractmethod
    def overheads(self, thorough: bool) -> Iterable[Figure]:
        """What a product costs besides its arithmetic. `thorough` adds the figures that take long to measure."""
