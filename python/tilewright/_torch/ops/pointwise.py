"""Arithmetic, comparisons, activations and conversions."""

import operator
from collections.abc import Callable
from typing import Any

import tilewright as tw
from tilewright._tensor.ops import bits, elementwise, functions
from tilewright._tensor.ops.elementwise import constant, pointwise, require_in_range
from tilewright._tensor.ops.functions import scaled
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import HALVES, INFINITY, Expr, converted, is_float, rounded
from tilewright._tensor.values import Value, count, holds
from tilewright._torch.op import AtenOp
from tilewright._torch.registry import lowers
from tilewright._torch.tensors import promoted

_VIEWS = ("clone", "expand", "permute", "slice", "transpose", "view")
_SAME_NAME = "abs ceil cos erf exp exp2 expm1 floor log log1p log2 relu rsqrt sigmoid silu sin sqrt"
_OUR_OWN = """acos acosh asin asinh atan atanh cosh erfc erfinv hardsigmoid hardswish lgamma log10
    mish sign sinc sinh tan"""
_UNARY: dict[str, Callable[[Expr], Expr]] = {
    **{name: getattr(tw, name) for name in (*_SAME_NAME.split(), "trunc")},
    **{name: getattr(functions, name) for name in _OUR_OWN.split()},
    "bitwise_not": operator.invert,
    "neg": operator.neg,
    "reciprocal": lambda x: 1.0 / x,
    "round.default": tw.round,
    "special_erfcx": functions.erfcx,
    "special_log_ndtr": functions.log_ndtr,
}
_BINARY: dict[str, Callable[[Expr, Expr], Expr]] = {
    "atan2": functions.atan2,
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
    "logical_not": lambda x: ~converted(x, tw.boolean),
    "signbit": functions.is_negative,
}


lowers("clamp")(elementwise.clamp)
lowers("softplus")(elementwise.softplus)
lowers("tanh")(elementwise.tanh)
lowers("where.self")(elementwise.where)
lowers("view.dtype", "view_copy.dtype")(bits.reinterpret)


def _formula(table: dict[str, Any], op: AtenOp) -> Any:
    return table.get(op.word) or table[f"{op.word}.{op.overload}"]


@lowers(*_UNARY)
def unary(op: AtenOp, x: Value) -> Value:
    return pointwise(op, _formula(_UNARY, op), x)


@lowers(*_BINARY)
def binary(op: AtenOp, a: Any, b: Any) -> Value:
    return pointwise(op, _formula(_BINARY, op), a, b)


@lowers(*_LOGICAL)
def logical(op: AtenOp, a: Value, b: Value) -> Value:
    return pointwise(op, _formula(_LOGICAL, op), a, b)


@lowers(*_COMPARISONS)
def compare(op: AtenOp, a: Any, b: Any) -> Value:
    return pointwise(op, _formula(_COMPARISONS, op), a, b, dtype=promoted(a, b), selects=True)


@lowers(*_TESTS)
def test(op: AtenOp, x: Value) -> Value:
    return pointwise(op, _formula(_TESTS, op), x, dtype=x.dtype, selects=True)


def _unrounded(op: AtenOp, *operands: Any) -> list[int]:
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
def add(op: AtenOp, a: Any, b: Any, alpha: Any = 1) -> Value:
    def formula(a: Expr, b: Expr, alpha: Expr) -> Expr:
        return a + scaled(b, alpha) if op.word == "add" else a - scaled(b, alpha)

    return pointwise(op, formula, a, b, alpha, unrounded=_unrounded(op, a, b, alpha))


@lowers("mul")
def multiply(op: AtenOp, a: Any, b: Any) -> Value:
    return pointwise(op, operator.mul, a, b, unrounded=_unrounded(op, a, b))


@lowers("div", "true_divide")
def divide(op: AtenOp, a: Any, b: Any, *, rounding_mode: str | None = None) -> Value:
    unrounded = _unrounded(op, a, b)
    if rounding_mode == "trunc" and op.dtype in HALVES and 1 not in unrounded:
        return pointwise(op, lambda a, b: tw.trunc(converted(a / b, op.dtype)), a, b)
    formula = {None: tw.true_div, "floor": tw.floor_div, "trunc": tw.trunc_div}[rounding_mode]
    return pointwise(op, formula, a, b, unrounded=unrounded)


