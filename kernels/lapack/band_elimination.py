"""Elimination and substitution within a band, a column at a time.

LU swaps rows as LAPACK's gbtf2 does, so U reaches as many more diagonals as lie below. Cholesky's method takes no
roots: it leaves the upper triangle D L^H, so that both methods share their substitution. All paths do the same
arithmetic in the same order, so a member's bits depend neither on the geometry nor on diagonals of zeros.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..abi.lapack_params import LU
from ..abi.scalars import ScalarType
from ..lang import (
    Params,
    Pointer,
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
)
from ..lang.algebra import abs1, conj, is_complex, minus_product, number, parts, plus_product, real, where
from ..lang.emit import Intrinsic, intrinsic, join
from ..lang.matrices import start_of, submatrix, zeros_like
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
def _subtract_multiple(team: Params, y: Matrix, factor: LaneNumber, x: Matrix, rows: int) -> None:
    for i in lane_range(team, 0, rows):
        y[i] = minus_product(y[i], factor, x[i])


def _subtract_in_vectors(scalar: ScalarType, vector_size: int) -> Callable[..., None]:
    """`_subtract_multiple` for a CPU that takes one member at a time, and so has its vectors free for a column."""
    vector, unaligned, size = Vector(scalar, vector_size // scalar.size), Pointer(scalar), scalar.size
    length = vector.length

    @intrinsic
    def as_element(x: LaneNumber) -> Intrinsic:
        return Vector(scalar), lambda builder, value: join(builder, parts(builder, x, value, x))

    @device
    def subtract(team: Params, y: Matrix, factor: LaneNumber, x: Matrix, rows: int) -> None:
        if rows < length:
            _subtract_multiple(team, y, factor, x, rows)
            return
        to, source = retyped(start_of(y), unaligned), retyped(start_of(x), unaligned)
        factors, last = splat(as_element(-factor), vector), (rows - length) * size
        tail = multiply_add(factors, load(source + last, vector), load(to + last, vector))  # It may overlap the rest.
        for at in range(0, last, vector_size):
            store(to + at, multiply_add(factors, load(source + at, vector), load(to + at, vector)))
        store(to + last, tail)

    return subtract


class BandSolver(NamedTuple):
    eliminate: Callable[..., Progress]
    replay: Callable[..., None]
    substitute: Callable[..., None]


@cache
def band_solver(scalar: ScalarType, vector_size: int) -> BandSolver:
    """`vector_size` is that of a CPU whose kernel has one lane, or else 0."""
    subtract_multiple = _subtract_in_vectors(scalar, vector_size) if vector_size else _subtract_multiple

    @device
    def subtract_outer(
        team: Params, c: Matrix, column: Matrix, row: Matrix, rows: int, cols: int, *, upper: bool = False
    ) -> None:
        """c -= column @ row, or that on the upper triangle of a square c."""
        if team.size == 1 or rows >= minimum(cols, team.width):
            for j in sub_group_range(team, 0, cols):
                subtract_multiple(team, submatrix(c, 0, j), row[0, j], column, j + 1 if upper else rows)
        else:
            for j in team_range(team, 0, cols):
                factor = row[0, j]
                for i in span(0, rows):
                    c[i, j] = minus_product(c[i, j], factor, column[i])

    @device
    def eliminate(
        args: Params, band: Band, notes: Matrix, start: int, stop: int, progress: Progress, keeps_factors: bool = False
    ) -> Progress:
        """The steps from `start` to `stop`, on a and b. A lone right-hand side is the leader's, and so is the progress.

        Cholesky's method holds a step's multipliers in the vector `notes`. An LU that `keeps_factors` writes there how
        far down each pivot was.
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
        for k in span(start, stop):
            corner, sides = submatrix(band.a, k, k), submatrix(band.b, k, 0)
            rows, cols = minimum(band.below, band.n - 1 - k), minimum(band.reach, band.n - 1 - k)
            multipliers = submatrix(corner, 1, 0) if is_lu else notes
            if is_lu:
                best, row = largest_from(team, corner, 0, rows + 1)
                info = first_failure(info, best == 0, band.origin + k + 1)
                if band.below >= _TRACKS_FILL_FROM:
                    furthest = maximum(furthest, band.origin + k + highest(row) + band.reach - band.below)
                    cols = minimum(cols, furthest - band.origin - k)
                if keeps_factors and is_leader(team):
                    notes[k] = row
                sync(team)
                swap_rows(team, corner, cols + 1, 0, row, 1, rows + 1)
                swap_rows(team, sides, band.cols, 0, row, 1, rows + 1)
                sync(team)
            pivot = corner[0, 0]
            if not is_lu:
                pivot = number(real(pivot), pivot)
                info = first_failure(info, ~(real(pivot) > 0), band.origin + k + 1)
            overflow = plus_product(overflow, pivot, zeros_like(info))
            for i in team_range(team, 0, rows):
                multipliers[i] = _quotient(multipliers[i], pivot) if is_lu else conj(corner[0, i + 1]) / real(pivot)
            sync(team)
            rest, pivot_row = submatrix(corner, 1, 1), submatrix(corner, 0, 1)
            subtract_outer(team, rest, multipliers, pivot_row, rows, cols, upper=not is_lu)
            subtract_outer(team, submatrix(sides, 1, 0), multipliers, sides, rows, band.cols)
            sync(team)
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
