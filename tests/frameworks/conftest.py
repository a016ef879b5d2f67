import os

import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The GPU is shared with other workers.


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """PyTorch's."""
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    torch.manual_seed(0)
    torch.compiler.reset()
    return request.param


@pytest.fixture(params=["cpu", "cuda"])
def jax_device(request):
    """It is JAX's default during the test, and JAX has 64-bit types."""
    jax = pytest.importorskip("jax")
    try:
        (found, *_) = jax.devices(request.param)
    except RuntimeError:
        pytest.skip("JAX has no GPU")
    with jax.default_device(found), jax.enable_x64(True):
        yield found


@pytest.fixture
def interpreted(monkeypatch):
    """Graphs run in NumPy, so that a test compiles no kernel of its own."""
    from tests.frameworks.interpreter import Interpreter

    monkeypatch.setattr("batchgemm.frameworks.pytorch.CALLS", Interpreter())
