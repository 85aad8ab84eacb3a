"""Views of bytes as other types, the unsigned types and erfinv, against eager."""

import itertools

import pytest
from eager import differences, disagreements, function_of, runner, torch

import tilewright as tw

TYPES = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32)]
TYPES += ["int64", "float16", "bfloat16", "float32", "float64"]


def test_every_type_can_be_viewed_as_every_other():
    """No byte has its upper bits all set, so that no float is NaN."""
    data = torch.randint(256, (3, 16), dtype=torch.uint8) & 0b11011111
    tensors = {name: data.clone().view(getattr(torch, name)) for name in TYPES}
    function = function_of(
        "\n".join(f"{a}[1:].view(torch.{b})" for a, b in itertools.permutations(TYPES, 2))
    )
    got, want = runner(tw.from_torch(function, (tensors,)), "reference")(tensors), function(tensors)
    for text, (theirs,) in want.items():
        assert got[text][0].to(theirs.dtype).equal(theirs), text


def test_views_of_computed_values_and_writes_through_views(import_target):
    cases = """
        (x / 3).view(torch.int32), (h * 3).view(torch.int32), (x > 0).view(torch.uint8)
        (x.view(torch.int32) >> 16).short().view(torch.bfloat16), h.view(torch.uint8)
        torch.arange(-4, 4, dtype=torch.int32).view(torch.int16) + x[0, 0].short()
        x.clone().view(torch.int32).bitwise_and_(-8192).view(torch.float32)
        (x.view(torch.complex64) * 2).view(torch.float64), n.view(torch.half).view(torch.int16)
    """
    tensors = {"x": torch.randn(5, 8), "h": torch.randn(5, 8).bfloat16()}
    tensors["n"] = torch.tensor([0x7C01, -1, 3], dtype=torch.int16)
    assert not disagreements(cases, tensors, import_target, examples_on="cpu")


def test_unsigned_weights_and_results_survive_a_save(import_target, tmp_path):
    class Unpack(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("words", torch.tensor([0xFEDCBA98, 7], dtype=torch.uint32))

        def forward(self, x):
            return self.words.view(torch.uint16) ^ x, (x.long() * 65537).to(torch.uint32)

    x, model = torch.tensor([65535, 0, 32768, 1], dtype=torch.uint16), Unpack()
    tw.build(tw.from_torch(model, (x,)), target=import_target).save(tmp_path)
    assert b'"U32"' in (tmp_path / "Unpack.safetensors").read_bytes()
    got = tw.load(tmp_path)(x.cuda() if import_target.startswith("sm_") else x)
    assert not differences({"": got}, {"": model(x)}, 0, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_erfinv_is_within_a_few_units_up_to_its_poles(import_target, dtype):
    eps = torch.finfo(dtype).eps
    near_one = 1 - torch.logspace(-1, -60, 400, 2, dtype=dtype).clamp(min=eps / 2)
    special = torch.tensor([0, 1e-30, 1, 1.5, torch.inf, torch.nan], dtype=dtype)
    x = torch.cat([torch.rand(1000, dtype=dtype), near_one, special])
    x = torch.cat([x, -x])
    got = runner(tw.from_torch(torch.erfinv, (x,)), import_target)(x).cpu()
    torch.testing.assert_close(
        got, x.double().erfinv().to(dtype), rtol=8 * eps, atol=0, equal_nan=True
    )
