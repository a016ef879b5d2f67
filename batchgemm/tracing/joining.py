"""Arrays that are put together from others, or from a mask."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.dtypes import INDEX
from ..planning.fused.graph import AxisIndex, identity
from .arrays import Traced, across_members, aligned, assigned, lift, lifted, rule, trace_of
from .numbers import pinned
from .views import along, diagonal, expand_dims, listed, ravel, reshaped


@rule(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: DTypeLike = None) -> Traced:
    trace = trace_of([arrays])
    parts = lifted([lift(trace, part) for part in arrays])
    if axis is None:
        return concatenate([ravel(part) for part in parts], dtype=dtype)
    if len({part.ndim for part in parts}) > 1:
        raise ValueError("concatenate: all the arrays must have the same number of axes")
    peer = max(parts, key=lambda part: len(part.batch))
    own = peer.member_axis(axis, "it joins arrays along")
    rank = len(peer.core)
    sources, _, nodes = aligned(parts, [rank] * len(parts))
    if any(part.sources and len(part.core) != rank for part in parts):
        raise across_members("it joins a batch axis to an axis of a member")
    shapes = [trace.nodes[node].shape for node in nodes]
    if len({(*shape[:own], *shape[own + 1 :]) for shape in shapes}) > 1:
        raise ValueError(f"concatenate: members of shapes {', '.join(map(str, shapes))} differ beside the joined axis")
    places, end = [], 0
    for shape in shapes:
        places.append(tuple(at._replace(start=end * (each == own)) for each, at in enumerate(identity(shape))))
        end += shape[own]
    core = (*shapes[0][:own], end, *shapes[0][own + 1 :])
    joined = Traced(trace, trace.add("assembly", nodes, core, peer.dtype, tuple(places)), sources)
    return joined if dtype is None else joined.astype(dtype)


@rule(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: DTypeLike = None) -> Traced:
    trace = trace_of([arrays])
    parts = [lift(trace, part) for part in arrays]
    constants = [
        np.expand_dims(part.origin, pinned(axis)) if isinstance(part.origin, np.ndarray) else part for part in parts
    ]
    return concatenate(
        [expand_dims(part, axis) if isinstance(part, Traced) else part for part in constants], axis, dtype=dtype
    )


def _with_axes(trace: Any, value: Any, count: int) -> Any:
    """With new axes in front, until it has so many."""
    part = lift(trace, value)
    return value if part.ndim >= count else part[(None,) * (count - part.ndim)]


@rule(np.hstack)
def hstack(tup: Sequence[Any]) -> Traced:
    parts = [_with_axes(trace_of([tup]), part, 1) for part in tup]
    return concatenate(parts, 0 if np.ndim(parts[0]) == 1 else 1)


@rule(np.vstack)
def vstack(tup: Sequence[Any]) -> Traced:
    return concatenate([_with_axes(trace_of([tup]), part, 2) for part in tup])


@rule(np.block)
def block(arrays: Any) -> Traced:
    trace = trace_of([arrays])

    def depth(item: Any) -> int:
        return 1 + depth(item[0]) if isinstance(item, list) else 0

    def most_axes(item: Any) -> int:
        return max(map(most_axes, item)) if isinstance(item, list) else lift(trace, item).ndim

    def joined(item: Any) -> Any:
        if not isinstance(item, list):
            return _with_axes(trace, item, ndim)
        return np.concatenate([joined(part) for part in item], -depth(item))

    ndim = max(depth(arrays), most_axes(arrays))
    return joined(arrays)


def _split(function: Any, ary: Traced, indices_or_sections: Any, axis: int = 0) -> list[Traced]:
    own = ary.member_axis(axis, "it splits")
    pieces = function(np.arange(ary.core[own]), pinned(indices_or_sections))
    return [along(ary, own, slice(piece[0], piece[-1] + 1) if piece.size else slice(0)) for piece in pieces]


rule(np.split)(partial(_split, np.split))
rule(np.array_split)(partial(_split, np.array_split))


@rule(np.repeat)
def repeat(a: Any, repeats: int, axis: int) -> Any:
    own, count = a.member_axis(axis, "it repeats along"), operator.index(repeats)
    spread = along(a, own + 1, None)
    shape = (*a.core[: own + 1], count, *a.core[own + 1 :])
    repeated = a.like(a.record.broadcast(spread.node, shape))
    return reshaped(repeated, (*a.core[:own], a.core[own] * count, *a.core[own + 1 :])).copy()


@rule(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    own = a.member_axis(axis, "it takes differences along")
    for _ in range(n):
        later, earlier = along(a, own, slice(1, None)), along(a, own, slice(-1))
        a = later ^ earlier if a.dtype.kind == "b" else later - earlier
    return a


@rule(np.roll)
def roll(a: Traced, shift: int, axis: int) -> Traced:
    own = a.member_axis(axis, "it rolls")
    first = -operator.index(shift) % max(a.core[own], 1)
    return concatenate([along(a, own, slice(first, None)), along(a, own, slice(first))], axis)


@rule(np.full_like)
def full_like(a: Traced, fill_value: Any, dtype: DTypeLike = None, *, shape: Any = None) -> Traced:
    trace, core = a.record, a.core
    if shape is not None:
        extents = listed(shape)
        rank = len(a.batch)
        if len(extents) < rank or not all(map(operator.eq, extents[:rank], a.shape)):
            raise across_members("it makes an array with other batch axes")
        core = tuple(map(operator.index, extents[rank:]))
    zeros = a.like(trace.zeros(core, a.dtype if dtype is None else np.dtype(dtype)))
    return assigned(zeros, fill_value)


def _filled_like(value: int, a: Traced, dtype: DTypeLike = None, *, shape: Any = None) -> Traced:
    return full_like(a, value, dtype, shape=shape)


rule(np.zeros_like, np.empty_like)(partial(_filled_like, 0))
rule(np.ones_like)(partial(_filled_like, 1))


def diagonals(x: Traced) -> Any:
    """For each element of a matrix, its column less its row."""
    if len(x.core) < 2 and x.sources:
        raise across_members("it takes a triangle of a batch axis")
    trace, (rows, cols) = x.record, (x.core * 2)[-2:]
    down, across = (Traced(trace, trace.add("index", [], (extent,), INDEX)) for extent in (rows, cols))
    return across - down[:, None]


@rule(np.tril)
def tril(m: Traced, k: int = 0) -> Any:
    return np.where(diagonals(m) <= operator.index(k), m, m.dtype.type(0))


@rule(np.triu)
def triu(m: Traced, k: int = 0) -> Any:
    return np.where(diagonals(m) >= operator.index(k), m, m.dtype.type(0))


@rule(np.diag)
def diag(v: Traced, k: int = 0) -> Traced:
    if v.sources:
        raise across_members(
            "it calls np.diag on a stack, where v[..., None] * np.eye(n) or np.linalg.diagonal would do"
        )
    if v.ndim != 1:
        return diagonal(v, k)
    trace, (length,), k = v.record, v.core, operator.index(k)
    core = (length + abs(k),) * 2
    places = identity(core), (AxisIndex(max(-k, 0), 1, 0), AxisIndex(max(k, 0), 1, 0))
    return v.like(trace.add("assembly", [trace.zeros(core, v.dtype), v.node], core, v.dtype, places))
