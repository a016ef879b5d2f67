"""Moves of the Mma-tile kernel between global memory and shared-memory tiles, whose layouts are compiled in.

Neighbouring work-items move neighbouring chunks.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.gemm_features import Features
from ..abi.gemm_params import MIN_COPY, Types
from ..abi.mma_resolved import SWIZZLE_LINES, SWIZZLE_WIDTH, SharedTile
from ..abi.scalars import GRANULE, ScalarType
from ..lang import (
    Params,
    Pointer,
    Vector,
    copy_async,
    device,
    div_mod,
    load,
    local_id,
    maximum,
    minimum,
    pointer,
    prefetch,
    registers,
    repeated,
    span,
    store,
    unrolled,
    zero,
)
from .epilogue import epilogue_function, output_storer
from .triangle import edge_writer

Triple = tuple[int, int, int]  # a value for members, for lines, and for the elements of a line


@device
def offset(place: Triple, strides: Triple) -> int:
    return place[0] * strides[0] + place[1] * strides[1] + place[2] * strides[2]


def _chunk_mapper(tile: SharedTile, items: int) -> tuple[int, Callable[..., tuple[Triple, int]]]:
    """The number of turns in which `items` work-items cover the tile, and `chunk_of(turn, extents)`.

    That gives the place of this work-item's chunk, and how many of its elements lie within `extents`. The count is -1
    if the work-item has no chunk in that turn.
    """
    chunk, flat = tile.chunk, tile.flat
    member_elements = tile.lines * tile.length
    if flat:
        members, lines, length = 1, 1, tile.members * member_elements
    else:
        members, lines, length = tile.members, tile.lines, tile.length
    chunks = -(-length // chunk)
    # The work-items form a grid: x along a line, y across the lines, and z across the members.
    items_x = min(chunks, items)
    items_y = min(lines, items // items_x)
    items_z = min(members, items // (items_x * items_y))
    turns_x, turns_y, turns_z = -(-chunks // items_x), -(-lines // items_y), -(-members // items_z)
    turns = turns_x * turns_y * turns_z
    all_busy = turns * items == chunks * lines * members

    @device
    def chunk_of(turn: int, extents: Triple) -> tuple[Triple, int]:
        valid_members, valid_lines, valid_length = extents
        rest, x = div_mod(div_mod(local_id(), items)[1], items_x)
        z, y = div_mod(rest, items_y)
        rest, turn_x = div_mod(turn, turns_x)
        turn_z, turn_y = div_mod(rest, turns_y)
        member, line, first = turn_z * items_z + z, turn_y * items_y + y, (turn_x * items_x + x) * chunk
        if flat:
            count = minimum(maximum(valid_members * member_elements - first, 0), chunk)
        else:
            is_valid = (member < valid_members) & (line < valid_lines)
            count = minimum(maximum(valid_length - first, 0), chunk) if is_valid else 0
        is_busy = all_busy | ((z < items_z) & (member < members) & (line < lines) & (first < length))
        return (member, line, first), count if is_busy & (turn < turns) else -1

    return turns, chunk_of


@cache
def stager(tile: SharedTile, scalar: ScalarType, items: int) -> Callable[..., None]:
    """`stage(to, start, strides, extents)`, which starts copying one K block of an operand into local memory."""
    turns, chunk_of = _chunk_mapper(tile, items)
    source, one, size = Pointer(scalar, aligned=tile.aligned), Vector(scalar), scalar.size
    length, ends_in_chunk = tile.chunk, tile.ends_in_chunk
    along_k, members, packing = tile.along_k, tile.members, tile.packing
    chunk_size, panel_size = length * size, tile.panel_size
    pitches = tile.member_pitch, tile.pitch * packing, size * packing
    is_contiguous = tile.chunk > 1 or tile.flat

    @device
    def move_async(to: Pointer, at: Pointer, count: int) -> None:
        if ends_in_chunk and 0 < count < length:  # A whole chunk would reach past the operand's end.
            move_elements(to, at, count)
        else:
            copy_async(to, at, count > 0, chunk_size)

    @device
    def move_elements(to: Pointer, at: Pointer, count: int) -> None:
        for i in range(length):
            store(to + i * size, load(at + i * size, one) if i < count else zero(one))

    @device
    def padded_offset(place: Triple) -> int:
        member, line, first = place
        packed_line, within = div_mod(line, packing)
        return offset((member, packed_line, first), pitches) + within * size

    @device
    def swizzled_offset(place: Triple) -> int:
        _, line, first = place
        panel, within = div_mod(first * size, SWIZZLE_WIDTH)
        return panel * panel_size + line * SWIZZLE_WIDTH + (within ^ (line & SWIZZLE_LINES - 1) * GRANULE)

    move = move_async if chunk_size >= MIN_COPY and tile.aligned else move_elements
    local_offset = swizzled_offset if tile.swizzled else padded_offset

    @device
    def stage(to: Pointer, start: int, strides: Triple, extents: Triple) -> None:
        """The triples are for members, m or n, and K. What lies beyond `extents` becomes zero."""
        if not along_k:
            strides = strides[0], strides[2], strides[1]
            extents = extents[0], extents[2], extents[1]
        strides = strides[0], strides[1], size if is_contiguous else strides[2]
        extents = minimum(extents[0], members), extents[1], extents[2]
        for turn in repeated(turns):
            place, count = chunk_of(turn, extents)
            if count >= 0:
                move(to + local_offset(place), pointer(start + offset(place, strides), source), count)

    return stage


@cache
def writer(
    tile: SharedTile, types: Types, items: int, slices: int, features: Features
) -> tuple[Callable[..., None], Callable[..., None]]:
    """`prefetch_c(args, c, extents)`, and `write(args, sums, c, out, extents)`, which runs the epilogue.

    With sliced-K, local memory holds one tile of sums for each of the `slices`, and `write` adds them up.
    """
    epilogue = epilogue_function(types, features)
    store_output = output_storer(features)
    wrote_edge = edge_writer(features)
    turns, chunk_of = _chunk_mapper(tile, items)
    length, slice_size = tile.chunk, tile.size
    chunk, one = Vector(types.accumulator, length), Vector(types.accumulator)
    c_pointer, out_pointer = Pointer(types.c, aligned=tile.aligned), Pointer(types.out, aligned=tile.aligned)
    size, c_size, out_size = types.accumulator.size, types.c.size, types.out.size
    pitches = tile.member_pitch, tile.pitch, size
    is_contiguous = length > 1 or tile.flat
    in_flight = min(turns, tile.loads_in_flight)

    @device
    def address(start: int, strides: Params, itemsize: int, place: Triple) -> int:
        steps = strides.inner, strides.row_stride, itemsize if is_contiguous else strides.col_stride
        return start + offset(place, steps)

    @device
    def prefetch_c(args: Params, c: int, extents: Triple) -> None:
        for turn in repeated(turns):
            place, count = chunk_of(turn, extents)
            if count > 0:
                prefetch(address(c, args.product.c, c_size, place))

    @device
    def sum_slices(sums: Pointer, kind: Vector) -> Vector:
        total = load(sums, kind)
        for other in unrolled(slices - 1):
            total += load(sums + (other + 1) * slice_size, kind)
        return total

    @device
    def write_elements(args: Params, sums: Pointer, c: Pointer, out: Pointer, place: Triple, count: int) -> None:
        member, row, col = place
        for i in range(count):
            old = load(c + i * c_size, one) if args.product.reads_c else zero(one)
            where = member, row, col + i
            value = epilogue(args, sum_slices(sums + i * size, one), old, where, 1, one)
            if not wrote_edge(args, out + i * out_size, out_size, value, where, 1):
                store_output(out + i * out_size, value)

    @device
    def write(args: Params, sums: Pointer, c: int, out: int, extents: Triple) -> None:
        product = args.product
        old = registers(chunk, in_flight)
        for batch in span(0, (turns + in_flight - 1) // in_flight):  # The presets are tuned with this loop rolled.
            # Several loads go first. Since out may be c, the compiler could move none of them past a store.
            for turn in unrolled(in_flight):
                place, count = chunk_of(batch * in_flight + turn, extents)
                old[turn] = zero(chunk)
                if product.reads_c and count == length:
                    old[turn] = load(pointer(address(c, product.c, c_size, place), c_pointer), chunk)
            for turn in unrolled(in_flight):
                place, count = chunk_of(batch * in_flight + turn, extents)
                total = sums + offset(place, pitches)
                to = pointer(address(out, product.out, out_size, place), out_pointer)
                if count == length:
                    value = epilogue(args, sum_slices(total, chunk), old[turn], place, length, chunk)
                    if not wrote_edge(args, to, out_size, value, place, length):
                        store_output(to, value)
                elif length > 1 and count > 0:
                    c_at = pointer(address(c, product.c, c_size, place), c_pointer)
                    write_elements(args, total, c_at, to, place, count)

    return prefetch_c, write
