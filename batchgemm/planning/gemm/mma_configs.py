"""Chooses a tile config for the Mma-tile kernel."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from batchgemm_kernels.abi.mma_atoms import MmaAtom
from batchgemm_kernels.abi.mma_table import GENERIC, PRESETS, RAGGED, UNTUNED, MmaTile
from batchgemm_kernels.abi.scalars import ScalarType
from batchgemm_kernels.abi.wide_tile_table import WideTile

from ...core.arithmetic import ceil_div, power_of_two
from .problem import Problem

MIN_MATRIX_SIDE = 9  # A smaller member would leave most of an instruction's 16 x 16 to padding.
# What the fastest configs for small members have in common.
_GROUP_SIZE = 128
_MAX_SUM_BYTES_PER_LANE = 192
_MAX_BYTES_PER_GROUP = 40 << 10
# Each grid of lanes that a team can have, and how many such teams fill a group.
_TEAMS_OF_A_GROUP = [
    (lanes_m, lanes_n, _GROUP_SIZE // (lanes_m * lanes_n))
    for lanes_m, lanes_n in itertools.product((1, 2, 4, 8, 16, 32, 64), repeat=2)
    if lanes_m * lanes_n <= _GROUP_SIZE
]
Preset = tuple[tuple[int, int, int], MmaTile]  # a measured m, n and k, and its fastest config


class PresetFilter(NamedTuple):
    """The presets that may serve a problem."""

    table: str  # a key of PRESETS
    allows_fma: bool
    allows_matrix: bool


def tuned_config(problem: Problem, atom: MmaAtom | None, engine: str, may_fit: bool) -> tuple[MmaTile, str]:
    """A config for an NVIDIA GPU, and the reason for it. With `may_fit`, it need not be a preset."""
    size, preset = _nearest(_preset_filter(problem, atom, engine), problem.m, problem.n, max(problem.k, 1))
    if size == (problem.m, problem.n, problem.k):
        return preset, f"the fastest tile config at {size}"
    fits = problem.m <= preset.m and problem.n <= preset.n and waste(preset, problem.m, problem.n) <= 1.2
    if may_fit and engine != "matrix" and not fits and (exact_fit := exact_fit_config(problem)):
        return exact_fit, "cut to the member's size"
    return preset, f"the fastest tile config at {size}, the nearest measured size"


def is_preset(problem: Problem, atom: MmaAtom | None, engine: str) -> bool:
    """Whether a config was measured at this very size."""
    size = problem.m, problem.n, problem.k
    return _nearest(_preset_filter(problem, atom, engine), *size)[0] == size


def ragged_config(problem: Problem, atom: MmaAtom | None, engine: str) -> MmaTile:
    """A config for members of mixed sizes, up to the problem's."""
    small, by_fma, by_matrix = RAGGED
    if max(problem.m, problem.n) <= small.m and engine != "matrix":
        return small
    return by_matrix if atom and engine != "fpu" else by_fma


def generic_config(problem: Problem, like: MmaTile) -> MmaTile:
    """A config for run-time sizes, on the same engine as `like`."""
    configs = [config for config in GENERIC if config.uses_matrix_engine == like.uses_matrix_engine]
    return configs[0] if max(problem.m, problem.n) <= 2 * configs[0].m else configs[-1]


