"""Where values repeat or vanish, a gradient that exists is finite and right, and one that does not is NaN."""

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg

torch = pytest.importorskip("torch")
close = torch.testing.assert_close
pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture(params=["float64", "complex128"])
def dtype(request):
    torch.manual_seed(0)
    return getattr(torch, request.param)


def with_values(values, dtype):
    """The diagonal matrix, whose values repeat exactly, and others whose values repeat but for rounding."""
    vectors = torch.linalg.qr(torch.randn(20, len(values), len(values), dtype=dtype)).Q
    diagonal = torch.diag(torch.tensor(values, dtype=dtype))
    return torch.cat([diagonal[None], vectors @ diagonal @ vectors.mH])


def gradient(loss, a):
    a = a.clone().requires_grad_()
    return torch.autograd.grad(loss(a).real.sum(), a)[0]


def hermitian(a):
    return (a + a.mH) / 2


def trace(a):
    return a.diagonal(0, -2, -1).sum(-1)


@pytest.mark.parametrize("values", [(2, 2, 2), (1, 1, 3), (0, 0, 1, 1, 1, 5)])
def test_functions_of_the_values(values, dtype):
    a = with_values(values, dtype)
    wanted = gradient(lambda a: trace(hermitian(a) @ hermitian(a) @ hermitian(a)), a)
    close(gradient(lambda a: linalg.eigvalsh(hermitian(a)) ** 3, a), wanted)
    close(gradient(lambda a: linalg.eigh(hermitian(a))[0] ** 3, a), wanted)
    close(gradient(bg.fuse(lambda a: np.linalg.eigh((a + a.conj().mT) / 2)[0] ** 3), a), wanted)
    close(gradient(lambda a: linalg.eigvals(a) ** 3, a), gradient(lambda a: trace(a @ a @ a), a))
    for singular_values in (linalg.svdvals, lambda a: linalg.svd(a)[1]):
        close(gradient(lambda a, of=singular_values: of(a) ** 4, a), gradient(lambda a: abs(a.mH @ a) ** 2, a))


def test_a_subspace_that_is_apart_from_the_rest(dtype):
    def loss(a, columns):
        vectors = linalg.eigh(hermitian(a))[1][..., columns]
        return weights * (vectors @ vectors.mH)

    a, weights = with_values((1, 1, 3), dtype), torch.randn(3, 3, dtype=dtype)
    of_the_last = gradient(lambda a: loss(a, slice(2, 3)), a)
    assert torch.autograd.gradcheck(lambda a: loss(a, slice(2, 3)), a.clone().requires_grad_(), fast_mode=True)
    close(gradient(lambda a: loss(a, slice(2)), a), -of_the_last)


@pytest.mark.parametrize(
    ("function", "slope"),
    [(linalg.sqrtm, 0.5), (linalg.logm, 1), (linalg.expm, np.e), (linalg.pinv, -1), (linalg.inv, -1)],
)
def test_matrix_functions_at_the_identity(function, slope, dtype):
    weights = torch.randn(3, 3, dtype=dtype)
    close(gradient(lambda a: weights.conj() * function(a), torch.eye(3, dtype=dtype)), slope * weights)


def test_the_polar_factors_of_the_identity(dtype):
    weights, identity = torch.randn(3, 3, dtype=dtype), torch.eye(3, dtype=dtype)
    close(gradient(lambda a: weights.conj() * linalg.polar(a)[0], identity), weights - hermitian(weights))
    close(gradient(lambda a: weights.conj() * linalg.polar(a)[1], identity), hermitian(weights))


@pytest.mark.parametrize("values", [(0, 2, 3), (0, 2, 3, 4), (0, 0, 3, 4), (0, 0, 0, 0)])
def test_the_determinant_of_a_singular_matrix(values, dtype):
    a, n = with_values(values, dtype), len(values)
    others = [[index for index in range(n) if index != left_out] for left_out in range(n)]
    cofactors = [(-1) ** (i + j) * a[:, others[i]][:, :, others[j]].det() for i in range(n) for j in range(n)]
    close(gradient(linalg.det, a), torch.stack(cofactors, -1).reshape(a.shape).conj())


def test_the_norm_of_zero(dtype):
    assert not gradient(linalg.norm, torch.zeros(3, 3, dtype=dtype)).any()


def test_what_the_cotangents_do_not_settle_is_nan(dtype):
    identity, weights = torch.eye(3, dtype=dtype), torch.randn(3, 3, dtype=dtype)
    assert gradient(lambda a: weights * linalg.eigh(a)[1], identity).isnan().any()
    assert gradient(lambda a: linalg.svd(a)[0][:, -1] * weights[0], torch.randn(3, 1, dtype=dtype)).isnan().any()
    if dtype.is_complex:
        assert gradient(lambda a: weights * linalg.eigh(a)[1], torch.randn(3, 3, dtype=dtype)).isnan().any()
