"""`eig`, `eigvals`, `schur` and `hessenberg`."""

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from batchgemm.core.layout import dense_layout
from batchgemm.planning.lapack import nonsymmetric as planner
from batchgemm.runtime import context_named
from batchgemm.tools.precompile import specs_of
from tests.fusion.checks import assert_fuses
from tests.internals import forget_plans
from tests.linalg import nonsymmetric as checks
from tests.linalg.checks import good
from tests.linalg.matrices import assert_small, norm, on, wide
from tests.linalg.nonsymmetric import REGIONS, hard
from tests.reference import draw
from tests.sampling import IS_LARGE, every

SIDES = 1, 2, 3, 4, 5, 8, 17
pytestmark = pytest.mark.cpu_types("float64", "complex64")


def members(count, n, dtype):
    return draw(np.random.default_rng(n), (count, n, n), dtype)


def distances(found, wanted):
    """From each wanted eigenvalue to the nearest that was found."""
    return abs(found[..., None, :] - wanted[..., None]).min(-1)


def assert_same_bits(found, wanted):
    assert [each.tobytes() for each in found] == [each.tobytes() for each in wanted]


def test_the_hessenberg_form_of_hard_members(xp, dtype):
    for n in SIDES:
        checks.hessenberg(xp, hard(n, dtype))


def test_the_schur_form_of_hard_members(xp, dtype):
    for n in SIDES:
        checks.schur(xp, hard(n, dtype))


def test_the_eigenvectors_of_hard_members(xp, dtype):
    for n in SIDES:
        checks.eig(xp, hard(n, dtype, for_vectors=True))


@pytest.mark.cpu_types("float64")
def test_every_team_size_and_members_beyond_local_memory(xp, dtype):
    for n in *range(1, 36, 3), 48, 65, planner.LARGE_FROM - 1:
        checks.eig(xp, members(3, n, dtype))


@pytest.mark.parametrize("dtype", every(4, ["complex64", "float64"]))
@pytest.mark.parametrize(
    ("routine", "options"),
    every(3, [(linalg.hessenberg, {"calc_q": True}), (linalg.eig, {"left": True}), (linalg.schur, {"sort": "lhp"})]),
)
def test_a_lone_large_member_takes_one_lane_and_has_the_bits_of_a_batch(routine, options, dtype, monkeypatch):
    a = members(1, planner.LARGE_FROM + 5, dtype)
    call = routine.describe(dense_layout(a.shape, a.dtype), **options)
    assert next(specs_of(call, context_named("cpu").device, specialised=False)).template_args[1] == 1
    alone = routine(a, **options)
    monkeypatch.setattr(planner, "LARGE_FROM", 1000)
    forget_plans()
    assert_same_bits(alone, routine(a, **options))


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.cpu_types("float64")
def test_sorting(xp, dtype, region):
    for n in SIDES:
        checks.sorted_schur(xp, members(70, n, dtype) * (3 / n) ** 0.5, region)


@pytest.mark.cpu_types("float64")
def test_sorting_hard_members_works_or_says_why_not(xp, dtype):
    for n in SIDES:
        a = hard(n, dtype)
        (t, _, count), info = on(xp, linalg.schur, a, sort="lhp", return_info=True)
        assert set(info) <= {0, 2, 3}
        assert (info != 0).mean() < 0.2
        assert (np.isnan(t[info != 0]).all(), count[info != 0].any()) == (True, False)
        checks.sorted_schur(xp, a[info == 0], "lhp")


@pytest.mark.cpu_types("float64")
def test_the_edges_of_the_regions_are_scipys(xp, dtype):
    a = np.triu(np.ones((4, 4), dtype), 1) + np.diag([2, 0, -1, 1]).astype(dtype)
    leading = {"lhp": [-1], "rhp": [2, 0, 1], "iuc": [0, -1, 1], "ouc": [2]}
    for region, values in leading.items():
        t, _, count = on(xp, linalg.schur, a, sort=region)
        assert (count, np.diag(t)[:count].tolist()) == (len(values), values)


def test_a_sort_that_fails_raises():
    a = np.linalg.qr(members(200, 6, "float64"))[0]  # Its eigenvalues lie on the region's edge.
    with pytest.raises(linalg.LinAlgError, match=r"schur: \d+ of 200 matrices are impossible to sort.*region's edge"):
        linalg.schur(a, sort="iuc")


@pytest.mark.parametrize("n", [3, 4, 6])
def test_thousands_of_sparse_members_of_all_scales_converge(xp, dtype, n):
    random, shape, info = np.random.default_rng(n), (1500, n, n), np.finfo(dtype)
    signs = random.integers(-1, 2, shape) * (random.random(shape) < 0.6)
    for reach in 0, info.nmant, info.maxexp - 8:
        checks.schur(xp, (signs * 2.0 ** random.integers(-reach, reach + 1, shape)).astype(dtype))


