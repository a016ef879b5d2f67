"""The parameters of the factorisation kernels. It imports no Numba, so the host can use it."""

from __future__ import annotations

from typing import NamedTuple

PANEL = 4  # columns that are eliminated together, so that the rest of a matrix is read a quarter as often
MAX_TOGETHER = 4  # the largest `Team.together`
MAX_HELD_COLUMNS = 36  # of a row that a work-item keeps in registers
SUM_BLOCK = 16  # terms of a compensated sum that are added plainly
ALL = 1 << 30  # diagonals: the band that is a whole matrix

LU, CHOLESKY, TRIANGULAR = range(3)
SYMMETRIC, HERMITIAN = 1, 2
POWERS, SQUARES, LARGEST, SMALLEST, NONZEROS = range(5)
LEFT_HALF, RIGHT_HALF, INSIDE_CIRCLE, OUTSIDE_CIRCLE = range(4)
INSEPARABLE, LEFT_ITS_REGION = 2, 3  # the codes of a Schur form that cannot be sorted


class OperandView(NamedTuple):
    """An operand, with strides in bytes. One that is absent has no rows."""

    address: int = 0
    batch_stride: int = 0
    row_stride: int = 0
    col_stride: int = 0
    rows: int = 0
    cols: int = 0
    below: int = ALL  # diagonals; what lies outside them is read, or written, as zero
    above: int = ALL
    unit: int = 0  # whether its diagonal is written as ones


class OperandViews(NamedTuple):
    a: OperandView = OperandView()  # inputs
    b: OperandView = OperandView()
    x: OperandView = OperandView()  # results
    y: OperandView = OperandView()
    z: OperandView = OperandView()
    values: OperandView = OperandView()  # a vector
    pivots: OperandView = OperandView()  # int32, from 0; a second column holds the high halves of 64-bit ones
    summary: OperandView = OperandView()  # one number: a reciprocal condition number (see lapack/solve.py), or a rank
    info: OperandView = OperandView()  # int32


class WorkspaceView(NamedTuple):
    """A matrix in a team's workspace, in bytes."""

    start: int = 0
    row_stride: int = 0
    col_stride: int = 0


class WorkspaceViews(NamedTuple):
    a: WorkspaceView = WorkspaceView()
    b: WorkspaceView = WorkspaceView()
    vectors: WorkspaceView = WorkspaceView()  # columns of the kernel's type
    reals: WorkspaceView = WorkspaceView()  # and of real numbers
    size: int = 0  # from one team's workspace to the next's


class Team(NamedTuple):
    """The work-items that share a member. It is always compiled in, and its sizes are powers of two."""

    size: int = 1  # work-items
    width: int = 1  # of those, how many share a sub-group
    log2_width: int = 0  # log2(width)
    log2_sub_group: int = 0  # log2 of the sub-group's size
    teams: int = 1  # in a group
    rows: int = 1  # that a work-item updates together in an elimination
    cols: int = 1  # and columns
    together: int = 1  # lines that it reflects or rotates together
    compensates: int = 0  # whether lines are so long that sums along them need it
    holds_rows: int = 0  # whether a specialised LU keeps a row in the registers of each work-item


class Task(NamedTuple):
    """A kernel's options. Those that only one kernel reads carry its name."""

    method: int = LU
    factors: int = 0  # or else `a` is a factor already
    below: int = ALL  # the diagonals of `a` that count
    above: int = ALL
    mirror: int = 0  # its upper triangle follows from the lower one
    conjugates: int = 0
    unit: int = 0  # its diagonal counts as ones
    adjoint: int = 0  # solve: the system is with a^H
    scales: int = 0  # solve: b is multiplied by alpha
    applies_structure: int = 0  # solve: the band, the mirror and the conjugation must be written into the workspace
    finds_zero_diagonal: int = 0  # check: a zero on the diagonal gets LAPACK's code
    undoes_swaps: int = 0  # swap: the pivots are applied backwards
    starts_from_identity: int = 0  # swap: an int32 x starts as 0, 1, 2...
    norm: int = POWERS  # norm: how a row is reduced
    has_negative_order: int = 0  # norm
    has_general_order: int = 0  # norm: the order is neither 1 nor 2
    is_panel: int = 0  # bands: columns are eliminated a panel at a time
    pseudo_inverts: int = 0  # svd: U and Vh between them take in the pseudo-inverse of S
    balances: int = 0  # schur: rows and columns are scaled too, as for eigenvectors
    region: int = 0  # reorder: where the eigenvalues lie that come first
    info_a: int = 0  # the `info` of a member whose operand is not finite
    info_b: int = 0
    strict: int = 0  # whether those come before LAPACK's codes
    merges: int = 0  # whether `info` holds the codes of an earlier kernel


class LaunchParams(NamedTuple):
    """What changes from launch to launch. Like the operands' addresses, it is never compiled in."""

    members: int = 0
    units_per_group: int = 1
    workspace: int = 0  # or a CPU's pool of them
    offset: int = 0  # of a block in its matrix; it is added to pivots and to LAPACK's codes
    status: int = 0  # if not 0, the address of an int32 that becomes 1 when any member fails or is ill-conditioned
    alpha_real: int = 0  # solve; this and the next five are the bits of real numbers
    alpha_imag: int = 0
    order: int = 0  # norm
    fraction: int = 0  # power: the exponent's fractional part
    absolute_cutoff: int = 0  # svd
    relative_cutoff: int = 0
    first_index: int = 0  # eigh: that of the first value that is wanted
    min_rank: int = 0  # norm: a member of lower rank gets NaN
    whole_power: int = 0  # power: the exponent's whole part


class LapackParams(NamedTuple):
    call: LaunchParams
    views: OperandViews
    workspace_views: WorkspaceViews
    team: Team
    task: Task


class ResidentParams(LapackParams):
    """Those of a stage of a fused kernel. Its operands are in the workspace, as `lapack/resident.py` has it."""


class Filling(NamedTuple):
    """A result to overwrite, 32 bits at a time. One that is absent has no rows."""

    address: int = 0
    batch_stride: int = 0
    row_stride: int = 0
    col_stride: int = 0
    rows: int = 0
    cols: int = 0
    words: int = 0  # 32-bit words in an element
    bits: int = 0  # that every word gets


class Fillings(NamedTuple):
    first: Filling = Filling()
    second: Filling = Filling()
    third: Filling = Filling()
    fourth: Filling = Filling()


class InvalidationParams(NamedTuple):
    members: int
    members_per_item: int
    info: int  # an address
    info_stride: int
    failing_bits: int  # a code with one of these is a failure
    results: Fillings
