"""A phase that does not fit on the chip: a step for each product, routine and chain of element-wise operations."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterator
from dataclasses import replace

from batchgemm_kernels.abi.fused_program import DirectProgram, Statement, work_of
from batchgemm_kernels.abi.lapack_params import Team
from batchgemm_kernels.abi.scalars import GRANULE

from ...core.arithmetic import balanced_size, ceil_div
from ...core.dtypes import DType, Shape
from ...core.launch import NULL, Address, View
from ...core.layout import dense_layout, row_major_strides
from ...core.program import LoopAxis, Program
from ...core.signature import Operands
from ..copying import add_copy
from .contraction import add_contraction
from .graph import AxisIndex, mapped
from .memory import placed
from .phase import Phase, Stack
from .schedule import Assignment, Contraction, Item, Schedule, copying
from .statements import ParamWords, statement_of
from .step import FusedKernel, add_launches

MAX_TEMPORARIES = {"cpu": 16 << 20, "gpu": 128 << 20}  # bytes, unless one member needs more
_TEMPORARIES = "temporary intermediates"
_GPU_GROUP_SIZE = 256


def _views_of(item: Item) -> list[View]:
    if isinstance(item, Assignment):
        return [item.target, *item.reads]
    if isinstance(item, Contraction):
        return [view for view in item if view]
    return [*item.inputs, *item.results.values()]


class _Steps:
    def __init__(self, phase: Phase) -> None:
        self._phase = phase
        self._sizes: dict[Hashable, int] = {}
        stacks = [*phase.given.values(), *(stack for _, stack in phase.roots)]
        self._stacks = {f"array {position}": stack for position, stack in enumerate(stacks)}
        members = [stack.member._replace(address=Address(name)) for name, stack in self._stacks.items()]
        given, targets = dict(zip(phase.given, members, strict=False)), members[len(phase.given) :]
        self._places: dict[int, View] = {}
        for (root, stack), target in zip(phase.roots, targets, strict=True):
            if stack.members.layout.shape == phase.batch and stack.view != phase.codes:
                self._offer(root, target)
        schedule = Schedule(phase.nodes, [root for root, _ in phase.roots], given, self._allocate, is_on_chip=False)
        self._items = schedule.items
        self._codes: View | None = None
        for (root, stack), target in zip(phase.roots, targets, strict=True):
            view = schedule.view_of(root)
            if view.address != target.address and 0 not in target.layout.shape:
                self._items.append(copying(target, view))
            if stack.view == phase.codes:
                self._codes = target
        touched = [[view.address.buffer for view in _views_of(item)] for item in self._items]
        self._offsets, self.member_size = placed(self._sizes, touched, GRANULE)

    def _offer(self, root: int, target: View) -> None:
        """Let the node that a result is, or is a transpose of, be computed in the result's own memory."""
        node = self._phase.nodes[root]
        if node.name != "view":
            self._places.setdefault(root, target)
            return
        source = self._phase.nodes[node.operands[0]]
        moving = {index.axis: axis for axis, index in enumerate(node.detail) if index.step}
        is_plain = all(index.start == 0 and index.step in (0, 1) for index in node.detail)
        is_whole = all(node.shape[own] == source.shape[axis] for own, axis in moving.items())
        if (
            is_plain
            and is_whole
            and math.prod(node.shape) == math.prod(source.shape) == math.prod(node.shape[own] for own in moving)
        ):
            inverse = tuple(
                AxisIndex(0, 1, moving[own]) if own in moving else AxisIndex() for own in range(len(node.shape))
            )
            self._places.setdefault(node.operands[0], mapped(target, inverse, source.shape))

    def _allocate(self, node: int, shape: Shape, dtype: DType, is_dense: bool) -> View:
        layout = dense_layout(shape, dtype, GRANULE)
        if node in self._places and not (is_dense and self._places[node].layout.strides != layout.strides):
            return self._places[node]
        self._sizes[name := f"buffer {len(self._sizes)}"] = layout.nbytes
        return View(Address(name), layout)

    def add(self, program: Program, origin: Shape, batch: Shape, loop: list[LoopAxis]) -> None:
        """Add the steps for the part of the batch that starts at `origin`, which the host's `loop` moves."""
        count = math.prod(batch)
        if self._sizes:
            program.reserve(_TEMPORARIES, self.member_size * count)

        def stack_of(view: View, position: int = 0) -> Stack:
            buffer, layout = view.address.buffer, view.layout
            if buffer in self._sizes:
                start = Address(_TEMPORARIES, self._offsets[buffer] * count)
                strides, aligned_to = row_major_strides(batch, self._sizes[buffer]), GRANULE
            else:
                members = self._stacks[str(buffer)].members
                strides = members.layout.broadcast_to(self._phase.batch).strides
                start = members.address.shifted(sum(map(math.prod, zip(origin, strides, strict=True))))
                turns = [axis.strides.get(str(start.buffer), 0) for axis in loop]
                aligned_to = math.gcd(members.layout.alignment, start.offset - members.address.offset, *turns)
            program.aliases[alias := f"{self._phase.title}: {buffer} at {position}"] = start.buffer
            whole = View(Address(alias, start.offset), layout._replace(alignment=aligned_to))
            return Stack(
                whole.restrided(view.address.offset, batch + layout.shape, strides + layout.strides), len(layout.shape)
            )

        for item in self._items:
            views = [stack_of(view, position).view for position, view in enumerate(_views_of(item))]
            if isinstance(item, Contraction):
                add_contraction(program, views[0], views[1], views[2] if item.b else None)
            elif not isinstance(item, Assignment):
                signature = item.call.signature(program.device)
                names = [*(operand.name for operand in signature.inputs), *item.results]
                signature.plan(program, Operands(signature, batch + item.batch, dict(zip(names, views, strict=True))))
            elif _is_copy(item) and item.target != self._codes:
                add_copy(program, *views)
            else:
                words = ParamWords()
                statement = statement_of(item, lambda view, words=words: words.operand(stack_of(view).members), words)  # type: ignore[misc]
                raises_status = item.target == self._codes
                add_launches(program, _direct(program, statement._replace(raises_status=raises_status), words), batch)

    def loop_axis(self, axis: int, turns: int, step: int) -> LoopAxis:
        strides = {
            str(stack.view.address.buffer): stack.members.layout.broadcast_to(self._phase.batch).strides[axis] * step
            for stack in self._stacks.values()
        }
        return LoopAxis(turns, strides)


