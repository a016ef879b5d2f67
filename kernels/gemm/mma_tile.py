"""The kernel over the Mma layer. A work-group takes one tile of each of several members.

K blocks of A and B stream into local memory in their own layout, several ahead of their use. Teams multiply them, on
the matrix engine or with plain FMA. The sums return through local memory, so that c and out move in whole chunks too.
"""

from __future__ import annotations

from collections.abc import Callable

from ..abi.gemm_features import Features
from ..abi.gemm_params import Types
from ..abi.mma_resolved import WARPGROUP_ROWS, ResolvedConfig, SharedTile
from ..lang import (
    LOCAL,
    Params,
    Pointer,
    Registers,
    Vector,
    await_copies,
    barrier,
    commit_copies,
    device,
    div_mod,
    group_id,
    local_id,
    local_memory,
    registers,
    repeated,
    retyped,
    unrolled,
)
from ..mma import block, cooperative, warpgroup
from .carries import carrier
from .common import operand_filter
from .scheduler import k_block_finder, tile_scheduler
from .shared_tiles import Triple, stager, writer

_NO_LIMIT = 1 << 20


def _strides(tile: SharedTile, itemsize: int) -> tuple[int, int]:
    """Bytes along m or n, and along K."""
    return (tile.pitch, itemsize) if tile.along_k else (itemsize * tile.packing, tile.pitch)


def _member_pitch(tile: SharedTile) -> int:
    """A broadcast operand is staged once, for all members."""
    return tile.member_pitch if tile.members > 1 else 0


@device
def _has_finished(sums: Registers) -> None:
    pass


@device
def _barrier_for_warpgroups() -> None:
    warpgroup.show_to_warpgroups()
    barrier()


def _team_product(types: Types, resolved: ResolvedConfig, features: Features) -> tuple[Callable[..., None], ...]:
    """`clear(sums)`, `multiply(args, sums, sa, sb)` over one staged K block, `finish(sums)`, which waits for that,
    and `store_accumulators(sums, local)`."""
    config, tiling, atom = resolved.config, resolved.tiling, resolved.tiling.atom
    a_tile, b_tile, out_tile = resolved.a, resolved.b, resolved.out
    teams_m, teams_n = config.teams
    team_m, team_n = config.team
    members, is_sliced = config.members, config.slices > 1
    wave = atom.wave
    step = tiling.k
    steps = config.depth // step // config.slices
    sync = features.sync
    is_filtered = bool(features.filtered)

    parts, is_complex = types.accumulator.parts, types.accumulator.is_complex
    real = Vector(atom.operand)
    scalar = types.accumulator if is_complex else atom.operand
    a_registers, b_registers = (parts * tiling.operand_registers(axis) for axis in "mn")
    a_row, a_k = _strides(a_tile, types.a.size)
    b_col, b_k = _strides(b_tile, types.b.size)
    a_member, b_member = _member_pitch(a_tile), _member_pitch(b_tile)
    out_slice, out_member, out_row = out_tile.size, out_tile.member_pitch, out_tile.pitch
    out_col = types.accumulator.size
    rows, cols = (out_tile.lines, out_tile.length) if out_tile.flat else (_NO_LIMIT, _NO_LIMIT)

    layer = cooperative if atom.is_cooperative else block
    load_a = layer.operand_loader(tiling, "m", scalar, (a_row, a_k), a_tile.along_k, a_tile.width)
    load_b = layer.operand_loader(tiling, "n", scalar, (b_col, b_k), b_tile.reads_along_k, b_tile.width)
    apply_filter = operand_filter(features, a_registers, b_registers)
    mma = layer.block_mma(tiling, is_complex)
    store_sums = layer.accumulator_storer(tiling, out_tile.pitch, out_tile.width, out_tile.flat)

    @device
    def my_place() -> tuple[int, int, int, int, int]:
        """The work-item's slice of each K block, its member, its team's first row and column, and its lane."""
        team, lane = div_mod(local_id(), wave)
        rest, team_col = div_mod(team, teams_n)
        member, team_row = div_mod(rest, teams_m)
        k_slice, member = div_mod(member, members) if is_sliced else (0, member)
        return k_slice, member if members > 1 else 0, team_row * team_m, team_col * team_n, lane

    @device
    def multiply(args: Params, sums: Registers, sa: Pointer, sb: Pointer) -> None:
        k_slice, member, i, j, lane = my_place()
        a, b = registers(real, a_registers), registers(real, b_registers)
        for index in repeated(steps):
            k = (k_slice * steps + index) * step
            load_a(a, sa + (member * a_member + i * a_row + k * a_k), lane)
            load_b(b, sb + (member * b_member + j * b_col + k * b_k), lane)
            if is_filtered:
                apply_filter(a, b)
            mma(sums, a, b, args.product.conjugate_a, args.product.conjugate_b)
            if sync and div_mod(index + 1, sync)[1] == 0:
                barrier()

    @device
    def store_accumulators(sums: Registers, local: Pointer) -> None:
        k_slice, member, i, j, lane = my_place()
        corner = local + (k_slice * out_slice + member * out_member + i * out_row + j * out_col)
        store_sums(corner, sums, lane, rows - i, cols - j)

    clear = layer.accumulator_clearer(tiling, parts)
    if not config.warpgroups:
        return clear, multiply, _has_finished, store_accumulators
    start, finish = warpgroup.warpgroup_product(resolved)

    @device
    def start_multiplying(args: Params, sums: Registers, sa: Pointer, sb: Pointer) -> None:
        start(sums, sa, sb, div_mod(my_place()[2], WARPGROUP_ROWS)[0])

    return clear, start_multiplying, finish, store_accumulators


