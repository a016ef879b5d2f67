"""What we need of an array library, and an array reduced to what a kernel needs to know."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from batchgemm_kernels.abi.scalars import GRANULE

from ..core.dtypes import Array, DType, HostArray, Shape, dtype_named
from ..core.layout import TensorLayout
from ..runtime.context import Context, Stream

NO_MEMORY = "has elements but no memory"
IS_TRANSFORMED = "takes part in autograd or in a transform, and this form of the call has no rule for that"


class UnreadableError(TypeError):
    """An array that its library cannot give us. The message continues a sentence that starts with its name."""


class NeedsConvertingError(UnreadableError):
    """Data on the host that no kernel reads where it lies. As an input, it is converted to a NumPy array."""


class ArrayType(NamedTuple):
    shape: Shape
    dtype: DType


class Operand(NamedTuple):
    array: Array  # owns the memory
    address: int  # of the first element
    layout: TensorLayout
    library: ArrayLibrary
    context: Context


class ArrayLibrary(ABC):
    name: str  # of one of its arrays, for messages
    new_alignment = GRANULE  # that every new array has, so that a result can be planned for before it exists
    needs_waiting = False  # whether its later work could overtake a kernel on `stream`
    framework = ""  # the module in `frameworks/` that takes its calls, if it has derivatives and transforms

    @abstractmethod
    def read(self, array: Array) -> Operand: ...

    def type_of(self, array: Array) -> ArrayType:
        """A framework's array may have no memory to read."""
        layout = self.read(array).layout
        return ArrayType(layout.shape, layout.dtype)

    def is_traced(self, array: Array) -> bool:
        """Whether a transform hides its values."""
        return False

    def has_float64(self, array: Array) -> bool:
        return self.read(array).context.device.has_float64

    def identify(
        self, arrays: Sequence[Array], key: list[Hashable], present: list[Array], addresses: list[int]
    ) -> bool:
        """The quick `read` of a repeated call. It adds to `key` all that the arrays' operands depend on.

        Those that are not None go to `present`, and their addresses to `addresses`. It gives up, with False, on
        any unusual array.
        """
        return False

    @abstractmethod
    def empty(self, context: Context, shape: Shape, dtype: DType, peers: Sequence[Array]) -> tuple[Array, int]:
        """A new row-major array like the first of `peers` and its address, or a MemoryError."""

    def hidden(self, context: Context, shape: Shape, dtype: DType, peers: Sequence[Array]) -> tuple[Array, int]:
        """`empty`, for an array that the caller never sees and that `download` takes."""
        return self.empty(context, shape, dtype, peers)

    def workspace(self, context: Context, size: int, peers: Sequence[Array]) -> tuple[object, int]:
        """Memory for one call on the stream of `peers`, and its address."""
        return self.hidden(context, (size,), _BYTE, peers)

    @abstractmethod
    def upload(self, values: HostArray, peer: Operand) -> Array:
        """A native, row-major host array's values, where `peer` lives."""

    def adopted(self, values: HostArray, peer: Array) -> Array:
        """`upload`, for a framework's array that may have no memory."""
        raise NotImplementedError

    @abstractmethod
    def download(self, array: Array) -> HostArray:
        """An array's values, once the work on it is done."""

    def stream(self, context: Context, arrays: Sequence[Array], keep_alive: object = None, size: int = 0) -> Stream:
        """Where a call's kernels run, after the library's work on `arrays`. The last of those is a result.

        The arrays, and `size` more bytes in `keep_alive`, must stay valid until the kernels end.
        """
        return context.default_stream

    def permuted(self, array: Array, axes: tuple[int, ...]) -> Array:
        """A view with its axes in this order."""
        return array.transpose(axes)

    def is_writable(self, array: Array) -> bool:
        return True

    def note_write(self, array: Array) -> None:  # noqa: B027
        """Called before a kernel writes to an array of the caller's."""


_BYTE = dtype_named("uint8")


def readable_dtype(name: str) -> DType:
    try:
        return dtype_named(name)
    except TypeError:
        raise UnreadableError(f"has type {name}, which no kernel reads") from None
