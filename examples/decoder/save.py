"""Saves one of transformers' language models as a library, for generate.cpp.

python save.py FOLDER [--model NAME] [--weights float32|bfloat16|float16|int4] [--target sm_90a]
"""

import argparse

import torch
import transformers
from torch import Tensor, nn

import tilewright as tw

TOP_K = 50
GROUP = 64
"""How many 4-bit weights share a scale."""


def sampled(logits: Tensor, temperature: Tensor, top_p: Tensor) -> Tensor:
    """Draws a token from the likeliest. A temperature of 0 picks the likeliest of all."""
    best, tokens = logits.float().topk(TOP_K)
    chances = (best / temperature.clamp(min=1e-6)).softmax(-1)
    kept = chances.cumsum(-1) - chances < top_p
    return tokens.gather(-1, torch.multinomial(chances * kept, 1).where(temperature > 0, 0))


class Linear4(nn.Module):
    """A linear layer whose weights are integers from -8 to 7, two to a byte, times scales."""

    def __init__(self, wide: nn.Linear) -> None:
        super().__init__()
        groups = wide.weight.detach().float().unflatten(1, (-1, GROUP))
        largest = groups.gather(-1, groups.abs().argmax(-1, keepdim=True))
        scales = (largest / -8).to(wide.weight.dtype)
        codes = ((groups / scales).nan_to_num().round().clamp(-8, 7) + 8).byte().flatten(1)
        self.register_buffer("packed", codes[:, ::2] << 4 | codes[:, 1::2])
        self.register_buffer("scales", scales)
        self.bias = wide.bias

    def forward(self, x: Tensor) -> Tensor:
        codes = torch.stack((self.packed >> 4, self.packed & 15), -1).view(
            len(self.packed), -1, GROUP
        )
        weight = (codes.to(x.dtype) - 8) * self.scales
        return nn.functional.linear(x, weight.flatten(1), self.bias)


def quantise(model: transformers.PreTrainedModel) -> None:
    """Leaves the last layer wide, since its weights are often the embeddings too."""
    for parent in list(model.base_model.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.Linear) and layer.in_features % GROUP == 0:
                setattr(parent, name, Linear4(layer))


def library_of(model: transformers.PreTrainedModel, room: int, target: str) -> tw.Library:
    """Builds `prefill` and `decode`, which share the weights and a cache of `room` tokens."""
    config, cache = model.config, transformers.StaticCache(model.config, room)
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    depth = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    cache.early_initialization(1, heads, depth, model.dtype, "cpu")

    def step(ids: Tensor, temperature: Tensor, top_p: Tensor) -> Tensor:
        logits = model(ids, cache=cache, logits_to_keep=1).logits
        return sampled(logits[:, 0], temperature, top_p)

    settings = torch.tensor(1.0), torch.tensor(1.0)
    prompt, token = (torch.zeros(1, n, dtype=torch.long) for n in (min(room, 64), 1))
    length = {1: torch.export.Dim("length", min=1, max=room)}
    prefill = tw.from_torch(step, (prompt, *settings), (length, None, None), name="prefill")
    decode = tw.from_torch(step, (token, *settings), name="decode")
    return tw.build([prefill, decode], target=target, name="lm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--weights", default="bfloat16", choices=["float32", "bfloat16", "float16", "int4"]
    )
    parser.add_argument("--room", type=int, default=1024, help="the most tokens in a conversation")
    parser.add_argument("--target", default="cpu")
    given = parser.parse_args()
    dtype = "bfloat16" if given.weights == "int4" else given.weights
    model = transformers.AutoModelForCausalLM.from_pretrained(given.model, dtype=dtype)
    if given.weights == "int4":
        quantise(model)
    library_of(model, given.room, given.target).save(given.folder)


if __name__ == "__main__":
    main()
