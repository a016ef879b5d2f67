"""The `mkl` suite: plain calls beside oneMKL's strided batches, inside the caches and beyond them.

The arrays are NumPy's. A SYCL device gets the products alone, on dpnp's.
"""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

import batchgemm as bg

from .. import mkl_library
from ..gemm_problems import TYPES, GemmProblem
from ..harness import Suite, TimedCase, Timer, member_timer, take_turns
from ..linalg_problems import LinalgProblem
from ..machine import Machine
from ..places import Run, timed
from ..platforms import Needs, Platform
from ..results import OURS, Results, Timing
from ..subjects import warm_up
from ..tables import Row, mean_row, speed_ups, worst_row
from ..workload import Workload

_PEER = "MKL"
_SIZES = {"gemm": (3, 5, 8, 12, 20, 32, 50, 100, 160), "lu_factor": (3, 8, 20, 50, 160)}
_MEGABYTES = 1, 96
_GEMM_TARGETS = {"1MB": "1.2x", "96MB": "2.3x", "worst": "0.85x"}
_ROUNDS, _DISTINCT = 3, 3
_WARM_UP_BYTES = 400e6  # These make the smallest case hot.


class _Contest(NamedTuple):
    """Both sides' calls, warmed up and checked."""

    problem: GemmProblem | LinalgProblem
    batch: int
    runs: dict[str, Run]
    restore: Run | None = None  # It restores the operands that a run overwrites.


def _gemm(dtype: str, n: int, size: int) -> _Contest:
    workload = Workload(GemmProblem(dtype, n, n, n), size)
    a, b, out = map(workload.whole, (workload.a, workload.b, workload.c))
    runs: dict[str, Run] = {OURS: partial(bg.matmul, a, b, out), _PEER: mkl_library.gemm(a, b, out)}
    warm_up(runs[OURS], int(_WARM_UP_BYTES / size))
    for name, run in runs.items():
        out[...] = np.nan
        run()
        workload.check(name, out)
    return _Contest(workload.problem, workload.batch, runs)


def _sycl_gemm(machine: Machine, dtype: str, n: int, size: int) -> _Contest:
    workload = Workload(GemmProblem(dtype, n, n, n), size)
    contenders = machine.gemm_contenders(workload)
    if "oneMKL" not in contenders:
        raise RuntimeError(f"the mkl suite cannot run. {' '.join(machine.missing_peers('gemm'))}")
    warm_up(contenders[OURS].run, int(_WARM_UP_BYTES / size))
    for contender in contenders.values():
        contender.check()
    return _Contest(workload.problem, workload.batch, {OURS: contenders[OURS].run, _PEER: contenders["oneMKL"].run})


def _lu_factor(dtype: str, n: int, size: int) -> _Contest:
    """Both sides work in place, on column-major members."""
    problem = LinalgProblem("lu_factor", n, dtype)
    (distinct,) = problem.operands(_DISTINCT)
    batch = -(-size // distinct[0].nbytes)
    given = np.resize(distinct.mT, (batch, n, n)).mT
    a = given.copy("K")
    pivots = np.empty((batch, n), "int64")
    ours = partial(bg.linalg.lu_factor, a, overwrite_a=True, check_finite=False)
    theirs = mkl_library.getrf(a, pivots)
    restore = partial(np.copyto, a, given)

    _, factors = warm_up(lambda: (restore(), ours()), int(_WARM_UP_BYTES / size))
    problem.check([given[:_DISTINCT]], [output[:_DISTINCT] for output in factors])
    restore()
    theirs()
    problem.check([given[:_DISTINCT]], [a[:_DISTINCT], pivots[:_DISTINCT] - 1])
    return _Contest(problem, batch, {OURS: ours, _PEER: theirs}, restore)


def _seconds(machine: Machine, restore: Run | None, run: Run) -> float:
    """Restoring the operands is not timed."""
    if restore is None:
        return machine.seconds(run)
    samples = []

    def restore_and_time() -> None:
        restore()
        samples.append(timed(run))

    machine.seconds(restore_and_time)
    return statistics.median(samples)


@dataclass(frozen=True)
class MklCase(TimedCase):
    routine: str
    dtype: str
    n: int
    megabytes: int

    def __str__(self) -> str:
        return f"{self.routine} {self.dtype} n={self.n} {self.megabytes}MB"

    @property
    def needs(self) -> Needs:
        return Needs(self.dtype, self.megabytes * 10**6)

    def _contest(self, machine: Machine) -> _Contest:
        gemm = partial(_sycl_gemm, machine) if machine.platform.backend == "sycl" else _gemm
        return (gemm if self.routine == "gemm" else _lu_factor)(self.dtype, self.n, self.megabytes * 10**6)

    def measure(self, machine: Machine) -> Timing:
        problem, batch, runs, restore = self._contest(machine)
        timers = {name: member_timer(partial(_seconds, machine, restore), run, batch) for name, run in runs.items()}
        return self.timing(problem, batch, take_turns(timers, _ROUNDS), group=f"{self.megabytes}MB")

    def pass_timer(self, machine: Machine, batch: int) -> Timer:
        contest = self._contest(machine)

        def timer() -> float:
            if contest.restore:
                contest.restore()
            return machine.sample(contest.runs[OURS]) / batch

        machine.settle()  # MKL's threads still spin after its check.
        return timer


def _cases(platform: Platform) -> Iterator[MklCase]:
    for routine in {"cuda": [], "hip": [], "sycl": ["gemm"]}.get(platform.backend, [*_SIZES]):
        for megabytes, dtype, n in itertools.product(_MEGABYTES, TYPES, _SIZES[routine]):
            yield MklCase(routine, dtype, n, megabytes)


def _summary(run: Results) -> Iterator[Row]:
    for routine in _SIZES:
        cases = [case for case in run.cases if case.routine == routine]
        targets = _GEMM_TARGETS if routine == "gemm" else {}
        for group in dict.fromkeys(case.group for case in cases):
            ratios = speed_ups((case for case in cases if case.group == group), _PEER)
            yield from mean_row(f"{routine}, {group}", ratios, targets.get(group, ""))
        yield from worst_row("worst of those", speed_ups(cases, _PEER), targets.get("worst", ""))


SUITE = Suite(_cases, _summary)
