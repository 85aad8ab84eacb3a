"""Programs whose large intermediate is only reduced along one axis never store it.

The autoscheduler knows none of them by name. Each is written as PyTorch's users write it.
"""

import math
import re

import pytest
from eager import assert_as_good_as_eager, on, pytree, torch

import tilewright as tw

F = torch.nn.functional
LENGTH, WIDTH = 299, 16  # The scores are then several times as large as the operands.
HEADS = (1, 2, LENGTH, WIDTH)
POINTS, CENTRES = (150, WIDTH), (700, WIDTH)


def distances(q):
    at = torch.arange(q.shape[-2], device=q.device)
    return at[:, None] - at


def causal_scores(q, k):
    return (q @ k.mT / 4).masked_fill(distances(q) < 0, -math.inf)


def sigmoid(q, k, v):
    return (q @ k.mT / 4 - 2).sigmoid() @ v


def causal_relu(q, k, v):
    return causal_scores(q, k).relu() @ v


def with_logsumexp(q, k, v):
    scores = causal_scores(q, k)
    return scores.softmax(-1) @ v, scores.logsumexp(-1)


def merged_heads(q, k, v):
    scores = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).mT) / 4
    return torch.bmm(scores.softmax(-1), v.flatten(0, 1)), scores.unflatten(0, (2, -1)).logsumexp(
        -1
    )


def through_logsumexp(q, k, v):
    scores = (q @ k.mT / 4).float()
    total = scores.logsumexp(-1, keepdim=True)
    return (scores - total).exp().to(v.dtype) @ v, total.to(v.dtype)


def column_of(sinks, q):
    return sinks.reshape(1, -1, 1, 1).expand(*q.shape[:-1], 1)


def sink_last(q, k, v, sinks):
    logits = torch.cat([causal_scores(q, k), column_of(sinks, q)], -1)
    logits = logits - logits.max(-1, keepdim=True).values
    return logits.softmax(-1)[..., :-1] @ v


def sink_first(q, k, v, sinks):
    logits = torch.cat([column_of(sinks, q), q @ k.mT / 4], -1)
    return logits.softmax(-1, dtype=torch.float32)[..., 1:].to(v.dtype) @ v


def sink_in_the_total(q, k, v, sinks):
    scores, sinks = q @ k.mT / 4, column_of(sinks, q)
    peak = torch.maximum(scores.amax(-1, keepdim=True), sinks)
    weights = (scores - peak).exp()
    return weights / (weights.sum(-1, keepdim=True) + (sinks - peak).exp()) @ v


def gathered_bias(q, k, v, table):
    bias = table[distances(q).clamp(-20, 19) + 20].permute(2, 0, 1)
    return (q @ k.mT / 4 + bias).softmax(-1) @ v


def relative_positions(q, k, v, positions):
    at = (distances(q).clamp(-20, 19) + 20).expand(*q.shape[:2], -1, -1)
    return ((q @ k.mT + (q @ positions.mT).gather(-1, at)) / 6).softmax(-1) @ v


def key_and_value_gradients(q, k, v, gradient, total, row_term):
    shares = (q @ k.mT / 8 - total[..., None]).exp()
    return (shares * (gradient @ v.mT - row_term[..., None])).mT @ q, shares.mT @ gradient


def decay(q, k, v):
    weights = torch.where(distances(q) >= 0, (-0.05 * distances(q)).exp(), 0)
    return q @ k.mT * weights.to(q.dtype) @ v


def normalised_linear(q, k, v):
    scores = (q @ k.mT).square().tril()
    return scores @ v / (scores.sum(-1, keepdim=True) + 1)


def gated_layers(x, gate, up, down):
    return (F.silu(x @ gate.T) * (x @ up.T)) @ down


def nearest(x, centres):
    return tuple((x[:, None] - centres).square().sum(-1).min(-1))


def score_of_first(x, w):
    first = (x[:, :1] > 0).long()
    return (x @ w.T).log_softmax(-1).gather(-1, first)


ATTENTION = [HEADS] * 3
PROGRAMS = [
    (sigmoid, ATTENTION),
    (causal_relu, ATTENTION),
    (with_logsumexp, ATTENTION),
    (through_logsumexp, ATTENTION),
    (sink_last, [*ATTENTION, (2,)]),
    (sink_first, [*ATTENTION, (2,)]),
    (sink_in_the_total, [*ATTENTION, (2,)]),
    (gathered_bias, [*ATTENTION, (40, 2)]),
    (key_and_value_gradients, [*ATTENTION, HEADS, HEADS[:3], HEADS[:3]]),
    (decay, ATTENTION),
    (normalised_linear, ATTENTION),
    (gated_layers, [(LENGTH, WIDTH)] * 4),
]
REDUCTIONS = {
    "logsumexp": lambda x, w: (x @ w.T).logsumexp(-1),
    "argmax": lambda x, w: (x @ w.T).argmax(-1),
    "range": lambda x, w: (s := x @ w.T).amax(-1) - s.amin(-1),
    "sum of columns": lambda x, w: F.gelu(w @ x.T).sum(0),
    "mean of all": lambda x, w: (x @ w.T).square().mean(),
    "kernel density": lambda x, w: (-torch.cdist(x, w)).exp() @ w[:, 0].abs(),
    "nearest": nearest,
    "gathered score": score_of_first,
    "contrastive loss": lambda x, w: F.cross_entropy(
        x @ w.T, torch.arange(len(x), device=x.device)
    ),
}


