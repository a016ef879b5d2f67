"""What both frameworks do round an operator: from a user's call to its arguments, and back from its outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..arrays import array_type, of_one_framework
from ..arrays.library import ArrayLibrary
from ..core.call import Call
from ..core.dtypes import Array
from ..core.signature import Signature, batch_first
from ..derivatives.operators import Operator, adapted


class Arranged(NamedTuple):
    operator: Operator
    arguments: list[Array]  # with their batch axes first
    signature: Signature
    library: ArrayLibrary

    def delivered(self, outputs: Sequence[Array]) -> object:
        """What the user's call gives for the operator's outputs."""
        results = list(outputs)
        for position, result in enumerate(self.signature.results):
            if result.core_axes is not None:
                order = batch_first(results[position].ndim, len(result.core), result.core_axes)
                results[position] = _permuted(self.library, results[position], [*map(order.index, sorted(order))])
        return self.signature.delivered(results)


def _permuted(library: ArrayLibrary, array: Array, order: list[int]) -> Array:
    return array if order == sorted(order) else library.permuted(array, tuple(order))


def arranged(call: Call, library: ArrayLibrary, narrows: bool = False, is_quiet: bool = False) -> Arranged:
    """It checks the call. The options are those of `adapted`."""
    routine, inputs = call.routine, call.inputs
    arrays = dict(zip(inputs, of_one_framework(routine.name, inputs), strict=True))
    names = routine.inputs + routine.auxiliary
    types = tuple([array_type(routine.name, name, arrays[name]) if name in arrays else None for name in names])
    operator, signature = adapted(routine, call.options, types, narrows, is_quiet)
    arguments = []
    for operand in signature.inputs:
        array = arrays[operand.name]
        if operand.core_axes is not None:
            array = _permuted(library, array, batch_first(array.ndim, operand.rank, operand.core_axes))
        arguments.append(array if array.ndim >= operand.rank else array[(None,) * (operand.rank - array.ndim)])
    return Arranged(operator, arguments, signature, library)


def refuse_out(call: Call, reason: str) -> None:
    if any(out is not None for out in call.outs):
        raise ValueError(f"{call.routine.name}: out is refused, since {reason}. Use the result instead.")


def mapped(
    operator: Operator,
    apply: Callable[[list[Array]], Sequence[Array]],
    arguments: Sequence[Array],
    axes: Sequence[int | None],
    library: ArrayLibrary,
) -> tuple[list[Array], list[int | None]]:
    """`vmap` as one call, whose first batch axis is the mapped one. It also gives that axis of each output."""
    ranks = [
        array.ndim - len(member.shape) - (axis is not None)
        for array, member, axis in zip(arguments, operator.members, axes, strict=True)
    ]
    rank, aligned = max(ranks), list(arguments)
    for position, (array, axis) in enumerate(zip(arguments, axes, strict=True)):
        if axis is not None:
            array = _permuted(library, array, [axis, *(other for other in range(array.ndim) if other != axis)])
            aligned[position] = array[(slice(None), *[None] * (rank - ranks[position]))]
    outputs, output_axes = list(apply(aligned)), list[int | None]()
    for position, output in enumerate(operator.outputs):
        is_mapped = any(axes[source] is not None for source in output.sources)
        if is_mapped and (extra := rank - max(ranks[source] for source in output.sources)):
            outputs[position] = outputs[position][(slice(None), *[0] * extra)]
        output_axes.append(0 if is_mapped else None)
    return outputs, output_axes
