"""One call of a `linalg` routine: its operands, and the residuals that check the results of any library."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .formulas import DISTINCT, Operand, SquareComputation, gaussian
from .linalg_problems import LinalgProblem
from .places import Array, Place
from .results import OURS
from .workload import HostArray, WrongResultError

BANDS = 2  # on each side of the diagonal
ROOT = 3  # `fractional_matrix_power` takes this one
_MAX_RATIO = 50  # as in LAPACK's tests of its eigenvalue routines
_MAX_PEERS_RATIO = 2000  # A peer must only compute the same thing, and a GPU library's Jacobi method errs more.
_CHECKED_ELEMENTS = 1 << 18  # The check runs on the host, so large members are repeated sooner.
_TAYLOR_TERMS, _SQUARINGS = 18, 2  # They reach double precision for a 2-norm of up to 4.
Errors = Iterator[tuple[HostArray, HostArray]]  # each with the matrix beside whose norm it must be small


@dataclass(frozen=True)
class RoutineProblem(SquareComputation):
    routine: str
    dtype: str
    n: int

    @property
    def distinct(self) -> int:
        return min(max(_CHECKED_ELEMENTS // self.n**2, 2), DISTINCT)

    @property
    def traffic(self) -> int:
        return 2 * self.n**2 * np.dtype(self.dtype).itemsize

    @abstractmethod
    def draw(self) -> list[Operand]: ...

    @abstractmethod
    def ratio(self, operands: list[HostArray], results: list[HostArray]) -> float:
        """The residual over n epsilons, as in LAPACK's tests."""

    @cached_property
    def _operands(self) -> list[Operand]:
        return self.draw()

    def operands(self) -> list[Operand]:
        return self._operands

    def check(self, who: str, results: Sequence[Array], place: Place, batch: int) -> None:
        """A batch repeats its members, and has the last of each checked."""
        last = np.arange(batch)[-self.distinct :] % self.distinct
        operands = [values[last] if is_stack else values for values, is_stack in self.operands()]
        found = [place.host(result[batch - len(last) :]) for result in results]
        limit = _MAX_RATIO if who == OURS else _MAX_PEERS_RATIO
        if any(len(each) != len(last) for each in found) or not self.ratio(operands, found) < limit:
            raise WrongResultError(f"{who} computed a wrong result for {self}")

    def _ratio_of(self, errors: Callable[..., Errors], arrays: list[HostArray]) -> float:
        wide = [array.astype(np.promote_types(array.dtype, "float64")) for array in arrays]
        sizes = [np.linalg.norm(error) / np.linalg.norm(scale) for error, scale in errors(*wide)]
        return float(np.max(sizes) / (self.n * np.finfo(self.dtype).eps))


class Factorisation(RoutineProblem):
    """A routine of the `linalg` suite."""

    @property
    def _problem(self) -> LinalgProblem:
        return LinalgProblem(self.routine, self.n, self.dtype)

    @property
    def flops(self) -> float:
        return self._problem.flops

    @property
    def traffic(self) -> int:
        return int(self._problem.traffic)

    def draw(self) -> list[Operand]:
        return [*map(Operand, self._problem.operands(self.distinct))]

    def ratio(self, operands: list[HostArray], results: list[HostArray]) -> float:
        if self.routine == "lu_factor":  # The last row stays, which shows that PyTorch counts pivots from 1.
            factors, pivots = results
            results = [factors, pivots - (pivots[:, -1:] == self.n)]
        return self._problem.residual(operands, results)


@dataclass(frozen=True)
class SharedMatrix(RoutineProblem):
    """`solve` or `lstsq`, with one matrix of n columns for all members. A member is one right-hand side."""

    rows: int

    def __str__(self) -> str:
        return f"{self.routine} {self.dtype} shared {self.rows}x{self.n}"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows, self.n, 1

    @property
    def flops(self) -> float:
        return 2 * self.rows * self.n

    @property
    def traffic(self) -> int:
        return (self.rows + self.n) * np.dtype(self.dtype).itemsize

    def draw(self) -> list[Operand]:
        random = np.random.default_rng(0)
        matrix = gaussian(random, self.dtype, self.rows, self.n)
        return [Operand(matrix, is_stack=False), Operand(gaussian(random, self.dtype, self.distinct, self.rows, 1))]

    def ratio(self, operands: list[HostArray], results: list[HostArray]) -> float:
        def errors(a: HostArray, b: HostArray, x: HostArray) -> Errors:
            yield _adjoint(a) @ (a @ x - b), abs(a).mT @ (abs(a) @ abs(x) + abs(b))

        return self._ratio_of(errors, operands + results)


