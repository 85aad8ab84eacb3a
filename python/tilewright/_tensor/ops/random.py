"""Ops that draw random numbers. They have a framework's distributions, but not its values."""

import math
from typing import Any

import tilewright as tw
from tilewright._tensor.builder import Op
from tilewright._tensor.ops.draws import Draws, dropout_factor
from tilewright._tensor.ops.slopes import stopped
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import (
    HALVES,
    Expr,
    converted,
    is_float,
    limits_of,
    name_of,
    number_in,
    widened,
)
from tilewright._tensor.values import Index, Value


def _require(condition: Any, wanted: str) -> None:
    """Refuses a fixed argument that makes no sense. A condition that is an Expr passes."""
    if condition is False:
        raise Refusal(f"needs {wanted}")


def _require_floats(op: Op) -> None:
    _require(is_float(op.dtype), f"a float type, not {name_of(op.dtype)}")


def uniform(op: Op, low: float, high: float) -> Value:
    _require_floats(op)
    _require(low <= high, f"from <= to, but they are {low} and {high}")
    draws = Draws(op)

    def body(at: Index) -> Expr:
        value = draws.uniform(at, op.dtype)
        if (low, high) == (0, 1) and op.dtype not in HALVES:
            return value
        # Rounding must not give `high` itself.
        return tw.minimum(low + value * (high - low), _last_below(high, low, op.dtype))

    return op.result(body)


def _last_below(high: float, low: float, dtype: tw.Type) -> float:
    """The largest value of `dtype` that is below `high`, but at least `low`."""
    limits = limits_of(dtype)
    size = math.nextafter(high, -math.inf)
    gap = limits.eps * max(2.0 ** (math.frexp(size)[1] - 1), limits.smallest_normal)
    return max(math.floor(size / gap) * gap, float(number_in(low, dtype)))


def normal(op: Op, mean: Any, deviation: Any) -> Value:
    _require_floats(op)
    _require(isinstance(deviation, Value) or deviation >= 0, f"std >= 0, not {deviation}")
    draws = Draws(op)

    def body(at: Index) -> Expr:
        shift, scale = (it[at] if isinstance(it, Value) else it for it in (mean, deviation))
        value = draws.normal(at, op.dtype)
        return value if (mean, deviation) == (0, 1) else stopped(value * scale + shift)

    return op.result(body)


def log_normal(op: Op, mean: float, deviation: float) -> Value:
    _require_floats(op)
    _require(deviation > 0, f"std > 0, not {deviation}")
    draws = Draws(op)
    return op.result(lambda at: tw.exp(draws.normal(at, op.dtype) * deviation + mean))


def exponential(op: Op, rate: float) -> Value:
    _require_floats(op)
    _require(rate > 0, f"lambd > 0, not {rate}")
    draws = Draws(op)

    def body(at: Index) -> Expr:
        value = draws.exponential(at, op.dtype)
        # The logarithm of a variate gives Gumbel noise, so none may round to 0.
        value = tw.maximum(value, 2.0**-24) if op.dtype == tw.f16 else value
        return value if rate == 1 else value * (1 / rate)

    return op.result(body)


def geometric(op: Op, probability: float) -> Value:
    _require(0 < probability < 1, f"0 < p < 1, not {probability}")
    draws, scale = Draws(op), -1 / math.log1p(-probability)
    return op.result(lambda at: tw.ceil(draws.exponential(at, op.dtype) * scale))


def cauchy(op: Op, median: float, scale: float) -> Value:
    _require_floats(op)
    _require(scale > 0, f"sigma > 0, not {scale}")
    draws = Draws(op)

    def body(at: Index) -> Expr:
        angle = math.pi * (draws.uniform(at, op.dtype) - 0.5)
        return median + scale * (tw.sin(angle) / tw.cos(angle))

    return op.result(body)


def bernoulli(op: Op, probability: Any) -> Value:
    draws = Draws(op)

    def body(at: Index) -> Expr:
        chance = probability[at] if isinstance(probability, Value) else probability
        return converted(draws.chance(at, chance), op.dtype)

    return op.result(body)


def randint(op: Op, low: Any, high: Any) -> Value:
    if isinstance(high, Value):
        high = widened(high.read([0] * high.rank), tw.i64)
    count, (lowest, highest) = high - low, whole_numbers_of(op.dtype)
    op.require_positive(count, "low < high")
    if not is_float(op.dtype):
        _require(low >= lowest, f"a lower bound that {name_of(op.dtype)} holds, not {low}")
        _require(high - 1 <= highest, f"an upper bound that {name_of(op.dtype)} holds, not {high}")
    draws = Draws(op)
    return op.result(lambda at: converted(draws.below(at, count) + low, op.dtype))


def whole_numbers_of(dtype: tw.Type) -> tuple[int, int]:
    """The ends of the range in which `dtype` holds every whole number."""
    if dtype == tw.boolean:
        return 0, 1
    if is_float(dtype):
        return -round(2 / limits_of(dtype).eps), round(2 / limits_of(dtype).eps)
    return limits_of(dtype).min, limits_of(dtype).max


def dropout(op: Op, x: Value, rate: float) -> Any:
    """The second result says which elements are kept."""
    if rate == 0:
        return x, op[1].view(lambda at: converted(True, tw.boolean))
    draws = Draws(op)
    mask = op[1].result(lambda at: draws.chance(at, 1 - rate))
    # A dropped infinity or NaN gives NaN.
    return op.result(lambda at: x.read(at) * dropout_factor(mask.read(at), rate, op.dtype)), mask


def rrelu(op: Op, x: Value, lower: float, upper: float) -> Any:
    """A leaky ReLU with random slopes, which are the second result."""
    draws = Draws(op)

    def slope(at: Index) -> Expr:
        return tw.select(x.read(at) <= 0, lower + draws.uniform(at, op.dtype) * (upper - lower), 1)

    slopes = op[1].result(slope)
    return op.result(lambda at: x.read(at) * slopes.read(at)), slopes
