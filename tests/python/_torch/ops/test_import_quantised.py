"""8-bit floats and quantised weights, as PyTorch code spells them."""

import re

import pytest
from eager import assert_equal, on

import tilewright as tw

torch = pytest.importorskip("torch")
F = torch.nn.functional
BF16, E4M3, E5M2 = torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2
pytestmark = pytest.mark.usefixtures("one_instruction_set")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


class Layer(torch.nn.Module):
    def __init__(self, function, **weights):
        super().__init__()
        self.function = function
        for name, weight in weights.items():
            self.register_buffer(name, weight)

    def forward(self, *inputs):
        return self.function(*inputs, *self.buffers())


def assert_near(got, want, share):
    assert got.shape == want.shape
    assert (got.cpu().double() - want.double()).norm() <= share * want.double().norm()


def spread(scales, shape):
    """Repeats `scales` to `shape`."""
    for d, size in enumerate(shape):
        scales = scales.repeat_interleave(size // scales.shape[d], d)
    return scales.double()


@pytest.mark.parametrize(
    ("first", "second"),
    [((1, 1), (1, 1)), ((16, 1), (1, 128)), ((16, 2), (2, 1)), ((16, 2), (2, 128))],
)
def test_scaled_mm_scales_by_tensor_row_or_block(first, second):
    a, b = torch.randn(16, 256).to(E4M3), torch.randn(128, 256).to(E5M2).T
    inputs = a, b, torch.rand(first), torch.rand(second), torch.randn(128, dtype=BF16)
    pipeline = tw.from_torch(lambda *it: torch._scaled_mm(*it, out_dtype=BF16), inputs)
    want = (a.double() * spread(inputs[2], a.shape)) @ (b.double() * spread(inputs[3], b.shape))
    assert_near(torch.as_tensor(tw.reference(pipeline, *inputs)), want + inputs[4], 1e-9)
    assert "tensorize" in tw.explain(pipeline, target="sm_89")


def test_scaled_mm_by_recipes():
    a, b = torch.randn(16, 256).to(E4M3), torch.randn(32, 256).to(E4M3).T
    inputs = a, b, torch.rand(2, 16).T, torch.rand(2, 32).T
    by_run = F.ScalingType.BlockWise1x128
    pipeline = tw.from_torch(lambda a, b, s, t: F.scaled_mm(a, b, s, by_run, t, by_run), inputs)
    want = (a.double() * spread(inputs[2], a.shape)) @ (b.double() * spread(inputs[3].T, b.shape))
    assert_near(torch.as_tensor(tw.reference(pipeline, *inputs)), want, 1e-9)


def test_a_scale_for_an_8_bit_result_is_refused():
    a, one = torch.randn(16, 16).to(E4M3), torch.ones(())
    with pytest.raises(tw.Error, match="takes no scale_result"):
        tw.from_torch(lambda a, s: torch._scaled_mm(a, a.T, s, s, None, s), (a, one))


def test_quantising_rounds_every_step_as_eager_does(target):
    def quantised(x, gain):
        y = x * gain
        scale = y.abs().amax(-1, keepdim=True) / 448
        return (y / scale).to(E4M3)

    inputs = torch.randn(8, 256, dtype=BF16), torch.randn(256, dtype=BF16)
    library = tw.build(tw.from_torch(quantised, inputs), target=target)
    assert_equal(library(*on(target, inputs)), quantised(*inputs).double())


def test_quantising_fuses_into_the_norm_before_it():
    def layer(x, w, scale):
        quantised = (F.rms_norm(x, [1024]).float() / scale).to(E4M3)
        return torch._scaled_mm(quantised, w.T, scale, scale, out_dtype=BF16)

    model = Layer(layer, w=torch.empty(1024, 1024, dtype=E4M3), scale=torch.empty(()))
    pipeline = tw.from_torch(model, torch.empty(2048, 1024, dtype=BF16))
    assert tw.build(pipeline, target="sm_90a").launches == 2


@pytest.mark.parametrize(
    ("before", "run"),
    [(lambda x: F.rms_norm(x, [256]), 256), (F.silu, 128)],
    ids=["rows", "blocks"],
)
def test_a_scale_from_data_is_found_in_the_kernel_that_quantises(hopper_target, before, run):
    def quantised(x):
        y = before(x).view(len(x), -1, run)
        scales = y.abs().amax(-1, keepdim=True) / 448
        return (y / scales).to(E4M3).flatten(1), scales[..., 0]

    def layer(x, w, w_scales):
        a, scales = quantised(x)
        return torch._scaled_mm(a, w.T, scales, w_scales, out_dtype=BF16)

    w, w_scales = torch.randn(128, 256).to(E4M3), torch.rand(256 // run, 128)
    model, x = Layer(layer, w=w, s=w_scales), torch.randn(32, 256)
    library = tw.build(tw.from_torch(model, x), target=hopper_target)
    a, scales = quantised(x)
    want = (a.double() * spread(scales, a.shape)) @ (w.T.double() * spread(w_scales, w.T.shape))
    assert_near(library(*on(hopper_target, [x])), want, 2**-8)
    assert library.launches == 2


def stacked(packed, scales):
    codes = torch.stack((packed >> 4, packed & 15), -1).view(*scales.shape, -1)
    return ((codes.to(BF16) - 8) * scales[..., None]).flatten(1)


def looked_up(packed, scales, table):
    halves = table[(packed & 15).long()], table[(packed >> 4).long()]
    return (torch.stack(halves, -1).view(*scales.shape, -1) * scales[..., None]).flatten(1).to(BF16)


def by_shifts(words, zeros, scales):
    shifts = torch.arange(0, 32, 4, dtype=torch.int32)
    codes = ((words[:, None] >> shifts[:, None]) & 15).flatten(0, 1)
    points = ((zeros[..., None] >> shifts) & 15).flatten(1) + 1
    return ((codes - points.repeat_interleave(64, 0)) * scales.repeat_interleave(64, 0)).T


def spellings():
    def integers(dtype, *shape):
        return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape, dtype=dtype)

    packed, scales = integers(torch.uint8, 64, 64), torch.randn(64, 2, dtype=BF16)
    words, zeros = integers(torch.int32, 16, 64), integers(torch.int32, 2, 8)
    return {
        "stacked": (stacked, packed, scales),
        "looked_up": (looked_up, packed, scales.float(), torch.randn(16)),
        "by_shifts": (by_shifts, words, zeros, scales.T.contiguous()),
        "float8": (
            lambda w, s: w.to(BF16) * s,
            torch.randn(64, 128).to(E4M3),
            scales[:, :1].clone(),
        ),
    }


@pytest.mark.parametrize("name", ["stacked", "looked_up", "by_shifts", "float8"])
def test_unpacking_is_never_folded_into_wide_weights(hopper_target, name):
    unpack, *weights = spellings()[name]
    model = Layer(
        lambda x, *held: F.linear(x, unpack(*held)), **{f"w{n}": it for n, it in enumerate(weights)}
    )
    x = torch.randn(1, 128, dtype=BF16)
    library = tw.build(tw.from_torch(model, x), target=hopper_target)
    assert_near(library(*on(hopper_target, [x])), model(x), 2**-8)
    assert "repack(w0)" in library.schedule and "wgmma" in library.source


def test_pipelines_of_one_module_repack_a_weight_with_one_kernel(hopper_target):
    unpack, packed, scales = spellings()["stacked"]
    model = Layer(lambda x, *held: F.linear(x, unpack(*held)), w=packed, s=scales)
    inputs = {"one": torch.randn(1, 128, dtype=BF16), "many": torch.randn(24, 128, dtype=BF16)}
    pipelines = [tw.from_torch(model, x, name=name) for name, x in inputs.items()]
    library = tw.build(pipelines, target=hopper_target)
    first, second = (
        re.findall(r"/(prepare_.*?)\n// source/", library[it].source + "\n// source/", re.DOTALL)
        for it in inputs
    )
    assert first and first == second
    for _ in range(2):
        for name, x in inputs.items():
            assert_near(library[name](*on(hopper_target, [x])), model(x), 2**-8)
        model.w ^= 0x5A
        library["one"].set_weights(model.state_dict())


def test_int8pack_mm():
    x, w, scales = torch.randn(3, 64), torch.randint(-128, 128, (32, 64)).char(), torch.rand(32)
    pipeline = tw.from_torch(torch._weight_int8pack_mm, (x, w, scales))
    got = torch.as_tensor(tw.reference(pipeline, x, w, scales))
    assert_near(got, torch._weight_int8pack_mm(x, w, scales), 1e-6)


def test_a_checkpoint_holds_8_bit_floats_and_they_are_never_converted(tmp_path):
    model = Layer(lambda x, w: x * w.float(), w=torch.randn(8).to(E5M2))
    x = torch.randn(8)
    tw.build(tw.from_torch(model, x), target="cpu").save(tmp_path / "saved")
    library = tw.load(tmp_path / "saved")
    assert_equal(library(x), model(x))
    with pytest.raises(tw.ArgumentError, match="f8e5m2"):
        library.set_weights({"w": torch.randn(8)})
