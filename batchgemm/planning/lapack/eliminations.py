"""Substitution, Cholesky and LU of large members: thin kernels on the diagonal, and `gemm` for the rest."""

from __future__ import annotations

from batchgemm_kernels.abi.blocked_params import BLOCK, PROBES, ConditionParams, PanelParams, SubstitutionParams
from batchgemm_kernels.abi.lapack_params import Team

from ...core.arithmetic import ceil_div, power_of_two, round_up
from ...core.scalars import Scalar, scalar_kind
from .chunk import Chunk
from .matrices import MatrixBatch
from .spread import SpreadKernel, Strips, Workspace

_SUBSTITUTION = SpreadKernel("substitution", "substitution:substitution_kernel", SubstitutionParams)
_LU_PANEL = SpreadKernel("LU of a panel", "lu_panel:lu_panel_kernel", PanelParams)
_CONDITION = SpreadKernel("condition", "condition:condition_kernel", ConditionParams)
TUNE = dict(panel=32, leaf_cpu=256, leaf_gpu=64, loop_cpu=64, loop_gpu=128, spec=False, sub_team=256, sub_cols=1, sub_tile=32, panel_team=512, chol_cpu=32, chol_gpu=64)
_MAX_NARROW_LEAF = 1024  # on a CPU, for so few right-hand sides that a product would gain nothing


