"""`batchgemm.numpy.linalg` beside NumPy's own: the same calls must give the same shapes, types, values and errors."""

import doctest
import inspect
import warnings

import numpy as np
import pytest

import batchgemm as bg
from batchgemm.numpy import linalg
from tests.fusion.checks import assert_close, definite, normal
from tests.libraries import Numpy
from tests.linalg.test_like_scipy import leaves
from tests.sampling import IS_LARGE, every

FUNCTIONS = [name for name in linalg.__all__ if name != "LinAlgError"]
TYPES = ["float64", *(["float32", "complex64", "complex128"] if IS_LARGE else [])]
COUNT = 5


def operands(dtype="float64"):
    """Tall members, of which the second has rank 2, definite ones with junk above the diagonal, and cutoffs."""
    tall, square = normal(COUNT, 4, 3, dtype=dtype), definite(COUNT, 3, 3, dtype=dtype)
    tall[1, :, 2] = 0
    return tall, square + np.triu(np.ones((3, 3), dtype), 1) / 4, np.linspace(0.01, 0.9, COUNT)[:, None, None]


def rebuilt(la, left, values, right):
    """Signs and phases cancel in it."""
    return la.matmul(left[..., : values.shape[-1]] * values[..., None, :], right[..., : values.shape[-1], :])


def eigh_parts(la, a, *triangle):
    result = la.eigh(a, *triangle)
    vectors = result.eigenvectors
    return result.eigenvalues, rebuilt(la, vectors, result.eigenvalues, la.matrix_transpose(vectors).conj())


def eig_parts(la, a):
    """The order of the values does not show in them. Before version 2.5, NumPy's may be real."""
    result = la.eig(a)
    values, vectors = result.eigenvalues + 0j, result.eigenvectors + 0j
    return rebuilt(la, vectors, values, la.inv(vectors)), la.vector_norm(la.eigvals(a), axis=-1)


def svd_parts(la, a, **keywords):
    result = la.svd(a, **keywords)
    return result.S, la.matrix_norm(result.U), la.matrix_norm(result.Vh), rebuilt(la, *result)


