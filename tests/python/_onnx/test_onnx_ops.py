"""What ONNX's node tests leave out: dynamic sizes, older opsets and rarer attributes."""

import itertools

import numpy as np
import pytest
from onnx_graphs import check, interpreted, model_of, normal

import tilewright as tw

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3},
    int64[1] minus = {-1}, int64[1] far = {-9223372036854775807}, float half = {0.5},
    float[4] scales = {1, 1, 1.5, 0.6}, float[0] none = {}>"""
SIZES = "s = Shape(x) h = Gather(s, two) w = Gather(s, three) lead = Slice(s, zero, two)"
IMAGES = [[normal(2, 4, *sides)] for sides in ((5, 7), (8, 6), (9, 12))]


def on_images(body, opset=18, **weights):
    text = f"g (float[n, 4, height, width] x) => (float[] y) {CONSTANTS} {{ {body} }}"
    check(model_of(text, opset, **weights), *IMAGES)


@pytest.mark.parametrize(
    "body",
    [
        "area = Mul(h, w) t = Concat<axis = 0>(minus, area) y = Reshape(x, t)",
        "t = Concat<axis = 0>(zero, minus, h) y = Reshape(x, t)",
        "k = Div(w, two) y = Slice(x, k, w, three)",
        "k = Sub(h, w) y = Slice(x, k, w, three)",
        "k = Sub(h, w) y = Slice(x, k, far, three, minus)",
        "k = Sub(h, w) q = Div(k, two) r = Abs(q) y = Slice(x, zero, r, two)",
        "k = Neg(w) m = Mod(k, three) p = Concat<axis = 0>(zero, m) y = Pad(x, p, , three)",
        (
            "f = Cast<to = 1>(w) g = Mul(f, half) c = Ceil(g) k = Cast<to = 7>(c) "
            "y = Slice(x, zero, k, three)"
        ),
        (
            "k = Min(h, w) t = Concat<axis = 0>(lead, k, k) "
            "y = ConstantOfShape<value = float[1] {2}>(t)"
        ),
        "c = Less(h, w) k = Where(c, h, w) y = Slice(x, zero, k, three)",
        (
            "t = Concat<axis = 0>(minus, h, minus, minus, minus) c = Equal(t, minus) "
            "u = Where(c, one, t) v = Unsqueeze(x, one) y = Expand(v, u)"
        ),
        "t = Concat<axis = 0>(one, one, w, one) y = Tile(x, t)",
        "k = ReduceProd(lead) t = Concat<axis = 0>(k, minus) y = Reshape(x, t)",
        "f = Cast<to = 1>(w) r = Sqrt(f) y = Div(x, r)",
        "a = Squeeze(h) b = Squeeze(minus) r = Range(a, b, b) y = Cast<to = 1>(r)",
        "k = Sub(w, three) t = Concat<axis = 0>(k, three) a, y = Split<axis = 3>(x, t)",
        't = Concat<axis = 0>(lead, w, h) y = Resize<mode = "linear">(x, , , t)',
    ],
)
def test_shape_arithmetic(body):
    on_images(f"{SIZES} {body}")


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "y = Softmax<axis = 2>(x)"),
        (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(x)"),
        (9, 'y = Upsample<mode = "linear">(x, twice)'),
        (9, "y = Slice<starts = [1], ends = [-1], axes = [3]>(x)"),
        (9, "y = Pad<pads = [0, 0, 1, 2, 0, 0, -1, 3], value = 1.5>(x)"),
        (9, "y = Clip<min = -0.5>(x)"),
        (9, "y, i = TopK<k = 2>(x)"),
        (10, "y = Resize(x, scales)"),
        (10, 'y = Resize<mode = "linear">(x, twice)'),
        (11, 'y = Resize<mode = "cubic">(x, none, scales)'),
        (11, "u = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [0]>(u)"),
        (11, "a, y = Split<axis = 1, split = [1, 3]>(x)"),
        (11, "y = ReduceSum<axes = [0, 2], keepdims = 0>(x)"),
        (12, "y = LogSoftmax(x)"),
    ],
)
def test_older_opsets(opset, body):
    on_images(body, opset, twice=np.float32([1, 1, 2, 2]))


@pytest.mark.parametrize(
    "body",
    [
        'y = Conv<auto_pad = "SAME_UPPER", strides = [2, 3], group = 2>(x, k, b)',
        'y = Conv<auto_pad = "SAME_LOWER", strides = [2, 1], group = 2>(x, k)',
        "y = Conv<pads = [0, 0, 1, 2], dilations = [2, 1], group = 2>(x, k)",
        "y = ConvTranspose<pads = [1, 0, 0, 1], strides = [2, 3], output_padding = [1, 0]>(x, k)",
        'y = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 2], group = 2>(x, k, b)',
        'y = MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [3, 2], strides = [2, 2]>(x)',
        (
            "p, i = MaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>(x) "
            "y = Cast<to = 1>(i)"
        ),
        (
            "y = AveragePool<kernel_shape = [3, 3], pads = [0, 1, 2, 0], strides = [2, 2], "
            "ceil_mode = 1>(x)"
        ),
        "y = AveragePool<kernel_shape = [3, 3], pads = [0, 1, 2, 0], count_include_pad = 1>(x)",
        'y = Pad<mode = "reflect">(x, crop)',
        'y = Pad<mode = "edge">(x, crop)',
        "t = Transpose<perm = [0, 2, 3, 1]>(x) y = Sigmoid(t)",
    ],
)
def test_windows_and_padding(body):
    crop = np.int64([0, 0, -1, 2, 0, 0, 2, -1])
    on_images(body, k=normal(4, 2, 3, 2), b=normal(4), crop=crop)


@pytest.mark.parametrize(
    ("cell", "direction"),
    [
        *itertools.product(
            [
                "LSTM<clip = 0.9,",
                (
                    'LSTM<activations = ["HardSigmoid", "Softsign", "Relu"], '
                    "activation_alpha = [0.3], activation_beta = [0.4],"
                ),
                "GRU<",
                "GRU<linear_before_reset = 1,",
                'RNN<activations = ["Relu"],',
            ],
            ["reverse", "bidirectional"],
        )
    ],
)
def test_recurrent_layers_on_sequences_of_unequal_lengths(cell, direction):
    text = f"""g (float[t, n, 3] x, int32[n] lengths, float[?, n, 2] start)
        => (float[] y, float[] h) {{
        y, h = {cell} hidden_size = 2, direction = "{direction}">(x, w, r, b, lengths, start)
    }}"""
    sides, rows = 1 + (direction != "reverse"), 2 * {"L": 4, "G": 3, "R": 1}[cell[0]]
    model = model_of(
        text, w=normal(sides, rows, 3), r=normal(sides, rows, 2), b=normal(sides, 2 * rows)
    )
    for it in model.graph.node[0].attribute:
        if it.name.startswith("activation") and sides == 2:
            it.strings.extend([*it.strings])
            it.floats.extend([*it.floats])
    check(model, [normal(4, 3, 3), np.int32([4, 1, 3]), normal(sides, 3, 2)])


def test_tables_that_an_exporter_folded_need_no_memory():
    text = """g (float[6, 6] x) => (float[6, 6] y) {
        keep = Constant<value = bool[6, 6] {%s}>()
        flat = Constant<value = int64[36] {%s}>()
        numbers = Cast<to = 1>(flat)
        shape = Shape(x)
        square = Reshape(numbers, shape)
        y = Where(keep, x, square)
    }"""
    tables = (", ".join(map(str, it)) for it in (np.tri(6, dtype=int).flat, range(3, 75, 2)))
    assert check(model_of(text % tuple(tables)), [normal(6, 6)])._model.weights == {}


@pytest.mark.parametrize("positions", ["Range(zero, n, one)", "Range(n, zero, minus)"])
def test_a_range_of_dynamic_length_reads_a_fixed_table(positions):
    text = f"""g (float[n] x) => (float[] y) <int64 zero = {{0}}, int64 one = {{1}}> {{
        n = Size(x) minus = Neg(one) at = {positions} y = Gather(table, at)
    }}"""
    pipeline = check(model_of(text, table=normal(9, 2)), [normal(8)], [normal(1)])
    with pytest.raises(tw.Error, match="n = 10|table"):
        interpreted(pipeline, normal(10))


def test_a_roll_of_windows():
    text = """g (float[n, 2, 4] x) => (float[] y)
        <int64[2] flat = {0, 8}, int64[2] cut = {2, 6}, int64[3] windows = {0, 2, 4}> {
        biased = Relu(x) turned = Transpose<perm = [0, 2, 1]>(biased) row = Reshape(turned, flat)
        a, b = Split<axis = 1>(row, cut) rolled = Concat<axis = 1>(b, a)
        y = Reshape(rolled, windows)
    }"""
    check(model_of(text), [normal(3, 2, 4)])


def test_an_index_out_of_range_fails_the_call():
    text = "g (int64[n] ids) => (float[n, 3] y) { y = Gather(table, ids) }"
    pipeline = check(model_of(text, table=normal(5, 3)), [np.int64([-5, 4, -1])])
    for bad in (5, -6):
        with pytest.raises(tw.Error, match="table"):
            interpreted(pipeline, np.int64([bad]))


def test_random_ops_draw_from_their_distributions(one_instruction_set):
    text = """g (float[4000] p) => (float[] u, float[] g, float[] b, float[] d)
        <float rate = {0.75}, bool on = {1}> {
        u = RandomUniformLike<low = 2.0, high = 4.0>(p)
        g = RandomNormal<shape = [4000], mean = 1.0, scale = 3.0>()
        b = Bernoulli(p)
        d = Dropout(p, rate, on)
    }"""
    pipeline = tw.from_onnx(model_of(text))
    u, g, b, d, _ = interpreted(pipeline, np.full(4000, 0.2, np.float32), np.int64([1, 0]))
    moments = [u.mean(), u.min(), g.mean() / 3, g.std() / 3, b.mean(), d.max(), (d == 0).mean()]
    np.testing.assert_allclose(moments, [3, 2, 1 / 3, 1, 0.2, 0.8, 0.75], atol=0.04)
