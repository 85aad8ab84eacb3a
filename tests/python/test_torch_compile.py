"""`torch.compile(model, backend="tilewright")`."""

import copy
import inspect
import subprocess
import sys
import warnings

import pytest

import tilewright as tw

torch = pytest.importorskip("torch")
nn, assert_close = torch.nn, torch.testing.assert_close

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(autouse=True)
def _fresh(one_instruction_set):
    torch.compiler.reset()
    torch.manual_seed(0)
    warnings.simplefilter("error", tw.UnsupportedWarning)


def compiled(model, **settings):
    return torch.compile(model, backend="tilewright", **settings)


def ops_of_pytorch(function, *arguments):
    """Those that ran, but for the ones that only make or view a tensor."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function(*arguments)
    ran = {event.name for event in profile.events() if event.name.startswith("aten::")}
    free = ("empty", "view", "as_strided", "detach", "permute", "alias")
    return {name for name in ran if not any(word in name for word in free)}


@pytest.mark.parametrize("device", DEVICES)
def test_a_model_runs_on_our_kernels_alone_and_sees_changed_weights(device):
    model = nn.Sequential(nn.Linear(6, 5), nn.LayerNorm(5), nn.GELU()).to(device).eval()
    fast, x = compiled(model), torch.randn(3, 6, device=device)
    assert_close(fast(x), model(x))  # With gradients left on, as people do.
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


@pytest.mark.parametrize("last", [nn.Tanh(), nn.Dropout(), nn.BatchNorm1d(3)], ids=type)
def test_gradients_are_eagers(last):
    warnings.simplefilter("ignore", tw.UnsupportedWarning)
    model = nn.Sequential(nn.Linear(4, 3), last)
    twin, x = copy.deepcopy(model), torch.randn(5, 4)
    fast, results = compiled(model), []
    for run in (fast, twin):
        torch.manual_seed(1)
        results.append(run(x))
    assert_close(*results)
    with pytest.warns(tw.UnsupportedWarning, match="the backward pass is not supported"):
        (results[0] * x[:, :3]).sum().backward()
    (results[1] * x[:, :3]).sum().backward()
    assert_close([it.grad for it in model.parameters()], [it.grad for it in twin.parameters()])
    assert_close(model.state_dict(), twin.state_dict())


def test_options_choose_the_target_and_a_wrong_one_is_named():
    x = torch.randn(4, 40)
    with tw.profile() as profile:
        assert_close(compiled(torch.sigmoid, options={"target": "emulate:sm_90a"})(x), x.sigmoid())
    assert [kernel.floor_seconds for kernel in profile.kernels] == [None]
    with pytest.raises(Exception, match="tilewright has no 'tagret'. It takes target"):
        compiled(torch.tanh, options={"tagret": "cpu"})(x)


def test_pytorch_finds_the_backend_with_no_import():
    code = "import torch; print(torch.compiler.list_backends())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "'tilewright'" in done.stdout
