"""Blocks of Householder reflectors, applied by `gemm`, and the blocked QR.

A block is I - V T V^H. The inverse of T is the upper triangle of V^H V, with the taus' reciprocals on its diagonal.
"""

from __future__ import annotations

from batchgemm_kernels.abi.blocked_params import QrPanelParams, ReflectionParams
from batchgemm_kernels.abi.lapack_params import Task

from ...core.arithmetic import ceil_div
from . import eliminations
from .chunk import Chunk
from .matrices import MatrixBatch
from .spread import SpreadKernel

_QR_PANEL = SpreadKernel("QR of a panel", "qr_panel:qr_panel_kernel", QrPanelParams)
_REFLECTION = SpreadKernel("reflection", "qr_panel:reflection_kernel", ReflectionParams)
_NARROW_BLOCK, _WIDE_BLOCK, _WIDE_FROM = 32, 64, 257


def _reflect(
    chunk: Chunk, c: MatrixBatch, v: MatrixBatch, taus: MatrixBatch, *, adjoint: bool = False, conjugates: bool = False
) -> None:
    """c = the block, or its adjoint or its conjugate, times c."""
    if c.is_empty:
        return
    inverse = chunk.temporary("reflections: inverse of t", v.cols, v.cols, c.dtype)
    products = chunk.padded_temporary("reflections: reflected", v.cols, c.cols, c.dtype)
    chunk.gemm(inverse, v.t, v, conjugate_a=True, is_one_of_many=True)
    chunk.copy(inverse.diagonal(), taus.block(cols=slice(1, 2)))
    chunk.gemm(products, v.t, c, conjugate_a=not conjugates, is_one_of_many=True)
    triangle = inverse.triangle(lower=False).transposed_if(adjoint)
    eliminations.substitute(chunk, triangle, products, products, conjugates=conjugates != adjoint)
    chunk.gemm(c, v, products, alpha=-1, beta=1, conjugate_a=conjugates, is_one_of_many=True)


def apply_reflectors(
    chunk: Chunk,
    z: MatrixBatch,
    v: MatrixBatch,
    taus: MatrixBatch,
    *,
    conjugates: bool = False,
    is_identity: bool = False,
) -> None:
    """z = H_0 H_1 ... z, where column k of v is zero above row k."""
    count = min(v.rows, v.cols)
    width = _WIDE_BLOCK if chunk.strips(z.dtype).on_gpu or count >= _WIDE_FROM else _NARROW_BLOCK
    for start in reversed(range(0, count, width)):
        taken, rest = slice(start, min(start + width, count)), slice(start, None)
        c = z.block(rest, rest if is_identity else slice(None))
        _reflect(chunk, c, v.block(rest, taken), taus.block(taken), conjugates=conjugates)


def qr(
    chunk: Chunk,
    a: MatrixBatch,
    r: MatrixBatch,
    q: MatrixBatch | None = None,
    reflectors: MatrixBatch | None = None,
    tau: MatrixBatch | None = None,
    order: MatrixBatch | None = None,
    *,
    compensates: bool = False,
) -> None:
    """`reflectors` gets LAPACK's form of the factors, and may be `a`.

    On constant columns a product may err by tens of epsilons, which would pass for rank. So R can do without products.
    """
    (m, n), dtype, strips = (a.rows, a.cols), a.dtype, chunk.strips(a.dtype)
    steps, length = min(m, n), m + strips.lanes
    columns = chunk.with_padding("reflections: columns", n, length, dtype)
    all_v = chunk.with_padding("reflections: reflectors", steps, length, dtype)
    taus = chunk.temporary("reflections: taus", steps, 2, dtype)
    factor, v = columns.t.block(slice(m)), all_v.t.block(slice(m))
    chunk.pass_over(a.t, columns, code=-1)
    chunk.pass_over(None, all_v)
    size = eliminations.team_size(chunk, 2 * m, 512)
    team = strips.team(size, rows=2) if strips.on_gpu else strips.team(1, rows=4 // strips.scalar.parts)
    for rows, cols in [(slice(None), slice(n))] if order else eliminations.panels(strips, a):
        panel, rest = factor.block(rows, cols), factor.block(rows, slice(cols.stop, None))
        block, own = v.block(rows, cols), taus.block(cols)
        workspace = eliminations.panel_workspace(strips, panel)
        chunk.spread(_QR_PANEL, dtype, team, 1, workspace, a=panel, order=order, v=block, taus=own)
        if not compensates:
            _reflect(chunk, rest, block, own, adjoint=True)
        elif rest.cols:
            narrow = strips.team(128) if strips.on_gpu else team
            parts = ceil_div(rest.cols, narrow.size // narrow.width * narrow.rows)
            chunk.spread(_REFLECTION, dtype, narrow, parts, reflectors=block.t, columns=rest.t, taus=own)
    chunk.copy(r, factor, Task(below=0))
    if reflectors and tau:
        chunk.copy(reflectors, factor)
        chunk.copy(reflectors.block(slice(1, None), slice(steps)).triangle(lower=True), v.block(slice(1, None)))
        chunk.copy(tau, taus.block(cols=slice(1)))
    if q:
        chunk.set_identity(q)
        apply_reflectors(chunk, q, v, taus, is_identity=True)
