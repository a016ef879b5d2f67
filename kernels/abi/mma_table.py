"""The tile configs of the Mma-tile kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

MATRIX = None  # in place of `lanes`


def _is_count(value: object, maximum: int) -> bool:
    return type(value) is int and 1 <= value <= maximum


def _is_pair(pair: tuple[int, ...], maximum: int) -> bool:
    return len(pair) == 2 and _is_count(pair[0], maximum) and _is_count(pair[1], maximum)


@dataclass(frozen=True)
class MmaTile:
    """A tile config. A team of lanes computes `team` rows and columns: its warp tile, or a part of one.

    A work-group has a grid of `teams` for each of `members` members. The tuning table stores these fields by name.
    """

    lanes: tuple[int, int] | None  # the grid of a team that uses plain FMA; MATRIX for a sub-group on the matrix engine
    team: tuple[int, int]
    teams: tuple[int, int] = (1, 1)
    members: int = 1
    depth: int = 32  # KC, the length of a K block
    stages: int = 2  # K blocks in local memory at once
    registers: int = 0  # a cap for each work-item, where the assembler would take too many
    slices: int = 1  # For sliced-K, so many sets of teams share out each K block.
    warpgroups: bool = False  # Four teams of 16 rows multiply together, by Hopper's `wgmma`.

    def __post_init__(self) -> None:
        """A config may come from a file, and the kernel checks no bounds."""
        in_range = (
            _is_count(self.members, 1024)
            and _is_count(self.depth, 1024)
            and _is_count(self.stages, 5)
            and _is_count(self.slices, 32)
            and _is_count(self.registers + 1, 256)
            and _is_pair(self.team, 4096)
            and _is_pair(self.teams, 1024)
            and _is_pair(self.lanes or (1, 1), 64)
        )
        if not in_range:
            raise ValueError(f"{self} has a number that is out of range")
        if any(count & count - 1 for count in self.lanes or ()):
            raise ValueError(f"{self} has lanes that are not powers of two")
        if self.warpgroups is not False and not self._suits_warpgroups():
            raise ValueError(f"{self} has a shape that wgmma cannot take")

    def _suits_warpgroups(self) -> bool:
        rows, cols = self.team
        has_shape = rows == 16 and cols % 8 == 0 and cols <= 256 and self.depth % 64 == 0
        is_one_product = self.uses_matrix_engine and self.members == self.slices == 1
        return (
            self.warpgroups is True
            and has_shape
            and is_one_product
            and self.teams in ((4, 1), (8, 1), (12, 1), (16, 1))
        )

    @property
    def uses_matrix_engine(self) -> bool:
        return self.lanes is MATRIX

    @property
    def m(self) -> int:
        return self.team[0] * self.teams[0]

    @property
    def n(self) -> int:
        return self.team[1] * self.teams[1]


# For run-time sizes, where the kernel of generic_tile.py does not serve: one config for each engine and size of member.
GENERIC = (
    MmaTile((4, 4), (8, 8), members=8, depth=8, stages=1),
    MmaTile((4, 8), (16, 32), (2, 1), depth=16),
    MmaTile(MATRIX, (16, 16), (2, 2)),
)

# For members of mixed sizes: a config for the smallest, and the fastest on an H100 for each engine.
RAGGED = (
    MmaTile((4, 8), (8, 8), depth=8),
    MmaTile((4, 8), (32, 32), depth=8),
    MmaTile(MATRIX, (16, 32), (2, 1), depth=8, stages=3),
)

# For the matrix engines that we could not time: configs that are small enough in registers and local memory.
UNTUNED = (
    MmaTile(MATRIX, (16, 16), members=4, depth=16, stages=1),
    MmaTile(MATRIX, (16, 16), (2, 2), stages=1),
    MmaTile(MATRIX, (16, 16), (4, 1), stages=1),
    MmaTile(MATRIX, (16, 16), (1, 4), stages=1),
    MmaTile(MATRIX, (32, 16), (2, 4), stages=1),
    MmaTile(MATRIX, (32, 32), (2, 2), stages=1),
)


class WarpgroupPreset(NamedTuple):
    widest: MmaTile  # The planner cuts its columns to a member's.
    min_cols: int  # below which another has more groups resident
    time: float = 1  # for an element on an H100, beside the others'


def _by_warpgroups(rows: int, cols: int, stages: int, registers: int = 0) -> MmaTile:
    return MmaTile(MATRIX, (16, cols), (rows // 16, 1), depth=64, stages=stages, registers=registers, warpgroups=True)


# For large 16-bit members on Hopper.
WARPGROUP_PRESETS = (
    WarpgroupPreset(_by_warpgroups(64, 176, stages=2), min_cols=8),
    WarpgroupPreset(_by_warpgroups(128, 128, stages=3, registers=128), min_cols=8),
    WarpgroupPreset(_by_warpgroups(128, 176, stages=2, registers=128), min_cols=136, time=0.95),
    WarpgroupPreset(_by_warpgroups(128, 256, stages=4), min_cols=200),
    WarpgroupPreset(_by_warpgroups(192, 192, stages=3), min_cols=192, time=1.2),
)

# The fastest config found for each m, n, k on an H100, on either of the engines where a type has both.
# A problem takes the nearest, and other types take the table of the one whose registers they fill alike.
PRESETS: dict[str, dict[tuple[int, int, int], MmaTile]] = {
    "bfloat16": {
        (2, 2, 2): MmaTile((1, 1), (2, 2), members=128),
        (3, 3, 3): MmaTile((1, 1), (3, 3), members=128),
        (4, 4, 4): MmaTile((4, 1), (4, 4), members=32),
        (5, 5, 5): MmaTile((2, 1), (6, 5), members=64),
        (6, 6, 6): MmaTile((2, 2), (6, 6), members=32),
        (7, 7, 7): MmaTile((2, 1), (8, 7), members=64),
        (8, 8, 8): MmaTile((4, 2), (8, 8), members=16),
        (9, 9, 9): MmaTile((2, 1), (10, 9), members=64),
        (10, 10, 10): MmaTile((2, 2), (10, 10), members=32),
        (11, 11, 11): MmaTile((2, 2), (12, 12), members=32),
        (12, 12, 12): MmaTile((4, 2), (12, 12), members=16),
        (13, 13, 13): MmaTile((2, 2), (14, 14), members=16),
        (15, 15, 15): MmaTile((4, 1), (16, 15), members=32),
        (16, 16, 16): MmaTile((4, 2), (16, 16), members=8),
        (17, 17, 17): MmaTile((2, 4), (18, 20), members=16),
        (20, 20, 20): MmaTile((4, 2), (20, 20), members=16),
        (24, 24, 24): MmaTile(MATRIX, (16, 24), (2, 1), members=2),
        (32, 32, 32): MmaTile(MATRIX, (16, 16), (2, 2), members=2),
        (48, 48, 48): MmaTile(MATRIX, (16, 24), (3, 2), depth=48),
        (50, 50, 50): MmaTile(MATRIX, (32, 32), (2, 2)),
        (64, 64, 64): MmaTile(MATRIX, (32, 32), (2, 2), depth=64),
        (100, 100, 100): MmaTile(MATRIX, (32, 32), (2, 2)),
        (128, 128, 128): MmaTile(MATRIX, (64, 64), (2, 2), depth=64, stages=3),
        (16, 16, 1024): MmaTile(MATRIX, (16, 16), depth=64, stages=4),
        (16, 128, 64): MmaTile(MATRIX, (16, 32), (1, 4)),
        (32, 32, 1024): MmaTile(MATRIX, (16, 16), (2, 2), depth=256, stages=3),
        (32, 128, 64): MmaTile(MATRIX, (32, 32), (1, 4)),
        (128, 16, 32): MmaTile(MATRIX, (16, 16), (8, 1)),
        (128, 16, 128): MmaTile(MATRIX, (32, 16), (4, 1), depth=64),
        (128, 32, 32): MmaTile(MATRIX, (16, 32), (8, 1)),
        (128, 32, 128): MmaTile(MATRIX, (16, 32), (8, 1), depth=64),
        (1, 1, 500): MmaTile((1, 1), (1, 1), members=32, depth=128),
        (1, 32, 32): MmaTile((1, 32), (1, 32), members=4),
        (1, 200, 200): MmaTile((1, 32), (1, 64), (1, 4), depth=8, stages=3),
        (9, 1, 4): MmaTile((1, 1), (9, 1), members=64),
        (32, 1, 32): MmaTile((32, 1), (32, 1), members=4),
        (70, 3, 3): MmaTile((8, 1), (72, 3), members=16),
        (200, 1, 200): MmaTile((32, 1), (32, 1), (2, 1), depth=128),
    },
    "float32": {
        (2, 2, 2): MmaTile((2, 1), (2, 2), members=128),
        (3, 3, 3): MmaTile((4, 1), (4, 3), members=64),
        (4, 4, 4): MmaTile((4, 1), (4, 4), members=32),
        (5, 5, 5): MmaTile((1, 1), (5, 5), members=128),
        (6, 6, 6): MmaTile((2, 2), (6, 6), members=32),
        (7, 7, 7): MmaTile((2, 4), (8, 8), members=16),
        (8, 8, 8): MmaTile((4, 4), (8, 8), members=8),
        (9, 9, 9): MmaTile((4, 1), (12, 9), members=32),
        (10, 10, 10): MmaTile((4, 4), (12, 12), members=8),
        (11, 11, 11): MmaTile((4, 4), (12, 12), members=8),
        (12, 12, 12): MmaTile((4, 4), (12, 12), members=8),
        (13, 13, 13): MmaTile((4, 2), (16, 16), members=16),
        (15, 15, 15): MmaTile((4, 4), (16, 16), members=8),
        (16, 16, 16): MmaTile((4, 8), (16, 16), members=4),
        (17, 17, 17): MmaTile((8, 1), (24, 17), members=16),
        (20, 20, 20): MmaTile((4, 4), (20, 20), members=8),
        (24, 24, 24): MmaTile((4, 8), (24, 24), members=2),
        (32, 32, 32): MmaTile((4, 8), (16, 32), (2, 1)),
        (48, 48, 48): MmaTile((8, 4), (48, 16), (1, 3), depth=48),
        (50, 50, 50): MmaTile((4, 8), (28, 32), (2, 2), depth=16),
        (64, 64, 64): MmaTile((4, 8), (32, 32), (2, 2)),
        (100, 100, 100): MmaTile((4, 8), (28, 32), (2, 2), depth=16),
        (128, 128, 128): MmaTile((4, 8), (32, 64), (2, 1), depth=16),
        (16, 16, 1024): MmaTile((4, 8), (16, 16)),
        (16, 128, 64): MmaTile((4, 8), (16, 32), (1, 2)),
        (32, 32, 1024): MmaTile((4, 8), (32, 32), stages=4),
        (32, 128, 64): MmaTile((4, 8), (32, 32), (1, 2)),
        (128, 16, 32): MmaTile((8, 4), (16, 16), (4, 1)),
        (128, 16, 128): MmaTile((8, 4), (16, 16), (4, 1)),
        (128, 32, 32): MmaTile((8, 4), (16, 32), (4, 1)),
        (128, 32, 128): MmaTile((8, 4), (32, 16), (4, 2), stages=3),
        (1, 1, 500): MmaTile((1, 1), (1, 1), members=32, depth=64),
        (1, 32, 32): MmaTile((1, 32), (1, 32), members=2),
        (1, 200, 200): MmaTile((1, 32), (1, 64), (1, 4), depth=8, stages=3),
        (9, 1, 4): MmaTile((1, 1), (9, 1), members=64),
        (32, 1, 32): MmaTile((32, 1), (32, 1), members=4),
        (70, 3, 3): MmaTile((32, 1), (96, 3), members=8),
        (200, 1, 200): MmaTile((32, 1), (32, 1), depth=64, stages=3),
    },
    "float64": {
        (2, 2, 2): MmaTile((2, 1), (2, 2), members=128),
        (3, 3, 3): MmaTile((1, 1), (3, 3), members=128),
        (4, 4, 4): MmaTile((2, 2), (4, 4), members=32),
        (5, 5, 5): MmaTile((8, 1), (8, 5), members=16),
        (6, 6, 6): MmaTile((2, 2), (6, 6), members=32),
        (7, 7, 7): MmaTile((4, 2), (8, 8), members=16),
        (8, 8, 8): MmaTile((4, 4), (8, 8), members=8),
        (9, 9, 9): MmaTile((4, 1), (12, 9), members=32),
        (10, 10, 10): MmaTile((8, 1), (16, 10), members=16),
        (11, 11, 11): MmaTile((4, 2), (12, 12), members=16),
        (12, 12, 12): MmaTile((4, 4), (12, 12), members=8),
        (13, 13, 13): MmaTile(MATRIX, (16, 16), members=4),
        (15, 15, 15): MmaTile((8, 1), (16, 15), members=16),
        (16, 16, 16): MmaTile((4, 8), (16, 16), members=4),
        (17, 17, 17): MmaTile((4, 4), (20, 20), members=8),
        (20, 20, 20): MmaTile(MATRIX, (16, 24), (2, 1)),
        (24, 24, 24): MmaTile(MATRIX, (16, 24), (2, 1)),
        (32, 32, 32): MmaTile(MATRIX, (16, 16), (2, 2)),
        (48, 48, 48): MmaTile(MATRIX, (16, 24), (3, 2), depth=48),
        (50, 50, 50): MmaTile(MATRIX, (16, 32), (4, 2)),
        (64, 64, 64): MmaTile(MATRIX, (32, 16), (2, 2), depth=16, stages=3),
        (100, 100, 100): MmaTile(MATRIX, (32, 56), (4, 1)),
        (128, 128, 128): MmaTile(MATRIX, (64, 32), (2, 2), depth=16, stages=3),
        (256, 256, 256): MmaTile(MATRIX, (32, 32), (2, 2), depth=16, stages=3, registers=128),
        (16, 16, 1024): MmaTile(MATRIX, (16, 8), (1, 2), depth=64, stages=3),
        (16, 128, 64): MmaTile(MATRIX, (16, 16), (1, 4)),
        (32, 32, 1024): MmaTile(MATRIX, (16, 16), (2, 2)),
        (32, 128, 64): MmaTile(MATRIX, (32, 16), (1, 4)),
        (128, 16, 32): MmaTile(MATRIX, (16, 16), (4, 1)),
        (128, 16, 128): MmaTile(MATRIX, (16, 16), (4, 1), depth=64),
        (128, 32, 32): MmaTile(MATRIX, (16, 32), (8, 1), depth=16),
        (128, 32, 128): MmaTile(MATRIX, (16, 16), (4, 2)),
        (1, 1, 500): MmaTile((1, 1), (1, 1), members=32),
        (1, 32, 32): MmaTile((1, 32), (1, 32), members=2),
        (1, 200, 200): MmaTile((1, 32), (1, 64), (1, 4), depth=8, stages=3),
        (9, 1, 4): MmaTile((1, 1), (9, 1), members=64),
        (32, 1, 32): MmaTile((32, 1), (32, 1), members=2),
        (70, 3, 3): MmaTile((32, 1), (96, 3), members=8),
        (200, 1, 200): MmaTile((32, 1), (32, 1), stages=3),
    },
    "complex64": {
        (2, 2, 2): MmaTile((2, 1), (2, 2), members=128),
        (3, 3, 3): MmaTile((1, 1), (3, 3), members=64),
        (4, 4, 4): MmaTile((2, 2), (4, 4), members=32),
        (5, 5, 5): MmaTile((4, 1), (8, 5), members=32),
        (6, 6, 6): MmaTile((2, 2), (6, 6), members=32),
        (7, 7, 7): MmaTile((2, 4), (8, 8), members=16),
        (8, 8, 8): MmaTile((4, 4), (8, 8), members=8),
        (9, 9, 9): MmaTile((4, 1), (12, 9), members=32),
        (10, 10, 10): MmaTile((8, 1), (16, 10), members=16),
        (11, 11, 11): MmaTile((4, 2), (12, 12), members=16),
        (12, 12, 12): MmaTile((4, 4), (12, 12), members=8),
        (13, 13, 13): MmaTile((8, 2), (16, 14), members=4),
        (15, 15, 15): MmaTile((8, 1), (16, 15), members=16),
        (16, 16, 16): MmaTile((4, 8), (16, 16), members=4),
        (17, 17, 17): MmaTile((4, 4), (20, 20), members=8),
        (20, 20, 20): MmaTile((4, 4), (20, 20), members=8),
        (24, 24, 24): MmaTile((4, 8), (24, 24), members=4),
        (32, 32, 32): MmaTile((4, 8), (16, 32), (2, 1)),
        (48, 48, 48): MmaTile((8, 4), (48, 16), (1, 3), depth=16),
        (50, 50, 50): MmaTile((4, 8), (28, 56), (2, 1), depth=16),
        (64, 64, 64): MmaTile((4, 8), (32, 32), (2, 2), depth=16, registers=128),
        (100, 100, 100): MmaTile((4, 8), (28, 56), (4, 1), depth=16),
        (128, 128, 128): MmaTile((4, 8), (32, 32), (2, 2), depth=16),
        (16, 16, 1024): MmaTile((4, 8), (16, 16), stages=4),
        (16, 128, 64): MmaTile((4, 8), (16, 32), (1, 2)),
        (32, 32, 1024): MmaTile((4, 8), (16, 16), (2, 2)),
        (32, 128, 64): MmaTile((4, 8), (32, 32), (1, 4), depth=16),
        (128, 16, 32): MmaTile((8, 4), (32, 16), (4, 1), depth=16),
        (128, 16, 128): MmaTile((8, 4), (32, 16), (4, 1)),
        (128, 32, 32): MmaTile((8, 4), (16, 32), (4, 1)),
        (128, 32, 128): MmaTile((4, 8), (32, 32), (4, 1), depth=16),
        (1, 1, 500): MmaTile((1, 1), (1, 1), members=32),
        (1, 32, 32): MmaTile((1, 32), (1, 32), members=2),
        (1, 200, 200): MmaTile((1, 32), (1, 64), (1, 4), depth=8, stages=3),
        (9, 1, 4): MmaTile((4, 1), (12, 1), members=32),
        (32, 1, 32): MmaTile((32, 1), (32, 1), members=2),
        (70, 3, 3): MmaTile((32, 1), (96, 3), members=8),
        (200, 1, 200): MmaTile((32, 1), (32, 1), stages=3),
    },
    "complex128": {
        (2, 2, 2): MmaTile((2, 2), (2, 2), members=64),
        (3, 3, 3): MmaTile((4, 1), (4, 3), members=64),
        (4, 4, 4): MmaTile((2, 2), (4, 4), members=32),
        (5, 5, 5): MmaTile((8, 1), (8, 5), members=8),
        (6, 6, 6): MmaTile((2, 2), (6, 6), members=32),
        (7, 7, 7): MmaTile((8, 1), (8, 7), members=16),
        (8, 8, 8): MmaTile((4, 4), (8, 8), members=8),
        (10, 10, 10): MmaTile((4, 4), (12, 12), members=4),
        (11, 11, 11): MmaTile((4, 4), (12, 12), members=8),
        (12, 12, 12): MmaTile((4, 4), (12, 12), members=4),
        (13, 13, 13): MmaTile((4, 8), (16, 16), members=4),
        (15, 15, 15): MmaTile((4, 4), (16, 16), members=8),
        (16, 16, 16): MmaTile(MATRIX, (16, 16), members=2),
        (20, 20, 20): MmaTile(MATRIX, (16, 24), (2, 1)),
        (24, 24, 24): MmaTile(MATRIX, (16, 24), (2, 1)),
        (32, 32, 32): MmaTile(MATRIX, (16, 16), (2, 2)),
        (48, 48, 48): MmaTile(MATRIX, (16, 24), (3, 2), depth=16),
        (50, 50, 50): MmaTile(MATRIX, (16, 56), (4, 1), depth=16, stages=3),
        (64, 64, 64): MmaTile(MATRIX, (32, 16), (2, 2), depth=16),
        (100, 100, 100): MmaTile(MATRIX, (16, 56), (4, 1), depth=16, stages=3),
        (128, 128, 128): MmaTile(MATRIX, (32, 32), (2, 2), depth=8, stages=3),
        (256, 256, 256): MmaTile(MATRIX, (32, 32), (2, 1), depth=8, stages=3),
        (16, 16, 1024): MmaTile(MATRIX, (16, 8), (1, 2), stages=3),
        (16, 128, 64): MmaTile(MATRIX, (16, 16), (1, 4)),
        (32, 32, 1024): MmaTile(MATRIX, (16, 8), (2, 4), stages=3),
        (32, 128, 64): MmaTile(MATRIX, (32, 16), (1, 4), depth=16),
        (128, 16, 32): MmaTile(MATRIX, (16, 16), (4, 1), depth=16),
        (128, 16, 128): MmaTile(MATRIX, (16, 16), (4, 1), stages=3),
        (128, 32, 32): MmaTile(MATRIX, (16, 32), (8, 1), depth=16),
        (128, 32, 128): MmaTile(MATRIX, (16, 16), (4, 2), stages=3),
        (1, 1, 500): MmaTile((1, 1), (1, 1), members=32, depth=16),
        (1, 32, 32): MmaTile((1, 32), (1, 32), members=2),
        (1, 200, 200): MmaTile((1, 32), (1, 64), (1, 4), depth=8, stages=3),
        (9, 1, 4): MmaTile((1, 1), (9, 1), members=64),
        (32, 1, 32): MmaTile((32, 1), (32, 1), members=2),
        (70, 3, 3): MmaTile((32, 1), (96, 3), members=8),
        (200, 1, 200): MmaTile((32, 1), (32, 1), depth=16, stages=3),
    },
}
