"""The WideTile kernel: a work-group stages K blocks in local memory, and each work-item sums a register tile.

It needs only what SYCL has on every GPU. A group takes one tile of each of several members, and fetches the next K
block into registers while it multiplies this one. Neighbouring work-items run along the rows of `out`.
"""

from __future__ import annotations

from collections.abc import Callable

from ..abi.gemm_features import Features
from ..abi.gemm_params import Types
from ..abi.scalars import GRANULE, ScalarType
from ..abi.wide_tile_params import MAX_HELD
from ..abi.wide_tile_table import MAX_SUMS
from ..lang import (
    LOCAL,
    Params,
    Pointer,
    Registers,
    Vector,
    barrier,
    device,
    div_mod_32,
    group_memory,
    load,
    load_run,
    local_id,
    local_id_in_turn,
    minimum,
    multiply_add,
    registers,
    repeated,
    span,
    store,
    unrolled,
    zero,
)
from .carries import carrier
from .common import my_work_tiles
from .scheduler import k_block_finder, tile_scheduler
from .shared_tiles import Triple
from .wide_staging import stagers
from .wide_writing import my_place, position, writer

_FAR = 1 << 20  # beyond any tile, and within 32 bits


def _block_product(scalar: ScalarType, sync: int) -> Callable[[Params, Registers, Pointer], None]:
    """`multiply(config, sums, local)`: the one inner loop of all ops, over a staged K block."""
    one, size = Vector(scalar), scalar.size
    granule = GRANULE // size

    @device
    def read_fragment(fragment: Registers, side: Params, first: Pointer) -> None:
        for band in unrolled(div_mod_32(side.each, side.band)[0]):
            load_run(fragment, band * side.band, first + position(side, band * side.band) * size, side.band)

    @device
    def take_steps(config: Params, sums: Registers, a: Pointer, b: Pointer, run: int, count: int) -> None:
        """The first `count` steps of a granule's worth of K."""
        a_tile, b_tile = config.a.tile, config.b.tile
        a += run * (granule * a_tile.pitch + a_tile.skew)
        b += run * (granule * b_tile.pitch + b_tile.skew)
        column, row = registers(one, MAX_SUMS), registers(one, MAX_SUMS)
        for step in unrolled(count):
            read_fragment(column, config.m, a + step * a_tile.pitch)
            read_fragment(row, config.n, b + step * b_tile.pitch)
            for i in unrolled(config.m.each):
                for j in unrolled(config.n.each):
                    slot = i * config.n.each + j
                    sums[slot] = multiply_add(column[i], row[j], sums[slot])
            if sync and div_mod_32(run * granule + step + 1, sync)[1] == 0:
                barrier()

    @device
    def first_element(tile: Params, local: Pointer, member: int, k: int, i: int) -> Pointer:
        return local + (tile.start + member * tile.member_pitch + k * tile.pitch + i * size)

    @device
    def multiply(config: Params, sums: Registers, local: Pointer) -> None:
        k_slice, member, row, col = my_place(config)
        steps = div_mod_32(config.kc, config.slices)[0]
        a = first_element(config.a.tile, local, member, k_slice * steps, row)
        b = first_element(config.b.tile, local, member, k_slice * steps, col)
        runs, rest = div_mod_32(steps, granule)
        for run in repeated(runs):
            take_steps(config, sums, a, b, run, granule)
        take_steps(config, sums, a, b, runs, rest)

    return multiply


def _slice_adder(scalar: ScalarType) -> Callable[[Params, Registers, Pointer], None]:
    one, size = Vector(scalar), scalar.size

    @device
    def add_slices(config: Params, sums: Registers, local: Pointer) -> None:
        """The first set of work-items adds the sums of the others to its own."""
        item, items = local_id(), div_mod_32(config.group_size, config.slices)[0]
        others = config.group_size - items
        if item >= items:
            for slot in unrolled(config.m.each * config.n.each):
                store(local + (slot * others + item - items) * size, sums[slot])
        barrier()
        if item < items:
            for other in span(item, others, items):
                for slot in unrolled(config.m.each * config.n.each):
                    sums[slot] += load(local + (slot * others + other) * size, one)

    return add_slices


