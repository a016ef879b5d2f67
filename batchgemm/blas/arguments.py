"""The arguments that the BLAS routines share, in the form that a key takes."""

from __future__ import annotations

import numbers

import numpy as np

from ..core.dtypes import DType, dtype_named
from ..core.scalars import Scalars, as_number
from ..planning.options import Options


def is_array(value: object) -> bool:
    """Whether a scalar is not one number on the host."""
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return not isinstance(value, numbers.Number | np.generic | str | None)


def read_scalars(routine: str, has_c: bool, alpha: object, beta: object) -> Scalars:
    if beta is None:
        if has_c:
            raise ValueError(f"{routine}: c was given without beta. Pass beta=1 to add it, or out= to write to it.")
        return as_number(routine, "alpha", alpha), 0
    beta = as_number(routine, "beta", beta)
    if not has_c and beta != 0:
        raise ValueError(f"{routine}: beta is {beta} but there is no c. To update out in place, pass it as c too.")
    return as_number(routine, "alpha", alpha), beta


def read_dtype(routine: str, out_dtype: np.typing.DTypeLike, name: str = "out_dtype") -> DType:
    try:
        return dtype_named("bfloat16") if str(out_dtype) == "bfloat16" else np.dtype(out_dtype)
    except (TypeError, ValueError):
        raise TypeError(f"{routine}: {name}={out_dtype!r} is not a type") from None


def read_options(routine: str, options: object) -> Options:
    if not isinstance(options, Options):
        raise TypeError(f"{routine}: options must be a batchgemm.Options, not {type(options).__name__}")
    return options
