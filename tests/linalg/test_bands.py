"""Band systems: LAPACK's ratios and codes, in each geometry."""

from functools import partial

import numpy as np
import pytest
import scipy.linalg

import batchgemm as bg
from batchgemm import linalg
from batchgemm.planning.lapack import bands
from tests.linalg.checks import good
from tests.linalg.matrices import adjoint, assert_small, norm, on, wide
from tests.linalg.test_condition import members, warning_of
from tests.reference import draw
from tests.sampling import IS_LARGE, every, pairs

# The order, and the diagonals below and above. They lie on both sides of a tile's end, of a window's and of the order.
SHAPES = [(1, 0, 0), (1, 2, 1), (2, 1, 1), (3, 1, 1), (4, 7, 9), (40, 0, 0), (17, 0, 2), (17, 2, 0), (33, 1, 0)]
SHAPES += [(64, 1, 1), (131, 1, 1), (81, 2, 3), (97, 5, 1), (90, 11, 12), (101, 25, 2), (77, 26, 26)]


def mask(n, below, above):
    return np.tri(n, k=above, dtype=bool) & ~np.tri(n, k=-below - 1, dtype=bool)


def stored(a, below, above, corners=np.nan):
    n = a.shape[-1]
    ab = np.full((*a.shape[:-2], below + above + 1, n), corners, a.dtype)
    for offset in range(-min(below, n - 1), min(above, n - 1) + 1):
        ab[..., above - offset, max(offset, 0) : n + min(offset, 0)] = np.diagonal(a, offset, -2, -1)
    return ab


def with_scales(kinds, dtype):
    small = float(np.finfo(dtype).tiny / np.finfo(dtype).eps) * 4
    return np.array([*kinds, kinds[0] * small, kinds[0] / small / len(kinds[0])], dtype)


def general_bands(n, below, above, dtype):
    """Dominant, graded by rows and by columns, in need of pivots, and near underflow and overflow."""
    random, eye = np.random.default_rng([n, below, above]), np.eye(n)
    noise = draw(random, (3, n, n), dtype) * mask(n, below, above)
    dominant = noise[0] + eye * 2 * abs(noise[0]).sum(0)
    grades = random.permutation(np.geomspace(1, np.finfo(dtype).eps, n))
    kinds = [dominant, grades[:, None] * dominant, dominant * grades]
    if below == above > 0:  # Otherwise a random band's inverse grows exponentially with the order.
        kinds += [noise[1], noise[2] * (1 - eye * (1 - 1e-6))]
    if min(below, above) > 0:
        exchange = eye[np.minimum(np.arange(n) ^ 1, n - 1)]
        kinds.append(exchange + noise[1] * (1 - eye) / (8 * (below + above)))
    return with_scales(kinds, dtype)


def definite_bands(n, others, dtype):
    random, eye, eps = np.random.default_rng([n, others]), np.eye(n), np.finfo(dtype).eps
    noise = draw(random, (n, n), "D" if np.dtype(dtype).kind == "c" else "d") * mask(n, others, 0)
    gram = noise @ adjoint(noise)
    grades = random.permutation(np.geomspace(1, eps, n))
    kinds = [gram + eye * norm(gram).astype(float) * shift for shift in (1, eps**0.5, 100 * eps)]
    kinds += [grades[:, None] * kinds[0] * grades, (2 * eye - np.eye(n, k=1) - np.eye(n, k=-1)) * (gram != 0)]
    return with_scales([(each + adjoint(each)) / 2 for each in kinds], dtype)


def sides_for(a, cols):
    return (wide(a) @ draw(np.random.default_rng(1), (len(a), a.shape[-1], cols), a.dtype) / 4).astype(a.dtype)


def assert_solves(a, x, b, diagonals):
    """The error follows the band, not the order."""
    assert_small(wide(a) @ x - b, norm(a) * norm(x), min(diagonals, a.shape[-1]), x.dtype)


def banded(below, above):
    return partial(linalg.solve_banded, (below, above), check_finite=False)


def check_lu(xp, dtype, n, below, above):
    a = general_bands(n, below, above, dtype)
    for cols in 1, 5:
        b = sides_for(a, cols)
        x = good(xp, banded(below, above), stored(a, below, above), b)
        assert_solves(a, x, b, below + above + 1)


