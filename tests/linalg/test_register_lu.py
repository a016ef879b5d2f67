"""The specialised LU that NVIDIA GPUs keep in registers. It must have the bits of the generic kernel."""

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from tests.libraries import Cupy
from tests.linalg.matrices import assert_small, general, norm, wide
from tests.reference import TYPES


def members(m, n, dtype):
    """Beside the usual kinds: ties for every pivot, a repeated row, a zero column, -0, and an overflow."""
    random = np.random.default_rng(0)
    ties, repeated, hollow, zeros, huge = random.integers(-1, 2, (5, m, n)).astype(dtype)
    repeated[m - 2] = repeated[1] = random.standard_normal(n)
    hollow[:, 5] = 0
    return np.stack(
        [ties, repeated, hollow, -0.0 * zeros, huge * np.finfo(dtype).max, *general(m, n, dtype, singular=True)]
    )


def assert_factors_alike(xp, m, n, dtype):
    a = members(m, n, dtype)
    factor = bg.plan(linalg.lu_factor, xp.array(a), return_info=True)
    assert "a row in its registers" in str(factor)
    (special, pivots), info = factor(xp.array(a))
    (plain, plain_pivots), plain_info = linalg.lu_factor(xp.array(a), return_info=True)
    special, plain, pivots, info = map(xp.host, (special, plain, pivots, info))
    assert (pivots == xp.host(plain_pivots)).all()
    assert (info == xp.host(plain_info)).all()
    assert (info[2], info[3]) == (6, 1)
    assert np.nan_to_num(special, nan=7).tobytes() == np.nan_to_num(plain, nan=7).tobytes()

    finite, k = np.arange(len(a)) != 4, min(m, n)
    for member, rows in zip(a, pivots, strict=True):
        for i, row in enumerate(rows):
            member[[i, row]] = member[[row, i]]
    lower, upper = np.tril(special, -1)[finite, :, :k] + np.eye(m, k, dtype=dtype), np.triu(special)[finite, :k]
    assert_small(wide(lower) @ upper - a[finite], norm(a[finite]), n, dtype)


def test_it_emulated(host, as_an_nvidia_gpu):
    assert_factors_alike(host, 21, 17, "float64")


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("m", "n"), [(24, 28), (27, 27), (32, 29), (32, 32)])
def test_it_on_an_nvidia_gpu(cupy, m, n, dtype):
    if cupy.cuda.runtime.is_hip:
        pytest.skip("needs an NVIDIA GPU")
    assert_factors_alike(Cupy(cupy), m, n, dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_solve_keeps_its_bits(cupy, dtype):
    random = np.random.default_rng(0)
    a, b = (cupy.asarray(random.standard_normal((50, 29, cols)).astype(dtype)) for cols in (29, 3))
    assert bg.plan(linalg.solve, a, b)(a, b).tobytes() == linalg.solve(a, b).tobytes()
