"""Pipelines whose work depends on data, with NumPy formulas: a paged cache, packed sequences and
grouped products.
"""

import numpy as np

import tilewright as tw


def attend(q, k, v):
    scores = q.astype(np.float64) @ k.astype(np.float64).T / 8
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v.astype(np.float64)


def paged_attention(batch, heads, rows, pages, page, longest, width, type=tw.f16):
    """`rows` queries of each head attend to the first `lengths[b]` positions of a paged cache."""
    q = tw.Input("q", type, [batch, heads, rows, width])
    keys, values = (tw.Input(n, type, [pages, page, heads, width]) for n in ("keys", "values"))
    table = tw.Input("table", tw.i32, [batch, longest // page])
    lengths = tw.Input("lengths", tw.i32, [batch])
    b, h, i, j = tw.Axis("b", batch), tw.Axis("h", heads), tw.Axis("i", rows), tw.Axis("j", longest)
    d, e = tw.Axis("d", width), tw.Axis("e", width)
    live = j < lengths[b]
    dot, score, peak, total, p, mixed, y = (
        tw.Func(name) for name in ("dot", "score", "peak", "total", "p", "mixed", "y")
    )
    place = tw.select(j // page * page < lengths[b], table[b, j // page], 0), j % page, h
    dot[b, h, i, j] = tw.sum(d, q[b, h, i, d] * keys[(*place, d)])
    score[b, h, i, j] = tw.select(live, dot[b, h, i, j] / 8, -np.inf)
    peak[b, h, i] = tw.max(j, score[b, h, i, j])
    total[b, h, i] = tw.sum(j, tw.exp(score[b, h, i, j] - peak[b, h, i]))
    p[b, h, i, j] = tw.narrow(type, tw.exp(score[b, h, i, j] - peak[b, h, i]) / total[b, h, i])
    mixed[b, h, i, e] = tw.sum(j, p[b, h, i, j] * tw.select(live, values[(*place, e)], 0))
    y[b, h, i, e] = tw.cast(type, mixed[b, h, i, e])
    return tw.Pipeline("paged", [q, keys, values, table, lengths], [y])


def paged_inputs(pipeline, lengths):
    """Returns the arguments and the result. Unused table entries are bad, and unused slots NaN."""
    random = np.random.default_rng(0)
    q, keys, values = (random.normal(size=t.shape).astype(np.float16) for t in pipeline.inputs[:3])
    (pages, page, heads, _), shape = keys.shape, pipeline.inputs[3].shape
    table = random.permutation(pages)[: np.prod(shape)].reshape(shape).astype(np.int32)
    want, is_used = np.empty(q.shape), np.zeros((pages, page), bool)
    for b, length in enumerate(lengths):
        at = table[b, np.arange(length) // page], np.arange(length) % page
        is_used[at] = True
        table[b, -(-length // page) :] = -1 if b % 2 else 2**31 - 1
        for h in range(heads):
            want[b, h] = attend(q[b, h], keys[at][:, h], values[at][:, h])
    keys[~is_used] = values[~is_used] = np.nan
    return [q, keys, values, table, np.array(lengths, np.int32)], want


def packed_attention(tokens, sequences, heads, width, type=tw.f16):
    """Causal attention within each of the sequences that lie end to end."""
    q, k, v = (tw.Input(name, type, [tokens, heads, width]) for name in "qkv")
    starts = tw.Input("starts", tw.i32, [sequences])
    h, i, j = tw.Axis("h", heads), tw.Axis("i", tokens), tw.Axis("j", tokens)
    d, e, s = tw.Axis("d", width), tw.Axis("e", width), tw.Axis("s", sequences)
    first, dot, score, peak, total, p, mixed, y = (
        tw.Func(name) for name in ("first", "dot", "score", "peak", "total", "p", "mixed", "y")
    )
    first[i] = starts[tw.bisect(s, starts[s] > i) - 1]
    dot[h, i, j] = tw.sum(d, q[i, h, d] * k[j, h, d])
    score[h, i, j] = tw.select((first[i] <= j) & (j <= i), dot[h, i, j] / 8, -np.inf)
    peak[h, i] = tw.max(j, score[h, i, j])
    total[h, i] = tw.sum(j, tw.exp(score[h, i, j] - peak[h, i]))
    p[h, i, j] = tw.narrow(type, tw.exp(score[h, i, j] - peak[h, i]) / total[h, i])
    mixed[h, i, e] = tw.sum(j, p[h, i, j] * v[j, h, e])
    y[i, h, e] = tw.cast(type, mixed[h, i, e])
    return tw.Pipeline("packed", [q, k, v, starts], [y])


def packed_inputs(pipeline, starts):
    random = np.random.default_rng(0)
    q, k, v = (random.normal(size=t.shape).astype(np.float16) for t in pipeline.inputs[:3])
    want = np.empty(q.shape)
    for i, h in np.ndindex(q.shape[:2]):
        seen = np.s_[max(start for start in starts if start <= i) : i + 1, h]
        want[i, h] = attend(q[i, h], k[seen], v[seen])
    return [q, k, v, np.array(starts, np.int32)], want


def grouped_product(tokens, groups, tiles, rows, width, depth, type=tw.f16):
    """The first `count` tiles multiply `rows` rows of x, from `first[t]` on, by their group's w."""
    x, w = tw.Input("x", type, [tokens, depth]), tw.Input("w", type, [groups, width, depth])
    first, group = tw.Input("first", tw.i64, [tiles]), tw.Input("group", tw.i64, [tiles])
    count = tw.Input("count", tw.i32, [])
    t, i, j, k = tw.Axis("t", tiles), tw.Axis("i", rows), tw.Axis("j", width), tw.Axis("k", depth)
    dot, y = tw.Func("dot"), tw.Func("y")
    dot[t, i, j] = tw.sum(k.where(t < count[()]), tw.pad(x)[first[t] + i, k] * w[group[t], j, k])
    y[t, i, j] = tw.cast(type, dot[t, i, j])
    return tw.Pipeline("grouped", [x, w, first, group, count], [y])


def grouped_inputs(pipeline, first, group, count):
    random = np.random.default_rng(0)
    x, w = (random.normal(size=t.shape).astype(np.float16) for t in pipeline.inputs[:2])
    want = np.zeros(pipeline.outputs[0].shape)
    rows = want.shape[1]
    padded = np.pad(x.astype(np.float64), ((0, rows), (0, 0)))
    for t in range(count):
        want[t] = padded[first[t] : first[t] + rows] @ w[group[t]].T
    return [x, w, np.array(first), np.array(group), np.array(count, np.int32)], want
