"""Discontinuous operations, such as floor and comparisons, see the values that eager PyTorch
computes, on every target.
"""

import numpy as np
import pytest

import tilewright as tw

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("one_instruction_set")

WHOLE = torch.arange(1.0, 4097.0)


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def results(function, *inputs, target):
    """Returns the library's results, and those of eager PyTorch on the CPU."""
    lib = tw.build(tw.from_torch(function, inputs), target=target)
    device = "cuda" if target.startswith("sm_") else "cpu"
    return [y.cpu() for y in lib(*(x.to(device) for x in inputs))], list(function(*inputs))


def assert_same_bits(function, *inputs, target):
    got, want = results(function, *inputs, target=target)
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def test_a_float32_quotient_or_root_is_correctly_rounded(target):
    def function(a, b):
        return a / b, (a / a).long(), (3 * a / a).ceil(), a / a >= 1, (a * a).sqrt().int(), a / 7

    assert_same_bits(function, WHOLE, noise(4096), target=target)


def test_a_quotient_with_no_branch_is_correctly_rounded_at_every_scale(target):
    edges = torch.tensor([0.0, -0.0, 1, -3, 3e38, -2e38, torch.inf, -torch.inf, torch.nan])
    scaled = noise(2, 1 << 16) * (noise(2, 1 << 16).flip(1) * 12).clamp(-40, 40).exp2()
    pairs = torch.cat((scaled, torch.cartesian_prod(edges, edges).T), 1)
    pairs = pairs[:, ~((pairs[0] != 0) & (pairs[1].abs() > 1e38) & (pairs[0].abs() < 4))]
    (got,), (want,) = results(lambda a, b: (a / b,), *pairs, target=target)
    assert torch.equal(got.isnan(), want.isnan())
    assert torch.equal(got[~want.isnan()].view(torch.int32), want[~want.isnan()].view(torch.int32))


