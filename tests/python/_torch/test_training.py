"""Models that are imported with grad=True train as they do in eager."""

import copy
import sys

import pytest
from eager import device_of
from processes import run

import tilewright as tw

torch = pytest.importorskip("torch")
nn, assert_close = torch.nn, torch.testing.assert_close


class Tied(nn.Module):
    """It has tied weights, a frozen parameter, a buffer, and a head that only one result reads."""

    def __init__(self, width=3):
        super().__init__()
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.second.weight = self.first.weight
        self.head, self.spare = nn.Parameter(torch.randn(width)), nn.Parameter(torch.ones(1))
        self.frozen = nn.Parameter(torch.randn(width), requires_grad=False)
        self.register_buffer("shift", torch.randn(width))

    def forward(self, x):
        hidden = self.second(self.first(x + self.shift).tanh()) * self.frozen
        return {"hidden": hidden, "score": hidden @ self.head}


def built(model, *inputs, target="cpu", **options):
    return tw.build(tw.from_torch(model, inputs, grad=True, **options), target=target)


def grads(model):
    return {name: it.grad for name, it in model.named_parameters()}


def loss_of(result):
    return result["hidden"].square().sum() + result["score"].sum()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, batch = tmp_path_factory.mktemp("tied"), torch.export.Dim("batch", max=9)
    built(Tied(), torch.randn(4, 3, requires_grad=True), dynamic_shapes=({0: batch},)).save(path)
    return path


@pytest.fixture
def trio(folder):
    """A loaded library, the module that it is bound to, and a copy of that module for eager."""
    model = Tied()
    return tw.load(folder).bind(model), model, copy.deepcopy(model)


def test_an_optimiser_trains_the_module_on_every_target(import_target):
    model, x = Tied().to(device_of(import_target)), torch.randn(4, 3).to(device_of(import_target))
    eager = copy.deepcopy(model)
    for module, function in ((model, built(model, x, target=import_target)), (eager, eager)):
        optimiser = torch.optim.AdamW(module.parameters(), lr=0.05)
        for _ in range(5):
            optimiser.zero_grad()
            loss_of(function(x)).backward()
            optimiser.step()
    assert_close(model.state_dict(), eager.state_dict())
    assert (model.frozen.grad, model.spare.grad) == (None, None)


@pytest.mark.gpu
def test_cuda_graphs_follow_the_addresses_of_each_step():
    layers = [it for _ in range(6) for it in (nn.Linear(64, 64), nn.Tanh())]
    model = nn.Sequential(nn.Embedding(50, 64), *layers).cuda()
    ids, held = torch.randint(50, (96,), device="cuda"), []
    lib = built(model, ids, target=None)

    def step(function):
        return torch.autograd.grad(function(ids).square().mean(), list(model.parameters()))

    for n in range(10):
        held.append(torch.empty(96 * 64 + n, device="cuda"))  # This moves the saved tensors.
        for parameter in model.parameters():
            parameter.data = 1.01 * parameter.data
        assert_close(step(lib), step(model))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = step(lib)
    ids.random_(50)
    graph.replay()
    assert_close(captured, step(model))


@pytest.mark.parametrize(
    "change",
    [
        lambda it: setattr(it.head, "data", torch.ones(3)),
        lambda it: setattr(it, "head", nn.Parameter(torch.ones(6)[::2])),
        lambda it: setattr(it, "shift", torch.ones(3)),
        lambda it: it.load_state_dict({k: v * 0 + 0.5 for k, v in it.state_dict().items()}),
        lambda it: it.first.bias.requires_grad_(False),
    ],
)
def test_each_call_reads_the_module_as_it_is_then(trio, change):
    (lib, model, eager), x = trio, torch.randn(2, 3)
    lib(x)
    for module, function in ((model, lib), (eager, eager)):
        change(module)
        loss_of(function(x)).backward()
    assert_close(grads(model), grads(eager))


