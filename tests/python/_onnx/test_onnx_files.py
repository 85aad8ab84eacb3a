"""Reading files: their weights and external data, and all that can be wrong with them."""

import random
import sys

import numpy as np
import onnx
import pytest
from onnx_graphs import interpreted, model_of, normal
from processes import run

import tilewright as tw

X, W = normal(2, 40), normal(40, 8)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def layer():
    text = "g (float[n, 40] x) => (float[n, 8] y) { y = MatMul(x, w) }"
    return model_of(text, w=W)


@pytest.fixture
def file(tmp_path):
    """A model whose weight is in the file `data` beside it."""
    (tmp_path / "model").mkdir()
    path = tmp_path / "model/layer.onnx"
    onnx.save(layer(), path, save_as_external_data=True, location="data", size_threshold=0)
    return path


def relocate(file, **entries):
    model = onnx.load(file, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    file.write_bytes(model.SerializeToString())


def assert_is_the_layer(path):
    np.testing.assert_allclose(interpreted(tw.from_onnx(path), X)[0], X @ W, atol=1e-5)


def test_external_data_is_read_with_no_pytorch(file):
    assert_is_the_layer(file)
    code = "import sys, tilewright as tw; tw.from_onnx(sys.argv[1]); print(*sys.modules)"
    assert "torch" not in run(sys.executable, "-c", code, file).split()


def test_a_download_cache_may_link_both_files_into_one_folder(file, tmp_path):
    (tmp_path / "blobs").mkdir()
    for n, path in enumerate((file, file.with_name("data"))):
        path.symlink_to(path.rename(tmp_path / f"blobs/{n}"))
    assert_is_the_layer(file)


@pytest.mark.parametrize("how", ["climbs", "absolute", "link"])
def test_data_outside_the_folder_is_refused(file, tmp_path, how):
    outside = file.with_name("data").rename(tmp_path / "data")
    if how == "link":
        file.with_name("data").symlink_to(outside)
    else:
        relocate(file, location="../data" if how == "climbs" else str(outside))
    with pytest.raises(
        tw.BuildError, match="keeps the tensor 'w' in .* outside the model's folder"
    ):
        tw.from_onnx(file)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "'data', which is missing"),
        (LFS, "'data', which is a Git LFS pointer"),
        (bytes(100), "'data', which is truncated: it has 100 bytes, and needs 1280"),
    ],
    ids=["missing", "pointer", "truncated"],
)
def test_bad_external_data_is_named(file, content, message):
    data = file.with_name("data")
    data.unlink() if content is None else data.write_bytes(content)
    with pytest.raises(tw.BuildError, match=message):
        tw.from_onnx(file)


@pytest.mark.parametrize("entries", [{"offset": "-4"}, {"length": "12"}, {"location": ""}])
def test_a_bad_description_of_external_data_is_damage(file, entries):
    relocate(file, **entries)
    with pytest.raises(tw.BuildError, match="is damaged"):
        tw.from_onnx(file)


def test_a_model_in_memory_cannot_have_external_data(file):
    with pytest.raises(tw.BuildError, match="Pass the model's path"):
        tw.from_onnx(onnx.load(file, load_external_data=False))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (LFS, "is a Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>", "is a web page"),
        (b"PK\3\4\0\0", "is a zip archive"),
        (b"\x14\0\0\0ORTM\0\0", "ONNX Runtime's own format"),
    ],
)
def test_another_kind_of_file_is_named(file, content, message):
    file.write_bytes(content)
    with pytest.raises(tw.BuildError, match=f"layer.onnx .*{message}"):
        tw.from_onnx(file)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(tw.BuildError, match="cannot read .*none.onnx: No such file"):
        tw.from_onnx(tmp_path / "none.onnx")


def test_a_file_that_is_cut_anywhere_is_called_truncated(file):
    model = layer()
    del model.opset_import[1:]
    content = model.SerializeToString()
    for end in (*range(1, 60), *range(len(content) - 100, len(content))):
        file.write_bytes(content[:end])
        with pytest.raises(tw.BuildError, match="truncated"):
            tw.from_onnx(file)


def test_a_changed_byte_gives_a_pipeline_or_an_error(file):
    text = """g (float[n, 2, h, 6] x) => (float[n, m] y) <int64[2] s = {0, -1}> {
        c = Conv<strides = [1, 2], pads = [1, 1, 1, 1]>(x, w)
        p = MaxPool<kernel_shape = [2, 2]>(c)
        t = Transpose<perm = [0, 2, 3, 1]>(p)
        r = Reshape(t, s)
        y = Softmax<axis = 1>(r)
    }"""
    content, generator = model_of(text, w=normal(1, 2, 1, 1)).SerializeToString(), random.Random(0)
    refused = 0
    for _ in range(200):
        changed = bytearray(content)
        changed[generator.randrange(len(content))] = generator.choice([0, 1, 2, 7, 100, 255])
        file.write_bytes(changed)
        try:
            tw.from_onnx(file)
        except tw.Error:
            refused += 1
    assert 100 < refused < 200
