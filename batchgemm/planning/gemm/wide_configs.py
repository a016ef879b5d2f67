"""Chooses a tile config for the WideTile kernel."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from batchgemm_kernels.abi.scalars import GRANULE, ScalarType
from batchgemm_kernels.abi.wide_tile_table import (
    GENERIC_WIDE_TILES,
    MAX_LOCAL_SIZE,
    MAX_REGISTERS,
    WIDE_TILES,
    WideTile,
    band,
    busy_registers,
    local_memory_size,
    serves,
    transposed,
)

from ...core.arithmetic import balanced_size, ceil_div, round_up
from ...core.device import Device
from ..options import Options, UnworkableError, k_slices
from .banks import WARP
from .descriptor import GemmDescriptor
from .problem import Problem

_MIN_HELD_REGISTERS = 16  # that a row must leave for the next K block
_KEPT_CUTS = 12  # for the tuner
_SECTOR = 32  # bytes, which a cache fetches together
_LINE_SIZES = (64, 128, 256)  # bytes of K in a K block


def _obstacle(tile: WideTile, scalar: ScalarType, device: Device, slices: int = 1) -> str | None:
    """Why the device cannot run this config, if it cannot."""
    if (items := tile.group_size * slices) > (max_items := min(device.max_group_size, 1024)):
        return f"needs work-groups of {items} items, and {device} allows {max_items}"
    if (size := local_memory_size(tile, scalar, slices)) > device.local_memory_size:
        return f"needs {size} bytes of local memory in {scalar}, and {device} has {device.local_memory_size}"
    return None


def check_tile(tile: WideTile, descriptor: GemmDescriptor, scalar: ScalarType) -> None:
    """Refuse a caller's tile config that cannot serve the call."""
    if not serves(tile, descriptor.op_a, descriptor.op_b, scalar.is_complex):
        raise ValueError(
            f"{descriptor.routine}: options.tile serves op_a={tile.op_a!r} and op_b={tile.op_b!r}, "
            f"but the call has trans_a={descriptor.op_a!r} and trans_b={descriptor.op_b!r}"
        )
    if reason := _obstacle(tile, scalar, descriptor.device):
        raise ValueError(f"{descriptor.routine}: options.tile {reason}")


@cache
def rows_for(device: Device, scalar: ScalarType) -> tuple[WideTile, ...]:
    """The table's rows whose sums leave room in the registers, and whose groups the device allows."""
    return tuple(
        row
        for row in WIDE_TILES
        if busy_registers(row.thread_m, row.thread_n, scalar) + _MIN_HELD_REGISTERS <= MAX_REGISTERS
        and row.group_size <= device.max_group_size
    )


@cache
def generic_tiles_for(device: Device, scalar: ScalarType) -> list[WideTile]:
    """The configs for run-time sizes that the device can run."""
    tiles = list(GENERIC_WIDE_TILES)
    if scalar.size == 16:  # 4 x 4 of these would not fit an Intel GPU's registers.
        tiles = [replace(tile, k=8, thread_n=min(tile.thread_n, 2)) for tile in tiles]
    return [tile for tile in tiles if _obstacle(tile, scalar, device) is None]


def wide_config(problem: Problem, device: Device, options: Options, specialise: bool) -> tuple[WideTile, str]:
    """A config, and the reason for it."""
    scalar, slices = problem.types.accumulator, k_slices(options)
    may_cut = specialise and not options.tile and options.work_group == "auto" and slices == 1
    if may_cut and (tiles := cut_tiles(problem, device)):
        return tiles[0], "cut to the member's size"
    tiles = [options.tile] if options.tile else generic_tiles_for(device, scalar)
    if problem.features.is_ragged:  # A work tile then spans one member.
        tiles = [_for_one_member(tile) for tile in tiles]
    tiles = [_resized(tile, problem, options.work_group) for tile in tiles]
    if slices > 1:
        tiles = [replace(tile, k=round_up(tile.k, slices)) for tile in tiles]
    if not (fitting := [tile for tile in tiles if _obstacle(tile, scalar, device, slices) is None]):
        raise UnworkableError(f"with these options the WideTile kernel {_obstacle(tiles[-1], scalar, device, slices)}")
    reason = "as asked" if options.tile else "the tile config that wastes least here"
    return min(fitting, key=lambda tile: _padded_work(tile, problem)), reason


