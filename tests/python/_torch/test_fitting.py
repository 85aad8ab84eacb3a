"""The benchmarks' mixture and hidden Markov models are fitted by gradient, as eager fits them."""

import copy

import pytest

import tilewright as tw

torch = pytest.importorskip("torch")
models = pytest.importorskip("models")


def losses_of_fitting(model, loss_of, data, method, constrain):
    """These models hold their tensors as buffers, which `fit` has made trainable."""
    optimiser, losses = method(model.buffers(), lr=0.1), []
    for _ in range(400):
        optimiser.zero_grad()
        (loss := loss_of(data)).backward()
        optimiser.step()
        with torch.no_grad():
            for buffer in model.buffers():
                buffer.copy_(constrain(buffer))
        losses.append(loss.item())
    return losses


def fit(model, loss, data, method, constrain):
    """Fits `model` with a library, and checks each step's loss against that of a copy in eager."""
    for buffer in model.buffers():
        buffer.requires_grad_()
    eager = copy.deepcopy(model)
    lib = tw.build(tw.from_torch(lambda x: loss(model(x)), data, grad=True), target="cpu")
    ours = losses_of_fitting(model, lib, data, method, constrain)
    theirs = losses_of_fitting(eager, lambda x: loss(eager(x)), data, method, constrain)
    assert ours == pytest.approx(theirs, rel=1e-4)
    return ours


def test_a_mixture_finds_the_scales_of_its_parts():
    scales = torch.tensor([0.5, 4.0])
    data = torch.empty(2, 500, 6).exponential_() * scales[:, None, None]
    model = models.Mixture()
    fit(
        model,
        lambda it: -it.logsumexp(1).mean(),
        data.flatten(0, 1),
        torch.optim.Adam,
        lambda it: it.clamp(min=0.2),
    )
    found = sorted(part.scales.mean().item() for part in model.parts)
    assert found == pytest.approx(scales.tolist(), rel=0.15)


def test_a_hidden_markov_model_learns_that_its_states_form_a_cycle():
    states = (torch.arange(48)[:, None] + torch.arange(4)) % 3
    emissions = (3 * torch.nn.functional.one_hot(states) + torch.randn(48, 4, 3)).log_softmax(2)
    model = models.HiddenMarkov(states=3)
    losses = fit(
        model, lambda it: -it.mean(), emissions, torch.optim.SGD, lambda it: it.log_softmax(1)
    )
    assert losses[-1] < losses[0]
    assert model.log_transitions.argmax(1).tolist() == [1, 2, 0]
