"""`einsum` and `tensordot`: a contraction as products on strided views, or as one fused kernel."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..arrays import LIBRARIES, host_array, is_lazy, library_of
from ..blas.arguments import read_dtype
from ..core.arguments import Arguments, choice
from ..core.call import Call
from ..core.device import Device
from ..core.dtypes import Array, DType, scalar_type_of
from ..core.program import Program
from ..core.signature import Input, Operands, Result, Routine, Signature
from ..interop.dispatch import batched
from ..planning.fused.graph import Graph
from ..planning.fused.phases import plan_graph
from ..planning.gemm.promotion import promoted
from ..tracing.arrays import argument, lift
from ..tracing.contractions import contract
from ..tracing.subscripts import Equation, parsed, path_of, read_optimize, split_operands, tensordot_subscripts
from ..tracing.trace import Trace
from .recording import check_types, graph_of, traced_routine

MIN_FUSED_MEMBERS = 256  # Fewer are not worth a kernel of their own.
_MAX_GENERIC_SIZE = 1 << 16  # elements, beyond which a step with no sum is worth one
_CASTINGS = dict.fromkeys(("no", "equiv", "safe", "same_kind", "unsafe"))
_ORDERS = dict.fromkeys((None, *"CFAKcfak"))


class EinsumOptions(NamedTuple):
    subscripts: Any  # or the axes of `tensordot`
    operands: tuple[int, ...]  # the array of each, since one that comes twice is read once
    dtype: DType | None = None
    casting: Any = "safe"
    optimize: Hashable = "auto"


def _batch_labels(equation: Equation) -> str:
    """The result's longest axis, with those next to it that always are. They keep their order in every operand."""
    terms, output = equation.terms, equation.output
    single = [label for label in output if all(term.count(label) <= 1 for term in terms)]
    if not single:
        return ""
    labels = max(single, key=equation.extents.__getitem__)

    def are_joined(first: str, second: str) -> bool:
        is_single = first in single and second in single
        return is_single and all(first + second in term or not {first, second} & set(term) for term in terms)

    while (end := output.index(labels[-1]) + 1) < len(output) and are_joined(labels[-1], output[end]):
        labels += output[end]
    while (start := output.index(labels[0])) > 0 and are_joined(output[start - 1], labels[0]):
        labels = output[start - 1] + labels
    return labels


def _is_one_product(equation: Equation) -> bool:
    """Whether each member is a plain product of two matrices, for which there are tuned kernels."""
    if len(equation.terms) != 2:
        return False
    first, second = map(set, equation.terms)
    kinds = first & second - set(equation.output), first - second, second - first
    return len(kinds[0]) == 1 and all(len(kind) <= 1 for kind in kinds) and first ^ second <= set(equation.output)


def _types(given: Arguments, options: EinsumOptions) -> tuple[DType, DType]:
    """That which it computes in, and the result's."""
    dtypes = {name: layout.dtype for name, layout in given.inputs.items()}
    for name, dtype in dtypes.items():
        scalar_type_of(given.routine, name, dtype)
    out = () if given.out is None else (given.out.dtype,)
    dtype = promoted(*dtypes.values()) if options.dtype is None else options.dtype
    if options.dtype is None and out and np.can_cast(dtype, out[0]):
        dtype = out[0]
    for name, (source, target) in (
        {name: (own, dtype) for name, own in dtypes.items()} | {"the result": (dtype, (*out, dtype)[0])}
    ).items():
        if not np.can_cast(source, target, options.casting):
            raise TypeError(f"{given.routine}: {name} is {source}, and casting={options.casting!r} forbids {target}")
    return dtype, (*out, dtype)[0]


class TracedContraction(NamedTuple):
    subscripts: str
    graph: Graph
    root: int
    inputs: tuple[Input, ...]
    result: Result
    may_fuse: bool


def traced_contraction(given: Arguments, options: EinsumOptions) -> TracedContraction:
    routine, names = given.routine, list(given.inputs)
    shapes = [given.shape(names[position]) for position in options.operands]
    subscripts = (
        tensordot_subscripts(shapes[0], shapes[1], options.subscripts) if routine == "tensordot" else options.subscripts
    )
    whole = parsed(routine, subscripts, shapes)
    (dtype, result_type), batch = _types(given, options), _batch_labels(whole)
    places = [tuple(axis for axis, label in enumerate(term) if label not in batch) for term in whole.terms]
    core_axes = dict(zip(options.operands, places, strict=True))
    if any(core_axes[position] != own for position, own in zip(options.operands, places, strict=True)):
        batch, places = "", [tuple(range(len(term))) for term in whole.terms]  # One array has the batch in two places.
        core_axes = dict(zip(options.operands, places, strict=True))
    terms = ["".join(label for label in term if label not in batch) for term in (*whole.terms, whole.output)]
    member = Equation(tuple(terms[:-1]), terms[-1], whole.extents)
    batch_shape = tuple(whole.extents[label] for label in batch)
    may_fuse = math.prod(batch_shape) >= MIN_FUSED_MEMBERS and not _is_one_product(member)
    may_fuse = may_fuse and (len(terms) > 2 or set(terms[0]) != set(terms[1]))  # or else it is only a copy
    is_small = (
        max(math.prod(whole.extents[label] for label in set(term)) for term in (*whole.terms, whole.output))
        <= _MAX_GENERIC_SIZE
    )

    trace, values = Trace(lift), {}
    for position, name in enumerate(names):
        shape, own = given.shape(name), core_axes[position]
        ordered = *(extent for axis, extent in enumerate(shape) if axis not in own), *(shape[axis] for axis in own)
        values[position] = argument(trace, position, ordered, given.inputs[name].dtype, len(own)).astype(dtype)
    path = path_of(routine, whole, options.optimize)
    value = contract([values[position] for position in options.operands], member, path, is_small and not may_fuse)
    graph, (root,) = graph_of(trace, [value.astype(result_type).node], range(len(names)))
    check_types(given, graph)

    inputs = tuple(
        Input(name, len(core_axes[position]), core_axes=core_axes[position]) for position, name in enumerate(names)
    )
    result_axes = tuple(axis for axis, label in enumerate(whole.output) if label not in batch)
    result = Result("out", value.core, result_type, core_axes=result_axes)
    return TracedContraction(subscripts, graph, root, inputs, result, may_fuse)