@lowers("floor_divide")
def floor_divide(op: AtenOp, a: Any, b: Any) -> Value:
    return divide(op, a, b, rounding_mode="floor")


@lowers("__lshift__", "bitwise_left_shift", "__rshift__", "bitwise_right_shift")
def shift(op: AtenOp, x: Any, places: Any) -> Value:
    return bits.shift(op, x, places, is_left="ls" in op.word or "left" in op.word)


@lowers("ldexp.Tensor")
def ldexp(op: AtenOp, x: Value, n: Value) -> Value:
    if is_float(n.dtype) or not is_float(x.dtype):
        return pointwise(op, lambda x, n: x * tw.exp2(n), x, n, unrounded=[1])
    return pointwise(op, functions.ldexp, x, n, unrounded=[1])


@lowers("pow")
def power(op: AtenOp, base: Any, exponent: Any) -> Value:
    require_in_range(exponent, op.dtype)
    rounds_the_square = op.dtype == tw.bf16 or (op.dtype == tw.f16 and op.is_cuda)
    if rounds_the_square and isinstance(exponent, int | float) and exponent in (3, -2):

        def from_square(x: Expr) -> Expr:
            square = rounded(x * x, op.dtype)
            return square * x if exponent == 3 else 1 / square

        return pointwise(op, from_square, base)
    return elementwise.power(op, base, exponent)


@lowers("round.decimals")
def round_to_decimals(op: AtenOp, x: Value, *, decimals: int) -> Value:
    unit = 10.0 ** abs(decimals)
    if decimals < 0:
        return pointwise(op, lambda x: tw.round(x / unit) * unit, x)
    return pointwise(op, lambda x: tw.round(x * unit) / unit, x)


@lowers("xlogy", "special_xlog1py")
def xlogy(op: AtenOp, x: Any, y: Any) -> Value:
    def formula(x: Expr, y: Expr) -> Expr:
        return functions.xlogy(converted(x, op.dtype), converted(y, op.dtype), "1p" in op.word)

    return pointwise(op, formula, x, y)


@lowers("binary_cross_entropy")
def binary_cross_entropy(
    op: AtenOp, p: Value, target: Value, weight: None, reduction: int
) -> Value:
    """A decomposition has taken the weight and the reduction out of the op."""
    if weight is not None or reduction != 0:
        raise Refusal("is supported only with no weight and no reduction")
    return pointwise(op, functions.binary_cross_entropy, p, target)


@lowers("hardtanh")
def hardtanh(op: AtenOp, x: Value, low: Any, high: Any) -> Value:
    return elementwise.clamp(op, x, low, high, formula=functions.hardtanh)


@lowers("threshold")
def threshold(op: AtenOp, x: Value, limit: Any, fill: Any) -> Value:
    def formula(x: Expr, limit: Expr) -> Expr:
        wide = converted(x, tw.f32) if op.dtype in HALVES else x
        return tw.select(wide <= limit, constant(fill, op.dtype), x)

    require_in_range(limit, op.dtype)
    return pointwise(op, formula, x, limit, unrounded=[] if op.is_cuda else [1])


@lowers("gelu")
def gelu(op: AtenOp, x: Value, *, approximate: str) -> Value:
    return pointwise(op, lambda x: functions.gelu(x, approximate), x)


@lowers("leaky_relu")
def leaky_relu(op: AtenOp, x: Value, slope: float) -> Value:
    return pointwise(op, lambda x: functions.leaky_relu(x, slope), x)


@lowers("elu")
def elu(op: AtenOp, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    return pointwise(op, lambda x: functions.elu(x, alpha, scale, input_scale), x)


@lowers("masked_fill")
def masked_fill(op: AtenOp, x: Value, mask: Value, fill: Any) -> Value:
    return elementwise.where(
        op, mask, fill if isinstance(fill, Value) else constant(fill, op.dtype), x
    )


@lowers("_to_copy", "prims.convert_element_type")
def convert(op: AtenOp, x: Value) -> Value:
    # softmax(dtype=f32).to(f16) asks for a softmax in f32, not for a rounding at exactly this
    # point, so the compiler may defer the rounding. Any other value might overflow here.
    return elementwise.convert(op, x, may_defer=_is_of_a_softmax(op.node.args[0]))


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
