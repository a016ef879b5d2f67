"""The kernels of the Hessenberg and the Schur form. Each writes the form to x, and its transformation to z."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, span
from ..lang.algebra import abs1, conj, largest_exponent, plus_product, real, where
from ..lang.matrices import submatrix, zeros_like
from ..lang.types import LaneNumber, Matrix
from .balancing import equilibrate, isolate
from .basics import normalise, set_identity
from .frame import kernel_of, put_number, report_info, workspace_view
from .francis import iterate
from .householder import make_reflector, reflect, reflect_from_right
from .moves import movers
from .narrowing import report_complex
from .schur_blocks import eigenvalue_at, link_above, standardise
from .team import lane_range, sub_group_range, sync, team_range, team_sum


@device
def reduce_to_hessenberg(team: Params, stack: Matrix, z_rows: int, n: int) -> None:
    """As LAPACK's gehrd. As in SciPy, a matrix of two rows stays as it is."""
    h = submatrix(stack, z_rows, 0)
    for k in span(0, n - 1 if n > 2 else 0):
        v, length = submatrix(h, k + 1, k), n - k - 1
        tau = make_reflector(team, v, length)
        reflect_from_right(team, v, tau, submatrix(stack, 0, k + 1), length, z_rows + n)
        reflect(team, v, conj(tau), submatrix(h, k + 1, k + 1), length, length)
        for i in team_range(team, 1, length):
            v[i] = 0
    sync(team)


@device
def finish(team: Params, stack: Matrix, z_rows: int, n: int, power: LaneNumber) -> None:
    """Multiply the form by `power`. Zeros lose their signs, which the steps of other members may have changed."""
    sync(team)
    for j in sub_group_range(team, 0, n):
        for i in lane_range(team, 0, z_rows + n):
            stack[i, j] = plus_product(zeros_like(stack), stack[i, j], zeros_like(power) + 1 if i < z_rows else power)


@cache
def hessenberg_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    read, await_reads, write = movers(scalar, lanes, memory_space)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, views, n, z_rows = args.team, args.views, args.views.a.rows, args.views.z.rows
        stack = workspace_view(workspace, args.workspace_views.a, like)
        h = submatrix(stack, z_rows, 0)
        read(args, first, views.a, h)
        set_identity(team, stack, z_rows, n)
        await_reads(team)
        power, nan_flag = normalise(team, h, n, n, largest_exponent(like) - 22)
        reduce_to_hessenberg(team, stack, z_rows, n)
        finish(team, stack, z_rows, n, power)
        write(args, first, views.x, h)
        write(args, first, views.z, stack)
        report_info(args, first, real(like), nan_flag, real(like))

    return kernel_of(body, scalar, lanes, memory_space)


@device
def _put_scales(args: Params, first: int, permutation: Matrix, scales: Matrix, n: int) -> None:
    """In the order of the operand's rows."""
    for i in team_range(args.team, 0, args.views.y.rows):
        scale = zeros_like(scales)
        for k in span(0, n):
            scale = plus_product(scale, real(permutation[i, k]), scales[k])
        put_number(args, args.views.y, first, i, scale)


@device
def _put_values(args: Params, first: int, t: Matrix, n: int, power: LaneNumber, info: LaneNumber) -> None:
    for k in team_range(args.team, 0, args.views.values.rows):
        value = eigenvalue_at(t, k, n)
        put_number(args, args.views.values, first, k, plus_product(zeros_like(value), value, power))
    if args.views.values.rows and args.views.z.rows:
        links = zeros_like(power)
        for k in lane_range(args.team, 1, n):
            links += abs1(link_above(t, k, n))
        report_complex(args, first, (team_sum(args.team, links) > 0) & (info == 0), links)


@cache
def schur_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    """It also writes the eigenvalues, as complex numbers.

    If it `balances`, the form is that of a multiple of D^-1 a D, which is far from overflow, and y gets the real D.
    """
    read, await_reads, write = movers(scalar, lanes, memory_space)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, views, n, z_rows = args.team, args.views, args.views.a.rows, args.views.z.rows
        stack = workspace_view(workspace, args.workspace_views.a, like)
        reals = workspace_view(workspace, args.workspace_views.reals, real(like))
        column = workspace_view(workspace, args.workspace_views.vectors, like)
        h, is_whole = submatrix(stack, z_rows, 0), views.x.rows > 0
        read(args, first, views.a, h)
        set_identity(team, stack, z_rows, n)
        await_reads(team)
        power, nan_flag = normalise(team, h, n, n, largest_exponent(like) // 2)
        low, high = isolate(team, stack, z_rows, n)
        if args.task.balances:
            equilibrate(team, h, n, low, high, reals)
            _put_scales(args, first, stack, reals, n)
        sync(team)
        reduce_to_hessenberg(team, stack, z_rows, n)
        info = iterate(team, stack, z_rows, n, reals, column, is_whole)
        factor = zeros_like(power) + 1 if args.task.balances else power
        standardise(team, stack, z_rows, n, 0, n, factor, is_whole)
        _put_values(args, first, h, n, power, info)
        if is_whole:
            finish(team, stack, z_rows, n, where(info == 0, factor + nan_flag, math.nan))
            write(args, first, views.x, h)
            write(args, first, views.z, stack)
        report_info(args, first, info, nan_flag, real(like))

    return kernel_of(body, scalar, lanes, memory_space)
