"""The jobs of the `fuse` suite. Each is ordinary array code, written once for all libraries, with its operands."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .formulas import DISTINCT, Formula, Operand, gaussian
from .job_libraries import Library, like_numpy
from .places import Array
from .workload import HostArray

_CORNERS = np.array([[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0]])
SHEAR_MODULUS, LAME_MODULUS = 1.0, 1.5


def _positive_definite(random: np.random.Generator, dtype: str, *shape: int) -> HostArray:
    a = gaussian(random, dtype, *shape, shape[-1])
    return np.asarray(a @ a.mT / shape[-1] + np.eye(shape[-1]), dtype)


@dataclass(frozen=True)
class Job(Formula):
    dtype: str
    n: int  # the side of its largest matrix

    def __str__(self) -> str:
        return f"{self.routine} {self.dtype} n={self.n}"

    @abstractmethod
    def function(self, library: Library) -> Callable[..., object]: ...

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.n, self.n, self.n

    @cached_property
    def _moved_elements(self) -> int:
        stacks = *(values for values, is_stack in self.operands() if is_stack), *self.expected
        return sum(stack[0].size for stack in stacks)

    @property
    def traffic(self) -> int:
        return self._moved_elements * np.dtype(self.dtype).itemsize

    def oracle(self, *operands: HostArray) -> object:
        return self.function(like_numpy(np, np.asarray))(*operands)


@dataclass(frozen=True)
class Kalman(Job):
    """A prediction and an update of n states. The filters share their model, and each has its own sensor's noise."""

    routine = "kalman"

    @property
    def readings(self) -> int:
        return self.n // 2

    @property
    def flops(self) -> float:
        n, m = self.n, self.readings
        return 4 * n**3 + 4 * n * n * m + 4 * n * m * m + m**3 / 3

    def operands(self) -> list[Operand]:
        random, dtype, n, m = np.random.default_rng(0), self.dtype, self.n, self.readings
        x, z = (gaussian(random, dtype, DISTINCT, rows, 1) for rows in (n, m))
        p, r = (_positive_definite(random, dtype, DISTINCT, rows) for rows in (n, m))
        f, h = (gaussian(random, dtype, rows, n) / math.sqrt(n) for rows in (n, m))
        shared = (Operand(each, is_stack=False) for each in (f, _positive_definite(random, dtype, n), h))
        return [Operand(x), Operand(p), Operand(z), *shared, Operand(r)]

    def function(self, library: Library) -> Callable[..., object]:
        matmul, solve = library.matmul, library.solve_positive

        def step(x: Array, p: Array, z: Array, f: Array, q: Array, h: Array, r: Array) -> tuple[Array, Array]:
            x, p = matmul(f, x), matmul(matmul(f, p), f.mT) + q
            seen = matmul(h, p)
            gain = solve(matmul(seen, h.mT) + r, seen).mT
            return x + matmul(gain, z - matmul(h, x)), p - matmul(gain, seen)

        return step


@dataclass(frozen=True)
class Stiffness(Job):
    """A bilinear quadrilateral in plane strain, by 2 x 2 Gauss points, whose weights are 1."""

    n: int = 8
    routine = "stiffness"

    @property
    def flops(self) -> float:
        return 4 * (70 + 2 * 3 * self.n * (3 + self.n))

    @property
    def reference(self) -> HostArray:
        """The shape functions' gradients on the reference square, by point, direction and node."""
        points = _CORNERS / math.sqrt(3)
        return np.asarray(_CORNERS.T * (1 + points[:, ::-1, None] * _CORNERS.T[::-1]) / 4, self.dtype)

    def operands(self) -> list[Operand]:
        corners = _CORNERS + np.random.default_rng(0).uniform(-0.3, 0.3, (DISTINCT, 4, 2))
        elasticity = SHEAR_MODULUS * np.diag([2, 2, 1]) + LAME_MODULUS * np.outer([1, 1, 0], [1, 1, 0])
        return [Operand(corners.astype(self.dtype)), Operand(elasticity.astype(self.dtype), is_stack=False)]

    def function(self, library: Library) -> Callable[..., object]:
        xp, matmul, inv, det = library.xp, library.matmul, library.inv, library.det
        reference = library.constant(self.reference)
        # These turn the gradient of one displacement into the strains xx, yy and xy.
        selectors = np.array([[[1, 0], [0, 0], [0, 1]], [[0, 0], [0, 1], [1, 0]]], self.dtype)
        of_u, of_v = map(library.constant, selectors)

        def stiffness(corners: Array, elasticity: Array) -> Array:
            jacobians = matmul(reference, corners[..., None, :, :])
            gradients = matmul(inv(jacobians), reference)
            strains = xp.concatenate([matmul(of_u, gradients), matmul(of_v, gradients)], axis=-1)
            stresses = matmul(elasticity[..., None, :, :], strains) * det(jacobians)[..., None, None]
            stacked = *strains.shape[:-3], 12, 8  # One product then sums over the points too.
            return matmul(strains.reshape(*stacked).mT, stresses.reshape(*stacked))

        return stiffness


