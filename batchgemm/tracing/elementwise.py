"""NumPy's ufuncs and casts, from the few element-wise operations that kernels have."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.dtypes import DType, real_type
from . import complex_functions
from .arrays import RULES, Traced, is_weak, lift, lifted, marked, primitive, rule, trace_of
from .numbers import TracedNumber, pinned
from .trace import UntraceableError, widened

_BOOL = np.dtype(bool)
_MAX_WHOLE_POWER = 64
_FUNCTIONS = ("sqrt", "exp", "expm1", "log", "log1p", "tanh", "erf", "erfc", "sin", "cos", "copysign", "arctan2")


@rule(np.astype, "method astype")
def astype(x: Traced, dtype: DTypeLike, *, copy: bool = True) -> Traced:
    wanted = np.dtype(dtype)
    if wanted == x.dtype and not copy:
        return x
    if x.dtype.kind == "c" and wanted.kind == "b":
        return np.not_equal(x, 0)  # type: ignore[return-value]
    if x.dtype.kind == "c" and wanted.kind != "c":
        warnings.warn("Casting complex values to real discards the imaginary part", np.exceptions.ComplexWarning, 2)
        x = x.real
    converted = x.like(x.record.converted(x.node, wanted))
    converted.origin = x.origin
    return converted


@rule(np.real)
def real(val: Traced) -> Traced:
    if val.dtype.kind != "c":
        return val
    return val.maybe_viewed(primitive("real", val, dtype=real_type(val.dtype)).node)


@rule(np.imag)
def imag(val: Traced) -> Any:
    if val.dtype.kind != "c":
        return np.zeros_like(val)
    return val.maybe_viewed(primitive("imag", val, dtype=real_type(val.dtype)).node)


@rule(np.where)
def where(condition: Any, *choices: Any) -> Traced:
    if len(choices) != 2:
        raise UntraceableError(
            "it asks where a condition holds, whose count depends on the data. Give np.where x and y"
        )
    trace = trace_of([condition, *choices])
    truth = lift(trace, condition).astype(_BOOL, copy=False)
    _, *values = lifted([Traced(trace, trace.literal(False, _BOOL)), *choices])
    return primitive("select", truth, *values)


@rule(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else np.maximum(a, low)
    return np.copy(a) if high is None else np.minimum(a, high)


@rule(np.round, np.around)
def _round(a: Traced, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return np.copy(a)
    scale = 10.0 ** abs(int(decimals))
    return (
        np.rint(a) if decimals == 0 else np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale
    ).astype(a.dtype)


@rule(np.angle)
def angle(z: Traced, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag, z.real)
    return np.rad2deg(radians) if deg else radians


def _compared(name: str, x: Traced, y: Traced) -> Traced:
    if x.dtype == _BOOL:
        x, y = x.astype("int8"), y.astype("int8")
    return primitive(name, x, y, dtype=_BOOL)


def _whole_power(x: Any, power: int) -> Any:
    if power < 0:
        return 1 / _whole_power(x, -power)
    if power < 2:
        return x if power else np.ones_like(x)
    half = _whole_power(x, power // 2)
    return half * half * x if power % 2 else half * half


def _power(x: Any, y: Any) -> Any:
    node = y.record.nodes[y.node]
    power = node.detail[0] if node.name == "literal" else math.nan
    is_whole = power.imag == 0 and power.real % 1 == 0
    if x.dtype.kind in "iu":
        if not is_whole:
            raise UntraceableError("it raises integers to a power that is not a constant. Convert them to a real type")
        if power < 0:
            raise ValueError("Integers to negative integer powers are not allowed.")
        return _whole_power(x, int(power))
    # 1 / x^n could overflow on the way to a result that is subnormal, but no more than that.
    if is_whole and abs(power) <= _MAX_WHOLE_POWER:
        result = _whole_power(x, int(power.real))
        return result * 1.0 if isinstance(power, float) and x.record.truths_are_numbers else result
    if power == 0.5:
        return np.sqrt(x)
    return marked("power", complex_functions.power(x, y), x, y) if x.dtype.kind == "c" else primitive("power", x, y)


def _safe_divisor(y: Any) -> Any:
    """Dividing integers by 0 or -1 could stop the program."""
    return np.where((y == 0) | ((y == -1) if y.dtype.kind == "i" else False), 1, y)


def _fmod(x: Any, y: Any) -> Any:
    return primitive("fmod", x, _safe_divisor(y) if x.dtype.kind in "iu" else y)


def _wraps(rest: Any, y: Any) -> Any:
    """Whether a remainder has the other sign than its divisor."""
    return (rest != 0) & ((rest < 0) != (y < 0))


def _remainder(x: Any, y: Any) -> Any:
    rest = _fmod(x, y)
    rest = np.where(_wraps(rest, y), rest + y, rest)
    return rest if x.dtype.kind in "iu" else np.copysign(rest, y)


def _floor_divide(x: Any, y: Any) -> Any:
    rest = _fmod(x, y)
    if x.dtype.kind in "iu":
        quotient = primitive("div", x, _safe_divisor(y)) - _wraps(rest, y).astype(x.dtype)
        return np.where(y == 0, 0, np.where(y == -1, -x, quotient) if x.dtype.kind == "i" else quotient)
    quotient = np.rint((x - rest) / y) - _wraps(rest, y).astype(x.dtype)
    return np.where(y == 0, x / y, np.where(quotient == 0, np.copysign(quotient, x / y), quotient))


def _hypot(x: Any, y: Any) -> Any:
    x, y = abs(x), abs(y)
    longer, large = np.maximum(x, y), 2.0 ** (np.finfo(x.dtype).maxexp // 2 - 4)
    scale = np.where(
        longer > large, x.dtype.type(2**-20 / large), np.where(longer < 2**20 / large, x.dtype.type(large * 2**30), 1)
    )
    length = np.sqrt(np.square(x * scale) + np.square(y * scale)) / scale
    return np.where((x == math.inf) | (y == math.inf), math.inf, length)


def _sinh(x: Any) -> Any:
    size = abs(x)
    grown, root = np.expm1(size), np.exp(size * 0.5)
    return np.copysign(np.where(size < 20, (grown + grown / (grown + 1)) * 0.5, root * 0.5 * root), x)


def _cosh(x: Any) -> Any:
    root = np.exp(abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / root / root


def _arcsinh(x: Any) -> Any:
    size = abs(x)
    near = np.log1p(size + size * size / (1 + np.sqrt(1 + size * size)))
    return np.copysign(np.where(size < 2**28, near, np.log(size) + math.log(2)), x)


def _arccosh(x: Any) -> Any:
    near = np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1))
    return np.where(x < 2**28, near, np.log(x) + math.log(2))


def _cbrt(x: Any) -> Any:
    """A step of Newton's method makes up for the rounding of a third."""
    root = np.copysign(abs(x) ** (1 / 3), x)
    return np.where(np.isfinite(x) & (x != 0), root - (root - x / (root * root)) / 3, x)


