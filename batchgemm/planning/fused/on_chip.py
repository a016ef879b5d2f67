"""A phase as one kernel, whose intermediates stay in a CPU's caches or in a GPU's local memory."""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Sequence

from batchgemm_kernels.abi.fused_program import (
    FusedProgram,
    Instruction,
    Move,
    Stage,
    Statement,
    steps_in,
    work_of,
)
from batchgemm_kernels.abi.scalars import CACHE_LINE, GRANULE, SCALAR_TYPES
from batchgemm_kernels.abi.workspace_pool import WORKSPACE_SIZE

from ...core.arithmetic import ceil_div
from ...core.device import Device
from ...core.dtypes import DType, real_type
from ...core.launch import Address, Constant, View
from ...core.layout import row_major_strides
from ...core.program import Program
from ..lapack import step as lapack_step
from ..lapack.geometry import team_of
from .graph import needed
from .phase import Phase, Stack
from .schedule import Assignment
from .statements import ParamWords, fewest_axes, statement_of
from .step import FusedKernel, merged_batch
from .tiling import tiled
from .workspace import DoesNotFitError, Workspace

_RESIDENT_ITEMS = 156  # A GPU's team is the smallest that leaves this many on a compute unit.
_SMALL_TEAM, _MAX_TEAM_SIZE = 2, 256
_STAGED_SHARE = 0.5  # of a group's workspaces, that its copies of shared factors may add
_LEAST_STAGING_ROOM = 1024
_MAX_SHARED_SIZE = 16 << 10  # Larger work that all members share gains from the whole device.
_MAX_SHARED_CYCLES = 1e5
_LONGEST_SUM = 2048  # A longer one needs the compensated sums of a product's own kernels.
_MAX_INLINED_STAGES, _MAX_INLINED = 6, 96


def _limit(device: Device, lanes: int, phase: Phase) -> int:
    """The most bytes of one member's workspace."""
    if device.kind == "cpu":
        limit = min(WORKSPACE_SIZE, max(device.core_cache_size, 256 << 10)) // lanes - CACHE_LINE  # It is rounded up.
    else:
        limit = device.local_memory_size // 2
    return limit if phase.batch else min(limit, _MAX_SHARED_SIZE)


def _main_type(phase: Phase) -> DType:
    """The type of most of the real or complex numbers."""
    counts: Counter[DType] = Counter()
    for index in needed(phase.nodes, [root for root, _ in phase.roots], phase.given):
        node = phase.nodes[index]
        if node.dtype.char in "fdFD" and node.name != "view" and (index not in phase.given or node.name == "argument"):
            counts[node.dtype] += math.prod(node.shape)
    return max(counts, key=counts.__getitem__, default=DType("float32"))


def _is_mostly_stages(alone: Workspace) -> bool:
    words = ParamWords()
    statements = [statement_of(item, alone.word_of, words) for item in alone.items if isinstance(item, Assignment)]
    return sum(stage.work for stage, *_ in alone.stages.values()) > sum(map(work_of, statements))


def _team_size(alone: Workspace, phase: Phase, device: Device) -> int:
    """A factorisation's steps wait for each other, where a product's do not. Only more items can fill that time."""
    wanted = max(_RESIDENT_ITEMS * alone.size / device.local_memory_size, 1)
    if wanted > _SMALL_TEAM and _is_mostly_stages(alone):
        wanted *= GRANULE // _main_type(phase).itemsize
    return min(1 << math.ceil(math.log2(wanted)), device.max_group_size, _MAX_TEAM_SIZE)


def _workspace(program: Program, phase: Phase, device: Device, lanes: int) -> Workspace:
    limit = _limit(device, lanes, phase)
    alone = Workspace(program, phase, device, lanes, team_size=1, limit=limit)
    if device.kind == "cpu":
        return alone
    if not phase.batch:
        return Workspace(program, phase, device, lanes, team_size=alone.team.teams, limit=limit)
    # A load from global memory takes several times the passes of one from local memory, even if it hits the cache.
    team = team_of(_team_size(alone, phase, device), device)
    room = max(int(team.teams * alone.size * _STAGED_SHARE), _LEAST_STAGING_ROOM)
    return Workspace(program, phase, device, lanes, team.size, limit, staging_room=room)


