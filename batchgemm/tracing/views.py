"""Indexing, and the other ways to see a member's elements in another shape."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core.dtypes import HostArray, Shape
from ..planning.fused.graph import AxisIndex, identity
from .arrays import Traced, across_members, aligned, assigned, lift, rule, trace_of
from .numbers import TracedNumber, pinned
from .trace import UntraceableError

_MAX_GATHERED = 4096  # elements of a member


def _member_key(x: Traced, key: object) -> list[Any]:
    """The entries for a member's axes, with an ellipsis written out."""
    entries = list(key if isinstance(key, tuple) else (key,))
    if any(isinstance(entry, Traced) for entry in entries):
        raise UntraceableError("it indexes with an array's values. Use np.where, or constant indices")
    entries = [np.asarray(entry) if isinstance(entry, list | range | bool) else entry for entry in pinned(entries)]
    taken = sum(
        0 if entry is None or entry is ... else entry.ndim if getattr(entry, "dtype", None) == np.bool_ else 1
        for entry in entries
    )
    ellipses = [position for position, entry in enumerate(entries) if entry is ...] or [len(entries)]
    if taken > x.ndim or len(ellipses) > 1:
        raise IndexError(f"too many indices, or ellipses, for an array of {x.ndim} axes")
    entries[ellipses[0] : ellipses[0] + 1] = [slice(None)] * (x.ndim - taken)
    rank = len(x.batch)
    if not all(isinstance(entry, slice) and entry == slice(None) for entry in entries[:rank]):
        raise across_members("it indexes a batch axis, or puts a new axis before one")
    return entries[rank:]


def _is_basic(entries: Sequence[Any]) -> bool:
    return all(entry is None or isinstance(entry, slice | int | np.integer) for entry in entries)


def _sliced(x: Traced, entries: Sequence[Any]) -> Traced:
    shape: list[int] = []
    indices: list[AxisIndex] = []
    for entry in entries:
        if entry is None:
            shape.append(1)
            continue
        extent = x.core[len(indices)]
        if isinstance(entry, slice):
            taken = range(extent)[entry]
            indices.append(AxisIndex(taken.start if taken else 0, taken.step, len(shape)))
            shape.append(len(taken))
        elif -extent <= entry < extent:
            indices.append(AxisIndex(int(entry) % extent))
        else:
            raise IndexError(f"index {entry} is out of bounds for an axis with size {extent}")
    return x.viewed(tuple(shape), tuple(indices))


def _picked(x: Traced, entries: Sequence[Any]) -> HostArray:
    """For constant arrays of indices: the number of each element that they pick, in the shape of the result."""
    rank, size = len(x.batch), math.prod(x.core)
    if size > _MAX_GATHERED or (picked := np.arange(size).reshape(x.core)[tuple(entries)]).size > _MAX_GATHERED:
        raise UntraceableError(f"it picks among over {_MAX_GATHERED} elements with an array of indices. Use slices")
    if rank and _is_split(entries):
        raise across_members("its arrays of indices are apart, so that NumPy puts their axes before the batch")
    return np.asarray(picked)


def _is_split(entries: Sequence[Any]) -> bool:
    advanced = [position for position, entry in enumerate(entries) if not (entry is None or isinstance(entry, slice))]
    return advanced[-1] - advanced[0] >= len(advanced)


def _at(shape: Shape, number: int) -> tuple[AxisIndex, ...]:
    return tuple(AxisIndex(int(index)) for index in np.unravel_index(number, shape))


@rule("getitem")
def getitem(x: Traced, key: object) -> Traced:
    entries, trace = _member_key(x, key), x.record
    if _is_basic(entries):
        view = _sliced(x, entries)
        return view if view.ndim else view.copy()  # NumPy gives a number
    picked = _picked(x, entries)
    if not picked.size:
        return x.like(trace.zeros(picked.shape, x.dtype))
    parts = [trace.view(x.node, (), _at(x.core, number)) for number in picked.flat]
    places = tuple(_at(picked.shape, number) for number in range(picked.size))
    return x.like(trace.add("assembly", parts, picked.shape, x.dtype, places))


