"""LAPACK's ratios on its kinds of matrices, through every kind of kernel."""

import numpy as np
import pytest

from batchgemm import linalg
from batchgemm.call.specialisation import Specialisation
from tests.linalg import checks
from tests.linalg.matrices import SPECTRAL_LIMIT, adjoint, assert_small, general, hermitian, norm, on
from tests.reference import TYPES, draw

SIDES = 1, 2, 3, 4, 5, 8, 16, 33
SHAPES = (2, 1), (3, 4), (1, 4), (6, 1), (9, 5), (5, 9), (40, 7)
FAMILIES = linalg.eigh, linalg.svd, linalg.qr, linalg.lu, linalg.cholesky, linalg.inv


def name(check):
    return check.__name__


@pytest.mark.parametrize("check", checks.SQUARE, ids=name)
def test_square_members(xp, dtype, check):
    for n in SIDES:
        check(xp, dtype, n)


@pytest.mark.parametrize("check", checks.RECTANGULAR, ids=name)
def test_rectangular_members(xp, dtype, check):
    for shape in *zip(SIDES, SIDES, strict=True), *SHAPES:
        check(xp, dtype, *shape)


@pytest.mark.parametrize("n", [3, 6, 13])
def test_iterations_converge_on_thousands_of_members_with_repeated_values(xp, dtype, n):
    values = 1.0 + np.arange(n) % 3
    q = np.linalg.qr(draw(np.random.default_rng(n), (3000, n, n), dtype))[0]
    a = (q * values @ q.conj().mT).astype(dtype)
    for found in checks.good(xp, linalg.eigvalsh, a), checks.good(xp, linalg.svdvals, a)[:, ::-1]:
        assert_small((found - np.sort(values))[:, None], 3, n, dtype, SPECTRAL_LIMIT)


def test_every_team_size_and_members_beyond_a_stack_or_local_memory(xp):
    for n in *range(1, 36), 48, 63, 64, 65, 96, 100, 129, 180, 200:
        a = hermitian(n, "float64")[[0, 4, 5] * (12 if n < 9 else 1)]
        (w, v), (u, s, vh), (q, r), (p, lower, upper), c, inverse = (on(xp, routine, a) for routine in FAMILIES)
        for product in v * w[:, None] @ v.mT, u * s[:, None] @ vh, q @ r, p @ lower @ upper, c.mT @ c, a @ inverse @ a:
            assert_small(product - a, norm(a), n, "float64")


@pytest.mark.parametrize("n", [7, 13, 21, 27, 37, 45, 58, 71, 90, 99, 117, 150])
@pytest.mark.parametrize("dtype", TYPES)
def test_own_kernels_on_a_full_gpu_where_lanes_leave_loops_at_different_turns(cupy, dtype, n, monkeypatch):
    """At n = 90, the lanes of `inv` once passed a barrier apart."""
    monkeypatch.setattr(Specialisation, "is_due", lambda *_: True)
    a = hermitian(n, dtype)[:1]
    copies = cupy.tile(cupy.asarray(a), (1500, 1, 1))

    def first_of_equal(result):
        if isinstance(result, tuple):
            return [*map(first_of_equal, result)]
        assert (result == result[0]).all()
        return result[:1].get()

    results = (first_of_equal(routine(copies, return_info=True)[0]) for routine in FAMILIES)
    (w, v), (u, s, vh), (q, r), (p, lower, upper), c, inverse = results
    cupy.get_default_memory_pool().free_all_blocks()
    spectral = v * w[:, None] @ adjoint(v), u * s[:, None] @ vh
    for product in *spectral, q @ r, p @ lower @ upper, adjoint(c) @ c, a @ inverse @ a:
        assert_small(product - a, norm(a), n, dtype)


@pytest.mark.parametrize(
    ("check", "shape"),
    [
        (checks.cholesky, (13,)),
        (checks.lu, (6, 5)),
        (checks.solve, (40,)),
        (checks.qr, (14, 9)),
        (checks.eigh, (13,)),
        (checks.svd, (5, 4)),  # by Jacobi
        (checks.svd, (7, 11)),
        (checks.svd, (140, 30)),  # in global memory
    ],
    ids=lambda value: str(getattr(value, "__name__", value)),
)
def test_a_gpus_kernels_emulated(host, as_a_gpu, check, shape):
    check(host, "complex64", *shape)


def test_an_intel_gpus_narrow_teams_emulated(host, as_an_intel_gpu):
    checks.lu(host, "complex64", 19, 17)


@pytest.mark.parametrize(
    ("routine", "dtype", "n"),
    [
        (linalg.cholesky, "complex128", 4),
        (linalg.inv, "float32", 11),
        (linalg.qr, "complex64", 3),
        (linalg.eigh, "float64", 6),
        (linalg.svd, "float32", 4),
    ],
    ids=lambda value: str(getattr(value, "__name__", value)),
)
def test_a_members_bits_depend_on_neither_its_batch_nor_a_shapes_own_kernel(xp, routine, dtype, n, monkeypatch):
    a = hermitian(n, dtype) if routine in (linalg.cholesky, linalg.eigh) else general(n, n, dtype)

    def bits(members, index):
        result = checks.good(xp, routine, members)
        return [each[index].tobytes() for each in (result if isinstance(result, tuple) else [result])]

    expected = bits(a, ...)
    assert bits(a[::-1], np.s_[::-1]) == expected
    assert bits(a[2:3], 0) == bits(a, 2)
    monkeypatch.setattr(Specialisation, "is_due", lambda *_: True)
    assert bits(a, ...) == expected
