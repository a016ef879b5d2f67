"""Calls that can be cut along their batch. Their whole form is tested against SciPy and NumPy elsewhere."""

import numpy as np

import batchgemm as bg
from batchgemm import linalg
from tests.linalg.test_like_scipy import CASES, CURRENT_CASES, leaves, operand

_GENERAL, _DEFINITE, _SIDES = ("g", 2, 3, 5, 5), ("p", 2, 3, 5, 5), ("g", 3, 5, 2)
_FURTHER_CASES = [
    *((name, [_GENERAL], {}) for name in ("eig", "eigvals", "schur", "hessenberg", "sqrtm", "logm", "polar")),
    ("fractional_matrix_power", [_GENERAL], {"t": 0.3}),
    ("pinvh", [_DEFINITE], {}),
    ("solve_sylvester", [_DEFINITE, ("p", 2, 2), _SIDES], {}),
    *((f"solve_{kind}_lyapunov", [_DEFINITE, ("g", 3, 5, 5)], {}) for kind in ("continuous", "discrete")),
]
_ALL_CASES = CASES + CURRENT_CASES + _FURTHER_CASES
ROUTINES = sorted({case[0] for case in _ALL_CASES})


def linalg_calls(name, dtype="float64"):
    for _, operands, arguments in (case for case in _ALL_CASES if case[0] == name):
        if "subset_by_value" not in arguments:
            yield [operand(*each, dtype=dtype, seed=seed) for seed, each in enumerate(operands)], arguments


