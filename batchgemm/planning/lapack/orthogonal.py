"""QR, and the spectral decompositions."""

from __future__ import annotations

from batchgemm_kernels.abi.lapack_params import Task

from . import kernels, small_spectra, spectra
from .chunk import Chunk
from .geometry import WorkspaceShape, WorkspaceSpec
from .matrices import MatrixBatch
from .systems import LEAF, is_fused


def _qr_workspace(a: MatrixBatch, q: MatrixBatch | None, pivots: bool = False) -> WorkspaceSpec:
    return WorkspaceSpec(
        a=WorkspaceShape(a.rows, max(a.cols, q.cols if q else 0)),
        vectors=WorkspaceShape(min(a.rows, a.cols), 1),
        reals=WorkspaceShape(a.cols, 2 if pivots else 0),
    )


def qr(
    chunk: Chunk,
    a: MatrixBatch,
    r: MatrixBatch,
    q: MatrixBatch | None = None,
    reflectors: MatrixBatch | None = None,
    tau: MatrixBatch | None = None,
    order: MatrixBatch | None = None,
) -> None:
    """`reflectors` may be `a`. Column pivoting, whose `order` is written, takes the fused kernel at any size."""
    if a.is_empty:
        chunk.set_identity(q)
        if order and a.cols:
            chunk.kernel(kernels.SWAP, Task(starts_from_identity=True), x=order)
    elif order or is_fused(chunk.device, a.dtype, a.rows, max(a.cols, q.cols if q else 0)):
        chunk.kernel(
            kernels.QR,
            Task(info_a=-1),
            _qr_workspace(a, q, pivots=bool(order)),
            reports=True,
            a=a,
            x=reflectors,
            y=r.triangle(lower=False),
            z=q,
            values=tau,
            pivots=order,
        )
    else:
        _blocked_qr(chunk, a, r, q, reflectors or chunk.temporary("reflectors", a.rows, a.cols, a.dtype), tau)


def _blocked_qr(
    chunk: Chunk, a: MatrixBatch, r: MatrixBatch, q: MatrixBatch | None, factor: MatrixBatch, tau: MatrixBatch | None
) -> None:
    """Each panel's reflectors are I - V Y^H."""
    steps = min(a.rows, a.cols)
    all_v, all_y = chunk.temporary("v", a.rows, steps, a.dtype), chunk.temporary("y", a.rows, steps, a.dtype)
    panels = [(slice(start, None), slice(start, min(start + LEAF, steps))) for start in range(0, steps, LEAF)]

    def reflect(c: MatrixBatch, left: MatrixBatch, right: MatrixBatch) -> None:
        """c -= left right^H c."""
        if c.cols:
            products = chunk.temporary("products", right.cols, c.cols, a.dtype)
            chunk.gemm(products, right.t, c, conjugate_a=True)
            chunk.gemm(c, left, products, alpha=-1, beta=1)

    chunk.check(a, -1)
    chunk.copy(factor, a)
    for rows, cols in panels:
        panel, v, y = factor.block(rows, cols), all_v.block(rows, cols), all_y.block(rows, cols)
        chunk.kernel(
            kernels.QR,
            Task(is_panel=True),
            _qr_workspace(panel, y),
            a=panel,
            x=panel,
            y=v.triangle(lower=True, unit=True),
            z=y,
            values=tau and tau.block(cols),
        )
        reflect(factor.block(rows, slice(cols.stop, None)), v, y)
    chunk.copy(r, factor, Task(below=0))
    if q:
        chunk.set_identity(q)
        for rows, cols in reversed(panels):
            reflect(q.block(rows, rows), all_y.block(rows, cols), all_v.block(rows, cols))


def eigh(
    chunk: Chunk,
    a: MatrixBatch,
    values: MatrixBatch,
    vectors: MatrixBatch | None,
    *,
    lower: bool,
    first_index: int,
    code: int,
) -> None:
    """The values from `first_index` on. A member that is not finite gets `code`."""
    method = spectra.eigh if spectra.is_blocked(chunk, a) else small_spectra.eigh
    method(chunk, a.transposed_if(not lower), values, vectors, conjugates=not lower, first_index=first_index, code=code)


def _blocked_svd(
    chunk: Chunk,
    a: MatrixBatch,
    u: MatrixBatch | None,
    values: MatrixBatch | None,
    vh: MatrixBatch | None,
    cutoff: tuple[float, float] | None,
    rank: MatrixBatch | None,
) -> None:
    """A tall matrix is reduced to the R of its QR first."""
    m, n = a.rows, a.cols
    pair = spectra.bidiagonal_pair(chunk, n, a.dtype)
    scaled = pair.block(slice(n)) if m == n else chunk.temporary("scaled", m, n, a.dtype)
    power = spectra.normalise(chunk, a, scaled, spectra.svd_exponent(a.dtype))
    q = None
    if m > n:
        q = u and chunk.temporary("q", m, u.cols, a.dtype)
        qr(chunk, scaled, r := chunk.temporary("r", n, n, a.dtype), q, reflectors=scaled)
        chunk.pass_over(r, pair.block(slice(n)))
    square_u = chunk.temporary("r", n, n, a.dtype) if q else u
    spectra.svd(chunk, a, pair, power, u=square_u, values=values, vh=vh, cutoff=cutoff, rank=rank)
    if u and q and square_u:
        chunk.gemm(u.block(cols=slice(n)), q.block(cols=slice(n)), square_u)
        chunk.copy(u.block(cols=slice(n, None)), q.block(cols=slice(n, None)))


def svd(
    chunk: Chunk,
    a: MatrixBatch,
    *,
    u: MatrixBatch | None = None,
    values: MatrixBatch | None = None,
    vh: MatrixBatch | None = None,
    cutoff: tuple[float, float] | None = None,
    rank: MatrixBatch | None = None,
) -> None:
    """With an absolute and a relative `cutoff`, u and vh between them take in the values' pseudo-inverse."""
    if a.rows < a.cols:
        a, u, vh = a.t, vh and vh.t, u and u.t
    method = _blocked_svd if spectra.is_blocked(chunk, a) else small_spectra.svd
    method(chunk, a, u, values, vh, cutoff, rank)
