"""Catalogue ops agree with the PyTorch functions that have the same names and options."""

import numpy as np
import pytest
from catalogue_cases import ACTIVATIONS, CASES
from numpy_ops import attention_scores

import tilewright as tw

torch = pytest.importorskip("torch")
F = torch.nn.functional
NOT_IN_PYTORCH = ("fp8_linear", "quantised_linear")


def options(settings, *names):
    return {name: settings[name] for name in names if name in settings}


def convolution(function):
    def call(s, x, w, b=None):
        given = options(s, "stride", "padding", "output_padding", "dilation", "groups")
        y = function(x, w, b, **given)
        return y.relu() if s.get("relu") else y

    return call


def sliding(function):
    names = ("stride", "padding", "dilation", "ceil_mode", "count_include_pad")
    return lambda s, x: function(x, s.get("kernel", 2), **options(s, *names))


def adaptive(function):
    return lambda s, x: function(x, s.get("output_size", 1))


def activation(function):
    return lambda s, x: function(x, **options(s, "approximate"))


def reduction(function):
    return lambda s, x: function(x, s.get("axes", -1), **options(s, "correction"))


def rotary(s, x, cos, sin):
    turned = torch.complex(*x.chunk(2, -1)) * torch.complex(cos, sin)
    return torch.cat([turned.real, turned.imag], -1)


def stft(s, x, window):
    given = options(s, "n_fft", "hop_length", "center")
    return torch.stft(x, window=window, return_complex=True, **given).abs()


def transform(function):
    def call(s, x):
        chosen = torch.fft.ifft if s.get("inverse") else function
        y = chosen(torch.view_as_complex(x) if x.ndim == 3 else x, **options(s, "n", "norm"))
        return torch.view_as_real(y) if y.is_complex() else y

    return call


def argmax(s, x):
    return x.transpose(0, 1).flatten(1).argmax(1) if s.get("axes") == (0, 2) else x.argmax(-1)


def attention(s, q, k, v, *extras):
    if cap := s.get("softcap"):  # PyTorch's scaled_dot_product_attention has no softcap.
        return (cap * (q @ k.mT * s["scale"] / cap).tanh()).softmax(-1) @ v
    added = attention_scores(s, (q.shape[2], k.shape[2]), [each.numpy() for each in extras])
    return F.scaled_dot_product_attention(q, k, v, torch.as_tensor(added), enable_gqa=True)


def along(formula):
    def scan(s, *tensors):
        axis = s.get("axis", -1)
        turned = (lambda t: t.flip(axis)) if s.get("reverse") else (lambda t: t)
        return turned(formula(*map(turned, tensors), axis))

    return scan


def linear_recurrence(a, x, axis):
    states = [torch.zeros(())]
    for factor, term in zip(a.unbind(axis), x.unbind(axis), strict=True):
        states.append(factor * states[-1] + term)
    return torch.stack(states[1:], axis)


def hmm(s, emissions, transitions):
    alpha, *later = emissions.unbind(1)
    for emitted in later:
        alpha = (alpha[:, :, None] + transitions).logsumexp(1) + emitted
    return alpha.logsumexp(1)