# Each takes the module and the `operands`, and keeps members apart.
ON_STACKS = {
    "cholesky": lambda la, a, p, t: (la.cholesky(p), la.cholesky(p, upper=True)),
    "solve": lambda la, a, p, t: (la.solve(p, la.matrix_transpose(a)), la.solve(p, [1, 2, 3]), la.inv(p)),
    "det": lambda la, a, p, t: (la.det(p), la.slogdet(p).sign, la.slogdet(p).logabsdet),
    "qr": lambda la, a, p, t: (la.qr(a).Q, la.qr(a).R, la.qr(a, "complete"), la.qr(a, "r"), la.qr(a, "raw")),
    "eig": lambda la, a, p, t: eig_parts(la, p),
    "eigh": lambda la, a, p, t: (eigh_parts(la, p), eigh_parts(la, p, "u"), la.eigvalsh(p), la.eigvalsh(p, UPLO="U")),
    "svd": lambda la, a, p, t: (svd_parts(la, a), svd_parts(la, a, full_matrices=False), la.svdvals(a)),
    "hermitian": lambda la, a, p, t: (svd_parts(la, -p, hermitian=True), la.pinv(p, hermitian=True)),
    "pinv": lambda la, a, p, t: (la.pinv(a), la.pinv(a, 0.5), la.pinv(a, rtol=None), la.pinv(a, rtol=t[..., 0, 0])),
    "rank": lambda la, a, p, t: (la.matrix_rank(a), la.matrix_rank(a, 1.5), la.matrix_rank(a, rtol=t[..., 0, 0])),
    # NumPy 2.0 gives some condition numbers a complex type.
    "cond": lambda la, a, p, t: [la.cond(p, order).real for order in (None, -2, 1, -np.inf, "fro", "nuc")],
    "norm": lambda la, a, p, t: (la.norm(a, 1, -1), la.norm(a, 2, (2, 1), True), la.matrix_norm(a, ord="nuc")),
    "vector_norm": lambda la, a, p, t: [la.vector_norm(a, axis=(2, 1), ord=order) for order in (2, 0, 3, np.inf)],
    "powers": lambda la, a, p, t: [la.matrix_power(p, n) for n in (0, 1, 6, -2)],
    "vectors": lambda la, a, p, t: (la.vecdot(a, a[..., :1], axis=-2), la.cross(p, p[..., ::-1], axis=-2)),
    "diagonals": lambda la, a, p, t: (la.diagonal(a, offset=-1), la.trace(p), la.trace(a, offset=1, dtype="D")),
}
ON_LONE_ARRAYS = {
    "lstsq": lambda la, a, p, t: (la.lstsq(a[0], a[2]), la.lstsq(a[0], a[2, :, 0]), la.lstsq(a[0].T, p[0])),
    "lstsq of low rank": lambda la, a, p, t: (la.lstsq(a[1], a[2]), la.lstsq(a[0], a[2], rcond=0.7)),
    "tensors": lambda la, a, p, t: (
        la.tensorinv(p[0].reshape(3, 1, 3)),
        la.tensorsolve(p[0].reshape(1, 3, 3), p[1, 0], axes=(0,)),
        la.tensordot(a, a, axes=((0, 1), (0, 1))),
    ),
    "chains": lambda la, a, p, t: (
        la.multi_dot([a[0], p[0], p[1], a[1].T]),
        la.multi_dot([a[0, :, 0], a[0], p[0, 0]]),
        la.multi_dot([a, p]),
        la.outer(a[0, 0], a[0, :, 0]),
    ),
    "whole norms": lambda la, a, p, t: (la.norm(a), la.vector_norm(a, ord=1, keepdims=True), la.norm(a[0], -2)),
    "lists": lambda la, a, p, t: (la.vecdot(p, [1, 2, 3]), la.matrix_rank(a, [0.1, 1, 2, 3, 9])),
}
CALLS = ON_STACKS | ON_LONE_ARRAYS


def assert_like_numpy(found, call, arrays):
    """NumPy works in 64 bits for any type, and the members' condition numbers are below 100."""
    assert_close(found, leaves(call(np.linalg, *arrays)), roundings=400, dtype=arrays[0].dtype)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", CALLS)
def test_results_are_numpys_and_stay_on_the_device(xp, name, dtype):
    arrays = operands(dtype)
    found = leaves(CALLS[name](linalg, *map(xp.array, arrays)))
    assert isinstance(xp, Numpy) or {type(each) for each in found} == {xp.module.ndarray}
    assert_like_numpy([xp.host(each) for each in found], CALLS[name], arrays)


@pytest.mark.parametrize("name", ON_STACKS)
def test_dask_arrays_stay_lazy(name):
    import dask
    import dask.array as da

    arrays = operands()
    found = leaves(CALLS[name](linalg, *(da.from_array(array, chunks=(3, -1, -1)) for array in arrays)))
    assert all(isinstance(each, da.Array) for each in found)
    assert_like_numpy(dask.compute(*found, scheduler="synchronous"), CALLS[name], arrays)


@pytest.mark.parametrize("name", ON_STACKS if IS_LARGE else ["rank"])
def test_a_fused_function_takes_either_spelling(xp, name):
    arrays, call = operands(), ON_STACKS[name]
    for module in linalg, np.linalg:
        found = bg.fuse(lambda a, p, t, module=module: call(module, a, p, t))(*map(xp.array, arrays))
        assert_like_numpy([xp.host(each) for each in leaves(found)], call, arrays)


@pytest.mark.parametrize("name", ON_STACKS)
def test_every_function_traces_with_numpys_shapes_and_types(name):
    """Tracing compiles nothing."""
    arrays, seen = operands(), []

    def function(a, p, t):
        results = leaves(CALLS[name](np.linalg, a, p, t))
        seen.extend((tuple(map(int, each.shape)), each.dtype) for each in results)
        return results

    bg.fuse(function).described(arrays, {})
    assert seen == [(each.shape, each.dtype) for each in leaves(CALLS[name](np.linalg, *arrays))]


