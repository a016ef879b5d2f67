"""`sqrtm`, `logm`, `fractional_matrix_power`, and the equations of Sylvester and Lyapunov."""

import dataclasses
import inspect
import subprocess
import warnings

import numpy as np
import pytest
import scipy.linalg

import batchgemm as bg
from batchgemm import linalg
from batchgemm.call.binding import Binding
from batchgemm.call.errors import Codes, InfoCheck
from batchgemm.core.layout import dense_layout
from batchgemm.planning.offline import offline_device
from batchgemm.tools.precompile import specs_of
from batchgemm_kernels.compiler.client import compiler
from batchgemm_kernels.compiler.listings import listing
from tests.fusion.checks import assert_close, assert_fuses
from tests.kernels.compiler.outside_tools import needs_iga64, needs_ocloc, needs_ptxas, needs_spirv_val
from tests.kernels.compiler.test_intel import assert_fits
from tests.libraries import Numpy
from tests.linalg import schur_methods as checks
from tests.linalg.checks import good
from tests.linalg.matrices import adjoint, assert_small, norm, on, wide
from tests.linalg.schur_methods import NO_RESULT, SINGULAR, hard_members, members, with_real_functions
from tests.sampling import every, pairs

SIDES = 1, 2, 3, 4, 9
USUAL_TYPES = "float64", "complex64"


def cube_root(a, **options):
    return linalg.fractional_matrix_power(a, 1 / 3, **options)


FUNCTIONS = linalg.sqrtm, linalg.logm, cube_root
# Each equation's routine, and how many operands it has.
EQUATIONS = (linalg.solve_sylvester, 3), (linalg.solve_continuous_lyapunov, 2), (linalg.solve_discrete_lyapunov, 2)
ROUTINES = *((function, 1) for function in FUNCTIONS), *EQUATIONS
pytestmark = pytest.mark.cpu_types(*USUAL_TYPES)


def name(value):
    return getattr(value, "__name__", None)


@pytest.mark.parametrize("check", checks.ALL, ids=name)
def test_hard_members(xp, dtype, check):
    for n in SIDES:
        check(xp, hard_members(n, dtype))


@pytest.mark.parametrize("check", checks.ALL, ids=name)
def test_every_team_size_and_members_beyond_local_memory(xp, check):
    dtype = "float64" if isinstance(xp, Numpy) else "float32"
    for n in *every(7, range(5, 36, 2)), *every(2, (64, 130)):
        a = np.concatenate([members(1, n, dtype) / n**0.5, with_real_functions(2, n, dtype) / n])
        check(xp, a, least=1)


