"""Strips and tiles of one member: moving them, and the update that eliminations share."""

from __future__ import annotations

from ..abi.blocked_params import BLOCK
from ..lang import Params, device, div_mod_32, local_id, minimum, repeated, span, unrolled
from ..lang.algebra import in_all_lanes, lane_count, lane_of, minus_product, where
from ..lang.matrices import numbers, submatrix, transposed, zeros_like
from ..lang.strips import (
    column_stride,
    element_size,
    lane_numbers,
    put_strip,
    strip_at,
    transpose_strips,
    with_lane,
)
from ..lang.types import LaneNumber, Matrix
from ..lapack.basics import conj_if
from ..lapack.team import sync, team_range

_MAX_LANES = 16
MAX_STRIPS = 4  # side by side in a work-item's tile of an update
MAX_SUMS = 16
_IN_FLIGHT = 8  # loads of a GPU's work-item


@device
def load_strip(a: Matrix, i: int, j: int, like: LaneNumber) -> LaneNumber:
    """For a contiguous row that is padded to whole strips."""
    return strip_at(submatrix(a, i, j), like)


@device
def store_strip(a: Matrix, i: int, j: int, x: LaneNumber) -> None:
    put_strip(submatrix(a, i, j), x)


@device
def positions(j: int, like: LaneNumber) -> LaneNumber:
    """The columns of a strip, as real numbers."""
    return lane_numbers(like) + j


@device
def strip_start(j: int, like: LaneNumber) -> int:
    """The start of the aligned strip that holds column j."""
    return j & -lane_count(like)


@device
def _is_contiguous(a: Matrix) -> bool:
    return column_stride(a) == element_size(zeros_like(a))


@device
def read_strip(a: Matrix, i: int, j: int, cols: int, like: LaneNumber) -> LaneNumber:
    """For any strides. It has zeros beyond the last column, and j is before that."""
    lanes = lane_count(like)
    if lanes == 1 or (_is_contiguous(a) and j + lanes <= cols):
        return load_strip(a, i, j, like)
    x = in_all_lanes(zeros_like(a), like)
    for lane in unrolled(lanes):
        x = with_lane(x, lane, a[i, minimum(j + lane, cols - 1)])
    return where(lane_numbers(like) < cols - j, x, 0)


@device
def write_strip(a: Matrix, i: int, j: int, cols: int, x: LaneNumber) -> None:
    lanes = lane_count(x)
    if lanes == 1 or (_is_contiguous(a) and j + lanes <= cols):
        store_strip(a, i, j, x)
    else:
        for lane in span(0, minimum(lanes, cols - j)):
            a[i, j + lane] = lane_of(x, lane)


@device
def _copy_by_items(team: Params, to: Matrix, source: Matrix, rows: int, cols: int) -> None:
    """Neighbouring work-items take neighbouring elements of a row."""
    held, total = numbers(zeros_like(to), _IN_FLIGHT), rows * cols
    for first in team_range(team, 0, total, _IN_FLIGHT):
        for turn in unrolled(_IN_FLIGHT):
            i, j = div_mod_32(minimum(first + turn * team.size, total - 1), cols)
            held[turn] = source[i, j]
        for turn in unrolled(_IN_FLIGHT):
            i, j = div_mod_32(minimum(first + turn * team.size, total - 1), cols)
            to[i, j] = held[turn]


@device
def _copy_by_strips(to: Matrix, source: Matrix, rows: int, cols: int, like: LaneNumber) -> None:
    """A last strip or square overlaps the one before it."""
    lanes = lane_count(like)
    if _is_contiguous(to) and _is_contiguous(source) and cols >= lanes:
        for i in span(0, rows):
            for left in span(0, cols, lanes):
                j = minimum(left, cols - lanes)
                store_strip(to, i, j, load_strip(source, i, j, like))
        return
    if _is_contiguous(to):
        to, source = transposed(to), transposed(source)
        rows, cols = cols, rows
    if _is_contiguous(source) and _is_contiguous(transposed(to)) and minimum(rows, cols) >= lanes:
        square = numbers(like, _MAX_LANES)
        for top in span(0, rows, lanes):
            for left in span(0, cols, lanes):
                i, j = minimum(top, rows - lanes), minimum(left, cols - lanes)
                for lane in unrolled(lanes):
                    square[lane] = load_strip(source, i + lane, j, like)
                transpose_strips(square)
                for lane in unrolled(lanes):
                    store_strip(transposed(to), j + lane, i, square[lane])
        return
    for i in span(0, rows):
        for j in span(0, cols):
            to[i, j] = source[i, j]


@device
def copy_tile(team: Params, to: Matrix, source: Matrix, rows: int, cols: int, by_rows: bool, like: LaneNumber) -> None:
    """`by_rows` tells whether the one that is in global memory has its elements closest along a row."""
    if not by_rows:
        to, source = transposed(to), transposed(source)
        rows, cols = cols, rows
    if lane_count(like) == 1:
        _copy_by_items(team, to, source, rows, cols)
    else:
        _copy_by_strips(to, source, rows, cols, like)


@device
def is_by_rows(view: Params) -> bool:
    return abs(view.col_stride) <= abs(view.row_stride)


@device
def load_panel(args: Params, columns: Matrix, a: Matrix, like: LaneNumber) -> None:
    """Each column of the operand `a` becomes a row of the workspace, which ends in zeros."""
    view, lanes = args.a, lane_count(like)
    for j in span(0, view.cols if lanes > 1 else 0):
        for i in span(strip_start(view.rows, like), args.call.pitch, lanes):
            store_strip(columns, j, i, like)
    copy_tile(args.team, transposed(columns), a, view.rows, view.cols, is_by_rows(view), like)
    sync(args.team)


@device
def subtract_block_product(
    team: Params, c: Matrix, a: Matrix, b: Matrix, rows: int, cols: int, across: int, conj_a: bool, like: LaneNumber
) -> None:
    """c -= a @ b, for a depth of one block. c and b have contiguous rows of whole strips.

    `across` work-items stand side by side, and each updates `team.rows` by `team.cols` strips.
    """
    sums, b_strips = numbers(like, MAX_SUMS), numbers(like, MAX_STRIPS)
    down, along = div_mod_32(local_id() & (team.size - 1), across)
    step = across * lane_count(like)
    for top in span(down * team.rows, rows, div_mod_32(team.size, across)[0] * team.rows):
        for left in span(along * lane_count(like), cols, step * team.cols):
            # A row or a strip that is taken twice gets the same numbers twice, since the stores come last.
            for s in unrolled(team.cols):
                j = left + s * step if left + s * step < cols else left
                for r in unrolled(team.rows):
                    sums[r * team.cols + s] = load_strip(c, minimum(top + r, rows - 1), j, like)
            for p in repeated(BLOCK):
                for s in unrolled(team.cols):
                    b_strips[s] = load_strip(b, p, left + s * step if left + s * step < cols else left, like)
                for r in unrolled(team.rows):
                    x = in_all_lanes(conj_if(conj_a, a[minimum(top + r, rows - 1), p]), like)
                    for s in unrolled(team.cols):
                        sums[r * team.cols + s] = minus_product(sums[r * team.cols + s], x, b_strips[s])
            for s in unrolled(team.cols):
                j = left + s * step if left + s * step < cols else left
                for r in unrolled(team.rows):
                    store_strip(c, minimum(top + r, rows - 1), j, sums[r * team.cols + s])
