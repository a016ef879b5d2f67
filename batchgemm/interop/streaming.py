"""Host arrays through a device, piece by piece.

Each of several threads copies in, runs and copies out, so that one's copies overlap another's kernels.
"""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from batchgemm_kernels.compiler.threads import share_out

from ..call.binding import Binding, Placement
from ..call.errors import Codes
from ..call.placement import (
    Context,
    StagedArray,
    StagingBuffers,
    host_inputs,
    host_outs,
    new_host_array,
    staging_buffers,
    whole_layouts,
)
from ..core.arithmetic import balanced_size
from ..core.call import Call
from ..core.dtypes import HostArray, Shape
from ..core.overlap import MAX_WORK
from .pieces import AxisMap, Piece, PiecewiseCall

PIECE_SIZE = 32 << 20  # bytes of operands and results, unless one member has more
MAX_WORKERS = 8
_MAX_STAGED = 1 << 30  # bytes, in all workers

Inputs = Mapping[str, HostArray]


def pieces_of(batch: Shape, max_members: int) -> list[Piece]:
    """They are nearly equal, so that they share their plans."""
    if 0 in batch:
        return []
    steps = []
    for extent in reversed(batch):
        steps.append(balanced_size(extent, max_members))
        max_members = max(max_members // extent, 1)
    axes = zip(batch, reversed(steps), strict=True)
    return list(itertools.product(*([slice(at, at + step) for at in range(0, extent, step)] for extent, step in axes)))


def _index(array: HostArray, axes: AxisMap, piece: Piece) -> Piece:
    """An axis that broadcasts is not cut."""
    extents = zip(axes, array.shape, strict=True)
    return tuple(slice(None) if axis is None or extent == 1 else piece[axis] for axis, extent in extents)


def _members(array: HostArray, axes: AxisMap) -> int:
    return math.prod(extent for axis, extent in zip(axes, array.shape, strict=True) if axis is not None)


def _sizes(call: PiecewiseCall, inputs: Inputs) -> tuple[int, int]:
    """The bytes of each member, and those that all share."""
    member_size = sum(math.prod(result.core) * result.dtype.itemsize for result, _ in call.outputs)
    shared_size = 0
    for name, array in inputs.items():
        if (members := _members(array, call.input_axes[name])) > 1:
            member_size += array.nbytes // members
        else:
            shared_size += array.nbytes
    return max(member_size, 1), shared_size


def _joined(batch: Shape, failures: Sequence[tuple[Piece, Codes]]) -> Codes | None:
    """The codes of the whole batch, from those of the pieces that have any."""
    if not failures:
        return None
    _, first = failures[0]
    info = np.zeros(batch, first.info.dtype)
    rcond = None if first.rcond is None else np.ones(batch, first.rcond.dtype)
    for piece, codes in failures:
        info[piece] = codes.info
        if rcond is not None:
            rcond[piece] = codes.rcond
    return Codes(info, rcond)


def stream(
    call: PiecewiseCall,
    batch: Shape,
    inputs: Inputs,
    outputs: Sequence[HostArray],
    context: Context,
    passes_out: bool = False,
) -> Codes | None:
    """Fill `outputs`, or drop the results if there are none. With `passes_out`, each piece gets an `out`."""
    member_size, shared_size = _sizes(call, inputs)
    failures: list[tuple[Piece, Codes]] = []

    def run(buffers: StagingBuffers, piece: Piece, sent: dict[str, tuple[Piece, StagedArray]]) -> None:
        buffers.begin_piece()
        for name, array in inputs.items():
            index = _index(array, call.input_axes[name], piece)
            if name not in sent or sent[name][0] != index:
                sent[name] = index, buffers.send(array[(*index, ...)], name)
        targets = [
            array[(*_index(array, output.axes, piece), ...)]
            for array, output in zip(outputs, call.outputs, strict=False)
        ]
        outs = []
        if passes_out:
            keeps_rest = call.outputs[0].result.keeps_rest
            outs.append(buffers.send(targets[0]) if keeps_rest else buffers.empty(targets[0].shape, targets[0].dtype))
        results, codes = call.run({name: staged for name, (_, staged) in sent.items()}, outs)
        for target, result in zip(targets, results, strict=False):
            buffers.receive(target, result)
        if codes is not None:
            failures.append((piece, codes))

    def work(pieces: Iterator[Piece]) -> None:
        sent: dict[str, tuple[Piece, StagedArray]] = {}
        with staging_buffers(context) as buffers:
            try:
                for piece in pieces:
                    run(buffers, piece, sent)
            except MemoryError:
                size = max(member_size, min(PIECE_SIZE, member_size * math.prod(batch))) + shared_size
                raise MemoryError(
                    f"{call.routine.name}: {context.device} has no room for a piece of {size / 2**30:.3g} GiB"
                ) from None

    workers = min(MAX_WORKERS, len(os.sched_getaffinity(0)) + 1, _MAX_STAGED // (member_size + shared_size))
    share_out(work, pieces_of(batch, max(PIECE_SIZE // member_size, 1)), max(workers, 1))
    return _joined(batch, failures)


def _is_finite(array: HostArray) -> bool:
    if array.dtype.kind in "biu":
        return True
    findings: list[bool] = []

    def scan(pieces: Iterator[Piece]) -> None:
        findings.append(all(np.isfinite(array[piece]).all() for piece in pieces))

    # One thread would take as long as the whole call.
    share_out(scan, pieces_of(array.shape, PIECE_SIZE // array.itemsize), MAX_WORKERS)
    return all(findings)


def _safe_from(outs: Sequence[HostArray], inputs: Inputs, binding: Binding) -> Inputs:
    """An input that one piece's result could change before another piece reads it is copied."""
    batches = {operand.name: binding.batch_of(operand) for operand in binding.signature.inputs}

    def is_endangered(name: str, array: HostArray, out: HostArray) -> bool:
        is_same = (array.ctypes.data, array.shape, array.strides) == (out.ctypes.data, out.shape, out.strides)
        is_in_place = is_same and array.itemsize == out.itemsize and batches[name] == binding.batch
        return not is_in_place and bool(np.may_share_memory(array, out, MAX_WORK))

    return {
        name: array.copy() if any(is_endangered(name, array, out) for out in outs) else array
        for name, array in inputs.items()
    }


def _callers_arrays(binding: Binding, arrays: Sequence[HostArray]) -> dict[str, HostArray]:
    """Those of the given arrays that take results, by the results' names."""
    given = dict(zip(binding.given, arrays, strict=True))
    if not all(given[name].flags.writeable for name in binding.outs):
        raise ValueError(f"{binding.name}: out is read-only")
    near = [
        (hazard, given[hazard.other].ctypes.data - given[hazard.written].ctypes.data) for hazard in binding.hazards()
    ]
    writable = [name for name in binding.overwritable if given[name].flags.writeable and given[name].dtype.isnative]
    return {
        result.name: given[result.replaces if placement is Placement.OVERWRITE else result.name]
        for result, placement in zip(binding.signature.results, binding.placements(near, writable), strict=True)
        if placement is not Placement.NEW
    }


def _narrow(outputs: list[HostArray], indices: Sequence[int]) -> None:
    """Make these outputs real, if they all are. The NaN of a failed member does not count."""
    if not any((outputs[index].imag > 0).any() or (outputs[index].imag < 0).any() for index in indices):
        for index in indices:
            outputs[index] = outputs[index].real.copy()


def streamed_call(call: Call, context: Context) -> object:
    given_outs = [out for out in host_outs(call) if out is not None]
    inputs = {name: np.asarray(array) for name, array in host_inputs(call).items()}
    binding = Binding(call.routine, call.options, whole_layouts(call, inputs), context.device)
    piecewise, batch = PiecewiseCall.of(call, binding), binding.batch
    callers = _callers_arrays(binding, [*inputs.values(), *given_outs])
    outs = list(callers.values())
    outputs = [
        callers[result.name]
        if result.name in callers
        else new_host_array(binding.name, result.shape(batch), result.dtype)
        for result, _ in piecewise.outputs
    ]
    check = piecewise.info_check
    checks_first = outs and check and check.checks.finite and check.checks.waits
    has_infinities = checks_first and not all(map(_is_finite, inputs.values()))
    if check and has_infinities and (codes := stream(piecewise, batch, inputs, [], context)):
        check.report(codes)  # it raises, and nothing of the caller's has changed
    # The `out` of a BLAS routine may decide its type, or hold a triangle that stays.
    passes_out = bool(given_outs) and check is None
    codes = stream(piecewise, batch, _safe_from(outs, inputs, binding), outputs, context, passes_out)
    if check and codes:
        check.report(codes)
    if binding.may_narrow:
        _narrow(outputs, [index for index, result in enumerate(binding.signature.results) if result.narrows])
    for index, result in enumerate(binding.signature.results):
        if result.name not in callers and not outputs[index].ndim:
            outputs[index] = outputs[index][()]  # as in NumPy, a new result without axes is a number
    return binding.signature.delivered(outputs)