@pytest.mark.parametrize(
    ("check", "dtype"), every(7, pairs(checks.ALL[2:] + checks.ALL[:2], ["float32", "complex128"])), ids=name
)
def test_as_a_gpu(as_a_gpu, check, dtype):
    for n in every(4, (9, 2, 5, 36)):
        check(Numpy(), hard_members(n, dtype)[:: 1 + n // 12], least=0.5)


def test_a_real_root_near_the_negative_axis_has_a_small_residual(xp, dtype):
    for n in 6, 9, 16:
        checks.sqrtm(xp, checks.near_the_cut(n, dtype), least=1)


@pytest.mark.parametrize("t", [0.5, 1 / 3, -0.9, 1e-5, 1.5, -5.4, 11.25, 0, 1, 2, 13, -1, -6])
def test_powers_of_members_with_known_eigenvectors(xp, dtype, t):
    """They are normal, so the condition number is at most |t| times the spread of the eigenvalues."""
    a = with_real_functions(5, 6, "D")
    values = np.array([0.5, 2, 1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
    vectors = np.linalg.qr(a.real)[0] @ scipy.linalg.block_diag(
        np.eye(2), *[np.array([[1, 1], [1j, -1j]]) / 2**0.5] * 2
    )
    a, expected = (vectors * values**power @ adjoint(vectors) for power in (1, t))
    x = good(xp, linalg.fractional_matrix_power, a.real.astype(dtype), t=t)
    assert_small(x - expected, norm(expected) * (1 + abs(t)), 6, dtype)


def test_each_element_of_a_jordan_blocks_functions_is_accurate(xp, dtype):
    """They are the coefficients of Taylor's series."""
    n, eps = 5, np.finfo(dtype).eps
    orders = np.arange(n)
    for value, link in (1, 1), (2.0**-10, 4), (2.0**20, 2.0**16), (-2, 1), (1, 2.0**-16):
        a, ratios = (value * np.eye(n) + link * np.eye(n, k=1)).astype(dtype), (link / value) ** orders
        series = {linalg.logm: np.r_[np.log(value + 0j), -((-1.0) ** orders * ratios)[1:] / orders[1:]]}
        for function, t in (linalg.sqrtm, 1 / 2), (cube_root, 1 / 3):
            series[function] = (value + 0j) ** t * np.cumprod(np.r_[1, (t - orders[:-1]) / orders[1:]]) * ratios
        for function, terms in series.items():
            np.testing.assert_allclose(good(xp, function, a), np.triu(scipy.linalg.toeplitz(terms, terms)), 100 * eps)


def test_negative_eigenvalues_take_the_upper_side_of_the_cut(xp, dtype):
    a = -np.array([[4, 0, 1], [0, 4, 0], [0, 0, 4]], dtype)
    a[1, 1] = -4  # In a complex type, the zeros of the diagonal now have both signs.
    for function, value in zip(FUNCTIONS, (2j, np.log(4) + np.pi * 1j, (-4) ** (1 / 3)), strict=True):
        np.testing.assert_allclose(np.diag(on(xp, function, a)), value, 4 * np.finfo(dtype).eps)


def test_eigenvalues_at_the_ends_of_the_range(xp, dtype):
    info = np.finfo(dtype)
    values = np.array([info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, info.max], dtype)
    for function, scalar in zip(FUNCTIONS, (np.sqrt, np.log, lambda x: x ** (1 / np.longdouble(3))), strict=True):
        x = good(xp, function, values[:, None, None] * np.eye(2, dtype=dtype))
        bound = 4 + info.maxexp * (function is cube_root) / 4  # The exponent itself is rounded.
        np.testing.assert_allclose(x, scalar(wide(values))[:, None, None] * np.eye(2), bound * info.eps)


def test_singular_covariances_have_accurate_roots(xp, dtype):
    """Rounding moves a zero eigenvalue by n eps, and so its root by the root of that."""
    factors = np.random.default_rng(0).integers(-1, 2, (300, 8, 2))
    a = (factors @ factors.mT).astype(dtype)
    values, vectors = np.linalg.eigh(a.real.astype("d"))
    expected = vectors * np.where(values > 1e-9, values, 0)[:, None] ** 0.5 @ vectors.mT
    for x, _ in (
        on(xp, linalg.sqrtm, a, return_info=True),
        on(xp, linalg.fractional_matrix_power, a, t=0.5, return_info=True),
    ):
        assert (norm(x - expected) <= 8 * np.sqrt(8 * np.finfo(dtype).eps * norm(a))).all()


def test_a_projector_is_its_own_positive_power(xp, dtype):
    a = np.array([[0, 2, 6, 8], [0, 1, 3, 4], [0, 0, 0, 0], [0, 0, 0, 0]], dtype)
    for t in 0.01, 0.5, 2.5:
        assert_small(good(xp, linalg.fractional_matrix_power, 4 * a, t=t) - 4**t * a, 4**t * norm(a), 4, dtype)


def test_singular_members_warn(xp, dtype):
    a = np.array([np.eye(2), [[4, 2], [0, 0]], [[0, 1], [0, 0]], np.zeros((2, 2))], dtype)
    with pytest.warns(linalg.LinAlgWarning) as caught:
        x = on(xp, linalg.sqrtm, a)
    assert [str(each.message) for each in caught] == [
        "sqrtm: 2 of 4 matrices are singular; the first is A[1], so the result may not be accurate.",
        "sqrtm: 1 of 4 matrices is without a principal square root that is finite; the first is A[2], so the result "
        "is NaN.",
    ]
    assert x.dtype == dtype
    np.testing.assert_array_equal(x, [np.eye(2), [[2, 1], [0, 0]], np.full((2, 2), np.nan), np.zeros((2, 2))])
    x, info = on(xp, linalg.logm, a[:2], return_info=True)
    assert info.tolist() == [0, SINGULAR]
    np.testing.assert_allclose(np.diag(x[1]), np.log([4, 1e-20]), 1e-6)
    for t, codes in (0.5, [0, 0, NO_RESULT, 0]), (-0.5, [0, *[NO_RESULT] * 3]), (-2, [0, 2, 1, 1]):
        x, info = on(xp, linalg.fractional_matrix_power, a, t=t, return_info=True)
        assert (info.tolist(), np.isnan(x).all((1, 2)).tolist()) == (codes, [bool(code) for code in codes])
    with pytest.raises(linalg.LinAlgError, match=r"3 of 4 matrices are singular; the first is A\[1\]"):
        on(xp, linalg.fractional_matrix_power, a, t=-2)


def test_singular_equations_warn_or_raise_as_scipys_do():
    a, eye = np.array([np.diag([2, 3]), np.diag([1, -1])]), np.eye(2)
    for routine, arguments in (
        (linalg.solve_sylvester, (a, eye, eye)),
        (linalg.solve_lyapunov, (a, eye)),
        (linalg.solve_discrete_lyapunov, (a, eye, "Bilinear")),
    ):
        with pytest.warns(linalg.LinAlgWarning, match=r"1 of 2 matrices is singular as an equation.*a\[1\]"):
            assert np.isfinite(routine(*arguments)).all()
    with pytest.raises(linalg.LinAlgError, match=r"product is at or near 1; the first is a\[1\]"):
        linalg.solve_discrete_lyapunov(a, eye)
    x, info = linalg.solve_discrete_lyapunov(a, eye, return_info=True)
    assert (info.tolist(), np.isnan(x).all((1, 2)).tolist()) == ([0, SINGULAR], [False, True])


def test_no_convergence_raises_though_other_codes_only_warn():
    call = linalg.sqrtm.describe(None)
    check = InfoCheck.of(Binding(call.routine, call.options, [dense_layout((3, 2, 2), np.dtype("d"))], None))
    with pytest.raises(linalg.LinAlgError, match=r"1 of 3 matrices is not converging; the first is A\[2\]"):
        check.report(Codes(np.array([SINGULAR, 0, 1])))


@pytest.mark.parametrize(("routine", "count"), ROUTINES, ids=name)
def test_a_member_that_is_not_finite(xp, dtype, routine, count):
    for position, bad in zip(range(count), (np.nan, np.inf, -np.inf), strict=False):
        arrays = [with_real_functions(5, 4, dtype) for _ in range(count)]
        arrays[position][3, 0, 2] = bad
        x, info = on(xp, routine, *arrays, return_info=True)
        assert info.tolist() == [0, 0, 0, -1 - position, 0]
        assert (np.isnan(x[3]).all(), np.isfinite(x[info == 0]).all()) == (True, True)
        if routine is linalg.sqrtm:
            np.testing.assert_array_equal(on(xp, routine, *arrays), x)
        else:
            operand = ("A", "aq", "abq")[count - 1][position]
            with pytest.raises(ValueError, match=rf"not finite; the first is {operand}\[3\]"):
                on(xp, routine, *arrays)


@pytest.mark.parametrize(("routine", "count"), ROUTINES, ids=name)
def test_a_members_bits_do_not_depend_on_its_neighbours(xp, dtype, routine, count):
    a = hard_members(5, dtype)
    a[::9, 2, 3] = np.nan
    order = np.random.default_rng(0).permutation(len(a))
    x, info = on(xp, routine, *[a] * count, return_info=True)
    shuffled, shuffled_info = on(xp, routine, *[a[order]] * count, return_info=True)
    np.testing.assert_array_equal(shuffled, x[order])
    assert (shuffled_info == info[order]).all()


@pytest.mark.parametrize("function", FUNCTIONS, ids=name)
def test_the_result_is_real_if_every_members_is(xp, function):
    dtype = np.dtype("d" if isinstance(xp, Numpy) else "f")
    a = with_real_functions(37, 5, dtype)
    real, known = on(xp, function, a), good(xp, function, a)
    assert (real.dtype, known.dtype.char, (known == real).all()) == (dtype, dtype.char.upper(), True)
    mixed = on(xp, function, np.concatenate([a, -a[:1] @ a[:1].mT]))
    assert (mixed.dtype, mixed[:-1].imag.any(), mixed[-1].imag.any()) == (known.dtype, False, True)
    assert on(xp, function, a).dtype == dtype


def test_the_type_is_complex_where_it_must_be_known_beforehand():
    da = pytest.importorskip("dask.array")
    a = with_real_functions(6, 3, "float64")
    expected = linalg.sqrtm(a)
    out = np.empty(a.shape, "D")
    assert linalg.sqrtm(a, out=out) is out
    for x in out, linalg.sqrtm(da.from_array(a, (4, 3, 3))).compute():
        assert_close(x, expected + 0j)
    with pytest.raises(TypeError, match="out is float64, but the result is complex128, since real matrices can have"):
        linalg.sqrtm(a, out=expected)


@pytest.mark.large
def test_plans_and_streamed_calls_choose_the_type_as_plain_calls_do(host):
    a, device = with_real_functions(6, 3, "float64"), bg.devices()[-1]
    planned = bg.plan(linalg.sqrtm, a)
    for given in a, -a, a:
        assert_close(planned(given), linalg.sqrtm(given))
        assert_close(linalg.sqrtm(given, device=device), linalg.sqrtm(given))


@pytest.mark.parametrize(("routine", "count"), ROUTINES, ids=name)
def test_like_scipy_with_any_layout_and_batch(routine, count):
    scipys = getattr(scipy.linalg, routine.__name__, lambda a: scipy.linalg.fractional_matrix_power(a, 1 / 3))
    arrays = [np.rint(3 * with_real_functions(3, 4, "d")) + index for index in range(count)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SciPy doubts its own logarithms.
        expected = np.array([scipys(*(each[k] for each in arrays)) for k in range(3)]).real
    for change in np.ndarray.tolist, np.asfortranarray, lambda x: x.astype("int32"), lambda x: x[::-1].copy()[::-1]:
        assert_close(routine(*map(change, arrays)), expected, 1000)
    assert_close(routine(arrays[0][:, None], *arrays[1:])[range(3), range(3) if count > 1 else 0], expected, 1000)
    assert_close(routine(*(each[1] for each in arrays)), expected[1], 1000)
    for shape in (0, 3, 3), (2, 0, 0):
        assert_close(routine(*[np.empty(shape)] * count), np.empty(shape))


def test_a_solution_may_take_the_place_of_any_operand():
    arrays = [with_real_functions(9, 4, "d") + index for index in range(3)]
    for position in range(3):
        copies = [each.copy() for each in arrays]
        assert_close(linalg.solve_sylvester(*copies, out=copies[position]), linalg.solve_sylvester(*arrays))
    a = arrays[0].copy()
    assert_close(linalg.fractional_matrix_power(a, 3, out=a), arrays[0] @ arrays[0] @ arrays[0])


@pytest.mark.parametrize(
    ("routine", "arguments", "error", "message"),
    [
        (linalg.sqrtm, [np.ones((2, 3))], ValueError, r"sqrtm: A has shape \(2, 3\), but its matrices must be square"),
        (linalg.logm, [[1.0, 2.0]], ValueError, "logm: A has shape .* not a matrix"),
        (linalg.fractional_matrix_power, [np.eye(2), 1j], TypeError, "t must be one real number, not complex"),
        (linalg.fractional_matrix_power, [np.eye(2), np.ones(2)], TypeError, "t must be one real number"),
        (linalg.fractional_matrix_power, [np.eye(2), np.nan], ValueError, "t must be finite"),
        (linalg.solve_sylvester, [np.eye(2), np.eye(3), np.ones((3, 2))], ValueError, "of q must be 2 x 3"),
        (linalg.solve_continuous_lyapunov, [np.eye(3), np.eye(2)], ValueError, "of q must be 3 x 3"),
        (linalg.solve_discrete_lyapunov, [np.eye(2), np.eye(2), "schur"], ValueError, "method must be one of"),
    ],
)
def test_bad_arguments(routine, arguments, error, message):
    with pytest.raises(error, match=message):
        routine(*arguments)


@pytest.mark.parametrize("check", checks.ALL, ids=name)
def test_the_signature_is_scipys(check):
    own, scipys = (inspect.signature(getattr(module, check.__name__)).parameters for module in (linalg, scipy.linalg))
    wanted = [(key, each.default) for key, each in scipys.items() if key not in ("disp", "blocksize")]  # until 1.17
    assert [(key, each.default) for key, each in own.items()][:-3] == wanted


@pytest.mark.parametrize(
    ("routine", "count", "dtype"), [(*row, dtype) for row, dtype in every(12, pairs(ROUTINES, USUAL_TYPES))], ids=name
)
def test_inside_a_fused_function(xp, routine, count, dtype):
    def function(a):
        return routine(*[a + a] * count) @ a + 0j

    dtype = dtype if isinstance(xp, Numpy) or dtype == "complex64" else "float32"
    assert_fuses(function, with_real_functions(21, 4, dtype), xp=xp, kernels=1, roundings=500)


def test_a_fused_functions_codes_tell_of_a_root_that_does_not_exist():
    a = np.array([[[0.0, 1], [0, 0]], [[4, 0], [0, 0]], [[4, 0], [0, 1]]])
    root, info = bg.fuse(lambda a: 2 * linalg.sqrtm(a))(a, return_info=True)
    assert info.tolist() == [NO_RESULT, 0, 0]
    assert np.isnan(root).any((1, 2)).tolist() == [True, False, False]


def triangular_spec(target, routine, count, dtype, n):
    device = dataclasses.replace(offline_device(target), max_group_size=256)
    arrays = [dense_layout((64, n, n), np.dtype(dtype))] * count
    call = linalg.fractional_matrix_power.describe(*arrays, 0.3) if routine is cube_root else routine.describe(*arrays)
    return next(spec for spec in specs_of(call, device, False) if ".matrix_" in spec.source)


@needs_ocloc
@needs_iga64
@needs_spirv_val
@pytest.mark.parametrize(
    ("routine", "count", "target", "dtype"),
    [
        (*row, *where)
        for row, where in every(12, pairs(ROUTINES[2:] + ROUTINES[:2], [("dg2", "float32"), ("pvc", "complex128")]))
    ],
    ids=name,
)
def test_the_kernels_fit_intels_gpus(routine, count, target, dtype):
    spec = triangular_spec(target, routine, count, dtype, 16)
    subprocess.run(["spirv-val", "-"], input=compiler.binary(spec, target), check=True)
    assert_fits(spec, target, dtype)


@needs_ptxas
@pytest.mark.parametrize(("routine", "count"), every(6, ROUTINES[3:] + ROUTINES[:3]), ids=name)
def test_the_kernels_fit_nvidias_gpus(routine, count):
    code = listing(triangular_spec("sm_90", routine, count, "float32", 16), "sm_90")
    assert (code.spilled, code.stack, ".f64" in code.assembly) == (0, 0, False)
