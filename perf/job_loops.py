"""The jobs of the `fuse` suite as loops for Numba's `prange`.

Sizes are compile-time constants, scratch arrays serve a whole block of members, and symmetry is used where it is plain.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, njit, prange

from .gemm_problems import real_dtype
from .jobs import LAME_MODULUS, SHEAR_MODULUS, Beamformer, Job, Kalman, Likelihood, Stiffness, Stress
from .workload import HostArray

# Numba would choose TBB, whose threads the SYCL CPU device shares, and would then warn at every fork.
config.THREADING_LAYER_PRIORITY = ["omp", "workqueue", "tbb"]
_BLOCK = 256
_helper = njit(fastmath=True, error_model="numpy", forceinline=True)
_parallel = njit(fastmath=True, error_model="numpy", parallel=True)
Loop = Callable[..., None]  # It takes a job's operands, and then the results to fill.


@_helper
def _blocks(batch: int) -> int:
    return (batch + _BLOCK - 1) // _BLOCK


@_helper
def _members(block: int, batch: int) -> range:
    return range(block * _BLOCK, min((block + 1) * _BLOCK, batch))


@_helper
def _multiply(a: HostArray, b: HostArray, out: HostArray, rows: int, cols: int, depth: int) -> None:
    for i in range(rows):
        for j in range(cols):
            total = a[i, 0] * b[0, j]
            for k in range(1, depth):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@_helper
def _factor(a: HostArray, inverse_diagonal: HostArray, n: int) -> None:
    """Cholesky's factor replaces the lower triangle, but for its diagonal."""
    for i in range(n):
        for j in range(i + 1):
            total = a[i, j]
            for k in range(j):
                total -= a[i, k] * a[j, k].conjugate()
            if j < i:
                a[i, j] = total * inverse_diagonal[j]
            else:
                inverse_diagonal[i] = np.float32(1) / np.sqrt(total.real)


@_helper
def _forward(factor: HostArray, inverse_diagonal: HostArray, b: HostArray, n: int, cols: int) -> None:
    for i in range(n):
        for j in range(cols):
            total = b[i, j]
            for k in range(i):
                total -= factor[i, k] * b[k, j]
            b[i, j] = total * inverse_diagonal[i]


@_helper
def _backward(factor: HostArray, inverse_diagonal: HostArray, b: HostArray, n: int, cols: int) -> None:
    for i in range(n - 1, -1, -1):
        for j in range(cols):
            total = b[i, j]
            for k in range(i + 1, n):
                total -= factor[k, i].conjugate() * b[k, j]
            b[i, j] = total * inverse_diagonal[i]


def _kalman(job: Kalman) -> Loop:
    n, m, real = job.n, job.readings, np.dtype(job.dtype).type

    def loop(
        x: HostArray,
        p: HostArray,
        z: HostArray,
        f: HostArray,
        q: HostArray,
        h: HostArray,
        r: HostArray,
        new_x: HostArray,
        new_p: HostArray,
    ) -> None:
        for block in prange(_blocks(len(x))):
            moved, seen, gain = np.empty((n, n), real), np.empty((m, n), real), np.empty((m, n), real)
            factor, inverse_diagonal = np.empty((m, m), real), np.empty(m, real)
            surprise = np.empty(m, real)
            for e in _members(block, len(x)):
                state, covariance = new_x[e], new_p[e]
                _multiply(f, x[e], state, n, 1, n)
                _multiply(f, p[e], moved, n, n, n)
                for i in range(n):
                    for j in range(i + 1):
                        total = q[i, j]
                        for k in range(n):
                            total += moved[i, k] * f[j, k]
                        covariance[i, j] = covariance[j, i] = total
                _multiply(h, covariance, seen, m, n, n)
                for i in range(m):
                    for j in range(i + 1):
                        total = r[e, i, j]
                        for k in range(n):
                            total += seen[i, k] * h[j, k]
                        factor[i, j] = total
                    total = z[e, i, 0]
                    for k in range(n):
                        total -= h[i, k] * state[k, 0]
                        gain[i, k] = seen[i, k]
                    surprise[i] = total
                _factor(factor, inverse_diagonal, m)
                _forward(factor, inverse_diagonal, gain, m, n)
                _backward(factor, inverse_diagonal, gain, m, n)
                for i in range(n):
                    total = state[i, 0]
                    for k in range(m):
                        total += gain[k, i] * surprise[k]
                    state[i, 0] = total
                    for j in range(n):
                        total = covariance[i, j]
                        for k in range(m):
                            total -= gain[k, i] * seen[k, j]
                        covariance[i, j] = total

    return loop