def test_it_has_numpys_names_and_signatures():
    assert sorted(linalg.__all__) == sorted(np.linalg.__all__)
    for name in FUNCTIONS:
        ours, theirs = (inspect.signature(getattr(module, name)).parameters.values() for module in (linalg, np.linalg))
        assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs], name


def test_it_takes_every_keyword_of_dpnps():
    dpnp = pytest.importorskip("dpnp")
    assert sorted(dpnp.linalg.__all__) == sorted(linalg.__all__)
    for name in FUNCTIONS:
        ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (linalg, dpnp.linalg))
        named = [(place, p.name) for place, p in enumerate(theirs.values()) if p.kind != p.POSITIONAL_ONLY]
        assert all(list(ours)[place] == keyword for place, keyword in named), name


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if ">>>" in getattr(linalg, name).__doc__])
def test_the_docstring_example(name):
    (test,) = doctest.DocTestFinder(recurse=False).find(getattr(linalg, name), globs=dict(vars(linalg)))
    assert doctest.DocTestRunner().run(test).failed == 0


def outcome(function, *arguments):
    """The results, or the error's class."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            return leaves(function(*arguments))
    except (ValueError, TypeError) as error:
        return type(error)


def assert_same_outcome(name, *arguments):
    found, expected = (outcome(getattr(module, name), *arguments) for module in (linalg, np.linalg))
    if isinstance(expected, type) or isinstance(found, type):
        assert found == expected, name
    else:
        assert_close(found, expected)


UNARY = "cholesky", "det", "slogdet", "inv", "eigvalsh", "svdvals", "qr", "pinv", "cond", "matrix_norm", "trace"


@pytest.mark.parametrize(
    "a",
    [
        *(np.ones(shape) for shape in ((3,), (), (0, 0), (0, 3, 3), (2, 0, 0))),
        *(np.diag([3, 2, 1]).astype(dtype) for dtype in ("int8", "bool", ">f8")),
        np.eye(3, 4),
    ],
    ids=lambda a: f"{a.dtype} {a.shape}",
)
def test_odd_shapes_and_types_end_as_in_numpy(a):
    for name in UNARY:
        assert_same_outcome(name, a)


@pytest.mark.parametrize("shape", [(3,), (3, 0), (3, 3), (2, 3), (4,), (), (2, 3, 1), (5, 3, 1), (4, 1, 3, 2)], ids=str)
def test_only_one_axis_makes_a_vector(shape):
    assert_same_outcome("solve", definite(2, 3, 3), np.ones(shape))
    assert_same_outcome("solve", np.ones((1, 1)), np.ones(shape))


def test_16_bit_floats_have_norms_and_no_factors():
    a = np.eye(2, dtype="float16")
    assert_same_outcome("inv", a)
    assert_same_outcome("norm", a)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: linalg.inv([np.eye(2), np.ones((2, 2))]), r"^Singular matrix\. linalg.inv: 1 of 2 .* a\[1\]"),
        (lambda: linalg.solve(np.ones((2, 2)), [np.nan, 1]), "^Singular matrix"),
        (lambda: linalg.cholesky(-np.eye(2)), "^Matrix is not positive definite"),
        (lambda: linalg.svd([np.eye(3), np.full((3, 3), np.nan)]), r"^SVD did not converge.*not finite.*a\[1\]"),
        (lambda: linalg.eigvals(np.diag([1, 1, np.nan])), "^Eigenvalues did not converge.*not finite"),
        (lambda: linalg.matrix_rank(np.diag([1, 1, np.inf])), "^SVD did not converge"),
        (lambda: linalg.norm(np.diag([1, 1, np.nan]), 2), "^SVD did not converge"),
        (lambda: linalg.lstsq(np.diag([1, 1, np.nan]), np.ones(3)), "^SVD did not converge in Linear Least Squares"),
        (lambda: linalg.lstsq(np.eye(3), np.ones(4)), "Incompatible dimensions"),
        (lambda: linalg.tensorsolve(np.ones((2, 3, 5)), np.ones((2, 3))), "must be equal"),
        (lambda: linalg.multi_dot([np.eye(2), np.ones(2), np.eye(2)]), r"arrays\[1\]"),
    ],
)
def test_a_failure_is_a_linalgerror_in_numpys_words(call, words):
    with pytest.raises(np.linalg.LinAlgError, match=words):
        call()


@pytest.mark.parametrize("name", ["cholesky", "inv", "det", "eigvalsh", "cond"])
def test_nan_raises_nothing_and_stays_in_its_member(xp, name):
    """The zeros beside it must not pass for a singular member."""
    a = np.array([np.diag([np.nan, 2, 3]), np.diag([1, 2, 4])])
    found = xp.host(getattr(linalg, name)(xp.array(a)))
    assert np.isnan(found[0]).any()
    assert_close(found[1], getattr(np.linalg, name)(a[1]))


def test_nan_in_a_right_hand_side_stays_in_its_column(xp):
    a, b = definite(3, 3), normal(3, 2)
    b[1, 0] = np.nan
    for x in linalg.solve(xp.array(a), xp.array(b)), linalg.lstsq(xp.array(a), xp.array(b))[0]:
        assert_close(xp.host(x), np.linalg.solve(a, b), roundings=400)


def test_the_other_triangle_may_hold_nan(xp):
    a = definite(2, 3, 3)
    marked = xp.array(np.where(np.tri(3), a, np.nan))
    found = linalg.cholesky(marked), linalg.eigvalsh(marked), linalg.svd(marked, compute_uv=False, hermitian=True)
    assert_close([*map(xp.host, found)], [np.linalg.cholesky(a), np.linalg.eigvalsh(a), np.linalg.svdvals(a)])


@pytest.mark.parametrize("order", every(2, [None, -2, 1, -1, "nuc", np.inf, "fro"]))
def test_a_singular_or_infinite_member_has_an_infinite_condition_number(order):
    a = np.array([np.zeros((3, 3)), np.diag([1, 2, np.inf]), np.diag([1, 2, np.nan]), np.eye(3)])
    assert_close(linalg.cond(a, order), np.array([np.inf, np.inf, np.nan, np.linalg.cond(a[3], order)]))


def test_real_eigenvalues_are_complex_numbers():
    assert [each.dtype for each in linalg.eig(np.eye(3, dtype="int8"))] == [np.complex128] * 2


def test_an_ill_conditioned_member_gets_no_warning():
    assert linalg.inv(np.diag([1, 1, 1e-30]))[2, 2] == pytest.approx(1e30)


def test_32_bits_take_no_rounding_error_for_rank():
    a = np.outer([1, 2, 3, 4], [3, 5, 7]).astype("float32")
    assert_close(linalg.pinv(a), np.linalg.pinv(a, 1e-6))
    assert linalg.lstsq(a, a[:, 0])[2] == 1


def test_a_stack_has_nan_for_the_residuals_that_numpy_leaves_out():
    a, b = operands()[0], normal(4)
    x, residuals, rank, _ = linalg.lstsq(a, b)
    assert (np.isnan(residuals[:, 0]).tolist(), rank.tolist()) == ([0, 1, 0, 0, 0], [3, 2, 3, 3, 3])
    assert_close([x[0], residuals[0]], np.linalg.lstsq(a[0], b)[:2], roundings=400)


def test_a_chain_is_multiplied_in_the_cheapest_order():
    """Any other order makes a matrix of 8 TB."""
    column = np.broadcast_to(1.0, (1 << 20, 1))
    assert linalg.multi_dot([column, column.T, column, column.T, column])[0, 0] == 2.0**40


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_subclass_keeps_its_product():
    a = np.asmatrix(definite(3, 3))
    for result in linalg.inv(a), linalg.pinv(a), linalg.solve(a, np.asmatrix(np.eye(3))), linalg.matrix_power(a, -1):
        assert_close(np.asarray(result * a), np.eye(3), roundings=400)
