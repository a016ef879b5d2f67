"""Which engine, kernel and tile config serve a row-major problem on an NVIDIA GPU."""

from __future__ import annotations

from batchgemm_kernels.abi.mma_atoms import MmaAtom
from batchgemm_kernels.abi.mma_table import MmaTile
from batchgemm_kernels.abi.wide_tile_table import LARGE_FLOAT32_TILE, WideTile

from ...core.device import Device
from ..options import Options, k_slices
from .mma_configs import MIN_MATRIX_SIDE, exact_fit_config, is_preset, tuned_config, waste
from .mma_cutting import LONG_K, cut_configs, warpgroup_configs
from .mma_tile import local_memory_limit, may_use_warpgroups
from .problem import Problem
from .wide_configs import cut_tiles

_MAX_TINY = 20  # Up to here the presets lie close together, and every one runs at the speed of memory.
_MIN_LARGE = 128  # From here a preset is at its best on any member that its tiles cover well.
_MAX_WASTE = 1.03
_MAX_CUT_WITH_LONG_K = 96  # Beyond, a split K runs faster on the presets.
_MIN_WARPGROUP_SIDE = 56


def _is_cut(problem: Problem, atom: MmaAtom | None, options: Options, nearest: MmaTile) -> bool:
    """Whether a config that is cut to the member's size beats the nearest preset. Only floats have been timed."""
    types, sizes = problem.types, (problem.m, problem.n, problem.k)
    has_timed_types = types.a == types.b and types.a.kind in "fc" and not (atom and atom.reduces_precision)
    if _keeps_presets(options) or not has_timed_types or max(sizes) <= _MAX_TINY or not problem.k:
        return False
    if types.a.real.size == 8 and atom is None:  # These types' presets are for the matrix engine.
        return True
    if atom and problem.k > LONG_K and min(sizes) > _MAX_CUT_WITH_LONG_K:
        return False
    # An FMA config that is cut to a small member is as fast as memory, until the engine's tiles are full enough.
    if nearest == exact_fit_config(problem) and (atom is None or min(sizes) <= 16):
        return False
    is_covered = min(sizes) >= _MIN_LARGE and waste(nearest, problem.m, problem.n) <= _MAX_WASTE
    return not (is_covered or is_preset(problem, atom, options.engine))


def _suits_matrix_engine(problem: Problem, atom: MmaAtom, options: Options, nearest: MmaTile) -> bool:
    is_wide_enough = min(problem.m, problem.n) >= MIN_MATRIX_SIDE
    return nearest.uses_matrix_engine or (is_wide_enough and _is_cut(problem, atom, options, nearest))


def uses_matrix_engine(problem: Problem, atom: MmaAtom | None, options: Options) -> bool:
    """It decides the bits, so a generic kernel asks this too. That needs no config to be cut."""
    if atom is None or options.engine == "fpu":
        return False
    nearest, _ = tuned_config(problem, atom, options.engine, may_fit=options.work_group == "auto")
    return _suits_matrix_engine(problem, atom, options, nearest)


def nvidia_config(
    problem: Problem, device: Device, options: Options, atom: MmaAtom | None
) -> tuple[MmaTile | WideTile, str]:
    """A config for a specialised kernel, and the reason for it. Both kernels sum in the same order with plain FMA."""
    m, n, k = problem.m, problem.n, problem.k
    atom = None if options.engine == "fpu" else atom
    nearest, reason = tuned_config(problem, atom, options.engine, may_fit=options.work_group == "auto")
    is_cut = _is_cut(problem, atom, options, nearest)
    if atom and _suits_matrix_engine(problem, atom, options, nearest):
        is_large = min(m, n, k) >= _MIN_WARPGROUP_SIDE and max(m, n) > 64
        if is_large and options.prefetch is None and may_use_warpgroups(problem, device, options, atom):
            return warpgroup_configs(m, n)[0], "cut to the member's size"
        if is_cut and (configs := cut_configs(m, n, k, problem.types.a, local_memory_limit(device, options))):
            return configs[0], "cut to the member's size"
    elif is_cut and problem.types.a.size >= 4 and (tiles := cut_tiles(problem, device)):
        return tiles[0], "cut to the member's size"
    elif _suits_large_tile(problem, options):
        return LARGE_FLOAT32_TILE, "the fastest tile config for large members"
    return nearest, reason


def _suits_large_tile(problem: Problem, options: Options) -> bool:
    is_float32 = problem.types.a.name == problem.types.b.name == problem.types.accumulator.name == "float32"
    is_large = min(problem.m, problem.n, problem.k) >= 2 * _MIN_LARGE and not problem.features.carry
    is_covered = waste(LARGE_FLOAT32_TILE, problem.m, problem.n) <= _MAX_WASTE
    return is_float32 and is_large and is_covered and not _keeps_presets(options)


def _keeps_presets(options: Options) -> bool:
    """These options change a preset of the Mma-tile kernel."""
    return options.work_group != "auto" or options.prefetch is not None or k_slices(options) > 1
