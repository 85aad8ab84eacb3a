"""Mathematical functions that the language lacks, written with the functions that it has."""

import functools
import math
from statistics import NormalDist
from typing import Any

import numpy as np

import tilewright as tw
from tilewright._tensor.ops.slopes import (
    can_vary,
    differentiated_as,
    only_where,
    slope,
    with_slopes,
)
from tilewright._tensor.types import INFINITY, Expr

_LARGE = 1e8
"""Above this value, x * x + 1 rounds to x * x even in f64, and the square might overflow."""
_ERF_SLOPE = 2 / math.sqrt(math.pi)
"""The slope of erf at 0."""
_ERFCX_CENTRE = 3.0
"""(x - 3) / (x + 3) maps 0..inf onto -1..1, where (1 + 2 x) erfcx(x) is nearly a polynomial."""


def scaled(value: Expr, factor: Any) -> Expr:
    return value if not isinstance(factor, tw.Expr) and factor == 1 else value * factor


def with_sign_of(x: Expr, size: Expr) -> Expr:
    return tw.select(is_negative(x), -size, size)


def is_negative(x: Expr) -> Expr:
    """Whether x is negative or -0."""
    return (x < 0) | ((x == 0) & (1 / x < 0))


def sign(x: Expr) -> Expr:
    return tw.select(x > 0, 1, tw.select(x < 0, -1, 0))


def atan2(y: Expr, x: Expr) -> Expr:
    """At the origin its gradient is 0."""
    return only_where((x != 0) | (y != 0), tw.atan2(y, x))


@slope(lambda x, y: tw.select(x == 0, 0, (tw.cos(math.pi * x) - y) / x))
def sinc(x: Expr) -> Expr:
    return tw.select(x == 0, 1, tw.sin(math.pi * x) / (math.pi * x))


def xlogy(x: Expr, y: Expr, of_one_more: bool = False) -> Expr:
    """x * log(y), or x * log(1 + y). It is 0 where x is, unless y is NaN."""
    logarithm, argument = (tw.log1p(y), y + 1) if of_one_more else (tw.log(y), y)
    value = tw.select((x == 0) & ~tw.isnan(y), 0, x * logarithm)
    by_x = tw.select((x == 0) & (argument <= 0), 0, logarithm)
    return with_slopes(value, (x, by_x), (y, x / argument))


def binary_cross_entropy(p: Expr, target: Expr) -> Expr:
    """The logarithms stop at -100 and the slope at 1e12, so a saturated sigmoid gives no NaN."""
    of_yes, of_no = tw.maximum(tw.log(p), -100), tw.maximum(tw.log1p(-p), -100)
    by_p = (p - target) / tw.maximum((1 - p) * p, 1e-12)
    value = (target - 1) * of_no - target * of_yes
    return with_slopes(value, (p, by_p), (target, of_no - of_yes))


def atan(x: Expr) -> Expr:
    return tw.atan2(x, 1.0)


@slope(lambda x, y: 1 + y * y)
def tan(x: Expr) -> Expr:
    return tw.sin(x) / tw.cos(x)


@slope(lambda x, y: tw.rsqrt((1 - x) * (1 + x)))
def asin(x: Expr) -> Expr:
    return tw.atan2(x, tw.sqrt((1 - x) * (1 + x)))


@slope(lambda x, y: -tw.rsqrt((1 - x) * (1 + x)))
def acos(x: Expr) -> Expr:
    return tw.atan2(tw.sqrt((1 - x) * (1 + x)), x)


def _sinh(x: Expr) -> Expr:
    grown = tw.expm1(abs(x))
    size = tw.select(abs(x) > 20, _half_exp(abs(x)), 0.5 * (grown + grown / (grown + 1)))
    return _odd(x, size)


def _odd(x: Expr, size: Expr) -> Expr:
    """An odd function of x, from its value at |x|. It keeps the sign of a zero."""
    return tw.select(x < 0, -size, tw.select(x > 0, size, x))


def _cosh(x: Expr) -> Expr:
    return tw.select(abs(x) > 20, _half_exp(abs(x)), 0.5 * (tw.exp(x) + tw.exp(-x)))


sinh = slope(lambda x, y: _cosh(x))(_sinh)
cosh = slope(lambda x, y: _sinh(x))(_cosh)


def _half_exp(x: Expr) -> Expr:
    root = tw.exp(0.5 * x)
    return 0.5 * root * root


@slope(lambda x, y: tw.rsqrt(x * x + 1))
def asinh(x: Expr) -> Expr:
    a = abs(x)
    near = tw.log1p(a + a * a / (1 + tw.sqrt(a * a + 1)))
    size = tw.select(a > _LARGE, tw.log(a) + math.log(2), near)
    return _odd(x, size)


