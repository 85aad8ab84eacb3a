"""Software pipelining: what runs while a multiply is in flight, and that the results stay right."""

import re
import warnings

import pytest
import unforeseen_ops as ops
from emitted import kernel_text
from numerics import check

import tilewright as tw

ALONE = ".warp_specialize().persistent()"
TOGETHER = ".warp_specialize(2).persistent()"
PINGPONG = ".warp_specialize(2, pingpong=true).persistent()"
KERNELS = {"no roles": "", "alone": ALONE, "together": TOGETHER, "pingpong": PINGPONG}

EVENTS = {
    r"wgmma_commit\(": "start",
    r"wgmma_wait<(\d)>": r"wait\1",
    r"math::exp": "exp",
    r"load_(?:shared|matrices)\w*<": "load",
    r"barrier_sync\(warp": "turn",
}


def rows_of(kernel):
    return 128 if kernel == TOGETHER else 64


def steady_state(pipeline, schedule):
    """The events of the kernel's first rolled or paired inner loop. ptxas must not complain."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        text = kernel_text(tw.build(pipeline, schedule, target="sm_90a"))
    consumer = text.split("// The consumers.")[1]
    loop = re.search(r"^( *)for \(int \w+_(?:outer|pair) = .*?^\1}", consumer, re.M | re.S)
    events = [
        found.expand(name)
        for line in loop.group().splitlines()
        for pattern, name in EVENTS.items()
        if (found := re.search(pattern, line))
    ]
    return re.sub(r"\b(exp|load)( \1)+", r"\1", " ".join(events))


def exponential_sums(N=200, gated=False):
    """sum(j, exp(x @ w.T)) for each row of x, with a second product as a factor if `gated`."""
    x, w, u = (tw.Input(name, tw.f16, [n, 32]) for name, n in zip("xwu", (130, N, N), strict=True))
    i, j, d = tw.Axis("i", 130), tw.Axis("j", N), tw.Axis("d", 32)
    dot, gate, total, y = map(tw.Func, ("dot", "gate", "total", "y"))
    dot[i, j] = tw.sum(d, x[i, d] * w[j, d])
    gate[i, j] = tw.sum(d, x[i, d] * u[j, d])
    term = tw.exp(dot[i, j] / 8)
    total[i] = tw.sum(j, term * gate[i, j] if gated else term)
    y[i] = tw.cast(tw.f16, total[i])
    return tw.Pipeline("exponential_sums", [x, w, u] if gated else [x, w], [y])


def sums_schedule(kernel, depth=2, gated=False):
    return (
        f"""
        y.split(i, {rows_of(kernel)}).gpu_blocks(i.outer){kernel}
        total.compute_at(y, i.outer).split(j, 64)
        dot.compute_at(total, j.outer).tensorize().stage(w, j.outer, depth={depth})
    """
        + gated * f"gate.compute_at(total, j.outer).tensorize().stage(u, j.outer, depth={depth})"
    )


def convolution(kernel=3, C=32):
    return tw.ops.conv2d(dtype="f16", N=1, C=C, K=32, H=10, W=18, kernel=kernel)


def taps_schedule(kernel, depth=3):
    return f"""
        conv.reorder(r, s, c).stage(w, root)
        y.tile(p, q, k, {rows_of(kernel) // 16}, 16, 32)
        y.gpu_blocks(n, p.outer, q.outer, k.outer){kernel}
        conv.compute_at(y, k.outer).split(c, 16).split(r, 1).split(s, 1)
        conv.reorder(c.outer, r.outer, s.outer, c.inner).unroll(r.outer).unroll(s.outer)
        conv.tensorize().stage(x, c.outer, depth=2).stage(w, s.outer, depth={depth})
    """


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
class TestResults:
    def test_sigmoid_attention(self, kernel, depth, hopper_target):
        schedule = ops.sigmoid_attention_schedule(kernel, rows_of(kernel), depth=depth)
        check(ops.sigmoid_attention(N=150), schedule, hopper_target)

    def test_key_gradients(self, kernel, depth, hopper_target):
        schedule = ops.key_gradients_schedule(kernel, rows_of(kernel), depth=depth)
        check(ops.key_gradients(N=150, causal=True), schedule, hopper_target)

    @pytest.mark.parametrize("gated", [False, True])
    def test_a_row_sum_of_products(self, kernel, depth, gated, hopper_target):
        check(exponential_sums(gated=gated), sums_schedule(kernel, depth, gated), hopper_target)

    @pytest.mark.parametrize("taps", [2, 3])
    def test_gathered_taps(self, kernel, depth, taps, hopper_target):
        check(convolution(taps), taps_schedule(kernel, depth=depth), hopper_target)


def widened_product():
    """A matmul whose int8 factor is converted in registers, with a depth known only at run time."""
    K = tw.Dim("K", 1, 256)
    a, b = tw.Input("a", tw.f16, [64, K]), tw.Input("b", tw.i8, [K, 64])
    i, j, k = tw.Axis("i", 64), tw.Axis("j", 64), tw.Axis("k", K)
    dot, y = tw.Func("dot"), tw.Func("y")
    dot[i, j] = tw.sum(k, a[i, k] * tw.cast(tw.f16, b[k, j]))
    y[i, j] = tw.cast(tw.f16, dot[i, j])
    schedule = f"""
        y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer){ALONE}
        dot.compute_at(y, j.outer).split(k, 64).tensorize()
        dot.stage(a, k.outer, depth=2).stage(b, k.outer, depth=2)
    """
    return tw.Pipeline("widened", [a, b], [y]), schedule


@pytest.mark.parametrize("depth", [1, 65, 129, 256])
def test_pairs_of_iterations_cover_any_number(depth, hopper_target):
    check(*widened_product(), hopper_target, K=depth)


def test_the_next_factor_is_converted_while_a_product_runs():
    assert steady_state(*widened_product()) == "load start wait1 load start wait1"


def test_sigmoid_attention_overlaps_its_second_product():
    events = steady_state(ops.sigmoid_attention(), ops.sigmoid_attention_schedule(TOGETHER, 128))
    assert events == "turn start start wait1 exp wait0"


def test_key_gradients_start_four_products_before_they_wait():
    schedule = ops.key_gradients_schedule(TOGETHER, 128, shares_tiles=False)
    events = steady_state(ops.key_gradients(), schedule)
    assert events == "turn start start start start wait3 exp wait2 wait1 wait0"


def test_products_that_share_a_tile_run_in_one_iteration():
    events = steady_state(ops.key_gradients(), ops.key_gradients_schedule(TOGETHER, 128))
    assert events == "turn start start wait1 exp wait0 start start wait1 wait0"


@pytest.mark.parametrize(
    ("kernel", "gated", "events"),
    [
        (ALONE, False, "start exp wait0"),
        (ALONE, True, "start start exp wait1 wait0"),
        (TOGETHER, False, "turn start wait0 exp"),
        (TOGETHER, True, "turn start start wait1 wait0 exp"),
    ],
)
def test_a_row_sum_runs_beside_a_product(kernel, gated, events):
    assert steady_state(exponential_sums(gated=gated), sums_schedule(kernel, 2, gated)) == events


@pytest.mark.parametrize("kernel", [ALONE, TOGETHER, PINGPONG])
def test_the_next_tap_loads_while_a_product_runs(kernel):
    events = steady_state(convolution(C=16), taps_schedule(kernel))
    assert events == "load start wait1 load start wait1"
