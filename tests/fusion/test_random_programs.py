"""Seeded random programs give what the same code gives on NumPy."""

import pytest

from tests.fusion.checks import assert_fuses
from tests.fusion.programs import random_arguments, random_program
from tests.libraries import Cupy
from tests.sampling import IS_LARGE

TYPES = [("d", "d"), ("f", "f"), ("f", "d"), ("D", "d"), ("f", "F")]
BATCHES = [((37,), (37,)), ((3, 1), (1, 11)), ((5,), (2, 5)), ((1,), (1,))]


def check(seed, xp=None):
    """Each step is scaled to about 1 and is well conditioned, so six of them stay within some hundred roundings."""
    types = TYPES[seed % len(TYPES)]
    arguments = random_arguments(seed, types, BATCHES[seed % len(BATCHES)], most=7 if seed % 3 else 12)
    program = random_program(seed, length=6, solves=seed % 5 == 0 or seed > 100)
    assert_fuses(program, *arguments, xp=xp, roundings=400, dtype=types[0])


@pytest.mark.parametrize("first", range(5))
def test_on_every_device(xp, first):
    count = 40 if IS_LARGE else 8 if isinstance(xp, Cupy) else 1
    for seed in range(first, 5 * count, 5):
        check(seed, xp)


@pytest.mark.parametrize("seed", range(200 if IS_LARGE else 4))
def test_as_a_gpu(as_a_gpu, seed):
    check(seed)


@pytest.mark.parametrize("seed", range(1, 200 if IS_LARGE else 4))
def test_call_by_call(xp, call_by_call, seed):
    check(seed, xp)
