"""From a call to its key, and from that to all that was planned for it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

from batchgemm_kernels.abi.scalars import GRANULE

from ..arrays import LIBRARIES, leading_library, read_arrays
from ..arrays.library import ArrayLibrary, Operand
from ..core.call import Call
from ..core.dtypes import Array
from ..core.layout import TensorLayout
from ..core.signature import Routine
from ..runtime.context import Context
from .binding import Binding
from .bound_call import BoundCall
from .linking import Location

MAX_KEYS = 1024


class Key(NamedTuple):
    routine: Routine
    options: tuple[Hashable, ...]
    context: Context
    layouts: tuple[TensorLayout | None, ...]  # of `Call.arrays`
    libraries: tuple[ArrayLibrary, ...]  # of those that are there


def read_operands(call: Call, name: str = "") -> list[Operand | None]:
    """One for each of its arrays. `name` stands for the routine's in messages."""
    names, required = call.names, call.routine.required
    given = {key: array for key, array in zip(names, call.arrays, strict=True) if array is not None or key in required}
    operands = read_arrays(name or call.routine.name, given, inputs=names[: call.input_count])
    return [operands.get(key) for key in names]


def key_of(call: Call, operands: Sequence[Operand | None]) -> Key:
    """No kernel gains from an input's alignment beyond a granule, so all such inputs share a key."""
    layouts = [operand and operand.layout for operand in operands]
    for index, layout in enumerate(layouts[: call.input_count]):
        if layout and layout.alignment > GRANULE:
            layouts[index] = layout._replace(alignment=GRANULE)
    present = [operand for operand in operands if operand]
    libraries = tuple([operand.library for operand in present])
    return Key(call.routine, call.options, present[0].context, tuple(layouts), libraries)


class CallCache:
    """Plain calls share one. A plan has its own."""

    def __init__(self) -> None:
        self.bound_call = lru_cache(MAX_KEYS)(self.new_bound_call)
        self._recent: dict[tuple[Hashable, ...], BoundCall] = {}  # by a key that is quicker to make

    def new_bound_call(self, key: Key) -> BoundCall:
        binding = Binding(key.routine, key.options, key.layouts, key.context.device)
        return BoundCall(binding, key.libraries, Location(leading_library(key.libraries), key.context))

    def replay(self, call: Call) -> object:
        """The result of a call whose like has been run, or else None."""
        key: list[Hashable] = [call.routine, call.options]
        arrays: list[Array] = []
        addresses: list[int] = []
        library = LIBRARIES.get(type(call.arrays[0]))
        if (
            library
            and library.identify(call.arrays, key, arrays, addresses)
            and (bound := self._recent.get(tuple(key)))
        ):
            return bound.run(arrays, addresses, call.scalars)
        return None

    def bind(self, call: Call, name: str = "") -> tuple[BoundCall, list[Array], list[int]]:
        """Checks any call. It also returns the arrays that are there, converted if need be, and their addresses."""
        operands = read_operands(call, name)
        bound = self.bound_call(key_of(call, operands))
        key: list[Hashable] = [call.routine, call.options]
        library = LIBRARIES.get(type(call.arrays[0]))
        is_converted = any(
            operand and operand.array is not array for operand, array in zip(operands, call.arrays, strict=True)
        )
        if library is not None and not is_converted and library.identify(call.arrays, key, [], []):
            if len(self._recent) >= MAX_KEYS:
                self._recent.clear()
            self._recent[tuple(key)] = bound
        present = [operand for operand in operands if operand]
        return bound, [operand.array for operand in present], [operand.address for operand in present]

    def run(self, call: Call) -> object:
        return self.bind_and_run(call) if (result := self.replay(call)) is None else result

    def bind_and_run(self, call: Call) -> object:
        bound, arrays, addresses = self.bind(call)
        return bound.run(arrays, addresses, call.scalars)

    def clear(self) -> None:
        self.bound_call.cache_clear()
        self._recent.clear()


CALLS = CallCache()
