"""The models of the `gradients` suite, each written once for our routines and for a framework's, with its operands."""

from __future__ import annotations

import importlib
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType
from typing import ClassVar, NamedTuple

import numpy as np

import batchgemm as bg

from .formulas import DISTINCT, Operand, SquareComputation, gaussian
from .places import Array, Place
from .workload import HostArray, WrongResultError

Function = Callable[..., Array]
_LOG_2_PI = math.log(2 * math.pi)
_MAX_ERROR = 5000  # times eps and a result's largest element. A gradient's condition is about its value's squared.


class Routines(NamedTuple):
    xp: ModuleType  # for elementwise functions
    cholesky: Function  # It gives the lower factor.
    solve_lower: Function
    eigh: Function
    svd: Function


def our_routines(xp: ModuleType) -> Routines:
    """A fused function takes NumPy as its `xp`, whatever its arguments are."""
    la = bg.linalg
    return Routines(xp, partial(la.cholesky, lower=True), partial(la.solve_triangular, lower=True), la.eigh, la.svd)


def torch_routines() -> Routines:
    torch = importlib.import_module("torch")
    la = torch.linalg
    return Routines(torch, la.cholesky, partial(la.solve_triangular, upper=False), la.eigh, la.svd)


def jax_routines() -> Routines:
    xp, scipy = importlib.import_module("jax.numpy"), importlib.import_module("jax.scipy.linalg")
    return Routines(xp, xp.linalg.cholesky, partial(scipy.solve_triangular, lower=True), xp.linalg.eigh, xp.linalg.svd)


def _surprise(xp: ModuleType, factor: Array, whitened: Array) -> Array:
    """The negative log density of a normal vector, from its covariance's factor. It is (..., 1, 1)."""
    terms = 0.5 * whitened**2 + xp.log(factor.diagonal(0, -2, -1))[..., None]
    return terms.sum(axis=-2, keepdims=True) + 0.5 * whitened.shape[-2] * _LOG_2_PI


def _orthogonal(random: np.random.Generator, *shape: int) -> HostArray:
    return np.linalg.qr(random.standard_normal((*shape, shape[-1]))).Q


def _spectra(random: np.random.Generator, n: int) -> HostArray:
    """Rows of values between 1 and 2. They keep apart, since a vector's derivative divides by their gaps."""
    return 1 + (np.arange(n) + random.uniform(0, 0.5, (DISTINCT, 1, n))) / n


def _covariances(random: np.random.Generator, *shape: int) -> HostArray:
    a = random.standard_normal((*shape, shape[-1]))
    return np.asarray(a @ a.mT / shape[-1] + np.eye(shape[-1]))


@dataclass(frozen=True)
class Model(SquareComputation):
    """Its first operands are its parameters. Its results are its value and the gradient for each parameter.

    The flops are three times those of the forward pass.
    """

    dtype: str
    n: int
    parameters: ClassVar[int] = 1
    has_symmetric_parameters: ClassVar[bool] = False

    @property
    def traffic(self) -> int:
        sizes = [values[0].nbytes if is_stack else 0 for values, is_stack in self.operands()]
        return sum(sizes) + sum(sizes[: self.parameters])

    @property
    def matrix_bytes(self) -> int:
        """Of the matrices that a member's routines get."""
        return self.n**2 * np.dtype(self.dtype).itemsize

    @abstractmethod
    def function(self, routines: Routines) -> Function: ...

    @abstractmethod
    def _drawn(self, random: np.random.Generator) -> list[Operand]: ...

    def operands(self) -> list[Operand]:
        """Both precisions get the same numbers, so that float64 is the reference of float32."""
        drawn = self._drawn(np.random.default_rng(0))
        return [Operand(values.astype("float32").astype(self.dtype), is_stack) for values, is_stack in drawn]

    @abstractmethod
    def expected(self, place: Place, batch: int) -> list[HostArray]:
        """The framework's own results in float64. Of a stack, they are the last members."""

    def check(self, who: str, results: Sequence[Array], place: Place, batch: int) -> None:
        """A symmetric parameter determines only the symmetric part of its gradient."""
        for index, (result, wanted) in enumerate(zip(results, self.expected(place, batch), strict=True)):
            found = place.host(result[-DISTINCT:] if result.ndim else result)
            what = f"gradient for parameter {index - 1}" if index else "value"
            if (found.shape, found.dtype) != (wanted.shape, self.dtype):
                raise WrongResultError(f"{who} computed a {what} of the wrong shape or type for {self}")
            if index and self.has_symmetric_parameters:
                found, wanted = found + found.mT, wanted + wanted.mT
            error = abs(found - wanted).max() / abs(wanted).max()
            if not error <= _MAX_ERROR * np.finfo(self.dtype).eps:
                raise WrongResultError(f"{who} computed a wrong {what} for {self}: its relative error is {error:.1e}")


