"""The blocked routines: on LAPACK's hard kinds, at their real sizes, and in a GPU's geometry."""

import dataclasses

import numpy as np
import pytest
import scipy.linalg

import batchgemm as bg
from batchgemm import linalg
from batchgemm.planning.lapack import spectra, step
from tests.internals import forget_plans
from tests.libraries import Cupy
from tests.linalg import checks
from tests.linalg.checks import good
from tests.linalg.matrices import SPECTRAL_LIMIT, adjoint, assert_orthonormal, assert_small, hermitian, norm, on, wide
from tests.linalg.test_scales import bidiagonals
from tests.reference import TYPES, draw
from tests.sampling import IS_LARGE, every

EPS = np.finfo(float).eps
CASES = [
    *((check, (70 if check in checks.SQUARE[:3] else 50,)) for check in checks.SQUARE),
    *((check, shape) for check in checks.RECTANGULAR for shape in ((66, 66), (75, 40), (40, 75))),
]


def name(value):
    return str(getattr(value, "__name__", value))


@pytest.mark.parametrize(("check", "shape"), CASES, ids=name)
@pytest.mark.parametrize("dtype", TYPES if IS_LARGE else ["float64", "complex64"])
def test_hard_kinds(xp, blocked, dtype, check, shape):
    check(xp, dtype, *shape)


@pytest.mark.parametrize(
    ("check", "shape"),
    every(3, [(checks.svd, (40, 36)), (checks.cholesky, (70,)), (checks.expm, (36,)), (checks.lu, (40, 40))]),
    ids=name,
)
def test_a_gpus_kernels_emulated(host, as_a_gpu, blocked, check, shape):
    check(host, "float32", *shape)


def assert_rebuilds(a, product):
    n = max(a.shape[-2:])
    assert abs(product - a).sum(-2).max() < 10 * n * np.finfo(a.dtype).eps * abs(a).sum(-2).max()


def assert_all_factorisations(xp, a):
    """Products in the members' own type err by less than the bound."""
    n, eye = a.shape[-1], np.eye(a.shape[-1], dtype=a.dtype)
    h = a @ adjoint(a) / n + eye
    (w, v), (u, s, vh) = on(xp, linalg.eigh, h), on(xp, linalg.svd, a)
    (q, r), (p, lower, upper), c = on(xp, linalg.qr, a), on(xp, linalg.lu, a), on(xp, linalg.cholesky, h)
    for product in u * s[:, None] @ vh, q @ r, p @ lower @ upper:
        assert_rebuilds(a, product)
    for product in v * w[:, None] @ adjoint(v), adjoint(c) @ c:
        assert_rebuilds(h, product)
    for product in *(adjoint(each) @ each for each in (v, u, vh, q)), h @ on(xp, linalg.inv, h):
        assert_rebuilds(eye, product)
    assert_rebuilds(h[..., :2], h @ on(xp, linalg.solve, h, h[..., :2]))
    assert_rebuilds(v * np.exp(w)[:, None] @ adjoint(v), on(xp, linalg.expm, h))


@pytest.mark.parametrize(("members", "n"), [(1, 33), (2, 97), (9, 128), (1, 257), (2, 520)])
def test_the_sizes_at_which_blocking_starts_by_itself(xp, members, n):
    assert_all_factorisations(xp, draw(np.random.default_rng(n), (members, n, n), "float64"))


@pytest.mark.parametrize(("members", "n"), [(300, 100), (40, 230), (3, 700), (1, 2100)])
@pytest.mark.parametrize("dtype", TYPES)
def test_a_full_gpu_and_members_beyond_its_local_memory(cupy, dtype, members, n):
    assert_all_factorisations(Cupy(cupy), draw(np.random.default_rng(n), (members, n, n), dtype))


def test_the_bits_do_not_depend_on_how_many_threads_share_a_member(monkeypatch):
    a = draw(np.random.default_rng(0), (60, 60), "float64")
    monkeypatch.setattr(spectra, "_MIN_PART", 1024)
    found = []
    for threads in 1, 5:
        forget_plans()
        monkeypatch.setattr(step, "planned_device", lambda own, n=threads: dataclasses.replace(own, compute_units=n))
        found.append([each.tobytes() for each in (*linalg.svd(a), *linalg.eigh(a))])
    assert found[0] == found[1]


def test_glued_and_clustered_tridiagonals(xp):
    """Nearly all of their values deflate, or lie a rounding apart."""
    n, steps = 126, np.arange(126)
    wilkinson, joints = abs(steps % 21 - 10.0), steps[1:] % 21 == 0
    bands = [(wilkinson, np.where(joints, glue, 1)) for glue in (1, 1e-4, 1e-8, 1e-14, 0)]
    bands += [(np.ones(n), np.full(n - 1, link)) for link in (EPS, 10 * EPS, 1e-8)]
    bands += [(0.0 * steps, np.sqrt(steps[1:] * (n - steps[1:]))), (0.5**steps, 0.5 ** steps[1:])]
    a = np.array([np.diag(d) + np.diag(e, 1) + np.diag(e, -1) for d, e in bands])
    w, v = good(xp, linalg.eigh, a)
    assert_orthonormal(v, 5)
    assert_small(wide(v) * w[:, None] @ v.mT - a, norm(a), n, "float64", 5)


