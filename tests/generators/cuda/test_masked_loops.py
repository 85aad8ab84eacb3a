"""Every reduction skips the tiles that a mask on indices rules out, on GPUs and on the CPU."""

import math
import re

import numpy as np
import pytest
import unforeseen_ops as ops
from emitted import kernel_text
from numerics import assert_close, check, random_inputs

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

N = 200
TILES = "y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer)"
SUMS = """
    dot.compute_at(y, j.outer).split(k, 32).tensorize()
    dot.stage(a, k.outer, depth=3).stage(b, k.outer, depth=3)
"""
ON_CPU = "y.tile(i, j, 4, 16)\ndot.compute_at(y, j.outer).reorder(k, i, j).vectorize(j, 16)"


def masked_product(term=lambda a, b, *_: a * b, result=lambda dot, *_: dot, size=N):
    a, b = tw.Input("a", tw.f16, [size, size]), tw.Input("b", tw.f16, [size, size])
    i, j, k = (tw.Axis(name, size) for name in "ijk")
    dot, y = tw.Func("dot"), tw.Func("y")
    dot[i, j] = tw.sum(k, term(a[i, k], b[k, j], i, j, k))
    y[i, j] = tw.cast(tw.f16, result(dot[i, j], i, j))
    return tw.Pipeline("masked_product", [a, b], [y])


def keep(condition, value):
    return tw.select(condition, value, 0)


# For each product: its pipeline, its NumPy formula, and rows of b that rows of y do not need.
PRODUCTS = {
    "lower": (
        masked_product(lambda a, b, i, j, k: keep(k <= i, a) * b),
        lambda a, b: np.tril(a) @ b,
        (np.s_[128:], np.s_[:128]),
    ),
    "upper": (
        masked_product(lambda a, b, i, j, k: keep(k >= i, a) * b),
        lambda a, b: np.triu(a) @ b,
        (np.s_[:64], np.s_[64:]),
    ),
    "both triangular": (
        masked_product(lambda a, b, i, j, k: keep(k <= i, a) * keep(j <= k, b)),
        lambda a, b: np.tril(a) @ np.tril(b),
        (np.s_[128:], np.s_[:128]),
    ),
    "band": (
        masked_product(lambda a, b, i, j, k: keep((k - i < 9) & (i - k < 20), a) * b),
        lambda a, b: np.triu(np.tril(a, 8), -19) @ b,
        (np.s_[np.r_[:32, 160:N]], np.s_[64:128]),
    ),
}


def schedule_for(target, kernel=""):
    return ON_CPU if target == "cpu" else TILES + kernel + SUMS


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_masked_factor_bounds_the_sum(name, target):
    pipeline, formula, (unread, rows) = PRODUCTS[name]
    library = tw.build(pipeline, schedule_for(target), target=target)
    a, b = random_inputs(pipeline)
    want = formula(a.astype(np.float64), b.astype(np.float64))
    assert_close(library(a, b), want)
    b[unread] = np.nan
    assert_close(library(a, b)[rows], want[rows])


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("consumers", [1, 2])
def test_a_triangle_comes_by_tma_and_is_masked_in_registers(name, consumers, hopper_target):
    pipeline, formula, _ = PRODUCTS[name]
    tiles = TILES.replace("64, 64", f"{64 * consumers}, 64")
    schedule = f"{tiles}.warp_specialize({consumers}).persistent(){SUMS}"
    library = tw.build(pipeline, schedule, target=hopper_target)
    a, b = random_inputs(pipeline)
    assert_close(library(a, b), formula(a.astype(np.float64), b.astype(np.float64)))
    assert re.search(r"tma_load\([ab]_stored", library.source)


@pytest.mark.parametrize(
    "kernel",
    [
        ".warp_specialize()",
        ".warp_specialize().persistent()",
        ".warp_specialize().persistent(group=3).cluster(i.outer, 2)",
        ".warp_specialize(2, pingpong=true).persistent()",
    ],
)
def test_masked_results_skip_their_sums(kernel, hopper_target):
    pipeline = masked_product(result=lambda dot, i, j: keep(j <= i, dot))
    library = tw.build(pipeline, TILES + kernel + SUMS, target=hopper_target)
    a, b = random_inputs(pipeline)
    assert_close(library(a, b), np.tril(a.astype(np.float64) @ b.astype(np.float64)))
    assert ("k_outer < k_outer_count" in library.source) == ("pingpong" not in kernel)


def test_a_result_that_is_also_read_unmasked_is_computed_whole(target):
    pipeline = masked_product(result=lambda dot, i, j: keep(j <= i, dot) + dot / 2, size=130)
    check(pipeline, schedule_for(target), target)


def test_a_select_needs_its_result_on_one_side_only(target):
    pipeline = masked_product(result=lambda dot, i, j: tw.select(j <= i, i + j, dot), size=130)
    library = check(pipeline, schedule_for(target), target)
    assert target == "cpu" or "k_outer_count" in library.source


def row_reduction(reduce, term, shape=(5, 700)):
    x, lengths = tw.Input("x", tw.f32, list(shape)), tw.Input("lengths", tw.i32, [shape[0]])
    i, j, y = tw.Axis("i", shape[0]), tw.Axis("j", shape[1]), tw.Func("y")
    y[i] = reduce(j, term(x[i, j], j < lengths[i]))
    return tw.Pipeline("rows", [x, lengths], [y])


