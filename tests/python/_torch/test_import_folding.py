"""Ops on weights alone, which PyTorch computes during the import if they have no lowering."""

import pytest
from eager import torch

import tilewright as tw

STALE = "weight 'mixing' differs from its value at the import.*import it again"


class Unmix(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mixing = torch.nn.Parameter(torch.randn(4, 4) + 3 * torch.eye(4))
        self.bias = torch.nn.Parameter(torch.randn(4))

    def forward(self, x):
        scale = torch.linalg.svdvals(self.mixing.exp())[0] * torch.linalg.slogdet(self.mixing)[1]
        return x @ torch.linalg.inv(self.mixing) * scale + self.bias

    def mix(self, x):
        return x @ self.mixing

    def drift(self, x):
        return self.mixing.add_(x[0]) + 0


def test_the_other_weights_can_still_be_set(tmp_path):
    model, x = Unmix().requires_grad_(False), torch.randn(3, 4)
    tw.build(tw.from_torch(model, x), target="cpu").save(tmp_path)
    library = tw.load(tmp_path)
    model.bias += 1
    library.set_weights(model.state_dict())
    torch.testing.assert_close(library(x), model(x))

    for strict in (True, False):
        with pytest.raises(tw.ArgumentError, match=STALE):
            library.set_weights(Unmix().state_dict(), strict=strict)
    torch.testing.assert_close(library(x), model(x))


def test_a_weight_is_frozen_for_all_pipelines_and_for_checkpoints(tmp_path):
    model, x = Unmix().requires_grad_(False), torch.randn(3, 4)
    library = tw.build([tw.from_torch(model.mix, x), tw.from_torch(model, x)], target="cpu")
    tw.build(tw.from_torch(Unmix().mix, x), target="cpu").save(tmp_path)
    with pytest.raises(tw.ArgumentError, match=STALE):
        library["mix"].load_weights(tmp_path)
    with pytest.raises(tw.BuildError, match="computed from 'mixing', but another pipeline updates"):
        tw.build([tw.from_torch(model.drift, x), tw.from_torch(model, x)], target="cpu")


def test_a_change_between_the_import_and_the_build_is_refused():
    model = Unmix()
    pipeline = tw.from_torch(model, torch.randn(3, 4))
    model.load_state_dict(Unmix().state_dict())
    with pytest.raises(tw.BuildError, match="weight 'mixing' has changed since the import"):
        tw.build(pipeline, target="cpu")


def test_a_failure_of_the_op_is_reported():
    model = Unmix().requires_grad_(False)
    model.mixing.zero_()
    with pytest.raises(tw.AlgorithmError, match="linalg_inv .* fails on .*singular"):
        tw.from_torch(model, torch.randn(3, 4))
