"""The programs of a bound call: its routine's own, and those that the checks need."""

from __future__ import annotations

from collections.abc import Callable

from ..core.device import Device
from ..core.launch import Address, View
from ..core.program import Program
from ..core.signature import Operands
from ..planning.copying import add_copy
from ..planning.lapack.failures import plan_finite_check, plan_invalidation
from .binding import Allocator, Binding, Placement, Placements, batch_first_layout


class Planner:
    """The programs of a binding, for one placement of its results."""

    def __init__(
        self, binding: Binding, placements: Placements, allocator: Allocator, work_group_device: Callable[[], Device]
    ) -> None:
        self._binding = binding
        self._placed = list(zip(binding.signature.results, placements, strict=True))
        self._work_group_device = work_group_device
        views = {}
        for operand in binding.signature.inputs:
            layout = batch_first_layout(binding.inputs[operand.name], operand.rank, operand.core_axes)
            views[operand.name] = View(Address(operand.name), layout)
        for result, placement in self._placed:
            if placement is Placement.OVERWRITE:
                buffer, layout = result.replaces, binding.inputs[result.replaces]
            elif placement is Placement.NEW:
                buffer, layout = result.name, binding.new_layout(result, allocator)
            else:
                buffer = (placement is Placement.OUT_IN_PLACE and result.replaces) or result.name
                layout = binding.outs[result.name]
            views[result.name] = View(Address(buffer), batch_first_layout(layout, len(result.core), result.core_axes))
        views |= {name: View(Address(name), layout) for name, layout in binding.codes().items()}
        self._operands = Operands(binding.signature, binding.batch, views, Placement.OUT_IN_PLACE in placements)

    def program(self) -> Program:
        """An empty one."""
        assert self._binding.device is not None
        return Program(self._binding.name, self._binding.device, self._work_group_device)

    def main(self) -> Program:
        program, outs = self.program(), self._operands.views
        temporaries = {}
        for result, placement in self._placed:
            if placement is Placement.OUT_BY_COPY:
                out = outs[result.name]
                temporaries[result.name] = program.temporary(f"result {result.name}", out.layout.shape, result.dtype)
                if result.keeps_rest:
                    add_copy(program, temporaries[result.name], out)
        self._binding.signature.plan(program, self._operands._replace(views=outs | temporaries))
        for name, temporary in temporaries.items():
            add_copy(program, outs[name], temporary)
        return program

    def finite_check(self) -> Program:
        plan_finite_check(program := self.program(), self._operands)
        return program

    def invalidation(self) -> Program:
        plan_invalidation(program := self.program(), self._operands)
        return program
