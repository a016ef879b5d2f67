"""The names of SciPy's `linalg` that we lack."""

import pytest
import scipy.linalg

from batchgemm import linalg
from batchgemm.linalg._missing import MISSING, no_attribute

# SciPy has deprecated these modules, and keeps them in `__all__`.
PRIVATE = {"basic", "decomp", "matfuncs", "misc", "special_matrices"}
PRIVATE |= {f"decomp_{name}" for name in ("cholesky", "lu", "qr", "schur", "svd")}


@pytest.mark.skipif(not scipy.__version__.startswith(("1.17.", "1.18.")), reason="this SciPy has other names")
def test_the_missing_names_are_scipys_less_ours():
    assert {name for name in scipy.linalg.__all__ if not hasattr(linalg, name)} - PRIVATE == MISSING


def test_only_a_name_of_scipys_is_called_one():
    assert "scipy.linalg has toeplitz, and batchgemm does not" in str(no_attribute("toeplitz"))
    assert str(no_attribute("toplitz")) == "module 'batchgemm.linalg' has no attribute 'toplitz'"
