"""Faults that users have met in other libraries' batched products."""

import os

import numpy as np
import pytest

import batchgemm as bg
from tests.sampling import IS_LARGE


@pytest.fixture(params=[None, bg.Options(kernel="wide_tile")], ids=["auto", "wide_tile"])
def gemm(request, xp):
    return lambda *arrays, **keywords: xp.host(bg.gemm(*arrays, options=request.param, **keywords))


@pytest.fixture
def ones(xp):
    return lambda *shape: xp.array(np.ones(shape, "float32"))


def test_nan_in_c_does_not_leak_when_beta_is_zero(xp, gemm, ones):
    c = xp.array(np.full((2, 17, 33), np.nan, "float32"))
    assert (gemm(ones(2, 17, 5), ones(2, 5, 33), c, beta=0, out=c) == 5).all()


def test_a_conjugation_is_not_dropped(xp, gemm):
    t = xp.array(np.array([[[1, 2 + 3j], [2 + 3j, 1j]]] * 4, "complex64"))
    np.testing.assert_array_equal(gemm(t, t, trans_b="C"), [[[14, 5 - 5j], [5 + 5j, 14]]] * 4)


def test_a_broadcast_out_is_refused_but_a_broadcast_input_is_not(xp, gemm, ones):
    repeated = xp.view(ones(4), (2, 2, 2), (0, 2, 1), 0)
    with pytest.raises(ValueError, match="out overlaps itself"):
        gemm(ones(2, 2, 2), ones(2, 2, 2), out=repeated)
    assert (gemm(repeated, repeated) == 2).all()


def test_empty_sums_and_results(gemm, ones):
    np.testing.assert_array_equal(
        gemm(ones(2, 1, 0), ones(2, 0, 1), ones(2, 1, 1), alpha=np.inf, beta=1), np.ones((2, 1, 1))
    )
    np.testing.assert_array_equal(gemm(ones(3, 2, 0), ones(3, 0, 3), out=ones(3, 2, 3)), np.zeros((3, 2, 3)))
    assert gemm(ones(2, 0, 3), ones(2, 3, 1)).shape == (2, 0, 1)
    assert gemm(ones(0, 2, 3), ones(3, 1)).shape == (0, 2, 1)


def test_members_past_65535(xp, gemm, ones):
    counts = np.arange(131072, dtype="float32").reshape(-1, 1, 1)
    np.testing.assert_array_equal(gemm(xp.array(counts), ones(131072, 1, 1)), counts)


@pytest.mark.parametrize("options", [None, bg.Options(kernel="wide_tile")], ids=["auto", "wide_tile"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_offsets_beyond_2_to_the_31_elements(host, tmp_path, options, axis):
    far = 2**31 + 64
    memory = np.memmap(tmp_path / "sparse", "float32", "w+", shape=(far + 1024,))  # only touched pages exist
    os.unlink(tmp_path / "sparse")
    strides = [16, 8, 4]
    strides[axis] = 4 * far
    a, out = (np.lib.stride_tricks.as_strided(memory[start:], (2, 2, 2), strides) for start in (0, 512))
    a[...] = values = np.arange(8).reshape(2, 2, 2)
    bg.gemm(a, a, out=out, options=options)
    np.testing.assert_array_equal(out, values @ values)


@pytest.mark.parametrize("large", [False, True] if IS_LARGE else [False])
def test_a_long_batch_of_outer_products(xp, ones, large):
    """With BATCHGEMM_TEST_LARGE=1 the result has more than 2^31 elements, and takes 8.6 GB."""
    batch = 8209 if large else 9
    result = bg.matmul(ones(batch, 512, 1), ones(batch, 1, 512))
    assert float(result.min()) == float(result.max()) == 1


def test_out_is_also_an_input(gemm, ones):
    a = ones(2, 99, 99)
    assert (gemm(a, a, out=a) == 99).all()


def test_float32_keeps_all_its_bits(xp, gemm):
    a = xp.array(np.full((4, 128, 128), 1 + 2**-12, "float32"))
    assert (gemm(a, xp.array(np.eye(128, dtype="float32"))) == np.float32(1 + 2**-12)).all()


def test_a_reversed_view_is_read_backwards(xp, ones):
    a = xp.view(xp.array(np.arange(9, dtype="float32")), (3, 3), (-3, 1), 6)
    np.testing.assert_array_equal(xp.host(bg.matmul(a, ones(3))), [21, 12, 3])


def test_a_long_float32_sum_does_not_stall(host):
    k = 2**24 + 2**20  # one running sum of ones stops at 2^24
    a = np.broadcast_to(np.float32(1), (1, k))
    assert bg.matmul(a, a.T) == k


@pytest.mark.parametrize(("k", "alpha"), [(0, 1), (5, 0)])
@pytest.mark.parametrize("n", [2, 19])
def test_without_a_product_c_keeps_the_signs_of_its_zeros(xp, gemm, ones, n, k, alpha):
    c = np.resize(np.array([-0.0, 0.0, -1], "float32"), (40, n, n))
    assert gemm(ones(40, n, k), ones(40, k, n), xp.array(c), alpha=alpha, beta=1).tobytes() == c.tobytes()
    assert not np.signbit(gemm(ones(40, n, k), ones(40, k, n), alpha=-alpha)).any()
