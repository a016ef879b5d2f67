"""The `scale` suite: larger batches, Dask's overhead, and host arrays through a GPU. Members are 16 x 16."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import batchgemm as bg
from batchgemm.interop import streaming

from ..harness import FigureCase, Suite, member_timer, take_turns
from ..machine import Machine
from ..memory import peak_beyond_result
from ..places import Array, Run, timed
from ..platforms import Platform
from ..results import OURS, Figure
from ..subjects import warm_up
from ..tables import figure_rows
from ..workload import HostArray, WrongResultError

_N = 16
_TENFOLD_ROUNDS = 3
_STREAMED_WORKING_SETS, _STREAMED_ROUNDS = 4, 7
_CHUNKS, _CHUNK_BYTES = 8, 128 * 10**6
_DASK_ROUNDS = 21  # The overhead is a small difference of noisy times.
_OUR_CALLS: dict[str, Callable[..., Array]] = {
    "matmul": lambda a, **options: bg.matmul(a, a, **options),
    "inv": bg.linalg.inv,
}
_DISTINCT = np.random.default_rng(0).uniform(-1, 1, (2, _N, _N)) + _N * np.eye(_N)
_TARGETS = {
    "time for ten times the batch": "10x",
    "memory beyond the result, for ten times the batch": "at most 10 times",
    "Dask's overhead": "under 25%",
}


def _batch(size: int, dtype: str = "float64") -> HostArray:
    distinct = _DISTINCT.astype(dtype)
    return np.tile(distinct, (size // distinct.nbytes, 1, 1))


def _check(routine: str, last_two: HostArray) -> None:
    expected = _DISTINCT @ _DISTINCT if routine == "matmul" else np.linalg.inv(_DISTINCT)
    rtol, atol = (1e-11, 1e-13) if last_two.dtype == "float64" else (1e-5, 1e-6 * abs(expected).max())
    if not np.allclose(last_two, expected, rtol, atol):
        raise WrongResultError(f"batchgemm computed a wrong {routine}")


def _extra_mebibytes(call: Callable[[], Array], machine: Machine) -> float:
    """By how much a call raises the device's peak, beyond its result."""
    if not machine.platform.has_gpu_cases:
        return peak_beyond_result(call) / 2**20
    torch = machine.library
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = call()
    return float(torch.cuda.max_memory_allocated() - before - result.nbytes) / 2**20


