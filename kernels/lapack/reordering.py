"""The kernel that moves the eigenvalues of a region to the top of a Schur form, as LAPACK's trsen.

It reads the form from a and its vectors from b, writes them to x and z, and counts those eigenvalues in `summary`.
Neighbouring blocks swap by the method of Bai and Demmel (1993). The rows of the two blocks are called the window.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..abi.lapack_params import INSEPARABLE, INSIDE_CIRCLE, LEFT_HALF, LEFT_ITS_REGION, RIGHT_HALF
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, div_mod, minimum, span
from ..lang.algebra import (
    abs1,
    conj,
    epsilon,
    floor_pow2,
    inverse_power,
    is_complex,
    largest_exponent,
    minus_product,
    real,
    where,
)
from ..lang.matrices import submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Mask, Matrix
from .basics import magnitude, modulus, normalise
from .frame import first_failure, kernel_of, put_rank, report_info, workspace_view
from .householder import make_reflector, reflect
from .moves import movers
from .schur import finish
from .schur_blocks import eigenvalue_at, link_above, quotient, standardise
from .team import group_any, is_leader, larger, smaller, sync, team_range

_SYSTEM, _BASIS = 4, 9  # their first columns in the scratch, which starts with a copy of the window
_TOLERANCE = 40  # epsilons of the window's largest power of two, that a swap may leave below the blocks


class Swap(NamedTuple):
    """The rows of the two blocks. Both are zero for a member that does not swap."""

    upper: LaneNumber
    lower: LaneNumber


@device
def _largest_block(t: Matrix) -> int:
    return 1 if is_complex(zeros_like(t)) else 2


@device
def _lies_in(region: int, value: LaneNumber) -> Mask:
    if region == LEFT_HALF:
        return real(value) < 0
    if region == RIGHT_HALF:
        return real(value) >= 0
    return modulus(value) <= 1 if region == INSIDE_CIRCLE else modulus(value) > 1


@device
def _swap_at(t: Matrix, wanted: Matrix, k: int, n: int) -> Swap:
    """A block that starts in row k, and is not wanted, swaps with a wanted one below it."""
    one = zeros_like(wanted) + 1
    is_pair = abs1(link_above(t, k + 1, n)) > 0
    lower_link = where(is_pair, link_above(t, k + 3, n), link_above(t, k + 2, n))
    is_next_wanted = where(is_pair, wanted[minimum(k + 2, n - 1)], wanted[k + 1]) > 0
    swaps = (abs1(link_above(t, k, n)) == 0) & (wanted[k] == 0) & is_next_wanted
    return Swap(where(swaps, where(is_pair, 2, one), 0), where(swaps, where(abs1(lower_link) > 0, 2, one), 0))


@device
def _copy_window(window: Matrix, t: Matrix, length: int, swap: Swap) -> tuple[LaneNumber, LaneNumber]:
    """Copy [[A, C], [0, B]], with each block padded by zeros to the largest size.

    It returns the largest power of two in A and B, and that in C.
    """
    size, zero, last, is_pair = _largest_block(t), zeros_like(t), length - 1, swap.upper == 2
    in_blocks = in_corner = real(zero)
    for i in span(0, size):
        for j in span(0, size):
            near, far = minimum(j + 1, last), minimum(j + 2, last)  # the column, after one row and after a pair
            b = where(is_pair, t[minimum(i + 2, last), far], t[minimum(i + 1, last), near])
            c = where(is_pair, t[i, far], t[i, near])
            window[i, j] = a = where((swap.upper > i) & (swap.upper > j), t[i, j], zero)
            window[size + i, size + j] = b = where((swap.lower > i) & (swap.lower > j), b, zero)
            window[i, size + j] = c = where((swap.upper > i) & (swap.lower > j), c, zero)
            in_blocks = larger(in_blocks, larger(magnitude(a), magnitude(b)))
            in_corner = larger(in_corner, magnitude(c))
    return floor_pow2(in_blocks), floor_pow2(in_corner)


@device
def _set_sylvester(system: Matrix, window: Matrix, swap: Swap, unit: LaneNumber, corner_unit: LaneNumber) -> None:
    """The equations A X - X B = C, scaled to about 1. An element of X that is padding has the equation x = 0."""
    size, zero = _largest_block(system), zeros_like(system)
    for row in span(0, size * size):
        j, i = div_mod(row, size)
        for col in span(0, size * size):
            other_j, other_i = div_mod(col, size)
            from_a = window[i, other_i] if j == other_j else zero
            from_b = window[size + other_j, size + j] if i == other_i else zero
            exists = (swap.upper > i) & (swap.lower > j)
            system[row, col] = where(exists, (from_a - from_b) * unit, 1 if row == col else 0)
        system[row, size * size] = window[i, size + j] * corner_unit


@device
def _solve(system: Matrix, count: int) -> None:
    """Eliminate with pairwise pivoting, and raise pivots to the epsilon. The solution replaces the last column."""
    eps = epsilon(zeros_like(system))
    for k in span(0, count):
        for i in span(k + 1, count):
            swaps = abs1(system[i, k]) > abs1(system[k, k])
            pivot, other = where(swaps, system[i, k], system[k, k]), where(swaps, system[k, k], system[i, k])
            multiplier = where(abs1(pivot) > 0, quotient(other, pivot), 0)
            for j in span(k, count + 1):
                kept, changed = where(swaps, system[i, j], system[k, j]), where(swaps, system[k, j], system[i, j])
                system[k, j], system[i, j] = kept, minus_product(changed, multiplier, kept)
    for step in span(0, count):
        k = count - 1 - step
        rest = system[k, count]
        for j in span(k + 1, count):
            rest = minus_product(rest, system[k, j], system[j, count])
        system[k, count] = quotient(rest, where(abs1(system[k, k]) < eps, eps, system[k, k]))


@device
def _find_basis(scratch: Matrix, t: Matrix, length: int, swap: Swap) -> LaneNumber:
    """The columns of [-X; I] span the lower block's invariant subspace. It returns the size of the window."""
    window, system, basis = scratch, submatrix(scratch, 0, _SYSTEM), submatrix(scratch, 0, _BASIS)
    size, zero = _largest_block(t), zeros_like(t)
    power, corner_power = _copy_window(window, t, length, swap)
    _set_sylvester(system, window, swap, inverse_power(power), inverse_power(corner_power))
    _solve(system, size * size)
    for_x = smaller(corner_power * inverse_power(power), real(zero) + 1)
    for_identity = larger(smaller(power * inverse_power(corner_power), real(zero) + 1), floor_pow2(real(zero)))
    for j in span(0, size):
        for i in span(0, length):
            x = system[j * size + i, size * size] if i < size else zero
            element = where(swap.upper > i, -x * for_x, where(swap.upper == i - j, for_identity, 0))
            basis[i, j] = where(swap.lower > j, element, 0)
    return larger(power, corner_power)


