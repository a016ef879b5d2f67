"""`polar` and `pinvh`: the conditions that define them, in LAPACK's ratios."""

import numpy as np
import pytest
import scipy.linalg

import batchgemm as bg
from batchgemm import linalg
from tests.linalg.checks import good
from tests.linalg.matrices import (
    SPECTRAL_LIMIT,
    adjoint,
    assert_orthonormal,
    assert_small,
    general,
    hermitian,
    norm,
    on,
    triangle,
    wide,
)
from tests.sampling import IS_LARGE


def check_polar(xp, dtype, m, n):
    a, side = general(m, n, dtype, singular=True), max(m, n)
    for is_left in False, True:
        u, p = good(xp, linalg.polar, a, "left" if is_left else "right")
        assert_orthonormal(u if m >= n else adjoint(u), SPECTRAL_LIMIT)
        assert_small((wide(p) @ u if is_left else wide(u) @ p) - a, norm(a), side, dtype, SPECTRAL_LIMIT)
        assert (p == adjoint(p)).all()
        lowest = np.linalg.eigvalsh(p.astype("D"))[:, :1, None]
        assert_small(np.minimum(lowest, 0), norm(a), side, dtype, SPECTRAL_LIMIT)


def check_pinvh(xp, dtype, n):
    """Penrose's conditions. The last members would have inverses that are out of range."""
    a = hermitian(n, dtype, definite=False)[:-4]
    for lower in False, True:
        x = good(xp, linalg.pinvh, triangle(a, lower, np.nan), lower=lower, check_finite=False)
        assert_small(wide(a) @ x @ a - a, norm(a) ** 2 * norm(x), n, dtype)
        assert_small(wide(x) @ a @ x - x, norm(a) * norm(x) ** 2, n, dtype)
        assert_small(wide(a) @ x - wide(x) @ a, norm(a) * norm(x), n, dtype)


@pytest.mark.cpu_types("complex64")
def test_polar(xp, dtype):
    for shape in (7, 7), (9, 4), (4, 9), *[(1, 1), (2, 2), (3, 3), (1, 5), (70, 70), (150, 140)] * IS_LARGE:
        check_polar(xp, dtype, *shape)


@pytest.mark.cpu_types("complex64")
def test_pinvh(xp, dtype):
    for n in 7, 12, *[1, 2, 3, 70, 150] * IS_LARGE:
        check_pinvh(xp, dtype, n)


@pytest.mark.large
@pytest.mark.parametrize("n", [3, 12])
def test_a_gpus_teams(host, as_a_gpu, n):
    check_pinvh(host, "complex64", n)


def test_the_cutoff_is_on_the_size_of_a_value(xp):
    q = np.linalg.qr(general(6, 6, "complex64")[0])[0]
    a = q * np.array([[-8, -1, -0.1, 0, 0.5, 4], [0] * 6], "float32")[:, None] @ adjoint(q)
    for cutoffs, rank in ({}, 5), ({"atol": 0.3}, 4), ({"rtol": 0.1}, 3), ({"atol": 0.7, "rtol": 0.05}, 2):
        x, ranks = on(xp, linalg.pinvh, a, return_rank=True, **cutoffs)
        assert (ranks.tolist(), ranks.dtype, x[1].any()) == ([rank, 0], "int64", False)
        np.testing.assert_allclose(x[0], scipy.linalg.pinvh(a[0], **cutoffs), 0, 1e-4 * abs(x).max())


def test_a_member_that_fails_is_nan(xp):
    a = np.repeat(hermitian(6, "complex64")[:1], 3, 0)
    a[1, 3, 2] = np.inf
    (u, p), info = on(xp, linalg.polar, a, return_info=True)
    assert (info.tolist(), np.isnan(u[1]).all(), np.isnan(p[1]).all()) == ([0, -1, 0], True, True)
    a[2] = 3e38  # Its largest value overflows.
    (x, rank), info = on(xp, linalg.pinvh, a, return_rank=True, return_info=True)
    assert (info[:2].tolist(), rank[:2].tolist(), np.isnan(x[1:]).all()) == ([0, -1], [6, 0], True)


def test_empty_members(host):
    u, p = linalg.polar(np.ones((2, 0, 3), "F"))
    assert (u.shape, p.shape, p.any()) == ((2, 0, 3), (2, 3, 3), False)
    assert linalg.pinvh(np.ones((2, 0, 0), "F"), return_rank=True)[1].tolist() == [0, 0]


def test_bad_arguments():
    with pytest.raises(ValueError, match="polar: side must be one of 'right', 'left'"):
        linalg.polar(np.eye(2), "top")
    with pytest.raises(ValueError, match="pinvh: atol and rtol must not be negative"):
        linalg.pinvh(np.eye(2), rtol=-1)
    with pytest.raises(ValueError, match="must be square"):
        linalg.pinvh(np.eye(2, 3))


def check_fused(xp, n):
    def inverse(a):
        u, p = linalg.polar(a)
        return linalg.pinvh(p) @ u.mT

    a = general(n, n, "float32")[[0, 3, 5]]
    assert "call by call" not in str(bg.plan(bg.fuse(inverse), xp.array(a)))
    np.testing.assert_allclose(on(xp, bg.fuse(inverse), a), np.linalg.inv(a), 0, 1e-5)


@pytest.mark.large
@pytest.mark.parametrize("n", [3, 6])
def test_in_a_fused_function(xp, n):
    check_fused(xp, n)


@pytest.mark.large
@pytest.mark.parametrize("n", [3, 9])
def test_in_a_gpus_fused_function(host, as_a_gpu, n):
    check_fused(host, n)
