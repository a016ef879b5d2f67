"""What a routine takes and gives, as for a NumPy gufunc. Binding, Dask, `device=` and plans need nothing else."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .dtypes import Array, DType, Shape
from .launch import View
from .program import Program

# A fused function adds a multiple of this to the size of a routine's code, which counts the routines before it.
OPERATION_STEP = 100_000
WARNS = 1 << 30  # and this, in a code that only the host reads, if the routine would only warn
ILL_CONDITIONED = OPERATION_STEP - 1


def batch_first(ndim: int, rank: int, core_axes: tuple[int, ...] | None) -> list[int]:
    """The order of an array's axes that puts those of a member last."""
    if core_axes is None:
        return list(range(ndim))
    assert len(core_axes) == rank
    return [axis for axis in range(ndim) if axis not in core_axes] + list(core_axes)


class Input(NamedTuple):
    name: str
    rank: int  # how many of its axes belong to one member. The others are batch axes, and broadcast.
    dtype: DType | None = None  # that it is converted to, if the kernels do not take every type
    core_axes: tuple[int, ...] | None = None  # where a member's axes are, if they are not the last
    batch: Shape | None = None  # what it gives to the result's batch, if the routine sums over batch axes


class Result(NamedTuple):
    name: str
    core: Shape  # of one member
    dtype: DType
    replaces: str = ""  # an input that the kernels can turn into this result in place
    overwrites: bool = False  # whether the caller lets it take that input's memory
    keeps_rest: bool = False  # whether the kernels leave part of `out` as it is
    core_axes: tuple[int, ...] | None = None
    # Of a new array. "columns" is LAPACK's, and only for NumPy. "interleaved" has the batch axes fastest.
    memory_order: Literal["rows", "columns", "interleaved"] = "rows"
    is_hidden: bool = False  # the routine downloads it, and the caller never sees it
    # If only some inputs reach it, it has only the last batch axes. These say which of them have their whole extent.
    spans: tuple[bool, ...] | None = None
    # A complex result of real inputs. It may become real if no kernel has called `report_complex`.
    narrows: bool = False

    def shape(self, batch: Shape) -> Shape:
        if self.spans is not None:
            last = batch[len(batch) - len(self.spans) :]
            batch = tuple(extent if spans else 1 for extent, spans in zip(last, self.spans, strict=True))
        extents = batch + self.core
        if self.core_axes is None:
            return extents
        order = batch_first(len(extents), len(self.core), self.core_axes)
        return tuple(extent for _, extent in sorted(zip(order, extents, strict=True)))


class Fault(NamedTuple):
    """For a message such as "a is singular, at diagonal element 3"."""

    operand: str
    problem: str
    place: str = ""


class Operation(NamedTuple):
    """A routine in a fused function."""

    name: str  # with the user's line
    checks: Checks
    inputs: tuple[str, ...]  # in the order of their negative codes


class Checks(NamedTuple):
    """How a routine whose members can fail reports that. Its kernels give each member a code, in `info`."""

    finite: bool  # whether an input that is not finite is an error
    return_info: bool  # the caller gets the codes, and the call neither waits nor raises
    fault: Callable[[int], Fault] | None = None  # what a positive code means, if the caller is told of one
    keeps_singular: bool = False  # a member with a positive code has valid results, and is at most warned of
    spreads_nan: bool = False  # a failed member's results are NaN already, so the codes are only for the caller
    estimates_condition: bool = False  # the kernels also fill `rcond`
    operations: tuple[Operation, ...] = ()  # of a fused function: those that could raise or warn, in order
    invalidates: bool = False  # whether its own kernels make the results of failed members NaN
    # In NumPy's spelling, a failure is a LinAlgError that starts with this, and only the first input must be finite.
    numpy_message: str = ""
    max_failure: int = 0  # With `keeps_singular`, codes from 1 to this still raise. The kernels give such members NaN.

    @property
    def waits(self) -> bool:
        return not self.return_info and (self.finite or self.fault is not None or bool(self.operations))

    @property
    def needs_codes(self) -> bool:
        return self.waits or self.return_info or not self.spreads_nan


class Operands(NamedTuple):
    """A call's arrays as its planner sees them, each with its batch axes first."""

    signature: Signature
    batch: Shape
    views: dict[str, View]  # by name: the inputs, the results, and `info` and `rcond` if the checks need them
    is_in_place: bool = False  # whether a result has the memory of an input, in a signature that `works_in_place`


class Signature(NamedTuple):
    summary: str  # the routine and its core dimensions, for a plan's first line
    inputs: tuple[Input, ...]
    results: tuple[Result, ...]  # in the order of `out`
    plan: Callable[[Program, Operands], None]  # adds the steps. It is pure, and is called once for each key.
    checks: Checks | None = None
    assemble: Callable[..., object] | None = None  # what the caller gets, if not the one result or a tuple of them
    out_widens_batch: bool = False  # as in NumPy, the inputs broadcast to the batch axes of `out`
    needs_whole_batch: str = ""  # why the batch cannot be cut into pieces, as the rest of a message
    body: Callable[..., None] | None = None  # It plans one chunk of the batch, if `plan` does nothing else.
    works_in_place: bool = False  # whether an `out` may be the very memory of any input that has the whole batch

    def delivered(self, arrays: list[Array]) -> object:
        """What the caller gets for the results, which `info` follows if the caller asked for it."""
        results = arrays[: len(self.results)]
        if self.assemble is not None:
            value = self.assemble(*results)
        else:
            value = results[0] if len(results) == 1 else tuple(results)
        return (value, arrays[-1]) if self.checks and self.checks.return_info else value


@dataclass(frozen=True, eq=False)
class Routine:
    """It is hashed by its identity, and pickled by its name."""

    name: str
    inputs: tuple[str, ...]
    signature: Callable[..., Signature]  # of the call's `Arguments` and its options
    auxiliary: tuple[str, ...] = ()  # further inputs, such as a bias, which a plan keeps from call to call
    optional: tuple[str, ...] = ()  # those of `inputs` that may be None, as every auxiliary one may

    @property
    def required(self) -> set[str]:
        return set(self.inputs) - set(self.optional)

    def __post_init__(self) -> None:
        _routines[self.name, self.auxiliary] = self

    def __reduce__(self) -> tuple[Callable[..., Routine], tuple[str, tuple[str, ...]]]:
        return _routine_named, (self.name, self.auxiliary)


_routines: dict[tuple[str, tuple[str, ...]], Routine] = {}


def _routine_named(name: str, auxiliary: tuple[str, ...]) -> Routine:
    return _routines[name, auxiliary]
