"""Writes into a model's inputs and state touch only what they write, also through views."""

import re

import pytest
from eager import on, torch

import tilewright as tw


def by_range(cache, start, new):
    cache[:, :, torch.arange(3, device=cache.device) + start] = new


def by_index_copy(cache, start, new):
    cache.index_copy_(2, torch.arange(3, device=cache.device) + start, new)


def by_slice(cache, start, new):
    cache[:, :, start : start + 3] = new


def by_slice_from_its_end(cache, start, new):
    end = start + 3
    cache[..., end - 3 : end, :] += new


def by_item(cache, start, new):
    first = start.item()
    cache[:, :, first : first + 3] = new


def by_narrow(cache, start, new):
    cache.narrow(2, start, 3).copy_(new)


def by_row(cache, start, new):
    cache[:, :, start] = new[:, :, 0]


def by_layer(cache, start, new):
    for layer in range(2):
        cache[layer][:, start : start + 3] = new[layer]


def by_slots(cache, start, new):
    slots = torch.stack([start + 7, start])
    cache.view(-1, 8)[slots] = new[0, 0, :2]


def by_transpose(cache, start, new):
    cache.transpose(0, 2)[start] = new[:, :, 0].transpose(0, 1)


def by_sequence(cache, start, new):
    batch, steps = (torch.arange(n, device=cache.device) for n in (2, 3))
    cache[batch[:, None], :, (start - batch)[:, None] + steps] = new.transpose(1, 2)


WRITES = [
    *(by_range, by_index_copy, by_slice, by_slice_from_its_end, by_item, by_narrow),
    *(by_row, by_layer, by_slots, by_transpose, by_sequence),
]


def and_read(write):
    def model(cache, start, new):
        write(cache, start, new)
        return cache.sum(2)

    return model


def arguments(start, length=20):
    return torch.randn(2, 4, length, 8), torch.tensor(start), torch.randn(2, 4, 3, 8)


def built(model, target, length=20):
    return tw.build(tw.from_torch(model, on(target, arguments(1, length))), target=target)


def assert_as_eager(model, library, target, start):
    theirs = arguments(start)
    ours = on(target, [each.clone() for each in theirs])
    torch.testing.assert_close(library(*ours), model(*theirs), check_device=False)
    torch.testing.assert_close(ours[0].cpu(), theirs[0], rtol=0, atol=0)


@pytest.mark.parametrize("write", WRITES)
def test_a_write_is_read_back_and_a_bad_one_changes_nothing(write, import_target):
    model = and_read(write)
    library = built(model, import_target)
    for start in (1, 17) if write is by_index_copy else (1, 17, -5):
        assert_as_eager(model, library, import_target, start)
    cache, *rest = on(import_target, arguments(160 if write is by_slots else 20))
    before = cache.clone()
    with pytest.raises(tw.Error, match="out of range"):
        library(cache, *rest)
    assert torch.equal(cache, before)


@pytest.mark.parametrize("write", WRITES)
def test_only_the_reader_moves_the_whole_cache(write):
    cache, start, new = arguments(1, length=100_000)
    text = tw.explain(
        tw.from_torch(and_read(write), (cache, start, new)), target="sm_90a", detail=True
    )
    megabytes = sum(map(float, re.findall(r"([\d.]+) MB moved", text)))
    assert 1 <= megabytes * 1e6 / cache.nbytes + 0.01 < 1.1
    assert int(re.search(r"Workspace: at most (\d+) bytes", text)[1]) < cache.nbytes / 20


def test_a_model_with_no_result_still_checks_its_slice(import_target):
    library = built(by_slice, import_target)
    assert_as_eager(by_slice, library, import_target, 4)
    for start in (18, -3):
        with pytest.raises(tw.Error, match="out of range"):
            library(*on(import_target, arguments(start)))


def test_an_index_past_its_view_does_not_land_beside_the_view(import_target):
    def model(cache, start, new):
        cache[:, :, 2:6][:, :, start[None]] = new[:, :, :1]
        cache.view(2, 4, 5, 4, 8)[:, :, 3, start[None] + 1] = new[:, :, 1:2]

    library = built(model, import_target)
    assert_as_eager(model, library, import_target, 2)
    for start in (3, 4):
        with pytest.raises(tw.Error, match="out of range"):
            library(*on(import_target, arguments(start)))


def test_what_was_read_before_a_write_keeps_its_values(import_target):
    def model(cache, start, new):
        old = cache[:, :, start : start + 3].clone()
        cache[:, :, start + 1 : start + 4] = old + new
        return old, cache.narrow(2, start, 2) * 2, cache.clone()

    assert_as_eager(model, built(model, import_target), import_target, 6)


def test_a_slice_of_unknown_length_is_refused():
    with pytest.raises(tw.AlgorithmError, match="size that depends on data"):
        tw.from_torch(lambda cache, start, new: cache[:, :, :start] * 2, arguments(1))
