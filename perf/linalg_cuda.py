"""NVIDIA's peers for the `linalg` suite: the batched routines of cuBLAS and cuSOLVER."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int64, c_size_t, c_void_p
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .linalg_problems import LinalgProblem
from .linalg_torch import MAX_SPECTRAL
from .machine import LinalgContender
from .places import Array

_LETTERS = {"float32": "S", "float64": "D", "complex64": "C", "complex128": "Z"}
_DATA_TYPES = {"S": (0, 0), "D": (1, 1), "C": (4, 0), "Z": (5, 1)}  # of the matrix, and of its real values


class _Library:
    """The copy that PyTorch has loaded, with a handle on the default stream."""

    def __init__(self, name: str, create: str) -> None:
        torch.linalg.cholesky(torch.eye(2, device="cuda") @ torch.eye(2, device="cuda"))
        mapped = Path("/proc/self/maps").read_text().split()
        self.library = ctypes.CDLL(next(path for path in mapped if f"/lib{name}.so" in path))
        self.handle = c_void_p()
        getattr(self.library, create)(byref(self.handle))

    def __call__(self, name: str, *arguments: Any) -> None:
        plain = (c_void_p(value.data_ptr()) if torch.is_tensor(value) else value for value in arguments)
        if status := getattr(self.library, name)(self.handle, *plain):
            raise RuntimeError(f"{name} failed with status {status}")


_library = cache(_Library)


def _pointers(stack: Array) -> Array:
    return torch.arange(len(stack), device="cuda") * stack[0].nbytes + stack.data_ptr()


def _syev(letter: str, a: Array, info: Array) -> Callable[[], None]:
    solver = _library("cusolver", "cusolverDnCreate")
    settings = c_void_p()
    on_device, on_host = c_size_t(), c_size_t()  # the workspaces' bytes
    solver.library.cusolverDnCreateParams(byref(settings))
    matrix_type, real_type = _DATA_TYPES[letter]
    n = c_int64(a.shape[1])
    values = a.real.new_empty(a.shape[:2])
    with_vectors, lower = 1, 0
    shared = settings, with_vectors, lower, n, matrix_type, a, n, real_type, values, matrix_type
    solver("cusolverDnXsyevBatched_bufferSize", *shared, byref(on_device), byref(on_host), c_int64(len(a)))
    buffers = (
        torch.empty(on_device.value, dtype=torch.uint8, device="cuda"),
        on_device,
        ctypes.create_string_buffer(on_host.value + 1),
        on_host,
    )
    return partial(solver, "cusolverDnXsyevBatched", *shared, *buffers, info, c_int64(len(a)))


def _direct(problem: LinalgProblem, operands: list[Array]) -> LinalgContender | None:
    """The vendor's routine works in place, on members that are column-major already."""
    members = MAX_SPECTRAL if problem.routine == "eigh" else None
    given = [operand[:members].mT.contiguous() for operand in operands]
    stacks = [operand.clone() for operand in given]
    if len(stacks) == 1:
        stacks.append(torch.empty_like(stacks[0]))  # It takes an inverse, or the reflectors' scalars.
    letter = _LETTERS[problem.dtype]
    m, n, nrhs = problem.m, problem.n, problem.right_sides
    batch = len(stacks[0])
    blas, solver = _library("cublas", "cublasCreate_v2"), _library("cusolver", "cusolverDnCreate")
    a, b = map(_pointers, stacks)
    pivots, info = (torch.empty(size, dtype=torch.int32, device="cuda") for size in (batch * n, batch))
    status = byref(ctypes.c_int())
    one = np.ones(1, problem.dtype).ctypes.data_as(c_void_p)
    getrf = partial(blas, f"cublas{letter}getrfBatched", n, a, n, pivots, info, batch)
    steps: dict[str, list[Callable[[], None]]] = {
        "cholesky": [partial(solver, f"cusolverDn{letter}potrfBatched", 0, n, a, n, info, batch)],
        "lu_factor": [getrf],
        "solve": [getrf, partial(blas, f"cublas{letter}getrsBatched", 0, n, nrhs, a, n, pivots, b, n, status, batch)],
        "inv": [getrf, partial(blas, f"cublas{letter}getriBatched", n, a, n, pivots, b, n, info, batch)],
        "qr": [partial(blas, f"cublas{letter}geqrfBatched", m, n, a, m, b, status, batch)],
        "trsm": [partial(blas, f"cublas{letter}trsmBatched", 0, 0, 0, 0, n, nrhs, one, a, n, b, n, batch)],
        "eigh": [_syev(letter, stacks[0], info)] if problem.routine == "eigh" else [],
    }
    if problem.routine not in steps:
        return None
    return LinalgContender(
        lambda: [step() for step in steps[problem.routine]],
        batch,
        lambda: [to.copy_(source) for to, source in zip(stacks, given, strict=False)],
    )


def _gesvda_is_accurate(problem: LinalgProblem, a: Array) -> bool:
    """The test has members with a condition number of 0.1 / eps, as batchgemm's tests have."""
    u, _, vh = np.linalg.svd(a[:8].cpu().numpy().astype("D" if a.is_complex() else "d"), full_matrices=False)
    hard = (u * np.geomspace(1, 10 * np.finfo(problem.dtype).eps, u.shape[-1]) @ vh).astype(problem.dtype)
    try:
        result = torch.linalg.svd(torch.tensor(hard, device="cuda"), full_matrices=False, driver="gesvda")
    except torch.linalg.LinAlgError:
        return False
    return problem.residual([hard], [output.resolve_conj().cpu().numpy() for output in result]) < 50


def direct_peers(problem: LinalgProblem, operands: list[Array]) -> dict[str, LinalgContender]:
    found = {}
    if direct := _direct(problem, operands):
        found["direct"] = direct
    if problem.routine == "svd" and _gesvda_is_accurate(problem, a := operands[0][: MAX_SPECTRAL // 4]):
        found["direct"] = LinalgContender(partial(torch.linalg.svd, a, full_matrices=False, driver="gesvda"), len(a))
    return found
