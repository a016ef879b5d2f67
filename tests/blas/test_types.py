import itertools

import numpy as np
import pytest

import batchgemm as bg
from batchgemm.planning.gemm.promotion import product_types
from batchgemm_kernels.abi.scalars import SCALAR_TYPES
from tests.libraries import Cupy
from tests.reference import assert_product, check_gemm, draw
from tests.sampling import IS_LARGE

# Each type is read once, and each kind of conversion is made.
MIXED = [
    ("int8", "int8"),
    ("uint8", "int16"),
    ("uint16", "uint32"),
    ("int64", "int32"),
    ("bool", "bool"),
    ("bool", "uint64"),
    ("uint64", "int8"),
    ("int8", "float16"),
    ("float32", "int32"),
    ("float32", "complex64"),
    ("complex64", "float64"),
]


@pytest.mark.parametrize(("first", "second"), MIXED)
def test_matmul_gives_numpys_type_and_values(xp, first, second):
    random = np.random.default_rng(0)
    for m, n, k in (7, 19, 5), (9, 17, 300):
        a, b = draw(random, (2, m, k), first), draw(random, (2, k, n), second)
        result, expected = xp.host(bg.matmul(xp.array(a), xp.array(b))), a @ b
        assert result.dtype == expected.dtype
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(result, expected)
        else:
            assert_product(result, a, b)


def test_every_pair_of_types_promotes_as_in_numpy(host):
    for first, second in itertools.product(SCALAR_TYPES.keys() - {"bfloat16"}, repeat=2):
        arrays = np.ones((1, 1), first), np.ones((1, 1), second)
        assert (
            product_types("matmul", (("a", arrays[0].dtype), ("b", arrays[1].dtype)), sums_follow_out=False).out.name
            == np.matmul(*arrays).dtype.name
        )


def test_converted_types_in_the_lanes_and_dot_kernels(host):
    random = np.random.default_rng(0)
    for a_shape, b_shape in ((40, 2, 3), (40, 3, 2)), ((5, 100), (100,)):
        a, b = draw(random, a_shape, "uint8"), draw(random, b_shape, "int16")
        np.testing.assert_array_equal(bg.matmul(a, b), a @ b, strict=True)


def test_float16_is_summed_in_float32(xp):
    a = xp.array(np.ones((3, 4096), "float16"))
    assert (xp.host(bg.matmul(a, a.T)) == 4096).all()  # a float16 sum would stop at 2048


def test_matmul_rounds_to_its_own_type_before_it_casts_to_out(xp):
    a = np.full((9, 9), 100, "int8")
    result = bg.matmul(xp.array(a), xp.array(a), out=xp.array(np.zeros((9, 9), "float32")))
    np.testing.assert_array_equal(xp.host(result), np.matmul(a, a, out=np.zeros((9, 9), "float32")))


def test_gemm_sums_in_the_wider_out_dtype(xp):
    a = xp.array(np.full((9, 9), 100, "int8"))
    np.testing.assert_array_equal(
        xp.host(bg.gemm(a, a, alpha=-2, out_dtype="int32")), np.full((9, 9), -180_000, "int32"), strict=True
    )


@pytest.mark.parametrize("dtype", ["int8", "int64"])
def test_gemm_wraps_uint64_sums_into_a_signed_out(xp, dtype):
    a = np.random.default_rng(0).integers(0, 2**64, (3, 9, 9), "uint64")
    result = bg.gemm(xp.array(a), xp.array(a), out_dtype=dtype)
    np.testing.assert_array_equal(xp.host(result), (a @ a).astype(dtype), strict=True)


def test_an_integer_out_never_gets_real_sums(host):
    integers = [name for name, scalar in SCALAR_TYPES.items() if scalar.kind in "iu"]
    for routine, given, out in itertools.product(("gemm", "matmul"), integers, map(np.dtype, integers)):
        if np.can_cast(given, out, "same_kind"):
            dtypes = ("a", np.dtype(given)), ("b", np.dtype(given)), ("out", out)
            assert product_types(routine, dtypes, sums_follow_out=routine == "gemm").result.is_integral


