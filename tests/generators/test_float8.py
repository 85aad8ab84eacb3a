"""The 8-bit floats: their conversions beside PyTorch's, and their products on tensor cores."""

import re

import numpy as np
import pytest
from numerics import DTYPES, assert_close, random_inputs
from running import runner
from targets import gpu_targets

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")
KINDS = {tw.f8e4m3: "float8_e4m3fn", tw.f8e5m2: "float8_e5m2"}


def around_every_value(kind):
    """Each value, each midpoint of two, their neighbours in f32, and what overflows."""
    values = np.arange(256, dtype=np.uint8).view(DTYPES[kind]).astype(np.float32)
    sizes = np.append(np.unique(np.abs(values[np.isfinite(values)])), [480, 512, 65536])
    sizes = np.sort(sizes).astype(np.float32)
    points = np.concatenate([sizes, (sizes[1:] + sizes[:-1]) / 2, np.float32([1e-40, 3.4e38])])
    points = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    points = np.append(points, np.float32([np.inf, np.nan]))
    return np.concatenate([points, -points])


@np.errstate(invalid="ignore")  # Widening a signalling NaN would warn.
def assert_same_floats(got, want):
    got, want = np.asarray(got).astype(np.float64), want.double().numpy()
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("target", ["reference", "cpu", *gpu_targets("sm_75", "sm_90a")])
def test_conversions_are_those_of_pytorch(target):
    torch = pytest.importorskip("torch")
    singles = np.concatenate([*map(around_every_value, KINDS)])
    doubles = singles.astype(np.float64) * (1 + 2.0**-40)  # A tie, once it is rounded to f32.
    i, b = tw.Axis("i", len(singles)), tw.Axis("b", 256)
    x, wide = tw.Input("x", tw.f32, [len(singles)]), tw.Input("wide", tw.f64, [len(singles)])
    stored = [tw.Input(f"all_{kind.name}", kind, [256]) for kind in KINDS]
    results = []
    for kind, other, every in zip(KINDS, reversed(KINDS), stored, strict=True):
        values = [
            (i, tw.cast(kind, x[i])),
            (i, tw.cast(kind, wide[i])),
            (i, tw.cast(tw.f32, tw.cast(kind, x[i]))),
            (b, tw.cast(tw.f32, every[b])),
            (b, tw.cast(other, every[b])),
        ]
        for axis, value in values:
            results.append(tw.Func(f"y{len(results)}"))
            results[-1][axis] = value
    every_byte = np.arange(256, dtype=np.uint8)
    run = runner(tw.Pipeline("conversions", [x, wide, *stored], results), target)
    got = iter(run(singles, doubles, *(every_byte.view(DTYPES[kind]) for kind in KINDS)))
    dtypes = [getattr(torch, name) for name in KINDS.values()]
    for dtype, other in zip(dtypes, reversed(dtypes), strict=True):
        every = torch.tensor(every_byte).view(dtype)
        for source in (singles, doubles, singles):
            assert_same_floats(next(got), torch.tensor(source).to(dtype))
        assert_same_floats(next(got), every)
        assert_same_floats(next(got), every.to(other))


def test_the_reference_keeps_every_byte_through_a_bit_cast():
    x, i = tw.Input("x", tw.u8, [256]), tw.Axis("i", 256)
    every_byte = np.arange(256, dtype=np.uint8)
    for kind in KINDS:
        value, y = tw.Func("value"), tw.Func("y")
        value[i] = tw.bit_cast(kind, x[i])
        y[i] = tw.bit_cast(tw.u8, value[i])
        assert (tw.reference(tw.Pipeline("bytes", [x], [y]), every_byte) == every_byte).all()


def check(pipeline, schedule, target, arguments=None, unit=2.0**-13):
    library = tw.build(pipeline, schedule, target=target)
    arguments = arguments or random_inputs(pipeline)
    assert_close(library(*arguments), tw.reference(pipeline, *arguments), unit)
    return library


@pytest.mark.parametrize(
    ("x_type", "w_type", "scales"), [("f8e4m3", "f8e5m2", "block"), ("f8e5m2", "f8e4m3", "row")]
)
@pytest.mark.parametrize("target", gpu_targets("sm_80", "sm_89", "sm_90a"))
def test_products_use_tensor_cores(target, x_type, w_type, scales):
    pipeline = tw.ops.fp8_linear(M=70, N=80, K=304, x_type=x_type, w_type=w_type, scales=scales)
    types = f"({x_type[2:]}_{w_type[2:]}|{w_type[2:]}_{x_type[2:]})"
    calls = {"sm_80": "mma<f16>", "sm_89": f"mma_float8<{types}>", "sm_90a": f"wgmma_anew<{types}"}
    library = check(pipeline, "y.tile(i, j, 64, 64)", target)
    assert re.search(calls[target.removeprefix("emulate:").partition("@")[0]], library.source)


HOPPER = """
    y.tile(i, j, 128, 32).gpu_blocks(i.outer, j.outer).warp_specialize(consumers=2)
    dot.compute_at(y, j.outer).split(k, {depth}).tensorize()
    dot.stage(x, k.outer, depth=3).stage(w, k.outer, depth=3)
"""


def test_a_long_sum_keeps_its_precision(hopper_target):
    """In one accumulator of the tensor cores, these positive terms would lose about 1%."""
    pipeline = tw.ops.fp8_linear(M=8, N=32, K=8192)
    arguments = [np.abs(each) for each in random_inputs(pipeline)]
    check(pipeline, HOPPER.format(depth=128), hopper_target, arguments, unit=2.0**-12)


def test_scales_of_blocks_can_be_staged(hopper_target):
    pipeline = tw.ops.fp8_linear(M=130, N=64, K=256, scales="block", block=64)
    schedule = HOPPER.format(depth=64) + "dot.stage(x_scales, k.outer, depth=3)"
    assert "x_scales_tile" in check(pipeline, schedule, hopper_target).source


@pytest.mark.parametrize(
    ("scales", "depth", "reason"),
    [("block", 256, "a scale changes every 128 terms"), ("row", 512, "accurately for only 256")],
)
def test_a_step_that_is_too_long_is_refused(scales, depth, reason):
    pipeline = tw.ops.fp8_linear(M=128, N=128, K=1024, scales=scales)
    with pytest.raises(tw.ScheduleError, match=reason):
        tw.explain(pipeline, HOPPER.format(depth=depth), target="sm_90a")