def check_cholesky(xp, dtype, n, below, above):
    others = max(below, above)
    a = definite_bands(n, others, dtype)
    for cols, lower in (1, False), (1, True), (3, False), (3, True):
        b, ab = sides_for(a, cols), stored(a, others * lower, others * (not lower))
        assert_solves(a, good(xp, linalg.solveh_banded, ab, b, lower=lower, check_finite=False), b, 2 * others + 1)


def check_dense(xp, dtype, n, below, above):
    a = general_bands(n, below, above, dtype)
    for kind in "banded", *{(0, 0): ["diagonal"], (1, 1): ["tridiagonal"]}.get((below, above), []):
        given = a if kind == "banded" else np.where(mask(n, below, above), a, np.asarray(np.nan, dtype))
        for transposed in False, True:
            b = sides_for(a.mT if transposed else a, 1 + transposed)
            x = good(xp, linalg.solve, given, b, assume_a=kind, transposed=transposed, check_finite=False)
            assert_solves(a.mT if transposed else a, x, b, below + above + 1)
        inverse = good(xp, linalg.inv, given[:-2], assume_a=kind, check_finite=False)
        assert_solves(a[:-2], inverse, np.eye(n), below + above + 1)


CHECKS = [check_lu, check_cholesky, check_dense]


@pytest.mark.parametrize(
    "check",
    [
        pytest.param(check, marks=pytest.mark.cpu_types("complex64" if check is check_cholesky else "float64"))
        for check in CHECKS
    ],
)
def test_ratios(xp, dtype, check):
    for shape in SHAPES:
        check(xp, dtype, *shape)


@pytest.mark.parametrize(("check", "name"), every(3, pairs(CHECKS, ["complex64", "float64"])))
def test_a_gpus_teams_and_windows(host, as_a_gpu, check, name):
    for shape in SHAPES if IS_LARGE else [(81, 2, 3)]:
        check(host, name, *shape)


@pytest.mark.cpu_types("float64")
def test_a_lone_member_has_the_bits_that_it_has_in_a_batch(xp, dtype):
    """On a CPU it leaves the lanes, and its vectors run along its columns. On a GPU it gets a larger team."""
    count = 20 * max(device.compute_units for device in bg.devices())
    for n, below, above in (700, 1, 1), (150, 19, 4):
        ab = draw(np.random.default_rng(n), (below + above + 1, n), dtype)
        ab[above] += 1
        b = draw(np.random.default_rng(0), (n, 1), dtype)
        alone = good(xp, banded(below, above), ab, b)
        many = xp.module.broadcast_to(xp.array(ab), (count, *ab.shape))
        assert np.isfinite(alone).all()
        assert (xp.host(banded(below, above)(many, xp.array(b))) == alone).all()


@pytest.mark.parametrize(("n", "below", "above"), [(10**6, 1, 1), (30_000, 3, 2), (1200, 70, 50)])
def test_a_long_band(xp, n, below, above):
    """Its dense matrix would not fit in memory. The residual comes from the diagonals."""
    random = np.random.default_rng(n)
    ab, b = draw(random, (below + above + 1, n), "float64"), draw(random, (n,), "float64")
    x = wide(on(xp, banded(below, above), ab, b))
    product = sum(np.pad(row * x, (i, len(ab) - 1 - i)) for i, row in enumerate(ab))[above : above + n]
    assert_small((product - b)[:, None], norm(ab) * abs(x).sum(), len(ab), "float64")


@pytest.mark.parametrize(("n", "below", "above"), [(7, 1, 1), (70, 1, 1), (70, 2, 3)])
def test_codes_are_lapacks(xp, n, below, above):
    a = np.repeat(general_bands(n, below, above, "float64")[:1], 6, 0)
    a[1, :, 0] = a[2, :, n - 3] = a[3, n - 1] = a[4, 2] = 0
    ab, b = stored(a, below, above, corners=0), np.ones(n)
    expected = [scipy.linalg.lapack.dgbsv(below, above, np.pad(each, ((below, 0), (0, 0))), b)[-1] for each in ab]
    assert np.flatnonzero(expected).tolist() == [1, 2, 3, 4]
    for x, info in (
        on(xp, banded(below, above), ab, b, return_info=True),
        on(xp, linalg.solve, a, b, assume_a="banded", return_info=True),
    ):
        assert (info.tolist(), np.isnan(x[1:5]).all(), (x[0] == x[5]).all()) == (expected, True, True)
    with pytest.raises(linalg.LinAlgError, match=r"4 of 6 .* singular; the first is ab\[1\], at diagonal element 1"):
        on(xp, banded(below, above), ab, b)

    a = np.repeat(definite_bands(n, above, "complex64")[:1], 3, 0)
    a[1, 0, 0], a[2, n - 2, n - 2] = 0, 1e-6
    for lower in False, True:
        ab = stored(a, above * lower, above * (not lower), corners=0)
        _, info = on(xp, linalg.solveh_banded, ab, b.astype("f"), lower=lower, return_info=True)
        assert info.tolist() == [scipy.linalg.lapack.cpbsv(each, b, lower)[-1] for each in ab] == [0, 1, n - 1]


