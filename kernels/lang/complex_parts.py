"""Makes complex `LaneNumber`s from real ones."""

from __future__ import annotations

from ..abi.scalars import SCALAR_TYPES
from .algebra import assembled
from .emit import Intrinsic, intrinsic
from .types import LaneNumber


@intrinsic
def complex_of(real: LaneNumber, imag: LaneNumber) -> Intrinsic:
    kind = LaneNumber(SCALAR_TYPES[f"complex{16 * real.scalar.size}"], real.lanes)
    return kind, lambda builder, *parts: assembled(builder, kind, list(parts))


@intrinsic
def from_parts(real: LaneNumber, imag: LaneNumber, like: LaneNumber) -> Intrinsic:
    """In the type of `like`. A real type drops `imag`."""
    return like, lambda builder, real, imag, _: assembled(builder, like, [real, imag])
