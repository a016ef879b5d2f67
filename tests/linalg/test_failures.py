"""A member fails alone, and the caller learns which."""

import numpy as np
import pytest
import scipy.linalg

from batchgemm import linalg
from batchgemm.arrays import read_arrays
from batchgemm.planning.lapack import chunking, methods
from tests.internals import forget_plans
from tests.linalg.matrices import general, hermitian, on
from tests.linalg.test_like_scipy import leaves

ONE_OPERAND = [
    "cholesky",
    "lu",
    "lu_factor",
    "inv",
    "det",
    "slogdet",
    "qr",
    "eigh",
    "eigvalsh",
    "svd",
    "svdvals",
    "pinv",
    "expm",
]
TWO_OPERANDS = ["solve", "solve_triangular", "lstsq", "eigh"]


@pytest.fixture(params=["fused", "blocked"])
def n(request, monkeypatch):
    if request.param == "blocked":
        monkeypatch.setattr(methods, "largest_side", lambda *_: 0)
    return 5 if request.param == "fused" else 40


def identities(count, n):
    return np.tile(np.eye(n), (count, 1, 1))


def assert_no_answer(result, members):
    """NaN throughout, and a rank of 0. Pivots stay in range."""
    for each in leaves(result):
        own = each[members]
        if each.dtype == "int32":
            assert ((own >= 0) & (own < own.shape[-1])).all()
        else:
            assert (own == 0).all() if each.dtype == "int64" else np.isnan(own).all()


def test_a_member_that_is_not_finite_has_no_answer_when_nothing_is_checked(xp):
    a, b = np.array([np.diag([np.inf, 5, 5]), 4 * np.eye(3)]), np.ones(3)
    for routine, arrays in (
        (linalg.solve, (a, b)),
        (linalg.cho_solve, ((a, False), b)),
        (linalg.lstsq, (a, b)),
        *((each, (a,)) for each in (linalg.qr, linalg.lu, linalg.eigh, linalg.cholesky, linalg.det)),
    ):
        result = on(xp, routine, *arrays, check_finite=False)
        assert_no_answer(result, 0)
        assert all(np.isfinite(each[1]).all() for each in leaves(result))
    assert_no_answer(on(xp, linalg.solve, a, b, assume_a="pos", check_finite=False, return_info=True)[0], 0)
    assert on(xp, linalg.norm, a, axis=(1, 2), check_finite=False)[0] == np.inf


def test_out_holds_no_answer_for_the_members_that_raised(xp, n):
    a = identities(70, n)
    a[[3, 69], n - 1, n - 1] = 0
    for routine in linalg.cholesky, linalg.inv:
        out = xp.array(np.zeros_like(a))
        with pytest.raises(linalg.LinAlgError):
            routine(xp.array(a), out=out.mT if routine is linalg.inv else out)
        assert_no_answer(xp.host(out), [3, 69])
        assert (np.delete(xp.host(out), [3, 69], 0) == np.eye(n)).all()
    assert_no_answer(on(xp, linalg.eigh, identities(70, n), a, return_info=True)[0], [3, 69])


def test_failures_anywhere_in_a_long_batch(xp):
    a = np.ones((200_003, 1, 1))
    a[failing := np.r_[0, 7, 8, 2047, 2048, 65535, 65536, 200_002]] = -1
    factors, _ = on(xp, linalg.cholesky, a, return_info=True)
    assert np.flatnonzero(np.isnan(factors)).tolist() == failing.tolist()


def test_one_bad_member_does_not_lose_the_batch(xp):
    a = np.array([[[4.0, 2], [2, 5]], np.ones((2, 2)), np.full((2, 2), np.nan)])
    c, info = on(xp, linalg.cholesky, a, lower=True, check_finite=False, return_info=True)
    assert (info.dtype, info.tolist(), c[0].tolist()) == ("int32", [0, 2, 1], [[2, 0], [1, 2]])
    with pytest.raises(linalg.LinAlgError, match=r"2 of 3 matrices are not positive definite; the first is a\[1\]"):
        on(xp, linalg.cholesky, a, lower=True, check_finite=False)


