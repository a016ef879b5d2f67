"""Elementary functions on each lane of a vector, from FMA and bit operations alone: PTX and AMDGPU have no library.

Each is good to a few units in the last place, and keeps NaN and the limits at infinity.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .emit import Builder, Value, any_lane, call, constant
from .types import Vector


@dataclass(frozen=True)
class _Format:
    fraction_bits: int
    bias: int
    exp_terms: int
    odd_terms: int  # of the series for log and erf
    erfc_vanishes: float
    erfc: tuple[float, ...]  # Chebyshev fit of erfc(x) exp(x^2) / t in 2t - 1, where t = 2 / (2 + x)


_FORMATS = {
    4: _Format(
        fraction_bits=23,
        bias=127,
        exp_terms=7,
        odd_terms=6,
        erfc_vanishes=10.5,
        erfc=(
            3.410497712206993e-05,
            -0.00027776786574251603,
            0.0003531239217445231,
            0.0015354792730317341,
            -0.003214467518395958,
            -0.010756121563228381,
            0.01821754132126853,
            0.1397362694476365,
            0.3435804827418402,
            0.5107913485035577,
        ),
    ),
    8: _Format(
        fraction_bits=52,
        bias=1023,
        exp_terms=13,
        odd_terms=12,
        erfc_vanishes=27.5,
        erfc=(
            2.4743188554176288e-09,
            7.314334019331976e-10,
            -3.413294231082823e-08,
            4.119967446165437e-08,
            1.1823197457456334e-07,
            -3.2426138854456947e-07,
            4.812132885491484e-08,
            1.0228115596065858e-06,
            -1.8558445391240837e-06,
            -5.705955414043563e-07,
            8.075692410332966e-06,
            -1.0846408508189845e-05,
            -1.7078933544859192e-05,
            7.223517934760708e-05,
            -1.7184867188001553e-05,
            -0.00033153674849370577,
            0.0004186479321831803,
            0.0015453060310272823,
            -0.0032395925274316404,
            -0.010755330944875009,
            0.01822111575324549,
            0.13973604627803068,
            0.34358034220690703,
            0.5107913526210115,
        ),
    ),
}
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469057e-4  # the first has nine bits, so its multiples are exact


@dataclass(frozen=True)
class Lanes:
    """A vector of real numbers, with operators."""

    builder: Builder
    kind: Vector
    value: Value

    @property
    def format(self) -> _Format:
        return _FORMATS[self.kind.scalar.size]

    def of(self, other: Lanes | float) -> Value:
        return other.value if isinstance(other, Lanes) else constant(self.kind.llvm, other)

    def new(self, value: Value) -> Lanes:
        return replace(self, value=value)

    def number(self, value: float) -> Lanes:
        return self.new(self.of(value))

    def __add__(self, other: Lanes | float) -> Lanes:
        return self.new(self.builder.fadd(self.value, self.of(other)))

    def __sub__(self, other: Lanes | float) -> Lanes:
        return self.new(self.builder.fsub(self.value, self.of(other)))

    def __mul__(self, other: Lanes | float) -> Lanes:
        return self.new(self.builder.fmul(self.value, self.of(other)))

    def __truediv__(self, other: Lanes | float) -> Lanes:
        return self.new(self.builder.fdiv(self.value, self.of(other)))

    def intrinsic(self, name: str, *others: Lanes | float) -> Lanes:
        operands = self.value, *map(self.of, others)
        return self.new(call(self.builder, f"llvm.{name}.{self.kind.suffix}", self.kind.llvm, *operands))

    def fma(self, factor: Lanes | float, term: Lanes | float) -> Lanes:
        return self.intrinsic("fma", factor, term)

    def where(self, relation: str, other: Lanes | float, then: Lanes | float, otherwise: Lanes | float) -> Lanes:
        """`then` in the lanes where the relation to `other` holds, which it never does for NaN."""
        holds = self.builder.fcmp_ordered(relation, self.value, self.of(other))
        return self.new(self.builder.select(holds, self.of(then), self.of(otherwise)))

    def at_most(self, bound: float) -> Lanes:
        return self.where(">", bound, bound, self)

    def polynomial(self, coefficients: Sequence[float]) -> Lanes:
        """By Horner's rule. The highest power's coefficient comes first."""
        total = self.number(coefficients[0])
        for coefficient in coefficients[1:]:
            total = total.fma(self, coefficient)
        return total

    def on_bits(self, *steps: tuple[str, int]) -> Lanes:
        integers = self.kind.lanes_of(ir.IntType(8 * self.kind.scalar.size))
        bits = self.builder.bitcast(self.value, integers)
        for name, operand in steps:
            bits = getattr(self.builder, name)(bits, constant(integers, operand))
        return self.new(self.builder.bitcast(bits, self.kind.llvm))


def _reduced(x: Lanes) -> tuple[Lanes, Lanes]:
    """A whole n and p, such that exp(x) = 2^n (1 + p)."""
    form = x.format
    limit = (form.bias + form.fraction_bits + 3) * math.log(2)
    rounder = 1.5 * 2**form.fraction_bits
    x = x.where("<", -limit, -limit, x.at_most(limit))
    n = x.fma(1 / math.log(2), rounder) - rounder
    r = n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))
    return n, r * r.polynomial([1 / math.factorial(power) for power in range(form.exp_terms, 0, -1)])


def times_power_of_two(x: Lanes, n: Lanes) -> Lanes:
    """In two steps, so that the result may overflow or be subnormal though neither factor is."""
    form = x.format
    rounder = 1.5 * 2**form.fraction_bits + form.bias  # the sum's lowest bits are then a biased exponent
    half = n.fma(0.5, rounder)
    rest = n - (half - rounder) + rounder
    return x * half.on_bits(("shl", form.fraction_bits)) * rest.on_bits(("shl", form.fraction_bits))


def exp(x: Lanes) -> Lanes:
    n, p = _reduced(x)
    return times_power_of_two(p + 1, n)


def expm1(x: Lanes) -> Lanes:
    n, p = _reduced(x)
    return n.where("==", 0, p, times_power_of_two(p + 1, n) - 1)


def _arctan_of_reciprocal(n: int, bits: int) -> int:
    """arctan(1 / n) times 2^bits, from its series."""
    return sum((-1) ** k * ((1 << bits) // n ** (2 * k + 1) // (2 * k + 1)) for k in range(bits // 4))


def _pi_times_power_of_two(bits: int) -> int:
    """By Machin's formula."""
    return 16 * _arctan_of_reciprocal(5, bits) - 4 * _arctan_of_reciprocal(239, bits)


