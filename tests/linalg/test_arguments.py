"""Layouts, `out`, overwriting and bad input."""

import dataclasses

import numpy as np
import pytest

from batchgemm import linalg
from batchgemm.arrays import read_arrays
from batchgemm.arrays.numpy_arrays import NUMPY
from batchgemm.planning.lapack import methods
from tests.linalg.matrices import hermitian, on
from tests.linalg.test_like_scipy import leaves
from tests.reference import Padded, between_guard_pages
from tests.sampling import IS_LARGE

ROUTINES = {
    **dict.fromkeys(["cholesky", "lu", "lu_factor", "inv", "qr", "eigh", "svd", "pinv", "expm"], 1),
    **dict.fromkeys(("solve", "solve_triangular"), 2),
}


@pytest.fixture(params=[5, 40])
def a(request, monkeypatch):
    monkeypatch.setattr(methods, "largest_side", lambda *_: 0)
    return np.array([hermitian(request.param, "complex64")[0] * k for k in range(1, 12)])


def assert_close(result, expected):
    """A blocked routine's products may sum in another order for another layout."""
    np.testing.assert_allclose(result, expected, 0, 1e-4 * abs(expected).max())


@pytest.mark.parametrize("name", ROUTINES)
def test_padded_operands_and_outs_in_both_orders(xp, a, name):
    routine = getattr(linalg, name)
    expected = leaves(on(xp, routine, *[a] * ROUTINES[name]))
    for order, other in "CF", "FC":
        given = [Padded(xp, a, order, 1) for _ in range(ROUTINES[name])]
        outs = [Padded(xp, np.full(np.atleast_3d(each).shape, 77, each.dtype), other, 3) for each in expected]
        views = tuple(
            out.array if each.ndim == 3 else out.array[..., 0] for out, each in zip(outs, expected, strict=True)
        )
        result = routine(*(each.array for each in given), out=views if len(views) > 1 else views[0])
        assert all(own is view for own, view in zip(leaves(result), views, strict=True))
        for out, each in zip(outs, expected, strict=True):
            assert_close(out.result(), np.atleast_3d(each))
        for each in given:
            each.assert_unchanged()


@pytest.mark.parametrize("name", [name for name in ROUTINES if name not in ("pinv", "expm")])
def test_overwriting_uses_the_operands_memory(xp, a, name):
    routine, arrays = getattr(linalg, name), [xp.array(a) for _ in range(ROUTINES[name])]
    expected = leaves(on(xp, routine, *[a] * len(arrays)))
    result = leaves(routine(*arrays, **{f"overwrite_{'ab'[len(arrays) - 1]}": True}))
    assert any(each is arrays[-1] for each in result)
    for own, each in zip(result, expected, strict=True):
        assert_close(xp.host(own), each)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("kernels", ["host", "as_a_gpu"])
def test_nothing_is_touched_outside_an_operand_a_result_or_a_temporary(host, request, monkeypatch, kernels, at_end):
    def guarded(context, shape, dtype, peers):
        array = between_guard_pages(np.zeros(shape, dtype), at_end)
        return array, array.ctypes.data

    request.getfixturevalue(kernels)
    monkeypatch.setitem(vars(NUMPY), "empty", guarded)
    if kernels == "host" or IS_LARGE:  # a GPU's blocked steps are eight more kernels
        monkeypatch.setattr(methods, "largest_side", lambda *_: 0)
    for n in 6, 45:
        a = between_guard_pages(hermitian(n, "complex64")[[0, 4, 5]], at_end)
        assert_close(linalg.inv(a), np.linalg.inv(a))


def test_an_out_that_overlaps_an_operand(xp, a):
    expected, memory = on(xp, linalg.inv, a), xp.array(a)
    assert_close(xp.host(linalg.inv(memory, out=memory[::-1].mT)), expected)
    memory = xp.array(a)
    assert_close(xp.host(linalg.solve(memory, xp.array(np.eye(a.shape[1], dtype=a.dtype)), out=memory)), expected)
    memory = xp.array(a)
    assert_close(xp.host(linalg.solve(memory, memory, overwrite_a=True, overwrite_b=True)), expected @ a)


def test_views_that_are_reversed_broadcast_or_uneven(xp):
    a = hermitian(6, "float64")[0] * np.arange(1.0, 25).reshape(2, 3, 4, 1, 1)
    view = np.s_[::-1, :2, ::3, ::-1, :]
    assert_close(
        xp.host(linalg.solve(xp.array(a)[view], xp.array(a)[0, :2, :1])), np.linalg.solve(a[view], a[0, :2, :1])
    )


def test_what_cannot_be_overwritten_is_left_alone(host):
    a = np.eye(2) * 4
    a.flags.writeable = False
    for given in a, np.broadcast_to(a, (3, 2, 2)), a.astype("int64"):
        assert linalg.cholesky(given, overwrite_a=True).max() == 2
        assert given.max() == 4


def test_det_keeps_32_bits_on_a_device_without_float64(host, monkeypatch):
    a = np.eye(2, dtype="float32") * 3
    context = read_arrays("", {"a": a})["a"].context
    monkeypatch.setattr(context, "device", dataclasses.replace(context.device, has_float64=False))
    assert repr(linalg.det(a)) == repr(np.float32(9))
    with pytest.raises(TypeError, match="inv: this needs float64"):
        linalg.inv(np.eye(2))


