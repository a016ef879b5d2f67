"""Elimination and substitution within a band, a column at a time.

LU swaps rows as LAPACK's gbtf2 does, so U reaches as many more diagonals as lie below. Cholesky's method takes no
roots: it leaves the upper triangle D L^H, so that both methods share their substitution. All paths do the same
arithmetic in the same order, so a member's bits depend neither on the geometry nor on diagonals of zeros.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..abi.lapack_params import LU, PANEL
from ..abi.scalars import ScalarType
from ..lang import (
    Params,
    Pointer,
    Registers,
    Vector,
    device,
    load,
    maximum,
    minimum,
    multiply_add,
    retyped,
    span,
    splat,
    store,
    unrolled,
)
from ..lang.algebra import abs1, conj, is_complex, lane_count, minus_product, number, parts, plus_product, real, where
from ..lang.emit import Intrinsic, intrinsic, join
from ..lang.matrices import numbers, start_of, submatrix, zeros_like
from ..lang.types import LaneNumber, Matrix
from .basics import divisor, largest_from, swap_rows
from .elimination import multiplier_of, pivot_divisor
from .frame import first_failure
from .team import highest, is_leader, lane_range, sub_group_range, sync, team_range

_TRACKS_FILL_FROM = 3  # diagonals below; with fewer it costs more than it saves


class Band(NamedTuple):
    """A matrix, or a window on one, with right-hand sides. The elements of a column are neighbours in both."""

    a: Matrix  # indexed as if it were dense
    b: Matrix
    n: int  # the end of the matrix, which may lie beyond the window
    cols: int  # of b
    below: int  # the rows that a step eliminates
    reach: int  # the diagonals of U above its main one
    origin: int  # the matrix's index of the first row and column


class Progress(NamedTuple):
    info: LaneNumber
    overflow: LaneNumber  # zero, or NaN once a pivot is not finite
    furthest: int  # the matrix's last column that a pivot's row has reached


@device
def no_progress(like: LaneNumber) -> Progress:
    return Progress(real(like), like, 0)


@device
def _quotient(x: LaneNumber, pivot: LaneNumber) -> LaneNumber:
    if not is_complex(x):
        return x / real(pivot)
    scale, inverse = pivot_divisor(pivot)
    return multiplier_of(x, pivot, scale, inverse)


@device
def _solved(args: Params, total: LaneNumber, diagonal: LaneNumber, overflow: LaneNumber) -> LaneNumber:
    """Adding `overflow` also turns -0 into 0."""
    scale, inverse = divisor(diagonal if args.task.method == LU else number(real(diagonal), diagonal))
    return plus_product(overflow, total * scale, inverse)


@device
def _eliminate_tridiagonal(
    args: Params, band: Band, notes: Matrix, start: int, stop: int, progress: Progress, keeps_factors: bool
) -> Progress:
    """For one work-item, which keeps the row in registers, since each step waits for the last."""
    a, b = band.a, band.b
    info, overflow, _ = progress
    d, e = a[start, start], a[start, start + 1]
    for k in span(start, stop):
        if args.task.method == LU:
            under, next_d, next_e = a[k + 1, k], a[k + 1, k + 1], a[k + 1, k + 2]
            swaps = abs1(under) > abs1(d)
            pivot, first, second = where(swaps, under, d), where(swaps, next_d, e), where(swaps, next_e, 0)
            info = first_failure(info, abs1(pivot) == 0, band.origin + k + 1)
            multiplier = _quotient(where(swaps, d, under), pivot)
            a[k, k], a[k, k + 1], a[k, k + 2] = pivot, first, second
            d = minus_product(where(swaps, e, next_d), first, multiplier)
            e = minus_product(where(swaps, 0, next_e), second, multiplier)
            if keeps_factors:
                a[k + 1, k], notes[k] = multiplier, where(swaps, 1, zeros_like(info))
            for j in span(0, band.cols):
                top, bottom = b[k, j], b[k + 1, j]
                b[k, j] = chosen = where(swaps, bottom, top)
                b[k + 1, j] = minus_product(where(swaps, top, bottom), chosen, multiplier)
        else:
            a[k, k] = pivot = number(real(d), d)
            e = a[k, k + 1]
            info = first_failure(info, ~(real(d) > 0), band.origin + k + 1)
            multiplier = conj(e) / real(d)
            d = minus_product(a[k + 1, k + 1], e, multiplier)
            for j in span(0, band.cols):
                b[k + 1, j] = minus_product(b[k + 1, j], b[k, j], multiplier)
        overflow = plus_product(overflow, pivot, zeros_like(info))
    a[stop, stop] = d
    if args.task.method == LU:
        a[stop, stop + 1] = e
    return Progress(info, overflow, progress.furthest)


@device
def _substitute_narrow(args: Params, band: Band, start: int, stop: int, overflow: LaneNumber) -> None:
    """For a reach of 1 or 2, with the last unknowns in registers. A work-item takes whole right-hand sides."""
    a, b, zero = band.a, band.b, zeros_like(band.b)
    for j in team_range(args.team, 0, band.cols):
        near = b[stop, j] if stop < band.n else zero
        far = b[stop + 1, j] if stop + 1 < band.n and band.reach == 2 else zero
        for step in span(0, stop - start):
            k = stop - 1 - step
            total = b[k, j]
            if band.reach == 2 and k + 2 < band.n:
                total = minus_product(total, far, a[k, k + 2])
            if k + 1 < band.n:
                total = minus_product(total, near, a[k, k + 1])
            far, near = near, _solved(args, total, a[k, k], overflow)
            b[k, j] = near
    sync(args.team)


@device
def _subtract_multiples(team: Params, y: Matrix, factors: Registers, x: Matrix, rows: int, depth: int) -> None:
    """y -= x @ factors, where x has `depth` columns."""
    for i in lane_range(team, 0, rows):
        total = y[i]
        for q in unrolled(depth):
            total = minus_product(total, factors[q], x[i, q])
        y[i] = total


def _subtract_in_vectors(scalar: ScalarType, vector_size: int) -> Callable[..., None]:
    """`_subtract_multiples` for a CPU that takes one member at a time, and so has its vectors free for a column."""
    vector, unaligned = Vector(scalar, vector_size // scalar.size), Pointer(scalar)
    length = vector.length

    @intrinsic
    def as_element(x: LaneNumber) -> Intrinsic:
        return Vector(scalar), lambda builder, value: join(builder, parts(builder, x, value, x))

    @device
    def at(a: Matrix, i: int, j: int) -> Pointer:
        return retyped(start_of(submatrix(a, i, j)), unaligned)

    @device
    def updated(y: Matrix, factors: Registers, x: Matrix, i: int, depth: int) -> Vector:
        total = load(at(y, i, 0), vector)
        for q in unrolled(depth):
            total = multiply_add(splat(as_element(-factors[q]), vector), load(at(x, i, q), vector), total)
        return total

    @device
    def subtract(team: Params, y: Matrix, factors: Registers, x: Matrix, rows: int, depth: int) -> None:
        if rows < length:
            _subtract_multiples(team, y, factors, x, rows, depth)
            return
        tail = updated(y, factors, x, rows - length, depth)  # It may overlap the rest.
        for i in range(0, rows - length, length):
            store(at(y, i, 0), updated(y, factors, x, i, depth))
        store(at(y, rows - length, 0), tail)

    return subtract


@device
def _finish_rows(args: Params, c: Matrix, panel: Matrix, j: int, reach: int) -> None:
    """Apply a panel's swaps to column j of c, and its steps to the first rows. c[q, j] exists if j - q <= reach."""
    like = zeros_like(c)
    x = numbers(like, PANEL)
    for q in unrolled(PANEL):
        if args.task.method == LU and j - q <= reach:
            other = q + highest(real(panel[q, q]))
            c[q, j], c[other, j] = c[other, j], c[q, j]
    for q in unrolled(PANEL):
        x[q] = like
        if j - q <= reach:
            total = c[q, j]
            for s in unrolled(PANEL):
                total = minus_product(total, x[s], panel[q, s]) if s < q else total
            c[q, j] = x[q] = total


