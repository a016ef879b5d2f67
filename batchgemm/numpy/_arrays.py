"""What this package does to an array between routines. It is the same for every library, Dask and a trace."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays import LIBRARIES, array_type, framework_of, host_array, is_lazy, of_one_framework, read_arrays
from ..core.dtypes import Array, DType
from ..fusion.einsum import einsum, transpose
from ..fusion.libraries import is_on_device
from ..tracing.arrays import Traced


def as_array(routine: str, name: str, value: Array) -> Array:
    """An array-like, or a subclass such as `numpy.matrix`, becomes a plain NumPy array."""
    if type(value) in LIBRARIES or isinstance(value, Traced):
        return value
    value = host_array(routine, name, value)
    return np.asarray(value) if isinstance(value, np.ndarray) else value


def as_arrays(routine: str, **values: Array) -> list[Array]:
    """Lists and numbers join the others on their device."""
    given = values.values()
    if all(type(value) in LIBRARIES for value in given):
        return list(given)
    if any(map(is_on_device, given)) and not any(isinstance(value, Traced) or is_lazy(value) for value in given):
        if any(map(framework_of, given)):
            return of_one_framework(routine, values)
        return [operand.array for operand in read_arrays(routine, values, inputs=values).values()]
    return [as_array(routine, name, value) for name, value in values.items()]


def like(operand: Array, result: Array) -> Array:
    """As in NumPy, a `numpy.matrix` gives one. A subclass with rules of its own, such as for units, gives none."""
    kind = type(operand)
    if kind is np.ndarray or not isinstance(operand, np.ndarray) or not isinstance(result, np.ndarray):
        return result
    return operand.__array_wrap__(result) if kind.__array_function__ is np.ndarray.__array_function__ else result


def dtype_of(routine: str, x: Array) -> DType:
    return x.dtype if isinstance(x, Traced) else array_type(routine, "x", x)[1]


def converted(x: Array, dtype: DType) -> Array:
    if isinstance(x, np.generic):  # A call would take longer to make an array of it than the whole routine took.
        return x.astype(dtype)
    return einsum("...", x, dtype=dtype, casting="unsafe")


def moved_axis(routine: str, x: Array, source: int, destination: int) -> Array:
    """A view, as `numpy.moveaxis` gives."""
    source, destination = (normalize_axis_index(axis, x.ndim, routine) for axis in (source, destination))
    if source == destination:
        return x
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return transpose(x, order)
