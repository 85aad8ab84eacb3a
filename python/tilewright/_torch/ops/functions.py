"""Functions of one number that the language lacks, made of those that it has."""

import math

import tilewright as tw
from tilewright._torch.values import INFINITY, Expr

_LARGE = 1e8
"""Beyond it, x * x + 1 is x * x even in f64, and might overflow."""


def with_sign_of(x: Expr, size: Expr) -> Expr:
    return tw.select(is_negative(x), -size, size)


def is_negative(x: Expr) -> Expr:
    """Also for -0."""
    return (x < 0) | ((x == 0) & (1 / x < 0))


def tan(x: Expr) -> Expr:
    return tw.sin(x) / tw.cos(x)


def asin(x: Expr) -> Expr:
    return tw.atan2(x, tw.sqrt((1 - x) * (1 + x)))


def acos(x: Expr) -> Expr:
    return tw.atan2(tw.sqrt((1 - x) * (1 + x)), x)


def sinh(x: Expr) -> Expr:
    grown = tw.expm1(abs(x))
    size = tw.select(abs(x) > 20, _half_exp(abs(x)), 0.5 * (grown + grown / (grown + 1)))
    return tw.select(x < 0, -size, size)


def cosh(x: Expr) -> Expr:
    return tw.select(abs(x) > 20, _half_exp(abs(x)), 0.5 * (tw.exp(x) + tw.exp(-x)))


def _half_exp(x: Expr) -> Expr:
    root = tw.exp(0.5 * x)
    return 0.5 * root * root


def asinh(x: Expr) -> Expr:
    a = abs(x)
    near = tw.log1p(a + a * a / (1 + tw.sqrt(a * a + 1)))
    size = tw.select(a > _LARGE, tw.log(a) + math.log(2), near)
    return tw.select(x < 0, -size, size)


def acosh(x: Expr) -> Expr:
    near = tw.log1p(x - 1 + tw.sqrt(x - 1) * tw.sqrt(x + 1))
    return tw.select(x > _LARGE, tw.log(x) + math.log(2), near)


def atanh(x: Expr) -> Expr:
    return 0.5 * (tw.log1p(x) - tw.log1p(-x))


def hypot(a: Expr, b: Expr) -> Expr:
    large, small = tw.maximum(abs(a), abs(b)), tw.minimum(abs(a), abs(b))
    length = tw.select(large == 0, 0, large * tw.sqrt(1 + (small / large) ** 2))
    return tw.select((abs(a) == INFINITY) | (abs(b) == INFINITY), INFINITY, length)


def lgamma(x: Expr) -> Expr:
    """Stirling's series at 8 more, in f64. Below 0.5 it is reflected."""
    x = tw.cast(tw.f64, x)
    z = tw.select(x < 0.5, 1 - x, x)
    far = z + 8
    rising = sum((tw.log((z + n) * (z + 7 - n)) for n in range(1, 4)), tw.log(z * (z + 7)))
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


def softplus(x: Expr, beta: float = 1, threshold: float = 20) -> Expr:
    scaled = x if beta == 1 else x * beta
    soft = tw.log1p(tw.exp(scaled))
    return tw.select(scaled > threshold, x, soft if beta == 1 else soft / beta)


def hardsigmoid(x: Expr) -> Expr:
    return tw.clamp(x + 3, 0, 6) / 6


def integer_power(base: Expr, exponent: Expr) -> Expr:
    """By squaring. Past 64, only the powers of -1, 0 and 1 do not overflow."""
    power, square = tw.cast(base.type, 1), base
    for bit in range(6):
        power = tw.select((exponent & (1 << bit)) != 0, power * square, power)
        square = square * square
    is_beyond = (exponent < 0) | (exponent >= 64)
    return tw.select(is_beyond & (abs(base) != 1), 0, power)
