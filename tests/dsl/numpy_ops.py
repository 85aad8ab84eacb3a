"""Each catalogue op as a NumPy formula: `FORMULAS[op](settings, *tensors)`."""

import math

import numpy as np

erf = np.vectorize(math.erf)


def per_side(value, sides):
    return np.broadcast_to(value, sides)


def per_channel(vector, like):
    return vector.reshape(-1, *[1] * (like.ndim - 2))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + erf(x / math.sqrt(2)))


def matmul(s, a, b):
    return (a.T if s.get("transpose_a") else a) @ (b.T if s.get("transpose_b") else b)


def spread(blocks, shape, *lengths):
    """Repeats each of `blocks` along each dimension, and cuts the result to `shape`."""
    return np.kron(blocks, np.ones(lengths))[: shape[0], : shape[1]]


def fp8_linear(s, x, w, x_scales, w_scales):
    if s.get("scales") != "block":
        return x @ w.T * x_scales[:, None] * w_scales
    n = s.get("block", 128)
    return (x * spread(x_scales, x.shape, 1, n)) @ (w * spread(w_scales, w.shape, n, n)).T


def nibbles(words, order):
    """Unpacks the rows of `words`. `order` has the field of a word from which each code comes."""
    return np.stack([words >> 4 * n & 15 for n in order], -1).reshape(len(words), -1)


def quantised_linear(s, x, w, *rest):
    kind, shape = s.get("format", "int4"), (s["N"], s["K"])
    group = s.get("group", {"nf4": 64, "mxfp4": 32}.get(kind, 128))
    if kind in ("gptq", "awq"):
        order = [0, 4, 1, 5, 2, 6, 3, 7] if kind == "awq" else range(8)
        codes = nibbles(w, order).T if kind == "awq" else nibbles(w.T, order)
        zeros = spread(nibbles(rest[0], order).T, shape, 1, group)
        values, scales = codes[: s["N"], : s["K"]] - zeros, rest[1].T
    elif kind == "mxfp4":
        sizes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
        values, scales = np.append(sizes, -sizes)[nibbles(w, [0, 1])], 2.0 ** (rest[0] - 127)
    elif kind == "nf4":
        values, scales = rest[1][nibbles(w, [1, 0])], rest[0]
    else:
        values, scales = w if kind == "int8" else nibbles(w, [1, 0]) - 8, rest[0]
    return x @ (values[:, : s["K"]] * spread(scales, shape, 1, group)).T


