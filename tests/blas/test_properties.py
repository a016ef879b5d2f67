"""Random shapes, strides and types."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import batchgemm as bg
from tests.libraries import Numpy
from tests.reference import OP_PAIRS, TYPES, assert_product, draw, factors

sizes = st.one_of(st.integers(0, 5), st.integers(1, 40))


@st.composite
def layouts(draw_from, shape, may_repeat=True):
    """Strides that permute, step, reverse and repeat the axes, the offset of the first element, and the size."""
    strides, size = [0] * len(shape), 1
    for axis in draw_from(st.permutations(range(len(shape)))):
        strides[axis] = size * draw_from(st.sampled_from([1, 1, 1, -1, 2] + [0] * may_repeat))
        size = max(size, abs(strides[axis]) * shape[axis]) + draw_from(st.integers(0, 1))
    offset = sum(-stride * max(extent - 1, 0) for stride, extent in zip(strides, shape, strict=True) if stride < 0)
    return strides, offset, size + 1


def strided(xp, data, shape, dtype, may_repeat=True):
    strides, offset, size = data.draw(layouts(shape, may_repeat))
    memory = draw(np.random.default_rng(math.prod(shape)), (size,), dtype)
    if 0 in shape:
        return xp.array(np.empty(shape, dtype)), np.empty(shape, dtype)
    return xp.view(xp.array(memory), shape, strides, offset), Numpy().view(memory, shape, strides, offset)


@settings(max_examples=400)
@given(st.data(), st.sampled_from(TYPES), st.sampled_from(OP_PAIRS), sizes, sizes, sizes)
def test_gemm_on_any_strides(xp, data, dtype, ops, m, n, k):
    batches = data.draw(mutually_broadcastable_shapes(num_shapes=3, max_dims=3, min_side=1, max_side=4))
    for_a, for_b, for_c = batches.input_shapes
    a, host_a = strided(xp, data, (*for_a, *((m, k) if ops[0] == "N" else (k, m))), dtype)
    b, host_b = strided(xp, data, (*for_b, *((k, n) if ops[1] == "N" else (n, k))), dtype)
    c, host_c = strided(xp, data, (*for_c, m, data.draw(st.sampled_from([n, 1]))), dtype)
    out = strided(xp, data, (*batches.result_shape, m, n), dtype, False)[0] if data.draw(st.booleans()) else None
    alpha, beta = (data.draw(st.sampled_from(values[1:])) for values in factors(dtype))
    result = bg.gemm(a, b, c, alpha=alpha, beta=beta, trans_a=ops[0], trans_b=ops[1], out=out)
    assert_product(xp.host(result), host_a, host_b, host_c, alpha, beta, ops)


@settings(max_examples=300)
@given(st.data(), mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=5, min_side=0, max_side=5))
def test_matmul_follows_numpy(xp, data, shapes):
    (a, host_a), (b, host_b) = (strided(xp, data, shape, "int32") for shape in shapes.input_shapes)
    np.testing.assert_array_equal(xp.host(bg.matmul(a, b)), host_a @ host_b, strict=True)


@settings(max_examples=100)
@given(st.data(), st.integers(1, 12))
def test_operands_that_share_one_buffer(xp, data, n):
    memory = draw(np.random.default_rng(n), (3 * n, 3 * n), "float32")
    corners = [data.draw(st.tuples(*[st.sampled_from([0, 1, n, 2 * n])] * 2, st.booleans())) for _ in range(4)]

    def blocks(whole):
        return [whole[i : i + n, j : j + n].T if flip else whole[i : i + n, j : j + n] for i, j, flip in corners]

    a, b, c, out = blocks(xp.array(memory))
    bg.gemm(a, b, c, beta=1.3, out=out)
    assert_product(xp.host(out), *blocks(memory)[:3], beta=1.3)


def test_more_batch_axes_than_a_kernel_has(xp):
    a, b = (
        draw(np.random.default_rng(0), (2, 1, 3, 1, 4, 5, 6), "float32"),
        draw(np.random.default_rng(0), (3, 1, 2, 1, 6, 9), "float32"),
    )
    assert_product(xp.host(bg.matmul(xp.array(a), xp.array(b))), a, b)
