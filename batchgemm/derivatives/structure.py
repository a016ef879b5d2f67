"""The derivatives of views, products, reductions and assemblies."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..core.dtypes import Shape
from ..planning.fused.graph import IndexMap, identity
from ..tracing.arrays import Traced
from ..tracing.contractions import product
from ..tracing.reductions import reduced
from ..tracing.views import permuted, reshaped
from .algebra import conjugated
from .sweep import Shares, node_rule


def base_of(value: Any) -> tuple[Any, IndexMap]:
    """What it is a view of, or else itself."""
    node = value.record.nodes[value.node]
    return (
        (Traced(value.record, node.operands[0]), node.detail) if node.name == "view" else (value, identity(value.core))
    )


def moving_axes(indices: IndexMap) -> list[int]:
    """Those of a view along which it does not broadcast, in the order of its base."""
    return list(dict.fromkeys(index.axis for index in indices if index.step))


def is_rearrangement(indices: IndexMap, base: Shape, shape: Shape) -> bool:
    """Whether a view of this shape has every element of its base, and at most moves and repeats whole axes."""
    moving = [(index, extent) for index, extent in zip(indices, base, strict=True) if extent > 1]
    is_whole = all((index.start, index.step) == (0, 1) and shape[index.axis] == extent for index, extent in moving)
    return is_whole and len(moving) == len(moving_axes(indices))


def _scattered(distinct: Any, base: Any, indices: IndexMap, shape: Shape) -> Any:
    """The cotangent of a view's base, from that of its distinct elements."""
    if is_rearrangement(indices, base.core, shape):
        return reshaped(distinct, base.core)
    trace, moving = base.record, moving_axes(indices)
    places = tuple(index._replace(axis=moving.index(index.axis)) if index.step else index for index in indices)
    parts = [trace.zeros(base.core, distinct.dtype), distinct.node]
    return Traced(trace, trace.add("assembly", parts, base.core, distinct.dtype, (identity(base.core), places)))


def _moving_first(indices: IndexMap, shape: Shape) -> tuple[list[int], int]:
    """An order of a view's axes, and how many at its end are broadcast."""
    moving = moving_axes(indices)
    return moving + [axis for axis in range(len(shape)) if axis not in moving], len(shape) - len(moving)


def _spread(x: Any, shape: Shape) -> Any:
    """Along further axes at its end."""
    return x.viewed(shape, identity(x.core))


@node_rule("view")
def _viewed(view: Any, cotangent: Any, base: Any) -> Shares:
    _, indices = base_of(view)
    order, count = _moving_first(indices, view.core)
    distinct = reduced("sum", permuted(cotangent, order), list(range(len(order) - count, len(order))))
    yield base, _scattered(distinct, base, indices, view.core)


def shares_of_factors(cotangent: Any, x: Any, y: Any, are_products: bool) -> Shares:
    """The cotangent has the factors' shape. The sum over a factor's broadcast axes becomes a product."""
    for factor, other in (x, y), (y, x):
        base, indices = base_of(factor)
        order, count = _moving_first(indices, factor.core)
        if are_products or math.prod(factor.core[axis] for axis in order[len(order) - count :]) > 1:
            distinct = product(permuted(cotangent, order), permuted(conjugated(other), order), count)
            yield base, _scattered(distinct, base, indices, factor.core)
        else:
            yield factor, cotangent * conjugated(other)


@node_rule("product")
def _contracted(result: Any, cotangent: Any, x: Any, y: Any) -> Shares:
    return shares_of_factors(_spread(cotangent, x.core), x, y, are_products=True)


@node_rule("sum")
def _summed(result: Any, cotangent: Any, x: Any) -> Shares:
    yield x, _spread(cotangent, x.core)


@node_rule("max", "min")
def _extreme(result: Any, cotangent: Any, x: Any) -> Shares:
    """Equal extremes share it evenly."""
    is_extreme = (x == _spread(result, x.core)).astype(x.dtype)
    count = is_extreme.sum(tuple(range(result.ndim, x.ndim)))
    yield x, is_extreme * _spread(cotangent / count, x.core)


@node_rule("prod")
def _multiplied_out(result: Any, cotangent: Any, x: Any) -> Shares:
    """By halves, since dividing by a factor would fail at zero."""
    factors: Any = reshaped(x, (*result.core, math.prod(x.core[result.ndim :])))
    while half := factors.shape[-1] // 2:
        pairs = factors[..., :half] * factors[..., half : 2 * half]
        factors = np.concatenate([pairs, factors[..., -1:]], -1) if factors.shape[-1] % 2 else pairs
    yield factors[..., 0], cotangent


@node_rule("reshape")
def _reshaped(result: Any, cotangent: Any, x: Any) -> Shares:
    yield x, reshaped(cotangent, x.core)


@node_rule("assembly")
def _assembled(result: Any, cotangent: Any, *parts: Any) -> Shares:
    trace, places = result.record, result.record.nodes[result.node].detail
    overlap = sum(math.prod(part.core) for part in parts) > math.prod(result.core)
    for part, indices in reversed([*zip(parts, places, strict=True)]):
        yield part, cotangent.viewed(part.core, indices)
        if overlap:  # What this part has overwritten gets nothing.
            cleared = [cotangent.node, trace.zeros(part.core, result.dtype)]
            places_of_both = identity(result.core), indices
            cotangent = Traced(trace, trace.add("assembly", cleared, result.core, result.dtype, places_of_both))
