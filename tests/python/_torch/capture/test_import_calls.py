"""The arguments that from_torch accepts, and how the resulting library is called."""

import collections
import dataclasses
import functools
import subprocess
import sys

import pytest
from eager import assert_equal, check, interpreted, torch

import tilewright as tw

nn, Dim = torch.nn, torch.export.Dim
Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Answer:
    total: object
    parts: object


def built(model, *inputs, **options):
    return tw.build(tw.from_torch(model, inputs, **options), target="cpu")


def keys_of(pipeline):
    return [weight.keys for weight in pipeline._model.weights.values()]


def test_one_example_given_twice_is_two_inputs():
    x = torch.ones(3)
    assert_equal(built(torch.sub, x, x)(5 * x, x), 4)


def test_keywords_nested_values_and_fixed_scalars_survive_saving(tmp_path):
    def model(x, extra, scale=2.0, *, pair, mode="plain"):
        y = x * scale + extra["bias"][0]
        return {"answer": Answer(y, [y, None, 3]), "pair": Pair(pair.high, x.max(0))}

    x, y, z = torch.arange(3.0), torch.ones(3), torch.zeros(2)
    built(model, x, {"bias": [y]}, kwargs={"scale": 3.0, "pair": Pair(z, z)}).save(tmp_path)
    library = tw.load(tmp_path)
    result = library(x, {"bias": [y]}, 3.0, pair=Pair(z, z + 7), mode="plain")
    assert_equal(result["answer"].total, [1, 4, 7])
    assert result["answer"].parts[1:] == [None, 3]
    assert_equal(result["pair"].low, 7)
    assert result["pair"].high.indices == 2
    with pytest.raises(tw.ArgumentError, match="'scale' is 4.0, but was fixed at 3.0"):
        library(x, {"bias": [y]}, scale=4.0, pair=Pair(z, z))
    with pytest.raises(tw.ArgumentError, match="'mode' is 'other', but was fixed at 'plain'"):
        library(x, {"bias": [y]}, 3.0, pair=Pair(z, z), mode="other")


class Part:
    def __init__(self, scale):
        self.scales = torch.full((6,), scale)

    def log_prob(self, x):
        return (-self.scales.log() - x / self.scales.to("cuda")).sum(1)


class CarelessMixture(nn.Module):
    def __init__(self):
        self.parts = [Part(1.0), Part(2.0)]

    def emissions(self, x):
        result = torch.zeros(x.shape[0], len(self.parts), device="cuda:0")
        for column, part in enumerate(self.parts):
            result[:, column] = part.log_prob(x.cuda())
        return result


def test_a_bound_method_of_a_careless_module_keeps_its_names_and_loses_its_device():
    x = torch.ones(8, 6)
    pipeline = tw.from_torch(CarelessMixture().emissions, (x,))
    assert keys_of(pipeline) == [("parts.0.scales",), ("parts.1.scales",)]
    assert "parts_1_log(" in str(pipeline)
    library = tw.build(pipeline, target="cpu")
    assert_equal(library(x), [[-6, -7.158883]] * 8, 1e-5)
    library.set_weights({"parts.0.scales": torch.full((6,), 2.0), "parts.1.scales": torch.ones(6)})
    assert_equal(library(x), [[-7.158883, -6]] * 8, 1e-5)


def test_a_module_behind_a_function_keeps_its_state_dict_names_and_its_ties():
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5, bias=False))
    model[1].weight = model[0].weight
    shift = torch.ones(5)
    function = functools.partial(lambda by, ids: model(ids) + by, shift)
    pipeline = tw.from_torch(function, torch.tensor([1]))
    assert sorted(keys_of(pipeline)) == [("0.weight", "1.weight"), ("arg0",)]
    library = tw.build(pipeline, target="cpu")
    library.set_weights({"1.weight": torch.ones(5, 4)})
    assert_equal(library(torch.tensor([1])), 5)


def test_new_weights_refresh_a_folded_batch_norm():
    def model(seed):
        torch.manual_seed(seed)
        layers = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3))
        layers(torch.randn(4, 2, 5, 5) + seed)
        return layers.eval()

    x = torch.randn(1, 2, 5, 5)
    library = check(model(1), x)
    library.set_weights(model(2).state_dict())
    assert_equal(library(x), model(2)(x).detach(), 1e-5)


