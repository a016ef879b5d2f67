"""All that a function could read beside its arguments, so that a call can tell whether a trace still holds.

What cannot be watched, such as a random generator, has the function traced at every call.
"""

from __future__ import annotations

import builtins
import dis
import enum
import functools
import itertools
import operator
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..tracing.stand_ins import UNSET, can_copy, codes_in, contents_of, is_librarys
from .libraries import is_on_device

_PURE_MODULES = (
    *("batchgemm", "numpy", "scipy", "dpnp", "cupy", "ml_dtypes", "opt_einsum", "math", "cmath", "builtins"),
    *("operator", "_operator", "functools", "_functools", "itertools", "collections", "typing", "numbers", "abc"),
    *("dataclasses", "enum", "fractions", "copy"),
)
# Through these, code reaches the world, or an attribute whose name it does not show.
_IMPURE_NAMES = {
    *("open", "input", "eval", "exec", "globals", "__import__", "random", "stats", "io"),
    *("load", "loadtxt", "genfromtxt", "fromfile", "memmap"),
}
_REFLECTION = {
    "getattr",
    "hasattr",
    "vars",
    "__dict__",
    "attrgetter",
    "methodcaller",
    "asdict",
    "astuple",
    "replace",
    "copy",
}
_IMMUTABLE = (
    *(type(None), bool, int, float, complex, str, bytes, range, slice, type(...), type(NotImplemented), enum.Enum),
    *(np.generic, np.dtype, np.ufunc, np.finfo),
)
_CLASS_PARTS = (types.MemberDescriptorType, types.GetSetDescriptorType, types.WrapperDescriptorType)
_MAX_ITEMS = 10_000
_IS_HEAP_TYPE, _IS_IMMUTABLE_TYPE = 1 << 9, 1 << 8


class _UnwatchableError(Exception):
    pass


def _is_pure(module: str | None) -> bool:
    first, *rest = (module or "").split(".")
    return first in _PURE_MODULES and _IMPURE_NAMES.isdisjoint(rest)


class _Names(NamedTuple):
    globals: set[str]
    imports: set[str]
    of_modules: set[str]  # attributes of something that is not a local variable, as `self` is
    all: set[str]


@functools.lru_cache(1024)
def _names_in(code: types.CodeType) -> _Names:
    names = _Names(set(), set(), set(), set())
    for inner in codes_in(code):
        names.all.update(inner.co_names)
        for before, each in itertools.pairwise([None, *dis.get_instructions(inner)]):
            assert each is not None
            if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.globals.add(each.argval)
            elif each.opname == "IMPORT_NAME":
                names.imports.add(each.argval)
            elif (
                each.opcode in dis.hasname and before and ("LOAD_FAST" not in before.opname or each.argval == "random")
            ):
                names.of_modules.add(each.argval)
    return names


