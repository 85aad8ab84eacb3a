"""Lowerings that are chosen for speed on a GPU: long scans, and a residual that shares
its norm's kernel.
"""

import pytest
from eager import assert_as_good_as_eager, check, on, torch

import tilewright as tw


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x.cumsum(-1), (3, 5003)),
        (lambda x: (1 + x / 64).cumprod(0), (4096, 2)),
        (lambda x: x.half().logcumsumexp(0), (4100,)),
    ],
)
def test_a_few_long_scans(import_target, function, shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    check(function, x, target=import_target)


def test_a_long_count_is_exact(import_target):
    mask = torch.arange(2 * 4500).view(2, -1) % 3 == 0
    library = tw.build(tw.from_torch(lambda x: x.cumsum(1), (mask,)), target=import_target)
    assert torch.equal(library(on(import_target, mask)).cpu(), mask.cumsum(1))


def test_running_extremes_keep_eagers_ties_nans_and_infinities(import_target):
    x = torch.randint(-3, 4, (3, 700), generator=torch.Generator().manual_seed(0)).float()
    x[0, :300], x[1, 400], x[1, 650] = -torch.inf, torch.nan, torch.nan

    def extremes(x):
        return *x.cummax(1), *(-x).cummin(1)

    library = tw.build(tw.from_torch(extremes, (x,)), target=import_target)
    for got, want in zip(library(on(import_target, x)), extremes(x), strict=True):
        torch.testing.assert_close(got.cpu(), want, rtol=0, atol=0, equal_nan=True)


def test_a_residual_is_returned_by_the_kernel_that_normalises_it(hopper_target):
    def step(x, skip):
        total = x + skip
        return torch.nn.functional.rms_norm(total, (264,)), total

    inputs = tuple(torch.randn(2, 3, 9, 264, generator=torch.Generator().manual_seed(0)).half())
    library = tw.build(tw.from_torch(step, inputs), target=hopper_target)
    assert library.launches == 1
    for n, got in enumerate(library(*on(hopper_target, inputs))):
        assert_as_good_as_eager(got, lambda *xs, n=n: step(*xs)[n], *inputs)
