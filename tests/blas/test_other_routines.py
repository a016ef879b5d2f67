"""gemv and the level-3 routines, by the reference BLAS method: what must not be read is NaN."""

import inspect
import itertools

import numpy as np
import pytest
import scipy.linalg.blas

import batchgemm as bg
from batchgemm.linalg import blas
from batchgemm.planning.lapack import chunk, methods
from tests.linalg.matrices import adjoint, assert_small, norm, on, triangle, wide
from tests.reference import TYPES, Padded, apply, assert_product, draw, factors

SIZES = (1, 1), (2, 5), (9, 3), (21, 37), (5, 0), (0, 3)
BOTH = False, True
WIDEST = ["float32", "complex128"]


def operands(dtype, *shapes):
    random = np.random.default_rng(0)
    return [draw(random, (3, *shape), dtype) for shape in shapes]


def real_diagonal(a):
    return np.where(np.eye(a.shape[-1], dtype=bool), a.real, a)


@pytest.mark.parametrize("dtype", WIDEST)
def test_gemv(xp, dtype):
    for (m, n), op in itertools.product(SIZES, "NTC"):
        (a, x, y), (alpha, beta) = (
            operands(dtype, (m, n) if op == "N" else (n, m), (n,), (m,)),
            np.array(factors(dtype))[:, 2].tolist(),
        )
        result = on(xp, bg.gemv, a, x, y, alpha=alpha, beta=beta, trans_a=op)
        assert_product(result[..., None], a, x[..., None], y[..., None], alpha, beta, op + "N")
        assert_product(on(xp, bg.gemv, a, x[0], trans_a=op)[..., None], a, x[0, :, None], ops=op + "N")


@pytest.mark.parametrize("dtype", WIDEST)
@pytest.mark.parametrize("routine", [bg.symm, bg.hemm])
def test_symm_and_hemm(xp, dtype, routine):
    alpha, beta = (each[2] for each in factors(dtype))
    for (m, n), side, lower in itertools.product(SIZES, "LR", BOTH):
        a, b, c = operands(dtype, (m, m) if side == "L" else (n, n), (m, n), (m, n))
        rest = triangle(a, lower, unit=True)
        whole = (
            real_diagonal(triangle(a, lower)) + adjoint(rest) if routine is bg.hemm else triangle(a, lower) + rest.mT
        )
        result = on(xp, routine, triangle(a, lower, np.nan), b, c, alpha=alpha, beta=beta, side=side, lower=lower)
        assert_product(result, *((whole, b) if side == "L" else (b, whole)), c, alpha, beta)


def check_update(xp, dtype, name, n, k, lower, op, order="C"):
    is_hermitian, (alpha, beta) = name.startswith("her"), (each[2] for each in factors(dtype))
    alpha, beta = alpha.real if name == "herk" else alpha, beta.real if is_hermitian else beta
    *given, c = operands(dtype, *[(n, k) if op == "N" else (k, n)] * (1 + ("2" in name)), (n, n))
    left = np.concatenate([apply(op, each) for each in given], -1)
    right = np.concatenate([apply("C" if is_hermitian else "T", apply(op, each)) for each in given[::-1]], -2)
    left = wide(left) * np.repeat([alpha, np.conj(alpha) if is_hermitian else alpha][: len(given)], k)
    meant, inside = real_diagonal(c) if is_hermitian else c, triangle(np.ones((n, n), bool), lower)

    def check(result, beta):
        expected = (left @ right + beta * meant).astype(dtype)
        assert_product(np.where(inside, result, expected), left, right, meant, 1, beta)
        assert not (is_hermitian and np.diagonal(result, 0, 1, 2).imag.any())

    routine, arguments = getattr(bg, name), {"alpha": alpha, "trans": op, "lower": lower}
    target = Padded(xp, triangle(meant, lower, np.nan), order, 1)
    routine(*map(xp.array, given), target.array, beta=beta, out=target.array, **arguments)
    check(result := target.result(), beta)
    assert np.isnan(result[:, ~inside]).all()
    target = Padded(xp, np.full_like(c, 7), order, 0)
    routine(*map(xp.array, given), out=target.array, **arguments)
    check(result := target.result(), 0)
    assert (result[:, ~inside] == 7).all()
    check(result := on(xp, routine, *given, triangle(meant, lower, np.nan), beta=beta, **arguments), beta)
    assert not result[:, ~inside].any()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("syrk", "float32"), ("syr2k", "float32"), *((name, "complex128") for name in ("syrk", "herk", "syr2k", "her2k"))],
)
def test_rank_updates(xp, dtype, name):
    for (n, k), lower, op in itertools.product(SIZES, BOTH, "NC" if name.startswith("her") else "NT"):
        check_update(xp, dtype, name, n, k, lower, op, "CF"[n % 2])


