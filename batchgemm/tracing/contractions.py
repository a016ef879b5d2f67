"""Products of members: `@`, and all else that sums over labelled axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..core.dtypes import Shape
from ..planning.fused.graph import AxisIndex
from .arrays import SHARED, Traced, across_members, aligned, lift, lifted, primitive, rule, trace_of
from .numbers import pinned
from .reductions import reduced
from .subscripts import Equation, Path, parsed, path_of, read_optimize, split_operands, tensordot_subscripts
from .trace import widened
from .views import moveaxis

_USUAL_BATCH = 4096  # It stands for every batch count in the choice of an order, so that they share a kernel.


def product(a: Traced, b: Traced, summed: int) -> Traced:
    """The sum of `a * b` over their last axes, which broadcast. They have one type."""
    trace, dtype = a.record, a.dtype
    wide = widened(dtype)
    sources, shape, nodes = aligned([a.astype(wide, copy=False), b.astype(wide, copy=False)])
    kept = shape[: len(shape) - summed]
    node = trace.add("product", nodes, kept, wide, summed) if 0 not in shape else trace.zeros(kept, wide)
    return Traced(trace, node, sources).astype(dtype)


@rule("matmul")
def matmul(x1: Any, x2: Any) -> Traced:
    trace = trace_of([x1, x2])
    a, b = lifted([lift(trace, x1), lift(trace, x2)])
    if not (a.ndim and b.ndim):
        raise ValueError("matmul: an operand has no axes")
    takes_rows = len(a.core) == 1 and bool(a.sources) and not b.sources and b.ndim <= 2  # The last batch axis is m.
    ranks = [1 if a.ndim == 1 or takes_rows else 2, min(b.ndim, 2)]
    if any(len(value.core) < rank for value, rank in zip((a, b), ranks, strict=True)):
        raise across_members("it multiplies along a batch axis, where a stack of vectors should be (..., n, 1)")
    if a.core[-1] != b.core[-ranks[1]]:
        raise ValueError(
            f"matmul: the members have shapes {a.core} and {b.core}; "
            f"the inner sizes {a.core[-1]} and {b.core[-ranks[1]]} differ"
        )
    sources, _, nodes = aligned([a, b], ranks)
    a, b = (Traced(trace, node) for node in nodes)
    if ranks[1] == 2:
        a, b = a[..., None, :], b.mT
    if ranks[0] == 2:
        b = b[..., None, :, :] if ranks[1] == 2 else b[..., None, :]
    return Traced(trace, product(a, b, 1).node, sources)


@rule("vecdot")
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Traced:
    a, b = (moveaxis(x, axis, -1) for x in lifted([x1, x2]))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have {a.shape[-1]} and {b.shape[-1]} elements")
    return (a.conj() * b).sum(-1, a.dtype)


rule("matvec")(lambda a, x: matmul(a, x[..., None])[..., 0])
rule("vecmat")(lambda x, a: matmul(np.conj(x)[..., None, :], a)[..., 0, :])
rule(np.outer)(lambda a, b: np.ravel(a)[:, None] * np.ravel(b))


@rule(np.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(x, axis, -1) for x in (a, b))
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ValueError("cross: the vectors must have 3 elements")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return np.stack(parts, axis)


class _Labelled(NamedTuple):
    """A member's value. Each label comes once."""

    value: Traced
    labels: str

    def arranged(self, labels: str, extents: dict[str, int]) -> Traced:
        """With these axes, along which it broadcasts if it lacks them."""
        indices = tuple(AxisIndex(0, 1, labels.index(label)) for label in self.labels)
        return self.value.viewed(tuple(extents[label] for label in labels), indices)


def _labelled(value: Traced, term: str, extents: dict[str, int]) -> _Labelled:
    """A repeated label takes a diagonal, and an axis that broadcasts is dropped."""
    labels = "".join(dict.fromkeys(label for label, own in zip(term, value.core, strict=True) if own == extents[label]))
    indices = tuple(AxisIndex(0, 1, labels.index(label)) if label in labels else AxisIndex() for label in term)
    return _Labelled(value.viewed(tuple(extents[label] for label in labels), indices), labels)


