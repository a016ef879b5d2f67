"""alpha and beta: the little that a plan knows of them, and their bits for a launch."""

from __future__ import annotations

import numbers
import struct
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from batchgemm_kernels.abi.scalars import ScalarType

Number = int | float | complex
Scalars = tuple[Any, ...]  # a call's alpha and beta, or the numbers that a fused function gets
NO_SCALARS = 1, 0
_PARTS = {4: struct.Struct("<f4xf4x"), 8: struct.Struct("<dd")}
_INTEGER = struct.Struct("<Q8x")


class ScalarKind(NamedTuple):
    type: type  # int, float or complex; like a Python number in NumPy, it can raise the result's kind but not its width
    is_zero: bool
    is_one: bool
    is_real: bool


class RuntimeScalar(NamedTuple):
    """alpha or beta in a plan. Only its kind is planned for, so a new value costs no new plan."""

    name: str  # for messages
    position: int  # among the call's `Scalars`
    kind: ScalarKind
    conjugates: bool = False
    negates: bool = False

    def __neg__(self) -> RuntimeScalar:
        return self._replace(negates=not self.negates)

    def __bool__(self) -> bool:
        return not self.kind.is_zero

    def conjugate(self) -> RuntimeScalar:
        return self._replace(conjugates=not self.conjugates)

    def value_in(self, scalars: Scalars) -> Number:
        value: Number = scalars[self.position]
        if self.conjugates:
            value = value.conjugate()
        return -value if self.negates else value


Scalar = Number | RuntimeScalar


def as_number(routine: str, name: str, value: object) -> Number:
    if type(value) is int or type(value) is float or type(value) is complex:
        return value
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, numbers.Complex):
        return complex(value)
    raise TypeError(f"{routine}: {name} must be a number or, in gemm, an array, not {type(value).__name__}")


@lru_cache(256, typed=True)
def scalar_kind(value: Scalar) -> ScalarKind:
    if isinstance(value, RuntimeScalar):
        return value.kind._replace(is_one=False) if value.negates else value.kind
    return ScalarKind(type(value), is_zero=value == 0, is_one=value == 1, is_real=value.imag == 0)


@lru_cache(256, typed=True)
def runtime_scalars(alpha: Number, beta: Number) -> tuple[RuntimeScalar, RuntimeScalar]:
    return RuntimeScalar("alpha", 0, scalar_kind(alpha)), RuntimeScalar("beta", 1, scalar_kind(beta))


def scalar_bits(routine: str, name: str, value: Number, accumulator: ScalarType) -> bytes:
    """The two parameters of a `ScalarBits`."""
    if accumulator.is_integral:
        return _INTEGER.pack(int(value.real) % 2**64)
    try:
        return _PARTS[accumulator.size // accumulator.parts].pack(float(value.real), value.imag)
    except OverflowError:
        raise ValueError(f"{routine}: {name} is too large for {accumulator}") from None
