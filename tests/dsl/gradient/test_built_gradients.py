"""Gradients of each kind build with the default schedule, and give the reference's answer."""

import numpy as np
import pytest
from catalogue_cases import case
from numerics import DTYPES, assert_right
from targets import gpu_targets

import tilewright as tw

LAST = {"memory_format": "channels_last"}
SAMPLES = [
    case("linear_gelu", M=24, N=40, K=32, dtype="f16"),
    case("conv2d", N=2, C=8, H=9, W=10, K=16, stride=2, padding=1, relu=True, **LAST),
    case("max_pool2d", N=2, C=3, H=7, W=9, kernel=3, stride=2, padding=1, **LAST),
    case("layernorm", M=7, N=37),
    case("embedding", M=19, V=5, N=9),
    case("segment_sum", M=37, N=5, S=9),
    case("max", M=7, N=37),
    case("cumprod", M=3, N=37),
    case("hmm", B=3, T=4, S=7),  # Longer sequences lose more than 4 ulps in eager too.
]


@pytest.mark.usefixtures("one_instruction_set")
@pytest.mark.parametrize("target", ["cpu", *gpu_targets("sm_90a")])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda it: it.op)
def test_a_built_gradient_gives_the_reference(sample, target):
    pipeline = sample.pipeline()
    random = np.random.default_rng(0)
    given = [
        random.normal(size=np.take(spec.shape, spec.storage_order))
        .astype(DTYPES[spec.type])
        .transpose(np.argsort(spec.storage_order))
        for spec in pipeline.outputs
    ]
    backward = tw.gradient(pipeline)
    assert_right(tw.build(backward, target=target), backward, [*sample.arguments(), *given])