@rule("setitem")
def setitem(x: Traced, key: object, value: object) -> None:
    entries, trace = _member_key(x, key), x.record
    if _is_basic(entries):
        target = _sliced(x, entries)
        if not (isinstance(value, Traced) and value.node == target.node and value.sources <= x.sources):
            assigned(target, value)
        return
    picked, values = _picked(x, entries), assigned(getitem(x, key), value)
    parts = [trace.view(values.node, (), _at(picked.shape, number)) for number in range(picked.size)]
    places = identity(x.core), *(_at(x.core, number) for number in picked.flat)
    x.write(trace.add("assembly", [x.node, *parts], x.core, x.dtype, places), values.sources)


def along(x: Traced, axis: int, entry: object) -> Traced:
    """Indexed on one axis of a member."""
    return x[(*[slice(None)] * (len(x.batch) + axis), entry)]


@rule(np.take)
def take(a: Traced, indices: Any, axis: int | None = None) -> Traced:
    if axis is None:
        return ravel(a)[pinned(indices)]
    return along(a, a.member_axis(axis, "it takes along"), indices).copy()


def permuted(x: Traced, order: Sequence[int]) -> Traced:
    """`order` has axes of a member."""
    indices = tuple(AxisIndex(0, 1, order.index(axis)) for axis in range(len(order)))
    return x.viewed(tuple(x.core[axis] for axis in order), indices)


@rule(np.transpose)
def transpose(a: Traced, axes: Sequence[int] | None = None) -> Traced:
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(pinned(axes), a.ndim)
    rank = len(a.batch)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    if list(order[:rank]) != list(range(rank)):
        raise across_members("it moves a batch axis, as .T does and .mT does not")
    return permuted(a, [axis - rank for axis in order[rank:]])


@rule("method transpose")
def _transpose_method(a: Traced, *axes: Any) -> Traced:
    return transpose(a, (axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes) or None)


@rule(np.swapaxes)
def swapaxes(a: Traced, axis1: int, axis2: int) -> Traced:
    first, second = (normalize_axis_index(pinned(axis), a.ndim) for axis in (axis1, axis2))
    return transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@rule(np.matrix_transpose)
def matrix_transpose(x: Traced) -> Traced:
    return swapaxes(x, -1, -2)


@rule(np.moveaxis)
def moveaxis(a: Traced, source: Any, destination: Any) -> Traced:
    return transpose(a, np.moveaxis(np.empty(range(a.ndim)), pinned(source), pinned(destination)).shape)


@rule(np.flip)
def flip(m: Traced, axis: Any = None) -> Traced:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(pinned(axis), m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else None) for each in range(m.ndim))]


@rule(np.expand_dims)
def expand_dims(a: Traced, axis: Any) -> Traced:
    axes = normalize_axis_tuple(pinned(axis), a.ndim + np.size(pinned(axis)))
    return a[(*(None if each in axes else slice(None) for each in range(a.ndim + len(axes))), ...)]


@rule(np.squeeze)
def squeeze(a: Traced, axis: Any = None) -> Traced:
    if axis is None:
        axis = [each for each, extent in enumerate(a.shape) if extent == 1]
    axes = [a.member_axis(each, "it drops") for each in normalize_axis_tuple(pinned(axis), a.ndim)]
    if any(a.core[each] != 1 for each in axes):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return _sliced(a, [0 if each in axes else slice(None) for each in range(len(a.core))])


def reshaped(x: Traced, core: Shape) -> Traced:
    longer = [extent for extent in core if extent != 1]
    if longer != [extent for extent in x.core if extent != 1]:
        return x.maybe_viewed(x.record.add("reshape", [x.node], core, x.dtype))
    axes = (axis for axis, extent in enumerate(core) if extent != 1)
    return x.viewed(core, tuple(AxisIndex(0, 1, next(axes)) if extent != 1 else AxisIndex() for extent in x.core))


def _member_shape(x: Traced, shape: Any, verb: str) -> list[int]:
    """The extents that follow the batch's, in a shape that must start with those."""
    extents, rank = listed(shape), len(x.batch)
    own = zip(extents, x.shape[:rank], strict=False)
    if len(extents) < rank or not all(given == extent or given == -1 for given, extent in own):
        raise across_members(f"it {verb} the batch axes")
    return [operator.index(extent) for extent in extents[rank:]]