@dataclass(frozen=True)
class Beamformer(Job):
    """The MMSE beams of n antennas for four users."""

    n: int = 16
    routine = "beamformer"
    users = 4

    @property
    def flops(self) -> float:
        return 4 * (4 * self.n * self.users**2 + self.users**3 / 3)

    def operands(self) -> list[Operand]:
        channel = gaussian(np.random.default_rng(0), self.dtype, DISTINCT, self.n, self.users)
        return [Operand(channel), Operand(0.1 * np.eye(self.users, dtype=self.dtype), is_stack=False)]

    def function(self, library: Library) -> Callable[..., object]:
        matmul, solve = library.matmul, library.solve_positive

        def beams(channel: Array, noise: Array) -> Array:
            matched = channel.conj().mT
            return solve(matmul(matched, channel) + noise, matched)

        return beams


@dataclass(frozen=True)
class Likelihood(Job):
    """The log-likelihood of n readings under a Gaussian process with a squared exponential kernel."""

    n: int = 12
    routine = "likelihood"

    @property
    def flops(self) -> float:
        return self.n**3 / 3 + 6 * self.n**2

    @property
    def offset(self) -> float:
        return -self.n / 2 * math.log(2 * math.pi)

    def operands(self) -> list[Operand]:
        random = np.random.default_rng(0)
        times = random.uniform(0, 4, (DISTINCT, self.n, 1)).astype(self.dtype)
        rate = random.uniform(0.5, 2, (DISTINCT, 1, 1)).astype(self.dtype)
        noise = Operand(0.1 * np.eye(self.n, dtype=self.dtype), is_stack=False)
        return [Operand(times), Operand(gaussian(random, self.dtype, DISTINCT, self.n, 1)), Operand(rate), noise]

    def function(self, library: Library) -> Callable[..., object]:
        xp, cholesky, solve, offset = library.xp, library.cholesky, library.solve_lower, self.offset

        def likelihood(times: Array, readings: Array, rate: Array, noise: Array) -> Array:
            gaps = times - times.mT
            factor = cholesky(xp.exp(-rate * gaps * gaps) + noise)
            whitened = solve(factor, readings)[..., 0]
            return offset - xp.sum(0.5 * whitened * whitened + xp.log(xp.diagonal(factor, 0, -2, -1)), axis=-1)

        return likelihood


@dataclass(frozen=True)
class Stress(Job):
    """The first Piola-Kirchhoff stress of a compressible neo-Hookean solid."""

    n: int = 3
    routine = "stress"

    @property
    def flops(self) -> float:
        return 70

    def operands(self) -> list[Operand]:
        deformation = np.eye(3) + np.random.default_rng(0).uniform(-0.2, 0.2, (DISTINCT, 3, 3))
        return [Operand(deformation.astype(self.dtype))]

    def function(self, library: Library) -> Callable[..., object]:
        xp, inv, det = library.xp, library.inv, library.det

        def stress(deformation: Array) -> Array:
            pressure = LAME_MODULUS * xp.log(det(deformation))[..., None, None] - SHEAR_MODULUS
            return SHEAR_MODULUS * deformation + pressure * inv(deformation).mT

        return stress
