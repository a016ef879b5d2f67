"""Division by the gaps between eigenvalues or singular values, some of which may repeat.

Where the cotangents do not settle the derivative, it is NaN. Forward mode has no cotangents, and takes every comparison
with one as false.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .algebra import adjoint, diagonal_of, is_diagonal

_LEAST_NOISE = 8  # epsilons; each row adds one
_MAX_TURN = 0.01  # of a vector's cotangent


def noise_of(x: Any) -> float:
    """The relative error of a member's computed values."""
    return (_LEAST_NOISE + x.shape[-1]) * float(np.finfo(x.dtype).eps)


def _size(x: Any) -> Any:
    """Within a factor of 1.5, and much cheaper for complex numbers."""
    return abs(x.real) + abs(x.imag) if x.dtype.kind == "c" else abs(x)


def _pairs(x: Any) -> tuple[Any, Any]:
    return x[..., :, None], x[..., None, :]


def reciprocal(x: Any, numerator: Any) -> Any:
    """1 / x. A zero is harmless only if what it divides is zero."""
    return np.where(x == 0, np.where(numerator == 0, np.zeros_like(x), np.nan), 1 / np.where(x == 0, 1, x))


def inverse_gaps(values: Any, of_values: Any, turns: Any, is_hermitian: bool = True) -> Any:
    """1 / (values[j] - values[i]) off the diagonal. turns[i, j] is the cotangent of turning vector j towards i."""
    (row, col), noise = _pairs(values), noise_of(values)
    gaps, sizes = col - row, _size(values)
    is_tie = _size(gaps) <= noise * np.maximum(*_pairs(sizes))
    is_harmless = (turns == 0) & (turns.mT == 0)
    if of_values is not None:
        first, second = _pairs(of_values)
        is_harmless &= _size(first - second) <= math.sqrt(noise) * _size(first)
    if is_hermitian:
        # Between values that are equal but for rounding, a turn that the loss does not see leaves only rounding too.
        is_unseen = _size(turns - adjoint(turns)) <= noise * np.add(*_pairs(_size(turns).max(-2)))
        is_tie |= is_unseen & (_size(gaps) <= noise * sizes.max(-1)[..., None, None])
        is_harmless |= is_unseen if of_values is None else is_unseen & (first == 0) & (second == 0) & (gaps != 0)
    at_ties = np.where(is_harmless | is_diagonal(turns), np.zeros_like(gaps), np.nan)
    return np.where(is_tie, at_ties, 1 / np.where(is_tie, 1, gaps))


def unless_turns_count(cotangent: Any, arbitrary: Any, turns: Any) -> Any:
    """NaN if the loss depends on the `arbitrary` ones among the turns. Forward mode leaves those turns out."""
    floor = math.sqrt(float(np.finfo(turns.dtype).eps))
    counts = _size(arbitrary) > np.maximum(_MAX_TURN * _size(turns).max((-2, -1), keepdims=True), floor)
    return np.where(counts.any((-2, -1), keepdims=True), np.nan, cotangent)


def unless_phases_count(cotangent: Any, turns: Any) -> Any:
    """A complex vector's phase is arbitrary, so a loss that depends on it has no derivative."""
    if turns.dtype.kind != "c":
        return cotangent
    return unless_turns_count(cotangent, diagonal_of(turns).imag[..., None], turns)
