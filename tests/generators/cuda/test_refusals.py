"""Schedules that the GPU lowering refuses. Each error has the user's line, the values and a fix."""

import inspect
import re

import pytest
from unforeseen_ops import blurred

import tilewright as tw

MATMUL = tw.ops.matmul(dtype="f16", M=1024, N=1024, K=1024)
BLOCKS = "y.tile(i, j, 64, 64).gpu_blocks(i.outer, j.outer)"
PRODUCT = "dot.compute_at(y, j.outer).split(k, 64).tensorize()"


@pytest.fixture
def refusal(tmp_path):
    """Returns a function that builds a bad schedule, and gives the error's line and message."""

    def build(pipeline, *lines, target="sm_90a"):
        path = tmp_path / "mine.schedule"
        path.write_text("\n".join(lines))
        with pytest.raises(tw.ScheduleError) as error:
            tw.build(pipeline, path, target=target)
        located = re.fullmatch(rf"{re.escape(str(path))}:(\d+): (.*)", str(error.value), re.DOTALL)
        assert located, error.value
        return int(located[1]), located[2]

    return build


@pytest.mark.parametrize(
    ("target", "limit"), [("sm_75", 65536), ("sm_86", 101376), ("sm_90a", 232448)]
)
def test_too_much_shared_memory(refusal, target, limit):
    ring = "dot.stage(a, k.outer, depth=20).stage(b, k.outer, depth=16)"
    slot = 64 * 64 * 2
    assert refusal(MATMUL, "# Mine.", BLOCKS, PRODUCT, ring, target=target) == (
        2,
        f"the kernel of y needs {36 * slot} bytes of shared memory (a_tile {20 * slot}, "
        f"b_tile {16 * slot}), but {target} has {limit} a block.\n"
        "Use smaller tiles, or a smaller depth in stage.",
    )


@pytest.mark.parametrize(
    ("team", "held", "threads", "limit"),
    [("warps(i.inner, 4)", 512, 128, 255), ("warp_specialize(consumers=2)", 256, 384, 232)],
)
def test_too_many_registers(refusal, team, held, threads, limit):
    blocks = f"y.tile(i, j, 256, 256).gpu_blocks(i.outer, j.outer).{team}"
    assert refusal(MATMUL, blocks, PRODUCT, "dot.stage(a, k.outer).stage(b, k.outer)") == (
        1,
        f"the kernel of y holds {held} registers of tiles in each thread (dot_tile {held}), but "
        f"with {threads} threads a block a thread has {limit} in all.\n"
        "Use smaller tiles, or more warps.",
    )


@pytest.mark.parametrize(
    ("layout", "threads"),
    [
        ("y.gpu_threads(i.inner).gpu_threads(j.inner)", 4096),
        ("y.warps(i.inner, 8).warps(j.inner, 8)", 2048),
    ],
)
def test_too_many_threads(refusal, layout, threads):
    assert refusal(MATMUL, BLOCKS, layout, PRODUCT) == (
        1,
        f"y: gpu_threads and warps ask for {threads} threads a block, in whole warps, but sm_90a "
        "allows 1024.\nAsk for fewer; each thread then takes several elements.",
    )


def test_a_tile_of_too_many_points(refusal):
    blocks = "y.tile(i, j, 128, 128).gpu_blocks(i.outer, j.outer)"
    assert refusal(MATMUL, blocks, "dot.compute_at(y, j.outer).split(k, 1024)") == (
        1,
        "the kernel of y has a tile of i.inner (128) x j.inner (128) x k.inner (1024), which is "
        "16384 points for each of its 1024 threads; the limit is 4096.\n"
        "Split the long axes, so that loops or blocks run over smaller tiles.",
    )


def test_a_tile_dimension_with_no_bound(refusal):
    assert refusal(tw.ops.relu(M=4, N=(1, 2**30)), "y.gpu_blocks(i)") == (
        1,
        "y: j is a tile dimension, but its extent N can exceed 1048576.\n"
        "Write y.split(j, 64), say, to loop over tiles of it.",
    )


def test_a_tile_that_is_read_at_indices_from_data(refusal):
    x, ids = tw.Input("x", tw.f32, [V := tw.Dim("V")]), tw.Input("ids", tw.i32, [64])
    i, v, t, y = tw.Axis("i", 64), tw.Axis("v", V), tw.Func("t"), tw.Func("y")
    t[v] = tw.exp(x[v])
    y[i] = t[ids[i]]
    lookup = tw.Pipeline("lookup", [x, ids], [y])
    assert refusal(lookup, "y.split(i, 32).gpu_blocks(i.outer)", "t.compute_at(y, i.outer)") == (
        2,
        "a tile of t would have to hold dimension 0 whole, whose extent V can exceed 1048576.\n"
        "Place it inside the loop that runs along that dimension, or write t.compute_root().",
    )


def test_tensorize_needs_a_product(refusal):
    steps = ("y.split(i, 8).gpu_blocks(i.outer)", "total.compute_at(y, i.outer).tensorize()")
    assert refusal(tw.ops.softmax(dtype="f16"), *steps) == (
        2,
        "total.tensorize: total is not a sum of a product of two expressions.\n"
        "Move other terms and factors out of the sum.",
    )


@pytest.mark.parametrize(
    ("dtype", "target", "types"),
    [("f32", "sm_90a", "f16, bf16, tf32, i8, f8e4m3, f8e5m2"), ("bf16", "sm_75", "f16, i8")],
)
def test_tensorize_names_the_types_that_it_takes(refusal, dtype, target, types):
    assert refusal(tw.ops.matmul(dtype=dtype), BLOCKS, PRODUCT, target=target) == (
        2,
        f"dot.tensorize: the factors are {dtype} and {dtype}, but tensor cores on {target} take "
        f"two of one type: {types}.\nWrap a factor in narrow(type, ...) to allow rounding it.",
    )


