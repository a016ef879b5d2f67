"""The kernels that give a function of a Schur form: its square root, its logarithm or a power.

The form is in a, and its matrix in b. Both have the type `given`, and a real form may have blocks of two. The kernels
compute in a complex type.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.scalars import ScalarType
from ..abi.schur_methods import LOGARITHM, NO_RESULT, POWER, SINGULAR
from ..lang import Params, Pointer, device, maximum, span
from ..lang.algebra import abs1, conj, epsilon, imag, in_any_lane, number_from_bits, real, where
from ..lang.complex_parts import complex_of
from ..lang.matrices import zeros_like
from ..lang.types import LaneNumber, Mask, Matrix
from .basics import magnitude, scan_finite
from .conjugate_pairs import clear_imaginary_parts, join_pairs, split_pairs
from .frame import kernel_of, report_info, workspace_view
from .moves import movers
from .narrowing import report_complex
from .team import lane_range, larger, sync, team_max, team_range, team_sum
from .triangles import everywhere
from .triangular_powers import take_logarithm, take_power
from .triangular_root import Traits, take_root

Function = Callable[[Params, Pointer, Matrix, Traits, Mask], None]  # It works on the triangle in place.


@device
def _spectrum(team: Params, t: Matrix, n: int) -> tuple[Mask, Mask, Mask]:
    """Whether an eigenvalue is zero, whether one is negative, and whether one is not real."""
    zeros = negatives = heights = real(zeros_like(t))
    for k in lane_range(team, 0, n):
        value = t[k, k]
        zeros = where(magnitude(value) == 0, 1, zeros)
        negatives = where((real(value) < 0) & (abs1(imag(value)) == 0), 1, negatives)
        heights = larger(heights, abs1(imag(value)))
    return team_max(team, zeros) > 0, team_max(team, negatives) > 0, team_max(team, heights) > 0


@device
def _is_hermitian(team: Params, a: Matrix, n: int) -> Mask:
    skew = real(zeros_like(a))
    for i in lane_range(team, 0, n):
        for j in span(0, i + 1):
            skew += abs1(a[i, j] - conj(a[j, i]))
    return team_sum(team, skew) == 0


@device
def _keep_real_diagonal(team: Params, t: Matrix, n: int, applies: Mask) -> None:
    """The rest of a Hermitian matrix's form is rounding, which eigenvalues near zero would magnify without bound."""
    for i in team_range(team, 0, n if in_any_lane(applies) else 0):
        for j in span(maximum(i - 1, 0), n):
            t[i, j] = where(applies, real(t[i, j]) if i == j else real(zeros_like(t)), t[i, j])
    sync(team)


def _function_kernel(
    function: Function, scalar: ScalarType, lanes: int, memory_space: str, given: ScalarType
) -> Callable[[Params], None]:
    read, await_reads, _ = movers(given, lanes, memory_space)
    _, _, write = movers(scalar, lanes, memory_space)
    is_real, given_kind = not given.is_complex, LaneNumber(given, lanes)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, n, zero = args.team, args.views.a.rows, real(like)
        t = workspace_view(workspace, args.workspace_views.a, like)
        rotations = workspace_view(workspace, args.workspace_views.reals, zero)
        as_given = workspace_view(workspace, args.workspace_views.a, zeros_like(given_kind))
        read(args, first, args.views.b, as_given)
        await_reads(team)
        is_hermitian = _is_hermitian(team, as_given, n)
        await_reads(team)  # It serves as a barrier, since the whole group fills each team's workspace.
        read(args, first, args.views.a, as_given)
        await_reads(team)
        _keep_real_diagonal(team, as_given, n, is_hermitian)
        if is_real:
            clear_imaginary_parts(team, t, n, n)
            split_pairs(team, t, n, rotations)
        given_flag, largest = scan_finite(team, t, n, n)
        is_singular, has_negative, has_pairs = _spectrum(team, t, n)
        stays_real = has_pairs & ~has_negative if is_real else ~everywhere(like)
        function(
            args, workspace, t, Traits(largest * epsilon(like) * n, is_hermitian, stays_real, rotations), is_singular
        )
        sync(team)
        if is_real:
            join_pairs(team, t, n, rotations)
        nan_flag = given_flag + scan_finite(team, t, n, n)[0]
        is_done = nan_flag == 0
        sync(team)
        for i in team_range(team, 0, n):
            for j in span(0, n):
                value = t[i, j]
                height = where(has_negative, imag(value), 0) if is_real else imag(value)
                t[i, j] = complex_of(real(value) + nan_flag, height + nan_flag)
        write(args, first, args.views.x, t)
        code = zero if args.task.method == POWER else where(is_singular, SINGULAR, zero)
        report_info(args, first, where(is_done, code, NO_RESULT), zero, zero)
        if is_real:
            report_complex(args, first, has_negative & is_done, like)

    return kernel_of(body, scalar, lanes, memory_space)


@device
def _root(args: Params, workspace: Pointer, t: Matrix, traits: Traits, is_singular: Mask) -> None:
    take_root(args.team, t, args.views.a.rows, traits, everywhere(zeros_like(t)))


@device
def _power(args: Params, workspace: Pointer, t: Matrix, traits: Traits, is_singular: Mask) -> None:
    team, n = args.team, args.views.a.rows
    squares = workspace_view(workspace, args.workspace_views.b, zeros_like(t))
    values = workspace_view(workspace, args.workspace_views.vectors, zeros_like(t))
    if args.task.method == LOGARITHM:
        take_logarithm(team, t, squares, values, n, traits)
    else:
        fraction = number_from_bits(args.call.fraction, 0, traits.negligible)
        take_power(team, t, squares, values, n, args.call.whole_power, fraction, traits, is_singular)


@cache
def root_kernel(scalar: ScalarType, lanes: int, memory_space: str, given: ScalarType) -> Callable[[Params], None]:
    return _function_kernel(_root, scalar, lanes, memory_space, given)


@cache
def power_kernel(scalar: ScalarType, lanes: int, memory_space: str, given: ScalarType) -> Callable[[Params], None]:
    return _function_kernel(_power, scalar, lanes, memory_space, given)
