"""A contraction of the `einsum` suite: its subscripts, its sizes, and what it costs."""

from __future__ import annotations

import math
import re
import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .formulas import DISTINCT, Formula, Operand, gaussian
from .workload import HostArray

BATCH = "e"  # the index of the members, which comes first in every term that has it
# With `optimize=True`, NumPy allows no temporary larger than an operand, and may then loop over all indices at once.
UNBOUNDED = "greedy", sys.maxsize


@dataclass(frozen=True)
class Contraction(Formula):
    routine: str
    dtype: str
    subscripts: str
    sizes: tuple[tuple[str, int], ...]  # Each has some indices and their size. The first names the case.

    def __str__(self) -> str:
        return f"{self.routine} {self.dtype} n={self.sizes[0][1]}"

    @property
    def _terms(self) -> list[str]:
        """Those of the operands, and then the result's."""
        return re.split(",|->", self.subscripts)

    def _shape_of(self, term: str, members: int) -> tuple[int, ...]:
        sizes = {BATCH: members, **{index: size for indices, size in self.sizes for index in indices}}
        return tuple(sizes[index] for index in term)

    @property
    def has_batch(self) -> bool:
        return BATCH in self.subscripts

    @property
    def shape(self) -> tuple[int, int, int]:
        n = self.sizes[0][1]
        return n, n, n

    @cached_property
    def flops(self) -> float:
        """NumPy's count for its own order."""
        members = 10**4 if self.has_batch else 1  # Work on shared operands alone then hardly counts.
        blanks = (np.broadcast_to(0.0, self._shape_of(term, members)) for term in self._terms[:-1])
        _, report = np.einsum_path(self.subscripts, *blanks, optimize=UNBOUNDED)
        (count,) = re.findall(r"Optimized FLOP count: +(\S+)", report)
        return float(count) / members * (4 if self.dtype.startswith("complex") else 1)

    @property
    def traffic(self) -> int:
        terms = [term for term in self._terms if BATCH in term or not self.has_batch]
        return sum(math.prod(self._shape_of(term, 1)) for term in terms) * np.dtype(self.dtype).itemsize

    def operands(self) -> list[Operand]:
        random, terms = np.random.default_rng(0), self._terms[:-1]
        return [Operand(gaussian(random, self.dtype, *self._shape_of(term, DISTINCT)), BATCH in term) for term in terms]

    def oracle(self, *operands: HostArray) -> object:
        return np.einsum(self.subscripts, *operands, optimize=UNBOUNDED)
