"""How a team shares a statement's indices, and the register tile that each work-item takes."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from functools import lru_cache

from batchgemm_kernels.abi.fused_program import (
    ELEMENTARY_WORK,
    FREE_TERMS,
    IN_GROUP,
    IN_WORKSPACE,
    REDUCTIONS,
    SIMPLE_TERMS,
    Access,
    Statement,
    axes_of_terms,
    steps_in,
    work_outside_reductions,
)

from ...core.arithmetic import balanced_size, ceil_div
from ...core.device import Device

_TILED_AXES = 3
_ELEMENTWISE_TERMS = 48  # in one turn of a loop with no reduction
_INTERLEAVED_FUNCTIONS = 4  # Each step of a polynomial waits for the last, and a CPU has no other threads to run.
_UNROLLED_PRODUCTS = {"cpu": 160, "gpu": 256}  # real ones, in one turn of a reduction's loop
_GPU_LOAD_COST = 4  # A multiprocessor issues four FMAs for each load from local memory.
_GPU_CACHE_LINE = 128


def _room(statement: Statement, device: Device, lanes: int) -> int:
    """The most indices in a tile."""
    sums = sum(term.scalar.size for term in statement.terms if term.name in REDUCTIONS)
    if not sums:
        weight = work_outside_reductions(statement)
        if device.kind == "cpu" and ELEMENTARY_WORK <= weight < 2 * ELEMENTARY_WORK:
            return _INTERLEAVED_FUNCTIONS
        return max(min(_ELEMENTWISE_TERMS // (weight + 2), 2 if device.has_few_registers else 8), 1)
    if any(term.name not in SIMPLE_TERMS for term in statement.terms):
        return 2  # An elementary function is long, and is emitted for each index.
    if device.kind == "cpu":
        unit = device.vector_unit
        return max((unit.registers * 25 // 32) * unit.vector_size // (max(sums, 4) * lanes), 1)
    return max(min((64 if device.has_few_registers else 288) // sums, 36), 1)


def _conflicts(access: Access, split: tuple[int, ...]) -> int:
    """The passes that a team's load takes. The banks that it does not reach belong to the other teams."""
    places = itertools.product(*map(range, split))
    distances = {
        sum(map(math.prod, zip(place, access.strides, strict=False))) for place in itertools.islice(places, 32)
    }
    if access.word not in (IN_WORKSPACE, IN_GROUP):
        return 2 * len({distance // _GPU_CACHE_LINE for distance in distances})
    banks = min(math.prod(split) if access.word == IN_WORKSPACE else 32, max(_GPU_CACHE_LINE // access.scalar.size, 1))
    return max(Counter(distance // access.scalar.size % banks for distance in distances).values())


class _Costs:
    def __init__(self, statement: Statement, device: Device, lanes: int) -> None:
        self._statement = statement
        self._is_gpu = device.kind != "cpu"
        self._room = _room(statement, device, lanes)
        # How often each term is evaluated for one index of the statement.
        self._repeats = [1] * len(statement.terms)
        for index, term in reversed(list(enumerate(statement.terms))):
            for operand in term.operands:
                self._repeats[operand] = self._repeats[index] * max(steps_in(term), 1)
        self._axes = axes_of_terms(statement)

    def best_tile(self, split: tuple[int, ...]) -> tuple[float, tuple[int, ...]]:
        statement = self._statement
        steps = [ceil_div(extent, items) for extent, items in zip(statement.shape, split, strict=True)]
        weights = [self._load_cost(access, split) for access in statement.accesses]
        costs: Counter[frozenset[int]] = Counter({frozenset(range(len(steps))): weights[0]})
        for term, axes, repeats in zip(statement.terms, self._axes, self._repeats, strict=True):
            weight = weights[term.detail] if term.name == "read" else term.name not in FREE_TERMS  # type: ignore[call-overload]
            costs[axes] += weight * repeats
        costs[frozenset()] += 2  # for the loop itself
        longest = sorted(range(len(steps)), key=lambda axis: (-steps[axis], -axis))[:_TILED_AXES]
        choices = [
            sorted({balanced_size(count, most) for most in range(1, min(count, self._room) + 1)})
            if axis in longest
            else [1]
            for axis, count in enumerate(steps)
        ]

        def cost_of(tile: tuple[int, ...]) -> float:
            turns = [ceil_div(count, together) for count, together in zip(steps, tile, strict=True)]
            remainders = sum(count % together > 0 for count, together in zip(steps, tile, strict=True))
            return (1 + remainders / 32) * sum(  # A remainder costs code.
                cost * math.prod(steps[axis] if axis in axes else turns[axis] for axis in range(len(steps)))
                for axes, cost in costs.items()
            )

        return min((cost_of(tile), tile) for tile in itertools.product(*choices) if math.prod(tile) <= self._room)

    def _load_cost(self, access: Access, split: tuple[int, ...]) -> int:
        return _GPU_LOAD_COST * _conflicts(access, split) if self._is_gpu else 1


@lru_cache(1024)
def tiled(statement: Statement, device: Device, lanes: int, team_size: int) -> Statement:
    """The team is halved again and again, each time along the axis where that costs least."""
    costs, split = _Costs(statement, device, lanes), (1,) * len(statement.shape)
    for _ in range(team_size.bit_length() - 1):
        finer = [
            (*split[:axis], 2 * items, *split[axis + 1 :])
            for axis, items in enumerate(split)
            if items < statement.shape[axis]
        ]
        split = min(finer, key=lambda each: (costs.best_tile(each)[0], each), default=split)
    _, tile = costs.best_tile(split)
    parts = max(term.scalar.parts for term in statement.terms)
    is_quick = all(term.name in SIMPLE_TERMS for term in statement.terms) and not device.has_few_registers
    unroll = _UNROLLED_PRODUCTS.get(device.kind, 1) // (math.prod(tile) * parts**2) if is_quick else 1
    return statement._replace(split=split, tile=tile, unroll=max(min(unroll, 32), 1))