@pytest.mark.parametrize("n", [2, 70])
def test_only_check_finite_looks_at_what_is_not_used(xp, n):
    a = np.repeat(general_bands(n, 1, 1, "float64")[:1], 5, 0)
    ab, b = stored(a, 2, 2, corners=0), np.ones((5, n, 1))
    ab[0, 0, 1] = ab[1, 4, n - 2] = ab[2, 1, n - 1] = b[3, n - 1] = np.inf
    assert on(xp, banded(2, 2), ab, b, return_info=True)[1].tolist() == [0, 0, -1, -2, 0]
    assert on(xp, banded(2, 2), ab, b, return_info=True, check_finite=True)[1].tolist() == [-1, -1, -1, -2, 0]
    a[0, n - 1, 0] = np.nan
    for kind, checks, code in ("diagonal", False, 0), ("diagonal", True, -1), ("banded", False, -1):
        _, info = on(xp, linalg.solve, a, b, assume_a=kind, check_finite=checks, return_info=True)
        assert info.tolist() == [code, 0, 0, -2, 0]


def test_an_elimination_that_overflows_gives_nan(xp):
    a = np.eye(6)
    a[:2, :2] = [[1, 1.5e308], [-1, 1.5e308]]
    for below in 1, 2:
        assert np.isnan(on(xp, banded(below, 1), stored(a, below, 1), np.ones(6))).all()


def test_a_neighbours_band_changes_no_bit(xp):
    a, b = general_bands(12, 1, 1, "float64"), np.arange(12.0) % 2 * -1
    a[1] = np.diag([1e-320] * 6 + [-1] * 6)
    a[2] = -np.eye(12)
    alone, _ = on(xp, linalg.solve, a[:3], b, assume_a="banded", return_info=True)
    a[3] = general_bands(12, 11, 11, "float64")[3]
    together, _ = on(xp, linalg.solve, a[:4], b, assume_a="banded", return_info=True)
    np.testing.assert_array_equal(together[:3], alone)
    assert together[[0, 2]].tobytes() == alone[[0, 2]].tobytes()


def check_warnings(xp, dtype, kind, n, scales):
    """They follow the true condition number. The estimate is never too small, and here at most twice too large."""
    a = members("gen", n, dtype)[0] * mask(n, *{"diagonal": (0, 0), "tridiagonal": (1, 1), "banded": (2, 3)}[kind])
    if kind == "banded":
        a = a[:, np.minimum(np.arange(n) ^ 1, n - 1)]
    rcond, eps = 1 / np.linalg.cond(a.astype("complex128"), 1).real, np.finfo(dtype).eps
    fine, poor, poor_rcond = a[rcond > 1.1 * eps], a[rcond < eps / 2], rcond[rcond < eps / 2]
    for scale in scales:
        assert warning_of(xp, linalg.solve, fine * scale, kind) == (0, None, None)
        count, first, reported = warning_of(xp, linalg.inv, np.concatenate([fine[:5], poor, fine[5:]]) * scale, kind)
        assert (count, first) == (len(poor), 5)
        assert 0.99 * poor_rcond[0] < reported < 2 * poor_rcond[0]


@pytest.mark.parametrize("kind", ["diagonal", "tridiagonal", "banded"])
@pytest.mark.cpu_types("float64")
def test_an_ill_conditioned_member_warns(xp, dtype, kind):
    power = np.finfo(dtype).maxexp // 2 + 8
    for n in 3, 13:
        check_warnings(xp, dtype, kind, n, [2.0**-power, 1, 2.0**power])


