"""Emits the terms of a statement for a tile of its indices. What the indices share is computed once."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from ..abi.fused_program import REDUCTIONS, Statement, Term, axes_of_terms, steps_of, work_outside_reductions
from ..abi.scalars import ScalarType
from ..lang.algebra import Parts, add_product
from ..lang.emit import Value, any_lane, constant, join
from ..lang.operations import literal, operate, whole
from ..lang.types import I32, I64, LaneNumber, Vector
from .scope import Scope, counted


class Index(NamedTuple):
    """An index along one axis. Its constant is kept apart, so that it ends in an instruction's offset."""

    varying: Value | None
    constant: int = 0


Point = tuple[Index, ...]
_Known = dict[tuple[Any, ...], Parts]


class Memory(Protocol):
    """Where a statement's accesses lead. A truth is a byte there."""

    lane_axis: int | None  # the axis that the lanes run along, if they do not hold members

    def load(self, access: int, point: Point) -> Parts: ...

    def store(self, point: Point, value: Parts) -> None: ...


def _start_of(reduction: str, scalar: ScalarType) -> complex:
    if reduction in ("sum", "prod"):
        return int(reduction == "prod")
    if scalar.kind == "b":
        return reduction == "min"
    if scalar.is_integral:
        return np.iinfo(scalar.name).max if reduction == "min" else np.iinfo(scalar.name).min
    return math.inf if reduction == "min" else -math.inf


class Terms:
    def __init__(self, scope: Scope, statement: Statement, memory: Memory, on_work: Callable[[int], None]) -> None:
        self._on_work = on_work
        self._scope = scope
        self._builder = scope.builder
        self._statement = statement
        self._memory = memory
        self._axes = [sorted(axes) for axes in axes_of_terms(statement)]

    def assign(self, points: Sequence[Point], conditions: Sequence[Value | None]) -> None:
        """Store the value at each point whose condition holds. All loads come first, as none could pass a store."""
        builder, terms = self._builder, self._statement.terms
        known: _Known = {}
        for index, term in enumerate(terms):
            if term.name in REDUCTIONS:
                self._reduce(index, points, known)
        self._on_work(len(points) * work_outside_reductions(self._statement))
        values = [self._value(len(terms) - 1, point, known) for point in points]
        for point, value, condition in zip(points, values, conditions, strict=True):
            if terms[-1].scalar.kind == "b":
                stored = Vector(terms[-1].scalar, self._scope.lanes).llvm
                value = [builder.select(value[0], constant(stored, 1), constant(stored, 0))]
            value = whole(value, terms[-1].scalar)
            if condition is None:
                self._memory.store(point, value)
            else:
                with builder.if_then(condition):
                    self._memory.store(point, value)
            if self._statement.raises_status:
                self._raise_status(value[0])

    def _raise_status(self, codes: Value) -> None:
        builder, address = self._builder, self._scope.param("call.status")
        has_failed = any_lane(builder, builder.icmp_signed("!=", codes, codes.type(None)))
        with builder.if_then(builder.and_(has_failed, builder.icmp_signed("!=", address, I64(0))), likely=False):
            word = self._scope.pointer(address)
            builder.store(I32(1), builder.bitcast(word, I32.as_pointer(word.type.addrspace)), align=4)

    def _key(self, index: int, point: Point) -> tuple[Any, ...]:
        return index, *((id(point[axis].varying), point[axis].constant) for axis in self._axes[index])

    def _value(self, index: int, point: Point, known: _Known) -> Parts:
        key = self._key(index, point)
        if key not in known:
            term = self._statement.terms[index]
            if term.operands:
                operands = [self._value(operand, point, known) for operand in term.operands]
                source = self._statement.terms[term.operands[-1]].scalar
                kind = LaneNumber(source, self._scope.lanes)
                known[key] = operate(self._builder, term.name, kind, operands, term.scalar)
            else:
                known[key] = self._leaf(term, point)
        return known[key]

    def _leaf(self, term: Term, point: Point) -> Parts:
        builder, lanes = self._builder, self._scope.lanes
        kind = LaneNumber(term.scalar, lanes)
        detail: Any = term.detail
        if term.name == "literal":
            return literal(kind, detail)
        if term.name == "read":
            value = self._memory.load(detail, point)
            return [builder.icmp_unsigned("!=", value[0], value[0].type(None))] if term.scalar.kind == "b" else value
        if term.name == "number":
            width = ir.IntType(8 * term.scalar.real.size)
            bits = (builder.trunc(self._scope.word(detail + part), width) for part in range(term.scalar.parts))
            return [join(builder, [builder.bitcast(part, kind.part.lane)] * lanes) for part in bits]
        total, steps = I32(detail[0]), steps_of(self._statement, term)
        for (varying, offset), step in zip(point, steps, strict=False):
            position = I32(offset) if varying is None else builder.add(builder.trunc(varying, I32), I32(offset))
            total = builder.add(total, builder.mul(position, I32(step)))
        step = 0 if self._memory.lane_axis is None else steps[self._memory.lane_axis]
        return [
            builder.add(join(builder, [total] * lanes), constant(kind.part.llvm, *(step * np.arange(lanes)).tolist()))
        ]

    def _reduce(self, index: int, points: Sequence[Point], known: _Known) -> None:
        builder, term = self._builder, self._statement.terms[index]
        distinct = {self._key(index, point): point for point in points}
        start = literal(LaneNumber(term.scalar, self._scope.lanes), _start_of(term.name, term.scalar))
        totals = {key: [cgutils.alloca_once_value(builder, part) for part in start] for key in distinct}

        def accumulate(steps: list[Point]) -> None:
            self._on_work(len(steps) * len(points) * term.scalar.parts**2)
            in_turn = dict(known)
            values = {key: [builder.load(slot) for slot in slots] for key, slots in totals.items()}
            for step, (key, point) in itertools.product(steps, distinct.items()):
                values[key] = self._joined(term, values[key], point + step, in_turn)
            for key, slots in totals.items():
                for part, slot in zip(values[key], slots, strict=True):
                    builder.store(part, slot)

        extents: Any = term.detail

        def over_axes(axis: int, steps: list[Point]) -> None:
            if axis == len(extents):
                accumulate(steps)
                return
            room = self._statement.unroll // math.prod(extents[axis + 1 :])
            together = max(count for count in range(1, max(room, 1) + 1) if extents[axis] % count == 0)
            with counted(builder, extents[axis] // together) as turn:
                first = turn and builder.mul(turn, I32(together), flags=["nsw"])
                over_axes(axis + 1, [(*step, Index(first, offset)) for step in steps for offset in range(together)])

        over_axes(0, [()])
        known.update({key: [builder.load(slot) for slot in slots] for key, slots in totals.items()})

    def _joined(self, reduction: Term, total: Parts, point: Point, known: _Known) -> Parts:
        builder, kind = self._builder, LaneNumber(reduction.scalar, self._scope.lanes)
        (operand,) = reduction.operands
        term = self._statement.terms[operand]
        if (reduction.name, term.name) == ("sum", "mul") and not kind.scalar.is_integral:
            x, y = (self._value(factor, point, known) for factor in term.operands)
            return add_product(builder, kind, total, x, y)
        name = {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}[reduction.name]
        return operate(builder, name, kind, [total, self._value(operand, point, known)], kind.scalar)
