"""The kernel that solves with a matrix in LAPACK's band storage, which it reads a tile of columns at a time.

The elimination follows the reads at the distance of U's reach. If there are y and z, the workspace is only a window
that slides along the band: U and the eliminated b leave it for y and z, and return for the substitution.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.lapack_params import ALL, LU
from ..abi.scalars import ScalarType
from ..lang import Params, Pointer, device, div_mod, maximum, minimum, span
from ..lang.algebra import abs1, conj, real
from ..lang.matrices import matrix, submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Matrix
from . import resident
from .band_elimination import Band, band_solver, no_progress
from .basics import scan_finite
from .frame import in_place, index_at, kernel_of, report_info, workspace_view
from .moves import Move, movers
from .team import lane_range, sub_group_range, sync, sync_group, team_range, team_sum


@device
def block_of(args: Params, view: Params, row: int, col: int, rows: int, cols: int) -> Params:
    """A part of an operand. It takes the place of `values`, and so lasts until the next call."""
    block = args.views.values
    block.address = view.address + row * view.row_stride + col * view.col_stride
    block.batch_stride, block.row_stride, block.col_stride = view.batch_stride, view.row_stride, view.col_stride
    block.rows, block.cols, block.below, block.above, block.unit = rows, cols, ALL, ALL, 0
    return block


def band_movers(
    scalar: ScalarType, lanes: int, memory_space: str, vector_size: int
) -> tuple[Move, Callable[[Params], None], Move]:
    """A CPU's lone member moves by plain loops, which need none of the divisions that deal elements out to a group."""
    return (resident.read, sync, resident.write) if vector_size else movers(scalar, lanes, memory_space)


@device
def _nan_flag(args: Params, tile: Matrix, start: int, count: int) -> LaneNumber:
    """That of `scan_finite`. The storage's corners lie outside the matrix, and count only if the task is strict."""
    task, height, n = args.task, args.views.a.rows, args.views.a.cols
    nan_flag = zeros_like(tile)
    for j in lane_range(args.team, 0, count):
        first_row = task.above - start - j  # the place of the matrix's first row in this column
        top, bottom = (0, height) if task.strict else (maximum(first_row, 0), minimum(first_row + n, height))
        column_flag = zeros_like(tile)
        for i in span(top, bottom):
            column_flag += tile[i, j] - tile[i, j]
        nan_flag += column_flag
    return team_sum(args.team, abs1(nan_flag))


@device
def _slide(team: Params, a: Matrix, rows: int, cols: int, distance: int) -> None:
    """Move the first `cols` columns on by a distance, or if that is negative, back into their place."""
    for i in team_range(team, 0, rows):
        for step in span(0, cols):
            if distance > 0:
                a[i, cols - 1 - step + distance] = a[i, cols - 1 - step]
            else:
                a[i, step] = a[i, step - distance]


