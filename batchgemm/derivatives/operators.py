"""A call without its arrays, in the one form that derivatives and frameworks work on.

An operator takes any batch axes before the members of each argument, writes only new results, and has no `out`.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import cloudpickle

from ..arrays.library import ArrayType
from ..call.binding import Binding
from ..core.arguments import Arguments, broadcast_batch
from ..core.call import Call
from ..core.dtypes import INDEX, Array, DType, Shape
from ..core.layout import dense_layout
from ..core.scalars import Scalars
from ..core.signature import Input, Routine, Signature
from ..fusion.einsum import EinsumOptions, traced_contraction
from ..fusion.products import traced_product
from ..fusion.recording import Recording, fused_signature, graph_of, traced_routine
from ..fusion.routines import routine_call
from ..planning.fused.graph import Graph, Node, RoutineCall, arguments_of
from ..tracing.arrays import Traced, aligned, argument
from ..tracing.contractions import matmul
from .algebra import number
from .sweep import DerivativeTrace, results_of

MAX_CACHED = 1024
_PRODUCTS = ("matmul", "gemm", "gemv", "syrk", "herk", "syr2k", "her2k", "symm", "hemm", "trmm")
_WITH_ARBITRARY_SIGNS = ("eigh", "svd", "eig", "linalg.eigh", "linalg.svd", "linalg.eig")


class Output(NamedTuple):
    core: Shape
    dtype: DType
    sources: tuple[int, ...]  # the arguments whose batch axes it has


class _OneRoutine(NamedTuple):
    call: RoutineCall
    narrows: bool
    is_quiet: bool


def _signature_of_one(given: Arguments, form: _OneRoutine) -> Signature:
    """A routine's plan takes views with any batch axes first, whatever its own rules for arguments are."""
    inner = form.call.signature(given.device)
    checks = inner.checks
    if checks and form.is_quiet:
        checks = checks._replace(return_info=True, estimates_condition=False, invalidates=False)
    plain: dict[str, Any] = {"core_axes": None, "memory_order": "rows", "overwrites": False}
    return inner._replace(
        inputs=tuple(Input(operand.name, operand.rank, operand.dtype) for operand in inner.inputs),
        results=tuple(result._replace(narrows=result.narrows and form.narrows, **plain) for result in inner.results),
        checks=checks,
        assemble=None,
    )


def _signature_of_graph(given: Arguments, recording: Recording) -> Signature:
    """It keeps these calls from the fused function's own, which would take a mapped vector for a matrix."""
    return fused_signature(given, recording)


@dataclass(frozen=True, eq=False)
class Operator:
    """It is hashed by its identity, and so is made only by the cached functions below."""

    routine: Routine
    form: Recording | _OneRoutine
    members: tuple[ArrayType, ...]  # of the arguments
    outputs: tuple[Output, ...]
    gives_info: bool  # as the last of its outputs
    may_fuse: bool  # whether its derivatives gain from kernels of their own

    def __repr__(self) -> str:
        return self.routine.name

    def call(self, arguments: Sequence[Array], scalars: Scalars) -> Call:
        return Call(self.routine, tuple(arguments), (self.form,), None, scalars)

    def flattened(self, results: Any) -> list[Array]:
        """The outputs, from what its call returns."""
        results, *info = results if self.gives_info else (results,)
        return [*(results if type(results) is tuple else (results,)), *info]

    def batches(self, shapes: Sequence[Shape]) -> list[Shape]:
        pairs = zip(shapes, self.members, strict=True)
        return [tuple(shape[: len(shape) - len(member.shape)]) for shape, member in pairs]

    def result_types(self, shapes: Sequence[Shape]) -> list[ArrayType]:
        batches, names = self.batches(shapes), self.routine.inputs
        return [
            ArrayType(broadcast_batch(self.routine.name, {names[at]: batches[at] for at in sources}) + core, dtype)
            for core, dtype, sources in self.outputs
        ]

    @cached_property
    def waits(self) -> bool:
        if isinstance(self.form, Recording):
            return bool(self.form.checks and self.form.checks.waits)
        checks = _signature_of_one(Arguments(self.routine.name, {}, (), None), self.form).checks
        return bool(checks and checks.waits)

    @cached_property
    def graph(self) -> tuple[Sequence[Node], list[int]]:
        """What it does to one member, and the nodes of its outputs but `info`."""
        if isinstance(self.form, Recording):
            return self.form.graph.nodes, [root for root, _ in self.form.results]
        return _traced(self.form.call, self.routine.inputs, self.members)

    @cached_property
    def with_residuals(self) -> Operator:
        """It also gives the vectors that it finds on its way, since a second kernel could find other signs."""
        if not isinstance(self.form, Recording):
            return self
        trace, roots = replayed(self.form.graph.nodes), self.graph[1]
        residuals = [
            value.node
            for index, node in enumerate(self.form.graph.nodes)
            if node.name == "routine" and node.detail.routine.name in _WITH_ARBITRARY_SIGNS
            for name, value in results_of(trace, index).items()
            if name != "info" and value.node not in roots and 0 not in value.core
        ]
        if not residuals:
            return self
        graph = Graph(trace.nodes, self.form.graph.batched)
        recording = replace(self.form, graph=graph, results=(*self.form.results, *((node, ()) for node in residuals)))
        return graph_operator(self.routine, recording, self.members)

    def without_residuals(self, outputs: Sequence[Array]) -> list[Array]:
        """Its own outputs among those of `with_residuals`."""
        return [*outputs[: len(self.outputs) - self.gives_info], *outputs[len(outputs) - self.gives_info :]]