def exact_fit_config(problem: Problem) -> MmaTile | None:
    """An FMA config cut to the size of a small member, whose product is cheap beside moving it; or None."""
    accumulator, member_bytes = problem.types.accumulator, problem.member_bytes
    if problem.k > 64 or problem.member_flops > member_bytes * 48 // accumulator.real.size:
        return None
    max_members = _MAX_BYTES_PER_GROUP // member_bytes
    max_sums = _MAX_SUM_BYTES_PER_LANE // accumulator.size
    fmas_per_sum = accumulator.parts**2
    m, n = problem.m, problem.n
    min_cost, best = math.inf, None
    for lanes_m, lanes_n, members in _TEAMS_OF_A_GROUP:
        if members <= max_members:
            rows, cols = -(-m // lanes_m), -(-n // lanes_n)  # of one lane
            cost = (rows * cols * fmas_per_sum + 2 * (rows + cols)) / members  # instructions for a step along K
            if cost < min_cost and rows * cols <= max_sums:
                min_cost, best = cost, ((lanes_m, lanes_n), (rows * lanes_m, cols * lanes_n), members)
    if best is None:
        return None
    lanes, team, members = best
    return MmaTile(lanes, team, members=members, depth=64, stages=1)


def untuned_configs(atom: MmaAtom, accumulator: ScalarType) -> list[MmaTile]:
    """The configs whose sums leave room in the registers, and fit 64 KiB of local memory with their padding."""
    configs = [
        config
        for config in UNTUNED
        if config.team[0] * config.team[1] * accumulator.size <= 128 * atom.wave
        and config.members * config.m * config.n * accumulator.size <= 32 << 10
    ]
    if atom.wave > 8:
        return configs
    # Eight lanes that hold 16 x 16 sums can spill, so two teams share them.
    return [
        replace(config, team=(config.team[0], 8), teams=(config.teams[0], 2 * config.teams[1])) for config in configs
    ]


def untuned_config(problem: Problem, atom: MmaAtom) -> MmaTile:
    """The config with the least padded work, counting the elements that a group stages and that a team reads."""

    def cost(config: MmaTile) -> float:
        per_element = 1 + 16 / config.m + 16 / config.n + 4 / config.team[0] + 4 / config.team[1]
        return waste(config, problem.m, problem.n) * per_element

    return min(untuned_configs(atom, problem.types.accumulator), key=cost)


def resized(config: MmaTile, problem: Problem, work_group: str) -> MmaTile:
    """A dynamic group keeps its teams and arranges them for the least waste; a shrinkable one drops idle ones."""
    if work_group == "dynamic":
        teams = config.teams[0] * config.teams[1]
        grids = [(teams_m, teams // teams_m) for teams_m in range(1, teams + 1) if teams % teams_m == 0]
        shapes = (replace(config, teams=grid) for grid in grids)
        return min(shapes, key=lambda shape: (waste(shape, problem.m, problem.n), shape.m + shape.n))
    if work_group == "shrinkable":
        teams_m = min(config.teams[0], ceil_div(problem.m, config.team[0]))
        teams_n = min(config.teams[1], ceil_div(problem.n, config.team[1]))
        return replace(config, teams=(teams_m, teams_n), members=min(config.members, power_of_two(problem.batch[0])))
    return config


def nearest_presets(problem: Problem, atom: MmaAtom | None, engine: str) -> list[Preset]:
    """The measured sizes and their fastest configs, nearest first."""
    return list(_nearest_first(_preset_filter(problem, atom, engine), problem.m, problem.n, max(problem.k, 1)))


def waste(config: MmaTile | WideTile, m: int, n: int) -> float:
    """The area of the tiles that cover a member, over the member's."""
    return (m + -m % config.m) * (n + -n % config.n) / (m * n)


def _preset_filter(problem: Problem, atom: MmaAtom | None, engine: str) -> PresetFilter:
    scalar = problem.types.accumulator
    on_matrix = atom is not None and engine != "fpu"
    if scalar.is_complex:
        table = "complex128" if scalar.size == 16 or on_matrix else "complex64"
    elif on_matrix:
        table = "bfloat16" if problem.types.a.size <= 2 else "float64"
    else:
        table = "float32" if scalar.size == 4 else "complex64"  # Its elements take as many registers as 8-byte reals.
    return PresetFilter(table, allows_fma=engine != "matrix", allows_matrix=on_matrix or engine == "matrix")


@cache
def _presets(allowed: PresetFilter) -> tuple[list[Preset], list[tuple[float, float, float]]]:
    """The allowed presets, and their sizes on logarithmic axes."""
    presets = [
        (size, config)
        for size, config in PRESETS[allowed.table].items()
        if (allowed.allows_matrix if config.uses_matrix_engine else allowed.allows_fma)
    ]
    return presets, [_logarithmic(*size) for size, _ in presets]


def _logarithmic(m: int, n: int, k: int) -> tuple[float, float, float]:
    return math.log2(m), math.log2(n), math.log2(k) / 2


def _nearest_first(allowed: PresetFilter, m: int, n: int, k: int) -> Iterator[Preset]:
    """A tile that would be mostly padding counts as far, unless it was measured at this very size."""
    padding_cost = 6 if min(m, n, k) >= 64 else 3  # Smaller members wait for memory, and padding hides in that.
    presets, points = _presets(allowed)
    x, y, z = _logarithmic(m, n, k)
    # Padding only adds to a distance, so it is worked out just for those that come to the top.
    heap = [(abs(x - a) + abs(y - b) + abs(z - c), index, False) for index, (a, b, c) in enumerate(points)]
    heapq.heapify(heap)
    while heap:
        distance, index, has_padding = heapq.heappop(heap)
        if has_padding or not distance:
            yield presets[index]
        else:
            _, config = presets[index]
            heapq.heappush(heap, (distance + padding_cost * math.log2(waste(config, m, n)), index, True))


@lru_cache(1024)
def _nearest(allowed: PresetFilter, m: int, n: int, k: int) -> Preset:
    return next(_nearest_first(allowed, m, n, k))
