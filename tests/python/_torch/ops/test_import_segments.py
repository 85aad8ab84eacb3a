"""Bags, segments and searches give eager's results, and report bad offsets and lengths."""

import pytest
from eager import function_of, on, torch

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

CASES = """
    F.embedding_bag(ids, table, offsets, mode="sum", per_sample_weights=weights, padding_idx=2)
    F.embedding_bag(ids, table, offsets), F.embedding_bag(ids, table, offsets, mode="max")
    F.embedding_bag(ids, table, ends, padding_idx=-1, include_last_offset=True)
    F.embedding_bag(ids.view(4, 10), table, mode="max", padding_idx=0)
    torch.segment_reduce(weights, "mean", lengths=lengths)
    torch.segment_reduce(table[ids], "min", offsets=ends, initial=0.5)
    table[:5].repeat_interleave(lengths, 0, output_size=40)
    torch.searchsorted(table, table[:, 1:4] * 2, sorter=order)
    torch.bucketize(ids, ends, right=True)
"""


def examples():
    random = torch.Generator().manual_seed(0)
    table, ends = torch.randn(7, 6, generator=random), torch.tensor([0, 0, 1, 34, 34, 40])
    return {
        "table": table,
        "order": table.argsort(),
        "ids": torch.randint(7, (40,), generator=random),
        "weights": torch.randn(40, generator=random),
        "offsets": ends[:-1].clone(),
        "ends": ends,
        "lengths": ends.diff(),
    }


def test_segments_are_as_in_eager(target):
    function, tensors = function_of(CASES), examples()
    got = tw.build(tw.from_torch(function, (tensors,)), target=target)(on(target, tensors))
    torch.testing.assert_close(got, function(tensors), equal_nan=True, check_device=False)


@pytest.mark.parametrize(
    ("text", "name", "wrong", "message"),
    [
        ("F.embedding_bag(ids, table, offsets)", "offsets", [0, 0, 1, 41, 34], "ids"),
        ("ids[:5].repeat_interleave(lengths, output_size=40)", "lengths", [1] * 5, "another_sum"),
        (
            "torch.segment_reduce(weights, 'sum', lengths=lengths)",
            "lengths",
            [9, -1, 32, 0, 0],
            "negative",
        ),
        ("torch.segment_reduce(weights, 'max', offsets=ends)", "ends", [0] * 5 + [41], "offsets"),
    ],
)
def test_segments_that_do_not_fit_are_reported(text, name, wrong, message):
    tensors = examples()
    library = tw.build(tw.from_torch(function_of(text), (tensors,)), target="cpu")
    with pytest.raises(tw.Error, match=message):
        library({**tensors, name: torch.tensor(wrong)})
