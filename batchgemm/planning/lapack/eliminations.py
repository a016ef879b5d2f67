"""Substitution, Cholesky and LU of large members: thin kernels on the diagonal, and `gemm` for the rest."""

from __future__ import annotations

from collections.abc import Iterator

from batchgemm_kernels.abi.blocked_params import BLOCK, PROBES, ConditionParams, LuPanelParams, SubstitutionParams
from batchgemm_kernels.abi.lapack_params import Team

from ...core.arithmetic import ceil_div, power_of_two
from ...core.scalars import Scalar, scalar_kind
from .chunk import Chunk
from .matrices import MatrixBatch
from .spread import SpreadKernel, Strips, Workspace

_SUBSTITUTION = SpreadKernel("substitution", "substitution:substitution_kernel", SubstitutionParams, max_registers=80)
_LU_PANEL = SpreadKernel("LU of a panel", "lu_panel:lu_panel_kernel", LuPanelParams, reports=True)
_CONDITION = SpreadKernel("condition", "condition:condition_kernel", ConditionParams)
_PANEL = 32
# The largest orders that one launch substitutes: for many right-hand sides, and for so few that products gain little.
_CPU_LEAVES, _GPU_LEAVES = (256, 1024), (64, 128)
_CPU_LOOP, _FULL_GPU_LOOP, _GPU_LOOP = 64, 128, 512  # the most columns that an LU takes panel by panel
_GPU_TILE, _FEW_COLUMNS = 32, 4
_SMALL_TEAM, _LARGE_TEAM = 64, 256


def halves(n: int, unit: int = 32) -> tuple[slice, slice]:
    """The first is whole units, so that few shapes occur."""
    middle = max((n + unit) // (2 * unit), 1) * unit
    return slice(0, middle), slice(middle, None)


def team_size(chunk: Chunk, length: int, most: int) -> int:
    """For a kernel that gives a member one work-group. On a full GPU, idle work-items would keep other members out."""
    return min(max(power_of_two(length) // 2, _SMALL_TEAM), most) if chunk.fills_a_gpu else most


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
    if cols <= _FEW_COLUMNS:
        return strips.team(_LARGE_TEAM), power_of_two(cols)
    return strips.team(_SMALL_TEAM if n <= _PANEL else _LARGE_TEAM, rows=4), min(power_of_two(cols), _GPU_TILE)


def substitute(
    chunk: Chunk, t: MatrixBatch, b: MatrixBatch, x: MatrixBatch, *, conjugates: bool = False, alpha: Scalar = 1
) -> None:
    """x = alpha t^-1 b, where x may be b. The band of t tells its triangle."""
    if chunk.shares(t) and b.cols == 1:
        chunk, t, b, x = chunk.of(1), t.first, b.as_columns(), x.as_columns()
    n, strips = t.rows, chunk.strips(t.dtype)
    team, tile_cols = _tiles_of(strips, n, b.cols)
    pitch = strips.pitch(tile_cols)
    leaf = (_GPU_LEAVES if strips.on_gpu else _CPU_LEAVES)[b.cols <= _FEW_COLUMNS and not chunk.fills_a_gpu]
    further = 2 + (n | 1 if strips.on_gpu else 0)  # a row's divisors, and on a GPU its part of t
    if n <= _PANEL or (n <= leaf and n * (pitch + further) <= strips.room):
        chunk.spread(
            _SUBSTITUTION,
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
        is_one_of_many=True,
    )
    substitute(chunk, t.block(second, second), x.block(second), x.block(second), conjugates=conjugates)


def _panel_pitch(strips: Strips, rows: int) -> int:
    """It leaves room for a strip that starts at the last row."""
    return strips.pitch(rows + strips.lanes - 1)


def panel_workspace(strips: Strips, panel: MatrixBatch) -> Workspace:
    return Workspace(panel.cols, _panel_pitch(strips, panel.rows))


def panels(strips: Strips, a: MatrixBatch) -> Iterator[tuple[slice, slice]]:
    """The rows and columns of each. They are narrower where that makes them fit the quick memory."""
    start, steps = 0, min(a.rows, a.cols)
    while start < steps:
        fitting = strips.room // _panel_pitch(strips, a.rows - start) // BLOCK * BLOCK
        end = min(start + min(fitting or _PANEL, _PANEL), steps)
        yield slice(start, None), slice(start, end)
        start = end


def _eliminate(chunk: Chunk, a: MatrixBatch, width: int) -> None:
    """Update what lies right of the first columns, which are factored."""
    first, rest = slice(width), slice(width, None)
    if a.cols > width:
        a12 = a.block(first, rest)
        substitute(chunk, a.block(first, first).triangle(lower=True, unit=True), a12, a12)
        chunk.gemm(a.block(rest, rest), a.block(rest, first), a12, alpha=-1, beta=1, is_one_of_many=True)


def factor_lu(chunk: Chunk, a: MatrixBatch, pivots: MatrixBatch, offset: int = 0) -> None:
    """In place. The pivots count from the row `offset` before a's first."""
    steps, strips = min(a.rows, a.cols), chunk.strips(a.dtype)
    most = _FULL_GPU_LOOP if chunk.fills_a_gpu else _GPU_LOOP if strips.on_gpu else _CPU_LOOP
    if steps > most:  # Halving gives most of the products a long K.
        first, rest = halves(steps)
        factor_lu(chunk, a.block(cols=first), pivots.block(first), offset)
        chunk.swap_rows(a.block(cols=rest), pivots.block(first), offset)
        _eliminate(chunk, a, first.stop)
        factor_lu(chunk, a.block(rest, rest), pivots.block(rest), offset + first.stop)
        chunk.swap_rows(a.block(rest, first), pivots.block(rest), offset + first.stop)
        return
    for rows, cols in panels(strips, a):
        panel, own, start = a.block(rows, cols), pivots.block(cols), offset + cols.start
        team = strips.team(team_size(chunk, panel.rows, _LARGE_TEAM), rows=4) if strips.on_gpu else _cpu_tile(strips)
        workspace = panel_workspace(strips, panel)
        chunk.spread(_LU_PANEL, a.dtype, team, 1, workspace, a=panel, pivots=own, offset=start)
        chunk.swap_rows(a.block(rows), own, start, skipped=range(cols.start, cols.stop))
        _eliminate(chunk, a.block(rows, rows), panel.cols)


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
    size = team_size(chunk, factor.rows, 2 * _LARGE_TEAM)
    team = strips.team(size) if strips.on_gpu else _cpu_tile(strips, is_narrow=True)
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
