"""The kernels of `kernels/lapack/`, and what suits each on a CPU and on a GPU."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class LapackKernel:
    """The GPU's figures are from a sweep on an H100."""

    name: str
    source: str
    template_args: tuple[Hashable, ...] = ()  # after those that all have
    passes: int = 0  # over a member, in units of an elimination's, for an estimate of its time
    resident_items: int = 0  # a GPU's team is of the size that leaves about this many on a compute unit
    items_per_line: int = 0  # more than 1 if it deals out rectangles, and 0 if a team must be one work-item
    gpu_unrolled_to: int = 0  # the largest dimension at which a specialised kernel has no loops
    cpu_unrolled_to: int = 0
    longest_plain_sum: float = math.inf  # longer ones are compensated
    takes_lanes: bool = True  # or else a CPU's work-item takes one member at a time


SOLVE = LapackKernel(
    "solve", "solve:solve_kernel", passes=1, resident_items=528, items_per_line=4, gpu_unrolled_to=16, cpu_unrolled_to=4
)
QR = LapackKernel(
    "qr",
    "qr:qr_kernel",
    passes=1,
    resident_items=768,
    items_per_line=1,
    gpu_unrolled_to=16,
    cpu_unrolled_to=4,
    longest_plain_sum=128,
)
EIGH = LapackKernel(
    "eigh",
    "spectral:eigh_kernel",
    (False,),
    passes=10,
    resident_items=384,
    items_per_line=1,
    gpu_unrolled_to=4,
    longest_plain_sum=128,
)
SVD = LapackKernel(
    "svd",
    "spectral:svd_kernel",
    (False,),
    passes=10,
    resident_items=384,
    items_per_line=1,
    gpu_unrolled_to=4,
    longest_plain_sum=64,  # its sums decide a rank, so they must err the least
)
JACOBI_EIGH = LapackKernel("Jacobi eigh", EIGH.source, (True,), passes=10, gpu_unrolled_to=5, cpu_unrolled_to=4)
JACOBI_SVD = LapackKernel("Jacobi svd", SVD.source, (True,), passes=10, gpu_unrolled_to=5, cpu_unrolled_to=4)
EXPM = LapackKernel("expm", "exponential:expm_kernel", passes=10, resident_items=384, items_per_line=1)
HESSENBERG = LapackKernel("hessenberg", "schur:hessenberg_kernel", passes=5, resident_items=768, items_per_line=1)
SCHUR = LapackKernel("schur", "schur:schur_kernel", passes=30, resident_items=384, items_per_line=1)
REORDERING = LapackKernel("reordering", "reordering:reordering_kernel", passes=10, resident_items=384, items_per_line=1)
EIGENVECTORS = LapackKernel(
    "eigenvectors", "eigenvectors:eigenvector_kernel", passes=3, resident_items=384, items_per_line=1
)

# These need no workspace.
DETERMINANT = LapackKernel("determinant", "direct:determinant_kernel")
COPY, CHECK, SWAP, NORM = (
    LapackKernel(name, "direct:direct_kernel", (name,)) for name in ("copy", "check", "swap", "norm")
)
