"""NumPy's functions that make arrays. They take no part in its protocols, so a fused function sees these instead."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Traced, lift, trace_of
from .joining import full_like
from .numbers import TracedNumber, pinned
from .views import broadcast_to, listed, owner_of_batch


def _leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _leaves(item)] if isinstance(value, list | tuple) else [value]


def _examples(value: Any) -> Any:
    return list(map(_examples, value)) if isinstance(value, list | tuple) else getattr(value, "example", value)


def _of_numbers(values: Any, dtype: DTypeLike) -> Traced:
    """Such as a filter's matrix of time steps. It stays a function of the numbers, so that new ones need no trace."""
    leaves = _leaves(values)
    numbers = {position: leaf for position, leaf in enumerate(leaves) if isinstance(leaf, TracedNumber)}
    shape = np.shape(_examples(values))
    typed = np.array(
        [leaf.__class__(0) if position in numbers else leaf for position, leaf in enumerate(leaves)], dtype
    )
    array = next(iter(numbers.values())).program.lift(typed.reshape(shape)).copy()
    for position, number in numbers.items():
        array[np.unravel_index(position, shape)] = number
    return array


def _converted(function: Callable[..., Any], values: Any, dtype: DTypeLike = None, **keywords: Any) -> Any:
    leaves = _leaves(values)
    if any(isinstance(leaf, Traced) for leaf in leaves):
        value = lift(trace_of([values]), values)
        copies = bool(keywords.get("copy", function is np.array))
        return value.astype(value.dtype if dtype is None else dtype, copy=copies)
    are_numbers = all(isinstance(leaf, int | float | complex | np.number) for leaf in leaves)
    has_reals = any(isinstance(leaf, TracedNumber) and not isinstance(leaf, int | np.integer) for leaf in leaves)
    if are_numbers and has_reals and isinstance(values, list | tuple) and not keywords:
        return _of_numbers(values, dtype)
    return function(pinned(values), dtype, **keywords)


def _full(shape: Any, fill_value: Any, dtype: DTypeLike = None, **keywords: Any) -> Any:
    if (owner := owner_of_batch(listed(shape))) is None:
        return np.full(pinned(shape), pinned(fill_value), dtype, **keywords)
    return full_like(owner, fill_value, lift(owner.record, fill_value).dtype if dtype is None else dtype, shape=shape)


def _filled(value: int, shape: Any, dtype: DTypeLike = None, **keywords: Any) -> Any:
    return _full(shape, value, np.dtype(dtype), **keywords)


def _broadcast_to(array: Any, shape: Any) -> Any:
    owner = owner_of_batch(listed(shape))
    return np.broadcast_to(array, shape) if owner is None else broadcast_to(lift(owner.record, array), shape)


CREATIONS: dict[str, Callable[..., Any]] = {
    **{
        name: partial(_converted, getattr(np, name)) for name in ("array", "asarray", "asanyarray", "ascontiguousarray")
    },
    **{"zeros": partial(_filled, 0), "empty": partial(_filled, 0), "ones": partial(_filled, 1), "full": _full},
    "broadcast_to": _broadcast_to,
}
