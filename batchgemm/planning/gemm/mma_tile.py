"""Plans the Mma-tile kernel, for a given tile config.

Rounding depends only on the MMA atom and on whether the product is transposed. Neither looks at the batch count or at
`specialise`, so a shape keeps its bits when it gets a specialised kernel.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from batchgemm_kernels.abi.architectures import ARCHITECTURES
from batchgemm_kernels.abi.conventions import MAX_PENDING_COPIES
from batchgemm_kernels.abi.gemm_params import Edges, MmaTileParams, Types, blocks_covering
from batchgemm_kernels.abi.mma_atoms import MmaAtom, atoms_of, fma_atom
from batchgemm_kernels.abi.mma_resolved import ResolvedConfig
from batchgemm_kernels.abi.mma_selector import select
from batchgemm_kernels.abi.mma_table import MmaTile
from batchgemm_kernels.abi.mma_tiling import Tiling

from ...core.device import MAX_ITEMS, Device
from ..options import Options, UnworkableError, k_slices
from .launch import ALL_PARAMS, BLANK_CALL, GemmLaunch, count_work_tiles, unbounded_sizes
from .mma_configs import generic_config, resized
from .mma_resolve import resolve_config
from .problem import Problem

_MAX_GROUP_SIZE = 1024
_STEP_SIZE = 32  # bytes of K in a step. Longer atoms would take too many registers, but float64 gets twice that.


def atom_k(problem: Problem) -> int:
    """The longest K that an atom should have. Every atom's K is a power of two."""
    k = min(problem.k or 1, max(_STEP_SIZE // problem.types.a.real.size, 8))
    return k & -k


@lru_cache(1024)
def matrix_atom(
    types: Types, k: int, architecture: str, tf32: bool, rejected: frozenset[MmaAtom] = frozenset()
) -> MmaAtom | None:
    if types.a != types.b or types.a.is_complex != types.accumulator.is_complex:
        return None
    atoms = [atom for atom in atoms_of(architecture) if atom not in rejected]
    return select(atoms, types.a.real, types.accumulator.real, m=16, n=16, k=k, reduced_precision=tf32)


def resident_groups(
    device: Device, problem: Problem, tiling: Tiling, group_size: int, local_size: int, max_registers: int
) -> int:
    """An estimate of the occupancy, from NVIDIA's 65,536 registers and 2,048 work-items on a multiprocessor."""
    if device.kind == "cpu":
        return 1
    sums = tiling.accumulator_registers * problem.types.accumulator.size // 4
    registers = max_registers or min(sums * 5 // 4 + 64, 255)
    by_memory = (device.local_memory_size + 1024) // (local_size + 1024)
    return max(min(by_memory, 65536 // (registers * group_size), 2048 // group_size, 32), 1)


def local_memory_limit(device: Device, options: Options) -> int:
    if options.emulate:
        return min(device.local_memory_size, ARCHITECTURES[options.emulate].local_memory_size)
    return device.local_memory_size


def max_grid_size(device: Device, group_size: int) -> int:
    """CUDA limits the groups of a launch, and the other back ends its work-items."""
    return MAX_ITEMS if device.id.startswith("cuda") else MAX_ITEMS // group_size


def may_use_warpgroups(problem: Problem, device: Device, options: Options, atom: MmaAtom | None) -> bool:
    """`wgmma` reads the operands itself, a whole K block at a time, and needs its config as it is."""
    features = problem.features
    is_offered = device.has_warpgroups and not options.emulate and atom is not None and atom.warpgroup_instruction
    has_plain_loop = not (features.filtered or features.sync or features.is_ragged) and k_slices(options) == 1
    keeps_config = options.engine != "fpu" and options.work_group in ("auto", "fixed")
    return bool(is_offered and has_plain_loop and keeps_config and problem.elements_are_aligned)


def engine_name(atom: MmaAtom, options: Options) -> str:
    if not atom.instruction:
        return f"FMA on {atom.m} x {atom.n} lanes"
    return f"{atom.instruction} (emulated)" if options.emulate else atom.instruction


def mma_tile_launch(
    problem: Problem,
    device: Device,
    options: Options,
    specialise: bool,
    instruction: MmaAtom | None,
    chosen: MmaTile,
    reason: str,
) -> GemmLaunch:
    """A specialised kernel takes the `chosen` config if it fits the device. Otherwise a generic one stands in."""
    limit = local_memory_limit(device, options)
    # With mixed sizes a work tile spans one member, and the chosen config is generic already.
    generic = chosen if problem.features.is_ragged else generic_config(problem, chosen)
    for candidate in (chosen, generic) if specialise else (generic,):
        atom = fma_atom(problem.types.accumulator.real, *candidate.lanes) if candidate.lanes else instruction
        if atom is None or candidate.team[0] % atom.m or candidate.team[1] % atom.n:
            raise UnworkableError(f"no instruction fits the tile config {candidate}")
        if candidate.warpgroups and not may_use_warpgroups(problem, device, options, atom):
            raise UnworkableError(f"this product cannot take wgmma, which the tile config {candidate} needs")
        config = _with_options(candidate, problem, options)
        target = problem.into_workspace(config.m, config.n)
        if resolved := _resolve_within(target, config, atom, specialise, limit, options.prefetch is not None):
            reason = reason if candidate is chosen else "a generic tile config"
            return _launch(target, device, options, specialise, resolved, reason)
    raise UnworkableError(f"these options need more than {_MAX_GROUP_SIZE} items or {limit} bytes in a work-group")


def _with_options(config: MmaTile, problem: Problem, options: Options) -> MmaTile:
    if (options.prefetch or 0) > MAX_PENDING_COPIES:
        raise UnworkableError(
            f"options.prefetch is {options.prefetch}, and a GPU holds {MAX_PENDING_COPIES} K blocks at most"
        )
    stages = config.stages if options.prefetch is None else options.prefetch + 1
    slices = k_slices(options)
    config = resized(config, problem, options.work_group)
    if stages == config.stages and slices == config.slices == 1:
        return config
    return replace(config, stages=stages, slices=slices, registers=config.registers if slices == 1 else 0)


def _resolve_within(
    problem: Problem, config: MmaTile, atom: MmaAtom, specialise: bool, max_local_size: int, keeps_stages: bool
) -> ResolvedConfig | None:
    """Give up members, and then stages, until the work-group fits the device."""
    while True:
        resolved = resolve_config(problem, config, atom, specialise)
        if resolved.local_size <= max_local_size and resolved.group_size <= _MAX_GROUP_SIZE:
            return resolved
        if config.members > 1 and resolved.group_size % 64 == 0:
            config = replace(config, members=config.members // 2)
        elif config.stages > 1 and not keeps_stages:
            config = replace(config, stages=config.stages - 1)
        else:
            return None


def _launch(
    problem: Problem, device: Device, options: Options, specialise: bool, resolved: ResolvedConfig, reason: str
) -> GemmLaunch:
    config, atom = resolved.config, resolved.tiling.atom
    kc, group_size, local_size = config.depth, resolved.group_size, resolved.local_size
    max_groups = max_grid_size(device, group_size)
    blocks = blocks_covering(problem.m, problem.n, config.m, config.n)
    is_ragged = problem.features.is_ragged
    edges = Edges(
        m=is_ragged or problem.m % blocks.m > 0,
        n=is_ragged or problem.n % blocks.n > 0,
        k=not problem.has_whole_k or problem.k % kc > 0,
    )
    fixed_if_generic = ("edges.",) if is_ragged else ()
    unbounded = unbounded_sizes(problem)
    chunk_size = min(resolved.a.chunk * problem.types.a.size, resolved.b.chunk * problem.types.b.size)
    engine = atom.warpgroup_instruction.format(n=config.team[1]) if config.warpgroups else engine_name(atom, options)
    return GemmLaunch(
        source=".gemm.mma_tile:mma_tile_gemm",
        template_args=(problem.types, resolved, problem.compiled_features),
        params=MmaTileParams(
            call=BLANK_CALL,
            work=problem.work(count_work_tiles(problem, blocks, config.members), max_groups),
            product=problem.product(kc),
            blocks=blocks,
            edges=edges,
            aux=problem.sent_aux(kc),
        ),
        problem=problem,
        description=f"mma_tile, {blocks.m} x {blocks.n} x {kc} of {config.members} member(s) "
        f"in {config.stages} stage(s), {config.team[0]} x {config.team[1]} for a team, "
        f"by {engine} ({reason})",
        fixed=ALL_PARAMS if specialise else fixed_if_generic,
        free=(*unbounded, "blocks.count_m", "blocks.count_n", "edges.") if unbounded else (),
        group_size=group_size,
        sub_group_size=atom.wave if atom.instruction else 0,
        max_groups=max_groups,
        resident=resident_groups(device, problem, resolved.tiling, group_size, local_size, config.registers),
        members=config.members,
        kc=kc,
        unroll=config.team,
        local_size=local_size,
        max_registers=config.registers,
        alignment=chunk_size if resolved.a.aligned else 1,
        prefetch=f"{config.stages - 1} K block(s) ahead" if config.stages > 1 else "none",
        atom=atom if atom.instruction and not options.emulate else None,
        emulated=bool(options.emulate and atom.instruction),
    )
