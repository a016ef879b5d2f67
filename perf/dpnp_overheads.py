"""What a call on dpnp arrays costs besides its arithmetic: latency, first calls, compiles and memory."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial

import dpnp
import numpy as np

import batchgemm
from batchgemm_kernels.compiler.client import compiler

from .memory import peak_beyond_result
from .places import timed
from .results import Figure
from .subjects import warm_up

_ROUNDS, _CALLS = 15, 100


def small_calls(device: str, dtype: str) -> Iterator[Figure]:
    for result, has_out in ("into out", True), ("new result", False):
        ours, theirs = _small_call(device, dtype, has_out)
        yield Figure(f"16 matrices of 8 x 8, {result}", ours * 1e6, "us")
        yield Figure(f"16 matrices of 8 x 8, {result}, against dpnp", theirs / ours, "x")


def new_processes(device: str) -> Iterator[Figure]:
    """The device must be a CPU, whose memory is the process's."""
    with tempfile.TemporaryDirectory() as cache:
        ever, _ = _in_new_process("_first_call", device, cache)
        later, compiles = _in_new_process("_first_call", device, cache)
        assert compiles == 0
        (compiles,) = _in_new_process("_hundred_shapes", device, cache)
    yield Figure("first call ever", ever, "s")
    yield Figure("first call of a later process", later, "s")
    yield Figure("compiles for 100 small shapes of one type", 1 + compiles, "")  # The first call compiled one.
    small, large = _in_new_process("_peaks", device, None)
    yield Figure("memory beyond the result", small / 2**20, "MiB")
    yield Figure("memory beyond the result, for ten times the batch", large / 2**20, "MiB")


def _small_call(device: str, dtype: str, has_out: bool) -> tuple[float, float]:
    """Seconds for us and for dpnp to multiply 16 matrices of 8 x 8, and wait."""
    a = dpnp.asarray(np.random.default_rng(0).random((16, 8, 8)).astype(dtype), device=device)
    tolerance = 45 * float(np.finfo(dtype).eps)
    np.testing.assert_allclose(batchgemm.matmul(a, a).asnumpy(), a.asnumpy() @ a.asnumpy(), rtol=tolerance)
    out = dpnp.empty_like(a) if has_out else None

    def mean_call(matmul: Callable[..., object]) -> float:
        """The mean, since we free results in bulk and a median would miss that."""
        return statistics.mean(timed(lambda: (matmul(a, a, out=out), a.sycl_queue.wait())) for _ in range(_CALLS))

    rounds = [(mean_call(batchgemm.matmul), mean_call(dpnp.matmul)) for _ in range(_ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return ours, theirs


def _in_new_process(function: str, device: str, cache: str | None) -> list[float]:
    environment = {**os.environ, **({"BATCHGEMM_CACHE_DIR": cache} if cache else {})}
    script = f"from {__name__} import {function}; print(*{function}({device!r}))"
    output = subprocess.run([sys.executable, "-c", script], env=environment, check=True, stdout=subprocess.PIPE).stdout
    return [float(number) for number in output.split()]


def _first_call(device: str) -> tuple[float, int]:
    a = dpnp.asarray(np.ones((1000, 16, 16)), device=device)
    started = time.perf_counter()
    result = batchgemm.matmul(a, a)
    a.sycl_queue.wait()
    seconds = time.perf_counter() - started
    np.testing.assert_array_equal(result.asnumpy(), 16)
    return seconds, compiler.compiled


def _hundred_shapes(device: str) -> list[int]:
    random = np.random.default_rng(0)
    shapes = [np.unravel_index(index, (32, 32, 32)) for index in random.choice(32**3, 100, replace=False)]
    for m, n, k in np.add(shapes, 1):
        a, b = dpnp.asarray(np.ones((16, m, k)), device=device), dpnp.asarray(np.ones((16, k, n)), device=device)
        np.testing.assert_array_equal(batchgemm.matmul(a, b).asnumpy(), k)
    return [compiler.compiled]


def _peaks(device: str) -> list[int]:
    peaks = []
    for batch in 500, 5000:
        a = dpnp.ones((batch, 48, 48), dtype="complex128", device=device)
        warm_up(call := partial(batchgemm.gemm, a, a, trans_b="C")).sycl_queue.wait()
        peaks.append(peak_beyond_result(call))
    return peaks
