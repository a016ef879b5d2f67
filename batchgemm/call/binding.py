"""The binder: from a signature and the layouts of a call's arrays to its batch and to its results' places.

It touches no array and no device, so it also checks a call on Dask arrays, and lists kernels ahead of time.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from batchgemm_kernels.abi.scalars import GRANULE

from ..core.arguments import Arguments, broadcast_batch
from ..core.device import Device
from ..core.dtypes import INDEX, Shape, real_type
from ..core.layout import TensorLayout, broadcast, dense_layout
from ..core.overlap import may_overlap, may_overlap_itself, span
from ..core.signature import Input, Result, Routine, batch_first


class Placement(enum.Enum):
    """Where the kernels write a result."""

    NEW = enum.auto()
    OUT = enum.auto()
    OUT_IN_PLACE = enum.auto()  # `out` is the very input that the result replaces
    OUT_BY_COPY = enum.auto()  # through a temporary, as writing `out` could change an input before it is read
    OVERWRITE = enum.auto()  # into the input that it replaces


Placements = tuple[Placement, ...]  # of each result


class Hazard(NamedTuple):
    """Two arrays, which can overlap only if the distance from the first to the second is between two bounds."""

    written: str
    other: str
    low: int
    high: int


class Allocator(NamedTuple):
    """What the planner must know of the library that makes the results."""

    alignment: int = GRANULE
    is_numpy: bool = False


def batch_first_layout(layout: TensorLayout, rank: int, core_axes: tuple[int, ...] | None) -> TensorLayout:
    return layout if core_axes is None else layout.permuted(batch_first(len(layout.shape), rank, core_axes))


class Binding:
    """Making one checks the whole call. Its `layouts` are those of `Call.arrays`."""

    def __init__(
        self,
        routine: Routine,
        options: Sequence[Hashable],
        layouts: Sequence[TensorLayout | None],
        device: Device | None,
        name: str = "",
    ) -> None:
        """`name` stands for the routine's in messages."""
        self.name = name or routine.name
        self.device = device
        names = routine.inputs + routine.auxiliary
        outs = tuple(layouts[len(names) :])
        self.inputs = {name: layout for name, layout in zip(names, layouts, strict=False) if layout is not None}
        self.signature = signature = routine.signature(Arguments(self.name, self.inputs, outs, device), *options)
        self.outs = {result.name: out for result, out in zip(signature.results, outs, strict=False) if out is not None}
        self.given = self.inputs | self.outs  # in the order of the call's arrays
        self.batch = broadcast_batch(self.name, {operand.name: self.batch_of(operand) for operand in signature.inputs})
        for result in signature.results:
            if result.name in self.outs:
                self._check_out(result, self.outs[result.name])
        # The inputs that the caller offers, and whose layout suits the result that replaces them.
        self.overwritable = [
            result.replaces
            for result in signature.results
            if result.overwrites and result.name not in self.outs and self._fits(result, self.inputs[result.replaces])
        ]

    def batch_of(self, operand: Input) -> Shape:
        if operand.batch is not None:
            return operand.batch
        shape = batch_first_layout(self.inputs[operand.name], operand.rank, operand.core_axes).shape
        return shape[: max(len(shape) - operand.rank, 0)]

    @property
    def may_narrow(self) -> bool:
        """Whether the data decide a result's type. That takes a call which waits, and makes its own results."""
        checks, results = self.signature.checks, self.signature.results
        return bool(checks and checks.waits and not self.outs and any(result.narrows for result in results))

    def _check_out(self, result: Result, out: TensorLayout) -> None:
        batch = out.shape[: len(out.shape) - len(result.core)]
        if not (self.signature.out_widens_batch and broadcast(batch, self.batch) == batch):
            batch = self.batch
        if out.shape != result.shape(batch):
            raise ValueError(
                f"{self.name}: out has shape {out.shape}, but the result has shape {result.shape(self.batch)}"
            )
        if out.dtype != result.dtype:
            reason = ", since real matrices can have a complex one" if result.narrows else ""
            raise TypeError(f"{self.name}: out is {out.dtype}, but the result is {result.dtype}{reason}")
        if may_overlap_itself(out):
            raise ValueError(f"{self.name}: out overlaps itself (shape {out.shape}, strides {out.strides} in bytes)")
        self.batch = batch

    # Aliasing.

    def _fits(self, result: Result, layout: TensorLayout) -> bool:
        is_alike = (layout.shape, layout.dtype) == (result.shape(self.batch), result.dtype)
        return is_alike and layout.is_aligned and not layout.is_lazy and not may_overlap_itself(layout)

    def hazards(self) -> list[Hazard]:
        """Those of each array of the caller's that may be written."""
        if not (may_be_written := [*self.outs, *self.overwritable]):
            return []
        spans = {name: span(layout) for name, layout in self.given.items() if 0 not in layout.shape}
        hazards = []
        for written, other in itertools.product(may_be_written, spans):
            if written != other and written in spans:
                (written_low, written_high), (other_low, other_high) = spans[written], spans[other]
                hazards.append(Hazard(written, other, written_low - other_high, written_high - other_low))
        return hazards

    def placements(self, near: Collection[tuple[Hazard, int]] = (), writable: Collection[str] = ()) -> Placements:
        """`near` has the hazards whose distance is within their bounds, and `writable` some of `overwritable`."""
        overlaps: dict[str, dict[str, int]] = {name: {} for name in self.given}
        for hazard, distance in near:
            if may_overlap(self.given[hazard.written], self.given[hazard.other], distance):
                overlaps[hazard.written][hazard.other] = distance
        return tuple(self._placement(result, overlaps, writable) for result in self.signature.results)

    def _placement(self, result: Result, overlaps: dict[str, dict[str, int]], writable: Collection[str]) -> Placement:
        if result.name not in self.outs:
            takes_input = result.overwrites and result.replaces in writable and not overlaps[result.replaces]
            return Placement.OVERWRITE if takes_input else Placement.NEW
        out, distances = self.outs[result.name], overlaps[result.name]
        if distances.keys() & self.outs.keys():
            raise ValueError(f"{self.name}: out overlaps itself: two of its arrays share memory")
        if out.is_lazy:  # only the copy kernel writes such a view
            return Placement.OUT_BY_COPY
        if distances == {result.replaces: 0} and out.has_elements_of(self.inputs[result.replaces]):
            return Placement.OUT_IN_PLACE
        if distances and all(self._is_member_for_member(result, *pair) for pair in distances.items()):
            return Placement.OUT_IN_PLACE
        return Placement.OUT_BY_COPY if distances else Placement.OUT

    def _is_member_for_member(self, result: Result, name: str, distance: int) -> bool:
        """Whether each member of `out` is that of an input, which the routine reads whole before it writes."""
        is_same = distance == 0 and self.outs[result.name].has_elements_of(self.inputs[name])
        rank = next(operand.rank for operand in self.signature.inputs if operand.name == name)
        return self.signature.works_in_place and is_same and result.spans is None and rank == len(result.core)

    # Allocation.

    def memory_order(self, result: Result, allocator: Allocator) -> list[int]:
        """The axes of a new result, from the slowest to the fastest."""
        axes, first = list(range(len(result.shape(self.batch)))), len(self.batch)
        if result.memory_order == "interleaved":
            return axes[first:] + axes[:first]
        if result.memory_order == "columns" and allocator.is_numpy:
            return axes[:first] + axes[first:][::-1]
        return axes

    def new_layout(self, result: Result, allocator: Allocator) -> TensorLayout:
        shape = result.shape(self.batch)
        if result.memory_order == "rows":
            return dense_layout(shape, result.dtype, allocator.alignment)
        order = self.memory_order(result, allocator)
        stored = dense_layout(tuple(shape[axis] for axis in order), result.dtype, allocator.alignment)
        return stored.permuted([order.index(axis) for axis in range(len(shape))])

    def codes(self) -> dict[str, TensorLayout]:
        """`info` and `rcond`, if the kernels write them."""
        checks, layouts = self.signature.checks, {}
        if checks and checks.needs_codes:
            layouts["info"] = dense_layout(self.batch, INDEX, GRANULE)
        if checks and checks.estimates_condition:
            layouts["rcond"] = dense_layout(self.batch, real_type(self.signature.results[0].dtype), GRANULE)
        return layouts
