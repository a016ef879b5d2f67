"""QR, and the spectral decompositions."""

from __future__ import annotations

from batchgemm_kernels.abi.lapack_params import Task

from . import kernels, methods, reflections, small_spectra, spectra
from .chunk import Chunk
from .geometry import WorkspaceShape, WorkspaceSpec
from .matrices import MatrixBatch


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
    """`reflectors` may be `a`. With `order`, which it writes, it pivots columns."""
    shape = chunk, a.dtype, a.rows, max(a.cols, q.cols if q else 0)
    if a.is_empty:
        chunk.set_identity(q)
        if order and a.cols:
            chunk.kernel(kernels.SWAP, Task(starts_from_identity=True), x=order)
    elif methods.fits_elimination(*shape) and not methods.is_long(*shape):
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
        reflections.qr(chunk, a, r, q, reflectors, tau, order)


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
    method = small_spectra.eigh if methods.fits_spectrum(chunk, a.dtype, a.rows, a.cols) else spectra.eigh
    method(chunk, a.transposed_if(not lower), values, vectors, conjugates=not lower, first_index=first_index, code=code)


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
    method = small_spectra.svd if methods.fits_spectrum(chunk, a.dtype, a.rows, a.cols) else spectra.svd
    method(chunk, a, u, values, vh, cutoff, rank)
