"""A call of each routine that has a derivative, with every option that changes its rule.

Each function uses only what both frameworks' arrays have, and does not depend on the signs or phases of vectors.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import batchgemm as bg
from batchgemm import linalg
from batchgemm.numpy import linalg as np_linalg


class Case(NamedTuple):
    function: Callable
    operands: str  # a letter of `_KINDS` and a shape for each, as in "g2,3,4 p4,4"
    types: tuple[str, ...] = ("float64", "complex128")

    def arrays(self, dtype):
        random = np.random.default_rng(len(self.operands))

        def drawn(kind, shape):
            real, imaginary = random.standard_normal((2, *shape))
            return np.asarray(_KINDS[kind](real + 1j * imaginary if np.dtype(dtype).kind == "c" else real))

        operands = [
            (each[0], [int(extent) for extent in each[1:].split(",") if extent]) for each in self.operands.split()
        ]
        return [drawn(*operand) for operand in operands]


_KINDS = {
    "g": lambda x: x,
    "r": lambda x: x.real.copy(),
    "d": lambda x: x / 3 + 2 * np.eye(*x.shape[-2:]),  # well conditioned, with eigenvalues on the right
    "p": lambda x: x @ x.conj().mT / x.shape[-1] + np.eye(x.shape[-1]) + x / 16,  # definite in either triangle
    "u": lambda x: 0.5 + 0.3 * np.tanh(x.real) + (0.2j * np.tanh(x.imag) if x.dtype.kind == "c" else 0),
}
REAL, COMPLEX = ("float64",), ("complex128",)


def projectors(vectors):
    return vectors[..., :, None, :] * vectors.conj()[..., None, :, :]


def _pairs(routine, *matrices, **options):
    values, *vectors = routine(*matrices, **options)
    return values, *map(projectors, vectors)


def _triplets(routine, a, **options):
    u, s, vh = routine(a, **options)
    k = s.shape[-1]
    rests = u[..., k:] @ u[..., k:].conj().mT, vh[..., k:, :].conj().mT @ vh[..., k:, :]
    return s, u[..., :, None, :k] * vh.mT[..., None, :, :k], projectors(u[..., :k]), projectors(vh.mT[..., :k]), *rests


def _of_rank_two(routine):
    return lambda left, right, *others: routine(left @ right, *others)


def _gemm_with_everything(a, b, c, alpha, beta, bias):
    return bg.gemm(a, b, c, alpha=alpha, beta=beta, epilogue=bg.Epilogue(bias))


PRODUCTS = {
    "matmul": Case(bg.matmul, "g2,3,4 g2,4,2"),
    "matmul broadcast": Case(bg.matmul, "g2,1,3,4 g3,4,2"),
    "matmul shared": Case(bg.matmul, "g5,3,4 g4,2"),
    "matmul real factor": Case(bg.matmul, "g2,3,4 r4,2", COMPLEX),
    "matmul vector first": Case(bg.matmul, "g3 g2,3,2"),
    "matmul vector last": Case(bg.matmul, "g2,4,3 g3"),
    "matmul vectors": Case(bg.matmul, "g3 g3"),
    "matmul outer": Case(bg.matmul, "g2,3,1 g1,2"),
    "matmul twice": Case(lambda a: bg.matmul(a, a), "g2,3,3"),
    "gemm": Case(partial(bg.gemm, alpha=1.5, beta=-0.5, trans_a="C", trans_b="T"), "g2,4,3 g2,4 g2,3,2"),
    "gemm complex alpha": Case(partial(bg.gemm, alpha=1 + 2j, beta=0.5j, trans_b="C"), "g2,3,4 g2,2,4 g1,2", COMPLEX),
    "gemm arrays": Case(_gemm_with_everything, "g2,3,4 g4,2 g2,3,2 g2 g g2"),
    "gemm relu": Case(partial(bg.gemm, epilogue=bg.Epilogue(0.5, "relu"), filter_a="relu"), "g2,3,4 g2,4,2", REAL),
    "gemm gelu": Case(lambda a, b, bias: bg.gemm(a, b, epilogue=bg.Epilogue(bias, "gelu")), "g2,3,4 g4,2 g2", REAL),
    "gemm sum_over": Case(partial(bg.gemm, sum_over=0), "g3,2,3,4 g3,1,4,2"),
    "gemv": Case(partial(bg.gemv, alpha=2, beta=3, trans_a="C"), "g2,4,3 g2,4 g3"),
    "einsum pair": Case(partial(bg.einsum, "ibj,kjb->kib"), "g3,5,2 g4,2,5"),
    "einsum chain": Case(lambda w, g: bg.einsum("eq,eqai,eqbi->eab", w, g, g), "g5,2 g5,2,3,2"),
    "einsum diagonal": Case(partial(bg.einsum, "bii,j->bj"), "g4,3,3 g2"),
    "einsum total": Case(partial(bg.einsum, "ij,ij"), "g4,3 g4,3"),
    "einsum ellipsis": Case(partial(bg.einsum, "...ij,...j"), "g4,1,3,2 g5,2"),
    "tensordot": Case(partial(bg.tensordot, axes=([0, 2], [1, 0])), "g3,4,2 g2,3,2"),
    "syrk": Case(partial(bg.syrk, alpha=2, beta=0.5, trans="T"), "g2,4,3 g3,3"),
    "herk": Case(partial(bg.herk, alpha=2, beta=0.5, lower=True), "g2,3,4 g2,3,3"),
    "syr2k": Case(partial(bg.syr2k, alpha=1 - 2j, lower=True), "g2,3,4 g3,4", COMPLEX),
    "her2k": Case(partial(bg.her2k, alpha=1 - 2j, beta=2, trans="C"), "g2,4,3 g4,3 g3,3", COMPLEX),
    "symm": Case(partial(bg.symm, alpha=2, beta=3), "g3,3 g2,3,2 g2,3,2"),
    "hemm": Case(partial(bg.hemm, side="R", lower=True), "g2,3,3 g2,2,3"),
    "trmm": Case(partial(bg.trmm, alpha=2, trans_a="C"), "g2,3,3 g3,2"),
    "trmm unit": Case(partial(bg.trmm, side="R", lower=True, unit_diagonal=True), "g2,3,3 g2,2,3"),
    **{
        f"trsm {side} {op}": Case(partial(bg.trsm, alpha=2, side=side, lower=op == "T", trans_a=op), "d2,3,3 g3,3")
        for side in "LR"
        for op in "NTC"
    },
}
_STRUCTURES = ("pos", "sym", "her", "diagonal", "tridiagonal", "banded", "upper triangular", "lower triangular")
SYSTEMS = {
    "solve": Case(linalg.solve, "d2,3,3 g2,3,2"),
    "solve shared": Case(linalg.solve, "d3,3 g4,3,2"),
    "solve vector": Case(partial(linalg.solve, transposed=True), "d2,3,3 g3"),
    "solve number": Case(linalg.solve, "d1,1 g1,2"),
    **{f"solve {kind}": Case(partial(linalg.solve, assume_a=kind), "p2,3,3 g3,2") for kind in _STRUCTURES},
    "solve lower transposed": Case(partial(linalg.solve, assume_a="pos", lower=True, transposed=True), "p2,3,3 g3,2"),
    **{
        f"solve_triangular {op}": Case(partial(linalg.solve_triangular, trans=op, lower=op != "T"), "d2,3,3 g2,3,2")
        for op in "NTC"
    },
    "solve_triangular unit": Case(partial(linalg.solve_triangular, unit_diagonal=True), "d2,3,3 g3"),
    "cho_solve": Case(lambda c, b: linalg.cho_solve((c, False), b), "d2,3,3 g3,2"),
    "cho_factor and cho_solve": Case(lambda a, b: linalg.cho_solve(linalg.cho_factor(a, True), b), "p2,3,3 g3"),
    **{
        f"lu_solve {trans}": Case(lambda a, b, op=trans: linalg.lu_solve(linalg.lu_factor(a), b, op), "g2,3,3 g3,2")
        for trans in range(3)
    },
    "inv": Case(linalg.inv, "d2,3,3"),
    "inv pos": Case(partial(linalg.inv, assume_a="pos", lower=True), "p2,3,3"),
    **{f"det {n}": Case(linalg.det, f"g2,{n},{n}") for n in (1, 2, 3, 4)},
    "slogdet": Case(linalg.slogdet, "g2,3,3"),
    "lstsq tall": Case(linalg.lstsq, "g2,5,3 g2,5,2"),
    "lstsq wide": Case(lambda a, b: linalg.lstsq(a, b)[0], "g2,3,4 g3"),
    "lstsq deficient": Case(_of_rank_two(lambda a, b: linalg.lstsq(a, b, cond=1e-9)[0]), "g2,4,2 g2,2,3 g4,2"),
    "pinv tall": Case(linalg.pinv, "g2,4,3"),
    "pinv wide": Case(linalg.pinv, "g2,2,3"),
    "pinv deficient": Case(_of_rank_two(partial(linalg.pinv, rtol=1e-13)), "g2,4,2 g2,2,3"),
    "pinv truncated": Case(partial(linalg.pinv, rtol=0.5), "g2,4,3"),
    "pinvh": Case(linalg.pinvh, "g2,3,3"),
}
_SHAPES = {"square": "g2,3,3", "tall": "g2,5,3", "wide": "g2,3,4"}
FACTORISATIONS = {
    "cholesky": Case(linalg.cholesky, "p2,3,3"),
    "cholesky lower": Case(partial(linalg.cholesky, lower=True), "p3,3"),
    **{f"lu {name}": Case(linalg.lu, shape) for name, shape in _SHAPES.items()},
    **{f"lu_factor {name}": Case(linalg.lu_factor, shape) for name, shape in _SHAPES.items()},
    "lu permute_l": Case(partial(linalg.lu, permute_l=True), "g2,4,3"),
    "lu p_indices": Case(partial(linalg.lu, p_indices=True), "g2,4,4"),
    **{f"qr {name}": Case(linalg.qr, shape) for name, shape in _SHAPES.items()},
    "qr economic": Case(partial(linalg.qr, mode="economic"), "g2,4,3"),
    "qr r": Case(partial(linalg.qr, mode="r"), "g2,4,3"),
    "qr pivoting": Case(partial(linalg.qr, mode="economic", pivoting=True), "g2,4,3"),
    "eigh": Case(partial(_pairs, linalg.eigh), "g2,3,3"),
    "eigh upper": Case(partial(_pairs, linalg.eigh, lower=False), "g6,6"),
    "eigh subset": Case(partial(_pairs, linalg.eigh, subset_by_index=(1, 2)), "g2,4,4"),
    **{f"eigh type {kind}": Case(partial(_pairs, linalg.eigh, type=kind), "g2,3,3 p3,3") for kind in (1, 2, 3)},
    "eigvalsh": Case(linalg.eigvalsh, "g2,3,3"),
    "eigvalsh pair": Case(partial(linalg.eigvalsh, subset_by_index=(0, 1)), "g2,3,3 p2,3,3"),
    **{
        f"svd {name}": Case(partial(_triplets, linalg.svd, full_matrices=False), shape)
        for name, shape in _SHAPES.items()
    },
    "svd full": Case(partial(_triplets, linalg.svd), "g2,5,3"),
    "svdvals": Case(linalg.svdvals, "g2,3,4"),
    "eig": Case(partial(_pairs, linalg.eig), "g2,3,3"),
    "eig left": Case(partial(_pairs, linalg.eig, left=True), "g2,4,4"),
    "eigvals": Case(linalg.eigvals, "g2,4,4"),
    "eigvals homogeneous": Case(partial(linalg.eigvals, homogeneous_eigvals=True), "g2,3,3"),
}
FUNCTIONS = {
    "expm": Case(linalg.expm, "g2,3,3"),
    "sqrtm": Case(linalg.sqrtm, "d2,3,3"),
    "logm": Case(linalg.logm, "d2,3,3"),
    "fractional power": Case(lambda a: linalg.fractional_matrix_power(a, -0.25), "d2,3,3"),
    "whole power": Case(lambda a: linalg.fractional_matrix_power(a, -3), "d2,3,3"),
    **{f"polar {name}": Case(linalg.polar, shape) for name, shape in _SHAPES.items()},
    "polar left": Case(partial(linalg.polar, side="left"), "g2,4,3"),
    "sylvester": Case(linalg.solve_sylvester, "d2,3,3 d2,2 g2,3,2"),
    "continuous lyapunov": Case(linalg.solve_continuous_lyapunov, "d2,3,3 g3,3"),
    "discrete lyapunov": Case(linalg.solve_discrete_lyapunov, "d2,3,3 g3,3"),
    "norm whole": Case(linalg.norm, "g2,3,4"),
    **{f"norm vector {p}": Case(partial(linalg.norm, ord=p, axis=1), "g2,3,4") for p in (1, 2, 3, -1, np.inf, -np.inf)},
    **{
        f"norm matrix {p}": Case(partial(linalg.norm, ord=p, axis=(2, 0), keepdims=True), "g3,2,4")
        for p in ("fro", "nuc", 1, -1, 2, -2, np.inf)
    },
}
AS_NUMPY = {
    "np solve": Case(np_linalg.solve, "d2,3,3 g3"),
    "np inv": Case(np_linalg.inv, "d2,3,3"),
    "np cholesky": Case(np_linalg.cholesky, "p2,3,3"),
    "np det": Case(np_linalg.det, "g2,4,4"),
    "np slogdet": Case(np_linalg.slogdet, "g2,3,3"),
    "np qr": Case(np_linalg.qr, "g2,4,3"),
    "np eigh": Case(partial(_pairs, np_linalg.eigh), "g2,3,3"),
    "np eigvalsh": Case(partial(np_linalg.eigvalsh, UPLO="U"), "g2,3,3"),
    "np eig": Case(partial(_pairs, np_linalg.eig), "g2,3,3"),
    "np svd": Case(partial(_triplets, np_linalg.svd), "g2,3,4"),
    "np svd hermitian": Case(partial(_triplets, np_linalg.svd, hermitian=True), "g2,3,3"),
    "np pinv": Case(np_linalg.pinv, "g2,4,3"),
    "np lstsq": Case(lambda a, b: np_linalg.lstsq(a, b)[0], "g4,3 g4"),
    "np norm": Case(partial(np_linalg.vector_norm, axis=(0, 2)), "g2,3,4"),
    "np cond": Case(np_linalg.cond, "g2,3,3"),
    "np matrix_power": Case(lambda a: np_linalg.matrix_power(a, 3), "g2,3,3"),
    "np vecdot": Case(np_linalg.vecdot, "g2,3 g3"),
    "np trace": Case(np_linalg.trace, "g2,3,3"),
    "np cross": Case(np_linalg.cross, "g2,3 g3"),
}


@bg.fuse
def likelihood(scale, x, y):
    covariance = np.exp(-scale * (x - x.mT) ** 2) + 0.5 * np.eye(x.shape[-2])
    factor = np.linalg.cholesky(covariance)
    whitened = linalg.solve_triangular(factor, y, lower=True)
    return 0.5 * (whitened**2).sum((-2, -1)) + np.log(np.diagonal(factor, 0, -2, -1)).sum(-1)


@bg.fuse
def kalman_step(f, q, h, r, x, p, z):
    x, p = f @ x, f @ p @ f.mT + q
    gain = np.linalg.solve(h @ p @ h.mT + r, h @ p).mT
    return x + gain @ (z - h @ x), p - gain @ h @ p


@bg.fuse
def _rearranged(a, b):
    c = np.concatenate([a[..., ::-1, 1:], b.reshape(*b.shape[:-2], 3, 2)], -1)
    c[..., 0, :2] = c[..., 1, 2:] * 2
    c[..., 1:, :] += c[..., :-1, :]
    return c, np.trace(a, axis1=-2, axis2=-1), np.triu(a).prod(-2), np.stack([a, a.mT], -3).mean(-1), a


@bg.fuse
def _extremes(a):
    return a.max(-1), abs(a).min((-2, -1)), np.where(a > 0, a, a * a), np.clip(a, -0.5, 0.5), a.std(-2)


@bg.fuse
def _with_spectrum(a, weights):
    values, vectors = np.linalg.eigh(a + a.conj().mT)
    return (vectors * np.exp(values)[..., None, :]) @ vectors.conj().mT * weights


def _fused(ufunc):
    return bg.fuse(lambda *arrays: ufunc(*arrays))


_ANY = ["exp", "log", "log2", "log10", "sqrt", "square", "reciprocal", "abs", "angle", "sign", "conj"]
_ANY += ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
_REAL = ["expm1", "log1p", "exp2", "cbrt", "arcsin", "arccos", "arctan", "arcsinh", "arctanh", "floor"]
_BINARY = ["hypot", "arctan2", "logaddexp", "maximum", "minimum", "copysign", "fmod", "remainder"]
FUSED = {
    "fused likelihood": Case(likelihood, "u3,1,1 g3,4,1 g3,4,1", REAL),
    "fused likelihood shared": Case(likelihood, "u1,1 g4,1 g3,4,1", REAL),
    "fused kalman": Case(kalman_step, "d3,3 p3,3 g2,3 p2,2 g4,3,1 p4,3,3 g4,2,1", REAL),
    "fused views": Case(_rearranged, "g2,3,3 g2,2,3"),
    "fused extremes": Case(_extremes, "g2,3,4", REAL),
    "fused spectrum": Case(_with_spectrum, "g2,3,3 g3,3"),
    "fused numbers": Case(lambda a: bg.fuse(lambda a, t, n: t * a**n / (t + a))(a, 0.75, 3), "u2,2,2"),
    "fused two batches": Case(bg.fuse(lambda a, b, c: (np.sin(a) @ b + c, a * a)), "g2,1,3,3 g4,3,3 g3,3"),
    "fused wide factor": Case(bg.fuse(lambda w, x: np.tanh(w @ x)), "g17,16 g3,16,1"),
    "fused power": Case(bg.fuse(lambda a, b: a**b), "u2,2,2 g2,2"),
    "fused arccosh": Case(bg.fuse(lambda a: np.arccosh(1 + a)), "u2,2,2", REAL),
    **{f"fused {name}": Case(_fused(getattr(np, name)), "u2,2,2") for name in _ANY},
    **{f"fused {name}": Case(_fused(getattr(np, name)), "u2,2,2", REAL) for name in _REAL},
    **{f"fused {name}": Case(_fused(getattr(np, name)), "g2,2,2 g2", REAL) for name in _BINARY},
}
CASES = PRODUCTS | SYSTEMS | FACTORISATIONS | FUNCTIONS | AS_NUMPY | FUSED
EVERY = [(name, dtype) for name, case in CASES.items() for dtype in case.types]