def _tenfold(routine: str, machine: Machine, min_rounds: int) -> Iterator[Figure]:
    size = min(machine.working_set, machine.platform.capacity // 10)
    distinct = _DISTINCT.astype(machine.platform.widest_real)
    members = size // (2 * distinct.nbytes) * 2  # The check knows the last two of an even number.
    small, large = (partial(_OUR_CALLS[routine], machine.repeated(distinct, members * scale)) for scale in (1, 10))
    for call in small, large:
        _check(routine, machine.host(warm_up(call)[-2:]))
    ratios = [
        machine.seconds(machine.timeable(large)) / machine.seconds(machine.timeable(small))
        for _ in range(max(_TENFOLD_ROUNDS, min_rounds))
    ]
    yield Figure("operand and result of the batch", size >> 20, "MiB")
    yield Figure("time for ten times the batch", statistics.median(ratios), "x", costs=ratios)
    if machine.platform.backend == "sycl":
        return
    yield Figure("memory beyond the result", _extra_mebibytes(small, machine), "MiB")
    yield Figure("memory beyond the result, for ten times the batch", _extra_mebibytes(large, machine), "MiB")


def _direct_seconds(routine: str, chunks: list[HostArray]) -> float:
    """The loop keeps its results, as Dask does."""
    return timed(lambda: [_OUR_CALLS[routine](chunk) for chunk in chunks])


def _dask(routine: str, machine: Machine, min_rounds: int) -> Iterator[Figure]:
    """Dask's time runs from building the graph until the results are there. The peer is a loop in the same worker."""
    try:
        import dask.array as da
        from distributed import Client, LocalCluster, futures_of, wait
    except ModuleNotFoundError as error:
        raise RuntimeError(f'this case needs "batchgemm[dask]": {error}') from None
    members = len(_batch(_CHUNK_BYTES))
    settings = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        chunks = ((members,) * _CHUNKS, (_N,), (_N,))
        a = da.map_blocks(partial(_batch, _CHUNK_BYTES), chunks=chunks, meta=_DISTINCT).persist()

        def through_dask(function: Callable[[Array], Array], is_checked: bool) -> float:
            started = time.perf_counter()
            wait(result := function(a).persist())
            seconds = time.perf_counter() - started
            if is_checked:
                _check(routine, result[-2:].compute())
            del result
            while sum(map(len, client.has_what().values())) > _CHUNKS:  # The next round must not find it done.
                time.sleep(0.05)
            return seconds

        timers = {
            "direct": lambda: client.submit(_direct_seconds, routine, futures_of(a), pure=False).result(),
            "idle": lambda: through_dask(lambda a: a.map_blocks(np.ndim, meta=_DISTINCT), is_checked=False),
            "lazy": lambda: through_dask(_OUR_CALLS[routine], is_checked=True),
        }
        take_turns(timers, 1)  # This warms the worker up.
        rounds = take_turns(timers, max(_DASK_ROUNDS, min_rounds))
    # A virtual machine may give freed pages back to its host, and whichever side next touches them pays for that.
    direct, idle, lazy = (min(seconds[name] for seconds in rounds) for name in timers)
    yield Figure(f"a direct call on one of {_CHUNKS} chunks of 128 MB", direct / _CHUNKS * 1e3, "ms")
    costs = [seconds["lazy"] / seconds["direct"] for seconds in rounds]
    yield Figure("Dask's overhead", lazy / direct - 1, "%", costs)
    yield Figure("as many tasks that do nothing, against the direct calls", idle / direct, "%")


def _with_copies(routine: str, machine: Machine, a: HostArray, out: HostArray) -> None:
    """The array library moves the whole batch to the device, and its result back."""
    xp, is_torch = machine.library, machine.platform.library == "PyTorch"
    on_device = xp.from_numpy(a).cuda() if is_torch else machine.array(a)
    result = on_device @ on_device if routine == "matmul" else xp.linalg.inv(on_device)
    if is_torch:
        xp.from_numpy(out).copy_(result)
    else:  # dpnp's own download would fill a new array first.
        memory = xp.ascontiguousarray(result).get_array().usm_data
        machine.wait()
        memory.copy_to_host(out.reshape(-1).view("uint8"))


def _streamed(routine: str, machine: Machine, min_rounds: int) -> Iterator[Figure]:
    size = min(_STREAMED_WORKING_SETS * machine.working_set, machine.platform.capacity // 2)
    a = _batch(size, machine.platform.widest_real)
    out = np.zeros_like(a)
    ours = partial(_OUR_CALLS[routine], a, out=out, device=machine.device)
    ours()
    _check(routine, out[-2:])

    def with_one_worker() -> None:
        workers = streaming.MAX_WORKERS
        streaming.MAX_WORKERS = 1
        try:
            ours()
        finally:
            streaming.MAX_WORKERS = workers

    runs: dict[str, Run] = {
        OURS: ours,
        "one stream worker": with_one_worker,
        f"{machine.platform.library}'s copies and call": partial(_with_copies, routine, machine, a, out),
    }
    timers = {name: member_timer(timed, run) for name, run in runs.items()}
    rounds = take_turns(timers, max(_STREAMED_ROUNDS, min_rounds))
    medians = {name: statistics.median(seconds[name] for seconds in rounds) for name in runs}
    yield Figure(f"{size / 2**30:.3g} GiB there and back", 2 * a.nbytes / medians[OURS] / 1e9, "GB/s")
    for peer in runs:
        if peer != OURS:
            costs = [seconds[OURS] / seconds[peer] for seconds in rounds]
            yield Figure(f"against {peer}", medians[peer] / medians[OURS], "x", costs)


def _cases(platform: Platform) -> Iterator[FigureCase]:
    suffix = "" if platform.device.has_float64 else " float32"
    note = "The memory beyond a result is left out: SYCL does not count it." if platform.backend == "sycl" else ""
    for routine in _OUR_CALLS:
        yield FigureCase(f"tenfold {routine}{suffix}", partial(_tenfold, routine), note=note)
    kind, measure = ("streamed", _streamed) if platform.has_gpu_cases else ("dask", _dask)
    is_in_place = platform.has_gpu_cases and platform.device.kind == "cpu"
    note = "A CPU reads NumPy arrays in place, so our streamed calls copy nothing." if is_in_place else ""
    for routine in _OUR_CALLS:
        yield FigureCase(f"{kind} {routine}{suffix}", partial(measure, routine), note=note)


SUITE = Suite(_cases, lambda run: figure_rows(run.figures, _TARGETS))
