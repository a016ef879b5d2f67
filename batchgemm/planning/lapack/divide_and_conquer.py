"""The values and vectors of large tridiagonal and bidiagonal matrices, by divide and conquer.

All blocks of a level have one size, so they are the members of one launch, and one product gives their vectors. No
step depends on the data. Where only values are wanted, a block keeps only the first and last rows of its vectors.
"""

from __future__ import annotations

from typing import NamedTuple

from batchgemm_kernels.abi.blocked_params import MERGE_VECTORS, LeafParams, MergeParams, ValueParams

from ...core.arithmetic import ceil_div, power_of_two
from ...core.dtypes import INDEX
from . import small_spectra
from .chunk import Chunk
from .matrices import MatrixBatch
from .spread import Field, SpreadKernel, Workspace

_LEAVES = SpreadKernel("leaves", "leaves:leaves_kernel", LeafParams)
_MERGE = SpreadKernel("merge", "merge:merge_kernel", MergeParams, reports=True)
_VALUES = SpreadKernel("values", "values:values_kernel", ValueParams, reports=True)
_MERGE_TEAMS = 32, 256, 1024  # Each size is one more kernel.
_CPU_LEAF, _GPU_LEAF = 24, 8  # the largest sides


class Spectrum(NamedTuple):
    """Of the padded matrix, before the last product."""

    values: MatrixBatch  # scaled
    power: MatrixBatch
    codes: MatrixBatch
    right: tuple[MatrixBatch, MatrixBatch]  # the halves' vectors, one below the other, and the whole's in their basis
    left: tuple[MatrixBatch, MatrixBatch] | None


def _vectors(chunk: Chunk, side: str, level: int, rows: int, cols: int, like: MatrixBatch) -> MatrixBatch:
    """Levels take two temporaries by turns."""
    return chunk.temporary(f"merges: {side} vectors {level % 2}", rows, cols, like.dtype)


