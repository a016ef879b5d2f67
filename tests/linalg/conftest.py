import dataclasses

import pytest

from batchgemm.planning.lapack import methods, step
from tests.libraries import Dpnp
from tests.reference import TYPES


def play(monkeypatch, **changes):
    small = {"kind": "gpu", "local_memory_size": 32 << 10, "max_group_size": 32, **changes}
    monkeypatch.setattr(step, "planned_device", lambda device: dataclasses.replace(device, **small))
    step.kernel_config.cache_clear()
    yield
    step.kernel_config.cache_clear()


@pytest.fixture
def as_a_gpu(numpy_on_sycl, monkeypatch):
    """The CPU device then runs a small GPU's kernels: teams, sub-groups and local memory."""
    yield from play(monkeypatch, sub_group_sizes=(8,), target="gfx1100")


@pytest.fixture
def as_an_intel_gpu(numpy_on_sycl, monkeypatch):
    yield from play(monkeypatch, sub_group_sizes=(8, 16, 32), target="dg2")


@pytest.fixture
def as_an_nvidia_gpu(numpy_on_sycl, monkeypatch):
    yield from play(monkeypatch, sub_group_sizes=(32,), target="sm_90", architecture="sm_90")


@pytest.fixture(params=TYPES)
def dtype(request, xp):
    is_wide = request.param in ("float64", "complex128")
    if is_wide and isinstance(xp, Dpnp) and not xp.array([True]).sycl_device.has_aspect_fp64:
        pytest.skip("this GPU has no float64")
    return request.param


@pytest.fixture
def blocked(monkeypatch):
    """Blocking then starts at a side of 33. The oracle's type is too slow for the sizes at which it does by itself."""
    monkeypatch.setattr(methods, "largest_side", lambda *_: 0)
