"""The adjoint of a random index map adds exactly what NumPy's scatter does.

A slice runs by default. For more, give pytest the option --seeds 0:10000.
"""

import random

import numpy as np

import tilewright as tw


def draw_index(draw, axes, depth):
    """Returns a function of (tw or np, the values of the axes and last of the dim)."""
    kind = draw.choice(["axis", "linear", "linear", "//", "%", "%", "clamp", "abs", "scaled"])
    n = draw.randrange(axes)
    if kind == "axis" or depth == 0:
        return lambda _, at: at[n]
    a, b = draw_index(draw, axes, depth - 1), draw_index(draw, axes, depth - 1)
    p, q, c = (
        draw.choice([1, 1, 2, 3, 4, -1]),
        draw.choice([1, 1, 2, 6, -1, -2]),
        draw.randint(-3, 5),
    )
    is_dynamic, radix = draw.random() < 0.2, draw.randint(2, 6)
    return {
        "linear": lambda m, at: a(m, at) * (at[-1] if is_dynamic else p) + q * b(m, at) + c,
        "//": lambda m, at: (a(m, at) + c) // (at[-1] if is_dynamic else radix),
        "%": lambda m, at: (a(m, at) + c) % (at[-1] if is_dynamic else radix),
        "clamp": lambda m, at: m.minimum(m.maximum(a(m, at) + c, 0), radix + 2),
        "abs": lambda m, at: m.abs(a(m, at) - radix),
        "scaled": lambda m, at: a(m, at) * at[n] + c,
    }[kind]


def check(seed):
    draw, numbers = random.Random(seed), np.random.default_rng(seed)
    value, dim = draw.randint(1, 6), tw.Dim("N", draw.randint(0, 1), draw.choice([6, 100, None]))

    def draw_sizes(most):
        sizes = [draw.choice([None, 1, 2, 3, 4, 6, 7, 12]) for _ in range(draw.randint(1, most))]
        return [size or dim for size in sizes], [size or value for size in sizes]

    (domain, points), (shape, elements) = draw_sizes(3), draw_sizes(2)
    axes = [tw.Axis(name, size) for name, size in zip("ijk", domain, strict=False)]
    maps = [draw_index(draw, len(axes), draw.randint(1, 3)) for _ in shape]
    mask = draw_index(draw, len(axes), 1) if draw.random() < 0.3 else lambda _, at: 0 * at[0]
    x, w = tw.Input("x", tw.f64, shape), tw.Input("w", tw.f64, domain)
    read = tw.pad(x)[*(index(tw, [*axes, dim]) for index in maps)]
    y = tw.Func("y")
    y[()] = tw.sum(axes, tw.select(mask(tw, [*axes, dim]) < 2, read, 0) * w[*axes])
    pipeline = tw.Pipeline("drawn", [x, w, tw.Input("sized", tw.u8, [dim])], [y])

    at = [*np.indices(points), value]
    weights = numbers.integers(1, 1000, points)
    positions = [index(np, at) for index in maps]
    is_read = mask(np, at) < 2
    for position, size in zip(positions, elements, strict=True):
        is_read &= (position >= 0) & (position < size)
    wanted = np.zeros(elements)
    np.add.at(wanted, tuple(position[is_read] for position in positions), weights[is_read])
    backward = tw.gradient(pipeline, "x")
    got = tw.reference(backward, np.zeros(elements), weights, np.zeros(value, np.uint8), 1.0)
    np.testing.assert_array_equal(got, wanted, f"The seed is {seed}.\n{pipeline}\n{backward}")


def test_random_index_maps(request):
    given = request.config.getoption("--seeds") or "0:400"
    for seed in range(*map(int, given.split(":"))):
        check(seed)