class Snapshot:
    """Take it before the trace, so that a function which changes what it reads is traced again."""

    def __init__(self, roots: Sequence[object]) -> None:
        self.unwatched = ""  # why it can never hold
        self._names: set[str] = set()  # Only attributes of these names can be read.
        try:
            while True:
                count = len(self._names)
                self._entries: list[tuple[Mapping[Any, Any], Any, object]] = []
                self._checks: list[Callable[[], bool]] = []
                self.arrays: list[Any] = []  # that a kernel would read
                self._seen: dict[tuple[int, bool], object] = {}
                for root in roots:
                    self._visit(root, "an argument", has_stand_in=True)
                if len(self._names) == count:
                    break
        except _UnwatchableError as reason:
            self.unwatched, self._entries, self._checks = str(reason), [], [lambda: False]
        self._seen = {}

    def holds(self) -> bool:
        for mapping, key, value in self._entries:
            if mapping.get(key, UNSET) is not value:
                return False
        return not self._checks or all(check() for check in self._checks)

    def _watch(self, mapping: Mapping[Any, Any], key: str, has_stand_in: bool = False) -> None:
        self._entries.append((mapping, key, value := mapping.get(key, UNSET)))
        self._visit(value, key, has_stand_in)

    def _watch_items(self, items: Callable[[], Sequence[object]], name: str) -> None:
        before = items()
        self._checks.append(lambda: len(now := items()) == len(before) and all(map(operator.is_, now, before)))
        for item in before:
            self._visit(item, name)

    def _watch_attributes(self, attributes: Mapping[str, Any], is_whole: bool = False) -> None:
        """A name that is absent counts too, as it could come to hide a class's."""
        takes_all = is_whole or not _REFLECTION.isdisjoint(self._names)
        operators = {
            name for name in attributes if name.startswith("__") and isinstance(attributes[name], types.FunctionType)
        }
        operators -= {"__repr__", "__replace__"}  # Those of a data class reach far, and give no numbers.
        for name in self._names | operators | {name for name in attributes if takes_all and not name.startswith("__")}:
            self._watch(attributes, name)
        if takes_all:
            count = len(attributes)
            self._checks.append(lambda: len(attributes) == count)

    def _visit(self, value: Any, name: str, has_stand_in: bool = False) -> None:
        """`has_stand_in` says that the trace sees it through `with_stand_ins`, on the way by which it was reached."""
        if value is UNSET or isinstance(value, _IMMUTABLE + _CLASS_PARTS) or (id(value), has_stand_in) in self._seen:
            return
        self._seen[id(value), has_stand_in] = value
        if len(self._seen) + len(self._entries) > _MAX_ITEMS:
            raise _UnwatchableError(f"it can reach over {_MAX_ITEMS} objects")
        if isinstance(value, np.ndarray) and not value.dtype.hasobject and type(value) is not np.ma.MaskedArray:
            before = value.shape, value.dtype, value.tobytes()
            self._checks.append(lambda: (value.shape, value.dtype, value.tobytes()) == before)
        elif has_stand_in and is_on_device(value):  # The kernel reads its values.
            self.arrays.append(value)
            layout = value.shape, value.dtype
            self._checks.append(lambda: (value.shape, value.dtype) == layout)
        elif isinstance(value, types.MethodType) or hasattr(type(value), "wraps_a_function"):
            self._visit(getattr(value, "__func__", None) or value.__wrapped__, name, has_stand_in)
            self._visit(getattr(value, "__self__", None), name)
        elif isinstance(value, types.FunctionType | type) and _is_pure(value.__module__) and not _wraps_users(value):
            self._check_names({value.__name__})
        elif isinstance(value, types.FunctionType):
            self._visit_function(value, has_stand_in and can_copy(value.__code__) and not is_librarys(value))
        elif isinstance(value, types.ModuleType):
            if not _is_pure(value.__name__):
                self._watch_attributes(vars(value))
        elif isinstance(value, types.BuiltinFunctionType):
            owner = value.__self__
            if not isinstance(owner, types.ModuleType | None):
                self._visit(owner, name)
            elif not _is_pure(value.__module__):
                raise _UnwatchableError(f"it calls {name}")
            self._check_names({value.__name__})
        elif parts := _parts_of(value):
            for part in parts:
                self._visit(part, name)
        else:
            self._visit_object(value, name)

    def _check_names(self, names: set[str] | frozenset[str]) -> None:
        if impure := _IMPURE_NAMES & names:
            raise _UnwatchableError(f"it uses {min(impure)}")

    def _visit_function(self, function: types.FunctionType, is_copied: bool) -> None:
        read, imported, of_modules, names = _names_in(function.__code__)
        self._check_names(names if imported else of_modules)
        self._names |= names
        for name in read:
            self._watch(function.__globals__, name, is_copied)
            if name not in function.__globals__:
                self._visit(vars(builtins).get(name), name)
        for name in imported:
            self._visit(sys.modules.get(name, object()), name)
        code, defaults, cells = function.__code__, function.__defaults__, function.__closure__ or ()
        if function.__kwdefaults__:
            self._watch_items(lambda: tuple((function.__kwdefaults__ or {}).values()), "a default")
        self._checks.append(lambda: function.__code__ is code and function.__defaults__ is defaults)
        for default in defaults or ():
            self._visit(default, "a default", is_copied)
        for name, cell in zip(code.co_freevars, cells, strict=True):
            self._checks.append(
                functools.partial(lambda cell, value: contents_of(cell) is value, cell, contents_of(cell))
            )
            self._visit(contents_of(cell), name, is_copied)
        if vars(function).keys() & self._names:
            self._watch_attributes(vars(function))

    def _visit_object(self, value: Any, name: str) -> None:
        """A container, a class, or an instance whose state is all in its `__dict__`."""
        is_container = isinstance(value, tuple | frozenset | list | set | dict)
        if isinstance(value, dict):
            self._watch_items(lambda: (*value, *value.values()), name)
        elif is_container:
            self._watch_items(lambda: tuple(value), name)
        for kind in (value if isinstance(value, type) else type(value)).__mro__:
            is_python = kind.__flags__ & _IS_HEAP_TYPE and not kind.__flags__ & _IS_IMMUTABLE_TYPE
            is_ours = kind.__module__.startswith("batchgemm")
            if is_python and not (_is_pure(kind.__module__) or any(vars(kind).get("__slots__", ()))):
                self._watch_attributes(vars(kind))
            elif not (
                is_ours
                or kind.__module__ in ("abc", "typing")
                or kind in (object, types.SimpleNamespace)
                or (is_container and kind.__module__ in ("builtins", "collections"))
            ):
                raise _UnwatchableError(f"it reads {name}, a {type(value).__name__}")
        if hasattr(value, "__dict__") and not isinstance(value, type):
            self._checks.append(
                functools.partial(
                    lambda attributes, kind: vars(value) is attributes and type(value) is kind, vars(value), type(value)
                )
            )
            self._watch_attributes(vars(value), is_whole=type(value).__module__.startswith("batchgemm"))


def _wraps_users(value: Any) -> bool:
    return not _is_pure(getattr(getattr(value, "__wrapped__", value), "__module__", None))


def _parts_of(value: Any) -> Sequence[object]:
    """Those of a wrapper that holds nothing else."""
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, staticmethod | classmethod):
        return (value.__wrapped__,)
    is_numpys = (
        type(value).__name__ in ("_ArrayFunctionDispatcher", "_tuplegetter")
        or type(value).__module__ == "dpnp.dpnp_algo.dpnp_elementwise_common"
    )
    return (None,) if is_numpys else ()
