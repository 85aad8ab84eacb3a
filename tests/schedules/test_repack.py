"""Quantised weights stay narrow: the verb repack, and the kernels that unpack its codes."""

import re

import numpy as np
import pytest
from catalogue_cases import case
from numerics import DTYPES, assert_close
from targets import gpu_targets

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")
FORMATS = ("int4", "int8", "gptq", "awq", "nf4", "mxfp4")


def layer(**settings):
    """Returns a pipeline that takes x and has weights, and values for all of those."""
    example = case("quantised_linear", **{"dtype": "bf16", "weights": True, **settings})
    pipeline = example.pipeline()
    specs = example.pipeline(weights=False).inputs
    values = example.arguments(weights=False)
    return pipeline, [each.astype(DTYPES[it.type]) for each, it in zip(values, specs, strict=True)]


def check(pipeline, values, schedule, target):
    library = tw.build(pipeline, schedule, target=target)
    library.set_weights(*values[1:])
    assert_close(library(values[0]), tw.reference(pipeline, *values))
    return library


def runs():
    """Each format on Hopper, and in turn on one other target. The rows rotate too."""
    others = [gpu_targets("sm_80"), ["cpu"], gpu_targets("sm_75")]
    for n, kind in enumerate(FORMATS):
        yield from ((kind, (1, 20)[n % 2], "bf16", it) for it in gpu_targets("sm_90a"))
        yield from (
            (kind, (20, 1)[n % 2], "f16" if n % 3 == 2 else "bf16", it) for it in others[n % 3]
        )


def as_parameter(*values):
    *settings, target = values
    (name,) = getattr(target, "values", [target])
    return pytest.param(*settings, name, marks=getattr(target, "marks", ()))


@pytest.mark.parametrize(("kind", "rows", "dtype", "target"), [as_parameter(*it) for it in runs()])
def test_default_schedules_repack_the_codes(kind, rows, dtype, target):
    pipeline, values = layer(M=rows, N=136, K=256, format=kind, group=64, dtype=dtype)
    library = check(pipeline, values, None, target)
    assert "repack(w)" in library.schedule and "root" not in library.schedule.replace(
        "compute_root", ""
    )
    assert target == "cpu" or "mma" in library.source


HOPPER = """
    y.tile(i, j, 16, 128).gpu_blocks(i.outer, j.outer).warp_specialize(consumers=2)
    dot.compute_at(y, j.outer).split(k, 128).tensorize()
    dot.stage(x, k.outer, depth=3).stage(w, k.outer, depth=3)
"""


@pytest.mark.parametrize("kind", ["int4", "int8", "gptq"])
def test_unpacking_in_pairs_rounds_as_the_algorithm_says(hopper_target, kind):
    """With the identity for x, each result is one weight."""
    pipeline, (x, *weights) = layer(M=144, N=24, K=144, format=kind, group=32)
    library = tw.build(pipeline, "dot.repack(w)" + HOPPER, target=hopper_target)
    library.set_weights(*weights)
    identity = np.eye(144).astype(x.dtype)
    want = tw.reference(pipeline, identity, *weights).astype(np.float32).astype(x.dtype)
    np.testing.assert_array_equal(library(identity).astype(np.float32), want.astype(np.float32))
    assert "fma_pair<bf16>(mask_and_flip(" in library.source


def test_a_thread_loads_its_codes_as_vectors_from_one_ring():
    pipeline, _ = layer(M=16, N=256, K=512)
    text = tw.explain(pipeline, "dot.repack(w)" + HOPPER, target="sm_90a", source=True)
    assert re.search(r"load_shared<4>\(dot_w_tile_values", text)
    assert len(set(re.findall(r"mbarrier_wait\((\w+_full)", text))) == 1


def test_codes_that_are_arguments_are_unpacked_as_they_lie(hopper_target):
    _, values = layer(M=9, N=136, K=256)
    pipeline = tw.ops.quantised_linear(M=9, N=136, K=256, dtype="bf16")
    library = tw.build(pipeline, target=hopper_target)
    assert_close(library(*values), tw.reference(pipeline, *values))
    assert "repack" not in library.schedule and "wgmma" in library.source


def test_an_index_from_data_picks_one_matrix(target):
    """Each of three batches takes one of four experts, whose codes have two bits."""
    x, chosen = tw.Input("x", tw.f16, [3, 5, 128]), tw.Input("chosen", tw.i32, [3])
    w, scales = tw.Weight("w", tw.u8, [4, 64, 32]), tw.Weight("scales", tw.f16, [4, 64, 2])
    b, i, j, k = tw.Axis("b", 3), tw.Axis("i", 5), tw.Axis("j", 64), tw.Axis("k", 128)
    dot, y = tw.Func("dot"), tw.Func("y")
    code = tw.cast(tw.i32, (w[chosen[b], j, k // 4] >> 2 * (k % 4)) & 3)
    dot[b, i, j] = tw.sum(
        k, x[b, i, k] * tw.narrow(tw.f16, (code - 1) * scales[chosen[b], j, k // 64])
    )
    y[b, i, j] = tw.narrow(tw.f16, dot[b, i, j])
    pipeline = tw.Pipeline("experts", [x, chosen, w, scales], [y])
    random = np.random.default_rng(0)
    arguments = [random.normal(size=(3, 5, 128)).astype(np.float16), np.int32([2, 0, 3])]
    weights = [
        random.integers(256, size=(4, 64, 32), dtype=np.uint8),
        random.normal(size=(4, 64, 2)).astype(np.float16),
    ]
    library = tw.build(pipeline, target=target)
    library.set_weights(*weights)
    assert_close(library(*arguments), tw.reference(pipeline, *arguments, *weights))
    assert "repack(w)" in library.schedule
    with pytest.raises(tw.ArgumentError, match="out of range"):
        library(arguments[0], np.int32([2, 4, 3]))


@pytest.mark.parametrize(
    ("pipeline", "step", "reason"),
    [
        (tw.ops.linear(), "dot.repack(w)", "takes more than 8 bits from w"),
        (tw.ops.linear(), "y.repack(b)", "y is not a sum of a product"),
        (tw.ops.quantised_linear(), "dot.repack(v)", "dot does not read v"),
    ],
)
def test_refusals(pipeline, step, reason):
    with pytest.raises(tw.ScheduleError, match=reason):
        tw.explain(pipeline, step, target="sm_90a")
