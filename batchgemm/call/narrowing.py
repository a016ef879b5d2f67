"""Results whose type depends on the data. Kernels write them as complex, and they are copied if all are real."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.dtypes import Array, real_type
from ..core.launch import Address, View
from ..core.program import Program
from ..core.scalars import NO_SCALARS
from ..planning.copying import add_copy
from .allocation import allocation, no_room
from .binding import Allocator, Binding
from .executable import Executable
from .linking import Location


class Narrowing:
    def __init__(
        self, binding: Binding, allocator: Allocator, location: Location, positions: Sequence[int], program: Program
    ) -> None:
        """`positions` are those of the results among a call's arrays. The copies are added to `program`."""
        self._name, self._context = binding.name, location.context
        self._results = []
        buffers: list[str] = []
        for result, position in zip(binding.signature.results, positions, strict=True):
            if result.narrows:
                layout = binding.new_layout(result._replace(dtype=real_type(result.dtype)), allocator)
                real_parts = binding.new_layout(result, allocator)._replace(dtype=layout.dtype)
                buffers += result.name, f"real {result.name}"
                add_copy(program, View(Address(buffers[-1]), layout), View(Address(result.name), real_parts))
                allocate = allocation(*location, layout, binding.memory_order(result, allocator))
                self._results.append((position, layout, allocate))
        self.copies = Executable(program, location, buffers)

    def run(self, arrays: list[Array], addresses: Sequence[int]) -> None:
        """Put a new real array in the place of each result."""
        used: list[Array] = []
        used_addresses: list[int] = []
        for position, layout, allocate in self._results:
            try:
                real, address = allocate(arrays)
            except MemoryError:
                raise no_room(self._name, self._context, layout.nbytes, f"the result of shape {layout.shape}") from None
            used += arrays[position], real
            used_addresses += addresses[position], address
            arrays[position] = real
        self.copies.run(used, used_addresses, NO_SCALARS, None)