@slope(lambda x, y: tw.rsqrt((x - 1) * (x + 1)))
def acosh(x: Expr) -> Expr:
    near = tw.log1p(x - 1 + tw.sqrt(x - 1) * tw.sqrt(x + 1))
    return tw.select(x > _LARGE, tw.log(x) + math.log(2), near)


def atanh(x: Expr) -> Expr:
    return 0.5 * (tw.log1p(x) - tw.log1p(-x))


def hypot(a: Expr, b: Expr) -> Expr:
    """Scales by a power of two, so the squares stay in range and hypot(5, 12) is exactly 13."""
    large = tw.maximum(abs(a), abs(b))
    limit, shift = (2.0**500, 2.0**600) if large.type == tw.f64 else (2.0**50, 2.0**100)

    def by_size(if_large: float, if_small: float) -> Expr:
        otherwise = tw.select(large < 1 / limit, if_small, tw.cast(large.type, 1))
        return tw.select(large > limit, if_large, otherwise)

    scale = by_size(1 / shift, shift)
    length = tw.sqrt((a * scale) ** 2 + (b * scale) ** 2) * by_size(shift, 1 / shift)
    length = tw.select((abs(a) == INFINITY) | (abs(b) == INFINITY), INFINITY, length)
    return with_slopes(length, *((x, tw.select(length == 0, 0, x / length)) for x in (a, b)))


def ldexp(x: Expr, n: Expr) -> Expr:
    """x * 2**n for an integer n, in three steps, since 2**n alone may overflow."""
    real, most = (tw.f64, 2400) if x.type == tw.f64 else (tw.f32, 300)
    n = tw.clamp(tw.cast(real, n), -most, most)
    third = tw.trunc(n * (1 / 3))
    return x * tw.exp2(n - 2 * third) * tw.exp2(third) * tw.exp2(third)


@slope(lambda x, y: math.log10(math.e) / x)
def log10(x: Expr) -> Expr:
    """Measures from the nearest power of ten, so that floor(log10(1000)) is 3."""
    most = 300 if x.type == tw.f64 else 37
    whole = tw.clamp(tw.round(tw.log2(x) * math.log10(2)), -most, most)
    return whole + tw.log(x / tw.pow(10.0, whole)) * math.log10(math.e)


@slope(lambda x, y: -_ERF_SLOPE * tw.exp(-x * x))
def erfc(x: Expr) -> Expr:
    tail = _exp_of_square(x, -1) * _scaled_tail(abs(x))
    return tw.select(abs(x) < 0.5, 1 - tw.erf(x), tw.select(x < 0, 2 - tail, tail))


@slope(lambda x, y: 2 * x * y - _ERF_SLOPE)
def erfcx(x: Expr) -> Expr:
    """exp(x * x) * erfc(x)"""
    tail = _scaled_tail(abs(x))
    return tw.select(x < 0, 2 * _exp_of_square(x, 1) - tail, tail)


@slope(lambda x, y: _ERF_SLOPE * math.sqrt(0.5) / erfcx(-x * math.sqrt(0.5)))
def log_ndtr(x: Expr) -> Expr:
    """The logarithm of the normal distribution function."""
    t = x * math.sqrt(0.5)
    return tw.select(x < 1, tw.log(erfcx(-t) / 2) - t * t, tw.log1p(-erfc(t) / 2))


def _exp_of_square(x: Expr, sign: int) -> Expr:
    """exp(sign * x * x). exp would magnify the rounding error of x * x, so |x| is split into a
    short part `high`, whose square is exact, and a remainder.
    """
    size = tw.minimum(abs(x), 30)
    high = tw.floor(size * 128) * (1 / 128)
    return tw.exp(sign * high * high) * tw.exp(sign * (size - high) * (size + high))


def _scaled_tail(x: Expr) -> Expr:
    """erfcx of an x that is not negative."""
    t = 1 - 2 * _ERFCX_CENTRE / (x + _ERFCX_CENTRE)
    value, *lower = _erfcx_coefficients(24 if x.type == tw.f64 else 10)
    for coefficient in lower:
        value = value * t + coefficient
    return 0.5 * value / (x + 0.5)


@functools.cache
def _erfcx_coefficients(degree: int) -> list[float]:
    """The coefficients, highest first, of the polynomial that interpolates (1 + 2 x) erfcx(x) at
    the Chebyshev points.
    """

    def smooth(t: Any) -> Any:
        x = _ERFCX_CENTRE * (1 + t) / (1 - t)
        return (1 + 2 * x) * np.vectorize(_erfcx_of_number)(x)

    series = np.polynomial.chebyshev.chebinterpolate(smooth, degree)
    return [float(each) for each in reversed(np.polynomial.chebyshev.cheb2poly(series))]


