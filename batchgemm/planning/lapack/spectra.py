"""`eigh` and `svd` of large members: a reduction, divide and conquer, and the reflectors applied in blocks."""

from __future__ import annotations

import numpy as np

from batchgemm_kernels.abi.blocked_params import KEPT_PRODUCTS, REDUCTION_VECTORS, ReductionParams
from batchgemm_kernels.abi.lapack_params import ALL, HERMITIAN

from ...core.arithmetic import ceil_div
from ...core.dtypes import real_type
from . import reflections
from .chunk import Chunk
from .divide_and_conquer import eigh_tridiagonal, svd_bidiagonal
from .eliminations import team_size
from .matrices import MatrixBatch
from .spread import Field, SpreadKernel, Strips, Workspace

_REDUCTION = SpreadKernel("reduction", "reduction:reduction_kernel", ReductionParams)
_BUT_FIRST = slice(1, None)
_SVD_HEADROOM = 25  # bits. The fewer, the more small values stay clear of underflow. Reflections take under 20.
# The bytes that are worth a launch for each step: of a whole matrix on a GPU, and of each part on a CPU.
_MIN_SHARED_MATRIX, _MIN_PART = 200 << 10, 256 << 10
_GROUPS_PER_UNIT = 2


def normalise(
    chunk: Chunk, a: MatrixBatch, to: MatrixBatch, exponent: int, code: int = -1, **fields: Field
) -> MatrixBatch:
    """Bring a's norm to about 2^exponent. It returns the power of two that it divided by, or NaN."""
    sums = chunk.column_sums("reduction: column sums", a)
    norms, power = (
        chunk.temporary("reduction: norms", sums.rows, 1, sums.dtype),
        chunk.temporary("reduction: power", 1, 1, sums.dtype),
    )
    chunk.pass_over(a, sums=sums, norms=norms, code=code, checks_all=chunk.checks_finite and a.above != ALL)
    chunk.pass_over(a, to, given_norms=norms, exponent=exponent, power=power, **fields)
    return power


def _parts(strips: Strips, members: int, rows: int, per_group: int) -> int:
    """Among how many work-groups a step with so many rows left should be shared, though it then needs a launch."""
    units, size = strips.device.compute_units, rows * rows * strips.scalar.size
    if strips.on_gpu:
        is_worth_it = 2 * members <= units and size > _MIN_SHARED_MATRIX
        return min(ceil_div(rows, per_group), _GROUPS_PER_UNIT * units // members) if is_worth_it else 1
    return max(min(units // members, size // _MIN_PART), 1)


def _reduce(chunk: Chunk, a: MatrixBatch, n: int) -> tuple[MatrixBatch, MatrixBatch, MatrixBatch, MatrixBatch]:
    """The diagonal, the links, and each step's reflector and taus. A bidiagonal form has 2 n rows and steps."""
    strips, steps, dtype = chunk.strips(a.dtype), a.rows, a.dtype
    reflectors = chunk.padded_temporary("reduction: reflectors as rows", steps, n, dtype)
    taus, bands = (
        chunk.temporary("reduction: taus", steps, 2, dtype),
        chunk.temporary("reduction: bands", 2 * n, 1, real_type(dtype)),
    )
    products = chunk.padded_temporary("reduction: products", KEPT_PRODUCTS, n, dtype)
    parts_of_one = strips.scalar.parts
    if strips.on_gpu:
        shared = strips.team(256, rows=2, cols=4 // parts_of_one)
        alone = strips.team(team_size(chunk, 2 * n, 256 if n <= 160 else 512), rows=4 // parts_of_one, cols=2)
    else:
        shared = alone = strips.team(1, rows=max(strips.device.vector_unit.registers // 8 // parts_of_one, 1))
    per_group = shared.size // shared.width * shared.rows
    turns: list[dict[str, int]] = []
    for step in range(steps):
        parts = _parts(strips, chunk.members, n - step * n // steps, per_group)
        if parts == 1:
            break
        turns.append({"parts": parts, "first_step": step, "end_step": step + 1})
    rest = [{"parts": 1, "first_step": len(turns), "end_step": steps}]
    fields = {"a": a, "reflectors": reflectors, "taus": taus, "products": products, "bands": bands}
    for team, launches in (shared, turns), (alone, rest):
        if launches:
            workspace = Workspace(REDUCTION_VECTORS, strips.pitch(n))
            chunk.spread(_REDUCTION, dtype, team, launches, workspace, n=n, is_bidiagonal=steps > n, **fields)
    return bands.block(slice(0, None, 2)), bands.block(slice(1, -1, 2)), reflectors, taus


def eigh(
    chunk: Chunk,
    a: MatrixBatch,
    values: MatrixBatch,
    vectors: MatrixBatch | None,
    *,
    conjugates: bool,
    first_index: int,
    code: int,
) -> None:
    """From the lower triangle."""
    n, reduced = a.rows, chunk.with_padding("reduction: matrix", a.rows, a.rows, a.dtype)
    exponent = int(np.finfo(a.dtype).maxexp) // 4
    power = normalise(chunk, a.triangle(lower=True), reduced, exponent, code, mirror=HERMITIAN, conjugates=conjugates)
    diagonal, links, reflectors, taus = _reduce(chunk, reduced, n)
    eigh_tridiagonal(chunk, diagonal, links, values, vectors, first_index=first_index, code=code, power=power)
    if vectors:
        reflections.apply_reflectors(chunk, vectors.block(_BUT_FIRST), reflectors.t.block(_BUT_FIRST), taus)


def svd(
    chunk: Chunk,
    a: MatrixBatch,
    u: MatrixBatch | None,
    values: MatrixBatch | None,
    vh: MatrixBatch | None,
    cutoff: tuple[float, float] | None,
    rank: MatrixBatch | None,
) -> None:
    """Of a square matrix, or of a tall one through the R of its QR."""
    m, n, dtype = a.rows, a.cols, a.dtype
    pair = chunk.with_padding("reduction: matrix", 2 * n, n, dtype)
    square, adjoint = pair.block(slice(n)), pair.block(slice(n, None))
    scaled = square if m == n else chunk.temporary("reduction: scaled", m, n, dtype)
    power = normalise(chunk, a, scaled, np.finfo(dtype).maxexp - _SVD_HEADROOM)
    q, square_u = None, u
    if m > n:
        q, r = u and chunk.temporary("reduction: q", m, u.cols, dtype), chunk.temporary("reduction: r", n, n, dtype)
        reflections.qr(chunk, scaled, r, q, compensates=True)
        chunk.pass_over(r, square)
        square_u = u and r
    chunk.pass_over(square.block(cols=slice(n)).t, adjoint, conjugates=True)
    diagonal, links, reflectors, taus = _reduce(chunk, pair, n)
    v = vh and vh.t
    svd_bidiagonal(chunk, diagonal, links, power, a, u=square_u, values=values, v=v, cutoff=cutoff, rank=rank)
    if not (u and square_u and v):
        return
    left, right = slice(0, None, 2), slice(1, None, 2)
    reflections.apply_reflectors(chunk, square_u, reflectors.block(left).t, taus.block(left))
    of_rows = reflectors.block(right, _BUT_FIRST).t
    reflections.apply_reflectors(chunk, v.block(_BUT_FIRST), of_rows, taus.block(right), conjugates=True)
    if q:
        chunk.gemm(u.block(cols=slice(n)), q.block(cols=slice(n)), square_u)
        chunk.copy(u.block(cols=slice(n, None)), q.block(cols=slice(n, None)))
