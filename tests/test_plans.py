"""`plan` for any routine."""

import pickle

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from batchgemm.call.executable import _Stage
from batchgemm_kernels.compiler.client import compiler
from tests.interop.cases import BLAS, ROUTINES, SOLVES, A, B, assert_same, identities, linalg_calls, through
from tests.linalg.test_like_scipy import operand


@pytest.fixture
def no_compiles(monkeypatch):
    """Plans take the generic kernels, which other tests have compiled."""
    launches = _Stage._launches
    monkeypatch.setattr(_Stage, "_launches", lambda stage, specialised: launches(stage, specialised=False))


@pytest.mark.parametrize("name", ROUTINES)
def test_linalg(host, no_compiles, name):
    routine = getattr(linalg, name)
    for arrays, arguments in linalg_calls(name):
        planned = pickle.loads(pickle.dumps(bg.plan(routine, *through(np.zeros_like, arrays), **arguments)))
        for _ in "described", "replayed":
            assert_same(planned(*arrays), routine(*arrays, **arguments))
        assert str(planned).startswith(name)


@pytest.mark.parametrize("name", BLAS)
def test_blas(host, no_compiles, name):
    routine, arguments, keywords, expected = BLAS[name]
    planned = pickle.loads(pickle.dumps(bg.plan(routine, *through(np.zeros_like, arguments), **keywords)))
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    for _ in "described", "replayed":
        assert_same(planned(*arrays, **{key: value for key, value in keywords.items() if key == "c"}), expected)


@pytest.mark.parametrize("name", SOLVES)
def test_solves_with_factors(host, no_compiles, name):
    a, b = operand("p", 4, 5, 5, dtype="d"), np.ones((5, 2))
    factors = (linalg.lu_factor if name == "lu_solve" else linalg.cho_factor)(a)
    assert_same(bg.plan(getattr(linalg, name), factors, 0 * b)(factors, b), np.linalg.solve(a, b))


def test_a_planned_solve_compiles_at_once_checks_its_members_and_says_what_it_chose(xp):
    a, b = xp.array(4 * identities(9).astype("float32")), xp.array(np.ones((9, 3, 1), "float32"))
    planned, compiled = bg.plan(linalg.solve, a, b, assume_a="pos"), compiler.compiled
    assert (xp.host(planned(a, b)) == 0.25).all()
    assert compiler.compiled == compiled
    assert planned(a, b=b, out=b) is b
    assert all(part in str(planned) for part in ("solve, a 3 x 3, b 3 x 1", "batch (9,)", "kernel: solve", "it waits"))
    with pytest.raises(linalg.LinAlgError, match="9 of 9 matrices are singular or not positive definite"):
        planned(xp.array(np.zeros((9, 3, 3), "float32")), b)
    with pytest.raises(ValueError, match=r"plan: a has shape \(2, 3, 3\), but the plan is for \(9, 3, 3\)"):
        planned(a[:2], b[:2])


def test_a_pickled_plan_runs_in_another_process_with_its_epilogue(host, run_python, tmp_path):
    planned = bg.plan(A, B, alpha=2, epilogue=bg.Epilogue([1.0, -1.0], lambda x: max(x, 0)))
    (tmp_path / "plan").write_bytes(pickle.dumps((planned, A, B)))
    script = """
        import pickle, numpy as np, pytest
        planned, a, b = pickle.load(open("plan", "rb"))
        print(planned)
        assert (planned(a, b) == np.maximum(2 * a @ b + [1, -1], 0)).all()
        with pytest.raises(ValueError, match="the plan is for"):
            planned(a[:1], b)
    """
    assert run_python(script) == f"{planned}\n"


def test_a_grouped_plan_by_either_name_pickles_with_its_arrays(host):
    planned = bg.plan(bg.grouped_gemm, [A[0, 0], A[1]], [B[0], B])
    assert_same(tuple(pickle.loads(pickle.dumps(planned))()), (A[0, 0] @ B[0], A[1] @ B))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: bg.plan(np.linalg.inv, A), TypeError, "inv is not a routine of batchgemm"),
        (lambda: bg.plan(linalg.inv, identities(2), device="cpu"), TypeError, "takes no device"),
        (lambda: bg.plan(linalg.inv, identities(2), colour=1), TypeError, "plan: inv: .*colour"),
        (lambda: bg.plan(linalg.inv, A), ValueError, "inv: .*must be square"),
        (lambda: bg.plan(linalg.inv, identities(2))(identities(2), True), TypeError, "it takes a and out"),
        (lambda: bg.plan(linalg.inv, identities(2)).autotune(), ValueError, "only products have candidates"),
    ],
)
def test_bad_input(host, no_compiles, call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_repeated_runs_see_new_operands_and_changed_arrays():
    a, alpha, bias = np.ones((3, 2, 2)), np.array(1.0), np.zeros(2)
    update, layer = bg.plan(bg.syrk, a, alpha=alpha), bg.plan(a, a, epilogue=bg.Epilogue(bias))
    for value in 1, 2, 3, 4:
        alpha[...] = bias[...] = value
        assert update(a).max() == 2 * value
        assert (layer(a, value * a) == 3 * value).all()
        assert (layer(value * a, a, out=np.empty_like(a)) == 3 * value).all()
    with pytest.raises(ValueError, match="it was made without c"):
        layer(a, a, a)
    with pytest.raises(TypeError, match="it takes a, b, c and out"):
        layer(a, a, None, bias)


def test_a_subset_by_value_follows_each_runs_values():
    planned = bg.plan(linalg.eigvalsh, np.diag([1.0, 2.0, 3.0]), subset_by_value=(1.5, 2.5))
    for diagonal, expected in ([1, 2, 3], [2]), ([1, 2, 3], [2]), ([2, 3, 4], [2]), ([0, 2, 2.5], [2, 2.5]):
        assert planned(np.diag(diagonal).astype(float)).tolist() == expected
