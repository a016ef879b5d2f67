"""What a fused function sees of the array libraries that it names, and of the arrays that it finds on a device."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from .. import linalg
from ..arrays import LIBRARIES, framework_of
from ..tracing.arrays import lift
from ..tracing.creation import CREATIONS
from ..tracing.trace import Trace

# dpnp's and CuPy's functions become NumPy's, and those of `scipy.linalg` become ours.
_STAND_INS: dict[str, Any] = {
    **dict.fromkeys(("numpy", "dpnp", "cupy"), np),
    **dict.fromkeys(("dpnp.linalg", "cupy.linalg"), np.linalg),
    "scipy.linalg": linalg,
    "scipy": types.SimpleNamespace(),
}
_PLACEMENT = ("device", "sycl_queue", "usm_type", "like")  # A constant goes where the kernel runs.
_MAKE_CONSTANTS = ("eye", "identity", "arange", "linspace", "tri", "zeros_like", "ones_like", "empty_like", "full_like")


def _without_placement(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    return function(*arguments, **{name: value for name, value in keywords.items() if name not in _PLACEMENT})


def _attribute(module: types.ModuleType, name: str) -> Any:
    other = _STAND_INS[module.__name__]
    if other is np and name in (*CREATIONS, *_MAKE_CONSTANTS):
        return partial(_without_placement, CREATIONS.get(name) or getattr(np, name))
    value = getattr(other if hasattr(other, name) else module, name)
    return _overlay(value) if isinstance(value, types.ModuleType) and value.__name__ in _STAND_INS else value


@cache
def _overlay(module: types.ModuleType) -> types.ModuleType:
    overlay = types.ModuleType(module.__name__)
    vars(overlay)["__getattr__"] = partial(_attribute, module)
    return overlay


def is_on_device(value: object) -> bool:
    """A framework's array counts wherever it is, since it may need a gradient."""
    if framework_of(value):
        return True
    is_array = type(value) in LIBRARIES or type(value).__module__.partition(".")[0] in ("dpnp", "cupy")
    return (
        is_array
        and hasattr(value, "__dlpack_device__")
        and not isinstance(value, type)
        and value.__dlpack_device__()[0] != 1
    )


def stand_in(trace: Trace, value: Any) -> Any:
    if isinstance(value, types.ModuleType):
        return _overlay(value) if value.__name__ in _STAND_INS else value
    if is_on_device(value):  # The kernel reads it, so the trace holds whatever its values become.
        return lift(trace, value)
    if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
        for module in filter(None, map(sys.modules.get, _STAND_INS)):
            if vars(module).get(name) is value:
                return _attribute(module, name)
    return value
