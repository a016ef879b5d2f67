"""Long runs, many shapes, large batches and Ctrl-C. Each that measures memory has a process of its own."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import batchgemm as bg
from batchgemm import linalg
from batchgemm.call.cache import CALLS
from batchgemm.planning.lapack.step import kernel_config
from batchgemm.runtime import host_memory
from batchgemm_kernels.compiler.client import compiler
from tests.libraries import Cupy

MIB = 1 << 20
MANY_CALLS = """
    import gc, sys, time, psutil, batchgemm as bg, {module} as xp
    bg.call.specialisation.HOT_CYCLES = 1e99  # a kernel that came half-way would count as growth
    a = xp.asarray([[[4, 0], [0, 16]]] * 8, dtype="float32", {where})

    def memory_after(calls):
        for _ in range(calls // 10):
            for _ in range(8):
                square = bg.matmul(a, a)
            roots = bg.linalg.cholesky(square), bg.linalg.cholesky(square, return_info=True)[0]
        assert all((root == a).all() for root in roots)
        time.sleep(0.2)  # until the last operands are released
        gc.collect()
        return psutil.Process().memory_info().rss, sys.getallocatedblocks()

    before, after = memory_after(10_000), memory_after(100_000)
    print(after[0] - before[0], after[1] - before[1])
"""


def test_memory_is_flat_over_100_000_calls(xp, run_python):
    names = {"module": xp.module.__name__, "where": "" if isinstance(xp, Cupy) else f"device={xp.device!r}"}
    script = MANY_CALLS.format(**names)
    size, objects = map(int, run_python(script).split())
    assert size < 2 * MIB  # 21 bytes a call
    assert objects < 1000


def test_caches_stay_bounded_over_1500_shapes(xp):
    ones, identity = xp.array(np.ones((1500, 12, 12), "float32")), xp.array(np.eye(3, dtype="float32")[None])
    identities, compiled = xp.module.tile(identity, (1500, 1, 1)), compiler.compiled
    for index in range(1500):
        m, n, k = np.add(np.unravel_index(index, (12, 12, 12)), 1)
        assert (xp.host(bg.matmul(ones[:2, :m, :k], ones[:2, :k, :n])) == k).all()
        assert (xp.host(linalg.cholesky(identities[: index + 1])) == np.eye(3)).all()
    for cache in CALLS.bound_call, kernel_config:
        assert cache.cache_info().currsize <= 1024
    assert len(CALLS._recent) <= 1024
    assert CALLS.bound_call.cache_info().misses >= 1500
    assert compiler.compiled - compiled <= 12  # the generic kernels


def test_the_memory_beyond_the_result_does_not_grow_with_the_batch(host, run_python):
    script = """
        import batchgemm as bg, numpy as np
        from batchgemm.call import specialisation
        from batchgemm_perf.memory import peak_beyond_result
        specialisation.HOT_CYCLES = 1e99  # loading a kernel would count as growth
        for batch in 20_000, 20_000, 200_000:
            a = np.tile(2 * np.eye(16, dtype="float32"), (batch, 1, 1))
            calls = lambda: bg.matmul(a, a), lambda: bg.linalg.pinv(a, return_info=True)[0]
            for call, trace in [*zip(calls, (64, 8))] * 2:
                assert call()[-1].trace() == trace
            print(*map(peak_beyond_result, calls))
    """
    products, inverses = np.array(run_python(script).split(), int).reshape(3, 2)[1:].T
    assert products[1] < 4 * MIB
    assert inverses[1] < inverses[0] + 40 * MIB  # the result is 195 MiB


def test_ctrl_c_during_a_compile_leaves_no_process_and_no_file(host, python, tmp_path):
    script = """
        import numpy as np, batchgemm as bg
        bg.matmul(np.ones((5, 9, 9), "complex128"), np.ones((9, 9), "int8"))  # no wheel has this kernel
    """
    program = python(script, BATCHGEMM_CACHE_DIR=tmp_path / "cache")
    while not (children := [each for each in psutil.Process(program.pid).children() if each.cpu_times().user > 0.3]):
        assert program.poll() is None
        time.sleep(0.02)
    os.kill(program.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in program.communicate(timeout=60)[0]
    assert not any(each.is_running() for each in children)
    assert not [path for path in Path(tmp_path).rglob("*") if path.is_file()]


@pytest.mark.parametrize("routine", [lambda a: bg.matmul(a, a), linalg.inv, linalg.svd, bg.syrk])
def test_a_result_that_cannot_fit_names_its_size(xp, routine):
    a = xp.module.broadcast_to(xp.array(np.eye(16, dtype="float32")), (2**32, 16, 16))
    with pytest.raises(MemoryError, match=r"has no room for 4.1e\+03 GiB, the result of shape \(4294967296, 16, 16\)"):
        routine(a)


def test_a_result_that_linux_would_grant_but_not_hold(host, monkeypatch):
    assert 0 < host_memory.room() < psutil.virtual_memory().total + psutil.swap_memory().total
    monkeypatch.setattr(host_memory, "memory_limit", lambda: 900 * MIB)
    monkeypatch.setattr(host_memory, "_kilobytes", lambda file, name, *_: {"MemTotal": 1 << 40}.get(name, 0))
    a = np.broadcast_to(np.eye(16, dtype="float32"), (2**20, 16, 16))
    with pytest.raises(MemoryError, match="no room for 1 GiB"):
        bg.matmul(a, a)
