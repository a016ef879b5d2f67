"""PyTorch's tensors on the host, and on NVIDIA, AMD and Intel GPUs, ordered with PyTorch's current stream."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch._C._functorch import is_batchedtensor, is_legacy_batchedtensor
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version

from batchgemm_kernels.abi.scalars import CACHE_LINE

from ..core.arithmetic import ceil_div
from ..core.device import HOST_ID
from ..core.dtypes import Array, DType, HostArray, Shape
from ..core.layout import TensorLayout, alignment, row_major_strides
from ..runtime import context_named, cuda, hip, hip_runtime
from ..runtime.context import Context, Stream
from ..runtime.host_memory import prefer_huge_pages
from ..runtime.openmp import OpenMpTeam
from .dlpack import exported
from .library import IS_TRANSFORMED, NO_MEMORY, ArrayLibrary, ArrayType, Operand, UnreadableError, readable_dtype
from .numpy_arrays import NUMPY

# The public call builds a Stream object, which takes as long as the rest of our call.
_current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream)
# PyTorch's compiler allocates with this, in a third of the time of the public calls.
_guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
_empty_on_current_gpu, _empty_on_cpu = (getattr(_guards, f"_empty_strided_{kind}", None) for kind in ("cuda", "cpu"))
is_transforming, _modes, _is_jit_tracing = (
    torch._C._are_functorch_transforms_active,
    torch._C._len_torch_dispatch_stack,
    torch._C._is_tracing,
)
_steps_of = lru_cache(1024)(row_major_strides)
_threads = OpenMpTeam(torch._C.__file__, torch.get_num_threads)
PLAIN_TYPES = frozenset({torch.Tensor, torch.nn.Parameter})
_BEYOND_ANY_OFFSET = 1 << 40  # a tensor without memory gives its offset as its address


@cache
def _context_of(device: torch.device) -> Context:
    if device.type == "cpu":
        return context_named(HOST_ID)
    if device.type == "xpu":
        from ..runtime import sycl

        # PyTorch numbers only its own devices. DLPack tells the number that SYCL gives this one.
        return sycl.context_named(str(exported(torch.empty(1, device=device)).device_id))
    if device.type != "cuda":
        raise UnreadableError(f"is a tensor on {device.type}, which is no kind of device that we know")
    if torch.version.hip:
        hip_runtime.check_shared_with(TorchTensors.name)
    return (hip if torch.version.hip else cuda).context_of(device.index)


@cache
def numpy_type(dtype: torch.dtype) -> DType:
    return readable_dtype(str(dtype).removeprefix("torch."))


@cache
def torch_type(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def is_recording() -> bool:
    """Whether a tracer or a mode sees PyTorch's operations. It would miss a kernel that is no operation."""
    return bool(_modes() or _is_jit_tracing())


def is_in_autograd(tensor: torch.Tensor) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    if forward_ad._current_level < 0 or is_batchedtensor(tensor) or is_legacy_batchedtensor(tensor):
        return False  # A mapped tensor's tangent shows once the rule for vmap has unwrapped it.
    return forward_ad.unpack_dual(tensor).tangent is not None


def _example_of(extent: Any) -> int:
    is_symbolic = isinstance(extent, torch.SymInt) and extent.node.hint is not None
    return int(extent.node.hint if is_symbolic else extent)


def _address_of(tensor: torch.Tensor) -> int:
    address: int = tensor.data_ptr()
    if address == tensor.storage_offset() * tensor.element_size() and 0 not in tensor.shape:
        raise UnreadableError(
            f"{NO_MEMORY}: this {type(tensor).__name__} wraps other tensors, is only traced, or has had its storage "
            "freed. Pass a plain tensor, such as a DTensor's .to_local() or .full_tensor()."
        )
    return address


def _new_on_host(shape: Shape, dtype: torch.dtype) -> tuple[Array, int]:
    try:
        if _empty_on_cpu:
            array = _empty_on_cpu(shape, _steps_of(shape, 1), dtype)
        else:
            array = torch.empty(shape, dtype=dtype, device="cpu")
    except RuntimeError:  # That is all that its allocator raises.
        raise MemoryError from None
    prefer_huge_pages(address := array.data_ptr(), array.nbytes)
    return array, address