def standardised(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def rmsnorm(x, gamma):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gamma


def batchnorm(s, x, *vectors):
    mean, variance, gamma, beta = (per_channel(vector, x) for vector in vectors)
    return (x - mean) / np.sqrt(variance + 1e-5) * gamma + beta


def groupnorm(s, x, gamma, beta):
    y = standardised(x.reshape(len(x), s["groups"], -1)).reshape(x.shape)
    return y * per_channel(gamma, x) + per_channel(beta, x)


def log_softmax(s, x):
    return x - np.logaddexp.reduce(x, s.get("axes", -1), keepdims=True)


def attention_scores(s, shape, extras):
    """Returns the term that attention adds to its scores: the bias, and -inf for masked keys."""
    extras, (queries, keys) = list(extras), shape[-2:]
    last = keys - queries if s.get("align") == "end" else 0
    ahead = np.arange(keys) - np.arange(queries)[:, None] - last
    seen = (ahead <= (0 if s.get("causal") else keys)) & (abs(ahead) < s.get("window", np.inf))
    if s.get("padding") == "lengths":
        seen = seen & (np.arange(keys) < extras.pop(0)[:, None, None, None])
    elif s.get("padding") == "mask":
        seen = seen & (extras.pop(0)[:, None, None] != 0)
    return np.where(seen, sum(extras), -np.inf)


def attention(s, q, k, v, *extras):
    k, v = (np.repeat(each, s.get("group", 1), 1) for each in (k, v))
    scores = q @ k.swapaxes(2, 3) * s.get("scale", q.shape[-1] ** -0.5)
    if cap := s.get("softcap"):
        scores = cap * np.tanh(scores / cap)
    weights = np.exp(scores + attention_scores(s, scores.shape, extras))
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


def cross_entropy(s, x, labels):
    counted = labels != -100
    loss = -log_softmax(s, x)[np.arange(len(x)), labels * counted] * counted
    results = {"none": loss, "sum": loss.sum(), "mean": loss.sum() / counted.sum()}
    return results[s.get("reduction", "mean")]


def position_of(find):
    def formula(s, x):
        axes = np.atleast_1d(s.get("axes", -1))
        moved = np.moveaxis(x, axes, range(-len(axes), 0))
        return find(moved.reshape(*moved.shape[: -len(axes)], -1), -1)

    return formula


def strided(start, count, step):
    return (
        ...,
        *(slice(a, a + (n - 1) * d + 1, d) for a, n, d in zip(start, count, step, strict=True)),
    )


def by_group(array, axis, groups):
    return array.reshape(*array.shape[:axis], groups, -1, *array.shape[axis + 1 :])


def bias_and_relu(s, y, b):
    y = y if b is None else y + per_channel(b, y)
    return np.maximum(y, 0) if s.get("relu") else y


def convolution(s, x, w, b=None):
    sides, groups = x.ndim - 2, x.shape[1] // w.shape[1]
    stride, dilation = (per_side(s.get(name, 1), sides) for name in ("stride", "dilation"))
    reach = dilation * (np.array(w.shape[2:]) - 1)
    same = s.get("padding") == "same"
    before = reach // 2 if same else per_side(s.get("padding", 0), sides)
    x = np.pad(x, [(0, 0), (0, 0), *zip(before, reach - before if same else before, strict=True)])
    count = (x.shape[2:] - reach - 1) // stride + 1
    y = sum(
        np.einsum(
            "ngc...,gkc->ngk...",
            by_group(x[strided(tap * dilation, count, stride)], 1, groups),
            by_group(w[..., *tap], 0, groups),
        )
        for tap in np.ndindex(w.shape[2:])
    )
    return bias_and_relu(s, y.reshape(len(x), -1, *count), b)


def transposed_convolution(s, x, w, b=None):
    """Scatters each input pixel through each filter tap, whereas the catalogue's op gathers."""
    sides, groups = x.ndim - 2, s.get("groups", 1)
    stride, dilation = (per_side(s.get(name, 1), sides) for name in ("stride", "dilation"))
    padding, extra = (per_side(s.get(name, 0), sides) for name in ("padding", "output_padding"))
    full = (np.array(x.shape[2:]) - 1) * stride + (np.array(w.shape[2:]) - 1) * dilation + 1 + extra
    y = np.zeros((len(x), groups, w.shape[1], *full))
    for tap in np.ndindex(w.shape[2:]):
        y[strided(tap * dilation, x.shape[2:], stride)] += np.einsum(
            "ngc...,gck->ngk...", by_group(x, 1, groups), by_group(w[..., *tap], 0, groups)
        )
    y = y.reshape(len(x), -1, *full)[strided(padding, full - 2 * padding, [1] * sides)]
    return bias_and_relu(s, y, b)


def sliding_windows(s, side, sides, size):
    """Yields each pooling window's input positions, and the divisor that an average pool uses."""
    kernel = per_side(s.get("kernel", 2), sides)[side]
    stride, padding, dilation = (
        per_side(s.get(name, default), sides)[side]
        for name, default in (("stride", kernel), ("padding", 0), ("dilation", 1))
    )
    overhang = stride - 1 if s.get("ceil_mode") else 0
    margin = padding if s.get("count_include_pad", True) else 0
    for start in range(-padding, size, stride):
        window = start + dilation * np.arange(kernel)
        if window[-1] < size + padding + overhang:
            counted = (window >= -margin) & (window < size + margin)
            yield window[(window >= 0) & (window < size)], counted.sum()


def adaptive_windows(s, side, sides, size):
    count = per_side(s.get("output_size", 1), sides)[side]
    for p in range(count):
        window = np.arange(math.floor(p * size / count), math.ceil((p + 1) * size / count))
        yield window, len(window)


def pool(kind, windows):
    def formula(s, x):
        # Max and average pools are both separable, so pool one axis at a time.
        for axis in range(2, x.ndim):
            parts = [
                (x.take(w, axis), n) for w, n in windows(s, axis - 2, x.ndim - 2, x.shape[axis])
            ]
            x = np.stack(
                [p.max(axis) if kind == "max" else p.sum(axis) / n for p, n in parts], axis
            )
        return x

    return formula


def rotary(s, x, cos, sin):
    low, high = np.split(x, 2, -1)
    return np.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


def pad(s, x):
    widths = np.zeros((x.ndim, 2), int)
    widths[x.ndim - len(s["pad"]) // 2 :] = np.reshape(s["pad"], (-1, 2))[::-1]
    cut = np.maximum(-widths, 0)
    x = x[strided(cut[:, 0], x.shape - cut.sum(1), [1] * x.ndim)]
    if "mode" in s:
        return np.pad(x, widths + cut, {"replicate": "edge", "reflect": "reflect"}[s["mode"]])
    return np.pad(x, widths + cut, constant_values=s["value"])


def upsample(s, x):
    for axis, scale in zip((2, 3), s["scale"], strict=True):
        if s.get("mode") == "bilinear":
            known = np.arange(x.shape[axis])
            wanted = (np.arange(len(known) * scale) + 0.5) / scale - 0.5
            weights = np.array([np.interp(wanted, known, row) for row in np.eye(len(known))])
            x = (x.swapaxes(axis, -1) @ weights).swapaxes(axis, -1)
        else:
            x = x.repeat(scale, axis)
    return x


def cache_update(s, cache, x, start):
    return np.concatenate([cache[:, :, :start], x, cache[:, :, start + x.shape[2] :]], 2)


def stft_magnitude(s, x, window):
    if s.get("center", True):
        x = np.pad(x, [(0, 0), (len(window) // 2,) * 2], "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(x, len(window), 1)[:, :: s["hop_length"]]
    return np.abs(np.fft.rfft(frames * window)).swapaxes(1, 2)


def transform(function):
    """Wraps a function of np.fft. A complex tensor has its two parts in a last dimension."""

    def formula(s, x):
        chosen = np.fft.ifft if s.get("inverse") else function
        y = chosen(x @ [1, 1j] if x.ndim == 3 else x, s.get("n"), norm=s.get("norm"))
        return np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y

    return formula


def along(formula):
    """Extends a forward scan over the first axis to the op's `axis` and `reverse` settings."""

    def scan(s, *tensors):
        axis, way = s.get("axis", -1), -1 if s.get("reverse") else 1
        y = formula(*(np.moveaxis(tensor, axis, 0)[::way] for tensor in tensors))
        return np.moveaxis(y[::way], 0, axis)

    return scan


def linear_recurrence(a, x):
    y = x.copy()
    for t in range(1, len(x)):
        y[t] += a[t] * y[t - 1]
    return y


def hmm(_, emissions, transitions):
    alpha = emissions[:, 0]
    for t in range(1, emissions.shape[1]):
        alpha = np.logaddexp.reduce(alpha[:, :, None] + transitions, 1) + emissions[:, t]
    return np.logaddexp.reduce(alpha, 1)


FORMULAS = {
    "matmul": matmul,
    "batched_matmul": matmul,
    "linear": lambda s, x, w, b=0: x @ w.T + b,
    "linear_gelu": lambda s, x, w, b: gelu(x @ w.T + b),
    "fp8_linear": fp8_linear,
    "quantised_linear": quantised_linear,
    "swiglu": lambda s, x, g, u: (x @ g.T) * sigmoid(x @ g.T) * (x @ u.T),
    "depthwise_conv2d": convolution,
    "layernorm": lambda s, x, gamma, beta: standardised(x) * gamma + beta,
    "linear_add_layernorm": lambda s, x, w, b, r, g, h: standardised(x @ w.T + b + r) * g + h,
    "rmsnorm": lambda s, x, gamma: rmsnorm(x, gamma),
    "rmsnorm_linear": lambda s, x, gamma, w: rmsnorm(x, gamma) @ w.T,
    "add_rmsnorm": lambda s, x, r, gamma: rmsnorm(x + r, gamma),
    "batchnorm": batchnorm,
    "groupnorm": groupnorm,
    "softmax": lambda s, x: np.exp(log_softmax(s, x)),
    "linear_softmax": lambda s, x, w, b: np.exp(log_softmax(s, x @ w.T + b)),
    "attention": attention,
    "log_softmax": log_softmax,
    "logsumexp": lambda s, x: np.logaddexp.reduce(x, -1),
    "cross_entropy": cross_entropy,
    "sigmoid": lambda s, x: sigmoid(x),
    "tanh": lambda s, x: np.tanh(x),
    "relu": lambda s, x: np.maximum(x, 0),
    "relu6": lambda s, x: x.clip(0, 6),
    "leaky_relu": lambda s, x: np.maximum(x, x / 100),
    "elu": lambda s, x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "gelu": lambda s, x: gelu(x, s.get("approximate")),
    "silu": lambda s, x: x * sigmoid(x),
    "softplus": lambda s, x: np.logaddexp(0, x),
    "mish": lambda s, x: x * np.tanh(np.logaddexp(0, x)),
    "hardsigmoid": lambda s, x: (x / 6 + 0.5).clip(0, 1),
    "hardswish": lambda s, x: x * (x / 6 + 0.5).clip(0, 1),
    "sum": lambda s, x: x.sum(s.get("axes", -1)),
    "product": lambda s, x: x.prod(-1),
    "mean": lambda s, x: x.mean(-1),
    "variance": lambda s, x: x.var(s.get("axes", -1), ddof=s.get("correction", 1)),
    "min": lambda s, x: x.min(-1),
    "max": lambda s, x: x.max(-1),
    "argmin": position_of(np.argmin),
    "argmax": position_of(np.argmax),
    "sort": lambda s, x: np.sort(x),
    "argsort": lambda s, x: np.argsort(-x, 0, kind="stable"),
    "top_k": lambda s, x: -np.sort(-x)[:, : s["k"]],
    "histogram": lambda s, x: np.histogram(x, s["bins"], (s["low"], s["high"]))[0],
    "embedding": lambda s, ids, table: table[ids],
    "segment_sum": lambda s, x, offsets: np.array([p.sum(0) for p in np.split(x, offsets)[1:-1]]),
    "search_sorted": lambda s, edges, x: np.searchsorted(
        edges, x, "right" if s.get("right") else "left"
    ),
    "rotary": rotary,
    "transpose": lambda s, x: x.transpose(s.get("order")),
    "concat": lambda s, a, b: np.concatenate([a, b], s.get("axis", -1)),
    "pad": pad,
    "upsample": upsample,
    "cache_update": cache_update,
    "stft_magnitude": stft_magnitude,
    **{name: transform(getattr(np.fft, name)) for name in ("fft", "rfft", "irfft")},
    "cumsum": along(lambda x: x.cumsum(0)),
    "cumprod": along(lambda x: x.cumprod(0)),
    "cummin": along(np.minimum.accumulate),
    "cummax": along(np.maximum.accumulate),
    "logcumsumexp": along(np.logaddexp.accumulate),
    "linear_recurrence": along(linear_recurrence),
    "hmm": hmm,
}
for n in (1, 2, 3):
    FORMULAS[f"conv{n}d"] = convolution
    FORMULAS[f"conv_transpose{n}d"] = transposed_convolution
    for kind in ("max", "avg"):
        FORMULAS[f"{kind}_pool{n}d"] = pool(kind, sliding_windows)
        FORMULAS[f"adaptive_{kind}_pool{n}d"] = pool(kind, adaptive_windows)
