"""The same call gives SciPy's shapes, types and values."""

import inspect

import numpy as np
import pytest
import scipy.linalg

from batchgemm import linalg
from tests.linalg.matrices import adjoint, on
from tests.reference import draw

IS_CURRENT = tuple(map(int, scipy.__version__.split(".")[:2])) >= (1, 18)
ROUTINES = [name for name in linalg.__all__ if name[0].islower() and name != "blas"]
CHANGED_IN_1_18 = "eigvals", "logm", "sqrtm"
STRUCTURES = "gen", "general", "sym", "symmetric", "her", "hermitian", "pos", "positive definite"
BANDS = {"diagonal": (0, 0), "upper triangular": (0, 9), "lower triangular": (9, 0), "tridiagonal": (1, 1)}

# An operand is its kind and its shape: "g" is well conditioned, and "p" positive definite.
A, P, B = ("g", 2, 3, 5, 5), ("p", 2, 3, 5, 5), ("g", 3, 5, 2)
TALL, FLAT, VECTOR = ("g", 3, 5, 3), ("g", 3, 5, 7), ("g", 5)
CASES = [
    *((name, [P], {"lower": lower}) for name in ("cholesky", "cho_factor", "eigh", "eigvalsh") for lower in (0, 1)),
    *((name, [a], {}) for name in ("lu", "qr", "svd", "svdvals", "pinv") for a in (A, TALL, FLAT, ("g", 4, 4))),
    *((name, [a], {}) for name in ("lu_factor", "inv", "det", "slogdet", "expm") for a in (A, ("g", 4, 4))),
    *((name, [a, b], {}) for name in ("solve", "solve_triangular") for a in (A, ("g", 5, 5)) for b in (B, VECTOR)),
    *(("solve", [P, B], {"assume_a": kind, "lower": lower}) for kind in STRUCTURES for lower in (False, True)),
    *(("inv", [P], {"assume_a": kind, "lower": lower}) for kind in ("pos", "sym", "her") for lower in (False, True)),
    *(("solve_triangular", [A, B], {"trans": trans, "lower": True, "unit_diagonal": True}) for trans in (1, "C")),
    *(("lu", [a], {flag: True}) for a in (TALL, FLAT) for flag in ("permute_l", "p_indices")),
    *(("qr", [a], {"mode": mode}) for a in (TALL, FLAT) for mode in ("economic", "r")),
    *(("qr", [("g", 5, 3)], {"mode": mode, "pivoting": True}) for mode in ("full", "r", "raw")),
    *(("qr", [("g", *shape)], {"mode": "raw"}) for shape in ((5, 3), (3, 5))),
    *(("svd", [a], {flag: False}) for a in (TALL, FLAT) for flag in ("full_matrices", "compute_uv")),
    *(("eigh", [P, ("p", 3, 5, 5)], {"type": kind}) for kind in (1, 2, 3)),
    ("eigh", [P], {"subset_by_index": (1, 3)}),
    ("eigh", [P, P], {"subset_by_index": (4, 4), "eigvals_only": True}),
    ("eigh", [("p", 5, 5)], {"subset_by_value": (1.3, np.inf)}),
    ("pinv", [TALL], {"rtol": 0.8, "return_rank": True}),
    ("pinv", [FLAT], {"atol": 4.0}),
    ("lu_factor", [TALL], {}),
    ("lu_factor", [FLAT], {}),
    *(("norm", [A], {"axis": (-2, -1), "ord": o}) for o in (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)),
    *(("norm", [A], {"axis": 1, "ord": o, "keepdims": True}) for o in (None, 0, 1, 3, -1, 0.5, np.inf, -np.inf)),
    *(("norm", [a], {"keepdims": keeps}) for a in (A, VECTOR, ("g", 4, 4)) for keeps in (False, True)),
    ("norm", [A], {"axis": (3, 0), "ord": 1}),
    *((name, [("p", 0, 0)], {}) for name in ("cholesky", "inv", "det", "lu", "qr", "eigh", "svd", "pinv", "expm")),
    *((name, [("g", *shape)], {}) for name in ("qr", "svd", "pinv", "svdvals") for shape in ((3, 0), (0, 3))),
    ("solve", [("g", 5, 5), ("g", 5, 0)], {}),
    ("lstsq", [("g", 5, 5), VECTOR], {}),
    *(("eigh", [P], {"driver": driver}) for driver in ("ev", "evd", "evr", "evx")),
    *(("eigvalsh", [P, P], {"driver": driver}) for driver in ("gv", "gvd", "gvx")),
]
# SciPy settled these in 1.18.
CURRENT_CASES = [
    *(("lstsq", [a, b], {}) for a in (TALL, FLAT, A, ("g", 5, 3)) for b in (B, VECTOR)),
    *(("lstsq", [a, B], {"lapack_driver": "gelsy"}) for a in (TALL, FLAT)),
    *(("qr", [a], {"mode": "raw", "pivoting": pivoting}) for a in (TALL, FLAT) for pivoting in (False, True)),
    *((name, [("p", 0, 3, 3)], {}) for name in ("cholesky", "inv", "det", "qr", "expm")),
]


