"""From an assignment to the statement that a kernel runs, and to the kernel's parameters."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from batchgemm_kernels.abi.fused_program import MAX_WORDS, Access, Statement
from batchgemm_kernels.abi.scalars import SCALAR_TYPES

from ...core.dtypes import Shape
from ...core.launch import Address, Param, ScalarParam, View
from .schedule import Assignment


class ParamWords:
    """The operands and the numbers of one kernel, each of which takes two words."""

    def __init__(self) -> None:
        self.operands: dict[int, View] = {}  # by their first word. Their axes are the batch's.
        self._words: dict[Hashable, int] = {}
        self._others: dict[int, tuple[Param, ...]] = {}

    @property
    def count(self) -> int:
        return 2 * len(self._words)

    @property
    def fit(self) -> bool:
        return self.count <= MAX_WORDS

    def operand(self, members: View) -> int:
        word = self._words.setdefault(members, self.count)
        self.operands[word] = members
        return word

    def other(self, *params: Param) -> int:
        word = self._words.setdefault(params, self.count)
        self._others[word] = params
        return word

    def params(self, operands: dict[int, tuple[Address, int]]) -> list[Param]:
        """Given each operand's address and batch stride."""
        given = self._others | {word: (at, struct.pack("<q", stride)) for word, (at, stride) in operands.items()}
        return [param for word in sorted(given) for param in given[word]]


def fewest_axes(shape: Shape, strides: Sequence[Sequence[int]], merges: bool) -> tuple[Shape, list[tuple[int, ...]]]:
    """The axes that have several indices, from the slowest in the first array to the fastest.

    With `merges`, neighbours become one if they are evenly spaced in all arrays. Further strides stay as they are.
    """
    kept: list[tuple[int, list[int]]] = []
    for axis in sorted((axis for axis, extent in enumerate(shape) if extent > 1), key=lambda at: -abs(strides[0][at])):
        steps = [each[axis] for each in strides]
        if merges and kept and kept[-1][1] == [step * shape[axis] for step in steps]:
            kept[-1] = kept[-1][0] * shape[axis], steps
        else:
            kept.append((shape[axis], steps))
    return tuple(extent for extent, _ in kept), [
        (*(steps[position] for _, steps in kept), *each[len(shape) :]) for position, each in enumerate(strides)
    ]


def statement_of(assignment: Assignment, word_of: Callable[[View], int], words: ParamWords) -> Statement:
    """`word_of` gives a view's `Access.word`. The numbers that the statement needs are added to `words`."""
    views = assignment.target, *assignment.reads
    counters: list[Any] = [term.detail[1:] for term in assignment.terms if term.name == "index"]  # type: ignore[index]
    all_strides = [view.layout.strides for view in views] + counters
    shape, strides = fewest_axes(assignment.target.layout.shape, all_strides, merges=True)
    steps, terms = iter(strides[len(views) :]), []
    for term in assignment.terms:
        detail: Any = term.detail
        if term.name == "read":
            detail += 1
        elif term.name == "index":
            detail = detail[0], *next(steps)
        elif term.name == "number":
            detail = words.other(ScalarParam(detail, term.scalar))
        terms.append(term._replace(detail=detail))
    accesses = [
        Access(word_of(view), SCALAR_TYPES[view.layout.dtype.name], own)
        for view, own in zip(views, strides, strict=False)
    ]
    return Statement(shape, tuple(terms), tuple(accesses))
