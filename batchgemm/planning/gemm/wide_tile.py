"""Chooses a tile config of the WideTile kernel, and plans its launch."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from batchgemm_kernels.abi.gemm_params import blocks_covering
from batchgemm_kernels.abi.scalars import ScalarType
from batchgemm_kernels.abi.wide_tile_params import WideTileParams
from batchgemm_kernels.abi.wide_tile_table import (
    INTEL_LIMITS,
    OTHER_LIMITS,
    WIDE_TILES,
    GroupLimits,
    WideTile,
    local_memory_size,
    serves,
    transposed,
)

from ...core.arithmetic import ceil_div, round_up
from ...core.device import Device
from ..options import Options, UnworkableError, k_slices
from .descriptor import GemmDescriptor
from .launch import ALL_PARAMS, BLANK_CALL, GemmLaunch, count_work_tiles, unbounded_sizes
from .mma_tile import max_grid_size
from .problem import Problem
from .wide_resolve import resolve_wide_tile


def group_limits(device: Device) -> GroupLimits:
    return OTHER_LIMITS if device.target.startswith(("sm_", "gfx")) else INTEL_LIMITS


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


def wide_tiles_for(device: Device, scalar: ScalarType) -> list[WideTile]:
    """The configs that the device can run."""
    tiles = list(WIDE_TILES)
    # An Intel GPU's lane has 128 registers of 32 bits, too few for 4 x 4 of the widest scalar. It gets 4 x 2.
    if scalar.size == 16 and device.kind == "gpu" and not device.target.startswith(("sm_", "gfx")):
        tiles = [replace(tile, thread_n=min(tile.thread_n, 2)) for tile in tiles]
    return [tile for tile in tiles if _obstacle(tile, scalar, device) is None]


def _cost(tile: WideTile, problem: Problem) -> float:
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
    return min(shapes, key=lambda shape: _cost(shape, problem))


def _choose_tile(problem: Problem, device: Device, options: Options, slices: int) -> WideTile:
    scalar = problem.types.accumulator
    tiles = [options.tile] if options.tile else wide_tiles_for(device, scalar)
    tiles = [_resized(tile, problem, options.work_group) for tile in tiles]
    if slices > 1:
        tiles = [replace(tile, k=round_up(tile.k, slices)) for tile in tiles]
    if not (fitting := [tile for tile in tiles if _obstacle(tile, scalar, device, slices) is None]):
        raise UnworkableError(f"with these options the WideTile kernel {_obstacle(tiles[-1], scalar, device, slices)}")
    return min(fitting, key=lambda tile: _cost(tile, problem))


def wide_tile_launch(problem: Problem, device: Device, options: Options, specialise: bool) -> GemmLaunch:
    if (options.prefetch or 0) > 1:
        raise UnworkableError("the WideTile kernel fetches one K block ahead, so options.prefetch must be 0 or 1")
    slices, limits = k_slices(options), group_limits(device)
    chosen = _choose_tile(problem, device, options, slices)
    reason = "as asked" if options.tile else "the tile config that wastes least here"
    # The kernel serves all ops, so they stay out of its config.
    row_major = problem.oriented()
    tile = chosen if row_major is problem else transposed(chosen)
    problem = row_major.into_workspace(tile.m, tile.n)
    config, local_size = resolve_wide_tile(problem, tile, slices, limits, specialise, options.prefetch != 0)
    blocks = blocks_covering(problem.m, problem.n, tile.m, tile.n)
    aligned, features = problem.elements_are_aligned, problem.compiled_features
    max_groups = max_grid_size(device, config.group_size)
    unbounded = unbounded_sizes(problem)
    free = (*unbounded, "blocks.count_m", "blocks.count_n") if unbounded else ()
    resident = min(512 // config.group_size, device.local_memory_size // local_size)
    chunk_size = min(config.a.chunk * problem.types.a.size, config.b.chunk * problem.types.b.size)
    return GemmLaunch(
        source=".gemm.wide_tile:wide_tile_gemm",
        template_args=(problem.types, aligned, tile.thread_m * tile.thread_n if features.carry else 0, features),
        params=WideTileParams(
            call=BLANK_CALL,
            work=problem.work(count_work_tiles(problem, blocks, tile.members), max_groups),
            product=problem.product(config.kc),
            blocks=blocks,
            config=config,
            aux=problem.sent_aux(config.kc),
        ),
        problem=problem,
        description=f"wide_tile, {chosen.m} x {chosen.n} x {config.kc} of {tile.members} member(s), "
        f"{chosen.thread_m} x {chosen.thread_n} for an item ({reason})",
        fixed=ALL_PARAMS if specialise else ("config.",),
        free=free if specialise else ("config.a.along_k", "config.b.along_k"),
        group_size=config.group_size,
        # Left to itself, Intel's compiler takes wider sub-groups, and spills.
        sub_group_size=min(device.sub_group_sizes) if device.architecture in ("dg2", "pvc", "bmg") else 0,
        max_groups=max_groups,
        resident=1 if device.kind == "cpu" else max(resident, 1),
        members=tile.members,
        kc=config.kc,
        unroll=(chosen.thread_m, chosen.thread_n),
        local_size=local_size,
        alignment=chunk_size if aligned else 1,
        prefetch="1 K block(s) ahead" if config.prefetches else "none",
    )
