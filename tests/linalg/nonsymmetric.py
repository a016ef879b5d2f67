"""The kinds of matrices that are hard for the QR algorithm, and LAPACK's tests of its results."""

import numpy as np

from batchgemm import linalg
from tests.linalg.checks import good
from tests.linalg.matrices import adjoint, assert_orthonormal, assert_small, norm, wide
from tests.reference import draw

REGIONS = {
    "lhp": lambda w: w.real < 0,
    "rhp": lambda w: w.real >= 0,
    "iuc": lambda w: abs(w) <= 1,
    "ouc": lambda w: abs(w) > 1,
}


def _coupled_swaps(n, coupling):
    """Day's matrices, on which the usual shifts stall."""
    links = np.where(np.arange(n - 1) % 2, coupling, 1)
    return np.diag(links, 1) + np.diag(np.where(np.arange(n - 1) % 2, -links, links), -1)


def hard(n, dtype, for_vectors=False):
    """Balancing costs some members' eigenvectors their small residuals, here as in LAPACK."""
    random, info = np.random.default_rng(n), np.finfo(dtype)
    eps, eye, steps = float(info.eps), np.eye(n), np.arange(n)
    dense, other = draw(random, (2, n, n), "D" if np.dtype(dtype).kind == "c" else "d")
    q, order = np.linalg.qr(other)[0], random.permutation(n)
    shift, cycle, upper = np.eye(n, k=1), np.roll(eye, 1, 0), np.triu(dense, 1)
    companion = np.eye(n, k=-1)
    companion[0] = -np.poly(np.linspace(-1, 1, n))[1:]
    reducible = dense * ~((steps[:, None] > steps) & ((steps < n // 4) | (steps[:, None] >= n - n // 4)))
    turns = np.kron(np.eye(n), [[0.5, 1], [-1, 0.5]])[:n, :n]
    forms = [shift, eye + shift, turns, turns + np.eye(n, k=2), upper + np.diag(np.geomspace(1, eps, n))]
    forms += [upper + np.diag(diagonal) for diagonal in (1 + eps * steps, np.where(steps, eps, 1), (-1.0) ** steps)]
    grades = np.geomspace(1, eps, n)
    members = [dense, dense.real, 0 * eye, eye, 1 + 0 * eye, q, dense + adjoint(dense), dense - adjoint(dense)]
    members += [cycle, cycle.T, -cycle, eye[order], eye[::-1], shift - shift.T, shift + shift.T]
    members += [_coupled_swaps(n, coupling) for coupling in (1e-3, eps**0.5, 9 * eps)]
    members += [*forms, *(form.T for form in forms), *(q @ form @ adjoint(q) for form in forms)]
    members += [reducible[order][:, order], grades[:, None] * dense * grades]
    if not for_vectors:
        members += [companion, companion.T, (grades * dense)[::-1, ::-1], shift + eps * np.eye(n, k=1 - n)]
    small = float(info.tiny / eps) * 4
    members += [each * scale for each in (dense, cycle, q @ forms[1] @ adjoint(q)) for scale in (small, 1 / small)]
    return np.array(members, dtype)


def eigenvalues_of(t):
    """Of a standard Schur form."""
    w, t = wide(np.diagonal(t, 0, -2, -1)) + 0j, wide(t)
    spread = np.sqrt(abs(np.diagonal(t, 1, -2, -1) * np.diagonal(t, -1, -2, -1)))
    w[..., :-1] += 1j * spread
    w[..., 1:] -= 1j * spread
    return w


def assert_similar(a, form, z):
    assert_small(wide(z) @ form @ adjoint(z) - a, norm(a), a.shape[-1], form.dtype)
    assert_orthonormal(z)


def assert_standard(t):
    assert not np.tril(t, -1 if t.dtype.kind == "c" else -2).any()
    below, diagonal, above = (np.diagonal(t.real, k, -2, -1) for k in (-1, 0, 1))
    is_block = below != 0
    assert not (is_block[..., 1:] & is_block[..., :-1]).any()
    assert (diagonal[..., 1:] == diagonal[..., :-1])[is_block].all()
    assert (np.sign(below) == -np.sign(above))[is_block].all()


def assert_eigenvectors(a, w, v):
    n = a.shape[-1]
    assert_small(wide(a) @ v - wide(v) * w[..., None, :], norm(a) * norm(v), n, a.dtype)
    assert_small(np.sqrt((abs(wide(v)) ** 2).sum(-2, keepdims=True)) - 1, 1, n, a.dtype)
    largest_real = np.where(v.imag == 0, abs(v), 0).max(-2)
    assert (largest_real >= abs(v).max(-2) * (1 - 8 * np.finfo(a.dtype).eps)).all()


def assert_conjugate_pairs(w, v):
    members, columns = np.nonzero(w.imag > 0)
    assert len(columns) == (w.imag < 0).sum()
    assert (w[members, columns + 1] == w[members, columns].conj()).all()
    assert (v[members, :, columns + 1] == v[members, :, columns].conj()).all()
    assert not v.mT[w.imag == 0].imag.any()


def hessenberg(xp, a):
    h, q = good(xp, linalg.hessenberg, a, calc_q=True)
    assert not np.tril(h, -2).any()
    assert_similar(a, h, q)


def schur(xp, a):
    t, z = good(xp, linalg.schur, a)
    assert_standard(t)
    assert_similar(a, t, z)


def sorted_schur(xp, a, region):
    t, z, count = good(xp, linalg.schur, a, sort=region)
    assert_standard(t)
    assert_similar(a, t, z)
    assert (REGIONS[region](eigenvalues_of(t)) == (np.arange(a.shape[-1]) < count[:, None])).all()


def eig(xp, a):
    w, left, right = good(xp, linalg.eig, a, left=True)
    assert_eigenvectors(a, w, right)
    assert_eigenvectors(adjoint(a), w.conj(), left)
    if a.dtype.kind == "f":
        assert_conjugate_pairs(w, left)
        assert_conjugate_pairs(w, right)
