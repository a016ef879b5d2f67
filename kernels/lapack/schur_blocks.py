"""The 2 x 2 blocks on the diagonal of a Schur form: their eigenvalues, and their standard form.

A standard block is triangular. Or else it is real, has equal diagonal elements, and the other two differ in sign.
"""

from __future__ import annotations

from typing import NamedTuple

from ..lang import Params, device, maximum, minimum, span
from ..lang.algebra import (
    abs1,
    abs2,
    conj,
    floor_pow2,
    imag,
    inverse_power,
    is_complex,
    minus_product,
    number,
    plus_product,
    real,
    sqrt,
    where,
)
from ..lang.complex_parts import complex_of, from_parts
from ..lang.matrices import submatrix, transposed, zeros_like
from ..lang.types import LaneNumber, Mask, Matrix
from .basics import divisor, magnitude, modulus
from .team import group_any, is_leader, larger, sync, team_range


class Block(NamedTuple):
    """[[a, b], [c, d]]."""

    a: LaneNumber
    b: LaneNumber
    c: LaneNumber
    d: LaneNumber


class Roots(NamedTuple):
    """A block's eigenvalues are `first + i spread` and `second - i spread`. Only a real block has a spread."""

    first: LaneNumber
    second: LaneNumber  # the nearer to d
    spread: LaneNumber
    gap: LaneNumber  # first - d, without cancellation, if there is no spread


@device
def quotient(x: LaneNumber, y: LaneNumber) -> LaneNumber:
    if not is_complex(y):
        return x / real(y)
    scale, inverse = divisor(y)
    return x * scale * inverse


@device
def _some_root(x: LaneNumber) -> LaneNumber:
    """Either square root of a complex number, or that of a real number's size."""
    if not is_complex(x):
        return number(sqrt(abs1(x)), x)
    major = sqrt((modulus(x) + abs1(real(x))) * 0.5)
    minor = where(major > 0, imag(x) / (major + major), 0)
    return from_parts(where(real(x) < 0, minor, major), where(real(x) < 0, major, minor), x)


@device
def block_at(h: Matrix, k: int) -> Block:
    return Block(h[k, k], h[k, k + 1], h[k + 1, k], h[k + 1, k + 1])


@device
def chosen_block(mask: Mask, x: Block, y: Block) -> Block:
    return Block(where(mask, x.a, y.a), where(mask, x.b, y.b), where(mask, x.c, y.c), where(mask, x.d, y.d))


@device
def roots_of(block: Block) -> Roots:
    a, b, c, d = block
    half = (a - d) * 0.5
    is_b_larger = magnitude(b) > magnitude(c)
    large, small = where(is_b_larger, b, c), where(is_b_larger, c, b)
    power = floor_pow2(sqrt(larger(magnitude(half), magnitude(large))))
    unit = inverse_power(power)
    discriminant = plus_product(half * unit * unit * half, large * unit * unit, small)
    root = _some_root(discriminant) * power
    gap = where(real(conj(half * unit * unit) * root) < 0, half - root, half + root)
    step = where(abs1(gap) > 0, quotient(small, gap) * large, 0)
    spread = zeros_like(power) if is_complex(a) else where(real(discriminant) < 0, real(root), 0)
    return Roots(where(spread > 0, d + half, a + step), where(spread > 0, d + half, d - step), spread, gap)


@device
def _direction(x: LaneNumber, y: LaneNumber) -> tuple[LaneNumber, LaneNumber]:
    """(x, y) over its length."""
    unit = inverse_power(floor_pow2(larger(magnitude(x), magnitude(y))))
    length = sqrt(abs2(x * unit) + abs2(y * unit))
    return x * unit / length, y * unit / length


@device
def _with_equal_diagonal(block: Block) -> tuple[Block, LaneNumber, LaneNumber]:
    """A real block after the rotation that makes its diagonal elements equal, and the cosine and sine."""
    a, b, c, d = block
    double_cosine, double_sine = _direction(b + c, d - a)
    cosine = number(sqrt((1 + abs1(double_cosine)) * 0.5), a)
    sine = where(real(double_cosine) < 0, -double_sine, double_sine) / (2 * real(cosine))
    shear, mean = (d - a) * cosine * sine, (a + d) * 0.5
    new_b, new_c = b * abs2(cosine) - c * abs2(sine) + shear, c * abs2(cosine) - b * abs2(sine) + shear
    return Block(mean, new_b, new_c, mean), cosine, sine


