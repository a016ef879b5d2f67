"""Plans the WideTile kernel, for a given tile config."""

from __future__ import annotations

from batchgemm_kernels.abi.gemm_params import blocks_covering
from batchgemm_kernels.abi.wide_tile_params import WideTileParams
from batchgemm_kernels.abi.wide_tile_table import MAX_REGISTERS, WideTile, transposed

from ...core.device import Device
from ..options import Options, UnworkableError, k_slices
from .launch import ALL_PARAMS, BLANK_CALL, GemmLaunch, count_work_tiles, unbounded_sizes
from .mma_tile import max_grid_size
from .problem import Problem
from .wide_resolve import DeviceLimits, resolve_wide_tile

_RESIDENT_ITEMS = 512
_ROUNDING = 8  # registers, since a work-item holds whole chunks in whole turns


def _limits(device: Device) -> DeviceLimits:
    """Intel's optimisation guide gives 16 banks. The other vendors have twice its banks and its registers."""
    if device.target.startswith(("sm_", "gfx")):
        return DeviceLimits(registers=216, banks=32, local_size=device.local_memory_size)
    return DeviceLimits(registers=MAX_REGISTERS + _ROUNDING, banks=16, local_size=device.local_memory_size)


def wide_tile_launch(
    problem: Problem, device: Device, options: Options, specialise: bool, chosen: WideTile, reason: str
) -> GemmLaunch:
    """`chosen` is for the product as it is given, even if the kernel computes its transpose."""
    if (options.prefetch or 0) > 1:
        raise UnworkableError("the WideTile kernel fetches one K block ahead, so options.prefetch must be 0 or 1")
    row_major = problem.oriented()
    tile = chosen if row_major is problem else transposed(chosen)
    problem = row_major.into_workspace(tile.m, tile.n)
    config, local_size = resolve_wide_tile(
        problem, tile, k_slices(options), _limits(device), specialise, options.prefetch != 0
    )
    if options.prefetch and specialise and problem.total_k > config.kc and not config.prefetches:
        raise UnworkableError("options.prefetch is 1, but the registers cannot hold the next K block of these operands")
    blocks = blocks_covering(problem.m, problem.n, tile.m, tile.n)
    aligned, features = problem.elements_are_aligned, problem.compiled_features
    max_groups = max_grid_size(device, config.group_size)
    unbounded = unbounded_sizes(problem)
    free = (*unbounded, "blocks.count_m", "blocks.count_n") if unbounded else ()
    resident = min(_RESIDENT_ITEMS // config.group_size, device.local_memory_size // local_size)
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
        saves_registers=specialise,
        alignment=chunk_size if aligned else 1,
        prefetch="1 K block(s) ahead" if config.prefetches else "none",
    )
