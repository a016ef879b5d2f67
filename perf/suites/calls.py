"""The `calls` suite: default calls with new results, as a user writes them, from one member to a large batch."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from rich.table import Table

import batchgemm as bg

from ..call_problems import ROUTINES, CallProblem
from ..call_timers import loop_timer, make_hot
from ..harness import Suite, TimedCase, Timer, take_turns
from ..machine import Machine
from ..places import NumpyPlace, Place, Run, timed
from ..platforms import Needs, Platform
from ..results import OURS, Results, Timing
from ..subjects import warm_up
from ..tables import Row, mean_and_worst, mean_or_none, mean_row, number_table, speed_ups, times
from ..workload import HostArray

_CPU_SIZES, _GPU_SIZES, _CHECKS_SIZES = (3, 11, 30), (6, 9, 16), (3, 8, 16, 32)
_CPU_BATCHES = {"NumPy": (1, 10, 30, 100, 300, 700), "dpnp": (10, 100, 700)}
_GPU_BATCHES = dict.fromkeys(("dpnp", "PyTorch"), (10, 100, 1000, 10_000, 30_000))
_MODULES = {"NumPy": "numpy", "dpnp": "dpnp", "PyTorch": "torch"}
_CPU_LARGE_BYTES, _GPU_LARGE_BYTES = 32 * 10**6, 96 * 10**6  # of the matrices in a large batch
_GPU_CHECKS_BYTES = 1 << 30  # so that these cases time the checks, and not the latency of one more wait
_CHECKS, _WITH_INFO = "checks", "return_info"  # a group of cases, and its peer

_DISTINCT = 2039  # members, which a larger batch repeats. So many Gaussian matrices include ill-conditioned ones.
_ROUNDS, _LARGE_ROUNDS = 7, 5
_HOT_FLOPS = 5e8  # Calls that reach these have made their shape hot.
_SLOW_PEER_SECONDS = 0.05
_MAX_SPECTRAL = 1 << 14  # cuSOLVER's workspace grows with the batch.


@dataclass(frozen=True)
class CallCase(TimedCase):
    problem: CallProblem
    library: str  # whose arrays both sides get
    batch: int
    is_large: bool = False
    times_checks: bool = False  # The peer is then our call with return_info=True.
    samples_in_a_pass = 1  # Each is a loop already.
    warms_up_ahead = True

    @property
    def group(self) -> str:
        return _CHECKS if self.times_checks else self.library

    @property
    def needs(self) -> Needs:
        return Needs(self.problem.dtype, self.batch * self.problem.traffic)

    def __str__(self) -> str:
        size = "large" if self.is_large else f"batch={self.batch}"
        return f"{self.group} {self.problem} {size}"

    def _place(self, machine: Machine) -> Place:
        return NumpyPlace() if self.library == "NumPy" else machine

    def _functions(self) -> dict[str, Callable[..., object]]:
        ours = self.problem.function(bg)
        if self.times_checks:
            return {OURS: ours, _WITH_INFO: partial(ours, return_info=True)}
        peer = importlib.import_module(_MODULES[self.library])
        return {OURS: ours, self.library: self.problem.function(peer)}

    def _calls(self, place: Place, distinct: Sequence[HostArray], members: int) -> dict[str, Run]:
        operands = [place.repeated(operand, members) for operand in distinct]
        return {name: place.synchronous(partial(function, *operands)) for name, function in self._functions().items()}

    def _make_hot(self, calls: dict[str, Run]) -> None:
        for name in (OURS, _WITH_INFO) if self.times_checks else (OURS,):
            make_hot(calls[name], _HOT_FLOPS / (self.batch * self.problem.flops))

    def _check(self, name: str, result: object, place: Place, distinct: Sequence[HostArray], members: int) -> None:
        """A batch that repeats its members has the last of each checked."""
        last = np.arange(members)[-_DISTINCT:] % _DISTINCT
        outputs = result if isinstance(result, tuple) else (result,)
        if name == _WITH_INFO:
            outputs = outputs[:1]
        results = [place.host(output[-len(last) :]) for output in outputs]
        self.problem.check(name, [operand[last] for operand in distinct], results)

    def _peer_call(self, place: Place, distinct: Sequence[HostArray]) -> tuple[Run, int]:
        """A slow peer gets only the start of the batch. The count of its members comes with the call."""
        is_bounded = self.library == "PyTorch" and self.problem.routine in ("eigh", "svd")
        limit = min(self.batch, _MAX_SPECTRAL) if is_bounded else self.batch
        members = min(256, limit)
        while True:
            call = self._calls(place, distinct, members)[self.library]
            call()
            if members == limit or timed(call) > _SLOW_PEER_SECONDS:
                return call, members
            members = min(4 * members, limit)

    def warm_up(self, machine: Machine) -> None:
        distinct = self.problem.operands(min(self.batch, _DISTINCT))
        self._make_hot(self._calls(self._place(machine), distinct, self.batch))

    def measure(self, machine: Machine) -> Timing:
        problem, place = self.problem, self._place(machine)
        distinct = problem.operands(min(self.batch, _DISTINCT))
        calls = self._calls(place, distinct, self.batch)
        self._make_hot(calls)  # These arrays may be aligned otherwise than those of `warm_up`.
        bg.wait_for_kernels()
        members = dict.fromkeys(calls, self.batch)
        # dpnp loops over the members in some routines, which takes seconds for a GPU's batches.
        if (self.is_large or machine.platform.backend == "sycl") and not self.times_checks:
            calls[self.library], members[self.library] = self._peer_call(place, distinct)
        for name, call in calls.items():
            self._check(name, call(), place, distinct, members[name])
        timers = {name: loop_timer(call, members[name], machine) for name, call in calls.items()}
        rounds = take_turns(timers, _LARGE_ROUNDS if self.is_large else _ROUNDS)
        return self.timing(problem, self.batch, rounds, self.group)

    def pass_timer(self, machine: Machine, batch: int) -> Timer:
        distinct = self.problem.operands(min(batch, _DISTINCT))
        call = self._calls(self._place(machine), distinct, batch)[OURS]
        warm_up(call)
        return loop_timer(call, batch, machine)


def _cases(platform: Platform) -> Iterator[CallCase]:
    sizes, batches = (_GPU_SIZES, _GPU_BATCHES) if platform.has_gpu_cases else (_CPU_SIZES, _CPU_BATCHES)
    libraries = ["NumPy", "dpnp"] if platform.backend == "cpu" else [platform.library]
    large_bytes = platform.size_for(_CPU_LARGE_BYTES, _GPU_LARGE_BYTES)
    for library, routine, n in itertools.product(libraries, ROUTINES, sizes):
        problem = CallProblem(routine, n, platform.widest_real)
        yield from (CallCase(problem, library, batch) for batch in batches[library])
        yield CallCase(problem, library, large_bytes // problem.matrix_bytes, is_large=True)
    variants = itertools.product(("solve", "inv"), (None, "pos"), ("float32", "float64"), _CHECKS_SIZES)
    checks_bytes = platform.size_for(_CPU_LARGE_BYTES, _GPU_CHECKS_BYTES)
    for routine, assume_a, dtype, n in variants:
        problem = CallProblem(routine, n, dtype, assume_a)
        yield CallCase(problem, libraries[0], checks_bytes // problem.matrix_bytes, is_large=True, times_checks=True)


def _is_large(case: Timing) -> bool:
    return case.name.endswith(" large")


def _cpu_rows(small: Sequence[Timing]) -> Iterator[Row]:
    ratios = speed_ups((case for case in small if case.batch == 10 and case.shape[0] <= 11), "NumPy")
    yield from mean_and_worst("10 members of n = 3 and 11, against NumPy", ratios, "1x", "0.4x")
    ratios = speed_ups((case for case in small if case.batch >= 100), "NumPy")
    yield from mean_and_worst("100 to 700 members of n = 3 to 30, against NumPy", ratios, "4x", "1x")
    yield from mean_and_worst("10 to 700 members of n = 3 to 30, against dpnp", speed_ups(small, "dpnp"), "8x", "2x")


def _gpu_rows(small: Sequence[Timing]) -> Iterator[Row]:
    for library in _GPU_BATCHES:
        ratios = speed_ups((case for case in small if case.routine not in ("matmul", "det")), library)
        what = f"10 to 30,000 members of n = 6 to 16, against {_MODULES[library]}.linalg"
        yield from mean_and_worst(what, ratios, "1.5x", "0.9x")


def _summary(run: Results) -> Iterator[Row]:
    yield from (_gpu_rows if run.has_gpu_cases else _cpu_rows)([case for case in run.cases if not _is_large(case)])
    for library in _MODULES:
        yield from mean_and_worst(f"a large batch, against {library}", speed_ups(filter(_is_large, run.cases), library))
    if costs := {name: 1 / ratio for name, ratio in speed_ups(run.cases, _WITH_INFO).items()}:
        yield from mean_row("a default solve or inv, over its time with return_info=True", costs)
        worst = max(costs, key=costs.__getitem__)
        yield Row(f"worst of those ({worst})", times(costs[worst]), "1.25x")


def _batch_tables(run: Results, shows_targets: bool) -> Iterator[Table]:
    """They show from which batch size we are faster."""
    for library, batches in (_GPU_BATCHES if run.has_gpu_cases else _CPU_BATCHES).items():
        rows: dict[str, dict[str, float]] = {}
        for case in run.cases:
            if case.group == library:
                column = "large" if _is_large(case) else f"{case.batch:,}"
                rows.setdefault(f"{case.routine} n={case.shape[0]}", {})[column] = case.speed_up()
        if not rows:
            continue
        columns = [*(f"{batch:,}" for batch in batches), "large"]
        table = number_table(f"Our speed over {library}'s, by batch size", "routine", columns)
        for label, row in rows.items():
            table.add_row(label, *(times(row.get(column)) for column in columns))
        means = (mean_or_none([row[column] for row in rows.values() if column in row]) for column in columns)
        table.add_row("geometric mean", *map(times, means))
        yield table


SUITE = Suite(_cases, _summary, _batch_tables, shows_whole_calls=True)
