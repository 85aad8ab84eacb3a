"""What scatters compute in the reference interpreter, and which scatters the language refuses."""

import pickle

import numpy as np
import pytest

import tilewright as tw

N = tw.Dim("N")
at, x = tw.Input("at", tw.i64, [N]), tw.Input("x", tw.f32, [N])
i, r = tw.Axis("i", 4), tw.Axis("r", N)
AT, X = [2, 0, 2, 2], [1, -2, 8, 4]


def started(value=1.0):
    y = tw.Func("y")
    y[i] = value
    return y


def run(y, positions=AT, values=X):
    """Interprets a saved and loaded copy, so that every case also tests the format."""
    pipeline = tw.Pipeline("p", [at, x], [y])
    copy = pickle.loads(pickle.dumps(pipeline))
    assert str(copy) == str(pipeline)
    return tw.reference(copy, np.array(positions, np.int64), values).tolist()


@pytest.mark.parametrize(
    ("formula", "want"),
    [
        (lambda old, new: new, [-2, 1, 4, 1]),
        (lambda old, new: old + new, [-1, 1, 14, 1]),
        (lambda old, new: new + old, [-1, 1, 14, 1]),
        (lambda old, new: old - new, [3, 1, -12, 1]),
        (lambda old, new: old * new, [-2, 1, 32, 1]),
        (lambda old, new: old + 1, [2, 1, 4, 1]),
        (tw.maximum, [1, 1, 8, 1]),
        (tw.minimum, [-2, 1, 1, 1]),
        (lambda old, new: tw.select(new < 2, new, old), [-2, 1, 1, 1]),
        (lambda old, new: tw.select(new < 2, old, old + new), [1, 1, 13, 1]),
    ],
)
def test_each_way_to_combine(formula, want):
    y = started()
    y[at[r]] = formula(y[at[r]], x[r])
    assert run(y) == want


def test_bitwise_and_custom_combiners():
    bits, seen, longest = started(0), started(False), started(0.0)
    bits[at[r]] ^= tw.cast(tw.i32, x[r]) + 3
    seen[at[r]] |= x[r] > 0
    longest.merging(0.0, lambda a, b: tw.sqrt(a * a + b * b))[at[r]] = x[r]
    assert run(bits) == [1, 0, 4 ^ 11 ^ 7, 0]
    assert run(seen) == [False, False, True, False]
    assert run(longest) == pytest.approx([2, 0, 9, 0])


def test_scatters_run_in_turn_on_a_reduction():
    y = started(tw.sum(r, x[r]))
    y[at[r]] += x[r]
    y[3] = 0.0
    y[i] *= 2
    assert run(y) == [18, 22, 48, 0]


def test_over_gives_the_order_and_counts_unused_axes():
    a, b = tw.Axis("a", 2), tw.Axis("b", 2)
    by_rows, by_columns, thrice = started(), started(), started()
    by_rows[a + b] = 10 * a + b
    by_columns.over([b, a])[a + b] = 10 * a + b
    thrice.over([r, tw.Axis("k", 3)])[at[r]] += 1
    assert (run(by_rows)[1], run(by_columns)[1], run(thrice)) == (10, 1, [4, 1, 10, 1])


def test_no_values_leave_the_initial_value():
    y, never = started(), started()
    y[at[r]] = x[r]
    never[tw.Axis("k", 0)] = 5.0
    assert run(y, [], []) == run(never) == [1, 1, 1, 1]


@pytest.mark.parametrize("bad", [-1, 4])
def test_a_bad_position_fails_unless_it_is_skipped(bad):
    y, skipping = started(), started()
    y[at[r]] += x[r]
    skipping.where(at[r] != bad)[at[r]] += x[r]
    with pytest.raises(tw.ArgumentError, match=f"index {bad} is out of range for dimension 0 of y"):
        run(y, [0, bad], [1, 2])
    assert run(skipping, [0, bad], [1, 2]) == [2, 1, 1, 1]


def test_the_reference_checks_a_promise():
    y = started()
    y.distinct()[at[r]] = x[r]
    assert run(y, [3, 1], [5, 6]) == [1, 6, 1, 5]
    with pytest.raises(tw.ArgumentError, match=r"two values go to y\(2\), but its positions are"):
        run(y)


def test_an_update_in_place_keeps_the_old_values_for_other_readers():
    table = tw.Input("table", tw.f32, [4])
    y, change = started(table[i]), tw.Func("change")
    y[at[r]] += x[r]
    change[i] = y[i] - table[i]
    pipeline = tw.Pipeline("p", [table, at, x], [tw.update(table, y), change])
    new, difference = tw.reference(pipeline, [1, 2, 3, 4], AT, X)
    assert (new.tolist(), difference.tolist()) == ([-1, 2, 16, 4], [-2, 0, 13, 0])


def test_the_printed_form():
    y = started(tw.cast(tw.bf16, 0))
    y.where(x[r] > 0)[at[r]] += x[r]
    assert "    for r < N where 0.0 < x(r): y(at(r)) += x(r)\n" in str(
        tw.Pipeline("p", [at, x], [y]).with_dims(N=(1, 9))
    )


def read_first():
    y = started()
    tw.Func("z")[i] = tw.sum(r, y[i] * x[r])
    y[at[r]] = 0.0


def in_a_step():
    g = tw.State("g", r)
    g.initial[i] = 0.0
    step = tw.Func("step")
    step[r, i] = g.before[r, i]
    step[r, at[r]] += 1
    g.after[r, i] = step[r, i]
    tw.Pipeline("p", [at, x], [g])


def scatter(y, position, value):
    y[position] = value if isinstance(value, int | tw.Expr) else value(y)
    tw.Pipeline("p", [at, x], [y])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: scatter(tw.Func("y"), at[r], 1), "define it first and then scatter onto it"),
        (lambda: scatter(tw.Func("y").distinct(), i, 1), "has no initial value to scatter onto"),
        (read_first, "the Func y cannot change, since the Func z reads it already"),
        (lambda: scatter(started(), at[r], lambda y: y[0] + 1), "can read the Func y only to"),
        (lambda: scatter(started(), at[r], lambda y: 1 - y[at[r]]), "can read the Func y only to"),
        (lambda: scatter(started(), at[r], lambda y: tw.sum(i, y[i])), "can read the Func y only"),
        (lambda: scatter(started(0), at[r], x[r]), "is i64, so it cannot take values of f32"),
        (lambda: scatter(started(0), at[r], lambda y: y[at[r]] + 0.5), "cannot take values of f"),
        (lambda: scatter(started(), (at[r], 0), 1), "has rank 1, but is written with 2 indices"),
        (lambda: scatter(started(), x[r], 1), "an index must be an integer"),
        (lambda: scatter(started((1, 2)), at[r], 1), "is a tuple, so it cannot take a scatter"),
        (
            lambda: scatter(started(), i + 1, 1),
            r"y\(i \+ 1\) writes outside y: index 0 runs from 1",
        ),
        (lambda: scatter(started().over(i), at[r], 1), "uses the axis r, which `over` does not"),
        (lambda: started().where(x[r]), "where needs a bool condition"),
        (lambda: started().merging(0, lambda a, b: a + x[r]), "may use only its operands"),
        (in_a_step, "step is part of a step, so it cannot take a scatter"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(tw.AlgorithmError, match=message) as caught:
        mistake()
    assert "test_scatter_language.py:" in str(caught.value)
