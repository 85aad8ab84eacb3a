"""Shifts, bit casts, the high multiply and the unsigned types are exact on every target."""

import ml_dtypes
import numpy as np
import pytest
from running import runner, with_reference

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "int64"]


def elementwise(formulas, **types):
    """A pipeline of vectors, with a result for each formula of the inputs' elements."""
    n = tw.Dim("n", 1, 1 << 17)
    i, inputs = tw.Axis("i", n), [tw.Input(name, type, [n]) for name, type in types.items()]
    results = [tw.Func() for _ in formulas]
    for result, formula in zip(results, formulas, strict=True):
        result[i] = formula(*(each[i] for each in inputs))
    return tw.Pipeline("bits", inputs, results)


def awkward(dtype):
    limits = np.iinfo(dtype)
    counts = [0, 1, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65, -1, -64]
    ends = [limits.min, limits.min + 1, limits.max - 1, limits.max, limits.max // 2 + 1]
    drawn = np.random.default_rng(0).integers(limits.min, limits.max, 6, dtype).tolist()
    return np.array([*counts, *ends, *drawn], np.int64).astype(dtype)


def wrapped(numbers, dtype):
    return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)


@with_reference
def test_integer_operations_agree_with_python_s_integers(target):
    n = tw.Dim("n", 1, 1024)
    i, inputs, results, given, wanted = tw.Axis("i", n), [], [], [], []
    for dtype in INTEGERS:
        width = np.iinfo(dtype).bits
        left, right = (each.ravel() for each in np.meshgrid(awkward(dtype), awkward(dtype)))
        a, b = (tw.Input(f"{name}_{dtype}", dtype, [n]) for name in "ab")
        parts = [a[i] << b[i], a[i] >> b[i], tw.mul_high(a[i], b[i]), tw.popcount(a[i])]
        parts += [a[i] // b[i], tw.maximum(a[i], b[i]), a[i] >> 3, a[i] << 256]
        assert {part.type for part in parts} == {a.type}
        # One Func for each type keeps the number of kernels down.
        k, result = tw.Axis("k", len(parts)), tw.Func()
        chosen = parts[-1]
        for position, part in enumerate(parts[:-1]):
            chosen = tw.select(k == position, part, chosen)
        result[k, i] = chosen
        rows = []
        for x, y in zip(left.tolist(), right.tolist(), strict=True):
            places = y if 0 <= y < width else width
            row = [x << places, x >> places, x * y >> width, (x % 2**width).bit_count()]
            rows.append(wrapped([*row, x // y if y else 0, max(x, y), x >> 3, 0], dtype))
        inputs += [a, b]
        results.append(result)
        given += [left, right]
        wanted.append(np.array(rows).T)
    got = runner(tw.Pipeline("integers", inputs, results), target)(*given)
    for ours, theirs in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@with_reference
def test_unsigned_values_convert_sum_and_index(target):
    a, b = tw.Input("a", tw.u32, [4]), tw.Input("b", tw.u16, [4])
    table, bias = tw.Input("table", tw.f32, [4]), tw.Scalar("bias", tw.u32)
    i, k = tw.Axis("i", 4), tw.Axis("k", 4)
    real, back, looked_up, total = (tw.Func() for _ in range(4))
    real[i] = tw.cast(tw.f64, a[i]) + tw.cast(tw.f32, b[i])
    back[i] = tw.cast(tw.u32, table[i]) + bias
    looked_up[i] = tw.pad(table, -1)[a[i] - 0xFFFFFFFC] + tw.pad(table)[a[i] + i]
    total[()] = tw.sum(k, a[k]) + tw.sum(k, b[k])
    run = runner(
        tw.Pipeline("unsigned", [a, b, table, bias], [real, back, looked_up, total]), target
    )
    words, halves = np.uint32([1, 2**31, 2**32 - 1, 2**32 - 3]), np.uint16([65535, 0, 32768, 1])
    got = run(words, halves, np.float32([3e9, np.nan, 1.5, 8]), 2**32 - 1)
    assert got[0].tolist() == [65536, 2**31, 2**32 + 32767, 2**32 - 2]
    assert got[1].tolist() == [2_999_999_999, 2**32 - 1, 0, 7]
    np.testing.assert_array_equal(got[2], [np.nan, -1, 8, np.nan])
    assert got[3] == 2**31 - 3 + 65535 + 32769


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16], ids=["f16", "bf16"])
def test_a_bit_cast_of_an_input_or_to_a_result_keeps_every_pattern(target, half):
    formulas = [
        lambda bits, x, words: tw.bit_cast(half, bits),
        lambda bits, x, words: tw.bit_cast(tw.i16, x),
        lambda bits, x, words: tw.bit_cast(tw.f32, words),
    ]
    bits = np.arange(2**16).astype(np.uint16)
    words = bits.astype(np.uint32) * 65537
    pipeline = elementwise(formulas, bits=tw.u16, x=half, words=tw.u32)
    as_half, as_integer, as_single = runner(pipeline, target)(bits, bits.view(half), words)
    np.testing.assert_array_equal(as_half.view(np.uint16), bits)
    np.testing.assert_array_equal(as_integer.view(np.uint16), bits)
    np.testing.assert_array_equal(as_single.view(np.uint32), words)


@with_reference
def test_a_computed_float_is_rounded_before_its_bits_are_taken(target):
    formulas = [
        lambda x: tw.bit_cast(tw.u32, x / 3),
        lambda x: tw.bit_cast(tw.u16, tw.narrow(tw.bf16, x)),
        lambda x: tw.bit_cast(tw.i16, tw.narrow(tw.f16, x)),
        lambda x: tw.bit_cast(tw.i64, tw.cast(tw.f64, x)),
        lambda x: tw.bit_cast(tw.f32, tw.bit_cast(tw.i32, x) ^ 1 << 31) * 2,
    ]
    x = np.float32([0, -0.0, np.inf, *np.random.default_rng(0).standard_normal(200)])
    wanted = [
        (x / np.float32(3)).view(np.uint32),
        x.astype(ml_dtypes.bfloat16).view(np.uint16),
        x.astype(np.float16).view(np.int16),
        x.astype(np.float64).view(np.int64),
        -2 * x,
    ]
    for got, want in zip(runner(elementwise(formulas, x=tw.f32), target)(x), wanted, strict=True):
        np.testing.assert_array_equal(got, want)


def test_the_reference_carries_a_nan_s_bits_through_a_float():
    bits, i = tw.Input("bits", tw.u32, [3]), tw.Axis("i", 3)
    real, back = tw.Func(), tw.Func()
    real[i] = tw.bit_cast(tw.f32, bits[i])
    back[i] = tw.bit_cast(tw.u32, real[i])
    nans = [0x7F800001, 0xFFC12345, 0x7FFFFFFF]
    assert tw.reference(tw.Pipeline("nans", [bits], [back]), nans).tolist() == nans


def test_types_promote_and_indices_stay_indices():
    of = {type: tw.Scalar("s", type) for type in INTEGERS}
    pairs = ["uint8 uint16", "int8 uint16", "int16 uint16", "uint16 int32", "int32 uint32"]
    promoted = [(tw.cast(a, 1) + of[b]).type for a, b in map(str.split, pairs)]
    assert promoted == [tw.u16, tw.i32, tw.i32, tw.i32, tw.i64]
    i = tw.Axis("i", 64)
    assert (of["uint8"] << i).type == tw.u8 and (1 << of["int16"]).type == tw.i16
    assert [repr(it) for it in (i >> 2, i << 2, i & 3)] == [
        repr(it) for it in (i // 4, 4 * i, i % 4)
    ]


@with_reference
def test_a_count_of_a_wider_type_does_not_wrap(target):
    pipeline = elementwise([lambda x, n: x << n, lambda x, n: x >> n], x=tw.i8, count=tw.i64)
    left, right = runner(pipeline, target)(np.int8([-3] * 4), np.int64([1, 256, 2**32 + 1, -255]))
    assert left.tolist() == [-6, 0, 0, 0] and right.tolist() == [-2, -1, -1, -1]


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        (
            lambda x: x << 1,
            "a shift takes integers, but x is f32. Convert it with cast or bit_cast",
        ),
        (lambda x: 1 >> (x > 0), "a shift takes integers, but .* is bool"),
        (lambda x: tw.mul_high(x, 2), "mul_high takes integers"),
        (lambda x: tw.popcount(x), "popcount takes integers"),
        (lambda x: tw.bit_cast(tw.u16, x), "x, which is f32, into u16: their widths are 32 and 16"),
        (lambda x: tw.bit_cast(tw.u8, x > 0), "bool has no fixed bits"),
        (lambda x: tw.bit_cast(tw.tf32, x), "tf32 has no fixed bits"),
    ],
)
def test_a_mistake_names_its_cause(formula, text):
    with pytest.raises(tw.AlgorithmError, match=rf"test_bits.py:\d+: .*{text}"):
        formula(tw.Scalar("x", tw.f32))
