"""The principal square root of a complex triangle, by the recurrence of Bjorck and Hammarling (1983).

The triangle may stand for a real Schur form whose root is real. Rounding would give that root an imaginary part as
large as its forward error, and dropping it at the end would spoil the residual. So such a member goes block by block,
as in Higham's real method (1987), and each block is made real before another uses it.
"""

from __future__ import annotations

from typing import NamedTuple

from ..lang import Params, device, span
from ..lang.algebra import abs1, imag, in_any_lane, number, real, sqrt, where
from ..lang.complex_parts import complex_of
from ..lang.types import LaneNumber, Mask, Matrix
from .basics import magnitude, modulus
from .conjugate_pairs import make_block_real, starts_pair
from .schur_blocks import quotient
from .team import group_any, sync, team_range
from .triangles import row_times_column


class Traits(NamedTuple):
    """What a root needs to know of its triangle."""

    negligible: LaneNumber  # the size of its rounding errors
    is_diagonal: Mask
    stays_real: Mask  # whether it has conjugate pairs, and a real root
    rotations: Matrix  # of those pairs


@device
def _principal_root(x: LaneNumber) -> LaneNumber:
    """A negative number's is above the axis, whichever sign its imaginary zero has."""
    is_small, one = magnitude(x) < 1, number(1, real(x))
    scaled = x * where(is_small, 2.0**64, one / 4)  # so that no subnormal number vanishes, and no large one overflows
    large = sqrt(modulus(scaled) * 0.5 + abs1(real(scaled)) * 0.5) * where(is_small, 2.0**-32, one * 2)
    small = where(large == 0, 0, abs1(imag(x)) / (large * 2))
    height = where(real(x) < 0, large, small)
    return complex_of(where(real(x) < 0, small, large), where(imag(x) < 0, -height, height))


@device
def _solve_element(u: Matrix, i: int, j: int, negligible: LaneNumber, applies: Mask) -> None:
    """Between two zero eigenvalues it is zero if what it must account for is `negligible`, and else NaN."""
    rest, both = u[i, j] - row_times_column(u, u, i, j, i + 1, j), u[i, i] + u[j, j]
    is_free = (magnitude(both) == 0) & (magnitude(rest) <= negligible)
    u[i, j] = where(applies, where(is_free, number(0, rest), quotient(rest, both)), u[i, j])


@device
def _solve_block(u: Matrix, i: int, j: int, traits: Traits, applies: Mask) -> None:
    """For the members that have a block whose upper right corner is (i, j). No other element is written."""
    negligible, _, stays_real, rotations = traits
    is_inside = starts_pair(rotations, j) | starts_pair(rotations, i - 1) if i else starts_pair(rotations, j)
    is_corner = applies & ~(stays_real & is_inside)
    is_real, is_apart = is_corner & stays_real, number(j - i, negligible) > 1
    is_tall = is_real & is_apart & starts_pair(rotations, i)
    is_wide = is_real & is_apart & starts_pair(rotations, j - 1)
    for step in span(0, 4):
        is_low, is_left = step < 2, step & 1 == 0
        is_due = (is_tall if is_low else is_corner) & (is_wide if is_left else is_corner)
        if in_any_lane(is_due):
            _solve_element(u, i + is_low, j - is_left, negligible, is_due)
    if in_any_lane(is_real):
        make_block_real(u, i, j, rotations, is_real, is_tall, is_wide)


@device
def take_root(team: Params, u: Matrix, n: int, traits: Traits, applies: Mask) -> None:
    """In place, a diagonal at a time."""
    sync(team)
    for i in team_range(team, 0, n):
        u[i, i] = where(applies, _principal_root(u[i, i]), u[i, i])
    has_blocks = in_any_lane(applies & traits.stays_real)
    for distance in span(1, n if group_any(team, applies & ~traits.is_diagonal) else 1):
        sync(team)
        for i in team_range(team, 0, n - distance):
            if has_blocks:
                _solve_block(u, i, i + distance, traits, applies)
            else:
                _solve_element(u, i, i + distance, traits.negligible, applies)
