"""Fits a row of the Mma-tile table to a problem: the widest accesses that alignment allows, and padding against
bank conflicts."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from batchgemm_kernels.gemm.mma_table import Box, Fitted, MmaTile
from batchgemm_kernels.mma.layout import moved
from batchgemm_kernels.mma.ops import Op
from batchgemm_kernels.mma.tiling import Tiling
from batchgemm_kernels.scalars import GRANULE, Scalar

from .launch import ceil_div, round_up
from .problem import Layout, Problem

_WARP, _BANKS, _BANK_SIZE = 32, 32, 4
Place = tuple[int, int, int]  # member, line, element


def fit(problem: Problem, row: MmaTile, op: Op, specialise: bool) -> Fitted:
    types, (m, n, k) = problem.types, (problem.m, problem.n, problem.k)
    if specialise:
        depth = _depth(max(k, 1), row.depth, op, GRANULE // min(types.a.size, types.b.size))
        row = replace(row, depth=depth, stages=min(row.stages, ceil_div(max(k, 1), depth) * problem.term_count))
    if (interval := problem.extras.carry) and not k <= row.depth <= interval:  # a slice must end at each carry
        row = replace(row, depth=min(1 << row.depth.bit_length() - 1, interval))
    row = replace(row, depth=round_up(row.depth, op.k * row.slices))
    step = op.k if op.instruction else math.gcd(row.depth // row.slices, GRANULE // min(types.a.size, types.b.size), 4)
    tiling = Tiling(op, *row.team, step)
    specialise = specialise and problem.elements_are_aligned  # the general boxes move an element at a time
    may_be_flat = problem.has_whole_k and not op.is_cooperative
    a = _operand_box(problem.a, types.a, (m, k), row, tiling, "m", specialise, may_be_flat)
    b = _operand_box(problem.b.transposed(), types.b, (n, k), row, tiling, "n", specialise, may_be_flat)
    if not op.is_cooperative:
        tiling = replace(tiling, band_m=1 if a.along_k else a.width, band_n=1 if b.reads_along_k else b.width)
    out = _out_box(problem, row, tiling, specialise)
    boxes = a, b, replace(out, together=2) if op.has_few_registers else out
    return Fitted(row, tiling, *(replace(box, aligned=problem.elements_are_aligned) for box in boxes))


def _depth(k: int, preferred: int, op: Op, granule: int) -> int:
    """A depth of slice near the preferred one, with little padding in the last slice."""
    if k <= preferred or k % preferred == 0:
        return round_up(min(preferred, k), op.k)
    unit = max(op.k, granule)
    options = range(round_up(preferred // 2, unit), max(preferred * 3 // 2, unit) + 1, unit)
    return min(
        options, key=lambda depth: ceil_div(k, depth) * (depth + preferred / 8) * (1.1 if depth > preferred else 1)
    )


def _chunk(layout: Layout, size: int, flat: bool) -> int:
    """How many elements of a row can move at once."""
    if layout.col != size and not flat:
        return 1
    strides = layout.batch[1:] if flat else (layout.row, *layout.batch)
    return max(math.gcd(GRANULE, layout.alignment, *strides) // size, 1)


def _is_dense(layout: Layout, lines: int, length: int, size: int) -> bool:
    whole = lines * length * size
    return layout.col == size and (lines == 1 or layout.row == length * size) and layout.batch[0] == whole


def _operand_box(
    layout: Layout,
    scalar: Scalar,
    shape: tuple[int, int],
    row: MmaTile,
    tiling: Tiling,
    axis: str,
    specialise: bool,
    may_be_flat: bool,
) -> Box:
    """`layout` and `shape` have K second."""
    size, side, extent = scalar.size, tiling.side(axis), row.m if axis == "m" else row.n
    # For run-time sizes one kernel serves every layout, an element at a time.
    is_k_faster = shape[0] == 1 or (shape[1] > 1 and abs(layout.col) <= abs(layout.row))
    is_opaque = tiling.op.is_cooperative  # the driver loads it, from rows of whole granules
    along_k = is_k_faster if specialise and not is_opaque else axis == "m"
    if not along_k:
        layout, shape = layout.transposed(), shape[::-1]
    lines, length = (extent, row.depth) if along_k else (row.depth, extent)
    members = 1 if specialise and layout.batch[0] == 0 else row.members
    widest = math.gcd(GRANULE // size, 0 if is_opaque else tiling.run_along_k(axis) if along_k else side.per_lane)
    packing = tiling.op.packing if axis == "n" and not along_k else 1
    if packing > 1 and not is_opaque:
        widest = packing
    is_whole = may_be_flat and packing == 1 and shape[0] <= lines and shape[1] <= length and shape[along_k] == row.depth
    if specialise and is_whole and shape[1] * size % GRANULE and _is_dense(layout, *shape, size):
        whole = shape[0] * shape[1] * size
        chunk = math.gcd(_chunk(layout, size, True), members * shape[0] * shape[1])
        chunk = chunk if chunk * size >= 4 else 1
        # Teams that overhang the last member read on, into room that is never written, for sums that are never used.
        room = round_up((members - 1) * whole + (lines * shape[1] + length) * size, GRANULE)
        width, splits = math.gcd(widest, shape[1]), shape[0] * shape[1] % chunk > 0
        return Box(members, *shape, shape[1] * size, whole, chunk, width, True, along_k, room, splits)
    chunk = math.gcd(_chunk(layout, size, False), length) if specialise and packing == 1 else 1
    chunk = chunk if chunk * size >= 4 else 1
    banded = replace(side, band=1 if along_k or packing > 1 else widest)
    outer, inner = banded.lane_moves(side.layout), side.layout.lane_moves("k")

    def place(member: int, down: int, across: int, lane: int) -> Place:
        x, k = (down * row.team[0] if axis == "m" else across * row.team[1]) + moved(lane, outer), moved(lane, inner)
        return (member % members, x, k) if along_k else (member % members, k, x * packing)

    box = Box(members, lines, length, 0, 0, chunk, widest, False, along_k, splits=shape[1] % chunk > 0, packing=packing)
    return _padded(box, size, _first_warp(row, tiling.op, place))


def _out_box(problem: Problem, row: MmaTile, tiling: Tiling, specialise: bool) -> Box:
    types, m, n, size = problem.types, problem.m, problem.n, problem.types.accumulator.size
    used = [(problem.out, types.out.size)] + [(problem.c, types.c.size)] * problem.reads_c
    widest = math.gcd(GRANULE // size, 0 if tiling.op.is_cooperative else tiling.run_along_n())
    most = 2 * GRANULE // size
    is_plain = not (
        tiling.op.is_cooperative or problem.extras.sides or problem.extras.partial or problem.extras.has_triangle
    )
    is_whole = specialise and is_plain and m <= row.m and n <= row.n
    if is_whole and n * types.out.size % GRANULE and all(_is_dense(layout, m, n, own) for layout, own in used):
        chunk = math.gcd(most, row.members * m * n, *(_chunk(layout, own, True) for layout, own in used))
        room = round_up(row.members * m * n * size, GRANULE)
        return Box(row.members, m, n, n * size, m * n * size, chunk, math.gcd(widest, n), True, size=room)
    chunk = math.gcd(most, row.n, *(_chunk(layout, own, False) for layout, own in used)) if specialise else 1
    rows, cols = (tiling.side(axis).lane_moves(tiling.op.c) for axis in "mn")

    def place(member: int, down: int, across: int, lane: int) -> Place:
        return member, down * row.team[0] + moved(lane, rows), across * row.team[1] + moved(lane, cols)

    return _padded(Box(row.members, row.m, row.n, 0, 0, chunk, widest, False), size, _first_warp(row, tiling.op, place))


def _first_warp(row: MmaTile, op: Op, place: Callable[[int, int, int, int], Place]) -> list[Place]:
    (teams_m, teams_n), teams = row.teams, [divmod(item, op.wave) for item in range(_WARP)]
    return [place(team // (teams_m * teams_n), team // teams_n % teams_m, team % teams_n, lane) for team, lane in teams]


def _padded(box: Box, size: int, places: list[Place]) -> Box:
    """The box with the least padding that gives the fewest bank conflicts to an access at `places`."""
    unit = min(max(box.chunk, box.width) * size, GRANULE)
    line, access = round_up(box.length * size, unit), box.width * size
    at_once = min(_BANKS * _BANK_SIZE // access, _WARP)  # wider accesses are served part of a warp at a time

    def cost(pitches: tuple[int, int]) -> tuple[int, int]:
        words = [(member * pitches[1] + y * pitches[0] + x * size) // _BANK_SIZE for member, y, x in places]
        parts = (set(words[first : first + at_once]) for first in range(0, _WARP, at_once))
        return sum(max(Counter(word % _BANKS for word in part).values()) for part in parts), pitches[1]

    pads = range(0, min(_BANKS * _BANK_SIZE, 8 * unit), unit)
    options = [
        (line + pad, box.lines * (line + pad) + gap)
        for pad in pads
        for gap in (pads if box.members > 1 else (0,))
        if pad <= max(line // 2, unit)
    ]
    pitch, member_pitch = min(options, key=cost)
    return replace(box, pitch=pitch, member_pitch=member_pitch, size=round_up(box.members * member_pitch, GRANULE))
