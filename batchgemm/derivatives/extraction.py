"""Cuts an operator out of a derivative's trace. An argument's position there is a slot in a list of arrays."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ..arrays.library import ArrayType
from ..core.dtypes import DType
from ..fusion.recording import graph_of
from ..planning.fused.graph import Graph, Node, needed
from ..tracing.arrays import lift
from ..tracing.trace import Trace
from .operators import Operator, operator_of_graph
from .sweep import is_inexact


class Application(NamedTuple):
    """Its results take the next slots."""

    operator: Operator
    slots: tuple[int, ...]


class Saved(NamedTuple):
    """A node whose value the first call has left in a slot."""

    slot: int
    dtype: DType  # which may be narrower than the node's


def _without_estimate(node: Node) -> Node:
    """The last option of a routine that estimates its condition is `return_info`, which spares that."""
    call = node.detail
    if call.results[-1][0] != "rcond":
        return node
    return node._replace(detail=call._replace(options=(*call.options[:-1], True), results=call.results[:-1]))


def extracted(
    trace: Trace, roots: Sequence[int], saved: Mapping[int, Saved], of: Operator, unknown: Collection[int] = ()
) -> Application:
    """The `unknown` slots hold no values. Only decisions may depend on them, and those come out as false or zero."""
    own, places, is_unknown = Trace(lift), dict[int, int](), set[int]()
    for index in needed(trace.nodes, roots, saved):
        node = trace.nodes[index]
        if index in saved:
            slot, dtype = saved[index]
            places[index] = own.converted(own.add("argument", [], node.shape, dtype, slot), node.dtype)
        elif node.detail in unknown if node.name == "argument" else not is_unknown.isdisjoint(node.operands):
            if node.name == "routine" or is_inexact(node.dtype):
                is_unknown.add(index)
            else:
                places[index] = own.zeros(node.shape, node.dtype)
        elif node.name == "view":
            places[index] = own.view(places[node.operands[0]], node.shape, node.detail)
        else:
            places[index] = own.add(node.name, [places[operand] for operand in node.operands], *node[2:])
    roots = [places[root] for root in roots]
    live = [own.nodes[index] for index in needed(own.nodes, roots)]
    types = {node.detail: ArrayType(node.shape, node.dtype) for node in live if node.name == "argument"}
    slots = sorted(types)
    own.batches = dict.fromkeys(slots, ())
    graph, roots = graph_of(own, roots, slots)
    estimated = {node.operands[0] for node in graph.nodes if node.name == "result" and node.detail == "rcond"}
    nodes = [
        _without_estimate(node) if node.name == "routine" and index not in estimated else node
        for index, node in enumerate(graph.nodes)
    ]
    name = of.routine.name if of.routine.name.startswith("a derivative") else f"a derivative of {of.routine.name}"
    names, members = [f"array {position}" for position in range(len(slots))], [types[slot] for slot in slots]
    return Application(operator_of_graph(name, names, Graph(nodes, ()), roots, members, of.may_fuse), tuple(slots))
