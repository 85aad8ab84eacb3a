"""Gradients: an attention of your own, from its formula to a training loop.

This attention caps its scores with tanh, and subtracts a penalty that grows with the distance
between query and key. The slope of that penalty is learnt, one for each head. No library has a
kernel for that, let alone a backward kernel. Here only the forward formula is written.

This lesson needs PyTorch.
"""

import math

import torch

import tilewright as tw

H, T, D, CAP = 2, 48, 16, 5.0
q, k, v = (tw.Input(name, tw.f32, [H, T, D]) for name in "qkv")
slope = tw.Input("slope", tw.f32, [H])
h, i, j, d = tw.Axis("h", H), tw.Axis("i", T), tw.Axis("j", T), tw.Axis("d", D)
dot, scores, peak, weight, total, y = (
    tw.Func(name) for name in ("dot", "scores", "peak", "weight", "total", "y")
)
dot[h, i, j] = tw.sum(d, q[h, i, d] * k[h, j, d])
capped = CAP * tw.tanh(dot[h, i, j] / (CAP * math.sqrt(D)))
scores[h, i, j] = tw.select(j <= i, capped - slope[h] * tw.cast(tw.f32, i - j), -math.inf)
peak[h, i] = tw.max(j, scores[h, i, j])
weight[h, i, j] = tw.exp(scores[h, i, j] - peak[h, i])
total[h, i] = tw.sum(j, weight[h, i, j])
y[h, i, d] = tw.sum(j, weight[h, i, j] / total[h, i] * v[h, j, d])
attention = tw.Pipeline("attention", [q, k, v, slope], [y])

# The gradient is an algorithm too. It can be printed, scheduled and differentiated again.
print(tw.gradient(attention, wrt=["slope"]))

# gradient=True adds a forward pass, which saves what is worth saving, and a backward pass.
device = "cuda" if torch.cuda.is_available() else "cpu"
library = tw.build(attention, target=None if device == "cuda" else "cpu", gradient=True)
print(f"The library has {', '.join(library.pipelines)}.")

# As an operator of PyTorch's, it also works under torch.compile. The library itself would do here.
attend = tw.custom_op("lessons::attention", library)


def in_pytorch(q, k, v, slope):
    distance = torch.arange(T, device=device)[:, None] - torch.arange(T, device=device)
    scores = CAP * torch.tanh(q @ k.mT / (CAP * math.sqrt(D))) - slope[:, None, None] * distance
    return scores.masked_fill(distance < 0, -math.inf).softmax(-1) @ v


torch.manual_seed(0)
tensors = [torch.randn(H, T, D, device=device, requires_grad=True) for _ in range(3)]
slopes = torch.tensor([0.05, 0.4], device=device, requires_grad=True)
ours, theirs = (
    torch.autograd.grad(function(*tensors, slopes).square().sum(), [*tensors, slopes])
    for function in (attend, in_pytorch)
)
torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
print("Matches the reference: the four gradients are those of PyTorch's autograd.")

# Training recovers the slopes from the results that they gave.
data = [tensor.detach() for tensor in tensors]
wanted = attend(*data, slopes.detach())
learnt = torch.full((H,), 0.2, device=device, requires_grad=True)
optimiser = torch.optim.Adam([learnt], lr=0.02)
for _ in range(150):
    optimiser.zero_grad()
    (attend(*data, learnt) - wanted).square().mean().backward()
    optimiser.step()
print(f"The learnt slopes are {learnt[0]:.2f} and {learnt[1]:.2f}.")
