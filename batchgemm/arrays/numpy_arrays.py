"""NumPy arrays, which the SYCL CPU device reads and writes in place."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..backends.base import Context
from ..backends.opencl_runtime import fork_guard, no_cpu_device_advice
from .operand import ArrayKind, Form, NeedsConvertingError, Operand, alignment, new_operand


def foreign_byte_order(dtype: np.dtype[Any]) -> NeedsConvertingError:
    return NeedsConvertingError(
        f"has a foreign byte order ({dtype.str}), which only an input may have. Convert it with astype('{dtype.name}')."
    )


class NumpyArrays(ArrayKind):
    name = "a NumPy array"

    @cached_property
    def _context(self) -> Context:
        try:
            from ..backends import sycl
        except ImportError as error:
            raise RuntimeError(f"NumPy arrays run on the SYCL CPU device. {no_cpu_device_advice()}") from error

        return sycl.host_context()

    def read(self, array: Any) -> Operand:
        fork_guard.check()
        address, dtype = array.ctypes.data, array.dtype
        if not dtype.isnative:
            raise foreign_byte_order(dtype)
        form = Form(array.shape, array.strides, dtype, alignment(address, dtype.itemsize))
        return new_operand((array, address, form, array.nbytes, self, self._context, None))

    def is_writable(self, array: Any) -> bool:
        return bool(array.flags.writeable)

    begin_writing = is_writable  # one call less for each `out`

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], peers: list[Operand]) -> tuple[Any, int]:
        array = np.empty(shape, dtype)
        return array, array.ctypes.data

    def download(self, array: Any) -> np.ndarray[Any, Any]:
        return np.asarray(array)

    def upload(self, values: np.ndarray[Any, Any], peer: Operand) -> Any:
        return values


NUMPY = NumpyArrays()
