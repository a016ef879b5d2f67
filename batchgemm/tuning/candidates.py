"""The choices that are worth timing for a problem. Each differs from the default in one thing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from batchgemm_kernels.abi.mma_table import MmaTile
from batchgemm_kernels.abi.wide_tile_table import WideTile

from ..core.device import Device
from ..planning.gemm.choice import offered_atom
from ..planning.gemm.dispatch import LaunchPlan
from ..planning.gemm.mma_configs import exact_fit_config, nearest_presets, untuned_configs
from ..planning.gemm.mma_cutting import cut_configs, warpgroup_configs
from ..planning.gemm.nvidia import nvidia_config
from ..planning.gemm.problem import Problem
from ..planning.gemm.tuning_table import Choice
from ..planning.gemm.wide_configs import cut_tiles
from ..planning.options import Options, Pinned

_NEAREST_PRESETS = 5
_NVIDIA_CUTS = 5
# Splitting K is tried for a K at least this long, on fewer waves of tiles than this.
_LONG_K = 256
_FEW_WAVES = 8
_MANY_TILES = 16  # Raster orders are tried from so many tiles in a member.


def _on_a_cpu(problem: Problem, device: Device, base: Options) -> Iterator[Choice]:
    yield from (Choice(base, Pinned(vectors=width)) for width in device.vector_unit.widths[:5])
    yield from (Choice(base, Pinned(packs_b=packs)) for packs in (False, True))
    if problem.k > 64:
        yield from (Choice(base, Pinned(depth=kc)) for kc in (32, 64, 128, 256) if kc < 2 * problem.k)
    yield from (Choice(replace(base, prefetch=distance)) for distance in (0, 4))


def _neighbours(config: MmaTile) -> Iterator[MmaTile]:
    """The valid configs that are one step away in members, KC or stages."""
    changes: list[dict[str, Any]] = [
        {"members": config.members // 2},
        {"members": config.members * 2},
        {"depth": config.depth // 2},
        {"depth": config.depth * 2},
        {"stages": config.stages - 1},
        {"stages": config.stages + 1},
    ]
    for change in changes:
        with suppress(ValueError):
            yield replace(config, **change)


def _tile_configs(problem: Problem, device: Device, base: Options) -> Iterator[MmaTile]:
    atom = offered_atom(problem, device, base)
    if not device.target.startswith("sm_"):
        if atom:
            yield from untuned_configs(atom, problem.types.accumulator)
        return
    problem = problem.oriented()
    distinct_presets = dict.fromkeys(config for _, config in nearest_presets(problem, atom, "auto"))
    yield from list(distinct_presets)[:_NEAREST_PRESETS]
    if exact_fit := exact_fit_config(problem):
        yield exact_fit
    default, _ = nvidia_config(problem, device, base, atom)
    if isinstance(default, MmaTile):
        yield from warpgroup_configs(problem.m, problem.n) if default.warpgroups else _neighbours(default)
    if atom and problem.k and problem.types.a.kind in "fc" and not atom.reduces_precision:
        cuts = cut_configs(problem.m, problem.n, problem.k, problem.types.a, device.local_memory_size)
        yield from cuts[:_NVIDIA_CUTS]


def _wide_tiles(problem: Problem, device: Device, base: Options, default: LaunchPlan) -> list[WideTile]:
    """On an NVIDIA GPU they compete with plain FMA alone, and with the other kernel's configs."""
    is_nvidia = device.target.startswith("sm_")
    if base.tf32 or (is_nvidia and default.main.atom):
        return []
    return cut_tiles(problem, device)[: _NVIDIA_CUTS if is_nvidia else None]


def _dispatches(problem: Problem, device: Device, base: Options, default: LaunchPlan) -> Iterator[Options]:
    main, splits = default.main, default.policy.splits
    blocks = main.params.blocks
    tiles = problem.members * blocks.per_member // main.members
    if problem.total_k >= _LONG_K and tiles < _FEW_WAVES * device.compute_units * main.resident:
        yield replace(base, dispatch="tiles")
        yield replace(base, dispatch="stream_k")
        yield from (replace(base, split_k=(count, 1)) for count in (splits // 4, splits // 2, splits * 2) if count > 1)
        if device.kind != "cpu":
            yield from (replace(base, split_k=(max(splits // slices, 1), slices)) for slices in (2, 4))
    if device.kind != "cpu" and blocks.per_member >= _MANY_TILES:
        yield from (replace(base, walk=walk) for walk in ("nmk", "nested", "hilbert"))


def candidates(problem: Problem, device: Device, base: Options, default: LaunchPlan) -> Iterator[Choice]:
    """The choices to time. Some may not work, and some may be the default under another name."""
    if device.kind == "cpu":
        yield from _on_a_cpu(problem, device, base)
    else:
        yield from (Choice(base, Pinned(config=config)) for config in _tile_configs(problem, device, base))
        yield from (Choice(replace(base, tile=tile)) for tile in _wide_tiles(problem, device, base, default))
    yield from map(Choice, _dispatches(problem, device, base, default))
