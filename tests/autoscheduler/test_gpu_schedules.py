"""The cost model's first choices for a GPU give right results, fuse, and compile cleanly."""

import itertools
import warnings

import numpy as np
import pytest
from catalogue_cases import CASES
from numerics import DTYPES, assert_right, check, random_inputs
from targets import GPU_CAPABILITY, gpu_targets

import tilewright as tw
from tilewright import _compiler

ARCHITECTURES = ("sm_75", "sm_86", "sm_90a")
FLOATS = ("f32", "f16", "bf16")
THIS_GPU = pytest.param(None, marks=pytest.mark.gpu)


def catalogue_runs(exhaustive):
    """Runs every case on this machine's GPU, and every third case on one named architecture.

    The element type rotates from case to case. With `exhaustive`, every combination runs.
    """
    pairs = list(itertools.product(ARCHITECTURES, FLOATS))
    for number, case in enumerate(CASES):
        if exhaustive:
            runs = [(target, dtype) for name, dtype in pairs for target in gpu_targets(name)]
        else:
            runs = [(THIS_GPU, FLOATS[(number + number // 3) % 3])]
            if number % 3 == 0:
                name, dtype = pairs[number // 3 % len(pairs)]
                runs += [(target, dtype) for target in gpu_targets(name)]
        for target, dtype in runs:
            (name,), marks = getattr(target, "values", [target]), getattr(target, "marks", ())
            yield pytest.param(case, name, dtype, marks=marks, id=f"{case}-{name or 'gpu'}-{dtype}")


def pytest_generate_tests(metafunc):
    if metafunc.function is test_catalogue:
        runs = list(catalogue_runs(metafunc.config.getoption("exhaustive")))
        metafunc.parametrize(("case", "architecture", "dtype"), runs)


def test_catalogue(case, architecture, dtype):
    dtype = case.settings.get("dtype", dtype)
    pipeline, arguments = case.pipeline(dtype=dtype), case.arguments(dtype=dtype)
    for position, spec in enumerate(pipeline.inputs):
        arguments[position] = arguments[position].astype(DTYPES[spec.type])
    assert_right(tw.build(pipeline, target=architecture), pipeline, arguments)


@pytest.mark.parametrize(
    ("op", "dims", "calls"),
    [
        ("linear_gelu", "MNK", [(1, 1, 1), (7, 24, 72), (130, 9, 131), (5, 8, 0), (0, 8, 8)]),
        ("softmax", "MN", [(1, 1), (7, 998), (2, 7500), (0, 5)]),
        ("layernorm", "MN", [(1, 1), (7, 998), (2, 7500)]),
        ("sigmoid", "MN", [(1, 1), (7, 998), (3, 0)]),
    ],
)
def test_one_library_takes_any_sizes(hopper_target, op, dims, calls):
    least = dict(zip(dims, map(min, zip(*calls, strict=True)), strict=True))
    pipeline = getattr(tw.ops, op)(dtype="bf16", **{dim: (least[dim], 8192) for dim in dims})
    library = tw.build(pipeline, target=hopper_target)
    for sizes in calls:
        inputs = random_inputs(pipeline, **dict(zip(dims, sizes, strict=True)))
        assert_right(library, pipeline, inputs)


@pytest.mark.parametrize(
    ("op", "given"),
    [
        ("linear_gelu", "y.tile(i, j, 32, 48).gpu_blocks(i.outer, j.outer)"),
        (
            "linear_gelu",
            "dot.tile(i, j, 32, 64).gpu_blocks(i.outer, j.outer).split(k, 16).tensorize()",
        ),
        ("linear_add_layernorm", "y.split(i, 3)"),
        ("matmul", "dot.split(k, 32).tensorize()"),
    ],
)
def test_given_steps_are_kept(hopper_target, op, given):
    library = check(getattr(tw.ops, op)(dtype="f16", M=70, N=72, K=80), given, hopper_target)
    assert given in library.schedule
    assert "tensorize" in library.schedule


@pytest.mark.parametrize(
    ("given", "rolls"),
    [("y.split(i, 32)", True), ("mixed.compute_root()", True), ("dot.compute_root()", False)],
)
def test_attention_rolls_as_far_as_given_steps_let_it(hopper_target, given, rolls):
    library = check(tw.ops.attention(B=1, H=2, M=70, N=72, D=32, dtype="f16"), given, hopper_target)
    assert f"{given.split('.')[0]}.compute_at" not in library.schedule
    assert ("rolling" in library.schedule) == rolls


def test_a_missing_section_is_autoscheduled(hopper_target):
    given = "[sm_90a: M <= 4]\ny.split(j, 24).gpu_blocks(i, j.outer)"
    pipeline = tw.ops.sigmoid(M=(1, 100), N=40)
    library = check(pipeline, given, hopper_target, M=3)
    assert_right(library, pipeline, random_inputs(pipeline, M=50))
    assert given in str(tw.Schedule(library.schedule))
    assert "[sm_90a]\n" in library.schedule


REALISTIC = {
    "sigmoid": {"M": 8192, "N": 4096},
    "softmax": {"M": 16384, "N": 4096},
    "layernorm": {"M": 16384, "N": 4096},
    "matmul": {"M": 4096, "N": 4096, "K": 4096},
    "linear": {"M": 7500, "N": 1536, "K": 512},
    "linear_gelu": {"M": 8192, "N": 3072, "K": 768},
    "conv2d": {"N": 32, "C": 128, "K": 128, "H": 28, "W": 28, "padding": 1, "relu": True}
    | {"memory_format": "channels_last"},
}


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "sm_100", "sm_120", "compute_80"])
@pytest.mark.parametrize("op", REALISTIC)
def test_default_schedules_are_one_clean_kernel(op, architecture):
    dtype = "f16" if architecture == "sm_75" else "bf16"
    library = tw.build(getattr(tw.ops, op)(dtype=dtype, **REALISTIC[op]), target=architecture)
    (kernel,) = library.manifest["kernels"]
    assert library.launches == 1
    assert (kernel["spill_bytes"], kernel["warnings"]) == (0, [])
    if "K" in REALISTIC[op]:
        text = library.source[library.source.index('extern "C"') :]
        assert "mma" in text
        assert ("wgmma" in text) == (architecture == "sm_90a")
        assert "tma_load" in text or architecture != "sm_90a"


@pytest.mark.parametrize(
    ("capability", "targets"),
    [
        (89, ["sm_89", "sm_86", "sm_80", "compute_80"]),
        (103, ["sm_100", "compute_80"]),
        (110, ["compute_80"]),
        (120, ["sm_120", "compute_80"]),
    ],
)
def test_a_gpu_gets_its_own_cubins_by_default(capability, targets):
    assert _compiler._targets_for(capability) == targets


@pytest.mark.parametrize("op", ["swiglu", "add_rmsnorm", "log_softmax", "rotary"])
def test_chains_fuse_into_one_launch(op):
    text = tw.explain(getattr(tw.ops, op)(dtype="bf16"), target="sm_90a")
    assert text.count("\nKernel ") == 1


@pytest.mark.parametrize(
    ("op", "sizes"),
    [
        ("linear_gelu", {"M": 1, "N": 200, "K": 136}),
        ("conv2d", {"N": 1, "C": 16, "K": 32, "H": 12, "W": 12, "relu": True}),
    ],
)
def test_a_batch_of_one_keeps_its_epilogue(hopper_target, op, sizes):
    library = check(getattr(tw.ops, op)(dtype="f16", **sizes), None, hopper_target)
    # The only other kernel may be one that repacks an operand.
    assert library.launches == 1 + library.schedule.count(", root)")


def test_a_nested_sum_keeps_a_batch_of_one(hopper_target):
    x, w = tw.Input("x", tw.f16, [1, 136]), tw.Input("w", tw.f16, [200, 136])
    i, j, k, y = tw.Axis("i", 1), tw.Axis("j", 200), tw.Axis("k", 136), tw.Func("y")
    y[i, j] = tw.cast(tw.f16, tw.relu(tw.sum(k, x[i, k] * w[j, k])))
    pipeline = tw.Pipeline("decode", [x, w], [y])
    assert "y_sum(i < 1, j < 200)" in str(pipeline)
    assert check(pipeline, None, hopper_target).launches == 1


def test_a_row_that_is_short_but_may_be_several_times_longer(hopper_target):
    x = tw.Input("x", tw.f32, [N := tw.Dim("N", 1, 12, typical=2), 70])
    i, j, y = tw.Axis("i", N), tw.Axis("j", 70), tw.Func("y")
    y[j] = tw.sum(i, x[i, j])
    check(tw.Pipeline("columns", [x], [y]), None, hopper_target, N=11)


def test_rows_too_wide_for_shared_memory_get_a_second_kernel():
    library = tw.build(tw.ops.linear_add_layernorm(dtype="f16", N=512), target="sm_75")
    assert library.launches == 2
    assert "tensorize" in library.schedule


def test_gathered_rows_move_16_bytes_at_a_time(hopper_target):
    pipeline = tw.ops.embedding(dtype="f16", M=300, V=50, N=768)
    library = tw.build(pipeline, target=hopper_target)
    assert "load_global_if<8>" in library.source
    table = np.random.default_rng(0).normal(size=(50, 768)).astype(np.float16)
    assert_right(library, pipeline, [np.arange(300) * 7 % 50, table])


def test_an_epilogue_that_nobody_foresaw_fuses(hopper_target):
    x, w = tw.Input("x", tw.f16, [200, 64]), tw.Input("w", tw.f16, [136, 64])
    scale, skip = tw.Input("scale", tw.f32, [200]), tw.Input("skip", tw.f16, [200, 136])
    i, j, k = tw.Axis("i", 200), tw.Axis("j", 136), tw.Axis("k", 64)
    capped, y = tw.Func("capped"), tw.Func("y")
    capped[i, j] = 30 * tw.tanh(scale[i] * tw.sum(k, x[i, k] * w[j, k]) / 30)
    y[i, j] = tw.cast(tw.f16, tw.select(j <= i, capped[i, j], 0) + skip[i, j])
    library = check(tw.Pipeline("masked", [x, w, scale, skip], [y]), None, hopper_target)
    assert library.launches == 1
    assert "tensorize" in library.schedule


def test_one_library_carries_several_targets(tmp_path):
    pipeline = tw.ops.linear(dtype="f16", M=70, N=72, K=80)
    targets = ["sm_75", "sm_90a", "compute_80", "emulate:sm_86"]
    tw.build(pipeline, target=targets).save(tmp_path)
    library = tw.load(tmp_path, target="emulate:sm_86")
    assert sorted(library.targets) == sorted(targets)
    assert {kernel["target"] for kernel in library.manifest["kernels"]} == set(targets)
    assert_right(library, pipeline, random_inputs(pipeline))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "targets", [["sm_75", "sm_80", "sm_86", "sm_89", "sm_90a"], ["compute_80"]]
)
def test_the_gpu_picks_its_target_at_load(targets):
    if targets == ["compute_80"] and GPU_CAPABILITY < 80:
        pytest.skip("compute_80 needs a newer GPU")
    check(tw.ops.linear(dtype="f16", M=70, N=72, K=80), None, targets)


@pytest.mark.parametrize(
    ("op", "sizes", "wide"),
    [
        ("softmax", {"M": (1, 9), "N": (1, 2048)}, "load_global_if<8>"),
        ("linear", {"M": (1, 9), "N": 64, "K": (1, 2048)}, "tma_load("),
    ],
)
def test_aligned_rows_of_any_length_get_wide_loads(hopper_target, op, sizes, wide):
    pipeline = getattr(tw.ops, op)(dtype="bf16", **sizes)
    library = tw.build(pipeline, target=hopper_target)
    assert "% 8 == 0]" in library.schedule
    assert wide in library.source
    assert tw.build(pipeline, library.schedule, target=hopper_target).source == library.source
    for length in (72, 73):
        assert_right(library, pipeline, random_inputs(pipeline, M=3, N=length, K=length))


@pytest.mark.parametrize(("M", "N", "K"), [(9750, 1297, 664), (2001, 3005, 1000)])
def test_a_large_product_with_odd_rows_does_not_spill(M, N, K):
    with warnings.catch_warnings(action="error"):
        library = tw.build(tw.ops.linear(dtype="bf16", M=M, N=N, K=K), target="sm_90a")
    assert "wgmma<" in library.source


def test_a_product_that_is_stored_first_is_staged_by_the_next(hopper_target):
    M = tw.Dim("M", 1, 8192, typical=6272)
    x, w = tw.Input("x", tw.f16, [M, 64]), tw.Input("w", tw.f16, [1024, 64])
    z, v = tw.Input("z", tw.f16, [M, 128]), tw.Input("v", tw.f16, [1024, 128])
    i, j, k, n = tw.Axis("i", M), tw.Axis("j", 1024), tw.Axis("k", 64), tw.Axis("n", 128)
    first, second, y = tw.Func("first"), tw.Func("second"), tw.Func("y")
    first[i, j] = tw.sum(k, x[i, k] * w[j, k])
    second[i, j] = tw.sum(n, z[i, n] * v[j, n])
    y[i, j] = tw.narrow(tw.f16, first[i, j] + second[i, j])
    pipeline = tw.Pipeline("branches", [x, w, z, v], [y])
    library = tw.build(pipeline, target=hopper_target)
    assert "y.stage(first," in str(library.schedule)
    assert_right(library, pipeline, random_inputs(pipeline, M=150))


def test_a_spill_does_not_send_a_build_to_a_far_slower_candidate():
    """With NVRTC 12.9 the first two candidates spill, and only the fallback is lighter."""
    x, y = tw.Input("x", tw.f16, [2**20, 8]), tw.Func("y")
    i, j = tw.Axis("i", 2**20), tw.Axis("j", 8)
    y[j] = tw.sum(i, x[i, j])
    library = tw.build(tw.Pipeline("column_sum", [x], [y]), target="sm_90a")
    assert "rfactor" in library.schedule
    assert not any(kernel["spill_bytes"] for kernel in library.manifest["kernels"])