def _erfcx_of_number(x: float) -> float:
    """From 1 up it uses Laplace's continued fraction, which needs no exponential."""
    if x < 1:
        return math.exp(x * x) * math.erfc(x)
    fraction = x
    for n in range(400, 0, -1):
        fraction = x + n / 2 / fraction
    return 1 / (math.sqrt(math.pi) * fraction)


@slope(lambda x, y: tw.exp(y * y) * (1 / _ERF_SLOPE))
def erfinv(x: Expr) -> Expr:
    """erfinv(x) / x is nearly linear in sqrt(w + 4), where w = -log(1 - x * x). A polynomial
    in that root has the accuracy of f32, and one step of Newton's method gives that of f64.
    """
    farthest, degree = (37, 30) if x.type == tw.f64 else (17, 16)
    root = tw.sqrt(abs(tw.log((1 - x) * (1 + x))) + 4)
    t = (root - 2) * (2 / (math.sqrt(farthest + 4) - 2)) - 1
    highest, second, *lower = _erfinv_coefficients(farthest, degree)
    value = highest * t + second
    for coefficient in lower:
        value = value * t + coefficient
    y = abs(x) * value
    if x.type == tw.f64:
        excess = tw.select(abs(x) < 0.9, tw.erf(y) - abs(x), (1 - abs(x)) - erfc(y))
        y -= excess * tw.exp(y * y) * (math.sqrt(math.pi) / 2)
    return tw.select(abs(x) == 1, x * INFINITY, _odd(x, y))


@functools.cache
def _erfinv_coefficients(farthest: int, degree: int) -> list[float]:
    """The coefficients, highest first, of the polynomial in t that interpolates erfinv(x) / x at
    the Chebyshev points. As t runs from -1 to 1, w runs from 0 to `farthest`.
    """

    def smooth(t: Any) -> Any:
        w = (2 + (t + 1) / 2 * (math.sqrt(farthest + 4) - 2)) ** 2 - 4
        x = np.sqrt(-np.expm1(-w))
        # Near 1, x has lost the digits that matter, but 1 - x is exp(-w) / (1 + x).
        return -np.vectorize(NormalDist().inv_cdf)(np.exp(-w) / (2 + 2 * x)) * math.sqrt(0.5) / x

    series = np.polynomial.chebyshev.chebinterpolate(smooth, degree)
    return [float(each) for each in reversed(np.polynomial.chebyshev.cheb2poly(series))]


@slope(lambda x, y: digamma(x))
def lgamma(x: Expr) -> Expr:
    """Evaluates Stirling's series at x + 8 in f64, and steps back to x by the recurrence of the
    gamma function. Below 0.5 it uses the reflection formula.
    """
    x = tw.cast(tw.f64, x)
    z = tw.select(x < 0.5, 1 - x, x)
    far = z + 8
    # Above 1e100 the products below would overflow, and their logarithms are negligible.
    y = tw.minimum(z, 1e100)
    rising = sum((tw.log((y + n) * (y + 7 - n)) for n in range(1, 4)), tw.log(y * (y + 7)))
    series: Expr = 0.0
    for coefficient in (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12):
        series = series / (far * far) + coefficient
    value = (far - 0.5) * tw.log(far) - far + 0.5 * math.log(math.tau) + series / far - rising
    reflected = math.log(math.pi) - tw.log(abs(tw.sin(math.pi * (x - tw.round(x))))) - value
    value = tw.select((x == 1) | (x == 2), 0, tw.select(x < 0.5, reflected, value))
    return tw.select(abs(x) == INFINITY, INFINITY, value)


def digamma(x: Expr) -> Expr:
    """The derivative of `lgamma`, by the same steps."""
    x = tw.cast(tw.f64, x)
    z = tw.select(x < 0.5, 1 - x, x)
    far = z + 8
    series: Expr = 0.0
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) / (far * far)
    value = tw.log(far) - 0.5 / far - series - sum(1 / (z + n) for n in range(8))
    angle = math.pi * (x - tw.round(x))
    reflected = value - math.pi * tw.cos(angle) / tw.sin(angle)
    at_a_pole = tw.select(x == 0, -1 / x, math.nan)
    return tw.select(x < 0.5, tw.select(angle == 0, at_a_pole, reflected), value)


