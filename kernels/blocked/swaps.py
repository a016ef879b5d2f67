"""The kernel that applies pivots' row swaps. It finds where a run of swaps takes each row, and moves each once."""

from __future__ import annotations

from collections.abc import Callable

from ..abi.blocked_params import SWAPS_AT_ONCE
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, div_mod_32, maximum, minimum, span, unrolled
from ..lang.algebra import lane_count
from ..lang.matrices import numbers, submatrix, zeros_like
from ..lang.types import LaneNumber, Matrix
from ..lapack.team import sync, team_range
from .frame import index_of, kernel_of, member_of, rows_in
from .tiles import read_strip, write_strip

_IN_FLIGHT = 4


@device
def _pivot(args: Params, member: int, k: int) -> int:
    """Clamped to the rows, so that a bad one from the caller cannot reach other memory."""
    return minimum(maximum(index_of(args.pivots, member, k)[0] - args.offset, 0), args.x.rows - 1)


@device
def _swap_in_turn(args: Params, member: int, x: Matrix, cols: int, like: LaneNumber) -> None:
    """For one work-item, whose caches make a swap that waits for the last one cheap."""
    count = args.pivots.rows
    for step in span(0, count):
        k = count - 1 - step if args.undoes else step
        other = _pivot(args, member, k)
        for j in span(0, cols if other != k else 0, lane_count(like)):
            upper, lower = read_strip(x, k, j, cols, like), read_strip(x, other, j, cols, like)
            write_strip(x, k, j, cols, lower)
            write_strip(x, other, j, cols, upper)


@device
def _swap_by_runs(args: Params, member: int, x: Matrix, cols: int, workspace: Pointer, like: LaneNumber) -> None:
    team, count = args.team, args.pivots.rows
    tile, held = rows_in(args.call, workspace, like), numbers(zeros_like(x), _IN_FLIGHT)
    targets, sources = workspace, workspace + 8 * SWAPS_AT_ONCE  # the two rows of each swap
    for done in span(0, count, SWAPS_AT_ONCE):
        rows = 2 * minimum(SWAPS_AT_ONCE, count - done)
        for slot in team_range(team, 0, rows):
            k = count - 1 - done - (slot >> 1) if args.undoes else done + (slot >> 1)
            targets[slot] = _pivot(args, member, k) if slot & 1 else k
        sync(team)
        for slot in team_range(team, 0, rows):
            row = targets[slot]
            for later in span(0, rows, 2):
                upper, lower = targets[rows - 2 - later], targets[rows - 1 - later]
                row = lower if row == upper else upper if row == lower else row
            sources[slot] = row
        sync(team)
        total = rows * cols
        for first in team_range(team, 0, total, _IN_FLIGHT):
            for turn in unrolled(_IN_FLIGHT):
                slot, j = div_mod_32(minimum(first + turn * team.size, total - 1), cols)
                held[turn] = x[sources[slot], j]
            for turn in unrolled(_IN_FLIGHT):
                slot, j = div_mod_32(minimum(first + turn * team.size, total - 1), cols)
                tile[slot, j] = held[turn]
        sync(team)
        for index in team_range(team, 0, total):
            slot, j = div_mod_32(index, cols)
            if targets[slot] != sources[slot]:
                x[targets[slot], j] = tile[slot, j]
        sync(team)


@device
def _swap(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    """The parts before the skipped columns come first."""
    before = div_mod_32(args.first_skipped + args.tile_cols - 1, args.tile_cols)[0]
    left, end = part * args.tile_cols, args.first_skipped
    if part >= before:
        left, end = end + args.skipped + (part - before) * args.tile_cols, args.x.cols
    x, cols = submatrix(member_of(args.x, member, like), 0, left), minimum(args.tile_cols, end - left)
    if args.team.size == 1:
        _swap_in_turn(args, member, x, cols, like)
    else:
        _swap_by_runs(args, member, x, cols, workspace, like)


def swap_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_swap, scalar, lanes, memory_space)