def built(program, inputs, target):
    """Returns the program's library, and the bytes of its workspace."""
    pipeline = tw.from_torch(program, inputs)
    library = tw.build(pipeline, target=target)
    text = str(tw.explain(pipeline, library.schedule, target=target))
    return library, int(re.search(r"Workspace: at most (\d+)", text)[1])


def checked(program, inputs, target):
    """Like `built`, but also compares each result with eager's."""
    library, workspace = built(program, inputs, target)
    for n, got in enumerate(pytree.tree_leaves(library(*on(target, inputs)))):
        if got.is_floating_point():
            assert_as_good_as_eager(
                got, lambda *x, n=n: pytree.tree_leaves(program(*x))[n], *inputs
            )
        else:
            assert torch.equal(got.cpu(), pytree.tree_leaves(program(*inputs))[n])
    return library, workspace


def drawn(shapes, dtype=torch.bfloat16):
    return tuple(torch.randn(shape).to(dtype) for shape in shapes)


@pytest.mark.parametrize(("program", "shapes"), PROGRAMS, ids=[it.__name__ for it, _ in PROGRAMS])
def test_two_products_are_one_kernel_with_no_workspace(program, shapes, hopper_target):
    library, workspace = checked(program, drawn(shapes), hopper_target)
    assert (library.launches, workspace) == (1, 0)


@pytest.mark.parametrize("program", [sigmoid, with_logsumexp, sink_last])
def test_the_cpu_stores_no_scores_either(program):
    shapes = dict(PROGRAMS)[program]
    assert checked(program, drawn(shapes, torch.float32), "cpu")[1] < 2 * LENGTH**2


@pytest.mark.parametrize(
    ("program", "shapes"),
    [(relative_positions, [*ATTENTION, (40, WIDTH)]), (merged_heads, [(2, *HEADS[1:])] * 3)],
    ids=["relative_positions", "merged_heads"],
)
def test_a_second_kernel_may_help_but_stores_no_scores(program, shapes, hopper_target):
    inputs = drawn(shapes)
    assert checked(program, inputs, hopper_target)[1] < len(inputs[0]) * LENGTH**2


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_product_that_is_only_reduced_is_not_stored(name, import_target):
    if import_target == "cpu" and name == "mean of all":
        pytest.skip("the CPU fuses only reductions that keep the rows")
    _, workspace = checked(REDUCTIONS[name], drawn([POINTS, CENTRES], torch.float32), import_target)
    assert workspace < POINTS[0] * CENTRES[0]


def test_cross_entropy_stores_no_logits_and_checks_its_labels(import_target):
    def loss(x, w, labels):
        return F.cross_entropy((x @ w.T).flatten(0, 1), labels.flatten())

    labels = torch.randint(CENTRES[0], (3, 50))
    labels[0, 3] = -100
    inputs = (*drawn([(3, 50, WIDTH), CENTRES]), labels)
    library, workspace = checked(loss, inputs, import_target)
    assert workspace < POINTS[0] * CENTRES[0]
    labels[1, 5] = CENTRES[0]
    with pytest.raises(tw.errors.Error, match="out of range"):
        library(*on(import_target, inputs))


def test_masked_rows_infinities_and_nan_are_as_in_eager(import_target):
    def attend(q, k, v, bias, sinks):
        scores = q @ k.mT / 3 + bias
        logits = torch.cat([scores, column_of(sinks, q)], -1)
        return logits.softmax(-1)[..., :-1] @ v, scores.logsumexp(-1)

    inputs = drawn([*ATTENTION, (LENGTH, LENGTH), (2,)], torch.float32)
    bias = inputs[3]
    bias[0], bias[1, :200], bias[2, 250], bias[3, 7] = -math.inf, -math.inf, math.inf, math.nan
    bias[4] = -1e30
    library, workspace = built(attend, inputs, import_target)
    assert workspace < 2 * LENGTH**2
    got = on("cpu", library(*on(import_target, inputs)))
    torch.testing.assert_close(got, attend(*inputs), rtol=1e-4, atol=1e-4, equal_nan=True)


@pytest.mark.parametrize("program", [sigmoid, with_logsumexp, sink_first])
def test_lengths_may_be_dynamic(program, hopper_target):
    examples = drawn(dict(PROGRAMS)[program])
    length = {2: torch.export.Dim("length", min=2, max=8192)}
    dynamic = [length if x.dim() == 4 else None for x in examples]
    library = tw.build(
        tw.from_torch(program, examples, dynamic_shapes=dynamic), target=hopper_target
    )
    assert library.launches == 1
    inputs = [x[:, :, :131].contiguous() if x.dim() == 4 else x for x in examples]
    got = on("cpu", library(*on(hopper_target, inputs)))
    want = program(*(x.float() for x in inputs))
    torch.testing.assert_close(got, want, rtol=0.03, atol=0.1, check_dtype=False)


def test_unreduced_cross_entropy_takes_a_dynamic_batch():
    def losses(x, w, labels):
        return F.cross_entropy(x @ w.T, labels, reduction="none")

    def batch(rows):
        return *drawn([(rows, 16), (30, 16)], torch.float32), torch.randint(30, (rows,))

    rows = {0: torch.export.Dim("rows", max=64)}
    pipeline = tw.from_torch(losses, batch(8), dynamic_shapes=(rows, None, rows))
    inputs = batch(19)
    assert_as_good_as_eager(tw.build(pipeline, target="cpu")(*inputs), losses, *inputs)
