"""One trace of a fused function, and what a later call needs of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from ..arrays import array_type, is_lazy, library_of, read_arrays
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array
from ..core.scalars import Scalars
from ..interop.dispatch import tracers
from ..tracing.arrays import Traced, argument, lift
from ..tracing.numbers import TracedNumber
from ..tracing.stand_ins import with_stand_ins
from ..tracing.trace import Trace, UntraceableError
from .arguments import SortedArguments, is_array
from .failures import Failures
from .libraries import stand_in
from .lines import line_of
from .recording import fused_signature, recording_of, traced_routine
from .routines import RoutineTracer
from .staleness import Snapshot
from .trees import flattened, rebuilt

_ARRAY = object()  # in the place of an array among the results


class _Number(NamedTuple):
    """A result that the host computes."""

    position: int  # among the scalars


def device_without_float64(routine: str, given: SortedArguments) -> Device | None:
    """That of the arrays, if it lacks float64, since a routine's types may follow that."""
    for name, array in given.arrays.items():
        if not (isinstance(array, np.ndarray) or is_lazy(array)):
            if library_of(array).has_float64(array):
                return None
            return read_arrays(routine, {name: array}, [name])[name].context.device
    return None


class FunctionTrace:
    def __init__(
        self, function: Callable[..., Any], name: str, given: SortedArguments, return_info: bool, device: Device | None
    ) -> None:
        self.snapshot = Snapshot([function, *given.others])
        self._others = given.others
        self._return_info = return_info
        trace = Trace(lift, list(given.arrays.values()), given.numbers)
        trace.has_float64 = device is None
        failures = Failures(trace, return_info)
        tracers[get_ident()] = RoutineTracer(trace, failures, device)
        try:
            arrays = [
                argument(trace, position, *array_type(name, key, array), rank=2)
                for position, (key, array) in enumerate(given.arrays.items())
            ]
            copy, *others = (with_stand_ins(each, partial(stand_in, trace)) for each in (function, *given.others))
            arguments, keywords = given.with_stand_ins(arrays, trace.numbers.arguments, others)
            results = self._read_results(trace, copy(*arguments, **keywords))
            results, codes, checks = failures.finish(results)
        except (TypeError, AttributeError) as error:
            if not (isinstance(error, UntraceableError) or "Traced" in str(error) or "fused function" in str(error)):
                raise
            reason = str(error).replace("'Traced'", "a stand-in").replace("Traced", "a stand-in").rstrip(".")
            raise TypeError(f"fuse: {name} cannot be traced{line_of(error)}: {reason}.") from error
        finally:
            del tracers[get_ident()]
        self._found = trace.arrays[len(given.arrays) :]
        types = [array_type(name, "", array) for array in trace.arrays]
        self.recording, used = recording_of(trace, types, len(given.arrays), results, codes, checks)
        self.captured = tuple(trace.arrays[position] for position in used[len(given.arrays) :])
        names = (*given.arrays, *(f"array {position} of its closure" for position in range(len(self.captured))))
        self.routine = traced_routine(name, names, fused_signature)
        self.options = (self.recording,)
        self.no_outs = (None,) * len(results)
        self.numbers = trace.numbers
        trace.numbers.close()
        trace.is_over = True

    def _read_results(self, trace: Trace, value: object) -> list[Traced]:
        leaves: dict[str, Any] = {}
        self._structure = flattened(value, "", lambda item: False, leaves)
        self._leaves: list[Any] = []
        results = []
        for leaf in leaves.values():
            if isinstance(leaf, TracedNumber):
                self._leaves.append(_Number(trace.numbers.send(leaf)))
            elif isinstance(leaf, Traced) or is_array(leaf):
                results.append(lift(trace, leaf))
                self._leaves.append(_ARRAY)
            elif isinstance(leaf, int | float | complex | np.generic | str | None):
                self._leaves.append(leaf)
            else:
                raise UntraceableError(
                    f"it returns a {type(leaf).__name__}. Return arrays, or tuples, lists or dicts of them"
                )
        if not results:
            raise UntraceableError("it returns no array. Return what it computes")
        is_tuple = self._structure == (tuple, tuple(range(len(results))), (None,) * len(results)) and len(results) > 1
        self.is_plain = self._structure is None or is_tuple  # as a routine delivers its results
        return results

    def scalars(self, arrays: Sequence[Array], numbers: Sequence[object]) -> Scalars | None:
        """Those of a call, or None if this trace does not hold for it."""
        return () if self.numbers.is_empty else self.numbers.evaluate([*arrays, *self._found], numbers)

    def call(self, arrays: Sequence[Array], scalars: Scalars, out: object, device: str | Device | None) -> Call:
        outs: dict[str, Any] = {}
        if out is not None:
            flattened(out, "", is_array, outs)
            if len(outs) != len(self.no_outs):
                raise TypeError(f"{self.routine.name}: out must be like the result, with {len(self.no_outs)} array(s)")
        return Call(
            self.routine, (*arrays, *self.captured, *(outs.values() or self.no_outs)), self.options, device, scalars
        )

    def delivered(self, result: Any, scalars: Scalars) -> object:
        """In the containers that the function returned."""
        if self.is_plain:
            return result
        arrays, info = result if self._return_info else (result, None)
        remaining = iter(arrays if len(self.no_outs) > 1 else [arrays])
        leaves = (
            next(remaining) if leaf is _ARRAY else scalars[leaf.position] if isinstance(leaf, _Number) else leaf
            for leaf in self._leaves
        )
        value = rebuilt(self._structure, leaves)
        return (value, info) if self._return_info else value
