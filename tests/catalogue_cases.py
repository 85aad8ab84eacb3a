"""Small instances of every catalogue op, at awkward sizes, for any back end to run.

@pytest.mark.parametrize("case", CASES, ids=str)
def test_catalogue(case):
    pipeline, arguments = case.pipeline(), case.arguments()
    compare(tw.build(pipeline)(*arguments), tw.reference(pipeline, *arguments))
"""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numerics import DTYPES

import tilewright as tw


@dataclass(frozen=True)
class Case:
    op: str
    settings: dict[str, Any]

    def __str__(self) -> str:
        words = [f"{name}={value}".replace(" ", "") for name, value in self.settings.items()]
        return "-".join([self.op, *words])

    def pipeline(self, **changes: Any) -> Any:
        """Returns the pipeline. `changes` override settings, as in dtype="f16" or M=(1, 100)."""
        return getattr(tw.ops, self.op)(**{**self.settings, **changes})

    def arguments(self, **changes: Any) -> list[Any]:
        """Seeded tensors in the declared types and storage orders, then any scalars.

        NumPy has no bf16, so such a tensor is a float32 array of values that bf16 holds exactly.
        """
        random = np.random.default_rng(zlib.crc32(str(self).encode()))
        inputs = self.pipeline(**changes).inputs
        tensors = [_stored(self._values(spec, random), spec) for spec in inputs]
        return [*tensors, 3] if self.op == "cache_update" else tensors

    def _values(self, spec: Any, random: np.random.Generator) -> np.ndarray:
        if spec.name == "ids":
            return random.integers(self.settings["V"], size=spec.shape)
        if spec.name == "labels":
            labels = random.integers(self.settings["N"], size=spec.shape)
            labels[1::4] = -100  # The loss ignores the label -100.
            return labels
        if spec.name == "offsets":
            return np.sort(random.integers(self.settings["M"] + 1, size=spec.shape))
        if self.op == "search_sorted":
            whole = random.integers(9, size=spec.shape)  # Many values equal an edge.
            return np.sort(whole) if spec.name == "edges" else whole
        if spec.name == "lengths":
            # The first row has length 0.
            return np.linspace(0, self.settings["N"] - 2, spec.shape[0])
        if spec.type == tw.boolean:
            return random.random(spec.shape) < 0.7
        if self.op == "quantised_linear" and spec.type in (tw.u8, tw.i32):
            limits = np.iinfo(DTYPES[spec.type])
            ends = (124, 130) if spec.name == "scales" else (limits.min, limits.max + 1)
            return random.integers(*ends, size=spec.shape)
        if spec.type == tw.i8:
            return random.integers(-128, 128, size=spec.shape)
        if spec.name == "variance" or self.op in ("product", "cumprod"):
            return random.uniform(0.5, 1.5, size=spec.shape)
        if self.op == "linear_recurrence":
            return random.uniform(-1, 1, size=spec.shape)
        return random.normal(scale=4 if self.op in ACTIVATIONS else 1, size=spec.shape)


def _stored(values: np.ndarray, spec: Any) -> np.ndarray:
    dtype = np.float32 if spec.type in (tw.bf16, tw.f64) else DTYPES[spec.type]
    dense = np.ascontiguousarray(values.transpose(spec.storage_order), dtype)
    if spec.type == tw.bf16:
        dense = (dense.view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)
    return dense.transpose(np.argsort(spec.storage_order))


def case(op: str, **settings: Any) -> Case:
    return Case(op, settings)


ACTIVATIONS = (
    *("sigmoid", "tanh", "relu", "relu6", "leaky_relu", "elu"),
    *("gelu", "silu", "softplus", "mish", "hardsigmoid", "hardswish"),
)
REDUCTIONS = ("sum", "product", "mean", "variance", "min", "max", "argmin", "argmax")
LAST = {"memory_format": "channels_last"}
LINE = {"N": 2, "C": 3, "L": 17}
IMAGE = {"N": 2, "C": 3, "H": 7, "W": 9}
VOLUME = {"N": 1, "C": 2, "D": 4, "H": 5, "W": 6}

