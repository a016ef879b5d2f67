"""Members near underflow and overflow, and those whose numbers lie many orders of magnitude apart."""

import numpy as np
import pytest
import scipy.linalg

from batchgemm import linalg
from tests.linalg.checks import good
from tests.linalg.matrices import SPECTRAL_LIMIT, assert_orthonormal, assert_small, norm, on, wide
from tests.reference import draw


def test_least_squares_at_both_ends_of_the_range(xp, dtype):
    info = np.finfo(dtype)
    scales = np.ldexp(1.0, [info.minexp - 8, info.minexp, info.minexp // 2, info.maxexp - 4])[:, None, None]
    for a, b, x in ([[4, 2], [2, 5]], [6, 7], 1), ([[4, 2], [2, 5], [1, 1]], [6, 7, 2], 1), ([[1, 1, 1]], [6], 2):
        found = good(xp, linalg.lstsq, (scales * a).astype(dtype), (scales * np.c_[b]).astype(dtype))[0]
        np.testing.assert_allclose(found, x, 30 * info.eps)


def test_a_pivot_that_overflows_gives_no_plausible_solution(xp, dtype):
    a = np.array([[1, 1], [-1, 1]], dtype) * np.finfo(dtype).max
    x, _ = on(xp, linalg.solve, a, a[0] * np.array([1, 0], dtype), return_info=True)
    assert np.isnan(x).all()


@pytest.mark.parametrize("n", [2, 3, 7])
def test_small_values_are_not_flushed(xp, dtype, n):
    info = np.finfo(dtype)
    for large in 1e6, float(info.max) ** 0.5:
        values = np.geomspace(large, 1 / large, n).astype(info.dtype)
        a = np.diag(np.roll(values, 1)).astype(dtype)
        np.testing.assert_allclose(on(xp, linalg.svdvals, a), values, 4 * info.eps)
        np.testing.assert_allclose(on(xp, linalg.eigvalsh, a), values[::-1], 4 * info.eps)
        np.testing.assert_allclose(on(xp, linalg.norm, a, -2), values[-1], 4 * info.eps)
        np.testing.assert_allclose(on(xp, linalg.pinv, a, rtol=0), np.diag(1 / np.diag(a)), 8 * info.eps)


def bidiagonals(n, dtype):
    """Graded down, up and at random, in two far clusters, and with zeros. Plain members share their vectors."""
    random, eps = np.random.default_rng(n), float(np.finfo(dtype).eps)
    noise, grades = draw(random, (2, 40, n), "d") + 2, np.geomspace(1, eps**2, n)
    clusters = random.choice([1, eps**2], (40, n)) * (1 + eps * random.integers(0, 9, (40, n)))
    kinds = [
        noise * grades,
        noise * grades[::-1],
        noise * random.permuted(np.tile(grades ** (2 / n), (2, 40, 1)), axis=2),
        [clusters, clusters * eps * random.integers(0, 60, (40, n))],
        random.integers(0, 3, (2, 40, n)),
        noise * [[[1]], [[0.1]]],
    ]
    diagonal, links = np.stack(kinds, 2).reshape(2, -1, n, 1)
    return (diagonal * np.eye(n) + links * np.eye(n, k=1)).astype(dtype)


@pytest.mark.parametrize("n", [2, 4, 9, 30])
def test_a_bidiagonal_members_values_each_keep_their_digits(xp, dtype, n):
    """The oracle is LAPACK's dqds, which has that property too. A shift may cost a factor of 1024 n."""
    a, eps = bidiagonals(n, dtype), np.finfo(dtype).eps
    u, s, vh = good(xp, linalg.svd, a)
    expected = np.array([scipy.linalg.svdvals(each.real.astype("d")) for each in a])
    is_regular = np.diagonal(a, 0, 1, 2).all(1)
    np.testing.assert_allclose(s[is_regular], expected[is_regular], 1024 * n * eps, np.finfo(dtype).tiny)
    assert_orthonormal(u, SPECTRAL_LIMIT)
    assert_small(wide(u) * s[:, None] @ vh - a, norm(a), n, dtype, SPECTRAL_LIMIT)
    assert good(xp, linalg.svdvals, a[5::6]).tobytes() == s[5::6].tobytes()  # graded neighbours change no bit


def test_graded_members_in_a_gpus_team_emulated(host, as_a_gpu):
    a = bidiagonals(4, "complex64")[:4]
    tall = np.concatenate([a, 0 * a], 1)
    expected = [scipy.linalg.svdvals(each.astype("D")) for each in a]
    for given in a, tall:  # by Jacobi's method, and by sweeps
        np.testing.assert_allclose(linalg.svdvals(given), expected, 1024 * np.finfo("float32").eps)
