"""A part of a graph that is computed in one go: the work that all members share, or that of each member."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...core.dtypes import Shape
from ...core.launch import View
from .graph import Node


class Stack(NamedTuple):
    """An array in global memory, with its batch axes first. One that all members share has none."""

    view: View
    rank: int  # of a member

    @property
    def member(self) -> View:
        layout, first = self.view.layout, len(self.view.layout.shape) - self.rank
        return self.view.restrided(0, layout.shape[first:], layout.strides[first:])

    @property
    def members(self) -> View:
        """The first element of each."""
        layout, first = self.view.layout, len(self.view.layout.shape) - self.rank
        return self.view.restrided(0, layout.shape[:first], layout.strides[:first])

    @property
    def is_shared(self) -> bool:
        return len(self.view.layout.shape) == self.rank


class Phase(NamedTuple):
    nodes: Sequence[Node]
    batch: Shape
    given: Mapping[int, Stack]  # by node
    roots: Sequence[tuple[int, Stack]]  # nodes, and where they go
    codes: View | None  # that of the root which raises the status word, if any of its numbers is not zero
    title: str  # for a plan's lines
