"""A program with its kernels loaded and its buffers numbered. Every kernel is launched from here."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from batchgemm_kernels.abi.scalars import CACHE_LINE

from ..arrays.library import ArrayLibrary, Operand
from ..core.arithmetic import round_up
from ..core.dtypes import Array
from ..core.launch import POOL, WORKSPACE, Address, Constant, KernelLaunch, Launches, ScalarParam, Step
from ..core.program import LoopAxis, Program
from ..core.scalars import NO_SCALARS, Scalars, scalar_bits
from ..runtime import with_work_groups
from ..runtime.context import Context, Kernel, Memory, Stream
from ..runtime.host_memory import CHECKED_FROM
from ..runtime.workspace_pool import pool_address
from .allocation import check_room, no_room

_TWO_INTEGERS = struct.Struct("<2Q")
_LARGEST_SHARED_CONSTANT = 64  # bytes


class Location(NamedTuple):
    """Where a call's arrays live."""

    library: ArrayLibrary
    context: Context

    def context_for(self, launches: Launches) -> Context:
        return with_work_groups(self.context) if launches.needs_work_groups else self.context


@dataclass(slots=True)
class _Launch:
    context: Context
    kernel: Kernel
    groups: int
    group_size: int
    pack: Callable[..., bytes]
    fields: list[bytes | int]  # of the parameter struct
    relocations: list[tuple[int, int, int]]  # a field, the value that goes there, and an offset to add


_Loop = list[tuple[int, list[tuple[int, int]]]]  # for each axis, its extent and the strides of some values


def _uploaded(context: Context, constant: Constant) -> Memory:
    memory = context.allocate(len(constant.data))
    memory.write(constant.data)
    return memory


_shared_constant = lru_cache(64)(_uploaded)  # uploading waits for the device


