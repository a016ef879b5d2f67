"""Interleaved timing of one product."""

from __future__ import annotations

from .machine import Machine
from .saved import OURS, ROOFLINE, Rounds
from .subjects import warm_up
from .suites import Case
from .workload import Workload


def bandwidth(machine: Machine) -> float:
    """Bytes a second, by the best of three rounds of the probes."""
    case = Case("float64", 8, 8, 8)
    rounds = ({name: machine.seconds(run) for name, run in machine.probes(case).items()} for _ in range(3))
    return max(machine.roofline(seconds, case)[0] for seconds in rounds)


def measure(case: Case, batch: int, machine: Machine, rounds: int) -> Rounds:
    field = machine.contenders(Workload(case, batch * case.footprint))
    warm_up(field[OURS].run)
    for contender in field.values():
        contender.check()
    # The probes come right after us, so that they meet the machine in the same state.
    runs = {OURS: field[OURS].run, **machine.probes(case), **{name: each.run for name, each in field.items()}}
    samples = [{name: machine.seconds(run) for name, run in runs.items()} for _ in range(rounds)]
    limits = [machine.roofline(sample, case) for sample in samples]
    return [
        {ROOFLINE: max(case.traffic / bytes_rate, case.flops / peak), **{name: sample[name] / batch for name in field}}
        for sample, (bytes_rate, peak) in zip(samples, limits, strict=True)
    ]
