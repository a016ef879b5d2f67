"""From the caller's arrays to operands."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .bfloat16 import BFloat16
from .lanes import LANE_ARRAYS, LaneArray
from .numpy_arrays import NUMPY
from .operand import ArrayKind, LazyArrayError, Operand, UnreadableError
from .outlines import OUTLINES, Outline
from .own_arrays import OWN, OwnArray

_NAMES = ("a", "b", "c", "out")
_MASKED = "is a masked array, whose mask would be ignored. Pass its .filled(0)."
_MODULES = {"dpnp": "dpnp_arrays", "torch": "torch_tensors", "cupy": "cupy_arrays"}  # imported with their first array
_kinds: dict[type, ArrayKind] = {np.ndarray: NUMPY, OwnArray: OWN, LaneArray: LANE_ARRAYS, Outline: OUTLINES}
_PLAIN_DATA = list | tuple | int | float | complex | np.generic


def read_operands(routine: str, a: Any, b: Any, c: Any, out: Any) -> list[Any]:
    """The four as operands on one device. c and out may be None, and then stay so."""
    try:  # the usual call, in as few steps as possible
        kind = _kinds[type(a)]
        if type(b) is type(a) and (c is None or type(c) is type(a)) and (out is None or type(out) is type(a)):
            first, second = kind.read(a), kind.read(b)
            third, target = c if c is None else kind.read(c), out if out is None else kind.read(out)
            if first.context is second.context is (third or first).context is (target or first).context:
                return [first, second, third, target]
    except (KeyError, UnreadableError):
        pass
    given = {name: value for name, value in zip(_NAMES, (a, b, c, out), strict=True) if value is not None}
    operands = read_arrays(routine, {"a": a, "b": b, **given}, lists=("a", "b", "c"))
    return [operands.get(name) for name in _NAMES]


def read_arrays(routine: str, given: dict[str, Any], lists: tuple[str, ...] = ()) -> dict[str, Operand]:
    """Operands on one device. Those named in `lists` may be nested lists, which join the others there."""
    operands = {}
    for name, value in given.items():
        if name not in lists or not isinstance(value, _PLAIN_DATA):
            try:
                operands[name] = _kind_of(value).read(value)
            except UnreadableError as error:
                kind = LazyArrayError if is_lazy(value) else TypeError
                raise kind(f"{routine}: {name} {error}") from None
    peer = next(iter(operands.values()), None)
    for name, other in operands.items():
        if peer and (other.context is not peer.context or other.kind.name != peer.kind.name):
            raise _misplaced(routine, next(iter(operands)), peer, name, other)
    for name in given.keys() - operands.keys():
        host = _from_list(routine, name, given[name])
        operands[name] = peer.kind.read(peer.kind.upload(host, peer)) if peer else NUMPY.read(host)
    return operands


def read_like(routine: str, name: str, arrays: Sequence[Any], peer_name: str, peer: Operand) -> list[Operand]:
    """Many arrays that must live where `peer` does."""
    operands, usual, read = [], type(peer.array), peer.kind.read
    for index, array in enumerate(arrays):
        try:
            operand = read(array) if type(array) is usual else _kind_of(array).read(array)
        except UnreadableError as error:
            raise TypeError(f"{routine}: {name}[{index}] {error}") from None
        if operand.context is not peer.context or operand.kind.name != peer.kind.name:
            raise _misplaced(routine, peer_name, peer, f"{name}[{index}]", operand)
        operands.append(operand)
    return operands


def is_lazy(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def host_array(routine: str, name: str, value: Any) -> Any:
    """Nested lists as a NumPy array, and any array as it is."""
    if _is_masked(value):
        raise TypeError(f"{routine}: {name} {_MASKED}")
    return _from_list(routine, name, value) if isinstance(value, _PLAIN_DATA) else value


def _is_masked(value: Any) -> bool:
    return "numpy.ma" in sys.modules and isinstance(value._meta if is_lazy(value) else value, np.ma.MaskedArray)


def _kind_of(value: Any) -> ArrayKind:
    if is_lazy(value):
        raise UnreadableError("is a Dask array, which only gemm, matmul and linalg take. Use its map_blocks.")
    if _is_masked(value):
        raise UnreadableError(_MASKED)
    for ancestor in type(value).__mro__:
        if module := _MODULES.get("dpnp" if ancestor is BFloat16 else ancestor.__module__.partition(".")[0]):
            _kinds.update(importlib.import_module(f"{__name__}.{module}").KINDS)
        if ancestor in _kinds:
            return _kinds[ancestor]
    from .foreign_arrays import FOREIGN, is_foreign

    if is_foreign(value):
        return FOREIGN
    raise UnreadableError(f"must be a dpnp, NumPy or GPU array, not {type(value).__name__}")


def _from_list(routine: str, name: str, value: Any) -> np.ndarray[Any, Any]:
    try:
        host = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise type(error)(f"{routine}: {name} is not a rectangular nested list of numbers: {error}") from None
    if host.dtype.kind not in "biufc":
        raise TypeError(f"{routine}: {name} must hold numbers, not {host.dtype}")
    return host


def _misplaced(routine: str, first_name: str, first: Operand, name: str, other: Operand) -> ValueError:
    def place(operand: Operand) -> str:
        return f"{operand.kind.name} {'in host memory' if operand.kind is NUMPY else f'on {operand.context.device}'}"

    where = "in another context there" if place(first) == place(other) else place(other)
    return ValueError(
        f"{routine}: {first_name} is {place(first)} but {name} is {where}. "
        "Make them arrays of one library, on one device."
    )
