"""Arithmetic, comparisons, activations and conversions."""

import operator
from collections.abc import Callable
from typing import Any

import torch

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.ops import functions
from tilewright._torch.ops.elementwise import (
    constant,
    element,
    pointwise,
    promoted,
    require_in_range,
)
from tilewright._torch.registry import lowers
from tilewright._torch.values import (
    HALVES,
    INFINITY,
    Expr,
    Index,
    Value,
    converted,
    count,
    holds,
    rounded,
    type_of,
)

_VIEWS = ("clone", "expand", "permute", "slice", "transpose", "view")
_SAME_NAME = "abs ceil cos erf exp exp2 expm1 floor log log1p log2 relu rsqrt sigmoid silu sin sqrt"
_OUR_OWN = "acos acosh asin asinh atanh cosh erfc erfinv hardsigmoid lgamma log10 sinh tan"
_UNARY: dict[str, Callable[[Expr], Expr]] = {
    **{name: getattr(tw, name) for name in (*_SAME_NAME.split(), "trunc")},
    **{name: getattr(functions, name) for name in _OUR_OWN.split()},
    "atan": lambda x: tw.atan2(x, 1.0),
    "bitwise_not": operator.invert,
    "hardswish": lambda x: x * functions.hardsigmoid(x),
    "mish": lambda x: x * functions.tanh_of_softplus(x),
    "neg": operator.neg,
    "reciprocal": lambda x: 1.0 / x,
    "round.default": tw.round,
    "sign": lambda x: tw.select(x > 0, 1, tw.select(x < 0, -1, 0)),
    "special_erfcx": functions.erfcx,
}
_BINARY: dict[str, Callable[[Expr, Expr], Expr]] = {
    "atan2": tw.atan2,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "copysign": lambda a, b: functions.with_sign_of(tw.Expr(b), abs(a)),
    "fmax": lambda a, b: tw.select(tw.isnan(a) | (b > a), b, a),
    "fmin": lambda a, b: tw.select(tw.isnan(a) | (b < a), b, a),
    "fmod": tw.fmod,
    "hypot": functions.hypot,
    "maximum": tw.maximum,
    "minimum": tw.minimum,
    "remainder": operator.mod,
}
_LOGICAL = {"logical_and": operator.and_, "logical_or": operator.or_, "logical_xor": operator.xor}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_TESTS: dict[str, Callable[[Expr], Expr]] = {
    "isnan": tw.isnan,
    "isinf": lambda x: abs(x) == INFINITY,
    "isfinite": lambda x: abs(x) < INFINITY,
    "logical_not": lambda x: ~converted(x, torch.bool),
    "signbit": functions.is_negative,
}


def _formula(table: dict[str, Any], op: Op) -> Any:
    return table.get(op.word) or table[f"{op.word}.{op.overload}"]


@lowers(*_UNARY)
def unary(op: Op, x: Value) -> Value:
    return pointwise(op, _formula(_UNARY, op), x)


@lowers(*_BINARY)
def binary(op: Op, a: Any, b: Any) -> Value:
    return pointwise(op, _formula(_BINARY, op), a, b)


@lowers(*_LOGICAL)
def logical(op: Op, a: Value, b: Value) -> Value:
    return pointwise(op, _formula(_LOGICAL, op), a, b)


@lowers(*_COMPARISONS)
def compare(op: Op, a: Any, b: Any) -> Value:
    return pointwise(op, _formula(_COMPARISONS, op), a, b, dtype=promoted(a, b), selects=True)


@lowers(*_TESTS)
def test(op: Op, x: Value) -> Value:
    return pointwise(op, _formula(_TESTS, op), x, dtype=x.dtype, selects=True)


def scaled(value: Expr, factor: Any) -> Expr:
    return value if not isinstance(factor, tw.Expr) and factor == 1 else value * factor


