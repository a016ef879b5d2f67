"""Resolves a tile config of the Mma-tile kernel for a problem: its KC, the widest accesses that alignment allows, and
padding against bank conflicts."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from batchgemm_kernels.abi.gemm_params import MIN_COPY
from batchgemm_kernels.abi.mma_atoms import MmaAtom
from batchgemm_kernels.abi.mma_layout import Moves
from batchgemm_kernels.abi.mma_resolved import SWIZZLE_WIDTH, ResolvedConfig, SharedTile
from batchgemm_kernels.abi.mma_table import MmaTile
from batchgemm_kernels.abi.mma_tiling import Tiling
from batchgemm_kernels.abi.scalars import GRANULE

from ...core.arithmetic import ceil_div, round_up
from .banks import WARP, Position, padded_pitches, warp_access
from .problem import Problem


def resolve_config(problem: Problem, config: MmaTile, atom: MmaAtom, specialise: bool) -> ResolvedConfig:
    granule = GRANULE // min(problem.types.a.size, problem.types.b.size)  # in elements
    kc, stages = config.depth, config.stages
    if specialise:
        k = max(problem.k, 1)
        kc = kc if config.warpgroups else _choose_kc(k, kc, atom, granule)
        stages = min(stages, ceil_div(k, kc) * problem.batch_reduce_count)
    if (interval := problem.features.carry) and not problem.k <= kc <= interval:  # A K block must end at each carry.
        kc = min(1 << kc.bit_length() - 1, interval)
    config = _with_pipeline(config, round_up(kc, atom.k * config.slices), stages)
    step = atom.k if atom.instruction else math.gcd(config.depth // config.slices, granule, 4)
    tiling = Tiling(atom, *config.team, step)

    is_aligned = problem.elements_are_aligned
    knows_layout = specialise and is_aligned  # Otherwise one kernel serves every layout, an element at a time.
    a = _operand_tile(problem, "m", config, tiling, knows_layout)
    b = _operand_tile(problem, "n", config, tiling, knows_layout)
    if not (atom.is_cooperative or config.warpgroups):
        band_m = 1 if a.along_k else a.width
        band_n = 1 if b.reads_along_k else b.width
        tiling = Tiling(atom, *config.team, step, band_m, band_n)
    out = _out_tile(problem, config, tiling, knows_layout)
    if atom.has_few_registers:
        out = out._replace(loads_in_flight=2)
    if not is_aligned:
        a, b, out = (tile._replace(aligned=False) for tile in (a, b, out))
    return ResolvedConfig(config, tiling, a, b, out)


@lru_cache(1024)
def _with_pipeline(config: MmaTile, kc: int, stages: int) -> MmaTile:
    return config if (kc, stages) == (config.depth, config.stages) else replace(config, depth=kc, stages=stages)


def _choose_kc(k: int, preferred: int, atom: MmaAtom, granule: int) -> int:
    """A KC near the preferred one, with little padding in the last K block."""
    if k <= preferred or k % preferred == 0:
        return round_up(min(preferred, k), atom.k)
    step = max(atom.k, granule)
    candidates = range(round_up(preferred // 2, step), max(preferred * 3 // 2, step) + 1, step)
    return min(candidates, key=lambda kc: ceil_div(k, kc) * (kc + preferred / 8) * (1.1 if kc > preferred else 1))


def _copyable(chunk: int, size: int) -> int:
    """A chunk that is too small to copy asynchronously moves an element at a time."""
    return chunk if chunk * size >= MIN_COPY else 1


def _operand_tile(problem: Problem, axis: str, config: MmaTile, tiling: Tiling, knows_layout: bool) -> SharedTile:
    """The shared-memory tile of A (axis "m") or of B (axis "n")."""
    if axis == "m":
        layout, size, extent, tile_extent = problem.a, problem.types.a.size, problem.m, config.m
    else:
        layout, size, extent, tile_extent = problem.b.transposed(), problem.types.b.size, problem.n, config.n
    atom, side = tiling.atom, tiling.side(axis)

    # From here on, the rows of `layout` are the tile's lines. The matrix is `rows` x `cols`.
    along_k = layout.is_row_major(extent, problem.k) if knows_layout and not atom.is_cooperative else axis == "m"
    if along_k:
        rows, cols = extent, problem.k
        lines, length = tile_extent, config.depth
    else:
        layout = layout.transposed()
        rows, cols = problem.k, extent
        lines, length = config.depth, tile_extent
    members = 1 if knows_layout and layout.batch[0] == 0 else config.members  # A broadcast operand is staged once.
    packing = atom.packing if axis == "n" and not along_k else 1
    if atom.is_cooperative:  # The driver loads it, from rows of whole granules.
        width = GRANULE // size
    elif packing > 1:
        width = packing
    elif atom.family == "mma" and size == 8:  # Neighbours would go to different instructions, and so be moved again.
        width = 1
    else:
        width = math.gcd(GRANULE // size, tiling.run_along_k(axis) if along_k else side.per_lane)

    if config.warpgroups:
        chunk = _copyable(layout.max_chunk(size, flat=False), size)
        return SharedTile(
            members=1,
            lines=lines,
            length=length,
            pitch=SWIZZLE_WIDTH,
            member_pitch=0,
            chunk=chunk,
            width=1,
            flat=False,
            along_k=along_k,
            size=lines * round_up(length * size, SWIZZLE_WIDTH),
            ends_in_chunk=cols % chunk > 0,
            swizzled=True,
        )

    # Dense members whose rows are not whole granules move in wider chunks as one long line.
    may_be_flat = knows_layout and problem.has_whole_k and not atom.is_cooperative and packing == 1
    is_whole = extent <= tile_extent and problem.k == config.depth
    if may_be_flat and is_whole and cols * size % GRANULE and layout.is_dense(rows, cols, size):
        member_size = rows * cols * size
        chunk = _copyable(math.gcd(layout.max_chunk(size, flat=True), members * rows * cols), size)
        return SharedTile(
            members=members,
            lines=rows,
            length=cols,
            pitch=cols * size,
            member_pitch=member_size,
            chunk=chunk,
            width=math.gcd(width, cols),
            flat=True,
            along_k=along_k,
            # Teams that overhang the last member read on, into room that is never written, for sums that are unused.
            size=round_up((members - 1) * member_size + (lines * cols + length) * size, GRANULE),
            ends_in_chunk=rows * cols % chunk > 0,
        )

    chunk = 1
    if knows_layout and packing == 1:
        chunk = _copyable(math.gcd(layout.max_chunk(size, flat=False), length), size)
    moves = _lane_moves(atom, axis, side.extent, band=1 if along_k or packing > 1 else width)
    teams = [(member % members, row if axis == "m" else col) for member, row, col in _team_corners(config, atom.wave)]
    corners = tuple([(member, first, 0) if along_k else (member, 0, first) for member, first in teams])
    line_then_element = (moves.operand, moves.k) if along_k else (moves.k, moves.operand)
    access = warp_access(corners, line_then_element, size * packing, width * size)
    pitch, member_pitch = padded_pitches(
        access, members=members, lines=lines, line_size=length * size, access_size=max(chunk, width) * size
    )
    return SharedTile(
        members=members,
        lines=lines,
        length=length,
        pitch=pitch,
        member_pitch=member_pitch,
        chunk=chunk,
        width=width,
        flat=False,
        along_k=along_k,
        size=round_up(members * member_pitch, GRANULE),
        ends_in_chunk=cols % chunk > 0,
        packing=packing,
    )


def _out_tile(problem: Problem, config: MmaTile, tiling: Tiling, knows_layout: bool) -> SharedTile:
    """The shared-memory tile of the sums. Its chunks must suit both c and out."""
    m, n = problem.m, problem.n
    types, features, atom, members = problem.types, problem.features, tiling.atom, config.members
    size = types.accumulator.size
    operands = [(problem.out, types.out.size)]
    if problem.reads_c:
        operands.append((problem.c, types.c.size))
    width = GRANULE // size if atom.is_cooperative else math.gcd(GRANULE // size, tiling.run_along_n())
    max_chunk = 2 * GRANULE // size

    # A flat tile does not know an element's row and column, which these features need.
    may_be_flat = not (atom.is_cooperative or features.aux_tensors or features.split_k or features.has_triangle)
    is_whole = m <= config.m and n <= config.n
    if (
        knows_layout
        and may_be_flat
        and is_whole
        and n * types.out.size % GRANULE
        and all(layout.is_dense(m, n, itemsize) for layout, itemsize in operands)
    ):
        chunks = [layout.max_chunk(itemsize, flat=True) for layout, itemsize in operands]
        return SharedTile(
            members=members,
            lines=m,
            length=n,
            pitch=n * size,
            member_pitch=m * n * size,
            chunk=math.gcd(max_chunk, members * m * n, *chunks),
            width=math.gcd(width, n),
            flat=True,
            size=round_up(members * m * n * size, GRANULE),
        )

    chunk = 1
    if knows_layout:
        chunks = [layout.max_chunk(itemsize, flat=False) for layout, itemsize in operands]
        chunk = math.gcd(max_chunk, config.n, *chunks)
    to_row = _lane_moves(atom, "m", tiling.m, tiling.band_m).sums
    to_col = _lane_moves(atom, "n", tiling.n, tiling.band_n).sums
    access = warp_access(_team_corners(config, atom.wave), (to_row, to_col), size, width * size)
    pitch, member_pitch = padded_pitches(
        access, members=members, lines=config.m, line_size=config.n * size, access_size=max(chunk, width) * size
    )
    return SharedTile(
        members=members,
        lines=config.m,
        length=config.n,
        pitch=pitch,
        member_pitch=member_pitch,
        chunk=chunk,
        width=width,
        flat=False,
        size=round_up(members * member_pitch, GRANULE),
    )


class LaneMoves(NamedTuple):
    """From a lane's number to its offsets from its team's corner."""

    operand: Moves  # along m in A, or along n in B
    k: Moves
    sums: Moves  # along the same axis of the sums


@lru_cache(1024)
def _lane_moves(atom: MmaAtom, axis: str, extent: int, band: int) -> LaneMoves:
    side = Tiling(atom, extent, extent, atom.k, band_m=band, band_n=band).side(axis)
    return LaneMoves(operand=side.lane_moves(side.layout), k=side.layout.lane_moves("k"), sums=side.lane_moves(atom.c))


@lru_cache(64)
def _team_corners(config: MmaTile, wave: int) -> tuple[Position, ...]:
    """The member, first row and first column of each team in the first warp."""
    teams_m, teams_n = config.teams
    team_m, team_n = config.team
    return tuple(
        (team // (teams_m * teams_n), team // teams_n % teams_m * team_m, team % teams_n * team_n)
        for team in range(max(WARP // wave, 1))
    )
