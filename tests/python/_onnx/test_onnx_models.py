"""A transformer layer as exporters spell it out, built and run."""

import re

import numpy as np
import pytest
from onnx_graphs import check, model_of, normal

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

LAYER = """g (float[batch, length, 64] x, float[batch, 1, 1, length] mask) => (float[] y)
    <int64[4] by_head = {0, 0, 2, 32}, int64[3] merged = {0, 0, -1}, float root = {0.42},
     float two = {2}, float epsilon = {1e-5}, float one = {1},
     float half = {0.5}, float zero = {0}> {
    mean = ReduceMean<axes = [-1]>(x)
    centred = Sub(x, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [-1]>(squares)
    padded = Add(variance, epsilon)
    deviation = Sqrt(padded)
    normed = Div(centred, deviation)

    q0 = MatMul(normed, wq)  q1 = Reshape(q0, by_head)  q2 = Transpose<perm = [0, 2, 1, 3]>(q1)
    k0 = MatMul(normed, wk)  k1 = Reshape(k0, by_head)  k2 = Transpose<perm = [0, 2, 3, 1]>(k1)
    v0 = MatMul(normed, wv)  v1 = Reshape(v0, by_head)  v = Transpose<perm = [0, 2, 1, 3]>(v1)
    q = Mul(q2, root)
    k = Mul(k2, root)
    scores = MatMul(q, k)
    masked = Add(scores, mask)
    shares = Softmax<axis = -1>(masked)
    is_empty = IsNaN(shares)
    safe = Where(is_empty, zero, shares)
    mixed = MatMul(safe, v)
    by_token = Transpose<perm = [0, 2, 1, 3]>(mixed)
    attended = Reshape(by_token, merged)

    up = MatMul(attended, wo)
    root2 = Sqrt(two)
    scaled = Div(up, root2)
    erf = Erf(scaled)
    gate = Add(erf, one)
    gated = Mul(up, gate)
    y = Mul(gated, half)
}"""


def layer():
    weights = dict(zip(("wq", "wk", "wv", "wo"), normal(4, 64, 64) / 8, strict=True))
    return model_of(LAYER, 14, **weights)


def test_it_matches_onnx_runtime():
    mask = np.zeros((3, 1, 1, 19), np.float32)
    mask[1, ..., 7:] = mask[2] = -np.inf
    check(layer(), [normal(3, 19, 64), mask], [normal(1, 2, 64), mask[:1, ..., :2]], target="cpu")


def test_attention_the_norm_and_gelu_each_fuse():
    pipeline = tw.from_onnx(layer(), {"batch": 8, "length": 512}, tf32=True)
    table = tw.explain(pipeline, target="sm_90a", detail=False)
    launches = int(re.search(r"One call +(\d+)", table)[1])
    assert launches <= 4, table  # The norm, one projection, attention, and the product with GELU.
