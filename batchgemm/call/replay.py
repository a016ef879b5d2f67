"""What a repeated call does: it allocates its results, runs its executable, and looks at the status word."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter

import numpy as np

from ..arrays.numpy_arrays import NUMPY
from ..core.arithmetic import round_up
from ..core.device import HOST_ID
from ..core.dtypes import Array, HostArray
from ..core.launch import STATUS
from ..core.layout import TensorLayout
from ..core.program import Program
from ..core.scalars import Scalars
from ..runtime import with_work_groups
from .allocation import Allocate, allocation, no_room
from .binding import Allocator, Binding, Placement, Placements
from .errors import Codes, InfoCheck
from .executable import Executable
from .linking import Location
from .narrowing import Narrowing
from .programs import Planner
from .status import CODES_SIZE, Status, idle_statuses


class Replay:
    """A call with one key and one placement of its results.

    Its methods take the caller's arrays and their addresses as lists, and append the arrays that they make.
    """

    def __init__(self, binding: Binding, placements: Placements, location: Location) -> None:
        self.binding = binding
        self.placements = placements
        self._location = location
        self._library, self._context = library, context = location
        allocator = Allocator(library.new_alignment, is_numpy=library is NUMPY)
        self._planner = Planner(binding, placements, allocator, lambda: with_work_groups(context).device)
        self._buffers = list(binding.given)
        self._new_layouts: list[TensorLayout] = []
        self._allocations: list[Allocate] = []
        self._result_positions = []
        self._number_positions = []  # as in NumPy, a new result without axes is a number
        for result, placement in zip(binding.signature.results, placements, strict=True):
            if placement is Placement.NEW:
                layout = binding.new_layout(result, allocator)
                if library is NUMPY and not layout.shape:
                    self._number_positions.append(len(self._buffers))
                self._add_allocation(result.name, layout, binding.memory_order(result, allocator), result.is_hidden)
            name = result.replaces if placement is Placement.OVERWRITE else result.name
            self._result_positions.append(self._buffers.index(name))
        self._add_codes(writes_callers_memory=any(placement is not Placement.NEW for placement in placements))
        self.main = self._executable(self._planner.main())
        self._finite_check: Executable | None = None
        self._invalidation: Executable | None = None
        self._narrowing = (
            Narrowing(binding, allocator, location, self._result_positions, self._planner.program())
            if binding.may_narrow
            else None
        )
        self._deliver = self._delivery()

    def _add_allocation(self, name: str, layout: TensorLayout, order: list[int], is_hidden: bool) -> None:
        self._buffers.append(name)
        self._new_layouts.append(layout)
        self._allocations.append(allocation(self._library, self._context, layout, order, is_hidden))

    def _add_codes(self, writes_callers_memory: bool) -> None:
        checks, self._codes = self.binding.signature.checks, self.binding.codes()
        self._waits = bool(checks and checks.waits)
        # The host has waited anyway, and the word spares it a pass over the codes.
        self._reads_status = bool(self._codes) and (self._waits or self._context.device.id == HOST_ID)
        self._checks_first = bool(checks and checks.finite and self._waits and writes_callers_memory)
        self._code_offsets: dict[str, int] = {}  # in a `Status`
        if checks is None or not self._codes:
            return
        end = 0
        for name, layout in self._codes.items():
            self._code_offsets[name] = end
            end += round_up(layout.nbytes, layout.alignment)
        if checks.return_info or not self._reads_status or end > CODES_SIZE:
            self._code_offsets = {}
            for name, layout in self._codes.items():
                self._add_allocation(name, layout, list(range(len(layout.shape))), is_hidden=not checks.return_info)
        if checks.return_info:
            self._result_positions.append(self._buffers.index("info"))
        self._buffers += *self._code_offsets, STATUS
        self._idle_statuses = idle_statuses[self._context]

    def _executable(self, program: Program) -> Executable:
        return Executable(program, self._location, self._buffers)

    def _delivery(self) -> Callable[[list[Array]], object]:
        signature = self.binding.signature
        if not (signature.assemble or self._number_positions or (signature.checks and signature.checks.return_info)):
            return itemgetter(*self._result_positions)

        def deliver(arrays: list[Array]) -> object:
            for position in self._number_positions:
                arrays[position] = arrays[position][()]
            return signature.delivered(self.results(arrays))

        return deliver

    def results(self, arrays: list[Array]) -> list[Array]:
        """In the signature's order, and then `info` if the caller asked for it."""
        return [arrays[position] for position in self._result_positions]

    def specialise(self, scalars: Scalars) -> None:
        """Load every kernel that a call in which no member fails needs. It refuses scalars that are out of range."""
        self.main.specialise().scalar_values(scalars)
        if self._checks_first:
            self._finite_check_executable().specialise()
        if self._codes and not self._reads_status:
            self._invalidation_executable().specialise()
        if self._narrowing:
            self._narrowing.copies.specialise()

    def describe(self) -> list[str]:
        binding = self.binding
        title = f"{binding.signature.summary}, batch {binding.batch}, {binding.signature.results[0].dtype}"
        lines = [title, f"device: {binding.device}", *self.main.describe()]
        if self._waits:
            lines.append("checks: it waits, and reads one word that says whether any member failed")
        elif self._codes:
            lines.append("checks: it does not wait, and the results of failed members become NaN")
        if self._narrowing:
            lines.append("type: if every member's result is real, it is then copied to a real array")
        return lines

    def _finite_check_executable(self) -> Executable:
        self._finite_check = self._finite_check or self._executable(self._planner.finite_check())
        return self._finite_check

    def _invalidation_executable(self) -> Executable:
        self._invalidation = self._invalidation or self._executable(self._planner.invalidation())
        return self._invalidation

    def run(self, arrays: list[Array], addresses: list[int], scalars: Scalars) -> object:
        if (codes := self.launch(arrays, addresses, scalars, self._narrowing)) is not None:
            InfoCheck.of(self.binding).report(codes)
        return self._deliver(arrays)

    def launch(
        self, arrays: list[Array], addresses: list[int], scalars: Scalars, narrowing: Narrowing | None = None
    ) -> Codes | None:
        """It returns the codes if the caller must be told of any. A piece of a batch has no `narrowing`."""
        try:
            for allocate in self._allocations:
                array, address = allocate(arrays)
                arrays.append(array)
                addresses.append(address)
        except MemoryError:
            layout = self._new_layouts[len(arrays) - len(self.binding.given)]
            purpose = f"the result of shape {layout.shape}"
            raise no_room(self.binding.name, self._context, layout.nbytes, purpose) from None
        if not self._codes:
            self.main.run(arrays, addresses, scalars, None)
        elif self._reads_status:
            return self._launch_and_wait(arrays, addresses, scalars, narrowing)
        else:
            addresses.append(0)  # no status word
            self.main.run(arrays, addresses, scalars, None)
            self._invalidation_executable().run(arrays, addresses, scalars, None)
        return None

    def _launch_and_wait(
        self, arrays: list[Array], addresses: list[int], scalars: Scalars, narrowing: Narrowing | None
    ) -> Codes | None:
        try:
            status = self._idle_statuses.pop()
        except IndexError:
            status = Status(self._context)
        for offset in self._code_offsets.values():
            addresses.append(status.codes.address + offset)
        addresses.append(status.address)
        finish, codes = self._context.finish, None
        if narrowing:
            status.word[1] = 0
        if self._checks_first:
            finish(self._finite_check_executable().run(arrays, addresses, scalars, status))
        if status.word[0]:  # an input is not finite, and nothing of the caller's has changed
            codes = Codes(self._downloaded("info", arrays, status))
        else:
            finish(self.main.run(arrays, addresses, scalars, status))
            if status.word[0]:
                codes = self._after_failure(arrays, addresses, scalars, status)
        if narrowing and not status.word[1]:
            narrowing.run(arrays, addresses)
        status.word[0] = 0
        self._idle_statuses.append(status)
        return codes

    def _after_failure(
        self, arrays: list[Array], addresses: list[int], scalars: Scalars, status: Status
    ) -> Codes | None:
        info = self._downloaded("info", arrays, status)
        if info.any():  # or else a member is only ill-conditioned
            self._context.finish(self._invalidation_executable().run(arrays, addresses, scalars, status))
        if not self._waits:
            return None
        return Codes(info, self._downloaded("rcond", arrays, status) if "rcond" in self._codes else None)

    def _downloaded(self, name: str, arrays: list[Array], status: Status) -> HostArray:
        if name not in self._code_offsets:
            return self._library.download(arrays[self._buffers.index(name)])
        layout, offset = self._codes[name], self._code_offsets[name]
        return np.ndarray(layout.shape, layout.dtype, status.codes.read(offset + layout.nbytes), offset)
