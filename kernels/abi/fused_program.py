"""The program of a fused kernel, which the planner writes and the compiler emits. It imports no Numba.

Strides and offsets are in the bytes of one member. A CPU's workspace has a member in each lane, and so is larger.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

from .lapack_params import LaunchParams, ResidentParams, Team, WorkspaceViews
from .scalars import GRANULE, ScalarType
from .spec import KernelSpec

MAX_WORDS = 92  # with the other parameters, they fill the 1,024 bytes that every SYCL device takes
IN_WORKSPACE, IN_GROUP = -1, -2  # a team's own memory, and the part of local memory that its group shares
REDUCTIONS = ("sum", "prod", "max", "min")
# Terms that need no arithmetic, and those that need at most one instruction.
FREE_TERMS = ("read", "literal", "number", "index", "conj", "neg", "real", "imag", "complex")
SIMPLE_TERMS = (
    *(*FREE_TERMS, *REDUCTIONS, "add", "sub", "mul", "div", "sqrt", "abs", "floor", "rint", "convert", "copysign"),
    *("select", "maximum", "minimum", "lt", "le", "eq", "and", "or", "xor", "not"),
)
ELEMENTARY_WORK = 24  # instructions of any other
FUSED_BODY = "builtin.fused_body"  # takes the parameters, the team's first member and its workspace

# An operand has two words, its address and its batch stride. A number has two, the bits of its parts.
Words = NamedTuple("Words", [(f"word{index}", int) for index in range(MAX_WORDS)])  # type: ignore[misc]


class FusedParams(NamedTuple):
    call: LaunchParams
    team: Team
    workspace_views: WorkspaceViews  # only its size counts
    words: Words


class Access(NamedTuple):
    """How a statement's indices reach the elements of an array."""

    word: int  # the first of its operand, or IN_WORKSPACE or IN_GROUP
    scalar: ScalarType
    strides: tuple[int, ...]  # along the statement's axes, and then along those of the reduction that it is in


class Term(NamedTuple):
    """An operation on earlier terms.

    The `detail` of a "read" is the index of its access, and that of a "number" its word. A "literal" has its value, an
    "index" its start and its steps along the axes, and a reduction the extents of its own axes.
    """

    name: str
    scalar: ScalarType
    operands: tuple[int, ...] = ()
    detail: Hashable = None


class Statement(NamedTuple):
    """It stores its last term through its first access, at every index of its shape."""

    shape: tuple[int, ...]
    terms: tuple[Term, ...]
    accesses: tuple[Access, ...]
    split: tuple[int, ...] = ()  # for each axis, the work-items of a team that share it
    tile: tuple[int, ...] = ()  # and the indices that one of them takes at a time
    unroll: int = 1  # the most steps of a reduction in one turn of its loop
    raises_status: bool = False  # if it stores any number but zero


class Stage(NamedTuple):
    """A kernel of `kernels/lapack/`, on operands that are in the workspace."""

    source: str
    template_args: tuple[Hashable, ...]
    params: tuple[int, ...]  # of its `ResidentParams`
    addresses: tuple[int, ...]  # those of them that are offsets in the workspace
    numbers: tuple[tuple[int, int], ...]  # and those that are copies of a word
    unrolls: bool
    work: int  # about its operations
    takes_leader: bool  # whether the team's first work-item runs it alone


def stage_spec(stage: Stage) -> KernelSpec:
    """What its lowering is stored under."""
    return KernelSpec(stage.source, stage.template_args, ResidentParams, unrolls_spans=stage.unrolls)


class Instruction(NamedTuple):
    form: int
    offsets: tuple[int, ...]  # of each of a statement's accesses, or of a stage's addresses


class Move(NamedTuple):
    """An operand's way into the workspace, or out of it. Its axes run from the slowest in memory to the fastest."""

    word: int
    scalar: ScalarType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int  # in the workspace
    workspace_strides: tuple[int, ...]
    is_dense: bool  # whether the elements of all members follow each other with no gap

    @property
    def size(self) -> int:
        """The bytes of one member."""
        return math.prod(self.shape) * self.scalar.size


class FusedProgram(NamedTuple):
    """A team loads its members' operands, runs the instructions in order, and stores the results."""

    lanes: int
    team: Team
    workspace_size: int  # of one lane of a team
    loads: tuple[Move, ...]
    forms: tuple[Statement | Stage, ...]
    instructions: tuple[Instruction, ...]
    stores: tuple[Move, ...]
    # A long program has each form's code once, and no `instructions`. This word has the address of a table of them, in
    # 32-bit integers, and the next has its size.
    table_word: int | None = None
    staged: tuple[Move, ...] = ()  # operands that all members share, of which a GPU's group takes one copy
    staged_size: int = 0

    @property
    def staged_start(self) -> int:
        """In local memory."""
        return -(-self.team.teams * self.workspace_size // GRANULE) * GRANULE

    @property
    def local_size(self) -> int:
        return self.staged_start + self.staged_size


class DirectProgram(NamedTuple):
    """One statement on operands in global memory. A work-item takes `lanes` neighbours along its last axis."""

    lanes: int
    statement: Statement


def axes_of_terms(statement: Statement) -> list[frozenset[int]]:
    """For each term, the axes along which it varies."""
    axes: list[frozenset[int]] = []
    for term in statement.terms:
        own = frozenset().union(*(axes[operand] for operand in term.operands))
        if term.name in ("read", "index"):
            own = frozenset(axis for axis, step in enumerate(steps_of(statement, term)) if step)
        elif term.name in REDUCTIONS:
            own = frozenset(axis for axis in own if axis < len(statement.shape))
        axes.append(own)
    return axes


def steps_of(statement: Statement, term: Term) -> tuple[int, ...]:
    """The strides of a "read", or the steps of an "index"."""
    if isinstance(term.detail, int):
        return statement.accesses[term.detail].strides
    assert isinstance(term.detail, tuple)
    return term.detail[1:]


def work_outside_reductions(statement: Statement) -> int:
    """About the operations for each index."""
    return sum(ELEMENTARY_WORK if term.name not in SIMPLE_TERMS else 1 for term in statement.terms)


def work_of(form: Statement | Stage) -> int:
    """About the operations on one member."""
    if isinstance(form, Stage):
        return form.work
    steps = sum(steps_in(term) * term.scalar.parts**2 for term in form.terms)
    return math.prod(form.shape) * (work_outside_reductions(form) + steps)


def steps_in(term: Term) -> int:
    """Those of a reduction. Any other term has none."""
    return math.prod(term.detail) if term.name in REDUCTIONS and isinstance(term.detail, tuple) else 0
