"""The `fuse` suite: whole jobs as one fused function, beside the same code call by call and under other compilers."""

from __future__ import annotations

import itertools
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

import batchgemm as bg

from .. import jax_peer, job_libraries
from ..formula_cases import FormulaCase, Function, Peer, library_for, place_for
from ..fresh_process import printed_numbers
from ..harness import Case, FigureCase, Suite
from ..jobs import Beamformer, Job, Kalman, Likelihood, Stiffness, Stress
from ..machine import Machine
from ..places import Place
from ..platforms import Needs, Platform
from ..results import OURS, Figure, Results, Timing
from ..tables import Row, figure_rows, mean_and_worst, speed_ups

_TYPES = {"float32": "complex64", "float64": "complex128"}
_CPU_STATES, _GPU_STATES = (6, 16), (4, 6, 10, 16)
_MANY, _FEW = 1_000_000, 10_000  # filters on a GPU
_CPU_LARGE_BYTES, _GPU_LARGE_BYTES = 32 * 10**6, 256 * 10**6
_SEPARATE, _NUMBA, _JAX = "separate", "Numba", "JAX"
_FIRST_CALL = "with an empty cache"


@cache
def _fused(job: Job) -> Function:
    return bg.fuse(job.function(job_libraries.FOR_FUSING))


@dataclass(frozen=True)
class JobCase(FormulaCase[Job]):
    is_large: bool = False  # The batch then follows from a size in bytes.

    def __str__(self) -> str:
        return f"{self.formula} {'large' if self.is_large else f'batch={self.batch}'}"

    def _wants_jax(self, machine: Machine) -> bool:
        """XLA takes seconds to compile a case, so only the Kalman steps get it."""
        return machine.platform.backend == "cuda" and isinstance(self.formula, Kalman)

    def notes(self, machine: Machine) -> list[str]:
        obstacle = self._wants_jax(machine) and jax_peer.obstacle()
        return [f"JAX is left out: {obstacle}."] if obstacle else []

    def our_functions(self, place: Place) -> dict[str, Function]:
        separate = self.formula.function(job_libraries.separate_calls(place.library, place.array))
        return {OURS: _fused(self.formula), _SEPARATE: separate}

    def peers(self, machine: Machine) -> dict[str, Peer]:
        job, place, library = self.formula, place_for(machine), library_for(machine.platform)
        if library == "PyTorch":
            peers = {library: Peer(job.function(job_libraries.of_pytorch(place)))}
        else:
            plain = job.function(job_libraries.like_numpy(place.library, place.array))
            peers = {library: Peer(plain, may_be_slow=True)}
        if library == "NumPy":
            from .. import job_loops

            peers[_NUMBA] = Peer(job_loops.compiled(job))
        if self._wants_jax(machine) and not jax_peer.obstacle():
            peers[_JAX] = jax_peer.peer(lambda xp: job.function(job_libraries.like_numpy(xp, xp.asarray)), place)
        return peers


def _first_call(job: Kalman, machine: Machine, min_rounds: int) -> Iterator[Figure]:
    arguments = library_for(machine.platform), machine.device.id, job.dtype, str(job.n)
    seconds = []
    for _ in range(max(1, min_rounds)):
        with tempfile.TemporaryDirectory() as cache:
            seconds += printed_numbers("first_call", cache, *arguments)
    yield Figure(_FIRST_CALL, statistics.median(seconds), "s", costs=seconds)


def _large_case(job: Job, platform: Platform) -> JobCase:
    """A job that moves few bytes is sized by its largest matrix, which the peers must store."""
    member_bytes = max(job.traffic, job.n**2 * np.dtype(job.dtype).itemsize)
    return JobCase(job, platform.size_for(_CPU_LARGE_BYTES, _GPU_LARGE_BYTES) // member_bytes, is_large=True)


def _cases(platform: Platform) -> Iterator[Case]:
    for real, complex_ in _TYPES.items():
        jobs: list[Job] = [Stiffness(real), Beamformer(complex_), Likelihood(real), Stress(real)]
        if platform.device.kind == "gpu":
            for states, batch in itertools.product(_GPU_STATES, (_MANY, _FEW)):
                yield JobCase(Kalman(real, states), batch)
        else:
            jobs = [*(Kalman(real, states) for states in _CPU_STATES), *jobs]
        yield from (_large_case(job, platform) for job in jobs)
    for states in _CPU_STATES:
        step = Kalman(platform.widest_real, states)
        yield FigureCase(f"first call of {step}", partial(_first_call, step), Needs(step.dtype))


def _rows(what: str, cases: Sequence[Timing], *peers: str, target: str = "") -> list[Row]:
    names = [{_SEPARATE: "our separate calls", _JAX: "jax.jit"}.get(peer, peer) for peer in peers]
    against = f"the faster of {' and '.join(names)}" if len(names) > 1 else names[0]
    return mean_and_worst(f"{what}, against {against}", speed_ups(cases, *peers), target)


def _summary(run: Results) -> Iterator[Row]:
    large = [case for case in run.cases if case.name.endswith(" large")]
    for batch in _MANY, _FEW:
        cases = [case for case in run.cases if case.name.endswith(f" batch={batch}")]
        what = f"{batch:,} Kalman filters"
        yield from _rows(what, cases, _JAX, target="10x" if batch == _MANY else "")
        if batch == _FEW:
            yield from _rows(what, cases, "PyTorch", _JAX, target="6x")
        for peer in "PyTorch", "dpnp", _SEPARATE:
            yield from _rows(what, cases, peer)
    targets = {} if run.has_gpu_cases else {"NumPy": "10x", _SEPARATE: "3x", _NUMBA: "1.5x"}
    for peer in "NumPy", "dpnp", "PyTorch", _SEPARATE, _NUMBA:
        yield from _rows("jobs on a large batch", large, peer, target=targets.get(peer, ""))
    yield from figure_rows(run.figures, {_FIRST_CALL: "5 s"})


SUITE = Suite(_cases, _summary, shows_whole_calls=True)
