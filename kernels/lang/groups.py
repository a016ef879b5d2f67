"""A work-item's place in the launch. Launches are one-dimensional."""

from __future__ import annotations

from llvmlite import ir
from numba.core import types

from .emit import Word, call, word
from .types import I64


@word
def group_id() -> Word:
    return types.int64, lambda builder: call(builder, "spelled.group_id", I64)


@word
def local_id() -> Word:
    return types.int64, lambda builder: call(builder, "spelled.local_id", I64)


@word
def barrier() -> Word:
    """Wait for the whole work-group, and see what it wrote to local memory."""
    return types.void, lambda builder: call(builder, "spelled.barrier", ir.VoidType(), convergent=True)
