"""The `medium` suite: default calls on a few members with sides in the hundreds, and on one shared matrix."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..harness import Suite
from ..platforms import Platform
from ..results import Results, Timing
from ..routine_cases import RoutineCase, has_peer
from ..routine_problems import Factorisation, GeneralProblem, SharedMatrix
from ..tables import Row, duration, mean_and_worst, over_the_fastest, speed_ups, times

_SYSTEMS, _SPECTRA = ("cholesky", "solve", "inv"), ("eigh", "svd")
# The members of a call, by their side.
_CPU_BATCHES = {100: 64, 230: 12, 600: 2}
_GPU_BATCHES = {128: 256, 256: 64, 512: 16, 1024: 2}
_LU_BATCH = 4096
# Microseconds for a member on an H100, from https://github.com/nikitaved/custom_lu_batched_kernel_bench.
_PUBLISHED_LU = {
    **{("float64", 256): 5.68, ("float64", 512): 25.1, ("float32", 256): 3.89, ("float32", 512): 13.6},
    **{("complex128", 256): 8.92, ("complex128", 512): 38.7},
}
# The routine, the shared matrix's rows and columns, and the right-hand sides on a CPU.
_SHARED = ("solve", 32, 32, 10_000), ("solve", 230, 230, 1000), ("lstsq", 100, 10, 10_000), ("lstsq", 600, 100, 1000)
_MORE_ON_A_GPU = 10


def _all_cases(platform: Platform) -> Iterator[RoutineCase]:
    dtype, on_a_gpu = platform.widest_real, platform.has_gpu_cases
    for routine in *_SYSTEMS, "expm", *_SPECTRA:
        for n, batch in (_GPU_BATCHES if on_a_gpu else _CPU_BATCHES).items():
            if routine == "expm":
                yield RoutineCase(GeneralProblem(routine, dtype, n), batch)
            elif not (routine in _SYSTEMS and n == min(_GPU_BATCHES)):  # The `linalg` suite has that size.
                has_slow_peers = on_a_gpu and routine in _SPECTRA
                problem = Factorisation(routine, dtype, n)
                yield RoutineCase(problem, batch, has_slow_peers=has_slow_peers, wants_cupy_and_jax=True)
    for routine, rows, cols, batch in _SHARED:
        yield RoutineCase(SharedMatrix(routine, dtype, cols, rows), batch * (_MORE_ON_A_GPU if on_a_gpu else 1))
    if on_a_gpu:
        yield from (RoutineCase(Factorisation("lu_factor", *key), _LU_BATCH) for key in _PUBLISHED_LU)


def _cases(platform: Platform) -> list[RoutineCase]:
    return [case for case in _all_cases(platform) if has_peer(case.formula.routine, platform)]


def _gpu_rows(cases: list[Timing]) -> Iterator[Row]:
    def among(routines: Collection[str], sides: Collection[int]) -> list[Timing]:
        return [case for case in cases if case.routine in routines and case.shape[0] in sides]

    exponentials = speed_ups(among(("expm",), _GPU_BATCHES), "PyTorch")
    yield from mean_and_worst("expm, against PyTorch", exponentials, worst_target="1x")
    for sides, sizes, target in ([256, 512], "n = 256 and 512", "1x"), ([1024], "n = 1024", "0.5x"):
        what, systems = f"cholesky, solve and inv, {sizes}, against", among(_SYSTEMS, sides)
        yield from mean_and_worst(f"{what} PyTorch", speed_ups(systems, "PyTorch"), worst_target=target)
        yield from mean_and_worst(f"{what} the fastest peer", over_the_fastest(systems))
    for sides, sizes, target in ([128, 256, 512], "n = 128 to 512", "1.5x"), ([1024], "n = 1024", "0.3x"):
        spectra = over_the_fastest(among(_SPECTRA, sides))
        yield from mean_and_worst(f"eigh and svd, {sizes}, against the fastest peer", spectra, worst_target=target)
    for case in cases:
        if case.routine == "lu_factor" and (published := _PUBLISHED_LU.get((case.dtype, case.shape[0]))):
            what = f"lu_factor {case.dtype} n={case.shape[0]}"
            yield Row(f"{what}, time for a member", duration(case.seconds()), f"{published} us")
            yield Row(f"{what}, against {case.fastest_peer}", times(case.speed_up()))


def _summary(run: Results) -> Iterator[Row]:
    shared = [case for case in run.cases if " shared " in case.name]
    others = [case for case in run.cases if " shared " not in case.name]
    if run.has_gpu_cases:
        yield from _gpu_rows(others)
    else:
        yield from mean_and_worst("against the faster of NumPy and SciPy", over_the_fastest(others), "1.5x", "0.7x")
    yield from mean_and_worst("one shared matrix, against the fastest peer", over_the_fastest(shared))


SUITE = Suite(_cases, _summary, shows_whole_calls=True)
