"""Reverse mode on the graph of one member. Cotangents follow the real inner product, as PyTorch's do.

A rule yields pairs of a value and its cotangent. The value is an operand, or any expression of the operands, whose own
rules then carry the cotangent on. So a rule that reads one triangle only has to say which matrix it stands for.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from operator import add
from typing import Any, NamedTuple, TypeVar

from ..planning.fused.graph import Node, RoutineCall
from ..tracing.arrays import Traced, lift
from ..tracing.trace import Trace

Shares = Iterable[tuple[Any, Any]]  # values, each with a cotangent or None
Rule = TypeVar("Rule", bound=Callable[..., Shares])
NODE_RULES: dict[str, Callable[..., Shares]] = {}  # They take the value, its cotangent and its operands.
ROUTINE_RULES: dict[str, Callable[..., Shares]] = {}  # They take a `Stage` and the routine's options.
_CONSTANT_IN_PIECES = ("floor", "rint")


def _registering(rules: dict[str, Callable[..., Shares]]) -> Callable[..., Callable[[Rule], Rule]]:
    def named(*names: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            rules.update(dict.fromkeys(names, rule))
            return rule

        return register

    return named


node_rule, routine_rule = _registering(NODE_RULES), _registering(ROUTINE_RULES)


def no_derivative(what: str, advice: str = "") -> NotImplementedError:
    advice = advice or "Detach its operands, or stop their gradient"
    return NotImplementedError(f"{what} has no derivative in batchgemm. {advice}.")


def is_inexact(dtype: Any) -> bool:
    return dtype.kind not in "biu"


class DerivativeTrace(Trace):
    """Its values have no batch axes but those within a member."""

    def __init__(self) -> None:
        super().__init__(lift)
        # For values that are linear in another, but not step by step: that other one, and the adjoint.
        self.adjoints: dict[int, tuple[Traced, Callable[[Any], Any]]] = {}


class Stage(NamedTuple):
    """A routine in a graph. Each mapping goes by the signature's names."""

    inputs: Mapping[str, Any]
    results: Mapping[str, Any]
    cotangents: Mapping[str, Any]  # only of the results that have one
    ranks: Mapping[str, int]  # of the inputs


def results_of(trace: Trace, routine: int) -> dict[str, Any]:
    node = trace.nodes[routine]
    return {
        name: Traced(trace, trace.add("result", [routine], node.shape + core, dtype, name))
        for name, core, dtype in node.detail.results
    }


class Sweep:
    """Carries cotangents back to the `active` arguments, or to the nodes at which it `stops`."""

    def __init__(
        self, trace: DerivativeTrace, active: Collection[int], stops: Callable[[int], bool] = lambda node: False
    ) -> None:
        self._trace = trace
        self._active = active
        self._stops = stops
        self._is_active: list[bool] = []
        self._terms: dict[int, list[Traced]] = {}
        self._of_results: dict[int, dict[str, Traced]] = defaultdict(dict)
        self._queue: list[int] = []

    def is_active(self, index: int) -> bool:
        for node in self._trace.nodes[len(self._is_active) : index + 1]:
            self._is_active.append(self._varies(node))
        return self._is_active[index]

    def _varies(self, node: Node) -> bool:
        if (
            0 in node.shape
            or node.name in _CONSTANT_IN_PIECES
            or not (is_inexact(node.dtype) or node.name == "routine")
        ):
            return False
        if node.name == "argument":
            return node.detail in self._active
        return any(self._is_active[operand] for operand in node.operands)

    def give(self, value: Traced, cotangent: Any) -> None:
        if cotangent is None or not self.is_active(value.node):
            return
        assert cotangent.core == value.core, (self._trace.nodes[value.node], cotangent)
        if value.dtype.kind != "c":
            cotangent = cotangent.real
        self._enqueue(value.node).append(cotangent.astype(value.dtype, copy=False))

    def _enqueue(self, index: int) -> list[Traced]:
        if index not in self._terms:
            heapq.heappush(self._queue, -index)
        return self._terms.setdefault(index, [])

    def run(self) -> dict[int, list[Traced]]:
        """The terms of the cotangent of each node at which it ends."""
        trace, ends = self._trace, defaultdict[int, list[Traced]](list)
        while self._queue:
            index = -heapq.heappop(self._queue)
            node, terms = trace.nodes[index], self._terms.pop(index)
            if node.name == "routine":
                shares = self._of_routine(index)
            elif node.name == "argument" or self._stops(index):
                ends[index] += terms
                continue
            else:
                shares = self._of_node(index, reduce(add, terms))
            for value, cotangent in shares:
                self.give(value, cotangent)
        return ends

    def _of_node(self, index: int, cotangent: Traced) -> Shares:
        trace, node = self._trace, self._trace.nodes[index]
        if node.name == "result":
            own = self._of_results[node.operands[0]]
            own[node.detail] = own[node.detail] + cotangent if node.detail in own else cotangent
            self._enqueue(node.operands[0])
            return ()
        if index in trace.adjoints:
            operand, adjoint = trace.adjoints[index]
            return [(operand, adjoint(cotangent))]
        operands = [Traced(trace, operand) for operand in node.operands]
        return NODE_RULES[node.name](Traced(trace, index), cotangent, *operands)

    def _of_routine(self, index: int) -> Shares:
        trace, node = self._trace, self._trace.nodes[index]
        call: RoutineCall = node.detail
        if call.routine.name not in ROUTINE_RULES:
            raise no_derivative(call.routine.name)
        ranks = {operand.name: operand.rank for operand in call.signature(None).inputs}
        inputs = {name: Traced(trace, operand) for name, operand in zip(ranks, node.operands, strict=True)}
        stage = Stage(inputs, results_of(trace, index), self._of_results.pop(index), ranks)
        return ROUTINE_RULES[call.routine.name](stage, *call.options)
