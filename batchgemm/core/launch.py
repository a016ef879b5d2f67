"""A kernel launch whose addresses are still names. The planner writes these, and the executable fills them in."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from batchgemm_kernels.abi.mma_atoms import MmaAtom
from batchgemm_kernels.abi.scalars import ScalarType
from batchgemm_kernels.abi.spec import KernelSpec

from .dtypes import Shape
from .layout import TensorLayout, alignment
from .scalars import RuntimeScalar, Scalar, scalar_bits

# Buffers that are no array of the call.
WORKSPACE = "the workspace"  # one step's own: the partial sums of a split K, or a large member's working copy
STATUS = "the status word"  # a kernel sets it when any member fails
POOL = "the pool"  # of the workspaces that CPU kernels share


@dataclass(frozen=True)
class Constant:
    """A buffer whose contents the planner knows. It is uploaded once."""

    data: bytes


class Address(NamedTuple):
    buffer: str | Constant  # the name of an array of the call, of a temporary, or one of the three above
    offset: int = 0  # bytes

    def shifted(self, distance: int) -> Address:
        return Address(self.buffer, self.offset + distance)


class View(NamedTuple):
    """An array in a plan."""

    address: Address
    layout: TensorLayout

    def with_new_axis(self, position: int) -> View:
        return View(self.address, self.layout.with_new_axis(position))

    def restrided(self, offset: int, shape: Shape, strides: tuple[int, ...]) -> View:
        """Other elements of the same memory."""
        aligned_to = alignment(math.gcd(self.layout.alignment, offset), self.layout.dtype.itemsize)
        layout = self.layout._replace(shape=shape, strides=strides, alignment=aligned_to)
        return View(self.address.shifted(offset), layout)

    def sliced(self, axis: int, indices: range) -> View:
        shape, strides = list(self.layout.shape), list(self.layout.strides)
        offset = indices.start * strides[axis]
        shape[axis] = len(indices)
        strides[axis] *= indices.step
        return self.restrided(offset, tuple(shape), tuple(strides))


class ScalarParam(NamedTuple):
    """The place of the bits of alpha, of beta, or of a number that a fused function gets."""

    scalar: RuntimeScalar
    accumulator: ScalarType


Param = bytes | Address | ScalarParam  # a run of a kernel's parameter struct
NULL = bytes(8)


def scalar_param(routine: str, name: str, value: Scalar, accumulator: ScalarType) -> Param:
    if isinstance(value, RuntimeScalar):
        return ScalarParam(value, accumulator)
    return scalar_bits(routine, name, value, accumulator)


class KernelLaunch(NamedTuple):
    spec: KernelSpec
    groups: int
    params: tuple[Param, ...]


class Launches(NamedTuple):
    """One way to carry out a step."""

    kernels: tuple[KernelLaunch, ...]
    workspace_size: int = 0
    atom: MmaAtom | None = None  # the matrix instruction that the device itself runs
    needs_work_groups: bool = False  # which the host lacks, so its arrays then go to the SYCL CPU device

    @property
    def specs(self) -> tuple[KernelSpec, ...]:
        return tuple([launch.spec for launch in self.kernels])


class Step(ABC):
    """One operation of a program, such as a product. It has generic kernels, and may have specialised ones."""

    can_specialise = False
    cycles = 0.0  # that it would take one CPU core
    shape: Hashable = None  # the same for steps that differ only in their batch count

    @abstractmethod
    def launches(self, specialised: bool, rejected: frozenset[MmaAtom] = frozenset()) -> Launches:
        """They use no `rejected` matrix instruction."""

    @abstractmethod
    def describe(self, rejected: frozenset[MmaAtom] = frozenset()) -> list[str]:
        """The lines that a plan prints for it."""


class SingleLaunch(Step):
    """A step with only one kernel for all shapes."""

    def __init__(self, launch: KernelLaunch, description: str, *details: str, needs_work_groups: bool = False) -> None:
        self._launches = Launches((launch,), needs_work_groups=needs_work_groups)
        self._lines = [f"kernel: {description}", *details]

    def launches(self, specialised: bool, rejected: frozenset[MmaAtom] = frozenset()) -> Launches:
        return self._launches

    def describe(self, rejected: frozenset[MmaAtom] = frozenset()) -> list[str]:
        return self._lines