EYES, NANS = np.tile(np.eye(3), (4, 1, 1)), np.full((4, 3, 3), np.nan)


@pytest.mark.parametrize(
    ("name", "arrays", "arguments", "error", "message"),
    [
        ("cholesky", [np.ones((4, 3, 2))], {}, ValueError, r"a has shape \(4, 3, 2\), but its matrices must be square"),
        ("inv", [np.ones(3)], {}, ValueError, "not a matrix"),
        ("inv", [NANS], {}, ValueError, "must not contain infs or NaNs. Pass return_info=True"),
        ("inv", [np.array([["a"]])], {}, TypeError, "inv: a"),
        ("inv", [EYES.astype("float32")], {}, TypeError, "out is float64, but the result is float32"),
        ("inv", [EYES[:2]], {}, ValueError, r"out has shape \(4, 3, 3\)"),
        ("solve", [EYES, np.ones((4, 3))], {}, ValueError, r"A stack of vectors is b\[\.\.\., None\]"),
        ("solve", [EYES, EYES[:3]], {}, ValueError, "do not broadcast"),
        ("solve", [EYES, NANS], {}, ValueError, r"the first is b\[0\]"),
        ("solve", [EYES, EYES], {"assume_a": "toeplitz"}, ValueError, "assume_a"),
        ("solve_triangular", [EYES, EYES], {"trans": 3}, ValueError, "trans"),
        ("cho_solve", [(EYES, [0, 1, 0, 0]), EYES], {}, ValueError, "lower must be the same"),
        ("lu_solve", [(EYES, np.zeros((4, 3))), EYES], {}, TypeError, "piv must hold integers"),
        ("lu_solve", [(EYES, np.zeros((4, 2), int)), EYES], {}, ValueError, "piv has shape"),
        ("lu_factor", [EYES], {}, TypeError, "out must be a tuple of 2"),
        ("qr", [EYES], {"mode": "reduced"}, ValueError, "mode"),
        ("qr", [EYES], {"lwork": 2}, ValueError, "lwork"),
        ("eigh", [EYES], {"subset_by_value": (0, 1)}, ValueError, "takes one matrix"),
        ("eigh", [EYES], {"subset_by_index": (1, 3)}, ValueError, "subset_by_index"),
        ("eigh", [EYES], {"driver": "gvd"}, ValueError, "driver"),
        ("eigh", [EYES], {"driver": "evd", "subset_by_index": (0, 1)}, ValueError, "driver must be one of None, 'evr'"),
        ("eigh", [EYES], {"type": 2}, ValueError, "type"),
        ("svd", [EYES], {"lapack_driver": "gesvj"}, ValueError, "lapack_driver"),
        ("svd", [EYES], {"lapack_driver": 1.0}, TypeError, "lapack_driver"),
        ("lstsq", [EYES, EYES], {"lapack_driver": "gels"}, ValueError, "lapack_driver"),
        ("pinv", [EYES], {"rtol": -1}, ValueError, "must not be negative"),
        ("pinv", [np.broadcast_to(1.0, (1 << 25, 1))], {}, ValueError, "a side may be at most 16777216"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(host, name, arrays, arguments, error, message):
    out = np.full((4, 3, 3), 7.0)
    outs = (None, out) if name in ("qr", "eigh") else out
    with pytest.raises(error, match=message):
        getattr(linalg, name)(*arrays, out=outs, **arguments)
    assert (out == 7).all()


def test_a_member_past_a_limit_is_refused_before_any_memory_is_taken(host, run_python):
    script = """
        import resource, numpy as np, psutil, pytest, batchgemm as bg
        from batchgemm import linalg
        bg.devices()
        limit = psutil.Process().memory_info().vms + (2 << 30)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

        def refuses(routine, *shapes, dtype="float64", **arguments):
            with pytest.raises(ValueError, match="at most"):
                routine(*(np.broadcast_to(np.ones((), dtype), shape) for shape in shapes), **arguments)

        square = 40_000, 40_000
        for dtype in "float64", "int8", ">f4":
            for name in "cholesky lu lu_factor det slogdet inv qr eigh svd svdvals pinv expm norm".split():
                refuses(getattr(linalg, name), square, dtype=dtype)
            for routine in linalg.solve, linalg.solve_triangular, linalg.lstsq, linalg.eigh, bg.trsm, bg.symm:
                refuses(routine, square, square, dtype=dtype)
            refuses(lambda a: linalg.blas.dsyrk(1.0, a), square, dtype=dtype)
        for routine in linalg.lu, linalg.qr, linalg.svd, bg.syrk:  # only a result is too large
            refuses(routine, (40_000, 20_000))
        refuses(linalg.svd, (20_000, 40_000))
        refuses(linalg.lstsq, (1, 40_000), (1, 40_000))
        refuses(linalg.svdvals, (2**24 + 1, 1))
        print("refused")
    """
    assert run_python(script) == "refused\n"


def test_a_norm_of_members_needs_its_axes(host):
    with pytest.raises(ValueError, match=r"pass axis=\(-2, -1\)"):
        linalg.norm(EYES, 1)


def test_a_result_that_cannot_fit(host):
    with pytest.raises(MemoryError, match=r"inv: .* no room for .* GiB"):
        linalg.inv(np.broadcast_to(np.eye(8), (1 << 40, 8, 8)))