@pytest.mark.parametrize(
    "chosen",
    [{"kernel": "wide_tile"}, {"emulate": "sm_90"}, {"dispatch": "split_k"}],
    ids=lambda chosen: "".join(chosen.values()),
)
def test_a_triangle_on_each_kernel(xp, chosen, monkeypatch):
    step, options = chunk.GemmStep, bg.Options(**chosen)
    monkeypatch.setattr(chunk, "GemmStep", lambda product, *rest: step(product._replace(options=options), *rest))
    for lower in BOTH:
        check_update(xp, "complex128", "herk", 70, 40, lower, "N")


@pytest.mark.parametrize("dtype", WIDEST)
@pytest.mark.parametrize("routine", [bg.trmm, bg.trsm])
def test_trmm_and_trsm(xp, dtype, routine, monkeypatch):
    monkeypatch.setattr(methods, "largest_side", lambda *_: 0)
    alpha = factors(dtype)[0][2]
    for (m, n), side, lower, op, unit in itertools.product(SIZES, "LR", BOTH, "NTC", BOTH):
        order = m if side == "L" else n
        (a, b), eye = operands(dtype, (order, order), (m, n)), np.eye(order, dtype=dtype)
        a = triangle(a, lower, unit=True) / 4 + (eye if unit else eye * (a + 2))
        target, given, whole = Padded(xp, b, "C", 1), xp.array(triangle(a, lower, np.nan, unit)), apply(op, a)
        arguments = {"side": side, "lower": lower, "trans_a": op, "unit_diagonal": unit}
        routine(given, target.array, alpha=alpha, out=target.array, **arguments)
        x = target.result()
        if routine is bg.trmm:
            assert_product(x, *((whole, b) if side == "L" else (b, whole)), alpha=alpha)
        else:
            product = wide(whole) @ x if side == "L" else wide(x) @ whole
            assert_small(product - alpha * wide(b), norm(whole) * norm(x), order, dtype)


def test_an_alpha_of_zero_reads_no_operand(xp):
    nans, c = np.full((2, 3, 3), np.nan, "float32"), np.ones((2, 3, 3), "float32")
    for routine in bg.trmm, bg.trsm, bg.symm, bg.syr2k:
        assert not on(xp, routine, nans, nans, alpha=0).any()
    assert (on(xp, bg.syrk, nans, c, alpha=0, beta=2) == 2 * np.triu(c)).all()


SCIPY_ARGUMENTS = {
    "gemm": {"trans_a": 2, "trans_b": 1},
    "gemv": {"trans": 1, "offx": 1, "incx": -2, "offy": 2, "incy": 2},
    **{name: {"side": 1, "lower": 1} for name in ("symm", "hemm")},
    **{name: {"trans": 1 + name.startswith("her"), "lower": 1} for name in ("syrk", "syr2k", "herk", "her2k")},
    **{name: {"side": 1, "lower": 1, "trans_a": 2, "diag": 1} for name in ("trmm", "trsm")},
}