def _unrounded(op: Op, *operands: Any) -> list[int]:
    """Which operands of + - * / stay in f32 when the op is on 16-bit floats.

    On a GPU, eager keeps in f32 every number or tensor that comes from the host. On the CPU, it
    keeps only a right-hand factor or divisor that has a single element.
    """
    if op.is_cuda:
        tensors = (n for n, each in enumerate(operands) if isinstance(each, Value))
        on_device = [n for n in tensors if op.argument(n).is_cuda]
        return [n for n in range(len(operands)) if n not in on_device]
    is_single = not isinstance(operands[1], Value) or holds(count(operands[1].shape) == 1)
    return [1] if is_single and op.word not in ("add", "sub") else []


@lowers("add", "sub")
def add(op: Op, a: Any, b: Any, alpha: Any = 1) -> Value:
    def formula(a: Expr, b: Expr, alpha: Expr) -> Expr:
        return a + scaled(b, alpha) if op.word == "add" else a - scaled(b, alpha)

    return pointwise(op, formula, a, b, alpha, unrounded=_unrounded(op, a, b, alpha))


@lowers("mul")
def multiply(op: Op, a: Any, b: Any) -> Value:
    return pointwise(op, operator.mul, a, b, unrounded=_unrounded(op, a, b))


@lowers("div", "true_divide")
def divide(op: Op, a: Any, b: Any, *, rounding_mode: str | None = None) -> Value:
    unrounded = _unrounded(op, a, b)
    if rounding_mode == "trunc" and op.dtype in HALVES and 1 not in unrounded:
        return pointwise(op, lambda a, b: tw.trunc(converted(a / b, op.dtype)), a, b)
    formula = {None: tw.true_div, "floor": tw.floor_div, "trunc": tw.trunc_div}[rounding_mode]
    return pointwise(op, formula, a, b, unrounded=unrounded)


@lowers("floor_divide")
def floor_divide(op: Op, a: Any, b: Any) -> Value:
    return divide(op, a, b, rounding_mode="floor")


@lowers("ldexp.Tensor")
def ldexp(op: Op, x: Value, n: Value) -> Value:
    if n.dtype.is_floating_point or not x.dtype.is_floating_point:
        return pointwise(op, lambda x, n: x * tw.exp2(n), x, n, unrounded=[1])
    return pointwise(op, functions.ldexp, x, n, unrounded=[1])


@lowers("pow")
def power(op: Op, base: Any, exponent: Any) -> Value:
    require_in_range(exponent, op.dtype)
    rounds_the_square = op.dtype == torch.bfloat16 or (op.dtype == torch.float16 and op.is_cuda)
    if rounds_the_square and isinstance(exponent, int | float) and exponent in (3, -2):

        def from_square(x: Expr) -> Expr:
            square = rounded(x * x, op.dtype)
            return square * x if exponent == 3 else 1 / square

        return pointwise(op, from_square, base)
    if op.dtype.is_floating_point or isinstance(exponent, int):
        return pointwise(op, _real_power, base, exponent)

    def formula(base: Expr, exponent: Expr) -> Expr:
        return functions.integer_power(tw.cast(type_of(op.dtype), base), exponent)

    return pointwise(op, formula, base, exponent)


def _real_power(base: Expr, exponent: Expr) -> Expr:
    if not isinstance(exponent, tw.Expr) and exponent in (-1, -2):
        return 1 / base**-exponent if exponent == -2 else 1 / base
    return tw.pow(base, exponent)


@lowers("round.decimals")
def round_to_decimals(op: Op, x: Value, *, decimals: int) -> Value:
    unit = 10.0 ** abs(decimals)
    if decimals < 0:
        return pointwise(op, lambda x: tw.round(x / unit) * unit, x)
    return pointwise(op, lambda x: tw.round(x * unit) / unit, x)


@lowers("clamp", "hardtanh")
def clamp(op: Op, x: Value, low: Any, high: Any) -> Value:
    def formula(x: Expr, low: Expr, high: Expr) -> Expr:
        x = x if low is None else tw.maximum(x, low)
        return x if high is None else tw.minimum(x, high)

    for bound in (low, high):
        require_in_range(bound, op.dtype)
    return pointwise(op, formula, x, low, high)


