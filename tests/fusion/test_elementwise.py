"""NumPy's ufuncs in a fused function: their values, their special cases and their types."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import batchgemm as bg
from tests.fusion.checks import assert_fuses, normal

SPECIAL = [0.0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 8, 10, 1e-30, 1e30, -1e30, 87, -95, np.inf, -np.inf, np.nan]
UNARY = [
    *(np.exp, np.expm1, np.exp2, np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.sin, np.cos, np.tan),
    *(np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh, np.sign),
    *(np.floor, np.ceil, np.trunc, np.rint, np.reciprocal, np.deg2rad, scipy.special.erf, scipy.special.expit),
]
BINARY = [
    *(np.power, np.arctan2, np.hypot, np.copysign, np.fmod, np.remainder, np.floor_divide, np.logaddexp),
    *(np.maximum, np.minimum, np.fmax, np.fmin, np.heaviside),
]
COMPLEX = [np.sqrt, np.exp, np.log, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.abs, np.sign, np.angle]


def assert_each_close(names, found, expected, roundings):
    """Each element is near the value from a wider type, relative to its own size."""
    for name, own, exact in zip(names, found, expected, strict=True):
        limits = np.finfo(own.dtype)
        with np.errstate(all="ignore"):
            rounded = exact.astype(own.dtype)
        np.testing.assert_allclose(own, rounded, roundings * limits.eps, 4 * limits.smallest_subnormal, err_msg=name)


def samples(dtype):
    return np.concatenate([SPECIAL, normal(100), 30 * normal(40), 1e-3 * normal(40)]).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_real_functions(xp, dtype):
    x = samples(dtype)[:, None, None]
    found = bg.fuse(lambda x: [function(x) for function in UNARY])(xp.array(x))
    with np.errstate(all="ignore"):
        expected = [function(x.astype(np.longdouble if function.__name__ in vars(np) else float)) for function in UNARY]
    assert_each_close([function.__name__ for function in UNARY], map(xp.host, found), expected, roundings=8)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_of_two_reals(xp, dtype):
    x, y = (each.reshape(-1, 1, 1) for each in np.meshgrid(samples(dtype)[:60], samples(dtype)[:60]))
    found = bg.fuse(lambda x, y: [function(x, y) for function in BINARY])(xp.array(x), xp.array(y))
    with np.errstate(all="ignore"):
        expected = [function(x.astype(np.longdouble), y) for function in BINARY]
    found = list(map(xp.host, found))
    # A power's error grows with its exponent, and log(exp(x) + exp(y)) may cancel.
    are_finite = np.isfinite(x) & np.isfinite(y)
    sizes = np.where(np.isfinite(y), 8 + abs(y), 8), np.where(are_finite, 8 * (abs(x) + abs(y) + 1), 8)
    for function, size, scale in (np.power, sizes[0], abs(expected[0])), (np.logaddexp, sizes[1], 1):
        own, exact = found[BINARY.index(function)], expected[BINARY.index(function)]
        with np.errstate(all="ignore"):
            is_near = np.isfinite(exact) & (abs(own - exact) <= np.minimum(size, 1e4) * np.finfo(dtype).eps * scale)
            own[is_near] = exact[is_near]
    assert_each_close([function.__name__ for function in BINARY], found, expected, roundings=4)


def test_complex_functions(xp):
    z = np.concatenate([[0.5, -4, 2j, -2j, 1e-20 + 1e-20j, -1 + 0j], normal(90, dtype="D")]).astype("F")[:, None, None]
    huge = np.complex64(1e30 + 2e30j)

    def functions(z):
        return [*(function(z) for function in COMPLEX), z / z[..., ::-1, :].conj(), z * huge / huge, z**3, z**z, 2 / z]

    found = map(xp.host, bg.fuse(functions)(xp.array(z)))
    assert_each_close(range(len(COMPLEX) + 5), found, functions(z.astype("D")), roundings=16)


@pytest.mark.parametrize("dtype", ["int32", "uint8"])
def test_integers_and_truths(xp, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, 0, 1, 2, 3, 7, 100, *([-1, -2, -7] if limits.min else [])], dtype)
    x, y = (each.reshape(-1, 1, 1) for each in np.meshgrid(values, values))

    def function(x, y, count):
        less, same = x < y, x == y
        arithmetic = x + y, x * y - count, x // y, x % y, abs(x), -x, x**3, x / 2, np.maximum(x, y), np.sign(x)
        truths = less + same, less * same, ~less ^ same, less.astype(dtype), np.logical_and(x, y), x < 1e3, x > -1000
        return *arithmetic, *truths, ~x & y | 5, (x * 0.25).astype(dtype), np.where(less, x, 2), less @ same

    assert_fuses(function, x, y, 3, xp=xp)


def test_integers_without_a_common_type_are_compared_exactly(xp):
    signed = np.array([-(2**63), -1, 0, 2**62, 2**62 + 1, 2**63 - 1]).reshape(-1, 1, 1)
    unsigned = np.array([[0, 2**62, 2**62 + 1, 2**63, 2**64 - 1]], "uint64")

    def function(x, y, large):
        pairs = (x, y), (y, x), (x, 2**63), (-(2**63) - 1, x), (y, 2**64), (y, -1), (x, large)
        return [relation(*pair) for relation in (np.less, np.equal, np.greater_equal) for pair in pairs]

    assert_fuses(function, signed, unsigned, 2**63, xp=xp)


def test_types_follow_numpys_promotion():
    def function(single, double, half, small, number, wide):
        weak = single * 2.5, single * number, single + 1j, half * number, small * 2, small * number, half @ half
        strong = single * double, single * wide, single + np.eye(2), small @ single, half + small, small.sum(-1)
        return *weak, *strong, (single * 1j).imag, np.mean(small, -1), np.where(small > 0, single, 1), np.sqrt(small)

    arrays = (normal(9, 2, 2, dtype=dtype) for dtype in "fde")
    assert_fuses(function, *arrays, np.arange(36, dtype="int8").reshape(9, 2, 2), 0.1, np.float64(0.1), roundings=4)


def test_bfloat16_rounds_after_each_step():
    x = normal(9, 2, 2).astype(ml_dtypes.bfloat16)
    found = bg.fuse(lambda x: (x * x + x) / x)(x)
    assert found.dtype == x.dtype
    np.testing.assert_array_equal(found.astype("f"), ((x * x + x) / x).astype("f"))
