"""A call with its arrays taken out, so that it can be repeated on any piece of its batch."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..call.binding import Binding
from ..call.cache import CALLS
from ..call.errors import Codes, InfoCheck
from ..core.call import Call
from ..core.dtypes import INDEX, Array, Shape
from ..core.scalars import Scalars
from ..core.signature import Result, Routine, batch_first

Piece = tuple[slice, ...]  # of the batch
AxisMap = tuple[int | None, ...]  # for each axis of an array, the batch axis that it is, or None for a member's


def _axis_map(ndim: int, rank: int, core_axes: tuple[int, ...] | None, batch: Shape) -> AxisMap:
    batch_axes = batch_first(ndim, rank, core_axes)[: max(ndim - rank, 0)]
    first = len(batch) - len(batch_axes)
    return tuple(first + batch_axes.index(axis) if axis in batch_axes else None for axis in range(ndim))


class Output(NamedTuple):
    result: Result
    axes: AxisMap


@dataclass(frozen=True)
class PiecewiseCall:
    """It holds no array, so it travels cheaply to a worker."""

    routine: Routine
    options: tuple[Hashable, ...]
    scalars: Scalars
    input_axes: dict[str, AxisMap]
    outputs: tuple[Output, ...]  # the results, and then `info` if the caller asked for it
    info_check: InfoCheck | None

    @classmethod
    def of(cls, call: Call, binding: Binding) -> PiecewiseCall:
        signature, batch = binding.signature, binding.batch
        if signature.needs_whole_batch:
            raise ValueError(f"{binding.name}: {signature.needs_whole_batch}")
        input_axes = {
            operand.name: _axis_map(len(binding.inputs[operand.name].shape), operand.rank, operand.core_axes, batch)
            for operand in signature.inputs
        }
        results = signature.results
        if signature.checks and signature.checks.return_info:
            results += (Result("info", (), INDEX),)
        outputs = tuple(
            Output(result, _axis_map(len(result.shape(batch)), len(result.core), result.core_axes, batch))
            for result in results
        )
        info_check = InfoCheck.of(binding) if signature.checks else None
        return cls(call.routine, call.options, call.scalars, input_axes, outputs, info_check)

    def run(self, inputs: Mapping[str, Array], outs: Sequence[Array] = ()) -> tuple[list[Array], Codes | None]:
        """One piece's outputs, and its codes if any member failed.

        No input changes: a chunk has other readers, and a staged array may serve the next piece too.
        """
        given = (*map(inputs.get, self.routine.inputs + self.routine.auxiliary), *outs)
        bound, arrays, addresses = CALLS.bind(Call(self.routine, given, self.options))
        replay = bound.begin(arrays, addresses, self.scalars, may_overwrite=False)
        codes = replay.launch(arrays, addresses, self.scalars)
        return replay.results(arrays), codes
