"""The ops that speed is judged on: each in PyTorch, and as an op of the catalogue."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from sizes import CASES
from torch import Tensor

Shape = tuple[int, ...]
Inputs = Callable[[str], tuple[Tensor, ...]]

TYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "tf32": torch.float32}


@dataclass(frozen=True)
class Case:
    function: Callable[..., Tensor]
    inputs: Inputs  # Fresh and random, on a device.
    op: str
    settings: dict[str, Any]
    flops: float = 0  # 0 if memory is the limit.
    expert: Callable[..., Tensor] | None = None  # A fused library call that few users know.


def normal(*shapes: Shape, dtype: str = "bf16", channels_last: bool = False) -> Inputs:
    def make(shape: Shape, device: str) -> Tensor:
        tensor = torch.randn(shape, device=device, dtype=TYPES[dtype])
        is_image = channels_last and len(shape) == 4
        return tensor.to(memory_format=torch.channels_last) if is_image else tensor

    return lambda device: tuple(make(shape, device) for shape in shapes)


def product(
    op: str, function: Callable[..., Tensor], m: int, n: int, k: int, *more: Shape, count: int = 1
) -> Case:
    """`count` products of x[m, k] and w[n, k], and `more` tensors."""
    settings = {"dtype": "bf16", "M": m, "N": n, "K": k}
    inputs = normal((m, k), *[(n, k)] * count, *more)
    return Case(function, inputs, op, settings, 2 * count * m * n * k)


def matmul(size: int, dtype: str = "bf16") -> Case:
    settings = {"dtype": dtype, "M": size, "N": size, "K": size}
    inputs = normal((size, size), (size, size), dtype=dtype)
    return Case(torch.matmul, inputs, "matmul", settings, 2 * size**3)


def linear(m: int, n: int, k: int) -> Case:
    return product("linear", lambda x, w, b: F.linear(x, w, b), m, n, k, (n,))


def linear_gelu(m: int, n: int, k: int) -> Case:
    return product("linear_gelu", lambda x, w, b: F.gelu(F.linear(x, w, b)), m, n, k, (n,))


def swiglu(m: int, n: int, k: int) -> Case:
    def function(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
        return F.silu(F.linear(x, gate)) * F.linear(x, up)

    return product("swiglu", function, m, n, k, count=2)


def linear_add_layernorm(m: int, n: int, k: int) -> Case:
    def function(x: Tensor, w: Tensor, b: Tensor, r: Tensor, g: Tensor, h: Tensor) -> Tensor:
        return F.layer_norm(F.linear(x, w, b) + r, (n,), g, h)

    return product("linear_add_layernorm", function, m, n, k, (n,), (m, n), (n,), (n,))


def conv1d(batch: int, c_in: int, c_out: int, length: int, k: int, stride: int) -> Case:
    sizes = {"N": batch, "C": c_in, "K": c_out, "L": length}
    return Case(
        lambda x, w, b: F.conv1d(x, w, b, stride, k // 2).relu(),
        normal((batch, c_in, length), (c_out, c_in, k), (c_out,)),
        "conv1d",
        dict(sizes, dtype="bf16", kernel=k, stride=stride, padding=k // 2, relu=True),
        2 * batch * c_out * (length // stride) * k * c_in,
    )


def conv2d(
    batch: int, c_in: int, c_out: int, side: int, k: int, stride: int, depthwise: bool = False
) -> Case:
    groups, pad = c_in if depthwise else 1, k // 2
    shapes = (batch, c_in, side, side), (c_out, c_in // groups, k, k), (c_out,)
    sizes = {"N": batch, "C": c_in, "K": c_out, "H": side, "W": side, "kernel": k}
    return Case(
        lambda x, w, b: F.conv2d(x, w, b, stride, pad, groups=groups).relu(),
        normal(*shapes, dtype="f16", channels_last=True),
        "depthwise_conv2d" if depthwise else "conv2d",
        dict(sizes, dtype="f16", stride=stride, padding=pad, relu=True)
        | {"memory_format": "channels_last"},
        0 if depthwise else 2 * batch * c_out * (side // stride) ** 2 * k * k * c_in,
        lambda x, w, b: torch.cudnn_convolution_relu(
            x, w, b, (stride, stride), (pad, pad), (1, 1), groups
        ),
    )


def rows(
    op: str, function: Callable[..., Tensor], m: int, n: int, *more: Shape, **settings: Any
) -> Case:
    return Case(function, normal((m, n), *more), op, dict(settings, dtype="bf16", M=m, N=n))


def softmax(m: int, n: int) -> Case:
    return rows("softmax", lambda x: x.softmax(-1), m, n)


def layernorm(m: int, n: int) -> Case:
    return rows("layernorm", lambda x, g, b: F.layer_norm(x, (n,), g, b), m, n, (n,), (n,))


def add_rmsnorm(m: int, n: int) -> Case:
    return rows("add_rmsnorm", lambda x, r, g: F.rms_norm(x + r, (n,), g, 1e-6), m, n, (m, n), (n,))


def cross_entropy(m: int, n: int) -> Case:
    return Case(
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
        lambda device: (*normal((m, n))(device), torch.randint(n, (m,), device=device)),
        "cross_entropy",
        {"dtype": "bf16", "M": m, "N": n, "reduction": "none"},
    )


def rotary(batch: int, heads: int, time: int, depth: int) -> Case:
    def function(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        low, high = x.chunk(2, -1)
        return torch.cat((low * cos - high * sin, high * cos + low * sin), -1)

    inputs = normal((batch, heads, time, depth), (time, depth // 2), (time, depth // 2))
    settings = {"dtype": "bf16", "B": batch, "H": heads, "T": time, "D": depth}
    return Case(function, inputs, "rotary", settings)


def column_sum(m: int, n: int) -> Case:
    return rows("sum", lambda x: x.sum(0), m, n, axes=0)


def transpose(m: int, n: int) -> Case:
    return rows("transpose", lambda x: x.t().contiguous(), m, n)


def make_case(name: str, tiny: bool = False) -> Case:
    kind, *arguments = CASES[name]
    if tiny:
        arguments = [min(each, 16) if type(each) is int else each for each in arguments]
    return globals()[kind](*arguments)