class TorchModel(Model):
    """Its function gives each member's loss, and their sum is differentiated."""

    def backward(self, function: Function, arrays: Sequence[Array]) -> list[Array]:
        """One forward and one backward pass."""
        parameters = arrays[: self.parameters]
        for parameter in parameters:
            parameter.grad = None
        losses = function(*arrays)
        losses.sum().backward()
        return [losses, *(parameter.grad for parameter in parameters)]

    def arrays(self, place: Place, batch: int) -> list[Array]:
        arrays = super().arrays(place, batch)
        return [array.requires_grad_(index < self.parameters) for index, array in enumerate(arrays)]

    def expected(self, place: Place, batch: int) -> list[HostArray]:
        last = np.arange(batch)[-DISTINCT:] % DISTINCT
        arrays = [
            place.library.tensor((values[last] if is_stack else values).astype("float64"))
            for values, is_stack in self.operands()
        ]
        for parameter in arrays[: self.parameters]:
            parameter.requires_grad_()
        return [*map(place.host, self.backward(self.function(torch_routines()), arrays))]


class GaussianProcess(TorchModel):
    """The negative log likelihood of n readings under an RBF kernel. Each member has its own three hyperparameters."""

    routine = "gp"
    parameters = 3

    @property
    def flops(self) -> float:
        return self.n**3 + 3 * 7 * self.n**2

    def _drawn(self, random: np.random.Generator) -> list[Operand]:
        logs = (random.uniform(middle - 0.3, middle + 0.3, (DISTINCT, 1, 1)) for middle in (0, 0, -1.5))
        x = random.uniform(0, self.n / 2, (DISTINCT, self.n, 1))
        y = np.sin(x) + 0.3 * random.standard_normal(x.shape)
        return [*map(Operand, (*logs, x, y)), Operand(np.eye(self.n), is_stack=False)]

    def function(self, routines: Routines) -> Function:
        xp, cholesky, solve_lower = routines.xp, routines.cholesky, routines.solve_lower

        def gp_loss(log_length: Array, log_signal: Array, log_noise: Array, x: Array, y: Array, eye: Array) -> Array:
            scaled = x * xp.exp(-log_length)
            factor = cholesky(xp.exp(log_signal - 0.5 * (scaled - scaled.mT) ** 2) + xp.exp(log_noise) * eye)
            return _surprise(xp, factor, solve_lower(factor, y))

        return gp_loss


class EighLoss(TorchModel):
    """The log-determinant, plus a weighted sum of the squares of the eigenvectors' elements."""

    routine = "eigh"
    has_symmetric_parameters = True

    @property
    def flops(self) -> float:
        return 3 * 9 * self.n**3

    def _drawn(self, random: np.random.Generator) -> list[Operand]:
        vectors = _orthogonal(random, DISTINCT, self.n)
        a = vectors * _spectra(random, self.n) @ vectors.mT
        return [Operand((a + a.mT) / 2), Operand(gaussian(random, "float64", self.n, self.n), is_stack=False)]

    def function(self, routines: Routines) -> Function:
        xp, eigh = routines.xp, routines.eigh

        def eigh_loss(a: Array, weights: Array) -> Array:
            values, vectors = eigh(a)
            return xp.log(values).sum(axis=-1) + (weights * vectors**2).sum(axis=(-2, -1))

        return eigh_loss


