"""Sorts, top-k and histograms in the reference interpreter, against NumPy's stable sort."""

import numpy as np
import pytest
from sort_cases import TYPES, assert_in_order, elements, sorting

import tilewright as tw


def check(type, shape, given=None, **options):
    x = elements(type, given or shape)
    x = x.astype(np.float32) if type == tw.bf16 else x
    assert_in_order(tw.reference(sorting(type, shape, **options), x), x, **options)


@pytest.mark.parametrize("type", TYPES, ids=str)
@pytest.mark.parametrize("descending", [False, True])
def test_every_type_keeps_ties_in_order(type, descending):
    check(type, (2, 29), descending=descending)


@pytest.mark.parametrize("length", [0, 1, 2, 5, 16, 17, 64, 100, 300])
def test_lengths_of_each_network(length):
    check(tw.f32, (1, length))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_axis(axis):
    check(tw.i32, (3, 6, 5), axis=axis)
    check(tw.f16, (3, 6, 5), axis=axis, k=2)


@pytest.mark.parametrize(
    ("type", "length", "k"),
    [(tw.f32, 40, 0), (tw.f32, 40, 1), (tw.f64, 70, 20), (tw.i64, 600, 3), (tw.u8, 1031, 9)],
    ids=str,
)
def test_top_k_by_a_tournament_and_by_pruning(type, length, k):
    check(type, (2, length), k=k, descending=True)


@pytest.mark.parametrize("most", [1024, None])
@pytest.mark.parametrize("length", [0, 3, 700])
def test_a_dynamic_length_merges_as_often_as_it_needs(most, length):
    check(tw.f32, (1, tw.Dim("N", 0, most, typical=10)), (1, length))


@pytest.mark.parametrize("length", [5, 40, 900])
def test_top_k_of_rows_with_fewer_chunks_than_k(length):
    check(tw.i16, (1, tw.Dim("N", 5, 1024)), (1, length), k=5)


def test_the_last_possible_item_is_not_taken_for_padding():
    """With 26 bits of key and 6 of position, the last element here has every bit set."""
    x = np.full(64, 2**26 + 5, np.int32)
    x[::2] = np.arange(32) - 3
    keys = tw.Input("x", tw.i32, [64])
    values, indices = tw.reference(tw.Pipeline("p", [keys], tw.sort(keys, bound=2**26)), x)
    assert_in_order((values, indices), x.clip(0, 2**26 - 1))


def test_a_histogram_leaves_out_what_is_outside_its_range():
    x = tw.Input("x", tw.f32, [8])
    pipeline = tw.Pipeline("p", [x], [tw.histogram(x, 4, -1, 1)])
    counts = tw.reference(pipeline, [-1, -0.5, 0.4, 1, 1.1, np.nan, -np.inf, -0.0])
    assert counts.tolist() == [1, 1, 2, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tw.sort(x, axis=2), "the Input x has rank 2, so it has no axis 2 to sort along"),
        (lambda x: tw.sort(x, bound=9), "bound is for integers, but the Input x is f32"),
        (lambda x: tw.top_k(x, 6), "k is 6, but the axis has only 5 elements"),
        (lambda x: tw.top_k(x, -1), "k is -1, but a size cannot be negative"),
        (lambda x: tw.histogram(x, 0, 0, 1), "needs at least 1 bin"),
        (lambda x: tw.histogram(x, 3, 1, 1), "a finite range with low < high, not 1 to 1"),
    ],
)
def test_mistakes_name_the_users_line(call, message):
    with pytest.raises(tw.AlgorithmError, match=rf"test_sorting.py:\d+: .*{message}"):
        call(tw.Input("x", tw.f32, [3, 5]))


def test_a_row_shorter_than_k_fails_the_call():
    with pytest.raises(tw.Error, match="k cannot exceed the length of the axis"):
        tw.reference(sorting(tw.f32, (tw.Dim("N", 1, 16),), k=4), np.zeros(3))
