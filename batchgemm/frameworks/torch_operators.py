"""The two operators that stand for all our calls in a graph that PyTorch records. A key says which call."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from ..arrays.torch_tensors import torch_type
from ..call.cache import CALLS
from ..core.scalars import Scalars
from ..derivatives.operators import Operator, digest_of

LIBRARY = torch.library.Library("batchgemm", "DEF")
_SCHEMA = "(Tensor[] arguments, str key) -> Tensor[]"
_calls: dict[str, tuple[Operator, Scalars]] = {}


def call_of(key: str) -> tuple[Operator, Scalars]:
    if key not in _calls:
        raise LookupError(f"this graph has a call of {key.partition(':')[0]} from another process. Trace it again.")
    return _calls[key]


def _computed(arguments: Sequence[torch.Tensor], key: str) -> list[torch.Tensor]:
    operator, scalars = call_of(key)
    return operator.flattened(CALLS.run(operator.call(arguments, scalars)))


def _shaped(arguments: Sequence[torch.Tensor], key: str) -> list[torch.Tensor]:
    operator, _ = call_of(key)
    batches = operator.batches([argument.shape for argument in arguments])
    return [
        arguments[0].new_empty(
            (*torch.broadcast_shapes(*(batches[at] for at in sources)), *core), dtype=torch_type(dtype)
        )
        for core, dtype, sources in operator.outputs
    ]


def _defined(name: str, *tags: torch.Tag) -> torch._ops.OpOverload:
    LIBRARY.define(name + _SCHEMA, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout, *tags))
    LIBRARY.impl(name, _computed, "CompositeExplicitAutograd")
    torch.library.register_fake(f"batchgemm::{name}", _shaped, lib=LIBRARY)
    return getattr(torch.ops.batchgemm, name).default


CALL, CALL_AND_WAIT = _defined("call"), _defined("call_and_wait", torch.Tag.cudagraph_unsafe)


def recorded(operator: Operator, scalars: Scalars, arguments: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    key = digest_of(operator, scalars)
    _calls.setdefault(key, (operator, scalars))
    for argument, member in zip(arguments, operator.members, strict=True):
        for extent, wanted in zip(argument.shape[::-1], member.shape[::-1], strict=False):
            torch._check(bool(extent == wanted))  # Only the batch may stay symbolic.
    return (CALL_AND_WAIT if operator.waits else CALL)(list(arguments), key)