@lowers("threshold")
def threshold(op: Op, x: Value, limit: Any, fill: Any) -> Value:
    def formula(x: Expr, limit: Expr) -> Expr:
        wide = converted(x, torch.float32) if op.dtype in HALVES else x
        return tw.select(wide <= limit, constant(fill, op.dtype), x)

    require_in_range(limit, op.dtype)
    return pointwise(op, formula, x, limit, unrounded=[] if op.is_cuda else [1])


@lowers("gelu")
def gelu(op: Op, x: Value, *, approximate: str) -> Value:
    return pointwise(op, lambda x: functions.gelu(x, approximate), x)


@lowers("leaky_relu")
def leaky_relu(op: Op, x: Value, slope: float) -> Value:
    return pointwise(op, lambda x: functions.leaky_relu(x, slope), x)


@lowers("elu")
def elu(op: Op, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    def formula(x: Expr) -> Expr:
        # A comparison with 0 would forbid fast maths in all that computes x.
        below = scaled(tw.expm1(scaled(tw.minimum(x, 0), input_scale)), alpha)
        return scaled(tw.maximum(x, 0) + below, scale)

    return pointwise(op, formula, x)


@lowers("softplus")
def softplus(op: Op, x: Value, beta: float, threshold: float) -> Value:
    y = pointwise(op, lambda x: functions.softplus(x, beta, threshold), x)
    y.softplus_of = x if functions.is_smooth_softplus(type_of(x.dtype), beta, threshold) else None
    return y


@lowers("tanh")
def tanh(op: Op, x: Value) -> Value:
    """Mish is often written out, and its two functions cost far less as one."""
    if x.softplus_of is not None and op.dtype not in HALVES:
        return pointwise(op, functions.tanh_of_softplus, x.softplus_of)
    return pointwise(op, tw.tanh, x)


@lowers("where.self")
def where(op: Op, condition: Value, a: Any, b: Any) -> Value:
    def body(at: Index) -> Expr:
        chosen = (element(each, at, op.dtype) for each in (a, b))
        return rounded(tw.select(converted(condition[at], torch.bool), *chosen), op.dtype)

    tensors = [each for each in (condition, a, b) if isinstance(each, Value)]
    return op.view(body, *tensors) if all(it.positional for it in tensors) else op.result(body)


@lowers("masked_fill")
def masked_fill(op: Op, x: Value, mask: Value, fill: Any) -> Value:
    return where(op, mask, fill if isinstance(fill, Value) else constant(fill, op.dtype), x)


@lowers("_to_copy", "prims.convert_element_type")
def convert(op: Op, x: Value) -> Value:
    if x.dtype == op.dtype:
        return op.view(x.read, x)
    if x.positional:
        return op.view(lambda at: converted(x[at], op.dtype), x)
    # softmax(dtype=f32).to(f16) asks for a softmax in f32, not for a rounding at exactly this
    # point, so the compiler may defer the rounding. Any other value might overflow here.
    if _is_of_a_softmax(op.node.args[0]) and op.dtype.is_floating_point:
        return op.result(x.read)
    return op.result(lambda at: converted(x[at], op.dtype))


def _is_of_a_softmax(node: Any) -> bool:
    """Whether `node` is a view of a softmax, or of exp(s - logsumexp(s)) or exp(s) / its sum."""

    def calls(node: Any, *names: str) -> bool:
        return str(getattr(node, "target", "")).startswith(tuple(f"aten.{it}." for it in names))

    def with_own(node: Any, combination: str, statistic: str) -> bool:
        is_reduced = calls(node, combination) and calls(node.args[1], statistic)
        return is_reduced and node.args[1].args[0] is node.args[0] and not node.kwargs

    while calls(node, *_VIEWS):
        node = node.args[0]
    if calls(node, "exp"):
        return with_own(node.args[0], "sub", "logsumexp")
    is_quotient = with_own(node, "div", "sum") and calls(node.args[0], "exp")
    return is_quotient or calls(node, "_softmax", "_safe_softmax")
