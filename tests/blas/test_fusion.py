"""Epilogues, filters, factors in memory, zero points and sums over the batch."""

import math
from math import exp

import numpy as np
import pytest

import batchgemm as bg
from tests.reference import assert_product, draw, planned
from tests.sampling import every

RANDOM = np.random.default_rng(0)


def whole_numbers(*shape, dtype="float32"):
    """Their products and sums are exact."""
    real, imag = RANDOM.integers(-4, 5, (2, *shape))
    return np.asarray(real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def by_math(function, x):
    return np.vectorize(function, otypes=[float])(np.asarray(x, float))


def test_everything_at_once(xp, options):
    a, b, c = whole_numbers(2, 5, 13, 21), whole_numbers(5, 21, 19), whole_numbers(2, 5, 13, 19)
    alpha, beta = whole_numbers(2, 5), whole_numbers(5)
    alpha[0, 0] = beta[1] = 0
    product = alpha[..., None, None] * (np.maximum(a, 0) @ b) + beta[:, None, None] * c
    a[0, 0], c[:, 1] = np.nan, np.inf  # their factors are zero
    for shape, order, split in ((19,), "C", 1), ((13, 1), "F", 1), ((2, 1, 13, 19), "C", 1), ((5, 1, 1), "C", 2):
        bias, out = whole_numbers(*shape), xp.array(np.zeros((2, 5, 19, 13), "float32")).transpose(0, 1, 3, 2)
        result = bg.gemm(
            xp.array(a), xp.array(b), xp.array(c), alpha=xp.array(alpha), beta=xp.array(beta), filter_a="relu",
            epilogue=bg.Epilogue(xp.array(bias), "relu"), out=out if order == "F" else None,
            options=options(split_k=(split, 1)),
        )  # fmt: skip
        expected = np.maximum(product + bias, 0)
        np.testing.assert_array_equal(xp.host(result), expected, strict=True)


@pytest.mark.parametrize("size", [(32, 32, 32), (3, 3, 3), (9, 1, 40)])
def test_bias_and_gelu_on_a_shapes_own_kernel(xp, size):
    (m, n, k), gelu = size, lambda x: x * math.erfc(-x / math.sqrt(2)) / 2
    a, b, bias = whole_numbers(70, m, k) / 8, whole_numbers(70, k, n) / 2, whole_numbers(m, n)
    result = planned(xp.array(a), xp.array(b), epilogue=bg.Epilogue(xp.array(bias), "gelu"))
    x = a @ b + bias
    # Rounding x / sqrt(2) costs a relative x ** 2 on the left, where the function is as steep as that.
    assert (abs(xp.host(result) - by_math(gelu, x)) <= (8 + x * x) * 2**-23 * abs(by_math(gelu, x)) + 1e-37).all()


def test_a_plan_reads_its_own_arrays_anew_and_complex_factors(xp):
    a, alpha = whole_numbers(3, 6, 6, dtype="complex64"), xp.array(np.array([1j, 0, 2], "complex64"))
    product = bg.plan(xp.array(a), xp.array(a), alpha=alpha, epilogue=bg.Epilogue(2, lambda x: x * x - 1j))
    alpha *= 2
    expected = (np.array([2j, 0, 4])[:, None, None] * (a @ a) + 2) ** 2 - 1j
    np.testing.assert_array_equal(xp.host(product(xp.array(a), xp.array(a))), expected.astype("complex64"), strict=True)


def helper(x):
    return 1 / (1 + exp(-x))


def piecewise(x):
    if x < -2 or x == 3:
        return abs(x) ** 0.5
    for _ in range(2):
        x = x * helper(x) if x > 0 else np.maximum(x, -1) ** 2
    return min(x, 5) + np.where((x > 1) & (x != 2), math.floor(x), x > 0.5)


def test_a_function_with_branches_loops_and_helpers(xp):
    x = np.linspace(-8, 8, 129)
    result = bg.gemm(
        xp.array(x[None, None]).transpose(2, 1, 0),
        xp.array(np.ones((1, 1))),
        epilogue=bg.Epilogue(activation=piecewise),
    )
    np.testing.assert_allclose(xp.host(result).ravel(), by_math(piecewise, x), rtol=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_elementary_functions_to_a_few_units_in_the_last_place(xp, dtype):

    functions, own = (math.exp, math.expm1, math.tanh, math.erf, math.erfc), np.finfo(dtype)
    sizes = np.concatenate([np.geomspace(own.smallest_subnormal, own.max / 2, 2000), np.linspace(0, 30, 2000)]).astype(
        dtype
    )
    x = np.concatenate([sizes, -sizes, np.array([np.inf, -np.inf, np.nan], dtype)])
    quick = bg.Options(tile=bg.WideTile(8, 8, 8, 2, 1))  # to compile
    with np.errstate(all="ignore"):
        # tests/fusion has all but erfc in both types.
        for name in "erfc", *every(3, ("exp", "expm1", "tanh", "erf", "log", "log1p")[:: 1 if own.bits == 32 else -1]):
            function = getattr(math, name)
            exact = by_math(function, x) if function in functions[3:] else getattr(np, name)(x.astype(np.longdouble))
            result = xp.host(
                bg.gemm(
                    xp.array(np.ones((1, 1), dtype)),
                    xp.array(x[None]),
                    epilogue=bg.Epilogue(None, function),
                    options=quick,
                )
            )
            np.testing.assert_allclose(
                result[0], exact.astype(dtype), rtol=5 * own.eps, atol=2 * own.smallest_subnormal, err_msg=name
            )


def test_zero_points_and_an_offset(xp, options):
    a, b = draw(RANDOM, (3, 9, 70), "int8"), draw(RANDOM, (70, 20), "int8")
    offset, per_row, per_col = (draw(RANDOM, shape, "int8").astype("int32") for shape in ((9, 1), (3, 9, 1), (20,)))
    epilogue, arguments = bg.Epilogue(xp.array(offset)), {"out_dtype": "int32", "options": options()}
    result = bg.gemm(
        xp.array(a), xp.array(b), zero_points=(xp.array(per_row), xp.array(per_col)), epilogue=epilogue, **arguments
    )
    np.testing.assert_array_equal(xp.host(result), (a - per_row) @ (b - per_col) + offset, strict=True)


def test_zero_points_on_the_host_with_a_sum_over_a_broadcast_axis(xp):
    a, b = draw(RANDOM, (70, 9), "uint8"), draw(RANDOM, (4, 2, 70, 5), "int8")
    result = bg.gemm(xp.array(a), xp.array(b), trans_a="T", zero_points=(128, -3), sum_over=0, out_dtype="int32")
    np.testing.assert_array_equal(xp.host(result), ((a.T.astype(int) - 128) @ (b.astype(int) + 3)).sum(0))


def test_a_sum_over_batch_axes(xp, options):
    a, b, c = whole_numbers(3, 4, 5, 6, 37), whole_numbers(4, 1, 37, 9), whole_numbers(6, 9)
    for axes, split in (0, None), (-3, None), ((0, 2), None), ((0, 1, 2), (7, 1)), ((), None):
        arguments = {"beta": 2, "sum_over": axes, "options": options(split_k=split)}
        result = bg.gemm(xp.array(a), xp.array(b), xp.array(c), **arguments)
        np.testing.assert_array_equal(xp.host(result), (a @ b).sum(axes) + 2 * c, strict=True)


def test_sums_of_few_long_terms_of_many_short_ones_and_of_none(xp):
    for count, k in (2, 5000), (3000, 3), (0, 3):
        a, b = draw(RANDOM, (count, 4, k), "float32"), draw(RANDOM, (count, k, 5), "float32")
        plain, special = (xp.host(call(xp.array(a), xp.array(b), sum_over=0)) for call in (bg.gemm, planned))
        assert_product(plain, a.transpose(1, 0, 2).reshape(4, count * k), b.reshape(count * k, 5))
        assert plain.tobytes() == special.tobytes()


def test_an_interleaved_result(xp):
    a = whole_numbers(2, 5, 3, 3)
    result = bg.gemm(xp.array(a), xp.array(a), epilogue=bg.Epilogue(interleave=True))
    assert result.strides == (20, 4, 120, 40)
    np.testing.assert_array_equal(xp.host(result), a @ a)


def test_a_bias_may_be_part_of_out_and_sets_the_type(host):
    a, out = whole_numbers(4, 20, 20), whole_numbers(4, 20, 20)
    expected = a @ a + out[0, 0]
    np.testing.assert_array_equal(bg.gemm(a, a, out=out, epilogue=bg.Epilogue(out[0, 0])), expected)
    empty = a[:0]
    for epilogue, dtype in (
        (bg.Epilogue(0.5), "float32"),
        (bg.Epilogue(np.ones(20)), "float64"),
        (bg.Epilogue(1j), "complex64"),
    ):
        assert bg.gemm(empty, empty, epilogue=epilogue).dtype == dtype
    for activation, dtype in ("relu", "int8"), ("gelu", "float64"):
        assert (
            bg.gemm(empty.astype("int8"), empty.astype("int8"), epilogue=bg.Epilogue(activation=activation)).dtype
            == dtype
        )


def endless(x):
    while x > 1:
        x = x / 2
    return x


@pytest.mark.parametrize(
    ("activation", "message"),
    [
        (np.sort, "np.sort"),
        (math.gamma, "needs the values"),
        (endless, "a loop"),
        (lambda x: None, "not a number"),
        (lambda x: abs(x * 1j), "complex parts"),
    ],
)
def test_a_function_that_cannot_be_compiled(activation, message):
    with pytest.raises(TypeError, match=f"activation cannot be compiled: .*{message}.*It may use"):
        bg.Epilogue(activation=activation)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"epilogue": "relu"}, TypeError, "must be a batchgemm.Epilogue"),
        ({"epilogue": bg.Epilogue(np.ones(5, "f4"))}, ValueError, r"bias has shape \(5,\)"),
        ({"epilogue": bg.Epilogue(interleave=True)}, ValueError, "but out was given"),
        ({"epilogue": bg.Epilogue(1j)}, TypeError, "the epilogue is complex, but out is float32"),
        ({"alpha": np.ones(3)}, ValueError, r"and of alpha, \(3,\), do not broadcast"),
        ({"beta": np.ones(2)}, ValueError, "there is no c"),
        ({"filter_a": "gelu"}, ValueError, "filter_a must be"),
        ({"zero_points": 3}, TypeError, "must be a pair"),
        ({"zero_points": (0.5, 0)}, TypeError, "must be integers"),
        ({"zero_points": (np.ones(4, int), 0)}, ValueError, r"one for each row needs \(m, 1\)"),
        ({"zero_points": (1, 0)}, TypeError, "need exact sums"),
        ({"sum_over": -1}, ValueError, "must name distinct batch axes"),
        ({"sum_over": (0, -3)}, ValueError, "distinct"),
        ({"sum_over": "all"}, TypeError, "sum_over must be an axis"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(host, arguments, error, message):
    a, out = np.ones((2, 4, 4), "float32"), np.zeros((2, 4, 4), "float32")
    with pytest.raises(error, match=message):
        bg.gemm(a, a, out=out, **arguments)
    assert not out.any()


def test_complex_numbers_have_no_order(host):
    a = np.ones((2, 2), "complex64")
    for arguments in {"epilogue": bg.Epilogue(activation="relu")}, {"filter_a": "relu"}:
        with pytest.raises(TypeError, match="complex"):
            bg.gemm(a, a, **arguments)


def test_a_plan_takes_zero_points(host):
    a = np.arange(-18, 18, dtype="int8").reshape(4, 9)
    product = bg.plan(a, a, trans_b="T", zero_points=(3, 0), out_dtype="int32")
    assert np.array_equal(product(a, a), (a.astype(int) - 3) @ a.T)
