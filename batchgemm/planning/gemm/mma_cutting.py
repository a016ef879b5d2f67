"""Cuts a tile config for NVIDIA's matrix engine to the size of a member that no preset suits."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from batchgemm_kernels.abi.mma_table import MATRIX, WARPGROUP_PRESETS, MmaTile
from batchgemm_kernels.abi.scalars import ScalarType

from ...core.arithmetic import balanced_size, ceil_div, round_up

_TEAM_ROWS, _TEAM_COLS = (16, 32, 48), (8, 16, 24, 32, 40, 48, 56)
_MAX_TEAMS = 8
_MAX_SUM_REGISTERS = 128
_MAX_WASTE = 1.15  # along one axis, beyond what the instruction's own size forces
_LINE_SIZES = (128, 256, 512)  # bytes of K in a K block
LONG_K = 4096
_KEPT_CUTS = 8  # for the tuner


class _Cut(NamedTuple):
    team_m: int
    teams_m: int
    team_n: int
    teams_n: int
    depth: int
    stages: int


@lru_cache(1024)
def cut_configs(m: int, n: int, k: int, scalar: ScalarType, local_memory_size: int) -> list[MmaTile]:
    """The best few, by their estimated time. `scalar` is the operands' type."""
    step = 16 if scalar.size == 2 else 8
    pipelines = [(size // scalar.size, 3) for size in _LINE_SIZES if size // scalar.size < k]
    if k * scalar.size <= 2 * _LINE_SIZES[-1]:
        pipelines.append((round_up(k, step), 1))
    cuts = [
        _Cut(*rows, *cols, *pipeline)
        for rows, cols in itertools.product(_sides(m, _TEAM_ROWS), _sides(n, _TEAM_COLS))
        if rows[1] * cols[1] <= _MAX_TEAMS and _sum_registers(rows[0], cols[0], scalar) <= _MAX_SUM_REGISTERS
        for pipeline in pipelines
    ]
    # Members with so long a K are few, so K is split, and every part stores and adds a whole tile.
    if k > LONG_K and max(m, n) < 128:
        cuts = [cut for cut in cuts if _suits_split_k(cut, scalar)] or cuts
    cuts.sort(key=lambda cut: _cycles(cut, m, n, k, scalar, local_memory_size))
    return [
        MmaTile(MATRIX, (cut.team_m, cut.team_n), (cut.teams_m, cut.teams_n), depth=cut.depth, stages=cut.stages)
        for cut in cuts[:_KEPT_CUTS]
    ]


@lru_cache(1024)
def warpgroup_configs(m: int, n: int) -> list[MmaTile]:
    """The presets for `wgmma`, cut to the member's columns. The best comes first."""
    times = {}
    for widest, min_cols, time in WARPGROUP_PRESETS:
        rows, cols = widest.m, round_up(balanced_size(n, widest.n), 8)
        if cols < min_cols:
            continue
        per_element = time * (1 + 32 / rows + 32 / cols)  # A small tile reads its operands from L2 more often.
        times[replace(widest, team=(16, cols))] = round_up(m, rows) * round_up(n, cols) * per_element
    return sorted(times, key=times.__getitem__)


def _sides(extent: int, teams: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """A team's extent and the number of teams, for the tiles that cover an axis with little waste."""
    for team, count in itertools.product(teams, range(1, _MAX_TEAMS + 1)):
        tile = team * count
        if min(extent, 32) <= tile <= 128 and round_up(extent, tile) <= _MAX_WASTE * round_up(extent, teams[0]):
            yield team, count


def _suits_split_k(cut: _Cut, scalar: ScalarType) -> bool:
    """A small tile with small teams has enough warps at work even in the few groups of a split K."""
    team_area = cut.team_m * cut.team_n
    return team_area * scalar.parts <= 16 * 32 and team_area * cut.teams_m * cut.teams_n <= 48 * 48


def _sum_registers(team_m: int, team_n: int, scalar: ScalarType) -> int:
    return team_m * team_n * scalar.accumulator.size // 128


def _cycles(cut: _Cut, m: int, n: int, k: int, scalar: ScalarType, local_memory_size: int) -> float:
    """A member's time on one multiprocessor. The weights are fitted to over a thousand configs on an H100."""
    size, warps = scalar.size, cut.teams_m * cut.teams_n
    tile_m, tile_n = cut.team_m * cut.teams_m, cut.team_n * cut.teams_n
    count_m, count_n, k_blocks = ceil_div(m, tile_m), ceil_div(n, tile_n), ceil_div(k, cut.depth)
    kc = round_up(ceil_div(k, k_blocks), 16 if size == 2 else 8)
    staged_size = min(cut.stages, k_blocks) * (tile_m + tile_n) * kc * size
    local_size = 1.15 * max(staged_size, tile_m * tile_n * scalar.accumulator.size)  # with its padding
    registers = min(_sum_registers(cut.team_m, cut.team_n, scalar) * 5 // 4 + (96 if size == 16 else 56), 255)
    # Each of the four schedulers has its own registers and its own matrix engine.
    groups = min(int(local_memory_size // (local_size + 1024)), 4 * (512 // registers) // warps, 32)
    if not groups:
        return float("inf")
    resident = groups * warps
    idling = (1 + (round_up(resident, 4) / resident - 1) / 2) * (1 + 0.27 / groups**2 + 0.9 / resident)

    steps = count_m * count_n * k_blocks * kc
    products = steps * tile_m * tile_n * scalar.parts**2 / (1024 if size == 2 else 128)
    arithmetic = 1.05 * products * idling + 0.003 * steps * warps * (cut.team_m + cut.team_n) * size
    read_again = k * (m * (count_n - 1) + n * (count_m - 1))
    memory = (m * k + n * k + m * n + 0.1 * read_again) * size / 13 * (1 + 0.11 / groups**2)
    if k_blocks > 1:
        memory *= 1 + 5 / (kc * size)
    return float((arithmetic**3 + memory**3) ** (1 / 3))