class SvdLoss(TorchModel):
    """The log-determinant, plus a weighted sum of the products of the left and the right vectors' elements."""

    routine = "svd"

    @property
    def flops(self) -> float:
        return 3 * 21 * self.n**3

    def _drawn(self, random: np.random.Generator) -> list[Operand]:
        left, right = _orthogonal(random, 2, DISTINCT, self.n)
        a = left * _spectra(random, self.n) @ right
        return [Operand(a), Operand(gaussian(random, "float64", self.n, self.n), is_stack=False)]

    def function(self, routines: Routines) -> Function:
        xp, svd = routines.xp, routines.svd

        def svd_loss(a: Array, weights: Array) -> Array:
            u, values, vh = svd(a, full_matrices=False)
            return xp.log(values).sum(axis=-1) + (weights * u * vh.mT).sum(axis=(-2, -1))

        return svd_loss


@dataclass(frozen=True)
class KalmanFilter(Model):
    """The log likelihood of tracks with n states and n / 2 readings, in JAX.

    The tracks share their model, whose two noise covariances are the parameters. Each has its own first covariance.
    """

    steps: int = 100
    routine = "kalman"
    parameters = 2
    has_symmetric_parameters = True

    @property
    def flops(self) -> float:
        n, m = self.n, self.n // 2
        return 3 * self.steps * (4 * n**3 + 4 * n * n * m + 3 * n * m * m + m**3 / 3)

    @property
    def matrix_bytes(self) -> int:
        return self.steps * super().matrix_bytes

    def _drawn(self, random: np.random.Generator) -> list[Operand]:
        n, m = self.n, self.n // 2
        q, r = 0.1 * _covariances(random, n), _covariances(random, m)
        f, h = 0.95 * _orthogonal(random, n), random.standard_normal((m, n)) / math.sqrt(n)
        x, readings = random.standard_normal((DISTINCT, n, 1)), random.standard_normal((DISTINCT, self.steps, m, 1))
        shared = (Operand(each, is_stack=False) for each in (q, r, f, h))
        return [*shared, *map(Operand, (x, _covariances(random, DISTINCT, n), readings))]

    def arrays(self, place: Place, batch: int) -> list[Array]:
        *others, readings = super().arrays(place, batch)
        return [*others, readings.swapaxes(0, 1)]  # A scan runs along the first axis.

    def function(self, routines: Routines) -> Function:
        """One step. It gives the state, its covariance and the reading's negative log density."""
        xp, cholesky, solve_lower = routines.xp, routines.cholesky, routines.solve_lower

        def kalman_step(q: Array, r: Array, f: Array, h: Array, x: Array, p: Array, z: Array) -> tuple[Array, ...]:
            x, p = f @ x, f @ p @ f.mT + q
            seen = h @ p
            factor = cholesky(seen @ h.mT + r)
            gain, innovation = solve_lower(factor, seen), solve_lower(factor, z - h @ x)
            return x + gain.mT @ innovation, p - gain.mT @ gain, _surprise(xp, factor, innovation)

        return kalman_step

    def value_and_grad(self, step: Function) -> Function:
        """The scan of `step` and its gradients, under `jax.jit`."""
        jax = importlib.import_module("jax")

        def log_likelihood(q: Array, r: Array, f: Array, h: Array, x: Array, p: Array, readings: Array) -> Array:
            def advance(state: tuple[Array, Array], z: Array) -> tuple[tuple[Array, Array], Array]:
                x, p, surprise = step(q, r, f, h, *state, z)
                return (x, p), surprise

            return -jax.lax.scan(advance, (x, p), readings)[1].sum()

        def results(*arrays: Array) -> list[Array]:
            value, gradients = jax.value_and_grad(log_likelihood, argnums=(0, 1))(*arrays)
            return [value, *gradients]

        return jax.jit(results)

    def expected(self, place: Place, batch: int) -> list[HostArray]:
        """The results are sums over the tracks, so the reference takes them all."""
        wide = KalmanFilter("float64", self.n, self.steps)
        return [*map(place.host, in_jax_numpy(wide)(*wide.arrays(place, batch)))]


@cache
def in_jax_numpy(model: KalmanFilter) -> Function:
    """It is the peer and the reference, and is compiled once for both."""
    return model.value_and_grad(model.function(jax_routines()))
