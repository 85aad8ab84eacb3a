"""Software prefetches on the CPU change no result, and report no index of their own."""

import numpy as np
import pytest

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")


def bags(rows):
    table, ids = tw.Input("table", tw.f32, [rows, 64]), tw.Input("ids", tw.i64, [40])
    ends = tw.Input("ends", tw.i64, [3])
    i, j, k, y = tw.Axis("i", 2), tw.Axis("j", 64), tw.Axis("k", 40), tw.Func("y")
    y[i, j] = tw.sum(k.between(ends[i], ends[i + 1]), table[ids[k], j])
    return tw.Pipeline("bags", [table, ids, ends], [y])


def test_only_rows_of_a_large_table_are_prefetched():
    sources = [tw.explain(bags(rows), target="cpu", source=True) for rows in (100, 20_000)]
    assert ["prefetch" in source for source in sources] == [False, True]


def test_ids_past_the_last_bag_are_prefetched_but_not_checked():
    random = np.random.default_rng(0)
    table = random.integers(-4, 5, (20_000, 64)).astype(np.float32)
    ids = np.concatenate([random.integers(0, 20_000, 30), [-1, 2**40] * 5])
    library = tw.build(bags(20_000), target="cpu")
    sums = library(table, ids, np.array([0, 7, 30]))
    np.testing.assert_array_equal(sums, [table[ids[:7]].sum(0), table[ids[7:30]].sum(0)])
    with pytest.raises(tw.ArgumentError, match="table is out of range"):
        library(table, ids, np.array([0, 7, 31]))