def test_a_factor_raises_the_kind_but_not_the_width(xp):
    a = xp.array(np.ones((9, 9), "float32"))
    assert bg.gemm(a, a, alpha=np.float64(0.5)).dtype == "float32"
    np.testing.assert_array_equal(xp.host(bg.gemm(a, a, alpha=1j)), np.full((9, 9), 9j, "complex64"), strict=True)


def test_infinities_and_nans_stay_in_their_own_elements(xp):
    a, b = np.ones((2, 7, 5), "float32"), np.ones((2, 5, 11), "float32")
    a[0, 6, 4], b[1, 0, 10] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(xp.host(bg.matmul(xp.array(a), xp.array(b))), np.einsum("bik,bkj->bij", a, b))


def test_a_real_beta_does_not_spread_an_infinite_part(xp):
    a, c = xp.array(np.ones((9, 9), "complex64")), xp.array(np.full((9, 9), complex(np.inf, 1), "complex64"))
    assert (xp.host(bg.gemm(a, a, c, beta=1)) == complex(np.inf, 1)).all()


def test_subnormal_numbers_are_not_flushed(host):
    a = np.full((9, 9), 2.0**-70, "float32")
    assert (bg.matmul(a, a) == np.float32(9 * 2.0**-140)).all()


@pytest.fixture(params=["cpu", "cuda"])
def with_bfloat16(request):
    """dpnp has no bfloat16, so on the CPU device it comes in NumPy arrays."""
    return request.getfixturevalue("host") if request.param == "cpu" else Cupy(request.getfixturevalue("cupy"))


# test_wide_tile.py has float16 on that kernel.
@pytest.mark.parametrize(
    ("kernel", "dtype"), list(itertools.product(("auto", "wide_tile"), ("bfloat16", "float16")))[: 3 + IS_LARGE]
)
def test_16_bit_types_are_summed_in_float32(with_bfloat16, kernel, dtype):
    library, random = with_bfloat16, np.random.default_rng(0)
    options = None if kernel == "auto" else bg.Options(kernel=kernel)
    for size, ops in ((3, 3, 3), "NN"), ((20, 35, 300), "TN"), ((17, 9, 40), "NT"):
        check_gemm(library, dtype, size, ops, 0.7, 1.3, batch=9, options=options)
    a, b = draw(random, (2, 20, 70), dtype), draw(random, (2, 70, 30), dtype)
    wide = library.host(bg.gemm(library.array(a), library.array(b), out_dtype="float32", options=options))
    assert wide.dtype == "float32"
    assert_product(wide, a, b)


def test_bfloat16_rounds_as_ml_dtypes_does(with_bfloat16):
    ties = [1 + 2.0**-8, 1 + 3 * 2.0**-8, 3.4e38, np.inf, -np.inf, np.nan, 1e-39]
    values = np.array([*ties, *np.random.default_rng(0).normal(size=200)], "float32").reshape(-1, 1)
    values.view("uint32")[5] = 0x7FFFFFFF  # a NaN that would carry into the sign
    arrays = with_bfloat16.array(values), with_bfloat16.array(np.ones((1, 1), "float32"))
    result = with_bfloat16.host(bg.gemm(*arrays, out_dtype="bfloat16"))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result.astype("float32"), values.astype("bfloat16").astype("float32"))


@pytest.mark.parametrize(
    ("other", "alpha", "result"),
    [("bfloat16", 0.5, "bfloat16"), ("int8", 1, "bfloat16"), ("float16", 1, "float32"), ("float64", 1, "float64")],
)
def test_bfloat16_promotes_like_float16(host, other, alpha, result):
    assert bg.gemm(np.ones((0, 2), "bfloat16"), np.ones((2, 2), other), alpha=alpha).dtype == result
