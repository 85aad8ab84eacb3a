"""Default schedules of convolutions and matmuls, and of the layers that follow them."""

import copy

import pytest
import torch
from numerics import check
from torch import nn

import tilewright as tw


class Then(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


LAYERS = {
    "max pool": ((2, 16, 20, 40), lambda: [nn.Conv2d(16, 24, 3), nn.Tanh(), nn.MaxPool2d(2)]),
    "padded pool": ((2, 3, 21, 37), lambda: [nn.Conv2d(3, 20, 3), nn.MaxPool2d(3, 2, 1)]),
    "least channel": ((2, 16, 12, 36), lambda: [nn.Conv2d(16, 24, 3), Then(lambda x: x.amin(1))]),
    "softmax": ((2, 3, 5, 12, 20), lambda: [nn.Conv3d(3, 10, 3), nn.Softmax(1)]),
    "global mean": (
        (2, 8, 20, 24),
        lambda: [nn.Conv2d(8, 24, 3), nn.GELU(), Then(lambda x: x.mean((2, 3)))],
    ),
    "large window": ((2, 3, 47, 48), lambda: [nn.Conv2d(3, 40, 11, 4, 2)]),
    "dilated": ((2, 20, 19, 31), lambda: [nn.Conv2d(20, 17, (2, 5), 1, (2, 4), (2, 3))]),
    "odd channels": ((3, 33, 300), lambda: [nn.Conv1d(33, 40, 3, 2, 1)]),
    "small groups": ((2, 48, 9, 21), lambda: [nn.Conv2d(48, 24, 5, padding=2, groups=2)]),
    "one channel": ((2, 1, 20, 30), lambda: [nn.Conv2d(1, 8, 3)]),
    "prologue": ((2, 40, 12, 20), lambda: [nn.BatchNorm2d(40), nn.ReLU(), nn.Conv2d(40, 24, 1)]),
}


def imported(name, batch=None, scale=1):
    (samples, channels, *sides), layers = LAYERS[name]
    torch.manual_seed(0)
    model = nn.Sequential(*layers()).eval().requires_grad_(False)
    x = torch.randn(batch or samples, channels, *(scale * side for side in sides))
    return model, x, tw.from_torch(model, (x,), tf32=True)


def assert_right_in_tf32(name, target):
    model, x, pipeline = imported(name)
    got = tw.build(pipeline, target=target)(x if "emulate" in target else x.cuda()).cpu()
    want = copy.deepcopy(model).double()(x.double())
    assert torch.dist(got.double(), want) <= 2**-9 * want.norm()


@pytest.mark.parametrize("name", LAYERS)
def test_a_convolution_matches_eager(hopper_target, name):
    assert_right_in_tf32(name, hopper_target)


@pytest.mark.parametrize("name", ["max pool", "least channel", "global mean", "dilated"])
def test_a_convolution_needs_no_producer_warps(name):
    assert_right_in_tf32(name, "emulate:sm_86")


@pytest.mark.parametrize("name", ["max pool", "least channel", "global mean"])
def test_the_large_tensor_is_never_stored(name):
    library = tw.build(imported(name, batch=128, scale=4)[2], target="sm_90a")
    assert library.launches == 1
    assert "tensorize" in library.schedule


def test_threads_share_the_long_sums_of_a_small_float32_product(hopper_target):
    pipeline = tw.ops.matmul(dtype="f32", M=6, N=40, K=2048, transpose_b=True)
    assert check(pipeline, None, hopper_target).launches == 1