def test_hooks_accumulation_and_retained_graphs_are_as_in_eager(trio):
    lib, model, eager = trio
    seen, examples = {model: [], eager: []}, (torch.randn(2, 3), torch.randn(5, 3))
    for module, function in ((model, lib), (eager, eager)):
        module.head.register_hook(lambda gradient: 2 * gradient)
        module.first.weight.register_post_accumulate_grad_hook(
            lambda it, log=seen[module]: log.append(it.grad.clone())
        )
        a, b = (it.clone().requires_grad_() for it in examples)
        first, second = loss_of(function(a)), loss_of(function(b))
        first.backward(retain_graph=True)
        second.backward()
        first.backward()
        seen[module] += [a.grad, b.grad]
        with pytest.raises(RuntimeError, match="backward through the graph a second time"):
            first.backward()
    assert_close((grads(model), seen[model]), (grads(eager), seen[eager]))


def test_what_only_an_unused_result_reads_gets_no_gradient(trio):
    (lib, model, eager), x = trio, torch.randn(2, 3)
    for function in (lib, eager):
        function(x)["hidden"].sum().backward()
    assert model.head.grad is None
    assert_close(grads(model), grads(eager))


def test_no_grad_and_version_checks_are_as_in_eager(trio):
    (lib, model, eager), x = trio, torch.randn(2, 3)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert lib(x)["score"].grad_fn is None
            assert_close(lib(x), eager(x))
    loss = loss_of(lib(x))
    with torch.no_grad():
        model.first.weight += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_module_that_differs_from_the_import_is_refused(folder, trio):
    (lib, model, _), x = trio, torch.randn(2, 3)

    def refused(text, action):
        with pytest.raises(tw.ArgumentError, match=text):
            action()

    refused(r"has none yet. Call lib.bind\(module\)", lambda: tw.load(folder)(x))
    refused(r"is torch.float32\[4\], but was torch.float32\[3\]", lambda: lib.bind(Tied(4)))
    refused("it has no tensor '", lambda: lib.bind(nn.Linear(3, 3)))
    refused("bind takes a PyTorch module, but got a Ord", lambda: lib.bind(model.state_dict()))
    refused("Use the module's load_state_dict", lambda: lib.set_weights(model.state_dict()))
    model.second.eval()
    refused("the module 'second' in train mode, but that is now in eval", lambda: lib(x))
    model.train().frozen.requires_grad_()
    refused("'frozen' requires a gradient, but the library was built without", lambda: lib(x))
    model.frozen.requires_grad_(False)
    with model.first.register_full_backward_hook(print):
        refused("the module 'first' has a backward hook", lambda: lib(x))
    model.double()
    refused(r"is torch.float64\[3\], but was torch.float32", lambda: lib(x))
    model.float().second.weight = nn.Parameter(torch.ones(3, 3))
    refused("'first.weight' and 'second.weight' were one tensor at the import", lambda: lib(x))


def test_a_loaded_library_trains_without_the_compiler(folder):
    program = f"""
import sys, torch, tilewright as tw
model = torch.nn.Module()
model.first, model.second = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3, bias=False)
model.second.weight, model.head = model.first.weight, torch.nn.Parameter(torch.ones(3))
model.frozen = model.shift = torch.ones(3)
tw.load({str(folder)!r}).bind(model)(torch.ones(1, 3))["score"].backward()
print(model.head.grad.shape, "tilewright._compiler" in sys.modules)
"""
    assert run(sys.executable, "-c", program) == "torch.Size([3]) False\n"


def test_batch_norm_updates_the_modules_statistics():
    model, x = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4)), torch.randn(8, 3)
    eager, lib = copy.deepcopy(model), built(model, x)
    for function in (lib, eager):
        (function(x).sin().sum() + function(2 * x).cos().sum()).backward()
    assert_close((model.state_dict(), grads(model)), (eager.state_dict(), grads(eager)))
    assert not model[1].running_mean.requires_grad
    with pytest.raises(tw.ArgumentError, match="the module '1' has eps=0.1, but had 1e-05"):
        lib.bind(nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4, eps=0.1)))


def test_spectral_norm_iterates_on_the_modules_vectors():
    model, x = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 2, bias=False)), torch.ones(3)
    eager = copy.deepcopy(model)
    for function in (built(model, x), eager):
        (function(x).sin().sum() + function(x).sum()).backward()
    assert_close((model.state_dict(), grads(model)), (eager.state_dict(), grads(eager)))


