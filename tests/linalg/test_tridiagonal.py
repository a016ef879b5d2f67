"""Tridiagonal eigenproblems: LAPACK's ratios for each method, and SciPy's selections."""

import numpy as np
import pytest
import scipy.linalg

import batchgemm as bg
from batchgemm import linalg
from tests.linalg.checks import good
from tests.linalg.matrices import SPECTRAL_LIMIT, assert_orthonormal, assert_small, on, wide
from tests.sampling import every

LONG = 130  # an order beyond that of the sweeps


def hard_kinds(n, dtype):
    """Each member's diagonal and off-diagonal."""
    random, eps, steps, ones = np.random.default_rng(n), float(np.finfo(dtype).eps), np.arange(n), np.ones(n)
    d, e = random.uniform(-1, 1, (2, n))
    grades, small = np.geomspace(1, eps**2, n), float(np.finfo(dtype).tiny) / eps * 4
    kinds = [
        (d, e),
        (2 * ones, -ones),
        (abs(steps - n // 2), ones),  # Wilkinson's, whose largest values come in close pairs
        *((abs(steps % 11 - 5), np.where(steps % 11 == 10, glue, 1)) for glue in (eps**0.5, 10 * eps, 0)),
        (0 * ones, np.sqrt((steps + 1) * (n - 1 - steps))),  # Clement's
        *((ones, size * eps * e) for size in (1, 30, 1000)),
        (1 + 3 * eps * steps, eps * ones),
        (d * grades, e * grades),
        ((d * grades)[::-1], (e * grades)[::-1]),
        (0 * ones, 1.0 * (steps % 2)),
        (steps % 3, 0 * ones),
        (0 * ones, 0 * ones),
        (d * small, e * small),
        (d / small, e / small),
    ]
    return np.array([d for d, _ in kinds], dtype), np.array([e[:-1] for _, e in kinds], dtype)


def assert_spectrum(d, e, w, v, first):
    """The values' oracle is LAPACK's bisection in float64. LAPACK's own test of values has no factor of n either."""
    n, sizes = d.shape[-1], abs(wide(d)).max(-1) + 2 * abs(wide(e)).max(-1, initial=0)
    assert (np.diff(w) >= 0).all()
    for own_d, own_e, own_w, size in zip(d, e, w, sizes, strict=True):
        unit = np.ldexp(1.0, np.frexp(float(size))[1])
        expected = scipy.linalg.eigvalsh_tridiagonal(
            *(each.astype("d") / unit for each in (own_d, own_e)), "i", (first, first + len(own_w) - 1)
        )
        assert abs(own_w - expected * unit).max() <= SPECTRAL_LIMIT * np.finfo(w.dtype).eps / 2 * size
    if v is not None:
        product = (wide(d)[..., None] - w[:, None]) * v
        product[:, 1:] += wide(e)[..., None] * v[:, :-1]
        product[:, :-1] += wide(e)[..., None] * v[:, 1:]
        assert_small(product, sizes, n, w.dtype, SPECTRAL_LIMIT)
        assert_orthonormal(v, SPECTRAL_LIMIT)


def check(xp, dtype, n, subset=None):
    d, e = hard_kinds(n, dtype)
    selection, first = ({"select": "i", "select_range": subset}, subset[0]) if subset else ({}, 0)
    w, v = good(xp, linalg.eigh_tridiagonal, d, e, **selection)
    assert v.shape == (len(d), n, subset[1] - first + 1 if subset else n)
    assert_spectrum(d, e, w, v, first)
    assert_spectrum(d, e, good(xp, linalg.eigvalsh_tridiagonal, d, e, **selection), None, first)


@pytest.mark.cpu_types("float64")
@pytest.mark.parametrize("dtype", ["float32", "float64"], indirect=True)
def test_all_values(xp, dtype):
    for n in 1, 2, 3, 21, 44, LONG:
        check(xp, dtype, n)
    d, e = (np.tile(each, (2, 1)) for each in hard_kinds(LONG, dtype))  # So many fill a CPU's lanes.
    assert_spectrum(d, e, good(xp, linalg.eigvalsh_tridiagonal, d, e), None, 0)


@pytest.mark.cpu_types("float64")
@pytest.mark.parametrize("dtype", ["float32", "float64"], indirect=True)
def test_selected_values(xp, dtype):
    for subset in (0, 0), (63, 66), (LONG - 30, LONG - 1), (5, 90):
        check(xp, dtype, LONG, subset)
    check(xp, dtype, 21, (3, 7))
    check(xp, dtype, 400, (170, 219))


@pytest.mark.parametrize(("n", "subset"), every(3, [(9, (2, 6)), (LONG, (60, 64)), (LONG, (0, 2))]))
def test_a_gpus_teams(host, as_a_gpu, n, subset):
    check(host, "float32", n, subset)


def test_a_few_modes_of_a_long_matrix(xp):
    """All its vectors would take 20 GB. Those of the second difference are sines."""
    n, modes = 50_000, np.arange(3, 6)
    w, v = on(xp, linalg.eigh_tridiagonal, np.full(n, 2.0), np.full(n - 1, -1.0), select="i", select_range=(2, 4))
    angles, eps = modes * np.pi / (n + 1), np.finfo(float).eps
    np.testing.assert_allclose(w, 4 * np.sin(angles / 2) ** 2, 0, 8 * eps)
    sines = np.sin(np.arange(1, n + 1)[:, None] * angles) * (2 / (n + 1)) ** 0.5
    assert np.linalg.norm(v * np.sign(v[0]) - sines, axis=0).max() < 8 * eps / np.diff(w).min()


def test_a_range_of_values_holds_its_upper_end(xp):
    d, e = np.array([3.0, 0, 1, 2, 2]), np.zeros(4)
    for ends, expected in {(0, 2): [1, 2, 2], (-1e308, 0): [0], (2, np.inf): [3], (1, 1): [], (4, 5): []}.items():
        w, v = on(xp, linalg.eigh_tridiagonal, d, e, select="V", select_range=ends)
        assert (w.tolist(), v.shape, (d[:, None] * v == v * w).all()) == (expected, (5, len(expected)), True)
    d, e = (each[0] for each in hard_kinds(LONG, "float64"))
    w = on(xp, linalg.eigvalsh_tridiagonal, d, e, select="v", select_range=(-0.3, 0.4))
    np.testing.assert_allclose(w, scipy.linalg.eigvalsh_tridiagonal(d, e, "v", (-0.3, 0.4)), 0, 1e-14)


def test_tol_is_the_width_of_the_bisection(xp):
    """A dominant diagonal fixes each value to its own digits, and here is within 1e-19 of it."""
    d = np.geomspace(1e-60, 1, 7)
    e = 1e-5 * np.sqrt(d[1:] * d[:-1]) * 1e-5
    np.testing.assert_allclose(on(xp, linalg.eigvalsh_tridiagonal, d, e, tol=1e-300, lapack_driver="stebz"), d, 1e-15)
    coarse = on(xp, linalg.eigvalsh_tridiagonal, d, e, select="i", select_range=(0, 6), tol=0.01)
    assert 1e-4 < abs(coarse - d).max() <= 0.005


@pytest.mark.parametrize(("n", "subset"), [(5, (0, 4)), (LONG, (0, 3)), (LONG, (0, LONG - 1))])
def test_a_member_that_is_not_finite_fails_alone(xp, n, subset):
    d, e = (np.repeat(each[:1], 5, 0) for each in hard_kinds(n, "float64"))
    d[1, -1], e[2, 0], d[3, 0], e[3, 1] = np.nan, np.inf, -np.inf, np.nan
    (w, v), info = on(xp, linalg.eigh_tridiagonal, d, e, select="i", select_range=subset, return_info=True)
    assert info.tolist() == [0, -1, -2, -1, 0]
    assert (np.isnan(w[1:4]).all(), np.isnan(v[1:4]).all(), (v[0] == v[4]).all()) == (True, True, True)
    with pytest.raises(ValueError, match=r"the first is d\[1\]"):
        on(xp, linalg.eigvalsh_tridiagonal, d, e)


def test_lists_and_empty_matrices(host):
    w, v = linalg.eigh_tridiagonal([3], [])
    assert (w.tolist(), v.tolist(), w.dtype) == ([3], [[1]], "float64")
    assert [each.shape for each in linalg.eigh_tridiagonal(np.ones((2, 0)), [])] == [(2, 0), (2, 0, 0)]
    assert linalg.eigvalsh_tridiagonal([], [], "v", (0, 1)).shape == (0,)
    assert linalg.eigvalsh_tridiagonal(np.ones((0, 1, 3)), np.ones((4, 2))).shape == (0, 4, 3)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"e": np.ones(3)}, ValueError, "d has 3 elements and e has 3"),
        ({"e": np.ones(2, "D")}, TypeError, "e is complex128, but must be real"),
        ({"d": 1.0}, ValueError, "d is a number"),
        ({"select": "x"}, ValueError, "select must be one of"),
        ({"select": "i"}, ValueError, "select_range must be two real numbers"),
        ({"select": "v", "select_range": (1, 0)}, ValueError, "in rising order"),
        ({"select": "i", "select_range": (0.0, 1.0)}, ValueError, "must hold integers"),
        ({"select": "i", "select_range": (-1, 1)}, ValueError, "0 <= low"),
        ({"select": "i", "select_range": (0, 3)}, ValueError, "high < 3"),
        ({"select": "v", "select_range": (0, 1), "d": np.ones((2, 3))}, ValueError, "takes one matrix"),
        ({"select": "i", "select_range": (0, 1), "lapack_driver": "stev"}, ValueError, "lapack_driver must be one of"),
        ({"lapack_driver": "sterf"}, ValueError, "lapack_driver must be one of"),
        ({"lapack_driver": None}, TypeError, "must be a string"),
        ({"lapack_driver": "stebz", "tol": "1"}, TypeError, "tol must be a real number"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        linalg.eigh_tridiagonal(**{"d": np.ones(3), "e": np.ones(2), **arguments})


def check_fused(xp, n):
    def modes(rows):
        w, v = linalg.eigh_tridiagonal(rows[..., 0, :], rows[..., 1, 1:], select="i", select_range=(1, 2))
        return v * w[..., None, :]

    rows = np.random.default_rng(n).uniform(-1, 1, (5, 2, n))
    assert ("call by call" in str(bg.plan(bg.fuse(modes), xp.array(rows)))) == (n == LONG)
    np.testing.assert_allclose(on(xp, bg.fuse(modes), rows), on(xp, modes, rows), 0, 1e-14)


@pytest.mark.parametrize("n", every(2, [6, LONG]))
def test_in_a_fused_function(xp, n):
    check_fused(xp, n)


@pytest.mark.large
@pytest.mark.parametrize("n", [14])
def test_in_a_gpus_fused_function(host, as_a_gpu, n):
    check_fused(host, n)
