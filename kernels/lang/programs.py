"""Runs a traced function of one number on each element of a vector."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from .arithmetic import multiply_add
from .emit import Builder, Intrinsic, Value, constant, intrinsic
from .operations import literal, on_reals
from .types import LaneNumber, Vector


def _constant(kind: Vector, number: complex) -> Value:
    return constant(kind.llvm, *(part.constant for part in literal(LaneNumber(kind.scalar), number)))


def _step(builder: Builder, kind: Vector, name: str, operands: Sequence[Value]) -> Value:
    """The parts of a complex element are neighbouring lanes here."""
    if name == "select":
        return builder.select(*operands)
    if name == "mul" and kind.scalar.is_complex:
        return multiply_add(kind, kind, kind)[1](builder, *operands, kind.llvm(None))
    return on_reals(builder, name, kind, *operands)


@cache
def evaluator(program: tuple[tuple[Any, ...], ...]) -> Any:
    """An intrinsic that applies the program to a vector. An empty program changes nothing."""

    @intrinsic
    def evaluated(x: Vector) -> Intrinsic:
        def emit(builder: Builder, argument: Value) -> Value:
            values: list[Value] = []
            for name, *operands in program:
                if name in ("x", "constant"):
                    values.append(_constant(x, operands[0]) if operands else argument)
                else:
                    values.append(_step(builder, x, name, [values[index] for index in operands]))
            return values[-1] if values else argument

        return x, emit

    return evaluated