def contract(values: Sequence[Traced], equation: Equation, path: Path, only_products: bool = False) -> Traced:
    """The equation is that of one member. With `only_products`, no step needs a kernel of its own."""
    trace, extents, dtype = values[0].record, equation.extents, values[0].dtype
    wide = widened(dtype)
    operands = [
        _labelled(Traced(trace, value.node).astype(wide), term, extents)
        for value, term in zip(values, equation.terms, strict=True)
    ]

    def summed(operand: _Labelled, wanted: str) -> _Labelled:
        kept = "".join(label for label in operand.labels if label in wanted)
        axes = [axis for axis, label in enumerate(operand.labels) if label not in wanted]
        if axes and only_products:
            ones = lift(trace, np.ones(1, wide))
            labels = kept + "".join(operand.labels[axis] for axis in axes)
            return _Labelled(product(operand.arranged(labels, extents), ones, len(axes)), kept)
        return _Labelled(reduced("sum", operand.value, axes), kept) if axes else operand

    def pair(first: _Labelled, second: _Labelled, wanted: str) -> _Labelled:
        first, second = summed(first, wanted + second.labels), summed(second, wanted + first.labels)
        both = [label for label in first.labels if label in second.labels]
        kept = "".join(label for label in dict.fromkeys([*both, *first.labels, *second.labels]) if label in wanted)
        over = "".join(label for label in both if label not in wanted)
        a, b = (operand.arranged(kept + over, extents) for operand in (first, second))
        if over or only_products:
            return _Labelled(product(a, b, len(over)), kept)
        return _Labelled(primitive("and" if wide.kind == "b" else "mul", a, b), kept)

    for step in *path, range(len(operands) - sum(len(step) - 1 for step in path)):
        taken = [operands.pop(position) for position in sorted(step, reverse=True)][::-1]
        while len(taken) > 1:
            first, second, *taken = taken
            wanted = equation.output + "".join(operand.labels for operand in operands + taken)
            taken.insert(0, pair(first, second, wanted))
        operands += taken
    result = summed(operands[0], equation.output).arranged(equation.output, extents)
    return Traced(trace, result.node, SHARED.union(*(value.sources for value in values))).astype(dtype)


def _example_shape(value: Traced) -> Shape:
    return value.batch + value.core


def contracted(routine: str, subscripts: str, operands: Sequence[Any], dtype: DTypeLike, optimize: Any) -> Traced:
    """The batch axes of all operands must be the first axes of the result."""
    trace = trace_of(operands)
    values = [lift(trace, operand) for operand in operands]
    values = lifted(values) if dtype is None else [value.astype(dtype) for value in values]
    whole = parsed(routine, subscripts, [_example_shape(value) for value in values])
    batch = whole.output[: max(len(value.batch) for value in values)]
    terms = []
    for position, (term, value) in enumerate(zip(whole.terms, values, strict=True)):
        rank = len(value.batch) or len([label for label in term if label in batch])
        if len(batch) < rank or term[:rank] != batch[len(batch) - rank :] or set(term[rank:]) & set(batch):
            raise across_members(f"its {routine} sums over a batch axis, or moves one")
        if rank and not value.sources:
            peer = max(values, key=lambda each: len(each.batch))
            members = peer.like(trace.literal(0, peer.dtype))
            sources, _, (_, node) = aligned([members, value], [0, len(term) - rank])
            values[position] = Traced(trace, node, sources)
        terms.append(term[rank:])
    extents = whole.extents | dict.fromkeys(batch, math.ceil(_USUAL_BATCH ** (1 / max(len(batch), 1))))
    path = path_of(routine, whole._replace(extents=extents), optimize)
    return contract(values, Equation(tuple(terms), whole.output[len(batch) :], extents), path)


@rule(np.einsum)
def einsum(*arguments: Any, dtype: DTypeLike = None, optimize: Any = False, **layout: Any) -> Traced:
    return contracted("einsum", *split_operands(arguments), dtype, read_optimize(optimize))


@rule(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Traced:
    trace = trace_of([a, b])
    a, b = lift(trace, a), lift(trace, b)
    subscripts = tensordot_subscripts(_example_shape(a), _example_shape(b), pinned(axes))
    return contracted("tensordot", subscripts, [a, b], None, "auto")


@rule(np.dot)
def dot(a: Any, b: Any) -> Any:
    if not (np.ndim(a) and np.ndim(b)):
        return np.multiply(a, b)
    return tensordot(a, b, ([-1], [-min(np.ndim(b), 2)]))