@device
def standard_form(block: Block, factor: LaneNumber) -> tuple[Block, LaneNumber, LaneNumber]:
    """As LAPACK's lanv2: G^H block G, and the cosine and sine in G = [[cosine, -conj(sine)], [sine, conj(cosine)]].

    It stays standard when it is multiplied by `factor`, in which b may underflow.
    """
    zero = zeros_like(block.a)
    cosine, sine = zero + 1, zero
    if not is_complex(zero):
        turns = (roots_of(block).spread > 0) & (abs1(block.a - block.d) > 0)
        turned, cosine, sine = _with_equal_diagonal(block)
        block, cosine, sine = chosen_block(turns, turned, block), where(turns, cosine, 1), where(turns, sine, 0)
    a, b, c, d = block
    b = where((abs1(b * factor) == 0) & (abs1(c) > 0), 0, b)
    roots = roots_of(Block(a, b, c, d))  # Rounding may have made them real.
    splits = (roots.spread == 0) & (abs1(c) > 0)
    x, y = _direction(roots.gap, c)
    corner = b * conj(x * x) - c * conj(y * y) - (a - d) * conj(x * y)
    return (
        chosen_block(splits, Block(roots.first, corner, zero, roots.second), block),
        where(splits, cosine * x - sine * y, cosine),
        where(splits, sine * x + cosine * y, sine),
    )


@device
def _rotate(team: Params, lines: Matrix, start: int, stop: int, cosine: LaneNumber, sine: LaneNumber) -> None:
    """Multiply two columns by G."""
    for i in team_range(team, start, stop):
        x, y = lines[i, 0], lines[i, 1]
        lines[i, 0], lines[i, 1] = plus_product(x * cosine, y, sine), minus_product(y * conj(cosine), x, conj(sine))


@device
def standardise(
    team: Params, stack: Matrix, z_rows: int, n: int, start: int, stop: int, factor: LaneNumber, is_whole: bool
) -> None:
    """Bring the blocks in these rows to their standard form. Unless `is_whole`, the rest does not follow."""
    h = submatrix(stack, z_rows, 0)
    for k in span(start, stop - 1):
        if not group_any(team, abs1(h[k + 1, k]) > 0):
            continue
        block, cosine, sine = standard_form(block_at(h, k), factor)
        sync(team)
        if is_whole:
            _rotate(team, submatrix(stack, 0, k), 0, z_rows + k, cosine, sine)
            _rotate(team, submatrix(transposed(h), 0, k), k + 2, n, conj(cosine), conj(sine))
        if is_leader(team):
            h[k, k], h[k, k + 1], h[k + 1, k], h[k + 1, k + 1] = block
        sync(team)


@device
def link_above(t: Matrix, k: int, n: int) -> LaneNumber:
    """t[k, k - 1], which is not zero if rows k - 1 and k are a block. It is zero outside the matrix."""
    return t[k, k - 1] if 0 < k < n and not is_complex(zeros_like(t)) else zeros_like(t)


@device
def eigenvalue_at(t: Matrix, k: int, n: int) -> LaneNumber:
    """The complex eigenvalue in row k of a standard form. The first of a pair has the positive imaginary part."""
    value = t[k, k]
    if is_complex(value):
        return complex_of(real(value), imag(value))
    above, below = abs1(link_above(t, k, n)), abs1(link_above(t, k + 1, n))
    link, across = above + below, abs1(where(above > 0, t[maximum(k - 1, 0), k], t[k, minimum(k + 1, n - 1)]))
    power = floor_pow2(sqrt(link) * sqrt(across))  # With one root, equal sizes give an exact result.
    spread = where(link > 0, sqrt(link * inverse_power(power) * (across * inverse_power(power))) * power, 0)
    return complex_of(real(value), where(above > 0, -spread, spread))
