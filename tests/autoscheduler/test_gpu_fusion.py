"""What the autoscheduler decides across a pipeline: storage, layouts, fusions and variants."""

import re

import numpy as np
import pytest
from numerics import assert_right, check, random_inputs

import tilewright as tw


def linear(name, x, width, inputs, after=lambda value, i, j: value):
    """A linear layer with the epilogue `after`. Appends its weight and bias to `inputs`."""
    rows, depth = x.shape
    w, b = tw.Input(f"{name}_w", tw.f16, [width, depth]), tw.Input(f"{name}_b", tw.f16, [width])
    inputs += [w, b]
    i, j, k = tw.Axis("i", rows), tw.Axis("j", width), tw.Axis("k", depth)
    y = tw.Func(name)
    y[i, j] = tw.narrow(tw.f16, after(tw.sum(k, x[i, k] * w[j, k]) / 8 + b[j], i, j))
    return y


def residual_stack(layers, rows=40, width=320):
    """The layers are too wide for a pair of them to share a kernel."""
    inputs = [x := tw.Input("x", tw.f16, [rows, width])]
    for n in range(layers):
        up = linear(f"up{n}", x, 2 * width, inputs, lambda value, i, j: tw.relu(value))
        x = linear(f"down{n}", up, width, inputs, lambda value, i, j, x=x: value + x[i, j])
    return tw.Pipeline("stack", inputs, [x])


def schedule_of(pipeline, given=None):
    text = tw.explain(pipeline, given, target="emulate:sm_90a", detail=True)
    return "".join(re.findall(r"\nSchedule, .*?\nLoop nest", text, re.DOTALL))


def kernel_names(library):
    return [kernel["name"] for kernel in library.manifest["kernels"]]


def test_each_layer_is_one_kernel_and_equal_ones_are_compiled_once(hopper_target):
    library = check(residual_stack(3), None, hopper_target)
    assert library.launches == 6
    assert library.schedule.count("tensorize") == 6
    names = kernel_names(library)
    # The first layer differs from the rest: its kernels prefetch the pipeline's input into L2.
    assert names[2:4] == names[4:]
    assert len(set(names)) == 4


def test_the_schedule_has_a_comment_for_each_kernel_and_gives_the_same_library(hopper_target):
    pipeline = residual_stack(2)
    library = tw.build(pipeline, target=hopper_target)
    comment = "# stack_down1 stores down1(i < 40, j < 320): f16 from up1, down1_w, down1_b, down0\n"
    assert comment in library.schedule
    assert library.schedule.count("# ") == 4
    assert tw.build(pipeline, library.schedule, target=hopper_target).source == library.source


def test_a_kernel_that_is_deleted_from_a_schedule_is_found_again():
    pipeline = residual_stack(2)
    paragraphs = tw.build(pipeline, target="emulate:sm_90a").schedule.split("\n\n")
    edited = "\n\n".join(text for text in paragraphs if "# stack_down0" not in text)
    assert len(edited) < len("\n\n".join(paragraphs))
    library = check(pipeline, edited, "emulate:sm_90a")
    assert (library.launches, library.schedule.count("tensorize")) == (4, 4)


def conv_stack(channels=64, length=40):
    """Three channels-first convolutions with stored weights, each with a batch-norm scale."""
    inputs = [x := tw.Input("x", tw.f16, [2, channels, length])]
    n, o, q = tw.Axis("n", 2), tw.Axis("o", channels), tw.Axis("q", length)
    c, s = tw.Axis("c", channels), tw.Axis("s", 3)
    for layer in range(3):
        w = tw.Weight(f"w{layer}", tw.f16, [channels, channels, 3])
        spread = tw.Weight(f"spread{layer}", tw.f16, [channels])
        inputs += [w, spread]
        scale, y = tw.Func(f"scale{layer}"), tw.Func(f"y{layer}")
        scale[o] = tw.rsqrt(spread[o] * spread[o] + 200)
        total = tw.sum([c, s], tw.pad(x)[n, c, q + s - 1] * w[o, c, s])
        y[n, o, q] = tw.narrow(tw.f16, tw.relu(total * scale[o]))
        x = y
    return tw.Pipeline("convs", inputs, [x])


