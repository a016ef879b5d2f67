"""Dask arrays, on the scheduler of threads."""

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from batchgemm.call import placement
from batchgemm.interop import streaming
from tests.interop.cases import (
    BANDS,
    BLAS,
    PADDED,
    PRODUCTS,
    ROUTINES,
    SIZES,
    SOLVES,
    A,
    B,
    assert_same,
    identities,
    linalg_calls,
    through,
    whole,
)
from tests.libraries import Cupy, Dpnp
from tests.linalg.test_like_scipy import leaves, operand

da = pytest.importorskip("dask.array")


def chunked(array):
    """Its chunks cut the members too."""
    return da.from_array(array, chunks=2)


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(host, name):
    expected, call = PRODUCTS[name]
    found = call(chunked)
    assert isinstance(found, da.Array)
    assert_same(found, expected)


@pytest.mark.parametrize("name", BLAS)
def test_the_rest_of_the_blas(host, name):
    routine, arguments, keywords, expected = BLAS[name]
    found = routine(*through(chunked, arguments), **keywords)
    assert isinstance(found, da.Array)
    assert_same(found, expected)


def test_members_of_different_sizes(host):
    assert_same(bg.grouped_gemm(chunked(A[0]), B, sizes=SIZES), PADDED)
    assert_same(tuple(bg.grouped_gemm([chunked(A), A[0, 0]], [B, B[0]])), (A @ B, A[0, 0] @ B[0]))


@pytest.mark.parametrize("name", ROUTINES)
def test_linalg(host, name):
    routine = getattr(linalg, name)
    for arrays, arguments in linalg_calls(name):
        for rest in arguments, {**arguments, "return_info": True}:
            found = routine(*map(chunked, arrays), **rest)
            assert isinstance(leaves(found)[0], da.Array)
            assert_same(found, routine(*arrays, **rest))


@pytest.mark.parametrize("name", BANDS)
def test_members_of_bands(host, name):
    assert_same(BANDS[name](chunked), BANDS[name](np.asarray))


@pytest.mark.parametrize("name", SOLVES)
def test_solves_with_factors(host, name):
    a, b = operand("p", 4, 6, 5, 5, dtype="d"), whole(6, 5, 2)
    assert_same(SOLVES[name](chunked(a), da.from_array(b, chunks=(5, 5, 1))), np.linalg.solve(a, b))


def test_nothing_is_computed_until_it_is_asked_for_and_then_each_chunk_once(host):
    reads = []

    def read(block_id):
        reads.append(block_id[0])
        return identities(10**3)

    a = da.map_blocks(read, chunks=((10**3,) * 10**4, (3,), (3,)), meta=np.empty((0, 0, 0)))
    values, vectors = linalg.eigh(bg.matmul(a, a))
    assert (reads, values.chunks, vectors.chunks) == ([], a.chunks[:2], a.chunks)
    assert [each.sum() for each in da.compute(values[7000:8000], abs(vectors[7000:8000]))] == [3000, 3000]
    assert reads == [7]


def test_joining_members_does_not_enlarge_the_chunks():
    a = da.ones((4000, 32, 32), chunks=(4000, 8, 8))
    assert linalg.inv(a).chunksize[1:] == (32, 32)
    assert np.prod(linalg.inv(a).chunksize) <= np.prod(a.chunksize)


def test_a_chunk_is_never_overwritten(host):
    a = da.from_array(4 * identities(6), chunks=(2, 3, 3)).persist()
    assert (linalg.cholesky(a, overwrite_a=True) == a / 2).all()
    assert (a == 4 * identities(6)).all()


def test_calls_that_differ_only_in_an_argument_do_not_share_tasks(host):
    a, b = chunked(A), chunked(B)
    calls = {"alpha": 2}, {"alpha": 3}, *({"epilogue": bg.Epilogue(activation=f)} for f in (abs, "relu"))
    found = da.compute(*(bg.gemm(a, b, **each) for each in calls))
    assert_same(found, (2 * A @ B, 3 * A @ B, abs(A @ B), np.maximum(A @ B, 0)))


