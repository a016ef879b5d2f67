"""Fix-ups that an op needs before and after it. Each changes `count` registers in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..lang import Registers, Vector, device, unrolled
from ..lang.emit import Builder, Value, Word, word
from ..lang.types import I32

Transform = Callable[[Registers, int], None]


@device
def unchanged(values: Registers, count: int) -> None:
    pass


@word
def _nearest_tf32(x: Vector) -> Word:
    def emit(builder: Builder, value: Value) -> Value:
        # The instruction drops 13 bits, so half of the last one that it keeps is added. NaN must survive both.
        raised = builder.add(builder.bitcast(value, I32), I32(1 << 12))
        return builder.bitcast(builder.select(builder.fcmp_unordered("uno", value, value), I32(-1), raised), x.llvm)

    return x, emit


@device
def round_to_tf32(values: Registers, count: int) -> None:
    for slot in unrolled(count):
        values[slot] = _nearest_tf32(values[slot])


class Transforms(NamedTuple):
    a: Transform = unchanged
    b: Transform = unchanged
    before_c: Transform = unchanged
    after_c: Transform = unchanged


TRANSFORMS = {"none": Transforms(), "tf32": Transforms(round_to_tf32, round_to_tf32)}
