"""What `expm` of a large member does between its products: it chooses the scaling, combines powers and guards squares.

The approximant is Taylor's polynomial of degree 18, in the five products of Bader, Blanes and Casas (2019), since a
solve would cost more than the squarings that it saves. With F0 to F4 as combinations of A, A^2, A^3 and A^6, and
G = F0 F1 + F2, it is F3 + (F4 + G) G. We take their constant terms out of the products, so that zeros give exact ones.

The host cannot know how many squarings a member needs. It launches a fixed number, of which the first are idle. One
work-group does any beyond those.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ..abi.blocked_params import DIAGONAL, FIRST_FACTORS, GENERAL, LOWER, UPPER
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, minimum, span, unrolled
from ..lang.algebra import (
    exponent,
    in_all_lanes,
    lane_count,
    lane_of,
    plus_product,
    real,
    times_power_of_two,
    to_int,
    where,
)
from ..lang.matrices import matrix, numbers, start_of, submatrix, transposed, zeros_like
from ..lang.strips import element_size, holds
from ..lang.types import LaneNumber, Matrix
from ..lapack.exponential import ceiling, log2
from ..lapack.team import is_leader, lane_range, larger, smaller, sub_group_range, sync, team_range
from ..lapack.triangular_exponential import restore_bands
from .frame import contiguous_member_of, index_of, kernel_of, member_of
from .reductions import is_upper, one_norm
from .tiles import load_strip, positions, read_strip, store_strip, write_strip

_F0 = -1.00365581030144618e-01, -8.02924648241156932e-03, -8.92138498045729985e-04, 0.0
_F1 = 0.0, -9.23364619367118555e-02, -1.69364939002081723e-02, -1.40086798182036094e-05
_F2 = -6.76404519071381882e-02, 6.75961301770459655e-02, 2.95552570429315521e-02, -1.39180257516060693e-05
_F3 = 3.97849749499645078e-01, 1.36783778460411720e00, 4.98289622525382669e-01, -6.37898194594723280e-04
_F4 = 1.68015813878906206e00, 5.71779846478865511e-02, -6.98210122488052056e-03, 3.34975017086070471e-05
_F2_CONSTANT, _F4_CONSTANT = -9.04316832390810593e-02, -1.09676396052962062e01
_SUMMAND = tuple(f3 + _F2_CONSTANT * f4 for f3, f4 in zip(_F3, _F4, strict=True))
_G_IN_SUMMAND = _F4_CONSTANT + 2 * _F2_CONSTANT
_LOG2_RADIUS = math.log2(1.09)  # within which the backward error is below a double's rounding
_FACTOR, _SQUARINGS, _ZEROS = range(3)  # the rows of the state
_ROWS_AT_ONCE = 4


@device
def _launched_squarings(squarings: int, launched: int) -> int:
    """The rest come in pairs, so that they end where they start."""
    return squarings if squarings <= launched else launched - ((squarings - launched) & 1)


@device
def _choose_scaling(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    """A power from the 19th on is a product of sixth powers, squares and cubes. The last two are 7 / 19 at most."""
    team, n, reals = args.team, args.a.rows, real(like)
    a, power = member_of(args.a, member, like), member_of(args.power, member, reals)[0]
    sums, parts = member_of(args.sums, member, reals), args.sums.rows // 3
    low_powers = sixth = zero = zeros_like(power)
    for k in range(3):
        size = log2(one_norm(team, workspace, submatrix(sums, k * parts, 0), parts, n, reals))
        low_powers, sixth = size / 2 if k == 0 else larger(low_powers, size / 3) if k == 1 else low_powers, size / 6
    halvings = ceiling(larger(zero, (12 * smaller(sixth, low_powers) + 7 * low_powers) / 19 - _LOG2_RADIUS))
    zeros = GENERAL
    for k in range(2 if holds(power > 0) else 0):
        zeros += (LOWER if k else UPPER) if is_upper(team, transposed(a) if k else a, n, n, workspace) else 0
    squarings = to_int(halvings + exponent(power), 0) if zeros != DIAGONAL and holds(power > 0) else 0
    bands, upper = member_of(args.bands, member, like), transposed(a) if zeros == LOWER else a
    for k in team_range(team, 0, 2 * n - 1 if zeros != GENERAL else 0):
        bands[k] = upper[k >> 1, (k + 1) >> 1]
    launched = args.sizes.rows - 2
    used = _launched_squarings(squarings, launched)
    for k in team_range(team, 0, args.sizes.rows):
        index_of(args.sizes, member, k)[0] = n if (k == used & 1 if k < 2 else k - 2 < used) else 0
    if is_leader(team):
        state = member_of(args.state, member, reals)
        state[_FACTOR] = times_power_of_two(zero + 1, where(power > 0, 0 - halvings, 0)) + power * 0
        state[_SQUARINGS], state[_ZEROS] = squarings, zeros


@device
def _combination(powers: tuple[LaneNumber, ...], c: tuple[float, ...]) -> LaneNumber:
    return powers[3] * c[3] + powers[2] * c[2] + powers[1] * c[1] + powers[0] * c[0]


@device
def _combine(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    """The terms get F0, F1 and F2. Once the last has become G, the first two get F4 + G and what is added."""
    team, n = args.team, args.a.rows
    a, powers = contiguous_member_of(args.a, member, like), contiguous_member_of(args.powers, member, like)
    terms = contiguous_member_of(args.terms, member, like)
    factor = in_all_lanes(member_of(args.state, member, real(like))[_FACTOR], like)
    square = factor * factor
    cube = square * factor
    for i in sub_group_range(team, part * args.rows_per_part, minimum((part + 1) * args.rows_per_part, n)):
        for j in lane_range(team, 0, n, lane_count(like)):
            scaled = (
                load_strip(a, i, j, like) * factor,
                load_strip(powers, i, j, like) * square,
                load_strip(powers, n + i, j, like) * cube,
                load_strip(powers, 2 * n + i, j, like) * cube * cube,
            )
            if args.stage == FIRST_FACTORS:
                store_strip(terms, i, j, _combination(scaled, _F0))
                store_strip(terms, n + i, j, _combination(scaled, _F1))
                store_strip(terms, 2 * n + i, j, _combination(scaled, _F2))
            else:
                g, one = load_strip(terms, 2 * n + i, j, like), where(positions(j, like) == i, 1, real(like))
                store_strip(terms, i, j, _combination(scaled, _F4) + g)
                store_strip(terms, n + i, j, _combination(scaled, _SUMMAND) + g * _G_IN_SUMMAND + one)


@device
def _square(team: Params, to: Matrix, x: Matrix, n: int, like: LaneNumber) -> None:
    sums = numbers(like, _ROWS_AT_ONCE)
    for top in sub_group_range(team, 0, (n + _ROWS_AT_ONCE - 1) // _ROWS_AT_ONCE):
        for j in lane_range(team, 0, n, lane_count(like)):
            for r in unrolled(_ROWS_AT_ONCE):
                sums[r] = like
            for k in span(0, n):
                strip = read_strip(x, k, j, n, like)
                for r in unrolled(_ROWS_AT_ONCE):
                    element = x[minimum(top * _ROWS_AT_ONCE + r, n - 1), k]
                    sums[r] = plus_product(sums[r], in_all_lanes(element, like), strip)
            for r in unrolled(_ROWS_AT_ONCE):
                write_strip(to, minimum(top * _ROWS_AT_ONCE + r, n - 1), j, n, sums[r])
    sync(team)


@device
def _after_product(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    """It gives a triangular member its exact bands. After the last product, it does the squarings that are left."""
    team, n, state = args.team, args.x.rows, member_of(args.state, member, real(like))
    squarings, zeros = to_int(state[_SQUARINGS], 0), to_int(state[_ZEROS], 0)
    used = _launched_squarings(squarings, args.launched)
    if args.remaining > used:
        return
    x, spare = member_of(args.x, member, like), member_of(args.spare, member, like)
    one, left = lane_of(like, 0), squarings - used + args.remaining
    bands = matrix(start_of(member_of(args.bands, member, like)), element_size(one), element_size(one), one)
    zero = real(one)
    while True:
        if zeros != GENERAL:
            upper = transposed(x) if zeros == LOWER else x
            restore_bands(team, upper, bands, n, zero - left, zero == 0, zero + zeros == DIAGONAL)
        if args.remaining or not left:
            break
        _square(team, spare, x, n, like)
        x, spare, left = spare, x, left - 1


def scaling_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_choose_scaling, scalar, lanes, memory_space)


def polynomial_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_combine, scalar, lanes, memory_space)


def squaring_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_after_product, scalar, lanes, memory_space)
