import dataclasses
import gc
import weakref

import numpy as np
import pytest

import batchgemm as bg
from batchgemm.arrays import read_arrays
from batchgemm.arrays.numpy_arrays import NUMPY
from tests.reference import assert_product, draw

RANDOM = np.random.default_rng(0)
A, B, C = (draw(RANDOM, shape, "float32") for shape in ((20, 6, 5), (20, 7, 5), (20, 6, 7)))
ARGUMENTS = {"alpha": 0.7, "beta": 1.3, "trans_b": "t"}


@pytest.fixture
def loaded(host, monkeypatch):
    """The kernels that calls on NumPy arrays have asked for."""
    context, specs = NUMPY.read(A).context, set()
    load = context.load
    monkeypatch.setattr(context, "load", lambda spec: (".gemm" in spec.source and specs.add(spec)) or load(spec))
    return specs


def test_a_plan_runs_on_other_arrays_with_any_strides_and_out(xp):
    planned = bg.plan(*map(xp.array, (0 * A, 0 * B, 0 * C)), **ARGUMENTS)
    a, b, c = map(xp.array, (A, B, C))
    column_major = xp.view(xp.array(A.mT.ravel()), A.shape, (30, 1, 6), 0)
    for result in planned(a, b, c), planned(column_major, b, c), planned(a, b, c, out=c):
        assert_product(xp.host(result), A, B, C, 0.7, 1.3, "NT")


def test_planning_neither_writes_nor_keeps_the_arrays(host):
    out = C.copy()
    alive, planned = weakref.ref(out), bg.plan(A, B, C, out=out, **ARGUMENTS)
    np.testing.assert_array_equal(out, C)
    del out
    gc.collect()
    assert alive() is None
    assert "m=6 n=7 k=5" in repr(planned)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"a": A[:3]}, ValueError, r"a has shape \(3, 6, 5\), but the plan is for \(20, 6, 5\)"),
        ({"b": B.astype("complex64")}, TypeError, "b is complex64, but the plan is for float32"),
        ({"c": None}, ValueError, "it was made with c"),
        ({"out": np.stack([C, C])}, ValueError, "out has shape"),
    ],
)
def test_a_plan_refuses_other_shapes_and_types(host, change, error, message):
    arguments = {"a": A, "b": B, "c": C, "out": C.copy(), **change}
    with pytest.raises(error, match=message):
        bg.plan(A, B, C, **ARGUMENTS)(**arguments)
    assert (arguments["out"] == C).all()


def test_printing_a_plan_says_what_was_chosen(host):
    text = str(bg.plan(A, B, C, **ARGUMENTS))
    assert all(part in text for part in ("NT", "float32", bg.devices()[-1].name, "kernel: vector_tile", "work-groups"))
    assert "the result is empty" in str(bg.plan(A[:0], B[:0], trans_b=1))


def test_a_hundred_shapes_share_one_kernel_for_each_family(loaded):
    random = np.random.default_rng(1)
    for m, n, k, batch in [*random.integers(1, 40, (100, 4)), (2, 2, 2, 30), (9, 1, 64, 2)]:
        a, b = draw(random, (batch, m, k), "float64"), draw(random, (batch, k, n), "float64")
        assert_product(bg.matmul(a, b), a, b)
    assert sorted(spec.source.split(":")[0] for spec in loaded) == [
        ".gemm.batch_lanes",
        ".gemm.dot",
        ".gemm.vector_tile",
    ]


def test_no_kernel_depends_on_the_batch_count(loaded):
    for batch in 50, 51, 999:
        a = np.ones((batch, 6, 5), "float32")
        bg.plan(a, a, trans_b="T")
    assert len(loaded) == 1


@pytest.mark.parametrize(("dtype", "n"), [("float32", 4), ("float64", 16), ("complex64", 24)])
def test_a_large_result_is_streamed(xp, monkeypatch, dtype, n):
    a = draw(RANDOM, (37, n, n), dtype)
    operand = read_arrays("test", {"a": (memory := xp.array(np.zeros(a.size + 17, dtype)))})["a"]
    if (context := operand.context).device.kind != "cpu":
        pytest.skip("only CPUs stream")
    monkeypatch.setattr(context, "device", dataclasses.replace(context.device, last_cache_size=0))
    first = -operand.address % 64 // a.itemsize
    aligned, misaligned = (memory[start : start + a.size].reshape(a.shape) for start in (first, first + 1))
    planned = bg.plan(given := xp.array(a), given, out=aligned)
    assert "streams" in str(planned)
    for out in aligned, misaligned:  # the second must not get streaming stores
        assert_product(xp.host(planned(given, given, out=out)), a, a)
