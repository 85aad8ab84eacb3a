"""torch.fft, stft and istft."""

import pytest
from eager import assert_as_good_as_eager, differences, function_of, on, runner, torch

import tilewright as tw

CASES = """
    real(fft.fftn(x)), real(fft.ifft2(pair(x), (4, 3), (0, 2), "ortho")), fft.hfft(pair(x), 7)
    real(fft.ihfft(x, dim=1)), fft.irfft2(pair(x), norm="forward"), fft.irfft(pair(x), 4)
    real(fft.fftshift(fft.rfft(x, 23))), fft.fft(x).angle()[..., 0]
    real(torch.stft(pair(x).flatten(), 8, 3, 6, pair(x)[0, 0], False))
    real(torch.stft(x[0], 4, 1, window=w, return_complex=True))
    torch.istft(pair(x), 4, 2, window=w)
    real(torch.istft(pair(x)[..., :4].mT, 4, 1, window=w, onesided=False, return_complex=True))
"""
NAMES = {
    "fft": torch.fft,
    "pair": lambda x: torch.complex(x, x.flip(-1).cos()),
    "real": lambda z: torch.view_as_real(z.resolve_conj()),
}


def test_each_kind_of_transform(costly_target):
    function = function_of(CASES, NAMES)
    tensors = {"x": torch.randn(2, 3, 6).double(), "w": torch.rand(4).double() + 1}
    got = runner(tw.from_torch(function, (tensors,)), costly_target)(tensors)
    assert differences(got, function(tensors), 1e-12, 1e-12) == []


def test_a_normalised_spectrogram_of_any_length(import_target):
    def spectrogram(samples):
        window = torch.hann_window(40, dtype=samples.dtype, device=samples.device)
        level = torch.stft(samples, 40, 16, window=window, return_complex=True).abs().log1p()
        return level - level.mean((1, 2), keepdim=True)

    length = torch.export.Dim("length", min=64, max=20000)
    pipeline = tw.from_torch(spectrogram, torch.randn(2, 8000), ({1: length},))
    samples = torch.randn(2, 333)
    got = tw.build(pipeline, target=import_target)(on(import_target, samples))
    assert_as_good_as_eager(got, spectrogram, samples)


def test_a_length_with_no_bound_is_refused():
    with pytest.raises(tw.AlgorithmError, match="fft_rfft .* at most 1048576. Give its Dim a max"):
        tw.from_torch(torch.fft.rfft, torch.randn(8), ({0: torch.export.Dim("n", min=2)},))
