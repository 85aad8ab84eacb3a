"""A built pipeline as an operator of torch.library."""

import pytest

import tilewright as tw

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]

pytestmark = pytest.mark.usefixtures("one_instruction_set")


def build(pipeline, device="cpu"):
    return tw.build(pipeline, target="cpu" if device == "cpu" else None)


def scaled_square():
    rows, columns = tw.Dim("M"), tw.Dim("N")
    x, scale = tw.Input("x", tw.f32, [rows, columns]), tw.Scalar("scale", tw.f32)
    i, j, y = tw.Axis("i", rows), tw.Axis("j", columns), tw.Func("y")
    y[i, j] = scale * x[i, j] * x[i, j]
    return tw.Pipeline("scaled_square", [x, scale], [y])


@pytest.mark.parametrize("device", DEVICES)
def test_it_passes_opcheck_with_a_users_backward(device):
    def backward(ctx, gradient):
        return 2 * ctx.scalars[0] * ctx.saved_tensors[0] * gradient, None

    op = tw.custom_op(f"tested::square_{device}", build(scaled_square(), device), backward=backward)
    x = torch.randn(5, 3, device=device).t().requires_grad_()
    torch.library.opcheck(op, (x, 1.5))
    y = getattr(torch.ops.tested, f"square_{device}")(x, scale=1.5)
    y.sum().backward()
    assert_close((y, x.grad), (1.5 * x * x, 3 * x))


def test_a_loaded_library_gives_shapes_and_layouts_without_running(tmp_path):
    sizes = {"N": (1, 9), "C": 3, "H": (4, 99), "W": 8, "memory_format": "channels_last"}
    build(tw.ops.max_pool2d(**sizes, kernel=3, stride=2, padding=1)).save(tmp_path)
    op = tw.custom_op("tested::pool", tw.load(tmp_path))
    x = torch.randn(2, 3, 7, 8)
    torch.library.opcheck(op, (x,))
    assert op(torch.empty(9, 3, 51, 8, device="meta")).shape == (9, 3, 26, 4)
    with pytest.raises(tw.ArgumentError, match="was not built with its gradient"):
        op(x.requires_grad_()).sum().backward()


def test_an_updated_input_is_mutated_and_not_returned():
    total, x = tw.Input("total", tw.f32, [4]), tw.Input("x", tw.f32, [4])
    i, added, twice = tw.Axis("i", 4), tw.Func("added"), tw.Func("twice")
    added[i], twice[i] = total[i] + x[i], 2 * x[i]
    library = build(tw.Pipeline("add", [total, x], [tw.update(total, [0], added), twice]))
    op, arguments = tw.custom_op("tested::add", library), (torch.ones(4), torch.arange(4.0))
    torch.library.opcheck(op, arguments)
    assert op(*arguments).tolist() == [0, 2, 4, 6]
    assert arguments[0].tolist() == [1, 2, 3, 4]
    with pytest.raises(tw.ArgumentError, match="updates total in place"):
        tw.custom_op("tested::add_back", library, backward=print)


@pytest.mark.filterwarnings("error::tilewright.UnsupportedWarning")
def test_the_backend_fuses_it_with_its_neighbours():
    op = tw.custom_op("tested::fused", build(scaled_square()))
    x = torch.randn(4, 3)
    with tw.profile() as profile:
        y = torch.compile(lambda x: op(x + 1, 2.0).relu(), backend="tilewright")(x)
    assert_close(y, 2 * (x + 1) ** 2)
    assert len(profile.kernels) == 1


def test_mistakes_are_named():
    with pytest.raises(tw.ArgumentError, match=r"test_custom_op.py:\d+: name is 'square', but"):
        tw.custom_op("square", None)
    with pytest.raises(tw.ArgumentError, match="library is a Pipeline, but must come from tw.bu"):
        tw.custom_op("tested::square", scaled_square())
    with pytest.raises(tw.ArgumentError, match="PyTorch refuses aten::relu: .* Try another name"):
        tw.custom_op("aten::relu", build(scaled_square()))
