import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import batchgemm as bg
from batchgemm.planning.gemm.wide_configs import cut_rows, rows_for
from batchgemm.planning.offline import offline_device, offline_product
from batchgemm_kernels.abi.scalars import SCALAR_TYPES
from batchgemm_kernels.abi.wide_tile_table import GENERIC_WIDE_TILES, WIDE_TILES
from tests.reference import OP_PAIRS, TYPES, assert_product, between_guard_pages, check_gemm, draw, factors, planned
from tests.sampling import IS_LARGE, every, pairs

WIDE = bg.Options(kernel="wide_tile")


@pytest.mark.parametrize(
    ("tile", "dtype"), pairs(GENERIC_WIDE_TILES, TYPES), ids=lambda x: x if x in TYPES else f"{x.m}x{x.n}"
)
def test_every_generic_config_with_every_op_pair_around_its_edges(xp, tile, dtype):
    around = [(1, size - 1, size, size + 1, 2 * size + 3) for size in (tile.m, tile.n, tile.k)]
    random, scalings = (
        np.random.default_rng(0),
        itertools.cycle(itertools.product(factors(dtype)[0][1:], factors(dtype)[1])),
    )
    for ops, order in itertools.product(OP_PAIRS, "CF"):
        size = tuple(int(random.choice(sizes)) for sizes in around)
        check_gemm(xp, dtype, size, ops, *next(scalings), order=order, batch=5, options=bg.Options(tile=tile))
    for size in (tile.m, tile.n, 0), (0, 3, 3):
        check_gemm(xp, dtype, size, "NN", 1, factors(dtype)[1][2], options=bg.Options(tile=tile))
    check_gemm(xp, dtype, (5, 5, 5), "NN", 0, 0, options=bg.Options(tile=tile))


def assert_right_with_the_generic_bits(xp, dtype, size, ops, options, beta=1.3, **layout):
    special, plain = (
        check_gemm(xp, dtype, size, ops, 0.7, beta, options=options, call=call, **layout) for call in (planned, bg.gemm)
    )
    assert special.tobytes() == plain.tobytes()


ROWS = [(dtype, row) for dtype in TYPES for row in rows_for(offline_device("pvc"), SCALAR_TYPES[dtype])]


@pytest.mark.parametrize(("dtype", "row"), every(13, ROWS), ids=str)
def test_every_row_of_the_table_over_several_k_blocks(xp, dtype, row):
    size = 2 * row.m, row.n, 100
    tile, *_ = cut_rows((row,), size, SCALAR_TYPES[dtype], 32 << 10)
    ops = OP_PAIRS[WIDE_TILES.index(row) % 9]
    check_gemm(xp, dtype, size, ops, 0.7, 1.3, batch=7, padding=0, options=bg.Options(tile=tile), call=planned)


# Dense members that are read as one line, aligned rows that end inside a chunk, and rows with no alignment.
@pytest.mark.parametrize(
    ("dtype", "size", "ops", "padding"),
    [
        ("float32", (3, 3, 3), "NT", 0),
        ("float32", (15, 15, 15), "TN", 0),
        ("float32", (9, 1, 4), "NN", 0),
        ("float32", (21, 21, 133), "TN", 3),
        ("float32", (21, 21, 133), "NT", 3),
        ("float64", (70, 23, 37), "NC", 0),
        ("complex64", (27, 27, 27), "CC", 0),
        ("complex128", (1, 40, 70), "NC", 1),
        ("float16", (6, 40, 9), "NN", 0),
        ("float32", (5, 6, 0), "NN", 0),
    ],
)
def test_a_config_cut_to_the_member_keeps_the_bits(xp, dtype, size, ops, padding):
    assert_right_with_the_generic_bits(xp, dtype, size, ops, WIDE, batch=37, padding=padding)


