"""What a traced function does to one member, as plain data."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from ...core.arguments import Arguments
from ...core.device import Device
from ...core.dtypes import DType, Shape
from ...core.launch import View
from ...core.layout import TensorLayout
from ...core.signature import Routine, Signature


class AxisIndex(NamedTuple):
    """The index along an axis: `start`, plus `step` times the index along another array's `axis`."""

    start: int = 0
    step: int = 0
    axis: int = 0


IndexMap = tuple[AxisIndex, ...]


class Node(NamedTuple):
    """A value of one member. The operands of an element-wise operation have its shape.

    | name | `detail` |
    |---|---|
    | "argument", "number" | its position among the arrays, or among the numbers that a call brings |
    | "constant", "literal" | its row-major bytes; its one value and that value's text |
    | "index" | none: it counts along its one axis |
    | "view" | the `IndexMap` from its own indices to those of its operand |
    | "reshape" | none |
    | "assembly" | for each operand, the `IndexMap` from its indices to the node's. Later ones overwrite earlier ones |
    | "product", and the reductions | how many of the operands' last axes it is over |
    | "routine", "result" | a `RoutineCall`; the name of one of its results |
    | "mark" | for derivatives: the name of the function that its first operand is of the others |
    """

    name: str
    operands: tuple[int, ...]
    shape: Shape
    dtype: DType
    detail: Any = None


class RoutineCall(NamedTuple):
    """A BLAS or `linalg` routine. Its node's shape is the batch within a member, and its operands start with that."""

    routine: Routine
    options: tuple[Hashable, ...]
    layouts: tuple[tuple[str, TensorLayout], ...]  # from which its signature follows
    results: tuple[tuple[str, Shape, DType], ...]  # with `info` and `rcond`, if its kernels write them

    def signature(self, device: Device | None) -> Signature:
        return self.routine.signature(Arguments(self.routine.name, dict(self.layouts), (), device), *self.options)


class Graph:
    """Nodes that come after their operands. Equal graphs share their plans, in any process."""

    def __init__(self, nodes: Sequence[Node], batched: Iterable[int]) -> None:
        """`batched` are the positions of the arguments that have batch axes."""
        self.nodes = tuple(nodes)
        self.batched = arguments = frozenset(batched)
        self.is_batched: list[bool] = []
        for node in nodes:
            is_argument = node.name == "argument" and node.detail in arguments
            self.is_batched.append(is_argument or any(self.is_batched[operand] for operand in node.operands))
        self._digest = hashlib.sha256(pickle.dumps(self.is_batched) + repr(self.nodes).encode()).digest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._digest == other._digest


def without_marks(nodes: Sequence[Node]) -> tuple[list[Node], list[int]]:
    """Nodes of which none reads a mark, and for each the one that has its value."""
    plain: list[Node] = []
    values: list[int] = []
    for index, node in enumerate(nodes):
        plain.append(node._replace(operands=tuple(values[operand] for operand in node.operands)))
        values.append(values[node.operands[0]] if node.name == "mark" else index)
    return plain, values


def arguments_of(nodes: Sequence[Node]) -> list[frozenset[int]]:
    """For each node, the positions of the arguments that it depends on."""
    found: list[frozenset[int]] = []
    for node in nodes:
        own = frozenset([node.detail] if node.name == "argument" else ())
        found.append(own.union(*(found[operand] for operand in node.operands)))
    return found


def identity(shape: Shape) -> IndexMap:
    return tuple(AxisIndex(0, 1, axis) if extent > 1 else AxisIndex() for axis, extent in enumerate(shape))


def composed(inner: IndexMap, outer: IndexMap) -> IndexMap:
    """`inner` gives indices in terms of those that `outer` gives."""
    return tuple(
        AxisIndex(start + step * outer[axis].start, step * outer[axis].step, outer[axis].axis)
        if step
        else AxisIndex(start)
        for start, step, axis in inner
    )


def mapped(view: View, indices: IndexMap, shape: Shape) -> View:
    """The view of this shape whose elements are those of `view` at the `indices`."""
    strides, offset = [0] * len(shape), 0
    for (start, step, axis), stride in zip(indices, view.layout.strides, strict=True):
        offset += start * stride
        if step and shape[axis] > 1:
            strides[axis] += step * stride
    return view.restrided(offset, shape, tuple(strides))


def needed(nodes: Sequence[Node], roots: Iterable[int], known: Iterable[int] = ()) -> list[int]:
    """The nodes that the roots depend on, in order. The operands of `known` ones do not count."""
    found, ends = set(roots), set(known)
    for index in reversed(range(len(nodes))):
        if index in found and index not in ends:
            found.update(nodes[index].operands)
    return sorted(found)
