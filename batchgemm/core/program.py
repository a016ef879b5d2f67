"""All the steps of a call, in order, with the temporaries that they pass to each other."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .device import Device
from .dtypes import DType, Shape
from .launch import STATUS, Address, Constant, Param, Step, View
from .layout import dense_layout

_STATUS = Address(STATUS)


class LoopAxis(NamedTuple):
    extent: int
    strides: Mapping[str, int]  # how far each turn moves these buffers, in bytes


class Block(NamedTuple):
    """Steps that the host repeats over the batch axes that their kernels do not cover."""

    steps: tuple[Step, ...]
    loop: tuple[LoopAxis, ...] = ()

    @property
    def turns(self) -> int:
        return math.prod([axis.extent for axis in self.loop])


@dataclass
class Program:
    routine: str  # for messages
    device: Device
    # On the host it gives the SYCL CPU device, which is started only for a kernel that has work-groups.
    work_group_device: Callable[[], Device]
    blocks: list[Block] = field(default_factory=list)
    temporaries: dict[str, int] = field(default_factory=dict)  # bytes; each starts at a cache line
    status: Param = _STATUS  # what the `linalg` kernels set when a member fails
    # Further names of buffers. A loop moves each name by its own stride, so it can move two views of one buffer apart.
    aliases: dict[str, str | Constant] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # for a plan to print before the steps

    @property
    def steps(self) -> list[Step]:
        return [step for block in self.blocks for step in block.steps]

    def add(self, steps: Sequence[Step], loop: Sequence[LoopAxis] = ()) -> None:
        if steps:
            self.blocks.append(Block(tuple(steps), tuple(axis for axis in loop if axis.extent > 1)))

    def reserve(self, buffer: str, size: int) -> None:
        self.temporaries[buffer] = max(size, self.temporaries.get(buffer, 0))

    def temporary(self, name: str, shape: Shape, dtype: DType) -> View:
        layout = dense_layout(shape, dtype)
        self.reserve(buffer := f"temporary {name}", layout.nbytes)
        return View(Address(buffer), layout)
