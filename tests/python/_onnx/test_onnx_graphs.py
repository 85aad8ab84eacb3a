"""Whole graphs: their inputs, weights and dims, functions, subgraphs and errors."""

import numpy as np
import pytest
from onnx_graphs import by_onnx_runtime, check, interpreted, model_of, normal

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

LAYER = """g (float[batch, 4] "input.1") => (float[batch, 3] "out:0", float[batch, 3] relu) {
    product = Gemm<transB = 1>("input.1", "fc.weight", "fc.bias")
    "out:0" = Mul(product, scale)
    relu = Relu(product)
}"""
WEIGHTS = {"fc.weight": normal(3, 4), "fc.bias": normal(3), "scale": np.array(2, np.float32)}


def test_a_library_has_the_models_names(tmp_path):
    pipeline = tw.from_onnx(model_of(LAYER, **WEIGHTS, unread=normal(2)), name="layer")
    assert [it.name for it in pipeline.outputs] == ["out_0", "relu"]
    tw.build(pipeline, target="cpu").save(tmp_path)
    library, x = tw.load(tmp_path), normal(5, 4)
    new = {**WEIGHTS, "fc.weight": -WEIGHTS["fc.weight"], "unread": normal(2)}
    library.set_weights(new)
    wanted = by_onnx_runtime(model_of(LAYER, **new), x)
    np.testing.assert_allclose(library(**{"input.1": x}), wanted, atol=1e-5)
    library.set_weights({key: new[key] for key in ("fc.weight", "fc.bias")})
    with pytest.raises(tw.ArgumentError, match="'scale' differs from its value at the import"):
        library.set_weights({**new, "scale": np.array(3, np.float32)})


def test_dims_are_fixed_or_given_ranges():
    model = model_of('g (float[batch, ?, "a + 1"] x) => (float[?, ?, ?] y) { y = Neg(x) }')
    pipeline = tw.from_onnx(model, {"batch": 2, "x_dim1": (3, 9), "a + 1": "8..64%8@16"})
    assert pipeline.inputs[0].shape == (2, "x_dim1", "a_1")
    assert "x_dim1 = 3..9" in str(pipeline) and "typically 16" in str(pipeline)
    with pytest.raises(tw.ArgumentError, match="has no dim 'bach'. It has batch, x_dim1, a \\+ 1"):
        tw.from_onnx(model, {"bach": 2})
    with pytest.raises(tw.ArgumentError, match="the dim batch is -1, but must be a size"):
        tw.from_onnx(model, {"batch": -1})


def test_an_open_range_shrinks_to_what_the_model_allows():
    text = """g (float[1, 1, n] x) => (float[1, 1, ?] y) <int64[1] zero = {0}> {
        length = Shape<start = 2>(x)
        positions = Slice(table, zero, length)
        placed = Add(x, positions)
        y = MaxPool<kernel_shape = [5]>(placed)
    }"""
    assert "n = 5..40" in str(check(model_of(text, table=normal(40)), [normal(1, 1, 7)]))


def test_a_dynamic_size_may_meet_a_fixed_weight():
    text = """g (float[n, c, h, w] x) => (float[n, 5] y) {
        features = Conv(x, filters)
        flat = Flatten(features)
        y = Gemm(flat, head)
    }"""
    model = model_of(text, filters=normal(2, 3, 2, 2), head=normal(24, 5))
    pipeline = check(model, [normal(2, 3, 4, 5)], [normal(1, 3, 7, 3)])
    assert pipeline.inputs[0].shape == ("n", 3, "h", "w")
    with pytest.raises(tw.Error, match="Gemm needs equal sizes"):
        interpreted(pipeline, normal(1, 3, 5, 5))


def test_a_call_checks_that_two_dynamic_sizes_agree():
    pipeline = tw.from_onnx(
        model_of("g (float[a] x, float[b] z) => (float[a] y) { y = Add(x, z) }")
    )
    for sizes in ((2, 3), (3, 2), (3, 1)):
        with pytest.raises(tw.Error, match="is false for a = {}, b = {}".format(*sizes)):
            interpreted(pipeline, *map(normal, sizes))


def test_functions_are_inlined_with_their_attributes():
    text = """g (float[n, 3] x) => (float[n, 3] y) {
        a = own.twice<slope = 0.5>(x)
        y = own.twice(a)
    }
    <domain: "own", opset_import: ["" : 18, "own" : 1]>
    twice<slope: float = 0.25>(x) => (y) { a = own.once<s: float = @slope>(x) y = Add(a, x) }
    <domain: "own", opset_import: ["" : 18]>
    once<s>(x) => (y) { y = LeakyRelu<alpha: float = @s>(x) }"""
    x = normal(4, 3)
    (y,) = interpreted(tw.from_onnx(model_of(text)), x)
    np.testing.assert_allclose(y, np.where(x > 0, 4, 1.5 * 1.25) * x)


