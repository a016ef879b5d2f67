"""As much of ROCm's CuPy and PyTorch, and of PyTorch for XPU, as batchgemm touches. Their memory is the host's."""

import collections
import contextlib
import ctypes
import sys
from types import SimpleNamespace

import numpy as np

STREAM = 7 << 40
Device = collections.namedtuple("Device", "type index")


class RocmArray:
    """An array of some other library, with DLPack alone."""

    def __init__(self, values, ordinal=0):
        self.values, self.ordinal = values, ordinal

    def __dlpack_device__(self):
        return 10, self.ordinal

    def __dlpack__(self, stream):
        assert stream == 0, "ROCm has no streams 1 and 2"
        return self.values.__dlpack__()


class SyclJaxArray:
    """JAX takes an integer as a stream, gives an old capsule, and has its own numbers for devices."""

    __module__ = "jaxlib._jax"

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 14, 77

    def __dlpack__(self, *, stream=None, max_version=None):
        if stream is not None:
            raise TypeError("stream must be an integer")
        return self.array.__dlpack__()


def cupy():
    class ndarray:
        __module__, device = "cupy", contextlib.nullcontext()

        def __init__(self, values):
            self.values, self.shape, self.strides, self.dtype = values, values.shape, values.strides, values.dtype
            self.data = SimpleNamespace(ptr=values.ctypes.data, device_id=0)

    cuda = SimpleNamespace(
        runtime=SimpleNamespace(is_hip=True), get_current_stream=lambda ordinal: SimpleNamespace(ptr=STREAM)
    )
    return {"cupy": SimpleNamespace(ndarray=ndarray, cuda=cuda, empty=lambda *layout: ndarray(np.empty(*layout)))}


def torch(device_type, waits):
    class Tensor:
        __module__, requires_grad, device = "torch", False, Device(device_type, 0)

        def __init__(self, values):
            self.values, self.shape, self.dtype = values, values.shape, f"torch.{values.dtype}"

        def data_ptr(self):
            return self.values.ctypes.data

        def storage_offset(self):
            return 0

        def element_size(self):
            return self.values.itemsize

        def stride(self):
            return tuple(step // self.values.itemsize for step in self.values.strides)

        def new_empty(self, shape, dtype=None):
            return Tensor(np.empty(shape, dtype or self.values.dtype))

        def __array__(self, dtype=None, copy=None):
            assert self.device.type == "cpu"
            return self.values

        def __dlpack_device__(self):
            return {"cpu": 1, "cuda": 10, "xpu": 14}[self.device.type], 0

        def get_device(self):
            return self.device.index

        def is_conj(self):
            return False

        is_neg = is_conj

    def empty(size, device):
        return sys.modules["dpnp"].empty(size, device="cpu")  # its capsule names the SYCL CPU device

    module = SimpleNamespace(
        Tensor=Tensor,
        nn=SimpleNamespace(Parameter=Tensor),
        empty=empty,
        get_num_threads=None,
        bfloat16="bfloat16",
        float32="float32",
        version=SimpleNamespace(hip="6.4" if device_type == "cuda" else None),
        _C=SimpleNamespace(
            __file__=None,
            _cuda_getCurrentRawStream=lambda ordinal: STREAM,
            **dict.fromkeys(("_are_functorch_transforms_active", "_len_torch_dispatch_stack", "_is_tracing"), bool),
        ),
        xpu=SimpleNamespace(current_stream=lambda device: SimpleNamespace(synchronize=lambda: waits.append(device))),
    )
    return {
        "torch": module,
        "torch._C._functorch": SimpleNamespace(is_batchedtensor=None, is_legacy_batchedtensor=None),
        "torch.autograd": SimpleNamespace(forward_ad=SimpleNamespace(_current_level=-1)),
        "torch.autograd.graph": SimpleNamespace(increment_version=id),
    }


def values_at(array):
    """Of a result that has only the CUDA array interface."""
    interface = array.__cuda_array_interface__
    size = int(np.prod(interface["shape"])) * np.dtype(interface["typestr"]).itemsize
    return np.frombuffer(ctypes.string_at(interface["data"][0], size), interface["typestr"]).reshape(interface["shape"])
