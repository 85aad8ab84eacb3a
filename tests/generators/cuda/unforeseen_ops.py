"""Ops that are not in the catalogue, to show that the compiler needs no code for a specific op."""

import math

import tilewright as tw


def two_layers(dtype=tw.f16, M=150, K=72, H=96, N=40):
    """Returns the pipeline relu(x @ a) @ b."""
    x, a, b = (
        tw.Input("x", dtype, [M, K]),
        tw.Input("a", dtype, [K, H]),
        tw.Input("b", dtype, [H, N]),
    )
    i, j, k, h = tw.Axis("i", M), tw.Axis("j", N), tw.Axis("k", K), tw.Axis("h", H)
    first, hidden, second, y = map(tw.Func, ("first", "hidden", "second", "y"))
    first[i, h] = tw.sum(k, x[i, k] * a[k, h])
    hidden[i, h] = tw.narrow(dtype, tw.relu(first[i, h]))
    second[i, j] = tw.sum(h, hidden[i, h] * b[h, j])
    y[i, j] = tw.cast(dtype, second[i, j])
    return tw.Pipeline("two_layers", [x, a, b], [y])


def normed_layer(dtype=tw.f16, M=100, K=72, N=120):
    """Returns the pipeline layernorm(x @ w.T + b + residual)."""
    x, w = tw.Input("x", dtype, [M, K]), tw.Input("w", dtype, [N, K])
    b, residual = tw.Input("b", dtype, [N]), tw.Input("residual", dtype, [M, N])
    i, j, k = tw.Axis("i", M), tw.Axis("j", N), tw.Axis("k", K)
    dot, z, total, spread, y = map(tw.Func, ("dot", "z", "total", "spread", "y"))
    dot[i, j] = tw.sum(k, x[i, k] * w[j, k])
    z[i, j] = dot[i, j] + b[j] + residual[i, j]
    total[i] = tw.sum(j, z[i, j])
    spread[i] = tw.sum(j, (z[i, j] - total[i] / N) ** 2)
    y[i, j] = tw.cast(dtype, (z[i, j] - total[i] / N) * tw.rsqrt(spread[i] / N + 1e-5))
    return tw.Pipeline("normed_layer", [x, w, b, residual], [y])


def strided_filter(dtype=tw.f16, B=2, C=11, L=101, F=24):
    """A conv1d with 7 taps, stride 2 and padding 3."""
    x, w = tw.Input("x", dtype, [B, C, L]), tw.Input("w", dtype, [F, C, 7])
    n, f, p = tw.Axis("n", B), tw.Axis("f", F), tw.Axis("p", (L - 1) // 2 + 1)
    c, r = tw.Axis("c", C), tw.Axis("r", 7)
    taps, y = tw.Func("taps"), tw.Func("y")
    taps[n, f, p] = tw.sum([c, r], tw.pad(x)[n, c, 2 * p + r - 3] * w[f, c, r])
    y[n, f, p] = tw.cast(dtype, taps[n, f, p])
    return tw.Pipeline("strided_filter", [x, w], [y])


def blurred(M=37, N=50):
    """Two passes of a 3-point blur, the second over the first's padded result."""
    x, i, j = tw.Input("x", tw.f32, [M, N]), tw.Axis("i", M), tw.Axis("j", N)
    across, y = tw.Func("across"), tw.Func("y")
    across[i, j] = tw.pad(x)[i, j - 1] + 2 * x[i, j] + tw.pad(x)[i, j + 1]
    y[i, j] = tw.pad(across, 1)[i - 1, j] + 2 * across[i, j] + tw.pad(across, 1)[i + 1, j]
    return tw.Pipeline("blurred", [x], [y])


def sigmoid_attention(dtype=tw.f16, B=2, N=330, D=32, causal=False):
    """Returns the pipeline sigmoid(q @ k.T / 8) @ v."""
    q, k, v = (tw.Input(name, dtype, [B, N, D]) for name in "qkv")
    b, i, j = tw.Axis("b", B), tw.Axis("i", N), tw.Axis("j", N)
    d, e = tw.Axis("d", D), tw.Axis("e", D)
    dot, mixed, y = map(tw.Func, ("dot", "mixed", "y"))
    dot[b, i, j] = tw.sum(d, q[b, i, d] * k[b, j, d])
    score = tw.select(j <= i, dot[b, i, j] / 8, -math.inf) if causal else dot[b, i, j] / 8
    mixed[b, i, e] = tw.sum(j, tw.narrow(dtype, tw.sigmoid(score)) * v[b, j, e])
    y[b, i, e] = tw.cast(dtype, mixed[b, i, e])
    return tw.Pipeline("sigmoid_attention", [q, k, v], [y])


def key_gradients(dtype=tw.f16, B=2, N=330, D=32, causal=False):
    """Attention's dK and dV, from the output's gradient `g` and two statistics of each row."""
    q, k, v, g = (tw.Input(name, dtype, [B, N, D]) for name in "qkvg")
    lse, delta = tw.Input("lse", tw.f32, [B, N]), tw.Input("delta", tw.f32, [B, N])
    b, i, j = tw.Axis("b", B), tw.Axis("i", N), tw.Axis("j", N)
    d, e = tw.Axis("d", D), tw.Axis("e", D)
    s, p, dp, keys, values, dk, dv = map(tw.Func, ("s", "p", "dp", "keys", "values", "dk", "dv"))
    s[b, j, i] = tw.sum(d, k[b, j, d] * q[b, i, d])
    score = tw.select(j <= i, s[b, j, i] / 8, -math.inf) if causal else s[b, j, i] / 8
    p[b, j, i] = tw.exp(score - lse[b, i])
    dp[b, j, i] = tw.sum(d, v[b, j, d] * g[b, i, d])
    values[b, j, e] = tw.sum(i, tw.narrow(dtype, p[b, j, i]) * g[b, i, e])
    ds = p[b, j, i] * (dp[b, j, i] - delta[b, i])
    keys[b, j, e] = tw.sum(i, tw.narrow(dtype, ds) * q[b, i, e])
    dk[b, j, e] = tw.cast(dtype, keys[b, j, e] / 8)
    dv[b, j, e] = tw.cast(dtype, values[b, j, e])
    return tw.Pipeline("key_gradients", [q, k, v, g, lse, delta], [dk, dv])


def sigmoid_attention_schedule(kernel, rows=64, keys=32, depth=2):
    return f"""
        y.split(i, {rows}).gpu_blocks(b, i.outer){kernel}
        mixed.compute_at(y, i.outer).split(j, {keys}).tensorize().stage(v, j.outer, depth={depth})
        dot.compute_at(mixed, j.outer).tensorize().stage(k, j.outer, depth={depth})
    """


def key_gradients_schedule(kernel, rows=64, queries=32, depth=2, shares_tiles=True):
    """Two stages of one operand share their tiles unless their depths differ."""
    staged = f"i.outer, depth={depth}"
    first = staged if shares_tiles else f"i.outer, depth={depth + 1}"
    return f"""
        dk.split(j, {rows}).gpu_blocks(b, j.outer){kernel}
        dv.split(j, {rows}).compute_with(dk, j.outer)
        keys.compute_at(dk, j.outer).split(i, {queries}).tensorize().stage(q, {staged})
        values.compute_at(dk, j.outer).split(i, {queries}).tensorize().stage(g, {staged})
        values.compute_with(keys, i.outer)
        s.compute_at(keys, i.outer).tensorize().stage(q, {first})
        dp.compute_at(keys, i.outer).tensorize().stage(g, {first})
        p.compute_at(keys, i.outer)
    """
