"""The `plans` suite: a long K, a ragged last wave, a fused epilogue, mixed sizes, and defaults against the tuner."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

import batchgemm as bg
from batchgemm.arrays import read_arrays
from batchgemm.core.device import Device
from batchgemm.planning.offline import dense_product
from batchgemm.runtime.context import Context
from batchgemm.tuning.tuner import best_of

from ..gemm_problems import TYPES, GemmProblem
from ..harness import Case, FigureCase, Suite, TimedCase, Timer, member_timer, take_turns
from ..machine import Machine
from ..places import Array, Run
from ..platforms import Needs, Platform
from ..results import OURS, Figure, Results, Timing
from ..subjects import warm_up
from ..tables import Row, figure_rows, mean_and_worst, speed_ups
from ..workload import HostArray, Workload, WrongResultError

_WARM_UP_CALLS = 12  # These make the smallest case hot.
_ROUNDS = 5
_MIXED_MEMBERS, _MIN_MIXED_SIZE, _MAX_MIXED_SIZE = 10_000, 4, 64
_LONG_K = [GemmProblem(dtype, n, n, 65536) for dtype in ("float64", "complex128") for n in (16, 32, 48, 64)]
_WAVES = [
    GemmProblem("float64", 128, 128, 4096),
    GemmProblem("complex128", 128, 128, 2048),
    GemmProblem("float32", 256, 256, 4096),
]
# These shapes are in no preset and no shipped entry. Each has its batch, or None for a large one.
_UNTUNED: list[tuple[GemmProblem, int | None]] = [
    *(
        (GemmProblem(dtype, n, n, n), None)
        for dtype, n in zip(TYPES * 2, (14, 19, 27, 36, 44, 72, 56, 22), strict=True)
    ),
    (GemmProblem("float64", 90, 12, 40), None),
    (GemmProblem("float32", 20, 70, 30, "NT"), None),
    (GemmProblem("complex64", 12, 12, 300, "CN"), None),
    (GemmProblem("complex128", 60, 8, 20), None),
    (GemmProblem("float64", 40, 40, 20000, "TN"), 5),
    (GemmProblem("float32", 160, 160, 3000), 20),
    (GemmProblem("complex64", 104, 88, 120), None),
    (GemmProblem("complex128", 24, 30, 9000, "CN"), 12),
    (GemmProblem("float64", 200, 136, 1500), 30),
]
_TARGETS = {
    "long K, against tiles": "5x on a GPU",
    "long K, against cuBLAS": "1.0x",
    "long K, against the faster of dpnp and NumPy": "1.0x",
    "just over a wave, stream_k, against tiles": "1.2x",
    "bias and GELU, against baddbmm and gelu": "1.8x",
    "mixed sizes, float64, against a NumPy loop": "3x",
    "mixed sizes, float64, against padded cuBLAS": "1.5x",
}


class _Contest(NamedTuple):
    problem: GemmProblem
    batch: int
    runs: dict[str, Run]
    check: Callable[[str], None]  # It looks at the result that the named contender has just left.

    def checked_run(self, name: str) -> Run:
        warm_up(self.runs[name], _WARM_UP_CALLS)
        self.check(name)
        return self.runs[name]


@dataclass(frozen=True)
class PlanCase(TimedCase):
    name: str
    group: str
    contest: Callable[[Machine], _Contest]
    dtype: str
    size: int = 0

    def __str__(self) -> str:
        return self.name

    @property
    def needs(self) -> Needs:
        return Needs(self.dtype, self.size)

    def measure(self, machine: Machine) -> Timing:
        contest = self.contest(machine)
        timers = {
            name: member_timer(machine.seconds, contest.checked_run(name), contest.batch) for name in contest.runs
        }
        return self.timing(contest.problem, contest.batch, take_turns(timers, _ROUNDS), self.group)

    def pass_timer(self, machine: Machine, batch: int) -> Timer:
        return member_timer(machine.sample, self.contest(machine).checked_run(OURS), batch)


def _dispatch(machine: Machine, problem: GemmProblem, batch: int, options: bg.Options | None = None) -> _Contest:
    workload = Workload(problem, batch * problem.footprint)
    a, b = (machine.array(workload.whole(operand)) for operand in (workload.a, workload.b))
    runs, outs = {}, {}
    for name, chosen in (OURS, options), ("tiles", bg.Options(dispatch="tiles")):
        outs[name] = machine.array(workload.whole(workload.c))
        runs[name] = machine.timeable(partial(bg.gemm, a, b, out=outs[name], options=chosen))
    for name, (run, out) in machine.matmul_peers(a, b).items():
        runs[name] = run
        outs[name] = out
    return _Contest(problem, batch, runs, lambda name: workload.check(name, machine.host(outs[name])))


def _context(machine: Machine) -> Context:
    return read_arrays("bench", {"a": machine.array(np.zeros(1, "float32"))})["a"].context


def _just_over_a_wave(device: Device, problem: GemmProblem) -> int:
    """The fewest members whose tiles are more than the device holds at once."""
    whole = dense_product("bench", device, problem.dtype, problem.shape, 1, options=bg.Options(dispatch="tiles"))
    launch = whole.launch(True)
    return device.compute_units * launch.resident // launch.work_tiles * launch.members + 1


def _against_the_tuner(problem: GemmProblem, batch: int | None, machine: Machine, min_rounds: int) -> list[Figure]:
    members = batch or problem.batch(min(machine.working_set, 256 << 20))
    context = _context(machine)
    descriptor = dense_product("bench", context.device, problem.dtype, problem.shape, members, problem.ops).descriptor
    return [Figure("against the autotuned best", 1 / best_of(descriptor, context, lambda *_: None).best_gain, "x")]


def _assert_close(name: str, result: HostArray, expected: HostArray, tolerance: float) -> None:
    if not (abs(result - expected) <= tolerance).all():
        raise WrongResultError(f"{name} computed a wrong result")


def _gelu_peer(machine: Machine, a: Array, b: Array, bias: Array, product: Array, out: Array) -> dict[str, Run]:
    if machine.platform.library == "PyTorch":
        torch = machine.library
        return {"baddbmm and gelu": lambda: torch.ops.aten.gelu.out(torch.baddbmm(bias, a, b, out=product), out=out)}
    import dpnp
    from dpnp.scipy.special import erf

    def run() -> None:
        x = dpnp.add(dpnp.matmul(a, b, out=product), bias, out=product)
        erf(dpnp.multiply(x, math.sqrt(0.5), out=out), out=out)
        dpnp.multiply(dpnp.multiply(dpnp.add(out, 1, out=out), x, out=out), 0.5, out=out)

    return {"dpnp's matmul and erf": run}


def _gelu(machine: Machine) -> _Contest:
    workload = Workload(GemmProblem("float32", 32, 32, 32), machine.working_set)
    host_bias = np.linspace(-1, 1, 32, dtype="float32")
    x = workload.a.astype(float) @ workload.b + host_bias
    expected = workload.whole(x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2)
    a, b, product, out = (machine.array(workload.whole(x)) for x in (workload.a, workload.b, workload.c, workload.c))
    bias = machine.array(host_bias)

    def check(name: str) -> None:
        _assert_close(name, machine.host(out), expected, 34 * 33 * 2**-23)
        out[...] = math.nan

    runs: dict[str, Run] = {
        OURS: partial(bg.gemm, a, b, out=out, epilogue=bg.Epilogue(bias, "gelu")),
        **_gelu_peer(machine, a, b, bias, product, out),
    }
    return _Contest(workload.problem, workload.batch, runs, check)


def _padded(members: list[HostArray]) -> HostArray:
    stack = np.zeros((len(members), _MAX_MIXED_SIZE, _MAX_MIXED_SIZE), members[0].dtype)
    for slot, member in zip(stack, members, strict=True):
        slot[: member.shape[0], : member.shape[1]] = member
    return stack


def _mixed_sizes(machine: Machine, dtype: str) -> _Contest:
    random = np.random.default_rng(0)
    sizes = random.integers(_MIN_MIXED_SIZE, _MAX_MIXED_SIZE + 1, (_MIXED_MEMBERS, 3)).tolist()
    a = [random.uniform(-1, 1, (m, k)).astype(dtype) for m, _, k in sizes]
    b = [random.uniform(-1, 1, (k, n)).astype(dtype) for _, n, k in sizes]
    products = bg.grouped_plan([*map(machine.array, a)], [*map(machine.array, b)])
    results = {OURS: products()}
    runs = {OURS: machine.timeable(products)}
    if machine.platform.has_gpu_cases:
        for name, peer in machine.matmul_peers(machine.array(_padded(a)), machine.array(_padded(b))).items():
            runs[f"padded {name}"], results[f"padded {name}"] = peer
    else:
        outs = results["a NumPy loop"] = [np.empty((m, n), dtype) for m, n, _ in sizes]
        runs["a NumPy loop"] = lambda: [np.matmul(x, y, out=z) for x, y, z in zip(a, b, outs, strict=True)]

    def check(name: str) -> None:
        for result, x, y in zip(results[name], a, b, strict=True):
            unpadded = machine.host(result)[: len(x), : y.shape[1]]
            _assert_close(name, unpadded, x.astype(float) @ y, 2 * len(y) ** 2 * float(np.finfo(dtype).eps))

    mean_size = (_MIN_MIXED_SIZE + _MAX_MIXED_SIZE) // 2
    return _Contest(GemmProblem(dtype, mean_size, mean_size, mean_size), _MIXED_MEMBERS, runs, check)


def _dispatch_case(name: str, group: str, problem: GemmProblem, batch: int, options: bg.Options | None) -> PlanCase:
    contest = partial(_dispatch, problem=problem, batch=batch, options=options)
    return PlanCase(name, group, contest, problem.dtype, batch * problem.footprint)


def _cases(platform: Platform) -> Iterator[Case]:
    for problem, batch in itertools.product(_LONG_K, (1, 3, 8)):
        yield _dispatch_case(f"long {problem} batch {batch}", "long K", problem, batch, None)
    if platform.has_gpu_cases:
        stream_k = bg.Options(dispatch="stream_k")
        for problem in _WAVES:
            # A type that the device lacks cannot be planned, and its case is skipped.
            batch = 1 if platform.obstacle(Needs(problem.dtype)) else _just_over_a_wave(platform.device, problem)
            yield _dispatch_case(f"wave {problem}", "just over a wave, stream_k", problem, batch, stream_k)
        yield PlanCase("gelu float32 32x32x32", "bias and GELU", _gelu, "float32")
    for dtype in "float64", "float32":
        padded_size = _MIXED_MEMBERS * 3 * _MAX_MIXED_SIZE**2 * np.dtype(dtype).itemsize
        yield PlanCase(
            f"mixed {dtype}", f"mixed sizes, {dtype}", partial(_mixed_sizes, dtype=dtype), dtype, padded_size
        )
    for problem, members in _UNTUNED:
        name = f"default {problem} batch {members}" if members else f"default {problem}"
        needs = Needs(problem.dtype, (members or 1) * problem.footprint)
        yield FigureCase(name, partial(_against_the_tuner, problem, members), needs)


def _summary(run: Results) -> Iterator[Row]:
    for group in dict.fromkeys(case.group for case in run.cases):
        cases = [case for case in run.cases if case.group == group]
        ratios = {peer: speed_ups(cases, peer) for peer in cases[0].peers}
        if {"dpnp", "NumPy"} <= ratios.keys():
            del ratios["dpnp"], ratios["NumPy"]
            ratios["the faster of dpnp and NumPy"] = speed_ups(cases, "dpnp", "NumPy")
        for peer, by_case in ratios.items():
            what = f"{group}, against {peer}"
            yield from mean_and_worst(what, by_case, _TARGETS.get(what, ""))
    yield from figure_rows(run.figures, targets={})
    untuned = {figure.case: figure.value for figure in run.figures if figure.value > 0}
    yield from mean_and_worst("the default choice, against the autotuned best", untuned, "0.9x")


SUITE = Suite(_cases, _summary)
