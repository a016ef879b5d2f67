"""The parameters of the kernels for large members. It imports no Numba, so the host can use it.

Each struct starts with a `Launch` and a `Team`. An operand that is absent has no rows.
"""

from __future__ import annotations

from typing import NamedTuple

from .lapack_params import OperandView, Team

BLOCK = 8  # rows that are eliminated together
SWAPS_AT_ONCE = 32
SCRATCH = 2048  # bytes at the start of a workspace, through which sub-groups reduce
REDUCTION_VECTORS, MERGE_VECTORS, PROBES = 5, 16, 3
KEPT_PRODUCTS = 3  # of a reduction: one that it writes, and two that it reads
GENERAL, UPPER, LOWER, DIAGONAL = range(4)  # where a member of `expm` has its zeros
FIRST_FACTORS, SECOND_FACTORS = range(2)  # the stages of its polynomial


class Launch(NamedTuple):
    parts: int = 1  # the work-groups of one member
    workspace: int = 0  # or a CPU's pool of them
    workspace_size: int = 0  # bytes for one work-group
    pitch: int = 0  # elements from one row of the workspace to the next
    info: int = 0  # if not 0, the address of codes that the kernel's own are merged with
    info_stride: int = 0
    strict: int = 0  # whether negative codes come before LAPACK's
    status: int = 0  # as in `LaunchParams`


class CopyParams(NamedTuple):
    call: Launch
    team: Team
    a: OperandView  # Its band and unit diagonal count. Where x is larger, it continues with zeros.
    x: OperandView
    rows: int
    cols: int
    rows_per_part: int
    mirror: int  # as in `Task`
    conjugates: int
    code: int  # of a member that is not finite
    checks_all: int  # even the elements outside the band
    sums: OperandView  # real; it gets a row for each part, with the sums of the moduli in each column
    norms: OperandView  # real; it gets the largest of each part's sums, or NaN
    column_factors: OperandView  # real
    given_norms: OperandView  # With these, a is divided by the power of two that brings their sum to 2^`exponent`.
    exponent: int
    only_shrinks: int
    power: OperandView  # real; it gets that power


class SwapParams(NamedTuple):
    call: Launch
    team: Team
    x: OperandView
    pivots: OperandView
    offset: int  # the pivots count from so many rows before the first
    undoes: int
    first_skipped: int  # columns that are swapped already
    skipped: int
    tile_cols: int


class SubstitutionParams(NamedTuple):
    call: Launch
    team: Team
    t: OperandView  # It is upper if it has diagonals above.
    b: OperandView
    x: OperandView
    conjugates: int
    scales: int
    alpha_real: int  # bits
    alpha_imag: int
    tile_cols: int  # on a GPU, a power of two


class LuPanelParams(NamedTuple):
    call: Launch
    team: Team
    a: OperandView  # with no more columns than rows
    pivots: OperandView
    offset: int  # is added to pivots and codes


class QrPanelParams(NamedTuple):
    call: Launch
    team: Team
    a: OperandView  # Its upper triangle becomes R.
    order: OperandView  # int32; with it, the longest column that is left comes next
    v: OperandView  # It gets the reflectors, with their ones and zeros.
    taus: OperandView  # a row for each: tau, and its reciprocal


class ReflectionParams(NamedTuple):
    call: Launch
    team: Team
    reflectors: OperandView  # as contiguous rows that end in a strip of zeros
    columns: OperandView  # likewise
    taus: OperandView


class ConditionParams(NamedTuple):
    call: Launch
    team: Team
    factor: OperandView
    method: int
    sums: OperandView  # of the matrix
    inverse_sums: OperandView  # With these, the factor is not needed.
    rcond: OperandView


class ReductionParams(NamedTuple):
    call: Launch
    team: Team
    a: OperandView  # Its rows are contiguous, and end in zeros. For a bidiagonal form, its adjoint follows below it.
    reflectors: OperandView  # a row like a's for each step
    taus: OperandView  # as for a panel
    products: OperandView  # rows like a's, which pass from step to step
    bands: OperandView  # real: the diagonal and the links, by turns
    n: int
    is_bidiagonal: int
    first_step: int
    end_step: int


class LeafParams(NamedTuple):
    call: Launch
    team: Team
    diagonal: OperandView
    links: OperandView
    is_bidiagonal: int
    padded: OperandView  # two columns: the scaled diagonal and links, with their padding
    leaves: OperandView  # one below the other
    left: OperandView  # like the leaves; it gets identities
    values: OperandView  # it gets zeros
    power: OperandView  # that the matrix was divided by, or NaN


class MergeParams(NamedTuple):
    """A member of this launch is one block of a matrix."""

    call: Launch
    team: Team
    padded: OperandView
    values: OperandView  # those of both halves, which the block's own replace
    last_row: OperandView  # of the upper half's (right) vectors, as a column
    first_row: OperandView  # and of the lower half's
    right: OperandView  # It gets the vectors, in the basis of the halves' vectors.
    left: OperandView
    is_bidiagonal: int


class ValueParams(NamedTuple):
    call: Launch
    team: Team
    found: OperandView  # the scaled values
    power: OperandView  # of the leaves
    earlier_power: OperandView  # that the dense matrix was divided by
    codes: OperandView  # of the leaves and the merges
    code: int  # of a member that is not finite
    given: OperandView  # the matrix of an SVD
    is_complex: int
    diagonal: OperandView  # of its bidiagonal form
    links: OperandView
    values: OperandView
    factors: OperandView  # It gets two columns, whose product is the values' pseudo-inverse.
    absolute_cutoff: int  # bits
    relative_cutoff: int
    rank: OperandView


class ScalingParams(NamedTuple):
    call: Launch
    team: Team
    a: OperandView
    power: OperandView  # that a was divided by, before its powers were taken
    sums: OperandView  # of its powers 2, 3 and 6, one below the other
    state: OperandView  # real; it gets the factor of the divided a, the number of squarings, and where the zeros are
    bands: OperandView  # It gets a triangular member's diagonal and links, by turns.
    sizes: OperandView  # int32; it gets n or 0 for each product: those of the polynomial's two places, and the squares


class PolynomialParams(NamedTuple):
    call: Launch
    team: Team
    state: OperandView
    a: OperandView  # This and the rest have contiguous rows of whole strips.
    powers: OperandView  # one below the other
    terms: OperandView  # three matrices
    stage: int
    rows_per_part: int


class SquaringParams(NamedTuple):
    call: Launch
    team: Team
    state: OperandView
    bands: OperandView
    x: OperandView
    spare: OperandView
    launched: int  # squarings that have a product of their own
    remaining: int  # of those