def _in_base(base: int, x: Any) -> Any:
    """The logarithm of a whole power of the base is whole."""
    rough = np.log(x) * (1 / math.log(base))
    nearest = np.rint(rough)
    is_near = abs(rough - nearest) < 4 * float(np.finfo(x.dtype).eps) * abs(nearest)
    return np.where(is_near, nearest, rough)


def _logaddexp(x: Any, y: Any) -> Any:
    return np.where(x == y, x + math.log(2), np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))))


def _on_reals(name: str, x: Any) -> Any:
    return primitive(name, x) if x.dtype.kind == "f" else x


def _truth(x: Traced) -> Traced:
    return x.astype(_BOOL, copy=False)


# They take operands of the types of the ufunc's loop, except that halves are widened.
_ON_ALL: dict[str, Callable[..., Any]] = {
    "add": lambda x, y: primitive("or" if x.dtype == _BOOL else "add", x, y),
    "subtract": partial(primitive, "sub"),
    "multiply": lambda x, y: primitive("and" if x.dtype == _BOOL else "mul", x, y),
    "negative": partial(primitive, "neg"),
    "positive": lambda x: x,
    "conjugate": lambda x: primitive("conj", x) if x.dtype.kind == "c" else x,
    "square": lambda x: x * x,
    "power": _power,
    "float_power": _power,
    "not_equal": lambda x, y: ~(x == y),
    "logical_and": lambda x, y: _truth(x) & _truth(y),
    "logical_or": lambda x, y: _truth(x) | _truth(y),
    "logical_xor": lambda x, y: _truth(x) ^ _truth(y),
    "logical_not": lambda x: ~_truth(x),
    "isnan": lambda x: x != x,
    "isinf": lambda x: (abs(x.real) == math.inf) | (abs(x.imag) == math.inf),
    "isfinite": lambda x: (abs(x.real) < math.inf) & (abs(x.imag) < math.inf),
}
_ON_REALS: dict[str, Callable[..., Any]] = {
    **{name: partial(primitive, name) for name in (*_FUNCTIONS, "maximum", "minimum")},
    **{f"bitwise_{name}": partial(primitive, name) for name in ("and", "or", "xor")},
    "invert": partial(primitive, "not"),
    "divide": partial(primitive, "div"),
    "reciprocal": lambda x: (1 / x).astype(x.dtype),
    "absolute": lambda x: x if x.dtype == _BOOL else primitive("abs", x),
    "fabs": abs,
    "equal": partial(_compared, "eq"),
    "less": partial(_compared, "lt"),
    "less_equal": partial(_compared, "le"),
    "greater": lambda x, y: y < x,
    "greater_equal": lambda x, y: y <= x,
    "fmax": lambda x, y: np.where((x < y) | (x != x), y, x),
    "fmin": lambda x, y: np.where((y < x) | (x != x), y, x),
    "sign": lambda x: np.where(x > 0, 1, np.where(x < 0, -np.ones_like(x), x + 0)),
    "signbit": lambda x: np.copysign(1, x) < 0,
    "heaviside": lambda x, y: np.where(x == 0, y, np.maximum(np.sign(x), 0)),
    "floor": partial(_on_reals, "floor"),
    "rint": partial(_on_reals, "rint"),
    "ceil": lambda x: -np.floor(-x) if x.dtype.kind == "f" else x,
    "trunc": lambda x: np.copysign(np.floor(abs(x)), x) if x.dtype.kind == "f" else x,
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "hypot": _hypot,
    "cbrt": _cbrt,
    "exp2": lambda x: 2.0**x,
    "log2": partial(_in_base, 2),
    "log10": partial(_in_base, 10),
    "logaddexp": _logaddexp,
    "expit": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x))),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "arctan": lambda x: np.arctan2(x, 1),
    "arcsin": lambda x: np.arctan2(x, np.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: np.arctan2(np.sqrt((1 - x) * (1 + x)), x),
    "sinh": _sinh,
    "cosh": _cosh,
    "arcsinh": _arcsinh,
    "arccosh": _arccosh,
    "arctanh": lambda x: np.copysign(0.5 * np.log1p(2 * abs(x) / (1 - abs(x))), x),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
}
RULES.update(_ON_ALL | _ON_REALS)
_LOGICAL = ("bitwise", "invert", "logical")
# Their steps branch or lose a sign at points where the function is smooth.
_MARKED = {
    "f": {
        *("sign", "remainder", "hypot", "cbrt", "log2", "log10", "logaddexp", "expit"),
        *("sinh", "cosh", "arcsinh", "arccosh", "arctanh"),
    },
    "c": {"divide", "absolute", "sqrt", "exp", "log", "sinh", "cosh", "tanh"},
}


