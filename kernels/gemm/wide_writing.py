"""The WideTile kernel's way from a work-item's sums through the epilogue to `out`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.gemm_features import Features
from ..abi.gemm_params import Types
from ..abi.wide_tile_params import MAX_HELD
from ..lang import (
    Params,
    Pointer,
    Registers,
    Vector,
    barrier,
    device,
    div_mod_32,
    is_less_32,
    keep,
    load_padded_run,
    load_run,
    local_id,
    pointer,
    registers,
    store_run,
    unrolled,
)
from .epilogue import epilogue_function, output_storer
from .indices import small_div_mod
from .shared_tiles import Triple, offset
from .triangle import edge_writer


@device
def my_place(config: Params) -> tuple[int, int, int, int]:
    """The work-item's slice of each K block, its member, and its first row and column."""
    m, n = config.m, config.n
    rest, in_pair_n = div_mod_32(local_id(), n.pair)
    rest, in_pair_m = div_mod_32(rest, m.pair)
    rest, pair_n = small_div_mod(rest, div_mod_32(n.lanes, n.pair)[0])
    is_shared = config.members * config.slices > 1
    member, pair_m = small_div_mod(rest, div_mod_32(m.lanes, m.pair)[0]) if is_shared else (0, rest)
    k_slice, member = div_mod_32(member, config.members) if config.slices > 1 else (0, member)
    return k_slice, member, (pair_m * m.pair + in_pair_m) * m.band, (pair_n * n.pair + in_pair_n) * n.band


@device
def position(side: Params, index: int) -> int:
    """How far a work-item's `index`th row or column lies from its first."""
    stretch, within = div_mod_32(index, side.band)
    return stretch * side.lanes * side.band + within


@device
def _place_of_sum(config: Params, slot: int) -> Triple:
    _, member, row, col = my_place(config)
    i, j = div_mod_32(slot, config.n.each)
    return member, row + position(config.m, i), col + position(config.n, j)


@device
def _chunk_of(args: Params, turn: int, extents: Triple) -> tuple[Triple, int]:
    """The place of the work-item's chunk, and how many elements are left from there. A flat tile is one long row."""
    config, product = args.config, args.product
    members, rows, cols = extents
    if config.out.flat:
        number = (turn * config.group_size + local_id()) * config.out.chunk
        return (0, 0, number), members * product.m * product.n - number
    member, row, col = _place_of_sum(config, turn * config.out.chunk)
    exists = is_less_32(member, members) & ((config.edges.m == 0) | is_less_32(row, rows))
    count = cols - col if config.edges.n else config.out.chunk
    return (member, row, col), count if exists & (my_place(config)[0] == 0) else 0


@device
def _address(args: Params, start: int, strides: Params, itemsize: int, place: Triple) -> int:
    is_dense = args.config.out.flat or args.config.out.chunk > 1
    return start + offset(place, (strides.inner, strides.row_stride, itemsize if is_dense else strides.col_stride))


@cache
def writer(types: Types, aligned: bool, features: Features) -> Callable[..., None]:
    """`write(args, sums, local, c, out, extents)`."""
    one, size = Vector(types.accumulator), types.accumulator.size
    c_pointer, out_pointer = Pointer(types.c, aligned=aligned), Pointer(types.out, aligned=aligned)
    c_size, out_size = types.c.size, types.out.size
    result = one if features.split_k else Vector(types.result)
    epilogue = epilogue_function(types, features)
    store_output = output_storer(features)
    wrote_edge = edge_writer(features)

    @device
    def lay_flat(args: Params, sums: Registers, local: Pointer) -> None:
        config, m, n = args.config, args.product.m, args.product.n
        for run in unrolled(div_mod_32(config.m.each * config.n.each, config.out.width)[0]):
            member, row, col = _place_of_sum(config, run * config.out.width)
            if ((config.edges.m == 0) | (row < m)) & ((config.edges.n == 0) | (col < n)):
                at = local + (((member * m + row) * n + col) * size)
                store_run(at, sums, run * config.out.width, config.out.width)
        barrier()

    @device
    def read_c(args: Params, old: Registers, slot: int, c: int, place: Triple, count: int) -> None:
        writing = args.config.out
        at = pointer(_address(args, c, args.product.c, c_size, place), c_pointer)
        load_padded_run(old, slot, at, writing.chunk, count if args.product.reads_c else 0, writing.ends_in_chunk)

    @device
    def write_chunk(
        args: Params, totals: Registers, old: Registers, slot: int, out: int, place: Triple, count: int
    ) -> None:
        writing = args.config.out
        member, row, col = place
        at = pointer(_address(args, out, args.product.out, out_size, place), out_pointer)
        values = registers(result, MAX_HELD)
        if is_less_32(writing.chunk - 1, count):
            for j in unrolled(writing.chunk):
                values[j] = epilogue(args, totals[j], old[slot + j], (member, row, col + j), 1, one)
            if writing.chunk > 1:
                store_run(at, values, 0, writing.chunk)
            elif not wrote_edge(args, at, 0, values[0], place, 1):
                store_output(at, values[0])
        elif writing.ends_in_chunk and is_less_32(0, count):
            for j in unrolled(writing.chunk - 1):
                if is_less_32(j, count):
                    value = epilogue(args, totals[j], old[slot + j], (member, row, col + j), 1, one)
                    store_output(at + j * out_size, value)

    @device
    def write(args: Params, sums: Registers, local: Pointer, c: int, out: int, extents: Triple) -> None:
        writing = args.config.out
        old, totals = registers(one, MAX_HELD), registers(one, MAX_HELD)
        for slot in unrolled(args.config.m.each * args.config.n.each):
            keep(sums[slot])
        if writing.flat:
            lay_flat(args, sums, local)
        for batch in unrolled(div_mod_32(writing.turns, writing.held_turns)[0]):
            # Several loads go first. Since out may be c, the compiler could move none of them past a store.
            for index in unrolled(writing.held_turns):
                place, count = _chunk_of(args, batch * writing.held_turns + index, extents)
                read_c(args, old, index * writing.chunk, c, place, count)
            for index in unrolled(writing.held_turns):
                turn = batch * writing.held_turns + index
                place, count = _chunk_of(args, turn, extents)
                if not writing.flat:
                    for j in unrolled(writing.chunk):
                        totals[j] = sums[turn * writing.chunk + j]
                elif is_less_32(0, count):
                    load_run(totals, 0, local + (place[2] * size), writing.chunk)
                write_chunk(args, totals, old, index * writing.chunk, out, place, count)

    return write
