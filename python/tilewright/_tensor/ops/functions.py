"""Mathematical functions that the language lacks, written with the functions that it has."""

import functools
import math
from statistics import NormalDist
from typing import Any

import numpy as np

import tilewright as tw
from tilewright._tensor.types import INFINITY, Expr

_LARGE = 1e8
"""Above this value, x * x + 1 rounds to x * x even in f64, and the square might overflow."""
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


def atan(x: Expr) -> Expr:
    return tw.atan2(x, 1.0)


def tan(x: Expr) -> Expr:
    return tw.sin(x) / tw.cos(x)


def asin(x: Expr) -> Expr:
    return tw.atan2(x, tw.sqrt((1 - x) * (1 + x)))


def acos(x: Expr) -> Expr:
    return tw.atan2(tw.sqrt((1 - x) * (1 + x)), x)


def sinh(x: Expr) -> Expr:
    grown = tw.expm1(abs(x))
    size = tw.select(abs(x) > 20, _half_exp(abs(x)), 0.5 * (grown + grown / (grown + 1)))
    return _odd(x, size)


def _odd(x: Expr, size: Expr) -> Expr:
    """An odd function of x, from its value at |x|. It keeps the sign of a zero."""
    return tw.select(x < 0, -size, tw.select(x > 0, size, x))


def cosh(x: Expr) -> Expr:
    return tw.select(abs(x) > 20, _half_exp(abs(x)), 0.5 * (tw.exp(x) + tw.exp(-x)))


def _half_exp(x: Expr) -> Expr:
    root = tw.exp(0.5 * x)
    return 0.5 * root * root


def asinh(x: Expr) -> Expr:
    a = abs(x)
    near = tw.log1p(a + a * a / (1 + tw.sqrt(a * a + 1)))
    size = tw.select(a > _LARGE, tw.log(a) + math.log(2), near)
    return _odd(x, size)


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
    return tw.select((abs(a) == INFINITY) | (abs(b) == INFINITY), INFINITY, length)


def ldexp(x: Expr, n: Expr) -> Expr:
    """x * 2**n for an integer n, in three steps, since 2**n alone may overflow."""
    real, most = (tw.f64, 2400) if x.type == tw.f64 else (tw.f32, 300)
    n = tw.clamp(tw.cast(real, n), -most, most)
    third = tw.trunc(n * (1 / 3))
    return x * tw.exp2(n - 2 * third) * tw.exp2(third) * tw.exp2(third)


def log10(x: Expr) -> Expr:
    """Measures from the nearest power of ten, so that floor(log10(1000)) is 3."""
    most = 300 if x.type == tw.f64 else 37
    whole = tw.clamp(tw.round(tw.log2(x) * math.log10(2)), -most, most)
    return whole + tw.log(x / tw.pow(10.0, whole)) * math.log10(math.e)


def erfc(x: Expr) -> Expr:
    tail = _exp_of_square(x, -1) * _scaled_tail(abs(x))
    return tw.select(abs(x) < 0.5, 1 - tw.erf(x), tw.select(x < 0, 2 - tail, tail))


def erfcx(x: Expr) -> Expr:
    """exp(x * x) * erfc(x)"""
    tail = _scaled_tail(abs(x))
    return tw.select(x < 0, 2 * _exp_of_square(x, 1) - tail, tail)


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


def gelu(x: Expr, approximate: str) -> Expr:
    if approximate == "none":
        return tw.gelu(x)
    return 0.5 * x * (1 + tw.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def softplus(x: Expr, beta: float, threshold: float) -> Expr:
    scaled = x if beta == 1 else x * beta
    if is_smooth_softplus(x.type, beta, threshold):
        return tw.maximum(x, 0) + tw.log1p(tw.exp(-abs(x)))
    soft = tw.log1p(tw.exp(scaled))
    return tw.select(scaled > threshold, x, soft if beta == 1 else soft / beta)


def is_smooth_softplus(type: Any, beta: float, threshold: float) -> bool:
    """Whether softplus is log(1 + exp(x)) for every x. From 20 up, that rounds to x in f32."""
    return bool(beta == 1 and threshold >= 20 and type != tw.f64)


def tanh_of_softplus(x: Expr) -> Expr:
    """tanh(log(1 + e)), where e = exp(x), is e (e + 2) / (e (e + 2) + 2). From 20 up it is 1."""
    grown = tw.exp(tw.minimum(x, 20))
    above = grown * (grown + 2)
    return above / (above + 2)


def leaky_relu(x: Expr, slope: float) -> Expr:
    """Avoids a comparison where it can, since that forbids fast maths in all that computes x."""
    if isinstance(slope, int | float) and 1e-30 < slope <= 1:
        return tw.maximum(x, x * slope)
    return tw.select(x > 0, x, x * slope)


def elu(x: Expr, alpha: float, scale: float = 1, input_scale: float = 1) -> Expr:
    # A comparison with 0 would forbid fast maths in all that computes x.
    below = scaled(tw.expm1(scaled(tw.minimum(x, 0), input_scale)), alpha)
    return scaled(tw.maximum(x, 0) + below, scale)


def mish(x: Expr) -> Expr:
    return x * tanh_of_softplus(x)


def hardswish(x: Expr) -> Expr:
    return x * hardsigmoid(x)


def hardsigmoid(x: Expr) -> Expr:
    return tw.clamp(x + 3, 0, 6) / 6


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
