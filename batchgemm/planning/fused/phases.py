"""Plans a graph: first the work that all members share, once, and then that of each member."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from batchgemm_kernels.abi.scalars import GRANULE

from ...core.arithmetic import round_up
from ...core.device import Device
from ...core.dtypes import Shape
from ...core.launch import Address, Constant, View
from ...core.layout import dense_layout
from ...core.program import Program
from ..copying import add_copy
from .graph import Graph, Node, needed, without_marks
from .in_steps import add_steps
from .on_chip import on_chip
from .phase import Phase, Stack
from .schedule import free_nodes
from .step import add_launches
from .workspace import DoesNotFitError

_LARGE_FACTOR = 512  # elements
_COMPILED_IN = (0, 1, -1, 2, 0.5, math.inf, -math.inf)


def _constants(nodes: Sequence[Node]) -> dict[int, Stack]:
    """They share one buffer. Most real literals go there too, so that another value costs no compile."""
    data, offsets = bytearray(), {}
    for index, node in enumerate(nodes):
        is_real = node.name == "literal" and node.dtype.kind not in "biu"
        if node.name == "constant" or (
            is_real and node.detail[0] not in _COMPILED_IN and node.detail[0] == node.detail[0]
        ):
            offsets[index] = len(data)
            with np.errstate(over="ignore"):
                data += np.array(node.detail[0], node.dtype).tobytes() if is_real else node.detail
            data += bytes(round_up(len(data), GRANULE) - len(data))
    buffer = Constant(bytes(data))
    return {
        index: Stack(
            View(Address(buffer, offset), dense_layout(nodes[index].shape, nodes[index].dtype, GRANULE)),
            len(nodes[index].shape),
        )
        for index, offset in offsets.items()
    }


def _is_trifling(node: Node) -> bool:
    """One step on one number costs each member less than a launch would."""
    return node.name in ("add", "sub", "mul", "select") and math.prod(node.shape) == 1


def _is_plain(stack: Stack) -> bool:
    """Whether a fused kernel takes it. Its strides are compiled in, so they must not hold a batch count."""
    member, members = stack.member.layout, stack.members.layout
    within, between = (
        [abs(stride) for extent, stride in zip(layout.shape, layout.strides, strict=True) if extent > 1 and stride]
        for layout in (member, members)
    )
    is_steady = not (within and between) or max(within) <= max(between)
    return is_steady and stack.view.layout.is_aligned and not stack.view.layout.is_lazy


def _shares_a_factor(given: Mapping[int, Stack], device: Device) -> bool:
    """Whether a lone product is one large matrix product, with the batch in its rows, which has its own kernels."""
    shared = [stack.view.layout for stack in given.values() if stack.is_shared]
    if len(given) != 2 or len(shared) != 1:
        return False
    gains_later = device.kind != "cpu" and shared[0].dtype.itemsize == 4  # It has no matrix engine to gain from.
    return math.prod(shared[0].shape) >= _LARGE_FACTOR * (4 if gains_later else 1)


class _Planner:
    def __init__(self, program: Program, nodes: Sequence[Node], may_fuse: bool, is_in_place: bool) -> None:
        self._program = program
        self._nodes = nodes
        self._may_fuse = may_fuse
        self._is_in_place = is_in_place

    def temporary(self, stack: Stack) -> Stack:
        layout, name = stack.view.layout, f"plain {len(self._program.temporaries)}"
        return Stack(self._program.temporary(name, layout.shape, layout.dtype), stack.rank)

    def add(
        self,
        title: str,
        batch: Shape,
        known: Mapping[int, Stack],
        roots: Sequence[tuple[int, Stack]],
        codes: View | None,
    ) -> None:
        program, roots = self._program, [(root, stack) for root, stack in roots if 0 not in stack.view.layout.shape]
        if not roots:
            return
        used = needed(self._nodes, [root for root, _ in roots], known)
        given = {index: known[index] for index in used if index in known}
        steps = [self._nodes[index].name for index in used if index not in given and self._nodes[index].name != "view"]
        may_fuse = self._may_fuse and not (steps == ["product"] and _shares_a_factor(given, program.device))
        only_products = not may_fuse and set(steps) <= {"product", "convert"}  # Those kernels take any strides.
        for index, stack in given.items():
            if not (only_products or _is_plain(stack)):
                given[index] = self.temporary(stack)
                add_copy(program, given[index].view, stack.view)
        places = [
            (root, stack if only_products or _is_plain(stack) else self.temporary(stack)) for root, stack in roots
        ]
        phase = Phase(self._nodes, batch, given, places, codes, title)
        if not (may_fuse and self._add_kernel(phase)):
            self._add_steps(phase)
        self._copy_back(roots, places)

    def _copy_back(self, roots: Sequence[tuple[int, Stack]], places: Sequence[tuple[int, Stack]]) -> None:
        """For the roots that were computed in temporaries."""
        for (_, stack), (_, place) in zip(roots, places, strict=True):
            if place is not stack:
                add_copy(self._program, stack.view, place.view)

    def _add_kernel(self, phase: Phase) -> bool:
        try:
            add_launches(self._program, on_chip(self._program, phase), phase.batch)
        except DoesNotFitError as reason:
            self._program.notes.append(f"{phase.title} runs call by call: {reason}")
            return False
        return True

    def _add_steps(self, phase: Phase) -> None:
        """A result in the place of an argument could overwrite what a later step reads."""
        roots = [
            (root, self.temporary(stack) if self._is_in_place and stack.view != phase.codes else stack)
            for root, stack in phase.roots
        ]
        add_steps(self._program, phase._replace(roots=roots))
        self._copy_back(phase.roots, roots)


def plan_graph(
    program: Program,
    graph: Graph,
    batch: Shape,
    arguments: Sequence[View],
    results: Sequence[tuple[int, View]],
    codes: tuple[int, View] | None = None,
    *,
    may_fuse: bool = True,
    is_in_place: bool = False,
) -> None:
    """The views have their batch axes first. With `is_in_place`, a result's members are those of an argument."""
    nodes, values = without_marks(graph.nodes)
    planner = _Planner(program, nodes, may_fuse, is_in_place)
    known = _constants(nodes)
    for index, node in enumerate(nodes):
        if node.name == "argument":
            known[index] = Stack(arguments[node.detail], len(node.shape))
    roots = [(values[root], Stack(view, len(nodes[root].shape))) for root, view in [*results, *filter(None, [codes])]]
    info = codes and codes[1]
    if not batch:
        planner.add("the function", (), known, roots, info)
        return
    own = [(root, stack) for root, stack in roots if not stack.is_shared]
    free = free_nodes(nodes) | {index for index, node in enumerate(nodes) if _is_trifling(node)}
    costly = [index for index in range(len(nodes)) if not (graph.is_batched[index] or index in free or index in known)]
    shared = {
        index: Stack(
            program.temporary(f"shared {index}", nodes[index].shape, nodes[index].dtype), len(nodes[index].shape)
        )
        for index in set(needed(nodes, [root for root, _ in own], costly)).intersection(costly)
    }
    shared_roots = sorted(shared.items()) + [(root, stack) for root, stack in roots if stack.is_shared]
    planner.add("the work that all members share", (), known, shared_roots, None)
    if 0 not in batch:
        planner.add("the work of each member", batch, known | shared, own, info)
