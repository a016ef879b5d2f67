"""Between a real Schur form and a complex one, so that all members of a vector take the same steps.

A standardised block [[a, b], [c, a]] is G [[a + ih, b + c], [0, a - ih]] G^H, where h = sqrt(-bc), and
G = [[cos, i sin], [i sin, cos]] has the ratio of sqrt|c| to sqrt|b| as its tangent. The columns of `rotations` hold
cos, sin and h for each row. A row that starts no block has 1, 0 and 0.
"""

from __future__ import annotations

from ..lang import Params, device, span
from ..lang.algebra import abs1, imag, in_any_lane, number, plus_product, real, sqrt, where
from ..lang.complex_parts import complex_of
from ..lang.matrices import transposed, zeros_like
from ..lang.types import LaneNumber, Mask, Matrix
from .team import sync, team_range
from .triangles import times_i

_COS, _SIN, _HEIGHT = range(3)
_WHOLE, _UPPER, _LOWER = range(3)


@device
def clear_imaginary_parts(team: Params, a: Matrix, rows: int, cols: int) -> None:
    """For a real operand, which is read into the real parts alone."""
    for i in team_range(team, 0, rows):
        for j in span(0, cols):
            a[i, j] = real(a[i, j])
    sync(team)


@device
def _rotated(x: LaneNumber, y: LaneNumber, cos: LaneNumber, sin: LaneNumber) -> tuple[LaneNumber, LaneNumber]:
    return plus_product(x * cos, times_i(y), sin), plus_product(y * cos, times_i(x), sin)


@device
def _rotate_rows(team: Params, a: Matrix, rows: int, cols: int, rotations: Matrix, sign: int, part: int) -> None:
    """a = G a, or G^H a for a negative sign. Of a triangle, it leaves out the blocks on the diagonal."""
    sync(team)
    for j in team_range(team, 0, cols):
        for k in span(j + 1 if part == _LOWER else 0, j - 1 if part == _UPPER else rows - 1):
            a[k, j], a[k + 1, j] = _rotated(a[k, j], a[k + 1, j], rotations[k, _COS], rotations[k, _SIN] * sign)


@device
def rotate(team: Params, a: Matrix, rows: int, cols: int, left: Matrix, right: Matrix, sign: int) -> None:
    """a = L a R^H, or L^H a R for a negative sign."""
    _rotate_rows(team, a, rows, cols, left, sign, _WHOLE)
    _rotate_rows(team, transposed(a), cols, rows, right, -sign, _WHOLE)
    sync(team)


@device
def _rotate_triangle(team: Params, t: Matrix, n: int, rotations: Matrix, sign: int) -> None:
    _rotate_rows(team, t, n, n, rotations, sign, _UPPER)
    _rotate_rows(team, transposed(t), n, n, rotations, -sign, _LOWER)
    sync(team)


@device
def split_pairs(team: Params, t: Matrix, n: int, rotations: Matrix) -> None:
    """Make a quasi-triangular t triangular, and note the rotations."""
    zero = zeros_like(rotations)
    for k in team_range(team, 0, n):
        above, below = (real(t[k, k + 1]), real(t[k + 1, k])) if k < n - 1 else (zero, zero)
        run, rise, length = sqrt(abs1(above)), sqrt(abs1(below)), sqrt(abs1(above) + abs1(below))
        is_block = run * rise > 0
        rotations[k, _COS] = where(is_block, run / length, 1)
        rotations[k, _SIN] = where(is_block, where(above < 0, -rise, rise) / length, 0)
        rotations[k, _HEIGHT] = run * rise
    _rotate_triangle(team, t, n, rotations, -1)
    for k in team_range(team, 0, n):
        height = rotations[k, _HEIGHT] - (rotations[k - 1, _HEIGHT] if k else zero)
        t[k, k] = complex_of(real(t[k, k]), height)
        if k < n - 1:
            t[k, k + 1], t[k + 1, k] = t[k, k + 1] + t[k + 1, k], 0
    sync(team)


@device
def starts_pair(rotations: Matrix, k: int) -> Mask:
    return rotations[k, _HEIGHT] > 0


@device
def _put_where(applies: Mask, a: Matrix, i: int, j: int, value: LaneNumber) -> None:
    """On a GPU, an element that it does not apply to may be another work-item's."""
    if in_any_lane(applies):
        a[i, j] = where(applies, value, a[i, j])


@device
def make_block_real(f: Matrix, i: int, j: int, rotations: Matrix, applies: Mask, is_tall: Mask, is_wide: Mask) -> None:
    """Drop what `join_pairs` would make the imaginary part of the block whose upper right corner is (i, j)."""
    row_cos, row_sin = where(is_tall, rotations[i, _COS], 1), where(is_tall, rotations[i, _SIN], 0)
    col_cos, col_sin = where(is_wide, rotations[j - 1, _COS], 1), where(is_wide, rotations[j - 1, _SIN], 0)
    a, c = _rotated(where(is_wide, f[i, j - 1], 0), where(is_tall & is_wide, f[i + 1, j - 1], 0), row_cos, row_sin)
    b, d = _rotated(f[i, j], where(is_tall, f[i + 1, j], 0), row_cos, row_sin)
    (a, b), (c, d) = _rotated(a, b, col_cos, -col_sin), _rotated(c, d, col_cos, -col_sin)
    a, b = _rotated(number(real(a), a), number(real(b), a), col_cos, col_sin)
    c, d = _rotated(number(real(c), a), number(real(d), a), col_cos, col_sin)
    (a, c), (b, d) = _rotated(a, c, row_cos, -row_sin), _rotated(b, d, row_cos, -row_sin)
    _put_where(is_wide, f, i, j - 1, a)
    _put_where(applies, f, i, j, b)
    _put_where(is_tall & is_wide, f, i + 1, j - 1, c)
    _put_where(is_tall, f, i + 1, j, d)


@device
def join_pairs(team: Params, f: Matrix, n: int, rotations: Matrix) -> None:
    """Undo `split_pairs` on a function of its result. The blocks are then real, and standardised."""
    _rotate_triangle(team, f, n, rotations, 1)
    for k in team_range(team, 0, n):
        is_first, value = starts_pair(rotations, k), f[k, k]
        f[k, k] = where(is_first | starts_pair(rotations, k - 1 if k else 0), real(value), value)
        if k < n - 1:
            cos, sin, link = rotations[k, _COS], rotations[k, _SIN], real(f[k, k + 1])
            turn = imag(value) * (2 * cos * sin)
            f[k, k + 1] = where(is_first, link * cos * cos + turn, f[k, k + 1])
            f[k + 1, k] = where(is_first, link * sin * sin - turn, 0)
    sync(team)