def digest_of(operator: Operator, scalars: Scalars) -> str:
    """A name for a call, which no other call has in any process. Frameworks keep compiled graphs on disk."""
    content = cloudpickle.dumps((operator.routine, operator.form, operator.members, scalars))
    return f"{operator}:{hashlib.sha256(content).hexdigest()[:32]}"


def replayed(nodes: Sequence[Node]) -> DerivativeTrace:
    """A trace that has these nodes at their places."""
    trace = DerivativeTrace()
    trace.extend(nodes)
    return trace


def _traced(call: RoutineCall, names: Sequence[str], members: Sequence[ArrayType]) -> tuple[list[Node], list[int]]:
    trace, signature, name = DerivativeTrace(), call.signature(None), call.routine.name
    values = {key: argument(trace, at, *members[at], len(members[at].shape)) for at, key in enumerate(names)}
    if name == "matmul":
        results = [matmul(*values.values())]
    elif name in ("gemm", "gemv"):
        given, options = Arguments(name, dict(call.layouts), (), None), call.options
        results = [traced_product(given, options, values, partial(number, trace))]
    else:
        operands = [values[each.name].astype(each.dtype or values[each.name].dtype) for each in signature.inputs]
        _, batch, nodes = aligned(operands, [each.rank for each in signature.inputs])
        found = results_of(trace, trace.add("routine", nodes, batch, INDEX, call))
        results = [found[result.name] for result in signature.results]
    shaped: list[Traced] = [
        Traced(trace, trace.broadcast(value.astype(result.dtype).node, result.core))
        for value, result in zip(results, signature.results, strict=True)
    ]
    return trace.nodes, [value.node for value in shaped]


@lru_cache(MAX_CACHED)
def graph_operator(routine: Routine, recording: Recording, members: tuple[ArrayType, ...]) -> Operator:
    """Under `vmap` a shared argument gains a batch axis, so a result's sources are all that it depends on."""
    nodes = recording.graph.nodes
    found = arguments_of(nodes)
    results = tuple((root, tuple(sorted(found[root].union(sources)))) for root, sources in recording.results)
    outputs = [Output(nodes[root].shape, nodes[root].dtype, sources) for root, sources in results]
    if gives_info := bool(recording.checks and recording.checks.return_info):
        outputs.append(Output((), INDEX, tuple(range(len(members)))))
    return Operator(
        routine, replace(recording, results=results), members, tuple(outputs), gives_info, recording.may_fuse
    )


def operator_of_graph(
    name: str, names: Sequence[str], graph: Graph, roots: Sequence[int], members: Sequence[ArrayType], may_fuse: bool
) -> Operator:
    shapes, results = tuple(member.shape for member in members), tuple((root, ()) for root in roots)
    recording = Recording(graph, shapes, tuple((0, member.dtype) for member in members), results, None, None, may_fuse)
    return graph_operator(traced_routine(name, tuple(names), _signature_of_graph), recording, tuple(members))


