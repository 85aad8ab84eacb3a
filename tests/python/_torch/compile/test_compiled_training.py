"""Models train under torch.compile as in eager, with both passes on our kernels."""

import subprocess
import sys
from pathlib import Path

import pytest
from compiling import DEVICES, assert_trains_as_eager, compiled, ops_of_pytorch, torch
from torch.utils.checkpoint import checkpoint

import tilewright as tw

nn, F, assert_close = torch.nn, torch.nn.functional, torch.testing.assert_close


class TiedLanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.head = nn.Embedding(11, 8, padding_idx=0), nn.Linear(8, 11, bias=False)
        self.head.weight, self.unused = self.tokens.weight, nn.Linear(2, 2)

    def forward(self, ids):
        return F.cross_entropy(self.head(self.tokens(ids[:-1]).tanh()), ids[1:], ignore_index=3)


@pytest.mark.parametrize("device", DEVICES)
def test_tied_weights_train_and_pytorch_computes_nothing(device):
    model, ids = TiedLanguageModel().to(device), torch.tensor([1, 0, 3, 1, 9, 0, 2], device=device)
    fast, one = assert_trains_as_eager(model, ids), torch.ones((), device=device)
    ran = ops_of_pytorch(lambda: torch.autograd.grad(fast(ids), model.head.weight, one))
    assert ran == set()


@pytest.mark.parametrize("device", DEVICES)
def test_batch_norm_keeps_its_running_statistics_and_may_run_twice_before_backward(device):
    model = nn.Sequential(nn.BatchNorm1d(3, momentum=0.3), nn.ReLU(inplace=True)).to(device)
    x = torch.randn(6, 3, 2, device=device, requires_grad=True)

    def twice(run):
        return lambda x: run(x) * run(x + x * x)

    twin = nn.Sequential(nn.BatchNorm1d(3, momentum=0.3), nn.ReLU()).to(device)
    got, wanted = twice(compiled(model))(x), twice(twin)(x)
    assert_close((got, model.state_dict()), (wanted, twin.state_dict()))
    assert_close(
        torch.autograd.grad(got.sum(), [x, *model.parameters()]),
        torch.autograd.grad(wanted.sum(), [x, *twin.parameters()]),
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize("device", DEVICES)
def test_the_gradient_of_a_dropout_uses_the_mask_of_its_own_call(device):
    fast = compiled(nn.Dropout(0.75))
    xs = [torch.ones(200, device=device, requires_grad=True) for _ in range(2)]
    ys = [fast(x) for x in xs]
    (ys[0] + ys[1]).sum().backward()
    assert {*ys[0].tolist()} == {0, 4} and not ys[0].equal(ys[1])
    assert_close([x.grad for x in xs], [y.detach() for y in ys])


@pytest.mark.parametrize("device", DEVICES)
def test_autocast_gives_float32_gradients_of_16_bit_products(device):
    class Mixed(nn.Linear):
        def forward(self, x):
            with torch.autocast(device, torch.bfloat16):
                return super().forward(x)

    x = torch.randn(4, 8, device=device, requires_grad=True)
    fast = assert_trains_as_eager(Mixed(8, 8).to(device), x, tolerance=2e-2)
    assert fast(x).dtype == torch.bfloat16


def test_the_ops_that_eager_chooses_on_a_gpu_train_too():
    """They have no CPU kernels, so their plain forms are the reference."""
    aten = torch.ops.aten

    def fused(q, bias, weight, mean, variance):
        y = aten._scaled_dot_product_cudnn_attention(q, q, q, None, True, 0.0, True)[0]
        y = y + aten._scaled_dot_product_efficient_attention(q, q, q, bias, True)[0]
        return torch.cudnn_batch_norm(y, weight, weight, mean, variance, True, 0.1, 1e-5)[0]

    def plain(q, bias, weight, mean, variance):
        y = F.scaled_dot_product_attention(q, q, q, is_causal=True)
        y = y + F.scaled_dot_product_attention(q, q, q, bias)
        return F.batch_norm(y, mean, variance, weight, weight, training=True)

    trained = [
        torch.randn(shape, requires_grad=True) for shape in ([1, 2, 4, 8], [1, 2, 4, 4], [2])
    ]
    sides = [[*trained, torch.zeros(2), torch.ones(2)] for _ in range(2)]
    got, wanted = compiled(fused)(*sides[0]), plain(*sides[1])
    given = torch.randn_like(got)
    gradients = [torch.autograd.grad(y, trained, given) for y in (got, wanted)]
    assert_close(
        (got, gradients[0], sides[0]), (wanted, gradients[1], sides[1]), rtol=1e-4, atol=1e-4
    )


def test_dynamic_shapes_compile_both_passes_once():
    def function(x, w):
        return (x * w).sin().sum(1) / x.shape[0]

    def inputs(rows, columns):
        return torch.randn(rows, columns, requires_grad=True), torch.randn(columns).requires_grad_()

    fast = assert_trains_as_eager(function, *inputs(4, 6), dynamic=True)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_trains_as_eager(function, *inputs(9, 2), make=lambda _: fast)


def test_a_checkpoint_saves_nothing_from_inside_it():
    def block(x, w):
        return (x @ w).tanh() @ w.T

    def saved_shapes(function):
        shapes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda it: shapes.append(it.numel()) or it, lambda it: it
        ):
            function(x, w)
        return shapes

    x, w = torch.randn(7, 16, requires_grad=True), torch.randn(16, 24).div(4).requires_grad_()
    fast = assert_trains_as_eager(lambda *it: checkpoint(block, *it, use_reentrant=False), x, w)
    assert 7 * 24 not in saved_shapes(fast)
    assert 7 * 24 in saved_shapes(compiled(block))


