"""The items of a fused kernel, and the places of their buffers on the chip."""

from __future__ import annotations

import math
from collections.abc import Hashable

from batchgemm_kernels.abi.fused_program import (
    IN_GROUP,
    IN_WORKSPACE,
)
from batchgemm_kernels.abi.lapack_params import Team
from batchgemm_kernels.abi.scalars import GRANULE

from ...core.arithmetic import round_up
from ...core.device import Device
from ...core.dtypes import DType, Shape
from ...core.launch import Address, View
from ...core.layout import TensorLayout, row_major_strides
from ...core.program import Program
from ..lapack.geometry import team_of
from .graph import needed
from .memory import placed
from .phase import Phase, Stack
from .schedule import Assignment, Invocation, Schedule, copying, free_nodes
from .stages import KernelCall, planned_within
from .statements import ParamWords

_MAX_INNER_BATCH = 512  # matrices of one member that a routine takes in turn
_STAGED = "the shared factors"


class DoesNotFitError(Exception):
    """Its message is the reason, for a plan to print."""


class Workspace:
    """The items of a phase for one size of team, and where their buffers are in the workspace."""

    def __init__(
        self,
        program: Program,
        phase: Phase,
        device: Device,
        lanes: int,
        team_size: int,
        limit: int,
        staging_room: int = 0,
    ) -> None:
        """A member may take `limit` bytes, and a group's copies of shared factors `staging_room`."""
        self.team = Team() if device.kind == "cpu" else team_of(team_size, device)
        self.words = ParamWords()
        self._program = program
        self._sizes: dict[Hashable, int] = {}
        self.alignment = 4
        self._limit = limit
        self.items: list[Assignment | KernelCall] = []
        self.loads: list[tuple[Stack, View]] = []
        self.staged: list[tuple[Stack, View]] = []
        self.staged_size = 0
        given, factors = {}, _factors(phase)
        for index, stack in phase.given.items():
            given[index] = member = stack.member
            if not stack.is_shared:
                given[index] = self._allocate(index, member.layout.shape, member.layout.dtype)
                self.loads.append((stack, given[index]))
            elif index in factors and math.prod(member.layout.shape) > 1:
                layout, size = self._laid_out(member.layout.shape, member.layout.dtype, is_dense=False)
                if self.staged_size + size <= staging_room:
                    given[index] = View(Address(_STAGED, self.staged_size), layout)
                    self.staged.append((stack, given[index]))
                    self.staged_size += round_up(size, GRANULE)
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
        self._offsets, self.size = placed(self._sizes, self._touched(), self.alignment)
        self._check_room(self.size)

    def _touched(self) -> list[set[Hashable]]:
        """The buffers of each step. A stage that reads before it writes is two, which share only its own workspace."""
        steps: list[set[Hashable]] = [{view.address.buffer for _, view in self.loads}]
        for item, addresses in zip(self.items, self.addresses, strict=True):
            buffers: set[Hashable] = {address.buffer for address in addresses}
            if isinstance(item, KernelCall) and item.reads_before_it_writes:
                inputs = {item.operands[name].address.buffer for name in ("a", "b") if name in item.operands}
                others = [matrices for name, matrices in item.operands.items() if name not in ("a", "b")]
                steps.append({item.buffer, *inputs})
                buffers = {item.buffer, *(matrices.address.buffer for matrices in others)}
            steps.append(buffers)
        return [*steps, {view.address.buffer for _, view in self.stores}]

    def _check_room(self, size: int) -> None:
        if size > self._limit:
            raise DoesNotFitError(f"a member needs at least {size} bytes, and the chip has {self._limit} for it")

    def _laid_out(self, shape: Shape, dtype: DType, is_dense: bool) -> tuple[TensorLayout, int]:
        """An odd pitch keeps a team's items off each other's banks. Rows of whole granules are read so at a time."""
        padded = shape
        if self.team.size > 1 and not is_dense and len(shape) > 1 and shape[-2] > 1:
            unit = GRANULE // dtype.itemsize if shape[-1] * dtype.itemsize % GRANULE == 0 else 1
            padded = (*shape[:-1], (shape[-1] // unit | 1) * unit)
            self.alignment = max(self.alignment, unit * dtype.itemsize)
        layout = TensorLayout(shape, row_major_strides(padded, dtype.itemsize), dtype, dtype.itemsize)
        return layout, math.prod(padded) * dtype.itemsize

    def _allocate(self, node: int, shape: Shape, dtype: DType, is_dense: bool = False) -> View:
        layout, size = self._laid_out(shape, dtype, is_dense)
        self._check_room(size)
        self._sizes[name := f"buffer {len(self._sizes)}"] = size
        self.alignment = max(self.alignment, dtype.itemsize)
        return View(Address(name), layout)

    def word_of(self, view: View) -> int:
        """Its `Access.word`."""
        if self._is_resident(view.address):
            return IN_WORKSPACE
        return IN_GROUP if view.address.buffer == _STAGED else self.words.other(Address(view.address.buffer), bytes(8))

    def _is_resident(self, address: Address) -> bool:
        return address.buffer in self._sizes

    def offset(self, address: Address) -> int:
        return self._offsets.get(address.buffer, 0) + address.offset

    def _copied(self, view: View) -> View:
        copy = self._allocate(-1, view.layout.shape, view.layout.dtype)
        if 0 not in view.layout.shape:
            self.items.append(copying(copy, view))
        return copy

    def _resident(self, view: View) -> View:
        return view if self._is_resident(view.address) else self._copied(view)

    def _add_routine(self, item: Invocation) -> None:
        name = item.call.routine.name
        if math.prod(item.batch) > _MAX_INNER_BATCH:
            raise DoesNotFitError(f"{name} gets over {_MAX_INNER_BATCH} matrices of each member")
        item = item._replace(inputs=tuple(map(self._resident, item.inputs)))
        if (planned := planned_within(self._program, item, str(len(self.items)))) is None:
            raise DoesNotFitError(f"this form of {name} runs only as a kernel of its own")
        self.items += planned[0]
        self._sizes.update(planned[1].items())
        # A routine of real matrices may work in complex ones.
        scalars = [scalar for each in planned[0] if isinstance(each, KernelCall) for scalar in each.scalar_types]
        sizes = [*(view.layout.dtype.itemsize for view in item.inputs), *(scalar.size for scalar in scalars)]
        self.alignment = max(self.alignment, *sizes)


def _factors(phase: Phase) -> set[int]:
    """The nodes that products read many times."""
    nodes, free = phase.nodes, free_nodes(phase.nodes)
    found: set[int] = set()
    for index in reversed(needed(nodes, [root for root, _ in phase.roots], phase.given)):
        if index not in phase.given and (nodes[index].name == "product" or (index in found and index in free)):
            found.update(nodes[index].operands)
    return found
