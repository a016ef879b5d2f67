"""The rows of the Mma-tile kernel, and the records that fit one to a problem."""

from __future__ import annotations

from dataclasses import dataclass

from ..mma.tiling import Tiling

GRANULE = 16  # bytes in the widest access


@dataclass(frozen=True)
class MmaTile:
    """A team of lanes computes `team` rows and columns. A work-group has `teams` of them for each of `members`."""

    lanes: tuple[int, int] | None  # of a team that uses plain FMA; None for a sub-group on the matrix engine
    team: tuple[int, int]
    teams: tuple[int, int] = (1, 1)
    members: int = 1
    depth: int = 32  # of a slice of K
    stages: int = 2  # slices in local memory at once

    @property
    def m(self) -> int:
        return self.team[0] * self.teams[0]

    @property
    def n(self) -> int:
        return self.team[1] * self.teams[1]


@dataclass(frozen=True)
class Box:
    """A work-group's part of an operand, as it lies in local memory: in the operand's own order, padded."""

    members: int
    lines: int
    length: int  # elements in a line
    pitch: int  # bytes from line to line
    member_pitch: int
    chunk: int  # elements that move to or from global memory at once
    width: int  # elements that move to or from registers at once
    flat: bool  # the members are dense and whole, so they are copied as one long line
    along_k: bool = False  # lines run along K
    size: int = 0  # bytes


@dataclass(frozen=True)
class Fitted:
    """A row, fitted to a problem's types, strides and, if it is specialised, sizes."""

    row: MmaTile
    tiling: Tiling  # one team's product for one step along a slice
    a: Box
    b: Box
    out: Box  # of sums, which reuse the operands' memory

    @property
    def group_size(self) -> int:
        return self.tiling.op.wave * self.row.teams[0] * self.row.teams[1] * self.row.members

    @property
    def local_size(self) -> int:
        return max(self.row.stages * (self.a.size + self.b.size), self.out.size)


# Rows for run-time sizes: one for each engine and size of member.
GENERAL = (
    MmaTile((4, 4), (8, 8), members=8, depth=8, stages=1),
    MmaTile((4, 8), (16, 32), (2, 1), depth=16),
    MmaTile(None, (16, 16), (2, 2)),
)

PRESETS = {
    t: {
        (4, 4, 4): MmaTile((2, 2), (4, 4), members=32),
        (32, 32, 32): GENERAL[2 if t in ("float64", "complex128", "bfloat16") else 1],
    }
    for t in ("float32", "float64", "complex64", "complex128", "bfloat16")
}
