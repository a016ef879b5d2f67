"""The tile configs of the WideTile kernel."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .scalars import GRANULE, ScalarType

MAX_SUMS = 256  # of a work-item
_WIDE_SCALAR = 8  # bytes; a config that suits scalars of this size suits those of 16 bytes too


@dataclass(frozen=True)
class WideTile:
    """A tile config of the WideTile kernel.

    Parameters
    ----------
    m, n : int
        The rows and columns of the result that one work-group computes.
    k : int
        The length of the K blocks that it stages in local memory.
    thread_m, thread_n : int
        The rows and columns that one work-item keeps in registers.
    op_a, op_b : {"N", "T", "C"}, optional
        The `trans_a` and `trans_b` that the config serves. By default it serves all.
    members : int
        How many members share a work-group. Each gets work-items of its own.

    Raises
    ------
    ValueError
        If the config cannot work.

    Examples
    --------
    >>> WideTile(128, 16, op_b="C").group_size
    128
    """

    m: int
    n: int
    k: int = 16
    thread_m: int = 4
    thread_n: int = 4
    op_a: str | None = None
    op_b: str | None = None
    members: int = 1

    def __post_init__(self) -> None:
        for name in "m", "n", "k", "thread_m", "thread_n", "members":
            value = getattr(self, name)
            if type(value) is not int:
                raise TypeError(f"WideTile: {name} must be an int, not {value!r}")
            if value < 1:
                raise ValueError(f"WideTile: {name} must be positive, not {value}")
        for name in "op_a", "op_b":
            if getattr(self, name) not in (None, "N", "T", "C"):
                raise ValueError(f'WideTile: {name} must be "N", "T", "C" or None, not {getattr(self, name)!r}')
        for name, macro, thread in ("m", self.m, self.thread_m), ("n", self.n, self.thread_n):
            if macro % thread:
                raise ValueError(f"WideTile: thread_{name}={thread} does not divide {name}={macro}")
            if thread % min(thread, GRANULE // _WIDE_SCALAR):
                raise ValueError(f"WideTile: thread_{name}={thread} does not split into whole bands; make it 1 or even")
            if macro * self.k * _WIDE_SCALAR % GRANULE:
                raise ValueError(
                    f"WideTile: a staged tile of {name}={macro} by k={self.k} is not whole 16-byte granules"
                )
        if not 32 <= self.group_size <= 1024:
            raise ValueError(f"WideTile: the work-group would have {self.group_size} items; it must have 32 to 1024")
        if self.thread_m * self.thread_n > MAX_SUMS or self.k > 256:
            raise ValueError("WideTile: thread_m * thread_n and k may each be at most 256")

    @property
    def group_size(self) -> int:
        """The work-items in a work-group."""
        return self.m // self.thread_m * (self.n // self.thread_n) * self.members


def transposed(tile: WideTile) -> WideTile:
    """The same tile of the transposed product. The ops have been matched by then, and are left out."""
    return WideTile(tile.n, tile.m, tile.k, tile.thread_n, tile.thread_m, members=tile.members)


def serves(tile: WideTile, op_a: str, op_b: str, is_complex: bool) -> bool:
    """Whether the config's ops are the call's. "C" equals "T" for real types alone."""

    def matches(served: str | None, op: str) -> bool:
        return served in (None, op) or (not is_complex and {served, op} == {"T", "C"})

    return matches(tile.op_a, op_a) and matches(tile.op_b, op_b)


def band(thread_extent: int, scalar: ScalarType) -> int:
    """How many neighbouring elements a work-item reads at once: a granule's worth, if its tile has that many."""
    return math.gcd(thread_extent, GRANULE // scalar.size)


def local_memory_size(tile: WideTile, scalar: ScalarType, slices: int = 1) -> int:
    """The fewest bytes that the config needs. With sliced-K they later hold the sums of all slices but the first."""
    staged = sum(-(-tile.members * extent * tile.k * scalar.size // GRANULE) * GRANULE for extent in (tile.m, tile.n))
    return max(staged, (slices - 1) * tile.members * tile.m * tile.n * scalar.size)


def busy_registers(thread_m: int, thread_n: int, scalar: ScalarType) -> int:
    """The 32-bit registers of a work-item's sums and fragments."""
    return (thread_m * thread_n + thread_m + thread_n) * scalar.size // 4


# A lane of an Intel GPU has 128 registers of 32 bits in its narrowest sub-groups: 8 lanes on Xe-HPG, and 16 on Xe-HPC
# and Xe2. So many of them may hold sums, fragments and the loads of the next K block, or its compiler spills.
MAX_REGISTERS = 86
# A core has 128 KiB of local memory, and hands it out in powers of two. This leaves room for four groups.
MAX_LOCAL_SIZE = 32 << 10

# For specialised kernels. Each row is an upper bound, which the planner cuts to a member's size and fills with members.
# A type takes the rows whose sums leave room in the registers.
WIDE_TILES = (
    WideTile(64, 64, 64, 8, 4),
    WideTile(64, 32, 64, 8, 4),
    WideTile(96, 64, 64, 6, 4),
    WideTile(48, 64, 64, 6, 4),
    WideTile(48, 32, 64, 6, 4),
    WideTile(64, 64, 64, 4, 4),
    WideTile(32, 32, 64, 4, 4),
    WideTile(48, 64, 64, 6, 2),
    WideTile(48, 32, 64, 6, 2),
    WideTile(32, 64, 64, 4, 2),
    WideTile(32, 32, 64, 4, 2),
    # Panels
    WideTile(64, 32, 64, 4, 4),
    WideTile(128, 32, 64, 4, 4),
    WideTile(64, 32, 64, 8, 2),
    WideTile(16, 32, 64, 4, 2),
    # A long K: small register tiles leave room for long lines of it.
    WideTile(32, 32, 64, 2, 2),
    WideTile(16, 32, 64, 2, 2),
    # Tiny members
    WideTile(8, 8, 64, 2, 2, members=4),
    WideTile(4, 4, 64, 1, 1, members=4),
    WideTile(4, 4, 64, 1, 1, members=16),
    # Products of a matrix and a vector
    WideTile(128, 1, 64, 1, 1),
    WideTile(1, 128, 64, 1, 1),
)

# For run-time sizes, and for options that ask for a config as it stands.
GENERIC_WIDE_TILES = (
    WideTile(64, 64),
    WideTile(128, 32),  # panels of width 32
    WideTile(32, 128),
    WideTile(128, 16),  # panels of width 16
    WideTile(16, 128),
    WideTile(32, 32),
    WideTile(16, 16, thread_m=2, thread_n=2),
    WideTile(8, 8, k=8, thread_m=2, thread_n=1, members=4),
)

# For large float32 members on an NVIDIA GPU, whose lanes have twice the registers.
LARGE_FLOAT32_TILE = WideTile(128, 64, 16, 16, 8)
