"""Ops that draw random numbers. They have eager's distributions, but not its values."""

import math
from typing import Any

import torch

import tilewright as tw
from tilewright._torch.builder import Op
from tilewright._torch.ops.draws import Draws
from tilewright._torch.origins import Refusal
from tilewright._torch.registry import lowers
from tilewright._torch.values import (
    HALVES,
    Expr,
    Index,
    Value,
    converted,
    number_in,
    widened,
)

RANDOM = "draws random numbers from a distribution that is not supported. Pass them in"


def _require(condition: Any, wanted: str) -> None:
    """Refuses a fixed argument that eager would reject. A condition that is an Expr passes."""
    if condition is False:
        raise Refusal(f"needs {wanted}")


def _require_floats(op: Op) -> None:
    _require(op.dtype.is_floating_point, f"a float type, not {op.dtype}")


@lowers("rand", "rand_like")
def rand(op: Op, like: Any) -> Value:
    return uniform(op, like, 0, 1)


@lowers("uniform")
def uniform(op: Op, like: Any, low: float, high: float) -> Value:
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


def _last_below(high: float, low: float, dtype: torch.dtype) -> float:
    """The largest value of `dtype` that is below `high`, but at least `low`."""
    limits = torch.finfo(dtype)
    size = math.nextafter(high, -math.inf)
    gap = limits.eps * max(2.0 ** (math.frexp(size)[1] - 1), limits.smallest_normal)
    return max(math.floor(size / gap) * gap, float(number_in(low, dtype)))


@lowers("randn", "randn_like")
def randn(op: Op, like: Any) -> Value:
    return normal(op, 0, 1)


@lowers("normal_functional")
def normal_like(op: Op, like: Value, mean: float, deviation: float) -> Value:
    return normal(op, mean, deviation)


@lowers("normal")
def normal(op: Op, mean: Any, deviation: Any, *shape: Any) -> Value:
    _require_floats(op)
    _require(isinstance(deviation, Value) or deviation >= 0, f"std >= 0, not {deviation}")
    draws = Draws(op)

    def body(at: Index) -> Expr:
        shift, scale = (it[at] if isinstance(it, Value) else it for it in (mean, deviation))
        value = draws.normal(at, op.dtype)
        return value if (mean, deviation) == (0, 1) else value * scale + shift

    return op.result(body)


@lowers("log_normal")
def log_normal(op: Op, like: Value, mean: float, deviation: float) -> Value:
    _require_floats(op)
    _require(deviation > 0, f"std > 0, not {deviation}")
    draws = Draws(op)
    return op.result(lambda at: tw.exp(draws.normal(at, op.dtype) * deviation + mean))


@lowers("exponential")
def exponential(op: Op, like: Value, rate: float) -> Value:
    _require_floats(op)
    _require(rate > 0, f"lambd > 0, not {rate}")
    draws = Draws(op)

    def body(at: Index) -> Expr:
        value = draws.exponential(at, op.dtype)
        # The logarithm of a variate gives Gumbel noise, so none may round to 0.
        value = tw.maximum(value, 2.0**-24) if op.dtype == torch.float16 else value
        return value if rate == 1 else value * (1 / rate)

    return op.result(body)


@lowers("geometric")
def geometric(op: Op, like: Value, probability: float) -> Value:
    _require(0 < probability < 1, f"0 < p < 1, not {probability}")
    draws, scale = Draws(op), -1 / math.log1p(-probability)
    return op.result(lambda at: tw.ceil(draws.exponential(at, op.dtype) * scale))


@lowers("cauchy")
def cauchy(op: Op, like: Value, median: float, scale: float) -> Value:
    _require_floats(op)
    _require(scale > 0, f"sigma > 0, not {scale}")
    draws = Draws(op)

    def body(at: Index) -> Expr:
        angle = math.pi * (draws.uniform(at, op.dtype) - 0.5)
        return median + scale * (tw.sin(angle) / tw.cos(angle))

    return op.result(body)


@lowers("bernoulli")
def bernoulli(op: Op, x: Value, *given: Any) -> Value:
    draws, probability = Draws(op), (*given, x)[0]

    def body(at: Index) -> Expr:
        chance = probability[at] if isinstance(probability, Value) else probability
        return converted(draws.chance(at, chance), op.dtype)

    return op.result(body)


@lowers("randint.default")
def randint_from_zero(op: Op, high: Any, shape: Any) -> Value:
    return randint(op, 0, high)


@lowers("randint.low")
def randint(op: Op, low: Any, high: Any, *shape: Any) -> Value:
    if isinstance(high, Value):
        high = widened(high.read([0] * high.rank), torch.int64)
    count, (lowest, highest) = high - low, _whole_numbers_of(op.dtype)
    op.require_positive(count, "low < high")
    if not op.dtype.is_floating_point:
        _require(low >= lowest, f"a lower bound that {op.dtype} holds, not {low}")
        _require(high - 1 <= highest, f"an upper bound that {op.dtype} holds, not {high}")
    draws = Draws(op)
    return op.result(lambda at: converted(draws.below(at, count) + low, op.dtype))


@lowers("randint_like", "random")
def randint_like(op: Op, like: Value, *bounds: Any) -> Value:
    low, high = (0, *(bounds or [None]))[-2:]
    return randint(op, low, _whole_numbers_of(op.dtype)[1] + 1 if high is None else high)


def _whole_numbers_of(dtype: torch.dtype) -> tuple[int, int]:
    """The ends of the range in which `dtype` holds every whole number."""
    if dtype == torch.bool:
        return 0, 1
    if dtype.is_floating_point:
        return -round(2 / torch.finfo(dtype).eps), round(2 / torch.finfo(dtype).eps)
    return torch.iinfo(dtype).min, torch.iinfo(dtype).max
