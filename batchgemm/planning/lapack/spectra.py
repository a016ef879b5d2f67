"""`eigh` and `svd` of large members: a reduction, divide and conquer, and the reflectors applied in blocks."""

from __future__ import annotations

import numpy as np

from batchgemm_kernels.abi.blocked_params import KEPT_PRODUCTS, REDUCTION_VECTORS, ReductionParams
from batchgemm_kernels.abi.lapack_params import ALL, HERMITIAN

from ...core.arithmetic import ceil_div
from ...core.dtypes import DType, real_type
from . import eliminations
from .chunk import Chunk
from .divide_and_conquer import eigh_tridiagonal, svd_bidiagonal
from .eliminations import TUNE
from .matrices import MatrixBatch
from .spread import Field, SpreadKernel, Strips, Workspace

_REDUCTION = SpreadKernel("reduction", "reduction:reduction_kernel", ReductionParams)


def is_blocked(chunk: Chunk, a: MatrixBatch) -> bool:
    return a.cols > TUNE.get("spectral", 48)


def svd_exponent(dtype: DType) -> int:
    """The higher, the more small values stay clear of underflow. Reflections multiply by less than 2^20."""
    return int(np.finfo(dtype).maxexp) - 25


def normalise(chunk: Chunk, a: MatrixBatch, to: MatrixBatch, exponent: int, code: int = -1, **fields: Field) -> MatrixBatch:
    """Bring a's norm to about 2^exponent. It returns the power of two that it divided by, or NaN."""
    sums = chunk.column_sums("column sums", a)
    norms, power = chunk.temporary("norms", sums.rows, 1, sums.dtype), chunk.temporary("power", 1, 1, sums.dtype)
    chunk.pass_over(a, sums=sums, norms=norms, code=code, checks_all=chunk.checks_finite and a.above != ALL)
    chunk.pass_over(a, to, given_norms=norms, exponent=exponent, power=power, **fields)
    return power


def _with_padding(a: MatrixBatch) -> MatrixBatch:
    return a._replace(cols=a.row_stride // a.col_stride)


def bidiagonal_pair(chunk: Chunk, n: int, dtype: DType) -> MatrixBatch:
    """Room for a matrix above its adjoint, with the columns of the padding."""
    return _with_padding(chunk.padded_temporary("reduced", 2 * n, n, dtype))


def _parts(strips: Strips, members: int, rows: int, per_group: int) -> int:
    """Among how many work-groups a step with so many rows left should be shared, though it then needs a launch."""
    units, size = strips.device.compute_units, rows * rows * strips.scalar.size
    if strips.on_gpu:
        is_worth_it = 2 * members <= units and size > TUNE.get("spread_gpu", 200 << 10)
        return min(ceil_div(rows, per_group), TUNE.get("waves", 2) * units // members) if is_worth_it else 1
    return max(min(units // members, size // TUNE.get("spread_cpu", 256 << 10)), 1)


def _reduce(chunk: Chunk, a: MatrixBatch, n: int) -> tuple[MatrixBatch, MatrixBatch, MatrixBatch, MatrixBatch]:
    """The diagonal, the links, and each step's reflector and taus. A bidiagonal form has 2 n rows and steps."""
    strips, steps, dtype = chunk.strips(a.dtype), a.rows, a.dtype
    reflectors = chunk.padded_temporary("reflectors as rows", steps, n, dtype)
    taus, bands = chunk.temporary("taus", steps, 2, dtype), chunk.temporary("bands", 2 * n, 1, real_type(dtype))
    products = chunk.padded_temporary("products", KEPT_PRODUCTS, n, dtype)
    parts_of_one = strips.scalar.parts
    if strips.on_gpu:
        shared = strips.team(TUNE.get("red_shared", 256), rows=TUNE.get("red_shared_rows", 2), cols=4 // parts_of_one)
        alone = strips.team(TUNE.get("red_alone", 256 if n <= 160 else 512), rows=4 // parts_of_one, cols=TUNE.get("red_cols", 2))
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


def _reflect(chunk: Chunk, z: MatrixBatch, reflectors: MatrixBatch, taus: MatrixBatch, conjugates: bool = False) -> None:
    """z = H_0 H_1 ... z, where reflector k is zero before element k.

    A block of them is I - V T V^H. The inverse of T is the upper triangle of V^H V, with 1 / tau on its diagonal.
    """
    count, spec = z.rows, TUNE["spec"]
    width = TUNE.get("reflect", 64 if chunk.strips(z.dtype).on_gpu or count > 256 else 32)
    for start in reversed(range(0, count, width)):
        taken, rest = slice(start, min(start + width, count)), slice(start, None)
        v, c = reflectors.block(taken, rest).t, z.block(rest)
        inverse = chunk.temporary("inverse of t", v.cols, v.cols, z.dtype)
        products = chunk.padded_temporary("reflected", v.cols, z.cols, z.dtype)
        chunk.gemm(inverse, v.t, v, conjugate_a=True, specialises=spec)
        chunk.convert(inverse.diagonal(), taus.block(taken, slice(1, 2)))
        chunk.gemm(products, v.t, c, conjugate_a=not conjugates, specialises=spec)
        eliminations.substitute(chunk, inverse.triangle(lower=False), products, products, conjugates=conjugates)
        chunk.gemm(c, v, products, alpha=-1, beta=1, conjugate_a=conjugates, specialises=spec)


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
    n, reduced = a.rows, _with_padding(chunk.padded_temporary("reduced", a.rows, a.rows, a.dtype))
    exponent = int(np.finfo(a.dtype).maxexp) // 4
    power = normalise(chunk, a.triangle(lower=True), reduced, exponent, code, mirror=HERMITIAN, conjugates=conjugates)
    diagonal, links, reflectors, taus = _reduce(chunk, reduced, n)
    eigh_tridiagonal(chunk, diagonal, links, values, vectors, first_index=first_index, code=code, power=power)
    if vectors:
        _reflect(chunk, vectors.block(slice(1, None)), reflectors.block(cols=slice(1, None)), taus)


def svd(
    chunk: Chunk,
    given: MatrixBatch,
    pair: MatrixBatch,
    power: MatrixBatch,
    *,
    u: MatrixBatch | None,
    values: MatrixBatch | None,
    vh: MatrixBatch | None,
    cutoff: tuple[float, float] | None,
    rank: MatrixBatch | None,
) -> None:
    """Of the square matrix that `given` has become at the top of a `bidiagonal_pair`, times `power`."""
    n = pair.rows // 2
    chunk.pass_over(pair.block(slice(n), slice(n)).t, pair.block(slice(n, None)), conjugates=True)
    diagonal, links, reflectors, taus = _reduce(chunk, pair, n)
    v = vh and vh.t
    svd_bidiagonal(chunk, diagonal, links, power, given, u=u, values=values, v=v, cutoff=cutoff, rank=rank)
    if u and v:
        left, right = slice(0, None, 2), slice(1, None, 2)
        _reflect(chunk, u, reflectors.block(left), taus.block(left))
        _reflect(chunk, v.block(slice(1, None)), reflectors.block(right, slice(1, None)), taus.block(right), True)