@cache
def band_storage_kernel(
    scalar: ScalarType, lanes: int, memory_space: str, tile: int, vector_size: int
) -> Callable[[Params], None]:
    """The task gives the diagonals that a holds. For Cholesky's method they are those of one triangle."""
    vector_size = vector_size if lanes == 1 else 0
    read, await_reads, write = band_movers(scalar, lanes, memory_space, vector_size)
    eliminate, _, substitute = band_solver(scalar, vector_size)

    @device
    def body(args: Params, first: int, workspace: Pointer, like: LaneNumber) -> None:
        team, task, views, layout = args.team, args.task, args.views, args.workspace_views.a
        n, cols, reach = views.a.cols, views.x.cols, task.below + task.above
        is_lu, slides = task.method == LU, views.y.rows > 0
        is_lower = not is_lu and task.below > 0
        below, fill = (task.below, task.below) if is_lu else (reach, 0)
        down, along = layout.row_stride, layout.col_stride
        stored = workspace_view(workspace, layout, like)
        a = matrix(workspace + (layout.start + reach * down), down, along - down, like)
        # A column of a lower triangle is a row of the upper one, conjugated.
        given = matrix(workspace + (layout.start + reach * down), along - down, along, like)
        given = given if is_lower else submatrix(stored, fill, 0)
        b = workspace_view(workspace, args.workspace_views.b, like)
        multipliers = workspace_view(workspace, args.workspace_views.vectors, like)

        progress = no_progress(like)
        nan_flag_a = nan_flag_b = real(like)
        for start in span(0, n, tile):
            count, origin = minimum(tile, n - start), start - reach if slides else 0
            new_columns, new_rows = submatrix(given, 0, start - origin), submatrix(b, start - origin, 0)
            sync_group(team)
            read(args, first, block_of(args, views.a, 0, start, views.a.rows, count), new_columns)
            read(args, first, block_of(args, views.b, start, 0, count, cols), new_rows)
            await_reads(team)
            nan_flag_a += _nan_flag(args, new_columns, start, count)
            nan_flag_b += scan_finite(team, new_rows, count, cols)[0]
            sync(team)
            for j in team_range(team, 0, count):
                for i in span(0, fill):
                    stored[i, start - origin + j] = 0
                for i in span(0, views.a.rows if task.conjugates else 0):
                    new_columns[i, j] = conj(new_columns[i, j])
            sync(team)
            is_last = start + tile >= n
            band = Band(a, b, n - origin, cols, below, reach, origin)
            stop = n if is_last else start + tile - reach
            progress = eliminate(args, band, multipliers, maximum(start - reach, 0) - origin, stop - origin, progress)
            if slides and not is_last:
                write(args, first, block_of(args, views.y, 0, start, reach + 1, tile), stored)
                write(args, first, block_of(args, views.z, start, 0, tile, cols), b)
                _slide(team, stored, fill + views.a.rows, 2 * reach if is_lower else reach, -tile)
                _slide(team, transposed(b), cols, reach, -tile)

        # A work-item reads back the very elements that it wrote, so global memory needs no fence.
        tiles = div_mod(n + tile - 1, tile)[0] if slides else 1
        for turn in span(0, tiles):
            start = (tiles - 1 - turn) * tile
            count, origin = tile if turn else n - start, start - reach if slides else 0
            if slides and turn:
                _slide(team, stored, reach + 1, reach, tile)
                _slide(team, transposed(b), cols, reach, tile)
                sync_group(team)
                read(args, first, block_of(args, views.y, 0, start, reach + 1, tile), stored)
                read(args, first, block_of(args, views.z, start, 0, tile, cols), b)
                await_reads(team)
            band = Band(a, b, n - origin, cols, below, reach, origin)
            stop = start + tile - reach if turn else n
            substitute(args, band, maximum(start - reach, 0) - origin, stop - origin, progress.overflow)
            write(args, first, block_of(args, views.x, start, 0, count, cols), submatrix(b, start - origin, 0))
        report_info(args, first, progress.info, nan_flag_a, nan_flag_b)

    return kernel_of(body, scalar, lanes, memory_space)


@device
def _widen(args: Params, member: int, workspace: Pointer, like: LaneNumber) -> None:
    views = args.views
    a, x = in_place(args, views.a, member, like), in_place(args, views.x, member, like)
    top = args.task.above - index_at(args, views.pivots, member, 0)
    for i in sub_group_range(args.team, 0, views.x.rows if member < args.call.members else 0):
        for j in lane_range(args.team, 0, views.x.cols):
            x[i, j] = a[i - top, j] if 0 <= i - top < views.a.rows else like


@cache
def widening_kernel(scalar: ScalarType, lanes: int, memory_space: str) -> Callable[[Params], None]:
    """x = a, amid diagonals of zeros. The task says how many x has above its main one, and `pivots` how many a has."""
    return kernel_of(_widen, scalar, lanes, memory_space)
