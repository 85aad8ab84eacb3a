"""The ops on lists of tensors, grid_sample on volumes, and lerp on mixed layouts."""

from eager import differences, disagreements, function_of, runner, torch

import tilewright as tw


def test_an_optimiser_step_made_of_foreach_ops():
    def step(weights, moments, gradients):
        torch._foreach_lerp_(moments, gradients, 0.1)
        sizes = torch._foreach_sqrt(torch._foreach_abs(moments))
        torch._foreach_add_(sizes, [1.0, 2.0])
        torch._foreach_addcdiv_(weights, moments, sizes, value=-0.5)
        torch._foreach_addcmul_(weights, moments, sizes, [2.0, 3.0])
        torch._foreach_mul_(weights, torch.stack(torch._foreach_norm(gradients)).sum())
        torch._foreach_sub_(weights, torch._foreach_pow(2.0, moments), alpha=2)
        torch._foreach_copy_(moments, torch._foreach_maximum(moments, 0.0))
        torch._foreach_zero_(gradients)

    theirs = [[torch.randn(3, 2), torch.randn(5)] for _ in range(3)]
    ours = [[x.clone() for x in group] for group in theirs]
    tw.build(tw.from_torch(step, ours), target="cpu")(*ours)
    step(*theirs)
    torch.testing.assert_close(ours, theirs)


def test_grid_sample_on_a_volume(costly_target):
    settings = [
        f"F.grid_sample(x, grid, '{mode}', '{padding}', {align})"
        for mode in ("bilinear", "nearest")
        for padding in ("zeros", "border", "reflection")
        for align in (False, True)
    ]
    function = function_of("\n".join(settings))
    tensors = {"x": torch.randn(2, 2, 3, 1, 5), "grid": 1.5 * torch.randn(2, 2, 3, 4, 3)}
    tensors = {name: x.double() for name, x in tensors.items()}
    got = runner(tw.from_torch(function, (tensors,)), costly_target)(tensors)
    assert differences(got, function(tensors), 1e-9, 1e-9) == []


def test_mixed_layouts_and_far_coordinates(import_target):
    cases = """
        torch.lerp(x.mT, y, 0.3), torch.lerp(y, x.mT, y[0].abs()).flatten()
        x.mT.lerp(y, y).flatten()
        F.grid_sample(x[None, None], torch.cat([y, y * 1e20])[None, None], align_corners=False)
    """
    tensors = {"x": torch.randn(2, 3, 4), "y": torch.randn(2, 4, 3)}
    assert disagreements(cases, tensors, import_target, 1e-5, 1e-5) == []
