"""What names one binary: a kernel's source, its template arguments, and the parameters that are fixed in it.

A kernel takes one parameter struct: a NamedTuple whose fields are 64-bit integers or further structs.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints

ENTRY_POINT = "batchgemm_kernel"


@dataclass(frozen=True)
class KernelSpec:
    source: str  # ".module:factory", relative to this package; the factory returns the kernel
    template_args: tuple[Hashable, ...]  # the factory's arguments; their repr must say all about them
    params_type: type
    group_size: int = 1
    fixed: tuple[tuple[str, int], ...] = ()  # parameters that become constants
    unsent: int = 0  # parameters at the end of the struct that a launch leaves out; they start as zero
    sub_group_size: int = 0  # if the kernel counts on one
    local_size: int = 0  # bytes in its one `local_memory`, for targets that must be told of a large one
    max_registers: int = 0  # for each work-item; 0 leaves it to the assembler
    saves_registers: bool = False  # The assembler is to prefer more resident groups to the best schedule.
    emulated: bool = False  # matrix instructions are replaced by shuffles even where the target has them
    is_users: bool = False  # its key cannot cover all the code that it calls, so it stays off the disk
    emulates_sub_groups: bool = False  # on a CPU, by barriers of the whole group, which must shuffle in step
    unrolls_spans: bool = False
    shares_global_memory: bool = False  # among the items of a group, so its barriers order that too
    program: Hashable = None  # of a fused kernel; the linker emits its body from this

    def __hash__(self) -> int:
        """It is kept, since a first call looks a spec up several times and its template arguments hash slowly."""
        if (known := vars(self).get("_hash")) is None:
            known = vars(self)["_hash"] = hash(tuple(self.__getstate__().values()))
        return int(known)

    def __getstate__(self) -> dict[str, object]:
        """Another process hashes strings otherwise."""
        return {name: value for name, value in vars(self).items() if name != "_hash"}


@cache
def field_types(params: type) -> dict[str, type]:
    return get_type_hints(params)


@cache
def param_names(params: type) -> tuple[str, ...]:
    """The dotted names of a struct's parameters, in memory order."""
    names: list[str] = []
    for name, kind in field_types(params).items():
        names += [name] if kind is int else [f"{name}.{inner}" for inner in param_names(kind)]
    return tuple(names)


def param_values(params: tuple[Any, ...]) -> Iterator[int]:
    """A struct's values, in memory order."""
    for value in params:
        if isinstance(value, tuple):
            yield from param_values(value)
        else:
            yield int(value)
