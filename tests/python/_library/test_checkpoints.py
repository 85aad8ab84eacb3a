"""Checkpoints as Hugging Face ships them, and those that do not suit the model."""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors_files import read, write

import tilewright as tw
from tilewright._library.model import Leaf, Model, Parameter, Weight

X = np.float32([1, 10, 100])
OLD, NEW = np.float32([1, 2, 3]), np.float32([4, -5, 0.5])
CHECKPOINT = {"body.0.weight": NEW, "body.0.bias": -NEW, "body.steps": np.int64(7)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A model with a tied weight, and a buffer that it never reads."""
    x, i, y = tw.Input("x", tw.f32, [3]), tw.Axis("i", 3), tw.Func("y")
    w, b = tw.Weight("w", tw.f32, [3]), tw.Weight("b", tw.f32, [3])
    y[i] = x[i] * w[i] + b[i]
    pipeline = tw.Pipeline("affine", [x, w, b], [y])
    weights = {
        "w": Weight(OLD, ("body.0.weight", "head.weight")),
        "b": Weight(-OLD, ("body.0.bias",)),
    }
    unused = (Weight(np.zeros((), np.int64), ("body.steps",)),)
    pipeline._model = Model(weights, (Parameter("x", Leaf("x")),), Leaf("y"), unused=unused)
    folder = tmp_path_factory.mktemp("affine")
    tw.build(pipeline, target="cpu").save(folder)
    return folder


@pytest.fixture
def lib(saved: Path) -> tw.Library:
    return tw.load(saved)


def assert_has(lib: tw.Library, weight: np.ndarray, bias: np.ndarray | None = None) -> None:
    assert_array_equal(lib(X), X * weight + (-weight if bias is None else bias))


def write_shards(folder: Path) -> Path:
    shards = {key: f"model-0000{n + 1}-of-00003.safetensors" for n, key in enumerate(CHECKPOINT)}
    for key, file in shards.items():
        write(folder / file, {key: CHECKPOINT[key]}, {"format": "pt"})
    index = {"metadata": {"total_size": 32, "more": [{"}": 1.5e3}, None]}, "weight_map": shards}
    (folder / "config.json").write_text('{"layers": 1}')
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
    return folder / "model.safetensors.index.json"


@pytest.mark.parametrize("name", ["model", "affine", "diffusion_pytorch_model.fp16"])
def test_a_folder_with_one_file(lib: tw.Library, tmp_path: Path, name: str) -> None:
    write(tmp_path / "blob", CHECKPOINT)
    # The Hugging Face cache also stores checkpoints as symlinks to blobs.
    (tmp_path / f"{name}.safetensors").symlink_to("blob")
    lib.load_weights(tmp_path)
    assert_has(lib, NEW)


def test_a_folder_with_our_weights_and_a_checkpoint_is_ambiguous(lib, tmp_path: Path) -> None:
    write(tmp_path / "model.safetensors", CHECKPOINT)
    lib.save(tmp_path)
    with pytest.raises(tw.LoadError, match="such as affine.safetensors and model.safetensors"):
        lib.load_weights(tmp_path)


@pytest.mark.parametrize("edit", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_shards_by_their_folder_or_their_index(saved: Path, tmp_path: Path, edit) -> None:
    index = write_shards(tmp_path)
    index.write_bytes(edit(index.read_text()).encode())
    for path in (tmp_path, index):
        lib = tw.load(saved)
        lib.load_weights(path)
        assert_has(lib, NEW)


def test_a_slip_in_an_edited_index_is_located(lib: tw.Library, tmp_path: Path) -> None:
    (tmp_path / "index.json").write_text('{"weight_map": {\n"a": "b",\n}}')
    with pytest.raises(tw.LoadError, match="line 3 of its JSON has '}' where it needs '\"'"):
        lib.load_weights(tmp_path / "index.json")


def test_what_is_wrong_with_a_download_is_named(lib: tw.Library, tmp_path: Path) -> None:
    def refused(path: Path, words: str) -> None:
        with pytest.raises(tw.Error, match=words):
            lib.load_weights(path)

    refused(tmp_path, "has no .safetensors file")
    (tmp_path / "pytorch_model.bin").write_bytes(b"PK\3\4" + bytes(40))
    refused(tmp_path, "Pass the state_dict in its .bin file to set_weights")
    refused(tmp_path / "pytorch_model.bin", "looks like one of torch.save")
    index, shard = write_shards(tmp_path), tmp_path / "model-00002-of-00003.safetensors"
    refused(shard, "This file is one shard: give its folder")
    refused(tmp_path / "config.json", "config.json is no index of shards")
    write(shard, {"other": NEW})
    refused(tmp_path, f"puts 'body.0.bias' in {shard.name}, which lacks it")
    shard.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    refused(tmp_path, f"{shard.name} is not a safetensors file. It is a Git LFS pointer")
    shard.unlink()
    refused(tmp_path, f"{shard.name}: No such file or directory. It is a shard that .*json lists")
    index.write_text('{"weight_map": {"body.0.bias": "../secret"}}')
    refused(tmp_path, "names ../secret, which is outside its folder")
    index.unlink()
    refused(tmp_path, "has shards, such as .* but not their index")
    for name in "ab":
        write(tmp_path / "two" / f"{name}.safetensors", CHECKPOINT)
    refused(tmp_path / "two", "holds several checkpoints, such as a.safetensors and b.safetensors")
    assert_has(lib, OLD)


@pytest.mark.parametrize("rename", [lambda key: f"module._orig_mod.{key}", lambda key: key[5:]])
def test_a_common_prefix_is_dropped_or_added(lib: tw.Library, tmp_path: Path, rename) -> None:
    renamed = {rename(key): tensor for key, tensor in CHECKPOINT.items()}
    lib.load_weights(write(tmp_path / "new.safetensors", renamed))
    assert_has(lib, NEW)
    lib.set_weights({key: 2 * tensor for key, tensor in renamed.items()})
    assert_has(lib, 2 * NEW)


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        (CHECKPOINT | {"body.1.weight": NEW}, "the model has no 'body.1.weight'"),
        (CHECKPOINT | {"head.weight": OLD}, "'body.0.weight' and 'head.weight' differ"),
        (
            {"body.0.weight": NEW, "body.0.b": NEW},
            "'body.0.bias' is missing. The model has no 'body.0.b'",
        ),
        (
            CHECKPOINT | {"body.0.bias": np.float64([1, 1e39, 1])},
            "holds 1e+39, which is too large for f32",
        ),
        (
            CHECKPOINT | {"body.0.bias": NEW.astype(ml_dtypes.float8_e4m3fnuz)},
            "which Tilewright lacks",
        ),
        (
            {f"{whose}.{key}": it for whose in ("ema", "raw") for key, it in CHECKPOINT.items()},
            "match as well without 'ema.' as without 'raw.'",
        ),
    ],
)
def test_a_miss_is_named_and_changes_nothing(
    lib: tw.Library, tmp_path: Path, tensors, words
) -> None:
    with pytest.raises(tw.ArgumentError, match=re.escape(words)):
        lib.set_weights(tensors)
    with pytest.raises(
        tw.ArgumentError, match=f"my.safetensors does not suit .*{re.escape(words)}"
    ):
        lib.load_weights(write(tmp_path / "my.safetensors", tensors))
    assert_has(lib, OLD)


def test_what_strict_false_allows(lib: tw.Library) -> None:
    lib.set_weights(CHECKPOINT | {"head.weight": NEW.copy()})
    lib.set_weights(CHECKPOINT | {"head.weight": 3 * NEW, "extra": "anything"}, strict=False)
    assert_has(lib, 3 * NEW, -NEW)
    lib.set_weights({"body.0.bias": OLD}, strict=False)
    assert_has(lib, 3 * NEW, OLD)
    with pytest.raises(tw.ArgumentError, match="the model has none of the keys 'state_dict'"):
        lib.set_weights({"state_dict": CHECKPOINT}, strict=False)


def test_our_file_survives_being_saved_again(lib: tw.Library, saved: Path, tmp_path: Path) -> None:
    tensors, metadata = read(saved / "affine.safetensors")
    moved, path = dict(reversed(tensors.items())), tmp_path / "again.safetensors"
    for again in (moved, {key: it.astype("e") for key, it in moved.items()}):
        lib.set_weights(CHECKPOINT)
        lib.load_weights(write(path, again, metadata))
        assert_has(lib, OLD)
    with pytest.raises(
        tw.LoadError, match="checksum is wrong for 'body.0.bias'.* on purpose, drop"
    ):
        lib.load_weights(write(path, moved | {"body.0.bias": NEW}, metadata))


FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


@pytest.mark.parametrize("ours", FLOATS)
def test_other_float_types_round_as_numpy_does(ours: str) -> None:
    kind, n = getattr(tw, ours), tw.Dim("N")
    w, i, y = tw.Weight("w", kind, [n]), tw.Axis("i", n), tw.Func("y")
    y[i] = w[i]
    lib = tw.build(tw.Pipeline("copy", [w], [y]), target="cpu")
    halves = np.arange(1 << 16, dtype=np.uint16)
    # These f32 values include every tie for rounding to f16 or bf16.
    singles = (np.arange(1 << 20, dtype=np.uint32) << 12).view(np.float32)
    with np.errstate(all="ignore"):
        sources = [halves.view(np.float16), halves.view(ml_dtypes.bfloat16), singles]
        for source in (*sources, np.nextafter(singles, 9), singles.astype(float)):
            wanted = source.astype(np.float32).astype(FLOATS[ours]).astype(float)
            fits = np.isfinite(wanted) | ~np.isfinite(source.astype(float))
            lib.set_weights(source[fits])
            assert_array_equal(lib().astype(float), wanted[fits])