def test_tensorize_takes_no_batch_axis_in_its_tile(refusal):
    assert refusal(tw.ops.batched_matmul(dtype="f16", B=8), BLOCKS, PRODUCT) == (
        2,
        "dot.tensorize: both factors use the tile dimension h (8), so it is a batch axis.\n"
        "Make it a block index or a loop.",
    )


def test_tensorize_needs_a_tile_dimension_for_each_factor(refusal):
    assert refusal(MATMUL, "y.split(j, 64).gpu_blocks(i, j.outer)", PRODUCT) == (
        2,
        "dot.tensorize: a matrix product needs a tile dimension for each factor and one to sum "
        "over, but the tile is [j.inner (64) x k.inner (64)].\n"
        "Tile one axis of each factor, or leave out tensorize.",
    )


def test_wgmma_needs_whole_warpgroups(refusal):
    product = PRODUCT.replace("tensorize()", "tensorize(instruction=wgmma)")
    assert refusal(MATMUL, BLOCKS + ".warps(i.inner, 2)", product) == (
        2,
        "dot.tensorize: sm_90a has no wgmma instruction for f16 that spreads i.inner (64) by "
        "j.inner (64) over 2 warps as asked.\n"
        "wgmma needs sm_90a and 4 warps, or a multiple, along one side.",
    )


def test_fragments_must_divide_a_side_of_several_axes(refusal):
    steps = (
        "y.tile(p, q, 3, 7).gpu_blocks(n, p.outer, q.outer)",
        "conv.compute_at(y, q.outer).split(r, 1).split(s, 1).tensorize()",
    )
    assert refusal(tw.ops.conv2d(dtype="f16", C=16, K=16), *steps) == (
        2,
        "conv.tensorize: the instruction's fragments do not divide the tile "
        "[p.inner (3) x q.inner (7)] by [k (16)].\n"
        "Fuse the axes of each side before splitting them, or use powers of two.",
    )


def test_a_kernel_has_one_cluster(refusal):
    assert refusal(MATMUL, PRODUCT, BLOCKS + ".cluster(i.outer, 2).cluster(j.outer, 2)") == (
        2,
        "y.cluster: a kernel has one cluster, of one size. It lies along one block index, or "
        "without warp_specialize along one tile dimension of each Func.",
    )


def test_pingpong_needs_several_tiles(refusal):
    assert refusal(MATMUL, BLOCKS, "y.warp_specialize(consumers=2, pingpong=true)", PRODUCT) == (
        2,
        "y.warp_specialize: with pingpong, consumers take a block's tiles in turn, but a block has "
        "one.\nAdd y.persistent().",
    )


def test_consumers_and_warps_must_agree(refusal):
    blocks = BLOCKS + ".warps(i.inner, 3)"
    assert refusal(MATMUL, blocks, "y.warp_specialize(consumers=2)", PRODUCT) == (
        2,
        "y.warp_specialize puts 256 threads on a tile, but gpu_threads and warps ask for 96.\n"
        "Change the number of consumers.",
    )


def test_a_loop_over_sums_inside_their_reduction(refusal):
    product = "dot.compute_at(y, j.outer).split(k, 64).split(i, 16).reorder(k.outer, i.outer)"
    assert refusal(MATMUL, BLOCKS, product) == (
        2,
        "dot: the loop i.outer lies inside the reduction's loop k.outer, but a GPU keeps one tile "
        "of sums at a time.\nWrite dot.reorder(i.outer, k.outer).",
    )


def test_shared_loops_must_match_in_the_tile(refusal):
    x, i, j = tw.Input("x", tw.f32, [64]), tw.Axis("i", 64), tw.Axis("j", 32)
    a, b, y = map(tw.Func, "aby")
    a[i] = x[i] + 1
    b[i] = x[i] * 2
    y[j] = a[j] + b[j] + b[j + 8]
    steps = (
        "y.split(j, 16).gpu_blocks(j.outer)",
        "a.compute_at(y, j.outer).split(i, 8)",
        "b.split(i, 8).compute_with(a, i.outer)",
    )
    assert refusal(tw.Pipeline("pair", [x], [y]), *steps) == (
        3,
        "b.compute_with: its loop i.outer runs 3 times here, but the loop that it is to share runs "
        "2 times.\nSplit both by the same factors.",
    )


def test_overlapping_windows_cannot_stay_in_registers(refusal):
    steps = (BLOCKS, "across.compute_at(y, j.outer).store_in(registers)")
    assert refusal(blurred(), *steps) == (
        2,
        "across.store_in(registers): its readers take elements that other threads hold, or take "
        "them in a loop.\nWrite across.store_in(shared), or place it further in.",
    )


def test_a_step_from_python_is_blamed_on_its_own_line():
    schedule = tw.Schedule()
    schedule.func("y").tile("i", "j", 64, 64).gpu_blocks("i.outer", "j.outer")
    dot = schedule.func("dot").compute_at("y", "j.outer").split("k", 64)
    dot.tensorize()
    line = inspect.currentframe().f_lineno - 1
    with pytest.raises(tw.ScheduleError, match=rf"test_refusals.py:{line}: dot.tensorize: the fac"):
        tw.build(tw.ops.matmul(dtype="f32"), schedule, target="sm_86")


def test_a_cluster_cannot_share_one_instructions_sum(refusal):
    assert refusal(MATMUL, BLOCKS, PRODUCT + ".cluster(k.inner, 2)") == (
        2,
        "dot.tensorize: k.inner (64) is spread over a cluster, but an instruction sums in one "
        "block.\nUse rfactor to split the sum among blocks.",
    )