@pytest.mark.parametrize("name", [name for name in blas.__all__[1:] if name[0] in "sz"])
def test_a_routine_with_scipys_signature(xp, name):
    ours, theirs, base = getattr(blas, name), getattr(scipy.linalg.blas, name), name[1:]
    *names, ours_alone = inspect.signature(ours).parameters
    assert ours_alone == "device"
    assert ",".join(names) in theirs.__doc__.replace("[", "")
    shapes = {"a": (4, 4), "b": (4, 4), "x": (9,), "c": (4, 4), "y": (9,)}
    arrays = dict(zip(shapes, operands("D" if name[0] == "z" else "d", *shapes.values()), strict=True))
    arrays["a"] += 3 * np.eye(4)
    for rest, wanted in ({}, "abx"), ({**SCIPY_ARGUMENTS[base], **({"beta": 2} if "beta" in names else {})}, "abxcy"):
        own = {key: arrays[key] for key in wanted if key in names}
        given = {key: xp.array(value) for key, value in own.items()}
        result = xp.host(ours(0.5, **given, **rest))
        expected = np.array([theirs(0.5, **{key: value[i] for key, value in own.items()}, **rest) for i in range(3)])
        assert result.dtype == expected.dtype
        np.testing.assert_allclose(result, expected, 0, 200 * np.finfo(result.dtype).eps)
        assert all((xp.host(given[key]) == own[key]).all() for key in own)


def test_scipys_overwrite_flags(xp):
    a, c = (xp.array(np.ones((2, 2), "float32")) for _ in range(2))
    assert blas.sgemm(1, a, a, 1, c, overwrite_c=1) is blas.strmm(1, a, c, overwrite_b=1) is c
    assert xp.host(c).tolist() == [[6, 6], [3, 3]]


@pytest.mark.parametrize("types", [(), *zip(TYPES), ("int8",), ("int64",), ("float64", "complex64")], ids=str)
def test_get_blas_funcs(host, types):
    arrays = [np.ones((2, 2), dtype) for dtype in types]
    ours, theirs = (module.get_blas_funcs(["gemm", "trsm"], arrays) for module in (blas, scipy.linalg.blas))
    assert [(each.typecode, each.dtype) for each in ours] == [(each.typecode, each.dtype) for each in theirs]


ONES, COMPLEX = np.ones((2, 3, 3)), np.ones((2, 3, 3), "complex128")


@pytest.mark.parametrize(
    ("routine", "arrays", "arguments", "message"),
    [
        (bg.gemv, [ONES, np.ones(2)], {}, "3 columns, but the vectors of x have 2"),
        (bg.symm, [ONES, np.ones((2, 3))], {}, 'does not fit on its left. Did you mean side="R"'),
        (bg.trsm, [ONES, ONES], {"side": "left"}, "side"),
        (bg.trmm, [np.ones((3, 2)), ONES], {}, "must be square"),
        (bg.herk, [COMPLEX], {"alpha": 1j}, "alpha must be real"),
        (bg.herk, [COMPLEX], {"trans": "T"}, 'trans must be "N" or "C"'),
        (bg.syr2k, [ONES, ONES[..., :2]], {}, "must match"),
        (bg.syrk, [ONES, np.ones((2, 2))], {"beta": 1}, "c has shape"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(host, routine, arrays, arguments, message):
    out = np.full((2, 3, 3), 7, arrays[0].dtype)
    with pytest.raises(ValueError, match=message):
        routine(*arrays, out=out, **arguments)
    assert (out == 7).all()


def test_typed_routines_take_vectors_and_leading_blocks_as_scipys_do(host):
    a, x = np.arange(9.0).reshape(3, 3), np.array([1.0, -2, 4])
    for name, arguments in (
        ("dgemm", (2, a, x)),
        ("dgemm", (2, a, x, 3, x)),
        ("dsyrk", (2, x)),
        ("dtrmm", (2, a, a[:2])),
    ):
        found, expected = (getattr(module, name)(*arguments) for module in (blas, scipy.linalg.blas))
        np.testing.assert_array_equal(found, expected, strict=True)
