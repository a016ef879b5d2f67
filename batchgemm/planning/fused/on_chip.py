"""A phase as one kernel, whose intermediates stay in a CPU's caches or in a GPU's local memory."""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Hashable, Sequence

from batchgemm_kernels.abi.fused_program import (
    IN_WORKSPACE,
    FusedProgram,
    Instruction,
    Move,
    Stage,
    Statement,
    steps_in,
    work_of,
)
from batchgemm_kernels.abi.lapack_params import Team
from batchgemm_kernels.abi.scalars import CACHE_LINE, SCALAR_TYPES
from batchgemm_kernels.abi.workspace_pool import WORKSPACE_SIZE

from ...core.arithmetic import ceil_div
from ...core.device import Device
from ...core.dtypes import DType, Shape, real_type
from ...core.launch import Address, Constant, View
from ...core.layout import TensorLayout, row_major_strides
from ...core.program import Program
from ..lapack import step as lapack_step
from ..lapack.geometry import team_of
from .graph import needed
from .memory import placed
from .phase import Phase, Stack
from .schedule import Assignment, Invocation, Schedule, copying
from .stages import KernelCall, planned_within
from .statements import ParamWords, fewest_axes, statement_of
from .step import FusedKernel, merged_batch
from .tiling import tiled

RESIDENT_ITEMS = 156  # A GPU's team is the smallest that leaves this many on a compute unit.
_MAX_TEAM_SIZE = 256
_MAX_SHARED_SIZE = 16 << 10  # Larger work that all members share gains from the whole device.
_MAX_SHARED_CYCLES = 1e5
_LONGEST_SUM = 2048  # A longer one needs the compensated sums of a product's own kernels.
_MAX_INNER_BATCH = 512  # matrices of one member that a routine takes in turn
_MAX_INLINED_STAGES, _MAX_INLINED = 6, 96


class DoesNotFitError(Exception):
    """Its message is the reason, for a plan to print."""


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


