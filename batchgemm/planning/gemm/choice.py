"""Which family of kernels serves a problem on a device."""

from __future__ import annotations

from functools import cache, lru_cache

from batchgemm_kernels.abi.architectures import ARCHITECTURES
from batchgemm_kernels.abi.mma_atoms import MmaAtom, atoms_of
from batchgemm_kernels.abi.mma_table import GENERIC, MmaTile
from batchgemm_kernels.abi.wide_tile_table import WideTile

from ...core.arithmetic import power_of_two
from ...core.device import Device
from ..options import Options, Pinned, UnworkableError, k_slices, wants_wide_tile
from .cpu_kernels import cpu_launch
from .descriptor import GemmDescriptor
from .launch import GemmLaunch
from .long_sums import carry_interval
from .mma_configs import MIN_MATRIX_SIDE, exact_fit_config, ragged_config, untuned_config
from .mma_generic import generic_launch
from .mma_tile import atom_k, matrix_atom, mma_tile_launch
from .nvidia import nvidia_config, uses_matrix_engine
from .problem import Problem
from .wide_configs import check_tile, wide_config
from .wide_tile import wide_tile_launch


def check_options(descriptor: GemmDescriptor, problem: Problem) -> None:
    """Refuse options that cannot be honoured for this call."""
    options, device, types = descriptor.options or Options(), descriptor.device, problem.types
    architecture = options.emulate or device.architecture
    if options.tile is not None:
        check_tile(options.tile, descriptor, types.accumulator)
    atom = matrix_atom(types, atom_k(problem), architecture, options.tf32)
    if options.engine == "matrix" and atom is None:
        hint = " float32 needs tf32=True." if matrix_atom(types, atom_k(problem), architecture, tf32=True) else ""
        raise ValueError(
            f'{descriptor.routine}: options.engine is "matrix", but {options.emulate or device} has no matrix '
            f"instruction that sums {types.a} times {types.b} in {types.accumulator}.{hint}"
        )
    if options.emulate and atom is not None and atom.wave not in device.sub_group_sizes:
        raise ValueError(
            f"{descriptor.routine}: emulating {options.emulate} needs sub-groups of {atom.wave}, which {device} lacks"
        )


def offered_atom(problem: Problem, device: Device, options: Options) -> MmaAtom | None:
    """The matrix instruction that the device has for this problem, if any."""
    architecture = options.emulate or device.architecture
    rejected = frozenset() if options.emulate else device.rejected_atoms
    for atom in _cooperative_atoms(architecture):
        # A cooperative matrix hides its elements, so its operands cannot be filtered, nor its sums compensated.
        needs_carries = options.engine != "matrix" and carry_interval(problem, atom, problem.total_k)
        if problem.features.filtered or needs_carries:
            rejected |= {atom}
    return matrix_atom(problem.types, atom_k(problem), architecture, options.tf32, rejected)


@cache
def _cooperative_atoms(architecture: str) -> list[MmaAtom]:
    return [atom for atom in atoms_of(architecture) if atom.is_cooperative]


def choose_launch(problem: Problem, device: Device, options: Options, specialise: bool, pinned: Pinned) -> GemmLaunch:
    """A kernel and its tile config, launched with one work tile for each block of the result."""
    atom = None
    if not wants_wide_tile(options):
        atom = pinned.atom or offered_atom(problem, device, options)
        if options.engine == "matrix" and atom is None and problem.features.filtered:
            raise UnworkableError('options.engine is "matrix", but filter_a cannot reach into cooperative matrices')
        # Sliced-K needs a kernel with work-groups.
        if _is_plain_cpu(device, options, atom) and k_slices(options) == 1:
            return cpu_launch(problem, device, specialise, options, pinned)
    # Only a shrinkable group looks at the batch count.
    inner = power_of_two(problem.batch[0]) if options.work_group == "shrinkable" else 1
    shape = problem.with_batch((inner,) + (1,) * (len(problem.batch) - 1))
    return _work_group_launch(shape, device, options, specialise, atom, pinned.config).for_batch(problem.batch)


def _is_plain_cpu(device: Device, options: Options, atom: MmaAtom | None) -> bool:
    """Whether it is a CPU that neither emulates a GPU nor uses its matrix engine."""
    return device.kind == "cpu" and not options.emulate and not (options.engine == "matrix" and atom is not None)


@lru_cache(2048)
def _work_group_launch(
    problem: Problem, device: Device, options: Options, specialise: bool, atom: MmaAtom | None, pinned: MmaTile | None
) -> GemmLaunch:
    """A launch of one of the GPU kernels. The cache keeps it for every batch count of the shape."""
    row_major = problem.oriented()
    config, reason = None, ""
    if not wants_wide_tile(options):
        if _vendor(device, options) == "nvidia" and not specialise:
            # The generic kernel takes the specialised kernel's atom, so that both give the same bits.
            on_matrix = pinned.uses_matrix_engine if pinned else uses_matrix_engine(row_major, atom, options)
            if launch := generic_launch(row_major, device, options, atom if on_matrix else None):
                return launch
        config, reason = (
            (pinned, "tuned on this kind of device") if pinned else _config(row_major, device, options, atom)
        )
    if isinstance(config, MmaTile):
        return mma_tile_launch(row_major, device, options, specialise, atom, config, reason)
    if config is not None and specialise:
        return wide_tile_launch(row_major, device, options, specialise, config, reason)
    return wide_tile_launch(problem, device, options, specialise, *wide_config(problem, device, options, specialise))


def _config(
    problem: Problem, device: Device, options: Options, atom: MmaAtom | None
) -> tuple[MmaTile | WideTile | None, str]:
    """A tile config and the reason for it, or None where the WideTile kernel serves with its own choice."""
    if _is_plain_cpu(device, options, atom):
        return None, ""
    vendor = _vendor(device, options)
    engine = options.engine if atom else "fpu"
    if vendor == "nvidia":
        if problem.features.is_ragged:
            return ragged_config(problem, atom, engine), "a tile config for mixed sizes"
        return nvidia_config(problem, device, options, atom)
    if atom is None or engine == "fpu":
        return None, ""
    if problem.features.is_ragged:
        return GENERIC[-1], "a tile config for mixed sizes"
    if engine == "matrix" or min(problem.m, problem.n) >= MIN_MATRIX_SIDE:
        return untuned_config(problem, atom), "the tile config that wastes least here"
    if vendor == "amd":
        return exact_fit_config(problem), "cut to the member's size"
    return None, ""


def _vendor(device: Device, options: Options) -> str | None:
    family = ARCHITECTURES.get(options.emulate or device.architecture)
    return family.vendor if family else None
