"""A case's random operands, and the check of a result."""

from __future__ import annotations

from typing import Any

import numpy as np

from .suites import Case

HostArray = np.ndarray[Any, Any]
_DISTINCT = 61  # members repeat with this prime period, so that checking all of them is cheap


class WrongResultError(RuntimeError):
    pass


def apply(op: str, x: HostArray) -> HostArray:
    return x if op == "N" else x.mT if op == "T" else x.mT.conj()


class Workload:
    def __init__(self, case: Case, working_set: int) -> None:
        self.case, self.batch = case, -(-working_set // case.footprint)
        random, m, n, k = np.random.default_rng(0), case.m, case.n, case.k

        def draw(rows: int, cols: int, op: str) -> HostArray:
            shape = (min(_DISTINCT, self.batch), *((rows, cols) if op == "N" else (cols, rows)))
            real, imag = random.uniform(-1, 1, (2, *shape))
            return np.asarray(real + 1j * imag if case.is_complex else real, case.dtype)

        a, b, c = draw(m, k, case.ops[0]), draw(k, n, case.ops[1]), draw(m, n, "N")
        wide = np.complex128 if case.is_complex else np.float64
        left, right = apply(case.ops[0], a).astype(wide), apply(case.ops[1], b).astype(wide)
        self._expected = c - left @ right if case.updates else left @ right
        # Covers any order of summation, on both sides when the reference is no wider than the case.
        self._bound = 2 * (k + 2) * np.finfo(case.dtype).eps * (abs(left) @ abs(right) + abs(c) * case.updates)
        initial = c if case.updates else np.full_like(c, np.nan)
        self.a, self.b, self.c = (np.resize(x, (self.batch, *x.shape[1:])) for x in (a, b, initial))

    def check(self, who: str, result: HostArray) -> None:
        period = len(self._expected)
        whole = self.batch // period * period
        for part in result[:whole].reshape(-1, *self._expected.shape), result[None, whole:]:
            count = part.shape[1]
            if not (abs(part - self._expected[:count]) <= self._bound[:count]).all():
                raise WrongResultError(f"{who} computed a wrong result for {self.case}")
