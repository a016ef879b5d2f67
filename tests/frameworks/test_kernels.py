"""The derivatives on their own kernels. A CPU takes a sample, since each case compiles a few."""

import pytest

from tests.frameworks.cases import CASES, EVERY
from tests.frameworks.tensors import differentiable, tensors_of
from tests.sampling import IS_LARGE

torch = pytest.importorskip("torch")
SAMPLE = {("herk", "complex128"), ("cholesky", "float64"), ("eigh", "float64"), ("fused wide factor", "float64")}


@pytest.mark.parametrize(
    ("name", "dtype", "device"),
    [(*case, "cpu") for case in EVERY if IS_LARGE or case in SAMPLE] + [(*case, "cuda") for case in EVERY],
    indirect=["device"],
)
def test_gradcheck(name, dtype, device):
    function, tensors = differentiable(CASES[name]), tensors_of(CASES[name], dtype, device)
    assert torch.autograd.gradcheck(function, tensors, fast_mode=True, check_forward_ad=IS_LARGE, rtol=1e-5, atol=1e-7)
    if IS_LARGE or name == "cholesky":
        assert torch.autograd.gradgradcheck(function, tensors, fast_mode=True, rtol=1e-5, atol=1e-7)
