"""LU of a member whose rows stay in registers, a few in each lane of its team. Its sizes must be compiled in.

Rows never move: a lane keeps track of their positions instead, and shuffles each pivot row to the others. The
arithmetic is that of `factor_lu`, in the same order, so both give the same bits.
"""

from __future__ import annotations

from numba.core import types

from ..abi.lapack_params import MAX_HELD_COLUMNS, MAX_HELD_ROWS
from ..lang import Params, Registers, Vector, device, div_mod, is_less_32, lane_id, minimum, registers, unrolled
from ..lang.algebra import abs1, assembled, minus_product, number, parts, real, where
from ..lang.emit import Builder, Intrinsic, Value, intrinsic
from ..lang.groups import all_shuffled
from ..lang.matrices import numbers, zeros_like
from ..lang.types import LaneNumber, Matrix
from .elimination import multiplier_of, pivot_divisor
from .row_keys import KEY, after_swap, is_below, key_of, pivot_key, position_of, row_of
from .team import sync

_MAX_TEAM_SIZE = 32
_HELD = MAX_HELD_ROWS * MAX_HELD_COLUMNS


@intrinsic
def _from_lane(x: LaneNumber, lane: types.Integer) -> Intrinsic:
    def emit(builder: Builder, value: Value, lane: Value) -> Value:
        return assembled(builder, x, all_shuffled(builder, parts(builder, x, value, x), lane))

    return x, emit


@device
def _pivot_element(team: Params, held: Registers, pivot: Vector, j: int) -> LaneNumber:
    slot, owner = div_mod(row_of(pivot), team.size)
    mine = held[j]
    for r in unrolled(team.held_rows):
        candidate = held[r * MAX_HELD_COLUMNS + j]
        mine = candidate if r > 0 and slot == r else mine
    return _from_lane(mine, lane_id() & -team.size | owner)


@device
def _own_of(team: Params, run: Registers) -> LaneNumber:
    """`run[rank]`, by selects on the rank's bits. It overwrites the run."""
    for halving in unrolled(team.log2_width):
        for i in unrolled(team.size >> halving + 1):
            even, odd = run[2 * i], run[2 * i + 1]
            run[i] = odd if lane_id() >> halving & 1 else even
    return run[0]


@device
def _eliminate_column(team: Params, a: Matrix, held: Registers, pivot: Vector, cols: int, k: int) -> None:
    """It stores row k of U as that goes round. So the rows above may be updated too, which saves choosing."""
    rank, upper = lane_id() & team.size - 1, numbers(held[0], _MAX_TEAM_SIZE)
    above = _pivot_element(team, held, pivot, k)
    diagonal = where(abs1(above) == 0, 1, above)
    scale, inverse = pivot_divisor(diagonal)
    for r in unrolled(team.held_rows):
        row = r * MAX_HELD_COLUMNS
        held[row + k] = multiplier_of(held[row + k], diagonal, scale, inverse)
    for run in unrolled(div_mod(cols + team.size - 1, team.size)[0]):
        first = k + run * team.size
        for index in unrolled(team.size):
            j = first + index
            if k < j < cols:
                above = _pivot_element(team, held, pivot, j)
                for r in unrolled(team.held_rows):
                    row = r * MAX_HELD_COLUMNS
                    held[row + j] = minus_product(held[row + j], held[row + k], above)
            upper[index] = above
        own = _own_of(team, upper)
        if is_less_32(first + rank, cols):
            a[k, first + rank] = own


@device
def factor_lu_in_registers(team: Params, a: Matrix, pivots: Matrix, rows: int, cols: int) -> LaneNumber:
    """As `factor_lu`, for a team within one sub-group, whose lanes hold `team.held_rows` rows each."""
    like = zeros_like(a)
    held, sizes = numbers(like, _HELD), numbers(real(like), MAX_HELD_ROWS)
    keys, swaps = registers(KEY, MAX_HELD_ROWS), registers(KEY, MAX_HELD_ROWS)
    steps, rank = minimum(rows, cols), lane_id() & team.size - 1
    for r in unrolled(team.held_rows):
        i = r * team.size + rank
        keys[r] = swaps[r] = key_of(i, i < rows)
        for j in unrolled(cols):
            held[r * MAX_HELD_COLUMNS + j] = a[minimum(i, rows - 1), j]
    sync(team)
    for k in unrolled(steps):
        for r in unrolled(team.held_rows):
            sizes[r] = abs1(held[r * MAX_HELD_COLUMNS + k])
        pivot = pivot_key(team, sizes, keys, k)
        slot, owner = div_mod(k, team.size)
        swaps[slot] = pivot if rank == owner else swaps[slot]
        for r in unrolled(team.held_rows):
            keys[r] = after_swap(keys[r], pivot, k)
        _eliminate_column(team, a, held, pivot, cols, k)
    for r in unrolled(team.held_rows):
        i = r * team.size + rank
        if i < steps:
            pivots[i] = number(position_of(swaps[r]), real(like))
        for j in unrolled(steps):
            if is_below(keys[r], j):
                a[position_of(keys[r]), j] = held[r * MAX_HELD_COLUMNS + j]
    sync(team)
    for r in unrolled(team.held_rows):  # The first zero on the diagonal is found as a pivot is.
        i = minimum(r * team.size + rank, steps - 1)
        keys[r], sizes[r] = key_of(i, True), where(abs1(a[i, i]) == 0, 1, real(like))
    first = row_of(pivot_key(team, sizes, keys, 0))
    return where(abs1(a[first, first]) == 0, first + 1, real(like))
