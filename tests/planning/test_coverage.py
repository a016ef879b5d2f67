"""The kernels' tile scheduler, run on the CPU device for a GPU that is not here, visits all the work exactly once."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("dpctl")

import batchgemm as bg
from batchgemm.planning.offline import dense_product, offline_device
from batchgemm_kernels.abi.gemm_features import RASTER_ORDERS
from tests.planning.scheduler_trace import work_tiles_of

pytestmark = pytest.mark.usefixtures("host")
SMALL_TILE = bg.WideTile(8, 8, 8, 2, 1)


def launch_plan_of(shape, batch, compute_units, options):
    device = dataclasses.replace(offline_device("sm_90"), compute_units=compute_units)
    return dense_product("test", device, "float32", shape, batch, options=options).launch_plan(True)


def corner(launch, work_tile, shape):
    """The member, row, column and first k of a work tile on dense operands."""
    m, n, k = shape
    in_a, in_b = (work_tile["b"], work_tile["a"]) if launch.swaps_operands else (work_tile["a"], work_tile["b"])
    member, row, first = np.unravel_index(in_a // 4, (1 << 20, m, k))
    _, _, col = np.unravel_index(in_b // 4, (1 << 20, k, n))
    return member, row, col, first


@settings(max_examples=400)
@given(
    st.tuples(st.integers(2, 150), st.integers(2, 150), st.integers(5, 300)),
    st.integers(1, 9),
    st.integers(1, 40),
    st.fixed_dictionaries(
        {
            "tile": st.sampled_from([None, SMALL_TILE]),
            "walk": st.sampled_from(RASTER_ORDERS),
            "swizzle": st.none() | st.integers(1, 7),
            "scramble": st.sampled_from([None, "m", "n", "mn"]),
            "persistent": st.booleans(),
            "work_group": st.sampled_from(["fixed", "dynamic", "shrinkable"]),
        }
    ),
    st.sampled_from([{"dispatch": "tiles"}, {"dispatch": "stream_k"}, {"dispatch": "split_k"}, {"split_k": (5, 2)}]),
)
def test_every_tile_and_every_k_block_is_taken_once(shape, batch, compute_units, raster, dispatch):
    launch_plan = launch_plan_of(shape, batch, compute_units, bg.Options(**raster, **dispatch))
    counts = np.zeros((batch, *shape), "u1")
    partial_tiles = []
    for launch in launch_plan.launches:
        if launch.role == "reduce":
            continue
        blocks = launch.params.blocks
        height, width = (blocks.n, blocks.m) if launch.swaps_operands else (blocks.m, blocks.n)
        for work_tile in work_tiles_of(launch):
            if launch.role == "partial":
                partial_tiles.append(work_tile["out"])
            if work_tile["k"]:
                member, row, col, first_k = corner(launch, work_tile, shape)
                end_member, end_k = member + work_tile["members"], first_k + work_tile["k"]
                assert end_member <= batch
                assert end_k <= shape[2]
                counts[member:end_member, row : row + height, col : col + width, first_k:end_k] += 1
    assert (counts == 1).all()
    assert len(set(partial_tiles)) == len(partial_tiles)
    if partial_tiles:
        assert max(partial_tiles) + launch_plan.main.params.aux.split_k.partial_size <= launch_plan.workspace


def order_of(rows, cols, batch=1, **options):
    shape = 8 * rows, 8 * cols, 8
    launch = launch_plan_of(shape, batch, 1, bg.Options(tile=SMALL_TILE, **options)).main
    corners = [corner(launch, work_tile, shape) for work_tile in work_tiles_of(launch)]
    return [(member, row // 8, col // 8) for member, row, col, _ in corners]


def test_each_walk_has_its_own_order():
    assert order_of(2, 3, walk="mnk") == [(0, row, col) for col in range(3) for row in range(2)]
    assert order_of(2, 3, walk="nmk") == [(0, row, col) for row in range(2) for col in range(3)]
    assert [member for member, _, _ in order_of(2, 2, 3, walk="linear")] == [0, 1, 2] * 4
    assert set(order_of(8, 8, walk="nested")[:16]) == set(itertools.product([0], range(4), range(4)))
    for walk, grid in ("boustrophedon", (5, 3)), ("hilbert", (8, 8)):
        steps = np.diff(order_of(*grid, walk=walk), axis=0)
        assert (abs(steps).sum(axis=1) == 1).all()
    assert {max(place) for place in order_of(8, 8, walk="hilbert")[:16]} == {0, 1, 2, 3}
    assert {row for _, row, _ in order_of(6, 5, swizzle=2)[:10]} == {0, 1}
    assert [row for _, row, _ in order_of(5, 2, walk="mnk", scramble="m")[:5]] == [0, 3, 1, 4, 2]
