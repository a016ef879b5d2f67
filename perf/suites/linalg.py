"""The `linalg` suite: each routine's public call on a large batch, beside the fastest peer."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from rich.table import Table

from ..harness import Suite, TimedCase, Timer, member_timer, take_turns
from ..linalg_problems import DISTINCT, OUR_CALLS, LinalgProblem
from ..machine import LinalgContender, Machine
from ..platforms import Needs, Platform
from ..results import OURS, OURS_ON_HOST, ROOFLINE, Results, Timing
from ..subjects import linalg_call, subject, warm_up
from ..tables import Cell, mean_or_none, number_table, share, speed_ups, times

_ROUNDS = 3
_CPU_WORKING_SET, _GPU_WORKING_SET = 32 << 20, 1 << 30
_CHECKED_BYTES = 64 << 20  # The check runs on the host, in complex128.
_HOST_PEERS = "NumPy", "SciPy"  # These take NumPy arrays.
_FACTORISATIONS = ("cholesky", "lu_factor", "solve", "inv", "qr", "trsm")
_DTYPES = {
    "64-bit": ("float64", "complex128"),
    "32-bit": ("float32", "complex64"),
    "off-list": ("float64", "complex128"),
}


class _SizeClass(NamedTuple):
    routines: tuple[str, ...]
    sizes: tuple[int, ...]
    off_list_sizes: tuple[int, ...]
    cpu_target: str
    gpu_target: str


_SIZE_CLASSES = (
    _SizeClass(_FACTORISATIONS, (4, 8, 16, 32), (6, 21), "5x", "3x, or 75%"),
    _SizeClass(_FACTORISATIONS, (64, 128), (90,), "1.5x", "1.3x"),
    _SizeClass(("eigh", "svd"), (4, 8, 16), (3, 11), "3x", "4x"),
    _SizeClass(("eigh", "svd"), (32, 64), (45,), "1.2x", "1.2x"),
    _SizeClass(("syrk", "herk"), (16, 32, 64, 128), (50,), "1.3x", "1.1x"),
)


def _member_seconds(machine: Machine, contender: LinalgContender) -> float:
    """A contender that restores its operands is charged for the rest alone."""
    if not (restore := contender.restore):
        return machine.seconds(contender.run) / contender.members
    both = machine.seconds(lambda: (restore(), contender.run()))
    return max(both - machine.seconds(restore), both / 10) / contender.members  # Noise must not make it negative.


@dataclass(frozen=True)
class LinalgCase(TimedCase):
    problem: LinalgProblem
    given_batch: int | None = None
    column: str = ""  # of the suite's tables

    def __str__(self) -> str:
        return f"{self.problem} batch {self.given_batch}" if self.given_batch else str(self.problem)

    @property
    def keywords(self) -> str:
        return f"{self} {self.column}".rstrip()

    @property
    def needs(self) -> Needs:
        return Needs(self.problem.dtype, self.problem.traffic * (self.given_batch or 1))

    def batch(self, platform: Platform) -> int:
        return self.given_batch or self.problem.batch(platform.size_for(_CPU_WORKING_SET, _GPU_WORKING_SET))

    def notes(self, machine: Machine) -> list[str]:
        return machine.missing_peers(self.problem.routine)

    def measure(self, machine: Machine) -> Timing:
        problem, batch = self.problem, self.batch(machine.platform)
        roofline = problem.traffic / machine.bandwidth
        distinct = min(DISTINCT, batch, math.ceil(_CHECKED_BYTES / problem.traffic))
        ours, operands = linalg_call(problem, batch, machine, distinct)
        contenders = {OURS: LinalgContender(machine.timeable(ours), batch), **machine.linalg_peers(problem, operands)}
        if machine.platform.backend == "cpu":
            on_host = partial(OUR_CALLS[problem.routine], *map(machine.host, operands))
            warm_up(on_host)
            contenders[OURS_ON_HOST] = LinalgContender(on_host, batch)
        timers = {name: partial(_member_seconds, machine, contender) for name, contender in contenders.items()}
        return self.timing(problem, batch, [{**seconds, ROOFLINE: roofline} for seconds in take_turns(timers, _ROUNDS)])

    def pass_timer(self, machine: Machine, batch: int) -> Timer:
        return member_timer(machine.sample, subject(self.problem, batch, machine), batch)


def _problems(size_class: _SizeClass, routine: str, column: str) -> Iterator[LinalgProblem]:
    sizes = size_class.off_list_sizes if column == "off-list" else size_class.sizes
    for dtype in _DTYPES[column]:
        if routine != "herk" or dtype.startswith("complex"):
            yield from (LinalgProblem(routine, n, dtype) for n in sizes)


def _cases(platform: Platform) -> Iterator[LinalgCase]:
    for column in _DTYPES:
        for size_class in _SIZE_CLASSES:
            for routine in size_class.routines:
                yield from (LinalgCase(problem, column=column) for problem in _problems(size_class, routine, column))


def _speed_up_on_the_peers_arrays(case: Timing) -> float:
    on_host = OURS_ON_HOST if case.has(OURS_ON_HOST) else OURS
    return min(case.ratio(peer, on_host if peer in _HOST_PEERS else OURS) for peer in case.peers)


def _table(
    title: str, ratios: dict[str, float], cell: Cell, target: Callable[[_SizeClass], str] | None = None
) -> Table:
    table = number_table(title, "routine", ["n", *_DTYPES, "target"] if target else ["n", *_DTYPES])
    for size_class in _SIZE_CLASSES:
        for routine in size_class.routines:
            columns = (map(str, _problems(size_class, routine, column)) for column in _DTYPES)
            means = [mean_or_none([ratios[name] for name in names if name in ratios]) for names in columns]
            if any(means):
                sizes = f"{size_class.sizes[0]}-{size_class.sizes[-1]}"
                table.add_row(routine, sizes, *map(cell, means), *([target(size_class)] if target else []))
    return table


def _tables(run: Results, shows_targets: bool) -> Iterator[Table]:
    def target(size_class: _SizeClass) -> str:
        return size_class.gpu_target if run.has_gpu_cases else size_class.cpu_target

    ratios = {case.name: case.speed_up() for case in run.cases}
    yield _table("Geometric means, over the fastest peer", ratios, times, target if shows_targets else None)
    if run.has_gpu_cases:
        yield _table("The same, of the roofline", speed_ups(run.cases, ROOFLINE), share)
    else:
        ratios = {case.name: _speed_up_on_the_peers_arrays(case) for case in run.cases}
        yield _table("The same, on the peer's kind of array", ratios, times)


SUITE = Suite(_cases, tables=_tables)
