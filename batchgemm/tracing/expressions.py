"""Traces a Python function of one number into an `Expression`, for the epilogue of a product.

A branch is followed both ways, and becomes a selection. An expression has no types: it runs in that of the sums.
"""

from __future__ import annotations

import math
import types
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from batchgemm_kernels.abi.gemm_features import Expression

from ..planning.fused.graph import needed
from .arrays import RULES, Traced, argument, lift, marked, primitive
from .stand_ins import with_stand_ins
from .trace import Trace

MAX_DECISIONS, MAX_STEPS = 256, 2000
_OFFERED = "It may use arithmetic, comparisons, if, abs, min, max, np.where, and the real functions of math and NumPy."
_MARK = "as "  # starts the name of a step that stands for a mark. Kernels get none of those.
_ON_COMPLEX = ("x", "constant", "add", "sub", "mul", "neg")
_ON_INTEGERS = (
    *_ON_COMPLEX,
    "lt",
    "le",
    "eq",
    "and",
    "or",
    "xor",
    "not",
    "select",
    "abs",
    "floor",
    "maximum",
    "minimum",
)
_NUMPY_NAMES = {
    "pow": "power",
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}


def _of_math(name: str) -> Any:
    """A function of `math` that also takes a stand-in."""
    own, known_as = getattr(math, name), _NUMPY_NAMES.get(name, name)
    if known_as not in RULES or name == "remainder":  # That of `math` rounds to the nearest.
        return own

    def function(*values: Any) -> Any:
        if not any(isinstance(value, Traced) for value in values):
            return own(*values)
        if name == "log" and len(values) == 2:
            return function(values[0]) / function(values[1])
        return getattr(np, known_as)(*values) if hasattr(np, known_as) else RULES[known_as](*values)

    return function


def _replace_math(value: Any) -> Any:
    if value is math:
        return types.SimpleNamespace(**{name: _of_math(name) for name in vars(math)})
    return (
        _of_math(value.__name__)
        if isinstance(value, types.BuiltinFunctionType) and value.__module__ == "math"
        else value
    )


class _BranchingTrace(Trace):
    def __init__(self) -> None:
        super().__init__(lift)
        self.truths_are_numbers = True
        self.takes_arrays = False
        self._argument = argument(self, 0, (), np.dtype(float), rank=0).node
        self._path: dict[int, bool] = {}
        self._open: list[int] = []
        self._decisions = 0

    def decide(self, condition: int) -> bool:
        if condition not in self._path:
            self._decisions += 1
            if self._decisions > MAX_DECISIONS:
                raise TypeError(f"it has over {MAX_DECISIONS} branches, or a loop that depends on its argument")
            self._path[condition] = True
            self._open.append(condition)
        return self._path[condition]

    def explore(self, function: Callable[[Traced], object], path: dict[int, bool]) -> Any:
        """The function's value where the conditions of `path` hold. A run takes every further one as true."""
        self._path, self._open = dict(path), []
        result, conditions = function(Traced(self, self._argument)), self._open
        if not isinstance(result, Traced | int | float | complex | np.number | np.bool_) or np.ndim(result):
            raise TypeError(f"it returns {result!r}, which is not a number")
        result = lift(self, result)
        result = result.astype(float) if result.dtype.kind == "b" else result
        for depth in reversed(range(len(conditions))):
            other = self.explore(function, path | dict.fromkeys(conditions[:depth], True) | {conditions[depth]: False})
            result = np.where(Traced(self, conditions[depth]), result, other)
        return result