class BandSolver(NamedTuple):
    eliminate: Callable[..., Progress]
    replay: Callable[..., None]
    substitute: Callable[..., None]


@cache
def band_solver(scalar: ScalarType, vector_size: int) -> BandSolver:
    """`vector_size` is that of a CPU whose kernel has one lane, or else 0."""
    subtract_multiples = _subtract_in_vectors(scalar, vector_size) if vector_size else _subtract_multiples

    @device
    def subtract_outer(
        team: Params, c: Matrix, column: Matrix, row: Matrix, rows: int, cols: int, *, upper: bool = False
    ) -> None:
        """c -= column @ row, or that on the upper triangle of a square c."""
        factor = numbers(zeros_like(c), 1)
        if team.size == 1 or rows >= minimum(cols, team.width):
            for j in sub_group_range(team, 0, cols):
                factor[0] = row[0, j]
                subtract_multiples(team, submatrix(c, 0, j), factor, column, j + 1 if upper else rows, 1)
        else:
            for j in team_range(team, 0, cols):
                factor[0] = row[0, j]
                for i in span(0, rows):
                    c[i, j] = minus_product(c[i, j], factor[0], column[i])

    @device
    def apply_panel(args: Params, band: Band, panel: Matrix, first: int, right_cols: int) -> None:
        """Do a panel's steps together on the columns to its right, and on b, which are thus read a quarter as often.

        `panel` has the multipliers with all its swaps applied, and on its diagonal how far down each pivot was.
        Cholesky's method finds the multipliers below the panel's own rows only here.
        """
        team, corner, like = args.team, submatrix(band.a, first, first), zeros_like(panel)
        factors, multipliers = numbers(like, PANEL), submatrix(panel, PANEL, 0)
        for is_b in span(0, 2):
            c = submatrix(band.b, first, 0) if is_b else submatrix(corner, 0, PANEL)
            cols, reach = (band.cols, band.cols) if is_b else (right_cols, band.reach - PANEL)
            is_triangle = args.task.method != LU and not is_b
            for j in team_range(team, 0, cols):
                _finish_rows(args, c, panel, j, reach)
                for q in span(0, PANEL if is_triangle else 0):
                    multipliers[j, q] = conj(c[q, j]) / real(corner[q, q]) if j - q <= reach else like
            sync(team)
            for j in sub_group_range(team, 0, cols):
                for q in unrolled(PANEL):
                    factors[q] = c[q, j] if j - q <= reach else like
                rows = j + 1 if is_triangle else band.below
                subtract_multiples(team, submatrix(c, PANEL, j), factors, multipliers, rows, PANEL)
            sync(team)

    @device
    def eliminate(
        args: Params, band: Band, notes: Matrix, start: int, stop: int, progress: Progress, keeps_factors: bool = False
    ) -> Progress:
        """The steps from `start` to `stop`, on a and b. A lone right-hand side is the leader's, and so is the progress.

        An LU that `keeps_factors` writes to `notes` how far down each pivot was. Otherwise they are for the
        multipliers of Cholesky's method, or of a panel if the task `is_panel`.
        """
        team, is_lu = args.team, args.task.method == LU
        is_tridiagonal = band.below == 1 and band.reach == (2 if is_lu else 1)
        steady = minimum(stop, band.n - 2)
        if is_tridiagonal and start < steady and (team.size == 1 or band.cols == 1):
            if is_leader(team):
                progress = _eliminate_tridiagonal(args, band, notes, start, steady, progress, keeps_factors)
            start = steady
            sync(team)
        info, overflow, furthest = progress
        has_panels = args.task.is_panel != 0 and lane_count(info) == 1 and not keeps_factors
        for k in span(start, stop):
            corner, sides = submatrix(band.a, k, k), submatrix(band.b, k, 0)
            rows, cols = minimum(band.below, band.n - 1 - k), minimum(band.reach, band.n - 1 - k)
            q = (k - start) & (PANEL - 1)
            in_panel = has_panels and k - q + PANEL <= minimum(stop, band.n - band.below)
            noted = submatrix(notes, q + 1, q) if in_panel else notes
            multipliers = submatrix(corner, 1, 0) if is_lu else noted
            row = zeros_like(info)
            if is_lu:
                best, row = largest_from(team, corner, 0, rows + 1)
                info = first_failure(info, best == 0, band.origin + k + 1)
                if band.below >= _TRACKS_FILL_FROM:
                    furthest = maximum(furthest, band.origin + k + highest(row) + band.reach - band.below)
                    cols = minimum(cols, furthest - band.origin - k)
                if keeps_factors and is_leader(team):
                    notes[k] = row
                if in_panel and is_leader(team):
                    notes[q, q] = row
            near_cols = minimum(cols, PANEL - 1 - q) if in_panel else cols
            if is_lu:
                sync(team)
                swap_rows(team, corner, near_cols + 1, 0, row, 1, rows + 1)
                swapped, count = (submatrix(notes, q, 0), q) if in_panel else (sides, band.cols)
                swap_rows(team, swapped, count, 0, row, 1, rows + 1)
                sync(team)
            pivot = corner[0, 0]
            if not is_lu:
                rows, pivot = near_cols, number(real(pivot), pivot)
                info = first_failure(info, ~(real(pivot) > 0), band.origin + k + 1)
            overflow = plus_product(overflow, pivot, zeros_like(info))
            for i in team_range(team, 0, rows):
                multipliers[i] = _quotient(multipliers[i], pivot) if is_lu else conj(corner[0, i + 1]) / real(pivot)
            for i in team_range(team, 0, rows + PANEL - 1 - q if in_panel and is_lu else 0):
                noted[i] = multipliers[i] if i < rows else zeros_like(pivot)
            sync(team)
            rest, pivot_row = submatrix(corner, 1, 1), submatrix(corner, 0, 1)
            subtract_outer(team, rest, multipliers, pivot_row, rows, near_cols, upper=not is_lu)
            subtract_outer(team, submatrix(sides, 1, 0), multipliers, sides, rows, 0 if in_panel else band.cols)
            sync(team)
            if in_panel and q == PANEL - 1:
                apply_panel(args, band, notes, k - q, cols)
        return Progress(info, overflow, furthest)

    @device
    def replay(team: Params, band: Band, pivots: Matrix) -> None:
        """Do to b what an LU that kept its factors did to its own right-hand sides."""
        for k in span(0, band.n - 1):
            sides, rows = submatrix(band.b, k, 0), minimum(band.below, band.n - 1 - k)
            swap_rows(team, sides, band.cols, 0, real(pivots[k]), 1, rows + 1)
            sync(team)
            subtract_outer(team, submatrix(sides, 1, 0), submatrix(band.a, k + 1, k), sides, rows, band.cols)
            sync(team)

    @device
    def substitute(args: Params, band: Band, start: int, stop: int, overflow: LaneNumber) -> None:
        """Solve with U for b's rows from `start` to `stop`. The later rows hold their unknowns already."""
        team, a, b = args.team, band.a, band.b
        if 0 < band.reach <= 2 and (band.cols == 1 or team.size > 1):
            _substitute_narrow(args, band, start, stop, overflow)
            return
        end = minimum(stop + band.reach, band.n)
        for step in span(0, end - start):
            k = end - 1 - step
            if k < stop:
                diagonal = a[k, k]
                for j in team_range(team, 0, band.cols):
                    b[k, j] = _solved(args, b[k, j], diagonal, overflow)
                sync(team)
            top = maximum(k - band.reach, start)
            rows = minimum(k, stop) - top
            subtract_outer(team, submatrix(b, top, 0), submatrix(a, top, k), submatrix(b, k, 0), rows, band.cols)
            sync(team)

    return BandSolver(eliminate, replay, substitute)
