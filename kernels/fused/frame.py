"""The part of a fused kernel that is the same for every program: it finds a team's members and its workspace."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir
from numba.core import types

from ..abi.fused_program import FUSED_BODY
from ..abi.scalars import SCALAR_TYPES
from ..lang import LOCAL, Params, Pointer, device, div_mod, group_id, group_memory, local_id
from ..lang.emit import Intrinsic, call, intrinsic
from ..lang.types import LaneNumber
from ..lapack.frame import kernel_of

_LOCAL_MEMORY = Pointer(SCALAR_TYPES["float32"], LOCAL, aligned=True)


@intrinsic
def _run_program(args: Params, first: types.Integer, workspace: Pointer) -> Intrinsic:
    return types.void, lambda builder, *values: call(builder, FUSED_BODY, ir.VoidType(), *values, convergent=True)


@device
def _body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
    _run_program(args, first, workspace)


def _in_local_memory(args: Params) -> None:
    """It has no loop over units, out of which LLVM would hoist every address and so hold it in a register."""
    team = div_mod(local_id(), args.team.size)[0] & (args.team.teams - 1)
    workspace = group_memory(_LOCAL_MEMORY) + team * args.workspace_views.size
    _run_program(args, group_id() * args.team.teams + team, workspace)


def fused_kernel(lanes: int, memory_space: str) -> Callable[[Params], None]:
    """The linker adds the body, from the spec's program."""
    if memory_space == "local":
        return _in_local_memory
    return kernel_of(_body, SCALAR_TYPES["float32"], lanes, memory_space)
