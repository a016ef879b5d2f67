"""Any other array on an NVIDIA GPU, through DLPack or the CUDA array interface.

Neither protocol tells which stream the array's later work will use, so a call waits for its kernel.
"""

from __future__ import annotations

import ctypes
import math
import sys
import weakref
from typing import Any

import numpy as np

from ..backends import cuda_driver as driver
from ..backends.cuda import LEGACY_STREAM, CudaContext, context_of, legacy_stream
from .dlpack import CUDA_DEVICES, read_capsule
from .operand import ArrayKind, Form, Operand, UnreadableError, alignment, row_major_strides


class DeviceArray:
    """A result for a library that offers no way to make an array. It has the CUDA array interface, and no more."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], context: CudaContext) -> None:
        with context.current():
            size = ctypes.c_size_t(max(math.prod(shape) * dtype.itemsize, 1))
            address = driver.ask("cuMemAlloc_v2", ctypes.c_uint64, size)
        weakref.finalize(self, _free, context, address)
        self.shape, self.dtype, self.address = shape, dtype, address.value
        self.__cuda_array_interface__ = {
            "shape": shape,
            "typestr": dtype.str,
            "data": (address.value, False),
            "version": 3,
        }


def _free(context: CudaContext, address: ctypes.c_uint64) -> None:
    with context.current():
        driver.call("cuMemFree_v2", address)


def is_foreign(array: Any) -> bool:
    return _has_dlpack(array) or hasattr(array, "__cuda_array_interface__")


def _has_dlpack(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in CUDA_DEVICES


class ForeignArrays(ArrayKind):
    name = "a CUDA array"
    needs_waiting = True

    def read(self, array: Any) -> Operand:
        if _has_dlpack(array):
            context = context_of(int(array.__dlpack_device__()[1]))
            address, form = read_capsule(array.__dlpack__(stream=LEGACY_STREAM))
            return Operand(array, address, form, 0, self, context, legacy_stream)
        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise UnreadableError("has a mask, which would be ignored")
        shape, address = tuple(interface["shape"]), interface["data"][0]
        dtype = array.dtype if isinstance(array, DeviceArray) else np.dtype(interface["typestr"])
        strides = tuple(interface.get("strides") or row_major_strides(shape, dtype.itemsize))
        context = context_of(driver.ordinal_of(address) if address else 0)
        if interface.get("stream"):
            context.wait(interface["stream"])
        form = Form(shape, strides, dtype, alignment(address, dtype.itemsize))
        return Operand(array, address, form, 0, self, context, legacy_stream)

    def begin_writing(self, array: Any) -> bool:
        return not (hasattr(array, "__cuda_array_interface__") and array.__cuda_array_interface__["data"][1])

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], peers: list[Operand]) -> tuple[Any, int]:
        like, context = peers[0].array, peers[0].context
        if hasattr(like, "__array_namespace__"):
            library = like.__array_namespace__()
            result = library.empty(shape, dtype=getattr(library, dtype.name), device=like.device)
            made = self.read(result)
            if made.form.dtype != dtype:
                raise TypeError(f"the result is {dtype}, but {library.__name__} made an array of {made.form.dtype}")
            return result, made.address
        assert isinstance(context, CudaContext)
        own = DeviceArray(shape, dtype, context)
        is_numbas = hasattr(like, "__cuda_ndarray__")
        return sys.modules["numba.cuda"].as_cuda_array(own) if is_numbas else own, own.address

    def upload(self, values: np.ndarray[Any, Any], peer: Operand) -> Any:
        assert isinstance(peer.context, CudaContext)
        result = DeviceArray(values.shape, values.dtype, peer.context)
        address = ctypes.c_uint64(result.address)
        with peer.context.current():
            driver.call("cuMemcpyHtoD_v2", address, values.tobytes(), ctypes.c_size_t(values.nbytes))
        return result

    def copy(self, to: Any, source: Any) -> bool:
        return False


FOREIGN = ForeignArrays()
