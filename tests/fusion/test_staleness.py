"""Whatever a function reads may change between calls. New numbers and batch counts cost no compile."""

import dataclasses
import functools
import itertools
import math
import types

import numpy as np
import pytest

import batchgemm as bg
from batchgemm.fusion import traces
from batchgemm_kernels.compiler.client import compiler
from tests.fusion.checks import assert_close, normal

A = normal(5, 2, 2)
SCALE, SETTINGS = 3.0, {"inner": {"scale": 3.0}}
CONFIG = types.ModuleType("config")
CONFIG.scale = 3.0


@dataclasses.dataclass
class Model:
    scale: float = 3.0
    shared = 3.0

    @property
    def twice(self):
        return 2 * self.scale

    @bg.fuse
    def apply(self, a):
        return a * self.twice * self.shared


MODEL = Model()


def helper(a):
    return a * SCALE


def with_default(a, scale=3.0):
    return a * scale


@pytest.fixture
def count(monkeypatch):
    """The number of traces so far."""
    made, trace = [], traces.FunctionTrace.__init__
    monkeypatch.setattr(traces.FunctionTrace, "__init__", lambda *given: made.append(trace(*given)))
    return made.__len__


CHANGES = {
    "a global": (lambda a: a * SCALE, lambda patch: patch.setitem(globals(), "SCALE", 5.0)),
    "a helper's global": (lambda a: helper(a), lambda patch: patch.setitem(globals(), "SCALE", 5.0)),
    "a helper": (lambda a: helper(a), lambda patch: patch.setitem(globals(), "helper", lambda a: a * 7.0)),
    "a comprehension's": (lambda a: [a * SCALE for _ in "a"][-1], lambda patch: patch.setitem(globals(), "SCALE", 5.0)),
    "a dict": (lambda a: a * SETTINGS["inner"]["scale"], lambda patch: patch.setitem(SETTINGS["inner"], "scale", 5.0)),
    "a module": (lambda a: a * CONFIG.scale, lambda patch: patch.setattr(CONFIG, "scale", 5.0)),
    "a property": (lambda a: a * MODEL.twice, lambda patch: patch.setattr(MODEL, "scale", 5.0)),
    "a class": (lambda a: a * MODEL.shared, lambda patch: patch.setattr(Model, "shared", 5.0)),
    "an instance": (lambda a: a * MODEL.shared, lambda patch: patch.setattr(MODEL, "shared", 5.0)),
    "a hidden name": (lambda a: a * vars(MODEL)["sca" + "le"], lambda patch: patch.setattr(MODEL, "scale", 5.0)),
    "a fused method": (lambda a: MODEL.apply(a), lambda patch: patch.setattr(MODEL, "scale", 5.0)),
    "a default": (with_default, lambda patch: patch.setattr(with_default, "__defaults__", (5.0,))),
    "a partial": (functools.partial(helper), lambda patch: patch.setitem(globals(), "SCALE", 5.0)),
    "a builtin": (lambda a: a * abs(-3.0), lambda patch: patch.setitem(globals(), "abs", lambda x: 5.0)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen_and_nothing_else_traces_again(monkeypatch, count, name):
    function, change = CHANGES[name]
    fused, before = bg.fuse(function), function(A)
    traced = count()
    for _ in range(3):
        assert_close(fused(A), before)
    assert count() == traced + 1
    change(monkeypatch)
    assert not np.allclose(function(A), before)
    assert_close(fused(A), function(A))


def test_closures_and_what_changes_in_place():
    scale, table, matrix = 3.0, [3.0], np.full((2, 2), 3.0)
    fused = bg.fuse(lambda a: a * scale * table[-1] * matrix)
    assert_close(fused(A), A * 27)
    scale = 5.0
    assert_close(fused(A), A * 45)
    table.append(7.0)
    assert_close(fused(A), A * 105)
    matrix[:] = 1.5
    assert_close(fused(A), A * 52.5)


def test_an_object_among_the_arguments_is_watched():
    model = Model()
    assert_close(model.apply(A), A * 18)
    model.scale = 5.0
    assert_close(model.apply(A), A * 30)


def test_what_cannot_be_watched_is_traced_at_every_call():
    counter, random, calls = itertools.count(3), np.random.default_rng(0), []

    def counts(a):
        calls.append(None)
        return a * (len(calls) + 2.0)

    for function in counts, lambda a: a * float(next(counter)):
        fused = bg.fuse(function)
        assert_close([fused(A), fused(A), fused(A)], [A * 3, A * 4, A * 5])
    for function in lambda a: a * random.normal(), lambda a: a * np.random.normal():
        fused = bg.fuse(function)
        assert not np.allclose(fused(A), fused(A))
        assert "traced at every call, since it" in str(bg.plan(fused, A))


def test_arrays_in_a_closure_are_read_at_each_call(xp, count):
    weights, matrix, model = xp.array(normal(5, 1, 1)), xp.array(normal(2, 2)), Model(xp.array(normal(2, 2)))
    named, hidden = bg.fuse(lambda a: matrix @ a * weights), bg.fuse(lambda a: a + model.scale * 2)
    for _ in range(2):
        assert_close(xp.host(named(xp.array(A))), xp.host(matrix) @ A * xp.host(weights))
        assert_close(xp.host(hidden(xp.array(A))), A + xp.host(model.scale) * 2)
        weights *= 2
        matrix += 1
        model.scale += 1
    assert count() == (4 if xp.module is np else 3)  # The kernel itself reads what the function names on a device.


def test_a_function_that_assigns_to_a_global_or_its_closure_does_so_at_each_call(monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    total = 3.0

    def grow():
        global SCALE
        SCALE += 1

    def own(a):
        nonlocal total
        total += 1
        return a * total

    for function in own, lambda a: grow() or a * SCALE:
        fused = bg.fuse(function)
        assert_close([fused(A), fused(A)], [A * 4, A * 5])


def test_numbers_and_batch_counts_cost_no_trace_and_no_compile(count):
    def function(a, dt, turns):
        return 1 / (a * dt) + np.array([[1, dt], [dt**2 / 2, 0]]) @ a / a.shape[0] + (turns + 1), dt / 4

    fused = bg.fuse(function)
    fused(A, 0.5, 1)
    traced, compiled = count(), compiler.compiled
    for members, dt, turns in (5, 0.25, 2), (77, 0.0, 0), (77, -0.0, 0), (1, 1.0, -4), (0, 3.0, 1):
        a = normal(members, 2, 2)
        with np.errstate(divide="ignore"):
            assert_close(fused(a, dt, turns), function(a, dt, turns))
    assert (count(), compiler.compiled) == (traced, compiled)


def test_a_number_whose_value_is_needed_traces_again_but_compiles_nothing(count):
    def function(a, dt):
        motion = np.eye(2)
        motion[0, 1] = dt
        return motion @ a * math.sqrt(abs(dt)) if dt > 0 else motion @ a * 7.0

    fused = bg.fuse(function)
    fused(A, 0.3)
    compiled = compiler.compiled
    for dt in 0.7, -0.3, 0.3:
        assert_close(fused(A, dt), function(A, dt))
    assert (count(), compiler.compiled) == (3, compiled)


def test_a_count_of_turns_and_a_flag_choose_the_trace():
    def function(a, turns, *, negates=False):
        for _ in range(turns):
            a = a * 3.0
        return -a if negates else a

    fused = bg.fuse(function)
    assert_close([fused(A, 1), fused(A, 2), fused(A, 1, negates=True), fused(A, 1)], [A * 3, A * 9, A * -3, A * 3])


def test_functions_of_one_name_share_no_trace_that_suits_only_one():
    by_position, from_the_end = bg.fuse(lambda a: a.sum(2)), bg.fuse(lambda a: a.sum(-1))
    deeper = normal(3, 5, 2, 2)
    for function, a in (by_position, A), (from_the_end, deeper), (by_position, deeper):
        assert_close(function(a), function.__wrapped__(a))
