"""Transposed convolutions and concatenations, whose phases and parts a GPU writes in place."""

import random
import re

import pytest
import torch
import torch.nn.functional as F
from eager import assert_as_good_as_eager, check, interpreted, on
from torch import nn

import tilewright as tw

FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def drawn_layer(seed, channels=(1, 2, 3), sides=(1, 2, 5, 9)):
    """A transposed convolution with random settings, and an input for it."""
    draw = random.Random(seed)
    torch.manual_seed(seed)
    rank, groups = draw.choice((1, 2, 2, 3)), draw.choice((1, 1, 1, 2))

    def each(*choices):
        return tuple(draw.choice(choices) for _ in range(rank))

    kernel, dilation = each(1, 2, 3, 3, 4, 4, 5), each(1, 1, 1, 2, 3)
    stride, shape = each(1, 2, 2, 2, 3, 4, 6), each(*sides)
    extra = [draw.randrange(max(pair)) for pair in zip(stride, dilation, strict=True)]
    spans = zip(shape, stride, kernel, dilation, strict=True)
    padding = [min(draw.randrange(3), ((n - 1) * s + (k - 1) * d) // 2) for n, s, k, d in spans]
    inputs, filters = (groups * draw.choice(channels) for _ in range(2))
    kind = getattr(nn, f"ConvTranspose{rank}d")
    layer = kind(inputs, filters, kernel, stride, padding, extra, groups, seed % 3 > 0, dilation)
    x = torch.randn(draw.choice((1, 2)), inputs, *shape)
    if rank > 1 and draw.random() < 0.3:
        x = x.contiguous(memory_format=FORMATS[x.dim()])
    return layer.requires_grad_(False), x


@pytest.mark.parametrize("seed", range(30))
def test_phases_give_the_values_of_eager(seed):
    layer, x = drawn_layer(seed)
    assert_as_good_as_eager(interpreted(tw.from_torch(layer, (x,)), x), layer, x)


@pytest.mark.parametrize("seed", range(100, 108))
def test_phases_are_written_in_place(seed, hopper_target):
    layer, x = drawn_layer(seed, channels=(3, 8, 12), sides=(3, 5))
    check(nn.Sequential(layer, nn.Tanh()), x, target=hopper_target, tf32=False)


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation", "launches"),
    [(4, 2, 1, 1), (3, 3, 2, 1), (3, 2, 1, 2), (4, 3, 1, 2), (2, 3, 1, 2)],
)
def test_tensor_cores_write_whole_rows_of_phases(kernel, stride, dilation, launches, hopper_target):
    torch.manual_seed(0)
    layer = nn.ConvTranspose2d(16, 8, kernel, stride, 1, 1, dilation=dilation)
    model, x = nn.Sequential(layer, nn.ReLU()).half(), torch.randn(2, 16, 7, 9).half()
    library = check(model, x, target=hopper_target)
    assert ".partition(" in library.schedule and ".tensorize()" in library.schedule
    assert library.schedule.count("stores _1_relu_shard") == launches
    assert not re.search(r"stores _0_convolution_phase[_\d]*(_sum)?\(", library.schedule)


def test_an_infinite_input_spoils_only_the_outputs_that_it_reaches(hopper_target):
    x, w = torch.ones(1, 8, 6, 6), torch.ones(8, 8, 3, 3)
    x[0, 0, 2, 3] = torch.inf

    def model(x, w):
        return F.conv_transpose2d(x, w, stride=2, padding=1)

    library = tw.build(tw.from_torch(model, (x, w)), target=hopper_target)
    assert torch.equal(library(*on(hopper_target, (x, w))).cpu(), model(x, w))


@pytest.mark.parametrize(("kernel", "sums"), [(1024, 1), (1000, 2)])
def test_a_wide_stride_makes_few_sums(kernel, sums, hopper_target):
    torch.manual_seed(0)
    x, w = torch.randn(1, 6, 5), torch.randn(6, 1, kernel)

    def model(x, w):
        return F.conv_transpose1d(x, w, stride=256, padding=3)

    assert str(tw.from_torch(model, (x, w))).count(" = sum(") == sums
    check(model, x, w, target=hopper_target, tf32=False)


def test_phases_of_dynamic_sizes(hopper_target):
    torch.manual_seed(0)
    layer = nn.ConvTranspose2d(8, 8, (4, 3), 2, 1).requires_grad_(False)
    sizes = {d: torch.export.Dim(name, min=2, max=12) for d, name in ((2, "H"), (3, "W"))}
    pipeline = tw.from_torch(layer, (torch.randn(2, 8, 5, 6),), dynamic_shapes=(sizes,), tf32=False)
    library = tw.build(pipeline, target=hopper_target)
    assert ".partition(" in library.schedule
    for x in (torch.randn(2, 8, 2, 3), torch.randn(2, 8, 7, 4)):
        assert_as_good_as_eager(library(on(hopper_target, x)), layer, x)


class DenseBlock(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, 8, 1))
            for width in range(12, 12 + 8 * depth, 8)
        )

    def forward(self, x):
        features = [x]
        for layer in self.layers:
            features.append(layer(torch.cat(features, 1)))
        return torch.cat(features, 1)


