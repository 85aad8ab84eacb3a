"""A lookup that depends only on weights is done when the weights are set."""

import pytest

import tilewright as tw

torch = pytest.importorskip("torch")

TOKENS, HEADS = 49, 3


class WindowAttention(torch.nn.Module):
    """Attention with a bias from a table, by each pair of positions, as in Swin."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Parameter(torch.randn(169, HEADS))
        self.register_buffer("pairs", torch.randint(169, (TOKENS, TOKENS)))

    def forward(self, q, k, v):
        bias = self.table[self.pairs].permute(2, 0, 1)
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, bias)


def built(module, target):
    inputs = [torch.randn(2, HEADS, TOKENS, 32) for _ in range(3)]
    library = tw.build(tw.from_torch(module, tuple(inputs)), target=target)
    return library, inputs, [x.cuda() if target.startswith("sm_") else x for x in inputs]


def test_a_relative_bias_is_looked_up_once_and_stored_along_the_keys(hopper_target):
    torch.manual_seed(0)
    module = WindowAttention().eval().requires_grad_(False)
    library, inputs, placed = built(module, hopper_target)
    assert "index(h < 49, i < 49, j < 3): f32 from pairs, table, once for each" in library.schedule
    assert "index.reorder_storage(h, j, i)" in library.schedule
    torch.testing.assert_close(library(*placed).cpu(), module(*inputs))


def test_a_bad_index_in_the_weights_is_still_reported(hopper_target):
    module = WindowAttention().eval()
    module.pairs[5, 7] = 169
    with pytest.raises(tw.Error, match="out of range"):
        library, _, placed = built(module, hopper_target)
        library(*placed)
