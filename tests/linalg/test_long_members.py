"""The error of a sum along a tall or wide member does not grow with its length. The oracle has twice the digits.

LAPACK's ratios divide by the length, and so would hide that. Constant data is the worst case, as its roundings all
go one way.
"""

import numpy as np
import pytest

from batchgemm import linalg
from tests.linalg.matrices import adjoint, on
from tests.sampling import IS_LARGE

EPS = float(np.finfo("complex64").eps)
LIMIT = 8 * EPS  # a block of 16 terms errs by at most 4 of them, and a reflection takes two sums
LENGTHS = [129, 3000, 10**6, *([2**24] if IS_LARGE else [])]


def line_fit(m):
    return np.c_[np.full(m, 0.1), np.random.default_rng(0).random(m)].astype("complex64")


def assert_accurate_qr(xp, a, **arguments):
    q, r, *order = on(xp, linalg.qr, a, mode="economic", **arguments)
    q, a = q.astype("D"), a[:, order[0]] if order else a
    assert abs(adjoint(q) @ q - np.eye(a.shape[1])).max() < LIMIT
    assert np.linalg.norm(q @ r - a) < LIMIT * np.linalg.norm(a.astype("D"))


@pytest.mark.parametrize("m", LENGTHS)
def test_factors(xp, m):
    a = line_fit(m)
    assert_accurate_qr(xp, a)
    assert_accurate_qr(xp, a, pivoting=True)
    expected = np.linalg.svd(a.astype("D"), compute_uv=False)
    for given in a, a.T:
        np.testing.assert_allclose(on(xp, linalg.svdvals, given), expected, 0, LIMIT * expected[0])


def test_a_qr_in_panels(xp):
    assert_accurate_qr(xp, (1 + np.random.default_rng(0).random((50_000, 34))).astype("complex64"))


def test_a_gpus_team_emulated(host, as_a_gpu):
    assert_accurate_qr(host, line_fit(20_000))


@pytest.mark.parametrize("m", LENGTHS)
def test_a_line_is_fitted(xp, m):
    a = line_fit(m)
    b = a @ np.array([20, 3], "complex64")
    bound = 11 * 20 * LIMIT  # the condition number is about 11
    x, _, rank, _ = on(xp, linalg.lstsq, a, b)
    inverse, rank_of_inverse = on(xp, linalg.pinv, a, return_rank=True)
    assert (rank, rank_of_inverse) == (2, 2)
    np.testing.assert_allclose([x, inverse.astype("D") @ b], [[20, 3]] * 2, 0, bound)


@pytest.mark.parametrize("order", [1, 2, 0])
def test_a_norm(xp, order):
    length, value = 2**24 + 2**20 + 1, np.complex64(0.1)
    x = xp.module.broadcast_to(xp.array([value]), (length,))
    expected = length if order == 0 else abs(complex(value)) * length ** (1 / order)
    assert xp.host(linalg.norm(x, order)) == pytest.approx(expected, rel=LIMIT)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize(("m", "n"), [(3, 2), (64, 2), (64, 10), (200, 10), (5000, 3)])
def test_the_default_cutoff_finds_a_repeated_column(xp, dtype, m, n):
    random = np.random.default_rng(0)
    a = random.standard_normal((300, m, n)).astype(dtype)
    a[150:, :, 0] = random.uniform(10, 20, (150, 1))
    a[..., -1] = a[..., 0]
    x, _, rank, _ = on(xp, linalg.lstsq, a, a[..., :1])
    assert (rank == n - 1).all()
    np.testing.assert_allclose(x[:, [0, -1]], 0.5, 0, np.finfo(dtype).eps ** 0.5)


def test_the_default_cutoffs_keep_the_rank_of_a_tall_member(xp):
    a = (np.linalg.qr(np.random.default_rng(0).standard_normal((200_000, 2)))[0] * [1, 1e-3]).astype("complex64")
    assert on(xp, linalg.lstsq, a, a[:, 0])[2] == 2
    assert on(xp, linalg.pinv, a, return_rank=True)[1] == 2
