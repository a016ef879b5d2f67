"""dpnp arrays, and the `dpnp.tensor` arrays inside them."""

from __future__ import annotations

import ctypes
import math
import mmap
from typing import Any

import dpctl.memory
import dpnp
import dpnp.tensor
import numpy as np

from ..backends.opencl_runtime import fork_guard
from ..backends.sycl import context_of
from .operand import ArrayKind, Form, Operand, alignment

_HUGE_PAGES_FROM = 4 << 20
_USM_PRECEDENCE = ("device", "shared", "host")  # dpnp's rule for a result's USM type
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int


class TensorArrays(ArrayKind):
    name = "a dpnp array"

    def _tensor(self, array: Any) -> Any:
        return array

    def _wrap(self, tensor: Any) -> Any:
        return tensor

    def read(self, array: Any) -> Operand:
        fork_guard.check()
        tensor = self._tensor(array)
        address, dtype, queue = tensor._pointer, tensor.dtype, tensor.sycl_queue
        size = dtype.itemsize
        form = Form(tensor.shape, tuple([stride * size for stride in tensor.strides]), dtype, alignment(address, size))
        return Operand(array, address, form, tensor.usm_data.nbytes, self, context_of(queue), queue)

    def begin_writing(self, array: Any) -> bool:
        return bool(self._tensor(array).flags.writable)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], peers: list[Operand]) -> Any:
        usm_type = min((peer.array.usm_type for peer in peers), key=_USM_PRECEDENCE.index)
        size, device = math.prod(shape) * dtype.itemsize, peers[0].context.device
        try:
            place = {"queue": peers[0].queue}
            tensor = dpnp.tensor.usm_ndarray(shape, dtype, buffer=usm_type, buffer_ctor_kwargs=place)
        except dpctl.memory.USMAllocationError:
            raise MemoryError from None
        if size >= _HUGE_PAGES_FROM and device.kind == "cpu":
            # As NumPy does. Faulting in small pages takes several times as long as the product.
            skip = -tensor._pointer % mmap.PAGESIZE
            _madvise(tensor._pointer + skip, size - skip, mmap.MADV_HUGEPAGE)
        return self._wrap(tensor)

    def upload(self, values: np.ndarray[Any, Any], peer: Operand) -> Any:
        return self._wrap(dpnp.tensor.asarray(values, usm_type=peer.array.usm_type, sycl_queue=peer.queue))


class DpnpArrays(TensorArrays):
    def _tensor(self, array: Any) -> Any:
        return array.get_array()

    def _wrap(self, tensor: Any) -> Any:
        return dpnp.ndarray._create_from_usm_ndarray(tensor)


KINDS = {dpnp.ndarray: DpnpArrays(), dpnp.tensor.usm_ndarray: TensorArrays()}
