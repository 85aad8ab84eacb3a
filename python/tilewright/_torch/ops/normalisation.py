"""Norms, softmax and cross entropy."""

from collections.abc import Sequence
from typing import Any

from tilewright._tensor.ops import norms, softmax
from tilewright._tensor.origins import Refusal
from tilewright._tensor.types import limits_of, real_for
from tilewright._tensor.values import Size, Value
from tilewright._torch.op import AtenOp
from tilewright._torch.registry import lowers

Maybe = Value | None


@lowers("native_layer_norm")
def layer_norm(
    op: AtenOp, x: Value, shape: Sequence[Size], weight: Maybe, bias: Maybe, eps: float
) -> Any:
    return norms.layer_norm(op, x, len(shape), weight, bias, eps)


@lowers("rms_norm", "_fused_rms_norm")
def rms_norm(op: AtenOp, x: Value, shape: Sequence[Size], weight: Maybe, eps: float | None) -> Any:
    eps = limits_of(real_for(x.dtype)).eps if eps is None else eps
    return norms.rms_norm(op, x, len(shape), weight, eps)


@lowers("native_group_norm")
def group_norm(
    op: AtenOp,
    x: Value,
    weight: Maybe,
    bias: Maybe,
    n: Any,
    c: Any,
    area: Any,
    groups: int,
    eps: float,
) -> Any:
    return norms.group_norm(op, x, weight, bias, groups, eps)


@lowers("_native_batch_norm_legit.no_stats")
def batch_norm_by_batch(
    op: AtenOp, x: Value, weight: Maybe, bias: Maybe, training: bool, momentum: float, eps: float
) -> Any:
    return norms.batch_norm_by_batch(op, x, weight, bias, eps)


@lowers("_native_batch_norm_legit_no_training", "_batch_norm_no_update")
def batch_norm(
    op: AtenOp,
    x: Value,
    weight: Maybe,
    bias: Maybe,
    mean: Value,
    var: Value,
    momentum: Any,
    eps: float,
) -> Any:
    y = norms.batch_norm(op, x, weight, bias, mean, var, eps)
    return y if len(op) == 1 else (y, *[None] * (len(op) - 1))


@lowers("_native_batch_norm_legit_functional")
def batch_norm_with_update(
    op: AtenOp,
    x: Value,
    weight: Maybe,
    bias: Maybe,
    mean: Value,
    var: Value,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    if training and not op.builder.trains:
        raise Refusal(
            "updates its running statistics, as in training. "
            "Call model.eval() first, or import the model with grad=True"
        )
    if training:
        return norms.batch_norm_by_batch(op, x, weight, bias, eps, (mean, var, momentum))
    return norms.batch_norm(op, x, weight, bias, mean, var, eps), None, None, mean, var


@lowers("_softmax", "_safe_softmax")
def normalised_exponentials(op: AtenOp, x: Value, dim: int, wider: Any) -> Value:
    return softmax.softmax(op, x, dim, is_safe="safe" in op.word)


@lowers("_log_softmax")
def log_softmax(op: AtenOp, x: Value, dim: int, wider: bool) -> Value:
    return softmax.log_softmax(op, x, dim)


@lowers("logsumexp")
def logsumexp(op: AtenOp, x: Value, dims: Any, keepdim: bool) -> Value:
    return softmax.logsumexp(op, x, dims)


@lowers("cross_entropy_loss")
def cross_entropy(
    op: AtenOp, x: Value, target: Value, weight: Maybe, reduction: int, ignored: int, smooth: float
) -> Value:
    how = ("none", "mean", "sum")[reduction]
    return softmax.cross_entropy(op, x, target, weight, how, ignored, smooth)
