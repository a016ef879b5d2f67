"""The derivatives of element-wise operations, and of the functions that the tracer has marked."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..fusion.failures import invalidated
from ..tracing.complex_functions import from_parts
from .algebra import conjugated
from .structure import shares_of_factors
from .sweep import NODE_RULES, Shares, node_rule

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _over(x: Any, size: Any) -> Any:
    """Where a size is zero, so is its subgradient."""
    return np.where(size == 0, 0, x / np.where(size == 0, 1, size))


def _of_power(result: Any, x: Any, y: Any) -> tuple[Any, Any]:
    is_constant = (y == 0) & (x == 0)
    return y * x ** np.where(is_constant, 1, y - 1), result * np.log(np.where(x == 0, 1, x))


def _share_of(is_chosen: Any, x: Any, y: Any) -> Any:
    return np.where(x == y, 0.5, is_chosen.astype(x.dtype))


def _of_arctan2(result: Any, y: Any, x: Any) -> tuple[Any, Any]:
    size = np.hypot(x, y)
    return x / size / size, -y / size / size


# From the result and the operands to the partial derivatives. Those of complex numbers are holomorphic.
_SLOPES: dict[str, Callable[..., Any]] = {
    "multiply": lambda result, x, y: (y, x),
    "sqrt": lambda result, x: (0.5 / result,),
    "cbrt": lambda result, x: (1 / (3 * result * result),),
    "exp": lambda result, x: (result,),
    "expm1": lambda result, x: (np.exp(x),),
    "log": lambda result, x: (1 / x,),
    "log2": lambda result, x: (1 / (x * math.log(2)),),
    "log10": lambda result, x: (1 / (x * math.log(10)),),
    "log1p": lambda result, x: (1 / (1 + x),),
    "logaddexp": lambda result, x, y: (np.exp(x - result), np.exp(y - result)),
    "expit": lambda result, x: (result * (1 - result),),
    "power": _of_power,
    "sin": lambda result, x: (np.cos(x),),
    "cos": lambda result, x: (-np.sin(x),),
    "sinh": lambda result, x: (np.cosh(x),),
    "cosh": lambda result, x: (np.sinh(x),),
    "tanh": lambda result, x: ((1 - result) * (1 + result),),
    "arcsinh": lambda result, x: (1 / np.hypot(x, 1),),
    "arccosh": lambda result, x: (1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    "arctanh": lambda result, x: (1 / ((1 - x) * (1 + x)),),
    "arctan2": _of_arctan2,
    "erf": lambda result, x: (_ERF_SLOPE * np.exp(-x * x),),
    "erfc": lambda result, x: (-_ERF_SLOPE * np.exp(-x * x),),
    "hypot": lambda result, x, y: (_over(x, result), _over(y, result)),
    "abs": lambda result, x: (np.sign(x),),
    "sign": lambda result, x: (None,),
    "copysign": lambda result, x, y: (np.sign(x) * np.sign(result), None),
    "maximum": lambda result, x, y: (_share_of(x > y, x, y), _share_of(y > x, x, y)),
    "minimum": lambda result, x, y: (_share_of(x < y, x, y), _share_of(y < x, x, y)),
    **dict.fromkeys(("fmod", "remainder"), lambda result, x, y: (np.ones_like(x), np.rint((result - x) / y))),
}
# From the cotangent, the result and the operands to their cotangents.
_COTANGENTS: dict[str, Callable[..., Any]] = {
    "add": lambda g, result, x, y: (g, g),
    "sub": lambda g, result, x, y: (g, -g),
    "neg": lambda g, result, x: (-g,),
    "conj": lambda g, result, x: (conjugated(g),),
    **dict.fromkeys(("convert", "real"), lambda g, result, x: (g,)),
    "imag": lambda g, result, x: (from_parts(np.zeros_like(g), g),),
    "complex": lambda g, result, x, y: (g.real, g.imag),
    "select": lambda g, result, condition, x, y: (None, np.where(condition, g, 0), np.where(condition, 0, g)),
    "absolute": lambda g, result, z: (g * _over(z, result),),
    # A failed member has no derivative, which a cotangent of zero would hide.
    "invalidated": lambda g, result, x, has_failed: (invalidated(g, has_failed), None),
    **dict.fromkeys(
        ("div", "divide"), lambda g, result, x, y: (g / conjugated(y), -(g / conjugated(y)) * conjugated(result))
    ),
}


def _shares(name: str, result: Any, cotangent: Any, *operands: Any) -> Shares:
    if name in _COTANGENTS:
        return zip(operands, _COTANGENTS[name](cotangent, result, *operands), strict=True)
    slopes = zip(operands, _SLOPES[name](result, *operands), strict=True)
    return [(operand, cotangent * conjugated(slope)) for operand, slope in slopes if slope is not None]


NODE_RULES.update({name: partial(_shares, name) for name in _SLOPES | _COTANGENTS})


@node_rule("mark")
def _marked(result: Any, cotangent: Any, steps: Any, *operands: Any) -> Shares:
    return _shares(result.record.nodes[result.node].detail, result, cotangent, *operands)


@node_rule("mul")
def _multiplied(result: Any, cotangent: Any, x: Any, y: Any) -> Shares:
    return shares_of_factors(cotangent, x, y, are_products=False)