def test_inputs_change_in_place_and_only_where_they_are_written():
    def step(total, cache, x):
        cache[:, 1:3][1] = x[:2]
        return total.add_(x.sum())

    def decode(cache, at, x):
        return cache.index_copy_(1, at, x).sum()

    total, cache, x = torch.tensor([7.0]), torch.zeros(2, 4), torch.ones(300)
    pipeline = tw.from_torch(step, (total, cache, x))
    assert "distinct: slice_scatter(1, s + 1) = x(s)" in str(pipeline)
    library = tw.build(pipeline, target="cpu")
    assert total == 7 and not cache.any()
    assert library(total, cache, x) is total and total == 307
    assert_equal(cache, [[0, 0, 0, 0], [0, 1, 1, 0]])
    pipeline = tw.from_torch(decode, (cache, torch.tensor([0]), torch.ones(2, 1)))
    assert "index_copy(r, at(0)) = x(r, 0)" in str(pipeline)
    assert tw.build(pipeline, target="cpu")(cache, torch.tensor([3]), torch.ones(2, 1)) == 4
    assert_equal(cache, [[0, 0, 0, 1], [0, 1, 1, 1]])


def test_buffers_that_the_model_changes_are_the_librarys_own(tmp_path):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))
            self.last, self.memo = torch.zeros(2), None

        def forward(self, x):
            self.calls += 1
            before, self.last, self.memo = self.last, x * self.calls, x
            return before

    model, x = Counter(), torch.ones(2)
    library = built(model, x)
    assert [library(x)[0].item() for _ in range(3)] == [0, 1, 2]
    assert model.calls == 0 and model.memo is None and not model.last.any()
    library.save(tmp_path)
    assert tw.load(tmp_path)(x)[0] == 3
    library.set_weights({"calls": torch.tensor(9.0)})
    with pytest.raises(tw.ArgumentError, match=r"'calls' is i64\[\], but expected f32\[\]"):
        library.set_weights({"calls": torch.tensor(1)})
    assert [library(x)[0].item() for _ in range(2)] == [0, 10]
    state = tmp_path / "Counter.state.safetensors"
    library.load_weights(state)
    assert library(x)[0] == 3
    state.write_bytes(state.read_bytes()[:-1])
    with pytest.raises(tw.LoadError, match="state.safetensors is damaged"):
        tw.load(tmp_path)


def test_backward_raises_and_a_forgotten_eval_is_harmless_without_dropout():
    x = torch.ones(2, 3, requires_grad=True)
    y = built(nn.Sequential(nn.Linear(3, 2), nn.Dropout(0.0), nn.LayerNorm(2)), x)(x)
    with pytest.raises(tw.Error, match="gradient"):
        y.sum().backward()


def test_backward_raises_rather_than_leave_trainable_weights_without_a_gradient():
    model, x = nn.Linear(3, 2), torch.ones(2, 3)
    library = built(model, x)
    with pytest.raises(tw.Error, match="gradient"):
        (library(x).sum() + model(x).sum()).backward()
    with torch.no_grad():
        assert not library(x).requires_grad
    assert not built(model.requires_grad_(False), x)(x).requires_grad


def test_only_weights_that_the_user_holds_are_trainable(tmp_path):
    model, x = nn.Linear(3, 2), torch.ones(2, 3)
    library = tw.build(tw.from_torch(torch.export.export(model, (x,))), target="cpu")
    assert library(x).requires_grad
    library.save(tmp_path)
    loaded = tw.load(tmp_path)
    assert_equal(torch.from_numpy(loaded(x).numpy()), model(x).detach(), 1e-6)
    loaded.set_weights(dict(model.named_parameters()))
    with pytest.raises(tw.Error, match="gradient"):
        loaded(x).sum().backward()