def _expression(trace: Trace, root: int) -> Expression:
    steps: list[tuple[Any, ...]] = [("x",)]
    places: dict[int, int] = {}

    def add(*step: Any) -> int:
        steps.append(step)
        return len(steps) - 1

    def constant(value: complex) -> int:
        return add("constant", value + 0, repr(value + 0))  # Its text tells 1 from 1.0.

    for index in needed(trace.nodes, [root]):
        node = trace.nodes[index]
        operands = [places[operand] for operand in node.operands]
        kinds = "".join(trace.nodes[operand].dtype.kind for operand in node.operands)
        truncates = node.dtype.kind in "iu" and (
            node.name in ("div", "fmod", "and", "or", "xor", "not") or kinds == "f"
        )
        if node.shape or truncates or ("c" in kinds and node.name not in (*_ON_COMPLEX, "select", "convert")):
            raise TypeError("it computes with arrays, with integers' own operations, or with complex parts")
        if node.name == "argument":
            places[index] = 0
        elif node.name == "literal":
            places[index] = constant(node.detail[0])
            if node.dtype.kind == "b":
                places[index] = add("lt", constant(0), places[index])
        elif node.name == "mark":
            places[index] = add(_MARK + node.detail, *operands)
        elif node.name != "convert":
            places[index] = add(node.name, *operands)
        elif node.dtype.kind == "b":
            places[index] = add("not", add("eq", operands[0], constant(0)))
        else:
            places[index] = add("select", operands[0], constant(1), constant(0)) if kinds == "b" else operands[0]
    if len(steps) > MAX_STEPS:
        raise TypeError(f"it has over {MAX_STEPS} steps")
    return tuple(steps[: places[root] + 1])


def traced(function: Callable[[Any], Any]) -> Expression:
    trace = _BranchingTrace()
    try:
        return _expression(trace, trace.explore(with_stand_ins(function, _replace_math), {}).node)
    except (TypeError, AttributeError) as error:
        reason = str(error).partition(". ")[0].replace("Traced", "its argument")
        raise TypeError(f"Epilogue: activation cannot be compiled: {reason}. {_OFFERED}") from None


def applied(expression: Expression, x: Traced) -> Traced:
    """The expression on each element of an array of a fused function."""
    values: list[Traced] = []
    steps: Any = expression
    for name, *operands in steps:
        if name in ("x", "constant"):
            values.append(lift(x.record, operands[0], x.dtype) if operands else x)
        elif name.startswith(_MARK):
            values.append(marked(name.removeprefix(_MARK), *(values[index] for index in operands)))
        else:
            dtype = np.dtype(bool) if name in ("lt", "le", "eq") else None
            values.append(primitive(name, *(values[index] for index in operands), dtype=dtype))
    return np.broadcast_arrays(values[-1], x)[0] if values else x  # type: ignore[return-value]


@lru_cache(256)
def unmarked(expression: Expression) -> Expression:
    """As kernels take it."""
    steps: list[tuple[Any, ...]] = []
    places: list[int] = []
    given: Any = expression
    for name, *operands in given:
        if name.startswith(_MARK):
            places.append(places[operands[0]])
        else:
            places.append(len(steps))
            steps.append((name, *operands) if name == "constant" else (name, *(places[index] for index in operands)))
    return tuple(steps[: places[-1] + 1]) if steps else ()


def after_adding(number: complex, expression: Expression) -> Expression:
    """The expression, on its argument plus a number."""
    steps: list[tuple[Any, ...]] = [("x",), ("constant", number + 0, repr(number)), ("add", 0, 1)]
    later: Any = expression[1:]
    for name, *operands in later:  # The sum is now the argument, so each step's index grows by two.
        steps.append((name, *operands) if name == "constant" else (name, *(index + 2 for index in operands)))
    return tuple(steps)


def number_kind(expression: Expression) -> type:
    """int, float or complex: like a Python number, an expression can raise the result's kind."""
    constants = {type(step[1]) for step in expression if step[0] == "constant"}
    is_real = float in constants or any(step[0] not in _ON_INTEGERS for step in expression)
    return complex if complex in constants else float if is_real else int


def takes_complex(expression: Expression) -> bool:
    return all(step[0] in _ON_COMPLEX for step in expression)