def _adjoint(a: HostArray) -> HostArray:
    return a.mT.conj()


def _exponential(a: HostArray) -> HostArray:
    total = identity = np.eye(a.shape[-1])
    for order in range(_TAYLOR_TERMS, 0, -1):
        total = identity + a @ total / (order << _SQUARINGS)
    return np.linalg.matrix_power(total, 1 << _SQUARINGS)


def _unbanded(bands: HostArray) -> HostArray:
    """From LAPACK's storage, whose first row is the highest diagonal."""
    n = bands.shape[-1]
    return np.sum([bands[:, row, None] * np.eye(n, k=BANDS - row) for row in range(bands.shape[1])], axis=0)


def _tridiagonal(d: HostArray, e: HostArray) -> HostArray:
    n = d.shape[-1]
    upper = np.pad(e, ((0, 0), (0, 1)))[..., None] * np.eye(n, k=1)
    return d[..., None] * np.eye(n) + upper + upper.mT


def _of_unitary(q: HostArray) -> Errors:
    yield _adjoint(q) @ q - np.eye(q.shape[-1]), q


def _of_eig(a: HostArray, w: HostArray, v: HostArray) -> Errors:
    yield a @ v - v * w[:, None], a
    yield np.linalg.norm(v, axis=-2) - 1, v
    yield w.sum(-1) - np.linalg.trace(a), a


def _of_eigvals(a: HostArray, w: HostArray) -> Errors:
    """Each shift makes the matrix singular, and the trace shows that none comes too often."""
    yield np.linalg.svdvals(a[:, None] - w[..., None, None] * np.eye(a.shape[-1]))[..., -1], a
    yield w.sum(-1) - np.linalg.trace(a), a


def _of_hessenberg(a: HostArray, h: HostArray, q: HostArray) -> Errors:
    yield q @ np.triu(h, -1) @ _adjoint(q) - a, a
    yield from _of_unitary(q)


def _of_schur(a: HostArray, t: HostArray, z: HostArray) -> Errors:
    below = np.linalg.diagonal(t, offset=-1)
    yield np.minimum(abs(below[:, 1:]), abs(below[:, :-1])), a  # No block is larger than 2 x 2.
    yield from _of_hessenberg(a, t, z)


def _of_polar(a: HostArray, u: HostArray, p: HostArray) -> Errors:
    yield u @ p - a, a
    yield np.linalg.eigvalsh(p)[:, ::-1] - np.linalg.svdvals(a), a
    yield from _of_unitary(u)


def _of_tridiagonal(d: HostArray, e: HostArray, w: HostArray, v: HostArray) -> Errors:
    yield v * w[:, None] @ v.mT - _tridiagonal(d, e), w
    yield from _of_unitary(v)


def _of_definite_bands(bands: HostArray, b: HostArray, x: HostArray) -> Errors:
    upper = _unbanded(bands)
    yield (upper + _adjoint(np.triu(upper, 1))) @ x - b, b


def _is(found: Callable[..., HostArray], wanted: Callable[..., HostArray]) -> Callable[..., Errors]:
    """Both take the operands and then the results."""
    return lambda *arrays: iter([(found(*arrays) - (expected := wanted(*arrays)), expected)])


