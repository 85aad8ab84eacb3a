"""Pipelines that come from one module share its weights and its state."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
from processes import run
from safetensors_files import read, write
from targets import gpu_targets

import tilewright as tw

torch = pytest.importorskip("torch")
METHODS = ("prefill", "decode", "peek")


class Decoder(torch.nn.Module):
    def __init__(self, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        for name in ("common", "head"):
            whole_numbers = torch.randint(1, 9, (4,), generator=generator).float()
            self.register_parameter(name, torch.nn.Parameter(whole_numbers, requires_grad=False))
        self.register_buffer("cache", torch.full((4,), 3.0), persistent=False)

    def prefill(self, x):
        self.cache.copy_(x * self.common)

    def decode(self, x):
        return self.cache.add_(x * self.common) * self.head

    def peek(self, x):
        # If `cache` were taken for a weight, this sum would be precomputed once and go stale.
        return self.cache.square().sum() + x


def imported(model, methods=METHODS):
    return [tw.from_torch(getattr(model, name), torch.ones(4)) for name in methods]


@pytest.fixture(scope="module")
def saved(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("decoder")
    tw.build(imported(Decoder(0)), target="cpu", name="lm").save(folder)
    return folder


@pytest.fixture(scope="module", params=["cpu", *gpu_targets("sm_90a")])
def lib(request: pytest.FixtureRequest) -> tw.Library:
    return tw.build(imported(Decoder(0)), target=request.param, name="lm")


def assert_follows(lib, model, device="cpu", order=("peek", "decode", "prefill", "decode", "peek")):
    for n, name in enumerate(order):
        x = torch.arange(4.0) + n
        torch.testing.assert_close(
            lib[name](x.to(device)), getattr(model, name)(x), check_device=False
        )


def test_methods_see_each_others_state_weights_and_resets(lib, device, tmp_path):
    assert_follows(lib, Decoder(0), device)
    lib["peek"].reset_state()
    assert_follows(lib, Decoder(0), device)
    for seed, receiver in [(1, lib), (2, lib["prefill"])]:
        receiver.set_weights(Decoder(seed).state_dict())
        assert_follows(lib, model := Decoder(seed), device)
    lib.save(tmp_path)
    loaded = tw.load(tmp_path)
    if not lib.targets[0].startswith("sm_"):
        assert_follows(loaded, copy.deepcopy(model))
    loaded.reset_state()
    assert_follows(loaded, Decoder(2), device)
    assert_follows(lib, model, device)
    with pytest.raises(tw.ArgumentError, match="weight 'head' is missing"):
        lib.set_weights({"common": model.common})


def test_each_tensor_is_stored_once(saved):
    stored = {file.name: set(read(file)[0]) for file in saved.glob("*.safetensors")}
    assert stored == {
        "prefill.safetensors": {"common", "head"},
        "decode.safetensors": set(),
        "peek.safetensors": set(),
    }


def test_two_modules_keep_their_own_even_under_equal_keys(tmp_path):
    models, x = [Decoder(0), Decoder(1)], torch.ones(4)
    models[1].common = models[0].common
    pipelines = [
        tw.from_torch(it.decode, x, name=name) for it, name in zip(models, "ab", strict=True)
    ]
    tw.build(pipelines, target="cpu").save(tmp_path)
    lib = tw.load(tmp_path)
    for name, model in zip("abab", models * 2, strict=True):
        torch.testing.assert_close(lib[name](x), model.decode(x))
    with pytest.raises(tw.ArgumentError, match="pipelines mean different tensors by 'head'"):
        lib.set_weights(models[0].state_dict())


def test_a_buffer_that_is_rebound_between_imports_is_still_shared():
    class Rebinding(Decoder):
        def decode(self, x):
            self.cache = self.cache + x * self.common
            return self.cache * self.head

    model = Rebinding(0)
    first = imported(model, ["decode"])
    model.decode(torch.ones(4))
    lib = tw.build(first + imported(model, ["peek"]), target="cpu")
    assert_follows(lib, Rebinding(0), order=["decode", "peek"] * 2)


def test_a_view_of_another_pipelines_state_is_refused():
    model = Decoder(0)
    model.front = model.cache[:2]
    front = tw.from_torch(lambda x: x + model.front.sum(), torch.ones(4), name="front")
    del model.front
    with pytest.raises(tw.BuildError, match="decode updates 'cache', and front uses 'front'"):
        tw.build([*imported(model, ["decode"]), front], target="cpu")


def test_state_that_another_pipeline_would_miss_is_refused():
    class Late(Decoder):
        def prefill(self, x):
            self.cache = x * self.common
            return x + 1

        def decode(self, x):
            self.cache, self.other = self.cache + x, self.other * x
            return x + 1

    model = Late(0)
    model.cache, model.other = None, torch.ones(4)
    early = imported(model, ["prefill"])
    model.prefill(torch.ones(4))
    with pytest.raises(tw.BuildError, match="peek uses 'cache', which prefill assigns"):
        tw.build(early + imported(model, ["peek"]), target="cpu")
    lib = tw.build(imported(model, ["prefill", "peek"]), target="cpu")
    assert_follows(lib, model, order=["peek", "prefill", "peek"])
    model.other = model.cache
    with pytest.raises(tw.BuildError, match="is state, and is one tensor with another attribute"):
        tw.build(imported(model, ["decode", "peek"]), target="cpu")


def test_a_failed_call_loses_no_state(saved):
    lib, model = tw.load(saved), Decoder(0)
    assert_follows(lib, model)
    for wrong in (torch.ones(5), None, torch.ones(4, device="meta")):
        with pytest.raises(tw.ArgumentError):
            lib["decode"](wrong)
    assert lib["decode"](torch.ones(4).numpy()).tolist() == model.decode(torch.ones(4)).tolist()


@pytest.mark.gpu
def test_state_follows_the_calls_and_a_captured_graph_sees_new_weights():
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    model, x, graph = Decoder(0), torch.ones(4, device="cuda"), torch.cuda.CUDAGraph()
    lib = tw.build(imported(model), target=["compute_80", "emulate:sm_86"])
    with torch.cuda.graph(graph):
        y = lib["decode"](x)
    for device in ("cpu", "cuda"):
        assert_follows(lib, model, device)
    for change in (lambda: lib.set_weights(Decoder(1).state_dict()), lib.reset_state):
        change()
        model = Decoder(1)
        for _ in range(2):
            graph.replay()
            torch.testing.assert_close(y.cpu(), model.decode(x.cpu()))


PROGRAM = r"""
#include <stdio.h>
#include "lm.h"
#define TRY(call) if (call) puts(lm_last_error())

