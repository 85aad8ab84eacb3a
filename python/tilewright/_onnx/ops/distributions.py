"""Ops that draw random numbers. Each call draws new ones, so a fixed `seed` is refused."""

from typing import Any

import numpy as np

import tilewright as tw
from tilewright._onnx.element_types import type_numbered
from tilewright._onnx.node import Node, described
from tilewright._onnx.registry import Numbers, lowers
from tilewright._tensor.ops import elementwise, random
from tilewright._tensor.origins import Refusal
from tilewright._tensor.values import Value


@lowers("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike")
def draw(
    node: Node,
    like: Value,
    *,
    shape: list[int] | None,
    dtype: int | None,
    low: float,
    high: float,
    mean: float,
    scale: float,
) -> Value:
    op = node.op(
        like.shape if shape is None else shape, type_numbered(dtype) if dtype else like.dtype
    )
    is_uniform = "Uniform" in node.op_type
    return random.uniform(op, low, high) if is_uniform else random.normal(op, mean, scale)


@lowers("Bernoulli")
def bernoulli(node: Node, x: Value, *, dtype: int | None) -> Value:
    return random.bernoulli(node.like(x, type_numbered(dtype) if dtype else x.dtype), x)


@lowers("Dropout")
def dropout(
    node: Node, x: Value, ratio: Any, training_mode: Numbers, *, is_test: int = 1, seed: int | None
) -> Any:
    rate = 0.0
    if (training_mode and training_mode[0]) or not is_test:
        given = node.constants.elements(ratio) if isinstance(ratio, Value) else ratio
        if isinstance(ratio, Value) and (given is None or given.dtype == object):
            raise Refusal("needs a fixed ratio in training mode")
        rate = 0.5 if given is None else np.asarray(given).item()
    if rate and seed is not None:
        raise Refusal(f"is not supported with seed={seed}")
    op = node.steps("", [described(x.shape, x.dtype), described(x.shape, tw.boolean)])
    y, mask = random.dropout(op, x, rate)
    return y, mask if node.version >= 10 else elementwise.convert(
        node.step("mask", x.shape, x.dtype), mask
    )
