"""Grouped products and mixtures of experts give eager's results, with no trip to the host."""

import pytest
from eager import assert_equal, on, torch

import tilewright as tw

F = torch.nn.functional


def small_integers(*shape):
    """Products of these are exact in 16 bits."""
    return torch.randint(-2, 3, shape).bfloat16()


def products(x, w, y, ends):
    grouped = torch._grouped_mm
    return grouped(x, w.mT, ends), grouped(w, x.mT, ends), grouped(x.mT, y, ends), grouped(w, w.mT)


def products_by_a_loop(x, w, y, ends):
    spans = [slice(*it) for it in zip([0, *ends], ends, strict=False)]
    rows = torch.zeros(len(x), w.shape[1])
    for span, matrix in zip(spans, w, strict=True):
        rows[span] = (x[span] @ matrix.T).float()
    return rows, rows.T, torch.stack([x[it].T @ y[it] for it in spans]), w @ w.mT


def test_every_form_of_grouped_product(import_target):
    x, w, y = small_integers(72, 32), small_integers(4, 16, 32), small_integers(72, 16)
    ends = torch.tensor([8, 8, 24, 72], dtype=torch.int32)
    library = tw.build(tw.from_torch(products, (x, w, y, ends)), target=import_target)

    def run(ends):
        return library(*on(import_target, (x, w, y, torch.tensor(ends, dtype=torch.int32))))

    for ends in ([5, 5, 70, 72], [0, 0, 0, 72], [1, 2, 3, 40], [0, 0, 0, 0]):
        for got, wanted in zip(run(ends), products_by_a_loop(x, w, y, ends), strict=True):
            assert_equal(got, wanted)
    for ends in ([5, 4, 70, 72], [5, 5, 70, 73], [-1, 5, 70, 72]):
        with pytest.raises(tw.ArgumentError, match="rising_offsets.* is out of range"):
            run(ends)


def experts(x, router, up, down):
    share, expert = F.linear(x.float(), router.float()).softmax(-1).topk(2)
    expert, order = expert.flatten().sort(stable=True)
    ends = torch.searchsorted(expert, torch.arange(len(up), device=x.device), right=True).int()
    gate, value = torch._grouped_mm(x[order // 2], up.mT, ends).chunk(2, -1)
    out = torch._grouped_mm(F.silu(gate) * value, down.mT, ends)[order.argsort()]
    return (out.view(len(x), 2, -1) * share[..., None]).sum(1).to(x.dtype)


@pytest.mark.parametrize("tokens", [1, 40])
def test_a_mixture_of_experts(tokens, import_target):
    shapes = (tokens, 64), (4, 64), (4, 128, 64), (4, 64, 64)
    inputs = [torch.randn(shape).bfloat16() / (8 if n else 1) for n, shape in enumerate(shapes)]
    library = tw.build(tw.from_torch(experts, tuple(inputs)), target=import_target)
    assert_equal(library(*on(import_target, inputs)), experts(*inputs), 0.02)


def test_the_gate_joins_the_kernel_of_its_products_on_tensor_cores():
    shapes = (2048, 512), (8, 512), (8, 1024, 512), (8, 512, 512)
    inputs = tuple(torch.empty(shape, dtype=torch.bfloat16) for shape in shapes)
    schedule = tw.build(tw.from_torch(experts, inputs), target="emulate:sm_90a").schedule
    kernels = [it for it in schedule.split("\n\n") if "grouped_mm_dot" in it]
    assert [it.count("tensorize") for it in kernels] == [2, 1]