def _for_one_member(tile: WideTile) -> WideTile:
    if tile.group_size < 32 * tile.members:
        raise UnworkableError("members of mixed sizes each need a work-group, so options.tile must give one 32 items")
    return replace(tile, members=1)


def _padded_work(tile: WideTile, problem: Problem) -> float:
    """Multiply-adds, reads of fragments and staged elements, for each step along K."""
    per_element = 1 + 1 / tile.thread_m + 1 / tile.thread_n + 8 / tile.m + 8 / tile.n
    return ceil_div(problem.m, tile.m) * tile.m * ceil_div(problem.n, tile.n) * tile.n * per_element


def _resized(tile: WideTile, problem: Problem, work_group: str) -> WideTile:
    """A dynamic group keeps its number of items and trades rows for columns; a shrinkable one halves its sides."""
    if work_group == "dynamic":
        exponents = [(i, -i) for i in range(-5, 6)]
    elif work_group == "shrinkable":
        exponents = [(i, j) for i in range(-5, 1) for j in range(-5, 1)]
    else:
        return tile
    shapes = []
    for exponent_m, exponent_n in exponents:
        m, n = tile.m * 2.0**exponent_m, tile.n * 2.0**exponent_n
        if m.is_integer() and n.is_integer():
            with suppress(ValueError):
                shapes.append(replace(tile, m=int(m), n=int(n)))
    return min(shapes, key=lambda shape: _padded_work(shape, problem))


class _Cut(NamedTuple):
    """A config before it is checked, which takes longer than its cost does."""

    m: int
    n: int
    k: int
    thread_m: int
    thread_n: int
    members: int


def cut_tiles(problem: Problem, device: Device) -> list[WideTile]:
    """The table's rows, cut to the problem. The best few, by their estimated time."""
    row_major = problem.oriented()
    scalar, sizes = problem.types.accumulator, (row_major.m, row_major.n, max(problem.k, 1))
    tiles = cut_rows(rows_for(device, scalar), sizes, scalar, device.local_memory_size, problem.features.carry > 0)
    return tiles if row_major is problem else list(map(transposed, tiles))


@lru_cache(1024)
def cut_rows(
    rows: tuple[WideTile, ...], sizes: tuple[int, int, int], scalar: ScalarType, local_size: int, carries: bool = False
) -> list[WideTile]:
    max_size = min(MAX_LOCAL_SIZE, local_size)
    cuts = dict.fromkeys(cut for row in rows for cut in _cuts(row, *sizes, scalar, carries, max_size))
    best = sorted(cuts, key=lambda cut: _cycles(cut, *sizes, scalar))[:_KEPT_CUTS]
    # A config's k must be even. The kernel's K block is no longer than K all the same.
    return [WideTile(cut.m, cut.n, round_up(cut.k, 2), cut.thread_m, cut.thread_n, members=cut.members) for cut in best]


