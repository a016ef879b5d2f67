"""The reference BLAS method, on the kernels that a plain call and a plan choose."""

import itertools

import numpy as np
import pytest

from tests.reference import OP_PAIRS, TYPES, check_gemm, factors, planned
from tests.sampling import IS_LARGE

SMALL_SIZES = (0, 1, 2, 3, 5, 9)
# Around the vector lengths, the register tiles and the slices of K.
EDGE_SIZES = (3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65)
DEPTHS = (1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 127, 128, 129, 255, 256, 257, 513)


def variations(dtype, seed):
    """An endless shuffled cycle through every op pair, alpha, beta and order."""
    all_of_them = list(itertools.product(OP_PAIRS, *factors(dtype), "CF"))
    np.random.default_rng(seed).shuffle(all_of_them)
    return itertools.cycle(all_of_them)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.cpu_types("float32", "complex128")
def test_every_small_size_with_every_op_pair(xp, dtype):
    choices = itertools.cycle([*itertools.product(*factors(dtype), "CF", (2, 19)), (1, 1, "C", 1)])  # 37, a prime
    for ops, size in itertools.product(OP_PAIRS, itertools.product(SMALL_SIZES, repeat=3)):
        for alpha, beta, order, batch in itertools.islice(choices, 5 if IS_LARGE else 1):
            check_gemm(xp, dtype, size, ops, alpha, beta, order=order, batch=batch)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_small_size_on_the_device(xp, dtype):
    for size, (ops, alpha, beta, order) in zip(
        itertools.product(SMALL_SIZES, repeat=3), variations(dtype, 0), strict=False
    ):
        check_gemm(xp, dtype, size, ops, alpha, beta, order=order, batch=19)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_op_pair_with_every_alpha_and_beta(xp, dtype):
    for ops, alpha, beta, order in itertools.product(OP_PAIRS, *factors(dtype), "CF"):
        check_gemm(xp, dtype, (13, 19, 7), ops, alpha, beta, order=order)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.cpu_types("float64", "complex64")
def test_sizes_around_the_tile_edges(xp, dtype):
    sizes = zip(itertools.product(EDGE_SIZES, repeat=2), itertools.cycle(DEPTHS), variations(dtype, 1))
    for (m, n), k, (ops, alpha, beta, order) in sizes:
        check_gemm(xp, dtype, (m, n, k), ops, alpha, beta, order=order, batch=2)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.cpu_types("float32", "complex128")
def test_few_columns_or_rows(xp, dtype):
    sizes = itertools.product((1, 3, 4, 5, 70), (1, 2, 4), (16, 35, 300, 4097))
    for (long, short, k), ops in itertools.product(sizes, ("NT", "NC", "CN")):
        alpha, beta = factors(dtype)[0][2], factors(dtype)[1][k % 3]
        check_gemm(
            xp, dtype, (long, short, k) if k % 2 else (short, long, k), ops, alpha, beta, batch=2, padding=long % 2
        )


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("size", "ops"), [((700, 150, 260), "CN"), ((37, 1100, 70), "NC"), ((3, 5000, 40), "NN")])
def test_one_member_cut_into_blocks(xp, dtype, size, ops):
    check_gemm(xp, dtype, size, ops, factors(dtype)[0][2], factors(dtype)[1][2], batch=1)


PLANNED = [
    (2, 2, 2),
    (3, 3, 3),
    (13, 13, 13),
    (16, 24, 9),
    (1, 40, 7),
    (9, 1, 4),
    (30, 1, 70),
    (50, 35, 300),
    (5, 7, 0),
]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.cpu_types("float32", "complex128")
def test_a_plan_is_right_and_gives_the_bits_of_the_plain_call(xp, dtype):
    choices = (choice for choice in variations(dtype, TYPES.index(dtype)) if choice[1] != 0)
    sizes = PLANNED if IS_LARGE else PLANNED[TYPES.index(dtype) % 2 :: 2]
    for size, (ops, alpha, beta, order) in zip(sizes, choices, strict=False):
        plain = check_gemm(xp, dtype, size, ops, alpha, beta, order=order, batch=19)
        special = check_gemm(xp, dtype, size, ops, alpha, beta, order=order, batch=19, call=planned)
        assert plain.tobytes() == special.tobytes(), (size, ops)


def test_the_oracle_rejects_one_wrong_element(host):
    def slightly_wrong(*arguments, **keywords):
        out = planned(*arguments, **keywords)
        out[-1, -1, -1] += 1e-13
        return out

    with pytest.raises(AssertionError, match="1 wrong"):
        check_gemm(host, "float64", (2, 2, 2), call=slightly_wrong)