def test_a_solve_of_65537_members(xp):
    assert (on(xp, linalg.solve, 2 * identities(65_537, 3), np.ones((65_537, 3, 1))) == 0.5).all()


def test_the_workspace_does_not_grow_with_the_batch(xp):
    a = xp.array(hermitian(8, "complex128")[:1])[xp.array(np.zeros(131_072, int))]
    w, _ = linalg.eigh(a)
    assert abs(xp.host(w) - np.geomspace(0.5, 1, 8)).max() < 1e-14


def test_a_batch_in_several_parts(xp, monkeypatch):
    a = hermitian(4, "float64")[0] * np.arange(1, 51.0).reshape(5, 10, 1, 1)
    b = a[::-1, ::-1].copy()
    b[3, 7] *= -1
    (expected, _), codes = on(xp, linalg.eigh, a, b, return_info=True)
    monkeypatch.setattr(chunking, "MAX_TEMPORARIES", {"cpu": 3000, "gpu": 3000})
    forget_plans()
    (w, _), info = on(xp, linalg.eigh, a, b, return_info=True)
    np.testing.assert_array_equal(w, expected)
    assert (info == codes).all()
    with pytest.raises(linalg.LinAlgError, match=r"1 of 50 matrices is not positive definite; the first is b\[3, 7\]"):
        on(xp, linalg.eigh, a, b)


@pytest.mark.parametrize(("name", "count"), [(name, 1) for name in ONE_OPERAND] + [(name, 2) for name in TWO_OPERANDS])
def test_a_member_that_is_not_finite_touches_no_other(xp, name, count, n):
    routine, clean = getattr(linalg, name), np.array([hermitian(n, "float64")[0] * k for k in range(1, 8)])
    expected, _ = on(xp, routine, *[clean] * count, return_info=True)
    dirty = clean.copy()
    dirty[1], dirty[2, -1, -1], dirty[4, 0, 1], dirty[4, 1, 0] = np.nan, np.inf, -np.inf, -np.inf
    for position in range(count):
        arrays = [dirty if index == position else clean for index in range(count)]
        result, info = on(xp, routine, *arrays, return_info=True)
        assert info.tolist() == [-(position + 1) * (member in (1, 2, 4)) for member in range(7)]
        for own, other in zip(leaves(result), leaves(expected), strict=True):
            assert own[info == 0].tobytes() == other[info == 0].tobytes()
        assert_no_answer(result, info != 0)
        if name not in ("slogdet", "expm"):
            unchecked, info = on(xp, routine, *arrays, check_finite=False, return_info=True)
            assert_no_answer(unchecked, [1, 2, 4])
            with pytest.raises(
                ValueError, match=rf"3 of 7 matrices are not finite; the first is {'ab'[position]}\[1\]"
            ):
                on(xp, routine, *arrays)


def test_singular_members(xp, n):
    a, b = identities(4, n), np.ones(n)
    a[1, n - 2, n - 2] = a[3, 0, 0] = 0
    for routine, arrays in (linalg.solve, (a, b)), (linalg.inv, (a,)), (linalg.solve_triangular, (a, b)):
        x, info = on(xp, routine, *arrays, return_info=True)
        assert (info.tolist(), x[2].sum()) == ([0, n - 1, 0, 1], n)
        assert_no_answer(x, [1, 3])
        with pytest.raises(np.linalg.LinAlgError, match=rf"2 of 4 matrices are singular; .* a\[1\], .* {n - 1}\."):
            on(xp, routine, *arrays)
    assert on(xp, linalg.cholesky, a, return_info=True)[1].tolist() == [0, n - 1, 0, 1]
    with pytest.warns(scipy.linalg.LinAlgWarning, match="2 of 4 matrices are singular"):
        on(xp, linalg.lu_factor, a)
    assert on(xp, linalg.det, a).tolist() == [1, 0, 1, 0]
    assert [each.tolist() for each in on(xp, linalg.slogdet, a)] == [[1, 0, 1, 0], [0, -np.inf, 0, -np.inf]]
    assert (on(xp, linalg.lu, a)[2] == a).all()


