"""One matrix for a batch of right-hand sides is factored once, and gives what a copy for each member would."""

import numpy as np
import pytest

import batchgemm as bg
from batchgemm import linalg
from batchgemm.planning.lapack import chunking, systems
from tests.linalg.matrices import hermitian, on
from tests.reference import draw


@pytest.fixture(autouse=True)
def _even_for_few_members(monkeypatch):
    monkeypatch.setattr(systems, "repays_sharing", lambda *_: True)


def sides(rows, cols):
    return draw(np.random.default_rng(0), (37, rows, cols), "float64")


@pytest.mark.parametrize("cols", [1, 3])
@pytest.mark.parametrize("assume_a", ["gen", "pos", "sym", "lower triangular"])
def test_a_solve(xp, assume_a, cols):
    a, b = hermitian(45, "float64")[0], sides(45, cols)
    whole = np.tril(a) if "triangular" in assume_a else a
    np.testing.assert_allclose(whole @ on(xp, linalg.solve, a, b, assume_a=assume_a), b, 0, 1e-13)


@pytest.mark.parametrize("cols", [1, 3])
def test_least_squares_in_several_chunks(xp, monkeypatch, cols):
    monkeypatch.setattr(chunking, "MAX_MEMBERS", 16)
    a, b = sides(30, 4)[0], sides(30, cols)[::-1]
    for own, other in zip(on(xp, linalg.lstsq, a, b), on(xp, linalg.lstsq, np.tile(a, (37, 1, 1)), b), strict=True):
        np.testing.assert_allclose(own, other, 1e-12, 1e-14)


def test_the_factorisation_has_one_member():
    a, b = np.eye(20), np.ones((5000, 20, 1))
    assert "launch: 1 work-groups" in str(bg.plan(linalg.lstsq, a, b))
    assert "LU of a panel" in str(bg.plan(linalg.solve, a, b))


def test_each_member_has_its_code(xp):
    a, b = np.eye(20), sides(20, 1)
    b[5, 3] = np.nan
    for routine in linalg.solve, linalg.lstsq:
        assert (on(xp, routine, a, b, return_info=True)[1] == -2 * (np.arange(37) == 5)).all()
        assert (on(xp, routine, a * np.nan, b, return_info=True)[1] == -1).all()
    a[7, 7] = 0
    x, info = on(xp, linalg.solve, a, b, return_info=True)
    assert (info == np.where(np.arange(37) == 5, -2, 8)).all()
    assert np.isnan(x).all()
    a[7, 7] = 1e-20
    with pytest.warns(linalg.LinAlgWarning, match="37 of 37 matrices"):
        on(xp, linalg.solve, a, sides(20, 1))
