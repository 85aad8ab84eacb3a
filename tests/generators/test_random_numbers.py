"""Philox gives its published answers on every target, and the variates have their distributions."""

import math
import re

import numpy as np
import philox
import pytest
from running import runner, with_reference

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

# Random123's known-answer vectors for philox4x32 with 10 rounds: counter, key and result.
KNOWN_ANSWERS = """
00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8
ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd
243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1
"""
SEED, OFFSET = -0x1234_5678_9ABC_DEF0, 0x7_0000_0003


def drawing(formulas, columns):
    """A pipeline with a matrix of random numbers for each formula of (seed, offset, position)."""
    rows = tw.Dim("rows", 1, 4096)
    like, state = tw.Input("like", tw.u8, [rows]), tw.Input("state", tw.i64, [2])
    i, j = tw.Axis("i", rows), tw.Axis("j", columns)
    results = [tw.Func(f"y{n}") for n in range(len(formulas))]
    for result, formula in zip(results, formulas, strict=True):
        result[i, j] = formula(state[0], state[1], i * columns + j)
    return tw.Pipeline("draws", [like, state], results)


def drawn(formulas, rows, columns, target):
    run = runner(drawing(formulas, columns), target)
    return run(np.zeros(rows, np.uint8), np.int64([SEED, OFFSET]))


@with_reference
def test_philox_gives_the_published_answers(target):
    vectors = np.uint32([int(word, 16) for word in KNOWN_ANSWERS.split()]).reshape(3, 10)
    np.testing.assert_array_equal(philox.philox(vectors.T[:4], vectors.T[4:6]), vectors.T[6:])
    x, i, k, y = tw.Input("x", tw.u32, [3, 10]), tw.Axis("i", 3), tw.Axis("k", 4), tw.Func()
    a, b, c, d = tw.philox([x[i, n] for n in range(4)], [x[i, 4], x[i, 5]])
    y[i, k] = tw.select(k < 2, tw.select(k == 0, a, b), tw.select(k == 2, c, d))
    got = runner(tw.Pipeline("known", [x], [y]), target)(vectors)
    np.testing.assert_array_equal(got, vectors[:, 6:])


@with_reference
@pytest.mark.parametrize("columns", [256, 37])
def test_a_stream_is_the_same_on_every_target(target, columns):
    far = 2**34 - 50
    formulas = [tw.random_bits, lambda seed, offset, n: tw.random_bits(seed, offset, n + far)]
    positions = np.arange(5 * columns).reshape(5, columns)
    for got, start in zip(drawn(formulas, 5, columns, target), (0, far), strict=True):
        np.testing.assert_array_equal(got, philox.random_bits(SEED, OFFSET, positions + start))


def distance(values, cdf):
    """The Kolmogorov-Smirnov statistic times sqrt(n). It is above 1.95 once in 1000 samples."""
    ordered = np.sort(values.astype(np.float64).ravel())
    return np.abs(cdf(ordered) - (np.arange(ordered.size) + 0.5) / ordered.size).max() * math.sqrt(
        ordered.size
    )


@with_reference
def test_variates_have_their_distributions_and_are_independent(target):
    kinds = [
        (it, type) for it in (tw.random_uniform, tw.random_normal) for type in (tw.f32, tw.f64)
    ]
    formulas = [lambda *stream, it=it, type=type: it(type, *stream) for it, type in kinds]
    results = drawn(formulas, 40, 256, target)
    normal = np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2)
    for values, cdf in zip(results, [lambda x: x] * 2 + [normal] * 2, strict=True):
        assert distance(values, cdf) < 1.95
        neighbours = values.reshape(-1, 8).T
        for moment in (neighbours, neighbours**2):
            assert np.abs(np.corrcoef(moment) - np.eye(8)).max() < 4 / math.sqrt(1280)
    words = philox.random_bits(SEED, OFFSET, np.arange(40 * 256))
    np.testing.assert_array_equal(results[0].ravel(), (words >> 8) * 2.0**-24)
    radius = np.sqrt(-2 * np.log((words[::2] | 1).astype(np.float32).astype(float) * 2.0**-32))
    pairs = (radius * np.exp(2j * np.pi * words[1::2] * 2.0**-32)).view(float)
    np.testing.assert_allclose(results[2].ravel(), pairs, atol=1e-5)


def test_a_16_bit_uniform_is_below_1():
    formulas = [lambda *it, type=type: tw.random_uniform(type, *it) for type in (tw.bf16, tw.f16)]
    largest = [values.max() for values in drawn(formulas, 40, 256, "reference")]
    assert largest == [1 - 2**-8, 1 - 2**-11]


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        (lambda: tw.random_bits(0.5, 0, 0), "a random seed must be an integer, but 0.5 is f32"),
        (lambda: tw.random_uniform(tw.i32, 0, 0, 0), "must have a float type, not i32"),
        (lambda: tw.philox([1, 2, 3], [1, 2]), "expected a counter of four words"),
    ],
)
def test_a_mistake_names_its_cause(formula, text):
    with pytest.raises(tw.AlgorithmError, match=r"numbers.py:\d+: .*" + re.escape(text)):
        formula()