class _Draws:
    """Well-conditioned operands, so that a residual needs no condition number."""

    def __init__(self, count: int, n: int, dtype: str) -> None:
        self._random, self._count, self._n, self._dtype = np.random.default_rng(0), count, n, dtype

    def _uniform(self, *shape: int) -> HostArray:
        return self._random.uniform(-1, 1, (self._count, *shape))

    def general(self) -> HostArray:
        """Its eigenvalues lie within about 1 of the origin."""
        return gaussian(self._random, self._dtype, self._count, self._n, self._n) / self._n**0.5

    def stable(self) -> HostArray:
        return self.general() / 4

    def shifted(self) -> HostArray:
        return self.stable() + np.eye(self._n)

    def hermitian(self) -> HostArray:
        return (a := self.shifted()) + _adjoint(a)

    def column(self) -> HostArray:
        return self._uniform(self._n, 1)

    def diagonal(self) -> HostArray:
        return self._uniform(self._n)

    def off_diagonal(self) -> HostArray:
        return self._uniform(self._n - 1)

    def bands(self) -> HostArray:
        """The diagonal outweighs the rest of its row."""
        bands = self._uniform(2 * BANDS + 1, self._n)
        bands[:, BANDS] += 2 * BANDS + 2
        return bands

    def upper_bands(self) -> HostArray:
        return self.bands()[:, : BANDS + 1]


@dataclass(frozen=True)
class _Kind:
    operands: str  # methods of `_Draws`
    errors: Callable[..., Errors]  # of the operands and the results
    flops: float  # over n to the `order`: the usual count, whatever the algorithm really does
    order: int = 3


def _first(a: HostArray, *others: HostArray) -> HostArray:
    return a


def _last_operand(*arrays: HostArray) -> Any:
    return arrays[-2]


KINDS = {
    "expm": _Kind("general", _is(lambda a, x: x, lambda a, x: _exponential(a)), 15),
    "eig": _Kind("general", _of_eig, 26),
    "eigvals": _Kind("general", _of_eigvals, 10),
    "schur": _Kind("general", _of_schur, 25),
    "hessenberg": _Kind("general", _of_hessenberg, 14 / 3),
    "sqrtm": _Kind("shifted", _is(lambda a, x: x @ x, _first), 28),
    "logm": _Kind("shifted", _is(lambda a, x: _exponential(x), _first), 32),
    "fractional_matrix_power": _Kind("shifted", _is(lambda a, x: np.linalg.matrix_power(x, ROOT), _first), 32),
    "polar": _Kind("general", _of_polar, 25),
    "pinvh": _Kind("hermitian", _is(lambda a, x: a @ x @ a, _first), 11),
    "solve_banded": _Kind("bands column", _is(lambda a, b, x: _unbanded(a) @ x, _last_operand), 30, order=1),
    "solveh_banded": _Kind("upper_bands column", _of_definite_bands, 18, order=1),
    "eigh_tridiagonal": _Kind("diagonal off_diagonal", _of_tridiagonal, 6),
    "eigvalsh_tridiagonal": _Kind(
        "diagonal off_diagonal",
        _is(lambda d, e, w: w, lambda d, e, w: np.linalg.eigvalsh(_tridiagonal(d, e))),
        30,
        order=2,
    ),
    "solve_sylvester": _Kind("shifted shifted general", _is(lambda a, b, q, x: a @ x + x @ b, _last_operand), 60),
    "solve_continuous_lyapunov": _Kind(
        "shifted hermitian", _is(lambda a, q, x: a @ x + x @ _adjoint(a), _last_operand), 35
    ),
    "solve_discrete_lyapunov": _Kind(
        "stable hermitian", _is(lambda a, q, x: x - a @ x @ _adjoint(a), _last_operand), 35
    ),
}


class GeneralProblem(RoutineProblem):
    """A routine of `KINDS`."""

    @property
    def flops(self) -> float:
        kind = KINDS[self.routine]
        return float(kind.flops * self.n**kind.order)

    def draw(self) -> list[Operand]:
        draws = _Draws(self.distinct, self.n, self.dtype)
        return [Operand(getattr(draws, name)().astype(self.dtype)) for name in KINDS[self.routine].operands.split()]

    def ratio(self, operands: list[HostArray], results: list[HostArray]) -> float:
        return self._ratio_of(KINDS[self.routine].errors, operands + results)
