import numpy as np

import batchgemm as bg
from tests.libraries import Numpy
from tests.linalg.test_like_scipy import leaves


def normal(*shape, dtype="float64", seed=0):
    values = np.random.default_rng([seed, *shape]).normal(size=(2, *shape))
    return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


def definite(*shape, dtype="float64"):
    x = normal(*shape, dtype=dtype)
    return x @ x.mT.conj() + np.eye(shape[-1], dtype=dtype)


def assert_close(found, expected, roundings=64, dtype=None):
    """Within so many roundings of each result's largest element, in its own type or in `dtype`."""
    for position, (own, other) in enumerate(zip(leaves(found), leaves(expected), strict=True)):
        if other is None:
            assert own is None
            continue
        own, other = np.asarray(own), np.asarray(other)
        assert (position, own.shape, own.dtype) == (position, other.shape, other.dtype)
        if other.dtype.kind in "biu":
            np.testing.assert_array_equal(own, other, f"result {position}")
        else:
            size = abs(other[np.isfinite(other)]).max(initial=0)
            bound = roundings * float(np.finfo(dtype or other.dtype).eps) * float(size)
            np.testing.assert_allclose(own, other, 0, bound, err_msg=f"result {position}")


def assert_fuses(function, *arguments, xp=None, kernels=None, **bound):
    """It gives what the plain function gives on NumPy's arrays, and if asked with so many fused kernels alone."""
    xp, fused = xp or Numpy(), bg.fuse(function)
    given = [
        xp.array(each) if isinstance(each, np.ndarray) and not isinstance(xp, Numpy) else each for each in arguments
    ]
    found = [each if each is None or isinstance(each, bool) else xp.host(each) for each in leaves(fused(*given))]
    with np.errstate(all="ignore"):
        assert_close(found, function(*arguments), **bound)
    if kernels is not None:
        plan = str(bg.plan(fused, *given))
        assert plan.count("kernel:") == plan.count(", fused: ") == kernels, plan


def kalman(x, p, z, f, q, h, r):
    x, p = f @ x, f @ p @ f.mT + q
    seen = h @ p
    gain = bg.linalg.solve(seen @ h.mT + r, seen, assume_a="pos").mT
    return x + gain @ (z - h @ x), p - gain @ seen


def kalman_arguments(count, n=6, m=3, dtype="float64"):
    x, z, f, h = (normal(*shape, dtype=dtype) / 2 for shape in ((count, n, 1), (count, m, 1), (n, n), (m, n)))
    p, q, r = (definite(*shape, dtype=dtype) for shape in ((count, n, n), (n, n), (count, m, m)))
    return x, p, z, f, q, h, r
