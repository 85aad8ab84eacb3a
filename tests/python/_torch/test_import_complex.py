"""Complex tensors as a model's arguments, results and state."""

import numpy as np
import pytest
from eager import differences, function_of, on, torch

import tilewright as tw

CASES = """
    z * w + 1j, z.abs(), z.add(w, alpha=2j), z**3, z**-2, z**w, z.log(), z.sin(), z.cos(), z.sgn()
    torch.where(z.real > 0, z, 2j), F.linear(z, w, w[:, 0]), z.T.conj(), z.bool(), z.sum()
"""


def complex_normal(*shape):
    return torch.randn(shape, dtype=torch.complex64)


def test_complex_arguments_and_results(import_target):
    function = function_of(CASES)
    tensors = on(import_target, {"z": complex_normal(3, 4), "w": complex_normal(3, 4)})
    library = tw.build(tw.from_torch(function, (tensors,)), target=import_target)
    assert differences(library(tensors), function(tensors), 1e-5, 1e-5) == []


def test_every_way_to_pass_a_complex_tensor(tmp_path):
    z = complex_normal(3, 4)
    tw.build(tw.from_torch(lambda z: z * 1j, z), target="cpu").save(tmp_path)
    library = tw.load(tmp_path)
    for given in (z, z.conj(), complex_normal(4, 3).T):
        assert torch.equal(library(given), given * 1j)
    assert np.array_equal(library(z.numpy()[::-1]), z.numpy()[::-1] * 1j)
    out = torch.empty_like(z)
    assert library(z, out=out) is out and torch.equal(out, z * 1j)
    with pytest.raises(tw.ArgumentError, match="'z' has type torch.float32, but .* a complex one"):
        library(torch.view_as_real(z))
    with pytest.raises(tw.ArgumentError, match="output 'output' is written, but is a lazy conj"):
        library(z, out=out.conj())


def test_complex_state_and_updates_in_place():
    class Oscillator(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("phase", complex_normal(4))

        def forward(self, z):
            self.phase.mul_(1j)
            return z.add_(self.phase)

    model, z = Oscillator(), complex_normal(4)
    library, ours = tw.build(tw.from_torch(model, z), target="cpu"), z.clone()
    for _ in range(2):
        assert library(ours) is ours and torch.equal(ours, model(z))
