"""What the code of a fused kernel's body can reach: its parameters, its workspace and its work-item's ids."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from llvmlite import ir

from ..abi.conventions import GLOBAL
from ..abi.fused_program import IN_GROUP, IN_WORKSPACE, FusedParams
from ..abi.lapack_params import Team
from ..abi.spec import param_names
from ..lang.emit import Builder, Value, call
from ..lang.types import I8, I32, I64

_PARAMS = param_names(FusedParams)


@dataclass(frozen=True)
class Scope:
    builder: Builder
    params: Value
    first: Value  # the team's first member
    workspace: Value  # the team's
    lanes: int
    team: Team
    staged_start: int = 0

    def param(self, name: str) -> Value:
        return self.builder.load(self.builder.gep(self.params, [I64(_PARAMS.index(name))]))

    def word(self, index: int) -> Value:
        return self.param(f"words.word{index}")

    def pointer(self, address: Value) -> Value:
        return self.builder.inttoptr(address, I8.as_pointer(GLOBAL))

    def member_at(self, word: int, member: Value) -> Value:
        """The address of a member of an operand."""
        return self.builder.gep(self.pointer(self.word(word)), [self.builder.mul(member, self.word(word + 1))])

    def in_workspace(self, offset: Value) -> Value:
        return moved(self.builder, self.workspace, self.builder.mul(offset, I32(self.lanes), flags=["nsw"]))

    def in_local_memory(self, offset: Value | int) -> Value:
        return moved(self.builder, call(self.builder, "builtin.group_memory", self.workspace.type), offset)

    def start_of(self, word: int, offset: Value) -> Value:
        """For an `Access.word`."""
        if word == IN_WORKSPACE:
            return self.in_workspace(offset)
        start = self.in_local_memory(self.staged_start) if word == IN_GROUP else self.pointer(self.word(word))
        return moved(self.builder, start, offset)

    def item(self, count: int) -> Value:
        """The work-item's index among `count` neighbours, which is a power of two."""
        item = self.builder.trunc(call(self.builder, "builtin.local_id", I64), I32)
        return self.builder.and_(item, I32(count - 1))

    def barrier(self) -> None:
        call(self.builder, "builtin.barrier", ir.VoidType(), convergent=True)


def moved(builder: Builder, address: Value, distance: Value | int) -> Value:
    return builder.gep(address, [I64(distance) if isinstance(distance, int) else distance], inbounds=True)


@contextmanager
def counted(builder: Builder, count: int) -> Iterator[Value | None]:
    """A loop of one turn or more. It gives the 32-bit turn, or None if there is only one."""
    if count == 1:
        yield None
        return
    before, body = builder.block, builder.append_basic_block("turn")
    builder.branch(body)
    builder.position_at_end(body)
    turn = builder.phi(I32)
    turn.add_incoming(I32(0), before)
    yield turn
    following = builder.add(turn, I32(1), flags=["nsw", "nuw"])
    turn.add_incoming(following, builder.block)
    after = builder.append_basic_block("after")
    builder.cbranch(builder.icmp_signed("<", following, I32(count)), body, after)
    builder.position_at_end(after)
