"""The backward and the forward pass of an operator, as steps that a framework can carry out and differentiate again.

The first slots hold the operator's arguments, then its outputs, and then their cotangents or the arguments' tangents.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import add
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import Array, DType, Shape
from ..fusion.einsum import einsum
from ..planning.fused.graph import arguments_of
from ..tracing.arrays import Traced
from ..tracing.contractions import product
from .algebra import conjugated
from .extraction import Application, Saved, extracted
from .operators import MAX_CACHED, Operator, replayed
from .structure import base_of, is_rearrangement
from .sweep import DerivativeTrace, Sweep, is_inexact

Apply = Callable[[Operator, list[Array]], Sequence[Array]]
_LARGE_PRODUCT = 256  # elements. A smaller one costs less to store for each member than a further call would.


class _Contraction(NamedTuple):
    """A product that is also summed over batch axes, so that no member's own is stored."""

    subscripts: str
    slots: tuple[int, int]
    batch: Shape
    core: Shape


class _Total(NamedTuple):
    """The sum of some arrays, of which each is first summed over the batch axes that `batch` lacks."""

    terms: tuple[tuple[int, Shape], ...]  # the slot and the batch of each
    batch: Shape


Step = Application | _Contraction | _Total


def _summed(array: Array, own: Shape, batch: Shape) -> Array:
    extra = len(own) - len(batch)
    if kept := tuple(axis for axis in range(extra, len(own)) if own[axis] != batch[axis - extra]):
        array = array.sum(axis=kept, keepdims=True)
    return array.sum(axis=tuple(range(extra))) if extra else array


class Pass(NamedTuple):
    steps: tuple[Step, ...]
    results: tuple[int | None, ...]  # the slot of each, or None for zeros
    reads: frozenset[int]  # the slots that it needs

    def run(self, apply: Apply, slots: Sequence[Array]) -> list[Array]:
        arrays = list(slots)
        for step in self.steps:
            if isinstance(step, Application):
                arrays += apply(step.operator, [arrays[slot] for slot in step.slots])
            elif isinstance(step, _Total):
                arrays.append(reduce(add, [_summed(arrays[slot], own, step.batch) for slot, own in step.terms]))
            else:
                total = einsum(step.subscripts, *(arrays[slot] for slot in step.slots))
                extents = iter(total.shape)  # It lacks the axes of one element.
                arrays.append(total.reshape([1 if each == 1 else next(extents) for each in step.batch + step.core]))
        return [None if slot is None else arrays[slot] for slot in self.results]


def _pass(steps: Sequence[Step], results: Sequence[int | None]) -> Pass:
    reads = [[slot for slot, _ in step.terms] if isinstance(step, _Total) else step.slots for step in steps]
    return Pass(tuple(steps), tuple(results), frozenset(slot for slots in reads for slot in slots))


def patterns_of(operator: Operator, shapes: Sequence[Shape]) -> tuple[Shape, ...]:
    """All that a pass depends on of the arguments' shapes: which batch axes broadcast."""
    return tuple(tuple([1 if extent == 1 else 2 for extent in batch]) for batch in operator.batches(shapes))


def _saved_outputs(operator: Operator, types: Sequence[DType]) -> dict[int, Saved]:
    (nodes, roots), first = operator.graph, len(operator.members)
    found = arguments_of(nodes)
    return {
        root: Saved(first + position, types[position])
        for position, (root, output) in enumerate(zip(roots, operator.outputs, strict=False))
        if nodes[root].name != "argument" and found[root] and found[root] == set(output.sources)
    }


def _slot(trace: DerivativeTrace, slot: int, shape: Shape, dtype: DType) -> Any:
    return Traced(trace, trace.add("argument", [], shape, dtype, slot))


def _conjugated_result(x: Any) -> Any:
    """A product stays one. The conjugates of its factors mostly cancel."""
    trace, (base, indices) = x.record, base_of(x)
    node = trace.nodes[base.node]
    if node.name != "product" or x.dtype.kind != "c":
        return conjugated(x)
    first, second = (conjugated(Traced(trace, operand)) for operand in node.operands)
    return product(first, second, node.detail).viewed(x.core, indices)