@rule(np.reshape)
def reshape(a: Traced, shape: Any = None, order: str = "C", *, newshape: Any = None) -> Traced:
    if order != "C":
        raise UntraceableError(f"it reshapes in order {order!r}. Transpose the member instead")
    shape = newshape if shape is None else shape
    core, size = _member_shape(a, shape, "reshapes"), math.prod(a.core)
    is_free = any(extent == -1 for extent in listed(shape)[: len(a.batch)])
    if is_free and math.prod(core) != size:
        raise across_members("it reshapes the batch axes")
    return reshaped(a, np.broadcast_to(False, size).reshape(core).shape)


@rule("method reshape")
def _reshape_method(a: Traced, *shape: Any, order: str = "C") -> Traced:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@rule(np.ravel)
def ravel(a: Traced) -> Traced:
    return reshape(a, -1)


@rule("method flatten")
def _flatten(a: Traced) -> Traced:
    return ravel(a).copy()


@rule(np.broadcast_to)
def broadcast_to(array: Traced, shape: Any) -> Traced:
    if not array.sources and (owner := owner_of_batch(listed(shape))) is not None:
        core = tuple(_member_shape(owner, shape, "broadcasts"))
        _, _, (_, node) = aligned([owner.like(array.record.zeros(core, array.dtype)), array])
        array = owner.like(node)
    if array.sources:
        core = tuple(_member_shape(array, shape, "broadcasts"))
        if len(core) != len(array.core):
            raise across_members("it broadcasts the batch axes")
    else:
        core = tuple(map(operator.index, listed(shape)))
    if np.broadcast_shapes(array.core, core) != core:
        raise ValueError(f"members of shape {array.core} cannot be broadcast to {core}")
    view = array.maybe_viewed(array.record.broadcast(array.node, core))
    view.read_only = "a broadcast view"
    return view


def owner_of_batch(shape: Sequence[Any]) -> Traced | None:
    """The array whose batch axes a shape starts with, if it does."""
    first = shape[0] if shape else None
    owner, axis = (
        first.program.batch_extents.get(first.slot, (None, 0)) if isinstance(first, TracedNumber) else (None, 0)
    )
    return owner if axis == 0 else None


def listed(shape: Any) -> list[Any]:
    return list(shape if isinstance(shape, list | tuple | np.ndarray) else (shape,))


@rule(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Traced, ...]:
    trace = trace_of(args)
    sources, _, nodes = aligned([lift(trace, value) for value in args])
    return tuple(Traced(trace, node, sources) for node in nodes)


@rule(np.diagonal)
def diagonal(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    what = "it takes a diagonal, by default of the first two axes, along"
    rows, cols, offset = a.member_axis(axis1, what), a.member_axis(axis2, what), operator.index(offset)
    if rows == cols:
        raise ValueError("axis1 and axis2 cannot be the same")
    others = [axis for axis in range(len(a.core)) if axis not in (rows, cols)]
    starts = {rows: max(-offset, 0), cols: max(offset, 0)}
    length = max(min(a.core[axis] - start for axis, start in starts.items()), 0)
    indices = [
        AxisIndex(starts[axis] * bool(length), 1, len(others))
        if axis in starts
        else AxisIndex(0, 1, others.index(axis))
        for axis in range(len(a.core))
    ]
    view = a.viewed((*(a.core[axis] for axis in others), length), tuple(indices))
    view.read_only = "a diagonal"
    return view


@rule(np.copy)
def copy(a: Traced, order: str = "K") -> Traced:
    return a.like(a.node)


rule(np.shape)(operator.attrgetter("shape"))
rule(np.ndim)(operator.attrgetter("ndim"))
rule(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
rule(np.iscomplexobj)(lambda x: x.dtype.kind == "c")
rule(np.isrealobj)(lambda x: x.dtype.kind != "c")
rule(np.result_type)(lambda *given: np.result_type(*(x.dtype if isinstance(x, Traced) else pinned(x) for x in given)))
