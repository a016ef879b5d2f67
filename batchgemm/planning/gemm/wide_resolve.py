"""Resolves a tile config of the WideTile kernel for a problem: the widest moves that alignment allows, how the
work-items share them, and padding against bank conflicts."""

from __future__ import annotations

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

from batchgemm_kernels.abi.gemm_params import Edges
from batchgemm_kernels.abi.scalars import GRANULE, ScalarType
from batchgemm_kernels.abi.wide_tile_params import MAX_HELD, Grid, Side, StagedTile, Staging, WideTileConfig, Writing
from batchgemm_kernels.abi.wide_tile_table import MAX_LOCAL_SIZE, WideTile, band, busy_registers

from ...core.arithmetic import ceil_div, round_up
from .banks import access_cycles
from .launch import unbounded_sizes
from .problem import OperandLayout, Problem

_WORD = 4  # bytes in a register, and in a bank
_GENERIC_HELD_WORDS = 24
_MIN_HELD_WORDS = 16
_HELD_WORDS_OF_C = 16
_SIMULATED_ITEMS = 32
_MIN_DIRECT_ROW = 64  # bytes. Shorter rows of out are gathered in local memory first.
Reads = tuple[tuple[int, int, int], ...]  # a member, a row or column, and a k for each work-item


class DeviceLimits(NamedTuple):
    registers: int  # 32-bit ones, for a work-item's sums, its fragments and the next K block
    banks: int  # of local memory, each 4 bytes wide
    local_size: int


class ResolvedWideTile(NamedTuple):
    config: WideTileConfig
    local_size: int


