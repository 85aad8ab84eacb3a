"""The kinds of kernel that training needs, written out so that their tests need no gradients."""

import tilewright as tw


def define(name, axes, value, order=()):
    func = tw.Func(name, storage_order=order)
    func[tuple(axes)] = value
    return func


def f16(name, axes, value, order=()):
    return define(name, axes, tw.narrow(tw.f16, value), order)


def linear_that_saves(rows, width, depth, normalises=False):
    """A linear layer and an activation or a layer norm. What lies between is a result too."""
    x, w = tw.Input("x", tw.f16, [rows, depth]), tw.Input("w", tw.f16, [width, depth])
    b = tw.Input("b", tw.f16, [width])
    i, j, k = tw.Axis("i", rows), tw.Axis("j", width), tw.Axis("k", depth)
    before = f16("before", [i, j], tw.sum(k, x[i, k] * w[j, k]) / 8 + b[j])
    if not normalises:
        y = f16("y", [i, j], before[i, j] * tw.sigmoid(before[i, j]))
        return tw.Pipeline("forward", [x, w, b], [y, before])
    y, *statistics = layer_norm(before, rows, width)
    return tw.Pipeline("forward", [x, w, b], [y, before, *statistics])


def layer_norm(x, rows, width):
    i, j, r = tw.Axis("i", rows), tw.Axis("j", width), tw.Axis("r", width)
    mean = define("mean", [i], tw.sum(r, x[i, r]) / width)
    variance = define("variance", [i], tw.sum(r, (x[i, r] - mean[i]) ** 2) / width)
    return f16("y", [i, j], (x[i, j] - mean[i]) * tw.rsqrt(variance[i] + 1e-5)), mean, variance


def norm_that_saves(rows, width):
    x = tw.Input("x", tw.f16, [rows, width])
    return tw.Pipeline("forward", [x], layer_norm(x, rows, width))


def norm_backward(rows, width):
    """The gradient of an RMS norm's input, and three sums of columns. One sums that result."""
    x, d_y = (tw.Input(name, tw.f16, [rows, width]) for name in ("x", "d_y"))
    scale, g = tw.Input("scale", tw.f32, [rows]), tw.Input("g", tw.f16, [width])
    i, j = tw.Axis("i", rows), tw.Axis("j", width)
    r, m = tw.Axis("r", width), tw.Axis("m", rows)
    along = define("along", [i], tw.sum(r, d_y[i, r] * g[r] * x[i, r]))
    d_x = f16("d_x", [i, j], (d_y[i, j] * g[j] - x[i, j] * along[i] / width) * scale[i])
    sums = [
        f16("d_g", [j], tw.sum(m, d_y[m, j] * x[m, j] * scale[m])),
        f16("d_b", [j], tw.sum(m, d_y[m, j])),
        f16("d_shift", [j], tw.sum(m, d_x[m, j])),
    ]
    return tw.Pipeline("backward", [x, d_y, scale, g], [d_x, *sums])


def activation_backward(rows, width, depth=None):
    """The gradients of an activation's input and of a bias, after a matmul if it has a `depth`."""
    before = tw.Input("before", tw.f16, [rows, width])
    i, j, m = tw.Axis("i", rows), tw.Axis("j", width), tw.Axis("m", rows)
    if depth is None:
        inputs = [d_y := tw.Input("d_y", tw.f16, [rows, width])]
    else:
        inputs = [tw.Input("d_z", tw.f16, [rows, depth]), tw.Input("w", tw.f16, [depth, width])]
        k = tw.Axis("k", depth)
        d_y = f16("d_y", [i, j], tw.sum(k, inputs[0][i, k] * inputs[1][k, j]) / 8)
    d_before = f16("d_before", [i, j], d_y[i, j] * tw.sigmoid(before[i, j]))
    d_b = f16("d_b", [j], tw.sum(m, d_before[m, j]))
    return tw.Pipeline("backward", [before, *inputs], [d_before, d_b])


LAST = [0, 2, 3, 1]


def batch_norm_backward(batch, channels, side):
    shape = [batch, channels, side, side]
    x, d_y = (tw.Input(name, tw.f16, shape, storage_order=LAST) for name in ("x", "d_y"))
    at = n, c, p, q = [tw.Axis(name, size) for name, size in zip("ncpq", shape, strict=True)]
    m, u, v = tw.Axis("m", batch), tw.Axis("u", side), tw.Axis("v", side)
    plain = define("plain", [c], tw.sum([m, u, v], d_y[m, c, u, v]))
    weighted = define("weighted", [c], tw.sum([m, u, v], d_y[m, c, u, v] * x[m, c, u, v]))
    shift = (plain[c] + x[n, c, p, q] * weighted[c]) / (batch * side * side)
    d_x = f16("d_x", at, d_y[n, c, p, q] - shift, LAST)
    results = [d_x, f16("d_b", [c], plain[c]), f16("d_g", [c], weighted[c])]
    return tw.Pipeline("backward", [x, d_y], results)


def weight_gradient(batch, channels, filters, side, kernel=3, stride=1, order=LAST, weights=LAST):
    """That of a convolution, which is depthwise if `filters` is None."""
    out = (side - 1) // stride + 1
    x = tw.Input("x", tw.f16, [batch, channels, side, side], storage_order=order)
    d_y = tw.Input("d_y", tw.f16, [batch, filters or channels, out, out], storage_order=order)
    k, c = tw.Axis("k", filters or channels), tw.Axis("c", channels if filters else 1)
    r, s = tw.Axis("r", kernel), tw.Axis("s", kernel)
    n, p, q = tw.Axis("n", batch), tw.Axis("p", out), tw.Axis("q", out)
    h, w = stride * p + r - kernel // 2, stride * q + s - kernel // 2
    total = tw.sum([n, p, q], d_y[n, k, p, q] * tw.pad(x)[n, c if filters else k, h, w])
    return tw.Pipeline("backward", [x, d_y], [f16("d_w", [k, c, r, s], total, weights)])
