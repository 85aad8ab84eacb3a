"""Imported formulas at the ends of their range, and type promotion of Python numbers."""

import math

import pytest
from eager import disagreements, torch

import tilewright as tw

F, T, inf, nan = torch.nn.functional, torch.tensor, math.inf, math.nan


def extremes(dtype):
    """Returns values of every size and sign, denser where exp and erfc leave the range."""
    limits = torch.finfo(dtype)
    powers = torch.linspace(math.log2(limits.smallest_normal), math.log2(limits.max) - 1, 61)
    near = [0, 1e-3, 0.3, 0.5, 0.9999, 1, 1.001, 2.5, 4, 6, 9, 17, 26, 50, 80, 88, 700, inf, nan]
    sizes = torch.cat([powers.double().exp2(), T(near, dtype=torch.float64)])
    return torch.cat([sizes, -sizes]).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_formulas_keep_their_range(target, dtype):
    cases = """
        x.erfc(), torch.special.erfcx(x), torch.special.log_ndtr(x), x.sinh(), x.cosh(), x.asinh()
        x.acosh(), x.atanh(), x.asin(), x.acos(), x.atan(), x.log10(), x.hypot(y), x.hypot(x)
        F.logsigmoid(x), F.softplus(x), x.logaddexp(y), x.logaddexp2(y), x.ldexp(n), x.sigmoid()
        (x.abs() + 5).lgamma(), x[:, None].norm(dim=1), torch.complex(x, y).abs(), F.elu(x)
    """
    x, limits = extremes(dtype), torch.finfo(dtype)
    n = torch.randint(-300, 300, x.shape) * (8 if dtype == torch.float64 else 1)
    tensors = {"x": x, "y": x[torch.randperm(len(x))], "n": n}
    assert not disagreements(cases, tensors, target, 32 * limits.eps, limits.smallest_normal, "cpu")


def test_complex_formulas_and_deviations_keep_their_range(target):
    cases = """
        torch.view_as_real(torch.complex(a, b) / torch.complex(b, 3 * a)), rows.std(1)
        torch.view_as_real(torch.complex(a, b).sqrt()), torch.view_as_real(1 / torch.complex(a, b))
        torch.view_as_real(torch.complex(large, angle).exp()), *torch.std_mean(rows, 1)
    """
    a, b = T([3e30, -3e-30, -1e30, 1.0, 0.0]), T([4e30, 4e-30, -1e10, -1e-20, 2.0])
    rows = T([[3e30, -4e30, 1e30], [1e-30, 3e-30, 4e-30], [0, 0, 0], [1, 2, 4]])
    tensors = {"a": a, "b": b, "rows": rows, "large": T([89.0, inf]), "angle": T([0.8, 0])}
    assert not disagreements(cases, tensors, target, 2e-6, examples_on="cpu")


def test_a_whole_result_is_exact(target):
    tensors = {"tens": T([10.0**n for n in range(-30, 31)]), "legs": T([[5.0, 8, 7], [12, 15, 24]])}
    assert not disagreements(
        "tens.log10(), legs[0].hypot(legs[1])", tensors, target, examples_on="cpu"
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_a_scalar_is_rounded_where_eager_rounds_it(target, dtype):
    cases = """
        x == limit, x >= limit, limit < x, x != 0.1, x - limit, x - 0.1, 0.1 - x, x * limit
        limit * x, x * 0.1, x % 0.1, x.fmod(limit), x == counts, x + counts
        x + 70000, x.maximum(limit), torch.isin(x, limit), torch.searchsorted(x, limit)
        F.threshold(x, 0.1, 5), F.hardshrink(x, 0.1), x == limit.item(), x.where(x > 1, limit)
        x.div(x.flip(0), rounding_mode="trunc"), torch.isin(limit, x)
        x == torch.arange(2045, 2051, device=x.device)
    """
    x = T([0.1, 0.3, 0.7, 3, 2048, 2050]).to(dtype)
    tensors = {"x": x, "limit": T(0.1), "counts": T([0, 1, 1, 3, 2049, 2051])}
    assert not disagreements(cases, tensors, target)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_result_that_eager_rounds_twice_is_compared_as_in_eager(target, dtype):
    cases = """
        (x**3 * 64).floor(), (x**-2).floor(), (F.mse_loss(x, y, reduction="none") * 64).floor()
    """
    x, y = torch.randn(2, 512).to(dtype)
    assert not disagreements(cases, {"x": x, "y": y}, target)


def test_a_common_factor_stays_inside_a_sum(target):
    tensors = {"r": T([[3e38, 1e38, 2e38], [1, 2, 3], [4, 5, 7], [0, 1, 0]]), "s": T([0.25] * 4)}
    cases = "*torch.std_mean(r, 1), (r * s[:, None]).sum(1)"
    assert not disagreements(cases, tensors, target, rtol=1e-6, examples_on="cpu")


def test_an_integer_wraps_as_in_eager(target):
    cases = """
        u == 300, u > -1, u < big, i < 200, u + 300, u // 300, u % 300, u // -1, u / 512
        i.fmod(300), u.clamp(min=-1), u.maximum(big), u & -2, u << 9, i >> 9, i >> -1, i << -1
        u >> 256, i >> i, i << i, 300**u, i**i, n**n, n.long() ** n, n > 2**31, n + 2**40, n * 2**63
        n == 16777216.0, u.add(u, alpha=-1), F.threshold(i, -0.5, 2.7), torch.searchsorted(u, 300)
        F.pad(u > 0, (1, 0), value=0.5), u == big.item(), torch.arange(0.5, 4, 1.5, dtype=n.dtype)
        torch.bucketize(n, n.float().sort()[0]), (torch.arange(4, dtype=u.dtype) - 2) // 2
    """
    tensors = {
        "u": T([0, 44, 200, 255], dtype=torch.uint8),
        "i": T([-128, -1, 0, 127], dtype=torch.int8),
        "n": T([16777217, 2**31 - 1, -3, 70], dtype=torch.int32),
        "big": T(300),
    }
    assert not disagreements(cases, tensors, target)


@pytest.mark.parametrize(
    "model", [lambda x: x.clamp(max=256), lambda x: x**256, lambda x: F.pad(x, (1, 0), value=inf)]
)
def test_a_number_that_eager_will_not_wrap_is_refused(model):
    with pytest.raises(tw.AlgorithmError, match=r"is given \w+, which uint8 cannot hold"):
        tw.from_torch(model, (torch.ones(2, dtype=torch.uint8),))
