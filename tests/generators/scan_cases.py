"""Scans that are not in the catalogue, each with a NumPy loop as its reference."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import tilewright as tw

B, T = tw.Dim("B", 0, 64), tw.Dim("T", typical=100)
b, t = tw.Axis("b", B), tw.Axis("t", T)


@dataclass
class Case:
    pipeline: Any
    meaning: Any  # The NumPy reference, from float64 inputs to a list of results.
    # The launches on a GPU when autoscheduled, or None if their number grows with T.
    launches: int | None = 1
    scales: dict = field(default_factory=dict)
    unit: float | None = None


def funcs(names):
    return [tw.Func(name) for name in names.split()]


def stacked(rows, shape):
    """Stacks one array of `shape` for each step, with time as the second axis."""
    return np.stack(rows, 1) if rows else np.zeros((shape[0], 0, *shape[1:]))


def sums():
    """Prefix sums along the contiguous axis: inclusive, exclusive, and the final total."""
    x, h = tw.Input("x", tw.f32, [B, T]), tw.State("h", t)
    y, earlier = funcs("y earlier")
    h.initial[b] = 1.0
    h.after[t, b] = h.before[t, b] + x[b, t]
    y[b, t] = h.after[t, b]
    earlier[b, t] = h.before[t, b]
    return Case(
        tw.Pipeline("sums", [x], [y, earlier, h]),
        lambda x: [1 + x.cumsum(1), 1 + x.cumsum(1) - x, 1 + x.sum(1)],
    )


def returns():
    """Discounted returns, which are scanned from the last step to the first."""
    x, h, y = tw.Input("x", tw.f32, [B, T]), tw.State("h", t), tw.Func("y")
    h.initial[b] = 0.0
    h.after[t, b] = 0.5 * h.before[t, b] + x[b, T - 1 - t]
    y[b, t] = h.after[T - 1 - t, b]

    def meaning(x):
        y = np.zeros((len(x), x.shape[1] + 1))
        for step in reversed(range(x.shape[1])):
            y[:, step] = 0.5 * y[:, step + 1] + x[:, step]
        return [y[:, :-1]]

    return Case(tw.Pipeline("returns", [x], [y]), meaning)


def rnn(width=24, dtype=tw.f32, launches=1):
    j, k = tw.Axis("j", width), tw.Axis("k", width)
    x, w = tw.Input("x", tw.f32, [B, T, width]), tw.Input("w", dtype, [width, width])
    start, h = tw.Input("start", tw.f32, [B, width]), tw.State("h", t)
    dot, y = funcs("dot y")
    h.initial[b, j] = start[b, j]
    dot[t, b, j] = tw.sum(k, tw.narrow(dtype, h.before[t, b, k]) * w[j, k])
    h.after[t, b, j] = tw.tanh(dot[t, b, j] + x[b, t, j])
    y[b, t, j] = h.after[t, b, j]

    def meaning(x, w, h):
        rows = []
        for step in range(x.shape[1]):
            rows.append(h := np.tanh(h @ w.T + x[:, step]))
        return [stacked(rows, h.shape), h]

    pipeline = tw.Pipeline("rnn", [x, w, start], [y, h])
    return Case(pipeline, meaning, launches, {"w": 0.5 / width**0.5}, 1e-3 * (dtype != tw.f32))


def lstm(width=20):
    """An LSTM whose gates are the four quarters of one product."""
    j, k, n = tw.Axis("j", width), tw.Axis("k", width), tw.Axis("n", 4 * width)
    x, w = tw.Input("x", tw.f32, [B, T, 4 * width]), tw.Input("w", tw.f32, [4 * width, width])
    h, c = tw.State("h", t), tw.State("c", t)
    dot, y = funcs("dot y")
    h.initial[b, j], c.initial[b, j] = 0.5, 0.0
    dot[t, b, n] = tw.sum(k, h.before[t, b, k] * w[n, k])
    i, f, g, o = (dot[t, b, m * width + j] + x[b, t, m * width + j] for m in range(4))
    c.after[t, b, j] = tw.sigmoid(f) * c.before[t, b, j] + tw.sigmoid(i) * tw.tanh(g)
    h.after[t, b, j] = tw.sigmoid(o) * tw.tanh(c.after[t, b, j])
    y[b, t, j] = h.after[t, b, j]

    def meaning(x, w):
        h, c, rows = np.full((len(x), width), 0.5), np.zeros((len(x), width)), []
        for step in range(x.shape[1]):
            i, f, g, o = np.split(h @ w.T + x[:, step], 4, 1)
            c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
            rows.append(h := np.tanh(c) / (1 + np.exp(-o)))
        return [stacked(rows, h.shape), c]

    return Case(tw.Pipeline("lstm", [x, w], [y, c]), meaning, scales={"w": 0.5 / width**0.5})


def two_states():
    """Two states of different ranks and types that read each other. Only final values are used."""
    j, x = tw.Axis("j", 5), tw.Input("x", tw.f32, [B, T, 5])
    level, count, y = tw.State("level", t), tw.State("count", t), tw.Func("y")
    level.initial[b, j] = 0.25 * j
    count.initial[b] = 1
    level.after[t, b, j] = level.before[t, b, j] / count.before[t, b] + x[b, t, j]
    count.after[t, b] = count.before[t, b] + (tw.max(j, level.before[t, b, j]) > 1)
    y[b] = tw.sum(j, level[b, j] * level[b, j]) + count[b]

    def meaning(x):
        level, count = np.tile(0.25 * np.arange(5), (len(x), 1)), np.ones(len(x))
        for step in range(x.shape[1]):
            level, count = level / count[:, None] + x[:, step], count + (level.max(1) > 1)
        return [(level**2).sum(1) + count]

    return Case(tw.Pipeline("two_states", [x], [y]), meaning)


def heat(cells=70, launches=1):
    """A heat stencil. Each cell reads its neighbours, so the whole axis is coupled."""
    i, start = tw.Axis("i", cells), tw.Input("start", tw.f32, [B, cells])
    source, u = tw.Input("source", tw.f32, [T]), tw.State("u", t)
    u.initial[b, i] = start[b, i]
    near = tw.pad(u.before)
    u.after[t, b, i] = 0.25 * near[t, b, i - 1] + 0.5 * near[t, b, i + 1] + source[t]

    def meaning(u, source):
        for added in source:
            near = np.pad(u, ((0, 0), (1, 1)))
            u = 0.25 * near[:, :-2] + 0.5 * near[:, 2:] + added
        return [u]

    return Case(tw.Pipeline("heat", [start, source], [u]), meaning, launches)


def selective():
    """A state space model: a small state for each channel, summed at each step."""
    d, n = tw.Axis("d", 6), tw.Axis("n", 4)
    x, c = tw.Input("x", tw.f32, [B, T, 6]), tw.Input("c", tw.f32, [B, T, 4])
    h, y = tw.State("h", t), tw.Func("y")
    h.initial[b, d, n] = 0.0
    h.after[t, b, d, n] = h.before[t, b, d, n] / (n + 2) + x[b, t, d]
    y[b, t, d] = tw.sum(n, h.after[t, b, d, n] * c[b, t, n]) + x[b, t, d]

    def meaning(x, c):
        h, rows = np.zeros((len(x), 6, 4)), []
        for step in range(x.shape[1]):
            h = h / np.arange(2, 6) + x[:, step, :, None]
            rows.append((h * c[:, step, None]).sum(2) + x[:, step])
        return [stacked(rows, (len(x), 6))]

    return Case(tw.Pipeline("selective", [x, c], [y]), meaning)


def viterbi():
    """One scan finds the best predecessors, and a second follows them back, by a gather."""
    j, k = tw.Axis("j", 6), tw.Axis("k", 6)
    x, w = tw.Input("x", tw.f32, [B, T, 6]), tw.Input("w", tw.f32, [6, 6])
    score, at = tw.State("score", t), tw.State("at", t)
    came_from, path = funcs("came_from path")
    score.initial[b, j] = 0.0
    score.after[t, b, j] = tw.max(k, score.before[t, b, k] + w[k, j]) + x[b, t, j]
    came_from[t, b, j] = tw.argmax(k, score.before[t, b, k] + w[k, j])
    at.initial[b] = tw.argmax(j, score[b, j])
    at.after[t, b] = came_from[T - 1 - t, b, at.before[t, b]]
    path[b, t] = at.before[T - 1 - t, b]

    def meaning(x, w):
        score, pointers, rows = np.zeros((len(x), 6)), [], []
        for step in range(x.shape[1]):
            pointers.append((score[:, :, None] + w).argmax(1))
            score = (score[:, :, None] + w).max(1) + x[:, step]
        at = score.argmax(1)
        for came_from in reversed(pointers):
            rows.insert(0, at)
            at = came_from[np.arange(len(x)), at]
        return [stacked(rows, at.shape)]

    return Case(tw.Pipeline("viterbi", [x, w], [path]), meaning, launches=2)


def record_holder():
    """A running maximum and its position. The position reads the maximum, but not the reverse."""
    x, best, at = tw.Input("x", tw.f32, [B, T]), tw.State("best", t), tw.State("at", t)
    value, position = funcs("value position")
    best.initial[b], at.initial[b] = -np.inf, 0
    best.after[t, b] = tw.maximum(best.before[t, b], x[b, t])
    at.after[t, b] = tw.select(x[b, t] > best.before[t, b], t, at.before[t, b])
    value[b, t], position[b, t] = best.after[t, b], at.after[t, b]

    def meaning(x):
        rows = [x[:, : step + 1].argmax(1) for step in range(x.shape[1])]
        return [np.maximum.accumulate(x, 1), stacked(rows, (len(x),))]

    return Case(tw.Pipeline("record_holder", [x], [value, position]), meaning)


def changes():
    """A scan whose states are read at other steps: by a difference, and by a sum over all steps."""
    x, h = tw.Input("x", tw.f32, [B, T]), tw.State("h", t)
    change, total = funcs("change total")
    h.initial[b] = 0.0
    h.after[t, b] = tw.maximum(0.5 * h.before[t, b], x[b, t])
    change[b, t] = h.after[t, b] - tw.pad(h.after)[t - 2, b]
    total[b] = tw.sum(t, h.before[t, b])

    def meaning(x):
        h = np.zeros((len(x), x.shape[1] + 2))
        for step in range(x.shape[1]):
            h[:, step + 2] = np.maximum(0.5 * h[:, step + 1], x[:, step])
        return [h[:, 2:] - h[:, :-2], h[:, 1:-1].sum(1)]

    return Case(tw.Pipeline("changes", [x], [change, total]), meaning, launches=3)


CASES = {
    "sums": sums,
    "returns": returns,
    "rnn": rnn,
    "half_rnn": lambda: rnn(32, tw.f16),
    "wide_rnn": lambda: rnn(272, tw.f16, launches=None),
    "lstm": lstm,
    "two_states": two_states,
    "heat": heat,
    "long_heat": lambda: heat(9000, launches=None),
    "selective": selective,
    "viterbi": viterbi,
    "record_holder": record_holder,
    "changes": changes,
}