def _with_aliases(axis: LoopAxis, program: Program) -> LoopAxis:
    strides = {alias: axis.strides.get(str(buffer), 0) for alias, buffer in program.aliases.items()}
    return axis._replace(strides=strides)


def _is_copy(assignment: Assignment) -> bool:
    """Whether the kernel that is there for every shape can do it."""
    names, (source, *_) = [term.name for term in assignment.terms], assignment.terms
    widens = source.scalar.is_integral or not assignment.terms[-1].scalar.is_integral
    return names == ["read"] or (names == ["read", "convert"] and widens and not source.scalar.is_complex)


def _direct(program: Program, statement: Statement, words: ParamWords) -> FusedKernel:
    device, lanes, team = program.device, 1, Team()
    *lines, length = statement.shape or (1,)
    if device.kind == "cpu":
        widest = max(term.scalar.real.size for term in statement.terms)
        lanes = min(device.vector_unit.vector_size // max(widest, 4), 1 << length.bit_length() - 1)
    else:
        team = Team(teams=min(_GPU_GROUP_SIZE, device.max_group_size))
    operations = dict.fromkeys(term.name for term in statement.terms if term.operands)
    return FusedKernel(
        DirectProgram(lanes, statement),
        device,
        team,
        words,
        [f"element-wise: {', '.join(operations) or 'copy'}"],
        cycles=8 + 2 * work_of(statement) / math.prod(statement.shape),
        units=math.prod(lines) * ceil_div(length, lanes),
        raises_status=statement.raises_status,
    )


def _parts(batch: Shape, max_members: int) -> Iterator[tuple[Shape, Shape, Shape]]:
    """Runs of equal parts of the batch: where each run starts, the shape of its parts, and how many there are."""
    runs = []
    for extent in reversed(batch):
        step = balanced_size(extent, max(max_members, 1))
        turns, rest = divmod(extent, step)
        runs.append([(0, step, turns), *([(extent - rest, rest, 1)] if rest else [])])
        max_members //= extent
    for run in itertools.product(*reversed(runs)):
        origin, shape, turns_along = zip(*run, strict=True) if run else ((), (), ())
        yield origin, shape, turns_along


def add_steps(program: Program, phase: Phase) -> None:
    """The batch is taken in parts, so that the intermediates stay bounded."""
    steps = _Steps(phase)
    max_members = MAX_TEMPORARIES.get(program.device.kind, 0) // steps.member_size if steps.member_size else 1 << 62
    for origin, shape, turns in _parts(phase.batch, max_members):
        loop = [steps.loop_axis(axis, count, shape[axis]) for axis, count in enumerate(turns) if count > 1]
        # A routine's own failures are only a part of the codes, which raise the status word themselves.
        part = replace(program, blocks=[], status=NULL)
        steps.add(part, origin, shape, loop)
        if not loop:
            program.blocks += part.blocks
        elif not any(block.loop for block in part.blocks):
            program.add(part.steps, [_with_aliases(axis, program) for axis in loop])
        else:  # Loops do not nest, so each turn is planned for itself.
            for turn in itertools.product(*map(range, turns)):
                start = tuple(first + count * extent for first, count, extent in zip(origin, turn, shape, strict=True))
                steps.add(replace(program, status=NULL), start, shape, [])
