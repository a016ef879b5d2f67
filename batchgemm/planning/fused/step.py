"""The launches of a fused kernel over a batch."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from batchgemm_kernels.abi.fused_program import MAX_WORDS, DirectProgram, FusedParams, FusedProgram, Stage
from batchgemm_kernels.abi.lapack_params import LaunchParams, Team, WorkspaceViews
from batchgemm_kernels.abi.spec import KernelSpec, param_names, param_values

from ...core.arithmetic import balanced_size, ceil_div
from ...core.device import MAX_ITEMS, Device
from ...core.dtypes import Shape
from ...core.launch import NULL, POOL, STATUS, Address, KernelLaunch, Param, SingleLaunch
from ...core.layout import merge_batch_axes
from ...core.program import LoopAxis, Program
from ..gemm.cpu import MIN_GROUP_CYCLES
from .statements import ParamWords

_GROUPS_PER_CORE = 16


class FusedKernel(NamedTuple):
    """It serves any batch count."""

    program: FusedProgram | DirectProgram
    device: Device  # that it is planned for
    team: Team
    words: ParamWords
    description: Sequence[str]
    cycles: float  # for each unit of work, on a CPU
    units: int = 1  # of work in a member
    raises_status: bool = False


def frame_spec(lanes: int, memory_space: str) -> KernelSpec:
    """What the lowering of a fused kernel is stored under."""
    return KernelSpec(".fused.frame:fused_kernel", (lanes, memory_space), FusedParams)


def _spec(kernel: FusedKernel, is_played: bool) -> KernelSpec:
    program, team = kernel.program, kernel.team
    lanes, size = (program.lanes, program.workspace_size) if isinstance(program, FusedProgram) else (1, 0)
    memory_space = "global" if isinstance(program, DirectProgram) else "pool" if lanes > 1 else "local"
    values = param_values((LaunchParams(), team, WorkspaceViews(size=size * lanes)))
    named = zip(param_names(FusedParams), values, strict=False)
    fixed = [(name, value) for name, value in named if not name.startswith("call.")]
    moves = program.loads + program.stores if isinstance(program, FusedProgram) else ()
    fixed += {f"words.word{move.word + 1}": move.size for move in moves if move.is_dense}.items()
    group_size = team.size * team.teams
    stages = [form for form in getattr(program, "forms", ()) if isinstance(form, Stage)]
    frame = frame_spec(lanes, memory_space)
    return KernelSpec(
        frame.source,
        frame.template_args,
        FusedParams,
        group_size,
        tuple(fixed),
        unsent=MAX_WORDS - kernel.words.count,
        sub_group_size=1 << team.log2_sub_group if group_size > 1 and memory_space == "local" else 0,
        local_size=program.local_size if isinstance(program, FusedProgram) and lanes == 1 else 0,
        emulates_sub_groups=is_played and memory_space == "local",
        unrolls_spans=any(stage.unrolls for stage in stages),
        program=program,
    )


def _grid(kernel: FusedKernel, units: int) -> tuple[int, int]:
    """The work-groups, and how many times each takes new work."""
    at_once = kernel.team.teams * (kernel.program.lanes if isinstance(kernel.program, FusedProgram) else 1)
    rounds = groups = ceil_div(units, at_once)
    if kernel.device.kind == "cpu":
        groups = min(kernel.device.compute_units * _GROUPS_PER_CORE, int(units * kernel.cycles / MIN_GROUP_CYCLES))
    per_group = ceil_div(rounds, max(min(groups, MAX_ITEMS // (kernel.team.size * kernel.team.teams)), 1))
    return ceil_div(rounds, per_group), per_group


def merged_batch(batch: Shape, words: ParamWords) -> tuple[Shape, dict[int, tuple[int, ...]]]:
    """The fewest axes, of which the first is the longest, and each operand's strides along them."""
    strides = [list(view.layout.broadcast_to(batch).strides) for view in words.operands.values()]
    extents, merged = merge_batch_axes(batch, strides)
    order = sorted(range(len(extents)), key=lambda axis: -extents[axis])
    reordered = [tuple(each[axis] for axis in order) for each in (extents, *merged)]
    return reordered[0], dict(zip(words.operands, reordered[1:], strict=True))


def add_launches(program: Program, kernel: FusedKernel, batch: Shape) -> None:
    """The kernel takes the longest run of evenly spaced members, and the host loops over the rest."""
    operands = kernel.words.operands
    (extent, *outer), strides = merged_batch(batch, kernel.words)
    spec = _spec(kernel, is_played=kernel.device.kind != program.device.kind)
    loop = [
        LoopAxis(turns, {str(view.address.buffer): strides[word][axis] for word, view in operands.items()})
        for axis, turns in enumerate(outer, 1)
    ]
    length = balanced_size(extent, MAX_ITEMS // spec.group_size)
    for first in range(0, extent, length):
        units = min(length, extent - first) * kernel.units
        groups, per_group = _grid(kernel, units)
        given: dict[str, Param] = {
            "members": struct.pack("<q", units),
            "units_per_group": struct.pack("<q", per_group),
            "workspace": Address(POOL) if "pool" in spec.template_args else NULL,
            "status": Address(STATUS) if kernel.raises_status else NULL,
        }
        places = {
            word: (view.address.shifted(first * strides[word][0]), strides[word][0]) for word, view in operands.items()
        }
        params = (
            *(given.get(name, NULL) for name in LaunchParams._fields),
            NULL * (len(param_names(FusedParams)) - MAX_WORDS - len(LaunchParams._fields)),
            *kernel.words.params(places),
        )
        lines = [*kernel.description, f"launch: {groups} work-groups of {spec.group_size}"]
        program.add([SingleLaunch(KernelLaunch(spec, groups, params), *lines)], loop)
