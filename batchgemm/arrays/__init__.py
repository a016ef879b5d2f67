"""From the caller's arrays to operands, through one adapter for each array library."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ..core.device import HOST_ID
from ..core.dtypes import Array, HostArray
from .array_likes import MASKED, NUMBERS, converted, in_native_order
from .bare_arrays import BARE, BareArray
from .bfloat16 import BFloat16
from .library import ArrayLibrary, ArrayType, NeedsConvertingError, Operand, UnreadableError
from .numpy_arrays import NUMPY
from .staging import STAGED, StagedArray

_MODULES = {"dpnp": "dpnp_arrays", "torch": "torch_tensors", "cupy": "cupy_arrays"}  # imported with their first array
LIBRARIES: dict[type, ArrayLibrary] = {np.ndarray: NUMPY, BareArray: BARE, StagedArray: STAGED}
PLAIN_DATA = list | tuple | NUMBERS


def read_arrays(routine: str, given: Mapping[str, Array], inputs: Collection[str] = ()) -> dict[str, Operand]:
    """Operands on one device. Those named in `inputs` may be array-likes, which join the others there."""
    operands = {}
    for name, value in given.items():
        try:
            operands[name] = library_of(value).read(value)
        except UnreadableError as error:
            if name not in inputs or not isinstance(error, NeedsConvertingError):
                raise TypeError(f"{routine}: {name} {error}") from None
    peer_name, peer = next(iter(operands.items()), ("", None))
    for name, other in operands.items():
        if peer and not _are_together(peer, other):
            raise _misplaced(routine, peer_name, peer, name, other)
    if len(operands) == len(given):
        return operands
    return {name: operands.get(name) or _joined(routine, name, value, peer_name, peer) for name, value in given.items()}


def read_like(
    routine: str, name: str, arrays: Sequence[Array], peer_name: str, peer: Operand, *, start: int, are_inputs: bool
) -> list[Operand]:
    """Many arrays, from `start` on, that must live where `peer` does."""
    operands = []
    for index, array in enumerate(arrays[start:], start):
        try:
            operand = library_of(array).read(array)
        except UnreadableError as error:
            if not (are_inputs and isinstance(error, NeedsConvertingError)):
                raise TypeError(f"{routine}: {name}[{index}] {error}") from None
            operand = _joined(routine, f"{name}[{index}]", array, peer_name, peer)
        if not _are_together(peer, operand):
            raise _misplaced(routine, peer_name, peer, f"{name}[{index}]", operand)
        operands.append(operand)
    return operands


def _are_together(first: Operand, second: Operand) -> bool:
    """On the host, NumPy's arrays go with those of any library."""
    is_alike = first.library.name == second.library.name or NUMPY in (first.library, second.library)
    return first.context is second.context and is_alike


def leading_library(libraries: Sequence[ArrayLibrary]) -> ArrayLibrary:
    """The one that makes a call's results."""
    return next((library for library in libraries if library is not NUMPY), NUMPY)


def array_type(routine: str, name: str, array: Array) -> ArrayType:
    if is_lazy(array) or isinstance(array, np.ndarray):
        return ArrayType(array.shape, array.dtype.newbyteorder("="))
    try:
        return library_of(array).type_of(array)
    except NeedsConvertingError:
        return array_type(routine, name, converted(routine, name, array))
    except UnreadableError as error:
        raise TypeError(f"{routine}: {name} {error}") from None


def framework_of(value: object) -> str:
    """That of an array of PyTorch or JAX, or else nothing."""
    if library := LIBRARIES.get(type(value)):
        return library.framework
    is_tensor = isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))
    return library_of(value).framework if is_tensor or _is_of_jax(value) else ""


def of_one_framework(routine: str, given: Mapping[str, Array]) -> list[Array]:
    """Host data join the first array that is a framework's. It reads no memory, as they may have none."""
    peer_name, peer = next((name, value) for name, value in given.items() if framework_of(value))
    library, arrays = library_of(peer), []
    for name, value in given.items():
        if not framework_of(value) and is_on_host(value):
            value = library.adopted(in_native_order(converted(routine, name, value)), peer)
        elif framework_of(value) != library.framework:
            raise _apart(routine, peer_name, library.name, name, f"of another library ({type(value).__name__})")
        arrays.append(value)
    return arrays


