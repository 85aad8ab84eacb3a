"""stop_gradient, differentiate_as and custom_gradient, and the errors of tw.gradient."""

import numpy as np
import pytest
from finite_differences import check_on_random_inputs

import tilewright as tw

N = tw.Dim("N", 1, 10)
i = tw.Axis("i", N)
x, w = tw.Input("x", tw.f32, [N]), tw.Input("w", tw.f32, [N])
X, W, G = np.array([0.3, -1.6, 2.2]), np.array([2.0, 3.0, -4.0]), np.array([1.0, 10.0, 100.0])


def func(name, value):
    defined = tw.Func(name)
    defined[i] = value
    return defined


def pipeline_of(*results):
    return tw.Pipeline("rules", [x, w], results)


def saved_and_narrowed(pipeline, tmp_path):
    pipeline.save(tmp_path / "saved.json")
    return tw.Pipeline.load(tmp_path / "saved.json").with_dims(N=3)


def test_a_stopped_value_is_a_constant_in_every_derivative(tmp_path):
    pipeline = pipeline_of(func("y", x[i] * tw.stop_gradient(x[i] * w[i])))
    first = tw.gradient(saved_and_narrowed(pipeline, tmp_path), "x")
    np.testing.assert_allclose(tw.reference(first, X, W, G), G * X * W)
    np.testing.assert_array_equal(tw.reference(tw.gradient(first, "x"), X, W, G, G), 0)
    assert tw.gradient_pair(pipeline).unreached == ["w"]


def test_a_straight_through_estimator():
    pipeline = pipeline_of(func("y", tw.differentiate_as(tw.round(x[i]), x[i]) * w[i]))
    np.testing.assert_allclose(tw.reference(pipeline, X, W), X.round() * W)
    np.testing.assert_allclose(tw.reference(tw.gradient(pipeline), X, W, G), [G * W, G * X.round()])


def test_rules_leave_no_trace_in_what_is_built():
    def softmax(stop, like):
        peak = tw.Func("peak")
        peak[()] = stop(tw.max(i, x[i]))
        rounded = like(tw.narrow(tw.f16, tw.exp(x[i] - peak[()])), func("unused", w[i])[i])
        return func("y", tw.cast(tw.f16, rounded))

    ruled = softmax(tw.stop_gradient, tw.differentiate_as)
    tw.custom_gradient(ruled, w, lambda d_y: func("back", d_y[i] * tw.sum(i, w[i])))
    plain = softmax(lambda value: value, lambda value, _: value)
    assert str(pipeline_of(ruled)) == str(pipeline_of(plain))


def product_and_sum():
    """Its backward is wrong by a factor of 2, to show that it is the one that runs."""
    product, total = func("product", x[i] * w[i]), func("total", x[i] + w[i])
    tw.custom_gradient(
        [product, total],
        [x, w],
        lambda d_product, d_total: [func("to_x", 2 * (d_product[i] * w[i] + d_total[i])), None],
    )
    return product, total


def test_a_custom_gradient_of_several_results_and_arguments(tmp_path):
    product, total = product_and_sum()
    pipeline = saved_and_narrowed(pipeline_of(func("y", product[i] * total[i])), tmp_path)
    d_x, d_w = tw.reference(tw.gradient(pipeline), X, W, G)
    np.testing.assert_allclose(d_x, 2 * G * ((X + W) * W + X * W))
    np.testing.assert_array_equal(d_w, 0)


def test_an_unused_result_has_a_gradient_of_zeros():
    backward = tw.gradient(pipeline_of(product_and_sum()[0]), "x")
    np.testing.assert_allclose(tw.reference(backward, X, W, G), 2 * G * W)


def exponential(argument, name):
    """A right custom gradient on a value that has none of its own."""
    y = func(name, tw.stop_gradient(tw.exp(argument[i])))
    tw.custom_gradient(y, argument, lambda d_y: func(f"{name}_back", d_y[i] * y[i]))
    return y


def test_a_custom_gradient_applies_again_in_a_second_derivative():
    inner = exponential(func("scaled", x[i] * w[i] / 4), "inner")
    check_on_random_inputs(pipeline_of(exponential(inner, "y")), order=3, N=3)


def test_a_backward_may_have_a_custom_gradient_itself():
    def backward(d_y):
        d_x = func("back", tw.stop_gradient(d_y[i] * 2 * x[i]))
        tw.custom_gradient(
            d_x,
            [d_y, x],
            lambda g: [func("to_d_y", g[i] * 2 * x[i]), func("to_x", g[i] * 2 * d_y[i])],
        )
        return d_x

    y = func("y", tw.stop_gradient(x[i] ** 2))
    tw.custom_gradient(y, x, backward)
    check_on_random_inputs(pipeline_of(y), N=3)


def test_a_custom_gradient_in_the_step_of_a_scan():
    h, squashed = tw.State("h", i), tw.Func("squashed")
    h.initial[()] = 0.0
    total = func("total", h.before[i] * w[i] + x[i])
    squashed[i] = tw.stop_gradient(tw.tanh(total[i]))
    tw.custom_gradient(squashed, total, lambda g: func("back", g[i] * (1 - squashed[i] ** 2)))
    h.after[i] = squashed[i]
    check_on_random_inputs(pipeline_of(squashed), N=4)


