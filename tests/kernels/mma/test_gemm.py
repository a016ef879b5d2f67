"""The Mma-tile kernel: natively on an H100, and emulated on every other device."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batchgemm as bg
from batchgemm.planning.offline import offline_product
from batchgemm_kernels.abi.mma_table import PRESETS
from tests.libraries import Cupy
from tests.reference import OP_PAIRS, TYPES, assert_product, check_gemm, draw, factors, planned

SIZES = [(1, 1, 1), (3, 2, 5), (8, 9, 0), (15, 17, 8), (33, 31, 40), (16, 70, 33), (65, 16, 96)]


@pytest.mark.parametrize(
    ("dtype", "engine"), [*itertools.product(TYPES, ["auto"]), ("float16", "matrix"), ("complex128", "fpu")]
)
def test_generic_kernels_with_every_op_pair(xp, on_sm_90, dtype, engine):
    scalings = itertools.cycle(itertools.product(*factors(dtype), "CF"))
    for size, ops in itertools.product(SIZES, OP_PAIRS):
        alpha, beta, order = next(scalings)
        if engine != "matrix" or (alpha and size[2] > 8):
            check_gemm(xp, dtype, size, ops, alpha, beta, order=order, batch=9, options=on_sm_90(engine=engine))


# Dense members that are copied flat, aligned ones that move in granules, and padded ones that move by elements.
SPECIALISED = [
    ("float32", (3, 3, 3), "NT", 0),
    ("float16", (13, 13, 13), "TN", 0),
    ("complex64", (4, 4, 4), "CC", 0),
    ("float64", (16, 16, 16), "NN", 0),
    ("float32", (6, 40, 9), "NN", 0),
    ("float32", (30, 27, 70), "TT", 1),
    ("float16", (32, 32, 32), "NN", 0),
    ("float64", (24, 24, 24), "TN", 0),
    ("complex128", (30, 17, 20), "NC", 2),
    ("float64", (20, 20, 150), "NC", 0),  # on a config that is cut to its size
]


@pytest.mark.parametrize(("dtype", "size", "ops", "padding"), SPECIALISED)
def test_a_specialised_kernel_is_right_and_keeps_the_bits(xp, on_sm_90, dtype, size, ops, padding):
    alpha, beta = (values[2] for values in factors(dtype))
    results = [
        check_gemm(xp, dtype, size, ops, alpha, beta, batch=37, padding=padding, options=on_sm_90(), call=call)
        for call in (bg.gemm, planned)
    ]
    assert results[0].tobytes() == results[1].tobytes()


@pytest.mark.parametrize(
    ("dtype", "size"), [(dtype, size) for dtype, table in PRESETS.items() for size in table], ids=str
)
def test_every_preset_on_and_beside_its_size(cupy, dtype, size):
    """Too slow to emulate, so without a GPU the presets are only compiled."""
    m, n, k = size
    alphas, betas = factors(dtype)
    ops = OP_PAIRS[sum(size) % 9]
    batch = max(1, min(300, 10**6 // (m * n * k)))
    # The oracle is slow, and a K of 130 already has several K blocks and a partial one.
    for shape, padding in ((m, n, min(k, 128)), 0), ((max(m - 1, 1), max(n - 1, 1), min(k + 1, 130)), 1):
        arguments = Cupy(cupy), dtype, shape, ops, alphas[2], betas[2 * padding]
        plain, special = (
            check_gemm(*arguments, batch=batch, padding=padding, call=call) for call in (bg.gemm, planned)
        )
        assert plain.tobytes() == special.tobytes()


@pytest.mark.parametrize("ops", ["NN", "NT", "TN", "TT"])
@pytest.mark.parametrize(
    ("dtype", "size", "padding"),
    [
        ("bfloat16", (256, 256, 320), 0),
        ("float16", (192, 192, 64), 8),
        ("bfloat16", (136, 200, 72), 0),
        ("float16", (100, 90, 130), 2),
        ("bfloat16", (131, 97, 75), 0),
    ],
)
def test_wgmma_has_the_bits_of_the_generic_kernel(cupy, dtype, size, padding, ops):
    if not any(device.has_warpgroups for device in bg.devices()):
        pytest.skip("needs a Hopper GPU")
    assert "wgmma" in offline_product("sm_90", dtype, size, ops).launch(True).description
    plain, special = (
        check_gemm(Cupy(cupy), dtype, size, ops, 0.5, 1, batch=2, padding=padding, call=call)
        for call in (bg.gemm, planned)
    )
    assert plain.tobytes() == special.tobytes()


def test_wgmma_with_a_split_k_and_with_carries(cupy):
    a, b = (draw(np.random.default_rng(0), shape, "float16") for shape in ((128, 40_000), (40_000, 128)))
    for dispatch in "tiles", "split_k", "stream_k":
        arguments = {"out_dtype": "float32", "options": bg.Options(dispatch=dispatch)}
        special, plain = (call(cupy.asarray(a), cupy.asarray(b), **arguments).get() for call in (planned, bg.gemm))
        assert special.tobytes() == plain.tobytes()
        exact, sizes = a.astype(float) @ b.astype(float), abs(a).astype(float) @ abs(b).astype(float)
        between_carries = 4096
        assert (abs(special - exact) <= between_carries * np.finfo("float32").eps * sizes).all()


def test_broadcast_operands_and_several_batch_axes(xp, on_sm_90):
    random = np.random.default_rng(0)
    a, b, c = (draw(random, shape, "float32") for shape in ((5, 37, 3, 3), (5, 1, 3, 3), (3,)))
    result = planned(xp.array(a), xp.array(b), xp.array(c), beta=1, options=on_sm_90())
    assert_product(xp.host(result), a, b, c, beta=1)


def test_int8_is_summed_in_int32(xp, on_sm_90):
    random = np.random.default_rng(0)
    a, b = draw(random, (3, 20, 64), "int8"), draw(random, (3, 64, 32), "int8")
    for call in bg.gemm, planned:
        result = call(xp.array(a), xp.array(b), out_dtype="int32", options=on_sm_90(engine="matrix"))
        np.testing.assert_array_equal(xp.host(result), a.astype("int32") @ b, strict=True)


def test_a_short_k_is_padded_with_zeros(xp, on_sm_90):
    check_gemm(xp, "float64", (20, 20, 3), options=on_sm_90(engine="matrix"), call=planned)


def test_sm_80_has_its_own_float64_atom(xp):
    options = bg.Options(emulate="sm_80", engine="matrix")
    a = xp.array(np.ones((2, 20, 20)))
    assert "m8n8k4.row.col.f64.f64.f64.f64 (emulated)" in str(bg.plan(a, a, options=options))
    check_gemm(xp, "float64", (33, 20, 41), "TN", 0.7, 1.3, options=options)


def test_tf32_is_opt_in(xp, on_sm_90):
    a, eye = xp.array(np.full((2, 32, 32), 1 + 2**-12, "float32")), xp.array(np.eye(32, dtype="float32"))
    assert (xp.host(bg.gemm(a, eye, options=on_sm_90())) == np.float32(1 + 2**-12)).all()
    assert (xp.host(bg.gemm(a, eye, options=on_sm_90(tf32=True, engine="matrix"))) == 1).all()
    with pytest.raises(ValueError, match=r"no matrix instruction that sums float32 times float32.*tf32=True"):
        bg.gemm(a, eye, options=on_sm_90(engine="matrix"))


def test_a_cpu_has_no_matrix_engine(host):
    with pytest.raises(ValueError, match=r"opencl:cpu.* has no matrix instruction"):
        bg.gemm(np.ones((16, 16)), np.ones((16, 16)), options=bg.Options(engine="matrix"))


@pytest.mark.parametrize("dtype", [*TYPES, "float16", "bfloat16"])
@settings(max_examples=30)
@given(st.data(), st.sampled_from(OP_PAIRS), st.sampled_from("CF"))
def test_random_shapes_keep_their_bits_when_specialised(cupy, dtype, data, ops, order):
    size = data.draw(st.tuples(*[st.one_of(st.integers(1, 12), st.integers(1, 48), st.integers(1, 150))] * 3))
    alpha, beta = factors(dtype)[0][2], data.draw(st.sampled_from(factors(dtype)[1]))
    layout = {
        "order": order,
        "padding": data.draw(st.sampled_from([0, 0, 1, 8])),
        "batch": data.draw(st.sampled_from([1, 3, 21])),
    }
    plain, special = (
        check_gemm(Cupy(cupy), dtype, size, ops, alpha, beta, call=call, **layout) for call in (bg.gemm, planned)
    )
    assert plain.tobytes() == special.tobytes()
