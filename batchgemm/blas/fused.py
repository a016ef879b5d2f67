"""The arguments that go beyond a plain product: auxiliary arrays, and what is compiled into the epilogue."""

from __future__ import annotations

import numbers
import operator
from typing import NamedTuple

import numpy as np

from batchgemm_kernels.abi.gemm_features import Expression
from batchgemm_kernels.abi.gemm_params import Types

from ..core.arguments import Arguments
from ..core.dtypes import Array, Shape
from ..core.signature import Input
from ..tracing.epilogue import Epilogue
from ..tracing.expressions import after_adding, takes_complex, unmarked
from .arguments import is_array

AUXILIARY = ("alpha", "beta", "bias", "sizes", "zero_a", "zero_b")
_ZERO_POINTS = ("zero_a", "zero_b")


class Fused(NamedTuple):
    activation: Expression = ()
    interleaves: bool = False
    filters_a: bool = False
    zero_points: tuple[tuple[str, int], ...] = ()  # those that are Python integers
    sum_over: tuple[int, ...] = ()
    marked_activation: Expression = ()  # for the tracer


NOT_FUSED = Fused()


def read_fused(
    routine: str, epilogue: object, filter_a: object, zero_points: object, sum_over: object
) -> tuple[Fused, dict[str, Array]]:
    """It also returns the arrays among them."""
    if not isinstance(epilogue, Epilogue | None):
        raise TypeError(f"{routine}: epilogue must be a batchgemm.Epilogue, not {type(epilogue).__name__}")
    if not (filter_a is None or (isinstance(filter_a, str) and filter_a == "relu")):
        raise ValueError(f'{routine}: filter_a must be "relu" or None, not {filter_a!r}')
    points = _zero_points(routine, zero_points)
    arrays = {name: point for name, point in points.items() if not isinstance(point, int)}
    activation, bias = (epilogue._program, epilogue._bias) if epilogue else ((), None)
    if isinstance(bias, int | float | complex) and not isinstance(bias, np.generic):
        activation = after_adding(bias, activation)  # as in NumPy, a Python number has no width of its own
    else:
        arrays["bias"] = bias
    fused = Fused(
        unmarked(activation),
        interleaves=bool(epilogue and epilogue._interleave),
        filters_a=filter_a is not None,
        zero_points=tuple((name, point) for name, point in points.items() if isinstance(point, int) and point),
        sum_over=_summed_axes(routine, sum_over),
        marked_activation=activation,
    )
    return fused, arrays


def _zero_points(routine: str, given: object) -> dict[str, Array]:
    if given is None:
        return {}
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise TypeError(f"{routine}: zero_points must be a pair, for a and for b, not {given!r}")
    for point in given:
        if not (is_array(point) or isinstance(point, numbers.Integral | np.ndarray | None)):
            raise TypeError(f"{routine}: zero_points must be integers, not {point!r}")
        if isinstance(point, int) and not -(2**63) <= point < 2**63:
            raise ValueError(f"{routine}: zero_points has {point}, which no integer type holds")
    return dict(zip(_ZERO_POINTS, given, strict=True))


def _summed_axes(routine: str, given: Array) -> tuple[int, ...]:
    if given is None:
        return ()
    try:
        return tuple(map(operator.index, given if isinstance(given, tuple) else (given,)))
    except TypeError:
        raise TypeError(f"{routine}: sum_over must be an axis or a tuple of axes, not {given!r}") from None


def summed_batch_axes(routine: str, sum_over: tuple[int, ...], batch: Shape) -> tuple[int, ...]:
    rank = len(batch) + 2
    axes = {axis % rank for axis in sum_over if -rank <= axis < rank and axis % rank < len(batch)}
    if len(axes) != len(sum_over):
        raise ValueError(f"{routine}: sum_over={sum_over} must name distinct batch axes, and the batch is {batch}")
    return tuple(sorted(axes))


def broadcast_input(given: Arguments, name: str, core: Shape) -> Input:
    """An input that broadcasts against the result, in a member's axes too."""
    shape = given.shape(name)
    if any(extent not in (1, wanted) for extent, wanted in zip(reversed(shape), reversed(core), strict=False)):
        what = f"the zero point of {name[-1]}" if name in _ZERO_POINTS else name
        raise ValueError(f"{given.routine}: {what} has shape {shape}, which does not broadcast to members of {core}")
    return Input(name, len(core))


def auxiliary_input(given: Arguments, name: str, core: Shape) -> Input:
    routine, layout = given.routine, given.inputs[name]
    if layout.is_lazy:
        raise TypeError(f"{routine}: {name} is a lazy view. Pass its .resolve_conj().resolve_neg().")
    if name in (*_ZERO_POINTS, "sizes") and layout.dtype.kind not in "iu":
        argument = "sizes" if name == "sizes" else "zero_points"
        raise TypeError(f"{routine}: {argument} must be integers, not {layout.dtype}")
    if name in ("alpha", "beta"):
        return Input(name, rank=0)
    if name == "sizes":
        if layout.shape[-1:] != (3,):
            raise ValueError(f"{routine}: sizes has shape {layout.shape}; its last axis must hold m, n and k")
        return Input(name, rank=1)
    rows, cols = (1, 1, *layout.shape)[-2:]
    if (name == "zero_a" and cols != 1) or (name == "zero_b" and rows != 1):
        line, shape = ("row", "(m, 1)") if name == "zero_a" else ("column", "(n,)")
        raise ValueError(
            f"{routine}: the zero point of {name[-1]} has shape {layout.shape}; one for each {line} needs {shape}"
        )
    return broadcast_input(given, name, core)


def check_types(given: Arguments, fused: Fused, types: Types) -> None:
    routine, result = given.routine, types.result
    if result.is_complex and not takes_complex(fused.activation):
        raise TypeError(f"{routine}: the result is {result}, so the activation may use only +, - and *")
    if fused.activation and result.kind == "u" and result.size >= 4:
        raise TypeError(f"{routine}: an activation compares signed numbers, so the result cannot be {result}")
    if fused.filters_a and (types.a.is_complex or given.inputs["a"].negative):
        raise TypeError(f"{routine}: filter_a needs plain real numbers, and a is complex or a lazy negation")
    if (fused.zero_points or given.inputs.keys() & _ZERO_POINTS) and not result.is_integral:
        raise TypeError(
            f'{routine}: zero_points need exact sums, but the result is {result}. Use integers and out_dtype="int32".'
        )


def whole_batch_reason(fused: Fused) -> str:
    if fused.sum_over:
        return "sum_over takes neither Dask arrays nor device=. Sum the result instead."
    if fused.interleaves:
        return "epilogue.interleave takes neither Dask arrays nor device=. It lays out a result on one device."
    return ""
