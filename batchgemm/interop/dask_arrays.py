"""Calls on Dask arrays: one task for each chunk of the batch."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.layers import ArraySliceDep

from ..call.binding import Binding
from ..call.errors import warning_class
from ..call.placement import (
    context_for,
    finish,
    host_inputs,
    is_lazy,
    needs_streaming,
    new_host_array,
    on_one_device,
    whole_layouts,
)
from ..core.call import Call
from ..core.dtypes import Array
from .pieces import AxisMap, Piece, PiecewiseCall
from .streaming import stream


def _worker_number() -> int:
    """A local cluster names its workers 0, 1, 2 and so on."""
    with suppress(KeyError, ValueError):
        if isinstance(name := sys.modules["distributed"].get_worker().name, int):
            return name
    return 0


def _unwrapped(chunk: Array) -> Array:
    """Dask puts a chunk in a list for each axis of a member. Its own joining would copy it, to the host."""
    return _unwrapped(*chunk) if isinstance(chunk, list) else chunk


def _run_chunk(call: PiecewiseCall, device: str | None, place: Piece, *chunks: Array) -> tuple[Array, ...]:
    name = call.routine.name
    inputs = on_one_device(name, dict(zip(call.input_axes, map(_unwrapped, chunks), strict=True)))
    context = None if device is None else context_for(name, device, _worker_number())
    if context and needs_streaming(name, inputs, context):
        batch = tuple(part.stop - part.start for part in place)
        outputs = [new_host_array(name, result.shape(batch), result.dtype) for result, _ in call.outputs]
        codes = stream(call, batch, inputs, outputs, context)
    else:
        outputs, codes = call.run(inputs)
        finish(name, outputs[0])  # the next task's thread may have another order of work
    if codes is not None and call.info_check is not None:
        warn = getattr(sys.modules.get("distributed"), "warn", warnings.warn)  # a worker's own would stay in its log
        for message in call.info_check.warnings(codes, origin=tuple(part.start for part in place)):
            warn(message, warning_class())
    return tuple(outputs)


def _output_of(outputs: Array, index: int) -> Array:
    return _unwrapped(outputs)[index]


def _in_whole_members(array: Array, axes: AxisMap) -> da.Array:
    if not is_lazy(array):
        return da.from_array(array, chunks=-1, asarray=False)
    core = [index for index, axis in enumerate(axes) if axis is None]
    if all(array.numblocks[index] == 1 for index in core):
        return array
    # Chunks of the batch shrink as the members are joined, so that a chunk grows no larger than before.
    limit = max(math.prod(array.chunksize), math.prod(array.shape[index] for index in core), 1) * array.dtype.itemsize
    chunks = tuple(-1 if axis is None else "auto" for axis in axes)
    return array.rechunk(chunks if array.size else -1, block_size_limit=limit)


def _labels(name: str, axes: AxisMap) -> tuple[str, ...]:
    """Dask's `blockwise` matches axes by these."""
    return tuple(f"{name} {index}" if axis is None else f"batch {axis}" for index, axis in enumerate(axes))


def _check_inputs(routine: str, inputs: Mapping[str, Array]) -> None:
    for name, array in inputs.items():
        if not (is_lazy(array) or isinstance(array, np.ndarray)):
            raise TypeError(
                f"{routine}: beside a Dask array, {name} must be a Dask or NumPy array, not {type(array).__name__}"
            )
        if any(map(math.isnan, array.shape)):
            raise ValueError(f"{routine}: {name} has chunks of unknown size. Call its compute_chunk_sizes() first.")


def lazy_call(call: Call, device: str | None) -> object:
    name, inputs = call.routine.name, host_inputs(call)
    if any(out is not None for out in call.outs):
        raise TypeError(f"{name}: a lazy result takes no out. Store it with dask.array.store.")
    _check_inputs(name, inputs)
    binding = Binding(call.routine, call.options, whole_layouts(call, inputs), device=None)
    piecewise = PiecewiseCall.of(call, binding)
    batch = _labels("", tuple(range(len(binding.batch))))
    labels = [_labels(key, axes) for key, axes in piecewise.input_axes.items()]
    arrays = [_in_whole_members(inputs[key], axes) for key, axes in piecewise.input_axes.items()]
    chunks, arrays = da.unify_chunks(*_alternating(arrays, labels), warn=False)
    places = (ArraySliceDep(tuple(chunks[axis] for axis in batch)), batch) if batch else ((), None)
    packed = da.blockwise(
        _run_chunk,
        batch,
        *_alternating([piecewise, device], [None, None]),
        *places,
        *_alternating(arrays, labels),
        align_arrays=False,
        token=name,
        meta=np.empty((0,) * len(batch), object),
        adjust_chunks={axis: chunks[axis] for axis in batch},
    )
    metas = [array._meta for array in inputs.values() if is_lazy(array)]
    like = next((meta for meta in metas if not isinstance(meta, np.ndarray)), metas[0])
    outputs = []
    for index, (result, axes) in enumerate(piecewise.outputs):
        result_labels = _labels("result", axes)
        extents = zip(result_labels, result.shape(binding.batch), strict=True)
        core = {label: extent for label, extent in extents if label not in batch}
        # Casting a complex array to a real type would warn.
        meta = meta_from_array(like.real if like.dtype.kind == "c" else like, len(axes), result.dtype)
        # Along a batch axis that a result does not span, every chunk has the same values.
        spans = dict(zip(batch[::-1], (result.spans or ())[::-1], strict=False))
        lacking = [label for label in batch if result.spans is not None and not spans.get(label)]
        source = packed.blocks[tuple(slice(1 if label in lacking else None) for label in batch)] if lacking else packed
        shape = {"new_axes": core, "adjust_chunks": dict.fromkeys(set(lacking) & set(result_labels), 1)}
        outputs.append(da.blockwise(_output_of, result_labels, source, batch, index, None, meta=meta, **shape))
    return binding.signature.delivered(outputs)


def _alternating(values: Sequence[object], labels: Sequence[object]) -> list[object]:
    return [item for pair in zip(values, labels, strict=True) for item in pair]