class TorchTensors(ArrayLibrary):
    name = "a PyTorch tensor"
    framework = "pytorch"

    def type_of(self, array: Array) -> ArrayType:
        """A symbolic extent gives its example, and stays free."""
        shape = tuple([extent if type(extent) is int else _example_of(extent) for extent in array.shape])
        return ArrayType(shape, numpy_type(array.dtype))

    def is_traced(self, array: Array) -> bool:
        return is_transforming() or is_recording()

    def has_float64(self, array: Array) -> bool:
        return array.device.type != "xpu" or _context_of(array.device).device.has_float64

    def read(self, array: Array) -> Operand:
        if is_transforming() or is_in_autograd(array):
            raise UnreadableError(f"{IS_TRANSFORMED}. Pass its .detach(), outside any transform.")
        try:
            address, steps = _address_of(array), array.stride()
        except RuntimeError as error:
            raise UnreadableError(f"is not a plain dense tensor: {error}") from None
        context = _context_of(array.device)
        dtype = numpy_type(array.dtype)
        layout = TensorLayout(
            tuple(array.shape),
            tuple([step * dtype.itemsize for step in steps]),
            dtype,
            alignment(address, dtype.itemsize),
            conjugate=array.is_conj(),
            negative=array.is_neg(),
        )
        return Operand(array, address, layout, self, context)

    def identify(
        self, arrays: Sequence[Array], key: list[Hashable], present: list[Array], addresses: list[int]
    ) -> bool:
        if is_transforming() or _modes() or _is_jit_tracing():
            return False
        has_duals = forward_ad._current_level >= 0
        try:
            for array in arrays:
                if array is None:
                    key.append(None)
                    continue
                if type(array) not in PLAIN_TYPES or ((array.requires_grad or has_duals) and is_in_autograd(array)):
                    return False
                if (address := array.data_ptr()) < _BEYOND_ANY_OFFSET:
                    _address_of(array)
                key += array.device, array.shape, array.stride(), array.dtype, address % CACHE_LINE
                key += array.is_conj(), array.is_neg()
                present.append(array)
                addresses.append(address)
        except (RuntimeError, UnreadableError):
            return False
        return True

    def stream(self, context: Context, arrays: Sequence[Array], keep_alive: object = None, size: int = 0) -> Stream:
        if context.default_stream is not None:
            return int(_current_stream(arrays[0].get_device()))
        if context.device.id == HOST_ID:
            return _threads
        torch.xpu.current_stream(arrays[0].device).synchronize()  # dpctl cannot share PyTorch's queue
        return None

    def note_write(self, array: Array) -> None:
        increment_version(array)  # so that a backward pass which saved it notices

    def empty(self, context: Context, shape: Shape, dtype: DType, peers: Sequence[Array]) -> tuple[Array, int]:
        like, wanted = peers[0], torch_type(dtype)
        if context.device.id == HOST_ID:
            return _new_on_host(shape, wanted)
        try:
            if _empty_on_current_gpu and like.is_cuda and like.get_device() == torch._C._cuda_getDevice():
                array = _empty_on_current_gpu(shape, _steps_of(shape, 1), wanted)
            else:  # A keyword costs half a microsecond.
                array = like.new_empty(shape) if wanted is like.dtype else like.new_empty(shape, dtype=wanted)
        except torch.cuda.OutOfMemoryError:
            raise MemoryError from None
        return array, array.data_ptr()

    def workspace(self, context: Context, size: int, peers: Sequence[Array]) -> tuple[object, int]:
        """In an operand's type, since asking for another takes a microsecond."""
        if context.device.id == HOST_ID:
            return NUMPY.workspace(context, size, peers)
        like = peers[0]
        try:
            array = like.new_empty(ceil_div(size, like.element_size()))
        except torch.cuda.OutOfMemoryError:
            raise MemoryError from None
        return array, array.data_ptr()

    def permuted(self, array: Array, axes: tuple[int, ...]) -> Array:
        return array.permute(axes)

    def download(self, array: Array) -> HostArray:
        return np.asarray(array.cpu())

    def upload(self, values: HostArray, peer: Operand) -> Array:
        return self.adopted(values, peer.array)

    def adopted(self, values: HostArray, peer: Array) -> Array:
        if values.dtype.name == "bfloat16":  # PyTorch does not know the type of ml_dtypes
            return self.adopted(values.view("int16"), peer).view(torch.bfloat16)
        return torch.tensor(np.asarray(values, order="C"), device=peer.device)


TORCH = TorchTensors()
LIBRARIES = dict.fromkeys(PLAIN_TYPES, TORCH)
