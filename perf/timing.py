"""Interleaved timing of one case."""

from __future__ import annotations

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from .machine import Machine
from .saved import OURS, ROOFLINE, Rounds
from .subjects import WARM_UP_CALLS
from .suites import Case
from .workload import Workload


@dataclass(frozen=True)
class Measurement:
    case: Case
    batch: int
    rounds: Rounds
    bandwidth: float
    peak: float

    def for_a_member(self) -> Rounds:
        return [{name: seconds / self.batch for name, seconds in each.items()} for each in self.rounds]

    def seconds(self, name: str) -> float:
        return statistics.median(each[name] for each in self.rounds)

    def ratio(self, *peers: str) -> float | None:
        """How many times faster we are than the fastest of `peers`: the median over the rounds."""
        if any(peer not in self.rounds[0] for peer in peers):
            return None
        return min(statistics.median(each[peer] / each[OURS] for each in self.rounds) for peer in peers)


def mean_ratio(measurements: Iterable[Measurement], *peers: str) -> float | None:
    known = [ratio for each in measurements if (ratio := each.ratio(*peers)) is not None]
    return statistics.geometric_mean(known) if known else None


def measure(case: Case, machine: Machine, rounds: int, batch: int | None = None) -> Measurement:
    workload = Workload(case, batch * case.footprint if batch else machine.working_set)
    field = machine.contenders(workload)
    for _ in range(WARM_UP_CALLS):
        field[OURS].run()
    for contender in field.values():
        contender.check()
    # The probes come right after us, so that they meet the machine in the same state.
    runs = {OURS: field[OURS].run, **machine.probes(case), **{name: each.run for name, each in field.items()}}
    samples = [{name: machine.seconds(run) for name, run in runs.items()} for _ in range(rounds)]
    limits = [machine.roofline(sample, case) for sample in samples]
    kept = [
        {
            ROOFLINE: workload.batch * max(case.traffic / bandwidth, case.flops / peak),
            **{name: sample[name] for name in field},
        }
        for sample, (bandwidth, peak) in zip(samples, limits, strict=True)
    ]
    bandwidth, peak = map(statistics.median, zip(*limits, strict=True))
    return Measurement(case, workload.batch, kept, bandwidth, peak)