def test_a_result_requires_a_gradient_where_eagers_does():
    layer, x = nn.Linear(3, 3), torch.ones(2, 3)

    def partly(x):
        with torch.no_grad():
            frozen = layer(x)
        return layer(frozen)

    def written(x):
        y = torch.zeros(2, 3)
        y[0].add_(layer(x)[0])
        return y

    for model in (
        torch.no_grad()(lambda x: layer(x)),
        torch.inference_mode()(lambda x: layer(x)),
        lambda x: layer(x).detach() + x.to(layer.weight.dtype),
        lambda x: x[layer(x).argmax(0)],
        partly,
        written,
    ):
        assert tw.from_torch(model, x)._model.is_trainable == model(x).requires_grad


def test_backward_raises_through_what_a_call_writes():
    def step(cache, x):
        cache.mul_(x)
        return x + 1

    library, leaf = built(step, torch.ones(2), torch.ones(2)), torch.ones(2, requires_grad=True)
    for cache, x in ((leaf * 2, torch.ones(2)), (torch.ones(3, 2)[0], leaf)):
        library(cache, x)
        with pytest.raises(tw.Error, match="gradient"):
            (cache + leaf).sum().backward()
    out = torch.empty(2)
    library(torch.ones(2), leaf, out=out)
    with pytest.raises(tw.Error, match="gradient"):
        (out + leaf).sum().backward()


def test_results_keep_eagers_memory_format():
    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    model = lambda x: (x.relu(), x.contiguous(), nn.AdaptiveAvgPool2d(1)(x))  # noqa: E731
    for ours, theirs in zip(built(model, x)(x), model(x), strict=True):
        assert_equal(ours, theirs, 1e-6)
        assert ours.squeeze().stride() == theirs.squeeze().stride()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_convolution_keeps_channels_last(device):
    layers = nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU(), nn.Conv2d(4, 4, 3, groups=4), nn.ReLU())
    x = torch.ones(2, 4, 5, 5, device=device).contiguous(memory_format=torch.channels_last)
    funcs = [it for it in str(tw.from_torch(layers.to(device), x)).splitlines() if " = " in it]
    assert len(funcs) == 6 and all("order(0, 2, 3, 1)" in each for each in funcs)


def test_tf32_is_used_only_on_request():
    a = torch.ones(4, 4)
    assert "tf32" not in str(tw.from_torch(torch.mm, (a, a)))
    assert str(tw.from_torch(torch.mm, (a, a), tf32=True)).count("tf32") == 2


@pytest.mark.gpu
def test_tf32_follows_pytorchs_settings_on_a_gpu(monkeypatch):
    def model(x):
        return nn.functional.conv1d(x, x), x @ x

    x = torch.ones(4, 4, 4, device="cuda")
    for matmul, convolution in ((False, True), (True, False)):
        monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", matmul)
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", convolution)
        (line,) = (it for it in str(tw.from_torch(model, (x,))).splitlines() if "tf32" in it)
        assert ("matmul" in line) == matmul


def test_a_pt2_file_is_a_source(tmp_path):
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
            self.second.weight = self.first.weight

        def forward(self, x, *, gain):
            return {"y": self.second(self.first(x).relu_()).view(-1, 8) * gain}

    model, x, file = Tied(), torch.randn(6, 4), tmp_path / "tied.pt2"
    shapes = {"x": {0: 2 * Dim("half", min=1, max=8)}, "gain": None}
    torch.export.save(torch.export.export(model, (x,), {"gain": 2}, dynamic_shapes=shapes), file)
    pipeline = tw.from_torch(file)
    assert ("first.weight", "second.weight") in keys_of(pipeline)
    assert_equal(interpreted(pipeline, x[:4])["y"], model(x[:4], gain=2)["y"].detach(), 1e-5)
    command = ["build", file, "--target", "cpu", "-o", tmp_path / "out"]
    subprocess.run([sys.executable, "-m", "tilewright", *command], check=True)
    library = tw.load(tmp_path / "out")
    assert_equal(library(x[:2], gain=2)["y"], model(x[:2], gain=2)["y"].detach(), 1e-5)
    with pytest.raises(tw.ArgumentError, match="1..8"):
        library(torch.ones(18, 4), gain=2)
    file.write_bytes(b"no archive")
    with pytest.raises(tw.BuildError, match="cannot load .*tied.pt2"):
        tw.from_torch(file)
