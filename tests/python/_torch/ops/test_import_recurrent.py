"""nn.LSTM, nn.GRU and nn.RNN become scans, whatever their length."""

import copy

import pytest
from eager import interpreted, runner, torch
from targets import gpu_targets
from torch.export import Dim
from torch.utils._pytree import tree_leaves, tree_map

import tilewright as tw

nn = torch.nn


def assert_like_eager(got, layer, *inputs, tolerance=2e-6):
    """Compares with the layer in float64."""
    with torch.no_grad():
        wanted = copy.deepcopy(layer).cpu().double()(*tree_map(lambda x: x.cpu().double(), inputs))
    for ours, theirs in zip(tree_leaves(got), tree_leaves(wanted), strict=True):
        torch.testing.assert_close(ours.cpu().double(), theirs, rtol=0, atol=tolerance)


def starts_for(layer, *batch):
    count = layer.num_layers * (1 + layer.bidirectional)
    hidden = torch.randn(count, *batch, layer.proj_size or layer.hidden_size)
    is_lstm = isinstance(layer, nn.LSTM)
    return (hidden, torch.randn(count, *batch, layer.hidden_size)) if is_lstm else hidden


FORMS = {
    "lstm": (lambda: nn.LSTM(3, 4, 2, batch_first=True, dropout=0.5), (2, 5), None),
    "projected": (lambda: nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2), (5, 2), (2,)),
    "projected, no bias": (lambda: nn.LSTM(3, 4, bias=False, proj_size=1), (5,), ()),
    "gru": (lambda: nn.GRU(3, 4, 2, batch_first=True, bidirectional=True), (2, 5), (2,)),
    "gru, no bias": (lambda: nn.GRU(3, 1, bias=False, bidirectional=True), (1, 1), None),
    "tanh": (lambda: nn.RNN(3, 4, bidirectional=True), (5,), None),
    "relu": (lambda: nn.RNN(3, 4, 2, nonlinearity="relu"), (5, 1), (1,)),
}


@pytest.mark.parametrize(("make", "leading", "batch"), FORMS.values(), ids=FORMS)
def test_every_form_of_layer_means_what_eager_does(make, leading, batch):
    layer, x = make().eval(), torch.randn(*leading, 3)
    inputs = (x,) if batch is None else (x, starts_for(layer, *batch))
    got = interpreted(tw.from_torch(layer, inputs), *tree_leaves(inputs))
    assert_like_eager(got, layer, *inputs, tolerance=1e-12)


@pytest.mark.parametrize("target", ["cpu", *gpu_targets("sm_90a")])
def test_the_length_and_the_batch_can_be_dynamic(target):
    layer = nn.LSTM(5, 20, batch_first=True, bidirectional=True).eval()
    shapes = ({0: Dim("batch", max=8), 1: Dim("length")},)
    run = runner(tw.from_torch(layer, torch.randn(3, 9, 5), shapes), target)
    for batch, length in ((1, 1), (3, 9), (2, 35)):
        x = torch.randn(batch, length, 5)
        assert_like_eager(run(x), layer, x)


def test_the_pipeline_does_not_grow_with_the_length():
    layer = nn.GRU(3, 4).eval()
    short, long = (str(tw.from_torch(layer, torch.empty(n, 2, 3))) for n in (777, 777_777))
    assert long.replace("777777", "777") == short


def test_an_exported_layer_becomes_a_scan_too():
    layer, x = nn.LSTM(3, 4, bidirectional=True).eval(), torch.randn(3, 2, 3)
    pipeline = tw.from_torch(torch.export.export(layer, (x,)))
    assert str(pipeline).count("last(") == 2
    assert_like_eager(interpreted(pipeline, x), layer, x, tolerance=1e-12)


def test_torch_compile_takes_a_layer_and_its_gradient():
    layer, x = nn.GRU(3, 4), torch.randn(3, 2, 3)
    with torch._dynamo.config.patch(allow_rnn=True):
        got = torch.compile(layer, backend="tilewright", fullgraph=True)(x)
    assert_like_eager(got, layer, x)
    with tw.profile() as profile:
        ours = torch.autograd.grad(got[0].sum(), layer.weight_hh_l0)
    assert profile.kernels
    torch.testing.assert_close(ours, torch.autograd.grad(layer(x)[0].sum(), layer.weight_hh_l0))


ON_A_GPU = {
    "one block": (lambda: nn.GRU(80, 128, bidirectional=True), (40, 32)),
    "a cluster": (lambda: nn.LSTM(96, 256, 2, batch_first=True), (16, 40)),
    "odd sizes": (lambda: nn.LSTM(33, 203, bidirectional=True), (9, 5)),
    "projected": (lambda: nn.LSTM(64, 256, proj_size=128), (9, 3)),
    "launched": (lambda: nn.LSTM(64, 640), (9, 24)),
}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(("make", "leading"), ON_A_GPU.values(), ids=ON_A_GPU)
def test_layers_on_a_gpu(make, leading, dtype):
    layer = make().eval().to("cuda", dtype)
    x = torch.randn(*leading, layer.input_size, device="cuda", dtype=dtype)
    library = tw.build(tw.from_torch(layer, x, tf32=False))
    got = library(x)
    assert all(each.dtype == dtype for each in tree_leaves(got))
    assert_like_eager(got, layer, x, tolerance=5e-6 if dtype == torch.float32 else 3e-3)
