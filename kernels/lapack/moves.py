"""Moves matrices between an operand and the workspace, and reads or writes each element once.

With several lanes, square blocks are transposed in registers. With one, a whole group moves its members together,
so that neighbouring work-items touch neighbouring addresses.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..abi.lapack_params import ALL
from ..abi.scalars import ScalarType
from ..lang import (
    Params,
    Pointer,
    Vector,
    await_copies,
    barrier,
    commit_copies,
    copy_async,
    device,
    div_mod,
    div_mod_32,
    gather,
    is_less_32,
    load,
    load_first,
    local_id,
    maximum,
    minimum,
    parts_of,
    pointer,
    prefetch,
    registers,
    scatter,
    span,
    store,
    store_first,
    transpose,
    unrolled,
    zero,
)
from ..lang.algebra import number
from ..lang.emit import Intrinsic, intrinsic
from ..lang.matrices import matrix, start_of, submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Matrix
from . import resident
from .frame import address_of
from .team import sync, sync_group

Move = Callable[[Params, int, Params, Matrix], None]


class Lines(NamedTuple):
    """An operand as rows or as columns, whichever are denser. Strides are in bytes."""

    total: int
    length: int
    line_stride: int
    element_stride: int
    below: int  # the band, as if the lines were rows
    above: int


@device
def _by_lines(view: Params, a: Matrix) -> tuple[Matrix, Lines]:
    """The view in which an operand's elements are closest along a row."""
    if view.cols == 1 or (view.rows > 1 and abs(view.row_stride) < abs(view.col_stride)):
        return transposed(a), Lines(view.cols, view.rows, view.col_stride, view.row_stride, view.above, view.below)
    return a, Lines(view.rows, view.cols, view.row_stride, view.col_stride, view.below, view.above)


def _in_lanes(scalar: ScalarType, lanes: int) -> tuple[Move, Move]:
    """`read` and `write` for a CPU, whose workspace has a member in each lane."""
    vector = Vector(scalar.real, lanes)
    reals = Pointer(scalar.real)
    real_kind = LaneNumber(scalar.real, lanes)
    parts = scalar.parts
    size, part_size, vector_size = scalar.size, scalar.real.size, vector.size
    step = lanes // parts  # elements of a block

    @device
    def address_in(a: Matrix, i: int, j: int, k: int) -> Pointer:
        element, part = div_mod(k, parts)
        return parts_of(start_of(submatrix(a, i, j + element))) + part * vector_size

    @device
    def read_block(args: Params, first: int, view: Params, offset: int, stride: int, to: Matrix, count: int) -> None:
        block = registers(vector, lanes)
        start = address_of(args, view, first) + offset
        present = minimum(args.call.members - first, lanes)
        if stride == size or count == 1:
            for lane in unrolled(lanes):
                at = start + minimum(lane, present - 1) * view.batch_stride
                prefetch(at + lanes * view.batch_stride)
                block[lane] = load_first(pointer(at, reals), count * parts, vector)
            transpose(block)
            for k in unrolled(lanes):
                if k < count * parts:
                    store(address_in(to, 0, 0, k), block[k])
        else:
            for k in range(count * parts):
                element, part = div_mod(k, parts)
                source = pointer(start + element * stride + part * part_size, reals)
                store(address_in(to, 0, 0, k), gather(source, view.batch_stride, present, vector))

    @device
    def read(args: Params, first: int, view: Params, to: Matrix) -> None:
        a, lines = _by_lines(view, to)
        cols, stride = lines.length, lines.element_stride
        for i in span(0, lines.total):
            line = i * lines.line_stride
            for j in span(0, cols - step + 1, step):
                if j + step > i - lines.below and j <= i + lines.above:
                    read_block(args, first, view, line + j * stride, stride, submatrix(a, i, j), step)
            rest = div_mod(cols, step)[1]
            if rest:
                read_block(args, first, view, line + (cols - rest) * stride, stride, submatrix(a, i, cols - rest), rest)
            for j in span(0, minimum(i - lines.below, cols)):
                a[i, j] = 0
            for j in span(i + lines.above + 1, cols):
                a[i, j] = 0

    @device
    def outgoing_vector(view: Params, a: Matrix, lines: Lines, i: int, j: int, k: int) -> Vector:
        element, part = div_mod(k, parts)
        if view.unit and i == j + element:
            return as_vector(number(1 - part, zeros_like(real_kind)))
        value = load(address_in(a, i, j, k), vector)
        return value if (-lines.below <= j + element - i) & (j + element - i <= lines.above) else zero(vector)

    @intrinsic
    def as_vector(x: LaneNumber) -> Intrinsic:
        return vector, lambda builder, value: value

    @device
    def write_block(
        args: Params, first: int, view: Params, a: Matrix, lines: Lines, i: int, j: int, count: int
    ) -> None:
        block = registers(vector, lanes)
        start = address_of(args, view, first) + i * lines.line_stride + j * lines.element_stride
        present = minimum(args.call.members - first, lanes)
        if (lines.element_stride == size or count == 1) and present == lanes:
            for k in unrolled(lanes):
                block[k] = outgoing_vector(view, a, lines, i, j, k) if k < count * parts else zero(vector)
            transpose(block)
            for lane in unrolled(lanes):
                prefetch(start + (lanes + lane) * view.batch_stride)
                store_first(pointer(start + lane * view.batch_stride, reals), count * parts, block[lane])
        else:
            for k in range(count * parts):
                element, part = div_mod(k, parts)
                to = pointer(start + element * lines.element_stride + part * part_size, reals)
                scatter(to, view.batch_stride, present, outgoing_vector(view, a, lines, i, j, k))

    @device
    def write(args: Params, first: int, view: Params, source: Matrix) -> None:
        a, lines = _by_lines(view, source)
        rest = div_mod(lines.length, step)[1]
        for i in span(0, lines.total):
            for j in span(0, lines.length - step + 1, step):
                write_block(args, first, view, a, lines, i, j, step)
            if rest:
                write_block(args, first, view, a, lines, i, lines.length - rest, rest)

    return read, write