@pytest.mark.large
@pytest.mark.parametrize("kind", ["tridiagonal", "banded"])
def test_a_gpus_teams_estimate_the_condition(host, as_a_gpu, kind):
    check_warnings(host, "complex64", kind, 13, [1])


def test_each_member_may_have_its_own_band(xp):
    below = np.array([2, 1, 0])
    a = np.array([general_bands(9, each, 2 - each, "float64")[0] for each in below])
    ab = np.array([stored(member, each, 2 - each) for member, each in zip(a, below, strict=True)])
    b = np.array([sides_for(a, 2), 3 * sides_for(a, 2)])
    assert_solves(a, good(xp, banded(below, 2 - below), ab, b), b, 3)


def test_layouts_and_overwriting(xp):
    a = general_bands(70, 2, 1, "float64")
    ab, b = stored(a, 2, 1), sides_for(a, 3)
    expected = on(xp, banded(2, 1), ab, b)
    by_columns, sides = xp.array(ab.mT.copy()).swapaxes(1, 2), xp.array(b[:, ::-1])[:, ::-1]
    x = banded(2, 1)(by_columns, sides, overwrite_b=True)
    assert ((xp.host(x) == expected).all(), (xp.host(sides) == expected).all()) == (True, True)


def test_lists_and_empty_systems(host):
    assert linalg.solve_banded([0, np.int64(1)], [[9, 1], [2, 4]], [4, 8]).tolist() == [1, 2]
    assert linalg.solve_banded((1, 1), np.ones((3, 0)), []).shape == (0,)
    assert linalg.solve_banded((1, 1), np.ones((0, 3, 4)), np.ones((4, 2))).shape == (0, 4, 2)
    assert linalg.solveh_banded(np.ones((2, 2, 4)), np.ones((4, 0))).shape == (2, 4, 0)


@pytest.mark.parametrize(
    ("diagonals", "ab", "error", "message"),
    [
        ((1, 2), (3, 4), ValueError, r"with 3 diagonals, but l \+ u \+ 1 is 4"),
        ((-1, 3), (3, 4), ValueError, "must not be negative"),
        (([1, 2], 1), (3, 4), ValueError, "must have one sum"),
        ((1.0, 1), (3, 4), TypeError, "l_and_u must hold integers"),
        ((1, 1, 1), (3, 4), ValueError, "l_and_u must be a pair"),
        ((1, 1), (3, 5), ValueError, "with 4 rows, not 5"),
        ((0, 0), (4,), ValueError, "not a matrix"),
    ],
)
def test_bad_arguments(diagonals, ab, error, message):
    with pytest.raises(error, match=message):
        linalg.solve_banded(diagonals, np.ones(ab), np.ones(4))


FUSED = {
    "general": lambda ab, a, b: linalg.solve_banded((1, 1), ab, 2 * b),
    "definite": lambda ab, a, b: linalg.solveh_banded(ab[..., 1:, :], 2 * b, lower=True),
    "dense": lambda ab, a, b: linalg.solve(2 * a, b[..., :9, :], assume_a="banded"),
}


def check_fused(xp, kind):
    a = definite_bands(40, 1, "float64")[:2]
    arrays, fused = (stored(a, 1, 1, corners=0), a[:, :9, :9], sides_for(a, 1)), bg.fuse(FUSED[kind])
    assert "call by call" not in str(bg.plan(fused, *map(xp.array, arrays)))
    assert (on(xp, fused, *arrays) == on(xp, FUSED[kind], *arrays)).all()


@pytest.mark.parametrize("kind", every(3, FUSED))
def test_in_a_fused_function(xp, kind):
    check_fused(xp, kind)


@pytest.mark.large
@pytest.mark.parametrize("kind", FUSED)
def test_in_a_gpus_fused_function(host, as_a_gpu, kind):
    check_fused(host, kind)


@pytest.mark.large
@pytest.mark.parametrize("check", CHECKS)
def test_a_gpus_lone_work_items(host, as_an_nvidia_gpu, monkeypatch, check):
    """A real GPU has the local memory to give a narrow band no team."""
    monkeypatch.setattr(bands, "_kernel", bands._kernel.__wrapped__)
    monkeypatch.setattr(bands, "_RESIDENT_ITEMS", {False: 1})
    for shape in (3, 1, 1), (17, 1, 1), (67, 1, 1):
        check(host, "float32", *shape)
