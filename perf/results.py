"""What a run of the benchmark measured."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

OURS, OURS_ON_HOST, ROOFLINE = "batchgemm", "batchgemm on NumPy arrays", "roofline"
USER_SUITE = "own"  # Saved runs give this as the suite of cases from --shape.
PASSES = 10
MIN_PASSES = 6  # With fewer, no change could be told from chance.
Rounds = list[dict[str, float]]  # In each, every contender has its seconds.


class Sample(NamedTuple):
    """One of our calls, and the machine's speed right after it."""

    seconds: float
    bandwidth: float
    peak: float


@dataclass
class Timing:
    """A timed case. Its flops, traffic and times are for one member."""

    name: str
    routine: str
    dtype: str
    shape: tuple[int, int, int]
    batch: int
    flops: float
    traffic: float
    rounds: Rounds
    passes: list[list[Sample]] = field(default_factory=list)
    group: str = ""  # Cases of one group share a row of the summary, or a plot.

    def seconds(self) -> float:
        return statistics.median(seconds[OURS] for seconds in self.rounds)

    def ratio(self, peer: str, ours: str = OURS) -> float:
        """Our speed over the peer's."""
        return statistics.median(seconds[peer] / seconds[ours] for seconds in self.rounds)

    def has(self, contender: str) -> bool:
        return contender in self.rounds[0]

    @property
    def peers(self) -> list[str]:
        """A contender whose name starts with ours is batchgemm on other arrays, and no peer."""
        return [name for name in self.rounds[0] if not name.startswith((OURS, ROOFLINE))]

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.ratio)

    def speed_up(self) -> float:
        return self.ratio(self.fastest_peer)

    def log_costs(self) -> list[float]:
        """For each pass, the logarithm of our time over the geometric mean of a byte's time and a flop's."""
        return [
            statistics.median(math.log(seconds * math.sqrt(bandwidth * peak)) for seconds, bandwidth, peak in samples)
            for samples in self.passes
        ]


@dataclass
class Figure:
    """A measurement that is no member's time, such as memory or the wait for a compiler."""

    what: str
    value: float
    unit: str
    costs: list[float] = field(default_factory=list)  # A comparison ranks these samples. Less is better.
    case: str = ""  # The harness fills this in. A suite's overheads belong to no case.

    @property
    def name(self) -> str:
        return f"{self.case}: {self.what}" if self.case else self.what

    def log_costs(self) -> list[float]:
        return [math.log(cost) for cost in self.costs]


@dataclass
class Results:
    created: str
    suite: str
    device: dict[str, str]
    versions: dict[str, str]
    commit: str
    cases: list[Timing] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    stopped: bool = False  # The run ended before its last pass, and may lack cases too.

    @property
    def measurements(self) -> dict[str, Timing | Figure]:
        return {**{case.name: case for case in self.cases}, **{figure.name: figure for figure in self.figures}}

    @property
    def case_names(self) -> set[str]:
        return {case.name for case in self.cases} | {figure.case for figure in self.figures if figure.case}

    @property
    def passes(self) -> int:
        return min((len(case.passes) for case in self.cases), default=0)

    @property
    def has_gpu_cases(self) -> bool:
        return self.device.get("kind") == "gpu" or self.device.get("backend") == "sycl"

    @property
    def origin(self) -> str:
        cases = "Cases from --shape" if self.suite == USER_SUITE else f"The {self.suite} suite"
        return f"{cases} at commit {self.commit}, {self.created}."

    @property
    def title(self) -> str:
        return f"{self.device['name']}, {self.device['compute_units']} compute units"
