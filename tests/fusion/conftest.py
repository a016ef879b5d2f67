import pytest

from batchgemm.planning.fused import on_chip
from tests.linalg.conftest import as_a_gpu, as_an_intel_gpu  # noqa: F401


@pytest.fixture
def call_by_call(monkeypatch):
    """Nothing then fits on the chip."""
    monkeypatch.setattr(on_chip, "_limit", lambda *_: 0)
