"""Householder's reduction to tridiagonal or bidiagonal form, with one pass over the matrix for each reflector.

A step makes its reflector u from a row, and then goes over the rows below. It gives each the updates that earlier
reflectors still owe it, and multiplies it by u. A bidiagonal form works on the matrix and on its adjoint by turns, so
that all its products run along rows too.

The parts of a member share the rows, and each makes the reflector for itself. So they need nothing of each other within
a step, and a launch of several parts takes one step. The bits do not depend on the number of parts.
"""

from __future__ import annotations

from collections.abc import Callable

from ..abi.blocked_params import KEPT_PRODUCTS
from ..abi.lapack_params import SUM_BLOCK
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, div_mod_32, maximum, minimum, span, unrolled
from ..lang.algebra import (
    conj,
    in_all_lanes,
    lane_count,
    lane_of,
    minus_product,
    plus_product,
    real,
    where,
)
from ..lang.matrices import numbers, submatrix
from ..lang.types import LaneNumber, Matrix
from ..lapack.team import is_leader, lane_range, sync, team_range
from .frame import contiguous_member_of, kernel_of, member_of, rows_in
from .reductions import group_sum, rank_in, sub_group_sum, sub_groups_of
from .reflectors import make_reflector, note_tau
from .tiles import load_strip, positions, store_strip, strip_start

# The rows of the workspace. Element (i, j) is owed FIRST_LEFT[i] FIRST_RIGHT[j] + SECOND_LEFT[i] SECOND_RIGHT[j].
_FIRST_LEFT, _FIRST_RIGHT, _SECOND_LEFT, _SECOND_RIGHT, _REFLECTOR = range(5)
_MAX_ROWS, _MAX_HELD = 4, 16


@device
def _product_row(step: int) -> int:
    return div_mod_32(step + KEPT_PRODUCTS, KEPT_PRODUCTS)[1]


@device
def _earlier_strip(a: Matrix, row: int, exists: bool, j: int, start: int, n: int, like: LaneNumber) -> LaneNumber:
    places = positions(j, like)
    return where((places >= start) & (places < n), load_strip(a, row, j, like) if exists else like, 0)


@device
def _owed_updates(
    args: Params, member: int, step: int, k: int, work: Matrix, scratch: Pointer, like: LaneNumber
) -> None:
    """With the last reflector v and its product p, a Hermitian matrix is owed w v^H + v w^H, where w = p - c v."""
    team, n, lanes = args.team, args.n, lane_count(like)
    reflectors = contiguous_member_of(args.reflectors, member, like)
    products = contiguous_member_of(args.products, member, like)
    edge = k + (step & 1) if args.is_bidiagonal else k
    tau = member_of(args.taus, member, like)[step - 1, 0] if step else lane_of(like, 0)
    overlap = like
    for j in team_range(team, strip_start(k, like), n, lanes):
        v = _earlier_strip(reflectors, step - 1, step > 0, j, k, n, like)
        p = _earlier_strip(products, _product_row(step - 1), step > 0, j, edge, n, like)
        first_left, first_right = p, v
        if args.is_bidiagonal:
            first_left = _earlier_strip(products, _product_row(step - 2), step > 1, j, k, n, like)
            first_right = _earlier_strip(reflectors, step - 2, step > 1, j, edge, n, like)
        overlap = plus_product(overlap, conj(v), p)
        store_strip(work, _FIRST_LEFT, j, first_left)
        store_strip(work, _FIRST_RIGHT, j, conj(first_right))
        store_strip(work, _SECOND_LEFT, j, v)
        store_strip(work, _SECOND_RIGHT, j, conj(p))
    if not args.is_bidiagonal:
        half = in_all_lanes(real(conj(tau) * group_sum(team, scratch, overlap)) * 0.5, like)
        for j in team_range(team, strip_start(k, like), n, lanes):
            w = minus_product(load_strip(work, _FIRST_LEFT, j, like), half, load_strip(work, _SECOND_LEFT, j, like))
            store_strip(work, _FIRST_LEFT, j, w)
            store_strip(work, _SECOND_RIGHT, j, conj(w))
    sync(team)