def test_blocks_stay_standard_where_their_elements_underflow(xp, dtype):
    """A nearly defective block has one tiny element."""
    q = np.linalg.qr(members(500, 2, dtype))[0]
    a = (q @ np.array([[1, 1], [0, 1]], dtype) @ q.conj().mT) * (np.finfo(dtype).tiny / 16)
    checks.assert_standard(good(xp, linalg.schur, a)[0])


def test_balancing_undoes_a_bad_scaling(xp, dtype):
    n, info = 6, np.finfo(dtype)
    a = members(40, n, dtype)
    a = a + a.conj().mT
    scales = 2.0 ** np.random.default_rng(0).integers(-info.maxexp // 4, info.maxexp // 4, (40, n, 1))
    w, left, right = good(xp, linalg.eig, (scales * a / scales.mT).astype(dtype), left=True)
    assert_small(distances(w, np.linalg.eigvalsh(a.astype("D")))[:, None], norm(a), n, dtype)
    for v in wide(right) / scales, wide(left) * scales:
        v /= abs(v).max(-2, keepdims=True)
        assert_small(a @ v - v * w[:, None], norm(a) * norm(v), n, dtype)


def test_a_permuted_triangle_has_its_exact_diagonal(xp, dtype):
    order, a = np.random.default_rng(0).permutation(9), np.triu(members(20, 9, dtype))
    a *= np.geomspace(1e-15, 1e15, 9, dtype=dtype)
    w = good(xp, linalg.eigvals, a[:, order][:, :, order])
    assert (np.sort(w) == np.sort(np.diagonal(a, 0, 1, 2))).all()


def test_values_alone_are_those_of_a_cycle_and_of_a_toeplitz_matrix(xp, dtype):
    for n in SIDES:
        steps = np.arange(1, n + 1)
        a = np.array([np.roll(np.eye(n), 1, 0), np.eye(n, k=1) - np.eye(n, k=-1) + np.eye(n)], dtype)
        wanted = np.array([np.exp(2j * np.pi * steps / n), 1 + 2j * np.cos(np.pi * steps / (n + 1))])
        assert_small(distances(good(xp, linalg.eigvals, a), wanted)[:, None], norm(a), n, dtype)


@pytest.mark.cpu_types("float64")
def test_a_members_bits_do_not_depend_on_its_neighbours(xp, dtype):
    a = hard(7, dtype)
    a[::9, 2, 3] = np.nan
    order = np.random.default_rng(0).permutation(len(a))
    for routine, options in (linalg.eig, {"left": True}), (linalg.schur, {"sort": "iuc"}):
        results, info = on(xp, routine, a, return_info=True, **options)
        shuffled, shuffled_info = on(xp, routine, a[order], return_info=True, **options)
        assert_same_bits((*shuffled, shuffled_info), [each[order] for each in (*results, info)])


@pytest.mark.parametrize("routine", [linalg.eig, linalg.schur, linalg.hessenberg])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.cpu_types("float64")
def test_a_member_that_is_not_finite(xp, dtype, routine, bad):
    a = members(5, 4, dtype)
    a[3, 0, 3] = bad
    with pytest.raises(ValueError, match=r"a\[3\]"):
        on(xp, routine, a)
    results, info = on(xp, routine, a, check_finite=False, return_info=True)
    assert info.tolist() == [0, 0, 0, -1, 0]
    for result in results if isinstance(results, tuple) else (results,):
        assert (np.isnan(result[3]).all(), np.isfinite(result[info == 0]).all()) == (True, True)


def test_vectors_are_real_if_all_the_batchs_values_are():
    a = members(20, 3, "float64")
    symmetric = a + a.mT
    w, left, right = linalg.eig(symmetric, left=True)
    assert (w.dtype, left.dtype, right.dtype) == ("complex128", "float64", "float64")
    checks.assert_eigenvectors(symmetric, w, right)
    assert linalg.eig(symmetric, return_info=True)[0][1].dtype == "complex128"
    symmetric[19] = np.roll(np.eye(3), 1, 0)
    assert linalg.eig(symmetric)[1].dtype == "complex128"


def test_results_have_scipys_signs_and_order():
    reference = pytest.importorskip("scipy.linalg")
    a = members(1, 5, "float64")[0]
    for name, options in ("eig", {}), ("schur", {}), ("hessenberg", {"calc_q": True}):
        for found, wanted in zip(*(getattr(each, name)(a, **options) for each in (linalg, reference)), strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-12, strict=True)


def test_options_choose_the_results():
    a = members(6, 4, "float64").reshape(2, 3, 4, 4)
    w, left, right = linalg.eig(a, left=True)
    assert_same_bits(linalg.eig(a), (w, right))
    assert_same_bits(linalg.eig(a, left=True, right=False), (w, left))
    assert_same_bits([linalg.eig(a, right=False), linalg.eigvals(a)], [w, w])
    assert_same_bits([linalg.hessenberg(a)], linalg.hessenberg(a, calc_q=True)[:1])
    assert (linalg.eigvals(a, homogeneous_eigvals=True) == np.stack([w, np.ones_like(w)], -2)).all()


def test_a_complex_form_of_real_members():
    a = members(9, 5, "float32")
    t, z = linalg.schur(a, "complex")
    assert (t.dtype, np.tril(t, -1).any()) == ("complex64", False)
    checks.assert_similar(a, t, z)


@pytest.mark.parametrize("shape", [(0, 0), (3, 0, 0), (0, 4, 4)])
def test_empty_operands(shape):
    a = np.zeros(shape)
    assert [each.shape for each in linalg.eig(a, left=True)] == [shape[:-1], shape, shape]
    assert linalg.eigvals(a, homogeneous_eigvals=True).shape == (*shape[:-2], 2, shape[-1])
    assert [each.shape for each in linalg.hessenberg(a, calc_q=True)] == [shape, shape]
    count = linalg.schur(a, sort="lhp")[2]
    assert (count.shape, count.any()) == (shape[:-2], False)


def test_other_layouts_and_the_callers_memory():
    a = np.random.default_rng(0).integers(-9, 9, (11, 5, 5))
    for routine, options in (linalg.eig, {}), (linalg.schur, {"sort": "rhp"}), (linalg.hessenberg, {"calc_q": True}):
        wanted = routine(a * 1.0, **options)
        for given in a.tolist(), np.asfortranarray(a * 1.0), np.repeat(a * 1.0, 2, -1)[..., ::2]:
            assert_same_bits(routine(given, **options), wanted)
        out = tuple(np.empty_like(each, order="F") for each in wanted)
        routine(a, out=out, **options)
        assert_same_bits(out, wanted)
        given = a * 1.0
        found = routine(given, overwrite_a=True, **options)
        assert_same_bits(found, wanted)
        assert np.shares_memory(found[0], given) == (routine is not linalg.eig)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: linalg.eig(a, a), NotImplementedError, "eig: b is not supported"),
        (lambda a: linalg.eigvals(a, a), NotImplementedError, "eigvals: b is not supported"),
        (lambda a: linalg.schur(a, sort=abs), NotImplementedError, "schur: sort cannot be a function"),
        (lambda a: linalg.schur(a, sort="up"), ValueError, "schur: sort must be one of"),
        (lambda a: linalg.schur(a, "both"), ValueError, "schur: output must be one of"),
        (lambda a: linalg.hessenberg(a[:2]), ValueError, "hessenberg: a has shape .* must be square"),
        (lambda a: linalg.eig(a[0]), ValueError, "eig: a has shape .* not a matrix"),
        (lambda a: linalg.eig(a, out=a), TypeError, "eig: out must be a tuple of 2"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(np.eye(3))


@pytest.mark.parametrize("n", every(3, [6, 2, 12]))
@pytest.mark.parametrize("dtype", every(4, ["float32", "complex128"]))
def test_as_a_gpu(as_a_gpu, host, dtype, n):
    checks.eig(host, hard(n, dtype, for_vectors=True)[::3])
    if IS_LARGE:
        checks.hessenberg(host, hard(n, dtype))
        checks.sorted_schur(host, members(11, n, dtype), "lhp")


@pytest.mark.cpu_types("float64")
def test_in_a_fused_function(xp, dtype):
    def residual(a):
        w, v = linalg.eig(2 * a)
        return 2 * a @ v - v * w[..., None, :], v

    a = members(21, 4, dtype)
    error, v = on(xp, bg.fuse(residual), a)
    assert_small(error, norm(2 * a) * norm(v), 4, dtype)
    assert_small(np.linalg.norm(v, axis=-2, keepdims=True) - 1, 1, 4, dtype)


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("geometry", ["host", "as_a_gpu"])
def test_all_in_one_fused_kernel(request, geometry, dtype):
    def function(a):
        (w, left, right), _ = linalg.eig(a, left=True, homogeneous_eigvals=True, return_info=True)
        return w, left, right, *linalg.schur(a, sort="lhp"), *linalg.hessenberg(a, calc_q=True)

    request.getfixturevalue(geometry)
    assert_fuses(function, members(11, 5, dtype), kernels=1, roundings=4000)