def test_a_repeated_row_is_found_singular(xp, dtype):
    a = general(3, 3, dtype)[:7].real.astype(dtype)
    a[:, 2] = a[:, 0]
    assert on(xp, linalg.inv, a, return_info=True)[1].all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["gen", "pos", "her", "upper triangular"])
def test_the_warning_on_an_ill_conditioned_member(xp, n, kind):
    a, b = identities(3, n) * np.array([1e-200, 1e200, 1])[:, None, None], np.ones(n)
    a[:, 2, 2] *= 1e-15
    on(xp, linalg.solve, a, b, assume_a=kind)
    a[1, 2, 2] *= 1e-2
    on(xp, linalg.solve, a, b, assume_a=kind, return_info=True)
    for routine, arrays in (linalg.solve, (a, b)), (linalg.inv, (a,)):
        with pytest.warns(linalg.LinAlgWarning, match=r"1 of 3 matrices is ill-conditioned.*a\[1\], with rcond=1e-17"):
            on(xp, routine, *arrays, assume_a=kind)


@pytest.mark.filterwarnings("error")
def test_the_estimate_finds_what_no_pivot_shows(xp):
    a = np.eye(60) - np.triu(np.ones((60, 60)), 1)
    with pytest.warns(linalg.LinAlgWarning, match="rcond=2.89e-20"):  # 1 / (60 * 2**59)
        on(xp, linalg.solve, a, np.ones(60))
    on(xp, linalg.solve, a[:40, :40], np.ones(40))


def test_the_form_with_info_never_waits(device_xp, monkeypatch):
    a = device_xp.array(identities(3, 4))
    context = read_arrays("test", {"a": a})["a"].context
    for name in "load", "launch":  # the kernels would cost compiles
        monkeypatch.setattr(context, name, lambda *_: None)
    monkeypatch.setattr(context, "finish", None)
    for name in ONE_OPERAND:
        assert type(getattr(linalg, name)(a, return_info=True)[1]) is type(a)
    with pytest.raises(TypeError):
        linalg.inv(a)


@pytest.mark.parametrize(
    ("dtype", "too_large", "other"),
    [("int32", 2, -1), ("int64", 2, -1), ("int64", 2**32 + 1, -(2**32)), ("uint64", 2**32 + 1, 2**63)],
)
def test_pivots_out_of_range(xp, dtype, too_large, other):
    factors, b = (identities(3, 2), np.array([[1, 1], [0, too_large], [other, 1]], dtype)), np.array([1.0, 2.0])
    x, info = on(xp, linalg.lu_solve, factors, b, return_info=True)
    assert info.tolist() == [0, -3, -3]
    assert x[0].tolist() == [2, 1]
    assert_no_answer(x, [1, 2])
    with pytest.raises(ValueError, match=r"pivot that is out of range; the first is piv\[1\]"):
        on(xp, linalg.lu_solve, factors, b)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("layout", ["rows", "columns", "padded"])
def test_the_check_before_out_is_written_sees_every_element(xp, dtype, layout):
    n = 7
    stored = np.tile(np.eye(n + 1, dtype=dtype), (n * n, 1, 1))
    for member, (i, j) in enumerate(np.ndindex(n, n)):
        stored[member, i, j] = complex(0, np.inf) if dtype == "complex64" and member % 2 else np.inf
    a = xp.array(stored)[:, :n, :n] if layout == "padded" else xp.array(stored[:, :n, :n].copy())
    out = xp.array(np.zeros((n * n, n, n), dtype))
    with pytest.raises(ValueError, match="49 of 49 matrices are not finite"):
        linalg.cholesky(a.swapaxes(1, 2) if layout == "columns" else a, out=out)
    assert not xp.host(out).any()
