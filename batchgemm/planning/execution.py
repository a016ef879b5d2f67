"""A request made ready to run, and the one driver that launches kernels."""

from __future__ import annotations

import math
import struct
import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from batchgemm_kernels.gemm.arguments import BATCH_AXES
from batchgemm_kernels.targets.compiler import CompileError

from ..arrays.operand import CACHE_LINE, Form, Operand
from ..arrays.overlap import may_overlap, span
from .cpu import cpu_launch, member_cycles
from .factors import Number, factor_bits
from .launch import Launch
from .options import Options
from .problem import make_problem
from .request import Request, resolve_shapes, resolve_types
from .wide_tile import check_tile, wide_tile_launch

# A shape gets a kernel of its own once it has recurred and used this much of a core, or at once if it is huge.
HOT_CALLS, HOT_CYCLES, HUGE_CYCLES = 3, 3e7, 3e10
_ADDRESSES = struct.Struct("<4Q")


class Execution:
    def __init__(self, request: Request) -> None:
        self.request, self.options = request, request.options or Options()
        self.shapes, types = resolve_shapes(request), resolve_types(request)
        if self.options.tile is not None:
            check_tile(self.options.tile, request, types.accumulator)
        self.dtype = np.dtype(types.out.name)
        self.problem = make_problem(request, self.shapes, types)
        self.is_empty = 0 in self.shapes.result
        self._offsets = [(0, 0, 0, 0)] if len(self.problem.batch) <= BATCH_AXES else None
        self._loaded: tuple[Launch, Any] | None = None
        self._is_final = self.is_empty
        self._calls = 0
        self._cycles = math.prod(self.shapes.batch) * member_cycles(self.problem, request.context.device)
        # The distances from out to each input that it reads, between which the two could overlap.
        self._hazards: list[tuple[int, int, int]] = []
        if request.out is not None and not self.is_empty:
            (out_low, out_high), k = span(request.out), self.problem.k
            for index, (form, is_read) in enumerate(
                ((request.a, k), (request.b, k), (request.c, self.problem.reads_c))
            ):
                if form is not None and is_read:
                    low, high = span(form)
                    self._hazards.append((index, out_low - high, out_high - low))

    def launch(self, specialise: bool) -> Launch:
        device, options = self.request.context.device, self.options
        if device.kind == "cpu" and options.kernel == "auto" and options.tile is None:
            return cpu_launch(self.problem, device, specialise)
        return wide_tile_launch(self.problem, device, options.tile, specialise)

    def specialise(self) -> None:
        if not self._is_final:
            self._load(specialise=True)
            self._is_final = True

    def _load(self, specialise: bool) -> tuple[Launch, Any]:
        launch = self.launch(specialise)
        loaded = launch, self.request.context.load(launch.spec)
        if specialise or self._loaded is None:
            self._loaded = loaded
        return loaded

    def _warm(self) -> None:
        self._calls += 1
        spent = self._calls * self._cycles
        if spent >= HUGE_CYCLES or (self._calls >= HOT_CALLS and spent >= HOT_CYCLES):
            try:
                self.specialise()
            except CompileError as error:
                if self._loaded is None:
                    raise
                self._is_final = True
                warnings.warn(f"this shape keeps its general kernel: {error}", RuntimeWarning, stacklevel=1)

    def needs_temporary(self, operands: list[Any]) -> bool:
        """Whether writing `out` could change an input before it is read."""
        out = operands[3]
        for index, low, high in self._hazards:
            other = operands[index]
            distance = other.address - out.address
            if low < distance < high:
                in_place = index == 2 and distance == 0 and other.form == out.form
                if not in_place and _may_overlap(out.form, other.form, distance):
                    return True
        return False

    def into(self, out: Form) -> Execution:
        """The same product, into a new array. It was planned as row-major and aligned to a cache line."""
        if self.request.out is None and out.alignment == CACHE_LINE:
            return self
        other = execution_for(self.request._replace(out=out))
        if self._is_final:
            other.specialise()
        return other

    def factor_bits(self, alpha: Number, beta: Number) -> bytes:
        routine, accumulator = self.request.routine, self.problem.types.accumulator
        alpha = alpha if self.problem.k else 0  # an empty sum stays zero, even times infinity
        return factor_bits(routine, "alpha", alpha, accumulator) + factor_bits(routine, "beta", beta, accumulator)

    def run(self, a: Operand, b: Operand, c: Operand | None, out: Operand, alpha: Number, beta: Number) -> None:
        if self.is_empty:
            return
        request, factors = self.request, self.factor_bits(alpha, beta)
        if not self._is_final:
            self._warm()
        launch, kernel = self._loaded or self._load(specialise=False)
        operands = (out, a, b) if c is None else (out, a, b, c)
        for to_a, to_b, to_c, to_out in self._offsets or self.problem.launch_offsets():
            first, second = a.address + to_a, b.address + to_b
            if launch.swaps_operands:
                first, second = second, first
            addresses = _ADDRESSES.pack(first, second, c.address + to_c if c else 0, out.address + to_out)
            record = addresses + factors + launch.arguments
            request.context.launch(kernel, launch.groups, launch.spec.group_size, record, operands)


_may_overlap = lru_cache(256)(may_overlap)
execution_for = lru_cache(1024)(Execution)
