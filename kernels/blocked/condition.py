"""The condition check of a large member. It writes the reciprocal condition number in the 1-norm.

An inverse gives its own norm. A solve gets the estimate of `lapack/condition.py`, whose first solve also takes a
scrambled vector. That finds the norm within `_MARGIN` n, for all but one matrix in about `_MARGIN`, so a member that is
further than that from the limit needs no more solves.
"""

from __future__ import annotations

from collections.abc import Callable

from ..abi.blocked_params import PROBES
from ..abi.lapack_params import CHOLESKY, LU, TRIANGULAR
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, minimum, span
from ..lang.algebra import epsilon, floor_pow2, lane_count, number, real, sqrt, where
from ..lang.matrices import transposed, zeros_like
from ..lang.strips import holds
from ..lang.types import LaneNumber, Matrix
from ..lapack.basics import magnitude, modulus
from ..lapack.frame import raise_status
from ..lapack.team import is_leader, larger, smaller, team_range
from .frame import kernel_of, member_of, rows_in
from .reductions import group_argmax, group_max, group_sum, one_norm
from .substitution import substitute
from .tiles import store_strip

_SOLVES = 5
_MARGIN = 1 << 20


@device
def _apply_inverse(args: Params, factor: Matrix, x: Matrix, cols: int, adjoint: bool, like: LaneNumber) -> None:
    method, view = args.method, args.factor
    for stage in range(2):
        upper = stage == 1
        is_flipped = upper if method == CHOLESKY else adjoint
        unit = upper == adjoint if method == LU else view.unit != 0
        if method != TRIANGULAR or upper == (view.above > 0) ^ adjoint:
            t, across = transposed(factor) if is_flipped else factor, minimum(args.team.width, 4 if cols > 1 else 1)
            substitute(args.team, t, x, view.rows, cols, across, like, upper=upper, unit=unit, conjugates=is_flipped)


@device
def _scrambled(i: int, like: LaneNumber) -> LaneNumber:
    """A number between -1 and 1 that has no pattern in common with a user's matrix."""
    bits = (i + 1) * 0x2545F491 & 0x7FFFFFFF
    bits = (bits ^ bits >> 15) * 0x2C1B3C6D & 0x7FFFFFFF
    return number(bits ^ bits >> 13, like) * 2.0**-30 - 1


@device
def _set_probes(team: Params, x: Matrix, n: int, scale: LaneNumber, like: LaneNumber) -> None:
    """Each has a 1-norm of at most `scale`."""
    for i in team_range(team, 0, n):
        for j in span(0, PROBES, lane_count(like)):
            store_strip(x, i, j, like)
        x[i, 0] = scale / n
        x[i, 1] = scale * (1 - 2 * (i & 1)) * (n + i) / (1.5 * number(n, scale)) / n
        x[i, 2] = scale * _scrambled(i, scale) / n


@device
def _estimate(args: Params, factor: Matrix, norm: LaneNumber, workspace: Pointer, like: LaneNumber) -> LaneNumber:
    team, n, x = args.team, args.factor.rows, rows_in(args.call, workspace, like)
    estimate = largest = rcond = zero = zeros_like(norm)
    for k in team_range(team, 0, n):
        largest = larger(largest, magnitude(factor[k, k]))
    scale = floor_pow2(group_max(team, workspace, largest))
    if args.method != CHOLESKY:
        scale = sqrt(scale)
    _set_probes(team, x, n, scale, like)
    for step in range(_SOLVES):
        cols = 1 if step else PROBES
        _apply_inverse(args, factor, x, cols, step & 1 == 1, like)
        if step & 1:
            best, peak = zero - 1, zero
            for i in team_range(team, 0, n):
                size = modulus(x[i])
                best, peak = larger(best, size), where(size > best, i, peak)
            _, peak = group_argmax(team, workspace, best, peak)
            for i in team_range(team, 0, n):
                x[i] = where(peak == i, scale, 0)
            continue
        for j in range(cols):
            total = zero
            for i in team_range(team, 0, n):
                length = modulus(x[i, j])
                total += length
                x[i, j] = where(length > 0, x[i, j] / length, 1) * scale
            total = group_sum(team, workspace, total)
            estimate = where(total == total, larger(estimate, total), 1 / zero)
        rcond = scale / norm / estimate
        if holds(rcond > epsilon(zero) * _MARGIN * n):
            break
    return rcond


@device
def _check(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    team, reals = args.team, real(like)
    norm = one_norm(team, workspace, member_of(args.sums, member, reals), args.sums.rows, args.sums.cols, reals)
    if args.inverse_sums.rows:
        view = args.inverse_sums
        rcond = (
            number(1, norm)
            / norm
            / one_norm(team, workspace, member_of(view, member, reals), view.rows, view.cols, reals)
        )
    else:
        rcond = _estimate(args, member_of(args.factor, member, like), norm, workspace, like)
    if is_leader(team):
        member_of(args.rcond, member, reals)[0] = smaller(rcond, number(1, rcond))
        if holds(rcond < epsilon(rcond)):
            raise_status(args)


def condition_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_check, scalar, lanes, memory_space)
