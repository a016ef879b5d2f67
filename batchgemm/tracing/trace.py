"""One run of a function on stand-ins: the nodes that it has made, and all else that it has met."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from batchgemm_kernels.abi.scalars import SCALAR_TYPES

from ..core.dtypes import Array, DType, HostArray, Shape
from ..core.scalars import RuntimeScalar, ScalarKind
from ..planning.fused.graph import IndexMap, Node, composed, identity
from .numbers import NumberProgram, TracedNumber

MAX_NODES = 50_000
FLOAT32 = np.dtype("float32")
_ANY_NUMBER = ScalarKind(complex, is_zero=False, is_one=False, is_real=False)


class UntraceableError(TypeError):
    """Its message continues a sentence about the function, and ends with the way round."""


def is_half(dtype: DType) -> bool:
    return dtype.name in ("float16", "bfloat16")


def widened(dtype: DType) -> DType:
    """The type that its arithmetic is done in."""
    return FLOAT32 if is_half(dtype) else dtype


class Trace:
    def __init__(
        self, lift: Callable[[Trace, Array], Any], arrays: Sequence[Array] = (), numbers: Sequence[object] = ()
    ) -> None:
        self.nodes: list[Node] = []
        self.arrays = list(arrays)  # the arguments, and then those with batch axes that the function found elsewhere
        self.batches: dict[int, Shape] = {}  # of the arrays, in the call that is traced
        self.numbers = NumberProgram(self.arrays, numbers, lambda array: lift(self, array))
        self.truths_are_numbers = False  # as Python's are, and NumPy's are not
        self.has_float64 = True
        self.takes_arrays = True  # or else the values of those that it finds are compiled in
        self.is_over = False
        self._known: dict[Node, int] = {}

    def decide(self, condition: int) -> bool:
        raise UntraceableError(
            "it branches on the values of an array, which may differ between members. Use np.where(condition, x, y)"
        )

    def add(self, name: str, operands: Sequence[int], shape: Shape, dtype: DType, detail: Hashable = None) -> int:
        if self.is_over:
            raise UntraceableError("it uses a stand-in that was kept from an earlier trace. Return that value instead")
        if len(self.nodes) >= MAX_NODES:
            raise UntraceableError(f"it has over {MAX_NODES} operations. Fuse the body of its loop instead")
        if dtype.name not in SCALAR_TYPES:
            raise UntraceableError(f"it has values of type {dtype}. Use one of {', '.join(SCALAR_TYPES)}")
        node = Node(name, tuple(operands), shape, dtype, detail)
        if node not in self._known:
            self._known[node] = len(self.nodes)
            self.nodes.append(node)
        return self._known[node]

    def extend(self, nodes: Sequence[Node]) -> None:
        """Take over the nodes of a graph, at their own places."""
        self._known.update({node: index for index, node in enumerate(nodes, len(self.nodes))})
        self.nodes += nodes

    def view(self, source: int, shape: Shape, indices: IndexMap) -> int:
        node = self.nodes[source]
        indices = composed(indices, identity(shape))
        if node.name == "view":
            return self.view(node.operands[0], shape, composed(node.detail, indices))
        if (shape, indices) == (node.shape, identity(shape)):
            return source
        return self.add("view", [source], shape, node.dtype, indices)

    def broadcast(self, source: int, shape: Shape) -> int:
        own = self.nodes[source].shape
        last = identity(shape)[len(shape) - len(own) :]
        return self.view(
            source,
            shape,
            tuple(at if extent != 1 else at._replace(step=0) for at, extent in zip(last, own, strict=True)),
        )

    def converted(self, source: int, dtype: DType) -> int:
        node = self.nodes[source]
        if node.dtype == dtype:
            return source
        is_broadcast = node.name == "view" and np.prod(node.shape) > np.prod(self.nodes[node.operands[0]].shape)
        if is_broadcast:  # Its numbers are converted once.
            return self.view(self.converted(node.operands[0], dtype), node.shape, node.detail)
        if is_half(node.dtype) and dtype != FLOAT32:
            source = self.converted(source, FLOAT32)
        return self.add("convert", [source], node.shape, dtype)

    def literal(self, value: complex, dtype: DType) -> int:
        if is_half(dtype):
            return self.converted(self.literal(_rounded(value, dtype), FLOAT32), dtype)
        if dtype.kind in "iu":
            value = _rounded(value, dtype)
        return self.add("literal", [], (), dtype, (value, repr(value)))

    def zeros(self, shape: Shape, dtype: DType) -> int:
        return self.broadcast(self.literal(0, dtype), shape)

    def number(self, number: TracedNumber, dtype: DType) -> int:
        if dtype.kind in "fc" and not is_half(dtype):
            sent = dtype
        else:
            number = number.applied(_rounded, number, dtype)
            sent = FLOAT32 if is_half(dtype) else np.dtype("int32") if dtype.kind == "b" else dtype
        scalar = RuntimeScalar("a number among the arguments", self.numbers.send(number), _ANY_NUMBER)
        return self.converted(self.add("number", [], (), sent, scalar), dtype)

    def constant(self, values: HostArray) -> int:
        if not values.size:
            return self.zeros(values.shape, values.dtype)
        if not values.ndim and values.dtype.name in SCALAR_TYPES:
            return self.literal(values.item(), values.dtype)
        # A broadcast keeps its size.
        distinct = values[tuple(slice(None if stride else 1) for stride in values.strides)]
        return self.broadcast(self.add("constant", [], distinct.shape, values.dtype, distinct.tobytes()), values.shape)


def _rounded(value: complex, dtype: DType) -> Any:
    """As NumPy does it, which refuses an integer that is out of range."""
    with np.errstate(over="ignore"):
        return np.array(value, dtype).item()
