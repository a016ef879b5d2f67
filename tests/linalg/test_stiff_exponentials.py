"""`expm` keeps the slow modes of stiff triangular members."""

import numpy as np
import pytest
import scipy.linalg

from batchgemm import linalg
from tests.linalg.checks import good
from tests.linalg.matrices import wide
from tests.reference import draw


def decay_chain(rates):
    return np.diag(-np.array(rates)) + np.diag(rates[:-1], -1)


def by_parlett(lower):
    """Parlett's recurrence in long double, which is accurate where the diagonal's numbers lie far apart."""
    t = wide(lower).T
    f = np.diag(np.exp(np.diag(t)))
    for j in range(len(t)):
        for i in reversed(range(j)):
            f[i, j] = (t[i, i + 1 : j + 1] @ f[i + 1 : j + 1, j] - f[i, i:j] @ t[i:j, j]) / (t[j, j] - t[i, i])
    return f.T


CHAINS = [(0.155, 1.05e10, 1.3e20, 0.01), (0.5, 1e12, 0.01, 3e5), (1e17, 1, 1e8, 0.0)]


def mixed_batch(dtype):
    """Lower, upper and diagonal members among full ones, and the exponentials of the first three kinds."""
    lowers = [decay_chain(rates).astype(dtype) for rates in CHAINS] + [np.diag([-1e17, -1, 0, 2]).astype(dtype)]
    expected = [by_parlett(each) for each in lowers]
    full = draw(np.random.default_rng(0), (4, 4, 4), dtype) * np.array([1e-3, 1, 5, 20], dtype)[:, None, None]
    return np.stack([lowers, np.array(lowers).mT, full], 1), np.array(expected)


def assert_right_in_each_element(xp, dtype):
    """No sum in a chain's squarings cancels, and each adds a few roundings."""
    a, expected = mixed_batch(dtype)
    found, info = good(xp, linalg.expm, a), np.finfo(dtype)
    for own in found[:, 0], found[:, 1].mT:
        np.testing.assert_allclose(own, expected.astype("D"), 100 * info.eps, info.tiny)
    assert good(xp, linalg.expm, a[:, 2]).tobytes() == found[:, 2].tobytes()  # a full member is as it is alone


def test_a_batch_of_lower_upper_diagonal_and_full_members(xp, dtype):
    assert_right_in_each_element(xp, dtype)


def test_a_gpus_team_emulated(host, as_a_gpu):
    assert_right_in_each_element(host, "complex64")


def test_equal_and_close_rates(xp, dtype):
    eps = np.finfo(dtype).eps
    a = np.array([[[-1, 3, 0], [0, -1 - gap, 0], [0, 0, -1e15]] for gap in (0, 4 * eps, 1e-3, 0.99, 1.01)], dtype)
    gaps = wide(a[:, 1, 1] - a[:, 0, 0]).real
    expected = 3 * np.exp(-1.0) * np.r_[1, np.expm1(gaps[1:]) / gaps[1:]]
    np.testing.assert_allclose(good(xp, linalg.expm, a)[:, 0, 1], expected.astype("d"), 8 * eps)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"], indirect=True)
def test_a_phase_of_any_size(xp, dtype):
    info, random = np.finfo(dtype), np.random.default_rng(0)
    phases = np.r_[random.uniform(-7, 7, 500), np.exp2(random.uniform(-40, info.maxexp - 1, 500))].astype(info.dtype)
    found = good(xp, linalg.expm, (1j * phases).astype(dtype)[:, None, None])
    np.testing.assert_allclose(found[:, 0, 0], np.exp(1j * phases.astype("d")), 0, 3 * info.eps)


def test_an_overflow_stays_in_its_place(xp):
    a = np.diag([2000.0, 1, 0])
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(good(xp, linalg.expm, a), scipy.linalg.expm(a), 1e-15)
