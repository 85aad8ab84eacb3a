"""Selections by a mask can be reduced or written back, and a constant mask has a known size."""

import pytest
from eager import differences, disagreements, function_of, runner, torch

import tilewright as tw

nn = torch.nn


def put(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def add(x, key, value):
    x = x.clone()
    x[key] += value
    return x


CASES = """
    add(x, m, 2), put(x, m, y[m]), put(x, x > 0, x[x > 0].log()), add(x, rows, y[rows] * y[0])
    put(x, (slice(None), rows[:4]), y[:, rows[:4]].softmax(0)), put(x, m, y[m].softmax(0))
    x[m].mean(), x[m].sum() / x[m].numel(), x[m].std(), x[m].norm()
    x[rows].mean(0), x[rows].sum(1).prod(), (x[m] > 0).any(), (x[m] > 0).all(), ids[rows].sum()
    x.masked_select(rows[:, None]).sum(), F.mse_loss(x[m], y[m]), F.linear(x[rows], y).var(0)
    F.cross_entropy(x[rows], ids[rows]), y[ids[rows]].sum(0), F.layer_norm(x[rows], [4]).sum(0)
    F.cross_entropy(x[rows], ids[rows], y[0].abs(), ignore_index=1, label_smoothing=0.1)
"""


def tensors(share):
    """Where a mask is false, the values are such as would spoil a result."""
    rows = torch.rand(6) < share
    rows[0] = share > 0
    m = (torch.rand(6, 4) < share) & rows[:, None]
    x = torch.randn(6, 4).masked_fill(~rows[:, None], torch.nan)
    ids = torch.randint(4, (6,)).masked_fill(~rows, 99)
    return {"x": x, "y": torch.randn(6, 4), "m": m, "rows": rows, "ids": ids}


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_selections_agree_with_eager(costly_target):
    function = function_of(CASES, {"put": put, "add": add})
    run = runner(tw.from_torch(function, (tensors(0.5),)), costly_target)
    for share in (0.6, 1, 0):
        given = tensors(share)
        want, got = function(given), run(given)
        got = {text: [it.to(want[text][0].dtype) for it in got[text]] for text in want}
        assert not differences(got, want, 1e-5, 1e-5)


def test_a_dynamic_selection_on_each_target(import_target):
    def model(x, y):
        return put(x, x > y, y[x > y] * 2), x[x > y].mean(), x[x > y].max()

    sizes = [{0: torch.export.Dim("n", min=1)}] * 2
    pipeline = tw.from_torch(model, (torch.randn(9, 5), torch.randn(9, 5)), dynamic_shapes=sizes)
    run = runner(pipeline, import_target)
    x, y = torch.randn(300, 5), torch.randn(300, 5)
    torch.testing.assert_close(run(x, y), model(x, y), check_device=False)
    with pytest.raises(tw.Error, match="empty_selection"):  # Eager has no maximum of nothing.
        run(x, x)


def test_a_constant_mask_may_give_the_size_of_a_result(import_target):
    cases = """
        x[torch.ones_like(x).tril().bool()], x[:, torch.tensor([True, False, True, True])] + 1
        x.index_put((torch.arange(6) % 2 == 0,), x[:3]), x[torch.where(torch.eye(4) > 0)]
    """
    assert not disagreements(cases, {"x": torch.randn(6, 4)}, import_target)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: x[x > 0], "size that depends on data"),
        (lambda x: x[x > 0] + 1, "size that depends on data"),
        (lambda x: x[x > 0].cumsum(0).sum(), "cumsum .* size that depends on data"),
        (lambda x: x[x > 0].argmax(), "argmax .* size that depends on data"),
        (lambda x: x[x > 0].flip(0).sum(), "flip .* size that depends on data"),
        (lambda x: put(x, x > 0, x[x < 0]), "two different masks"),
        (lambda x: (x[x > 0] * x[x < 0]).sum(), "two different masks"),
    ],
)
def test_what_needs_the_packed_rows_is_refused(model, message):
    with pytest.raises(tw.AlgorithmError, match=message):
        tw.from_torch(model, (torch.randn(6),))
