"""Views, joins, reductions and writes in a fused function are NumPy's."""

import numpy as np
import pytest

import batchgemm as bg
from tests.fusion.checks import assert_fuses, normal

A, SHARED, VECTOR = normal(11, 4, 5), normal(5, 3), normal(5)


def views(a, shared, vector):
    count = len(a)
    sliced = (
        a[..., 1:, ::-2],
        a[:, -1],
        a[:, None, 0, 2:3],
        a[..., 9:],
        a[..., [0, 2], [4, 1]],
        a[..., np.array([3, 0, 3])],
    )
    shaped = a.reshape(-1, 10, 2), a.mT.reshape(*a.shape[:-2], -1), a.reshape(count, 2, 2, 5).transpose(0, 3, 1, 2)
    moved = np.swapaxes(a, 1, 2), np.moveaxis(a[..., None], -1, 1), np.flip(a, -2), np.roll(a, 2, -1), np.take(a, 1, -1)
    diagonals = a.diagonal(1, -2, -1), np.linalg.diagonal(a, offset=-2), np.tril(a, -1), np.triu(a), np.diag(vector, 1)
    others = (
        np.expand_dims(a, -2).squeeze(-2),
        np.broadcast_to(a[..., :1], a.shape),
        shared.T.ravel(),
        a[..., a.shape[-1] - 1],
    )
    return *sliced, *shaped, *moved, *diagonals, *others, a[..., np.array([True, False, True, True, False])]


def joins(a, shared, vector):
    top, bottom = np.split(a, 2, axis=-2)
    eye = np.broadcast_to(np.eye(2, 5), (*a.shape[:-2], 2, 5))
    return (
        np.concatenate([bottom, eye, top], axis=1),
        np.stack([top, bottom, np.zeros_like(top)], axis=-1),
        np.block([[top, bottom], [bottom, np.ones_like(top)]]),
        np.hstack([top, bottom]),
        np.vstack([shared.T, vector]),
        np.full_like(a, 3, shape=(*a.shape[:-2], 2)),
        a + np.zeros((len(a), 1, 1)),
    )


def reductions(a, shared, vector):
    sums = a.sum(-1), a.sum((1, 2), keepdims=True), a.prod(axis=-2), a.mean(-1), a.var(-1, ddof=1), a.cumsum(-1)
    extremes = (
        a.max((-2, -1)),
        np.min(a, -2),
        (a > 1).any(-1),
        (a > -1).all((1, 2)),
        (a > 0).sum(-1),
        a[..., :0].sum(-1),
    )
    return *sums, *extremes, np.trace(a, 1, -2, -1), shared.sum(), np.clip(a, -0.5, vector), np.round(a, 1), a.std(1)


def products(a, shared, vector):
    rows = a.sum(-2)
    plain = a @ shared, a @ vector, vector[:4] @ a, rows @ shared, a[..., None, :, :] @ np.stack([shared, 2 * shared])
    named = np.dot(a, shared), np.tensordot(a, shared, 1), np.linalg.vecdot(a, vector), np.cross(a[..., :3], a[..., 2:])
    chains = np.einsum("bij,jk,bil->blk", a, shared, a), bg.einsum("...ii->...", a[..., :4]), np.outer(vector, vector)
    return (
        *plain,
        *named,
        *chains,
        np.linalg.matrix_power(a[..., :4], 3),
        a[..., :0] @ shared[:0],
        bg.tensordot(a, vector, 1),
    )


def writes(a, shared, vector):
    x = a * 2
    same, row, turned, before = x, x[..., 0, :], x.mT, x.copy()
    x += 1
    row[..., ::2] = vector[:3]
    turned[..., -1, :] *= a[..., 0]
    x[..., [0, 1], [2, 3]] = 7
    filled = np.zeros_like(a)
    for index in range(4):
        filled[:, index, index:] = a[:, index, index:].sum(-1, keepdims=True)
    np.multiply(before, 3, out=before)
    flat = (a + 1).reshape(-1, 20)
    flat -= 2
    return x, same, row, turned, before, filled, flat


def creations(a, shared, vector):
    a, scale = np.asarray(a), np.asarray(vector[0])
    built = np.zeros((a.shape[0], 2, 2), dtype=a.dtype)
    built[:, 0, 1] = np.array(a, copy=True)[:, 1, 1] * scale
    spread = np.broadcast_to(shared, (*a.shape[:-2], 5, 3)), np.broadcast_to(shared[:4], (len(a), 4, 3))
    searches = a.argmax(-1), np.argmin(a.round(), 1, keepdims=True), np.add.reduce(a, -1), np.diff(a, 2), a.repeat(2, 1)
    return built, spread[0], np.concatenate([a, spread[1]], -1), np.full(a.shape[:2], 2), *searches


@pytest.mark.parametrize("function", [creations, views, joins, reductions, products, writes])
def test_on_the_chip(xp, function):
    assert_fuses(function, A, SHARED, VECTOR, xp=xp)


def test_results_have_the_batch_axes_of_the_arguments_that_reach_them():
    def function(a, b, shared):
        return a * 2, b + shared, a @ b, shared @ shared, a

    assert_fuses(function, normal(3, 1, 2, 2), normal(5, 2, 2), normal(2, 2))
    assert_fuses(function, normal(0, 1, 2, 2), normal(5, 2, 2), normal(2, 2))


def test_any_layout_gives_the_same():
    function, a = bg.fuse(lambda a, b: a @ b - 1), normal(21, 3, 3)
    unaligned = np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape)
    layouts = np.asfortranarray(a), a[::-1].copy()[::-1], np.repeat(a, 2, -1)[..., ::2], unaligned, a.astype(">f8")
    expected = function(a, a)
    for given in *layouts, a.tolist():
        np.testing.assert_array_equal(function(given, a), expected)
    out = np.zeros_like(a, order="F")
    assert function(a, a, out=out) is out
    np.testing.assert_array_equal(out, expected)


def test_a_long_loop_has_its_body_compiled_once():
    def iterate(a, x, steps):
        for step in range(1, steps):
            x = np.linalg.solve(a, x) + x / (step + 2.5)
        return x

    a, x = normal(9, 3, 3) + 5 * np.eye(3), normal(9, 3, 1)
    assert_fuses(iterate, a, x, 60, kernels=1, roundings=1000)


def test_members_too_large_for_the_chip_run_call_by_call(xp):
    def function(a, b):
        gram = a @ a.mT / 200 + np.eye(200)
        return np.tanh(np.linalg.solve(gram, b)) * 2, abs(gram).max(-1), gram.sum((-2, -1))

    arguments = normal(3, 200, 200), normal(200, 9)
    assert_fuses(function, *arguments, xp=xp, roundings=1000)
    assert "runs call by call: a member needs" in str(bg.plan(bg.fuse(function), *map(xp.array, arguments)))