int main(int argc, char** argv) {
  float ones[] = {1, 1, 1, 1}, out[4], own[] = {0, 0, 0, 0};
  int64_t four[] = {4};
  const DLDevice cpu = {kDLCPU, 0};
  const DLTensor x = {ones, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, four, NULL, 0};
  DLTensor y = x, cache = x;
  lm_library* lm;
  y.data = out, cache.data = own;
  if (argc != 3 || lm_open(&lm)) return 1;

  TRY(lm_decode_load_weights(lm, argv[1], cpu, NULL));
  TRY(lm_decode_run(lm, &x, &cache, &y, NULL));
  printf("%g\n", out[0]);
  TRY(lm_prefill_step(lm, &x, NULL));
  TRY(lm_decode_step(lm, &x, &y, NULL));
  printf("%g\n", out[0]);
  TRY(lm_reset_state(lm, cpu, NULL));
  TRY(lm_peek_run(lm, &x, &y, NULL));
  printf("%g\n", out[0]);
  TRY(lm_load_weights(lm, argv[2], cpu, NULL));
  TRY(lm_load_checkpoint(lm, argv[2], 0, cpu, NULL));
  TRY(lm_decode_step(lm, &x, &y, NULL));
  printf("%g\n", out[0]);
  lm_close(lm);
  return 0;
}
"""


def compiled(text, saved, folder):
    source, program = folder / "main.c", folder / "main"
    source.write_text(text)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-I", saved]
    run("cc", *flags, source, saved / "liblm.a", "-ldl", "-lpthread", "-lm", "-o", program)
    return program


def test_from_c_the_state_is_the_callers_or_the_handles(saved, tmp_path):
    program = compiled(PROGRAM, saved, tmp_path)
    old, new = Decoder(0), Decoder(1)
    tensors = {f"module.{key}": it.half().numpy() for key, it in new.state_dict().items()}
    write(tmp_path / "hub" / "model.safetensors", tensors | {"extra": torch.ones(1).numpy()})
    lines = run(program, saved / "decode.safetensors", tmp_path / "hub").splitlines()
    assert "the model has no 'extra'" in lines.pop(3)
    step = old.common[0] * old.head[0]
    assert [*map(float, lines)] == [step, 2 * step, 37, new.decode(torch.ones(4))[0]]


FORKS = r"""
#include <stdio.h>
#include "lm.h"
#define TRY(call) if (call) puts(lm_last_error())

