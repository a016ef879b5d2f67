"""The table of ops, the selector, and each op's lane layout."""

import dataclasses
import itertools

import pytest

from batchgemm_kernels.mma.layout import Layout, moved
from batchgemm_kernels.mma.ops import ARCHITECTURES, OPS, fma_op, ops_of
from batchgemm_kernels.mma.selector import select
from batchgemm_kernels.mma.tiling import Tiling
from batchgemm_kernels.scalars import SCALARS

BY_NAME = {op.name: op for op in OPS}


def documented(op, lane, i):
    """(row, k) of A, (k, column) of B and (row, column) of C in register i, by the formulas of the PTX manual."""
    group, thread = divmod(lane, 4)
    c = group + 8 * (i >= 2), 2 * thread + i % 2
    if op.operand.size >= 4:
        return (group + 8 * (i % 2), thread + 4 * (i // 2)), (thread + 4 * i, group), c
    if op.operand.size == 2:
        a = group + 8 * (i in (2, 3, 6, 7)), 2 * thread + i % 2 + 8 * (i >= 4)
        return a, (2 * thread + i % 2 + 8 * (i >= 2), group), c
    a = group + 8 * (4 <= i < 8 or i >= 12), 4 * thread + i % 4 + 16 * (i >= 8)
    return a, (4 * thread + i % 4 + 16 * (i >= 4), group), c


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_the_layouts_are_the_documented_ones_and_invertible(op):
    for index, (layout, axes) in enumerate(((op.a, "mk"), (op.b, "kn"), (op.c, "mn"))):
        for lane, register in itertools.product(range(op.wave), range(layout.registers)):
            place = {axis: layout.coordinate(axis, lane, register) for axis in axes}
            assert tuple(place.values()) == documented(op, lane, register)[index]
            assert layout.holder(**place) == (lane, register)


def test_an_op_checks_itself():
    op = BY_NAME["m16n8k16.float16"]
    with pytest.raises(ValueError, match="does not cover"):
        dataclasses.replace(op, b=Layout(op.b.lane, ("k0", "k0")))


@pytest.mark.parametrize(
    ("architecture", "operand", "block", "chosen"),
    [
        ("sm_90", "float64", (32, 32, 32), "m16n8k16"),
        ("sm_90", "float64", (32, 32, 24), "m16n8k8"),  # K is halved until it divides
        ("sm_90", "float64", (32, 32, 12), "m16n8k4"),
        ("sm_90", "float64", (32, 32, 3), "m16n8k4"),  # and then padded
        ("sm_90", "float64", (8, 8, 8), "m8n8k4"),
        ("sm_90", "float64", (4, 8, 8), None),
        ("sm_80", "float64", (32, 32, 32), "m8n8k4"),
        ("sm_90", "float32", (32, 32, 32), None),  # TF32 is opt-in
        ("sm_90", "int8", (16, 8, 48), "m16n8k16"),
        ("sm_75", "float16", (16, 16, 32), "m16n8k8"),
        ("sm_75", "bfloat16", (16, 16, 32), None),
        ("sm_70", "float16", (16, 16, 32), None),
    ],
)
def test_the_selector(architecture, operand, block, chosen):
    op = select(architecture, SCALARS[operand], SCALARS[operand].accumulator, *block)
    assert (op and op.name) == (chosen and f"{chosen}.{operand}")


def test_later_architectures_keep_the_earlier_ops():
    assert all(set(ops_of(old)) < set(ops_of(new)) for old, new in itertools.pairwise(ARCHITECTURES))


@pytest.mark.parametrize("op", [*OPS, fma_op(SCALARS["float32"], 4, 8)], ids=lambda op: op.name)
@pytest.mark.parametrize("band", [1, 2, 4])
def test_a_tiling_covers_its_block_once(op, band):
    tiling = Tiling(op, 32, 64, 2 * op.k, band, band)
    rows, cols = (tiling.side(axis).lane_moves(op.c) for axis in "mn")
    width = min(band, tiling.run_along_n())
    written = [
        (moved(lane, rows) + row, moved(lane, cols) + col + i)
        for lane, (row, col, _), i in itertools.product(range(op.wave), tiling.writes(width), range(width))
    ]
    assert sorted(written) == list(itertools.product(range(32), range(64)))
