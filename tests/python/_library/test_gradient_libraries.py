"""Libraries that are built with their gradient, and the custom ops that are made of them."""

import numpy as np
import pytest

import tilewright as tw

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

pytestmark = pytest.mark.usefixtures("one_instruction_set")


def gated(kind=tw.Input, dtype=tw.f32):
    """y = scale * tanh(x w), and the sum of the squares of x."""
    rows = tw.Dim("M")
    x, w, scale = tw.Input("x", dtype, [rows, 3]), kind("w", dtype, [3]), tw.Scalar("scale", dtype)
    i, k = tw.Axis("i", rows), tw.Axis("k", 3)
    dot, y, energy = tw.Func("dot"), tw.Func("y"), tw.Func("energy")
    dot[i] = tw.sum(k, x[i, k] * w[k])
    y[i] = scale * tw.tanh(dot[i])
    energy[()] = tw.sum([i, k], x[i, k] * x[i, k])
    return tw.Pipeline("gated", [x, w, scale], [y, energy])


def eager(x, w, scale):
    return scale * (x @ w).tanh(), x.square().sum()


def leaves(rows=5, dtype=torch.float32, device="cpu"):
    random = torch.Generator().manual_seed(rows)
    shapes = [(rows, 3), (3,)]
    return [
        torch.randn(it, generator=random, dtype=dtype).to(device).requires_grad_() for it in shapes
    ]


def gradients(function, tensors, *others):
    y, energy = function(*tensors, *others)
    return torch.autograd.grad(y.cos().sum() + energy, [it for it in tensors if it.requires_grad])


@pytest.fixture(scope="module")
def library():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_CPU_LEVEL", "avx512")
        return tw.build(gated(), target="cpu", gradient=True)


@pytest.fixture(scope="module")
def loaded(library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gated")
    library.save(folder)
    return tw.load(folder)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_call_is_differentiable(library, device):
    lib = library if device == "cpu" else tw.build(gated(), gradient=True)
    assert lib.pipelines == ["gated", "gated_forward", "gated_backward"]
    for rows in (1, 7):
        tensors = leaves(rows, device=device)
        assert_close(gradients(lib, tensors, 1.5), gradients(eager, tensors, 1.5))


def test_a_call_without_gradients_runs_the_pipeline_itself(loaded):
    x, w = leaves()
    with tw.profile() as profile, torch.no_grad():
        assert not loaded(x, w, 2.0)[0].requires_grad
    assert len(profile.kernels) == loaded.launches
    got = loaded(x.detach().numpy(), w.detach().numpy(), 2.0)
    np.testing.assert_allclose(got[0], eager(x, w, 2.0)[0].detach(), rtol=1e-5)


def test_unused_results_and_constant_arguments_are_as_in_eager(loaded):
    x, w = leaves()
    loaded(x, w, 2.0)[1].backward()
    assert w.grad is None
    assert_close(x.grad, 2 * x)
    y, energy = loaded(x.detach(), w, scale=2.0)
    assert (y.requires_grad, energy.requires_grad) == (True, False)


def test_strided_arguments_and_broadcast_gradients_are_copied(library):
    for _ in range(2):  # The second call knows which tensors to copy.
        x, w = leaves()
        got, want = (
            torch.autograd.grad(f(x.t().contiguous().t(), w, 1.0)[0].sum(), [x, w])
            for f in (library, eager)
        )
        assert_close(got, want)


def test_the_passes_are_ordinary_pipelines(loaded):
    (derivative,) = loaded.manifest["derivatives"]
    assert derivative["gradients"] == {"x": "d_x", "w": "d_w"}
    forward, backward = (it["tensors"] for it in loaded.manifest["pipelines"][1:])
    x, w = leaves()
    known = {"x": x.detach(), "w": w.detach()}
    outputs = [it["name"] for it in forward if it["role"] == "output"]
    assert outputs == ["y", "energy", *derivative["saved"]]
    known |= zip(outputs, loaded["gated_forward"](**known, scale=1.0), strict=True)
    known |= {"d_y": torch.ones(5), "d_energy": torch.tensor(0.0)}
    got = loaded["gated_backward"](
        *(known[it["name"]] for it in backward if it["role"] == "input"), 1.0
    )
    assert_close(got, torch.autograd.grad(eager(x, w, 1.0)[0].sum(), [x, w]))


def test_a_dim_that_the_backward_cannot_see_is_saved():
    n = tw.Dim("N")
    x, i, y = tw.Input("x", tw.f32, [n]), tw.Axis("i", n), tw.Func("y")
    y[()] = tw.sum(i, 3 * x[i])
    lib = tw.build(tw.Pipeline("total", [x], [y]), target="cpu", gradient=True)
    for size in (0, 4):
        given = torch.ones(size, requires_grad=True)
        lib(given).backward()
        assert given.grad.tolist() == [3] * size


def test_no_gradient_is_dropped(library):
    x, w = leaves()
    only_x = tw.build(gated(), target="cpu", gradient=["x"])
    assert_close(gradients(only_x, [x, w.detach()], 1.0), gradients(eager, [x, w.detach()], 1.0))
    with pytest.raises(
        tw.ArgumentError, match="'w' requires a gradient, but the library was built"
    ):
        only_x(x, w, 1.0)
    with pytest.raises(tw.ArgumentError, match="create_graph=True is not supported"):
        torch.autograd.grad(library(x, w, 1.0)[0].sum(), x, create_graph=True)
    with pytest.raises(tw.ArgumentError, match="out cannot be given"):
        library(x, w, 1.0, out=(torch.empty(5), torch.empty(())))


def test_a_weight_is_shared_by_the_passes():
    lib, (x, w) = tw.build(gated(tw.Weight), target="cpu", gradient=True), leaves()
    lib.set_weights(w=w.detach())
    assert_close(gradients(lib, [x], 1.0), gradients(eager, [x, w.detach()], 1.0))
    y, _ = lib(x, 1.0)
    lib.set_weights(w=w)
    with pytest.raises(tw.ArgumentError, match="new weights since the forward pass"):
        y.sum().backward()
    with pytest.raises(tw.ArgumentError, match="holds a copy of weights that require a gradient"):
        lib(x, 1.0)


def test_an_update_that_has_a_gradient_raises_only_if_it_is_needed():
    total, x = tw.Input("total", tw.f32, [2]), tw.Input("x", tw.f32, [2])
    i, added, y = tw.Axis("i", 2), tw.Func("added"), tw.Func("y")
    added[i], y[i] = total[i] + x[i], total[i] * x[i]
    pipeline = tw.Pipeline("tally", [total, x], [tw.update(total, [0], added), y])
    state, given = torch.tensor([2.0, 3.0]), torch.ones(2, requires_grad=True)
    same, product = tw.build(pipeline, target="cpu", gradient=True)(state, given)
    product.sum().backward()
    assert same is state
    assert (state.tolist(), given.grad.tolist()) == ([3, 4], [2, 3])
    with pytest.raises(tw.ArgumentError, match="tally's update of 'total' computes no gradient"):
        state.sum().backward()
    with pytest.raises(tw.BuildError, match="updates 'total' in place, so that input can have no"):
        tw.explain(pipeline, target="cpu", gradient=["total"])


def test_tune_gives_a_schedule_for_each_pass_and_explain_shows_each():
    pipeline = tw.ops.relu(M=4, N=8, dtype=tw.f32)
    with pytest.warns(match="measured nothing"):
        schedules = tw.tune(pipeline, target="cpu", gradient=True, budget=0)
    assert ["d_x." in str(it) for it in schedules] == [False, False, True]
    text = tw.explain(pipeline, [None, None, "d_x.split(j, 2)"], "cpu", gradient=True, kernel="d_x")
    assert "d_x.split(j, 2)" in text
    assert "relu_forward" not in text
    lib = tw.build(pipeline, schedules, "cpu", gradient=True)
    assert "d_x." in lib["relu_backward"].schedule


def test_mistakes_are_named():
    with pytest.raises(tw.BuildError, match="no pipeline has a float argument 'xx'.*Did you mean"):
        tw.build(gated(), gradient=["xx"])
    with pytest.raises(tw.BuildError, match="gradient is 'x', but must be True, False or a list"):
        tw.build(gated(), gradient="x")
    with pytest.raises(tw.BuildError, match="a list for gated, gated_forward, gated_backward"):
        tw.build(gated(), [None, None], gradient=True)
    x, y = tw.Input("x", tw.f32, [2]), tw.Func("y")
    y[()] = x[0] > x[1]
    with pytest.raises(tw.BuildError, match="no result depends differentiably on an input"):
        tw.build(tw.Pipeline("compare", [x], [y]), gradient=True)


def test_a_custom_op_derives_its_backward_and_a_second_one():
    op = tw.custom_op("derived::gated", tw.build(gated(dtype=tw.f64), target="cpu"))
    x, w = leaves(2, torch.float64)
    torch.library.opcheck(op, (x, w, 1.5))
    assert torch.autograd.gradcheck(lambda x, w: op(x, w, 1.5), (x, w))
    first = [
        torch.autograd.grad(f(x, w, 1.5)[0].sum(), [x, w], create_graph=True) for f in (op, eager)
    ]
    assert_close(*(torch.autograd.grad((dx.square().sum() + dw.sum()), [x, w]) for dx, dw in first))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.gpu)])
