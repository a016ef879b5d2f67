"""How a kernel tells the host that a result of real inputs must stay complex."""

from __future__ import annotations

from ..abi.scalars import SCALAR_TYPES
from ..lang import Params, Pointer, device, pointer, unrolled
from ..lang.algebra import lane_count, real, to_int, where
from ..lang.matrices import zeros_like
from ..lang.types import LaneNumber, Mask
from .team import is_leader

_INT32 = Pointer(SCALAR_TYPES["int32"], aligned=True)


@device
def report_complex(args: Params, first: int, is_not_real: Mask, like: LaneNumber) -> None:
    """Set the word after the status word. It may lie across a bus, so a team stores it at most once."""
    flags, found = where(is_not_real, 1, real(zeros_like(like))), 0
    for lane in unrolled(lane_count(like)):
        found |= to_int(flags, lane) if first + lane < args.call.members else 0
    if found and args.call.status and is_leader(args.team):
        pointer(args.call.status, _INT32)[1] = 1
