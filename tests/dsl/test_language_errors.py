"""A mistake in an algorithm is reported with the user's line, the values involved and a fix."""

import numpy as np
import pytest

import tilewright as tw

M = tw.Dim("M")
x, ids = tw.Input("x", tw.f32, [M, 8]), tw.Input("ids", tw.i32, [M])
i, j = tw.Axis("i", M), tw.Axis("j", 8)
w = tw.Weight("w", tw.f32, [M])


def define(axes, value, name="y"):
    func = tw.Func(name)
    func[axes] = value
    return func


def pipeline(axes, value):
    return tw.Pipeline("op", [x, ids], [define(axes, value)])


def updating(target, offsets, value):
    return tw.Pipeline("op", [x, ids, w], [tw.update(target, offsets, define(i, value))])


MISTAKES = [
    (lambda: x[i], "the Input x has rank 2, but is read with 1 index."),
    (
        lambda: x[i / 2, j],
        "an index must be an integer, but f32(i) / 2.0 is f32. Divide with floor_div",
    ),
    (lambda: x[i, 1:3], "expected an Expr or a number, but got slice(1, 3, None)"),
    (lambda: tw.exp(x), "expected one element, such as x[i, j], but got the tensor 'x'"),
    (lambda: tw.max(x[i, j], 0), "tw.minimum and tw.maximum take two values"),
    (lambda: max(x[i, j], 0), "Python cannot branch on it. Use tw.select"),
    (lambda: x[i, j] & 1, "take bool or integers, not f32"),
    (lambda: -(x[i, j] > 0), "sub has no meaning for bool"),
    (lambda: ids[i] ** -1, "an integer cannot be raised to -1"),
    (lambda: tw.select(x[i, j], 1, 0), "select needs a bool condition, but x(i, j) is f32"),
    (lambda: tw.narrow(tw.i8, x[i, j]), "narrow takes a float type, not i8. Use cast(i8, ...)"),
    (lambda: tw.cast("real", 1), "expected a type: tw.f32"),
    (lambda: tw.pad(x, w[0]), "pad takes a literal, not w(0)"),
    (lambda: tw.pad(ids, 0.5)[i - 1], "a tensor of i32 cannot be padded with 0.5"),
    (lambda: tw.Func("f")[i], "the Func f is used before it is defined"),
    (lambda: tw.Dim("N", 1.5), "expected an integer, but got 1.5"),
    (lambda: M * 2**40 * 2**40, "an index or a size does not fit in 64 bits"),
    (lambda: tw.Func("a.b"), "'a.b' cannot be a name"),
    (lambda: tw.Axis("k", i), "the extent of k is i, but a size must be made of integers and Dims"),
    (lambda: tw.Input("a", tw.f32, [-1]), "dimension 0 of a is -1, but a size cannot be negative"),
    (
        lambda: tw.Input("a", tw.f32, [2, 2], storage_order=[1, 1]),
        "the storage order of a is (1, 1)",
    ),
    (lambda: tw.Dim("N", 5, 7, multiple_of=4), "N = 5..7 in multiples of 4 is no range of sizes"),
    (lambda: i + tw.Axis("i", 3), "have the same name. Rename one of them."),
    (lambda: tw.sum([j, j], x[i, j]), "sum lists the axis j twice"),
    (
        lambda: tw.reduce(j, x[i, j], 0, lambda a, b: a + b * M),
        "the merge of this reduce uses the Dim M",
    ),
    (
        lambda: tw.reduce(j, x[i, j], 0, lambda a, b: (a, b)),
        "reduce has 1 values, but its merge gives 2",
    ),
    (lambda: tw.reduce(j, 1, 0, lambda a, b: a / b), "is i64, but the merge makes it f32"),
    (lambda: x.__setitem__((i, j), 0), "the Input x cannot be assigned to"),
    (lambda: define(i, 0).__setitem__(i, 1), "the Func y is defined already"),
    (lambda: pipeline((i, j + 1), 0), "must be defined over distinct Axes, but index 1 is j + 1"),
    (lambda: pipeline(i, x[i, j]), "the Func y uses the axis j, which is not one of its own"),
    (
        lambda: pipeline((i, j), x[i, j + 1]),
        "x(i, j + 1) reads outside x: index 1 runs from 1 to 8, and the size there is 8",
    ),
    (
        lambda: pipeline(i, ids[i - 1]),
        "ids(i - 1) reads outside ids: index 0 runs from -1 to M - 2",
    ),
    (lambda: pipeline(i, ids[2 * i]), "ids(2 * i) reads outside ids"),
    (lambda: pipeline(i, tw.select(i > 0, 0, ids[i - 1])), "reads outside ids"),
    (lambda: pipeline(i, tw.max(tw.Axis("k", 0), ids[i])), "max over k needs at least one element"),
    (lambda: pipeline(i, w[i]), "the Weight w is used, but is not among the pipeline's arguments"),
    (lambda: pipeline(tw.Axis("k", tw.Dim("K")), 0), "the Dim K cannot be worked out"),
    (lambda: pipeline(tw.Axis("ids", 2), 0), "two things in op are named ids"),
    (lambda: pipeline(i, define(i, 0)[i]), "have the same name"),
    (lambda: pipeline(i, (0, 1)), "y is a tuple, so it cannot be a result"),
    (
        lambda: tw.Pipeline("op", [x], [tw.Func("y")]),
        "the Func y is a result, but was never defined",
    ),
    (lambda: tw.Pipeline("op", [x], [x]), "expected a Func or an update as a result"),
    (lambda: tw.Pipeline("op", [x], []), "op has no results"),
    (lambda: tw.Pipeline("op", [x, x], []), "the Input x is among the arguments twice"),
    (lambda: updating(w, [0], 1.0), "y cannot update w: only an Input can change"),
    (lambda: updating(ids, [0], 1.0), "it is f32, not i32. Convert it with cast(i32, ...)"),
    (lambda: updating(x, [0, 0], 1.0), "the ranks are 1 and 2, with 2 offsets"),
    (lambda: updating(ids, [1], ids[i]), "y must fit into dimension 0 of ids"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_mistakes(mistake, message):
    with pytest.raises(tw.AlgorithmError) as error:
        mistake()
    assert str(error.value).startswith(f"{__file__}:")
    assert message in str(error.value)


def test_a_bad_read_is_reported_on_its_own_line():
    def shifted():
        return ids[i + 1]

    with pytest.raises(tw.AlgorithmError) as error:
        pipeline(i, shifted() * 2)
    assert str(error.value).startswith(f"{__file__}:{shifted.__code__.co_firstlineno + 1}: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.ones((2, 8))], r"op takes \(x, ids\), but got 1 by position"),
        ([np.ones(8), [1]], r"x must have rank 2, but its shape is \[8\]"),
        ([np.ones((2, 8)), [1]], r"ids must have the shape \[2\], but has \[1\]"),
        ([np.ones((1, 8)), [0.5]], "ids must hold i32, but holds float64"),
    ],
)
def test_the_reference_checks_its_arguments(arguments, message):
    with pytest.raises(tw.ArgumentError, match=message):
        tw.reference(pipeline(i, ids[i]), *arguments)
