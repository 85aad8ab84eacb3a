"""Under torch.compile, gradients stop, pass and stay None exactly where they do in eager."""

import pytest
from compiling import assert_trains_as_eager, compiled, torch

import tilewright as tw

assert_close = torch.testing.assert_close
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Dynamo's, of Functions.


def randn(count):
    return [torch.randn(2, 3, requires_grad=True) for _ in range(count)]


def test_detach_and_no_grad_stop_gradients_and_leave_none():
    def function(a, b, c, d, e):
        with torch.no_grad():
            scale, row = b.exp(), c[0]
            with torch.enable_grad():
                live = d * d
        return a * scale * row * a.data + live, (a * 2).detach(), torch.zeros_like(e) + a

    assert_trains_as_eager(function, *randn(5))


def test_a_change_that_autograd_does_not_see_passes_the_gradient_straight_through():
    def function(a, b):
        y, z = a * 3, b * 3
        with torch.no_grad():
            y[0].round_()
        z.detach().mul_(a.detach())
        return y * z

    assert_trains_as_eager(function, *randn(2))


def test_an_argument_that_only_an_unused_result_reads_gets_none():
    a, b = randn(2)
    compiled(lambda a, b: (a * a, a * b))(a, b)[0].sum().backward()
    assert b.grad is None
    assert_close(a.grad, 2 * a)


def test_arguments_that_are_changed_or_returned_have_eagers_values_and_gradients():
    def function(x, w, total):
        y = w * total.exp()
        total += 1
        x[1].mul_(2)
        return y * x, x.t(), w[0]

    fast = assert_trains_as_eager(function, *randn(2), torch.randn(2, 3))
    x, w = (it.clone() for it in randn(2))
    _, transposed, row = fast(x, w, torch.randn(2, 3))
    assert (transposed.data_ptr(), row.data_ptr()) == (x.data_ptr(), w.data_ptr())


def test_arguments_that_overlap_see_each_others_changes():
    def function(left, right):
        left.mul_(2)
        return right.sin()

    def on_views(run, start=1):
        return lambda x: run(x[:, :2], x[:, start : start + 2])

    fast, x = compiled(function), torch.randn(2, 4, requires_grad=True)
    assert_trains_as_eager(on_views(function), x, make=lambda _: on_views(fast))
    with pytest.warns(tw.UnsupportedWarning, match="overlap otherwise"):
        assert_trains_as_eager(on_views(function, 0), x, make=lambda _: on_views(fast, 0))


class Quantise(torch.autograd.Function):
    """Its backward is not the derivative of its forward."""

    @staticmethod
    def forward(context, x, step, limit, ignored):
        levels = (x / step).round()
        context.save_for_backward(x, levels)
        context.limit = limit
        context.mark_non_differentiable(levels)
        return levels * step + ignored, levels

    @staticmethod
    def backward(context, gradient, _):
        x, levels = context.saved_tensors
        return gradient * (x.abs() < context.limit), (gradient * levels).sum(0), None, None


def test_a_functions_own_backward_is_its_gradient_and_refuses_a_second_order():
    def function(x, step, ignored):
        y, levels = Quantise.apply(x.t().t() * 2, step, 1.5, ignored)
        return y * x + levels

    x, ignored, step = *randn(2), torch.full([3], 0.3, requires_grad=True)
    fast = assert_trains_as_eager(function, x, step, ignored, fullgraph=True)
    with pytest.raises(tw.Error, match="create_graph=True .* custom autograd.Function"):
        torch.autograd.grad(fast(x, step, ignored).sum(), x, create_graph=True)


def test_a_backward_that_we_cannot_import_is_run_by_pytorch():
    class Odd(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            return torch.special.i0e(gradient)

    with pytest.warns(tw.UnsupportedWarning, match="i0e.* in its backward"):
        assert_trains_as_eager(lambda x: Odd.apply(x).t(), *randn(1))


def test_a_foreign_custom_op_keeps_its_backward():
    @torch.library.custom_op("tilewright_tests::doubled", mutates_args=())
    def doubled(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    doubled.register_fake(torch.empty_like)
    doubled.register_autograd(lambda context, gradient: gradient * 5)
    with pytest.warns(tw.UnsupportedWarning, match="doubled.* is not supported"):
        assert_trains_as_eager(lambda x: doubled(x) * x, *randn(1))


def test_an_own_op_is_fused_with_its_derived_backward_or_the_users():
    library = tw.build(tw.ops.relu(M=2, N=3), target="cpu")
    op = tw.custom_op("tilewright_tests::passing", library, backward=lambda _, gradient: gradient)
    derived = tw.custom_op("tilewright_tests::derived", library)
    assert_trains_as_eager(lambda x: op(x * 3) * derived(x + 0.5), *randn(1))


def test_a_graph_whose_gradients_we_cannot_follow_goes_to_pytorch():
    def function(a, b):
        y = a * 2
        other = y.detach()
        with torch.autocast("cpu"):
            other += b
        return y, other

    with pytest.warns(tw.UnsupportedWarning, match="cannot be differentiated, since it gives"):
        assert_trains_as_eager(function, *randn(2))
    assert torch.autocast_increment_nesting() == 1 and torch.autocast_decrement_nesting() == 0