def _is_of_jax(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


def _joined(routine: str, name: str, value: Array, peer_name: str, peer: Operand | None) -> Operand:
    """An array-like, as an operand where `peer` lives."""
    host = converted(routine, name, value)
    if peer is None or peer.library is NUMPY or peer.context.device.id == HOST_ID:
        return NUMPY.read(in_native_order(host))
    if hasattr(value, "__dlpack_device__"):  # its library has devices, and its owner chose the host
        what = NUMPY.name if isinstance(value, np.ndarray) else f"an array ({type(value).__name__})"
        raise _apart(routine, peer_name, _place(peer), name, f"{what} in host memory")
    return peer.library.read(uploaded(host, peer))


def uploaded(host: HostArray, peer: Operand) -> Array:
    """An array of `peer`'s library and device."""
    return peer.library.upload(np.asarray(host, host.dtype.newbyteorder("="), order="C"), peer)


def is_lazy(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def _needs_converting(value: Array) -> bool:
    try:
        library_of(value).type_of(value)
    except UnreadableError as error:
        return isinstance(error, NeedsConvertingError)
    return False


def is_on_host(value: Array) -> bool:
    return isinstance(value, np.ndarray) or _needs_converting(value)


def may_be_copied(value: Array) -> bool:
    """Whether an input is an array whose operand may be a copy, and so would miss later changes to it."""
    if isinstance(value, np.ndarray):
        return not value.dtype.isnative
    return not isinstance(value, PLAIN_DATA | None) and _needs_converting(value)


def host_array(routine: str, name: str, value: Array) -> Array:
    """An array-like as a NumPy array, and any array as it is."""
    if _is_masked(value):
        raise TypeError(f"{routine}: {name} {MASKED}")
    return converted(routine, name, value) if not isinstance(value, np.ndarray) and is_on_host(value) else value


def as_host_data(routine: str, name: str, value: Array) -> Array:
    """A framework's array on the CPU as a NumPy array, which Dask and `device=` can move. Any other as it is."""
    if not framework_of(value):
        return value
    (operand,) = read_arrays(routine, {name: value}).values()  # It refuses one whose gradient would be lost.
    return converted(routine, name, value) if operand.context.device.id == HOST_ID else value


def _is_masked(value: Array) -> bool:
    return "numpy.ma" in sys.modules and isinstance(value._meta if is_lazy(value) else value, np.ma.MaskedArray)


def library_of(value: Array) -> ArrayLibrary:
    if library := LIBRARIES.get(type(value)):
        return library
    if not isinstance(value, PLAIN_DATA):
        if is_lazy(value):
            raise UnreadableError("is a Dask array, which a plan or a kernel of your own cannot take. Use map_blocks.")
        if _is_masked(value):
            raise UnreadableError(MASKED)
        if _is_of_jax(value):
            from .jax_arrays import JAX

            return LIBRARIES.setdefault(type(value), JAX)
        for ancestor in type(value).__mro__:
            if module := _MODULES.get("dpnp" if ancestor is BFloat16 else ancestor.__module__.partition(".")[0]):
                LIBRARIES.update(importlib.import_module(f"{__name__}.{module}").LIBRARIES)
            if ancestor in LIBRARIES:
                return LIBRARIES[ancestor]
        from .foreign_arrays import FOREIGN, is_foreign

        if is_foreign(value):
            return FOREIGN
    raise NeedsConvertingError(f"must be a dpnp, NumPy or GPU array, not {type(value).__name__}")


def _place(operand: Operand) -> str:
    where = "in host memory" if operand.context.device.id == HOST_ID else f"on {operand.context.device}"
    return f"{operand.library.name} {where}"


def _misplaced(routine: str, first_name: str, first: Operand, name: str, other: Operand) -> ValueError:
    where = "in another context there" if _place(first) == _place(other) else _place(other)
    return _apart(routine, first_name, _place(first), name, where)


def _apart(routine: str, first_name: str, first_place: str, name: str, place: str) -> ValueError:
    return ValueError(
        f"{routine}: {first_name} is {first_place} but {name} is {place}. "
        "Make them arrays of one library, on one device."
    )
