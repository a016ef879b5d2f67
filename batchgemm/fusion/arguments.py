"""Sorts the arguments of a fused function into arrays, numbers, and all that a trace takes as it is."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import LIBRARIES, array_type, host_array
from ..core.dtypes import Array, scalar_type_of
from ..tracing.numbers import NUMBERS
from .trees import Structure, flattened, rebuilt

_PROTOCOLS = ("__array__", "__dlpack__", "__cuda_array_interface__", "__sycl_usm_array_interface__")
_BY_VALUE = (type(None), bool, str, bytes, np.bool_, np.dtype, type(...))
_RESERVED = ("info", "rcond", "out")  # names of a call's own buffers


def _is_list_of_numbers(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(
            isinstance(item, NUMBERS) or _is_list_of_numbers(list(item) if isinstance(item, tuple) else item)
            for item in value
        )
    )


def is_array(value: Any) -> bool:
    if type(value) in LIBRARIES:
        return True
    if isinstance(value, np.generic | type):
        return False
    return any(hasattr(type(value), name) for name in _PROTOCOLS) or _is_list_of_numbers(value)


def holds_arrays(value: Any) -> bool:
    leaves: dict[str, Any] = {}
    flattened(value, "", is_array, leaves)
    return any(map(is_array, leaves.values()))


class SortedArguments:
    def __init__(
        self, routine: str, parameters: inspect.Signature | None, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> None:
        names = [
            name
            for name, parameter in (parameters.parameters if parameters else {}).items()
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        ]
        names += [f"argument {position}" for position in range(len(names), len(arguments))]
        leaves: dict[str, Any] = {}
        named = [*zip(names, arguments, strict=False), *keywords.items()]
        self._structures: tuple[Structure, ...] = tuple(
            flattened(value, name, is_array, leaves) for name, value in named
        )
        self._keywords = tuple(keywords)
        self._kinds: list[str] = []
        self.arrays: dict[str, Array] = {}
        self.numbers: list[Any] = []
        self.others: list[Any] = []
        key: list[Any] = [self._structures, self._keywords]
        for name, value in leaves.items():
            if is_array(value):
                name = f"the argument {name}" if name in _RESERVED else name
                array = self.arrays[name] = value if type(value) in LIBRARIES else host_array(routine, name, value)
                shape, dtype = array_type(routine, name, array)
                scalar_type_of(routine, name, dtype)
                self._kinds.append("arrays")
                key.append((len(shape), shape[-2:], dtype))
            elif isinstance(value, NUMBERS) and not isinstance(value, bool):
                self.numbers.append(value)
                self._kinds.append("numbers")
                key.append(type(value))
            else:
                self.others.append(value)
                self._kinds.append("others")
                # A trace keeps its other arguments alive, so no other object can have their ids.
                key.append((type(value), value if isinstance(value, _BY_VALUE) else id(value)))
        self.key = tuple(key)

    @property
    def is_flat(self) -> bool:
        """Whether no argument is a container of others."""
        return not any(self._structures)

    def positions(self, kind: str) -> list[int]:
        return [position for position, own in enumerate(self._kinds) if own == kind]

    def with_stand_ins(
        self, arrays: Sequence[Any], numbers: Sequence[Any], others: Sequence[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        sources: dict[str, Iterator[Any]] = {
            "arrays": iter(arrays),
            "numbers": iter(numbers),
            "others": iter(others),
        }
        leaves = (next(sources[kind]) for kind in self._kinds)
        values = [rebuilt(structure, leaves) for structure in self._structures]
        count = len(values) - len(self._keywords)
        return values[:count], dict(zip(self._keywords, values[count:], strict=True))
