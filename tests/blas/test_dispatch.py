"""Cuts of K, walks and work-group options, on each family of kernels."""

import dataclasses

import numpy as np
import pytest

import batchgemm as bg
from batchgemm.planning.offline import dense_product, offline_device
from tests.libraries import Cupy
from tests.reference import assert_product, check_gemm, draw, planned


def test_split_k_is_right_and_keeps_its_bits_on_the_shapes_own_kernel(xp, options):
    for size, ops, across, order in (
        ((9, 7, 70), "NN", 3, "C"),
        ((20, 17, 700), "TT", 40, "F"),
        ((5, 5, 4), "NT", 4, "C"),
    ):
        check_gemm(xp, "float32", size, ops, 0.7, 1.3, order=order, options=options(split_k=(across, 1)))
    check_gemm(xp, "float32", (5, 5, 40), "NN", 0, 1.3, options=options(split_k=(2, 1)))
    plain, special = (
        check_gemm(
            xp, "float32", (16, 12, 1000), "TN", 0.7, 1.3, padding=0, options=options(dispatch="split_k"), call=call
        )
        for call in (bg.gemm, planned)
    )
    assert plain.tobytes() == special.tobytes()


def test_stream_k_with_a_walk_and_a_cut_inside_groups(xp, options):
    inside = 1 if options() == bg.Options() and not isinstance(xp, Cupy) else 2
    chosen = options(dispatch="stream_k", split_k=(1, inside), walk="hilbert", scramble="mn", persistent=True)
    check_gemm(xp, "float32", (70, 67, 150), "NT", 0.7, 1.3, batch=5, options=chosen)


def test_atomics(xp, options):
    chosen = options(split_k=(4, 1), deterministic=False)
    for _ in range(2):
        check_gemm(xp, "complex64", (7, 9, 100), "CN", 0.7 - 0.9j, 1.3j, options=chosen)


def test_atomics_on_integers_and_doubles(xp):
    random, chosen = np.random.default_rng(0), bg.Options(split_k=(3, 1), deterministic=False)
    a, b = draw(random, (2, 5, 70), "int8"), draw(random, (2, 70, 9), "int8")
    result = bg.gemm(xp.array(a), xp.array(b), out_dtype="int32", options=chosen)
    np.testing.assert_array_equal(xp.host(result), a.astype("int32") @ b)
    check_gemm(xp, "float64", (3, 1, 200), options=chosen)


def test_both_counts_combine_on_the_matrix_engine(xp, on_sm_90):
    check_gemm(xp, "float16", (20, 20, 200), beta=1.3, options=on_sm_90(engine="matrix", split_k=(3, 2)))


def test_a_cpu_cuts_k_inside_a_group_with_the_kernel_that_has_groups(host):
    a, chosen = draw(np.random.default_rng(0), (2, 20, 20), "float32"), bg.Options(dispatch="split_k_local")
    product = bg.plan(a, a, options=chosen)
    assert "split_k_local, 2 parts" in str(product)
    assert "wide_tile" in str(product)
    assert_product(product(a, a), a, a)


def test_work_group_options(xp, on_sm_90):
    chosen = on_sm_90(work_group="shrinkable", prefetch=2, sync=1, access="unaligned", dispatch="tiles")
    a = xp.array(np.ones((3, 30, 100), "float32"))
    assert "shrinkable" in (text := str(bg.plan(a, a, trans_b="T", options=chosen)))
    assert all(part in text for part in ("prefetch 2 K block(s)", "a barrier every 1", "moves aligned to 4 bytes"))
    check_gemm(xp, "float32", (30, 30, 100), "NT", padding=0, options=chosen)
    check_gemm(xp, "float32", (70, 9, 20), options=bg.Options(tile=bg.WideTile(32, 32), work_group="dynamic", sync=4))


def test_a_long_k_is_split_by_default_and_gives_the_same_bits_every_time(xp):
    a, b = (xp.array(draw(np.random.default_rng(0), shape, "float32")) for shape in ((8, 40_000), (40_000, 8)))
    results = [xp.host(call(a, b)) for call in (bg.matmul, bg.gemm, planned, planned)]
    assert len({each.tobytes() for each in results}) == 1
    assert_product(results[0], xp.host(a), xp.host(b))
    assert ("split_k" in str(bg.plan(a, b))) == (max(each.compute_units for each in bg.devices()) > 1)


def on_an_h100(shape, batch, **options):
    device = dataclasses.replace(offline_device("sm_90"), compute_units=132)
    return dense_product("gemm", device, "float64", shape, batch, options=bg.Options(**options)).launch_plan(True)


def test_the_decision_tree():
    assert on_an_h100((16, 16, 65536), 2).policy.splits > 32
    assert [each.role for each in on_an_h100((16, 16, 65536), 2, dispatch="tiles").launches] == ["product"]
    assert [each.role for each in on_an_h100((64, 64, 8192), 133).launches] != ["product"]
    for shape, batch in ((64, 64, 8192), 132 * 12), ((16, 16, 16), 3), ((64, 64, 64), 133):
        assert on_an_h100(shape, batch).workspace == 0
    assert all("atomic" not in repr(each.spec) for each in on_an_h100((16, 16, 65536), 2).launches)


def test_no_option_is_accepted_and_ignored():
    shape, changes = (20, 300, 600), [
        {"dispatch": "split_k"}, {"dispatch": "split_k_local"}, {"dispatch": "stream_k"}, {"split_k": (3, 1)},
        {"split_k": (3, 1), "deterministic": False}, {"walk": "nmk"}, {"swizzle": 2}, {"scramble": "n"},
        {"persistent": True}, {"work_group": "dynamic"}, {"prefetch": 0}, {"sync": 1}, {"access": "unaligned"},
        {"engine": "fpu"}, {"tile": bg.WideTile(32, 32)}, {},
    ]  # fmt: skip
    recipes = [on_an_h100(shape, 5000, **each) for each in changes]
    assert len({tuple((x.spec, x.arguments) for x in launch_plan.launches) for launch_plan in recipes}) == len(changes)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"dispatch": "waves"}, ValueError, "dispatch must be one of"),
        ({"split_k": 4}, TypeError, r"must be a pair \(across, inside\)"),
        ({"split_k": (0, 1)}, ValueError, "across must be from 1"),
        ({"split_k": (2, 1), "dispatch": "tiles"}, ValueError, r"needs a split_k of \(1, 1\)"),
        ({"split_k": (2, 1), "dispatch": "stream_k"}, ValueError, "splits K by itself"),
        ({"split_k": (2, 1), "dispatch": "split_k_local"}, ValueError, "more than 1 inside"),
        ({"swizzle": 2.0}, TypeError, "swizzle must be an int"),
        ({"split_k": (10, 1)}, ValueError, "gemm: options.split_k is .* K has only 9"),
        ({"sync": 2}, ValueError, "gemm: the CPU kernels have one work-item"),
        ({"work_group": "dynamic"}, ValueError, "one work-item"),
        ({"access": "aligned"}, ValueError, "multiples of 16 bytes"),
        ({"kernel": "wide_tile", "prefetch": 2}, ValueError, "one K block ahead"),
        ({"emulate": "sm_90", "prefetch": 5}, ValueError, "4 K blocks at most"),
        ({"tile": bg.WideTile(64, 64), "split_k": (1, 8)}, ValueError, "needs work-groups of 2048"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(host, given, error, message):
    a, out = np.ones((9, 9), "float32"), np.zeros((9, 9), "float32")
    with pytest.raises(error, match=message):
        bg.gemm(a, a, out=out, options=bg.Options(**given))
    assert not out.any()
