"""Sorts, order statistics and histograms give what eager does, with ties and NaN."""

import pytest
from eager import differences, disagreements, function_of, runner, torch

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")


def tensors():
    random = torch.Generator().manual_seed(0)
    x = torch.randn(4, 11, generator=random)
    holes = x.masked_fill(x > 0.5, torch.nan)
    holes[1], holes[2] = torch.nan, x[2]
    ints = torch.randint(5, (3, 14), generator=random)
    return {"x": x, "holes": holes, "ints": ints, "q": torch.tensor([0, 0.25, 0.6, 1])}


def test_order_statistics():
    cases = """
        x.median(), holes.median(), holes.nanmedian(), ints.median(), *x[0, 0].median(0)
        *holes.median(1), holes.nanmedian(1, True).values, *x[0].nanmedian(0), x[:0].median()
        ints.mode().values, ints.mode(0, True).values, *x.mode(), *x.kthvalue(9, keepdim=True)
        x.quantile(0.3), x.quantile(q, 1), holes.quantile(0.5, 1, True), holes.nanquantile(q, -1)
        *(x.quantile(q, 0, interpolation=how) for how in ("lower", "higher", "nearest", "midpoint"))
        x.quantile(q, keepdim=True), x.histc(7), holes.histc(5, -1, 1), x[:1, :1].histc(3)
        ints[0].bincount(minlength=6), torch.bincount(ints[0, :11], x[0], 5)
    """
    function, examples = function_of(cases), tensors()
    got = runner(tw.from_torch(function, (examples,)), "reference")(examples)
    want = function(examples)
    got = {
        case: [a.to(b.dtype) for a, b in zip(got[case], want[case], strict=True)] for case in got
    }
    assert not differences(got, want, 1e-6, 1e-6)


def test_a_router_fuses_with_its_top_k(target):
    cases = "x.softmax(-1).topk(2).indices, (2 * x).topk(3).values.softmax(-1), x.histc(4, -1, 1)"
    assert not disagreements(cases, {"x": tensors()["x"]}, target, 0, 1e-6)


def test_bincount_needs_a_size_that_holds_every_element():
    ids = torch.tensor([0, 2, 2])
    with pytest.raises(tw.AlgorithmError, match="Give a minlength above every element"):
        tw.from_torch(lambda x: x.bincount(), (ids,))
    pipeline = tw.from_torch(lambda x: x.bincount(minlength=3), (ids,))
    with pytest.raises(tw.Error, match="out of range"):
        runner(pipeline, "reference")(ids + 1)