def gelu(x: Expr, approximate: str) -> Expr:
    if approximate == "none":
        return tw.gelu(x)
    return 0.5 * x * (1 + tw.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def softplus(x: Expr, beta: float, threshold: float) -> Expr:
    scaled = x if beta == 1 else x * beta
    if is_smooth_softplus(x.type, beta, threshold):
        return with_slopes(tw.maximum(x, 0) + tw.log1p(tw.exp(-abs(x))), (x, tw.sigmoid(x)))
    soft, is_linear = tw.log1p(tw.exp(scaled)), scaled > threshold
    value = tw.select(is_linear, x, soft if beta == 1 else soft / beta)
    return with_slopes(value, (x, tw.select(is_linear, 1, tw.sigmoid(scaled))))


def is_smooth_softplus(type: Any, beta: float, threshold: float) -> bool:
    """Whether softplus is log(1 + exp(x)) for every x. From 20 up, that rounds to x in f32."""
    return bool(beta == 1 and threshold >= 20 and type != tw.f64)


@slope(lambda x, y: (1 - y * y) * tw.sigmoid(x))
def tanh_of_softplus(x: Expr) -> Expr:
    """tanh(log(1 + e)), where e = exp(x), is e (e + 2) / (e (e + 2) + 2). From 20 up it is 1."""
    grown = tw.exp(tw.minimum(x, 20))
    above = grown * (grown + 2)
    return above / (above + 2)


def leaky_relu(x: Expr, leak: float) -> Expr:
    """Avoids a comparison where it can, since that forbids fast maths in all that computes x."""
    plain = tw.select(x > 0, x, x * leak)
    if isinstance(leak, int | float) and 1e-30 < leak <= 1:
        return differentiated_as(tw.maximum(x, x * leak), plain)
    return plain


def elu(x: Expr, alpha: float, scale: float = 1, input_scale: float = 1) -> Expr:
    # A comparison with 0 would forbid fast maths in all that computes x.
    below = scaled(tw.expm1(scaled(tw.minimum(x, 0), input_scale)), alpha)
    rise = tw.select(x > 0, 1, scaled(tw.exp(scaled(x, input_scale)), alpha * input_scale))
    return scaled(with_slopes(tw.maximum(x, 0) + below, (x, rise)), scale)


def mish(x: Expr) -> Expr:
    return x * tanh_of_softplus(x)


def hardswish(x: Expr) -> Expr:
    return x * hardsigmoid(x)


def hardsigmoid(x: Expr) -> Expr:
    return differentiated_as(tw.clamp(x + 3, 0, 6), only_where((x > -3) & (x < 3), x)) / 6


def clamp(x: Expr, low: Expr, high: Expr) -> Expr:
    """Either bound may be None. At a bound, the gradient goes to x."""
    value, like = x, only_where(~tw.isnan(x), x) if can_vary(x) else x
    if low is not None:
        like = tw.select(x < low, low if high is None else only_where(low < high, low), like)
        value = tw.maximum(value, low)
    if high is not None:
        like = tw.select(value > high, high, like)
        value = tw.minimum(value, high)
    return differentiated_as(value, like)


def hardtanh(x: Expr, low: Expr, high: Expr) -> Expr:
    """Unlike `clamp`, it has no gradient at its bounds."""
    value = tw.minimum(tw.maximum(x, low), high)
    return differentiated_as(value, tw.select((x <= low) | (x >= high), 0, x))


def root(x: Expr, p: float) -> Expr:
    """The last step of a p-norm. A norm has the gradient 0 at 0, where the root's is infinite."""
    value = x ** (1 / p)
    return with_slopes(value, (x, tw.select((x == 0) | (value == 0), 0, value / x * (1 / p))))


def real_power(base: Expr, exponent: Expr) -> Expr:
    if not isinstance(exponent, tw.Expr) and exponent in (-1, -2):
        return 1 / base**-exponent if exponent == -2 else 1 / base
    return tw.pow(base, exponent)


def integer_power(base: Expr, exponent: Expr) -> Expr:
    """Exponentiation by squaring, which wraps around in `base`'s type."""
    power, square = tw.cast(base.type, 1), base
    for bit in range(6):
        power = tw.select((exponent & (1 << bit)) != 0, power * square, power)
        square = square * square
    # The loop has handled the exponent's low 6 bits, and the remaining factor is square ** n. For
    # an even base, square has wrapped to 0. For an odd base, square is 1 plus a multiple of 256, so
    # the terms of the binomial series wrap to 0 after the first nine.
    n, excess = tw.cast(tw.i64, exponent) // 64, tw.cast(tw.i64, square) - 1
    rest = tw.select(n == 0, 1, tw.select(square == 0, 0, _binomial_series(excess, n)))
    return tw.select((exponent < 0) & (abs(base) != 1), 0, power * tw.cast(base.type, rest))


def _binomial_series(excess: Expr, n: Expr) -> Expr:
    """(1 + excess) ** n modulo 2**64, where 256 divides `excess`.

    Term k is term k - 1 times (n - k + 1) * excess / k. The division by k is exact: the power of
    two in k divides `excess`, and the odd part of k has an inverse modulo 2**64.
    """
    total: Expr = 1
    for k in range(8, 0, -1):
        twos = k & -k
        inverse = (pow(k // twos, -1, 2**64) + 2**63) % 2**64 - 2**63
        total = 1 + total * (n - k + 1) * (excess // twos) * inverse
    return total
