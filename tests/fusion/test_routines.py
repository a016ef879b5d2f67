"""Our routines and `numpy.linalg` inside a fused function."""

import numpy as np
import pytest
import scipy.linalg

import batchgemm as bg
from batchgemm import linalg
from tests.fusion.checks import assert_close, assert_fuses, definite, kalman, kalman_arguments, normal
from tests.interop.cases import BLAS, ROUTINES, linalg_calls
from tests.linalg.test_like_scipy import leaves
from tests.sampling import IS_LARGE, every


def without_phases(name, result):
    if name == "cho_factor":
        return result[0]
    if name == "svd" and isinstance(result, tuple):  # Any basis may complete the singular vectors.
        u, values, vh = result
        count = values.shape[-1]
        return abs(u[..., :count]), values, abs(vh[..., :count, :]), u.mT.conj() @ u, vh @ vh.mT.conj()
    return [abs(each) for each in leaves(result)] if name == "eigh" else result


def is_over_members(arrays, arguments):
    axes = np.ravel(arguments.get("axis", range(arrays[0].ndim)))
    return all(axis < 0 or axis >= arrays[0].ndim - 2 for axis in axes)


def check_linalg(name, dtype, step, xp=None):
    routine = getattr(linalg, name)
    calls = [call for call in linalg_calls(name, dtype) if name != "norm" or is_over_members(*call)]
    for arrays, arguments in every(step, calls):
        assert_fuses(
            lambda *x, given=arguments: without_phases(name, routine(*x, **given)),
            *arrays,
            xp=xp,
            roundings=4000,
            dtype=dtype,
        )


@pytest.mark.parametrize("name", ROUTINES)
def test_linalg(xp, name):
    for dtype in ["float64", "complex64"][: 1 + IS_LARGE]:
        check_linalg(name, dtype, step=23, xp=xp)


@pytest.mark.parametrize("name", ROUTINES if IS_LARGE else ["det", "solve"])
def test_linalg_as_a_gpu(as_a_gpu, name):
    check_linalg(name, "float64", step=99)


@pytest.mark.parametrize("name", every(3, ROUTINES))
def test_linalg_call_by_call(call_by_call, name):
    check_linalg(name, "float64", step=99)


def test_the_blas(xp):
    def function(*arrays):
        given, results = iter(arrays), []
        for name, (routine, arguments, keywords, _) in BLAS.items():
            if not name.startswith("d") and name != "gemv":
                results.append(routine(*(next(given) for _ in arguments), **keywords))
        return results

    chosen = [arguments for name, (_, arguments, *_) in BLAS.items() if not name.startswith("d") and name != "gemv"]
    assert_fuses(function, *(array for arguments in chosen for array in arguments), xp=xp, kernels=1)


def test_the_options_of_gemm():
    def function(a, b, c, weights, alpha):
        leaky = bg.Epilogue(c[..., :1, :], lambda v: v if v > 0 else v / 4)
        return (
            bg.gemm(a, b, c, alpha=alpha, beta=-1, trans_b="C"),
            bg.gemm(a, b, np.nan * c, beta=0, trans_b="T", out_dtype="complex128"),
            bg.gemm(a.real, b.real.mT, epilogue=leaky, filter_a="relu"),
            bg.gemm(a, b.mT, alpha=weights[..., 0, 0]),
            bg.gemv(a, b[..., 0, :], c[..., 0], beta=alpha),
            bg.syrk(a, alpha=alpha),
            bg.matmul(a, b.mT, out=c * 1j),
        )

    arrays = normal(9, 3, 4, dtype="F"), normal(9, 3, 4, dtype="F"), normal(9, 3, 3, dtype="f")
    assert_fuses(function, *arrays, normal(9, 1, 1, dtype="f").round(), 1.5, kernels=1, dtype="f")


def test_typed_blas_runs_call_by_call():
    assert_fuses(lambda a: linalg.blas.dgemm(2.0, a, a), normal(9, 3, 3))


def test_solves_from_factors(xp):
    def function(a, b):
        return linalg.lu_solve(linalg.lu_factor(a), b, trans=1), linalg.cho_solve(linalg.cho_factor(a), b)

    assert_fuses(function, definite(9, 5, 5), normal(9, 5, 2), xp=xp, kernels=1, roundings=1000)


def test_numpys_spelling(xp):
    def function(a, p):
        values, vectors = np.linalg.eigh(p, "U")
        u, s, vh = np.linalg.svd(a, full_matrices=False)
        norms = np.linalg.norm(a, axis=(-2, -1)), np.linalg.vector_norm(a, axis=(1, 2), ord=1), np.linalg.norm(a, 1, -1)
        factors = np.linalg.cholesky(p), *np.linalg.qr(a), np.linalg.qr(a, "r"), *np.linalg.slogdet(p), np.linalg.det(p)
        rebuilt = vectors * values[..., None, :] @ vectors.mT, u * s[..., None, :] @ vh
        return *norms, *factors, *rebuilt, values, s, np.linalg.solve(p, np.ones(3)), np.linalg.pinv(a)

    assert_fuses(function, normal(9, 4, 3), definite(9, 3, 3), xp=xp, kernels=1, roundings=1000)


def test_scipys_and_dpnps_functions_are_understood(sycl):
    import dpnp

    def function(a):
        return scipy.linalg.cholesky(
            dpnp.exp(a * 0) + a + dpnp.eye(3, sycl_queue=a.sycl_queue), lower=True
        ) @ dpnp.linalg.inv(a)

    a = definite(9, 3, 3)
    expected = np.linalg.cholesky(1 + a + np.eye(3)) @ np.linalg.inv(a)
    assert_close(sycl.host(bg.fuse(function)(sycl.array(a))), expected, roundings=1000)


def test_a_member_may_hold_several_matrices(xp):
    gradients = normal(4, 2, 3)

    def function(corners):
        jacobians = gradients @ corners[..., None, :, :]
        return (np.linalg.solve(jacobians, gradients) * np.linalg.det(jacobians)[..., None, None]).sum(-3)

    assert_fuses(function, normal(9, 3, 2), xp=xp, kernels=1, roundings=1000)


@pytest.mark.parametrize(("n", "m", "dtype"), [(6, 3, "float64"), (16, 8, "float32")])
def test_a_kalman_step_is_one_kernel(xp, n, m, dtype):
    assert_fuses(kalman, *kalman_arguments(70, n, m, dtype), xp=xp, kernels=1, roundings=4000)


def test_work_on_shared_operands_is_done_once(xp):
    def function(a, shared):
        general = linalg.solve(shared + np.tril(shared), a, transposed=True)
        return general + linalg.solve(np.triu(shared), a, assume_a="pos", transposed=True) * np.exp(shared[:, :1] / 9)

    arguments = normal(9, 4, 2), definite(4, 4, dtype="D" if IS_LARGE else "d")
    assert_fuses(function, *arguments, xp=xp, kernels=2, roundings=4000)
    with pytest.raises(linalg.LinAlgError, match=r"solve at .* singular"):
        bg.fuse(function)(xp.array(arguments[0]), xp.array(0 * arguments[1]))
    assert "the work that all members share" in str(bg.plan(bg.fuse(function), *map(xp.array, arguments)))
