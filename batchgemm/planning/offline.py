"""Plans for a GPU that is not here, so that its code can be compiled and read."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from ..arrays.operand import dense_form, dtype_named
from ..backends.base import Device
from .execution import Execution
from .factors import factor_kind
from .options import Options
from .request import Request

# The least that a work-group can have on any GPU of the architecture.
_LOCAL_MEMORY_SIZES = {"sm_70": 96 << 10, "sm_75": 64 << 10, "sm_80": 99 << 10, "sm_90": 227 << 10}
_BATCH = 1 << 16


def offline_execution(
    target: str, dtype: str, shape: tuple[int, int, int], ops: str = "NN", options: Options | None = None
) -> Execution:
    """For a large batch of dense, row-major members."""
    (m, n, k), own = shape, dtype_named(dtype)
    device = Device(target, target, "gpu", True, 1, 1024, _LOCAL_MEMORY_SIZES[target], architecture=target)
    context: Any = SimpleNamespace(device=device)
    shapes = (_BATCH, m, k) if ops[0] == "N" else (_BATCH, k, m), (_BATCH, k, n) if ops[1] == "N" else (_BATCH, n, k)
    a, b = (dense_form(each, own) for each in shapes)
    one, zero = factor_kind(1), factor_kind(0)
    return Execution(Request("compile", context, a, b, None, None, ops[0], ops[1], one, zero, None, options))
