"""The oracle: a product in a wider type, with an element-wise bound on the error that rounding can explain."""

import ctypes
import itertools
import mmap

import ml_dtypes
import numpy as np

import batchgemm as bg

TYPES = ("float32", "float64", "complex64", "complex128")
OP_PAIRS = ["".join(pair) for pair in itertools.product("NTC", repeat=2)]
ROGUE = -101  # fills the padding


def draw(random, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.3
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    real, imag = random.uniform(-1, 1, (2, *shape))
    return np.asarray(real + 1j * imag if dtype.kind == "c" else real, dtype)


def factors(dtype):
    """The alphas and the betas of the reference BLAS tests."""
    return ((0, 1, 0.7 - 0.9j), (0, 1, 1.3 - 1.1j)) if np.dtype(dtype).kind == "c" else ((0, 1, 0.7), (0, 1, 1.3))


def apply(op, x):
    return x if op == "N" else x.mT if op == "T" else x.mT.conj()


def _widened(x, wide):
    return (x.astype("float32") if x.dtype.name == "bfloat16" else x).astype(wide)


def assert_product(result, a, b, c=None, alpha=1, beta=0, ops="NN"):
    """Each of k terms meets at most k roundings in any order of summation, and alpha and beta add four more.

    A complex operation errs by at most 2 * sqrt(2) times as much as a real one. `eps` is two roundings.
    """
    wide = np.clongdouble if result.dtype.kind == "c" else np.longdouble
    left, right = apply(ops[0], _widened(a, wide)), apply(ops[1], _widened(b, wide))
    expected, scale = alpha * (left @ right), abs(alpha) * (abs(left) @ abs(right))
    if beta != 0:
        expected, scale = expected + beta * _widened(c, wide), scale + abs(beta) * abs(_widened(c, wide))
    assert result.shape == expected.shape
    own = ml_dtypes.finfo(result.dtype)
    # 16-bit types are summed in float32, which NVIDIA's matrix units may truncate, and rounded once.
    is_narrow = (a.dtype.itemsize == b.dtype.itemsize == 2 and a.dtype.kind not in "iu") or own.bits == 16
    eps, share = (np.finfo("float32").eps, 1.5) if is_narrow else (own.eps, 1.5 if result.dtype.kind == "c" else 0.51)
    bound = (
        (left.shape[-1] + 4) * share * eps * scale + is_narrow * float(own.eps) * 0.51 * abs(expected) + float(own.tiny)
    )
    result = _widened(result, wide)
    wrong = ~(abs(result - expected) <= bound)
    assert not wrong.any(), f"{wrong.sum()} wrong of {wrong.size}, first at {np.argwhere(wrong)[0]}"


class Padded:
    """A stack of matrices inside a larger allocation of rogue values."""

    def __init__(self, xp, values, order, padding):
        batch, rows, cols = values.shape
        lines, length = (rows, cols) if order == "C" else (cols, rows)
        leading = length + padding
        member = lines * leading + padding
        self._layout = values.shape, (member, leading, 1) if order == "C" else (member, 1, leading), 16 * padding
        self._before = np.full(batch * member + 32 * padding + 1, ROGUE).astype(values.dtype)
        self._inside(self._before)[...] = values
        self._xp, self._memory = xp, xp.array(self._before)
        self.array = xp.view(self._memory, *self._layout)

    def _inside(self, memory):
        shape, strides, offset = self._layout
        return np.ndarray(shape, memory.dtype, memory, offset * memory.itemsize, [s * memory.itemsize for s in strides])

    def assert_unchanged(self):
        assert self._xp.host(self._memory).tobytes() == self._before.tobytes(), "an input was written"

    def result(self):
        """The matrices now. The padding must be as it was."""
        now = self._xp.host(self._memory).copy()
        values = self._inside(now).copy()
        self._inside(now)[...] = self._inside(self._before)
        assert now.tobytes() == self._before.tobytes(), "the padding was written"
        return values


def between_guard_pages(values, at_end):
    """A copy that touches a page which cannot be read."""
    pages = -(-values.nbytes // mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), "u1")
    for page in 0, pages + 1:
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    start = (pages + 1) * mmap.PAGESIZE - values.nbytes if at_end else mmap.PAGESIZE
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def planned(a, b, c=None, *, out=None, **arguments):
    return bg.plan(a, b, c, out=out, **arguments)(a, b, c, out=out)


def check_gemm(xp, dtype, size, ops="NN", alpha=1, beta=0, *, batch=3, order="C", padding=1, call=bg.gemm, **arguments):
    """One in-place product by the reference BLAS method. What must not be read is NaN."""
    (m, n, k), random = size, np.random.default_rng(size)
    a = draw(random, (batch, m, k) if ops[0] == "N" else (batch, k, m), dtype)
    b = draw(random, (batch, k, n) if ops[1] == "N" else (batch, n, k), dtype)
    c = draw(random, (batch, m, n), dtype)
    stored = (
        Padded(xp, x if factor else np.full_like(x, np.nan), order, padding)
        for x, factor in ((a, alpha), (b, alpha), (c, beta))
    )
    left, right, target = stored
    returned = call(
        left.array, right.array, target.array,
        alpha=alpha, beta=beta, trans_a=ops[0], trans_b=ops[1], out=target.array, **arguments,
    )  # fmt: skip
    assert returned is target.array
    result = target.result()
    try:
        assert_product(result, a, b, c, alpha, beta, ops)
    except AssertionError as error:
        raise AssertionError(f"{dtype} {size} {ops} alpha={alpha} beta={beta} batch={batch} {order}: {error}") from None
    left.assert_unchanged()
    right.assert_unchanged()
    return result