FUNCTIONS = {
    "cumsum": along(torch.cumsum),
    "cumprod": along(torch.cumprod),
    "cummin": along(lambda x, axis: x.cummin(axis).values),
    "cummax": along(lambda x, axis: x.cummax(axis).values),
    "logcumsumexp": along(torch.logcumsumexp),
    "linear_recurrence": along(linear_recurrence),
    "hmm": hmm,
    "attention": attention,
    "linear_softmax": lambda s, *tensors: F.linear(*tensors).softmax(-1),
    "rmsnorm_linear": lambda s, x, g, w: F.linear(F.rms_norm(x, g.shape, g, 1e-6), w),
    "matmul": lambda s, a, b: a.T @ b.T if s.get("transpose_a") else a @ b,
    "batched_matmul": lambda s, a, b: torch.bmm(a, b),
    "linear": lambda s, *tensors: F.linear(*tensors),
    "linear_gelu": lambda s, *tensors: F.gelu(F.linear(*tensors)),
    "swiglu": lambda s, x, g, u: F.silu(F.linear(x, g)) * F.linear(x, u),
    "depthwise_conv2d": lambda s, *tensors: convolution(F.conv2d)(
        {**s, "groups": s["C"]}, *tensors
    ),
    "layernorm": lambda s, x, g, b: F.layer_norm(x, g.shape, g, b),
    "linear_add_layernorm": lambda s, x, w, b, r, g, h: F.layer_norm(
        F.linear(x, w, b) + r, g.shape, g, h
    ),
    "rmsnorm": lambda s, x, g: F.rms_norm(x, g.shape, g, 1e-6),
    "add_rmsnorm": lambda s, x, r, g: F.rms_norm(x + r, g.shape, g, 1e-6),
    "batchnorm": lambda s, *tensors: F.batch_norm(*tensors),
    "groupnorm": lambda s, x, g, b: F.group_norm(x, s["groups"], g, b),
    "cross_entropy": lambda s, x, labels: F.cross_entropy(x, labels, **options(s, "reduction")),
    "product": reduction(torch.prod),
    "variance": reduction(torch.var),
    "min": reduction(torch.amin),
    "max": reduction(torch.amax),
    "argmax": argmax,
    "sort": lambda s, x: x.sort().values,
    "argsort": lambda s, x: x.argsort(dim=s["axis"], descending=s["descending"], stable=True),
    "top_k": lambda s, x: x.topk(s["k"]).values,
    "histogram": lambda s, x: x.histc(s["bins"], s["low"], s["high"]),
    "embedding": lambda s, ids, table: F.embedding(ids, table),
    "segment_sum": lambda s, x, offsets: torch.segment_reduce(x, "sum", offsets=offsets),
    "search_sorted": lambda s, edges, x: torch.searchsorted(edges, x, **options(s, "right")),
    "rotary": rotary,
    "transpose": lambda s, x: x.permute(s.get("order", (1, 0))),
    "concat": lambda s, a, b: torch.cat([a, b], s.get("axis", -1)),
    "pad": lambda s, x: F.pad(x, **options(s, "pad", "mode", "value")),
    "upsample": lambda s, x: F.interpolate(x, scale_factor=s["scale"], **options(s, "mode")),
    "cache_update": lambda s, cache, x, start: cache.index_copy(2, start + torch.arange(s["T"]), x),
    "stft_magnitude": stft,
}
for name in ("sum", "mean", "argmin", "softmax", "log_softmax", "logsumexp"):
    FUNCTIONS[name] = reduction(getattr(torch, name))
for name in ("fft", "rfft", "irfft"):
    FUNCTIONS[name] = transform(getattr(torch.fft, name))
for name in ACTIVATIONS:
    FUNCTIONS[name] = activation(getattr(F, name))
for n in (1, 2, 3):
    for name in (f"conv{n}d", f"conv_transpose{n}d"):
        FUNCTIONS[name] = convolution(getattr(F, name))
    for name in (f"max_pool{n}d", f"avg_pool{n}d"):
        FUNCTIONS[name] = sliding(getattr(F, name))
        FUNCTIONS[f"adaptive_{name}"] = adaptive(getattr(F, f"adaptive_{name}"))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", [it for it in CASES if it.op not in NOT_IN_PYTORCH], ids=str)
def test_reference_matches_pytorch(case):
    tensors = [torch.as_tensor(argument) for argument in case.arguments()]
    wide = [t.double() if t.is_floating_point() else t.long() for t in tensors]
    want = FUNCTIONS[case.op](case.settings, *wide).numpy()
    got = tw.reference(case.pipeline(), *tensors)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
def test_cast_rounds_as_pytorch_does(name):
    dtype = getattr(torch, name)
    random = torch.Generator().manual_seed(0)
    x = torch.randint(-(2**31), 2**31, (4000,), generator=random).int()
    x[::2] &= ~0xFFF  # Clearing the low bits makes many values exact ties for rounding.
    x = x.view(torch.float32)
    source, i, y = tw.Input("x", tw.f32, [len(x)]), tw.Axis("i", len(x)), tw.Func("y")
    y[i] = tw.cast(dtype, source[i])
    got = tw.reference(tw.Pipeline("rounded", [source], [y]), x)
    np.testing.assert_array_equal(got, x.to(dtype).double())


def test_types_promote_as_in_pytorch():
    names = [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
    ]
    dtypes = [getattr(torch, name) for name in names]
    for a in dtypes:
        for b in [*dtypes, True, 3, 0.5]:
            is_tensor = isinstance(b, torch.dtype)
            want = torch.result_type(
                torch.ones(1, dtype=a), torch.ones(1, dtype=b) if is_tensor else b
            )
            if want in (torch.float16, torch.bfloat16):
                want = torch.float32
            got = tw.Scalar("a", a) * (tw.Scalar("b", b) if is_tensor else b)
            assert got.type == tw.Scalar("want", want).type, (a, b)