def test_subsets_of_values(xp, blocked):
    a = hermitian(45, "complex64", definite=False)[:2]
    w, v = good(xp, linalg.eigh, a, subset_by_index=(20, 26))
    assert_small(wide(a) @ v - v * w[:, None], norm(a), 45, a.dtype, SPECTRAL_LIMIT)
    assert_small((w - np.linalg.eigvalsh(a.astype("D"))[:, 20:27])[:, None], norm(a), 45, a.dtype, SPECTRAL_LIMIT)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_a_bidiagonal_members_values_each_keep_their_digits(xp, blocked, dtype):
    n, info = 40, np.finfo(dtype)
    a = bidiagonals(n, dtype)[:24]
    extremes = np.diag(np.roll(np.geomspace(float(info.max) ** 0.7, float(info.max) ** -0.7, n), 7)).astype(dtype)
    a = np.array([extremes, *a[np.diagonal(a, 0, 1, 2).all(1)]])
    expected = [np.sort(abs(np.diag(extremes)))[::-1], *(scipy.linalg.svdvals(each.real.astype("d")) for each in a[1:])]
    for found in good(xp, linalg.svdvals, a), good(xp, linalg.svd, a)[1]:
        np.testing.assert_allclose(found, expected, 1024 * n * info.eps, info.tiny)


@pytest.mark.parametrize(("m", "n"), [(150, 150), (400, 90), (90, 400), (20_000, 6)])
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_rounding_is_not_taken_for_rank(xp, dtype, m, n):
    full = draw(np.random.default_rng(m), (m, n), dtype)
    repeated = np.repeat(full[:, :3], n, 1)[:, ::3]
    a = np.array([0 * full, np.full_like(full, 0.1), repeated, full])
    ranks = [on(xp, linalg.lstsq, each, np.ones(m, dtype))[2] for each in a]
    assert ranks == [0, 1, 3, min(m, n)]


def test_a_raw_qr_is_lapacks(xp, blocked):
    a = draw(np.random.default_rng(0), (50, 40), "complex64")
    for given in a, a.T, np.triu(a.real).astype(a.dtype):
        (reflectors, tau), r = on(xp, linalg.qr, given, mode="raw")
        (expected, expected_tau), expected_r = scipy.linalg.qr(given.astype("D"), mode="raw")
        for own, other in (reflectors, expected), (tau, expected_tau), (r, expected_r):
            np.testing.assert_allclose(own, other, 0, 1e-3)


def test_stiff_exponentials_beyond_the_launched_squarings(xp, blocked):
    """The slow modes of a decay chain survive. So do the ones of a Markov chain's absorbing state."""
    n, rates = 40, np.geomspace(1e-3, 1e15, 40)
    chains = np.array([np.diag(-rates * k) + np.diag(rates[:-1] * k, -1) for k in (1, 2)])
    expected = np.array([good(xp, linalg.expm, each[:30, :30]) for each in chains])  # by the kernel for small members
    for found in good(xp, linalg.expm, chains), good(xp, linalg.expm, chains.mT.copy()).mT:
        np.testing.assert_allclose(found[:, :30, :30], expected, 1e-12, 1e-300)
        assert (np.triu(found, 1) == 0).all()
    generator = np.random.default_rng(0).random((n, n)) * 1e3
    generator[5] = 0
    generator -= np.diag(generator.sum(1))
    assert (good(xp, linalg.expm, generator)[5] == np.eye(n)[5]).all()
    values = np.linspace(-700, 700, n)
    np.testing.assert_allclose(good(xp, linalg.expm, np.diag(values)), np.diag(np.exp(values)), 4 * EPS)


def test_a_large_coupling_is_not_overscaled(xp, blocked):
    """The exponential of [[a, c I], [0, a]] has c exp(a) in its corner."""
    a = draw(np.random.default_rng(0), (20, 20), "float64") / 4
    found, expected = good(xp, linalg.expm, np.block([[a, 1e8 * np.eye(20)], [0 * a, a]])), scipy.linalg.expm(a)
    np.testing.assert_allclose([found[:20, :20], found[:20, 20:] / 1e8], [expected] * 2, 0, 1000 * EPS)


@pytest.mark.parametrize("assume_a", ["gen", "pos", "upper triangular"])
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_only_the_ill_conditioned_member_is_warned_of(xp, blocked, dtype, assume_a):
    n, eps = 70, np.finfo(dtype).eps
    a = np.tile(np.eye(n, dtype=dtype), (3, 1, 1))
    for member, size in (1, eps**0.5), (2, eps):
        a[member, 9, 9], a[member, 11, 11] = 100, 100 * size / 8
    b = np.ones((n, 1), dtype)
    for call in (lambda a: linalg.solve(a, xp.array(b), assume_a=assume_a)), lambda a: linalg.inv(a, assume_a=assume_a):
        call(xp.array(a[:2]))
        with pytest.warns(linalg.LinAlgWarning, match=rf"1 of 3 .* a\[2\], with rcond={eps / 8:.3g}"):
            call(xp.array(a))


def test_a_fused_function_takes_large_members(xp):
    a = hermitian(150, "float64")[:2]
    found = on(xp, bg.fuse(lambda a: 2 * linalg.eigvalsh(a)), a)
    assert_small((found - 2 * np.linalg.eigvalsh(a))[:, None], norm(a), 150, a.dtype, SPECTRAL_LIMIT)