def _loop_operand(value: Any) -> Any:
    return value.__class__ if is_weak(value) else value.dtype


@rule("ufunc")
def apply_ufunc(ufunc: Any, *operands: Any, dtype: DTypeLike = None) -> Traced:
    name, trace = ufunc.__name__, trace_of(operands)
    given = [value if is_weak(value) else lift(trace, value) for value in operands]
    if trace.truths_are_numbers and not name.startswith(_LOGICAL):
        given = [value if is_weak(value) or value.dtype != _BOOL else value.astype(float) for value in given]
    signature = (*[None] * len(given), np.dtype(dtype)) if dtype is not None else None
    keywords: dict[str, Any] = {"signature": signature} if signature else {}
    *types, result_type = ufunc.resolve_dtypes((*map(_loop_operand, given), None), **keywords)
    if name == "power" and isinstance(given[1], TracedNumber) and result_type.kind in "iu":
        given[1] = pinned(given[1])
    # NumPy compares integers exactly, even those that have no common type.
    if {kind.kind for kind in types} == {"i", "u"}:
        return _on_mixed_signs(ufunc, given)
    if result_type == _BOOL and types[0].kind in "iu" and _is_out_of_range(given, types[0]):
        return _on_distant_number(ufunc, given)
    values = [
        lift(trace, value, kind).astype(kind, copy=False).astype(widened(kind), copy=False)
        for value, kind in zip(given, types, strict=True)
    ]
    rules = complex_functions.RULES if values[0].dtype.kind == "c" else _ON_REALS
    if name not in _ON_ALL and name not in rules:
        raise UntraceableError(f"it calls np.{name} on complex numbers. Use their .real and .imag")
    result = (_ON_ALL.get(name) or rules[name])(*values)
    if name in _MARKED.get(values[0].dtype.kind, ()):
        result = marked(name, result, *values)
    return result.astype(result_type)


def _on_mixed_signs(ufunc: Any, values: list[Any]) -> Any:
    """A negative number is below every unsigned one, and any other fits that type."""
    signed = next(value for value in values if value.dtype.kind == "i")
    if_negative = ufunc(*(-1 if value is signed else 0 for value in values))
    return np.where(signed < 0, if_negative, ufunc(*(value.astype("uint64") for value in values)))


def _on_distant_number(ufunc: Any, values: list[Any]) -> Any:
    """It lies to one side of every element, so small numbers of the same order and truth give the answer."""
    return ufunc(*((2 if value > 0 else -2) if is_weak(value) else (value != 0).astype("int8") for value in values))


def _is_out_of_range(values: list[Any], dtype: DType) -> bool:
    limits = np.iinfo(dtype)
    return any(is_weak(value) and not limits.min <= value <= limits.max for value in values)
