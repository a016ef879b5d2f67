"""Which family of kernels serves a problem on a device."""

from __future__ import annotations

from ..backends.base import Device
from .cpu import cpu_launch
from .launch import Launch
from .mma_tile import matrix_op, mma_tile_launch
from .options import Options, wants_wide_tile
from .problem import Problem
from .request import Request
from .wide_tile import check_tile, wide_tile_launch


def check_options(request: Request, problem: Problem) -> None:
    """Refuse options that cannot be honoured for this call."""
    options, device, types = request.options or Options(), request.context.device, problem.types
    architecture = options.emulate or device.architecture
    if options.tile is not None:
        check_tile(options.tile, request, types.accumulator)
    if options.engine == "matrix" and matrix_op(problem, architecture, options.tf32) is None:
        hint = (
            " float32 needs tf32=True." if architecture and types.a.real.name == "float32" and not options.tf32 else ""
        )
        raise ValueError(
            f'{request.routine}: options.engine is "matrix", but {options.emulate or device} has no matrix instruction '
            f"that sums {types.a} times {types.b} in {types.accumulator}.{hint}"
        )
    if (options.engine == "matrix" or options.emulate) and not problem.elements_are_aligned:
        raise ValueError(
            f"{request.routine}: the matrix engine and its emulation need operands whose elements are aligned"
        )


def choose_launch(problem: Problem, device: Device, options: Options, specialise: bool) -> Launch:
    if not wants_wide_tile(options):
        if (options.emulate or device.architecture) and problem.elements_are_aligned:
            return mma_tile_launch(problem, device, options, specialise)
        if device.kind == "cpu":
            return cpu_launch(problem, device, specialise)
    return wide_tile_launch(problem, device, options.tile, specialise)
