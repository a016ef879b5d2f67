"""What a trace leaves for the planner, and the signature that makes a routine of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from ..core.arguments import Arguments, broadcast_batch
from ..core.dtypes import DType, Shape
from ..core.program import Program
from ..core.signature import Checks, Input, Operands, Operation, Result, Routine, Signature
from ..planning.fused.graph import Graph, needed
from ..planning.fused.phases import plan_graph
from ..tracing.arrays import Traced
from ..tracing.trace import Trace


class TracedRoutine(Routine):
    """It has a user's names, so it is made again from those wherever it is unpickled."""

    def __post_init__(self) -> None:
        pass

    def __reduce__(self) -> tuple[Callable[..., Routine], tuple[Any, ...]]:
        return traced_routine, (self.name, self.inputs, self.signature)


@cache
def traced_routine(name: str, inputs: tuple[str, ...], signature: Callable[..., Signature]) -> Routine:
    return TracedRoutine(name, inputs, signature)


def graph_of(trace: Trace, roots: Sequence[int], arrays: Sequence[int]) -> tuple[Graph, list[int]]:
    """The nodes that the roots need, and the roots' new numbers. A call brings these of the trace's arrays."""
    kept = {index: position for position, index in enumerate(needed(trace.nodes, roots))}
    nodes = [
        node._replace(
            operands=tuple(map(kept.__getitem__, node.operands)),
            detail=arrays.index(node.detail) if node.name == "argument" else node.detail,
        )
        for node in map(trace.nodes.__getitem__, kept)
    ]
    batched = [position for position, array in enumerate(arrays) if trace.batches[array]]
    return Graph(nodes, batched), [kept[root] for root in roots]


def check_types(given: Arguments, graph: Graph) -> None:
    if not given.has_float64 and any(node.dtype.char in "dD" for node in graph.nodes):
        raise TypeError(
            f"{given.routine}: this needs float64, which {given.device} lacks. Use float32 or complex64, for constants "
            "such as np.eye(n) too."
        )


@dataclass(frozen=True)
class Recording:
    """Equal ones share their plans."""

    graph: Graph
    members: tuple[Shape, ...]  # the shape of each argument's
    types: tuple[tuple[int, DType], ...]  # and its number of axes and its type, on which a function may branch
    results: tuple[tuple[int, tuple[int, ...]], ...]  # each one's node, and the arguments whose batch axes it has
    codes: int | None  # the node of `info`
    checks: Checks | None
    may_fuse: bool = True  # or else its products take their own kernels

    def __hash__(self) -> int:
        return hash(self.graph)


def recording_of(
    trace: Trace,
    types: Sequence[tuple[Shape, DType]],
    arguments: int,
    results: Sequence[Traced],
    codes: Traced | None,
    checks: Checks | None,
) -> tuple[Recording, list[int]]:
    """It also gives the arrays that a call brings: so many arguments, and those of the others that are used."""
    values = [value for value in (*results, codes) if value is not None]
    read = [trace.nodes[index] for index in needed(trace.nodes, [value.node for value in values])]
    found = {node.detail for node in read if node.name == "argument"}.union(*(value.sources for value in results))
    used = sorted({*range(arguments), *found})
    graph, roots = graph_of(trace, [value.node for value in values], used)
    recording = Recording(
        graph,
        tuple(types[array][0][len(trace.batches[array]) :] for array in used),
        tuple((len(types[array][0]), types[array][1]) for array in used),
        tuple(
            (root, tuple(sorted(map(used.index, value.sources)))) for root, value in zip(roots, results, strict=False)
        ),
        None if codes is None else roots[-1],
        checks,
    )
    return recording, used


def _numbered(operations: Sequence[Operation]) -> list[str]:
    """For a plan: the numbers by which codes name the routines. Those of a loop share a line."""
    positions: dict[str, list[str]] = {}
    for position, operation in enumerate(operations):
        positions.setdefault(operation.name, []).append(str(position))
    shortened = {name: own if len(own) < 5 else [*own[:3], "...", own[-1]] for name, own in positions.items()}
    return [f"routine {', '.join(own)}: {name}" for name, own in shortened.items()]


def fused_signature(given: Arguments, recording: Recording) -> Signature:
    graph, names = recording.graph, list(given.inputs)
    check_types(given, graph)
    ranks = [len(member) for member in recording.members]
    batches = [given.shape(name)[: len(given.shape(name)) - rank] for name, rank in zip(names, ranks, strict=True)]
    batch = broadcast_batch(given.routine, dict(zip(names, batches, strict=True)))
    if (batched := {position for position, own in enumerate(batches) if own}) != graph.batched:  # as under `vmap`
        graph = Graph(graph.nodes, batched)
    results = []
    for position, (root, sources) in enumerate(recording.results):
        own = broadcast_batch(given.routine, {names[source]: batches[source] for source in sources})
        spans = None if own == batch else tuple(map(int.__eq__, own, batch[len(batch) - len(own) :]))
        results.append(Result(f"result {position}", graph.nodes[root].shape, graph.nodes[root].dtype, spans=spans))

    def plan(program: Program, operands: Operands) -> None:
        views = operands.views
        roots = [(root, views[result.name]) for (root, _), result in zip(recording.results, results, strict=True)]
        codes = None if recording.codes is None else (recording.codes, views["info"])
        arguments = [views[name] for name in names]
        plan_graph(
            program,
            graph,
            batch,
            arguments,
            roots,
            codes,
            may_fuse=recording.may_fuse,
            is_in_place=operands.is_in_place,
        )
        program.notes += _numbered(recording.checks.operations if recording.checks else ())

    sizes = [
        f"{name} {' x '.join(map(str, member)) or 1}" for name, member in zip(names, recording.members, strict=True)
    ]
    inputs = tuple(map(Input, names, ranks))
    return Signature(
        ", ".join([given.routine, *sizes]), inputs, tuple(results), plan, recording.checks, works_in_place=True
    )
