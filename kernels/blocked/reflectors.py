"""Householder reflectors, H = I - tau v v^H, along a row of the workspace. One that is not needed is all zeros."""

from __future__ import annotations

from ..abi.lapack_params import SUM_BLOCK
from ..lang import Params, Pointer, device, minimum, span
from ..lang.algebra import (
    abs2,
    floor_pow2,
    imag,
    in_all_lanes,
    inverse_power,
    lane_count,
    lane_of,
    number,
    plus_abs2,
    real,
    sqrt,
    where,
)
from ..lang.types import LaneNumber, Matrix
from ..lapack.basics import magnitude, reciprocal
from ..lapack.sums import compensated_add
from ..lapack.team import larger, sync, team_range
from .reductions import group_max, group_sum
from .tiles import load_strip, positions, store_strip, strip_start


@device
def make_reflector(
    team: Params, x: Matrix, start: int, n: int, scratch: Pointer, like: LaneNumber
) -> tuple[LaneNumber, LaneNumber]:
    """As LAPACK's larfg, on a row from `start` on, which becomes v. It returns tau and beta.

    The caller has waited for the row. What lies before `start` in its strip becomes zero.
    """
    lanes, first = lane_count(like), strip_start(start, like)
    alpha = x[0, start] if start < n else lane_of(like, 0)
    sizes = squares = error = real(like)
    for j in team_range(team, first, n, lanes):
        sizes = larger(sizes, where(positions(j, like) > start, magnitude(load_strip(x, 0, j, like)), 0))
    largest = group_max(team, scratch, sizes)
    power = floor_pow2(larger(largest, magnitude(alpha)))
    scales, run = in_all_lanes(inverse_power(power), like), SUM_BLOCK * team.size * lanes
    for left in span(first, n, run):
        block = real(like)
        for j in team_range(team, left, minimum(left + run, n), lanes):
            block = plus_abs2(block, where(positions(j, like) > start, load_strip(x, 0, j, like), 0) * scales)
        squares, error = compensated_add(squares, error, block)
    top = alpha * inverse_power(power)
    norm = sqrt(abs2(top) + group_sum(team, scratch, squares))
    is_done = (largest == 0) & (imag(alpha) == 0)
    beta = where(real(top) < 0, norm, -norm)
    factor = in_all_lanes(where(is_done, 0, reciprocal(top - beta)), like)
    head = in_all_lanes(where(is_done, 0, number(1, norm)), like)
    for j in team_range(team, first, n, lanes):
        places, tail = positions(j, like), load_strip(x, 0, j, like) * scales * factor
        store_strip(x, 0, j, where(places > start, tail, where(places == start, head, 0)))
    sync(team)
    return where(is_done, 0, (beta - top) / beta), where(is_done, real(alpha), beta * power)


@device
def note_tau(taus: Matrix, k: int, tau: LaneNumber) -> None:
    """A block of reflectors needs the reciprocal, and any will do for a reflector of zeros."""
    taus[k, 0], taus[k, 1] = tau, where(magnitude(tau) == 0, 1, reciprocal(tau))
