"""Decides which values of a graph go to memory. The others become terms of the assignments that use them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from batchgemm_kernels.abi.fused_program import REDUCTIONS, Term
from batchgemm_kernels.abi.scalars import SCALAR_TYPES

from ...core.dtypes import DType, Shape
from ...core.launch import View
from ...core.layout import row_major_strides
from .graph import IndexMap, Node, RoutineCall, composed, identity, mapped, needed

_MAX_TERMS = 24  # of an assignment, so that one kernel can take all its operands
_LONGEST_PLAIN_SUM = 64  # in global memory. A longer one is a product with ones, which is split and compensated.
_LEAVES = ("literal", "number", "index")
_FREE = ("view", "conj", "neg", "real", "imag", "convert")
_STRUCTURAL = ("reshape", "assembly", "routine", "result")


class Assignment(NamedTuple):
    """The `detail` of a "read" is the index of its view, which has the target's axes and then those of a reduction."""

    target: View
    terms: tuple[Term, ...]
    reads: tuple[View, ...]


class Contraction(NamedTuple):
    """The sum of `a * b` over the axes that they have after the target's. Without `b`, it is the sum of `a`."""

    target: View
    a: View
    b: View | None


class Invocation(NamedTuple):
    call: RoutineCall
    batch: Shape  # within a member
    inputs: tuple[View, ...]
    results: Mapping[str, View]


Item = Assignment | Contraction | Invocation
Allocate = Callable[[int, Shape, DType, bool], View]  # for a node, or -1. The flag says whether it must be dense.


class _Use(NamedTuple):
    assignment: tuple[int, int]  # its node, and which part of that
    indices: IndexMap
    domain: Shape  # the extents that it is evaluated over
    reduction: int = -1  # the node of the one that it is in

    @property
    def is_repeated(self) -> bool:
        own = {index.axis for index in self.indices if index.step}
        return any(extent > 1 and axis not in own for axis, extent in enumerate(self.domain))


def free_nodes(nodes: Sequence[Node]) -> set[int]:
    """Those that cost so little that they are computed wherever they are used."""
    reads_nothing: set[int] = set()
    free: set[int] = set()
    for index, node in enumerate(nodes):
        reading = [operand for operand in node.operands if operand not in reads_nothing]
        is_elementwise = node.name not in (*_STRUCTURAL, *REDUCTIONS, "product", "argument", "constant")
        is_cheap = node.name in (*_FREE, "select") or node.dtype.kind in "bi"
        if node.name in _LEAVES or (is_elementwise and is_cheap and not reading):
            reads_nothing.add(index)
        elif node.name in _FREE or (node.name == "select" and len(reading) == 1 and node.operands[0] in reads_nothing):
            free.add(index)
    return free | reads_nothing