@device
def _settle(t: Matrix, window: Matrix, wanted: Matrix, length: int, swap: Swap) -> LaneNumber:
    """Clear what lies below the swapped blocks, and return its size. A lone eigenvalue keeps its exact value."""
    size, dropped = _largest_block(t), zeros_like(wanted)
    for i in span(0, length):
        is_inside = swap.upper + swap.lower > i
        wanted[i] = where(is_inside, where(swap.lower > i, 1, zeros_like(wanted)), wanted[i])
        t[i, i] = where((swap.upper == 1) & (swap.lower == i), window[0, 0], t[i, i])
        for j in span(0, i):
            is_below = is_inside & (swap.lower <= i) & (swap.lower > j)
            dropped = larger(dropped, where(is_below, magnitude(t[i, j]), 0))
            t[i, j] = where(is_below, 0, t[i, j])
    t[0, 0] = where(swap.lower == 1, window[size, size], t[0, 0])
    return dropped


@device
def _exchange(
    team: Params, stack: Matrix, scratch: Matrix, wanted: Matrix, k: int, n: int, swap: Swap, factor: LaneNumber
) -> Mask:
    """Swap the blocks from row k on. The leader learns whether that has changed the form by too much.

    The form will be written times `factor`.
    """
    t, size = submatrix(stack, n + k, k), _largest_block(stack)
    length = minimum(2 * size, n - k)
    power = dropped = zeros_like(wanted)
    if is_leader(team):
        power = _find_basis(scratch, t, length, swap)
    sync(team)
    for j in span(0, size):
        v = submatrix(scratch, j, _BASIS + j)
        tau = make_reflector(team, v, length - j)
        reflect(team, v, conj(tau), submatrix(v, 0, 1), length - j, size - 1 - j)
        reflect(team, v, conj(tau), submatrix(t, j, 0), length - j, n - k)
        reflect(team, v, tau, transposed(submatrix(stack, 0, k + j)), length - j, n + k + length, conjugates=True)
    if is_leader(team):
        dropped = _settle(t, scratch, submatrix(wanted, k, 0), length, swap)
    sync(team)
    if size > 1:
        standardise(team, stack, n, n, k, k + length, factor, True)
    return dropped > _TOLERANCE * epsilon(power) * power


@cache
def reordering_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    read, await_reads, write = movers(scalar, lanes, memory_space)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, views, n = args.team, args.views, args.views.a.rows
        stack = workspace_view(workspace, args.workspace_views.a, like)
        scratch = workspace_view(workspace, args.workspace_views.b, like)
        wanted = workspace_view(workspace, args.workspace_views.reals, real(like))
        t, info, count = submatrix(stack, n, 0), real(like), real(like)
        read(args, first, views.a, t)
        read(args, first, views.b, stack)
        await_reads(team)
        power, _ = normalise(team, t, n, n, largest_exponent(like) // 2)
        for k in team_range(team, 0, n):
            wanted[k] = where(_lies_in(args.task.region, eigenvalue_at(t, k, n) * power), 1, real(like))
        sync(team)
        for done in span(0, n):  # Each pass brings at least one more row to its place.
            has_swapped = False
            for step in span(done, n - 1):
                k = n - 2 + done - step
                swap = _swap_at(t, wanted, k, n)
                if group_any(team, swap.upper > 0):
                    has_swapped = True
                    fails = _exchange(team, stack, scratch, wanted, k, n, swap, power)
                    info = first_failure(info, fails, INSEPARABLE)
            if not has_swapped:
                break
        for k in span(0, n):
            is_wanted = _lies_in(args.task.region, eigenvalue_at(t, k, n) * power)
            info = first_failure(info, is_wanted & (count < k), LEFT_ITS_REGION)
            count = where(is_wanted, count + 1, count)
        finish(team, stack, n, n, power)
        write(args, first, views.x, t)
        write(args, first, views.z, stack)
        put_rank(args, first, count)
        report_info(args, first, info, real(like), real(like))

    return kernel_of(body, scalar, lanes, memory_space)