def _in_turns(x: Lanes) -> tuple[Lanes, Lanes]:
    """x / 2 pi less a whole number, as a sum of two numbers, for an x that is not far below 1 in size.

    As in Payne and Hanek's method, 1 / 2 pi is cut into pieces whose products with x are exact, and lose their whole
    parts. Both factors are scaled, so that the last piece does not underflow.
    """
    digits, shift = x.format.fraction_bits + 1, x.format.bias // 2
    count = (x.format.bias + 16) // digits + 2
    bits = count * digits + 32
    reciprocal = (1 << bits + count * digits) // (2 * _pi_times_power_of_two(bits))
    scaled = x * 2.0**-shift
    total = error = x.number(0)
    for index in range(1, count + 1):
        piece = math.ldexp(reciprocal >> (count - index) * digits & (1 << digits) - 1, shift - index * digits)
        product = scaled * piece
        for term in product, scaled.fma(piece, product * -1):
            fraction = term - term.intrinsic("rint")
            rounded = total + fraction
            taken = rounded - total
            total, error = rounded, error + ((total - (rounded - taken)) + (fraction - taken))
    return total, error


def cos_and_sin(x: Lanes) -> tuple[Lanes, Lanes]:
    """It takes an x of any size. The errors are small beside 1, and for an x below pi / 4 also beside the sine."""
    return _from_quarters(*_in_quarters(x))


def cos_and_sin_of_half_turns(x: Lanes) -> tuple[Lanes, Lanes]:
    """Those of pi x, which are exact at right angles."""
    quarters = (x * 2).intrinsic("rint")
    return _from_quarters(quarters, quarters.fma(-0.5, x) * math.pi)


def _in_quarters(x: Lanes) -> tuple[Lanes, Lanes]:
    """A whole number of quarter turns, and the angle that is left."""
    turns, error = _in_turns(x)
    size = x.intrinsic("fabs")
    quarters = size.where("<", math.pi / 4, 0, (turns * 4).intrinsic("rint"))
    return quarters, size.where("<", math.pi / 4, x, (quarters.fma(-0.25, turns) + error) * math.tau)