static void decode(lm_library* lm) {
  float ones[] = {1, 1, 1, 1}, out[4];
  int64_t four[] = {4};
  const DLTensor x = {ones, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, four, NULL, 0};
  DLTensor y = x;
  y.data = out;
  TRY(lm_decode_step(lm, &x, &y, NULL));
  printf("%g\n", out[0]);
}

int main(int argc, char** argv) {
  const DLDevice cpu = {kDLCPU, 0};
  lm_library *first, *second, *third, *stranger;
  if (argc != 2 || lm_open(&first) || lm_open(&stranger) || lm_fork(first, &second)) return 1;
  TRY(lm_load_weights(first, argv[1], cpu, NULL));
  decode(first), decode(first), decode(second);
  TRY(lm_fork(second, &third));
  TRY(lm_copy_state(third, first, cpu, NULL));
  TRY(lm_copy_state(third, third, cpu, NULL));
  TRY(lm_reset_state(first, cpu, NULL));
  decode(first);
  lm_close(first);
  decode(second), decode(third);
  TRY(lm_fork(second, &first));
  TRY(lm_copy_state(third, first, cpu, NULL));
  decode(third);
  TRY(lm_copy_state(stranger, third, cpu, NULL));
  lm_close(second), lm_close(first), lm_close(third), lm_close(stranger);
  return 0;
}
"""


def test_forked_handles_share_weights_and_have_their_own_state(saved, tmp_path):
    lines = run(compiled(FORKS, saved, tmp_path), saved).splitlines()
    assert "the two handles were opened separately" in lines.pop()
    model = Decoder(0)
    after = [None, *(model.decode(torch.ones(4))[0] for _ in range(3))]
    assert [*map(float, lines)] == [after[n] for n in (1, 2, 1, 1, 2, 3, 1)]


def test_the_command_shares_between_the_pipelines_of_one_file(tmp_path):
    (tmp_path / "lm.py").write_text(
        f"import sys; sys.path += {sys.path!r}\n"
        "from test_shared_state import Decoder, imported\n"
        "prefill, decode, peek = imported(Decoder(0))"
    )
    sources = [f"{tmp_path}/lm.py:{name}" for name in METHODS]
    command = [sys.executable, "-m", "tilewright", "build", *sources, "--target=cpu"]
    subprocess.run([*command, "-o", tmp_path / "out"], check=True, capture_output=True)
    assert_follows(tw.load(tmp_path / "out"), Decoder(0))


class Large(torch.nn.Module):
    """A model whose buffers take 4 MB each."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("cache", torch.zeros(1024, 1024))
        self.register_buffer("peaks", torch.full((1024, 1024), -torch.inf))
        self.register_buffer("never_written", torch.zeros(1024, 1024))
        self.register_buffer("table", torch.arange(2.0**20).view(1024, 1024), persistent=False)
        self.register_buffer("sums", self.table.flip(0))

    def forward(self, x):
        self.cache[700] += x
        self.peaks[0] = self.peaks[0].maximum(x)
        self.sums[1] += x
        return (
            self.cache[700] + self.peaks[0] + self.never_written[5] + self.table[3] + self.sums[1]
        )