class LinkedProgram:
    """A launch takes its addresses from a list of values: buffers, temporaries, aliases, and scalars' bits."""

    def __init__(
        self, program: Program, chosen: Sequence[Launches], location: Location, buffers: Sequence[str]
    ) -> None:
        """`chosen` has the launches of each step, and `buffers` names the addresses that `run` gets."""
        self.chosen = chosen
        self._routine = program.routine
        self._location = location
        self._library, self._context = location
        self._constants: dict[Constant, Memory] = {}
        self._scalars: list[ScalarParam] = []
        self._last_scalars: tuple[Scalars | None, list[int]] = None, []
        sizes = dict(program.temporaries)
        if size := max([launches.workspace_size for launches in chosen], default=0):
            sizes[WORKSPACE] = size
        *self._offsets, end = itertools.accumulate((round_up(size, CACHE_LINE) for size in sizes.values()), initial=0)
        self.workspace_size = end + CACHE_LINE if sizes else 0
        self._index = {name: index for index, name in enumerate([*buffers, *sizes, *program.aliases])}
        self._aliases = [
            (self._index[buffer], 0) if isinstance(buffer, str) else (None, self._fixed_address(Address(buffer)) or 0)
            for buffer in program.aliases.values()
        ]
        remaining = iter(chosen)
        self._blocks = [
            (self._linked_block(itertools.islice(remaining, len(block.steps))), self._linked_loop(block.loop))
            for block in program.blocks
        ]

    def _linked_block(self, steps: Iterator[Launches]) -> list[_Launch]:
        return [
            self._linked(launch, self._location.context_for(launches))
            for launches in steps
            for launch in launches.kernels
        ]

    def _linked_loop(self, loop: Sequence[LoopAxis]) -> _Loop:
        return [
            (axis.extent, [(self._index[name], stride) for name, stride in axis.strides.items() if name in self._index])
            for axis in loop
        ]

    def _linked(self, launch: KernelLaunch, context: Context) -> _Launch:
        fields: list[bytes | int] = []
        relocations = []
        for param in launch.params:
            if isinstance(param, Address) and (address := self._fixed_address(param)) is not None:
                param = address.to_bytes(8, "little")
            if isinstance(param, bytes):
                if fields and isinstance(fields[-1], bytes):
                    fields[-1] += param
                else:
                    fields.append(param)
            elif isinstance(param, Address):
                relocations.append((len(fields), self._index[str(param.buffer)], param.offset))
                fields.append(0)
            else:
                if param not in self._scalars:
                    self._scalars.append(param)
                real = len(self._index) + 2 * self._scalars.index(param)
                relocations += (len(fields), real, 0), (len(fields) + 1, real + 1, 0)
                fields += 0, 0
        formats = [f"{len(field)}s" if isinstance(field, bytes) else "Q" for field in fields]
        pack = struct.Struct(f"<{''.join(formats)}").pack
        spec = launch.spec
        return _Launch(context, context.load(spec), launch.groups, spec.group_size, pack, fields, relocations)

    def _fixed_address(self, address: Address) -> int | None:
        """That of a buffer which is the same for every call."""
        buffer = address.buffer
        if isinstance(buffer, str):
            return pool_address() if buffer == POOL else None
        if buffer not in self._constants:
            upload = _shared_constant if len(buffer.data) <= _LARGEST_SHARED_CONSTANT else _uploaded
            self._constants[buffer] = upload(self._context, buffer)
        return self._constants[buffer].address + address.offset

    def scalar_values(self, scalars: Scalars) -> list[int]:
        """It refuses a number that is out of range."""
        last, values = self._last_scalars
        if scalars != last:
            values = []
            for scalar, accumulator in self._scalars:
                bits = scalar_bits(self._routine, scalar.name, scalar.value_in(scalars), accumulator)
                values += _TWO_INTEGERS.unpack(bits)
            self._last_scalars = scalars, values
        return values

    def run(
        self, arrays: Sequence[Array], values: list[int], scalars: Scalars = NO_SCALARS, keep_alive: object = None
    ) -> Stream:
        """`values` are the buffers' addresses. The last of `arrays` is a result. It returns the kernels' stream."""
        workspace, start = None, 0
        if self.workspace_size:
            try:
                if self.workspace_size >= CHECKED_FROM:
                    check_room(self._context, self.workspace_size)
                workspace, start = self._library.workspace(self._context, self.workspace_size, arrays)
            except MemoryError:
                raise no_room(self._routine, self._context, self.workspace_size, "its workspace") from None
        stream = self._library.stream(self._context, arrays, (self, workspace, keep_alive), self.workspace_size)
        self.launch(values, start, scalars, stream)
        if self._library.needs_waiting:
            self._context.finish(stream)
        return stream

    def launch(self, values: list[int], workspace: int, scalars: Scalars, stream: Stream) -> None:
        """For a caller who has the stream, and the address of `workspace_size` bytes."""
        if self.workspace_size:
            start = workspace + -workspace % CACHE_LINE
            values = values.copy()
            for offset in self._offsets:
                values.append(start + offset)
        if self._aliases:
            values = values + [address if index is None else values[index] for index, address in self._aliases]
        if self._scalars:
            values = values + self.scalar_values(scalars)
        for launches, loop in self._blocks:
            for shifted in _turns(values, loop) if loop else (values,):
                for launch in launches:
                    fields = launch.fields.copy()
                    for field, value, offset in launch.relocations:
                        fields[field] = shifted[value] + offset
                    launch.context.launch(launch.kernel, launch.groups, launch.group_size, launch.pack(*fields), stream)


def _turns(values: list[int], loop: _Loop) -> Iterator[list[int]]:
    for turns in itertools.product(*(range(extent) for extent, _ in loop)):
        shifted = values.copy()
        for turn, (_, strides) in zip(turns, loop, strict=True):
            for value, stride in strides:
                shifted[value] += turn * stride
        yield shifted


def linked_step(
    routine: str, step: Step, operands: Mapping[str, Operand], specialised: bool = False, loop: Sequence[LoopAxis] = ()
) -> Callable[[], Stream]:
    """For checks, trials and users' kernels: exactly these kernels, on operands whose last is a result."""
    *_, last = operands.values()
    program = Program(routine, last.context.device, lambda: with_work_groups(last.context).device)
    program.add([step], loop)
    linked = LinkedProgram(program, [step.launches(specialised)], Location(last.library, last.context), list(operands))
    arrays = [operand.array for operand in operands.values()]
    addresses = [operand.address for operand in operands.values()]
    return lambda: linked.run(arrays, addresses)