class _Backward:
    """Work that members share gets the sum of their cotangents, and is then differentiated once."""

    def __init__(
        self, operator: Operator, batches: Sequence[Shape], types: Sequence[DType], active: set[int], transposes: bool
    ) -> None:
        self._operator = operator
        self._trace = replayed(operator.graph[0])
        self._saved = _saved_outputs(operator, types)
        self._active = active
        self._transposes = transposes
        of_outputs = [self._joint([batches[source] for source in output.sources]) for output in operator.outputs]
        self._batches = [*batches, *of_outputs, *of_outputs]  # of each slot
        self._node_batches: list[Shape] = []
        self._steps: list[Step] = []
        self._waiting: dict[Shape, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))  # slots of terms
        self._finished: dict[int, list[int]] = defaultdict(list)  # by argument

    @staticmethod
    def _joint(batches: Sequence[Shape]) -> Shape:
        return np.broadcast_shapes(*batches)

    def _batch_of(self, index: int) -> Shape:
        for node in self._trace.nodes[len(self._node_batches) : index + 1]:
            own = [self._batches[node.detail]] if node.name == "argument" else []
            self._node_batches.append(self._joint(own + [self._node_batches[operand] for operand in node.operands]))
        return self._node_batches[index]

    def _add(self, step: Step, *batches: Shape) -> int:
        """It returns the slot of its first result."""
        self._steps.append(step)
        self._batches += batches
        return len(self._batches) - len(batches)

    def _total(self, slots: Sequence[int], batch: Shape) -> int:
        if len(slots) == 1 and self._batches[slots[0]] == batch:
            return slots[0]
        return self._add(_Total(tuple((slot, self._batches[slot]) for slot in slots), batch), batch)

    def planned(self, cotangent_types: Sequence[DType | None]) -> Pass:
        operator, trace = self._operator, self._trace
        first = len(operator.members) + len(operator.outputs)
        seeds: dict[Shape, list[tuple[int, Any]]] = defaultdict(list)
        for slot, (root, dtype) in enumerate(zip(operator.graph[1], cotangent_types, strict=False), first):
            if dtype is not None:
                seeds[self._batches[slot]].append((root, _slot(trace, slot, trace.nodes[root].shape, dtype)))
        while seeds or self._waiting:
            batch = max([*seeds, *self._waiting], key=sum)  # What it broadcasts from comes later.
            for index, slots in self._waiting.pop(batch, {}).items():
                node = trace.nodes[index]
                seeds[batch].append((index, _slot(trace, self._total(slots, batch), node.shape, node.dtype)))
            self._sweep(batch, seeds.pop(batch))
        results = [
            self._total(self._finished[position], self._batches[position]) if position in self._finished else None
            for position in range(len(operator.members))
        ]
        return _pass(self._steps, results)

    def _sweep(self, batch: Shape, seeds: Sequence[tuple[int, Any]]) -> None:
        trace = self._trace

        def is_shared(index: int) -> bool:
            """A view costs nothing, and its sum within a member leaves less to store."""
            return trace.nodes[index].name != "view" and self._batch_of(index) != batch

        sweep = Sweep(trace, self._active, is_shared)
        for index, cotangent in seeds:
            sweep.give(Traced(trace, index), conjugated(cotangent) if self._transposes else cotangent)
        leaving = _conjugated_result if self._transposes else lambda term: term
        totals: dict[int, Any] = {}
        deferred: list[tuple[int, Any]] = []
        for index, terms in sweep.run().items():
            is_summed = self._batch_of(index) != batch
            deferred += [(index, leaving(term)) for term in terms if is_summed and self._is_deferred(term)]
            if stored := [term for term in terms if not (is_summed and self._is_deferred(term))]:
                totals[index] = leaving(reduce(add, stored))
        factors = [base for _, term in deferred for base, _ in self._factors(term)]
        slots = self._stored([*totals.values(), *factors])
        ends = [(index, slots[total.node]) for index, total in totals.items()]
        ends += [(index, self._contracted(term, slots, self._batch_of(index))) for index, term in deferred]
        for index, slot in ends:
            node = trace.nodes[index]
            if node.name == "argument":
                self._finished[node.detail].append(slot)
            else:
                self._waiting[self._batch_of(index)][index].append(slot)

    def _stored(self, values: Sequence[Any]) -> dict[int, int]:
        """The slots of some nodes. One call computes those that have none yet."""
        nodes = self._trace.nodes
        slots = {value.node: nodes[value.node].detail for value in values if nodes[value.node].name == "argument"}
        if roots := list(dict.fromkeys(value.node for value in values if value.node not in slots)):
            application = extracted(self._trace, roots, self._saved, self._operator)
            first = self._add(application, *map(self._batch_of, roots))
            slots |= {root: slot for slot, root in enumerate(roots, first)}
        return slots

    def _factors(self, term: Any) -> list[tuple[Any, Any]]:
        """Those of a product that a term is a view of: each one's base, and its indices."""
        return [base_of(Traced(self._trace, operand)) for operand in self._trace.nodes[base_of(term)[0].node].operands]

    def _is_deferred(self, term: Any) -> bool:
        (base, indices), nodes = base_of(term), self._trace.nodes
        if nodes[base.node].name != "product" or term.size != base.size:
            return False
        domain, factors = nodes[nodes[base.node].operands[0]].shape, self._factors(term)
        moving = {index.axis for _, own in factors for index in own if index.step}
        is_plain = all(is_rearrangement(own, factor.core, domain) for factor, own in factors)
        is_plain &= is_rearrangement(indices, base.core, term.core) and len(moving) == sum(each > 1 for each in domain)
        is_large = term.size >= max(_LARGE_PRODUCT, 2 * sum(factor.size for factor, _ in factors))
        return is_plain and (is_large or not self._operator.may_fuse)

    def _contracted(self, term: Any, slots: dict[int, int], batch: Shape) -> int:
        factors, letters = self._factors(term), iter(ascii_letters)
        operands = [slots[factor.node] for factor, _ in factors]
        whole = self._joint([self._batches[slot] for slot in operands])
        of_batch = [next(letters) for _ in whole]
        of_domain: dict[int, str] = defaultdict(lambda: next(letters))

        def batch_labels(own: Shape) -> list[str]:
            """An axis that broadcasts gets a label of its own."""
            first = len(whole) - len(own)
            return [
                of_batch[axis] if extent == whole[axis] else next(letters) for axis, extent in enumerate(own, first)
            ]

        terms = [
            batch_labels(self._batches[slot])
            + [of_domain[index.axis] if index.step else next(letters) for index in own]
            for slot, (_, own) in zip(operands, factors, strict=True)
        ]
        first = len(whole) - len(batch)
        kept = [of_batch[axis] for axis, extent in enumerate(batch, first) if extent > 1]
        moved = sorted((index.axis, axis) for axis, index in enumerate(base_of(term)[1]) if index.step)
        subscripts = "".join([*terms[0], ",", *terms[1], "->", *kept, *(of_domain[axis] for _, axis in moved)])
        return self._add(_Contraction(subscripts, (operands[0], operands[1]), batch, term.core), batch)


