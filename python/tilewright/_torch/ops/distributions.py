"""Ops that draw random numbers, and the layers that do so in training mode."""

from typing import Any, cast

from tilewright._tensor.ops import random, sampling
from tilewright._tensor.values import Value
from tilewright._torch.op import AtenOp
from tilewright._torch.ops.pointwise import leaky_relu
from tilewright._torch.registry import lowers

RANDOM = "draws random numbers from a distribution that is not supported. Pass them in"


lowers("multinomial")(sampling.multinomial)
lowers("randperm")(sampling.permutation)


@lowers("rand", "rand_like")
def rand(op: AtenOp, like: Any) -> Value:
    return random.uniform(op, 0, 1)


@lowers("randn", "randn_like")
def randn(op: AtenOp, like: Any) -> Value:
    return random.normal(op, 0, 1)


@lowers("uniform", "normal_functional", "log_normal", "exponential", "geometric", "cauchy")
def refill(op: AtenOp, like: Value, *parameters: Any) -> Value:
    """The functional forms of methods such as `uniform_`."""
    return cast(Value, getattr(random, op.word.removesuffix("_functional"))(op, *parameters))


@lowers("normal")
def normal(op: AtenOp, mean: Any, deviation: Any, *shape: Any) -> Value:
    return random.normal(op, mean, deviation)


@lowers("bernoulli")
def bernoulli(op: AtenOp, x: Value, *given: Any) -> Value:
    return random.bernoulli(op, (*given, x)[0])


@lowers("randint.default")
def randint_from_zero(op: AtenOp, high: Any, shape: Any) -> Value:
    return random.randint(op, 0, high)


@lowers("randint.low")
def randint(op: AtenOp, low: Any, high: Any, shape: Any) -> Value:
    return random.randint(op, low, high)


@lowers("randint_like", "random")
def randint_like(op: AtenOp, like: Value, *bounds: Any) -> Value:
    low, high = (0, *(bounds or [None]))[-2:]
    return random.randint(
        op, low, random.whole_numbers_of(op.dtype)[1] + 1 if high is None else high
    )


@lowers("native_dropout")
def dropout(op: AtenOp, x: Value, rate: float, train: bool | None) -> Any:
    return random.dropout(op, x, 0 if train is False else rate)


@lowers("rrelu_with_noise_functional")
def rrelu(op: AtenOp, x: Value, noise: Value, lower: float, upper: float, training: bool) -> Any:
    if not training:
        return leaky_relu(op, x, (lower + upper) / 2), noise
    return random.rrelu(op, x, lower, upper)
