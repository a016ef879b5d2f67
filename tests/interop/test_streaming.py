"""`device=`. The CPU device is made to stream too, so that this runs without a GPU."""

import os
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchgemm as bg
from batchgemm import linalg
from batchgemm.arrays.staging import StagingBuffers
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
    whole,
)
from tests.libraries import Cupy
from tests.linalg.matrices import on
from tests.linalg.test_like_scipy import operand


@pytest.fixture
def device(xp, monkeypatch):
    monkeypatch.setattr(placement, "IN_PLACE", ())
    monkeypatch.setattr(streaming, "PIECE_SIZE", 900)
    return "gpu" if isinstance(xp, Cupy) else xp.device


@given(st.lists(st.integers(0, 7), max_size=4), st.integers(1, 60))
def test_pieces_cover_a_batch_once(batch, most):
    counts = np.zeros(batch, int)
    for piece in streaming.pieces_of(tuple(batch), most):
        counts[piece] += 1
        assert 0 < counts[piece].size <= most
    assert (counts == 1).all()


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(device, name):
    expected, call = PRODUCTS[name]
    found = call(lambda array: array, device=device)
    assert type(found) is type(expected)
    assert_same(found, expected)


@pytest.mark.parametrize("name", BLAS)
def test_the_rest_of_the_blas(device, name):
    routine, arguments, keywords, expected = BLAS[name]
    assert_same(routine(*arguments, **keywords, device=device), expected)


def test_members_of_different_sizes(device):
    assert_same(bg.grouped_gemm(A[0], B, sizes=SIZES, device=device), PADDED)
    assert_same(tuple(bg.grouped_gemm([A, A[0, 0]], [B, B[0]], device=device)), (A @ B, A[0, 0] @ B[0]))


def test_the_other_triangle_of_out_stays(device):
    out = np.full((5, 7, 3, 3), 7.0)
    assert (bg.syrk(A, out=out, device=device) == np.triu(A @ A.mT) + np.tril(np.full((3, 3), 7), -1)).all()


@pytest.mark.parametrize("name", ROUTINES)
def test_linalg(xp, device, name):
    routine = getattr(linalg, name)
    for arrays, arguments in linalg_calls(name):
        expected = on(xp, routine, *arrays, **arguments)
        assert_same(routine(*arrays, **arguments, device=device), expected)


@pytest.mark.parametrize("name", BANDS)
def test_members_of_bands(device, name):
    assert_same(BANDS[name](np.asarray, device=device), BANDS[name](np.asarray))


@pytest.mark.parametrize("name", SOLVES)
def test_solves_with_factors(device, name):
    a, b = operand("p", 4, 6, 5, 5, dtype="d"), whole(6, 5, 2)
    assert_same(SOLVES[name](a, b, device=device), np.linalg.solve(a, b))


def test_an_out_gives_its_type_and_its_batch(device):
    out = np.full((2, 5, 7, 3, 4), np.nan, "float32")
    assert bg.gemm(A, B, out=(view := out[..., ::2]), device=device) is view
    assert ((view == A @ B).all(), np.isnan(out[..., 1::2]).all()) == (True, True)


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[:1]], ids=["itself", "reversed", "its first member"])
def test_an_out_that_overlaps_an_input(device, view):
    a = whole(40, 4, 4)
    expected = a[view] @ a
    bg.matmul(a[view], a, out=a, device=device)
    assert (a == expected).all()


def test_a_mapped_file_is_factored_in_place(device, tmp_path):
    a = np.memmap(tmp_path / "a", "float64", "w+", shape=(50, 3, 3))
    a[:] = 4 * identities(50)
    assert np.shares_memory(linalg.cholesky(a, overwrite_a=True, device=device), a)
    assert (a == 2 * identities(50)).all()


def test_a_shared_operand_is_not_overwritten_on_the_device(device):
    b = np.ones((1, 3, 1))
    assert (linalg.solve(2 * identities(200, 1), b, overwrite_b=True, device=device) == 0.5).all()