def _signature(given: Arguments, options: EinsumOptions) -> Signature:
    subscripts, graph, root, inputs, result, may_fuse = traced_contraction(given, options)

    def plan(program: Program, operands: Operands) -> None:
        arguments = [operands.views[operand.name] for operand in inputs]
        plan_graph(program, graph, operands.batch, arguments, [(root, operands.views["out"])], may_fuse=may_fuse)

    return Signature(f"{given.routine} {subscripts}", inputs, (result,), plan)


@cache
def _routine(name: str, positions: tuple[int, ...]) -> Routine:
    """For the operands that are not repeats."""
    names = ["ab"[position] if name == "tensordot" else f"operand {position}" for position in positions]
    return traced_routine(name, tuple(names), _signature)


def _distinct(name: str, operands: Sequence[Array]) -> tuple[Routine, tuple[Array, ...], tuple[int, ...]]:
    firsts: dict[int, int] = {}
    for position, operand in enumerate(operands):
        firsts.setdefault(id(operand), position)
    positions = tuple(firsts.values())
    repeats = tuple([positions.index(firsts[id(operand)]) for operand in operands])
    return _routine(name, positions), tuple([operands[position] for position in positions]), repeats


@batched()
def einsum(
    *operands: Any,
    out: Array = None,
    dtype: DTypeLike = None,
    order: str | None = "K",
    casting: str = "safe",
    optimize: Any = True,
    device: str | Device | None = None,
) -> Call:
    """Contract any number of arrays, by the rules of `numpy.einsum`.

    opt_einsum chooses the order. Each pair is a product on the arrays' own strides, and a chain on many small members
    is one fused kernel.

    Parameters
    ----------
    operands
        The subscripts and then the arrays, or each array and then a list of its labels.
    out : array, optional
    dtype, casting
        The type to compute in, and which conversions to it and to that of `out` are allowed.
    order : str
        It has no effect. A new result is row-major.
    optimize : bool, str or list
        A method of opt_einsum's, or a path. True and False both leave the choice to opt_einsum.
    device : str, optional
        As for `gemm`. The batch is cut along the result's longest axis.

    Returns
    -------
    array
        It is never a view of an operand.

    Examples
    --------
    >>> weights, gradients = np.full((5, 4), 0.25), np.ones((5, 4, 2, 3))
    >>> einsum("eq,eqai,eqbi->eab", weights, gradients, gradients)[0]
    array([[3., 3.],
           [3., 3.]])
    """
    subscripts, arrays = split_operands(operands)
    routine, arrays, repeats = _distinct("einsum", arrays)
    choice("einsum", "order", order, _ORDERS)
    choice("einsum", "casting", casting, _CASTINGS)
    wanted = None if dtype is None else read_dtype("einsum", dtype, "dtype")
    return Call(
        routine, (*arrays, out), (EinsumOptions(subscripts, repeats, wanted, casting, read_optimize(optimize)),), device
    )


def _read_axes(axes: Any) -> Hashable:
    return tuple(map(_read_axes, axes)) if np.iterable(axes) and not isinstance(axes, str) else axes


@batched()
def tensordot(a: Array, b: Array, axes: Any = 2, *, out: Array = None, device: str | Device | None = None) -> Call:
    """Sum the products of two arrays over some of their axes, as `numpy.tensordot` does.

    Parameters
    ----------
    a, b : array
    axes : int, or a pair of sequences of int
        So many of the last axes of `a` and of the first of `b`, or the axes of each.
    out, device
        As in `einsum`.

    Examples
    --------
    >>> tensordot([[1, 2], [3, 4]], [[1, 0], [0, 1]])
    np.int64(5)
    """
    routine, arrays, repeats = _distinct("tensordot", (a, b))
    return Call(routine, (*arrays, out), (EinsumOptions(_read_axes(axes), repeats),), device)


def transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    """Give a view of any library's array with its axes in another order. opt_einsum asks this of a back end.

    Examples
    --------
    >>> transpose(np.ones((2, 3, 4)), (2, 0, 1)).shape
    (4, 2, 3)
    """
    a = a if type(a) in LIBRARIES or hasattr(a, "traces_arrays") else host_array("transpose", "a", a)
    order = tuple(range(len(a.shape))[::-1] if axes is None else axes)
    if is_lazy(a) or hasattr(a, "traces_arrays"):
        return a.transpose(order)
    return library_of(a).permuted(a, order)
