"""Scatters into an input: they touch only what they write, and a failed call changes nothing."""

import re

import numpy as np
import pytest

import tilewright as tw

pytestmark = pytest.mark.usefixtures("one_instruction_set")

I32, F32 = np.int32, np.float32
SLOTS, WIDTH, ROWS = 48, 8, 3


def stored_by(lib):
    """The Funcs that have kernels."""
    return set(re.findall(r"^# (?!One buffer)\S+ stores (\w+)", str(lib.schedule), re.MULTILINE))


def numbers(*shape):
    return np.random.default_rng(0).integers(-9, 9, shape).astype(F32)


class Append:
    """`new` is the cache with three more rows, at `start` or at the positions `at`."""

    def __init__(self, by_slice):
        self.cache = tw.Input("cache", tw.f32, [SLOTS, WIDTH])
        self.rows = tw.Input("rows", tw.f32, [ROWS, WIDTH])
        self.at = tw.Input("at", tw.i32, [ROWS])
        self.t, self.n, self.d = tw.Axis("t", SLOTS), tw.Axis("n", ROWS), tw.Axis("d", WIDTH)
        self.new = tw.Func("new")
        self.new[self.t, self.d] = self.cache[self.t, self.d]
        place = self.at[0] + self.n if by_slice else self.at[self.n]
        self.new.distinct()[place, self.d] = self.rows[self.n, self.d]

    def total(self, name, tensor):
        total = tw.Func(name)
        total[self.d] = tw.sum(self.t, tensor[self.t, self.d])
        return total

    def build(self, results, target, more=(), last=None):
        update = tw.update(self.cache, self.new if last is None else last)
        arguments = [self.cache, self.rows, self.at, *more]
        return tw.build(tw.Pipeline("append", arguments, [*results, update]), target=target)


@pytest.mark.parametrize("by_slice", [True, False])
def test_the_updated_cache_is_read_with_no_copy(target, by_slice):
    it = Append(by_slice)
    lib = it.build([it.total("after", it.new), it.total("before", it.cache)], target)
    check = set() if by_slice else {"tilewright_failed_check"}
    assert stored_by(lib) == {"new_writes", "after", "before"} | check
    cache, rows = numbers(SLOTS, WIDTH), numbers(ROWS, WIDTH) + 20
    old = cache.copy()
    with pytest.raises(tw.ArgumentError, match="an index into cache is out of range"):
        lib(cache, rows, np.array([46, 47, 48], I32))
    assert np.array_equal(cache, old)
    after, before, _ = lib(cache, rows, np.array([45, 46, 47], I32))
    assert np.array_equal(cache, np.concatenate([old[:45], rows]))
    assert np.array_equal(after, cache.sum(0))
    assert np.array_equal(before, old.sum(0))


@pytest.mark.parametrize("method", ["pairwise", "atomic"])
def test_positions_that_may_repeat_need_no_undo(method):
    cache, at = tw.Input("cache", tw.f32, [SLOTS]), tw.Input("at", tw.i32, [ROWS])
    t, n, new = tw.Axis("t", SLOTS), tw.Axis("n", ROWS), tw.Func("new")
    new[t] = cache[t]
    new[at[n]] = n + 1
    pipeline = tw.Pipeline("number", [cache, at], [tw.update(cache, new)])
    lib = tw.build(pipeline, f"new.scatter_by({method})", target="emulate:sm_80")
    assert "new_saved" not in stored_by(lib)
    cache = np.zeros(SLOTS, F32)
    with pytest.raises(tw.ArgumentError, match="cache is out of range"):
        lib(cache, np.array([1, 2, -1], I32))
    lib(cache, np.array([0, 3, 0], I32))
    assert cache[:4].tolist() == [3, 0, 0, 2]


def test_two_caches_that_each_need_the_others_old_values(target):
    a, b = (tw.Input(name, tw.f32, [6]) for name in "ab")
    at, i, r = tw.Input("at", tw.i32, [2]), tw.Axis("i", 6), tw.Axis("r", 2)
    results = []
    for name, own, other in [("p", a, b), ("q", b, a)]:
        new, mixed = tw.Func(name), tw.Func(f"{name}_mixed")
        new[i] = own[i]
        new.distinct()[at[r]] = other[at[1 - r]]
        mixed[i] = new[i] + other[i]
        results += [mixed, tw.update(own, new)]
    pipeline = tw.Pipeline("trade", [at, a, b], results)
    given = np.array([4, 1], I32), np.arange(6, dtype=F32), np.arange(6, dtype=F32) * 10
    wanted = tw.reference(pipeline, *given)
    assert np.array_equal(tw.build(pipeline, target=target)(*given), wanted)


def test_a_scan_reads_the_old_and_the_new_cache(target):
    it, total = Append(by_slice=False), tw.Func("total")
    h = tw.State("h", it.t)
    h.initial[it.d] = it.cache[1, it.d]
    h.after[it.t, it.d] = tw.maximum(h.before[it.t, it.d], it.new[it.t, it.d]) + 1
    total[it.d] = h.after[SLOTS - 1, it.d]
    cache, rows = numbers(SLOTS, WIDTH) - 20, numbers(ROWS, WIDTH) - 99
    cache[1] = 50
    got, _ = it.build([total], target)(cache, rows, np.arange(3, dtype=I32))
    assert got.tolist() == [50 + SLOTS] * WIDTH
    assert np.array_equal(cache[:3], rows)


def test_a_reader_of_both_versions_gets_a_copy(target):
    it = Append(by_slice=True)
    change = tw.Func("change")
    change[it.t, it.d] = it.new[it.t, it.d] - it.cache[it.t, it.d]
    cache, rows = numbers(SLOTS, WIDTH), numbers(ROWS, WIDTH) + 20
    old = cache.copy()
    got, _ = it.build([change], target)(cache, rows, np.array([5, 0, 0], I32))
    assert np.array_equal(cache[5:8], rows)
    assert np.array_equal(got, cache - old)


