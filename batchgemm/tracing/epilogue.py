"""What happens to a product on its way to memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

from batchgemm_kernels.abi.gemm_features import Expression

from ..core.dtypes import Array
from .expressions import traced


def _relu(x: float) -> float:
    return 0 if x < 0 else x


def _gelu(x: float) -> float:
    """erfc keeps the small values on the left accurate. Far out, -inf would meet its zero."""
    return 0.5 * max(x, -40) * math.erfc(x * -math.sqrt(0.5))


_ACTIVATIONS = {"relu": _relu, "gelu": _gelu}


@cache
def _named(name: str) -> Expression:
    return traced(_ACTIVATIONS[name])


def _program_of(activation: str | Callable[[float], float]) -> Expression:
    return _named(activation) if isinstance(activation, str) else traced(activation)


vars(_program_of)["_dynamo_marked_constant"] = True  # as `torch.compiler.assume_constant_result` does


class Epilogue:
    """``activation(alpha * op(a) @ op(b) + beta * c + bias)``, inside the product's own kernel.

    Parameters
    ----------
    bias : array or number, optional
        Broadcasts against the result, and takes part in its type, as in NumPy.
    activation : {"relu", "gelu"} or callable, optional
        A function of one number is compiled with the values that its globals have now. See docs/fusion.md.
    interleave : bool
        Makes a new result whose members are interleaved: its batch axes are the fastest in memory.

    Examples
    --------
    >>> import batchgemm
    >>> batchgemm.gemm([[1.0, 2.0]], [[3.0, -4.0], [1.0, 1.0]], epilogue=Epilogue([1.0, 0.0], "relu"))
    array([[6., 0.]])
    """

    def __init__(
        self, bias: Array = None, activation: str | Callable[[float], float] | None = None, *, interleave: bool = False
    ) -> None:
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            raise ValueError(f'Epilogue: activation must be "relu", "gelu" or a function, not {activation!r}')
        if not (activation is None or isinstance(activation, str) or callable(activation)):
            raise TypeError(f"Epilogue: activation must be a name or a function, not {type(activation).__name__}")
        self._program = () if activation is None else _program_of(activation)
        if not isinstance(interleave, bool):
            raise TypeError(f"Epilogue: interleave must be a bool, not {interleave!r}")
        self._bias = bias
        self._activation = repr(activation)  # a function is traced by now, and might not pickle
        self._interleave = interleave

    def __repr__(self) -> str:
        return f"Epilogue(bias={self._bias!r}, activation={self._activation}, interleave={self._interleave})"