@lru_cache(MAX_CACHED)
def backward_pass(
    operator: Operator,
    patterns: tuple[Shape, ...],
    types: tuple[DType, ...],
    active: tuple[bool, ...],
    cotangent_types: tuple[DType | None, ...],
    transposes: bool = False,
) -> Pass:
    """It gives the cotangents of the `active` arguments. The patterns are their batches', and the types the outputs'.

    With `transposes`, complex cotangents are the conjugates of PyTorch's, as JAX has them.
    """
    wanted = {position for position, is_active in enumerate(active) if is_active}
    return _Backward(operator, patterns, types, wanted, transposes).planned(cotangent_types)


@lru_cache(MAX_CACHED)
def saved_slots(
    operator: Operator, patterns: tuple[Shape, ...], types: tuple[DType, ...], active: tuple[bool, ...]
) -> tuple[int, ...]:
    """The arguments and outputs that a backward pass may read. It raises if a rule is missing."""
    cotangent_types = tuple(dtype if is_inexact(dtype) else None for dtype in types)
    reads = backward_pass(operator, patterns, types, active, cotangent_types).reads
    return tuple(sorted(slot for slot in reads if slot < len(patterns) + len(types)))


@lru_cache(MAX_CACHED)
def forward_pass(operator: Operator, types: tuple[DType, ...], active: tuple[bool, ...]) -> Pass:
    """It gives the outputs' tangents, which may still have to be broadcast.

    The backward pass is linear in its cotangents, and its own backward pass is this one.
    """
    (nodes, roots), first = operator.graph, len(operator.members) + len(operator.outputs)
    trace, unknown = replayed(nodes), range(-len(roots), 0)
    backward = Sweep(trace, {position for position, is_active in enumerate(active) if is_active})
    cotangents = [
        _slot(trace, slot, nodes[root].shape, dtype) for slot, root, dtype in zip(unknown, roots, types, strict=False)
    ]
    for root, cotangent in zip(roots, cotangents, strict=True):
        backward.give(Traced(trace, root), cotangent)
    forward = Sweep(trace, unknown)
    for index, terms in backward.run().items():
        node = trace.nodes[index]
        for term in terms:
            forward.give(term, _slot(trace, first + node.detail, node.shape, node.dtype))
    tangents = {index: reduce(add, terms).node for index, terms in forward.run().items()}
    if not tangents:
        return _pass([], [None] * len(types))
    application = extracted(trace, list(tangents.values()), _saved_outputs(operator, types), operator, unknown)
    slots = {index: slot for slot, index in enumerate(tangents, first + len(active))}
    return _pass([application], [*(slots.get(each.node) for each in cotangents), *[None] * operator.gives_info])
