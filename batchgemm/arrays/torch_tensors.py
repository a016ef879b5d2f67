"""PyTorch's CUDA tensors, ordered on PyTorch's current stream."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ..backends.cuda import context_of
from .operand import CACHE_LINE, ArrayKind, Form, Operand, UnreadableError, alignment, dtype_named

# The public call builds a Stream object, which takes as long as the rest of our call.
_current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream)
_new = tuple.__new__  # half the time of a NamedTuple's own constructor


@lru_cache(4096)
def _form(shape: Any, strides: tuple[int, ...], dtype: Any, offset: int, conjugate: bool, negative: bool) -> Form:
    own = dtype_named(str(dtype).removeprefix("torch."))
    size = own.itemsize
    return Form(
        tuple(shape), tuple(stride * size for stride in strides), own, alignment(offset, size), conjugate, negative
    )


class TorchTensors(ArrayKind):
    name = "a PyTorch tensor"

    def read(self, array: Any) -> Operand:
        if not array.is_cuda or torch.version.hip:
            raise UnreadableError(
                f"is a tensor on {array.device}, not on an NVIDIA GPU. On the CPU, pass its .numpy()."
            )
        if (array.requires_grad and torch.is_grad_enabled()) or (
            forward_ad._current_level >= 0 and forward_ad.unpack_dual(array).tangent is not None
        ):
            raise UnreadableError("takes part in autograd, and would lose its graph. Pass its .detach().")
        try:
            address, ordinal = array.data_ptr(), array.get_device()
            form = _form(
                array.shape, array.stride(), array.dtype, address % CACHE_LINE, array.is_conj(), array.is_neg()
            )
        except RuntimeError as error:
            raise UnreadableError(f"is not a plain dense tensor: {error}") from None
        return _new(Operand, (array, address, form, 0, self, context_of(ordinal), _current_stream(ordinal)))

    def begin_writing(self, array: Any) -> bool:
        torch.autograd.graph.increment_version(array)  # so that a backward pass which saved it notices
        return True

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], peers: list[Operand]) -> Any:
        try:
            return peers[0].array.new_empty(shape, dtype=getattr(torch, dtype.name))
        except torch.cuda.OutOfMemoryError:
            raise MemoryError from None

    def upload(self, values: np.ndarray[Any, Any], peer: Operand) -> Any:
        return torch.tensor(values, device=peer.array.device)


KINDS = {torch.Tensor: TorchTensors()}
