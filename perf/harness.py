"""The harness of every suite: what a case and a suite are, and the order in which a run measures them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

from rich.table import Table

import batchgemm
from batchgemm.core.terminal import plain_console, tracked

from .call_problems import CallProblem
from .formulas import Computation
from .gemm_problems import GemmProblem
from .linalg_problems import LinalgProblem
from .machine import Machine
from .places import Run
from .platforms import Needs, Platform
from .results import Figure, Results, Rounds, Sample, Timing
from .tables import Row, figure_rows

Timer = Callable[[], float]  # It runs a contender, and returns its seconds for a member.


def take_turns(timers: Mapping[str, Timer], rounds: int) -> Rounds:
    """The contenders alternate, so that they meet the same noise."""
    return [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]


def member_timer(seconds: Callable[[Run], float], run: Run, members: int = 1) -> Timer:
    return lambda: seconds(run) / members


class TimedCase(ABC):
    """Our call, timed beside its peers. Its `str` is its name."""

    samples_in_a_pass = 5
    warms_up_ahead = False

    @property
    def keywords(self) -> str:
        """The words that --only looks in."""
        return str(self)

    @property
    @abstractmethod
    def needs(self) -> Needs: ...

    def notes(self, machine: Machine) -> list[str]:
        """Lines to print before the run."""
        return []

    def warm_up(self, machine: Machine) -> None:  # noqa: B027
        """If `warms_up_ahead`, start the case's compiles without waiting for them."""

    @abstractmethod
    def measure(self, machine: Machine) -> Timing:
        """Check the results, and time the contenders in turns."""

    @abstractmethod
    def pass_timer(self, machine: Machine, batch: int) -> Timer:
        """A timer for our call alone, on new arrays."""

    def timing(
        self,
        problem: GemmProblem | LinalgProblem | CallProblem | Computation,
        batch: int,
        rounds: Rounds,
        group: str = "",
    ) -> Timing:
        costs = problem.flops, problem.traffic
        return Timing(str(self), problem.routine, problem.dtype, problem.shape, batch, *costs, rounds, group=group)


@dataclass(frozen=True)
class FigureCase:
    """A measurement of another kind. It gets no passes, so `measure` is told the fewest rounds that it must take."""

    name: str
    measure: Callable[[Machine, int], Iterable[Figure]]
    needs: Needs = field(default_factory=Needs)
    note: str = ""

    def __str__(self) -> str:
        return self.name

    @property
    def keywords(self) -> str:
        return self.name

    def notes(self, machine: Machine) -> list[str]:
        return [self.note] if self.note else []


Case = TimedCase | FigureCase


@dataclass(frozen=True)
class Suite:
    """The summary and the tables need only the results, so a saved run prints them without a device."""

    cases: Callable[[Platform], Iterable[Case]]
    summary: Callable[[Results], Iterable[Row]] = lambda run: figure_rows(run.figures, targets={})
    tables: Callable[[Results, bool], Iterable[Table]] = lambda run, shows_targets: ()
    overheads: Callable[[Machine, bool], Iterable[Figure]] | None = None  # It is told whether every case runs.
    shows_whole_calls: bool = False  # The table of cases then has a call's time, and not a member's.


def _one_pass(machine: Machine, case: TimedCase, timing: Timing) -> list[Sample]:
    """Each of our calls is followed at once by the probes, so that both meet the same neighbours."""
    timer = case.pass_timer(machine, timing.batch)
    samples = []
    for _ in range(case.samples_in_a_pass):
        seconds = timer()
        probed = {name: machine.sample(probe) for name, probe in machine.probes(timing.dtype).items()}
        samples.append(Sample(seconds, *machine.roofline(probed, timing.dtype)))
    return samples


def record(
    machine: Machine,
    suite: Suite,
    cases: Sequence[Case],
    passes: int,
    run: Results,
    save: Callable[[], None],
    guard: Callable[[object], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Fill `run`, and call `save` after each case and each pass. A `guard` may swallow a case's error.

    A pass visits every timed case with new arrays, so that neither a busy spell nor an unlucky page decides one.
    """
    timed_cases = {str(case): case for case in cases if isinstance(case, TimedCase)}
    with tracked([case for case in timed_cases.values() if case.warms_up_ahead], "Warming cases up") as early_cases:
        for early_case in early_cases:
            with guard(early_case):
                early_case.warm_up(machine)
    batchgemm.wait_for_kernels()
    with tracked(cases, "Timing cases") as steps:
        for case in steps:
            with guard(case):
                if isinstance(case, TimedCase):
                    run.cases.append(case.measure(machine))
                else:
                    run.figures += [replace(figure, case=case.name) for figure in case.measure(machine, passes)]
            save()
    with tracked(range(passes if timed_cases else 0), "Timing passes over them") as turns:
        for _ in turns:
            visits = [_one_pass(machine, timed_cases[timing.name], timing) for timing in run.cases]
            for timing, samples in zip(run.cases, visits, strict=True):
                timing.passes.append(samples)
            save()
    run.stopped = False
    save()
    if suite.overheads:
        plain_console(stderr=True).print("Timing the overhead of a call")
        with guard("the overhead of a call"):
            run.figures += suite.overheads(machine, len(cases) == len([*suite.cases(machine.platform)]))
