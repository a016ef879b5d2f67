"""A computation on several arrays: its operands on a device, and the check of its results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .gemm_problems import real_dtype
from .places import Array, Place
from .workload import HostArray, WrongResultError

DISTINCT = 61  # Members repeat with this prime period, so that the oracle is cheap.
_MAX_ERROR = 500  # times eps and a result's largest element. The operands are well conditioned.


class Operand(NamedTuple):
    values: HostArray
    is_stack: bool = True  # It then holds the distinct members. Otherwise all members share it.


def as_tuple(result: object) -> tuple[Array, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)  # SciPy lists the results of a batch.


def gaussian(random: np.random.Generator, dtype: str, *shape: int) -> HostArray:
    real, imag = random.standard_normal((2, *shape))
    return np.asarray(real if dtype == real_dtype(dtype) else real + 1j * imag, dtype)


class Computation(ABC):
    """Its `str` is its name. Its flops and traffic are for one member."""

    routine: str
    dtype: str

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """It places the case on a plot."""

    @property
    @abstractmethod
    def flops(self) -> float: ...

    @abstractmethod
    def operands(self) -> list[Operand]:
        """The same values each time."""

    @property
    @abstractmethod
    def traffic(self) -> int:
        """The fewest bytes that a member moves to and from memory."""

    def arrays(self, place: Place, batch: int) -> list[Array]:
        operands = self.operands()
        return [place.repeated(values, batch) if is_stack else place.array(values) for values, is_stack in operands]

    @abstractmethod
    def check(self, who: str, results: Sequence[Array], place: Place, batch: int) -> None:
        """Raise `WrongResultError` unless these are the results for `arrays`."""


class SquareComputation(Computation):
    """One whose members are n x n."""

    n: int

    def __str__(self) -> str:
        return f"{self.routine} {self.dtype} n={self.n}"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.n, self.n, self.n


class Formula(Computation):
    """Its results are unique, and are compared with NumPy's."""

    @abstractmethod
    def oracle(self, *operands: HostArray) -> object:
        """The result, or a tuple of results, by NumPy alone."""

    @property
    def has_batch(self) -> bool:
        return True

    @cached_property
    def expected(self) -> tuple[HostArray, ...]:
        """The results for the distinct members, in double precision."""
        wide = (values.astype(np.promote_types(values.dtype, "float64")) for values, _ in self.operands())
        return as_tuple(self.oracle(*wide))

    def check(self, who: str, results: Sequence[Array], place: Place, batch: int) -> None:
        """A batch that repeats its members has the last of each checked."""
        last = np.arange(batch)[-DISTINCT:] % DISTINCT
        for result, expected in zip(results, self.expected, strict=True):
            bound = _MAX_ERROR * np.finfo(self.dtype).eps * abs(expected).max()
            found, wanted = (result[batch - len(last) :], expected[last]) if self.has_batch else (result, expected)
            found = place.host(found)
            if (found.shape, found.dtype) != (wanted.shape, self.dtype) or not (abs(found - wanted) <= bound).all():
                raise WrongResultError(f"{who} computed a wrong result for {self}")