@lru_cache(MAX_CACHED)
def _operator_of_one(routine: Routine, form: _OneRoutine, members: tuple[ArrayType, ...]) -> Operator:
    signature = _signature_of_one(Arguments(routine.name, {}, (), None), form)
    every = tuple(range(len(members)))
    outputs = [Output(result.core, result.dtype, every) for result in signature.results]
    if gives_info := bool(signature.checks and signature.checks.return_info):
        outputs.append(Output((), INDEX, every))
    return Operator(routine, form, members, tuple(outputs), gives_info, may_fuse=routine.name not in _PRODUCTS)


def _quiet(recording: Recording) -> Recording:
    """Its results are NaN for a failed member already."""
    if not recording.checks or recording.checks.return_info:
        return recording
    return replace(recording, codes=None, checks=None)


class Adapted(NamedTuple):
    """An operator, and the signature of the call that it stands for. That says where the axes of members are."""

    operator: Operator
    signature: Signature


@lru_cache(MAX_CACHED)
def adapted(
    routine: Routine,
    options: tuple[Hashable, ...],
    types: tuple[ArrayType | None, ...],
    narrows: bool = False,
    is_quiet: bool = False,
) -> Adapted:
    """It checks the call. The types are those of its inputs.

    Only with `narrows` may the data decide a result's type. An operator that `is_quiet` never waits or raises.
    """
    binding = Binding(routine, options, [each and dense_layout(*each) for each in types], None)
    signature, names = binding.signature, tuple(operand.name for operand in binding.signature.inputs)
    if any(operand.batch is not None for operand in signature.inputs):
        return _summed_over_batch(binding, options)
    members = tuple(_member(binding, operand) for operand in signature.inputs)
    first = options[0] if options else None
    if isinstance(first, Recording):
        own = traced_routine(routine.name, names, _signature_of_graph)
        operator = graph_operator(own, _quiet(first) if is_quiet else first, members)
    elif isinstance(first, EinsumOptions):
        traced = traced_contraction(Arguments(routine.name, binding.inputs, (), None), first)
        operator = operator_of_graph(routine.name, names, traced.graph, [traced.root], members, traced.may_fuse)
    else:
        form = _OneRoutine(
            routine_call(_with_few_members(binding, routine, options), routine, options), narrows, is_quiet
        )
        operator = _operator_of_one(traced_routine(routine.name, names, _signature_of_one), form, members)
    return Adapted(operator, signature)


def _summed_over_batch(binding: Binding, options: tuple[Hashable, ...]) -> Adapted:
    """A product with `sum_over`, whose whole operands are one member."""
    signature, names = binding.signature, [operand.name for operand in binding.signature.inputs]
    whole = tuple(ArrayType(binding.inputs[name].shape, binding.inputs[name].dtype) for name in names)
    (result,) = signature.results
    signature = signature._replace(
        inputs=tuple(Input(name, len(each.shape)) for name, each in zip(names, whole, strict=True)),
        results=(result._replace(core=result.shape(binding.batch)),),
    )
    trace, given = DerivativeTrace(), Arguments(binding.name, binding.inputs, (), None)
    values = {name: argument(trace, at, *whole[at], len(whole[at].shape)) for at, name in enumerate(names)}
    total = traced_product(given, options, values, partial(number, trace))
    graph, roots = graph_of(trace, [total.astype(result.dtype).node], range(len(names)))
    return Adapted(operator_of_graph(binding.name, names, graph, roots, whole, may_fuse=False), signature)


def _member(binding: Binding, operand: Input) -> ArrayType:
    layout = binding.inputs[operand.name]
    if operand.core_axes is not None:
        return ArrayType(tuple(layout.shape[axis] for axis in operand.core_axes), layout.dtype)
    return ArrayType(((1,) * operand.rank + layout.shape)[len(layout.shape) :], layout.dtype)


def _with_few_members(binding: Binding, routine: Routine, options: tuple[Hashable, ...]) -> Binding:
    """So that calls of every batch count share an operator."""
    layouts = {}
    for operand in binding.signature.inputs:
        shape, dtype = binding.inputs[operand.name].shape, binding.inputs[operand.name].dtype
        core = range(len(shape) - operand.rank, len(shape)) if operand.core_axes is None else operand.core_axes
        few = tuple(extent if axis in core or extent == 1 else 2 for axis, extent in enumerate(shape))
        layouts[operand.name] = dense_layout(few, dtype)
    return Binding(routine, options, [*map(layouts.get, routine.inputs + routine.auxiliary)], None)
