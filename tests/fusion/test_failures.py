"""Members that fail, and code that cannot be traced."""

import inspect

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from tests.fusion.checks import definite, normal


def two_routines(a, b):
    factor = linalg.cholesky(a, lower=True)
    return linalg.solve(b, factor), factor + 1


LINE = inspect.getsourcelines(two_routines)[1]
A, B = definite(2, 9, 3, 3), definite(2, 9, 3, 3) + 1


def spoiled(array, *changes):
    array = array.copy()
    for index, value in changes:
        array[index] = value
    return array


@pytest.mark.parametrize("mode", ["on the chip", "call by call"])
def test_the_first_routine_that_fails_raises_with_its_line(xp, request, mode):
    if mode == "call by call":
        request.getfixturevalue("call_by_call")

    def run(a, b):
        return bg.fuse(two_routines)(xp.array(a), xp.array(b))

    singular, indefinite = spoiled(B, ((0, 2), 0)), spoiled(A, ((1, 4, 1, 1), -1), ((1, 7, 2, 2), -1))
    message = (
        rf"two_routines: cholesky at test_failures.py:{LINE + 1}: 2 of 18 .* first is a\[1, 4\], at leading minor 2"
    )
    with pytest.raises(linalg.LinAlgError, match=message):
        run(indefinite, singular)
    with pytest.raises(linalg.LinAlgError, match=rf"solve at test_failures.py:{LINE + 2}: 1 of 18 .* is singular"):
        run(A, singular)
    with pytest.raises(ValueError, match=r"solve at .*not finite; the first is a\[1, 8\]"):
        run(A, spoiled(B, ((1, 8, 0, 0), np.inf)))
    with pytest.warns(linalg.LinAlgWarning, match=r"solve at .* ill-conditioned; the first is a\[0, 5\]"):
        x, _ = run(A, spoiled(B, ((0, 5), np.diag([1, 1, 1e-20]))))
    assert np.isfinite(xp.host(x)).all()


def test_return_info_gives_codes_and_makes_failed_members_nan(xp):
    a, b = spoiled(A, ((0, 1, 2, 2), -1)), spoiled(B, ((0, 2), 0), ((0, 3, 0, 0), np.nan), ((0, 1), 0))
    results, info = bg.fuse(two_routines)(xp.array(a), xp.array(b), return_info=True)
    expected = np.zeros((2, 9), "int32")
    expected[0, 1:4] = 3, 100_001, -100_001
    np.testing.assert_array_equal(xp.host(info), expected, strict=True)
    for found, clean in zip(map(xp.host, results), two_routines(A, B), strict=True):
        assert np.isnan(found[expected != 0]).all()
        np.testing.assert_allclose(found[expected == 0], clean[expected == 0], 0, 1e-12)
    _, none = bg.fuse(lambda a: -a)(xp.array(a), return_info=True)
    np.testing.assert_array_equal(xp.host(none), 0 * expected, strict=True)


def test_what_does_not_raise_in_plain_code_does_not_when_fused():
    def function(a, b):
        factor, info = linalg.cholesky(a, return_info=True)
        return factor, info, np.linalg.solve(b, a), linalg.det(0 * a)

    a, b = spoiled(A, ((0, 1, 2, 2), -1)), spoiled(B, ((0, 3), np.nan), ((0, 5), np.diag([1, 1, 1e-20])))
    for found, expected in zip(bg.fuse(function)(a, b), function(a, b), strict=True):
        np.testing.assert_allclose(found, expected, 1e-10, strict=True)


def branches(a):
    return a if a.sum((-2, -1)) > 0 else -a


def changes_its_argument(a):
    a += 1
    return a


def fills_a_constant(a):
    result = np.zeros((3, 3))
    result[0] = a[..., 0, :]
    return result


def reads_a_changed_base(a):
    b = a + 1
    flat = b.reshape(-1, 9)
    b *= 2
    return flat


@pytest.mark.parametrize(
    ("function", "way_round"),
    [
        (branches, "branches on the values.*np.where"),
        (changes_its_argument, "writes to an argument.*x = x \\+ y"),
        (fills_a_constant, "np.zeros_like"),
        (lambda a: a.T, r"\.T does and \.mT does not"),
        (lambda a: a - a.sum(), "reduces.* a batch axis"),
        (lambda a: a[0], "indexes a batch axis"),
        (lambda a: a.reshape(-1, 3), "reshapes the batch axes"),
        (lambda a: a * np.linalg.det(a), "lines up a batch axis"),
        (lambda a: a[a > 0], "indexes with an array's values"),
        (lambda a: np.sort(a), "np.sort, which has no rule"),
        (lambda a: a * float(a[..., 0, 0]), "needs the values of an array"),
        (lambda a: np.exp(a, where=a > 0), "passes 'where' to np.exp"),
        (lambda a: a.nonzero(), "no attribute 'nonzero'"),
        (lambda a: linalg.norm(a), "batch axis"),
        (lambda a: np.einsum("bij,bij->ij", a, a), "sums over a batch axis"),
        (lambda a: bg.gemm(a, a, sum_over=0), "sum_over"),
    ],
)
def test_what_cannot_be_traced_names_the_line_and_the_way_round(function, way_round):
    with pytest.raises(TypeError, match=rf"cannot be traced at test_failures.py:\d+ \(.+\): .*{way_round}"):
        bg.fuse(function)(normal(3, 3, 3))


def test_a_stack_of_vectors_without_its_last_axis_is_refused():
    with pytest.raises(TypeError, match=r"Pass a stack of vectors as \(\.\.\., n, 1\)"):
        bg.fuse(lambda a, x: a @ x[..., None])(normal(3, 3, 3), normal(3, 3))


def test_memory_that_numpy_may_or_may_not_share_is_refused():
    with pytest.raises(TypeError, match=r"may share memory.*Copy it first"):
        bg.fuse(reads_a_changed_base)(normal(3, 3, 3))


def test_bad_arguments_are_named():
    product = bg.fuse(lambda left, right: left @ right)
    with pytest.raises(ValueError, match="inner sizes 3 and 2 differ"):
        product(normal(4, 3, 3), normal(4, 2, 3))
    with pytest.raises(ValueError, match="broadcast"):
        product(normal(4, 3, 3), normal(5, 3, 3))
    with pytest.raises(TypeError, match="right is a masked array"):
        product(normal(4, 3, 3), np.ma.masked_less(normal(4, 3, 3), 0))
    with pytest.raises(TypeError, match="right has type <U1"):
        product(normal(4, 3, 3), np.full((3, 3), "a"))
    with pytest.raises(ValueError, match=r"out has shape \(4, 3, 2\)"):
        product(normal(4, 3, 3), normal(4, 3, 3), out=np.zeros((4, 3, 2)))
    with pytest.raises(TypeError, match="out must be like the result"):
        product(normal(4, 3, 3), normal(4, 3, 3), out=(np.zeros((4, 3, 3)),) * 2)
    with pytest.raises(TypeError, match="takes a function"):
        bg.fuse(3)
