"""Operands and references for the tests on PyTorch's tensors."""

import pytest

from tests.frameworks.cases import CASES

torch = pytest.importorskip("torch")
close = torch.testing.assert_close


def drawn(device, *shape, dtype=None, requires_grad=False):
    return torch.randn(shape, dtype=dtype or torch.float64, device=device, requires_grad=requires_grad)


def operands(name, device):
    return [torch.tensor(array, device=device) for array in CASES[name].arrays("float64")]


def torchs_likelihood(scale, x, y):
    covariance = torch.exp(-scale * (x - x.mT) ** 2) + 0.5 * torch.eye(x.shape[-2], dtype=x.dtype, device=x.device)
    return 0.5 * (y * torch.linalg.solve(covariance, y)).sum((-2, -1)) + 0.5 * torch.logdet(covariance)


def differentiable(case):
    def function(*tensors):
        results = case.function(*tensors)
        results = results if isinstance(results, tuple) else [results]
        return tuple(each for each in results if each.numel() and (each.is_floating_point() or each.is_complex()))

    return function


def tensors_of(case, dtype, device="cpu"):
    return [torch.tensor(array, device=device, requires_grad=True) for array in case.arrays(dtype)]