@device
def _load_row(team: Params, a: Matrix, k: int, n: int, work: Matrix, like: LaneNumber) -> None:
    """The reflector is made from the conjugate of row k."""
    first_left, second_left = in_all_lanes(work[_FIRST_LEFT, k], like), in_all_lanes(work[_SECOND_LEFT, k], like)
    for j in team_range(team, strip_start(k, like), n, lane_count(like)):
        x = minus_product(load_strip(a, k, j, like), first_left, load_strip(work, _FIRST_RIGHT, j, like))
        x = minus_product(x, second_left, load_strip(work, _SECOND_RIGHT, j, like))
        store_strip(work, _REFLECTOR, j, conj(x))
    sync(team)


@device
def _update_and_multiply(
    args: Params, part: int, a: Matrix, k: int, start: int, work: Matrix, tau: LaneNumber, to: Matrix, like: LaneNumber
) -> None:
    """A sub-group takes `team.rows` rows at a time. They count from the last, so that each stays in one cache."""
    team, n, lanes = args.team, args.n, lane_count(like)
    totals, sums, held = numbers(like, _MAX_ROWS), numbers(like, _MAX_ROWS), numbers(like, _MAX_HELD)
    first_lefts, second_lefts = numbers(like, _MAX_ROWS), numbers(like, _MAX_ROWS)
    per_group, step = sub_groups_of(team) * team.rows, team.width * lanes
    run = SUM_BLOCK * step  # Longer plain sums would leave errors that pass for singular values.
    for skipped in span(part * per_group, n - k - 1, args.call.parts * per_group):
        last = n - 1 - skipped - (rank_in(team) >> team.log2_width) * team.rows
        for r in unrolled(team.rows):
            i = maximum(last - r, k + 1)  # A row that is taken twice gets the same numbers twice.
            totals[r] = like
            first_lefts[r] = in_all_lanes(work[_FIRST_LEFT, i], like)
            second_lefts[r] = in_all_lanes(work[_SECOND_LEFT, i], like)
        for first in span(strip_start(start, like), n if last > k else 0, run):
            for r in unrolled(team.rows):
                sums[r] = like
            for left in lane_range(team, first, minimum(first + run, n), lanes * team.cols):
                for s in unrolled(team.cols):
                    j = left + s * step if s == 0 or left + s * step < n else left
                    for r in unrolled(team.rows):
                        held[s * team.rows + r] = load_strip(a, maximum(last - r, k + 1), j, like)
                for s in unrolled(team.cols):
                    j = left + s * step
                    if s == 0 or j < n:
                        first_right = load_strip(work, _FIRST_RIGHT, j, like)
                        second_right = load_strip(work, _SECOND_RIGHT, j, like)
                        u = load_strip(work, _REFLECTOR, j, like)
                        for r in unrolled(team.rows):
                            x = minus_product(held[s * team.rows + r], first_lefts[r], first_right)
                            x = minus_product(x, second_lefts[r], second_right)
                            store_strip(a, maximum(last - r, k + 1), j, x)
                            sums[r] = plus_product(sums[r], x, u)
            for r in unrolled(team.rows):
                totals[r] += sums[r]
        for r in unrolled(team.rows):
            total = tau * sub_group_sum(team, totals[r])
            if last - r > k and rank_in(team) & (team.width - 1) == 0:
                to[0, last - r] = total


@device
def _reduce(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    team, n, work = args.team, args.n, rows_in(args.call, workspace, like)
    both, taus = contiguous_member_of(args.a, member, like), member_of(args.taus, member, like)
    reflectors = contiguous_member_of(args.reflectors, member, like)
    products = contiguous_member_of(args.products, member, like)
    bands = member_of(args.bands, member, real(like))
    for step in span(args.first_step, args.end_step):
        k = step >> args.is_bidiagonal
        start = k + (step & 1) if args.is_bidiagonal else k + 1
        a = submatrix(both, n, 0) if start == k else both
        _owed_updates(args, member, step, k, work, workspace, like)
        _load_row(team, a, k, n, work, like)
        diagonal = real(work[_REFLECTOR, k])
        tau, beta = make_reflector(team, submatrix(work, _REFLECTOR, 0), start, n, workspace, like)
        if part == 0:
            for j in team_range(team, 0, n, lane_count(like)):
                is_set = j >= strip_start(start, like)
                store_strip(reflectors, step, j, load_strip(work, _REFLECTOR, j, like) if is_set else like)
        if part == 0 and is_leader(team):
            note_tau(taus, step, tau)
            bands[k + start] = beta
            if not args.is_bidiagonal:
                bands[2 * k] = diagonal
        _update_and_multiply(args, part, a, k, start, work, tau, submatrix(products, _product_row(step), 0), like)
        sync(team)


def reduction_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_reduce, scalar, lanes, memory_space)