CASES = [
    case("matmul", M=7, N=19, K=33),
    case("matmul", M=1, N=9, K=24, transpose_a=True, transpose_b=True),
    case("matmul", M=5, N=9, K=35, dtype="i8"),
    case("batched_matmul", B=3, M=5, N=7, K=17),
    case("linear", M=7, N=19, K=33),
    case("linear", M=3, N=5, K=1, bias=False),
    case("linear_gelu", M=7, N=19, K=33),
    case("swiglu", M=5, N=11, K=17),
    case("fp8_linear", M=5, N=11, K=40, w_type="f8e5m2"),
    case("fp8_linear", M=3, N=40, K=70, scales="block", block=32),
    case("quantised_linear", M=3, N=11, K=70, format="awq", group=32),
    case("conv1d", **LINE, K=5, kernel=7, stride=2, padding=3, relu=True),
    case("conv1d", N=1, C=2, L=5, K=4, padding=2, dilation=2, groups=2),
    case("conv1d", **LINE, K=2, kernel=4, padding="same", bias=False, **LAST),
    case("conv2d", **IMAGE, K=4, padding=1),
    case("conv2d", **IMAGE, K=5, kernel=(3, 2), stride=(2, 1), padding=(1, 0), relu=True, **LAST),
    case("conv2d", N=1, C=4, H=7, W=6, K=6, dilation=2, padding=1, groups=2, **LAST),
    case("conv2d", **IMAGE, K=5, kernel=1, **LAST),
    case("conv3d", **VOLUME, K=3, kernel=(2, 3, 3), stride=(1, 2, 1), padding=1),
    case("depthwise_conv2d", **IMAGE, padding=1, relu=True, **LAST),
    case("conv_transpose1d", **LINE, K=2, kernel=2, stride=3),
    case("conv_transpose1d", N=1, C=4, L=6, K=6, kernel=5, stride=4, dilation=2, groups=2),
    case("conv_transpose2d", **IMAGE, K=2, stride=2, padding=1, output_padding=1),
    case("conv_transpose2d", N=1, C=2, H=3, W=5, K=3, kernel=4, stride=(2, 1), padding=1, **LAST),
    case("conv_transpose3d", N=1, C=2, D=2, H=3, W=3, K=2, stride=(1, 2, 2), dilation=(2, 1, 3)),
    case("max_pool1d", **LINE, kernel=3, stride=2, dilation=2, ceil_mode=True),
    case("max_pool2d", **IMAGE, kernel=3, stride=2, padding=1, **LAST),
    case("max_pool3d", **VOLUME),
    case("avg_pool1d", **LINE, kernel=4, stride=3, padding=1, ceil_mode=True),
    case("avg_pool2d", **IMAGE, kernel=3, stride=2, padding=1, count_include_pad=False),
    case("avg_pool3d", **VOLUME, padding=1, ceil_mode=True, **LAST),
    case("adaptive_max_pool1d", **LINE, output_size=5),
    case("adaptive_max_pool2d", **IMAGE, output_size=(3, 11)),
    case("adaptive_max_pool3d", **VOLUME, output_size=2),
    case("adaptive_avg_pool1d", **LINE, output_size=6),
    case("adaptive_avg_pool2d", **IMAGE, **LAST),
    case("adaptive_avg_pool3d", **VOLUME, output_size=(3, 3, 4)),
    case("layernorm", M=7, N=37),
    case("linear_add_layernorm", M=7, N=19, K=33),
    case("rmsnorm", M=7, N=37),
    case("rmsnorm_linear", M=7, N=19, K=33),
    case("add_rmsnorm", M=3, N=70),
    case("batchnorm", **IMAGE),
    case("groupnorm", N=2, C=6, H=3, W=5, groups=2),
    case("groupnorm", N=2, C=6, H=3, W=5, groups=3, **LAST),
    case("softmax", M=7, N=37),
    case("softmax", rank=3, L=2, M=9, N=5, axes=1),
    case("linear_softmax", M=7, N=19, K=33),
    case("attention", B=2, H=2, M=19, N=37, D=32),
    case("attention", B=3, H=4, M=21, N=21, D=16, E=24, group=2, causal=True, padding="lengths"),
    case("attention", B=2, H=2, M=9, N=35, D=8, window=5, align="end", padding="mask", bias=True),
    case("attention", B=1, H=2, M=1, N=70, D=80, softcap=2.5, scale=0.3),
    case("log_softmax", M=7, N=37),
    case("logsumexp", M=7, N=37),
    case("cross_entropy", M=7, N=37),
    case("cross_entropy", M=7, N=37, reduction="none"),
    case("cross_entropy", M=7, N=5, reduction="sum"),
    *[case(op, M=3, N=37) for op in ACTIVATIONS],
    case("gelu", rank=1, N=101, approximate="tanh"),
    *[case(op, M=7, N=37) for op in REDUCTIONS],
    case("sum", M=37, N=9, axes=0),
    case("sum", M=7, N=9, axes=(0, 1)),
    case("variance", rank=3, L=3, M=5, N=7, axes=(0, 2), correction=0),
    case("argmax", rank=3, L=3, M=5, N=7, axes=(0, 2)),
    case("sort", M=3, N=13),
    case("argsort", M=11, N=5, axis=0, descending=True),
    case("top_k", M=5, N=19, k=3),
    case("histogram", M=7, N=37, bins=8, low=-2, high=2),
    case("embedding", M=9, V=5, N=19),
    case("segment_sum", M=37, N=5, S=9),
    case("search_sorted", M=19, N=21),
    case("search_sorted", M=19, N=3, right=True),
    case("rotary", B=2, H=3, T=5, D=14),
    case("transpose", M=19, N=37),
    case("transpose", rank=4, K=2, L=3, M=5, N=7, order=(0, 2, 3, 1)),
    case("concat", M=3, N=7, E=10),
    case("concat", M=3, N=7, E=2, axis=0),
    case("pad", M=3, N=7, pad=(2, -1, 0, 3), value=1.5),
    case("pad", rank=3, L=2, M=4, N=7, pad=(6, 2, 1, 3), mode="reflect"),
    case("pad", M=3, N=7, pad=(2, 9), mode="replicate"),
    case("upsample", **IMAGE, scale=(2, 3)),
    case("upsample", N=1, C=3, H=3, W=4, scale=(2, 3), mode="bilinear", **LAST),
    case("cache_update", B=2, H=3, S=9, T=2, D=5),
    case("stft_magnitude", B=2, L=61, n_fft=14, hop_length=5),
    case("stft_magnitude", B=1, L=40, n_fft=9, hop_length=4, center=False),
    case("fft", M=3, N=18, inverse=True),
    case("rfft", M=5, N=12, norm="ortho"),
    case("irfft", M=3, n=7),
    case("cumsum", M=7, N=137),
    case("cumsum", rank=3, L=3, M=37, N=19, axis=1, reverse=True),
    case("cumprod", rank=1, N=37),
    case("cummin", M=7, N=37, axis=0),
    case("cummax", M=7, N=137, reverse=True),
    case("logcumsumexp", M=7, N=137),
    case("linear_recurrence", rank=3, L=2, M=19, N=37, axis=1),
    case("hmm", B=3, T=37, S=7),
]
