"""The `quick`, `full` and `irregular` suites: `gemm` into an existing `out`, beside the vendors' libraries."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..gemm_problems import TYPES, GemmProblem
from ..harness import Suite, TimedCase, Timer, member_timer, take_turns
from ..machine import Machine
from ..platforms import Needs, Platform
from ..results import OURS, ROOFLINE, Results, Timing
from ..subjects import subject, warm_up
from ..tables import Row, figure_rows, mean_and_worst, mean_row, over_the_fastest, share, speed_ups, worst_row
from ..workload import Workload

_SQUARE_SIZES = (2, 3, 4, 8, 13, 16, 24, 32, 48, 64, 128, 256)
_WIDE_TYPES = "float64", "complex64", "complex128"
_OVERHEAD_TARGETS = {
    "16 matrices of 8 x 8, into out, against dpnp": "6x",
    "16 matrices of 8 x 8, new result, against dpnp": "6x",
    "first call ever": "10 s",
    "first call of a later process": "1 s",
    "compiles for 100 small shapes of one type": "3",
    "memory beyond the result, for ten times the batch": "the same",
    "host time of a planned call, into out, over torch.bmm's": "under 1x",
    "host time of a planned call, new result, over torch.bmm's": "under 1x",
    "host time of a plain call, into out, over torch.bmm's": "under 2x",
    "host time of a plain call, new result, over torch.bmm's": "under 2x",
}

QUICK_PROBLEMS = [
    *(GemmProblem("float64", n, n, n) for n in (4, 16, 64)),
    GemmProblem("float64", 128, 16, 32, "NC", updates=True),
    *(GemmProblem("complex64", n, n, n) for n in (8, 32)),
    GemmProblem("complex64", 16, 16, 1024, "CN"),
]


@dataclass(frozen=True)
class GemmCase(TimedCase):
    problem: GemmProblem
    given_batch: int | None = None
    rounds: int = 5
    group: str = ""
    has_memory_roofline: bool = False  # The roofline then leaves the flops out.

    def __str__(self) -> str:
        return f"{self.problem} batch {self.given_batch}" if self.given_batch else str(self.problem)

    @property
    def needs(self) -> Needs:
        return Needs(self.problem.dtype, self.problem.footprint * (self.given_batch or 1))

    def batch(self, working_set: int) -> int:
        return self.given_batch or self.problem.batch(working_set)

    def notes(self, machine: Machine) -> list[str]:
        size = [] if self.given_batch else [f"A product has {machine.working_set >> 20} MiB of operands."]
        return size + machine.missing_peers("gemm")

    def measure(self, machine: Machine) -> Timing:
        problem, batch = self.problem, self.batch(machine.working_set)
        contenders = machine.gemm_contenders(Workload(problem, batch * problem.footprint))
        warm_up(contenders[OURS].run)
        for contender in contenders.values():
            contender.check()
        timers = {name: member_timer(machine.seconds, contender.run, batch) for name, contender in contenders.items()}
        probes = {name: member_timer(machine.seconds, probe) for name, probe in machine.probes(problem.dtype).items()}
        rounds = []
        # The probes come right after us, so that they meet the machine in the same state.
        for seconds in take_turns({OURS: timers[OURS], **probes, **timers}, self.rounds):
            bandwidth, peak = machine.roofline(seconds, problem.dtype)
            roofline = max(problem.traffic / bandwidth, 0 if self.has_memory_roofline else problem.flops / peak)
            rounds.append({ROOFLINE: roofline, **{name: seconds[name] for name in contenders}})
        return self.timing(problem, batch, rounds, self.group)

    def pass_timer(self, machine: Machine, batch: int) -> Timer:
        return member_timer(machine.sample, subject(self.problem, batch, machine), batch)


def _types(platform: Platform) -> tuple[str, ...]:
    """NumPy and dpnp have no bfloat16."""
    return (*TYPES, "bfloat16") if platform.library == "PyTorch" else TYPES


def _quick_cases(platform: Platform) -> list[GemmCase]:
    return [GemmCase(problem, rounds=3) for problem in QUICK_PROBLEMS]


def _full_cases(platform: Platform) -> Iterator[GemmCase]:
    transposing = [a + b for a, b in itertools.product("NTC", repeat=2) if a + b != "NN"]
    panels = [*itertools.product((128, 512), (16, 32), (32, 128))]
    for dtype in _types(platform):
        problems = [
            *(GemmProblem(dtype, n, n, n) for n in _SQUARE_SIZES),
            *(GemmProblem(dtype, n, n, n, ops) for n in (16, 32) for ops in transposing),
            *(GemmProblem(dtype, m, n, k, "NC", updates=True) for m, n, k in panels),
            *(GemmProblem(dtype, n, n, 1024, "CN") for n in (16, 32)),
        ]
        if platform.has_gpu_cases:
            problems.append(GemmProblem(dtype, 512, 512, 512))
        yield from map(GemmCase, problems)


def _irregular_cases(platform: Platform) -> list[GemmCase]:
    odd = [(n, n, n) for n in (5, 7, 17, 31, 50, 100)]
    oblong = [(6, 40, 9), (40, 6, 27), (70, 3, 3), (8, 8, 200), (100, 20, 2)]
    vectors = [(9, 1, 4), (32, 1, 32), (1, 32, 32), (200, 1, 200), (1, 200, 200), (1, 1, 500)]
    dtypes = _types(platform)
    return [GemmCase(GemmProblem(dtype, *shape)) for dtype in dtypes for shape in odd + oblong + vectors]


def _is_square_up_to(case: Timing, size: int) -> bool:
    return min(case.shape) == max(case.shape) <= size


def cpu_rows(cases: Sequence[Timing]) -> list[Row]:
    small = [case for case in cases if _is_square_up_to(case, 32)]
    others = [case for case in cases if not _is_square_up_to(case, 32)]
    peers = ("dpnp", "NumPy") if any(case.has("dpnp") for case in cases) else ("NumPy",)
    against = "against the faster of dpnp and NumPy" if "dpnp" in peers else "against NumPy"
    return [
        *mean_row(f"n <= 32, {against}", speed_ups(small, *peers), "2.5x"),
        *mean_row(f"other shapes, {against}", speed_ups(others, *peers), "1.25x"),
        *worst_row("worst", speed_ups(cases, *peers), "0.95x"),
        *mean_row("real types, against LIBXSMM", speed_ups(cases, "LIBXSMM"), "1.0x"),
        *mean_row("against the roofline", speed_ups(cases, ROOFLINE), "75%", share),
    ]


def gpu_rows(cases: Sequence[Timing]) -> list[Row]:
    tiny = [case for case in cases if _is_square_up_to(case, 16)]
    large = [case for case in cases if min(case.shape) >= 128]
    middle = [case for case in cases if case not in tiny + large]
    rows = worst_row("n <= 16, worst against the roofline", speed_ups(tiny, ROOFLINE), "90%", share)
    targets = {"complex64": "1.15x", "complex128": "1.0x", "float64": "0.97x", "float32": "1.0x", "bfloat16": "1.0x"}
    for dtype, target in targets.items():
        ratios = over_the_fastest(case for case in middle if case.dtype == dtype)
        rows += mean_row(f"n = 24 to 64, panels and A^H B: {dtype}", ratios, target)
    rows += worst_row("worst of those", over_the_fastest(middle), "0.9x")
    wide = over_the_fastest(case for case in large if case.dtype in _WIDE_TYPES)
    narrow = over_the_fastest(case for case in large if case.dtype not in _WIDE_TYPES)
    rows += mean_and_worst("n >= 128, wide scalars", wide, "0.85x", "0.85x")
    return rows + mean_and_worst("n >= 128, the others", narrow, "0.7x", "0.7x")


def _summary(run: Results) -> list[Row]:
    return (gpu_rows if run.has_gpu_cases else cpu_rows)(run.cases) + figure_rows(run.figures, _OVERHEAD_TARGETS)


QUICK = Suite(_quick_cases, _summary, overheads=lambda machine, _: machine.overheads(thorough=False))
FULL = Suite(_full_cases, _summary, overheads=lambda machine, is_whole: machine.overheads(thorough=is_whole))
IRREGULAR = Suite(_irregular_cases, _summary, overheads=QUICK.overheads)
