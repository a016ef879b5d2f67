"""The `start` suite: what a program waits for before it runs at full speed."""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Iterator
from functools import partial

from ..fresh_process import printed_numbers
from ..harness import FigureCase, Suite
from ..machine import Machine
from ..platforms import Needs, Platform
from ..results import Figure
from ..tables import figure_rows
from . import new_shapes

_ROUNDS, _CALLS_TO_BE_HOT = 3, 30
_WARM, _COLD = "with a warm cache, over NumPy's time", "with an empty cache, over NumPy's time"
_LONGEST = "its longest call then, over NumPy's time"
_LATER = "the first cholesky of a later process, for a shape that was hot"
_TARGETS = {_WARM: "0.33", _COLD: "3", _LONGEST: "0.3", _LATER: "0.5 s", **new_shapes.TARGETS}
_script = partial(printed_numbers, "script")


def _numpy_script(machine: Machine, min_rounds: int) -> Iterator[Figure]:
    numpy_seconds = []
    ratios: dict[str, list[float]] = {_WARM: [], _COLD: [], _LONGEST: []}
    for _ in range(max(_ROUNDS, min_rounds)):
        with tempfile.TemporaryDirectory() as cache:
            cold, longest = _script(cache, "numpy", "batchgemm")
            theirs, _ = _script(cache, "numpy", "numpy")
            warm, _ = _script(cache, "numpy", "batchgemm")
        numpy_seconds.append(theirs)
        for what, seconds in (_WARM, warm), (_COLD, cold), (_LONGEST, longest):
            ratios[what].append(seconds / theirs)
    yield Figure("NumPy's time", statistics.median(numpy_seconds), "s")
    yield from (Figure(what, statistics.median(costs), "", costs) for what, costs in ratios.items())


def _dpnp_script(machine: Machine, min_rounds: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as cache:
        (ever,) = _script(cache, "dpnp", str(_CALLS_TO_BE_HOT))
        later = [_script(cache, "dpnp", "1")[0] for _ in range(max(_ROUNDS, min_rounds))]
    yield Figure("the first cholesky, with an empty cache", ever, "s")
    yield Figure(_LATER, statistics.median(later), "s", costs=later)


def _cases(platform: Platform) -> list[FigureCase]:
    if platform.has_gpu_cases:
        obstacle = platform.obstacle(Needs("float64"))
        note = f"Skipped the shapes in float64 and complex128: {obstacle}." if obstacle else ""
        return [FigureCase("new shapes", lambda machine, min_rounds: new_shapes.figures(machine), note=note)]
    with_dpnp = [FigureCase("dpnp script", _dpnp_script)] if platform.backend == "cpu" else []
    return [FigureCase("numpy script", _numpy_script), *with_dpnp]


SUITE = Suite(_cases, lambda run: figure_rows(run.figures, _TARGETS))