def halves(n: int, unit: int = 32) -> tuple[slice, slice]:
    """The first is whole units, so that few shapes occur."""
    middle = max((n + unit) // (2 * unit), 1) * unit
    return slice(0, middle), slice(middle, None)


def _cpu_tile(strips: Strips, is_narrow: bool = False) -> Team:
    """The sums of a tile fill half of the registers."""
    sums = strips.device.vector_unit.registers // 2 // strips.scalar.parts
    rows = min(sums, BLOCK) if is_narrow else min(4, sums // 2)
    return Team(rows=rows, cols=1 if is_narrow else sums // rows)


def _tiles_of(strips: Strips, n: int, cols: int) -> tuple[Team, int]:
    """The team that substitutes, and the columns that it takes."""
    if not strips.on_gpu:
        team = _cpu_tile(strips)
        return team, min(team.cols * strips.lanes, cols)
    if cols <= 4:
        return strips.team(256), power_of_two(cols)
    return strips.team(TUNE.get("sub_small", 64) if n <= 32 else TUNE["sub_team"], rows=4, cols=TUNE["sub_cols"]), min(power_of_two(cols), TUNE["sub_tile"])


def substitute(
    chunk: Chunk, t: MatrixBatch, b: MatrixBatch, x: MatrixBatch, *, conjugates: bool = False, alpha: Scalar = 1
) -> None:
    """x = alpha t^-1 b, where x may be b. The band of t tells its triangle."""
    if chunk.shares(t) and b.cols == 1:
        chunk, t, b, x = chunk.of(1), t.first, b.as_columns(), x.as_columns()
    n, strips = t.rows, chunk.strips(t.dtype)
    team, tile_cols = _tiles_of(strips, n, b.cols)
    pitch = strips.pitch(tile_cols)
    leaf = TUNE["leaf_gpu"] * (2 if b.cols <= 4 else 1) if strips.on_gpu else _MAX_NARROW_LEAF if b.cols <= strips.lanes else TUNE["leaf_cpu"]
    further = 2 + (n | 1 if strips.on_gpu else 0)  # a row's divisors, and on a GPU its part of t
    if n <= 32 or (n <= leaf and n * (pitch + further) <= strips.room):
        chunk.spread(
            _SUBSTITUTION._replace(max_registers=TUNE.get("sub_regs", 80)),
            t.dtype,
            team,
            ceil_div(b.cols, tile_cols),
            Workspace(n, pitch, further * n),
            t=t,
            b=b,
            x=x,
            conjugates=conjugates,
            scales=not scalar_kind(alpha).is_one,
            tile_cols=tile_cols,
            **chunk.alpha_params(alpha, x.dtype),
        )
        return
    top, bottom = halves(n)
    first, second = (bottom, top) if t.above else (top, bottom)
    substitute(chunk, t.block(first, first), b.block(first), x.block(first), conjugates=conjugates, alpha=alpha)
    chunk.gemm(
        x.block(second),
        t.block(second, first),
        x.block(first),
        alpha=-1,
        beta=alpha,
        c=b.block(second),
        conjugate_a=conjugates,
        specialises=TUNE["spec"],
    )
    substitute(chunk, t.block(second, second), x.block(second), x.block(second), conjugates=conjugates)


def _panel_width(strips: Strips, rows: int) -> int:
    """The widest that fits the quick memory. If none does, a narrow one in global memory would gain nothing."""
    width = strips.room // strips.pitch(rows + strips.lanes) // BLOCK * BLOCK
    return min(width or TUNE["panel"], TUNE["panel"])


def _factor_panel(chunk: Chunk, a: MatrixBatch, pivots: MatrixBatch, offset: int) -> None:
    strips = chunk.strips(a.dtype)
    team = strips.team(128 if a.rows <= 128 else 256 if a.rows <= 512 else TUNE["panel_team"], rows=4) if strips.on_gpu else _cpu_tile(strips)
    workspace = Workspace(a.cols, strips.pitch(round_up(a.rows, strips.lanes) + strips.lanes - 1))
    chunk.spread(_LU_PANEL, a.dtype, team, 1, workspace, reports=True, a=a, pivots=pivots, offset=offset)


def _eliminate(chunk: Chunk, a: MatrixBatch, width: int) -> None:
    """Update what lies right of the first columns, which are factored."""
    first, rest = slice(width), slice(width, None)
    if a.cols > width:
        a12 = a.block(first, rest)
        substitute(chunk, a.block(first, first).triangle(lower=True, unit=True), a12, a12)
        chunk.gemm(a.block(rest, rest), a.block(rest, first), a12, alpha=-1, beta=1, specialises=TUNE["spec"])


def factor_lu(chunk: Chunk, a: MatrixBatch, pivots: MatrixBatch, offset: int = 0) -> None:
    """In place. The pivots count from the row `offset` before a's first."""
    steps, strips = min(a.rows, a.cols), chunk.strips(a.dtype)
    if steps > TUNE["loop_gpu" if strips.on_gpu else "loop_cpu"]:  # Halving gives most of the products a long K.
        first, rest = halves(steps)
        factor_lu(chunk, a.block(cols=first), pivots.block(first), offset)
        chunk.swap_rows(a.block(cols=rest), pivots.block(first), offset)
        _eliminate(chunk, a, first.stop)
        factor_lu(chunk, a.block(rest, rest), pivots.block(rest), offset + first.stop)
        chunk.swap_rows(a.block(rest, first), pivots.block(rest), offset + first.stop)
        return
    start = 0
    while start < steps:
        end, below = min(start + _panel_width(strips, a.rows - start), steps), slice(start, None)
        _factor_panel(chunk, a.block(below, slice(start, end)), pivots.block(slice(start, end)), offset + start)
        chunk.swap_rows(a.block(below), pivots.block(slice(start, end)), offset + start, skipped=range(start, end))
        _eliminate(chunk, a.block(below, below), end - start)
        start = end


def check_condition(
    chunk: Chunk,
    rcond: MatrixBatch,
    sums: MatrixBatch,
    factor: MatrixBatch,
    method: int,
    inverse: MatrixBatch | None = None,
) -> None:
    """From the matrix's column `sums`, and its factor or else its inverse."""
    strips, inverse_sums = chunk.strips(factor.dtype), None
    if inverse:
        inverse_sums = chunk.column_sums("sums of the inverse", inverse)
        chunk.pass_over(inverse, sums=inverse_sums)
    team = strips.team(256 if factor.rows <= 256 else 512) if strips.on_gpu else _cpu_tile(strips, is_narrow=True)
    chunk.spread(
        _CONDITION,
        factor.dtype,
        team,
        1,
        Workspace(factor.rows, strips.pitch(PROBES), 2 * factor.rows),
        status=chunk.program.status,
        factor=factor,
        method=method,
        sums=sums,
        inverse_sums=inverse_sums,
        rcond=rcond,
    )
