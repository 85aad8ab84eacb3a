"""Default schedules on a real GPU, at awkward sizes that are too large for the emulator.

The RMS error against float64 must be within 4 times that of PyTorch eager, or 4 units in the last
place. Without PyTorch, NumPy in float32 stands in for eager.
"""

import importlib.util
import math

import ml_dtypes
import numpy as np
import pytest
from numerics import random_inputs

import tilewright as tw

ROWS = [
    {"M": M, "N": N} for M, N in [(1, 1), (7, 7), (998, 7500), (7500, 998), (1, 7500), (7500, 1)]
]
PRODUCTS = [
    {"M": M, "N": N, "K": K}
    for M, N, K in [
        *[(1, 1, 1), (7, 7, 7), (998, 998, 998), (1, 998, 7500), (7, 7500, 998)],
        *[(7500, 7, 998), (998, 1, 7500), (7500, 998, 1), (998, 7500, 7), (998, 998, 7500)],
    ]
]


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def layernorm(x, gamma, beta):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gamma + beta


def linear_gelu(x, w, b):
    z = x @ w.T + b
    return z * (1 + np.frompyfunc(math.erf, 1, 1)(z / math.sqrt(2)).astype(z.dtype)) / 2


IN_NUMPY = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softmax": softmax,
    "layernorm": layernorm,
    "matmul": np.matmul,
    "linear": lambda x, w, b: x @ w.T + b,
    "linear_gelu": linear_gelu,
}


def in_torch(op, inputs):
    import torch
    from torch.nn import functional

    functions = {
        "sigmoid": torch.sigmoid,
        "softmax": lambda x: x.softmax(-1),
        "layernorm": lambda x, gamma, beta: functional.layer_norm(x, gamma.shape, gamma, beta),
        "matmul": torch.matmul,
        "linear": functional.linear,
        "linear_gelu": lambda *tensors: functional.gelu(functional.linear(*tensors)),
    }
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = getattr(torch, inputs[0].dtype.name)
    tensors = [torch.from_numpy(x.astype("f")).to(device, dtype) for x in inputs]
    return functions[op](*tensors).double().cpu().numpy()


def eager(op, inputs):
    if importlib.util.find_spec("torch"):
        return in_torch(op, inputs)
    return IN_NUMPY[op](*[x.astype("f") for x in inputs]).astype(inputs[0].dtype).astype("d")


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bf16", "f32"])
@pytest.mark.parametrize(
    ("op", "sizes"),
    [
        *[(op, sizes) for op in ("sigmoid", "softmax", "layernorm") for sizes in ROWS],
        *[(op, sizes) for op in ("matmul", "linear", "linear_gelu") for sizes in PRODUCTS],
    ],
    ids=lambda value: value if isinstance(value, str) else "x".join(map(str, value.values())),
)
def test_awkward_sizes(op, sizes, dtype):
    pipeline = getattr(tw.ops, op)(dtype=dtype, **sizes)
    inputs = random_inputs(pipeline)
    exact = IN_NUMPY[op](*[x.astype("d") for x in inputs])
    got = tw.build(pipeline)(*inputs)

    assert (got.shape, got.dtype) == (exact.shape, inputs[0].dtype)
    number = ml_dtypes.finfo(got.dtype)
    magnitude = np.maximum(np.abs(exact), float(number.tiny))
    last_place = np.exp2(np.floor(np.log2(magnitude))) * float(number.eps)
    allowed = 4 * max(rms(eager(op, inputs) - exact), rms(last_place))
    assert rms(got.astype("d") - exact) <= allowed
