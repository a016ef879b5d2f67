"""The subscripts of `einsum` and the axes of `tensordot`, by NumPy's rules, and the order of a contraction."""

from __future__ import annotations

import operator
import string
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import opt_einsum
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.dtypes import Shape

Path = Sequence[Sequence[int]]  # the positions that each step takes. Its result goes to the end of the operands.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Equation(NamedTuple):
    """One label for each axis, with the ellipses written out."""

    terms: tuple[str, ...]
    output: str
    extents: dict[str, int]


def split_operands(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the arrays, from either of the forms that `numpy.einsum` takes."""
    if len(arguments) < 2:
        raise ValueError("einsum: it needs subscripts and at least one operand")
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]

    def label(entry: Any) -> str:
        if entry is not ... and not 0 <= operator.index(entry) < len(_LETTERS):
            raise ValueError(f"einsum: a subscript is {entry}, which is not from 0 to {len(_LETTERS) - 1}")
        return "..." if entry is ... else _LETTERS[entry]

    count = len(arguments) // 2
    try:
        terms = ["".join(map(label, entries)) for entries in (*arguments[1::2], *arguments[2 * count :])]
    except TypeError:
        raise TypeError("einsum: it takes a string and the arrays, or after each array a list of integers") from None
    return "->".join([",".join(terms[:count]), *terms[count:]]), arguments[: 2 * count : 2]


def parsed(routine: str, subscripts: str, shapes: Sequence[Shape]) -> Equation:
    inputs, arrow, output = "".join(subscripts.split()).partition("->")
    terms = inputs.split(",")
    if len(terms) != len(shapes):
        raise ValueError(f"{routine}: {subscripts!r} is for {len(terms)} operands, but there are {len(shapes)}")
    for term in *terms, output:
        if not all(label.isalpha() or not label.isascii() for label in term.replace("...", "", 1)):
            raise ValueError(f"{routine}: {term!r} in {subscripts!r} must be letters, with at most one '...'")
    hidden = [len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes, strict=True)]
    for position, (term, count) in enumerate(zip(terms, hidden, strict=True)):
        if count < 0 or (count and "..." not in term):
            raise ValueError(f"{routine}: operand {position} has shape {shapes[position]}, which {term!r} does not fit")
    unused = (label for label in map(opt_einsum.get_symbol, range(52, 1000)) if label not in subscripts)
    broadcast = "".join(next(unused) for _ in range(max(hidden)))
    if not arrow:
        output = "..." + "".join(sorted(label for label in set(inputs) - set(".,") if inputs.count(label) == 1))
    if broadcast and "..." not in output:
        raise ValueError(f"{routine}: the operands have axes for '...', so the result of {subscripts!r} needs one too")
    terms = [
        term.replace("...", broadcast[len(broadcast) - count :]) for term, count in zip(terms, hidden, strict=True)
    ]
    extents = _extents(routine, terms, shapes, broadcast)
    output = output.replace("...", broadcast)
    for label in output:
        if label not in extents or output.count(label) > 1:
            raise ValueError(f"{routine}: the result of {subscripts!r} has {label!r} twice, or no operand has it")
    return Equation(tuple(terms), output, extents)


def _extents(routine: str, terms: Sequence[str], shapes: Sequence[Shape], broadcast: str) -> dict[str, int]:
    extents: dict[str, int] = {}
    for position, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        for label, extent in zip(term, shape, strict=True):
            known = extents.get(label, 1)
            if extent != shape[term.index(label)] or (extent != known and 1 not in (extent, known)):
                name, other = (
                    "..." if label in broadcast else label,
                    shape[term.index(label)] if known in (1, extent) else known,
                )
                raise ValueError(
                    f"{routine}: operand {position} has shape {shape}, where {name!r} is {extent} and not {other}"
                )
            extents[label] = known if extent == 1 else extent
    return extents


def tensordot_subscripts(a: Shape, b: Shape, axes: Any) -> str:
    of_a: Shape
    of_b: Shape
    if np.iterable(axes):
        if len(tuple(axes)) != 2:
            raise ValueError(f"tensordot: axes must be a count or a pair, not {axes!r}")
        of_a, of_b = (
            normalize_axis_tuple(own, len(shape), "tensordot: axes") for own, shape in zip(axes, (a, b), strict=True)
        )
    elif 0 <= operator.index(axes) <= min(len(a), len(b)):
        of_a, of_b = tuple(range(len(a) - axes, len(a))), tuple(range(axes))
    else:
        raise ValueError(f"tensordot: axes is {axes}, but a has {len(a)} axes and b has {len(b)}")
    if [a[axis] for axis in of_a] != [b[axis] for axis in of_b]:
        raise ValueError(f"tensordot: a has shape {a} and b has shape {b}, so their axes {of_a} and {of_b} differ")
    first = [opt_einsum.get_symbol(axis) for axis in range(len(a))]
    second = [
        first[of_a[of_b.index(axis)]] if axis in of_b else opt_einsum.get_symbol(len(a) + axis)
        for axis in range(len(b))
    ]
    output = [label for label in first + second if (first + second).count(label) == 1]
    return f"{''.join(first)},{''.join(second)}->{''.join(output)}"


def read_optimize(optimize: Any) -> Hashable:
    """NumPy's argument, as a key and in opt_einsum's terms. No order at all would gain nothing."""
    if optimize is None or isinstance(optimize, bool):
        return "auto"
    if isinstance(optimize, str):
        return optimize
    if len(optimize) == 2 and isinstance(optimize[0], str) and optimize[0] != "einsum_path":
        return optimize[0]
    return tuple(tuple(step) for step in optimize if not isinstance(step, str))


def path_of(routine: str, equation: Equation, optimize: Any) -> Path:
    if len(equation.terms) <= 2:
        return [range(len(equation.terms))]
    shapes = [tuple(max(equation.extents[label], 1) for label in term) for term in equation.terms]
    text = f"{','.join(equation.terms)}->{equation.output}"
    try:
        path, _ = opt_einsum.contract_path(text, *shapes, shapes=True, optimize=optimize)
    except (KeyError, IndexError, AssertionError) as error:
        raise ValueError(f"{routine}: optimize={optimize!r} gives no order for these operands: {error}") from None
    return path
