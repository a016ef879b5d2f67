"""The Python numbers that a traced function gets. The host repeats their arithmetic at each call.

Where the function needs a number's value, such as for a loop's length, the trace is pinned to that value.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import Array, DType, HostArray
from ..core.scalars import Scalars

NUMBERS = int | float | complex | np.number


class _Step(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[int, ...]
    type: type
    pinned: str | None = None  # the text of the value that it must have


class NumberProgram:
    """Its first value is the list of a call's arrays, and the call's numbers follow."""

    def __init__(self, arrays: Sequence[Array], numbers: Sequence[object], lift: Callable[[Array], Any]) -> None:
        """`lift` makes a traced array of a constant one."""
        self.lift = lift
        self.batch_extents: dict[int, tuple[Any, int]] = {}  # by slot: the traced array, and its axis
        self._values: list[Any] = [arrays, *numbers]
        self._first = len(self._values)
        self._steps: dict[int, _Step] = {}
        self._sent: list[int] = []
        self.arguments = [TracedNumber(self, slot) for slot in range(1, self._first)]

    @property
    def is_empty(self) -> bool:
        return not (self._steps or self._sent)

    def value(self, slot: int) -> Any:
        return self._values[slot]

    def add(self, function: Callable[..., Any], *operands: object) -> int:
        """It returns the new value's slot. Operands that are not traced stay as they are."""
        slots = tuple(operand.slot for operand in operands if isinstance(operand, TracedNumber))
        fixed = [
            (position, operand) for position, operand in enumerate(operands) if not isinstance(operand, TracedNumber)
        ]

        def with_fixed(*values: Any) -> Any:
            given = list(values)
            for position, operand in fixed:
                given.insert(position, operand)
            return function(*given)

        step = with_fixed if fixed else function
        self._values.append(value := step(*map(self.value, slots)))
        self._steps[len(self._values) - 1] = _Step(step, slots, type(value))
        return len(self._values) - 1

    def of_arrays(self, function: Callable[[Sequence[Array]], int]) -> TracedNumber:
        return TracedNumber(self, self.add(function, TracedNumber(self, 0)))

    def pin(self, function: Callable[..., Any], *operands: object) -> Any:
        """The function's value, which every later call must have too."""
        slot = self.add(function, *operands)
        self._steps[slot] = self._steps[slot]._replace(pinned=repr(self._values[slot]))
        return self._values[slot]

    def send(self, number: TracedNumber) -> int:
        """Its position among the scalars of a call."""
        if number.slot not in self._sent:
            self._sent.append(number.slot)
        return self._sent.index(number.slot)

    def close(self) -> None:
        """Drop the examples, and the steps that nothing needs."""
        live = set(self._sent)
        for slot, step in reversed(self._steps.items()):
            if slot in live or step.pinned is not None:
                live.update((slot, *step.operands))
        self._steps = {slot: step for slot, step in self._steps.items() if slot in live}
        self._values = [None] * len(self._values)
        del self.lift, self.batch_extents

    def evaluate(self, arrays: Sequence[Array], numbers: Sequence[object]) -> Scalars | None:
        """The scalars of a call, or None if the trace does not hold for it."""
        values: list[Any] = [arrays, *numbers, *self._values[self._first :]]
        for slot, (function, operands, kind, pinned) in self._steps.items():
            value = values[slot] = function(*[values[operand] for operand in operands])
            if type(value) is not kind or (pinned is not None and repr(value) != pinned):
                return None
        scalars = tuple([values[slot] for slot in self._sent])
        # Scalars that compare equal share their bits, so the sign of a zero must show.
        return (*scalars, repr(scalars)) if 0 in scalars else scalars


def _same(value: Any) -> Any:
    return value


def _operator(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: TracedNumber, *others: object) -> Any:
        if all(isinstance(other, NUMBERS | np.bool_ | TracedNumber) for other in others):
            return self.applied(function, *((*others, self) if is_reflected else (self, *others)))
        if isinstance(others[0], list | tuple):  # as in `[0] * n`
            return function(*((others[0], pinned(self)) if is_reflected else (pinned(self), others[0])))
        return NotImplemented

    return method


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: self.program.pin(function, self, *others)


class TracedNumber:
    """It is no subclass of `float`, whose value C code would read without our knowing."""

    def __init__(self, program: NumberProgram, slot: int) -> None:
        self.program = program
        self.slot = slot

    @property
    def example(self) -> Any:
        return self.program.value(self.slot)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So `isinstance(dt, float)` holds. A trace is for one type."""
        return type(self.example)

    def applied(self, function: Callable[..., Any], *operands: object) -> TracedNumber:
        return TracedNumber(self.program, self.program.add(function, *operands))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("real", "imag"):
            return self.applied(operator.attrgetter(name), self)
        if name == "conjugate":
            return lambda: self.applied(operator.methodcaller(name), self)
        getattr(self.example, name)  # which may raise
        return getattr(pinned(self), name)

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> HostArray:
        return np.array(pinned(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        if any(hasattr(operand, "traces_arrays") for operand in (*operands, *keywords.get("out", ()))):
            return NotImplemented
        if method == "__call__" and not keywords and ufunc.nout == 1:
            if all(isinstance(operand, NUMBERS | np.bool_ | TracedNumber) for operand in operands):
                return self.applied(ufunc, *operands)
            # A larger array may have batch axes, which only NumPy's own result could keep.
            if all(isinstance(operand, TracedNumber) or np.ndim(operand) <= 2 for operand in operands):
                return ufunc(
                    *(self.program.lift(x) if isinstance(x, np.ndarray | list | tuple) else x for x in operands)
                )
        return getattr(ufunc, method)(*map(pinned, operands), **keywords)


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift":
    setattr(TracedNumber, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(TracedNumber, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), is_reflected=True))
for _name in "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert":
    setattr(TracedNumber, f"__{_name}__", _operator(getattr(operator, _name)))
_NEED_THE_VALUE: tuple[Any, ...] = (bool, int, float, complex, operator.index, hash, format, str, repr, round, divmod)
for _function in *_NEED_THE_VALUE, math.floor, math.ceil, math.trunc:
    setattr(TracedNumber, f"__{_function.__name__}__", _pinning(_function))


def pinned(value: Any) -> Any:
    """With the values of the traced numbers in it."""
    if type(value) is TracedNumber:
        return value.program.pin(_same, value)
    return type(value)(map(pinned, value)) if type(value) in (tuple, list) else value