def rows_on(target):
    return "y.vectorize(j, 16)" if target == "cpu" else "y.gpu_blocks(i).split(j, 128)"


LENGTHS = np.array([0, 129, -(2**31), 2**31 - 1, 256], np.int32)


@pytest.mark.parametrize(
    ("reduce", "term", "formula"),
    [
        (tw.sum, lambda x, seen: x * tw.cast(tw.f32, seen), np.sum),
        (
            tw.sum,
            lambda x, seen: tw.exp(x + tw.select(seen, 0, -math.inf)),
            lambda x: np.exp(x).sum(),
        ),
        (
            tw.max,
            lambda x, seen: x + tw.select(seen, 0, -math.inf),
            lambda x: x.max(initial=-np.inf),
        ),
    ],
    ids=["a factor", "an exponent", "a maximum"],
)
def test_lengths_from_data_bound_a_row(reduce, term, formula, target):
    pipeline = row_reduction(reduce, term)
    x, _ = random_inputs(pipeline)
    x[[0, 2]] = x[[1, 4], 256:] = np.nan
    want = [formula(row[: max(n, 0)].astype(np.float64)) for row, n in zip(x, LENGTHS, strict=True)]
    assert_close(tw.build(pipeline, rows_on(target), target=target)(x, LENGTHS), np.array(want))


def test_a_fill_that_is_not_the_identity_counts(target):
    pipeline = row_reduction(tw.max, lambda x, seen: keep(seen, -tw.abs(x)))
    x, _ = random_inputs(pipeline)
    got = tw.build(pipeline, rows_on(target), target=target)(x, LENGTHS)
    np.testing.assert_array_equal(got, [0, 0, 0, -np.abs(x[3]).min(), 0])


def test_a_softmax_over_no_element_stays_nan(target):
    x, lengths = tw.Input("x", tw.f32, [5, 700]), tw.Input("lengths", tw.i32, [5])
    i, j, peak, y = tw.Axis("i", 5), tw.Axis("j", 700), tw.Func("peak"), tw.Func("y")
    score = tw.select(j < lengths[i], x[i, j], -math.inf)
    peak[i] = tw.max(j, score)
    y[i] = tw.sum(j, tw.exp(score - peak[i]))
    pipeline = tw.Pipeline("totals", [x, lengths], [y])
    library = tw.build(pipeline, rows_on(target) + "\npeak.compute_root()", target=target)
    got = library(random_inputs(pipeline)[0], LENGTHS)
    np.testing.assert_array_equal(np.isnan(got), LENGTHS <= 0)


def test_a_bad_index_is_reported_from_a_masked_tile(target):
    x, ids = tw.Input("x", tw.f32, [9]), tw.Input("ids", tw.i32, [700])
    i, j, y = tw.Axis("i", 5), tw.Axis("j", 700), tw.Func("y")
    y[i] = tw.sum(j, keep(j <= i, x[ids[j]]))
    library = tw.build(tw.Pipeline("gathered", [x, ids], [y]), rows_on(target), target=target)
    positions = np.zeros(700, np.int32)
    positions[600] = 9
    with pytest.raises(tw.Error, match="out of range"):
        library(np.ones(9, np.float32), positions)


@pytest.mark.parametrize("kernel", ["", ".warp_specialize().persistent()"])
def test_causal_attention_with_no_softmax(kernel, hopper_target):
    pipeline = ops.sigmoid_attention(B=1, causal=True)
    library = check(pipeline, ops.sigmoid_attention_schedule(kernel), hopper_target)
    assert "j_outer_count" in library.source


@pytest.mark.parametrize("kernel", ["", ".warp_specialize().persistent()"])
def test_causal_key_gradients_start_at_the_diagonal(kernel, hopper_target):
    pipeline = ops.key_gradients(B=1, causal=True)
    library = check(pipeline, ops.key_gradients_schedule(kernel), hopper_target)
    assert "i_outer_first" in library.source


def test_a_border_of_padding_leaves_the_loops_whole():
    layer = tw.ops.conv2d(N=1, C=16, K=16, H=8, W=8, padding=1)
    schedule = "y.gpu_blocks(n, p)\nconv.compute_at(y, p).split(r, 1)"
    assert "_count" not in kernel_text(tw.build(layer, schedule, target="sm_90a"))


def tile_order(kernel, size):
    """The row and column of each tile of tril(a @ b), in the order in which blocks take them."""
    pipeline = masked_product(result=lambda dot, i, j: keep(j <= i, dot), size=size)
    text = tw.explain(pipeline, TILES + kernel + SUMS, target="sm_90a", after="lower")
    lets = re.findall(r"let (group_height|[ij])\S* = (.*)", text)
    order = []
    for tile in range((size // 64) ** 2):
        values = {"tile": tile}
        for name, formula in lets:
            values[name] = eval(formula.replace("/", "//"), values)
        order.append((values["i"], values["j"]))
    return order


@pytest.mark.parametrize("group", [1, 4])
def test_a_persistent_block_takes_a_tile_and_its_mirror_image(group):
    order = tile_order(f".persistent(group={group})", 512)
    assert len(set(order)) == 64
    assert order[::2] == [(7 - i, 7 - j) for i, j in order[1::2]]