def test_a_loaded_custom_op_trains_under_torch_compile(loaded, backend):
    op = tw.custom_op(f"derived::loaded_{backend}", loaded)
    compiled = torch.compile(
        lambda x, w: op(2 * x, w, 1.5), backend=backend, fullgraph=True, dynamic=True
    )
    for rows in (4, 6):
        tensors = leaves(rows)
        assert_close(
            gradients(compiled, tensors), gradients(lambda x, w: eager(2 * x, w, 1.5), tensors)
        )


@pytest.mark.filterwarnings("error:Dynamo")
def test_a_compiled_function_calls_a_library_as_it_is(loaded):
    graphs, tensors = [], leaves()

    def backend(graph, examples):
        graphs.append(graph)
        return graph

    compiled = torch.compile(lambda x, w: loaded(2 * x, w, 1.5), backend=backend)
    assert_close(
        gradients(compiled, tensors), gradients(lambda x, w: eager(2 * x, w, 1.5), tensors)
    )
    assert len(graphs) == 1


def test_a_derived_backward_follows_the_librarys_weights():
    lib, (x, w) = tw.build(gated(tw.Weight), target="cpu"), leaves()
    op = tw.custom_op("derived::weighted", lib)
    for weight in (w.detach(), -2 * w.detach()):
        lib.set_weights(w=weight)
        assert_close(gradients(op, [x], 1.0), gradients(eager, [x, weight], 1.0))
    lib.set_weights(w=w)
    y, _ = op(x, 1.0)
    with pytest.raises(tw.ArgumentError, match="holds a copy of weights that require a gradient"):
        y.sum().backward()


def test_a_backward_that_is_registered_later_wins(loaded):
    op, (x, w) = tw.custom_op("derived::overridden", loaded), leaves()
    op.register_autograd(lambda ctx, *gradients: (torch.ones(5, 3), None, None))
    op(x, w, 1.0)[1].backward()
    assert_close(x.grad, torch.ones(5, 3))
