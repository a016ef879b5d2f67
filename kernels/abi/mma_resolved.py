"""A tile config of the Mma-tile kernel, resolved for one problem: the kernel's template argument."""

from __future__ import annotations

from typing import NamedTuple

from .mma_table import MmaTile
from .mma_tiling import Tiling

WARPGROUP_ROWS = 64  # of the sums; each of its four warps has 16
SWIZZLE_WIDTH, SWIZZLE_LINES = 128, 8  # bytes and lines, within which a swizzled tile permutes its granules


class SharedTile(NamedTuple):
    """A work-group's part of a matrix in local (shared) memory. It keeps the matrix's order, with padding.

    A line is a row or a column, whichever is contiguous.
    """

    members: int
    lines: int
    length: int  # elements in a line
    pitch: int  # bytes from line to line
    member_pitch: int
    chunk: int  # elements that move to or from global memory at once
    width: int  # elements that move to or from registers at once
    flat: bool  # The members are dense and whole, so they are copied as one long line.
    along_k: bool = False  # whether lines run along K
    size: int = 0  # bytes
    ends_in_chunk: bool = False  # whether the matrix can end in the middle of a chunk
    aligned: bool = True  # If set, global memory is aligned to a chunk. If not, not even to an element.
    packing: int = 1  # So many lines are interleaved, element by element.
    loads_in_flight: int = 8  # chunks of c that a work-item loads at once
    # For `wgmma`: the lines are cut into panels of SWIZZLE_WIDTH, and each granule's place is XORed with its line's.
    swizzled: bool = False

    @property
    def panel_size(self) -> int:
        return self.lines * SWIZZLE_WIDTH

    @property
    def reads_along_k(self) -> bool:
        return self.along_k or self.packing > 1


class ResolvedConfig(NamedTuple):
    """A tile config, with the layouts that suit a problem's types, strides and, if it is specialised, sizes."""

    config: MmaTile
    tiling: Tiling  # one team's product for one step along K
    a: SharedTile
    b: SharedTile
    out: SharedTile  # the sums, which reuse the operands' memory

    @property
    def group_size(self) -> int:
        config = self.config
        return self.tiling.atom.wave * config.teams[0] * config.teams[1] * config.members * config.slices

    @property
    def local_size(self) -> int:
        return max(self.config.stages * (self.a.size + self.b.size), self.config.slices * self.out.size)
