"""Each library's spelling of the operations that the jobs of the `fuse` suite need."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np

import batchgemm as bg

from .places import Array, Place
from .workload import HostArray


class Library(NamedTuple):
    xp: ModuleType  # for elementwise functions, sums and concatenation
    constant: Callable[[HostArray], Array]
    matmul: Callable[[Array, Array], Array]
    solve_positive: Callable[[Array, Array], Array]
    solve_lower: Callable[[Array, Array], Array]
    cholesky: Callable[[Array], Array]  # It gives the lower factor.
    inv: Callable[[Array], Array]
    det: Callable[[Array], Array]


def like_numpy(xp: ModuleType, constant: Callable[[HostArray], Array]) -> Library:
    """NumPy, dpnp or `jax.numpy`, whose `linalg` has one solver for all matrices."""
    la = xp.linalg
    return Library(xp, constant, operator.matmul, la.solve, la.solve, la.cholesky, la.inv, la.det)


def of_pytorch(place: Place) -> Library:
    """The `_ex` routines skip their checks, and so do not wait for the GPU."""
    la = place.library.linalg
    return Library(
        place.library,
        place.array,
        operator.matmul,
        lambda a, b: la.solve_ex(a, b)[0],
        partial(la.solve_triangular, upper=False),
        lambda a: la.cholesky_ex(a)[0],
        lambda a: la.inv_ex(a)[0],
        la.det,
    )


def separate_calls(xp: ModuleType, constant: Callable[[HostArray], Array]) -> Library:
    """Our routines, with the arrays' own library for the rest."""
    la = bg.linalg
    return Library(
        xp,
        constant,
        bg.matmul,
        partial(la.solve, assume_a="pos"),
        partial(la.solve_triangular, lower=True),
        partial(la.cholesky, lower=True),
        la.inv,
        lambda a: xp.asarray(la.det(a), dtype=a.dtype),  # It is in double precision, which would spread to the results.
    )


# A fused function takes NumPy's functions and constants on every device. NumPy's `det` keeps the precision.
FOR_FUSING = separate_calls(np, np.asarray)._replace(det=np.linalg.det)
