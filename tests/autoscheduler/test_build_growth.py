"""Pipelines whose builds could grow faster than their graphs: they build, and are right."""

import numpy as np
import torch
import torch.nn.functional as F

import tilewright as tw


def assert_like_eager(function, target, *inputs):
    library = tw.build(tw.from_torch(function, inputs), target=target)
    got = library(*(each.numpy() for each in inputs))
    np.testing.assert_allclose(got, function(*inputs).numpy(), rtol=1e-4, atol=1e-4)
    return library


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_views_of_views_are_stored_before_their_indices_grow_large(hopper_target):
    def shuffled(x):
        for _ in range(12):
            x = x.reshape(6, 35).T.reshape(10, 21).T.reshape(14, 15) + 1
        return x

    assert 1 < assert_like_eager(shuffled, hopper_target, randn(14, 15)).launches <= 6


def test_a_long_residual_chain_is_stored_every_few_norms(hopper_target):
    def normalised(x):
        for _ in range(24):
            x = x + F.layer_norm(x, (64,))
        return x

    assert 1 < assert_like_eager(normalised, hopper_target, randn(8, 64)).launches <= 8