class Schedule:
    """The items that compute the roots. `given` has the nodes that are in memory already."""

    def __init__(
        self,
        nodes: Sequence[Node],
        roots: Sequence[int],
        given: Mapping[int, View],
        allocate: Allocate,
        is_on_chip: bool,
    ) -> None:
        self._nodes = nodes
        self._views = dict(given)
        self._allocate = allocate
        self._is_on_chip = is_on_chip
        self._free = free_nodes(nodes)
        self.items: list[Item] = []
        order = [index for index in needed(nodes, roots, given) if index not in given]
        self._consumers = Counter([*roots, *(operand for index in order for operand in nodes[index].operands)])
        self._stored = {self._base(root) for root in roots}
        self._uses: dict[int, set[_Use]] = defaultdict(set)
        self._terms: Counter[tuple[int, int]] = Counter()
        for index in reversed(order):
            self._place(index)
        self._results: dict[int, dict[str, View]] = {}
        for index in order:
            if index in self._stored:
                self._store(index)

    def view_of(self, index: int) -> View:
        """That of a stored node, or of a view of one."""
        if index in self._views:
            return self._views[index]
        node = self._nodes[index]
        view = self.view_of(node.operands[0])
        if node.name == "view":
            return mapped(view, node.detail, node.shape)
        is_conjugate = view.layout.conjugate != (node.name == "conj")  # A product also converts its operands itself.
        return view._replace(layout=view.layout._replace(conjugate=is_conjugate))

    def _base(self, index: int, is_factor: bool = False) -> int:
        """The node whose memory serves for this one."""
        while index not in self._views:
            node = self._nodes[index]
            is_widening = node.name == "convert" and np.can_cast(self._nodes[node.operands[0]].dtype, node.dtype)
            if node.name != "view" and not (is_factor and (node.name == "conj" or is_widening)):
                break
            index = node.operands[0]
        return index

    def _summed(self, node: Node) -> Shape:
        return self._nodes[node.operands[0]].shape[len(node.shape) :]

    def _is_contraction(self, node: Node) -> bool:
        is_long_sum = node.name == "sum" and math.prod(self._summed(node)) > _LONGEST_PLAIN_SUM
        return not self._is_on_chip and (node.name == "product" or is_long_sum)

    def _parts(self, node: Node) -> list[tuple[int, IndexMap]]:
        """Those of an assembly. It takes over the parts of an earlier one that nothing else needs."""
        later: list[tuple[int, IndexMap]] = []
        while True:
            (first, indices), *rest = zip(node.operands, node.detail, strict=True)
            inner = self._nodes[first]
            is_whole = inner.name == "assembly" and inner.shape == node.shape and indices == identity(node.shape)
            if not is_whole or self._consumers[first] > 1 or first in self._views:
                return [(first, indices), *rest, *later]
            node, later = inner, rest + later

    def _place(self, index: int) -> None:
        node, uses = self._nodes[index], self._uses[index]
        if not uses and index not in self._stored:
            return
        if node.name in _STRUCTURAL or self._is_contraction(node) or not self._is_inlined(index, uses):
            self._stored.add(index)
        if node.name in ("routine", "result") or self._is_contraction(node):
            self._stored.update(self._base(operand, self._is_contraction(node)) for operand in node.operands)
        elif node.name in _STRUCTURAL:
            parts = [part for part, _ in self._parts(node)] if node.name == "assembly" else node.operands
            for position, part in enumerate(parts):
                shape = self._nodes[part].shape
                self._uses[part].add(_Use((index, position), identity(shape), shape))
        else:
            own = [_Use((index, 0), identity(node.shape), node.shape)]
            for use in own if index in self._stored else uses:
                self._terms[use.assignment] += max(len(node.operands) - 1, node.name != "view")
                for operand in node.operands:
                    self._uses[operand].add(self._use_of_operands(index, use))

    def _is_inlined(self, index: int, uses: set[_Use]) -> bool:
        node = self._nodes[index]
        if index in self._stored:
            return False
        if node.name in (*_LEAVES, "view"):
            return True
        if any(self._terms[use.assignment] >= _MAX_TERMS for use in uses):
            return False
        if index in self._free or (self._is_outer(node) and not any(use.is_repeated for use in uses)):
            return True
        use, *others = uses
        is_nested = node.name in (*REDUCTIONS, "product") and use.reduction >= 0
        return not (others or use.is_repeated or is_nested)

    def _is_outer(self, node: Node) -> bool:
        """Whether it is one instruction on broadcasts, as a table of distances is. That costs less than its room."""
        operands = [self._nodes[operand] for operand in node.operands]
        return node.name in ("add", "sub", "mul") and all(
            each.name == "view" and math.prod(self._nodes[each.operands[0]].shape) < math.prod(node.shape)
            for each in operands
        )

    def _use_of_operands(self, index: int, use: _Use) -> _Use:
        node = self._nodes[index]
        if node.name == "view":
            return use._replace(indices=composed(node.detail, use.indices))
        if node.name in (*REDUCTIONS, "product"):
            domain = use.domain + self._summed(node)
            return _Use(use.assignment, use.indices + identity(domain)[len(use.domain) :], domain, index)
        return use

    def _store(self, index: int) -> None:
        node = self._nodes[index]
        if node.name == "routine":
            call: RoutineCall = node.detail
            results = {name: self._allocate(-1, node.shape + core, dtype, False) for name, core, dtype in call.results}
            self.items.append(Invocation(call, node.shape, tuple(map(self.view_of, node.operands)), results))
            self._results[index] = results
            return
        if node.name == "result":
            self._views[index] = self._results[node.operands[0]][node.detail]
            return
        target = self._allocate(index, node.shape, node.dtype, node.name == "reshape")
        if self._is_contraction(node):
            a, *b = map(self.view_of, node.operands)
            self.items.append(Contraction(target, a, b[0] if b else None))
        elif node.name == "assembly":
            for part, indices in self._parts(node):
                self._assign(mapped(target, indices, self._nodes[part].shape), part)
        elif node.name == "reshape":
            shape = self._nodes[node.operands[0]].shape
            self._assign(target.restrided(0, shape, row_major_strides(shape, node.dtype.itemsize)), node.operands[0])
        else:
            self._assign(target, index)
        self._views[index] = target

    def _assign(self, target: View, root: int) -> None:
        shape = target.layout.shape
        if 0 in shape:
            return
        terms: list[Term] = []
        reads: list[View] = []
        known: dict[tuple[int, _Use], int] = {}

        def add(term: Term) -> int:
            terms.append(term)
            return len(terms) - 1

        def term_of(index: int, use: _Use) -> int:
            if (index, use) not in known:
                known[index, use] = new_term(index, use)
            return known[index, use]

        def new_term(index: int, use: _Use) -> int:
            node = self._nodes[index]
            scalar = SCALAR_TYPES[node.dtype.name]
            if index in self._views:
                reads.append(mapped(self._views[index], use.indices, use.domain))
                return add(Term("read", scalar, (), len(reads) - 1))
            if node.name == "index":
                ((start, step, along),) = use.indices
                return add(
                    Term("index", scalar, (), (start, *(step * (axis == along) for axis in range(len(use.domain)))))
                )
            operands = tuple(term_of(operand, self._use_of_operands(index, use)) for operand in node.operands)
            if node.name == "view":
                return operands[0]
            if node.name == "product":
                multiply, total = ("and", "max") if scalar.kind == "b" else ("mul", "sum")
                return add(Term(total, scalar, (add(Term(multiply, scalar, operands)),), self._summed(node)))
            if node.name in REDUCTIONS:
                return add(Term(node.name, scalar, operands, self._summed(node)))
            return add(Term(node.name, scalar, operands, node.detail[0] if node.name == "literal" else node.detail))

        term_of(root, _Use((root, 0), identity(shape), shape))
        self.items.append(Assignment(target, tuple(terms), tuple(reads)))


def copying(target: View, source: View) -> Assignment:
    return Assignment(target, (Term("read", SCALAR_TYPES[source.layout.dtype.name], (), 0),), (source,))