def _in_quarters_quickly(x: Lanes) -> tuple[Lanes, Lanes]:
    """Cody and Waite's method, with pi / 2 in three parts. Only a large x takes the long way."""
    builder, size, limit = x.builder, x.intrinsic("fabs"), 2.0 ** (x.format.fraction_bits // 2)
    quarters, angle = (x * (2 / math.pi)).intrinsic("rint"), x
    left = Fraction(_pi_times_power_of_two(256), 2**257)
    for _ in range(3):
        part = float(np.array(float(left), x.kind.scalar.name))
        angle, left = quarters.fma(-part, angle), left - Fraction(part)
    slots = [cgutils.alloca_once_value(builder, each.value) for each in (quarters, angle)]
    with builder.if_then(any_lane(builder, builder.fcmp_ordered(">", size.value, x.of(limit))), likely=False):
        for slot, exact, quick in zip(slots, _in_quarters(x), (quarters, angle), strict=True):
            builder.store(size.where(">", limit, exact, quick).value, slot)
    return x.new(builder.load(slots[0])), x.new(builder.load(slots[1]))


def _from_quarters(quarters: Lanes, angle: Lanes) -> tuple[Lanes, Lanes]:
    terms = range(angle.format.exp_terms // 2 + 2, -1, -1)
    square = angle * angle
    cos, sin = (square.polynomial([(-1) ** n / math.factorial(2 * n + odd) for n in terms]) for odd in (0, 1))
    sin = sin * angle
    quadrant = (quarters * 0.25).intrinsic("rint").fma(-4, quarters)  # from -2 to 2
    distance = quadrant.intrinsic("fabs")
    sign = distance.fma(-1, 1)
    return distance.where("==", 1, sin * quadrant * -1, cos * sign), distance.where("==", 1, cos * quadrant, sin * sign)


def tanh(x: Lanes) -> Lanes:
    grown = expm1((x.intrinsic("fabs") * 2).at_most(40))
    size = grown / (grown + 2)
    return x.where("<", 0, size * -1, size)


def _log_in_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """A whole n and a small r, such that log(x) = n _LN2_HIGH + r, for a positive and finite x."""
    form = x.format
    shift = form.fraction_bits
    tiny = 2.0 ** (1 - form.bias)
    normal = x.where("<", tiny, x * 2.0**shift, x)
    fraction = normal.on_bits(("and_", (1 << shift) - 1), ("or_", form.bias << shift))
    biased = normal.on_bits(("lshr", shift), ("or_", form.bias + shift << shift)) - 2.0**shift
    n = biased - x.where("<", tiny, form.bias + shift, form.bias) + fraction.where(">", math.sqrt(2), 1, 0)
    fraction = fraction.where(">", math.sqrt(2), fraction * 0.5, fraction)
    s = (fraction - 1) / (fraction + 1)
    series = s * (s * s).polynomial([2 / (2 * term + 1) for term in reversed(range(form.odd_terms))])
    return n, n.fma(_LN2_LOW, series)


def log(x: Lanes) -> Lanes:
    n, rest = _log_in_parts(x)
    finite = n.fma(_LN2_HIGH, rest)
    return x.where(">", 0, x.where("==", math.inf, x, finite), x.where("==", 0, -math.inf, math.nan))


def log1p(x: Lanes) -> Lanes:
    """The quotient undoes the rounding of 1 + x."""
    rounded = x + 1
    return rounded.where("==", 1, x, x.where("==", math.inf, x, log(rounded) * (x / (rounded - 1))))


def erfc(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs").at_most(x.format.erfc_vanishes)
    t = x.number(2) / (size + 2)
    negated = size * -1
    square = size * size
    scaled = t * t.fma(2, -1).polynomial(x.format.erfc)
    tail = exp(square * -1) * scaled.fma(size.fma(negated, square), scaled)  # with the square's rounding error
    return x.where("<", 0, tail.fma(-1, 2), tail)


def erf(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs")
    terms = reversed(range(x.format.odd_terms + 1))
    series = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in terms]
    large = erfc(size).fma(-1, 1)
    return size.where("<", 0.5, x * (x * x).polynomial(series), x.where("<", 0, large * -1, large))


def cos(x: Lanes) -> Lanes:
    return _from_quarters(*_in_quarters_quickly(x))[0]


def sin(x: Lanes) -> Lanes:
    return x.where("==", 0, x, _from_quarters(*_in_quarters_quickly(x))[1])


def copysign(x: Lanes, y: Lanes) -> Lanes:
    integers = x.kind.lanes_of(ir.IntType(bits := 8 * x.kind.scalar.size))
    size, sign = x.intrinsic("fabs"), y.on_bits(("and_", -(1 << bits - 1)))
    both = x.builder.or_(*(x.builder.bitcast(part.value, integers) for part in (size, sign)))
    return x.new(x.builder.bitcast(both, x.kind.llvm))


def arctan2(y: Lanes, x: Lanes) -> Lanes:
    """The ratio of the sizes is brought within tan(pi / 8) of zero, where the series is quick."""
    rise, run = y.intrinsic("fabs"), x.intrinsic("fabs")
    ratio = rise.where(">", run, run, rise) / rise.where(">", run, rise, run)
    ratio = rise.where("==", run, rise.where("==", 0, 0, 1), ratio)
    is_far = partial(ratio.where, ">", math.tan(math.pi / 8))
    t = is_far((ratio - 1) / (ratio + 1), ratio)
    terms = reversed(range(2 * x.format.odd_terms - 2))
    angle = t.fma((t * t).polynomial([(-1) ** n / (2 * n + 1) for n in terms]), is_far(math.pi / 4, 0))
    angle = rise.where(">", run, angle.fma(-1, math.pi / 2), angle)
    return copysign(copysign(x.number(1), x).where("<", 0, angle.fma(-1, math.pi), angle), y)


def power(x: Lanes, y: Lanes) -> Lanes:
    """exp(y log |x|), with the product's rounding errors put back, and C's special cases."""
    size = x.intrinsic("fabs")
    n, rest = _log_in_parts(size)
    high = n * _LN2_HIGH
    rough = y * log(size)
    error = y.fma(rest, y.fma(high, rough * -1))
    grown = exp(rough)
    is_usual = partial((rough.intrinsic("fabs") + grown * 0).where, "<", math.inf)
    result = size.where("==", 1, 1, is_usual(grown.fma(error.intrinsic("fabs").where("<", 1, error, 0), grown), grown))
    half = y * 0.5
    is_odd = partial((half - half.intrinsic("floor")).where, "==", 0.5)
    is_fractional = partial((y - y.intrinsic("floor")).where, ">", 0)
    negative = x.where(">", -math.inf, is_fractional(math.nan, result), result)
    result = is_odd(copysign(result, x), x.where("<", 0, negative, result))
    return y.where("==", 0, 1, x.where("==", -1, y.where("==", y, result, y), result))


def fmod(x: Lanes, y: Lanes) -> Lanes:
    """The exact remainder. The divisor is scaled up until the quotient is small, and then down again in steps."""
    builder, factor = x.builder, 2.0**20
    size, unit = x.intrinsic("fabs"), y.intrinsic("fabs")
    is_finite = partial((size * 0 + unit).where, ">", 0)  # and the divisor is not zero
    rest_slot, scaled_slot = (cgutils.alloca_once_value(builder, is_finite(value, 1).value) for value in (size, unit))
    rising, falling, end = (builder.append_basic_block(name) for name in ("rising", "falling", "end"))
    builder.branch(rising)
    builder.position_at_end(rising)
    rest, scaled = x.new(builder.load(rest_slot)), x.new(builder.load(scaled_slot))
    grown = (scaled * factor).where("<", rest, scaled * factor, scaled)
    builder.store(grown.value, scaled_slot)
    builder.cbranch(any_lane(builder, builder.fcmp_ordered(">", grown.value, scaled.value)), rising, falling)
    builder.position_at_end(falling)
    rest, scaled = x.new(builder.load(rest_slot)), x.new(builder.load(scaled_slot))
    left = ((rest / scaled).intrinsic("floor") * -1).fma(scaled, rest)
    left = rest.where("<", scaled, rest, left.where("<", 0, left + scaled, left))
    shrunk = scaled.where(">", is_finite(unit, 1), scaled * (1 / factor), scaled)
    builder.store(left.value, rest_slot)
    builder.store(shrunk.value, scaled_slot)
    builder.cbranch(any_lane(builder, builder.fcmp_ordered("<", shrunk.value, scaled.value)), falling, end)
    builder.position_at_end(end)
    return copysign(is_finite(left, math.nan), x)


FUNCTIONS: dict[str, Callable[..., Lanes]] = {
    function.__name__: function
    for function in (exp, expm1, tanh, log, log1p, erfc, erf, cos, sin, copysign, arctan2, power, fmod)
}
