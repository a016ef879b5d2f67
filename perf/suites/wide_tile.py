"""The `wide_tile` suite: products `A B^H` on the kernel of Intel's and AMD's GPUs, which any device can run."""

from __future__ import annotations

from collections.abc import Iterator

from ..gemm_problems import TYPES, GemmProblem
from ..harness import Suite
from ..platforms import Platform
from ..results import ROOFLINE, Results
from ..tables import Row, mean_and_worst, mean_row, over_the_fastest, share, speed_ups, worst_row
from .gemm import GemmCase

_SMALL, _OTHERS = "sides up to 16", "the others"
_SHAPES = {
    _SMALL: [*((n, n, n) for n in (3, 4, 6, 8)), (9, 1, 4), (12, 12, 12), (16, 16, 16), (5, 14, 7)],
    _OTHERS: [
        *((n, n, n) for n in (24, 27, 32, 48, 64)),
        *((40, 56, 33), (200, 24, 56), (20, 20, 700), (128, 16, 32), (128, 32, 128), (512, 32, 32), (96, 1, 96)),
    ],
}


def _cases(platform: Platform) -> Iterator[GemmCase]:
    for group, shapes in _SHAPES.items():
        for dtype in TYPES:
            for shape in shapes:
                problem = GemmProblem(dtype, *shape, "NC", kernel="wide_tile")
                yield GemmCase(problem, group=group, has_memory_roofline=group == _SMALL)


def _summary(run: Results) -> Iterator[Row]:
    small, others = ([case for case in run.cases if case.group == group] for group in _SHAPES)
    for dtype in TYPES:
        shares = speed_ups((case for case in small if case.dtype == dtype), ROOFLINE)
        yield from mean_row(f"{_SMALL}, of the memory roofline: {dtype}", shares, "85%", share)
    yield from mean_row(f"{_SMALL}, all types", speed_ups(small, ROOFLINE), "85%", share)
    yield from worst_row("worst of those", speed_ups(small, ROOFLINE), cell=share)
    for dtype in TYPES:
        ratios = over_the_fastest(case for case in others if case.dtype == dtype)
        yield from mean_row(f"{_OTHERS}, against the fastest peer: {dtype}", ratios, "0.85x")
    yield from mean_and_worst(f"{_OTHERS}, all types", over_the_fastest(others), "0.85x")


SUITE = Suite(_cases, _summary)
