"""The residual ratios of matrix functions and matrix equations, and the members that are hard for them."""

import numpy as np

from batchgemm import linalg
from tests.linalg.matrices import adjoint, assert_small, norm, on, wide
from tests.linalg.nonsymmetric import hard
from tests.reference import draw

SINGULAR, NO_RESULT = 2, 3


def members(count, n, dtype, seed=0):
    return draw(np.random.default_rng([n, seed]), (count, n, n), dtype)


def with_real_functions(count, n, dtype):
    """Their eigenvalues are in the right half plane, and many are not real."""
    a = members(count, n, dtype)
    return a + (abs(np.linalg.eigvals(a)).max(-1) * 1.1)[:, None, None] * np.eye(n, dtype=dtype)


def near_the_cut(n, dtype):
    """Conjugate pairs at several heights above the negative axis: repeated or apart, and normal or not."""
    dense, other = members(2, n, dtype).astype("D" if np.dtype(dtype).kind == "c" else "d")
    eps, q, links, forms = float(np.finfo(dtype).eps), np.linalg.qr(other)[0], np.triu(dense, 2), []
    for height in 1e-2, eps**0.5, eps**0.75, 10 * eps:
        repeated = np.kron(np.eye(n), [[-1, height], [-height, -1]])[:n, :n]
        repeated[-1, -1] *= (-1) ** n
        apart = repeated * (1 + np.arange(n) // 2)[:, None]
        forms += [repeated, apart, repeated + height * links, apart + links]
    return (q @ np.array(forms) @ adjoint(q)).astype(dtype)


def hard_members(n, dtype):
    return np.concatenate([hard(n, dtype), near_the_cut(n, dtype)])


def _with_results(xp, routine, *arrays, least=0.7, **options):
    """Which members have a result, the results, and the codes. Nilpotent members and their like have none."""
    x, info = on(xp, routine, *arrays, return_info=True, **options)
    kept = info != NO_RESULT
    assert set(info) <= {0, SINGULAR, NO_RESULT}
    assert (np.isnan(x[~kept]).all(), np.isfinite(x[kept]).all()) == (True, True)
    assert kept.mean() >= least
    return kept, wide(x[kept]), info[kept]


def _assert_principal(x, half_angle):
    """Gershgorin's theorem would not do, so the trace stands for the eigenvalues, which lie in a convex sector."""
    trace = np.trace(x, 0, 1, 2)
    slack = 30 * x.shape[-1] * 2.0**-23 * norm(x)
    assert (trace.real * np.sin(half_angle) + slack >= abs(trace.imag) * np.cos(half_angle)).all()


def sqrtm(xp, a, **limits):
    kept, x, _ = _with_results(xp, linalg.sqrtm, a, **limits)
    assert_small(x @ x - a[kept], norm(x) ** 2, a.shape[-1], a.dtype)
    _assert_principal(x, np.pi / 2)


def _half_exponential(x):
    """exp(x / 2), by Taylor's series."""
    halvings = np.maximum(np.frexp(norm(x))[1] + 1, 1)[:, None, None]
    total = term = x * 0 + np.eye(x.shape[-1])
    for order in range(1, 18):
        total = total + (term := term @ (x / 2.0**halvings) / order)
    for turn in range(1, halvings.max(initial=0)):
        total = np.where(turn < halvings, total @ total, total)
    return total


def logm(xp, a, **limits):
    """An error e in x changes exp(x) by about exp(x / 2) e exp(x / 2)."""
    kept, x, info = _with_results(xp, linalg.logm, a, **limits)
    is_checked = (info == 0) & (norm(x) < 1e6)  # Beyond that, the oracle has too few digits.
    assert is_checked.mean() > 0.6
    x, half = x[is_checked], _half_exponential(x[is_checked])
    assert_small(half @ half - a[kept][is_checked], norm(half) ** 2 * (1 + norm(x)), a.shape[-1], a.dtype)
    assert (abs(np.trace(x, 0, 1, 2).imag) <= a.shape[-1] * (np.pi + 1e-5 * norm(x))).all()


def fractional_matrix_power(xp, a, **limits):
    n = a.shape[-1]
    kept, x, _ = _with_results(xp, linalg.fractional_matrix_power, a, t=0.25, **limits)
    assert_small(x @ x @ x @ x - a[kept], norm(x) ** 4, n, a.dtype)
    _assert_principal(x, np.pi / 4)
    kept, x, _ = _with_results(xp, linalg.fractional_matrix_power, a, t=-0.5, **limits)
    assert_small(x @ x @ a[kept] - np.eye(n), norm(x) ** 2 * norm(a[kept]), n, a.dtype)


def _sides(a, cols):
    """In each member's own range, so that a solution is near 1 in size."""
    return (draw(np.random.default_rng(1), (*a.shape[:-1], cols), a.dtype) * norm(a)[:, None, None]).astype(a.dtype)


def solve_sylvester(xp, a, **limits):
    """A singular equation's pivots change by a rounding error, so even its residual is small."""
    m = a.shape[-1]
    for b in -a[:, ::-1], _sides(a, m + 2)[:, :1].mT * members(len(a), m + 2, a.dtype) / (m + 2), a[:, :1, :1]:
        kept, x, _ = _with_results(xp, linalg.solve_sylvester, a, b, q := _sides(a, b.shape[-1]), **limits)
        scale = (norm(a) + norm(b))[kept] * norm(x)
        assert_small(a[kept] @ x + x @ b[kept] - q[kept], scale, max(q.shape[1:]), a.dtype)


def solve_continuous_lyapunov(xp, a, **limits):
    n = a.shape[-1]
    kept, x, _ = _with_results(xp, linalg.solve_continuous_lyapunov, a, q := _sides(a, n), **limits)
    assert_small(a[kept] @ x + x @ adjoint(a[kept]) - q[kept], 2 * norm(a[kept]) * norm(x), n, a.dtype)


def solve_discrete_lyapunov(xp, a, **limits):
    n = a.shape[-1]
    kept, x, _ = _with_results(xp, linalg.solve_discrete_lyapunov, a, q := _sides(a, n), method="bilinear", **limits)
    assert_small(a[kept] @ x @ adjoint(a[kept]) - x + q[kept], (1 + norm(a[kept]) ** 2) * norm(x), n, a.dtype)


ALL = sqrtm, logm, fractional_matrix_power, solve_sylvester, solve_continuous_lyapunov, solve_discrete_lyapunov