def _joined(chunk: Chunk, side: str, level: int, halves: MatrixBatch, basis: MatrixBatch) -> MatrixBatch:
    count = halves.members // chunk.members
    vectors = _vectors(chunk, side, level, count * halves.rows, basis.cols, basis)
    chunk.gemm(vectors.split(count), halves, basis.split(count), is_one_of_many=True)
    return vectors.split(count // 2)


def _conquer(
    chunk: Chunk, diagonal: MatrixBatch, links: MatrixBatch, *, is_bidiagonal: bool, has_vectors: bool
) -> Spectrum:
    dtype, strips = diagonal.dtype, chunk.strips(diagonal.dtype)
    least = diagonal.rows + is_bidiagonal  # The last row of a bidiagonal matrix is not used.
    count = max(power_of_two(ceil_div(least, _GPU_LEAF if strips.on_gpu else _CPU_LEAF)), 2)
    side = max(ceil_div(least, count), 2)
    total, has_left = count * side, is_bidiagonal and has_vectors
    padded, values = (
        chunk.temporary("merges: padded", total, 2, dtype),
        chunk.temporary("merges: scaled values", total, 1, dtype),
    )
    power, codes = (
        chunk.temporary("merges: power of the bands", 1, 1, dtype),
        chunk.temporary("merges: codes", count, 1, INDEX),
    )
    leaves = chunk.temporary("merges: right basis", total, side, dtype)
    right = _vectors(chunk, "right", 0, total, side, diagonal)
    left = _vectors(chunk, "left", 0, total, side, diagonal) if is_bidiagonal else None
    given = {"diagonal": diagonal, "links": links, "padded": padded, "leaves": leaves, "values": values, "power": power}
    chunk.spread(_LEAVES, dtype, strips.team(256), is_bidiagonal=is_bidiagonal, left=left, **given)

    blocks, used = chunk.of(chunk.members * count, codes.split(count)), slice(side - 1)
    right = right.split(count)
    if left:
        left = left.split(count)
        tall = leaves.split(count).block(used).t
        small_spectra.svd(blocks, tall, right, values.split(count).block(used), left.block(used, used).t)
    else:
        small_spectra.eigh(blocks, leaves.split(count), values.split(count), right)

    for level in range(1, count.bit_length()):
        count, side = count // 2, side * 2
        blocks = chunk.of(chunk.members * count, codes.split(count))
        blocks.has_codes = True
        if not has_vectors:
            right = right.block(slice(None, None, right.rows - 1))
        right_basis = chunk.temporary("merges: right basis", total, side, dtype)
        left_basis = chunk.temporary("merges: left basis", total, side, dtype) if has_left else None
        blocks.spread(
            _MERGE,
            dtype,
            strips.team(next((items for items in _MERGE_TEAMS if side <= items), _MERGE_TEAMS[-1])),
            1,
            Workspace(MERGE_VECTORS, strips.pitch(side)),
            padded=padded.split(count),
            values=values.split(count),
            last_row=right.every_second(0).block(slice(-1, None)).t,
            first_row=right.every_second(1).block(slice(1)).t,
            right=right_basis.split(count),
            left=left_basis and left_basis.split(count),
            is_bidiagonal=is_bidiagonal,
        )
        if count == 1:
            break
        right = _joined(chunk, "right", level, right, right_basis)
        left = left and left_basis and _joined(chunk, "left", level, left, left_basis)
    return Spectrum(values, power, codes, (right, right_basis), (left, left_basis) if left and left_basis else None)


def _write_vectors(chunk: Chunk, to: MatrixBatch, factors: tuple[MatrixBatch, MatrixBatch], first: int) -> None:
    """Those from the column `first` on, without the rows of the padding."""
    halves, basis = factors
    half, cols = halves.rows, slice(first, first + to.cols)
    real = to if to.dtype == basis.dtype else chunk.temporary("merges: real vectors", to.rows, to.cols, basis.dtype)
    for index in range(2):
        rows = slice(index * half, (index + 1) * half)
        target = real.block(rows)
        chunk.gemm(
            target, halves.every_second(index).block(slice(target.rows)), basis.block(rows, cols), is_one_of_many=True
        )
    if real is not to:
        chunk.convert(to, real)


def _finish(chunk: Chunk, spectrum: Spectrum, wanted: slice, **fields: Field) -> None:
    found = spectrum.values.block(wanted)
    team = chunk.strips(found.dtype).team(256)
    chunk.spread(_VALUES, found.dtype, team, found=found, power=spectrum.power, codes=spectrum.codes, **fields)


def eigh_tridiagonal(
    chunk: Chunk,
    diagonal: MatrixBatch,
    links: MatrixBatch,
    values: MatrixBatch,
    vectors: MatrixBatch | None,
    *,
    first_index: int = 0,
    code: int = -1,
    power: MatrixBatch | None = None,
) -> None:
    """The values from `first_index` on, times `power`. A member that is not finite gets `code`."""
    spectrum = _conquer(chunk, diagonal, links, is_bidiagonal=False, has_vectors=bool(vectors))
    _finish(
        chunk, spectrum, slice(first_index, first_index + values.rows), values=values, earlier_power=power, code=code
    )
    if vectors:
        _write_vectors(chunk, vectors, spectrum.right, first_index)


def svd_bidiagonal(
    chunk: Chunk,
    diagonal: MatrixBatch,
    links: MatrixBatch,
    power: MatrixBatch,
    given: MatrixBatch,
    *,
    u: MatrixBatch | None,
    values: MatrixBatch | None,
    v: MatrixBatch | None,
    cutoff: tuple[float, float] | None,
    rank: MatrixBatch | None,
) -> None:
    """Of the upper bidiagonal form of `given`, times `power`. With a `cutoff`, u and v take in pinv(S)."""
    n, spectrum = diagonal.rows, _conquer(chunk, diagonal, links, is_bidiagonal=True, has_vectors=bool(u))
    first = spectrum.values.rows - 1 - n  # The padding's values come before.
    factors = chunk.temporary("merges: inverse factors", n, 2, diagonal.dtype) if cutoff else None
    fields = {"diagonal": diagonal, "links": links, "values": values, "factors": factors, "rank": rank}
    cutoffs = small_spectra.cutoff_params(chunk, diagonal, cutoff)
    _finish(
        chunk,
        spectrum,
        slice(first, first + n),
        earlier_power=power,
        code=-1,
        given=given,
        is_complex=given.dtype.kind == "c",
        **fields,
        **cutoffs,
    )
    for index, (vectors, product) in enumerate([(u, spectrum.left), (v, spectrum.right)]):
        if vectors and product:
            _write_vectors(chunk, vectors, product, first)
            if factors:
                chunk.pass_over(vectors, vectors, column_factors=factors.block(cols=slice(index, index + 1)).t)
