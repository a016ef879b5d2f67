"""The kernels of `eigh` and `svd`: Jacobi's method, or Householder's reduction and then QR sweeps.

A method leaves the values in the first real column. It returns `info`, and for `eigh` where the vectors are.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, span
from ..lang.algebra import (
    abs1,
    abs2,
    conj,
    floor_pow2,
    inverse_power,
    largest_exponent,
    number_from_bits,
    real,
    sqrt,
    where,
)
from ..lang.matrices import submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Matrix
from .basics import apply_structure, normalise, scan_finite, set_identity
from .frame import kernel_of, put_number, put_rank, report_info, workspace_view
from .householder import form_bordered_q, form_q, make_reflector, reflect
from .jacobi import diagonalise_hermitian, orthogonalise_columns
from .moves import movers
from .sweeps import DIAGONAL, OFF_DIAGONAL, diagonalise, sort
from .team import is_leader, sync, team_range


class Work(NamedTuple):
    """The matrices of `WorkspaceViews`."""

    a: Matrix
    b: Matrix
    vectors: Matrix
    reals: Matrix


@device
def _work_in(workspace: Pointer, views: Params, like: LaneNumber) -> Work:
    return Work(
        workspace_view(workspace, views.a, like),
        workspace_view(workspace, views.b, like),
        workspace_view(workspace, views.vectors, like),
        workspace_view(workspace, views.reals, real(like)),
    )


@device
def _eigh_by_jacobi(team: Params, work: Work, n: int, rows: int) -> tuple[LaneNumber, Matrix]:
    a, z, w = submatrix(work.a, 0, 1), work.b, work.reals
    set_identity(team, z, rows, n)
    info = diagonalise_hermitian(a, n, z, rows)
    for k in span(0, n):
        w[k] = real(a[k, k])
    return info, z


@device
def _eigh_by_reduction(team: Params, work: Work, n: int, rows: int) -> tuple[LaneNumber, Matrix]:
    z, taus, w = work.a, work.vectors, work.reals
    a = submatrix(z, 0, 1)  # so the reflectors lie where Q wants them
    for k in span(0, n - 1):
        v, rest = submatrix(a, k + 1, k), submatrix(a, k + 1, k + 1)
        length = n - k - 1
        tau = make_reflector(team, v, length)
        if is_leader(team):
            taus[k] = tau
        reflect(team, v, conj(tau), rest, length, length)
        reflect(team, v, tau, transposed(rest), length, length, conjugates=True)
    for k in team_range(team, 0, n):
        w[k, DIAGONAL], w[k, OFF_DIAGONAL] = real(a[k, k]), real(a[k + 1, k] if k + 1 < n else zeros_like(a))
    sync(team)
    if rows:
        form_bordered_q(team, z, taus, n)
    return diagonalise(team, w, n, z, rows, u=z, u_rows=0, is_bidiagonal=False), z


@device
def _put_sorted_values(args: Params, first: int, w: Matrix, z: Matrix, power: LaneNumber) -> None:
    """The columns of z follow their values."""
    views = args.views
    sort(args.team, w, views.a.rows, z, views.x.rows, u=z, u_rows=0, descending=False)
    for k in team_range(args.team, 0, views.values.rows):
        put_number(args, views.values, first, k, w[args.call.first_index + k] * power)


@cache
def eigh_kernel(scalar: ScalarType, lanes: int, memory_space: str, is_jacobi: bool) -> Callable[[Params], None]:
    """It writes the values, from the one at `LaunchParams.first_index` on, and their vectors to x."""
    method = _eigh_by_jacobi if is_jacobi else _eigh_by_reduction
    read, await_reads, write = movers(scalar, lanes, memory_space)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, views, n, rows = args.team, args.views, args.views.a.rows, args.views.x.rows
        work = _work_in(workspace, args.workspace_views, like)
        a, w = submatrix(work.a, 0, 1), work.reals
        read(args, first, views.a, a)
        await_reads(team)
        nan_flag, _ = scan_finite(team, a, n, n)
        apply_structure(team, args.task, a, n)
        power, _ = normalise(team, a, n, n, largest_exponent(like) // 4)  # the smallest bulge is still normal
        info, z = method(team, work, n, rows)
        _put_sorted_values(args, first, w, z, power)
        write(args, first, views.x, submatrix(z, 0, args.call.first_index))
        report_info(args, first, info, nan_flag, real(like))

    return kernel_of(body, scalar, lanes, memory_space)


@cache
def tridiagonal_eigh_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    """`eigh_kernel` for a real matrix whose diagonal is a, and whose off-diagonal is b."""
    read, await_reads, write = movers(scalar, lanes, memory_space)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, views, n, rows = args.team, args.views, args.views.a.rows, args.views.x.rows
        z, _, _, w = _work_in(workspace, args.workspace_views, like)
        read(args, first, views.a, submatrix(w, 0, DIAGONAL))
        read(args, first, views.b, submatrix(w, 0, OFF_DIAGONAL))
        if is_leader(team):
            w[n - 1, OFF_DIAGONAL] = 0
        set_identity(team, z, rows, rows)
        await_reads(team)
        nan_flag_d, _ = scan_finite(team, w, n, 1)
        power, nan_flag = normalise(team, w, n, 2, largest_exponent(like) // 4)
        info = diagonalise(team, w, n, z, rows, u=z, u_rows=0, is_bidiagonal=False)
        _put_sorted_values(args, first, w, z, power)
        write(args, first, views.x, submatrix(z, 0, args.call.first_index))
        report_info(args, first, info, nan_flag_d, nan_flag)

    return kernel_of(body, scalar, lanes, memory_space)


@device
def _bidiagonalise(team: Params, a: Matrix, taus: Matrix, w: Matrix, m: int, n: int) -> None:
    """A row is reflected as a column of the transpose, which leaves conj(V) for the right-hand reflectors to form."""
    for step in span(0, 2 * n - 1):
        k, is_right = step >> 1, step & 1
        v = transposed(submatrix(a, k, k + 1)) if is_right else submatrix(a, k, k)
        length, others = (n - k - 1, m - k - 1) if is_right else (m - k, n - k - 1)
        tau = make_reflector(team, v, length)
        if is_leader(team):
            taus[k, is_right], w[k, is_right] = tau, real(v[0])
        reflect(team, v, conj(tau), submatrix(v, 0, 1), length, others)
    if is_leader(team):
        w[n - 1, OFF_DIAGONAL] = 0
    sync(team)


@device
def _svd_by_reduction(team: Params, work: Work, m: int, n: int, u_cols: int) -> LaneNumber:
    u, v, taus, w = work.a, work.b, work.vectors, work.reals
    _bidiagonalise(team, u, taus, w, m, n)
    if u_cols:
        for i in team_range(team, 2, n):
            for k in span(1, i):
                v[i, k] = u[k - 1, i]
        form_bordered_q(team, v, submatrix(taus, 0, 1), n)
        form_q(team, u, taus, m, u_cols, n)
    return diagonalise(team, w, n, v, n if u_cols else 0, u, m if u_cols else 0, is_bidiagonal=True)


@device
def _svd_by_jacobi(team: Params, work: Work, m: int, n: int, u_cols: int) -> LaneNumber:
    """U comes from a QR of the orthogonal columns, longest first, since some of them may be zero."""
    u, v, taus, w = work.a, work.b, work.vectors, work.reals
    v_rows = n if u_cols else 0
    set_identity(team, v, v_rows, n)
    info = orthogonalise_columns(u, m, n, v, v_rows)
    off_diagonal = zeros_like(w)
    for k in span(0, n):
        w[k] = 0
        for i in span(0, m):
            w[k] += abs2(u[i, k])
            off_diagonal += abs1(u[i, k]) if i != k else zeros_like(w)
    for k in span(0, n):
        w[k] = where(off_diagonal == 0, 0, w[k])  # a diagonal member keeps its order, in which no reflection rounds
    sort(team, w, n, v, v_rows, u, m, descending=True)
    for k in span(0, n):
        taus[k] = tau = make_reflector(team, submatrix(u, k, k), m - k)
        w[k] = real(u[k, k])
        reflect(team, submatrix(u, k, k), conj(tau), submatrix(u, k, k + 1), m - k, n - k - 1)
        for i in span(0, v_rows):
            v[i, k] = conj(v[i, k])
    if u_cols:
        form_q(team, u, taus, m, u_cols, n)
    return info


@device
def _invert_values(args: Params, first: int, work: Work, m: int, n: int, power: LaneNumber) -> None:
    """Divide by the values above the cutoff, clear the vectors of the others, and report the rank.

    The columns of u and of v each take about the square root, since a value's reciprocal may be out of range.
    """
    u, v, w = work.a, work.b, work.reals
    scale = inverse_power(power)
    rank = zeros_like(power)
    cutoff = (
        number_from_bits(args.call.absolute_cutoff, 0, rank) * scale
        + number_from_bits(args.call.relative_cutoff, 0, rank) * w[0]
    )
    for k in span(0, n):
        is_dropped = w[k] <= cutoff
        root = floor_pow2(sqrt(scale) / sqrt(w[k]))
        rank = where(is_dropped, rank, k + 1)
        for_u, for_v = where(is_dropped, 0, root), where(is_dropped, 0, 1 / (w[k] * root * power))
        for i in team_range(args.team, 0, m):
            u[i, k] = u[i, k] * for_u
        for i in team_range(args.team, 0, n):
            v[i, k] = v[i, k] * for_v
    put_rank(args, first, rank)


@cache
def svd_kernel(scalar: ScalarType, lanes: int, memory_space: str, is_jacobi: bool) -> Callable[[Params], None]:
    """The SVD of a square or tall matrix. It writes U to x and Vh to y; with `pseudo_inverts`, they absorb pinv(S)."""
    method = _svd_by_jacobi if is_jacobi else _svd_by_reduction
    read, await_reads, write = movers(scalar, lanes, memory_space)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, views, m, n = args.team, args.views, args.views.a.rows, args.views.a.cols
        work = _work_in(workspace, args.workspace_views, like)
        u, v, w = work.a, work.b, work.reals
        u_rows, v_rows = views.x.rows, views.y.rows
        read(args, first, views.a, u)
        await_reads(team)
        # Jacobi's method squares the numbers. Reflections multiply them by less than 2^20.
        exponent = largest_exponent(like) // 2 - 4 if is_jacobi else largest_exponent(like) - 22
        power, nan_flag = normalise(team, u, m, n, exponent)
        info = method(team, work, m, n, views.x.cols)
        for i in team_range(team, 0, v_rows):
            for k in span(0, n):
                v[i, k] = where(w[k] < 0, -v[i, k], v[i, k])
        sync(team)
        for k in team_range(team, 0, n):
            w[k] = abs1(w[k])
        sync(team)
        sort(team, w, n, v, v_rows, u, u_rows, descending=True)
        if args.task.pseudo_inverts:
            _invert_values(args, first, work, m, n, power)
        for k in team_range(team, 0, views.values.rows):
            put_number(args, views.values, first, k, w[k] * power)
        write(args, first, views.x, u)
        write(args, first, views.y, transposed(v))
        report_info(args, first, info, nan_flag, real(like))

    return kernel_of(body, scalar, lanes, memory_space)