def resolve_wide_tile(
    problem: Problem, tile: WideTile, slices: int, limits: DeviceLimits, specialise: bool, may_prefetch: bool
) -> ResolvedWideTile:
    scalar = problem.types.accumulator
    size, group_size = scalar.size, tile.group_size * slices
    knows_layout = specialise and problem.elements_are_aligned  # Otherwise one kernel serves every layout.
    kc = round_up(min(tile.k, max(problem.k, 1)) if specialise else tile.k, slices)
    m, n = _side(tile.m, tile.thread_m, scalar), _side(tile.n, tile.thread_n, scalar)
    edges = Edges(m=True, n=True, k=True)
    if specialise and not unbounded_sizes(problem):
        has_whole_blocks = problem.has_whole_k and problem.k % kc == 0
        edges = Edges(m=problem.m % tile.m > 0, n=problem.n % tile.n > 0, k=not has_whole_blocks)

    a = _staging(problem, problem.a, problem.types.a.size, problem.m, m, tile.members, kc, group_size, knows_layout)
    transposed = problem.b.transposed()
    b = _staging(problem, transposed, problem.types.b.size, problem.n, n, tile.members, kc, group_size, knows_layout)
    if knows_layout:
        rows, cols = _first_reads(m, n)
        padded_a = _padded(a, m, rows, kc, size, limits.banks, may_skew=slices == 1)
        padded_b = _padded(b, n, cols, kc, size, limits.banks, may_skew=slices == 1)
        if _staged_size(padded_a, kc, size) + _staged_size(padded_b, kc, size) <= limits.local_size:
            a, b = padded_a, padded_b
    b_start = _staged_size(a, kc, size)
    b = b._replace(tile=b.tile._replace(start=b_start))
    staged_size = b_start + _staged_size(b, kc, size)

    has_one_block = specialise and problem.k <= kc and not problem.terms
    busy_words = 0 if has_one_block else busy_registers(m.each, n.each, scalar)
    room = max(limits.registers - busy_words, _MIN_HELD_WORDS) if knows_layout else _GENERIC_HELD_WORDS
    # Each load needs a register for its address too.
    held = [staging.held_turns * staging.chunk for staging in (a, b)]
    batches = max(
        ceil_div(sum(held) * size // _WORD + a.held_turns + b.held_turns, room), ceil_div(max(held), MAX_HELD)
    )
    a, b = (staging._replace(held_turns=ceil_div(staging.held_turns, batches)) for staging in (a, b))
    prefetches = may_prefetch and knows_layout and batches == 1 and not has_one_block

    flat_room = min(limits.local_size, MAX_LOCAL_SIZE) if slices == 1 else 0
    out = _writing(problem, tile, n.band, group_size, knows_layout, flat_room)
    sums_size = tile.members * (problem.m * problem.n if out.flat else (slices - 1) * tile.m * tile.n) * size
    config = WideTileConfig(
        group_size=group_size,
        members=tile.members,
        slices=slices,
        kc=kc,
        batches=batches,
        prefetches=prefetches,
        m=m,
        n=n,
        edges=edges,
        a=a,
        b=b,
        out=out,
    )
    return ResolvedWideTile(config, round_up(max(staged_size, sums_size), GRANULE))


def _side(extent: int, each: int, scalar: ScalarType) -> Side:
    return Side(extent // each, each, band(each, scalar), pair=math.gcd(extent // each, 2))


@lru_cache(256)
def _first_reads(m: Side, n: Side) -> tuple[Reads, Reads]:
    """The member and first row of each of the first work-items, as in the kernel, and the same for the columns."""
    counts = _SIMULATED_ITEMS, m.lanes // m.pair, n.lanes // n.pair, m.pair, n.pair
    items = list(itertools.islice(itertools.product(*map(range, counts)), _SIMULATED_ITEMS))
    rows = tuple((member, (pair * m.pair + within) * m.band, 0) for member, pair, _, within, _ in items)
    return rows, tuple((member, (pair * n.pair + within) * n.band, 0) for member, _, pair, _, within in items)


def _staging(
    problem: Problem,
    layout: OperandLayout,
    stored_size: int,
    extent: int,
    side: Side,
    members: int,
    kc: int,
    group_size: int,
    knows_layout: bool,
) -> Staging:
    """With no padding, and with all its turns held at once. The rows of `layout` run along K."""
    size, tile_extent = problem.types.accumulator.size, side.lanes * side.each
    along_k = layout.is_row_major(extent, problem.k)
    members = 1 if knows_layout and layout.batch[0] == 0 else members
    tile = StagedTile(0, kc * tile_extent * size if members > 1 else 0, pitch=tile_extent * size, skew=0)

    def in_turn(extent: int, chunk: int, width: int, *, flat: bool) -> Staging:
        turns = ceil_div(members * extent * kc, chunk * group_size)
        ends_in_chunk = extent * kc % chunk > 0
        return Staging(along_k, members, extent, chunk, width, ends_in_chunk, flat, False, Grid(), Grid(), turns, tile)

    if not knows_layout:
        return in_turn(tile_extent, 1, 1, flat=False)
    rows, cols = (extent, problem.k) if along_k else (problem.k, extent)
    layout = layout if along_k else layout.transposed()
    if problem.has_whole_k and problem.k == kc and extent <= tile_extent and layout.is_dense(rows, cols, stored_size):
        chunk = math.gcd(GRANULE // size, layout.max_chunk(stored_size, flat=True), members * rows * cols)
        return in_turn(extent, chunk, 1 if along_k else math.gcd(chunk, extent, tile_extent), flat=True)

    chunk = math.gcd(GRANULE // size, layout.max_chunk(stored_size, flat=False), kc if along_k else tile_extent)
    extent = min(tile_extent, extent if along_k else round_up(extent, chunk))
    lines, length = (extent, kc) if along_k else (kc, extent)
    items, turns = _grid(Grid(length // chunk, lines, members), group_size)
    width = 1 if along_k else chunk
    return Staging(
        along_k, members, extent, chunk, width, cols % chunk > 0, False, True, items, turns, math.prod(turns), tile
    )


@lru_cache(1024)
def _grid(chunks: Grid, group_size: int) -> tuple[Grid, Grid]:
    """The work-items and the turns that cover the chunks in the fewest turns, with whole lines at a time."""
    x = min(chunks.x, group_size)
    grids = [Grid(x, y, min(chunks.z, group_size // (x * y))) for y in range(min(chunks.y, group_size // x), 0, -1)]
    choices = [(items, Grid(*map(ceil_div, chunks, items))) for items in grids]
    return min(choices, key=lambda choice: math.prod(choice[1]))


def _staged_size(staging: Staging, kc: int, size: int) -> int:
    tile = staging.tile
    last_member = kc * tile.pitch + (kc - 1) // (GRANULE // size) * tile.skew
    return round_up((staging.members - 1) * tile.member_pitch + last_member, GRANULE)


def _first_chunks(staging: Staging, kc: int) -> Reads:
    """The member, row or column, and k at which each of the first work-items starts, as in the kernel."""
    lines, length = (staging.extent, kc) if staging.along_k else (kc, staging.extent)
    if staging.has_grid:
        x, y, z = staging.items
        ranges, step = (range(z), range(y), range(0, x * staging.chunk, staging.chunk)), 1
    else:
        ranges, step = (range(staging.members), range(lines), range(length)), staging.chunk
    places = itertools.islice(itertools.product(*ranges), 0, _SIMULATED_ITEMS * step, step)
    return tuple((z, line, first) if staging.along_k else (z, first, line) for z, line, first in places)


@lru_cache(1024)
def _padded(staging: Staging, side: Side, read: Reads, kc: int, size: int, banks: int, may_skew: bool) -> Staging:
    """With the least padding that gives the fewest conflicts."""
    granule, pitch = GRANULE // size, staging.tile.pitch
    step = max(side.band, staging.width) * size
    pads = range(0, min(banks * _WORD, 8 * step), step)
    written = _first_chunks(staging, kc)
    stores, loads = staging.held_turns * staging.chunk // staging.width, kc * side.each // side.band

    def padded(skew: int, gap: int) -> Staging:
        member_pitch = kc * pitch + (kc - 1) // granule * skew + gap
        return staging._replace(tile=StagedTile(0, member_pitch if staging.members > 1 else 0, pitch, skew))

    def cost(candidate: Staging) -> float:
        tile = candidate.tile

        def cycles(places: Reads, width: int) -> float:
            addresses = [z * tile.member_pitch + k * pitch + k // granule * tile.skew + i * size for z, i, k in places]
            return access_cycles(addresses, width * size, banks) / len(places)

        # Padding costs resident groups, so it must save a share of the cycles that is half its share of the bytes.
        conflicts = stores * cycles(written, staging.width) + loads * cycles(read, side.band)
        return conflicts * math.sqrt(_staged_size(candidate, kc, size))

    skews = pads if may_skew and staging.along_k and kc > granule else (0,)
    gaps = pads if staging.members > 1 else (0,)
    return min(itertools.starmap(padded, itertools.product(skews, gaps)), key=cost)


def _writing(problem: Problem, tile: WideTile, band: int, group_size: int, knows_layout: bool, room: int) -> Writing:
    """`room` is the local memory that the sums may take."""
    m, n, types, features = problem.m, problem.n, problem.types, problem.features
    size = types.accumulator.size
    operands = [(problem.out, types.out.size), *([(problem.c, types.c.size)] if problem.reads_c else [])]

    def writing(chunk: int, turns: int, length: int, *, flat: bool) -> Writing:
        most = _HELD_WORDS_OF_C * _WORD // (chunk * size) if problem.reads_c and knows_layout else 1
        held = min(turns, most) if flat else max(count for count in range(1, most + 1) if turns % count == 0)
        return Writing(flat, chunk, math.gcd(band, n) if flat else 1, length % chunk > 0, round_up(turns, held), held)

    chunk = 1
    if knows_layout and not features.has_triangle and features.split_k != "atomic":  # These store single elements.
        chunk = math.gcd(band, *(layout.max_chunk(itemsize, flat=False) for layout, itemsize in operands))
    # A flat tile does not know an element's row and column, which these features need.
    may_be_flat = knows_layout and not (features.aux_tensors or features.split_k or features.has_triangle)
    is_whole = m <= tile.m and n <= tile.n and tile.members * m * n * size <= room
    has_wide_rows = chunk * size == GRANULE and tile.n // tile.thread_n * GRANULE >= _MIN_DIRECT_ROW
    is_dense = all(layout.is_dense(m, n, itemsize) for layout, itemsize in operands)
    if may_be_flat and is_whole and is_dense and not has_wide_rows:
        chunks = [layout.max_chunk(itemsize, flat=True) for layout, itemsize in operands]
        chunk = math.gcd(GRANULE // size, tile.members * m * n, *chunks)
        return writing(chunk, ceil_div(tile.members * m * n, chunk * group_size), m * n, flat=True)
    return writing(chunk, tile.thread_m * tile.thread_n // chunk, n, flat=False)
