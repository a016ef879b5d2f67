"""The names of SciPy's `linalg` that we lack."""

import re
from pathlib import Path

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


def test_the_docs_list_the_missing_names():
    page = (Path(__file__).parents[2] / "docs/linalg.md").read_text()
    section = page.partition("## What SciPy has and we lack\n")[2].partition("\n## ")[0]
    rows = "".join(line for line in section.splitlines() if line.startswith("|"))
    assert sorted(re.findall(r"`(\w+)`", rows)) == sorted(MISSING)


def test_the_module_raises_that_error():
    with pytest.raises(AttributeError, match="What SciPy has and we lack"):
        linalg.toeplitz  # noqa: B018
