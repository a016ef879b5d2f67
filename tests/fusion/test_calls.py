"""A fused function is a routine like any other."""

import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from batchgemm.call import placement
from batchgemm.interop import streaming
from batchgemm.planning.fused import in_steps
from tests.fusion.checks import assert_close, kalman, kalman_arguments, normal
from tests.libraries import Cupy

ARGUMENTS = kalman_arguments(70)
EXPECTED = kalman(*ARGUMENTS)
step = bg.fuse(kalman)


@bg.fuse
def uneven(a, b, shared, number):
    return a * number, a @ b, shared @ shared


UNEVEN = normal(6, 1, 2, 2), normal(7, 2, 2), normal(2, 2), 1.5


@pytest.mark.parametrize("mode", ["on the chip", "call by call"])
def test_out_may_be_the_arguments(xp, request, mode):
    if mode == "call by call":
        request.getfixturevalue("call_by_call")
    x, p, *rest = map(xp.array, ARGUMENTS)
    results = step(x, p, *rest, out=(x, p))
    assert (results[0] is x, results[1] is p) == (True, True)
    assert_close([xp.host(x), xp.host(p)], EXPECTED, roundings=4000)
    assert ("copy" in str(bg.plan(step, x, p, *rest, out=(x, p)))) == (mode == "call by call")


def test_out_may_overlap_an_argument_in_any_way():
    product, a = bg.fuse(lambda a, b: a @ b - 1), normal(22, 3, 3)
    for pick in lambda x: (x[:-1], x[:-1], x[1:]), lambda x: (x, x, x.mT), lambda x: (x, x[3], x):
        expected = product.__wrapped__(*pick(a)[:2])
        left, right, out = pick(a.copy())
        assert_close(product(left, right, out=out), expected)


def test_arguments_and_results_may_be_containers():
    Pair = namedtuple("Pair", "first second")

    @bg.fuse
    def function(pair, options, *, shift):
        return {"sum": Pair(pair.first + pair.second, None), "rest": [options["a"] * options["by"] + shift, "text"]}

    a, b = normal(5, 2, 2), normal(2, 2)
    for by in 2.0, 3.0:
        result = function(Pair(a, b), {"a": a, "by": by}, shift=b)
        assert (type(result["sum"]), result["sum"].second, result["rest"][1]) == (Pair, None, "text")
        assert_close([result["sum"].first, result["rest"][0]], [a + b, a * by + b])


def test_its_own_parameters_come_before_ours():
    assert_close(bg.fuse(lambda info, out: info + out)(UNEVEN[1], out=UNEVEN[2]), UNEVEN[1] + UNEVEN[2])


def test_dask():
    da = pytest.importorskip("dask.array")
    lazy = [da.from_array(each, chunks=(30, -1, -1)) if each.ndim > 2 else each for each in ARGUMENTS]
    assert_close(da.compute(*step(*lazy)), EXPECTED, roundings=4000)
    a, b, *rest = UNEVEN
    results = uneven(da.from_array(a, chunks=(4, 1, 2, 1)), da.from_array(b, chunks=3), *rest)
    expected = uneven.__wrapped__(*UNEVEN)
    assert [each.shape for each in results] == [each.shape for each in expected]
    assert_close(da.compute(*results), expected)
    lazy[-1] = da.concatenate([lazy[-1][:40], -1e3 * lazy[-1][40:41], lazy[-1][41:]])
    with pytest.raises(linalg.LinAlgError, match=r"solve at checks.py:\d+: .* a\[40\]"):
        da.compute(*step(*lazy))


def test_device(xp, monkeypatch):
    monkeypatch.setattr(placement, "IN_PLACE", ())
    monkeypatch.setattr(streaming, "PIECE_SIZE", 9000)
    device = "gpu" if isinstance(xp, Cupy) else xp.device
    outs = tuple(map(np.zeros_like, EXPECTED))
    results, info = step(*ARGUMENTS, device=device, out=outs, return_info=True)
    assert_close([results, outs, info], [EXPECTED, EXPECTED, np.zeros(70, "int32")], roundings=4000)
    monkeypatch.setattr(streaming, "PIECE_SIZE", 900)
    assert_close(uneven(*UNEVEN, device=device), uneven.__wrapped__(*UNEVEN))


def test_a_plan_takes_its_arrays_or_all_the_arguments_and_pickles():
    a, b, shared, _ = UNEVEN
    planned = bg.plan(uneven, *map(np.zeros_like, UNEVEN[:3]), 1.5)
    for each in planned, pickle.loads(pickle.dumps(planned)):
        assert_close(each(a, b, shared), uneven.__wrapped__(*UNEVEN))
        assert_close(each(a, b, shared, 4.0), uneven.__wrapped__(a, b, shared, 4.0))
    assert str(planned).startswith("uneven, a 2 x 2, b 2 x 2, shared 2 x 2, batch (6, 7)")
    with pytest.raises(ValueError, match=r"plan: b has shape \(3, 2, 2\)"):
        planned(a, b[:3], shared)
    with pytest.raises(TypeError, match="takes its 3 array"):
        planned(a)


def test_threads_trace_side_by_side():
    def run(scale):
        a = normal(5, 2, 2)
        assert_close(bg.fuse(lambda a: bg.matmul(a, a) * scale)(a), bg.matmul(a, a) * scale)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, [3.0 + each for each in range(40)]))


def test_a_members_bits_do_not_depend_on_its_neighbours(xp):
    whole = step(*map(xp.array, ARGUMENTS))
    part = step(*(xp.array(each[33:36] if each.ndim > 2 else each) for each in ARGUMENTS))
    for found, expected in zip(part, whole, strict=True):
        np.testing.assert_array_equal(xp.host(found), xp.host(expected)[33:36])


def test_call_by_call_takes_the_batch_in_parts(call_by_call, monkeypatch):
    monkeypatch.setitem(in_steps.MAX_TEMPORARIES, "cpu", 9000)
    assert_close(step(*ARGUMENTS), EXPECTED, roundings=4000)
    assert "that step runs" in str(bg.plan(step, *ARGUMENTS))
    monkeypatch.setitem(in_steps.MAX_TEMPORARIES, "cpu", 150)
    a, b, *_ = UNEVEN
    assert_close(bg.fuse(lambda a, b: a @ b @ a)(a, b), a @ b @ a)


def test_a_later_process_finds_the_kernel_on_disk(run_python):
    step(*ARGUMENTS)
    script = """
        import sys
        import batchgemm as bg
        from batchgemm_kernels.compiler.client import compiler
        from tests.fusion.checks import kalman, kalman_arguments

        bg.fuse(kalman)(*kalman_arguments(9))
        print(compiler.compiled, "numba" in sys.modules)
    """
    assert run_python(script).split() == ["0", "False"]
