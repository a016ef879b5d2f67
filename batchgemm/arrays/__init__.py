"""From the caller's arrays to operands."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .numpy_arrays import NUMPY
from .operand import ArrayKind, Operand

_NAMES = ("a", "b", "c", "out")
_kinds: dict[type, ArrayKind] = {np.ndarray: NUMPY}


def read_operands(routine: str, a: Any, b: Any, c: Any, out: Any) -> list[Operand | None]:
    """The four as operands on one device. c and out may be None."""
    try:
        operands = [
            _kinds[type(a)].read(a),
            _kinds[type(b)].read(b),
            None if c is None else _kinds[type(c)].read(c),
            None if out is None else _kinds[type(out)].read(out),
        ]
    except KeyError:
        operands = _read_any(routine, (a, b, c, out))
    first = operands[0]
    assert first is not None
    for name, other in zip(_NAMES, operands, strict=True):
        if other is not None and (other.context is not first.context or other.kind.name != first.kind.name):
            raise _misplaced(routine, first, name, other)
    return operands


def _kind_of(routine: str, name: str, value: Any) -> ArrayKind | None:
    """None for nested lists and numbers, which live nowhere."""
    if "dpnp" in sys.modules:
        from .dpnp_arrays import KINDS

        _kinds.update(KINDS)
    if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{routine}: {name} is a masked array, whose mask would be ignored. Pass {name}.filled(0).")
    for ancestor in type(value).__mro__:
        if ancestor in _kinds:
            return _kinds[ancestor]
    if name != "out" and isinstance(value, list | tuple | int | float | complex | np.generic):
        return None
    accepted = "a dpnp or NumPy array" if name == "out" else "a dpnp array, a NumPy array or a nested list"
    raise TypeError(f"{routine}: {name} must be {accepted}, not {type(value).__name__}")


def _read_any(routine: str, values: tuple[Any, ...]) -> list[Operand | None]:
    given = {name: value for name, value in zip(_NAMES, values, strict=True) if value is not None or name in ("a", "b")}
    kinds = {name: _kind_of(routine, name, value) for name, value in given.items()}
    operands = {name: kind.read(given[name]) for name, kind in kinds.items() if kind is not None}
    peer = next(iter(operands.values()), None)
    for name in given.keys() - operands.keys():
        try:
            host = np.asarray(given[name])
        except (ValueError, TypeError) as error:
            raise type(error)(f"{routine}: {name} is not a rectangular nested list of numbers: {error}") from None
        if host.dtype.kind not in "biufc":
            raise TypeError(f"{routine}: {name} must hold numbers, not {host.dtype}")
        operands[name] = peer.kind.read(peer.kind.upload(host, peer)) if peer else NUMPY.read(host)
    return [operands.get(name) for name in _NAMES]


def _misplaced(routine: str, a: Operand, name: str, other: Operand) -> ValueError:
    def place(operand: Operand) -> str:
        return f"{operand.kind.name} {'in host memory' if operand.queue is None else f'on {operand.context.device}'}"

    alike = place(a) == place(other)
    return ValueError(
        f"{routine}: a is {place(a)} but {name} is {'in another context there' if alike else place(other)}. "
        "Move the operands to one device, for example with dpnp.asarray(x, sycl_queue=...)."
    )
