"""Element types, as NumPy names them and as kernels do."""

from __future__ import annotations

import importlib
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from batchgemm_kernels.abi.scalars import SCALAR_TYPES, ScalarType

Array: TypeAlias = Any  # of any library, or anything that numpy.asarray takes
DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]

INDEX = np.dtype("int32")  # of pivots, orders and codes


@cache
def dtype_named(name: str) -> DType:
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def real_type(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower())


def complex_type(dtype: DType) -> DType:
    return np.dtype(dtype.char.upper())


_scalar_types: dict[DType, ScalarType] = {}  # NumPy takes microseconds to find a type's name


def scalar_type_of(routine: str, name: str, dtype: DType) -> ScalarType:
    """It refuses a type that no kernel reads."""
    if dtype not in _scalar_types:
        if dtype.name not in SCALAR_TYPES:
            raise TypeError(f"{routine}: {name} has type {dtype}; the supported types are {', '.join(SCALAR_TYPES)}")
        _scalar_types[dtype] = SCALAR_TYPES[dtype.name]
    return _scalar_types[dtype]