def test_a_model_in_eval_mode_saves_only_its_arguments_and_still_has_gradients():
    model, x = nn.Sequential(nn.Linear(4, 5), nn.Tanh()).eval(), torch.randn(3, 4)
    saved, fast = [], compiled(model)
    with torch.autograd.graph.saved_tensors_hooks(lambda it: saved.append(it) or it, lambda it: it):
        fast(x)
    assert {it.data_ptr() for it in saved} == {it.data_ptr() for it in (x, *model.parameters())}
    assert_trains_as_eager(model, x, make=lambda _: fast)


def test_a_compiled_step_may_call_backward_itself():
    def step(x):
        (x * x).sum().backward()

    x = torch.randn(3, requires_grad=True)
    compiled(step)(x)
    assert_close(x.grad, 2 * x)
    y = compiled(torch.sin)(x).sum()
    frames = torch._dynamo.utils.counters["frames"]
    before = frames["total"]
    torch.compile(lambda: y.backward(), backend="eager")()
    assert frames["total"] - before <= 2  # The lambda's two halves, and none of ours.


def test_an_op_that_is_left_to_pytorch_is_differentiated_by_it():
    def function(x):
        return torch.linalg.matrix_exp(x * 0.5).t() * x

    with pytest.warns(tw.UnsupportedWarning, match="matrix_exp.* is not supported"):
        assert_trains_as_eager(function, torch.randn(3, 3, requires_grad=True))


def test_a_sparse_gradient_stays_sparse():
    table = nn.Embedding(5, 2, sparse=True)
    with pytest.warns(tw.UnsupportedWarning, match="has a sparse gradient"):
        compiled(table)(torch.tensor([1, 1, 4])).sum().backward()
    assert table.weight.grad.is_sparse
    assert table.weight.grad.to_dense()[:, 0].tolist() == [0, 2, 0, 0, 1]


def penalty_gradient(run, weight, x):
    y = run(x)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    return torch.autograd.grad(y.mean() + slope.square().sum(), weight)


def test_second_order_gradients_are_pytorchs_or_raise():
    w, x = torch.randn(4, requires_grad=True), torch.randn(3, 4, requires_grad=True)

    def both(x, y):
        return (x * w).tanh() * y

    fast = compiled(both)
    with pytest.warns(tw.UnsupportedWarning, match="create_graph=True"):
        got = penalty_gradient(lambda x: fast(x, x.sin()), w, x)
    assert_close(got, penalty_gradient(lambda x: both(x, x.sin()), w, x))
    with pytest.raises(tw.Error, match="create_graph=True .* draws random numbers"):
        penalty_gradient(compiled(lambda x: (x * w) * torch.rand(3, 4)), w, x)


def test_two_processes_average_their_gradients_with_distributed_data_parallel(tmp_path):
    script = Path(__file__).with_name("data_parallel.py")
    command = [sys.executable, script, tmp_path / "rendezvous"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("trained") == 2
