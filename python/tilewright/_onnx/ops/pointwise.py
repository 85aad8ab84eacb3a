"""Arithmetic, comparisons, activations and conversions."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import tilewright as tw
from tilewright._onnx.element_types import number_of, type_numbered
from tilewright._onnx.node import Node, chosen
from tilewright._onnx.registry import lowers
from tilewright._tensor.builder import Op
from tilewright._tensor.ops import bits, elementwise, functions, views
from tilewright._tensor.ops.elementwise import pointwise
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import INFINITY, Expr, is_float
from tilewright._tensor.values import Value, holds, same_shape

_LANGUAGES_OWN = "Abs Ceil Cos Erf Exp Expm1 Floor Log Log1p Relu Round Sigmoid Sin Sqrt Tanh"
_DERIVED = "Acos Acosh Asin Asinh Atan Atanh Cosh HardSwish Mish Sign Sinh Tan"
_UNARY: dict[str, Callable[[Expr], Expr]] = {
    **{name: getattr(tw, name.lower()) for name in _LANGUAGES_OWN.split()},
    **{name: getattr(functions, name.lower()) for name in _DERIVED.split()},
    "BitwiseNot": operator.invert,
    "Neg": operator.neg,
    "Not": operator.invert,
    "Reciprocal": lambda x: 1.0 / x,
    "Softsign": lambda x: x / (1 + abs(x)),
}
_BINARY: dict[str, Callable[[Expr, Expr], Expr]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Max": tw.maximum,
    "Min": tw.minimum,
    "Sum": operator.add,
    **dict.fromkeys(("And", "BitwiseAnd"), operator.and_),
    **dict.fromkeys(("Or", "BitwiseOr"), operator.or_),
    **dict.fromkeys(("Xor", "BitwiseXor"), operator.xor),
}
_COMPARISONS = {
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}


def broadcasting(node: Node, dtype: tw.Type, *operands: Value) -> Op:
    """The Op for a result that is row-major, unless its operands of full rank agree on another
    memory format.
    """
    shape = node.broadcast(*(x.shape for x in operands))
    whole = [x for x in operands if x.rank == len(shape)]
    orders = {x.order for x in [x for x in whole if same_shape(x.shape, shape)] or whole}
    return node.op(shape, dtype, orders.pop() if len(orders) == 1 else None)


def _numbers(node: Node, *operands: Value) -> list[Any]:
    """The operands, with literals as Python numbers, unless all of them are literals."""
    numbers = [node.constants.number(x) for x in operands]
    return numbers if any(isinstance(it, Value) for it in numbers) else list(operands)


def _applied(node: Node, formula: Callable[..., Expr], *operands: Value) -> Value:
    op = broadcasting(node, operands[0].dtype, *operands)
    return pointwise(op, formula, *_numbers(node, *operands))


@lowers(*_UNARY)
def unary(node: Node, x: Value) -> Value:
    if node.op_type == "Tanh":
        return elementwise.tanh(node.like(x), x)
    return pointwise(node.like(x), _UNARY[node.op_type], x)


@lowers(*_BINARY)
def combine(node: Node, *operands: Value) -> Value:
    formula = _BINARY[node.op_type]
    return _applied(node, lambda *terms: functools.reduce(formula, terms), *operands)


@lowers("Mul")
def multiply(node: Node, a: Value, b: Value) -> Value:
    y, factor = _applied(node, operator.mul, a, b), node.constants.number(b)
    if isinstance(factor, float) and y.rank == a.rank and math.isfinite(factor):
        y.multiple_of = a, factor
    return y


@lowers("Mean")
def mean(node: Node, *operands: Value) -> Value:
    return _applied(node, lambda first, *rest: sum(rest, first) / len(operands), *operands)


@lowers("Div")
def divide(node: Node, a: Value, b: Value) -> Value:
    return _applied(node, tw.true_div if is_float(a.dtype) else _integer_quotient, a, b)


def _integer_quotient(a: Expr, b: Expr) -> Expr:
    """Rounds toward zero. A quotient that rounds down instead can stay an index."""
    return tw.floor_div(a, b) if holds(a >= 0) and holds(b > 0) else tw.trunc_div(a, b)


@lowers("Mod")
def remainder(node: Node, a: Value, b: Value, *, fmod: int) -> Value:
    return _applied(node, chosen("fmod", fmod, {0: operator.mod, 1: tw.fmod}), a, b)


@lowers("Pow")
def power(node: Node, base: Value, exponent: Value) -> Value:
    op, number = broadcasting(node, base.dtype, base, exponent), node.constants.number(exponent)
    if not is_float(base.dtype) and is_float(exponent.dtype):
        return pointwise(op, tw.pow, base, number, dtype=tw.f64)
    if is_float(base.dtype):
        return pointwise(op, functions.real_power, base, number, unrounded=[1])
    return elementwise.power(op, base, exponent)


@lowers("BitShift")
def shift(node: Node, x: Value, places: Value, *, direction: str) -> Value:
    is_left = chosen("direction", direction, {"LEFT": True, "RIGHT": False})
    return bits.shift(broadcasting(node, x.dtype, x, places), x, places, is_left)


@lowers(*_COMPARISONS)
def compare(node: Node, a: Value, b: Value) -> Value:
    op, formula = broadcasting(node, tw.boolean, a, b), _COMPARISONS[node.op_type]
    return pointwise(op, formula, *_numbers(node, a, b), dtype=a.dtype, selects=True)


@lowers("IsNaN")
def is_nan(node: Node, x: Value) -> Value:
    """PyTorch exports attention with a test of its softmax. A whole row is NaN if its largest score
    is not finite, and a test of that score leaves the softmax free to fuse.
    """
    op = node.like(x, tw.boolean)
    if (peak := x.softmax_peak) is not None:
        return op.view(lambda at: ~(abs(peak(at)) < INFINITY), x)
    return pointwise(op, tw.isnan, x, dtype=x.dtype)


@lowers("IsInf")
def is_infinite(node: Node, x: Value, *, detect_negative: int, detect_positive: int) -> Value:
    def formula(x: Expr) -> Expr:
        return (x == -INFINITY) & bool(detect_negative) | (x == INFINITY) & bool(detect_positive)

    return pointwise(node.like(x, tw.boolean), formula, x, dtype=x.dtype)


@lowers("Where")
def where(node: Node, condition: Value, a: Value, b: Value) -> Value:
    return elementwise.where(broadcasting(node, a.dtype, a, b, condition), condition, a, b)


@lowers("Clip")
def clip(node: Node, x: Value, min: Any, max: Any) -> Value:
    for bound in (min, max):
        node.fits(bound if isinstance(bound, Value) else None, x.shape)
    return elementwise.clamp(node.like(x), x, *map(node.constants.number, (min, max)))


@lowers("Gelu")
def gelu(node: Node, x: Value, *, approximate: str) -> Value:
    chosen("approximate", approximate, dict.fromkeys(("none", "tanh")))
    return pointwise(node.like(x), lambda x: functions.gelu(x, approximate), x)


@lowers("LeakyRelu")
def leaky_relu(node: Node, x: Value, *, alpha: float) -> Value:
    return pointwise(node.like(x), lambda x: functions.leaky_relu(x, alpha), x)


@lowers("PRelu")
def learned_relu(node: Node, x: Value, slope: Value) -> Value:
    if node.version < 7 and slope.rank == 1 and x.rank > 2:  # The slopes run along the channels.
        shape = [*slope.shape, *[1] * (x.rank - 2)]
        slope = views.reshape(node.step("slope", shape, slope.dtype), slope)
    node.fits(slope, x.shape)
    return pointwise(node.like(x), functions.leaky_relu, x, slope)


@lowers("Elu", "Selu")
def elu(node: Node, x: Value, *, alpha: float, gamma: float = 1) -> Value:
    return pointwise(node.like(x), lambda x: functions.elu(x, alpha, gamma), x)


@lowers("HardSigmoid")
def hard_sigmoid(node: Node, x: Value, *, alpha: float, beta: float) -> Value:
    return pointwise(node.like(x), lambda x: tw.clamp(x * alpha + beta, 0, 1), x)


@lowers("Softplus")
def softplus(node: Node, x: Value) -> Value:
    return elementwise.softplus(node.like(x), x, 1, 40)  # From 40 up it is x, even in f64.


@lowers("Cast")
def convert(node: Node, x: Value, *, to: int, saturate: int = 1, round_mode: str = "") -> Value:
    """`saturate` and `round_mode` concern only types that are refused."""
    if not isinstance(to, int):
        raise Refusal("names its type, as only opset 1 does. Convert the model to a newer opset")
    # No float type is too narrow for a softmax, so the compiler may round it later.
    return elementwise.convert(node.like(x, type_numbered(to)), x, x.softmax_peak is not None)


@lowers("CastLike")
def convert_like(
    node: Node, x: Value, like: Value, *, saturate: int = 1, round_mode: str = ""
) -> Value:
    return convert(node, x, to=number_of(like.dtype))


@lowers("BitCast")
def reinterpret(node: Node, x: Value, *, to: int) -> Value:
    return bits.reinterpret(node.like(x, type_numbered(to)), x)