@settings(max_examples=200 if IS_LARGE else 2)
@given(st.data(), st.sampled_from(TYPES), st.sampled_from(OP_PAIRS), st.sampled_from("CF"))
def test_random_configs_of_the_callers_own(xp, data, dtype, ops, order):
    def one_of(*values):
        return data.draw(st.sampled_from(values))

    thread_m, thread_n, lanes_m, lanes_n = (
        one_of(4, 1, 2, 8),
        one_of(2, 1, 4, 6),
        one_of(5, 1, 2, 8),
        one_of(7, 1, 3, 4),
    )
    members = -(-one_of(32, 100) // (lanes_m * lanes_n))
    tile = bg.WideTile(thread_m * lanes_m, thread_n * lanes_n, one_of(6, 4, 16), thread_m, thread_n, members=members)
    assume(members * (tile.m + tile.n) * tile.k <= 2000)
    size = tuple(max(one_of(side - 1, side, 2 * side + 1), 1) for side in (tile.m, tile.n, tile.k))
    layout = {"order": order, "padding": one_of(0, 1, 3, 4), "batch": one_of(37, 1)}
    assert_right_with_the_generic_bits(xp, dtype, size, ops, bg.Options(tile=tile), one_of(1.3, 0), **layout)


@pytest.mark.parametrize("at_end", [False, True])
def test_wide_loads_stay_inside_the_operands(host, at_end):
    values = draw(np.random.default_rng(0), (3, 37, 3, 3), "float32")
    a, b, c = (between_guard_pages(each, at_end) for each in values)
    assert_product(planned(a, b, c, beta=1, out=c, options=WIDE), *values, beta=1)


def test_a_shared_operand_an_epilogue_and_a_long_k(xp):
    random = np.random.default_rng(0)
    a, b, bias = (draw(random, shape, "float32") for shape in ((3, 11, 5, 1100), (3, 1, 1100, 8), (8,)))
    options = bg.Options(kernel="wide_tile", dispatch="tiles")
    special, plain = (
        xp.host(call(xp.array(a), xp.array(b), epilogue=bg.Epilogue(bias=xp.array(bias)), options=options))
        for call in (planned, bg.gemm)
    )
    assert_product(special, a, b, bias, beta=1)
    assert special.tobytes() == plain.tobytes()


@settings(max_examples=150)
@given(
    st.sampled_from([("dg2", "float32"), ("dg2", "complex64"), *(("pvc", dtype) for dtype in TYPES)]),
    st.tuples(*[st.one_of(st.integers(1, 16), st.integers(1, 70), st.integers(1, 10_000))] * 3),
    st.sampled_from(OP_PAIRS),
)
def test_any_shape_gets_a_cut_that_leaves_room_for_two_groups(where, size, ops):
    launch = offline_product(*where, size, ops).launch(True)
    assert "cut to the member's size" in launch.description
    assert launch.local_size <= 64 << 10


def test_tiny_members_share_a_group_and_a_long_k_is_fetched_ahead():
    assert offline_product("pvc", "float64", (3, 3, 3)).launch(True).members >= 8
    for prefetch, expected in (None, "1 K block(s) ahead"), (0, "none"):
        options = bg.Options(prefetch=prefetch)
        launch = offline_product("pvc", "float64", (20, 20, 700), options=options).launch(True)
        assert (launch.prefetch, launch.alignment) == (expected, 16)


def test_a_config_for_several_members_serves_mixed_sizes_if_one_fills_a_group(xp):
    a = [xp.array(np.ones((n, n), "float32")) for n in (3, 5)]
    results = bg.grouped_gemm(a, a, options=bg.Options(tile=bg.WideTile(8, 8, 8, 2, 1, members=2)))
    assert [set(xp.host(result).flat) for result in results] == [{3}, {5}]
    with pytest.raises(ValueError, match="mixed sizes each need a work-group"):
        bg.grouped_gemm(a, a, options=bg.Options(tile=bg.WideTile(4, 4, 8, 1, 1, members=2)))


def test_a_row_of_the_callers_own(xp):
    check_gemm(xp, "float32", (50, 33, 11), "TN", 0.7, 1.3, options=bg.Options(tile=bg.WideTile(48, 10, 5, 6, 2)))


def test_broadcast_batches_and_other_types(xp):
    random = np.random.default_rng(0)
    a, b = draw(random, (3, 1, 5, 4), "int16"), draw(random, (2, 4, 6), "float32")
    assert_product(xp.host(bg.gemm(xp.array(a), xp.array(b), options=WIDE)), a, b)


def test_more_tiles_than_work_groups(xp, monkeypatch):
    monkeypatch.setattr("batchgemm.planning.gemm.wide_tile.max_grid_size", lambda *_: 5)
    check_gemm(xp, "float32", (9, 17, 9), batch=7, options=bg.Options(tile=bg.WideTile(8, 8, 8, 2, 1, members=3)))


def test_a_row_serves_only_its_ops(xp):
    transposing = bg.Options(tile=bg.WideTile(32, 32, op_a="N", op_b="T"))
    check_gemm(xp, "float32", (5, 6, 7), "NC", options=transposing)  # for real types "C" is "T"
    for dtype, ops in ("complex64", "NC"), ("float32", "TT"):
        with pytest.raises(ValueError, match=r"options\.tile serves op_a='N' and op_b='T'"):
            check_gemm(xp, dtype, (5, 6, 7), ops, options=transposing)


def test_a_row_too_large_for_the_device_is_refused(xp):
    with pytest.raises(ValueError, match="bytes of local memory"):
        check_gemm(xp, "complex64", (2, 2, 2), options=bg.Options(tile=bg.WideTile(256, 256, 256, 8, 8)))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"m": 66, "n": 64}, "thread_m=4 does not divide m=66"),
        ({"m": 16, "n": 16}, "16 items"),
        ({"m": 256, "n": 128}, "2048 items"),
        ({"m": 33, "n": 16, "k": 3, "thread_m": 1}, "16-byte granules"),
        ({"m": 64, "n": 48, "thread_n": 3}, "whole bands"),
        ({"m": 64, "n": 64, "members": 5}, "1280 items"),
        ({"m": 64, "n": 64, "members": 0}, "members must be positive"),
        ({"m": 0, "n": 64}, "m must be positive"),
        ({"m": 64, "n": 64, "op_a": "H"}, "op_a must be"),
        ({"m": 64, "n": 64, "k": 10**6}, "at most 256"),
    ],
)
def test_an_invalid_row_is_refused_when_it_is_built(row, message):
    with pytest.raises(ValueError, match=message):
        bg.WideTile(**row)
