"""`torch.compile(model, backend="tilewright")`."""

import inspect
import subprocess
import sys

import pytest
from compiling import DEVICES, compiled, ops_of_pytorch

import tilewright as tw

torch = pytest.importorskip("torch")
nn, assert_close = torch.nn, torch.testing.assert_close


@pytest.mark.parametrize("device", DEVICES)
def test_a_model_runs_on_our_kernels_alone_and_sees_changed_weights(device):
    model = nn.Sequential(nn.Linear(6, 5), nn.LayerNorm(5), nn.GELU()).to(device).eval()
    fast, x = compiled(model), torch.randn(3, 6, device=device)
    assert_close(fast(x), model(x))  # Gradients are left enabled, as users often leave them.
    assert ops_of_pytorch(fast, x) == set()
    with torch.compiler.set_stance("fail_on_recompile"):
        model[0].weight.data.mul_(-2)
        assert_close(fast(x), model(x))
        model.load_state_dict({key: it + 1 for key, it in model.state_dict().items()}, assign=True)
        assert_close(fast(x), model(x))


@pytest.mark.parametrize("device", DEVICES)
def test_dynamic_shapes_and_integers_compile_once(device):
    def function(x, shift):
        ramp = torch.arange(x.shape[0], device=x.device)[:, None] + shift
        return (x + ramp).softmax(-1)[1:] / x.shape[1], x.shape[0] * 2

    fast = compiled(function, dynamic=True)
    fast(torch.randn(4, 6, device=device), 9)
    with torch.compiler.set_stance("fail_on_recompile"), tw.profile() as profile:
        for rows, columns, shift in [(5, 7, 3), (33, 2, 100)]:
            x = torch.randn(rows, columns, device=device)
            assert_close(fast(x, shift), function(x, shift))
    assert profile.kernels


def test_it_reports_what_it_leaves_to_pytorch_and_leaves_no_more():
    def function(x):
        power = torch.linalg.matrix_exp(x.sin().t())
        return power.t() * 2 + x

    line = inspect.getsourcelines(function)[1] + 1
    fast, x = compiled(function), torch.randn(4, 4)
    with pytest.warns(tw.UnsupportedWarning, match=rf"^{__file__}:{line}: .*matrix_exp.* is not"):
        assert_close(fast(x), function(x))
    with tw.profile() as profile:
        ran = ops_of_pytorch(fast, x)
    assert "aten::linalg_matrix_exp" in ran and "aten::sin" not in ran
    assert [kernel.lines for kernel in profile.kernels] == [
        (f"{__file__}:{line + n}",) for n in (0, 1)
    ]


def test_a_size_from_data_is_left_to_pytorch():
    def function(x):
        return (x * 2)[x > 0].sum() + x

    x = torch.randn(9)
    with (
        torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True),
        pytest.warns(tw.UnsupportedWarning, match="aten.index"),
    ):
        assert_close(compiled(function, fullgraph=True)(x), function(x))


def test_changes_in_place_and_views_of_results_behave_as_in_eager():
    def function(total, x):
        total[1:].add_(x.sum(0)[1:])
        y = x * 2
        return y, y.t()[1:], x[0]

    total, x = torch.ones(3), torch.randn(2, 3)
    wanted_total = total.clone()
    got, wanted = compiled(function)(total, x), function(wanted_total, x)
    assert_close((total, got), (wanted_total, wanted), check_stride=True)
    got[0].zero_()
    assert not got[1].any()
    assert got[2].data_ptr() == x.data_ptr()


def test_options_choose_the_target_and_a_wrong_one_is_named():
    x = torch.randn(4, 40)
    with tw.profile() as profile:
        assert_close(compiled(torch.sigmoid, options={"target": "emulate:sm_90a"})(x), x.sigmoid())
    assert [kernel.floor_seconds for kernel in profile.kernels] == [None]
    with pytest.raises(Exception, match="tilewright has no 'tagret'. It takes target"):
        compiled(torch.tanh, options={"tagret": "cpu"})(x)


def test_pytorch_finds_the_backend_with_no_import_and_from_torch_works_after_a_compile():
    code = (
        "import torch; print(torch.compiler.list_backends());"
        "torch.compile(torch.sin, backend='eager')(torch.ones(2));"
        "import tilewright as tw; tw.from_torch(torch.sin, torch.ones(2))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "'tilewright'" in done.stdout


def test_a_torch_function_subclass_is_applied_once():
    class Adding(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            func = torch.add if func is torch.mul else func
            return super().__torch_function__(func, types, args, kwargs or {})

    result = compiled(lambda x: torch.mul(x, 3).neg())(torch.ones(2).as_subclass(Adding))
    assert type(result) is Adding and result.tolist() == [-4, -4]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_norm_first", [False, True])
@torch.no_grad()
def test_encoder_layers_in_eval_mode_are_ours(is_norm_first, device):
    activation = "gelu" if is_norm_first else "relu"
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.1, activation, 1e-5, True, is_norm_first)
    layer, x = layer.to(device).eval(), torch.randn(2, 3, 8, device=device)
    hidden = torch.ones(3, 3, dtype=torch.bool, device=device).triu(1)

    def function(x):
        if is_norm_first:
            return layer(x, hidden), layer.self_attn(x, x, x, hidden[1:])
        return layer(x), layer(x, None, hidden[1:])

    assert_close(compiled(function)(x), function(x), atol=1e-3 if x.is_cuda else 1e-5, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_flash_attention_is_ours_and_causal_from_the_lower_right(device):
    flash = torch.ops.aten._scaled_dot_product_flash_attention
    q, k, v = (torch.randn(1, 1, rows, 8, device=device).half() for rows in (2, 6, 6))
    seen = torch.ones(2, 6, device=device).tril(4).bool()
    wanted = nn.functional.scaled_dot_product_attention(q, k, v, seen)
    got = compiled(lambda *given: flash(*given, is_causal=True)[0])(q, k, v)
    assert_close(got, wanted, atol=2e-3, rtol=2e-3)


def test_the_target_is_that_of_the_tensors_own_gpu(monkeypatch):
    from tilewright._torch.compile import _target_for

    cards = [(9, 0), (8, 6), (12, 0), (6, 1)]
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: cards[device.index])
    assert [_target_for(torch.device("cuda", n)) for n in (0, 1)] == ["sm_90a", "sm_86"]
    with pytest.raises(tw.BuildError, match="no target for cuda:3, an sm_61"):
        _target_for(torch.device("cuda", 3))


@pytest.mark.parametrize(
    "step", ["split.why_unsupported", "split.import_graph", "tw.build", "Split", "decompositions"]
)
def test_a_failure_of_ours_leaves_the_work_to_pytorch(step, monkeypatch):
    def fail(*args, **kwargs):
        raise tw.InternalError("a bug")

    monkeypatch.setattr(f"tilewright._torch.compile.{step}", fail)
    x = torch.randn(3)
    with pytest.warns(tw.UnsupportedWarning, match="InternalError: a bug"):
        assert_close(compiled(lambda x: x.sin() + 1)(x), x.sin() + 1)


def test_a_wrong_target_is_an_error_and_no_reason_to_fall_back():
    with pytest.raises(Exception, match="BuildError: there is no target 'sm_1'"):
        compiled(torch.tanh, options={"target": "sm_1"})(torch.ones(2))
