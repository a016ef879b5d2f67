"""The `general` suite: general eigenproblems, matrix functions, bands and matrix equations, on small members."""

from __future__ import annotations

from collections.abc import Iterator

from ..harness import Suite
from ..platforms import Platform
from ..results import Results
from ..routine_cases import RoutineCase, has_peer
from ..routine_problems import KINDS, GeneralProblem
from ..tables import Row, mean_and_worst, mean_row, over_the_fastest

_SIDES = 3, 8, 16, 32
_CPU_BYTES, _GPU_BYTES = 4 << 20, 128 << 20
_CPU_ROUTINES = [routine for routine in KINDS if routine != "expm"]  # That is in the `medium` suite.


def _cases(platform: Platform) -> Iterator[RoutineCase]:
    """On a GPU, only `eig` has a peer."""
    for routine in ["eig"] if platform.has_gpu_cases else _CPU_ROUTINES:
        for n in _SIDES if has_peer(routine, platform) else ():
            problem = GeneralProblem(routine, platform.widest_real, n)
            batch = platform.size_for(_CPU_BYTES, _GPU_BYTES) // problem.traffic
            yield RoutineCase(problem, batch, has_slow_peers=True)


def _summary(run: Results) -> Iterator[Row]:
    if run.has_gpu_cases:
        yield from mean_and_worst("eig, against the array library's", over_the_fastest(run.cases), "20x")
        return
    for routine in _CPU_ROUTINES:
        yield from mean_row(routine, over_the_fastest(case for case in run.cases if case.routine == routine), "5x")
    yield from mean_and_worst("all, against the faster of NumPy and SciPy", over_the_fastest(run.cases), "5x")


SUITE = Suite(_cases, _summary)
