"""Functions of complex numbers, from those of their parts. They are right for finite arguments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import primitive


def from_parts(real: Any, imag: Any) -> Any:
    return primitive("complex", real, imag, dtype=np.result_type(real.dtype, 1j))


def _known_real(z: Any) -> Any:
    """The real array that a complex one was converted from, if it was."""
    trace = z.record
    node = trace.nodes[z.node]
    source = trace.nodes[node.operands[0]] if node.name == "view" else node
    is_converted = source.name == "convert" and trace.nodes[source.operands[0]].dtype.kind != "c"
    return z.real if is_converted or (source.name == "literal" and not source.detail[0].imag) else None


def _divide(x: Any, y: Any) -> Any:
    """Smith's method, which squares nothing."""
    if (real := _known_real(y)) is not None:
        return from_parts(x.real / real, x.imag / real)
    is_flat = abs(y.real) >= abs(y.imag)
    longer, shorter = np.where(is_flat, y.real, y.imag), np.where(is_flat, y.imag, y.real)
    ratio = np.where(longer == 0, 0, shorter / longer)
    size = longer + shorter * ratio
    along, across = np.where(is_flat, x.real, x.imag), np.where(is_flat, x.imag, x.real)
    imag = (across - along * ratio) / size
    return from_parts((along + across * ratio) / size, np.where(is_flat, imag, -imag))


def _sqrt(z: Any) -> Any:
    limits, size = np.finfo(z.dtype), np.maximum(abs(z.real), abs(z.imag))
    one = np.ones_like(size)
    scale = np.where(size > float(limits.max) / 4, 0.5, np.where(size < float(limits.tiny) * 4, 2.0**30, one))
    x, y = z.real * scale * scale, z.imag * scale * scale
    longer = np.sqrt((abs(x) + np.hypot(x, y)) * 0.5)
    shorter = np.where(longer == 0, 0, abs(y) / (2 * longer))
    real, imag = np.where(x >= 0, longer, shorter), np.where(x >= 0, shorter, longer)
    return from_parts(real / scale, np.copysign(imag / scale, z.imag))


def _exp(z: Any) -> Any:
    """Its size is applied in two halves, as the whole could overflow where a part does not."""
    root = np.exp(z.real * 0.5)
    return from_parts(root * np.cos(z.imag) * root, np.where(z.imag == 0, z.imag, root * np.sin(z.imag) * root))


def _log(z: Any) -> Any:
    longer, shorter = np.maximum(abs(z.real), abs(z.imag)), np.minimum(abs(z.real), abs(z.imag))
    ratio = np.where(longer == 0, 0, shorter / longer)
    return from_parts(np.log(longer) + 0.5 * np.log1p(ratio * ratio), np.arctan2(z.imag, z.real))


def power(x: Any, y: Any) -> Any:
    return np.where(y == 0, 1, np.where((x == 0) & (y.real > 0), 0, np.exp(y * np.log(x))))


def _sinh(z: Any) -> Any:
    return from_parts(np.sinh(z.real) * np.cos(z.imag), np.cosh(z.real) * np.sin(z.imag))


def _cosh(z: Any) -> Any:
    return from_parts(np.cosh(z.real) * np.cos(z.imag), np.sinh(z.real) * np.sin(z.imag))


def _tanh(z: Any) -> Any:
    """Kahan's formula, with both sides of its quotient divided by the square of cosh."""
    along, cos, sin = np.tanh(z.real), np.cos(z.imag), np.sin(z.imag)
    decay = 1 / np.cosh(z.real) / np.cosh(z.real)
    size = along * along + cos * cos * decay
    return from_parts(along / size, sin * cos * decay / size)


def _turned(z: Any) -> Any:
    """i z."""
    return from_parts(-z.imag, z.real)


RULES: dict[str, Callable[..., Any]] = {
    "divide": _divide,
    "reciprocal": lambda z: 1 / z,
    "absolute": lambda z: np.hypot(z.real, z.imag),
    "equal": lambda x, y: (x.real == y.real) & (x.imag == y.imag),
    "sign": lambda z: np.where(z == 0, 0, z / abs(z)),
    "rint": lambda z: from_parts(np.rint(z.real), np.rint(z.imag)),
    "sqrt": _sqrt,
    "exp": _exp,
    "log": _log,
    "log2": lambda z: np.log(z) / math.log(2),
    "log10": lambda z: np.log(z) / math.log(10),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": lambda z: -_turned(np.sinh(_turned(z))),
    "cos": lambda z: np.cosh(_turned(z)),
    "tan": lambda z: -_turned(np.tanh(_turned(z))),
}