BRANCH = """g (float[n, 3] x) => (float[?, 3] y) <int64 two = {2}, float zero = {0}> {
    %s
    y = If(c)<then_branch = a () => (float[?, 3] t) { t = Neg(x) },
              else_branch = b () => (float[?, 3] e) { e = %s }>
}"""
ON_SIZE = "n = Size(x) c = Greater(two, n)"
ON_DATA = "total = ReduceSum<keepdims = 0>(x) c = Greater(total, zero)"


def test_a_branch_on_data_computes_both_sides():
    check(model_of(BRANCH % (ON_DATA, "Exp(x)")), [normal(2, 3)], [-normal(2, 3)])
    with pytest.raises(tw.AlgorithmError, match="If has branches of different shapes"):
        tw.from_onnx(model_of(BRANCH % (ON_DATA, "Concat<axis = 0>(x, x)")))


def test_a_branch_that_the_sizes_decide_takes_one_side():
    check(model_of(BRANCH % (ON_SIZE, "Concat<axis = 0>(x, x)")), [normal(2, 3)])


LOOP = """g (float[n] x) => (float[n] y, float[?, n] all) <int64 trips = {%d}, bool yes = {1}> {
    y, all = Loop(trips, yes, x)<body = b (int64 i, bool c, float[n] v)
                                  => (bool on, float[n] w, float[n] shown) {
        on = Identity(c)
        step = Cast<to = 1>(i)
        shown = Mul(v, x)
        w = Add(shown, step)
    }>
}"""


def test_a_loop_is_unrolled_up_to_a_limit():
    check(model_of(LOOP % 3), [normal(4)])
    with pytest.raises(tw.AlgorithmError, match="Loop would be unrolled more than 256 times"):
        tw.from_onnx(model_of(LOOP % 2**40))


def test_a_function_that_calls_itself_is_refused():
    text = """g (float[2] x) => (float[2] y) { y = own.f(x) }
    <domain: "own", opset_import: ["own" : 1]> f(x) => (y) { y = own.f(x) }"""
    with pytest.raises(tw.AlgorithmError, match="a function calls itself"):
        tw.from_onnx(model_of(text))


def test_an_op_with_no_lowering_is_computed_once_from_weights():
    text = "g (float[2] x) => (float[2] y) { d = Det(w) y = Mul(x, d) }"
    pipeline = check(model_of(text, w=normal(3, 3)), [normal(2)])
    assert pipeline._model.weights["w"].frozen_at


def test_one_error_lists_all_that_is_missing():
    text = """g (float[n, 4] x, string[1] s, int64[2] shape) => (float y, string t, float r) {
        [first] a = NonZero(x)
        [second] b = NonZero(a)
        unread = Det(x)
        c = RandomUniformLike<seed = 3.0>(b)
        d = com.microsoft.FastGelu(c)
        y, h = LSTM<input_forget = 1>(d, d, d)
        t = Identity(s)
        r = Reshape(x, shape)
    }"""
    with pytest.raises(tw.AlgorithmError) as error:
        tw.from_onnx(model_of(text))
    wanted = [
        "model:0: the input ('s') has the type string",
        "model:1: NonZero ('first' and 1 more) has a size that depends on data",
        "model:4: RandomUniformLike is not supported with seed=3.0",
        "model:5: FastGelu is one of ONNX Runtime's own ops",
        "model:6: LSTM is not supported with input_forget=1",
        "model:8: Reshape needs its input shape at import",
        "model cannot be imported until these 6 are changed",
    ]
    lines = str(error.value).splitlines()
    assert [line[: len(start)] for line, start in zip(lines, wanted, strict=True)] == wanted


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = MatMul(x, x)", "MatMul is not valid: Incompatible dimensions"),
        ("y = Add(x, k)", "Add is not valid: .*inconsistent type"),
        ("y = Relu<alpha = 1.0>(x)", "Relu is not valid: Unrecognized attribute: alpha"),
        ("y = Reshape(x, k)", "Reshape (needs equal sizes|is not valid)"),
        ("y = Gather(x, k)", "Gather needs a size beyond the index 7"),
        ("y = Rleu(x)", "Rleu is no op of opset 18"),
        ("y = Relu(z)", "the tensor 'z' is read before it is defined"),
    ],
)
def test_an_invalid_node_is_named(body, message):
    text = f"g (float[2, 3] x) => (float[?] y) <int64[1] k = {{7}}> {{ {body} }}"
    with pytest.raises(tw.AlgorithmError, match=message):
        tw.from_onnx(model_of(text))


def test_a_newer_opset_is_refused():
    with pytest.raises(tw.AlgorithmError, match="is of opset 99, which onnx .* lacks"):
        tw.from_onnx(model_of("g (float[2] x) => (float[2] y) { y = Neg(x) }", opset=99))
