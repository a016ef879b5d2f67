"""Our own routines, when a fused function calls them on stand-ins."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import linalg
from ..call.binding import Binding
from ..core.arguments import Arguments
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import INDEX
from ..core.layout import dense_layout
from ..core.scalars import RuntimeScalar, as_number, scalar_kind
from ..core.signature import Input, Operation, Result, Routine, batch_first
from ..interop.dispatch import dispatch
from ..planning.fused.graph import RoutineCall
from ..planning.lapack.failures import checked_inputs
from ..tracing.arrays import Traced, across_members, aligned, assigned, lift
from ..tracing.contractions import contracted, matmul, tensordot
from ..tracing.numbers import TracedNumber, pinned
from ..tracing.trace import Trace, UntraceableError
from .einsum import EinsumOptions
from .failures import Failures, invalidated
from .lines import current_line
from .products import traced_product

_SCALARS = ("alpha", "beta")
_DEFINITE = ("pos", "positive definite")


class RoutineTracer:
    def __init__(self, trace: Trace, failures: Failures, device: Device | None) -> None:
        """Of the device, only whether it has float64 counts."""
        self.trace = trace
        self._failures = failures
        self._device = device

    def __call__(
        self, routine: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], estimates_condition: bool = True
    ) -> object:
        numbers = {name: keywords[name] for name in _SCALARS if isinstance(keywords.get(name), TracedNumber)}
        given = {name: numbers[name].example if name in numbers else pinned(value) for name, value in keywords.items()}
        call: Call = routine.describe(*pinned(tuple(arguments)), **given)
        if not any(isinstance(array, Traced | TracedNumber) for array in call.arrays):
            list(map(pinned, numbers.values()))
            return dispatch(call)
        name = call.routine.name
        if call.device is not None:
            raise UntraceableError(f"it passes device to {name}. Pass that to the fused function instead")
        for number in numbers.values():
            self.trace.numbers.pin(lambda value: scalar_kind(as_number(name, "a scalar", value)), number)
        scalars = [numbers.get(key, value) for key, value in zip(_SCALARS, call.scalars, strict=True)]
        inputs = {key: lift(self.trace, pinned(array)) for key, array in call.inputs.items()}
        first = call.options[0] if call.options else None
        if isinstance(first, EinsumOptions):
            arrays = list(inputs.values())
            operands = [arrays[position] for position in first.operands]
            if name == "tensordot":
                return self._written(call, [tensordot(operands[0], operands[1], first.subscripts)])[0]
            return self._written(call, [contracted(name, first.subscripts, operands, first.dtype, first.optimize)])[0]
        binding = self._binding(call, inputs)
        if name == "matmul":
            return self._written(call, [matmul(*inputs.values())])[0]
        if name in ("gemm", "gemv"):
            layouts = Arguments(name, binding.inputs, tuple(binding.outs.values()), self._device)
            product = traced_product(
                layouts, call.options, inputs, lambda scalar, dtype: lift(self.trace, scalars[scalar.position], dtype)
            )
            return self._written(call, [product.astype(binding.signature.results[0].dtype)])[0]
        if routine is linalg.solve and _shares_factor(call, inputs["a"], inputs["b"]):
            a, b = (value.astype(binding.signature.results[0].dtype) for value in inputs.values())
            return self._written(call, [self._solve_with_shared_factor(call, a, b, estimates_condition)])[0]
        return self._routine(call, binding, inputs, scalars, estimates_condition and not self._failures.return_info)

    def _binding(self, call: Call, inputs: Mapping[str, Traced]) -> Binding:
        """On a batch of several members, since a routine may treat a lone one otherwise."""
        outs = [lift(self.trace, out) if out is not None else None for out in call.outs]
        values = [*map(inputs.get, call.routine.inputs + call.routine.auxiliary), *outs]
        joint = np.broadcast_shapes(*(value.batch for value in values if value is not None))
        batch = tuple(max(extent, 2) for extent in joint)
        layouts = [
            None if value is None else dense_layout(batch[len(batch) - len(value.batch) :] + value.core, value.dtype)
            for value in values
        ]
        binding = Binding(call.routine, call.options, layouts, self._device)
        if any(result.keeps_rest for result in binding.signature.results):
            raise UntraceableError(f"it has {binding.name} update a part of out. Use the result instead")
        return binding

    def _written(self, call: Call, results: list[Traced]) -> list[Traced]:
        outs = [*call.outs, *[None] * len(results)]
        return [value if out is None else assigned(out, value) for value, out in zip(results, outs, strict=False)]

    def _solve_with_shared_factor(self, call: Call, a: Any, b: Traced, estimates_condition: bool) -> Any:
        """The matrix is checked and factored once, and each member only substitutes."""
        structure, lower, transposed, _, check_finite, _ = call.options
        a, lower = (a.mT, not lower) if transposed else (a, lower)
        checks = {"check_finite": check_finite}
        self(
            linalg.solve,
            [a, np.zeros_like(a[0])],
            {"assume_a": structure, "lower": lower, **checks},
            estimates_condition,
        )
        if structure in _DEFINITE:
            factor, _ = linalg.cho_factor(a, bool(lower), check_finite=False, return_info=True)
            return self(linalg.cho_solve, [factor, b], checks)
        factors, _ = linalg.lu_factor(a, return_info=True)
        return self(linalg.lu_solve, [factors, b], checks)

    def _option(self, option: Hashable, scalars: Sequence[Any]) -> Hashable:
        """alpha and beta take their places among the numbers of the fused function."""
        if not (isinstance(option, tuple) and option and isinstance(option[0], RuntimeScalar)):
            return option
        program = self.trace.numbers
        numbers = [
            x if isinstance(x, TracedNumber) else TracedNumber(program, program.add(lambda x=x: x)) for x in scalars
        ]
        return tuple(each._replace(position=program.send(x)) for each, x in zip(option, numbers, strict=True))

    def _operand(self, name: str, operand: Input, value: Any) -> Traced:
        if operand.core_axes is not None:
            value = np.transpose(value, batch_first(value.ndim, operand.rank, operand.core_axes))
        if value.sources and len(value.core) < operand.rank:
            raise across_members(f"its {name} would take a batch axis of {operand.name} as an axis of a member")
        return value if operand.dtype is None else value.astype(operand.dtype, copy=False)

    def _routine(
        self, call: Call, binding: Binding, inputs: dict[str, Any], scalars: Sequence[Any], estimates_condition: bool
    ) -> object:
        trace, name, signature = self.trace, binding.name, binding.signature
        checks, options = signature.checks, tuple(self._option(option, scalars) for option in call.options)
        if name == "lu_solve" and inputs["piv"].dtype != INDEX:  # A kernel reads 32 bits, and must still find a stray.
            inputs["piv"] = np.clip(inputs["piv"].astype("int64"), -1, inputs["lu"].core[-1]).astype(INDEX)
        layouts = {key: layout._replace(dtype=inputs[key].dtype) for key, layout in binding.inputs.items()}
        if checks and checks.estimates_condition and not estimates_condition:
            options = (*options[:-1], True)  # That is `return_info`, which spares the estimate.
        own = Binding(
            call.routine, options, [*map(layouts.get, call.routine.inputs + call.routine.auxiliary)], self._device
        )
        operands = [self._operand(name, operand, inputs[operand.name]) for operand in own.signature.inputs]
        sources, batch, nodes = aligned(operands, [operand.rank for operand in own.signature.inputs])
        detail = routine_call(own, call.routine, options)
        routine = trace.add("routine", nodes, batch, INDEX, detail)
        found: dict[str, Any] = {
            key: Traced(trace, trace.add("result", [routine], batch + core, dtype, key), sources)
            for key, core, dtype in detail.results
        }
        values = [found[result.name] for result in signature.results]
        if checks and checks.waits:
            operation = Operation(name + current_line(), checks, tuple(checked_inputs(signature)))
            self._failures.add(operation, found["info"], found.get("rcond"))
        if checks and not checks.spreads_nan and not (checks.waits and checks.finite):
            has_failed = found["info"] < 0 if checks.keeps_singular else found["info"] != 0
            values = [value if value.dtype == INDEX else invalidated(value, has_failed) for value in values]
        values = [_placed(value, result) for value, result in zip(values, signature.results, strict=True)]
        delivered: Any = signature.delivered([*self._written(call, values), found.get("info")])
        if name == "cho_factor":  # Its flags have the batch of one call.
            factor = (delivered[0] if checks and checks.return_info else delivered)[0], call.options[0]
            return (factor, delivered[1]) if checks and checks.return_info else factor
        return delivered


def routine_call(binding: Binding, routine: Routine, options: tuple[Hashable, ...]) -> RoutineCall:
    results = [(result.name, result.core, result.dtype) for result in binding.signature.results]
    results += [(name, (), layout.dtype) for name, layout in binding.codes().items()]
    return RoutineCall(routine, options, tuple(binding.inputs.items()), tuple(results))


def _shares_factor(call: Call, a: Traced, b: Traced) -> bool:
    structure, *_, return_info = call.options
    is_shared = not a.sources and bool(b.sources) and len(a.core) == 2 and a.core[0] > 1 and 0 not in b.core
    return is_shared and structure in (None, "gen", "general", *_DEFINITE) and not return_info


def _placed(value: Any, result: Result) -> Any:
    if result.core_axes is None:
        return value
    return np.transpose(value, np.argsort(batch_first(value.ndim, len(result.core), result.core_axes)).tolist())
