"""Modules that take no part in NumPy's protocols. A function that names one is traced with another in its place."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator
from typing import Any

Replace = Callable[[Any], Any]  # gives a module or a function of one, or what stands in for it
_LIBRARIES = ("batchgemm", "numpy", "scipy", "dpnp", "cupy", "torch", "jax")


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def with_stand_ins(value: Any, replace: Replace, copies: dict[int, Any] | None = None) -> Any:
    """A function is copied only if it, or one that it names, would see a difference."""
    is_named, copies = copies is not None, {} if copies is None else copies
    if isinstance(value, types.MethodType):
        return types.MethodType(with_stand_ins(value.__func__, replace, copies), value.__self__)
    if not isinstance(value, types.FunctionType) or (
        is_named and str(value.__module__).partition(".")[0] in _LIBRARIES
    ):
        return replace(value)
    if id(value) in copies:
        return copies[id(value)]
    copies[id(value)] = value
    names = {name for code in codes_in(value.__code__) for name in code.co_names} & value.__globals__.keys()
    found = {name: with_stand_ins(value.__globals__[name], replace, copies) for name in names}
    changed = {name: new for name, new in found.items() if not _is_same(new, value.__globals__[name])}
    cells = tuple(_cell_with_stand_in(cell, replace, copies) for cell in value.__closure__ or ())
    defaults = tuple(with_stand_ins(default, replace, copies) for default in value.__defaults__ or ())
    pairs = zip(cells + defaults, (value.__closure__ or ()) + (value.__defaults__ or ()), strict=True)
    if changed or not all(_is_same(new, old) for new, old in pairs):
        scope = value.__globals__ | changed if changed else value.__globals__
        copy = copies[id(value)] = types.FunctionType(value.__code__, scope, value.__name__, defaults or None, cells)
        copy.__kwdefaults__ = value.__kwdefaults__
        scope.update({name: copy for name in names if changed and scope[name] is value})
    return copies[id(value)]


def _is_same(new: Any, old: Any) -> bool:
    return new is old or (isinstance(new, types.MethodType) and new == old)


def _cell_with_stand_in(cell: types.CellType, replace: Replace, copies: dict[int, Any]) -> types.CellType:
    try:
        contents = cell.cell_contents
    except ValueError:  # it is not set yet
        return cell
    new = with_stand_ins(contents, replace, copies)
    return cell if _is_same(new, contents) else types.CellType(new)