def mma_tile_gemm(types: Types, resolved: ResolvedConfig, features: Features) -> Callable[[Params], None]:
    config = resolved.config
    items, local_size = resolved.group_size, resolved.local_size
    tile_m, tile_n, kc, max_members = config.m, config.n, config.depth, config.members
    a_size = resolved.a.size
    stage_size = a_size + resolved.b.size
    ahead = config.stages - 1  # K blocks that are staged before their turn
    still_ahead = max(ahead - 1, 0)
    is_deep = config.stages > 2
    stages_meanwhile = is_deep and config.warpgroups  # Their product runs on while they start the next copies.
    end_staging = _barrier_for_warpgroups if config.warpgroups else barrier
    local_a, local_b, local_sums = (
        Pointer(scalar, LOCAL, aligned=True) for scalar in (types.a, types.b, types.accumulator)
    )
    real = Vector(types.accumulator.real)
    sum_registers = types.accumulator.parts * resolved.tiling.accumulator_registers
    may_skip = not features.is_plain
    carries = features.carry > 0 and not resolved.tiling.atom.is_cooperative  # A cooperative matrix hides its sums.

    schedule_tile, k_block_at = tile_scheduler(features), k_block_finder(features)
    stage_a, stage_b = stager(resolved.a, types.a, items), stager(resolved.b, types.b, items)
    clear, multiply, finish, store_accumulators = _team_product(types, resolved, features)
    carry, take_back = carrier(real, sum_registers, features)
    prefetch_c, write = writer(resolved.out, types, items, config.slices, features)

    @device
    def stage(args: Params, local: Pointer, a: int, b: int, extents: Triple, k0: int) -> None:
        members, rows, cols = extents
        product = args.product
        if k0 < product.k:
            to_a, to_b, k_left = k_block_at(args, k0)
            valid_k = k_left if args.edges.k else kc
            a_strides = product.a.inner, product.a.row_stride, product.a.col_stride
            stage_a(retyped(local, local_a), a + to_a, a_strides, (members, rows, valid_k))
            b_strides = product.b.inner, product.b.col_stride, product.b.row_stride
            stage_b(retyped(local + a_size, local_b), b + to_b, b_strides, (members, cols, valid_k))
        commit_copies()

    def kernel(args: Params) -> None:
        product = args.product
        local = local_memory(local_sums, local_size)
        sums, totals = registers(real, sum_registers), registers(real, sum_registers)
        # There is nearly always one turn. A real loop would hold addresses in registers.
        for turn in unrolled(args.work.tiles_per_group):
            work_tile = group_id() * args.work.tiles_per_group + turn
            if work_tile >= args.work.tiles:
                break
            a, b, c, out, members, rows, cols = schedule_tile(args, work_tile, max_members)
            if may_skip and not members:
                continue
            extents = members, rows if args.edges.m else tile_m, cols if args.edges.n else tile_n
            clear(sums)
            for index in unrolled(ahead):
                stage(args, local + index * stage_size, a, b, extents, index * kc)
            if product.reads_c:
                prefetch_c(args, c, extents)
            oldest, free = 0, ahead * stage_size  # offsets into the ring of stages
            for k0 in range(0, product.k, kc):
                if is_deep:  # One barrier is enough: after it, the last K block's stage can be refilled.
                    await_copies(still_ahead)
                    end_staging()
                if not stages_meanwhile:
                    stage(args, local + free, a, b, extents, k0 + ahead * kc)
                if not is_deep:  # With few stages, all must be in flight during the wait.
                    await_copies(ahead)
                    end_staging()
                if carries:
                    carry(args, totals, sums, k0, kc)
                multiply(args, sums, retyped(local + oldest, local_a), retyped(local + (oldest + a_size), local_b))
                if stages_meanwhile:
                    stage(args, local + free, a, b, extents, k0 + ahead * kc)
                finish(sums)
                if not is_deep:
                    barrier()
                free = oldest
                oldest = oldest + stage_size if oldest < ahead * stage_size else 0
            if is_deep:
                barrier()
            if carries:
                take_back(args, totals, sums)
            store_accumulators(sums, local)
            barrier()
            write(args, local, c, out, extents)
            barrier()

    return kernel