def _in_groups(scalar: ScalarType, is_local: bool) -> tuple[Move, Move]:
    """`read` and `write` for a workspace that has one member in each team."""
    elements = Pointer(scalar, aligned=True)
    size = scalar.size
    single, kind = Vector(scalar), LaneNumber(scalar)

    @device
    def locate(args: Params, view: Params, lines: Lines, index: int) -> tuple[int, int, int, int]:
        """The team, line, position and byte offset of an element of the group's members."""
        line, j = div_mod_32(index, lines.length)
        team, i = div_mod_32(line, lines.total)
        is_dense = (
            (lines.element_stride == size)
            & (lines.line_stride == lines.length * size)
            & (view.batch_stride == lines.total * lines.line_stride)
        )
        return (
            team,
            i,
            j,
            index * size if is_dense else team * view.batch_stride + i * lines.line_stride + j * lines.element_stride,
        )

    def mover(move: Callable[..., None]) -> Move:
        @device
        def move_all(args: Params, first: int, view: Params, workspace: Matrix) -> None:
            a, lines = _by_lines(view, workspace)
            items = args.team.size * args.team.teams
            total = args.team.teams * view.rows * view.cols
            rank = local_id() & (items - 1)
            item_team = div_mod_32(rank, args.team.size)[0]
            # If the sizes are powers of two, each of an item's elements is a constant away from its first.
            run = maximum(total, items) if total & (total - 1) == 0 else items
            for start in range(0, total, run):
                team, i, j, offset = locate(args, view, lines, start + rank)
                inside = submatrix(a, i, j)
                to_team = (team - item_team) * args.workspace_views.size
                address = view.address + (first - item_team) * view.batch_stride + offset
                members_left = args.call.members - (first - item_team)
                if start + rank >= total:
                    break
                for more in span(0, run, items):
                    teams, more_i, more_j, more_bytes = locate(args, view, lines, more)
                    at = start_of(submatrix(inside, more_i, more_j)) + to_team + teams * args.workspace_views.size
                    diagonal = j - i + more_j - more_i
                    exists = (args.team.teams == 1) | is_less_32(teams, members_left - team)
                    fits_below = (lines.below == ALL) | is_less_32(-1 - lines.below, diagonal)
                    fits_above = (lines.above == ALL) | is_less_32(diagonal, lines.above + 1)
                    is_in_band = fits_below & fits_above
                    move(
                        at,
                        pointer(address + more_bytes, elements),
                        exists,
                        is_in_band,
                        view.unit != 0 and diagonal == 0,
                    )

        return move_all

    @device
    def load_async(inside: Pointer, outside: Pointer, exists: bool, is_in_band: bool, is_one: bool) -> None:
        copy_async(inside, outside, exists & is_in_band, size)

    @device
    def load_now(inside: Pointer, outside: Pointer, exists: bool, is_in_band: bool, is_one: bool) -> None:
        store(inside, load(outside, single) if exists & is_in_band else zero(single))

    @device
    def store_one(inside: Pointer, outside: Pointer, exists: bool, is_in_band: bool, is_one: bool) -> None:
        like = zeros_like(kind)
        value = matrix(inside, 0, 0, like)[0] if is_in_band else like
        if exists:
            matrix(outside, 0, 0, like)[0] = number(1, like) if is_one else value

    store_all = mover(store_one)

    @device
    def write(args: Params, first: int, view: Params, source: Matrix) -> None:
        if view.rows:
            sync_group(args.team)
            store_all(args, first, view, source)
            sync_group(args.team)

    return mover(load_async if is_local else load_now), write


@cache
def movers(scalar: ScalarType, lanes: int, memory_space: str) -> tuple[Move, Callable[[Params], None], Move]:
    """`read(args, first, view, to)`, `await_reads(team)` and `write(args, first, view, source)`."""
    if memory_space == "resident":
        return resident.read, sync, resident.write
    read, write = _in_lanes(scalar, lanes) if lanes > 1 else _in_groups(scalar, memory_space == "local")
    return read, _await_copies if memory_space == "local" else sync_group, write


@device
def _await_copies(team: Params) -> None:
    commit_copies()
    await_copies(0)
    barrier()