def _stiffness(job: Stiffness) -> Loop:
    reference, real = job.reference, np.dtype(job.dtype).type

    def loop(corners: HostArray, elasticity: HostArray, out: HostArray) -> None:
        for block in prange(_blocks(len(corners))):
            jacobian, strains, stresses = np.empty((2, 2), real), np.zeros((12, 8), real), np.empty((12, 8), real)
            for e in _members(block, len(corners)):
                for point in range(4):
                    _multiply(reference[point], corners[e], jacobian, 2, 2, 4)
                    volume = jacobian[0, 0] * jacobian[1, 1] - jacobian[0, 1] * jacobian[1, 0]
                    scale, row = real(1) / volume, 3 * point
                    for node in range(4):
                        along, across = reference[point, 0, node] * scale, reference[point, 1, node] * scale
                        dx = jacobian[1, 1] * along - jacobian[0, 1] * across
                        dy = jacobian[0, 0] * across - jacobian[1, 0] * along
                        strains[row, node] = strains[row + 2, node + 4] = dx
                        strains[row + 1, node + 4] = strains[row + 2, node] = dy
                    for i in range(3):
                        for j in range(8):
                            total = real(0)
                            for k in range(3):
                                total += elasticity[i, k] * strains[row + k, j]
                            stresses[row + i, j] = total * volume
                for i in range(8):
                    for j in range(8):
                        total = real(0)
                        for k in range(12):
                            total += strains[k, i] * stresses[k, j]
                        out[e, i, j] = total

    return loop


def _beamformer(job: Beamformer) -> Loop:
    n, m, scalar, real = job.n, job.users, np.dtype(job.dtype).type, np.dtype(real_dtype(job.dtype)).type

    def loop(channel: HostArray, noise: HostArray, out: HostArray) -> None:
        for block in prange(_blocks(len(channel))):
            factor, inverse_diagonal = np.empty((m, m), scalar), np.empty(m, real)
            for e in _members(block, len(channel)):
                beams = out[e]
                for i in range(m):
                    for k in range(n):
                        beams[i, k] = channel[e, k, i].conjugate()
                    for j in range(i + 1):
                        total = noise[i, j]
                        for k in range(n):
                            total += beams[i, k] * beams[j, k].conjugate()
                        factor[i, j] = total
                _factor(factor, inverse_diagonal, m)
                _forward(factor, inverse_diagonal, beams, m, n)
                _backward(factor, inverse_diagonal, beams, m, n)

    return loop


def _likelihood(job: Likelihood) -> Loop:
    n, offset, real = job.n, job.offset, np.dtype(job.dtype).type

    def loop(times: HostArray, readings: HostArray, rate: HostArray, noise: HostArray, out: HostArray) -> None:
        for block in prange(_blocks(len(times))):
            factor, inverse_diagonal, whitened = np.empty((n, n), real), np.empty(n, real), np.empty((n, 1), real)
            for e in _members(block, len(times)):
                for i in range(n):
                    for j in range(i):
                        gap = times[e, i, 0] - times[e, j, 0]
                        factor[i, j] = np.exp(-rate[e, 0, 0] * gap * gap) + noise[i, j]
                    factor[i, i] = real(1) + noise[i, i]
                    whitened[i, 0] = readings[e, i, 0]
                _factor(factor, inverse_diagonal, n)
                _forward(factor, inverse_diagonal, whitened, n, 1)
                total = real(offset)
                for i in range(n):
                    total += np.log(inverse_diagonal[i]) - real(0.5) * whitened[i, 0] * whitened[i, 0]
                out[e] = total

    return loop


def _stress(job: Stress) -> Loop:
    real = np.dtype(job.dtype).type

    def loop(f: HostArray, out: HostArray) -> None:
        for block in prange(_blocks(len(f))):
            cofactors = np.empty((3, 3), real)
            for e in _members(block, len(f)):
                for i in range(3):
                    for j in range(3):
                        a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
                        cofactors[i, j] = f[e, a, c] * f[e, b, d] - f[e, a, d] * f[e, b, c]
                volume = f[e, 0, 0] * cofactors[0, 0] + f[e, 0, 1] * cofactors[0, 1] + f[e, 0, 2] * cofactors[0, 2]
                scale = (real(LAME_MODULUS) * np.log(volume) - real(SHEAR_MODULUS)) / volume
                for i in range(3):
                    for j in range(3):
                        out[e, i, j] = real(SHEAR_MODULUS) * f[e, i, j] + scale * cofactors[i, j]

    return loop


_LOOPS: dict[type[Job], Callable[[Any], Loop]] = {
    Kalman: _kalman,
    Stiffness: _stiffness,
    Beamformer: _beamformer,
    Likelihood: _likelihood,
    Stress: _stress,
}


def compiled(job: Job) -> Callable[..., tuple[HostArray, ...]]:
    """NumPy allocates the results, since it asks for huge pages and Numba does not."""
    loop = _parallel(_LOOPS[type(job)](job))
    shapes = [result.shape[1:] for result in job.expected]

    def call(*operands: HostArray) -> tuple[HostArray, ...]:
        results = tuple(np.empty((len(operands[0]), *shape), job.dtype) for shape in shapes)
        loop(*operands, *results)
        return results

    return call