def _cuts(row: WideTile, m: int, n: int, k: int, scalar: ScalarType, carries: bool, max_size: int) -> Iterator[_Cut]:
    """The work-items that a short side leaves over go to the other side, and then to more members."""
    items, thread_m, thread_n, size = row.group_size, row.thread_m, row.thread_n, scalar.size
    all_m, all_n = ceil_div(m, thread_m), ceil_div(n, thread_n)
    fewest_n = balanced_size(all_n, max(row.n // thread_n, items // all_m))
    fewest_m = balanced_size(all_m, items // fewest_n)
    paired = tuple(round_up(lanes, 2) if lanes > 1 else 1 for lanes in (fewest_m, fewest_n))
    lengths = {k} if k <= row.k else set()
    for line in _LINE_SIZES:
        if (length := min(line // size, row.k)) < k:
            # A K block must end at each carry.
            lengths |= {length} if carries else {length, round_up(balanced_size(k, length), _SECTOR // size)}
    doubled = round_up(fewest_m, 2), round_up(fewest_n, 2)  # A member of one row or column may need them to load.
    for lanes_m, lanes_n in dict.fromkeys([(fewest_m, fewest_n), paired, doubled]):
        lanes, tile_m, tile_n = lanes_m * lanes_n, lanes_m * thread_m, lanes_n * thread_n
        for kc in sorted(lengths):
            member_size = (tile_m + tile_n) * round_up(kc, 2) * size
            members = min(items // lanes, max_size // member_size)
            # Dense members move 16 bytes at a time only if every group's first one is aligned.
            aligning = GRANULE // math.gcd(GRANULE, m * k * size, n * k * size)
            if kc == k and members >= aligning:
                members -= members % aligning
            room = MAX_REGISTERS - (0 if kc == k else busy_registers(thread_m, thread_n, scalar))
            moved = (min(tile_m, m) + min(tile_n, n)) * kc * size
            load_size = GRANULE if kc == k and members >= aligning else math.gcd(GRANULE, k * size)
            # A load needs a register for its address, and a narrow one tends to need two.
            addresses = moved / load_size * (1 if load_size == GRANULE else 2)
            if members * lanes >= WARP and moved / 4 + addresses <= room * lanes:
                yield _Cut(tile_m, tile_n, kc, thread_m, thread_n, members)


def _read_cost(sharing_lanes: int) -> int:
    """A read of local memory costs half as much where pairs of neighbours share it."""
    return 2 if sharing_lanes > 1 and sharing_lanes % 2 else 1


def _cycles(cut: _Cut, m: int, n: int, k: int, scalar: ScalarType) -> float:
    """A member's time on one compute unit. The weights are fitted to some thousands of configs on an H100."""
    tile_m, tile_n, kc, thread_m, thread_n, members = cut
    lanes_m, lanes_n, words = tile_m // thread_m, tile_n // thread_n, scalar.size // 4
    count_m, count_n, k_blocks = ceil_div(m, tile_m), ceil_div(n, tile_n), ceil_div(k, kc)
    warps = count_m * count_n * ceil_div(lanes_m * lanes_n * members, WARP) / members
    staged_words = (min(tile_m, m) + min(tile_n, n)) * kc * words  # of a member's K block

    staging = k_blocks * (3 * count_m * count_n * staged_words / WARP + 15 * warps)
    arithmetic = warps * k_blocks * kc * thread_m * thread_n * words * scalar.parts / 4
    read = thread_m * _read_cost(lanes_n) + thread_n * _read_cost(lanes_m)
    reading = 0.44 * warps * k_blocks * kc * read * words

    moved = m * k + n * k + m * n + 0.025 * k * (m * (count_n - 1) + n * (count_m - 1))
    if count_m * count_n > 1:  # A band that is wider than the rows' alignment is written in scattered pieces.
        width = band(thread_n, scalar)
        moved += 0.7 * m * n * (width // math.gcd(width, n) - 1)
    memory = moved * scalar.size / 13
    if k_blocks > 1:  # Short stretches of lines waste the memory's bandwidth, and more so if the lines are long.
        memory *= 1 + (15 + 60 * min(k_blocks / 32, 1)) / (kc * scalar.size)

    starting = 180 * count_m * count_n / members
    overlapped = ((arithmetic + staging) ** 3 + (reading + staging) ** 3 + memory**3 + starting**3) ** (1 / 3)
    # What a group takes of the registers and of local memory leaves fewer others to overlap with.
    registers = busy_registers(thread_m, thread_n, scalar) + staged_words / (lanes_m * lanes_n)
    return float(overlapped * (1 + registers / 260 + members * staged_words * 4 / 150_000))
