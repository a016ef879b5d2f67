"""`plan`: any routine, with its specialised kernels compiled for fixed shapes and types."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .arrays import PLAIN_DATA, leading_library
from .arrays.library import Operand
from .blas.gemm import gemm
from .blas.grouped import grouped_gemm, grouped_plan
from .call.binding import Binding
from .call.bound_call import BoundCall
from .call.cache import CallCache, Key, key_of, read_operands
from .call.linking import Location
from .call.replay import Replay
from .core.call import Call
from .core.device import Device
from .core.dtypes import Array, DType, Shape
from .fusion.arguments import holds_arrays
from .fusion.einsum import einsum, tensordot
from .fusion.function import Fused
from .interop.dispatch import in_place


def plan(*arguments: Any, **options: Any) -> Any:
    """Compile a routine's kernels for exactly these shapes and types. No array is read or written.

    Call it as ``plan(routine, *arrays, **options)``, with any routine or fused function and its arguments. Without
    a routine, it plans `gemm`. It keeps all arguments but the operands and `out`, and each run reads those that are
    arrays anew. It takes no `device` and no Dask arrays: a plan runs where its arrays are.

    Returns
    -------
    Plan
        ``p(*arrays, out=out)`` runs it on arrays of the same shapes and types. ``print(p)`` says what was chosen. It
        pickles, and one that does not wait can be captured in a CUDA graph. For `grouped_gemm`, see `grouped_plan`.

    Examples
    --------
    >>> import batchgemm, numpy as np
    >>> a = np.tile(4 * np.eye(3), (100, 1, 1))
    >>> solve = plan(batchgemm.linalg.solve, a, a, assume_a="pos")
    >>> float(solve(a, 2 * a).max())
    2.0
    """
    routine: Callable[..., Any] = gemm
    if arguments and callable(arguments[0]) and hasattr(arguments[0], "__name__"):
        routine, arguments = arguments[0], arguments[1:]
    if options.pop("device", None) is not None:
        raise TypeError("plan: it takes no device, since a plan runs where its arrays are")
    if routine is grouped_gemm:
        return grouped_plan(*arguments, **options)
    if isinstance(routine, Fused) or routine in (einsum, tensordot):
        return TracedPlan(routine, arguments, options)
    if not hasattr(routine, "describe"):
        raise TypeError(f"plan: {routine.__name__} is not a routine of batchgemm, or a function that fuse has wrapped")
    try:
        given = inspect.signature(routine).bind(*arguments, **options).arguments
    except TypeError as error:
        raise TypeError(f"plan: {routine.__name__}: {error}") from None
    return Plan(routine, given)


class _ArrayType(NamedTuple):
    name: str
    shape: Shape
    dtype: DType


class _PlannedCalls(CallCache):
    """Its calls run specialised kernels, and must have the shapes and types of the first."""

    def __init__(self, expected: tuple[_ArrayType | None, ...] = ()) -> None:
        super().__init__()
        self.expected = expected  # the inputs, and then the results
        self.device: Device | None = None

    def run(self, call: Call) -> object:
        return in_place(call, self.bind_and_run) if (result := self.replay(call)) is None else result

    def new_bound_call(self, key: Key) -> BoundCall:
        device = self.device = self.device or key.context.device
        if key.context.device != device:
            raise ValueError(f"plan: it was made for {device}, but the operands are on {key.context.device}")
        for layout, expected in zip(key.layouts, self.expected, strict=False):
            if layout and expected and layout.shape != expected.shape:
                raise ValueError(
                    f"plan: {expected.name} has shape {layout.shape}, but the plan is for {expected.shape}"
                )
            if layout and expected and layout.dtype != expected.dtype:
                raise TypeError(f"plan: {expected.name} is {layout.dtype}, but the plan is for {expected.dtype}")
        binding = Binding(key.routine, key.options, key.layouts, device)
        self.expected = self.expected or _types_of(key, binding)
        location = Location(leading_library(key.libraries), key.context)
        return BoundCall(binding, key.libraries, location, specialises=True)


def _types_of(key: Key, binding: Binding) -> tuple[_ArrayType | None, ...]:
    """A plan keeps its auxiliary inputs, so they need no check."""
    named = zip(key.routine.inputs, key.layouts, strict=False)
    inputs = [layout and _ArrayType(name, layout.shape, layout.dtype) for name, layout in named]
    results = [_ArrayType("out", result.shape(binding.batch), result.dtype) for result in binding.signature.results]
    return (*inputs, *[None] * len(key.routine.auxiliary), *results)


class _Template(NamedTuple):
    """A call without its operands. It spares later runs the reading of the arguments that the plan keeps."""

    call: Call  # Its arrays are None for each operand, and then the auxiliary inputs.
    no_outs: tuple[None, ...]


def _template_of(call: Call) -> _Template:
    count = len(call.routine.inputs)
    arrays = (None,) * count + call.arrays[count : call.input_count]
    return _Template(replace(call, arrays=arrays), (None,) * len(call.outs))


class Plan:
    """A routine with fixed shapes, types and options. `plan` makes one."""

    def __init__(self, routine: Any, given: Mapping[str, Any]) -> None:
        self._routine = routine
        self._operands = [name for name in routine.operands if given.get(name) is not None]
        self._kept = {name: value for name, value in given.items() if name not in (*routine.operands, "out")}
        self._calls = _PlannedCalls()
        self._templates: dict[bool, _Template] = {}  # by whether the run has no `out`
        call: Call = routine.describe(**given)
        operands = read_operands(call)
        # Numbers and lists are converted once, so that a run uploads nothing.
        self._converted = {
            index: operand.array
            for index, operand in enumerate(operands[: call.input_count])
            if operand and index >= len(call.routine.inputs) and isinstance(call.arrays[index], PLAIN_DATA)
        }
        replay = self._prepare(call, operands)
        if "out_dtype" in inspect.signature(routine).parameters:  # which `out` may have decided
            self._kept["out_dtype"] = replay.binding.signature.results[0].dtype

    def _prepare(self, call: Call, operands: Sequence[Operand | None]) -> Replay:
        self._key = key_of(call, operands)
        self._scalars = call.scalars
        arrays = [operand.array for operand in operands if operand]
        addresses = [operand.address for operand in operands if operand]
        replay, _ = self._calls.bound_call(self._key).place(arrays, addresses, call.scalars)
        self._replay: Replay | None = replay
        self._description = replay.describe()
        return replay

    def __call__(self, *arrays: Array, out: Array | None = None, **named: Array) -> Any:
        """Run it. Strides that differ from the planned ones cost a compile, once."""
        template = self._templates.get(out is None)
        if template and not named and len(arrays) <= len(template.call.routine.inputs):
            call = template.call
            filled = arrays + call.arrays[len(arrays) :] + (template.no_outs if out is None else (out,))
            if (result := self._calls.replay(Call(call.routine, filled, call.options, None, call.scalars))) is not None:
                return result
        return self._describe_and_run(arrays, out, named)

    def _describe_and_run(self, arrays: tuple[Array, ...], out: Array | None, named: dict[str, Array]) -> object:
        names = self._routine.operands
        given = {name: array for name, array in zip(names, arrays, strict=False) if array is not None}
        if named or len(arrays) > len(names) or list(given) != self._operands:
            given = self._checked_operands(arrays, named)
        if out is not None:
            given["out"] = out
        call = self._routine.describe(**given, **self._kept)
        if self._converted:
            call.arrays = tuple(self._converted.get(index, array) for index, array in enumerate(call.arrays))
        if not call.options_follow_values and self._is_passed_through(given, call):
            self._templates[out is None] = _template_of(call)
        return self._calls.run(call)

    def _is_passed_through(self, given: Mapping[str, Array], call: Call) -> bool:
        """Whether the call has every array as it was given: none was taken apart, and none was read as a number."""
        operands = zip(self._routine.operands, call.arrays, strict=False)
        kept = {id(value) for value in self._kept.values() if isinstance(value, np.ndarray)}
        return all(given.get(name) is array for name, array in operands) and kept <= set(map(id, call.arrays))

    def _checked_operands(self, arrays: tuple[Array, ...], named: dict[str, Array]) -> dict[str, Array]:
        names = self._routine.operands
        if len(arrays) > len(names) or not named.keys() <= set(names[len(arrays) :]):
            raise TypeError(f"plan: it takes {', '.join(names)} and out, and keeps the other arguments")
        given = dict(zip(names, arrays, strict=False)) | named
        for name in names:
            if (given.get(name) is None) == (name in self._operands):
                made = "with" if name in self._operands else "without"
                raise ValueError(f"plan: it was made {made} {name}; call it the same way")
        return given

    def autotune(self, *, progress: bool = True) -> Plan:
        """Time the candidate kernels of its products, store the fastest in the tuning table, and use them.

        Returns
        -------
        Plan
            This plan. Later calls of the same shape use the winners too, in any process.
        """
        from .tuning.tuner import autotune

        if self._replay is None:
            raise ValueError("autotune: this plan was unpickled, and has no device. Plan it again.")
        autotune(self._replay.main.program, self._key.context, progress)
        self._calls.clear()
        self._replay = self._calls.bound_call(self._key).replay_for(self._replay.placements, self._scalars)
        self._description = self._replay.describe()
        return self

    def __getstate__(self) -> dict[str, object]:
        """No kernel and no device goes along. Its first run loads kernels for the device that it meets."""
        state = {name: vars(self)[name] for name in ("_routine", "_operands", "_kept", "_description")}
        return state | {"expected": self._calls.expected}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._calls = _PlannedCalls(state.pop("expected"))
        self._converted = {}
        self._templates = {}
        self._replay = None
        vars(self).update(state)

    def __str__(self) -> str:
        return "\n  ".join(self._description)

    def __repr__(self) -> str:
        return f"<batchgemm plan: {self._description[0]}>"


class TracedPlan(Plan):
    """That of a fused function or a contraction. A run takes the arrays alone, or else all the arguments again."""

    def __init__(self, routine: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        self._routine = routine
        given: dict[Any, Any] = {**dict(enumerate(arguments)), **keywords}
        given.pop("out", None)
        self._operands = [key for key, value in given.items() if self._is_operand(key, value, arguments)]
        self._kept = {key: None if key in self._operands else value for key, value in given.items()}
        self._calls = _PlannedCalls()
        if isinstance(routine, Fused):
            call, trace = routine.described(arguments, dict(keywords))
            notes = (
                [f"it is traced at every call, since {trace.snapshot.unwatched}"] if trace.snapshot.unwatched else []
            )
        else:
            call, notes = routine.describe(*arguments, **keywords), []
        self._prepare(call, read_operands(call))
        self._description += notes

    def _is_operand(self, key: int | str, value: object, arguments: Sequence[Any]) -> bool:
        if self._routine is tensordot:
            return key in (0, 1, "a", "b")
        if self._routine is einsum and isinstance(key, int):
            return key > 0 if isinstance(arguments[0], str) else key % 2 == 0 and key + 1 < len(arguments)
        return self._routine is not einsum and holds_arrays(value)

    def __call__(self, *arrays: Array, out: Array | None = None, **named: Array) -> Any:
        given: dict[Any, Any] = self._kept | named
        open_keys = [key for key in self._operands if key not in named]
        if len(arrays) == len(open_keys):
            given.update(zip(open_keys, arrays, strict=True))
        elif len(arrays) == sum(isinstance(key, int) for key in self._kept):
            given.update(enumerate(arrays))
        else:
            raise TypeError(f"plan: it takes its {len(self._operands)} array(s), or else all the arguments again")
        arguments = [given.pop(key) for key in list(given) if isinstance(key, int)]
        if out is not None:
            given["out"] = out
        if not isinstance(self._routine, Fused):
            return self._calls.run(self._routine.describe(*arguments, **given))
        if (result := self._routine.replay(self._calls.replay, arguments, given)) is not None:
            return result
        call, trace = self._routine.described(arguments, given)
        return trace.delivered(self._calls.run(call), call.scalars)
