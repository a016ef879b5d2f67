"""The WideTile kernel's moves of A and B, from global memory through registers to their one layout in local memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..abi.scalars import GRANULE, ScalarType
from ..lang import (
    Params,
    Pointer,
    Registers,
    Vector,
    device,
    div_mod_32,
    is_less_32,
    load_padded_run,
    pointer,
    signs,
    store_run,
    unrolled,
    without_negatives,
)
from .indices import small_div_mod
from .shared_tiles import Triple, offset


@device
def _element_number(config: Params, staging: Params, item: int, turn: int) -> int:
    return (turn * config.group_size + item) * staging.chunk


@device
def _place_in_turn(config: Params, staging: Params, number: int) -> Triple:
    member, within = small_div_mod(number, staging.extent * config.kc) if staging.members > 1 else (0, number)
    if staging.along_k:
        i, k = small_div_mod(within, config.kc)
    else:
        k, i = small_div_mod(within, staging.extent)
    return member, i, k


@device
def _chunk_of(config: Params, staging: Params, item: int, turn: int) -> tuple[Triple, bool]:
    """The member, row or column, and k of this work-item's chunk, and whether it has one in that turn."""
    if not staging.has_grid:
        number, total = _element_number(config, staging, item, turn), staging.members * staging.extent * config.kc
        are_all_busy = (turn + 1) * config.group_size * staging.chunk <= total
        return _place_in_turn(config, staging, number), are_all_busy | is_less_32(number, total)
    # On a grid, a work-item's chunks lie at constant distances, so it keeps one address for all of them.
    items, turns = staging.items, staging.turns
    lines, length = (staging.extent, config.kc) if staging.along_k else (config.kc, staging.extent)
    rest, x = div_mod_32(item, items.x)
    z, y = div_mod_32(rest, items.y)
    rest, turn_x = div_mod_32(turn, turns.x)
    turn_z, turn_y = div_mod_32(rest, turns.y)
    member, line, first = turn_z * items.z + z, turn_y * items.y + y, (turn_x * items.x + x) * staging.chunk
    is_busy = (
        ((items.x * items.y * items.z == config.group_size) | (z < items.z))
        & (((turn_z + 1) * items.z <= staging.members) | (member < staging.members))
        & (((turn_y + 1) * items.y <= lines) | (line < lines))
        & (((turn_x + 1) * items.x * staging.chunk <= length) | (first < length))
    )
    member = member if staging.members > 1 else 0
    return (member, line, first) if staging.along_k else (member, first, line), is_busy


@cache
def stagers(
    stored: ScalarType, scalar: ScalarType, aligned: bool, filters: int
) -> tuple[Callable[..., None], Callable[..., None]]:
    """`fetch`, which loads `held_turns` chunks into registers, and `deposit`, which stores them in local memory."""
    source, one = Pointer(stored, aligned=aligned), Vector(scalar)
    stored_size, size, is_complex = stored.size, scalar.size, scalar.is_complex
    granule = GRANULE // size

    @device
    def elements_left(config: Params, staging: Params, item: int, turn: int, place: Triple, extents: Triple) -> int:
        """From a chunk's start to the end of its line."""
        members, extent, k_left = extents
        if staging.flat:
            return members * staging.extent * config.kc - _element_number(config, staging, item, turn)
        member, i, k = place
        along, across = (k_left - k, extent - i) if staging.along_k else (extent - i, k_left - k)
        return along if is_less_32(member, members) & is_less_32(0, across) else 0

    @device
    def fetch(
        config: Params,
        staging: Params,
        held: Registers,
        item: int,
        batch: int,
        start: int,
        strides: Triple,
        extents: Triple,
    ) -> None:
        """The triples are for members, m or n, and K. What lies beyond `extents` becomes zero."""
        chunk = staging.chunk
        for index in unrolled(staging.held_turns):
            turn, slot = batch * staging.held_turns + index, index * chunk
            place, is_busy = _chunk_of(config, staging, item, turn)
            count = elements_left(config, staging, item, turn, place, extents)
            distance = (
                _element_number(config, staging, item, turn) * stored_size if staging.flat else offset(place, strides)
            )
            at = pointer(start + distance, source)
            load_padded_run(held, slot, at, chunk, count if is_busy else 0, staging.ends_in_chunk)

    @device
    def deposit(
        config: Params, staging: Params, held: Registers, item: int, batch: int, local: Pointer, conjugate: int
    ) -> None:
        chunk, width, tile = staging.chunk, staging.width, staging.tile
        wraps = staging.flat and div_mod_32(config.kc if staging.along_k else staging.extent, chunk)[1] > 0
        for index in unrolled(staging.held_turns):
            turn, slot = batch * staging.held_turns + index, index * chunk
            (member, i, k), is_busy = _chunk_of(config, staging, item, turn)
            for j in unrolled(chunk):
                value = without_negatives(held[slot + j], filters)
                held[slot + j] = value * signs(one, False, conjugate) if is_complex else value
            if is_busy:
                for run in unrolled(div_mod_32(chunk, width)[0]):
                    j = run * width
                    if wraps:  # A chunk may run on into the next line, or the next member.
                        member, i, k = _place_in_turn(config, staging, _element_number(config, staging, item, turn) + j)
                    at = member * tile.member_pitch + k * tile.pitch + div_mod_32(k, granule)[0] * tile.skew + i * size
                    step = 0 if wraps else tile.pitch if staging.along_k else size
                    store_run(local + at + (tile.start + j * step), held, slot + j, width)

    return fetch, deposit
