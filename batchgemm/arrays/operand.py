"""An array, reduced to what a kernel needs to know."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np

from ..backends.base import Context

CACHE_LINE = 64


class Form(NamedTuple):
    """All of an operand that a plan depends on."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]  # bytes
    dtype: np.dtype[Any]
    alignment: int  # of the first element: a cache line, the item size or 1


class Operand(NamedTuple):
    array: Any  # owns the memory
    address: int  # of the first element
    form: Form
    extent: int  # bytes that holding `array` keeps allocated, as far as its library tells
    kind: ArrayKind
    context: Context
    queue: Any  # where the array's library orders its work; None for host memory


class ArrayKind(Protocol):
    """One array library."""

    name: str

    def read(self, array: Any) -> Operand: ...

    def is_writable(self, array: Any) -> bool: ...

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], peers: list[Operand]) -> Any:
        """A new row-major array where `peers` live. The first of them is of this kind."""

    def upload(self, values: np.ndarray[Any, Any], peer: Operand) -> Any:
        """A host array's values, where `peer` lives."""


def alignment(address: int, itemsize: int) -> int:
    return CACHE_LINE if not address % CACHE_LINE else 1 if address % (itemsize or 1) else itemsize


def row_major_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= max(extent, 1)
    return tuple(reversed(strides))