def test_the_backward_of_dropout_has_the_mask_of_its_own_forward():
    a, b = (torch.ones(64, requires_grad=True) for _ in range(2))
    lib = built(nn.Dropout(0.5), a)
    first, second = lib(a), lib(b)
    (first.sum() + second.sum()).backward()
    assert not torch.equal(first, second)
    assert_close((a.grad, b.grad), (first, second))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.hidden = nn.Parameter(torch.randn(3)), (torch.ones(3), torch.zeros(3))
        self.penalty = 0.0

    def forward(self, x):
        h, c = self.hidden
        self.hidden = (h * self.gain + x).tanh(), c + h
        self.penalty = self.gain.square().sum()
        return self.hidden[0] + c


def test_tensors_that_a_call_assigns_to_the_module_keep_their_gradients():
    model, xs = Recurrent(), torch.randn(3, 3)
    eager, start = copy.deepcopy(model), model.hidden[0]
    for module, function in ((model, built(model, xs[0])), (eager, eager)):
        ([function(x) for x in xs][-1].sum() + module.penalty).backward()
    assert_close((model.gain.grad, model.hidden), (eager.gain.grad, eager.hidden))
    assert start.tolist() == [1, 1, 1]


def test_a_function_reads_its_variables_again_and_equal_memory_is_not_a_tie():
    w = torch.randn(3, requires_grad=True)
    constant = w.detach()
    lib = built(lambda x: (x * w * constant).sum(), torch.ones(3))
    for _ in range(2):
        lib(torch.ones(3)).backward()
        assert_close(w.grad, constant)
        w = torch.randn(3, requires_grad=True)


SHARED = torch.ones(3, requires_grad=True)


class Unusual(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.log = nn.Parameter(torch.ones(3)), []

    def reads_a_global(self, x):
        return x * self.gain * SHARED

    def clamps(self, x):
        self.gain.data.clamp_(0, 1)
        return x * self.gain

    def hooks(self, x):
        if (y := x * self.gain).requires_grad:
            y.register_hook(torch.neg)
        return y

    def logs(self, x):
        self.log.append(x * self.gain)
        return x + self.gain


@pytest.mark.parametrize(
    ("method", "text"),
    [
        ("reads_a_global", r"a trainable tensor of shape \[3\] that is not one of its attributes"),
        ("clamps", "changes a tensor that has a gradient in place, under no_grad"),
        ("hooks", "calls register_hook, but a library computes all its gradients at once"),
        ("logs", "keeps a tensor that has a gradient in log.0"),
    ],
)
def test_a_gradient_that_would_be_lost_is_refused(method, text):
    with pytest.raises(tw.AlgorithmError, match=text):
        tw.from_torch(getattr(Unusual(), method), torch.ones(3), grad=True)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x + 0)
    backward = staticmethod(lambda ctx, gradient: -gradient)


class Scaled(nn.Module):
    def forward(self, x):
        with torch.no_grad():
            scale = x.abs().max()
        return x / scale


def test_an_import_that_lost_how_its_gradients_flow_is_not_differentiated():
    x, text = torch.ones(3), "which its import did not record.*with grad=True"
    for model in (Scaled(), Reversed.apply):
        with pytest.raises(tw.AlgorithmError, match=text):
            tw.build(tw.from_torch(lambda x, model=model: model(x), x), gradient=True)
    with pytest.raises(tw.AlgorithmError, match=text):
        tw.build(tw.from_torch(torch.export.export(Scaled(), (x,))), gradient=True)
    for differentiate in (tw.gradient, tw.gradient_pair):
        with pytest.raises(tw.AlgorithmError, match=text):
            differentiate(tw.from_torch(Reversed.apply, x))


def test_an_argument_that_has_a_gradient_cannot_be_changed_in_place():
    with pytest.raises(tw.AlgorithmError, match="changes its argument input in place, and that"):
        tw.from_torch(nn.ReLU(inplace=True), torch.ones(3, requires_grad=True) * 2, grad=True)


def test_an_exported_program_trains_the_module_that_it_is_bound_to():
    model, x = Tied(), torch.randn(2, 3)
    lib = tw.build(tw.from_torch(torch.export.export(model, (x,)), grad=True), target="cpu")
    eager = copy.deepcopy(model)
    for function in (lib.bind(model), eager):
        loss_of(function(x)).backward()
    assert_close(grads(model), grads(eager))
