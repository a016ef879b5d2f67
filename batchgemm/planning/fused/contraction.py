"""A contraction of two arrays of any strides, as a product. It copies an array only where its strides cannot serve."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.launch import Address, Constant, View
from ...core.layout import TensorLayout, row_major_strides
from ...core.program import Program
from ...core.scalars import scalar_kind
from ..copying import add_copy
from ..gemm.descriptor import Fusion, GemmDescriptor
from ..gemm.product import add_product
from ..gemm.promotion import product_types
from ..gemm.step import GemmAddresses

_A, _B, _OUT = range(3)
_GOOD_SIDE = 32  # A product with shorter sides leaves much of a device idle.
_COPY_COST = 32  # of an element, in the multiplications of a good product
_SMALL_WORK = 1 << 18  # multiplications, for which a further launch does not pay
_MAX_SUMMED_AXES = 3  # beside K


class _Axis(NamedTuple):
    extent: int
    strides: tuple[int, ...]  # in a, b and out


class _Roles(NamedTuple):
    """The axes by their place in a product. Those of each kind are merged if they can be, and the longest is first."""

    batch: list[_Axis]
    m: list[_Axis]
    n: list[_Axis]
    k: list[_Axis]

    def of(self, array: int) -> tuple[list[_Axis], list[_Axis]]:
        """The rows and the columns of an array."""
        return ((self.m, self.k), (self.k, self.n), (self.m, self.n))[array]


def _merged(axes: Sequence[_Axis], array: int) -> list[_Axis]:
    merged: list[_Axis] = []
    for axis in sorted(axes, key=lambda axis: abs(axis.strides[array])):
        if merged and axis.strides == tuple(merged[-1].extent * stride for stride in merged[-1].strides):
            merged[-1] = _Axis(merged[-1].extent * axis.extent, merged[-1].strides)
        else:
            merged.append(axis)
    return merged


def _roles(views: Sequence[View]) -> _Roles:
    rank, roles = len(views[_OUT].layout.shape), _Roles([], [], [], [])
    for position, extent in enumerate(views[_A].layout.shape):
        axis = _Axis(extent, tuple((*view.layout.strides, *[0] * (position + 1))[position] for view in views))
        in_a, in_b, _ = axis.strides
        if extent > 1:
            kind = (
                roles.k
                if position >= rank
                else roles.batch
                if bool(in_a) == bool(in_b)
                else roles.m
                if in_a
                else roles.n
            )
            kind.append(axis)
    sizes = [view.layout.dtype.itemsize for view in views]

    def by_worth(axes: list[_Axis], array: int) -> list[_Axis]:
        def worth(axis: _Axis) -> tuple[int, int]:
            dense = sum(stride == size for stride, size in zip(axis.strides, sizes, strict=True))
            return min(axis.extent, _GOOD_SIDE) * 8**dense, axis.extent

        return sorted(_merged(axes, array), key=worth, reverse=True)

    return _Roles(roles.batch, by_worth(roles.m, _OUT), by_worth(roles.n, _OUT), by_worth(roles.k, _A))


def _total(axes: Sequence[_Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def _shortfall(roles: _Roles, views: Sequence[View]) -> float:
    """About how many times slower the product is than one of dense matrices."""
    if len(roles.k) > 1 + _MAX_SUMMED_AXES:
        return math.inf
    factor = math.prod(min(_total(axes), _GOOD_SIDE) / min(_total(axes[:1]), _GOOD_SIDE) for axes in roles[1:])
    for array, view in enumerate(views):
        sides = [axis.strides[array] for axes in roles.of(array) for axis in axes[:1] if axis.strides[array]]
        if sides and view.layout.dtype.itemsize not in map(abs, sides):
            factor *= 3
    return factor


def _in_product_order(views: Sequence[View], array: int, name: str) -> tuple[View, list[int]]:
    """A temporary for an array whose axes of each kind follow each other, and the extents that it really has."""
    layouts = [view.layout for view in views]
    own, rank = layouts[array], len(layouts[_OUT].shape)

    def place(position: int) -> tuple[int, int]:
        in_a, in_b = (bool(layout.strides[position]) for layout in layouts[:_OUT])
        if position >= rank:
            kind, other = 2, _B if array == _A else _A
        else:
            kind, other = 0 if in_a == in_b else 1 if in_a else 3, _OUT if array != _OUT else _A if in_a else _B
        return kind, -abs(layouts[other].strides[position])

    extents = [extent if stride else 1 for extent, stride in zip(own.shape, own.strides, strict=True)]
    order = sorted(range(len(extents)), key=place)
    dense = row_major_strides(tuple(extents[axis] for axis in order), own.dtype.itemsize)
    strides = tuple(dense[order.index(axis)] if extents[axis] > 1 else 0 for axis in range(len(extents)))
    return View(Address(name), TensorLayout(own.shape, strides, own.dtype, 16)), extents


def _rearranged(program: Program, views: list[View]) -> list[View]:
    """The smaller arrays are copied first, for as long as that helps."""
    roles = _roles(views)
    work = math.prod(_total(axes) for axes in roles)
    sizes = [math.prod(np.where(view.layout.strides, view.layout.shape, 1).tolist()) for view in views]
    best, best_cost = views, work * _shortfall(roles, views)
    if best_cost < _SMALL_WORK:
        return views
    extents: dict[int, list[int]] = {}
    for copied in ([_A], [_B], [_OUT], [_A, _B], [_A, _OUT], [_B, _OUT], [_A, _B, _OUT]):
        trial = list(views)
        for array in copied:
            trial[array], extents[array] = _in_product_order(trial, array, f"temporary rearranged {array}")
        cost = work * _shortfall(_roles(trial), trial) + _COPY_COST * sum(sizes[array] for array in copied)
        if cost < best_cost:
            best, best_cost = trial, cost
    for array, (old, new) in enumerate(zip(views, best, strict=True)):
        if new is not old:
            program.reserve(str(new.address.buffer), sizes[array] * new.layout.dtype.itemsize)
            if array != _OUT:
                shape = tuple(extents[array])
                add_copy(program, *(view.restrided(0, shape, view.layout.strides) for view in (new, old)))
    return best


def add_contraction(program: Program, target: View, a: View, b: View | None) -> None:
    """a and b have the target's axes, and then those that are summed over. Without b, it is the sum of a."""
    if b is None:
        one, shape = np.ones((), target.layout.dtype), a.layout.shape
        b = View(Address(Constant(one.tobytes())), TensorLayout(shape, (0,) * len(shape), one.dtype, one.itemsize))
    views = _rearranged(program, [a, b, target])
    roles = _roles(views)
    none = _Axis(1, (0, 0, 0))
    batch, summed = roles.batch + roles.m[1:] + roles.n[1:], roles.k[1:]

    def layout_of(array: int) -> TensorLayout:
        axes = [*batch, *(summed if array != _OUT else ()), *((axes or [none])[0] for axes in roles.of(array))]
        size = views[array].layout.dtype.itemsize
        strides = tuple(axis.strides[array] if axis is not none else size for axis in axes)
        return views[array].layout._replace(shape=tuple(axis.extent for axis in axes), strides=strides)

    dtypes = tuple(zip(("a", "b", "out"), (view.layout.dtype for view in views), strict=True))
    descriptor = GemmDescriptor(
        program.routine,
        program.device,
        a=layout_of(_A),
        b=layout_of(_B),
        c=None,
        out=layout_of(_OUT),
        op_a="N",
        op_b="N",
        alpha=scalar_kind(1),
        beta=scalar_kind(0),
        types=product_types(program.routine, dtypes, sums_follow_out=target.layout.dtype.kind != "b"),
        fusion=Fusion(sum_over=tuple(range(len(batch), len(batch) + len(summed)))),
    )
    first, second, out = (view.address for view in views)
    add_product(program, descriptor, GemmAddresses(first, second, out, out), alpha=1, beta=0)
    if views[_OUT] is not target:
        add_copy(program, target, views[_OUT])
