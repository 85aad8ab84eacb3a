"""The gradients of PyTorch's own samples of each op are eager's, at kinks and ties too.

A plain run takes the ops that have rules of their own and a seeded slice of the rest, and
--exhaustive takes them all.
"""

import dataclasses
import random
from pathlib import Path
from types import SimpleNamespace

import pytest
from eager import pytree, torch
from op_gradients import case_of, cases_of, outcomes
from op_samples import OPS, Sample

SAMPLES_OF_EACH, IN_A_SLICE = 3, 6
REFUSED = Path(__file__).with_name("refused_ops.txt").read_text().split()
_ACTIVATIONS = ("elu", "hardtanh", "leaky_relu")
_LAYERS = (*_ACTIVATIONS, "binary_cross_entropy", "embedding", "max_pool2d")
WITH_RULES = [
    *("clamp", "cummax", "index_put", "linalg.vector_norm", "logcumsumexp", "median", "std"),
    *("max.reduction_with_dim", "scatter_reduce.amax", "xlogy"),
    *(f"nn.functional.{name}" for name in _LAYERS),
]
WRONG_IN_EAGER = ["as_strided_scatter"]
"""Eager gives a gradient to the elements that the op overwrites."""


def pytest_generate_tests(metafunc):
    if "op_name" not in metafunc.fixturenames:
        return
    names = [
        name for name, op in OPS.items() if op.supports_autograd and name not in WRONG_IN_EAGER
    ]
    if not metafunc.config.getoption("--exhaustive"):
        others = [name for name in names if name not in (*REFUSED, *WITH_RULES)]
        names = [*WITH_RULES, *random.Random(0).sample(others, IN_A_SLICE)]
    metafunc.parametrize("op_name", names)


@pytest.mark.filterwarnings("ignore")  # Many of the samples use what PyTorch has deprecated.
def test_a_gradient_is_eagers_or_the_op_is_refused(op_name):
    cases = cases_of(OPS[op_name], torch.float32, SAMPLES_OF_EACH)
    if not cases:
        pytest.skip("eager differentiates none of its samples on the CPU")
    assert {*outcomes(cases)} <= ({"right", "refused"} if op_name in REFUSED else {"right"})


def masked_attention(x):
    hidden = torch.tensor([[0, 0, -torch.inf], [-torch.inf] * 3, [0, 0, 0]], dtype=x.dtype)
    return torch.nn.functional.scaled_dot_product_attention(x[None], x[None], x[None], hidden)


@pytest.mark.parametrize(
    "function",
    [
        masked_attention,
        lambda x: (x[x > 0] * x.sum()).square().log().mean(),
        lambda x: torch.complex(x, x).exp() + torch.complex(x.exp(), x).sqrt(),
        lambda x: torch.where(x > 0, x, torch.nan) + x.detach() * x,
    ],
)
def test_what_is_left_out_or_lies_on_an_axis_has_eagers_gradient(function):
    x = torch.tensor([[0.5, -1, 0], [2, 0, -0.25], [1, 1, 0.75]])
    case = case_of(Sample(SimpleNamespace(op=function), 0, *pytree.tree_flatten((x, (), {}))))
    assert case.wanted[0].isfinite().all()
    assert outcomes([case]) == ["right"]


def test_a_wrong_gradient_is_noticed():
    case = cases_of(OPS["sin"], torch.float32, 1)[0]
    wrong = dataclasses.replace(case, wanted=[case.wanted[0] * 1.001])
    assert "tensor 0" in outcomes([wrong])[0]
