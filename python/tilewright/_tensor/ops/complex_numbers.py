"""Arithmetic on complex tensors, which are held as pairs of real ones."""

from collections.abc import Callable, Sequence
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops import functions, products
from tilewright._tensor.ops.creation import filled
from tilewright._tensor.ops.elementwise import element
from tilewright._tensor.ops.slopes import only_where, with_slopes
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import INFINITY, Expr, converted
from tilewright._tensor.values import Complex, Index, Value, as_pairs

Pair = tuple[Expr, Expr]


def parts_of(x: Any, at: Index, dtype: tw.Type) -> Pair:
    real, imag = (x.real, x.imag) if isinstance(x, Complex | complex) else (x, 0.0)
    return converted(element(real, at, dtype), dtype), converted(element(imag, at, dtype), dtype)


def from_parts(op: Op, body: Callable[[Index], Pair]) -> Complex:
    return Complex(op.result(lambda at: body(at)[0]), op.result(lambda at: body(at)[1]))


def _pointwise(op: Op, formula: Callable[..., Pair], *operands: Any) -> Complex:
    return from_parts(op, lambda at: formula(*(parts_of(x, at, op.dtype) for x in operands)))


def times(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _over(a: Pair, b: Pair) -> Pair:
    """Smith's method, which divides by the larger part of b and squares nothing."""
    is_flat, is_zero = abs(b[0]) >= abs(b[1]), (b[0] == 0) & (b[1] == 0)
    large, small = tw.select(is_flat, b[0], b[1]), tw.select(is_flat, b[1], b[0])
    ratio = tw.select(is_zero, 0, small / large)
    size = tw.select(is_zero, 0, large + small * ratio)
    real = tw.select(is_flat, a[0] + a[1] * ratio, a[0] * ratio + a[1])
    imag = tw.select(is_flat, a[1] - a[0] * ratio, a[1] * ratio - a[0])
    return real / size, imag / size


def _holomorphic(value: Pair, *derivatives: tuple[Pair, Pair]) -> Pair:
    """Gives `value` its complex derivatives. Each pair is an operand and the derivative by it. The
    formulas here treat the axes apart, and would have no slope across them.
    """
    slopes = [((a, d[0]), (b, -d[1]), (a, d[1]), (b, d[0])) for (a, b), d in derivatives]
    real = with_slopes(value[0], *(it for each in slopes for it in each[:2]))
    return real, with_slopes(value[1], *(it for each in slopes for it in each[2:]))


def _exp(a: Pair) -> Pair:
    """Multiplies by exp(real / 2) twice, since exp(real) may overflow where its product with a
    cosine does not.
    """
    root = tw.exp(0.5 * a[0])
    value = root * tw.cos(a[1]) * root, tw.select(a[1] == 0, a[1], root * tw.sin(a[1]) * root)
    return _holomorphic(value, (a, value))


def _sqrt(a: Pair) -> Pair:
    """Computes the root's larger part from a sum that cannot cancel, and then its smaller part from
    the larger.
    """
    shrink = tw.select(tw.maximum(abs(a[0]), abs(a[1])) > 1, 0.25, 4.0)
    x, y = abs(a[0]) * shrink, abs(a[1]) * shrink
    large = tw.sqrt(0.5 * (x + functions.hypot(x, y))) / tw.sqrt(shrink)
    small = tw.select(large == 0, 0, 0.5 * abs(a[1]) / large)
    is_infinite = abs(a[1]) == INFINITY
    real = tw.select(is_infinite, INFINITY, tw.select(a[0] < 0, small, large))
    imag = tw.select(is_infinite, INFINITY, tw.select(a[0] < 0, large, small))
    value = real, functions.with_sign_of(a[1], imag)
    return _holomorphic(value, (a, _over((0.5, 0.0), value)))


def _log(a: Pair) -> Pair:
    return tw.log(functions.hypot(*a)), tw.atan2(a[1], a[0])


def _sign(a: Pair) -> Pair:
    size = functions.hypot(*a)
    real, imag = (only_where(size != 0, part) for part in a)
    size = only_where(size != 0, size)
    return tw.select(size == 0, 0, real / size), tw.select(size == 0, 0, imag / size)


def _whole_power(a: Pair, n: int) -> Pair:
    if n < 2:
        return a if n == 1 else (1.0, 0.0) if n == 0 else _over((1.0, 0.0), _whole_power(a, -n))
    half = _whole_power(a, n // 2)
    return times(times(half, half), a) if n % 2 else times(half, half)


def _power(a: Pair, b: Pair) -> Pair:
    """0 to the power 0 is 1, and to a positive power 0. The logarithm would make both NaN."""
    real, imag = _exp(times(_log(a), b))
    is_plain = (a[0] == 0) & (a[1] == 0) & (b[0] >= 0) & (b[1] == 0)
    return tw.select(is_plain, b[0] == 0, real), tw.select(is_plain, 0, imag)


BINARY: dict[str, Any] = {
    "mul": times,
    "div": _over,
    "complex": lambda a, b: (a[0], b[0]),
    "polar": lambda a, b: (a[0] * tw.cos(b[0]), a[0] * tw.sin(b[0])),
}
UNARY: dict[str, Any] = {
    "copy": lambda a: a,
    "conj": lambda a: (a[0], -a[1]),
    "neg": lambda a: (-a[0], -a[1]),
    "exp": _exp,
    "reciprocal": lambda a: _over((1.0, 0.0), a),
    "sqrt": _sqrt,
    "log": _log,
    "sgn": _sign,
    "sin": lambda a: (tw.sin(a[0]) * functions.cosh(a[1]), tw.cos(a[0]) * functions.sinh(a[1])),
    "cos": lambda a: (tw.cos(a[0]) * functions.cosh(a[1]), -tw.sin(a[0]) * functions.sinh(a[1])),
}


def binary(op: Op, name: str, a: Any, b: Any) -> Complex:
    return _pointwise(op, BINARY[name], a, b)


def add(op: Op, a: Any, b: Any, alpha: complex, subtracts: bool) -> Complex:
    def total(a: Pair, b: Pair, factor: Pair) -> Pair:
        b = b if alpha == 1 else times(b, factor)
        return (a[0] - b[0], a[1] - b[1]) if subtracts else (a[0] + b[0], a[1] + b[1])

    return _pointwise(op, total, a, b, alpha)


def power(op: Op, x: Any, exponent: Any) -> Complex:
    if isinstance(exponent, int | float) and exponent in range(-16, 17):
        return _pointwise(op, lambda a: _whole_power(a, int(exponent)), x)
    return _pointwise(op, _power, x, exponent)


def where(op: Op, condition: Value, a: Any, b: Any) -> Complex:
    def chosen(at: Index) -> Pair:
        yes, no = parts_of(a, at, op.dtype), parts_of(b, at, op.dtype)
        return tw.select(condition[at], yes[0], no[0]), tw.select(condition[at], yes[1], no[1])

    return from_parts(op, chosen)


def full(op: Op, number: complex) -> Complex:
    return Complex(filled(op, number.real), filled(op, number.imag))


def _as_real(op: Op, x: Complex) -> Value:
    """A conversion to a real type drops the imaginary part, unless that type is bool."""
    if op.dtype == tw.boolean:
        return op.result(lambda at: (x.real[at] != 0) | (x.imag[at] != 0))
    return op.result(lambda at: converted(x.real[at], op.dtype))


def unary(op: Op, name: str, x: Any) -> Any:
    if not op.is_complex:
        return _as_real(op, x)
    return _pointwise(op, UNARY[name], x)


def _bilinear(op: Op, product: Any, a: Complex, b: Complex) -> Complex:
    def part(first: Value, second: Value, sign: int) -> Value:
        left, right = product(a.real, first), product(a.imag, second)
        return op.result(lambda at: left[at] + sign * right[at])

    return Complex(part(b.real, b.imag, -1), part(b.imag, b.real, 1))


def matmul(op: Op, a: Complex, b: Complex) -> Complex:
    return _bilinear(op, lambda x, y: products.matmul(op, x, y), a, b)


def linear(op: Op, x: Complex, weight: Complex, bias: Complex | None) -> Complex:
    y = _bilinear(op, lambda a, b: products.linear(op, a, b, None), x, weight)
    return y if bias is None else _pointwise(op, lambda a, b: (a[0] + b[0], a[1] + b[1]), y, bias)


def einsum(op: Op, equation: str, tensors: Sequence[Any]) -> Complex:
    if len(tensors) != 2 or not all(isinstance(each, Complex) for each in tensors):
        raise Refusal("takes complex tensors only as a pair")
    return _bilinear(op, lambda *pair: products.einsum(op, equation, pair), *tensors)


def magnitude(op: Op, x: Complex) -> Value:
    return op.result(lambda at: functions.hypot(x.real[at], x.imag[at]))


def angle(op: Op, x: Complex) -> Value:
    return op.result(lambda at: functions.atan2(x.imag[at], x.real[at]))


def view_as_real(op: Op, x: Complex) -> Value:
    return op.view(as_pairs(x, x.real.order).read, x.real, x.imag)


def view_as_complex(op: Op, x: Value) -> Complex:
    return Complex(op.view(lambda at: x.read([*at, 0]), x), op.view(lambda at: x.read([*at, 1]), x))
