"""Pads a shared-memory tile, by simulating the bank conflicts of the first sub-group's accesses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

from batchgemm_kernels.abi.mma_layout import Moves
from batchgemm_kernels.abi.scalars import GRANULE

from ...core.arithmetic import round_up

WARP = 32
_BANKS = 32
_BANK_SIZE = 4
_ALL_BANKS = _BANKS * _BANK_SIZE

Position = tuple[int, int, int]  # a member, a line, and an offset in the line
Phase = tuple[Position, ...]  # the positions that the banks serve together
WarpAccess = tuple[tuple[Phase, int], ...]  # each distinct phase, and how often its pattern occurs


@lru_cache(1024)
def warp_access(corners: tuple[Position, ...], moves: tuple[Moves, Moves], element_pitch: int, size: int) -> WarpAccess:
    """The access in which each lane takes `size` bytes.

    `corners` has the corner of each team in the warp. `moves` lead from a lane's number to its line and to its element
    in the line, from that corner. Elements lie `element_pitch` bytes apart.
    """
    to_line, to_element = map(dict, moves)
    offsets = [(0, 0)]
    for bit in range((WARP // len(corners)).bit_length() - 1):
        line_step = 1 << to_line[bit] if bit in to_line else 0
        element_step = 1 << to_element[bit] if bit in to_element else 0
        offsets += [(y + line_step, x + element_step) for y, x in offsets]
    positions = [(member, line + y, (first + x) * element_pitch) for member, line, first in corners for y, x in offsets]
    lanes_per_phase = min(_ALL_BANKS // size, WARP)  # Wider accesses are served part of a warp at a time.
    phases: dict[Phase, int] = {}
    for start in range(0, WARP, lanes_per_phase):
        z0, y0, x0 = positions[start]
        phase = tuple({(z - z0, y - y0, x - x0) for z, y, x in positions[start : start + lanes_per_phase]})
        phases[phase] = phases.get(phase, 0) + 1
    return tuple(phases.items())


def padded_pitches(
    access: WarpAccess, *, members: int, lines: int, line_size: int, access_size: int
) -> tuple[int, int]:
    """The pitches of a line and of a member: the least padding that gives the fewest conflicts. Sizes are in bytes."""
    step = min(access_size, GRANULE)
    min_pitch = round_up(line_size, step)
    pads = range(0, min(_ALL_BANKS, 8 * step), step)
    max_pitch = min_pitch + min(pads[-1], max(min_pitch // 2, step))
    spans_members = members > 1 and any(max(phase)[0] for phase, _ in access)
    ideal_cycles = sum([count for _, count in access])
    best_cost, best_pitches = (math.inf, 0), (0, 0)
    for pitch in range(min_pitch, max_pitch + 1, step):
        for gap in pads if spans_members else (0,):
            member_pitch = lines * pitch + gap
            if (ideal_cycles, member_pitch) >= best_cost:  # Even with no conflict it would not win.
                break
            cost = _cycles(access, pitch, member_pitch), member_pitch
            if cost < best_cost:
                best_cost, best_pitches = cost, (pitch, member_pitch)
    return best_pitches


def _cycles(access: WarpAccess, pitch: int, member_pitch: int) -> int:
    return sum(
        [count * _phase_cycles([z * member_pitch + y * pitch + x for z, y, x in phase]) for phase, count in access]
    )


def _phase_cycles(addresses: Sequence[int], banks: int = _BANKS) -> int:
    """A phase takes a cycle for each distinct address in its busiest bank."""
    used = [word % banks for word in {address // _BANK_SIZE for address in addresses}]
    distinct = set(used)
    return 1 if len(distinct) == len(used) else max(map(used.count, distinct))


def access_cycles(addresses: Sequence[int], size: int, banks: int) -> int:
    """Of an access in which neighbouring work-items each take `size` bytes."""
    lanes = banks * _BANK_SIZE // size
    return sum([_phase_cycles(addresses[first : first + lanes], banks) for first in range(0, len(addresses), lanes)])
