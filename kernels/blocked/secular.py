"""The roots of the secular equation, 1 + sum(weight^2 / (pole - root)) = 0, with one in each lane of a strip.

A root is held as its offset from the nearer pole, its origin, so that its distance to any pole has a small relative
error. For singular values the equation is in the squares of the poles and of the roots.
"""

from __future__ import annotations

from ..lang import device, minimum, span
from ..lang.algebra import (
    abs1,
    abs2,
    epsilon,
    exp,
    in_all_lanes,
    log,
    plus_product,
    quick_reciprocal,
    sqrt,
    where,
)
from ..lang.matrices import zeros_like
from ..lang.strips import holds
from ..lang.types import LaneNumber, Mask, Matrix
from .tiles import positions, read_strip

_MAX_ITERATIONS = 100


@device
def gap(pole: LaneNumber, origin: LaneNumber, squares: bool) -> LaneNumber:
    return (pole - origin) * (pole + origin) if squares else pole - origin


@device
def _sums(
    poles: Matrix, weights: Matrix, count: int, origin: LaneNumber, offset: LaneNumber, squares: bool
) -> tuple[LaneNumber, LaneNumber, LaneNumber, LaneNumber]:
    """Without the origin's term: the function, the sum of its terms' sizes, and two further Taylor coefficients.

    Those are in units of the offset, so they are no larger than the sum.
    """
    value = size = slope = curvature = zeros_like(origin)
    for i in span(0, count):
        distance = gap(in_all_lanes(poles[0, i], origin), origin, squares)
        inverse = where(distance == 0, 0, quick_reciprocal(distance - offset))
        term, ratio = in_all_lanes(abs2(weights[0, i]), origin) * inverse, offset * inverse
        first_order = term * ratio
        value, size, slope = value + term, size + abs1(term), slope + first_order
        curvature = plus_product(curvature, first_order, ratio)
    return value + 1, size + 1, slope, curvature


@device
def _model_root(value: LaneNumber, slope: LaneNumber, bend: LaneNumber, own: LaneNumber) -> LaneNumber:
    """The t for which value + slope (t - 1) / (1 - bend (t - 1)) = own / t.

    The origin's term is exact, and one pole that matches two derivatives stands for the others.
    """
    a, b, c = slope - value * bend, value * (1 + bend) - slope + own * bend, own * (1 + bend)
    root = sqrt(plus_product(abs2(b), 4 * a, c))
    return where(b > 0, 2 * c / (b + root), (root - b) / (2 * a))


@device
def find_roots(
    poles: Matrix, weights: Matrix, count: int, total: LaneNumber, j: int, squares: bool, like: LaneNumber
) -> tuple[LaneNumber, LaneNumber, Mask]:
    """The origins and offsets of the roots above the poles from j on, and which have converged.

    The poles are distinct and rise, and `total` is the sum of the weights' squares.
    """
    places, following = positions(j, like), minimum(j + 1, count - 1)
    origin, weight = read_strip(poles, 0, j, count, like), read_strip(weights, 0, j, count, like)
    next_origin = read_strip(poles, 0, following, count, like)
    next_weight = read_strip(weights, 0, following, count, like)
    eps, is_last, is_done = epsilon(like), places == count - 1, places >= count
    # The model's error is the cube of the step, so a step of this size is the last.
    small_step = exp(log(eps) / 3) * 0.25
    size = high = where(is_last, in_all_lanes(total, like), gap(next_origin, origin, squares) * 0.5)
    low, sign = like, like + 1
    for iteration in range(_MAX_ITERATIONS):
        value, scale, slope, curvature = _sums(poles, weights, count, origin, size * sign, squares)
        own = abs2(weight) / size
        excess = value * sign - own  # It rises with the offset's size.
        bend = where(slope == 0, 0, curvature / slope)
        t = _model_root(value * sign, slope * sign, bend, own)
        is_near = abs1(t - 1) <= small_step
        is_settled = is_near | (abs1(excess) <= (scale + own) * eps * (1 + iteration))
        turns = (like + iteration == 0) & (excess < 0) & ~is_last & ~is_settled & ~is_done
        low, high = where((excess < 0) & ~turns, size, low), where(excess > 0, size, high)
        proposed = size * t
        halved = where(low > 0, sqrt(low) * sqrt(high), high * 0.0625)
        stepped = where(is_near | ((proposed > low) & (proposed < high)), proposed, halved)
        size = where(is_done | turns | (is_settled & ~is_near), size, stepped)
        origin, weight, sign = (
            where(turns, next_origin, origin),
            where(turns, next_weight, weight),
            where(turns, -1, sign),
        )
        is_done = is_done | is_settled
        if not holds(~is_done):
            break
    return origin, size * sign, is_done


@device
def exact_weights(
    poles: Matrix,
    weights: Matrix,
    origins: Matrix,
    offsets: Matrix,
    count: int,
    i: int,
    squares: bool,
    like: LaneNumber,
) -> LaneNumber:
    """Gu and Eisenstat's weights, for which the computed roots are exact, and so their vectors are orthogonal."""
    pole, product = read_strip(poles, 0, i, count, like), like + 1
    for j in span(0, count):
        to_root = in_all_lanes(offsets[0, j], like) - gap(pole, in_all_lanes(origins[0, j], like), squares)
        to_pole = gap(in_all_lanes(poles[0, j], like), pole, squares)
        product *= to_root * quick_reciprocal(where(to_pole == 0, 1, to_pole))
    size = sqrt(abs1(product))
    return where(read_strip(weights, 0, i, count, like) < 0, 0 - size, size)
