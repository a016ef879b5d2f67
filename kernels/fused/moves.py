"""Emits the moves between operands and the workspace. A team or lane that has no member repeats the last one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from llvmlite import ir

from ..abi.conventions import GLOBAL, LOCAL
from ..abi.fused_program import IN_GROUP, Move
from ..abi.scalars import ScalarType
from ..lang.arithmetic import transposed_blocks
from ..lang.emit import Builder, Value, call, emit_min, join, pick, shuffle
from ..lang.memory import emit_load, emit_store
from ..lang.types import I1, I32, I64, Pointer
from .scope import Scope, counted, moved

_UNROLLED_BLOCKS = 6
_UNROLLED_TURNS = 16


def _unrolled_loop(builder: Builder, count: int, most: int, emit: Callable[[Value], None]) -> None:
    """Emit something for each 32-bit index up to `count`, at most `most` times in one turn of a loop."""
    together = count if count <= most else max(most // 2, 1)
    if count:
        with counted(builder, count // together) as turn:
            for offset in range(together):
                emit(builder.add(builder.mul(turn or I32(0), I32(together)), I32(offset)))
        for index in range(count - count % together, count):
            emit(I32(index))


def _distance(builder: Builder, index: Value, shape: Sequence[int], strides: Sequence[int], kind: ir.Type) -> Value:
    """The bytes from the first element to the one that is `index` in row-major order."""
    total = kind(0)
    for axis in reversed(range(len(shape))):
        position = builder.urem(index, I32(shape[axis])) if axis else index
        total = builder.add(total, builder.mul(builder.zext(position, kind), kind(strides[axis]), flags=["nsw"]))
        index = builder.udiv(index, I32(shape[axis]))
    return total


def _concatenated(builder: Builder, pieces: list[Value]) -> Value:
    if not isinstance(pieces[0].type, ir.VectorType):
        return join(builder, pieces)
    while len(pieces) > 1:
        order = range(2 * pieces[0].type.count)
        pieces = [shuffle(builder, *pair, order) for pair in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0]


def emit_in_lanes(scope: Scope, move: Move, is_store: bool) -> None:
    """For a CPU. Short runs of each lane's member are transposed in registers."""
    builder, lanes, scalar = scope.builder, scope.lanes, move.scalar
    shape, strides, inner = move.shape, move.strides, move.workspace_strides
    if not shape or strides[-1] != scalar.size:
        shape, strides, inner = (*shape, 1), (*strides, scalar.size), (*inner, 0)
    length, parts = shape[-1], scalar.parts
    width = min(1 << (length * parts).bit_length() - 1, max(lanes // 2, parts))  # real numbers of one member
    step = width // parts
    last = builder.sub(scope.param("call.members"), I64(1))
    members = [emit_min(builder, builder.add(scope.first, I64(lane)), last) for lane in range(lanes)]
    starts = [scope.member_at(move.word, member) for member in members]
    outside, inside = Pointer(scalar.real, GLOBAL), Pointer(scalar.real, aligned=True)
    blocks = -(-length // step)

    def move_block(index: Value) -> None:
        line, block = builder.udiv(index, I32(blocks)), builder.urem(index, I32(blocks))
        first = emit_min(builder, builder.mul(block, I32(step)), I32(length - step))  # the last overlaps another
        distance = builder.add(
            _distance(builder, line, shape[:-1], strides[:-1], I64),
            builder.zext(builder.mul(first, I32(scalar.size)), I64),
        )
        offset = builder.add(_distance(builder, line, shape[:-1], inner[:-1], I32), builder.mul(first, I32(inner[-1])))
        corner = scope.in_workspace(builder.add(offset, I32(move.offset)))
        slots = [
            moved(builder, corner, (element * inner[-1] + part * scalar.real.size) * lanes)
            for element in range(step)
            for part in range(parts)
        ]
        addresses = [moved(builder, start, distance) for start in starts]
        if is_store:
            rows = transposed_blocks(builder, [emit_load(builder, inside, slot, lanes) for slot in slots], lanes)
            for lane, address in enumerate(addresses):
                corner = lane - lane % width
                emit_store(
                    builder, outside, address, width, pick(builder, rows[lane % width], range(corner, corner + width))
                )
        else:
            runs = [emit_load(builder, outside, address, width) for address in addresses]
            rows = [_concatenated(builder, runs[row::width]) for row in range(width)]
            for slot, row in zip(slots, transposed_blocks(builder, rows, lanes), strict=True):
                emit_store(builder, inside, slot, lanes, row)

    _unrolled_loop(builder, math.prod(shape[:-1]) * blocks, _UNROLLED_BLOCKS, move_block)


def _start_copy(builder: Builder, scalar: ScalarType, slot: Value, address: Value) -> None:
    if scalar.size >= 4:
        call(builder, f"builtin.copy.{scalar.size}", ir.VoidType(), slot, address, I1(1))
    else:
        value = emit_load(builder, Pointer(scalar, GLOBAL, aligned=True), address, 1)
        emit_store(builder, Pointer(scalar, LOCAL, aligned=True), slot, 1, value)


def _over_group(scope: Scope, count: int, most: int, emit: Callable[[Value], None]) -> None:
    """Deal the indices up to `count` out to the group's work-items."""
    builder, items = scope.builder, scope.team.size * scope.team.teams
    item = scope.item(items)

    def in_turn(turn: Value) -> None:
        emit(builder.add(builder.mul(turn, I32(items), flags=["nuw"]), item, flags=["nuw"]))

    turns, rest = divmod(count, items)
    _unrolled_loop(builder, turns, most, in_turn)
    if rest:
        with builder.if_then(builder.icmp_signed("<", item, I32(rest))):
            in_turn(I32(turns))


def emit_staging(scope: Scope, move: Move) -> None:
    """For a GPU: the group's one copy of an operand that all members share."""
    builder = scope.builder

    def copy(index: Value) -> None:
        offset = _distance(builder, index, move.shape, move.workspace_strides, I32)
        slot = scope.start_of(IN_GROUP, builder.add(offset, I32(move.offset)))
        _start_copy(
            builder,
            move.scalar,
            slot,
            scope.start_of(move.word, _distance(builder, index, move.shape, move.strides, I64)),
        )

    _over_group(scope, math.prod(move.shape), _UNROLLED_TURNS // 2, copy)


def emit_in_group(scope: Scope, move: Move, is_store: bool, team_stride: int) -> None:
    """For a GPU. The whole group moves its members, so that neighbouring work-items touch neighbouring addresses."""
    builder, scalar, teams = scope.builder, move.scalar, scope.team.teams
    items, elements = scope.team.size * teams, math.prod(move.shape)
    item = scope.item(items)
    first = builder.sub(scope.first, builder.zext(builder.udiv(item, I32(scope.team.size)), I64))
    left = builder.sub(scope.param("call.members"), first)
    present = builder.trunc(emit_min(builder, left, I64(teams)), I32)
    start = scope.member_at(move.word, first)
    workspace = scope.in_local_memory(move.offset)
    outside, inside = Pointer(scalar, GLOBAL, aligned=True), Pointer(scalar, LOCAL, aligned=True)

    def move_element(index: Value, is_full: bool) -> None:
        team, element = builder.udiv(index, I32(elements)), builder.urem(index, I32(elements))
        offset = _distance(builder, element, move.shape, move.workspace_strides, I32)
        slot = moved(builder, workspace, builder.add(builder.mul(team, I32(team_stride)), offset))
        if move.is_dense and is_full:
            address = moved(builder, start, builder.zext(builder.mul(index, I32(scalar.size), flags=["nuw"]), I64))
        else:
            member = builder.zext(emit_min(builder, team, builder.sub(present, I32(1))), I64)
            address = moved(builder, start, builder.mul(member, scope.word(move.word + 1)))
            address = moved(builder, address, _distance(builder, element, move.shape, move.strides, I64))
        if is_store:
            emit_store(builder, outside, address, 1, emit_load(builder, inside, slot, 1))
        else:
            _start_copy(builder, scalar, slot, address)

    def move_all(is_full: bool, most: int) -> None:
        _over_group(scope, teams * elements, most, lambda index: move_element(index, is_full))

    if not move.is_dense or teams == 1:
        move_all(teams == 1, _UNROLLED_TURNS // 2)
        return
    with builder.if_else(builder.icmp_signed("==", present, I32(teams)), likely=True) as (full, last):
        with full:
            move_all(True, _UNROLLED_TURNS)
        with last:
            move_all(False, 1)
