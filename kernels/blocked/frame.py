"""What every kernel for large members does around its algorithm: it finds its member and workspace, and reports."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.blocked_params import SCRATCH
from ..abi.scalars import SCALAR_TYPES, ScalarType
from ..abi.workspace_pool import WORKSPACE_SIZE
from ..lang import LOCAL, Params, Pointer, device, div_mod_32, group_id, group_memory, pointer
from ..lang.algebra import lane_of
from ..lang.matrices import matrix, zeros_like
from ..lang.strips import element_size
from ..lang.types import LaneNumber, Matrix
from ..lang.workspace_pool import acquire_workspace, release_workspace
from ..lapack.frame import merged_code, raise_status
from ..lapack.team import is_leader

_INT32 = Pointer(SCALAR_TYPES["int32"], aligned=True)
_LOCAL_WORDS = Pointer(SCALAR_TYPES["int32"], LOCAL, aligned=True)


@device
def _in_local_memory(call: Params) -> Pointer:
    return group_memory(_LOCAL_WORDS)


@device
def _in_global_memory(call: Params) -> Pointer:
    return pointer(call.workspace + group_id() * call.workspace_size, _INT32)


@device
def _in_the_pool(call: Params) -> Pointer:
    if call.workspace_size > WORKSPACE_SIZE:
        return _in_global_memory(call)
    return pointer(acquire_workspace(call.workspace), _INT32)


@device
def _release_to_pool(call: Params, workspace: Pointer) -> None:
    if call.workspace_size <= WORKSPACE_SIZE:
        release_workspace(workspace)


@device
def _keep(call: Params, workspace: Pointer) -> None:
    pass


@cache
def kernel_of(body: Callable[..., None], scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    """Runs `body(args, member, part, workspace, like)`, where `like` is a strip of zeros. A group is one team."""
    kind = LaneNumber(scalar, lanes)
    acquire = {"pool": _in_the_pool, "local": _in_local_memory, "global": _in_global_memory}[memory_space]
    release = _release_to_pool if memory_space == "pool" else _keep

    def kernel(args: Params) -> None:
        member, part = div_mod_32(group_id(), args.call.parts)
        workspace = acquire(args.call)
        body(args, member, part, workspace, zeros_like(kind))
        release(args.call, workspace)

    return kernel


@device
def member_of(view: Params, member: int, like: LaneNumber) -> Matrix:
    start = pointer(view.address + member * view.batch_stride, _INT32)
    return matrix(start, view.row_stride, view.col_stride, lane_of(like, 0))


@device
def contiguous_member_of(view: Params, member: int, like: LaneNumber) -> Matrix:
    start = pointer(view.address + member * view.batch_stride, _INT32)
    return matrix(start, view.row_stride, element_size(like), lane_of(like, 0))


@device
def index_of(view: Params, member: int, i: int) -> Pointer:
    return pointer(view.address + member * view.batch_stride + i * view.row_stride, _INT32)


@device
def rows_in(call: Params, workspace: Pointer, like: LaneNumber) -> Matrix:
    size = element_size(like)
    return matrix(workspace + SCRATCH, call.pitch * size, size, lane_of(like, 0))


@device
def report(args: Params, member: int, code: int) -> None:
    """The parts of a member may race here, since they report the same code."""
    if code and args.call.info and is_leader(args.team):
        info = pointer(args.call.info + member * args.call.info_stride, _INT32)
        info[0] = merged_code(info[0], code, args.call.strict)
        raise_status(args)
