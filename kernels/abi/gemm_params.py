"""What the GEMM kernels are told: their types when they are compiled, and one parameter struct at each launch.

A work tile is what one work-group computes at a time: a block of the result, in one member or in a few neighbours.
A K block is the part of K, `kc` long, that a kernel holds in cache or in local memory at once.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from .gemm_features import AuxParams, Strides
from .scalars import ScalarType

BATCH_AXES = 3  # A kernel indexes this many: inner, middle and outer. The host loops over any others.


@dataclass(frozen=True)
class Types:
    a: ScalarType
    b: ScalarType
    c: ScalarType
    out: ScalarType
    result: ScalarType  # Sums are rounded to this, and then converted to `out`.

    def __hash__(self) -> int:
        """The planner's caches hash these often, and a name hashes faster than its scalar."""
        return hash((self.a.name, self.b.name, self.out.name))

    @cached_property
    def accumulator(self) -> ScalarType:
        return self.result.accumulator

    def transposed(self) -> Types:
        if self.a is self.b:
            return self
        return Types(a=self.b, b=self.a, c=self.c, out=self.out, result=self.result)


class ScalarBits(NamedTuple):
    """alpha or beta, as the bits of the accumulator type's parts."""

    real: int = 0
    imag: int = 0


class CallParams(NamedTuple):
    """All that differs between two calls of one plan. It comes first in every parameter struct."""

    a: int = 0
    b: int = 0
    c: int = 0
    out: int = 0
    alpha: ScalarBits = ScalarBits()
    beta: ScalarBits = ScalarBits()


class Work(NamedTuple):
    """All that depends on the batch count. A kernel is never specialised on the count."""

    tiles: int  # work tiles in the whole launch
    tiles_per_group: int
    inner: int  # extents of the two fastest batch axes
    middle: int


class Product(NamedTuple):
    """out = alpha * a @ b + beta * c, with transposition folded into the strides."""

    m: int
    n: int
    k: int
    a: Strides
    b: Strides
    c: Strides
    out: Strides
    one_batch_axis: int
    conjugate_a: int
    conjugate_b: int
    conjugate_c: int  # Only GPU arrays can ask for this.
    reads_c: int
    real_alpha: int  # A real scalar scales each part alone, so that an infinite part does not make the other NaN.
    real_beta: int


class Blocks(NamedTuple):
    """A member's result is a grid of `count_m` x `count_n` blocks of `m` x `n` elements, one for each work tile."""

    m: int
    n: int
    count_m: int
    count_n: int

    @property
    def per_member(self) -> int:
        return self.count_m * self.count_n


def blocks_covering(m: int, n: int, block_m: int, block_n: int) -> Blocks:
    return Blocks(block_m, block_n, -(-m // block_m), -(-n // block_n))


class GemmParams(NamedTuple):
    """The parameters of the kernels that clear and reduce a split-K workspace."""

    call: CallParams
    work: Work
    product: Product
    blocks: Blocks
    aux: AuxParams = AuxParams()


# The CPU kernels.


class Lookahead(NamedTuple):
    """A prefetch cursor starts `lead` bytes from a work tile's first element, and moves `step` bytes at a time."""

    lead: int = 0
    step: int = 0


class Prefetch(NamedTuple):
    moves: int = 0  # steps that each cursor takes whenever the kernel stops to prefetch
    a: Lookahead = Lookahead()
    b: Lookahead = Lookahead()
    c: Lookahead = Lookahead()  # It runs over `out` if c is not read.


class Schedule(NamedTuple):
    """How the vector-tile kernel works through a block."""

    kc: int
    mr_rows: int  # rows of a block that tiles of `mr` rows cover; edge tiles cover the rest
    ragged: int  # whether an edge tile can overhang the last row
    pack_a: int
    pack_b: int
    streams: int  # whether `out` is written with non-temporal stores
    one: int = 1  # Unless this is fixed, the loops over a tile's results stay rolled, and compile much sooner.


class VectorTile(NamedTuple):
    """The register tile of MR x NR, and the smaller ones that cover a block's edges. Widths count vectors.

    Every kernel has these parameters fixed, so one lowering of the source serves all tiles.
    """

    mr: int
    mr_edge: int
    nr: int
    nr_edge: int  # 1, or exactly the number of vectors that the last columns need
    unroll: int  # steps along K between two prefetches


class CpuParams(NamedTuple):
    """The parameters of the dot and batch-lanes kernels."""

    call: CallParams
    work: Work
    product: Product
    blocks: Blocks
    prefetch: Prefetch
    aux: AuxParams = AuxParams()


class VectorTileParams(NamedTuple):
    call: CallParams
    work: Work
    product: Product
    blocks: Blocks
    prefetch: Prefetch
    schedule: Schedule
    tile: VectorTile
    pool: int = 0  # the address of the pool of workspaces, which is filled in at the launch
    aux: AuxParams = AuxParams()


# The Mma-tile kernel.


class Edges(NamedTuple):
    """Whether a tile can overhang each axis."""

    m: int
    n: int
    k: int


class MmaTileParams(NamedTuple):
    call: CallParams
    work: Work
    product: Product
    blocks: Blocks
    edges: Edges
    aux: AuxParams = AuxParams()


# The generic GPU kernel, whose tile sizes and layouts are parameters.

RECIPROCAL_BITS = 20  # A reciprocal is 2**20 / count, rounded up. It divides exactly while index * count is below that.
MIN_COPY = 4  # the fewest bytes that can be copied asynchronously
PLACE_BITS = 10  # A packed place holds a member, a row and a column in fields of this width, with the column lowest.


class ThreadMapAxis(NamedTuple):
    """One axis of a shared-memory tile, and the work-items spread along it. Offsets within a tile fit 32 bits."""

    shift: int  # where this axis's field starts in a packed place
    items: int
    items_reciprocal: int
    spacing_reciprocal: int  # of the difference between the ids of two work-items that are neighbours along it
    stride: int  # bytes in global memory
    pitch: int  # bytes in local memory


class ThreadMap(NamedTuple):
    """How a group's work-items cover a tile. Each keeps its place in a line, and loops over the other two axes."""

    items: int  # work-items that take part
    chunk: int  # Each moves 2**chunk neighbours in a line at once.
    line: ThreadMapAxis
    outer: ThreadMapAxis
    inner: ThreadMapAxis


class Pitches(NamedTuple):
    """The strides of a tile in local memory, in bytes. For both a and b, the columns run along K."""

    batch_stride: int
    row_stride: int
    col_stride: int


class Partition(NamedTuple):
    """How the generic kernel divides its teams and its local memory."""

    members: int
    teams_m: int  # A member has teams_m x teams_n teams.
    teams_n: int
    reciprocal_m: int  # of teams_m
    reciprocal_n: int
    kc: int
    b_start: int  # bytes into a stage, which holds one K block of a and then of b
    stage_size: int
    a: Pitches
    b: Pitches
    sums: Pitches
    from_a: ThreadMap
    from_b: ThreadMap
    to_out: ThreadMap
    c_line: int  # the strides of c along the axes of `to_out`
    c_outer: int
    c_inner: int


class GenericParams(NamedTuple):
    call: CallParams
    work: Work
    product: Product
    blocks: Blocks
    partition: Partition
    aux: AuxParams = AuxParams()
