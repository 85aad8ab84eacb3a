"""What the tests of torch.compile share."""

import copy

import pytest

torch = pytest.importorskip("torch")
pytree = torch.utils._pytree

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def compiled(model, **settings):
    return torch.compile(model, backend="tilewright", **settings)


def ops_of_pytorch(function, *arguments):
    """Returns the PyTorch ops that the call ran, except those that only make or view a tensor."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function(*arguments)
    ran = {event.name for event in profile.events() if event.name.startswith("aten::")}
    free = ("empty", "view", "as_strided", "detach", "permute", "alias")
    return {name for name in ran if not any(word in name for word in free)}


def step(run, model, inputs):
    """Runs a forward and a backward pass, and returns all that they gave or changed.

    The arguments are no leaves, so `run` may change them in place.
    """
    leaves = [x.detach().requires_grad_(x.requires_grad) for x in inputs]
    arguments = [x.clone() for x in leaves]
    results = pytree.tree_leaves(run(*arguments))
    ends = [*results, *(x for x in arguments if x._version)]
    generator = torch.Generator().manual_seed(1)
    ys = [y for y in ends if y.requires_grad]
    weights = [torch.randn(y.shape, dtype=y.dtype, generator=generator).to(y.device) for y in ys]
    torch.autograd.backward(ys, weights)
    held = model.state_dict(keep_vars=True) if isinstance(model, torch.nn.Module) else {}
    return {
        "results": results,
        "arguments": arguments,
        "require a gradient": [y.requires_grad for y in ends],
        "gradients": [x.grad for x in leaves],
        "held": held,
        "held gradients": {key: it.grad for key, it in held.items()},
    }


def assert_trains_as_eager(model, *inputs, steps=1, tolerance=2e-5, make=None, **settings):
    """Compares with eager, also which gradients are None. `make(model)` replaces torch.compile."""
    twin = copy.deepcopy(model)
    fast = make(model) if make else compiled(model, **settings)
    for _ in range(steps):
        got, wanted = step(fast, model, inputs), step(twin, twin, inputs)
        torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance)
    return fast