def test_rules_survive_a_call_from_an_imported_model():
    torch = pytest.importorskip("torch")
    y = func("y", product_and_sum()[0][i] * tw.stop_gradient(x[i]))
    op = tw.custom_op("rules::ruled", tw.build(pipeline_of(y), target="cpu"))
    imported = tw.from_torch(lambda a, b: op(a, b) + 1, (torch.ones(3), torch.ones(3)))
    np.testing.assert_allclose(tw.reference(tw.gradient(imported), X, W, G)[0], 2 * G * X * W)


def test_a_float_made_of_differentiated_bits_is_refused():
    bits = func("bits", tw.bit_cast(tw.i32, x[i]) & -256)
    coarse = func("coarse", tw.bit_cast(tw.f32, bits[i]))
    message = r"test_gradient_rules.py:\d+: coarse has no gradient: it uses bit_cast"
    with pytest.raises(tw.AlgorithmError, match=message):
        tw.gradient(pipeline_of(func("y", coarse[i] * w[i])))
    tw.gradient(pipeline_of(func("y", coarse[i] * w[i])), "w")
    tw.gradient(pipeline_of(func("y", tw.differentiate_as(coarse[i], x[i]))))


def test_a_custom_gradient_that_forgets_an_input_is_refused():
    y = func("y", func("hidden", x[i] * w[i])[i])
    tw.custom_gradient(y, x, lambda d_y: d_y)
    with pytest.raises(
        tw.AlgorithmError, match="y depends on w, but its custom gradient gives none"
    ):
        tw.gradient(pipeline_of(y))
    np.testing.assert_array_equal(tw.reference(tw.gradient(pipeline_of(y), "x"), X, W, G), G)


def test_a_custom_gradient_whose_argument_reads_its_result_is_refused():
    y = func("y", x[i])
    tw.custom_gradient(y, func("later", y[i]), lambda d_y: d_y)
    with pytest.raises(tw.AlgorithmError, match="depends on one of its results"):
        tw.gradient(pipeline_of(y))


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda d_y: [d_y, d_y], "has 1 arguments, but its backward gives 2"),
        (lambda d_y: d_y[i], "expected a Func or None"),
        (lambda d_y: tw.Func("late"), "the Func late is used before it is defined"),
        (lambda d_y: func("whole", i), "the Func whole is not a tensor of floats"),
    ],
)
def test_a_backward_that_does_not_fit_is_refused(backward, message):
    with pytest.raises(tw.AlgorithmError, match=message):
        tw.custom_gradient(func("y", x[i]), x, backward)


def test_a_gradient_of_the_wrong_shape_is_refused():
    longer = tw.Input("longer", tw.f32, [N + 1])
    with pytest.raises(tw.AlgorithmError, match=r"has the shape \[N\].*has the shape \[N \+ 1\]"):
        tw.custom_gradient(func("y", longer[i]), longer, lambda d_y: d_y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wrt": "weight"}, "cross_entropy has no argument weight. Its arguments are x, labels"),
        ({"wrt": "labels"}, "the argument labels is i64, and only floats have gradients"),
        ({"wrt": ["x", "x"]}, "the argument x is listed twice"),
        ({"wrt": []}, "expected at least one name in wrt"),
        ({"wrt": [0]}, "expected a name or a tensor in wrt"),
        ({"of": "loss"}, "cross_entropy has no result loss. Its results are y"),
    ],
)
def test_bad_names_are_refused(options, message):
    with pytest.raises(tw.AlgorithmError, match=message):
        tw.gradient(tw.ops.cross_entropy(), **options)


def test_a_pipeline_with_no_float_result_is_refused():
    with pytest.raises(tw.AlgorithmError, match="argmax has no result that is a tensor of floats"):
        tw.gradient(tw.ops.argmax())


def test_a_gradient_has_the_signature_of_its_primal():
    weight, scale = tw.Weight("weight", tw.bf16, [4]), tw.Scalar("scale", tw.f32)
    y = func("y", tw.cast(tw.f16, x[i] * weight[i % 4] * scale))
    pipeline = tw.Pipeline("scaled", [x, weight, scale], [y, func("signs", x[i] < 0)])
    first = tw.gradient(pipeline, [scale, weight])

    def signature(specs):
        return [(spec.name, spec.type, spec.shape) for spec in specs]

    assert first.name == "scaled_gradient"
    assert "weight weight: bf16[4]" in str(first)
    assert signature(first.inputs) == [*signature(pipeline.inputs), ("d_y", tw.f16, ("N",))]
    assert signature(first.outputs) == [("d_scale", tw.f32, ()), ("d_weight", tw.bf16, (4,))]
    second = tw.gradient(first, ["x", "d_y"], of="d_weight")
    assert [spec.name for spec in (second.inputs[-1], *second.outputs)] == [
        "d2_d_weight",
        "d2_x",
        "d2_d_y",
    ]
