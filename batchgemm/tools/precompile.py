"""Finds the kernels that plain calls would need, by planning those calls on layouts alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from batchgemm_kernels.abi.lapack_params import ResidentParams
from batchgemm_kernels.abi.scalars import CACHE_LINE, GRANULE, SCALAR_TYPES
from batchgemm_kernels.abi.spec import KernelSpec

from .. import linalg
from ..blas.gemm import gemm, matmul
from ..blas.rank_updates import herk, syrk
from ..blas.structured import trsm
from ..call.binding import Allocator, Binding
from ..call.programs import Planner
from ..core.call import Call
from ..core.device import HOST_ID, Device
from ..core.dtypes import dtype_named
from ..core.layout import TensorLayout, dense_layout
from ..planning.fused.step import frame_spec
from ..planning.lapack.kernels import SOLVE

Sizes = tuple[int, int, int]
BLAS_TYPES = ("float64", "float32", "complex128", "complex64")  # the most used first
# Between them, these orders reach the generic kernels of members up to n = 64. A GPU has some for each size of team.
# A CPU's dot kernel needs two of its widest vectors.
_ORDERS = {"cpu": (32, 2), "gpu": (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)}
_MEMBERS, _MANY_MEMBERS = 64, 4096
_SMALL, _LARGE = 16, 300


def _call(routine: Any, *arrays: object, **options: object) -> Call:
    call: Call = routine.describe(*arrays, **options)
    return call


def _calls(stack: Callable[..., TensorLayout], dtype: str, m: int, n: int, k: int) -> Iterator[Call]:
    """`stack(*core)` makes an operand. The product is m x n x k, and the factorisations take m x n."""
    a, square, vector = stack(m, n), stack(m, m), stack(m, 1)
    yield _call(matmul, stack(m, k), stack(k, n))
    yield _call(gemm, stack(k, m), stack(k, n), trans_a="C")
    yield _call(gemm, stack(m, k), stack(n, k), trans_b="C")
    yield _call(matmul, a, stack(n, 1))
    if dtype not in BLAS_TYPES:
        return
    yield _call(linalg.qr, a, mode="economic")
    yield _call(linalg.lstsq, a, vector)
    yield from (_call(routine, a) for routine in (linalg.svd, linalg.svdvals, linalg.pinv, linalg.lu_factor))
    yield _call(linalg.norm, a, axis=(-2, -1))
    yield _call(herk if np.dtype(dtype).kind == "c" else syrk, a)
    if m != n:
        return
    yield from (_call(linalg.cholesky, a, lower) for lower in (True, False))
    yield from (_call(routine, a) for routine in (linalg.eigh, linalg.eigvalsh, linalg.det, linalg.lu, linalg.expm))
    for return_info in False, True:  # without it, the same kernel checks the condition
        yield _call(linalg.inv, a, return_info=return_info)
        yield from (_call(linalg.solve, a, vector, assume_a=x, return_info=return_info) for x in ("gen", "pos"))
    yield _call(linalg.cho_solve, (a, True), vector)
    yield _call(linalg.lu_solve, (a, stack(m, dtype="int32")), vector)
    yield _call(linalg.solve_triangular, a, vector)
    yield _call(trsm, square, a)


def _further_calls(dtype: str) -> Iterator[Call]:
    """Large members, and the routines that fewer programs use."""

    def stack(members: int, *core: int) -> TensorLayout:
        return dense_layout((members, *core), dtype_named(dtype), GRANULE)

    large, small, sides = stack(2, _LARGE, _LARGE), stack(_MEMBERS, _SMALL, _SMALL), stack(_MEMBERS, _SMALL, 1)
    yield from (_call(routine, large) for routine in (linalg.cholesky, linalg.inv, linalg.eigh, linalg.expm))
    yield from (_call(routine, stack(2, 2 * _LARGE, _LARGE)) for routine in (linalg.qr, linalg.svd))
    yield _call(linalg.solve, large, stack(2, _LARGE, 1))
    yield from (_call(routine, small) for routine in (linalg.eig, linalg.sqrtm, linalg.logm))
    yield _call(linalg.solve_banded, (1, 1), stack(_MEMBERS, 3, _SMALL), sides)
    yield _call(linalg.solve_sylvester, small, small, small)


def specs_of(call: Call, device: Device, specialised: bool) -> Iterator[KernelSpec]:
    """Those of a call on layouts, with new results."""
    binding = Binding(call.routine, call.options, call.arrays, device)
    is_host = device.id == HOST_ID
    allocator = Allocator(CACHE_LINE if device.kind == "cpu" and not is_host else GRANULE, is_numpy=is_host)
    planner = Planner(binding, binding.placements(), allocator, work_group_device=lambda: device)
    for program in [planner.main(), planner.invalidation()] if binding.codes() else [planner.main()]:
        for step in program.steps:
            yield from step.launches(specialised).specs


def specs_for(device: Device, dtype: str, sizes: Sizes, specialised: bool) -> Iterator[KernelSpec]:
    """Those of the usual calls on members of these sizes."""

    def stack(*core: int, dtype: str = dtype) -> TensorLayout:
        return dense_layout((_MANY_MEMBERS if specialised else _MEMBERS, *core), dtype_named(dtype), GRANULE)

    for call in _calls(stack, dtype, *sizes):
        yield from specs_of(call, device, specialised)


def needed_kernels(device: Device, dtypes: Sequence[str], shapes: Sequence[Sizes] = ()) -> list[list[KernelSpec]]:
    """The generic kernels, and the specialised ones of `shapes`. Those in a list share their lowering."""
    specs: list[KernelSpec] = []
    if device.id == HOST_ID:
        from ..runtime.host import LAUNCHER, TEAM_MEMBER, WORKER

        specs += LAUNCHER, WORKER, TEAM_MEMBER
    dtypes = [dtype for dtype in dtypes if device.has_float64 or dtype not in ("float64", "complex128")]
    for dtype in dtypes:
        for n in _ORDERS["cpu" if device.kind == "cpu" else "gpu"]:
            specs += specs_for(device, dtype, (n, n, n), specialised=False)
        for sizes in shapes:
            specs += specs_for(device, dtype, sizes, specialised=False)
            specs += specs_for(device, dtype, sizes, specialised=True)
    # These come last, since a wheel's build has a time limit.
    for dtype in dtypes:
        for call in _further_calls(dtype) if dtype in BLAS_TYPES else ():
            specs += specs_of(call, device, specialised=False)
    families: dict[object, list[KernelSpec]] = {}
    for spec in dict.fromkeys(specs):
        families.setdefault((spec.source, spec.template_args), []).append(spec)
    return list(families.values())


def fused_parts(device: Device, dtypes: Sequence[str]) -> list[KernelSpec]:
    """The lowerings that most fused kernels need, on this CPU and on any GPU: their frames, and the `solve` stage."""
    specs = [frame_spec(1, "local"), frame_spec(1, "global")]
    for scalar in map(SCALAR_TYPES.__getitem__, dtypes):
        lanes = device.vector_unit.vector_size // scalar.real.size
        specs.append(frame_spec(lanes, "pool"))
        specs += [
            KernelSpec(f".lapack.{SOLVE.source}", (scalar, own, "resident"), ResidentParams) for own in (lanes, 1)
        ]
    return specs
