"""Seeded random programs of array code, which run on NumPy as they do fused."""

import numpy as np


def _square(x):
    side = min(x.shape[-2:])
    return x[..., :side, :side]


def _definite(x):
    return x @ x.mT.conj() + np.eye(x.shape[-2], dtype=x.real.dtype)


def _fitted(y, rows, cols):
    """`y` with these extents, by slices and by repeating it."""
    y = np.concatenate([y] * -(-rows // y.shape[-2]), axis=-2)[..., :rows, :]
    return np.concatenate([y] * -(-cols // y.shape[-1]), axis=-1)[..., -cols:]


def _like(y, x):
    return _fitted(y, *x.shape[-2:])


def _joined(join, x, y, axis):
    return join(np.broadcast_arrays(x, _like(y, x)), axis=axis)


def _updated(x, y):
    z = x + _like(y, x)
    row = z[..., 0, :]
    row *= 0.5
    z[..., -1:] -= z[..., :1]
    z.mT[..., 0, 0] = 1
    return z + row[..., None, :]


# Each takes two values and a Python number. None is ill-conditioned, so that errors stay near the rounding.
ARRAY_STEPS = [
    lambda x, y, s: x @ _fitted(y, x.shape[-1], y.shape[-1]),
    lambda x, y, s: x.mT.conj() @ _fitted(y, x.shape[-2], y.shape[-1]) + s,
    lambda x, y, s: x * s - _like(y, x),
    lambda x, y, s: x / (2 + abs(_like(y, x))),
    lambda x, y, s: x * _fitted(y, 1, x.shape[-1]) + _fitted(y, x.shape[-2], 1),
    lambda x, y, s: x.real * x.imag + (1 - s**2),
    lambda x, y, s: x * (0.5 + 0.25j),
    lambda x, y, s: np.where(x.real > 0, x, 0.1 * x),
    lambda x, y, s: np.maximum(x.real, _like(y, x).real) + np.exp(-abs(x)),
    lambda x, y, s: np.sqrt(1 + abs(x) ** 2) + np.log1p(abs(_like(y, x))),
    lambda x, y, s: np.tanh(x.real) * x[..., ::-1, :],
    lambda x, y, s: x[..., ::2, -2:],
    lambda x, y, s: x.reshape(*x.shape[:-2], x.shape[-1], x.shape[-2]),
    lambda x, y, s: _joined(np.concatenate, x, y, -1)[..., :9],
    lambda x, y, s: _joined(np.stack, x, y, -2).sum(axis=-2),
    lambda x, y, s: np.tril(x) + np.triu(_like(y, x), 2),
    lambda x, y, s: np.linalg.diagonal(x)[..., None] * _fitted(y, 1, 3),
    lambda x, y, s: x - np.trace(x, axis1=-2, axis2=-1)[..., None, None],
    lambda x, y, s: x / (1 + abs(x).max(axis=-1, keepdims=True)) + x.mean(axis=-2, keepdims=True),
    lambda x, y, s: _square(x) + np.eye(min(x.shape[-2:]), dtype="float32"),
    lambda x, y, s: np.einsum("...ij,...ik,...il->...jl", x, _like(y, x), x),
    lambda x, y, s: (x[..., None] * _like(y, x)[..., None, :]).sum(axis=-3),
    lambda x, y, s: _updated(x, y),
]
SOLVING_STEPS = [
    lambda x, y, s: np.linalg.cholesky(_definite(x)),
    lambda x, y, s: np.linalg.solve(_definite(x), _fitted(y, x.shape[-2], y.shape[-1])),
    lambda x, y, s: np.linalg.inv(_definite(x))[..., ::-1],
]


def random_program(seed, length, solves=False):
    """A function of three arrays and a number, with two results."""
    random = np.random.default_rng(seed)
    steps = ARRAY_STEPS + SOLVING_STEPS * 2 * solves
    # Each step takes one of the last values, so that few are dead.
    chosen = [
        (steps[random.integers(len(steps))], -int(random.integers(1, 3)), int(random.integers(3 + position)))
        for position in range(length)
    ]

    def program(a, shared, b, number):
        values = [shared, a, b]
        for step, first, second in chosen:
            value = step(values[first], values[second], number)
            values.append(value / (1 + abs(value).mean(axis=(-2, -1), keepdims=True)))
        return values[-1], values[-2]

    return program


def random_arguments(seed, dtypes, batches=((37,), (37,)), most=7):
    random = np.random.default_rng(seed)

    def array(batch, dtype):
        values = random.normal(size=(2, *batch, *random.integers(1, most + 1, 2)))
        return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)

    return array(batches[0], dtypes[0]), array((), dtypes[0]), array(batches[1], dtypes[1]), float(random.normal())