def test_convolutions_run_channels_last_with_weights_prepared_once(hopper_target):
    pipeline = conv_stack()
    x, *weights = arguments = random_inputs(pipeline)
    library = tw.build(pipeline, target=hopper_target)
    library.set_weights(*weights)
    want = tw.reference(pipeline, *arguments)
    assert np.linalg.norm(library(x) - want) < 4e-3 * np.linalg.norm(want)
    assert library.launches <= 4  # The first layer may repack its input.
    assert "y1.reorder_storage(n, q, o)" in library.schedule
    assert ".reorder(s, c).stage(w1, root)" in library.schedule
    assert (
        "stores scale1(o < 64): f32 from spread1, once for each set of weights" in library.schedule
    )
    assert "tma_load_im2col" in library.source


def test_a_large_channels_first_input_is_read_as_it_lies_unless_it_is_ragged():
    sizes = {"N": 10, "C": 160, "K": 512, "L": 1500, "kernel": 7, "stride": 2, "padding": 3}
    schedule = schedule_of(tw.ops.conv1d(dtype="bf16", **sizes | {"K": 64, "L": 32768}))
    assert "x.reorder_storage" not in schedule and "stage(x, root)" not in schedule
    assert "warp_specialize" in schedule
    ragged = schedule_of(tw.ops.conv1d(dtype="bf16", **sizes | {"C": 161}))
    assert "stage(x, root)" in ragged or "x.reorder_storage(0, 2, 1)" in ragged


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"N": 2, "C": 3, "H": 20, "W": 20, "kernel": 7, "stride": 2, "padding": 3}, "stage(x, k."),
        ({"N": 2, "C": 56, "H": 9, "W": 9, "kernel": 3, "padding": 1}, "fuse(r, s, c.outer)"),
        ({"N": 1, "C": 64, "H": 12, "W": 12, "kernel": 3, "stride": 2, "padding": 1}, "im2col"),
    ],
)
def test_a_window_is_stepped_through_as_it_lies_in_memory(hopper_target, sizes, expected):
    pipeline = tw.ops.conv2d(dtype="f16", K=64, memory_format="channels_last", **sizes)
    library = check(pipeline, None, hopper_target)
    assert expected in library.schedule + library.source