def test_continuous_activations_are_accurate_and_forbid_no_fast_form(target):
    functional = torch.nn.functional
    activations = [functional.mish, functional.softplus, functional.elu, functional.leaky_relu]
    activations += [torch.sigmoid, torch.log1p, lambda x: x * functional.softplus(x).tanh()]
    small, special = (
        noise(2048) * noise(2049)[1:].mul(5).exp(),
        torch.tensor([torch.inf, torch.nan]),
    )
    x = torch.cat((torch.linspace(-30, 30, 4096), small.clamp(-30, 1e30), special, -special))
    lib = tw.build(tw.from_torch(lambda x: [f(x) for f in activations], (x,)), target=target)
    for f, got in zip(activations, lib(x.cuda() if target.startswith("sm_") else x), strict=True):
        torch.testing.assert_close(
            got.cpu().double(), f(x.double()), rtol=1e-6, atol=0, equal_nan=True
        )
    smooth = tw.from_torch(lambda x: [f(x.exp()) for f in activations[:4]], (x,))
    assert "exp_exact(" not in tw.explain(smooth, target="emulate:sm_90a", source=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_16_bit_result_does_not_excuse_an_approximation_before_floor(target, dtype):
    def function(n):
        thirds = (n * 3 / 3).floor() - n, (n / n).floor(), (n / 49 * 49).floor() - n
        return tuple(y.to(dtype) for y in thirds)

    assert_same_bits(function, WHOLE, target=target)


def test_a_multiply_does_not_fuse_with_an_add_before_a_comparison(target):
    def function(a, b, product):
        return a * b - product == 0, (a * b - product).sign(), (a * 0.1 + 0.5).floor()

    a, b = noise(999), noise(3, 333).flatten()
    assert_same_bits(function, a * 1e5, b, a * 1e5 * b, target=target)


def test_exactness_reaches_through_sums_and_stored_funcs(target):
    def function(a):
        ones = a / a
        return ones.sum(1).long(), ones.amin(0) >= 1, (ones.T.contiguous() == 1).sum()

    assert_same_bits(function, WHOLE.view(64, 64), target=target)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_what_is_discontinuous_sees_rounded_values(target, dtype):
    def function(x, y):
        s = (x * y + x) * 3
        return s > y, s.floor(), (s * 40).int(), (s / 64 + 8).argmax(1), s.sort(stable=True)[1]

    x = noise(8, 100, dtype=dtype)
    assert_same_bits(function, x, x.flip(1), target=target)


def test_the_largest_values_are_at_least_themselves(target):
    def function(logits):
        scaled = logits * 1.5
        return ((scaled >= scaled.topk(5).values[:, -1:]).sum(1),)

    assert_same_bits(function, noise(8, 300, dtype=torch.bfloat16), target=target)


def test_overflow_is_seen_by_its_guard(target):
    def function(x):
        return (x * x).nan_to_num(), (x * x / 4).isinf(), (x * x - x * x).isnan()

    assert_same_bits(function, torch.tensor([300.0, 2.0]).half(), target=target)


def test_all_readers_of_a_result_see_one_value(target):
    def function(x):
        s = x * 1000.5
        return s - s.amax(1, keepdim=True), s - s.relu()

    got, _ = results(function, noise(8, 100, dtype=torch.bfloat16), target=target)
    assert got[0].amax(1).tolist() == [0] * 8
    assert got[1].amax() == 0


def test_a_softmax_of_huge_products_is_finite(target):
    def function(x):
        return (x * 3.3e10).softmax(-1), (x * 3.3e10).log_softmax(-1).amax(-1)

    got, want = results(function, noise(4, 20000), target=target)
    torch.testing.assert_close(got, want)


def test_subnormal_results_survive(target):
    def function(x):
        probabilities = x.bfloat16().softmax(-1)
        return x.softmax(-1).log(), x.exp() * 1e30, (x * 1.5).exp2() * 1e30, probabilities.log()

    got, want = results(function, torch.tensor([[0.0, -88.0, -90.0]]), target=target)
    torch.testing.assert_close(got, want, rtol=1e-4, atol=0)


def test_a_subnormal_quotient_reaches_a_logarithm(target):
    def function(x):
        return (x.exp() / (1 + (2 * x).exp())).log()

    got, want = results(function, torch.tensor([-100.0, -103.0]), target=target)
    torch.testing.assert_close(got, want)


def test_a_conversion_overflows_although_only_a_product_reads_it(target):
    def function(x, w):
        return x.half() @ w

    x, w = torch.tensor([[1e5, 1.0], [1.0, 1.0]]), torch.full((2,), 0.125).half()
    assert_same_bits(function, x, w, target=target)


def test_logarithms_fall_into_eagers_buckets(target):
    def function(n):
        return n.log2().floor(), n.log2().ceil(), ((n / 8).log() / 2.772588722239781 * 8).long()

    assert_same_bits(function, WHOLE, target=target)


def test_a_scan_is_exact_if_its_steps_decide(target):
    x = tw.Input("x", tw.bf16, [4, 50])
    i, t = tw.Axis("i", 4), tw.Axis("t", 50)
    level, y = tw.State("level", t), tw.Func("y")
    level.initial[i] = 0.0
    level.after[t, i] = tw.cast(tw.f32, tw.narrow(tw.bf16, level.before[t, i] * 0.75 + x[i, t]))
    y[i, t] = tw.floor(level.before[t, i] * 256)
    pipeline = tw.Pipeline("leaky", [x], [y])
    data, state, want = noise(4, 50, dtype=torch.bfloat16), torch.zeros(4), []
    for step in data.T:
        want.append((state * 256).floor())
        state = (state * 0.75 + step).bfloat16().float()
    want = torch.stack(want, 1)
    got = tw.build(pipeline, target=target)(data.cuda() if target.startswith("sm_") else data)
    assert torch.equal(got.cpu(), want)
    assert np.array_equal(tw.reference(pipeline, data.float().numpy()), want)


def test_fast_forms_stay_where_only_a_16_bit_result_depends_on_them():
    def source(function):
        x = noise(8, 64, dtype=torch.bfloat16)
        return str(tw.build(tw.from_torch(function, (x,)), target="emulate:sm_90a").source)

    smooth = source(lambda x: x / x.exp())
    assert "math::div_fast(" in smooth
    assert "math::exp_fast(" in smooth
    assert "_fast(" not in source(lambda x: (x / x.exp()).floor())


def test_roundings_count_on_the_way_into_a_sum(target):
    def function(x, y):
        return ((x + 300) - 300).sum(1) > 0, (x * y * 3).mean(1).mul(100).floor()

    x = noise(64, 4, dtype=torch.bfloat16)
    assert_same_bits(function, x, x.flip(0), target=target)


def test_an_operand_of_a_matmul_is_rounded_with_or_without_tensor_cores(target):
    def function(x, w):
        return (((x * 0.3) @ w).mul(1000).floor(),)

    x, w = noise(1, 64, dtype=torch.bfloat16), 3 * torch.eye(64).bfloat16()
    assert_same_bits(function, x, w, target=target)


def test_overflow_is_seen_through_a_sum(target):
    def function(x):
        return (x * x).mean().isinf(), (x * x).float().sum().isfinite()

    assert_same_bits(function, torch.tensor([300.0, 2, 1, 1]).half(), target=target)


def test_no_approximation_pushes_a_value_out_of_a_functions_domain(target):
    def function(a, b):
        return (a / b).acos(), (1 - a / b).sqrt(), (a / b - 1) ** 1.5, (-a / b).log1p()

    n = WHOLE[:256].bfloat16()
    assert_same_bits(function, n, n.clone(), target=target)


def softmax_total(scores, dtype):
    """Returns a pipeline that counts the scores equal to their row's maximum, and tests that the
    softmax's denominator is at least 1.
    """
    x, i, j = tw.Input("x", dtype, [8, 256]), tw.Axis("i", 8), tw.Axis("j", 256)
    s, peak, p, total = tw.Func("s"), tw.Func("peak"), tw.Func("p"), tw.Func("total")
    s[i, j] = scores(tw.cast(tw.f32, x[i, j]))
    peak[i] = tw.max(j, s[i, j])
    p[i, j] = tw.narrow(dtype, tw.exp(s[i, j] - peak[i]))
    total[i] = tw.sum(j, tw.cast(tw.f32, p[i, j]))
    tops, has_mass = tw.Func("tops"), tw.Func("has_mass")
    tops[i] = tw.sum(j, tw.cast(tw.i32, s[i, j] == peak[i]))
    has_mass[i] = total[i] >= 1
    return tw.Pipeline("tops", [x], [tops, has_mass])


@pytest.mark.parametrize("scores", [lambda x: x / 0.7, lambda x: x * 1.7 * 0.3])
def test_a_rolling_maximum_is_one_of_its_terms(target, scores):
    schedule = "total.compute_root().split(j, 64).rolling(j.outer)"
    if target != "cpu":
        schedule += ".gpu_blocks(i)"
    lib = tw.build(softmax_total(scores, tw.f16), schedule, target=target)
    x = torch.arange(2048.0).view(8, 256).half() / 16
    tops, has_mass = lib(x.cuda() if target.startswith("sm_") else x)
    assert tops.tolist() == [1] * 8
    assert has_mass.all()


def test_attention_rolls_although_its_weights_have_two_readers():
    q, k, v = (tw.Input(name, tw.bf16, [4096, 64]) for name in "qkv")
    i, j, d, e = tw.Axis("i", 4096), tw.Axis("j", 4096), tw.Axis("d", 64), tw.Axis("e", 64)
    s, p, y = tw.Func("s"), tw.Func("p"), tw.Func("y")
    peak, total, mixed = tw.Func("peak"), tw.Func("total"), tw.Func("mixed")
    s[i, j] = tw.sum(d, q[i, d] * k[j, d])
    peak[i] = tw.max(j, s[i, j])
    p[i, j] = tw.narrow(tw.bf16, tw.exp(s[i, j] - peak[i]))
    total[i] = tw.sum(j, p[i, j])
    mixed[i, e] = tw.sum(j, p[i, j] * v[j, e])
    y[i, e] = tw.narrow(tw.bf16, mixed[i, e] / total[i])
    assert "rolling(" in str(tw.explain(tw.Pipeline("p", [q, k, v], [y]), target="emulate:sm_90a"))