def whole(*shape, dtype="float64"):
    """Small integers, whose products are exact in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


A, B, C = whole(5, 7, 3, 4), whole(7, 4, 2), whole(5, 1, 3, 2)
I8, J8 = A.astype("int8"), B.astype("int8")
# Each is the expected result, and a call that passes its arrays through `x`.
PRODUCTS = {
    "broadcast": (A @ B, lambda x, **rest: bg.matmul(x(A), x(B), **rest)),
    "one matrix": (A @ B[0], lambda x, **rest: bg.matmul(x(A), B[0], **rest)),
    "a list": (A @ B[0, :, 0], lambda x, **rest: bg.matmul(x(A), B[0, :, 0].tolist(), **rest)),
    "a vector first": (A[0, 0, 0] @ B, lambda x, **rest: bg.matmul(x(A[0, 0, 0]), x(B), **rest)),
    "two vectors": (A[0, 0, 0] @ A[0, 0, 1], lambda x, **rest: bg.matmul(x(A[0, 0, 0]), x(A[0, 0, 1]), **rest)),
    "no members": (A[:0] @ B, lambda x, **rest: bg.matmul(x(A[:0]), x(B), **rest)),
    "no terms": (0 * A @ B, lambda x, **rest: bg.matmul(x(A[..., :0]), x(B[:, :0]), **rest)),
    "an update": (
        2 * A @ B - C,
        lambda x, **rest: bg.gemm(x(A.mT[::-1])[::-1], x(B), x(C), alpha=2, beta=-1, trans_a="T", **rest),
    ),
    "fused": (
        np.maximum(A[..., :1, :1] * (A @ B) + B[:, :1], 0),
        lambda x, **rest: bg.gemm(x(A), x(B), alpha=x(A[..., 0, 0]), epilogue=bg.Epilogue(x(B[:, :1]), "relu"), **rest),
    ),
    "zero points": (
        ((A - A[..., :1]) @ (B - 2)).astype("int32"),
        lambda x, **rest: bg.gemm(x(I8), x(J8), zero_points=(x(I8[..., :1]), 2), out_dtype="int32", **rest),
    ),
}
SOLVES = {
    "lu_solve": lambda a, b, **rest: linalg.lu_solve(linalg.lu_factor(a, **rest), b, **rest),
    "cho_solve": lambda a, b, **rest: linalg.cho_solve(linalg.cho_factor(a, lower=True, **rest), b, **rest),
}


_BAND, _LINKS = whole(4, 6, 3, 5) + np.array([[0], [20], [0]]), whole(6, 4)
# Each is a call that passes its arrays through `x`.
BANDS = {
    "solve_banded": lambda x, **rest: linalg.solve_banded((1, 1), x(_BAND), x(whole(6, 5, 2)), **rest),
    "solveh_banded": lambda x, **rest: linalg.solveh_banded(x(_BAND[..., :2, :]), x(whole(5)), **rest),
    "eigh_tridiagonal": lambda x, **rest: linalg.eigh_tridiagonal(x(_BAND[..., 1, :]), x(_LINKS), **rest),
}


def assert_same(found, expected):
    """A product inside a routine may add in another order for another batch."""
    assert isinstance(found, type(expected)) or not isinstance(expected, tuple)
    for own, other in zip(leaves(found), leaves(expected), strict=True):
        if other is None:
            assert own is None
            continue
        assert (own.shape, own.dtype) == (other.shape, other.dtype)
        own = np.asarray(own)
        assert (own.shape, own.dtype) == (other.shape, other.dtype)
        np.testing.assert_allclose(own, other, 1e-12, 1e-13)


def identities(*batch):
    return np.tile(np.eye(3), (*batch, 1, 1))


def _triangle(matrices, lower=False):
    return np.tril(matrices) if lower else np.triu(matrices)


SQUARE, X = whole(7, 3, 3) + 9 * np.eye(3), whole(5, 1, 4)
SYMMETRIC, Z = np.triu(SQUARE) + np.triu(SQUARE, 1).mT, A + 1j * A[::-1]
SIZES = np.array([[2, 1, 3], [3, 2, 0]] * 3 + [[0, 2, 4]])
PADDED = np.array(
    [np.pad(A[0, i, :m, :k] @ B[i, :k, :n], ((0, 3 - m), (0, 2 - n))) for i, (m, n, k) in enumerate(SIZES)]
)
# The rest of the BLAS. Each is a routine, its arguments by position and by name, and the result by NumPy.
BLAS = {
    "gemv": (bg.gemv, (A, X, C[..., 0]), {"beta": 2}, (A @ X[..., None])[..., 0] + 2 * C[..., 0]),
    "symm": (bg.symm, (SQUARE, A), {"alpha": 2}, 2 * SYMMETRIC @ A),
    "hemm": (bg.hemm, (SQUARE, Z), {}, SYMMETRIC @ Z),
    "syrk": (bg.syrk, (A, SQUARE), {"beta": 1}, _triangle(A @ A.mT + SQUARE)),
    "herk": (bg.herk, (Z,), {"lower": True}, _triangle(Z @ Z.conj().mT, lower=True)),
    "syr2k": (bg.syr2k, (A, A[0]), {}, _triangle(A @ A[0].mT + A[0] @ A.mT)),
    "her2k": (bg.her2k, (Z, Z), {"alpha": 1 + 1j}, _triangle(2 * Z @ Z.conj().mT)),
    "trmm": (bg.trmm, (SQUARE, A), {}, _triangle(SQUARE) @ A),
    "trsm": (bg.trsm, (SQUARE, A), {"alpha": 3}, 3 * np.linalg.solve(_triangle(SQUARE), A)),
    "dgemm": (linalg.blas.dgemm, (2.0, I8, B), {}, 2 * A @ B),
    "dgemv": (
        linalg.blas.dgemv,
        (1.0, A, X),
        {"incx": -1, "offy": 1},
        np.insert(A @ X[..., ::-1, None], 0, 0, -2)[..., 0],
    ),
    "dsyrk": (linalg.blas.dsyrk, (1.0, A), {"c": SQUARE, "beta": 1.0}, _triangle(A @ A.mT) + SQUARE),
    "dtrsm": (linalg.blas.dtrsm, (1.0, SQUARE, A), {"lower": 1}, np.linalg.solve(_triangle(SQUARE, lower=True), A)),
}


def through(change, arguments):
    """With `change` applied to the arrays among them."""
    return [change(each) if isinstance(each, np.ndarray) else each for each in arguments]
