"""The QR of a tall panel. The workspace holds its transpose, so a strip runs down a column."""

from __future__ import annotations

from collections.abc import Callable

from ..abi.lapack_params import SUM_BLOCK
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, minimum, span, unrolled
from ..lang.algebra import conj, in_all_lanes, lane_count, minus_product, plus_product
from ..lang.matrices import numbers, submatrix, transposed
from ..lang.types import LaneNumber, Matrix
from ..lapack.sums import compensated_add
from ..lapack.team import is_leader, lane_range, sync, team_range
from .frame import contiguous_member_of, kernel_of, member_of, rows_in
from .reductions import rank_in, sub_group_sum, sub_groups_of
from .reflectors import make_reflector, note_tau
from .tiles import copy_tile, is_by_rows, load_panel, load_strip, store_strip, strip_start

_MAX_COLUMNS = 4


@device
def _reflect(
    team: Params, reflectors: Matrix, k: int, tau: LaneNumber, columns: Matrix, rows: int, cols: int, like: LaneNumber
) -> None:
    """Apply the adjoint of reflector k. A sub-group takes `team.rows` columns at a time."""
    sums, errors, held = numbers(like, _MAX_COLUMNS), numbers(like, _MAX_COLUMNS), numbers(like, _MAX_COLUMNS)
    lanes, top = lane_count(like), strip_start(k, like)
    run = SUM_BLOCK * team.width * lanes
    for base in span(0, cols, sub_groups_of(team) * team.rows):
        first = base + (rank_in(team) >> team.log2_width) * team.rows
        end = rows if first < cols else 0
        for r in unrolled(team.rows):
            sums[r] = errors[r] = like
        for start in span(top, end, run):
            for r in unrolled(team.rows):
                held[r] = like
            for i in lane_range(team, start, minimum(start + run, end), lanes):
                v = conj(load_strip(reflectors, k, i, like))
                for r in unrolled(team.rows):  # A column that is taken twice gets the same numbers twice.
                    held[r] = plus_product(held[r], v, load_strip(columns, minimum(first + r, cols - 1), i, like))
            for r in unrolled(team.rows):
                sums[r], errors[r] = compensated_add(sums[r], errors[r], held[r])
        for r in unrolled(team.rows):
            sums[r] = in_all_lanes(conj(tau) * sub_group_sum(team, sums[r]), like)
        for i in lane_range(team, top, end, lanes):
            v = load_strip(reflectors, k, i, like)
            for r in unrolled(team.rows):
                held[r] = load_strip(columns, minimum(first + r, cols - 1), i, like)
            for r in unrolled(team.rows):
                store_strip(columns, minimum(first + r, cols - 1), i, minus_product(held[r], v, sums[r]))
    sync(team)


@device
def _factor(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    """Each column's part of R leaves for `a` before its reflector is made, so that the workspace ends as V."""
    team, rows, cols = args.team, args.a.rows, args.a.cols
    a, columns = member_of(args.a, member, like), rows_in(args.call, workspace, like)
    load_panel(args, columns, a, like)
    for k in span(0, cols):
        for i in team_range(team, 0, k):
            a[i, k], columns[k, i] = columns[k, i], 0
        tau, beta = make_reflector(team, submatrix(columns, k, 0), k, rows, workspace, like)
        if is_leader(team):
            a[k, k] = beta
            note_tau(member_of(args.taus, member, like), k, tau)
        _reflect(team, columns, k, tau, submatrix(columns, k + 1, 0), rows, cols - k - 1, like)
    panel = transposed(columns)
    copy_tile(team, member_of(args.v, member, like), panel, rows, cols, is_by_rows(args.v), like)


@device
def _reflect_columns(args: Params, member: int, part: int, workspace: Pointer, like: LaneNumber) -> None:
    team, taus = args.team, member_of(args.taus, member, like)
    width = sub_groups_of(team) * team.rows
    columns = submatrix(contiguous_member_of(args.columns, member, like), part * width, 0)
    reflectors, cols = (
        contiguous_member_of(args.reflectors, member, like),
        minimum(width, args.columns.rows - part * width),
    )
    for k in span(0, args.taus.rows):
        _reflect(team, reflectors, k, taus[k, 0], columns, args.columns.cols, cols, like)


def reflection_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    """It applies a panel's reflectors to other columns one by one, with compensated sums."""
    return kernel_of(_reflect_columns, scalar, lanes, memory_space)


def qr_panel_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    return kernel_of(_factor, scalar, lanes, memory_space)