class _Layout:
    """The items of a phase for one size of team, and where their buffers are in the workspace."""

    def __init__(self, program: Program, phase: Phase, device: Device, lanes: int, team_size: int) -> None:
        self.team = Team() if device.kind == "cpu" else team_of(team_size, device)
        self.words = ParamWords()
        self._program = program
        self._sizes: dict[Hashable, int] = {}
        self._alignment = 4
        self._limit = _limit(device, lanes, phase)
        self.items: list[Assignment | KernelCall] = []
        self.loads: list[tuple[Stack, View]] = []
        given = {}
        for index, stack in phase.given.items():
            given[index] = member = stack.member
            if not stack.is_shared:
                given[index] = self._allocate(index, member.layout.shape, member.layout.dtype)
                self.loads.append((stack, given[index]))
        schedule = Schedule(phase.nodes, [root for root, _ in phase.roots], given, self._allocate, is_on_chip=True)
        for item in schedule.items:
            if isinstance(item, Invocation):
                self._add_routine(item)
            elif isinstance(item, Assignment):
                self.items.append(item)
        self.codes: View | None = None
        self.stores = []
        for root, stack in phase.roots:
            view = schedule.view_of(root)
            if stack.view == phase.codes:
                is_assigned = any(isinstance(item, Assignment) and item.target == view for item in self.items)
                view = self.codes = view if is_assigned else self._copied(view)
            self.stores.append((stack, self._resident(view)))
        self.stages = {
            position: item.stage(device, lanes, self.team, self.words)
            for position, item in enumerate(self.items)
            if isinstance(item, KernelCall)
        }
        self._sizes |= {addresses[0].buffer: size for _, addresses, size in self.stages.values()}
        self.addresses = [
            [view.address for view in (item.target, *item.reads)]
            if isinstance(item, Assignment)
            else self.stages[position][1]
            for position, item in enumerate(self.items)
        ]
        moved = [[view.address for _, view in moves] for moves in (self.loads, self.stores)]
        touched = [[address.buffer for address in step] for step in (moved[0], *self.addresses, moved[1])]
        self._offsets, self.size = placed(self._sizes, touched, self._alignment)
        self._check_room(self.size)

    @property
    def alignment(self) -> int:
        return self._alignment

    def _check_room(self, size: int) -> None:
        if size > self._limit:
            raise DoesNotFitError(f"a member needs at least {size} bytes, and the chip has {self._limit} for it")

    def _allocate(self, node: int, shape: Shape, dtype: DType, is_dense: bool = False) -> View:
        """An odd pitch keeps a team's items off each other's banks, whether they share a row or a column."""
        is_padded = self.team.size > 1 and not is_dense and len(shape) > 1 and shape[-2] > 1
        padded = (*shape[:-1], shape[-1] | 1) if is_padded else shape
        name = f"buffer {len(self._sizes)}"
        self._sizes[name] = math.prod(padded) * dtype.itemsize
        self._check_room(self._sizes[name])
        self._alignment = max(self._alignment, dtype.itemsize)
        return View(
            Address(name), TensorLayout(shape, row_major_strides(padded, dtype.itemsize), dtype, dtype.itemsize)
        )

    def is_resident(self, address: Address) -> bool:
        return address.buffer in self._sizes

    def offset(self, address: Address) -> int:
        return self._offsets.get(address.buffer, 0) + address.offset

    def _copied(self, view: View) -> View:
        copy = self._allocate(-1, view.layout.shape, view.layout.dtype)
        if 0 not in view.layout.shape:
            self.items.append(copying(copy, view))
        return copy

    def _resident(self, view: View) -> View:
        return view if self.is_resident(view.address) else self._copied(view)

    def _add_routine(self, item: Invocation) -> None:
        name = item.call.routine.name
        if math.prod(item.batch) > _MAX_INNER_BATCH:
            raise DoesNotFitError(f"{name} gets over {_MAX_INNER_BATCH} matrices of each member")
        item = item._replace(inputs=tuple(map(self._resident, item.inputs)))
        if (planned := planned_within(self._program, item, str(len(self.items)))) is None:
            raise DoesNotFitError(f"this form of {name} runs only as a kernel of its own")
        self.items += planned[0]
        self._sizes.update(planned[1].items())
        self._alignment = max(self._alignment, *(view.layout.dtype.itemsize for view in item.inputs))


def _team_size(size: int, device: Device) -> int:
    wanted = max(RESIDENT_ITEMS * size / device.local_memory_size, 1)
    return min(1 << math.ceil(math.log2(wanted)), device.max_group_size, _MAX_TEAM_SIZE)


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
    layout = _Layout(program, phase, device, lanes, team_size=1)
    if device.kind != "cpu" and (team_size := _team_size(layout.size, device) if phase.batch else 32) > 1:
        layout = _Layout(program, phase, device, lanes, min(team_size, device.max_group_size))
    team, words = layout.team, layout.words

    def word_of(view: View) -> int:
        if layout.is_resident(view.address):
            return IN_WORKSPACE
        return words.other(Address(view.address.buffer), bytes(8))

    forms: dict[Statement | Stage, int] = {}
    instructions, cycles = [], 0.0
    for position, (item, addresses) in enumerate(zip(layout.items, layout.addresses, strict=True)):
        form: Statement | Stage
        if isinstance(item, Assignment):
            form = tiled(statement_of(item, word_of, words), device, lanes, team.size)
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
    if size * team.teams > device.local_memory_size > 0 and device.kind != "cpu":
        raise DoesNotFitError(f"a work-group needs {size * team.teams} bytes of local memory")
    method = f"a member in each of {lanes} SIMD lanes" if lanes > 1 else f"{team.size} work-item(s) for each member"
    place = "the CPU's caches" if lanes > 1 else "local memory"
    return FusedKernel(
        FusedProgram(lanes, team, size, loads, tuple(forms), tuple(instructions), stores, table_word),
        device,
        team,
        words,
        [f"{phase.title}, fused: {method}, with {size} bytes for each member in {place}"],
        cycles / lanes + sum(math.prod(move.shape) for move in loads + stores),
        raises_status=layout.codes is not None,
    )
