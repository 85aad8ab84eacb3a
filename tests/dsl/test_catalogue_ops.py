"""Runs every catalogue op in the reference interpreter, and compares the result with NumPy."""

from pathlib import Path

import numpy as np
import pytest
from catalogue_cases import CASES, Case
from numpy_ops import FORMULAS

import tilewright as tw


def check(case, pipeline, arguments):
    wide = [
        a if np.isscalar(a) else a.astype(int if a.dtype.kind in "biu" else float)
        for a in arguments
    ]
    want = FORMULAS[case.op](case.settings, *wide)
    got = tw.reference(pipeline, *arguments)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-12)


def test_every_op_has_a_case_and_is_in_the_manual():
    assert {case.op for case in CASES} == set(tw.ops.__all__)
    manual = (Path(__file__).parents[2] / "docs" / "ops.md").read_text()
    assert [op for op in tw.ops.__all__ if f"`{op}`" not in manual] == []


@pytest.mark.parametrize("case", CASES, ids=str)
def test_op_matches_its_formula(case):
    check(case, case.pipeline(), case.arguments())


@pytest.mark.parametrize("case", CASES, ids=str)
def test_op_in_bf16_with_every_size_dynamic_survives_saving(case, tmp_path):
    sizes = {name: (1, 200) for name in case.settings if name[0].isupper()}
    if case.op == "depthwise_conv2d":
        del sizes["C"]
    if case.op == "attention":  # Head sizes are fixed.
        sizes = {name: sizes[name] for name in "BHMN"}
    pipeline = case.pipeline(dtype="bf16", **sizes)
    pipeline.save(tmp_path / "op.json")
    loaded = tw.Pipeline.load(tmp_path / "op.json")
    assert str(loaded) == str(pipeline)
    check(case, loaded, case.arguments(dtype="bf16"))
    fixed = loaded.with_dims(**{name: case.settings[name] for name in sizes})
    assert fixed.outputs == case.pipeline(dtype="bf16").outputs


@pytest.mark.parametrize("kind", ["int4", "int8", "gptq", "nf4", "mxfp4"])
def test_the_other_formats_of_quantised_weights(kind):
    case = Case("quantised_linear", {"M": 2, "N": 11, "K": 70, "format": kind, "group": 32})
    check(case, case.pipeline(), case.arguments())


@pytest.mark.parametrize("op", tw.ops.__all__)
def test_defaults_need_no_settings(op):
    assert getattr(tw.ops, op)().name == op
    result = tw.i64 if "arg" in op or op in ("histogram", "search_sorted") else tw.f16
    assert getattr(tw.ops, op)(dtype=tw.f16).outputs[0].type == result


def test_tf32_is_stored_as_f32_and_narrows_the_operands():
    assert str(tw.ops.matmul(M=(1, 64), N=3, K="8..64%8@32", dtype="tf32")) == (
        "pipeline matmul\n"
        "  dim M = 1..64, typically 64\n"
        "  dim K = 8..64, a multiple of 8, typically 32\n"
        "  input a: f32[M, K]\n"
        "  input b: f32[K, 3]\n"
        "  dot(i < M, j < 3) = sum(k < K: "
        "f32(narrow(tf32, a(i, k))) * f32(narrow(tf32, b(k, j))))\n"
        "  y(i < M, j < 3) = dot(i, j)\n"
        "  output y\n"
    )


def test_transposed_convolution_uses_each_tap_in_one_phase():
    text = str(tw.ops.conv_transpose1d(N=1, C=2, K=2, L=10, kernel=5, stride=2))
    assert "phase_0(n < 1, k < 2, q < 12) = sum(c < 2, s < 3:" in text
    assert "phase_1(n < 1, k < 2, q < 12) = sum(c < 2, s < 2:" in text


@pytest.mark.parametrize(
    ("op", "settings", "message"),
    [
        ("linear", {"m": 3}, "linear has no setting 'm'. It takes dtype, M, N, K, bias."),
        ("linear", {"M": "1-8"}, "M=1-8 is not a size. Write 768, 1..8192"),
        ("linear", {"M": -1}, "M=-1 is not a size"),
        ("linear", {"M": (9, 3)}, "M = 9..3 is no range of sizes"),
        ("linear", {"M": "1..8@9"}, "the typical size 9 is not in M = 1..8"),
        ("linear", {"bias": "yes"}, "bias must be true or false, not 'yes'"),
        ("softmax", {"dtype": "i8"}, "dtype must be one of f32, f16, bf16, tf32, not 'i8'"),
        ("softmax", {"axes": 2}, "axes must be below the rank, 2, not '2'"),
        ("softmax", {"axes": (1, -1)}, "axes must be distinct"),
        ("layernorm", {"eps": "small"}, "eps must be a number"),
        ("conv2d", {"stride": 0}, "stride must be 1 or 2 integers of at least 1, not '0'"),
        ("conv2d", {"stride": (1, 2, 3)}, "stride must be 1 or 2 integers"),
        ("conv2d", {"C": 6, "groups": 4}, "C=6 must be a multiple of 4"),
        ("conv2d", {"padding": "same", "stride": 2}, "stride must be 1 with padding=same"),
        (
            "conv1d",
            {"L": 2, "kernel": 5},
            "conv1d has no meaning with L=2 kernel=5: the extent of q is -2",
        ),
        ("max_pool2d", {"padding": 2}, "padding must be at most half the kernel"),
        ("transpose", {"order": (0, 0)}, "order must be each dimension once"),
    ],
)
def test_bad_settings_are_named(op, settings, message):
    with pytest.raises(tw.BuildError) as error:
        getattr(tw.ops, op)(**settings)
    assert message in str(error.value)
