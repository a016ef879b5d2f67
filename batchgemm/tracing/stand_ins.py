"""A function is traced as a copy that sees stand-ins for what takes no part in NumPy's protocols, such as `math`."""

from __future__ import annotations

import dis
import types
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

Replace = Callable[[Any], Any]  # gives a value that a function names, or what stands in for it
_LIBRARIES = ("batchgemm", "numpy", "scipy", "dpnp", "cupy", "torch", "jax")


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


@lru_cache(1024)
def can_copy(code: types.CodeType) -> bool:
    """A copy would keep to itself what it assigns to a global or to its closure."""
    return not any(
        each.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")
        or (each.opname == "STORE_DEREF" and each.argval in code.co_freevars)
        for inner in codes_in(code)
        for each in dis.get_instructions(inner)
    )


def is_librarys(function: types.FunctionType) -> bool:
    return str(function.__module__).partition(".")[0] in _LIBRARIES


class _Globals(dict[str, Any]):
    """Each is looked up when it is read, since the function may call one that changes it."""

    def __init__(self, original: dict[str, Any], stand_in: Replace) -> None:
        super().__init__({name: original[name] for name in ("__name__", "__builtins__") if name in original})
        self._original = original
        self._stand_in = stand_in

    def __missing__(self, name: str) -> Any:
        return self._stand_in(self._original[name])


def with_stand_ins(function: Any, replace: Replace) -> Any:
    """The functions that it names, by a global, a closure or a default, are copied too."""
    copies: dict[types.FunctionType, types.FunctionType] = {}

    def stand_in(value: Any) -> Any:
        if isinstance(value, types.MethodType):
            return types.MethodType(stand_in(value.__func__), value.__self__)
        if not isinstance(value, types.FunctionType) or (value is not function and is_librarys(value)):
            return replace(value)
        return copied(value) if can_copy(value.__code__) else value

    def copied(original: types.FunctionType) -> types.FunctionType:
        if original not in copies:
            contents = [contents_of(cell) for cell in original.__closure__ or ()]
            # A cell stays shared unless it may get a stand-in, which a function that names itself needs made first.
            cells = [
                types.CellType() if callable(value) or (value is not UNSET and replace(value) is not value) else cell
                for cell, value in zip(original.__closure__ or (), contents, strict=True)
            ]
            scope = _Globals(original.__globals__, stand_in)
            copy = copies[original] = types.FunctionType(
                original.__code__, scope, original.__name__, None, tuple(cells)
            )
            for cell, own, value in zip(cells, original.__closure__ or (), contents, strict=True):
                if cell is not own:
                    cell.cell_contents = stand_in(value)
            copy.__defaults__ = original.__defaults__ and tuple(map(stand_in, original.__defaults__))
            copy.__kwdefaults__, copy.__dict__ = original.__kwdefaults__, original.__dict__
        return copies[original]

    return stand_in(function)


UNSET = object()


def contents_of(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return UNSET
