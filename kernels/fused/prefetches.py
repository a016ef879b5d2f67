"""A CPU fetches the cache lines of its next members while it computes, a few at a time so that none waits."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils

from ..abi.fused_program import Move
from ..abi.scalars import CACHE_LINE
from ..lang.emit import call
from ..lang.types import I64
from .scope import Scope

_MOST_AT_ONCE = 24  # lines


class Prefetcher:
    """One count of the work that is done tells how far it is in each operand."""

    def __init__(self, scope: Scope, moves: Sequence[Move], work: int) -> None:
        """`work` is the sum of all that `advance` is given for one turn of the kernel."""
        self._builder = builder = scope.builder
        following = builder.add(scope.first, I64(scope.lanes))
        dense = [move for move in moves if move.is_dense]
        self._starts = [builder.ptrtoint(scope.member_at(move.word, following), I64) for move in dense]
        self._sizes = [move.size * scope.lanes for move in dense]
        self._work = max(work, 1)
        self._done = cgutils.alloca_once_value(builder, I64(0))

    def advance(self, work: int) -> None:
        """Fetch the share of each operand that goes with so much work."""
        builder = self._builder
        done = builder.load(self._done)
        for start, size in zip(self._starts, self._sizes, strict=True):
            first = builder.add(start, builder.lshr(builder.mul(done, I64((size << 16) // self._work)), I64(16)))
            for line in range(min(-(-size * work // self._work // CACHE_LINE), _MOST_AT_ONCE)):
                call(builder, "builtin.prefetch", ir.VoidType(), builder.add(first, I64(line * CACHE_LINE)))
        builder.store(builder.add(done, I64(work)), self._done)