def test_the_layers_of_a_dense_block_share_one_buffer(hopper_target):
    torch.manual_seed(0)
    library = check(
        DenseBlock(3).eval(), torch.randn(2, 12, 5, 6), target=hopper_target, tf32=False
    )
    assert library.schedule.count(".partition(") == 3
    assert len(re.findall(r"stores cat\w*_shard", library.schedule)) == 1  # The input's copy.


class SkipConnection(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Conv2d(4, 8, 3, padding=1), nn.ConvTranspose2d(8, 8, 2, 2)
        self.mix = nn.Conv2d(16, 8, 3, padding=1)

    def forward(self, x):
        skip = self.down(x).relu()
        return self.mix(torch.cat((self.up(F.max_pool2d(skip, 2)), skip), 1))


def test_phases_and_a_skip_connection_go_straight_into_their_concatenation(hopper_target):
    torch.manual_seed(0)
    library = check(SkipConnection().half(), torch.randn(2, 4, 6, 8).half(), target=hopper_target)
    assert library.schedule.count(".partition(") == 2
    assert "cat_shard" not in library.schedule


def test_a_pixel_shuffle_is_written_by_its_convolution(hopper_target):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(8, 16, 3, padding=1), nn.PixelShuffle(2), nn.ReLU())
    library = check(model, torch.randn(2, 8, 5, 7), target=hopper_target, tf32=False)
    assert library.launches == 1


def test_a_long_concatenation_is_copied_in_groups(hopper_target):
    torch.manual_seed(0)
    parts = [torch.randn(3, 1 + n % 3, 8) for n in range(20)]
    library = check(lambda *x: torch.cat(x, 1), *parts, target=hopper_target)
    assert library.launches == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.InstanceNorm2d(8),
        lambda: nn.Sequential(nn.Conv2d(8, 8, 1), nn.InstanceNorm2d(8, affine=True)),
        lambda: nn.Sequential(nn.Conv2d(8, 8, 1), nn.Upsample(scale_factor=2)),
        lambda: nn.Sequential(nn.Conv2d(8, 8, 1), nn.Flatten(), nn.ReLU()),
        lambda: nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.ReLU()),
    ],
)
def test_other_divisions_of_indices_make_no_shards(make):
    pipeline = tw.from_torch(make(), (torch.randn(3, 8, 6, 6),))
    assert ".partition(" not in tw.explain(pipeline, target="emulate:sm_90a", detail=True)


@pytest.mark.parametrize("channels", [1, 3])
def test_shallow_phases_share_the_kernels_of_deep_ones(channels, hopper_target):
    torch.manual_seed(0)
    layer = nn.ConvTranspose2d(channels, 16, 3, 2, 1).half()
    library = check(layer, torch.randn(2, channels, 7, 9).half(), target=hopper_target)
    assert library.schedule.count(".tensorize()") == 4 and library.launches == 2
