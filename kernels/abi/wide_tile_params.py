"""The parameters of the WideTile kernel.

Its tile config and layouts are fixed parameters rather than template arguments, so all configs share one lowering.
"""

from __future__ import annotations

from typing import NamedTuple

from .gemm_features import AuxParams
from .gemm_params import Blocks, CallParams, Edges, Product, Work

MAX_HELD = 64  # elements of one operand that a work-item holds on their way from global memory


class Side(NamedTuple):
    """How a member's work-items share the tile's rows, or its columns.

    Each owns one band in every stretch of `lanes` bands, so that its neighbours read neighbouring granules.
    """

    lanes: int
    each: int  # rows or columns of a work-item
    band: int
    pair: int  # 2 if `lanes` is even. Four neighbours then form a square, and pairs of them share their reads.


class Grid(NamedTuple):
    """Work-items, or their turns, along the lines of an operand, across the lines, and across its members."""

    x: int = 1
    y: int = 1
    z: int = 1


class StagedTile(NamedTuple):
    """An operand's K block in local memory, in bytes. Whatever the op, it is indexed as [member][k][row or column]."""

    start: int
    member_pitch: int  # 0 for a broadcast operand, which is staged once
    pitch: int
    skew: int  # after each granule's worth of K, so that a transposing store spreads over the banks


class Staging(NamedTuple):
    """How a group moves one operand's K block. A line is a row or a column, whichever is contiguous."""

    along_k: int  # whether the lines run along K
    members: int
    extent: int  # rows or columns to move
    chunk: int  # elements in a load
    width: int  # elements in a store
    ends_in_chunk: int  # whether the operand can end in the middle of a chunk
    flat: int  # The members are dense and whole, so they are read as one long line.
    has_grid: int  # or else work-items take the elements in turn
    items: Grid
    turns: Grid
    held_turns: int  # that a work-item loads in a batch
    tile: StagedTile


class Writing(NamedTuple):
    flat: int  # The sums pass through local memory, and leave it as one long line.
    chunk: int  # elements in a load of c or a store of out
    width: int  # elements in a store to local memory
    ends_in_chunk: int
    turns: int
    held_turns: int  # chunks of c that a work-item loads before it stores any; it divides `turns`


class WideTileConfig(NamedTuple):
    group_size: int
    members: int
    slices: int  # For sliced-K, so many sets of work-items share out each K block.
    kc: int
    batches: int  # of loads and then stores, that stage a K block
    prefetches: int  # whether the next K block is fetched during the arithmetic
    m: Side
    n: Side
    edges: Edges
    a: Staging
    b: Staging
    out: Writing


class WideTileParams(NamedTuple):
    call: CallParams
    work: Work
    product: Product
    blocks: Blocks
    config: WideTileConfig
    aux: AuxParams = AuxParams()
