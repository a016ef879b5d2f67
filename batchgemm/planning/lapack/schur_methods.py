"""Functions of a matrix, and matrix equations. Each is solved on a Schur form, between products with its vectors."""

from __future__ import annotations

import math
from collections.abc import Mapping

from batchgemm_kernels.abi.lapack_params import Task
from batchgemm_kernels.abi.schur_methods import CONTINUOUS, LOGARITHM, ROOT, SYLVESTER

from ...core.dtypes import complex_type
from ...core.launch import Param
from .chunk import Chunk, scalar_for
from .geometry import WorkspaceShape, WorkspaceSpec
from .kernels import LapackKernel
from .matrices import MatrixBatch
from .nonsymmetric import schur

_ROOT = LapackKernel("triangular root", "matrix_functions:root_kernel", passes=1, resident_items=384, items_per_line=1)
_POWER = LapackKernel(
    "triangular power", "matrix_functions:power_kernel", passes=20, resident_items=384, items_per_line=1
)
_EQUATION = LapackKernel(
    "triangular equation", "matrix_equations:equation_kernel", passes=3, resident_items=384, items_per_line=1
)
_ROTATION_NUMBERS = 3


def _factored(chunk: Chunk, name: str, a: MatrixBatch, code: int) -> tuple[MatrixBatch, MatrixBatch]:
    """The Schur form and its vectors."""
    t, z = (chunk.temporary(f"{part} of {name}", a.rows, a.cols, a.dtype) for part in ("form", "vectors"))
    schur(chunk, a, t, z, code=code)
    return t, z


def _on_forms(
    chunk: Chunk,
    kernel: LapackKernel,
    task: Task,
    workspace: WorkspaceSpec,
    operands: Mapping[str, MatrixBatch],
    params: Mapping[str, int | Param],
) -> None:
    """The kernel computes in the complex type, whatever its operands have. It adds its codes to the forms'."""
    assert chunk.info is not None
    dtype = operands["a"].dtype
    scalar_types = scalar_for(complex_type(dtype)), scalar_for(dtype)
    task = task._replace(strict=True, merges=True)
    chunk.add_kernel(kernel, scalar_types, {**operands, "info": chunk.info}, task, workspace, params)


def function_of(chunk: Chunk, method: int, a: MatrixBatch, x: MatrixBatch, power: float = 0) -> None:
    """x is complex. The `power` is not whole."""
    n = a.rows
    if not n:
        return
    t, z = _factored(chunk, "a", a, -1)
    f, product = chunk.temporary("function", n, n, x.dtype), chunk.temporary("product", n, n, x.dtype)
    workspace = WorkspaceSpec(a=WorkspaceShape(n, n), reals=WorkspaceShape(n, _ROTATION_NUMBERS))
    if method != ROOT:
        squares = WorkspaceShape(n if method == LOGARITHM else 2 * n, n + 1, by_columns=False)
        workspace = workspace._replace(b=squares, vectors=WorkspaceShape(n, 1))
    fraction, whole = math.modf(power)
    params: dict[str, int | Param] = {"fraction": chunk.real_bits("t", fraction, a.dtype), "whole_power": int(whole)}
    _on_forms(chunk, _ROOT if method == ROOT else _POWER, Task(method), workspace, {"a": t, "b": a, "x": f}, params)
    if z.dtype != x.dtype:
        z, real_z = chunk.temporary("complex vectors", n, n, x.dtype), z
        chunk.convert(z, real_z)
    chunk.gemm(product, z, f)
    chunk.gemm(x, product, z.t, conjugate_b=True)


def solve_equation(
    chunk: Chunk, method: int, a: MatrixBatch, b: MatrixBatch | None, q: MatrixBatch, x: MatrixBatch
) -> None:
    """a x + x b = q for `SYLVESTER`, a x + x a^H = q for `CONTINUOUS`, and x - a x a^H = q for `DISCRETE`."""
    m, n = x.rows, x.cols
    if x.is_empty:
        return
    r, u = _factored(chunk, "a", a, -1)
    y, product = chunk.temporary("solution", m, n, x.dtype), chunk.temporary("product", m, n, x.dtype)
    operands, v = {"a": r, "x": y}, u
    if b:
        adjoint = b.t
        if b.dtype.kind == "c":
            adjoint = chunk.temporary("adjoint", n, n, b.dtype)
            chunk.copy(adjoint, b.t, Task(conjugates=True))
        operands["b"], v = _factored(chunk, "b", adjoint, -2)
    chunk.gemm(product, u.t, q, conjugate_a=True)
    chunk.gemm(y, product, v)
    workspace = WorkspaceSpec(
        a=WorkspaceShape(m, n),
        b=WorkspaceShape(max(m, n), m if method == CONTINUOUS else m + n, by_columns=False),
        reals=WorkspaceShape(m + n if method == SYLVESTER else m, _ROTATION_NUMBERS),
    )
    _on_forms(chunk, _EQUATION, Task(method, info_a=-3 if b else -2), workspace, operands, {})
    chunk.gemm(product, u, y)
    chunk.gemm(x, product, v.t, conjugate_b=True)