def test_failures_name_the_member_in_the_whole_batch(host):
    a = identities(9, 30)
    a[7, 21, 1, 1] = 0
    lazy = da.from_array(a, chunks=(4, (10, 3, 17), 3, 3))
    factors = linalg.cholesky(lazy)
    with pytest.raises(linalg.LinAlgError, match=r"1 of a chunk's 68 matrices .* a\[7, 21\], at leading minor 2"):
        factors.compute()
    with pytest.raises(linalg.LinAlgError, match=r"member \[0, 7, 21\] of the broadcast a"):
        linalg.solve(lazy, np.ones((2, 1, 1, 3, 1))).compute()
    with pytest.warns(linalg.LinAlgWarning, match=r"a\[7, 21\]"):
        linalg.lu_factor(lazy)[0].compute()
    a[8, 29, 0, 0] = np.inf
    with pytest.raises(ValueError, match=r"not finite; the first is a\[8, 29\]"):
        linalg.det(chunked(a)).compute()


def test_chunks_on_a_device_stay_there_and_numpy_operands_join_them(xp):
    a = da.from_array(A, chunks=(2, 7, 3, 4)).map_blocks(xp.array, meta=xp.array(np.empty((0,) * 4)))
    found = linalg.svdvals(bg.matmul(a, B))

    def on_host(chunk):
        assert type(chunk) is type(xp.array(A))
        return xp.host(chunk)

    lazy = found.map_blocks(on_host, meta=np.empty((0,) * 3))
    # This test's own copies wait through dpnp, which threads must not do on the CPU device.
    assert_same(lazy.compute(scheduler="synchronous"), np.linalg.svdvals(A @ B))


def test_a_chunk_is_finished_when_its_task_ends(sycl):
    def is_finished(chunk):
        events = dpctl.utils.SequentialOrderManager[chunk.sycl_queue].submitted_events
        return np.full((1, 1, 1), all(each.execution_status == dpctl.event_status_type.complete for each in events))

    dpctl = pytest.importorskip("dpctl")
    meta = sycl.array(np.empty((0, 0, 0), "float32"))
    a = da.ones((100, 256, 256), dtype="float32", chunks=-1).map_blocks(sycl.array, meta=meta)
    assert bg.matmul(a, a).map_blocks(is_finished, meta=np.empty((0, 0, 0), bool)).compute(scheduler="synchronous")


def test_chunks_stream_through_a_device(xp, monkeypatch):
    monkeypatch.setattr(placement, "IN_PLACE", ())
    monkeypatch.setattr(streaming, "PIECE_SIZE", 900)
    a, device = 4 * identities(100), "gpu" if isinstance(xp, Cupy) else xp.device
    assert_same(linalg.inv(da.from_array(a, chunks=(30, 3, 3)), device=device), a / 16)
    a[83] = 0
    with pytest.raises(linalg.LinAlgError, match=r"a\[83\]"):
        linalg.inv(da.from_array(a, chunks=(30, 3, 3)), device=device).compute()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: bg.matmul(a, a), ValueError, r"a has shape \(5, 7, 3, 4\) but b has shape \(5, 7, 3, 4\)"),
        (lambda a: linalg.inv(a), ValueError, "must be square"),
        (lambda a: linalg.qr(a, mode="some"), ValueError, "mode must be one of"),
        (lambda a: bg.matmul(a, B, out=A @ B), TypeError, "a lazy result takes no out"),
        (lambda a: bg.matmul(A, B, out=a), TypeError, "out cannot be a Dask array"),
        (lambda a: bg.matmul(a[a[:, 0, 0, 0] > 0], B), ValueError, "a has chunks of unknown size"),
        (lambda a: bg.matmul(da.ma.masked_less(a, 0), B), TypeError, "a is a masked array"),
        (lambda a: bg.matmul(a, "text"), TypeError, "b must be an array"),
        (lambda a: bg.matmul(a, Dpnp("cpu").array(B)), TypeError, "b must be a Dask or NumPy array"),
        (lambda a: bg.gemm(a, B, sum_over=0), ValueError, "sum_over takes neither"),
        (lambda a: linalg.eigh(a[0, 0, :, :3], subset_by_value=(0, 1)), ValueError, "subset_by_value takes neither"),
        (lambda a: bg.plan(a, B), TypeError, "a is a Dask array"),
    ],
)
def test_bad_input_is_refused_at_once(host, call, error, message):
    with pytest.raises(error, match=message):
        call(chunked(A))
