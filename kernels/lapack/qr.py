"""The QR kernel. It writes the factor to x and y, tau to `values`, and Q to z.

With `pivots`, it takes the longest remaining column next, and writes the columns' order there.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, minimum, span
from ..lang.algebra import abs2, conj, floor_pow2, inverse_power, real, sqrt
from ..lang.matrices import submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Matrix
from .basics import largest_from, magnitude, scan_finite, swap_rows
from .frame import kernel_of, put_number, report_info, store_pivots, workspace_view
from .householder import form_q, make_reflector, reflect
from .moves import movers
from .sums import compensated_add
from .team import is_leader, larger, sync, team_range


@device
def _bring_longest(team: Params, a: Matrix, order: Matrix, k: int, m: int, n: int) -> None:
    """Swap the longest remaining column into place k. Its norm is summed anew, since updating it loses digits."""
    norms = submatrix(order, 0, 1)
    for j in team_range(team, k, n):
        largest = squares = error = zeros_like(order)
        for i in span(k, m):
            largest = larger(largest, magnitude(a[i, j]))
        for i in span(k, m):
            squares, error = compensated_add(squares, error, abs2(a[i, j] * inverse_power(floor_pow2(largest))))
        norms[j] = sqrt(squares) * floor_pow2(largest)
    sync(team)
    _, longest = largest_from(team, norms, k, n)
    swap_rows(team, transposed(a), m, k, longest, k + 1, n)
    swap_rows(team, order, 1, k, longest, k + 1, n)
    sync(team)


@cache
def qr_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    read, await_reads, write = movers(scalar, lanes, memory_space)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, views, m, n = args.team, args.views, args.views.a.rows, args.views.a.cols
        a = workspace_view(workspace, args.workspace_views.a, like)
        taus = workspace_view(workspace, args.workspace_views.vectors, like)
        order = workspace_view(workspace, args.workspace_views.reals, real(like))
        steps = minimum(m, n)
        read(args, first, views.a, a)
        for j in team_range(team, 0, views.pivots.rows):
            order[j] = j
        await_reads(team)
        nan_flag = real(like)
        if args.task.info_a:
            nan_flag, _ = scan_finite(team, a, m, n)
        sync(team)
        for k in span(0, steps):
            if views.pivots.rows:
                _bring_longest(team, a, order, k, m, n)
            tau = make_reflector(team, submatrix(a, k, k), m - k)
            if is_leader(team):
                taus[k] = tau
            reflect(team, submatrix(a, k, k), conj(tau), submatrix(a, k, k + 1), m - k, n - k - 1)
        for k in team_range(team, 0, views.values.rows):
            put_number(args, views.values, first, k, taus[k])
        store_pivots(args, first, order)
        write(args, first, views.x, a)
        write(args, first, views.y, a)
        if views.z.rows:
            form_q(team, a, taus, m, views.z.cols, steps)
            write(args, first, views.z, a)
        report_info(args, first, real(like), nan_flag, real(like))

    return kernel_of(body, scalar, lanes, memory_space)
