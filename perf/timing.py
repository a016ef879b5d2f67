"""Interleaved timing of one case."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .contenders import OURS, contenders
from .roofline import Roofline
from .suites import Case
from .workload import Workload

WARM_UP_CALLS = 4
_SETTLE = 0.03  # seconds; the last contender's idle threads spin for about this long
ROOFLINE = "roofline"


@dataclass(frozen=True)
class Measurement:
    case: Case
    batch: int
    rounds: list[dict[str, float]]  # seconds for each contender and for the roofline
    bandwidth: float
    peak: float

    def seconds(self, name: str) -> float:
        return statistics.median(each[name] for each in self.rounds)

    def ratio(self, *peers: str) -> float | None:
        """How many times faster we are than the fastest of `peers`: the median over the rounds."""
        if any(peer not in self.rounds[0] for peer in peers):
            return None
        return min(statistics.median(each[peer] / each[OURS] for each in self.rounds) for peer in peers)


def timed(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def one_round(runs: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Each one's best of the calls that fill `_SETTLE`, and one more."""
    best = {}
    for name, run in runs.items():
        times = [timed(run)]
        while sum(times[:-1]) < _SETTLE:
            times.append(timed(run))
        best[name] = min(times)
    return best


def measure(case: Case, device: str, working_set: int, roofline: Roofline, rounds: int) -> Measurement:
    workload = Workload(case, working_set)
    field = contenders(workload, device)
    for _ in range(WARM_UP_CALLS):
        field[OURS].run()
    for name, contender in field.items():
        workload.check(name, contender.fresh_result())
    runs = {name: contender.run for name, contender in field.items()}
    # The probes come right after us, so that they meet the machine in the same state.
    samples = [one_round({OURS: runs[OURS], **roofline.probes, **runs}) for _ in range(rounds)]
    return Measurement(
        case,
        workload.batch,
        [
            {ROOFLINE: roofline.least_seconds(sample, case, workload.batch), **{name: sample[name] for name in runs}}
            for sample in samples
        ],
        statistics.median(roofline.bandwidth(sample) for sample in samples),
        statistics.median(roofline.peak(sample, "float64") for sample in samples),
    )
