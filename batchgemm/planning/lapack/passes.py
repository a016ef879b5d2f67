"""How the kernels that go once over a large member cut it into parts."""

from __future__ import annotations

from typing import NamedTuple

from batchgemm_kernels.abi.blocked_params import SWAPS_AT_ONCE, CopyParams, SwapParams
from batchgemm_kernels.abi.lapack_params import Team

from ...core.arithmetic import ceil_div, round_up
from .spread import NO_WORKSPACE, SpreadKernel, Strips, Workspace

COPY = SpreadKernel("copy", "copying:copy_kernel", CopyParams)
CHECK = COPY._replace(name="check", reports=True)
SWAP = SpreadKernel("swap", "swaps:swap_kernel", SwapParams)
_MIN_SIDE = 33  # so that a small member of any routine needs no further kernel
_MIN_GPU_ELEMENTS = 1 << 12
_CPU_PART = 1 << 15  # elements
_MAX_SUMMED_PARTS = 32  # One work-group adds their sums.
_GPU_TILE = 32
_GPU_GROUPS = 4096  # enough to fill any GPU


class Cut(NamedTuple):
    team: Team
    parts: int
    length: int  # the rows or columns of one
    workspace: Workspace = NO_WORKSPACE


def is_large(strips: Strips, rows: int, cols: int) -> bool:
    """Whether a pass should spread a member of this shape."""
    if strips.on_gpu:
        return rows >= _MIN_SIDE and rows * max(cols, _GPU_TILE) >= _MIN_GPU_ELEMENTS
    return min(rows, cols) >= _MIN_SIDE


def by_rows(strips: Strips, members: int, rows: int, cols: int, is_summed: bool = False) -> Cut:
    """It does not depend on the number of threads, since it decides the order of sums."""
    team = strips.team(
        32 if cols <= 32 else 128 if cols <= 512 else 512, rows=8 if strips.on_gpu and strips.scalar.size <= 8 else 4
    )
    length = ceil_div(rows, ceil_div(_GPU_GROUPS, members)) if strips.on_gpu else ceil_div(_CPU_PART, cols)
    length = round_up(max(length, ceil_div(rows, _MAX_SUMMED_PARTS) if is_summed else 1), team.rows)
    return Cut(team, ceil_div(rows, length), length)


def for_swaps(strips: Strips, swaps: int, before: int, after: int) -> Cut:
    """Of the columns before and after those that are skipped."""
    if strips.on_gpu:
        team, length, workspace = strips.team(256), _GPU_TILE, Workspace(2 * SWAPS_AT_ONCE, _GPU_TILE)
    else:
        team, length, workspace = Team(), round_up(max(_CPU_PART // swaps, 256), strips.lanes), NO_WORKSPACE
    return Cut(team, ceil_div(before, length) + ceil_div(after, length), length, workspace)
