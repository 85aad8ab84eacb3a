"""multinomial and randperm choose with the right chances."""

import itertools

import pytest
from eager import on, torch

import tilewright as tw

WEIGHTS = torch.tensor([3.0, 0, 1, 2, 0, 4])
ROWS = 600


def built(function, example, target):
    rows = {0: torch.export.Dim("rows", max=ROWS)} if example.dim() > 1 else None
    library = tw.build(tw.from_torch(function, (example,), [rows]), target=target)
    return lambda x: library(on(target, x)).cpu()


def assert_chances(samples, chances):
    """Each count is within 4 standard deviations of its mean, and so is 0 for a chance of 0."""
    counts, n = samples.flatten().bincount(minlength=len(chances)), samples.numel()
    assert ((counts - n * chances).abs() <= 4 * (n * chances * (1 - chances)).sqrt()).all(), counts


@pytest.mark.parametrize(("samples", "replacement"), [(1, False), (5, True), (2, False)])
def test_multinomial(import_target, samples, replacement):
    weights = WEIGHTS * torch.logspace(-20, 20, ROWS).unsqueeze(1)
    sample = built(lambda x: x.multinomial(samples, replacement), weights, import_target)
    got, chances = sample(weights), WEIGHTS / WEIGHTS.sum()
    assert got.shape == (ROWS, samples) and got.dtype == torch.int64
    assert_chances(got[:, 0], chances)
    if samples > 1:
        pairs = chances.outer(chances)
        if not replacement:
            pairs = pairs.fill_diagonal_(0) / (1 - chances).unsqueeze(1)
        assert_chances(got[:, 0] * len(WEIGHTS) + got[:, 1], pairs.flatten())
    for bad in (-1, torch.nan, torch.inf, None):
        rows = WEIGHTS.repeat(3, 1)
        rows[1] = 0 if bad is None else rows[1].index_fill(0, torch.tensor(2), bad)
        with pytest.raises(tw.ArgumentError, match="negative_or_infinite_or_nan_or_all_zero"):
            sample(rows)


def test_multinomial_needs_enough_categories():
    length = {0: torch.export.Dim("length", max=8)}
    pipeline = tw.from_torch(lambda x: x.multinomial(3), (WEIGHTS,), [length])
    with pytest.raises(tw.ArgumentError, match="is false for length = 2"):
        tw.reference(pipeline, [1, 1], [0, 0])


def test_every_permutation_is_as_likely(import_target):
    shuffle = built(lambda x: x[torch.randperm(3)], torch.arange(3), import_target)
    orders = list(itertools.permutations(range(3)))
    drawn = [orders.index(tuple(shuffle(torch.arange(3)).tolist())) for _ in range(120)]
    assert_chances(torch.tensor(drawn), torch.full([6], 1 / 6))
