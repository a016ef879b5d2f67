"""JAX's arrays outside any trace. Those on a GPU are read through DLPack, like any other library's."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax
import numpy as np

from batchgemm_kernels.abi.scalars import CACHE_LINE

from ..core.device import HOST_ID
from ..core.dtypes import Array, DType, HostArray, Shape
from ..runtime import context_named
from ..runtime.context import Context
from . import dlpack
from .foreign_arrays import ForeignArrays
from .library import IS_TRANSFORMED, ArrayType, Operand, UnreadableError
from .numpy_arrays import NUMPY


class JaxArrays(ForeignArrays):
    name = "a JAX array"
    framework = "jax_primitives"

    def type_of(self, array: Array) -> ArrayType:
        return ArrayType(tuple(array.shape), np.dtype(array.dtype))

    def is_traced(self, array: Array) -> bool:
        return isinstance(array, jax.core.Tracer)

    def has_float64(self, array: Array) -> bool:
        return self.is_traced(array) or super().has_float64(array)

    def read(self, array: Array) -> Operand:
        if self.is_traced(array):
            raise UnreadableError(f"{IS_TRANSFORMED}. Call it outside the trace.")
        if not isinstance(array, jax.Array):
            return super().read(array)
        if len(array.devices()) > 1:
            raise UnreadableError("is spread over several devices. Move it to one.")
        if array.device.platform != "cpu":
            return super().read(array)
        exported = dlpack.exported(array)
        return Operand(array, exported.address, exported.layout, self, context_named(HOST_ID))

    def is_writable(self, array: Array) -> bool:
        return False

    def empty(self, context: Context, shape: Shape, dtype: DType, peers: Sequence[Array]) -> tuple[Array, int]:
        """JAX would narrow a 64-bit type by default, and make a tracer inside a trace."""
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            if context.device.id != HOST_ID:
                return super().empty(context, shape, dtype, peers)
            size = math.prod(shape) * dtype.itemsize
            block = np.empty(size + CACHE_LINE, "uint8")  # JAX takes over memory that starts at a cache line.
            aligned: HostArray = np.ndarray(shape, dtype, block, -block.ctypes.data % CACHE_LINE)
            device = next(peer.device for peer in peers if isinstance(peer, jax.Array))
            array = jax.device_put(aligned, device, may_alias=True).block_until_ready()
        return array, array.unsafe_buffer_pointer()

    def hidden(self, context: Context, shape: Shape, dtype: DType, peers: Sequence[Array]) -> tuple[Array, int]:
        return (NUMPY.empty if context.device.id == HOST_ID else super().hidden)(context, shape, dtype, peers)

    def workspace(self, context: Context, size: int, peers: Sequence[Array]) -> tuple[object, int]:
        return (NUMPY.workspace if context.device.id == HOST_ID else super().workspace)(context, size, peers)

    def permuted(self, array: Array, axes: tuple[int, ...]) -> Array:
        return array.transpose(axes)

    def download(self, array: Array) -> HostArray:
        return np.asarray(array) if isinstance(array, jax.Array | np.ndarray) else super().download(array)

    def upload(self, values: HostArray, peer: Operand) -> Array:
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            return jax.device_put(values, peer.array.device)

    def adopted(self, values: HostArray, peer: Array) -> Array:
        return jax.numpy.asarray(values)


JAX = JaxArrays()