def test_failures_are_counted_and_named_in_the_whole_batch(device):
    a = identities(9, 30)
    a[7, 21, 1, 1] = a[8, 2, 0, 0] = -1
    with pytest.raises(linalg.LinAlgError, match=r"2 of 270 matrices are .* is a\[7, 21\], at leading minor 2"):
        linalg.cholesky(a, device=device)
    _, info = linalg.cholesky(a, return_info=True, device=device)
    assert (info[7, 21], info[8, 2], info.sum()) == (2, 1, 3)
    a[5, 3, 0, 0] = 1e-20
    with pytest.warns(linalg.LinAlgWarning, match=r"1 of 270 matrices is ill-conditioned.*a\[5, 3\]") as seen:
        linalg.inv(a, device=device)
    assert [each.filename for each in seen] == [__file__]


def test_a_nan_in_the_last_piece_leaves_out_alone(device):
    a, out = identities(100), np.zeros((100, 3, 3))
    a[99, 0, 1] = np.nan
    with pytest.raises(ValueError, match=r"not finite; the first is a\[99\]"):
        linalg.inv(a, out=out, device=device)
    assert not out.any()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"device": "cuda:77"}, ValueError, "gemm: there is no device 'cuda:77'; the devices are"),
        ({"device": 0}, TypeError, "gemm: device must be"),
        ({"b": B[:5]}, ValueError, r"batch axes of a, \(5, 7\), and of b, \(5,\)"),
        ({"b": np.ma.array(B)}, TypeError, "b is a masked array"),
        ({"b": "text"}, TypeError, "b must be"),
        ({"out": np.broadcast_to(0.0, (5, 7, 3, 2))}, ValueError, "out overlaps itself"),
        ({"out": np.frombuffer(bytes(1680)).reshape(5, 7, 3, 2)}, ValueError, "out is read-only"),
        ({"out": [0]}, TypeError, "out must be a NumPy array"),
        ({"sum_over": 0}, ValueError, "sum_over takes neither"),
        ({"epilogue": bg.Epilogue(interleave=True)}, ValueError, "interleave takes neither"),
        ({"options": 3}, TypeError, "options must be"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_input(device, changes, error, message):
    with pytest.raises(error, match=message):
        bg.gemm(**{"a": A, "b": B, "device": device, **changes})


def test_arrays_that_are_on_the_device_stay_there(xp, device):
    found = bg.matmul(xp.array(A), xp.array(B), device=device)
    assert (type(found), (xp.host(found) == A @ B).all()) == (type(xp.array(A)), True)


def test_the_cpu_device_needs_no_copies(host, monkeypatch):
    monkeypatch.setattr(StagingBuffers, "send", None)
    cpu = next(each for each in bg.devices() if each.kind == "cpu")
    assert (bg.matmul(A, B, device=cpu) == A @ B).all()


def test_the_device_holds_only_pieces_and_a_shared_operand_goes_once_to_each_worker(device, monkeypatch):
    sent, send = [], StagingBuffers.send
    monkeypatch.setattr(placement, "_idle_buffers", {})
    monkeypatch.setattr(
        StagingBuffers, "send", lambda buffers, values, name: sent.append(name) or send(buffers, values, name)
    )
    a = whole(2000, 3, 4)
    assert (bg.matmul(a, B[0], device=device) == a @ B[0]).all()
    (workers,) = placement._idle_buffers.values()
    assert sent.count("b") <= streaming.MAX_WORKERS < sent.count("a")
    assert 0 < max(buffers.size for buffers in workers) <= 3 * streaming.PIECE_SIZE


def test_ctrl_c_stops_the_workers(device, monkeypatch):
    begun, ended, receive = [], [], StagingBuffers.receive

    def interrupting(buffers, *arguments):
        begun.append(own := object())
        if own is begun[0]:
            os.kill(os.getpid(), signal.SIGINT)
        receive(buffers, *arguments)
        ended.append(own)

    monkeypatch.setattr(StagingBuffers, "receive", interrupting)
    with pytest.raises(KeyboardInterrupt):
        bg.matmul(whole(60_000, 3, 4), B[0], device=device)
    assert len(ended) == len(begun) < 5000  # of 10,000


def test_a_result_that_the_host_cannot_hold(device):
    a = np.broadcast_to(1.0, (2**34, 16, 16))
    with pytest.raises(MemoryError, match=r"host has no room for 3.28e\+04 GiB"):
        bg.matmul(a, a, device=device)
