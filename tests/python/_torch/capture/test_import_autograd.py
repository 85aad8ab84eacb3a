"""A model that is imported with grad=True stops and passes gradients as eager does."""

import copy

import pytest
from eager import torch
from torch.utils.checkpoint import checkpoint

import tilewright as tw

nn = torch.nn


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.factor = factor
        return x.view_as(x)

    @staticmethod
    def backward(context, gradient):
        return gradient.mul_(-context.factor), None


reversed_gradient = Reversed.apply


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.teacher = nn.BatchNorm1d(3), nn.Parameter(torch.randn(3))
        self.gain = nn.Parameter(torch.randn(3))

    def forward(self, x):
        x = self.norm(x)
        with torch.no_grad():
            target = (x * self.teacher).tanh()
        x = checkpoint(lambda x: x.sin() * x.detach(), x, use_reentrant=False)
        x = checkpoint(lambda x: x.cos() * self.gain.data, x, use_reentrant=True)
        return x * target * reversed_gradient(self.gain, 2.0)


def test_no_grad_detach_functions_checkpoints_and_batch_norm_train_as_in_eager():
    model, x = Everything(), torch.randn(5, 3)
    twin, pipeline = copy.deepcopy(model), tw.from_torch(model, (x,), grad=True)
    assert pipeline._model.recomputed == ("sin", "cos")
    for run in (tw.build(pipeline, target="cpu"), twin):
        run(x).square().sum().backward()
    gradients = [{key: it.grad for key, it in each.named_parameters()} for each in (model, twin)]
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_an_exported_program_keeps_its_no_grad():
    class Scaled(nn.Module):
        def forward(self, x):
            with torch.no_grad():
                scale = x.exp()
            return x * scale

    x = torch.randn(3)
    pipeline = tw.from_torch(torch.export.export(Scaled(), (x,)), grad=True)
    gradient = tw.reference(tw.gradient(pipeline), x, torch.ones(3))
    torch.testing.assert_close(torch.as_tensor(gradient).float(), x.exp())


def test_a_change_that_autograd_would_not_see_is_refused():
    def rounded(x):
        y = x * 2
        y.data.round_()
        return y

    with pytest.raises(tw.AlgorithmError, match=r"under no_grad or through a detached view"):
        tw.from_torch(rounded, torch.randn(3, requires_grad=True), grad=True)