def operand(kind, *shape, dtype, seed=0):
    x = draw(np.random.default_rng([seed, *shape]), shape, dtype)
    if kind == "p":
        return x @ adjoint(x) / 2 + np.eye(shape[-1], dtype=dtype)
    return x + 4 * np.eye(*shape[-2:], dtype=dtype)[::-1] + np.eye(*shape[-2:], dtype=dtype) * 2 if x.ndim > 1 else x


def leaves(result):
    return [leaf for item in result for leaf in leaves(item)] if isinstance(result, tuple | list) else [result]


def assert_alike(ours, theirs, dtype, has_phases=False):
    """The inputs have condition numbers below 100. The bound is what SciPy's own `expm` needs."""
    for own, expected in zip(leaves(ours), leaves(theirs), strict=True):
        if expected is None:
            assert own is None
            continue
        own = np.asarray(own)
        expected = np.asarray(expected, own.dtype if type(expected) is float else None)
        assert own.shape == expected.shape
        assert own.dtype == expected.dtype or own.dtype.kind == expected.dtype.kind == "i"
        own, expected = (abs(own), abs(expected)) if has_phases else (own, expected)
        bound = 4000 * np.finfo(dtype).eps * abs(expected).max(initial=0)
        np.testing.assert_allclose(own.astype("D"), expected.astype("D"), 0, bound)


@pytest.mark.parametrize("name", [name for name in ROUTINES if IS_CURRENT or name not in CHANGED_IN_1_18])
def test_a_signature_starts_as_scipys(name):
    ours = inspect.signature(getattr(linalg, name)).parameters
    theirs = inspect.signature(getattr(scipy.linalg, name, None) or np.linalg.slogdet).parameters.values()
    for own, expected in zip(ours.values(), theirs, strict=False):
        assert (own.name, own.kind) == (expected.name, expected.kind)
        is_settled = IS_CURRENT or own.name not in ("ilp64", "lwork")
        assert own.default == expected.default or not is_settled or type(expected.default) is object
    assert ours.keys() - {each.name for each in theirs} <= {"out", "return_info", "device"} or not IS_CURRENT


@pytest.mark.parametrize("name", sorted({case[0] for case in CASES}))
@pytest.mark.cpu_types("float64", "complex64")
def test_results(xp, dtype, name):
    for _, operands, arguments in (case for case in CASES + CURRENT_CASES * IS_CURRENT if case[0] == name):
        arrays = [operand(*each, dtype=dtype, seed=seed) for seed, each in enumerate(operands)]
        theirs = getattr(scipy.linalg, name, None) or np.linalg.slogdet
        ours, expected = on(xp, getattr(linalg, name), *arrays, **arguments), theirs(*arrays, **arguments)
        if name == "cho_factor":  # SciPy leaves anything in the other triangle
            expected = (np.tril if arguments["lower"] else np.triu)(expected[0]), np.asarray(expected[1], bool)
        if name == "svd" and arguments.get("full_matrices", True) and isinstance(ours, tuple):
            k = ours[1].shape[-1]  # any basis of the rest will do
            assert [each.shape for each in ours] == [each.shape for each in expected]
            ours, expected = ((u[..., :k], s, vh[..., :k, :]) for u, s, vh in (ours, expected))
        try:
            assert_alike(ours, expected, dtype, has_phases=name in ("eigh", "svd"))
        except AssertionError as error:
            raise AssertionError(f"{operands} {arguments}: {error}") from None


def test_solves_from_scipys_factors(xp, dtype):
    a, p, b = (operand(*each, dtype=dtype) for each in (A, P, B))
    factors, pivots = scipy.linalg.lu_factor(a)
    assert_alike(on(xp, linalg.lu_solve, (factors, pivots.astype("int64")), b), np.linalg.solve(a, b), dtype)
    assert_alike(on(xp, linalg.cho_solve, scipy.linalg.cho_factor(p), b), np.linalg.solve(p, b), dtype)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.cpu_types("float64", "complex64")
