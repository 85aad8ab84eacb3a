"""Dynamic sizes as the settings of a pool, as arguments of math's functions, and as results."""

import math

from eager import differences, function_of, torch

import tilewright as tw

N = torch.export.Dim("n", min=4, max=40)


def test_dynamic_sizes_as_windows_and_in_math():
    cases = """
        F.avg_pool2d(x, x.shape[2:]), F.max_pool2d(x, (x.shape[2], 1))
        F.max_pool1d(x[0].mT, x.shape[2]), F.avg_pool1d(x[0].mT, kernel_size=x.shape[2] // 2)
        F.avg_pool2d(x, (x.shape[2] // 2, 2), (3, 1), 1, True, False)
        *F.max_pool3d(x, (1, x.shape[2] - 1, 2), 2, ceil_mode=True, return_indices=True)
        x * math.log(x.shape[2]), x * math.log(x.shape[2] + 1, 3) + math.log2(x.shape[2])
        x * math.log10(x.shape[2]) * math.exp(-x.shape[2] / 8) * math.cos(x.shape[2])
    """
    function = function_of(cases, {"math": math})
    pipeline = tw.from_torch(function, ({"x": torch.randn(1, 2, 6, 3)},), ({"x": {2: N}},))
    library = tw.build(pipeline, target="cpu")
    for n in (4, 7, 40):
        tensors = {"x": torch.randn(1, 2, n, 3)}
        assert differences(library(tensors), function(tensors), 1e-5, 1e-5) == []


def test_sizes_and_numbers_among_the_results(import_target):
    def measured(x):
        n = x.shape[0]
        return x + 1, {"half": n // 2, "left": 10 - n, "share": n / 8}, x[1:].sum().item()

    library = tw.build(tw.from_torch(measured, torch.ones(6), ({0: N},)), target=import_target)
    for n in (4, 13):
        x = torch.ones(n, device="cuda" if import_target.startswith("sm_") else "cpu")
        assert repr(library(x)) == repr(measured(x))
