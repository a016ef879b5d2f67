"""Every rule against finite differences, in both modes and to the second order."""

import pytest

from tests.frameworks.cases import CASES, EVERY
from tests.frameworks.tensors import differentiable, tensors_of
from tests.sampling import IS_LARGE, every

torch = pytest.importorskip("torch")
# A rule that is right for complex numbers has the right real part too, so most cases take only those.
ONE_TYPE = (
    EVERY
    if IS_LARGE
    else [(name, case.types[-1 if index % 4 else 0]) for index, (name, case) in enumerate(CASES.items())]
)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(("name", "dtype"), ONE_TYPE)
def test_first_order(name, dtype):
    torch.manual_seed(0)
    function, tensors = differentiable(CASES[name]), tensors_of(CASES[name], dtype)
    assert torch.autograd.gradcheck(function, tensors, fast_mode=True, check_forward_ad=True, rtol=1e-5, atol=1e-7)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(("name", "dtype"), every(23, EVERY))
def test_second_order(name, dtype):
    torch.manual_seed(0)
    function, tensors = differentiable(CASES[name]), tensors_of(CASES[name], dtype)
    assert torch.autograd.gradgradcheck(
        function, tensors, fast_mode=True, check_fwd_over_rev=True, rtol=1e-5, atol=1e-7
    )
