"""Which family of kernels serves a problem on a device."""

from __future__ import annotations

from batchgemm_kernels.architectures import ARCHITECTURES
from batchgemm_kernels.gemm.mma_table import GENERAL, MmaTile
from batchgemm_kernels.mma.ops import Op, ops_of

from ..backends.base import Device
from .cpu import cpu_launch
from .launch import Launch
from .long_sums import carry_interval
from .mma_rows import ragged_row, snug_row, tuned_row, untuned_row
from .mma_tile import matrix_op, mma_tile_launch
from .options import Options, Pinned, UnworkableError, parts_inside, wants_wide_tile
from .problem import Problem
from .request import Request
from .trust import rejected_ops
from .wide_tile import check_tile, wide_tile_launch

_LEAST_MATRIX_SIDE = 9  # a smaller member would leave most of an instruction's 16 x 16 to padding


def check_options(request: Request, problem: Problem) -> None:
    """Refuse options that cannot be honoured for this call."""
    options, device, types = request.options or Options(), request.context.device, problem.types
    architecture = options.emulate or device.architecture
    if options.tile is not None:
        check_tile(options.tile, request, types.accumulator)
    op = matrix_op(problem, ops_of(architecture), options.tf32)
    if options.engine == "matrix" and op is None:
        hint = " float32 needs tf32=True." * (matrix_op(problem, ops_of(architecture), True) is not None)
        raise ValueError(
            f'{request.routine}: options.engine is "matrix", but {options.emulate or device} has no matrix instruction '
            f"that sums {types.a} times {types.b} in {types.accumulator}.{hint}"
        )
    if options.emulate and op is not None and op.wave not in device.sub_group_sizes:
        raise ValueError(
            f"{request.routine}: emulating {options.emulate} needs sub-groups of {op.wave}, which {device} lacks"
        )


def offered_op(problem: Problem, device: Device, options: Options) -> Op | None:
    rejected = frozenset() if options.emulate else rejected_ops(device)
    ops = (op for op in ops_of(options.emulate or device.architecture) if op not in rejected)
    ops = (op for op in ops if not (op.is_cooperative and problem.extras.filtered))  # its operands are out of reach
    if options.engine != "matrix":  # so are its sums, which therefore cannot be compensated
        ops = (op for op in ops if not (op.is_cooperative and carry_interval(problem, op, problem.length)))
    return matrix_op(problem, ops, options.tf32)


def choose_launch(problem: Problem, device: Device, options: Options, specialise: bool, pinned: Pinned) -> Launch:
    """The work-group level: a kernel and its row, with a unit of work for each tile."""
    if wants_wide_tile(options):
        return wide_tile_launch(problem, device, options, specialise)
    family = ARCHITECTURES.get(options.emulate or device.architecture)
    vendor, op = family and family.vendor, pinned.op or offered_op(problem, device, options)
    is_asked = options.engine == "matrix" and op is not None
    if options.engine == "matrix" and op is None and problem.extras.filtered:
        raise UnworkableError('options.engine is "matrix", but filter_a cannot reach into cooperative matrices')
    # Only a kernel with work-groups can cut K inside one.
    if device.kind == "cpu" and not options.emulate and not is_asked and parts_inside(options) == 1:
        return cpu_launch(problem, device, specialise, options, pinned)
    own, engine = oriented(problem), options.engine if op else "fpu"
    row: MmaTile | None = None
    if pinned.row:
        row, why = pinned.row, "tuned on this kind of device"
    elif device.kind == "cpu" and not options.emulate and not is_asked:
        pass
    elif vendor == "nvidia" and problem.extras.is_ragged:
        row, why = ragged_row(own, op, engine), "a row for mixed sizes"
    elif op is not None and engine != "fpu" and problem.extras.is_ragged:
        row, why = GENERAL[-1], "a row for mixed sizes"
    elif vendor == "nvidia":
        row, why = tuned_row(own, op, engine, may_cut=options.work_group == "auto")
    elif op is not None and engine != "fpu":
        if is_asked or min(own.m, own.n) >= _LEAST_MATRIX_SIDE:
            row, why = untuned_row(own, op), "the row that wastes least here"
        elif vendor == "amd":
            row, why = snug_row(own), "cut to the member's size"
    if row is None:
        return wide_tile_launch(problem, device, options, specialise)
    return mma_tile_launch(own, device, options, specialise, op, row, why)


def oriented(problem: Problem) -> Problem:
    """For the Mma-tile kernel, which writes along rows."""
    return problem.transposed() if problem.m > 1 and abs(problem.out.row) < abs(problem.out.col) else problem
