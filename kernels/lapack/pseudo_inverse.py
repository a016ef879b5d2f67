"""The step of `pinvh` between its eigenvectors and their product."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, span
from ..lang.algebra import abs1, number, number_from_bits, plus_product, real, where
from ..lang.types import LaneNumber
from .basics import divisor
from .frame import in_place, kernel_of, put_rank
from .team import lane_range, larger, sub_group_range


@device
def _divide_vectors(args: Params, member: int, workspace: Pointer, like: LaneNumber) -> None:
    team, views, n, zero = args.team, args.views, args.views.x.cols, real(like)
    v, x = in_place(args, views.a, member, like), in_place(args, views.x, member, like)
    w = in_place(args, views.values, member, zero)
    largest = larger(abs1(w[0]), abs1(w[n - 1]))
    absolute = number_from_bits(args.call.absolute_cutoff, 0, zero)
    cutoff = plus_product(absolute, number_from_bits(args.call.relative_cutoff, 0, zero), largest)
    dropped = largest * 0  # A value that has overflowed must give NaN, and not clear all the others.
    for k in lane_range(team, 0, n if member < args.call.members else 0):
        is_dropped = abs1(w[k]) <= cutoff
        scale, inverse = divisor(w[k])
        scale, inverse = where(is_dropped, dropped, scale), where(is_dropped, dropped, inverse)
        for i in sub_group_range(team, 0, views.x.rows):
            x[i, k] = (v[i, k] if views.a.rows else number(1, like)) * inverse * scale
    rank = zero
    for k in span(0, n if views.summary.rows else 0):
        rank = where(abs1(w[k]) > cutoff, rank + 1, rank)
    put_rank(args, member, rank)


@cache
def divide_vectors_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    """x gets a's columns divided by their sorted `values`, or zeros for values within the cutoff. It gives the rank.

    With no a, the columns are ones.
    """
    return kernel_of(_divide_vectors, scalar, lanes, memory_space)
