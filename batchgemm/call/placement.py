"""Where a call's arrays are, and what `device=` means in this process. It is all that `interop` knows of either."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from ..arrays import as_host_data, framework_of, host_array, is_lazy, is_on_host, read_arrays, uploaded
from ..arrays.numpy_arrays import NUMPY, foreign_byte_order
from ..arrays.staging import StagedArray, StagingBuffers
from ..core.call import Call
from ..core.device import HOST_ID, Device
from ..core.dtypes import Array, HostArray
from ..core.layout import TensorLayout, dense_layout
from ..runtime import context_named, devices
from ..runtime.context import Context
from ..runtime.host_memory import new_host_array

# `interop` takes these from here.
__all__ = ["Context", "StagedArray", "StagingBuffers", "framework_of", "is_lazy", "new_host_array"]

IN_PLACE = ("cpu",)  # kinds of device that read host memory themselves
_MAX_IDLE_BUFFERS, _MAX_IDLE_SIZE = 8, 128 << 20
_idle_buffers: dict[Context, list[StagingBuffers]] = {}


def checked_name(routine: str, device: object) -> str | None:
    if device is None or isinstance(device, str):
        return device
    if not isinstance(device, Device):
        raise TypeError(f'{routine}: device must be "gpu", "cpu", or one of devices() or its id, not {device!r}')
    return device.id


@lru_cache(64)
def context_for(routine: str, name: str, worker: int = 0) -> Context:
    """Workers that ask for a kind of device take those of that kind in turn."""
    if name == HOST_ID:  # without starting any driver
        return context_named(name)
    found = devices()
    if not (matches := [device for device in found if name in (device.id, device.kind)]):
        known = ", ".join(f"{device.id} ({device.kind})" for device in found) or "none"
        raise ValueError(f"{routine}: there is no device {name!r}; the devices are: {known}")
    matches = _distinct(matches)
    return context_named(matches[worker % len(matches)].id)


def _distinct(found: list[Device]) -> list[Device]:
    """Those of one back end, since OpenCL and Level Zero list the same GPUs."""
    backends = [device.id.partition(":")[0] for device in found]
    best = next(name for name in ("cuda", "hip", "level_zero", backends[0]) if name in backends)
    return [device for device, backend in zip(found, backends, strict=True) if backend == best]


def has_lazy_input(call: Call) -> bool:
    if not any(map(is_lazy, call.arrays)):
        return False
    if not any(map(is_lazy, call.inputs.values())):
        raise TypeError(f"{call.routine.name}: out cannot be a Dask array. Store a lazy result with dask.array.store.")
    return True


def with_host_data(call: Call) -> Call:
    inputs = map(partial(as_host_data, call.routine.name), call.names, call.arrays[: call.input_count])
    return replace(call, arrays=(*inputs, *call.outs))


def needs_streaming(routine: str, inputs: Mapping[str, Array], context: Context) -> bool:
    """An array that is not on the host must be on that device already."""
    elsewhere = {name: array for name, array in inputs.items() if not is_on_host(array)}
    for name, operand in read_arrays(routine, elsewhere).items():
        actual, wanted = operand.context.device, context.device
        if actual.id != wanted.id and not actual.kind == wanted.kind == "cpu":
            raise ValueError(
                f"{routine}: device= moves only NumPy arrays, but {name} is {operand.library.name} "
                f"on {actual}, not on {wanted}"
            )
    return not elsewhere and context.device.kind not in IN_PLACE


def host_inputs(call: Call) -> dict[str, Array]:
    """With array-likes as NumPy arrays."""
    return {name: host_array(call.routine.name, name, value) for name, value in call.inputs.items()}


def host_outs(call: Call) -> tuple[HostArray | None, ...]:
    """It refuses any that cannot take a streamed result."""
    name = call.routine.name
    for out in call.outs:
        if not isinstance(out, np.ndarray | None) or isinstance(out, np.ma.MaskedArray):
            raise TypeError(f"{name}: with NumPy operands, out must be a NumPy array, not {type(out).__name__}")
        if out is not None and not out.dtype.isnative:
            raise TypeError(f"{name}: out {foreign_byte_order(out.dtype)}")
    return call.outs


def whole_layouts(call: Call, inputs: Mapping[str, Array]) -> list[TensorLayout | None]:
    """For a `Binding` of a whole call that runs in pieces. Each piece of an input is converted on its own."""

    def layout_of(array: Array) -> TensorLayout:
        dtype = array.dtype.newbyteorder("=")
        return (
            NUMPY.read(array.view(dtype)).layout if isinstance(array, np.ndarray) else dense_layout(array.shape, dtype)
        )

    arrays = *map(inputs.get, call.routine.inputs + call.routine.auxiliary), *call.outs
    return [None if array is None else layout_of(array) for array in arrays]


def on_one_device(routine: str, chunks: Mapping[str, Array]) -> dict[str, Array]:
    """NumPy's chunks join those of another library."""
    arrays = {name: host_array(routine, name, chunk) for name, chunk in chunks.items()}
    name = next((name for name, array in arrays.items() if not isinstance(array, np.ndarray)), None)
    if name is None:
        return {name: np.asarray(array) for name, array in arrays.items()}
    peer = read_arrays(routine, {name: arrays[name]})[name]
    return {name: uploaded(array, peer) if isinstance(array, np.ndarray) else array for name, array in arrays.items()}


def finish(routine: str, result: Array) -> None:
    """Wait until it is computed."""
    operand = read_arrays(routine, {"the result": result})["the result"]
    operand.context.finish(operand.library.stream(operand.context, [result]))


@contextmanager
def staging_buffers(context: Context) -> Iterator[StagingBuffers]:
    """Pinning memory takes longer than copying it, so small ones are kept."""
    idle = _idle_buffers.setdefault(context, [])
    try:
        buffers = idle.pop()
    except IndexError:
        buffers = StagingBuffers(context)
    yield buffers
    if buffers.size <= _MAX_IDLE_SIZE and len(idle) < _MAX_IDLE_BUFFERS:
        idle.append(buffers)
