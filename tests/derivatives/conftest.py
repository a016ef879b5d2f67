import pytest


@pytest.fixture
def interpreted(monkeypatch):
    """Graphs run in NumPy, so that a test compiles no kernel of its own."""
    from tests.derivatives.interpreter import Interpreter

    monkeypatch.setattr("batchgemm.frameworks.pytorch.CALLS", Interpreter())