def test_zeros_are_not_stored_and_nothing_large_is_built_in(tmp_path):
    def megabytes():
        return {file.name: file.stat().st_size >> 20 for file in tmp_path.iterdir()}

    model, x = Large(), torch.arange(1024.0)
    tw.build(tw.from_torch(model, x), target="cpu").save(tmp_path)
    sizes = megabytes()
    # The file holds `table` and the initial value of `sums`.
    assert sizes.pop("Large.safetensors") == 8
    assert max(sizes.values()) <= 1
    assert "Load the library's own file first" in (tmp_path / "Large.h").read_text()
    lib = tw.load(tmp_path)
    assert torch.equal(lib(x), model(x))
    lib.save(tmp_path)
    # The state file holds `peaks` and `sums`, but not `cache`.
    assert megabytes()["Large.state.safetensors"] == 8
    lib = tw.load(tmp_path)
    assert torch.equal(lib(x), model(x))
    lib.set_weights({"never_written": model.never_written})
    assert torch.equal(lib(x), Large()(x))
    (tmp_path / "Large.safetensors").rename(tmp_path / "away")
    (tmp_path / "Large.state.safetensors").unlink()
    lib = tw.load(tmp_path)
    for use in (lambda: lib(x), lambda: lib.set_weights(model.state_dict())):
        with pytest.raises(tw.ArgumentError, match="the library's own Large.safetensors"):
            use()
    lib.load_weights(tmp_path / "away")
    assert torch.equal(lib(x), Large()(x))


def test_our_files_load_after_a_program_has_dropped_their_metadata(tmp_path):
    model, x = Large(), torch.arange(1024.0)
    lib = tw.build(tw.from_torch(model, x), target="cpu")
    assert torch.equal(lib(x), model(x))
    lib.save(tmp_path)
    for file in tmp_path.glob("*.safetensors"):
        write(file, read(file)[0])
    assert torch.equal(tw.load(tmp_path)(x), model(x))


class Masked(torch.nn.Module):
    """A model whose `sums` and `table` are both embedded in the plan only because state and
    constants have separate size limits.
    """

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("gain", torch.ones(2))
        self.register_buffer("sums", torch.arange(150_000.0))
        self.register_buffer("table", torch.arange(200_000.0), persistent=False)
        self.register_buffer("mask", torch.tensor([True, False]), persistent=False)

    def forward(self, x):
        self.sums[:2] += x
        return torch.where(self.mask, self.table[5:7] * self.gain, self.sums[:2])


def test_a_checkpoint_alone_serves_a_model_with_modest_tables(tmp_path):
    x, gain = torch.ones(2), torch.full((2,), 3.0)
    tw.build(tw.from_torch(Masked(), x), target="cpu").save(tmp_path)
    (tmp_path / "Masked.safetensors").unlink()
    lib = tw.load(tmp_path)
    lib.set_weights({"gain": gain})
    assert lib(x).tolist() == [15, 2]
    # GPT-2's checkpoint likewise stores its boolean mask as floats.
    old_style = {"gain": 2 * gain, "mask": torch.zeros(2)}
    with pytest.raises(tw.ArgumentError, match="'mask' has type f32, but expected bool"):
        lib.set_weights(old_style)
    lib.set_weights(old_style, strict=False)
    assert lib(x).tolist() == [30, 2]