def test_a_structure_says_what_is_read(xp, dtype, transposed):
    p, b = (operand(*each, dtype=dtype) for each in (P, B))
    for kind, (below, above) in {**BANDS, "gen": (0, 0), "sym": (0, 9), "her": (0, 9), "pos": (0, 9)}.items():
        band = np.tri(5, k=above) - np.tri(5, k=-below - 1) + (kind == "gen") > 0
        meant = p * band if kind in BANDS else np.triu(p) + np.triu(p, 1).mT if kind == "sym" else p
        given = np.where(band, p, np.asarray(np.nan, dtype))
        x = on(xp, linalg.solve, given, b, assume_a=kind, transposed=transposed, check_finite=False)
        assert_alike(x, np.linalg.solve(meant.mT if transposed else meant, b), dtype)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("given", ["int8", "int32", "float16"])
def test_other_types_are_promoted(host, given):
    a = np.array([[[4, 1], [1, 3]]] * 2, given)
    for name in "cholesky", "inv", "det", "qr", "eigvalsh", "svdvals", "lu_factor", "pinv":
        assert_alike(getattr(linalg, name)(a), getattr(scipy.linalg, name)(a), "float32")
    b = np.ones(2, "complex64")
    assert_alike(linalg.solve(a, b), scipy.linalg.solve(a, b), "float32")


def test_truths_are_numbers(host):
    assert linalg.det(np.array([np.ones((2, 2)), np.eye(2)], bool)).tolist() == [0, 1]


def test_one_number_divides_a_right_hand_side_of_any_shape(host):
    assert linalg.solve(2.0, [1, 2, 3]).tolist() == [0.5, 1, 1.5]
    b = np.arange(24.0).reshape(2, 4, 3).mT
    np.testing.assert_array_equal(linalg.solve([[4.0]], b), b / 4)
    with pytest.raises(linalg.LinAlgError, match="singular"):
        linalg.solve(0.0, [1, 2, 3])


@pytest.mark.parametrize("lwork", [None, -1, 100])
def test_lwork_changes_nothing(host, lwork):
    a = operand(*TALL, dtype="float64")
    with pytest.warns(DeprecationWarning, match="lwork has no effect") as caught:
        q, _ = linalg.qr(a, lwork=lwork)
    assert (caught[0].filename, q.tobytes()) == (__file__, linalg.qr(a)[0].tobytes())


def test_reflectors_are_laid_out_for_lapack(host):
    (h, tau), r = linalg.qr(a := operand(*TALL, dtype="float64"), mode="raw")
    assert h[0].flags.f_contiguous
    np.testing.assert_allclose(scipy.linalg.lapack.dorgqr(h[0], tau[0])[0] @ r[0], a[0], 0, 1e-14)


def test_a_lone_matrix_that_is_not_finite_has_no_svd(host):
    with pytest.raises(ValueError, match="NaN"):
        linalg.svd(np.diag([np.nan, 1]), check_finite=False)


def test_empty_pivots_may_be_of_any_type(host):
    assert linalg.lu_solve((np.empty((0, 0)), []), []).shape == (0,)


def test_an_empty_batch_keeps_its_members_shapes(xp):
    """SciPy loses them for these two."""
    a = np.empty((0, 3, 2))
    assert [each.shape for each in on(xp, linalg.lu, a)] == [(0, 3, 3), (0, 3, 2), (0, 2, 2)]
    assert [each.shape for each in on(xp, linalg.svd, a)] == [(0, 3, 3), (0, 2), (0, 2, 2)]


def test_a_rank_deficient_least_squares_problem(xp):
    x, residues, rank, s = on(xp, linalg.lstsq, np.array([[[1.0, 1], [1, 1], [0, 0]], np.eye(3, 2)]), np.full(3, 2.0))
    np.testing.assert_allclose(x, [[1, 1], [2, 2]], 1e-14)
    np.testing.assert_allclose(residues, [np.nan, 4], 1e-14)
    np.testing.assert_allclose(s, [[2, 0], [1, 1]], 0, 1e-14)
    assert rank.tolist() == [1, 2]


def test_results_that_are_in_range_do_not_overflow_on_the_way(xp):
    diagonal = np.diag([1e300, 1e300, 1e-300, -1e-300])
    assert on(xp, linalg.det, diagonal) == pytest.approx(-1)
    assert on(xp, linalg.slogdet, diagonal[:2, :2]) == pytest.approx((1, 600 * np.log(10)))
    assert on(xp, linalg.norm, np.array([[3e300, 4e300], [3e-300, 4e-300]]), axis=1) / [5e300, 5e-300] == pytest.approx(
        1
    )
    assert on(xp, linalg.det, np.eye(3, dtype="float32") * np.float32(2**100)) == 2.0**300
    # Scaling by the norm would square 26 times, and lose half the digits.
    expected = [[np.e, 1e8 * np.sinh(1)], [0, 1 / np.e]]
    np.testing.assert_allclose(on(xp, linalg.expm, np.array([[1, 1e8], [0, -1]])), expected, 1e-13)
