"""The matrix exponential: one kernel for a small member, and products for a large one."""

from __future__ import annotations

import numpy as np

from batchgemm_kernels.abi.blocked_params import (
    FIRST_FACTORS,
    SECOND_FACTORS,
    PolynomialParams,
    ScalingParams,
    SquaringParams,
)
from batchgemm_kernels.abi.lapack_params import Task

from ...core.dtypes import INDEX, real_type
from . import kernels, methods, passes
from .chunk import Chunk
from .geometry import WorkspaceShape, WorkspaceSpec
from .matrices import MatrixBatch
from .spectra import normalise
from .spread import SpreadKernel

_SCALING = SpreadKernel("scaling of expm", "exponential:scaling_kernel", ScalingParams)
_POLYNOMIAL = SpreadKernel("polynomial of expm", "exponential:polynomial_kernel", PolynomialParams)
_SQUARING = SpreadKernel("squaring of expm", "exponential:squaring_kernel", SquaringParams)


def _launched_squarings(n: int) -> int:
    """An idle product costs a launch, and a squaring beyond them the time of one work-group."""
    return 8 if n <= 64 else 16 if n <= 256 else 32


def _in_one_kernel(chunk: Chunk, a: MatrixBatch, x: MatrixBatch) -> None:
    n = a.rows
    workspace = WorkspaceSpec(
        a=WorkspaceShape(n, 2 * n, by_columns=False),
        b=WorkspaceShape(5 * n, n, by_columns=False),
        reals=WorkspaceShape(n, 2),
    )
    chunk.kernel(kernels.EXPM, Task(info_a=-1), workspace, reports=True, a=a, x=x)


def _thirds(matrices: MatrixBatch) -> list[MatrixBatch]:
    n = matrices.rows // 3
    return [matrices.block(slice(top, top + n)) for top in range(0, 3 * n, n)]


def _by_products(chunk: Chunk, a: MatrixBatch, x: MatrixBatch) -> None:
    """`kernels/blocked/exponential.py` has the method."""
    n, dtype, strips = a.rows, a.dtype, chunk.strips(a.dtype)
    scaled = chunk.padded_temporary("expm: scaled", n, n, dtype)
    powers, terms = (chunk.padded_temporary(name, 3 * n, n, dtype) for name in ("expm: powers", "expm: terms"))
    (square, cube, sixth), (first, second, g) = _thirds(powers), _thirds(terms)
    power = normalise(chunk, a, scaled, np.finfo(dtype).maxexp // 6 - 2, only_shrinks=True)
    chunk.gemm(square, scaled, scaled)
    chunk.gemm(cube, square, scaled)
    chunk.gemm(sixth, cube, cube)
    sums = chunk.column_sums("expm: sums of powers", square, copies=3)
    chunk.of(3 * chunk.members).pass_over(powers.split(3), sums=sums.split(3))

    launched, team = _launched_squarings(n), strips.team(256)
    state, bands = (
        chunk.temporary("expm: state", 3, 1, real_type(dtype)),
        chunk.temporary("expm: bands", 2 * n, 1, dtype),
    )
    sizes = chunk.temporary("expm: sizes", 2 + launched, 1, INDEX)
    chunk.spread(_SCALING, dtype, team, a=a, power=power, sums=sums, state=state, bands=bands, sizes=sizes)

    def combine(stage: int) -> None:
        cut = passes.by_rows(strips, chunk.members, n, n)
        fields = {"state": state, "a": scaled, "powers": powers, "terms": terms}
        chunk.spread(_POLYNOMIAL, dtype, cut.team, cut.parts, stage=stage, rows_per_part=cut.length, **fields)

    def size(index: int) -> MatrixBatch:
        return sizes.block(slice(index, index + 1))

    combine(FIRST_FACTORS)
    chunk.gemm(g, first, second, beta=1)
    combine(SECOND_FACTORS)
    places = x, scaled  # A member starts in the one from which its squarings lead to x.
    for index, place in enumerate(places):
        chunk.gemm(place, first, g, beta=1, c=second, size=size(index))
    for remaining in range(launched, -1, -1):
        here, there = places[remaining % 2], places[1 - remaining % 2]
        fields = {"state": state, "bands": bands, "x": here, "spare": there}
        chunk.spread(_SQUARING, dtype, team, launched=launched, remaining=remaining, **fields)
        if remaining:
            chunk.gemm(there, here, here, size=size(1 + remaining))


def expm(chunk: Chunk, a: MatrixBatch, x: MatrixBatch) -> None:
    if methods.fits_exponential(chunk, a.dtype, a.rows):
        _in_one_kernel(chunk, a, x)
    else:  # The exponential of the transpose is the transpose of the exponential.
        is_transposed = x.by_rows != x
        _by_products(chunk, a.transposed_if(is_transposed), x.transposed_if(is_transposed))