def _move(word: int, stack: Stack, view: View, offset: int, batch_stride: int | None) -> Move:
    """A lone member has no batch stride, and shares the kernel of a dense batch."""
    member = stack.member.layout
    shape, (strides, inner) = fewest_axes(member.shape, [member.strides, view.layout.strides], merges=True)
    is_dense = strides == row_major_strides(shape, member.dtype.itemsize) and batch_stride in (member.nbytes, None)
    return Move(word, SCALAR_TYPES[member.dtype.name], shape, strides, offset, inner, is_dense)


def _is_long(forms: Sequence[Statement | Stage], instructions: Sequence[Instruction]) -> bool:
    """Whether it pays to compile each form only once."""
    stages = [instruction.form for instruction in instructions if isinstance(forms[instruction.form], Stage)]
    repeats_stages = len(stages) > max(_MAX_INLINED_STAGES, len(set(stages)))
    return repeats_stages or len(instructions) > max(_MAX_INLINED, 1.5 * len(forms))


def on_chip(program: Program, phase: Phase) -> FusedKernel:
    """It raises `DoesNotFitError`."""
    device, main_type = lapack_step.planned_device(program.device), _main_type(phase)
    lanes = device.vector_unit.vector_size // real_type(main_type).itemsize if device.kind == "cpu" else 1
    layout = _workspace(program, phase, device, lanes)
    team, words = layout.team, layout.words
    forms: dict[Statement | Stage, int] = {}
    instructions, cycles = [], 0.0
    for position, (item, addresses) in enumerate(zip(layout.items, layout.addresses, strict=True)):
        form: Statement | Stage
        if isinstance(item, Assignment):
            form = tiled(statement_of(item, layout.word_of, words), device, lanes, team.size)
            if max(map(steps_in, form.terms)) > _LONGEST_SUM:
                raise DoesNotFitError(f"a sum has over {_LONGEST_SUM} terms")
            form = form._replace(raises_status=item.target == layout.codes)
        else:
            form = layout.stages[position][0]
        instructions.append(Instruction(forms.setdefault(form, len(forms)), tuple(map(layout.offset, addresses))))
        cycles += work_of(form)
    if not phase.batch and cycles > _MAX_SHARED_CYCLES:
        raise DoesNotFitError("it has enough work for the whole device")
    table_word = None
    if _is_long(list(forms), instructions):
        entries = [entry for form, offsets in instructions for entry in (form, *offsets)]
        table = Constant(struct.pack(f"<{len(entries)}i", *entries))
        table_word, instructions = words.other(Address(table), struct.pack("<q", len(table.data))), []
    moved = [
        [(stack, view) for stack, view in each if 0 not in view.layout.shape] for each in (layout.loads, layout.stores)
    ]
    operand_words = [[words.operand(stack.members) for stack, _ in each] for each in moved]
    staged = tuple(
        _move(words.other(stack.view.address, bytes(8)), stack, view, view.address.offset, None)
        for stack, view in layout.staged
    )
    if not words.fit:
        raise DoesNotFitError("it has more operands and numbers than one kernel takes")
    (count, *_), merged = merged_batch(phase.batch, words)
    strides = {word: along[0] if count > 1 else None for word, along in merged.items()}
    loads, stores = (
        tuple(
            _move(word, stack, view, layout.offset(view.address), strides[word])
            for word, (stack, view) in zip(own_words, each, strict=True)
        )
        for own_words, each in zip(operand_words, moved, strict=True)
    )
    # An odd multiple of the team between teams keeps them off each other's banks.
    step = max(min(team.size, 32) * main_type.itemsize, layout.alignment)
    size = (ceil_div(layout.size, step) | 1) * step
    kernel = FusedProgram(
        lanes, team, size, loads, tuple(forms), tuple(instructions), stores, table_word, staged, layout.staged_size
    )
    if device.kind != "cpu" and kernel.local_size > device.local_memory_size:
        raise DoesNotFitError(f"a work-group needs {kernel.local_size} bytes of local memory")
    method = f"a member in each of {lanes} SIMD lanes" if lanes > 1 else f"{team.size} work-item(s) for each member"
    place = "the CPU's caches" if lanes > 1 else "local memory"
    return FusedKernel(
        kernel,
        device,
        team,
        words,
        [f"{phase.title}, fused: {method}, with {size} bytes for each member in {place}"],
        cycles / lanes + sum(math.prod(move.shape) for move in loads + stores),
        raises_status=layout.codes is not None,
    )
