"""The codes of a fused function's routines, joined into one for each member."""

from __future__ import annotations

from typing import Any

import numpy as np

from batchgemm_kernels.abi.schur_methods import SINGULAR

from ..call.errors import STRAY_PIVOTS
from ..core.dtypes import INDEX
from ..core.signature import ILL_CONDITIONED, OPERATION_STEP, WARNS, Checks, Operation
from ..tracing.arrays import Traced, lift, marked
from ..tracing.reductions import reduced
from ..tracing.trace import Trace, UntraceableError


def invalidated(value: Any, has_failed: Any) -> Any:
    """NaN, or zero if it holds no real numbers. `has_failed` has the first of a member's axes."""
    nan = complex(np.nan, np.nan) if value.dtype.kind == "c" else 0 if value.dtype.kind in "biu" else np.nan
    filler = lift(value.record, np.array(nan, value.dtype))
    has_failed = has_failed[(..., *[None] * (len(value.core) - len(has_failed.core)))]
    result: Any = np.where(has_failed, filler, value)
    return marked("invalidated", result, value, has_failed)


class Failures:
    def __init__(self, trace: Trace, return_info: bool) -> None:
        self._trace = trace
        self.return_info = return_info
        self._operations: list[Operation] = []
        self._errors: Any = None  # for each member, the code of the first routine that would raise
        self._warnings: Any = None

    def add(self, operation: Operation, info: Any, rcond: Any) -> None:
        """Note a routine that would raise or warn. It may have several matrices in each member."""
        checks, axes = operation.checks, list(range(len(info.core)))
        if (first := OPERATION_STEP * len(self._operations)) + OPERATION_STEP >= WARNS:
            raise UntraceableError(f"it calls over {len(self._operations)} routines. Fuse the body of its loop instead")
        self._operations.append(operation)
        # As an array, it is no part of the code, which the turns of a loop can then share.
        offset: Any = lift(self._trace, np.array([first], INDEX))[0]
        lowest, highest = (
            reduced(name, info, axes) if 0 not in info.core else info.sum(tuple(axes)).astype(INDEX)
            for name in ("min", "max")
        )
        positive = np.where(highest > 0, highest + offset, 0)
        raises = checks.fault is not None and not checks.keeps_singular
        is_refused = lowest < 0 if checks.finite else lowest == STRAY_PIVOTS
        failure = positive if raises else 0
        if checks.max_failure and not raises and 0 not in info.core:
            # A caller who gets codes gets no warning, and must still learn why a result is NaN.
            counts = info != SINGULAR if self.return_info else info <= checks.max_failure
            failures: Any = np.where(counts, info, 0)
            worst = reduced("max", failures, axes)
            failure = np.where(worst > 0, worst + offset, 0)
        self._errors = _first(self._errors, np.where(is_refused, lowest - offset, failure))
        if self.return_info:
            return
        if checks.fault is not None and not raises:
            self._warnings = _first(self._warnings, positive)
        if rcond is not None:
            is_poor = reduced("sum", rcond < np.finfo(rcond.dtype).eps, axes)
            self._warnings = _first(self._warnings, np.where(is_poor, offset + ILL_CONDITIONED, 0))

    def finish(self, results: list[Traced]) -> tuple[list[Traced], Traced | None, Checks | None]:
        """The results with those of failed members as NaN, the codes, and how they are reported."""
        checks = Checks(False, self.return_info, operations=tuple(self._operations), invalidates=True)
        if self._errors is None:
            return (results, lift(self._trace, 0, INDEX), checks) if self.return_info else (results, None, None)
        codes, has_failed = self._errors, self._errors != 0
        if self._warnings is not None:
            codes = _first(codes, np.where(self._warnings == 0, 0, self._warnings + WARNS))

        def checked(value: Traced) -> Traced:
            """One that several members share stays as it is."""
            if not (has_failed.sources <= value.sources or _has_batch_of(value, has_failed)):
                return value
            return value.like(invalidated(Traced(self._trace, value.node), Traced(self._trace, has_failed.node)).node)

        return [checked(value) for value in results], codes, checks


def _first(earlier: Any, later: Any) -> Any:
    return later if earlier is None else np.where(earlier == 0, later, earlier)


def _has_batch_of(value: Traced, other: Traced) -> bool:
    own, others = value.shape[: len(value.batch)][::-1], other.shape[: len(other.batch)][::-1]
    return len(others) <= len(own) and all(
        (extent == 1) | (extent == wanted) for extent, wanted in zip(others, own, strict=False)
    )
