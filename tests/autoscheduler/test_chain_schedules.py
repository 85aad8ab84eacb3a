"""By default attention is one flash-attention kernel, unless storing small scores is faster."""

import pytest
from numerics import check

import tilewright as tw

SMALL = {"B": 1, "H": 2, "M": 70, "N": 150, "D": 32}


@pytest.mark.parametrize(
    "settings",
    [
        {"dtype": "f16", "causal": True},
        {"dtype": "f32", "softcap": 3, "M": 170, "D": 8},
    ],
    ids=str,
)
def test_the_default_is_right(settings, gpu_target):
    assert check(tw.ops.attention(**SMALL | settings), None, gpu_target).launches == 1


def test_one_query_is_right_whether_or_not_its_scores_are_stored(gpu_target):
    check(tw.ops.attention(**SMALL | {"M": 1}, dtype="bf16", group=2), None, gpu_target)


def test_heads_too_wide_for_one_tile(hopper_target):
    pipeline = tw.ops.attention(**SMALL | {"D": 320, "H": 1}, dtype="bf16")
    assert check(pipeline, None, hopper_target).launches == 1


@pytest.mark.parametrize("length", [150, 3000])
def test_heads_that_share_their_keys_share_a_tile(gpu_target, length):
    pipeline = tw.ops.attention(**SMALL | {"H": 6, "M": 1, "N": length}, group=3, dtype="f16")
    schedule = str(check(pipeline, None, gpu_target).schedule)
    assert "split(h, 3)" in schedule
    assert schedule.count("tensorize") == 2


def test_one_query_shares_a_long_cache_among_blocks(hopper_target):
    library = check(tw.ops.attention(**SMALL | {"M": 1, "N": 6000}), None, hopper_target)
    assert "rfactor" in str(library.schedule)
    assert library.launches == 2


@pytest.mark.parametrize("target", ["sm_86", "sm_90a"])
@pytest.mark.parametrize("size", [64, 80, 128, 256])
def test_any_length_at_each_head_size_is_one_kernel_on_tensor_cores(size, target):
    lengths = {"M": "1..65536@2048", "N": "1..65536@2048"}
    pipeline = tw.ops.attention(B=4, H=16, **lengths, D=size, causal=True, dtype="bf16")
    library = tw.build(pipeline, target=target)
    assert library.launches == 1
    assert str(library.schedule).count("tensorize") >= 2


@pytest.mark.parametrize(("size", "dtype"), [(129, "bf16"), (64, "tf32")])
def test_operands_that_tma_cannot_load_are_repacked_and_nothing_spills(size, dtype):
    pipeline = tw.ops.attention(B=4, H=16, M=2048, N=2048, D=size, dtype=dtype)
    library = tw.build(pipeline, target="sm_90a")
    assert "stage(v, root)" in library.schedule
    assert "rolling" in library.schedule
    assert not any(kernel["spill_bytes"] for kernel in library.manifest["kernels"])


@pytest.mark.parametrize(("length", "is_fused"), [(768, False), (32768, True)])
def test_wide_heads_store_their_scores_only_while_those_are_small(length, is_fused):
    pipeline = tw.ops.attention(B=8, H=12, M=length, N=length, D=640, dtype="bf16")
    schedule = tw.build(pipeline, target="sm_90a").schedule
    assert ("dot.compute_at(mixed, j.outer)" in schedule) == is_fused


def test_operands_from_one_tensor_and_sums_whose_axes_share_a_name(hopper_target):
    x = tw.Input("x", tw.f16, [150, 96])
    i, j, e = tw.Axis("i", 150), tw.Axis("j", 150), tw.Axis("e", 32)
    depth, link = tw.Axis("k", 32), tw.Axis("k", 150)
    dot, peak, weight, total, y = map(tw.Func, ["dot", "peak", "weight", "total", "y"])
    dot[i, j] = tw.sum(depth, x[i, depth] * x[j, depth + 32])
    peak[i] = tw.max(j, dot[i, j] / 8)
    weight[i, j] = tw.exp(dot[i, j] / 8 - peak[i])
    total[i] = tw.sum(j, weight[i, j])
    share = tw.narrow(tw.f16, weight[i, link] / total[i])
    y[i, e] = tw.narrow(tw.f16, tw.sum(link, share * x[link, e + 64]))
    assert check(tw.Pipeline("packed", [x], [y]), None, hopper_target).launches == 1


@pytest.mark.parametrize("rows", [70, 1])
def test_heads_that_are_joined_afterwards_need_no_second_kernel(gpu_target, rows):
    q, k, v = (
        tw.Input(name, tw.f16, [3, n, 32]) for name, n in [("q", rows), ("k", 90), ("v", 90)]
    )
    h, i, j = tw.Axis("h", 3), tw.Axis("i", rows), tw.Axis("j", 90)
    d, e, c = tw.Axis("d", 32), tw.Axis("e", 32), tw.Axis("c", 96)
    dot, peak, weight = tw.Func("dot"), tw.Func("peak"), tw.Func("weight")
    total, mixed, y = tw.Func("total"), tw.Func("mixed"), tw.Func("y")
    dot[h, i, j] = tw.sum(d, q[h, i, d] * k[h, j, d])
    peak[h, i] = tw.max(j, dot[h, i, j] / 8)
    weight[h, i, j] = tw.exp(dot[h, i, j] / 8 - peak[h, i])
    total[h, i] = tw.sum(j, weight[h, i, j])
    mixed[h, i, e] = tw.sum(j, tw.narrow(tw.f16, weight[h, i, j] / total[h, i]) * v[h, j, e])
    y[i, c] = tw.narrow(tw.f16, mixed[c // 32, i, c % 32])
    assert check(tw.Pipeline("joined", [q, k, v], [y]), None, gpu_target).launches == 1