def test_views_around_a_product_cost_no_kernel(hopper_target):
    x, w = tw.Input("x", tw.f16, [3, 20, 64]), tw.Input("w", tw.f16, [48, 64])
    m, j, k = tw.Axis("m", 60), tw.Axis("j", 48), tw.Axis("k", 64)
    b, t, h, d = tw.Axis("b", 3), tw.Axis("t", 20), tw.Axis("h", 3), tw.Axis("d", 16)
    flat, dot, y = tw.Func("flat"), tw.Func("dot"), tw.Func("y")
    flat[m, k] = x[m // 20, m % 20, k]
    dot[m, j] = tw.sum(k, flat[m, k] * w[j, k])
    y[b, h, t, d] = tw.narrow(tw.f16, tw.relu(dot[20 * b + t, 16 * h + d]))
    library = check(tw.Pipeline("heads", [x, w], [y]), None, hopper_target)
    assert library.launches == 1
    assert "tensorize" in library.schedule


def test_products_of_one_tensor_share_a_kernel(hopper_target):
    inputs = [x := tw.Input("x", tw.f16, [100, 64])]
    results = [linear(name, x, 64, inputs) for name in ("query", "key", "value")]
    assert check(tw.Pipeline("three", inputs, results), None, hopper_target).launches == 1


def test_reductions_of_one_tensor_share_a_kernel(hopper_target):
    x = tw.Input("x", tw.f32, [50, 300])
    i, j, most, total = tw.Axis("i", 50), tw.Axis("j", 300), tw.Func("most"), tw.Func("total")
    most[i], total[i] = tw.max(j, x[i, j]), tw.sum(j, x[i, j] * x[i, j])
    assert check(tw.Pipeline("both", [x], [most, total]), None, hopper_target).launches == 1


@pytest.mark.parametrize("memory_format", ["contiguous", "channels_last"])
def test_groups_of_channels_are_normalised_in_one_kernel(hopper_target, memory_format):
    sizes = {"N": 3, "C": 24, "H": 5, "W": 8, "groups": 4, "memory_format": memory_format}
    assert check(tw.ops.groupnorm(dtype="f16", **sizes), None, hopper_target).launches == 1


def test_a_mean_over_rows_reads_each_row_in_one_kernel(hopper_target):
    pipeline = tw.ops.cross_entropy(dtype="f16", M=300, N=520, reduction="mean")
    library = tw.build(pipeline, target=hopper_target)
    assert len(re.findall(r"# .* from .*\bx\b", library.schedule)) == 1
    x = np.random.default_rng(0).normal(size=(300, 520)).astype(np.float16)
    assert_right(library, pipeline, [x, np.arange(300)])


def test_a_deep_sum_of_few_rows_is_split_and_merged_where_they_are_normalised(hopper_target):
    pipeline = tw.ops.linear_add_layernorm(dtype="f16", M=9, N=128, K=4096)
    library = check(pipeline, None, hopper_target)
    assert library.launches == 2
    assert "rfactor" in library.schedule


def test_a_product_that_is_cut_off_is_stored_after_its_epilogue():
    inputs = [x := tw.Input("x", tw.f16, [4096, 256])]
    wide = linear("wide", x, 1024, inputs)
    i, j, y = tw.Axis("i", 4096), tw.Axis("j", 1024), tw.Func("y")
    y[i, j] = tw.narrow(tw.f16, wide[i, j] / tw.max(j, wide[i, j]))
    assert re.findall(r"stores (\w+)\(.*\): (\w+)", schedule_of(tw.Pipeline("p", inputs, [y]))) == [
        ("wide", "f16"),
        ("y", "f16"),
    ]


def test_a_wide_range_of_sizes_gets_variants():
    schedule = schedule_of(tw.ops.linear(dtype="f16", M=(1, 8192), N=4096, K=4096))
    bounds = [int(bound) for bound in re.findall(r"\[sm_90a: M <= (\d+)\]", schedule)]
    assert 1 <= len(bounds) <= 2
    assert bounds == sorted(bounds)
    assert len(set(re.findall(r"\.tile\([^)]*\)", schedule))) > 1


def test_a_narrow_range_gets_none():
    assert "M <=" not in schedule_of(tw.ops.linear(dtype="f16", M=(4096, 8192), N=512, K=512))


@pytest.mark.parametrize(
    ("op", "given"),
    [
        ("linear_gelu", "y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer)"),
        ("linear_gelu", "y.tile(i, j, 32, 48).gpu_blocks(i.outer, j.outer)"),
        ("linear_gelu", "y.split(i, 64)"),
        ("linear_gelu", "y.split(i, 64).gpu_blocks(i.outer)"),
        ("linear_gelu", "dot.split(k, 32).tensorize()"),
        (
            "linear_gelu",
            "y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer)\ndot.compute_at(y, j.outer)",
        ),
        ("linear_add_layernorm", "y.split(i, 64).gpu_blocks(i.outer)"),
    ],
)
def test_a_product_is_fused_into_a_kernel_that_is_begun(hopper_target, op, given):
    library = check(getattr(tw.ops, op)(dtype="f16", M=70, N=136, K=200), given, hopper_target)
    assert given in library.schedule
    assert library.launches == 1
    assert "tensorize" in library.schedule


@pytest.mark.parametrize("given", ["y.gpu_blocks(i)", "y.split(i, 4)"])
def test_rows_are_fused_into_a_kernel_that_is_begun(hopper_target, given):
    library = check(tw.ops.softmax(dtype="f16", M=10, N=40000), given, hopper_target)
    assert given in library.schedule
    assert library.launches == 1


def test_a_name_that_a_rewrite_would_take_is_left_alone(hopper_target):
    x, w = tw.Input("x", tw.f16, [8, 8192]), tw.Input("w", tw.f16, [64, 8192])
    other = tw.Input("dot_partial", tw.f32, [5])
    i, j, k, n = tw.Axis("i", 8), tw.Axis("j", 64), tw.Axis("k", 8192), tw.Axis("n", 5)
    dot, y, z = tw.Func("dot"), tw.Func("y"), tw.Func("z")
    dot[i, j] = tw.sum(k, x[i, k] * w[j, k])
    y[i, j], z[n] = tw.cast(tw.f16, dot[i, j]), other[n] + 1
    check(tw.Pipeline("clash", [x, w, other], [y, z]), None, hopper_target)


def test_whole_rows_have_their_residual_copied_beside_the_products(hopper_target):
    pipeline = tw.ops.linear_add_layernorm(dtype="bf16", M=7500, N=512, K=128)
    schedule = tw.Schedule(tw.build(pipeline, target=hopper_target).schedule)
    assert ".stage(residual, i.outer)" in str(schedule)
    check(tw.ops.linear_add_layernorm(dtype="bf16", M=300, N=512, K=128), schedule, hopper_target)


def test_a_chain_is_found_though_its_epilogue_reads_the_peak(hopper_target):
    q, k, v = (tw.Input(name, tw.f16, [80, 32]) for name in ("query", "key", "value"))
    i, j, d = tw.Axis("i", 80), tw.Axis("j", 80), tw.Axis("d", 32)
    scores, peak, total, y = map(tw.Func, ("scores", "peak", "total", "y"))
    scores[i, j] = tw.sum(d, q[i, d] * k[j, d]) / 8
    peak[i] = tw.max(j, scores[i, j])
    total[i] = tw.sum(j, tw.exp(scores[i, j] - peak[i]))
    share = tw.narrow(tw.f16, tw.exp(scores[i, j] - peak[i]) / total[i])
    y[i, d] = tw.narrow(tw.f16, tw.select(peak[i] == -np.inf, 0, tw.sum(j, share * v[j, d])))
    assert "rolling" in check(tw.Pipeline("chain", [q, k, v], [y]), None, hopper_target).schedule


def test_a_chain_is_found_though_it_is_normalised_afterwards(hopper_target):
    q, k, v = (tw.Input(name, tw.f16, [80, 32]) for name in ("query", "key", "value"))
    i, j, d = tw.Axis("i", 80), tw.Axis("j", 80), tw.Axis("d", 32)
    scores, weight, y = map(tw.Func, ("scores", "weight", "y"))
    scores[i, j] = tw.sum(d, q[i, d] * k[j, d]) / 8
    weight[i, j] = tw.exp(scores[i, j] - tw.max(j, scores[i, j]))
    mixed = tw.sum(j, tw.narrow(tw.f16, weight[i, j]) * v[j, d])
    y[i, d] = tw.narrow(tw.f16, mixed / tw.sum(j, weight[i, j]))
    assert check(tw.Pipeline("chain", [q, k, v], [y]), None, hopper_target).launches == 1


def test_products_over_different_windows_get_a_kernel_each():
    sizes = {"N": 16, "C": 256, "K": 128, "H": 32, "W": 32, "kernel": 4, "stride": 2, "padding": 1}
    layer = tw.ops.conv_transpose2d(dtype="f16", memory_format="channels_last", **sizes)
    assert "compute_with" not in schedule_of(layer)


def test_weights_stay_in_shared_memory_beside_many_rows():
    schedule = schedule_of(tw.ops.linear(dtype="bf16", M=100_000, N=64, K=576))
    assert "stage(w, k.outer, depth=9)" in schedule


def test_quantised_weights_stay_narrow_at_every_batch_size():
    def schedule(rows):
        x, w = tw.Input("x", tw.f16, [rows, 8192]), tw.Weight("w", tw.i8, [8192, 8192])
        i, j, k = tw.Axis("i", rows), tw.Axis("j", 8192), tw.Axis("k", 8192)
        y = tw.Func("y")
        y[i, j] = tw.narrow(tw.f16, tw.sum(k, x[i, k] * tw.cast(tw.f16, w[j, k])))
        return schedule_of(tw.Pipeline("quantised", [x, w], [y]))

    for rows in (16, 4096):
        assert "repack(w" in schedule(rows) and "stage(w, root)" not in schedule(rows)


def test_a_softmax_before_a_pool_stores_only_its_statistics(hopper_target):
    x = tw.Input("x", tw.f32, [16, 64])
    c, i, p, r = tw.Axis("c", 16), tw.Axis("i", 64), tw.Axis("p", 32), tw.Axis("r", 2)
    peak, weight, total, y = map(tw.Func, ("peak", "weight", "total", "y"))
    peak[i] = tw.max(c, x[c, i])
    weight[c, i] = tw.exp(x[c, i] - peak[i])
    total[i] = tw.sum(c, weight[c, i])
    y[c, p] = tw.max(r, weight[c, 2 * p + r] / total[2 * p + r])
    pipeline = tw.Pipeline("pooled", [x], [y])
    assert "stores weight" not in schedule_of(pipeline)
    check(pipeline, None, hopper_target)


def test_each_step_of_a_chain_of_logsumexps_is_one_kernel(hopper_target):
    x, moves = tw.Input("x", tw.f32, [8, 32]), tw.Input("moves", tw.f32, [32, 32])
    b, i, j = tw.Axis("b", 8), tw.Axis("i", 32), tw.Axis("j", 32)
    state = x
    for step in range(4):
        paths, peak, after = (tw.Func(f"{name}{step}") for name in ("paths", "peak", "after"))
        paths[b, i, j] = state[b, i] + moves[i, j]
        peak[b, j] = tw.max(i, paths[b, i, j])
        after[b, j] = peak[b, j] + tw.log(tw.sum(i, tw.exp(paths[b, i, j] - peak[b, j])))
        state = after
    assert check(tw.Pipeline("markov", [x, moves], [state]), None, hopper_target).launches <= 4