def wide_tile_gemm(types: Types, aligned: bool, carried: int, features: Features) -> Callable[[Params], None]:
    """`carried` is the number of a work-item's sums if they are compensated, and otherwise 0."""
    scalar = types.accumulator
    one, in_local = Vector(scalar), Pointer(scalar, LOCAL, aligned=True)
    total_registers = max(carried, 1)
    may_skip = not features.is_plain

    schedule_tile, k_block_at = tile_scheduler(features), k_block_finder(features)
    fetch_a, deposit_a = stagers(types.a, scalar, aligned, filters=int(features.filtered == "a"))
    fetch_b, deposit_b = stagers(types.b, scalar, aligned, filters=int(features.filtered == "b"))
    multiply, add_slices = _block_product(scalar, features.sync), _slice_adder(scalar)
    carry, take_back = carrier(one, carried, features)
    write = writer(types, aligned, features)

    @device
    def fetch(
        args: Params, held_a: Registers, held_b: Registers, a: int, b: int, extents: Triple, k0: int, batch: int
    ) -> None:
        config, product = args.config, args.product
        members, rows, cols = extents
        item = local_id_in_turn(k0 + batch)
        to_a, to_b, k_left = k_block_at(args, k0)
        valid_k = minimum(k_left, _FAR) if config.edges.k else _FAR
        a_strides = product.a.inner, product.a.row_stride, product.a.col_stride
        fetch_a(config, config.a, held_a, item, batch, a + to_a, a_strides, (members, rows, valid_k))
        b_strides = product.b.inner, product.b.col_stride, product.b.row_stride
        fetch_b(config, config.b, held_b, item, batch, b + to_b, b_strides, (members, cols, valid_k))

    @device
    def deposit(args: Params, held_a: Registers, held_b: Registers, local: Pointer, k0: int, batch: int) -> None:
        config, item = args.config, local_id_in_turn(k0 + batch)
        deposit_a(config, config.a, held_a, item, batch, local, args.product.conjugate_a)
        deposit_b(config, config.b, held_b, item, batch, local, args.product.conjugate_b)

    def kernel(args: Params) -> None:
        config, product = args.config, args.product
        local = group_memory(in_local)
        sums, totals = registers(one, MAX_SUMS), registers(one, total_registers)
        held_a, held_b = registers(one, MAX_HELD), registers(one, MAX_HELD)
        for work_tile in my_work_tiles(args.work):
            a, b, c, out, members, rows, cols = schedule_tile(args, work_tile, config.members)
            if may_skip and not members:
                continue
            rows = minimum(rows, _FAR) if config.edges.m else _FAR
            cols = minimum(cols, _FAR) if config.edges.n else _FAR
            extents = members, rows, cols
            for slot in unrolled(config.m.each * config.n.each):
                sums[slot] = zero(one)
            if config.prefetches and product.k:
                fetch(args, held_a, held_b, a, b, extents, 0, 0)
            for k0 in range(0, product.k, config.kc):
                for batch in span(0, config.batches):
                    if not config.prefetches:
                        fetch(args, held_a, held_b, a, b, extents, k0, batch)
                    deposit(args, held_a, held_b, local, k0, batch)
                # After the barrier, a compiler would be free to put these loads off.
                if config.prefetches and k0 + config.kc < product.k:
                    fetch(args, held_a, held_b, a, b, extents, k0 + config.kc, 0)
                barrier()
                if carried:
                    carry(args, totals, sums, k0, config.kc)
                multiply(config, sums, local)
                barrier()
            if carried:
                take_back(args, totals, sums)
            if config.slices > 1:
                add_slices(config, sums, local)
            write(args, sums, local, c, out, extents)
            if args.work.tiles_per_group > 1:
                barrier()

    return kernel
