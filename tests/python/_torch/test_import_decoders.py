"""transformers' decoders import unchanged, as prefill and decode over one static cache."""

import pytest
from eager import on, torch

import tilewright as tw

transformers = pytest.importorskip("transformers")

SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "initializer_range": 0.2,
    "num_attention_heads": 4,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA = {**SIZES, "intermediate_size": 96, "num_key_value_heads": 2, "head_dim": 16}
WINDOWED = {**LLAMA, "sliding_window": 8}
FAMILIES = {
    "gpt2": SIZES,
    "llama": LLAMA,
    "qwen2": LLAMA,
    "qwen3": LLAMA,
    "phi3": WINDOWED,
    "mistral": WINDOWED,
    "gemma": LLAMA,
    "gemma2": {**WINDOWED, "num_hidden_layers": 2},
    "gemma3_text": {**WINDOWED, "sliding_window": 64},
    "mixtral": {**WINDOWED, "num_local_experts": 4},
    "qwen3_moe": {**LLAMA, "num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32},
}
ROOM = 32


def model_and_cache(family, batch):
    config = transformers.AutoConfig.for_model(family, **FAMILIES[family])
    cache = transformers.StaticCache(config, ROOM)
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    cache.early_initialization(batch, heads, 16, torch.float32, "cpu")
    return transformers.AutoModelForCausalLM.from_config(config).eval(), cache


def prefill_and_decode(step, batch):
    prompt, token = (torch.zeros(batch, n, dtype=torch.long) for n in (5, 1))
    length = {1: torch.export.Dim("length", min=1, max=ROOM)}
    return [
        tw.from_torch(step, (prompt,), (length,), name="prefill"),
        tw.from_torch(step, (token,), name="decode"),
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_decoder_gives_eagers_logits(family, import_target, request):
    is_quick = import_target == "sm_90a" or (import_target == "cpu" and family == "mixtral")
    if not is_quick and not request.config.getoption("--exhaustive"):
        pytest.skip("dozens of kernels: needs --exhaustive")
    model, cache = model_and_cache(family, batch=2)

    def step(ids):
        return model(ids, cache=cache).logits

    library = tw.build(prefill_and_decode(step, 2), target=import_target, name="lm")
    ids = torch.randint(96, (2, ROOM))
    with torch.no_grad():
        wanted = model(ids).logits
    # The pieces end before the window, cross its end, and are longer than it.
    for lengths in ([3, 1, 1, 5, 1, 1, 12, 1, 7], [20, 1]):
        library.reset_state()
        pieces = ids[:, : sum(lengths)].split(lengths, 1)
        got = [
            library["prefill" if it.shape[1] > 1 else "decode"](on(import_target, it))
            for it in pieces
        ]
        torch.testing.assert_close(
            torch.cat(got, 1).cpu(), wanted[:, : sum(lengths)], rtol=0, atol=1e-4
        )


def test_a_sliding_window_takes_a_padding_mask(request):
    if not request.config.getoption("--exhaustive"):
        pytest.skip("dozens of kernels: needs --exhaustive")
    model, cache = model_and_cache("mistral", batch=2)
    ids, mask = torch.randint(96, (2, ROOM)), torch.arange(ROOM) >= torch.tensor([[0], [3]])

    def step(ids):
        return model(ids, attention_mask=mask, cache=cache).logits

    library = tw.build(prefill_and_decode(step, 2), target="cpu", name="lm")
    got = [library["prefill"](ids[:, :5])]
    got += [library["decode"](ids[:, n : n + 1]) for n in range(5, ROOM)]
    wanted = model(ids, attention_mask=mask).logits
    torch.testing.assert_close(torch.cat(got, 1)[mask], wanted[mask], rtol=0, atol=1e-4)


def test_a_cache_that_eager_has_slid_is_refused():
    model, cache = model_and_cache("mistral", batch=1)
    with torch.no_grad():
        model(torch.zeros(1, 9, dtype=torch.long), cache=cache)
    with pytest.raises(tw.AlgorithmError, match="slid past its window"):
        prefill_and_decode(lambda ids: model(ids, cache=cache).logits, 1)


def test_a_decoding_step_has_few_kernels(hopper_target):
    """A norm joins the QKV projection, and the rotations share a launch with the cache's writes.
    A layer has those two kernels, the attention, its projection and the MLP's two products.
    """
    sizes = {"hidden_size": 256, "head_dim": 64, "intermediate_size": 512, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(**LLAMA | sizes)
    model, cache = transformers.LlamaForCausalLM(config), transformers.StaticCache(config, ROOM)
    cache.early_initialization(1, 2, 64, torch.float32, "cpu")

    def step(ids):
        return model(ids, cache=cache).logits

    ids = torch.tensor([3, 50, 7]).view(3, 1, 1)
    library = tw.build(tw.from_torch(step, (ids[0],)), target=hopper_target)
    assert library.launches <= 2 * 6 + 4
    with torch.no_grad():
        for token in ids:
            got = library(on(hopper_target, token)).cpu()
            torch.testing.assert_close(got, step(token), rtol=0, atol=1e-3)
