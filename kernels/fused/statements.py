"""Emits a statement: in the workspace, where a team shares its indices, or straight on global memory."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import reduce

from ..abi.conventions import GLOBAL
from ..abi.fused_program import IN_WORKSPACE, Statement
from ..abi.scalars import ScalarType
from ..lang.algebra import Parts
from ..lang.emit import Builder, Value, emit_min, join, lanes, pick, shuffle
from ..lang.memory import emit_load, emit_store
from ..lang.types import I32, I64, Pointer
from .scope import Scope, counted, moved
from .terms import Index, Point, Terms


def _address(builder: Builder, start: Value, point: Point, strides: Sequence[int], is_wide: bool) -> Value:
    for index, stride in zip(point, strides, strict=False):
        if index.varying is not None and stride:
            varying = builder.sext(index.varying, I64) if is_wide else index.varying
            start = moved(builder, start, builder.mul(varying, varying.type(stride), flags=["nsw"]))
    return moved(builder, start, sum(index.constant * stride for index, stride in zip(point, strides, strict=False)))


def _element(builder: Builder, scalar: ScalarType, address: Value, is_constant: bool = False) -> Parts:
    value = emit_load(builder, Pointer(scalar, address.type.addrspace, aligned=True), address, 1)
    if is_constant:  # A GPU may then fetch it before a barrier, and through its read-only cache.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return lanes(builder, value)


class _Workspace:
    """The workspace, and the operands that all members share."""

    lane_axis: int | None = None

    def __init__(self, scope: Scope, statement: Statement, offsets: Sequence[Value]) -> None:
        self._scope = scope
        self._accesses = statement.accesses
        self._starts = [scope.start_of(access.word, at) for access, at in zip(statement.accesses, offsets, strict=True)]

    def _at(self, index: int, point: Point) -> Value:
        access = self._accesses[index]
        is_shared = access.word >= 0
        strides = [stride * (1 if is_shared else self._scope.lanes) for stride in access.strides]
        return _address(self._scope.builder, self._starts[index], point, strides, is_wide=is_shared)

    def load(self, access: int, point: Point) -> Parts:
        builder, count = self._scope.builder, self._scope.lanes
        word, scalar, _ = self._accesses[access]
        address = self._at(access, point)
        if word != IN_WORKSPACE or count == 1:
            parts = _element(builder, scalar, address, is_constant=word >= 0 and count == 1)
            return [join(builder, [part] * count) for part in parts]
        reals = Pointer(scalar.real, aligned=True)
        size = scalar.real.size * count
        return [emit_load(builder, reals, moved(builder, address, part * size), count) for part in range(scalar.parts)]

    def store(self, point: Point, value: Parts) -> None:
        builder, count, scalar = self._scope.builder, self._scope.lanes, self._accesses[0].scalar
        address = self._at(0, point)
        if count == 1:
            emit_store(builder, Pointer(scalar, address.type.addrspace, aligned=True), address, 1, join(builder, value))
            return
        for index, part in enumerate(value):
            at = moved(builder, address, index * scalar.real.size * count)
            emit_store(builder, Pointer(scalar.real, aligned=True), at, count, part)


def emit_in_workspace(
    scope: Scope, statement: Statement, offsets: Sequence[Value], on_work: Callable[[int], None]
) -> None:
    """Neighbouring work-items take neighbouring indices, and each takes a register tile at a time.

    `on_work` is called wherever code is emitted, with that code's part of `work_of` the statement.
    """
    builder = scope.builder
    terms = Terms(scope, statement, _Workspace(scope, statement, offsets), on_work)
    rank = scope.item(scope.team.size)
    firsts: list[Value] = []
    for items in reversed(statement.split):
        firsts.insert(0, builder.and_(rank, I32(items - 1)))
        rank = builder.udiv(rank, I32(items))

    def over_axes(axis: int, tile: list[list[tuple[Index, Value | None]]]) -> None:
        if axis == len(statement.shape):
            places = list(itertools.product(*tile))
            conditions = [[exists for _, exists in place if exists is not None] for place in places]
            terms.assign(
                [tuple(index for index, _ in place) for place in places],
                [reduce(builder.and_, each) if each else None for each in conditions],
            )
            return
        extent, items, together = statement.shape[axis], statement.split[axis], statement.tile[axis]
        first, (steps, is_ragged) = firsts[axis], divmod(extent, items)
        if turns := steps // together:
            with counted(builder, turns) as turn:
                start = first
                if turn is not None:
                    start = builder.add(first, builder.mul(turn, I32(together * items), flags=["nsw"]), flags=["nsw"])
                over_axes(axis + 1, [*tile, [(Index(start, step * items), None) for step in range(together)]])
        rest: list[tuple[Index, Value | None]] = [
            (Index(first, step * items), None) for step in range(turns * together, steps)
        ]
        if is_ragged:  # A work-item past the end computes the last index again, and stores nothing.
            last = builder.add(first, I32(steps * items))
            rest.append((Index(emit_min(builder, last, I32(extent - 1))), builder.icmp_signed("<", last, I32(extent))))
        if rest:
            over_axes(axis + 1, [*tile, rest])

    with builder.if_then(builder.icmp_signed("==", rank, I32(0))):
        over_axes(0, [])


class _GlobalMemory:
    def __init__(self, scope: Scope, statement: Statement, member: Value) -> None:
        self.lane_axis = len(statement.shape) - 1 if scope.lanes > 1 else None
        self._scope = scope
        self._accesses = statement.accesses
        self._starts = [scope.member_at(access.word, member) for access in statement.accesses]

    def _lane_addresses(self, index: int, point: Point) -> tuple[list[Value], bool]:
        """It also tells whether the lanes' elements follow each other."""
        builder, (_, scalar, strides) = self._scope.builder, self._accesses[index]
        start = _address(builder, self._starts[index], point, strides, is_wide=True)
        stride = 0 if self.lane_axis is None else strides[self.lane_axis]
        return [moved(builder, start, lane * stride) for lane in range(self._scope.lanes)], stride == scalar.size

    def load(self, access: int, point: Point) -> Parts:
        builder, count, scalar = self._scope.builder, self._scope.lanes, self._accesses[access].scalar
        addresses, is_dense = self._lane_addresses(access, point)
        if not is_dense:
            elements = [_element(builder, scalar, address) for address in addresses]
            return [join(builder, part) for part in zip(*elements, strict=True)]
        reals = Pointer(scalar.real, GLOBAL)
        halves = [emit_load(builder, reals, at, count) for at in addresses[:: count // scalar.parts]]
        if not scalar.is_complex:
            return halves
        return [shuffle(builder, halves[0], halves[1], range(part, 2 * count, 2)) for part in range(2)]

    def store(self, point: Point, value: Parts) -> None:
        builder, count, scalar = self._scope.builder, self._scope.lanes, self._accesses[0].scalar
        addresses, is_dense = self._lane_addresses(0, point)
        if not is_dense:
            for lane, address in enumerate(addresses):
                element = join(builder, [pick(builder, part, [lane]) for part in value])
                emit_store(builder, Pointer(scalar, GLOBAL, aligned=True), address, 1, element)
            return
        if scalar.is_complex:
            order = [lane + part * count for lane in range(count) for part in range(2)]
            value = [shuffle(builder, value[0], value[1], order[first : first + count]) for first in (0, count)]
        for half, address in zip(value, addresses[:: count // scalar.parts], strict=True):
            emit_store(builder, Pointer(scalar.real, GLOBAL), address, count, half)


def emit_in_global_memory(scope: Scope, statement: Statement) -> None:
    """`scope.first` counts the runs of `lanes` elements, of all members. The last run of a line overlaps another."""
    builder, rest = scope.builder, scope.first
    point: list[Index] = []
    for extent in reversed(statement.shape):
        step = 1 if point else scope.lanes
        runs = I64(-(-extent // step))
        position = builder.mul(builder.urem(rest, runs), I64(step))
        point.insert(0, Index(emit_min(builder, position, I64(extent - step)) if extent % step else position))
        rest = builder.udiv(rest, runs)
    with builder.if_then(builder.icmp_signed("<", scope.first, scope.param("call.members"))):
        Terms(scope, statement, _GlobalMemory(scope, statement, rest), lambda work: None).assign([tuple(point)], [None])
