"""Published architectures with random weights, from timm, torchvision and transformers.

Nothing is downloaded, and a package is imported only when one of its models is made.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from unseen.program import Program, Shape, integers_below

TOKENS = 30000  # Every vocabulary here has at least this many.


def _as_if_trained(construct: Callable[[], nn.Module], sample: Shape) -> nn.Module:
    """Gives a new network activations of the usual size, so that an error in any layer shows.

    Many networks start with the scale of each residual branch at or near zero. And with their
    initial statistics, batch norms let activations shrink until they underflow.
    """
    network = construct().eval().requires_grad_(False)
    for name, weight in network.named_parameters():
        if weight.dim() == 1 and not name.endswith("bias") and weight.abs().max() < 1e-3:
            weight.fill_(0.5)
    if norms := [each for each in network.modules() if getattr(each, "track_running_stats", False)]:
        for norm in norms:
            norm.train().momentum = 1.0
        network(torch.randn(2, *sample))
    return network


def _vision(construct: Callable[[], nn.Module], *shape: int, is_half: bool = False) -> Program:
    """A network in float32 with channels first, or in float16 with channels last."""
    dtype = torch.float16 if is_half else torch.float32
    return Program(partial(_as_if_trained, construct, shape[1:]), (shape,), dtype, is_half)


def _timm(name: str, batch: int, side: int = 224, is_half: bool = False) -> Program:
    def construct() -> nn.Module:
        import timm

        return timm.create_model(name)

    return _vision(construct, batch, 3, side, side, is_half=is_half)


def _torchvision(name: str, *shape: int, **settings: Any) -> Program:
    def construct() -> nn.Module:
        import torchvision

        return torchvision.models.get_model(name, **settings)

    return _vision(construct, *shape)


class Transformer(nn.Module):
    """A model of transformers, or its encoder alone, that returns only its first result."""

    def __init__(self, kind: str, settings: dict[str, Any], is_encoder: bool = False) -> None:
        import transformers

        super().__init__()
        model = getattr(transformers, kind)
        self.model = model(model.config_class(use_cache=False, **settings))
        if is_encoder:
            self.model = self.model.encoder

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)[0]


def _text(kind: str, shape: Shape, dtype: torch.dtype = torch.float32, **settings: Any) -> Program:
    construct = partial(Transformer, kind, settings)
    return Program(construct, (shape,), dtype, draws=(integers_below(TOKENS),))


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        self.down = nn.ModuleList(self._block(*pair) for pair in pairwise((3, *widths)))
        rising = list(pairwise(reversed(widths)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in rising)
        self.up = nn.ModuleList(self._block(*pair) for pair in rising)
        self.head = nn.Conv2d(widths[0], 4, 1)

    @staticmethod
    def _block(channels: int, results: int) -> nn.Module:
        return nn.Sequential(
            *(nn.Conv2d(channels, results, 3, padding=1), nn.BatchNorm2d(results), nn.ReLU()),
            *(nn.Conv2d(results, results, 3, padding=1), nn.BatchNorm2d(results), nn.ReLU()),
        )

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = torch.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat((skips.pop(), enlarge(x)), 1))
        return self.head(x)


SMALL_LLAMA = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 8}
SMALL_LLAMA |= {"num_attention_heads": 16, "num_key_value_heads": 4}

ARCHITECTURES = {
    "alexnet": _torchvision("alexnet", 256, 3, 224, 224),
    "vgg16": _timm("vgg16", 10),
    "resnet18": _timm("resnet18", 32),
    "resnet101": _timm("resnet101", 10),
    "resnext50": _timm("resnext50_32x4d", 32),
    "seresnet50_half": _timm("seresnet50", 64, is_half=True),
    "densenet121": _timm("densenet121", 10),
    "googlenet": _torchvision("googlenet", 16, 3, 224, 224, aux_logits=False, init_weights=False),
    "inception_v3": _timm("inception_v3", 16, 299),
    "xception": _timm("legacy_xception", 16, 299),
    "squeezenet": _torchvision("squeezenet1_1", 64, 3, 384, 384),
    "mobilenet_v1": _timm("mobilenetv1_100", 64),
    "mobilenet_v2": _timm("mobilenetv2_100", 10),
    "mobilenet_v3_half": _timm("mobilenetv3_large_100", 128, is_half=True),
    "efficientnet_b0": _timm("efficientnet_b0", 32),
    "efficientnet_v2_half": _timm("efficientnetv2_s", 16, 288, is_half=True),
    "shufflenet_v2": _torchvision("shufflenet_v2_x1_0", 64, 3, 224, 224),
    "regnet_y": _timm("regnety_016", 32),
    "convnext": _timm("convnext_tiny", 16),
    "convnext_half": _timm("convnext_tiny", 64, is_half=True),
    "video_resnet": _torchvision("r3d_18", 16, 3, 8, 112, 112),
    "unet": _vision(UNet, 8, 3, 256, 256),
    "vit": _timm("vit_small_patch16_224", 32),
    "vit_half": _timm("vit_base_patch16_224", 32, is_half=True),
    "swin": _timm("swin_tiny_patch4_window7_224", 16),
    "mlp_mixer": _timm("mixer_s16_224", 32),
    "poolformer": _timm("poolformer_s12", 32),
    "mobilevit": _timm("mobilevit_xs", 32, 256),
    "bert": _text("BertModel", (8, 256)),
    "bert_half": _text("BertModel", (16, 512), torch.float16),
    "gpt2": _text("GPT2LMHeadModel", (2, 1024)),
    "t5_encoder": _text("T5EncoderModel", (16, 512)),
    "llama_half": _text("LlamaForCausalLM", (4, 1024), torch.bfloat16, **SMALL_LLAMA),
    "whisper_encoder": Program(partial(Transformer, "WhisperModel", {}, True), ((8, 80, 3000),)),
    "wav2vec2": Program(partial(Transformer, "Wav2Vec2Model", {}), ((4, 80000),)),
}