def test_old_values_that_a_later_kernel_needs_are_stored_first(target):
    it = Append(by_slice=True)
    first, mixed = tw.Func("first"), tw.Func("mixed")
    first[it.d] = it.cache[1, it.d] * 2
    mixed[it.d] = first[it.d] + it.new[1, it.d]
    lib = it.build([mixed], target)
    assert stored_by(lib) == {"first", "new_writes", "mixed"}
    cache, rows = numbers(SLOTS, WIDTH), numbers(ROWS, WIDTH) + 20
    wanted = cache[1] * 2 + rows[1]
    assert np.array_equal(lib(cache, rows, np.zeros(3, I32))[0], wanted)


def test_rows_move_within_the_cache(target):
    cache, at = tw.Input("cache", tw.f32, [300, 40]), tw.Input("at", tw.i32, [300])
    t, d, new = tw.Axis("t", 300), tw.Axis("d", 40), tw.Func("new")
    new[t, d] = cache[t, d]
    new.distinct()[at[t], d] = cache[t, d]
    lib = tw.build(tw.Pipeline("shuffle", [cache, at], [tw.update(cache, new)]), target=target)
    cache, at = numbers(300, 40), np.random.default_rng(0).permutation(300).astype(I32)
    old = cache.copy()
    lib(cache, at)
    assert np.array_equal(cache[at], old)


def test_an_index_that_is_computed_after_two_writes_undoes_both(target):
    it, table = Append(by_slice=False), tw.Input("table", tw.f32, [4])
    total, again, picked = it.total("total", it.new), tw.Func("again"), tw.Func("picked")
    again[it.t, it.d] = it.new[it.t, it.d]
    again.distinct()[it.at[it.n] + 1, it.d] += total[it.d]
    picked[()] = table[tw.cast(tw.i32, tw.max(it.t, again[it.t, 0]))]
    lib = it.build([picked], target, [table], last=again)
    assert not any(name.endswith(("_initial", "_write")) for name in stored_by(lib))
    cache, at, table = (
        np.zeros((SLOTS, WIDTH), F32),
        np.array([3, 4, 9], I32),
        np.arange(4, dtype=F32),
    )
    cache[:, 1] = 5
    old = cache.copy()
    with pytest.raises(tw.ArgumentError, match="table is out of range"):
        lib(cache, np.ones((ROWS, WIDTH), F32), at, table)
    assert np.array_equal(cache, old)
    rows = np.full((ROWS, WIDTH), 0.5, F32)
    assert lib(cache, rows, at, table)[0] == 2
    old[at] = rows
    old[at + 1] += old.sum(0)
    assert np.array_equal(cache, old)


def test_a_position_that_is_itself_updated(target):
    cache, length = tw.Input("cache", tw.i32, [5]), tw.Input("length", tw.i32, [1])
    t, n, u = tw.Axis("t", 5), tw.Axis("n", 2), tw.Axis("u", 1)
    new, longer, total = tw.Func("new"), tw.Func("longer"), tw.Func("total")
    new[t] = cache[t]
    new[length[0] + n] = length[0] + 1
    longer[u] = length[u] + 2
    total[()] = tw.sum(t, tw.select(t < length[0] + 2, new[t], 0))
    results = [total, tw.update(length, [0], longer), tw.update(cache, new)]
    lib = tw.build(tw.Pipeline("grow", [cache, length], results), target=target)
    cache, length = np.full(5, 100, I32), np.zeros(1, I32)
    assert [lib(cache, length)[0] for _ in range(2)] == [2, 8]
    with pytest.raises(tw.ArgumentError, match="cache is out of range"):
        lib(cache, length)
    assert (cache.tolist(), length.tolist()) == ([1, 1, 3, 3, 100], [4])


def test_attention_after_an_append_keeps_its_chain_and_copies_nothing():
    shape = [4, 8, 4096, 64]
    q, k, v = (tw.Input(name, tw.bf16, [4, 8, 128, 64]) for name in "qkv")
    keys, values = tw.Input("keys", tw.bf16, shape), tw.Input("values", tw.bf16, shape)
    start = tw.Scalar("start", tw.i32)
    b, h, t, d = (tw.Axis(name, size) for name, size in zip("bhtd", shape, strict=True))
    n, e = tw.Axis("n", 128), tw.Axis("e", 64)
    new_k, new_v, score, peak, y = map(tw.Func, ["new_k", "new_v", "score", "peak", "y"])
    for new, cache, rows in [(new_k, keys, k), (new_v, values, v)]:
        new[b, h, t, d] = cache[b, h, t, d]
        new[b, h, start + n, d] = rows[b, h, n, d]
    score[b, h, n, t] = tw.sum(e, q[b, h, n, e] * new_k[b, h, t, e])
    peak[b, h, n] = tw.max(t, score[b, h, n, t])
    weight = tw.exp(score[b, h, n, t] - peak[b, h, n])
    mixed = tw.sum(t, tw.narrow(tw.bf16, weight) * new_v[b, h, t, d])
    y[b, h, n, d] = tw.narrow(tw.bf16, mixed / tw.sum(t, weight))
    results = [y, tw.update(keys, new_k), tw.update(values, new_v)]
    text = tw.explain(
        tw.Pipeline("attend", [q, k, v, keys, values, start], results), target="sm_90a", detail=True
    )
    assert re.search(r"copy\.tma \S+\[.*\] = keys\[", text)
    assert ".rolling(" in text
    assert "_initial" not in text
