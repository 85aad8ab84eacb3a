"""The files that each release stored must still open and mean the same. See make_samples.py."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from safetensors_files import read, write

import tilewright as tw

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*[0-9]"))
X = np.arange(24, dtype=np.float32).reshape(3, 8) - 9
IDS = np.array([2, 0, 1])
WEIGHT = np.arange(32, dtype=np.float32).reshape(4, 8) / 16


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def folder(request, one_instruction_set):
    return request.param


def assert_right(results):
    y, total = results
    exact = np.maximum(X[IDS, 1:] @ WEIGHT[:, :-1].T + 0.5, 0)
    np.testing.assert_array_equal(y, exact.astype(np.float16))
    np.testing.assert_array_equal(total, X[0] / 4 + X[1] / 2 + X[2])


def test_there_is_a_sample():
    assert RELEASES


def test_an_imported_model_keeps_its_convention_weights_and_state(folder):
    library, batch = tw.load(folder / "model"), {"rows": [np.float32([1, -1])]}
    answer = library(batch, shift=0.5)
    assert answer["y"].tolist() == [12.5, 17.5]
    # The sample was saved after one call, so this is the model's second call.
    assert (answer["more"][0].tolist(), answer["more"][1]) == ([4, 6], None)
    library.set_weights({"tied": np.float32([5, 7])})
    assert library(batch)["more"][0].tolist() == [5, 7]


@pytest.mark.parametrize("target", ["cpu", pytest.param("sm_90a", marks=pytest.mark.gpu)])
def test_the_plan_runs_on_its_weights(folder, target):
    assert_right(tw.load(folder, target=target)(X, IDS, 0.5))


def test_the_weights_load_after_another_program_has_moved_them(folder, tmp_path):
    library = tw.load(folder, target="cpu")
    tensors, metadata = read(folder / "sample.safetensors")
    library.load_weights(write(tmp_path / "again.safetensors", tensors, metadata))
    with pytest.raises(tw.LoadError, match="its checksum is wrong"):
        library.load_weights(write(tmp_path / "bad.safetensors", {"w": -WEIGHT}, metadata))
    assert_right(library(X, IDS, 0.5))


def test_the_manifest_is_read(folder):
    (pipeline,) = tw.load(folder).manifest["pipelines"]
    assert [tensor["name"] for tensor in pipeline["tensors"]] == ["x", "ids", "w", "y", "total"]


def test_the_pipeline_means_the_same(folder):
    assert_right(tw.reference(tw.Pipeline.load(folder / "pipeline.json"), X, IDS, WEIGHT, 0.5))


@pytest.mark.parametrize("schedule", ["sample.schedule", "partial.schedule"])
def test_a_schedule_still_applies(folder, schedule):
    library = tw.build(tw.Pipeline.load(folder / "pipeline.json"), folder / schedule, "cpu")
    library.load_weights(folder / "sample.safetensors")
    assert_right(library(X, IDS, 0.5))


def test_no_record_is_skipped(folder):
    """Old tuning records must parse. They may go stale if the autoscheduler's fusion changes."""
    pipeline = tw.Pipeline.load(folder / "pipeline.json")
    assert (folder / "records.jsonl").stat().st_size > 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tw.build(pipeline, target="cpu", records=folder / "records.jsonl")
    assert [it.message for it in caught if "skipped" in str(it.message).lower()] == []


def test_a_pipeline_of_version_2_means_the_same():
    sample = tw.Pipeline.load(Path(__file__).parent / "0.2.0-pipeline" / "tally.json")
    totals, running = tw.reference(sample, [10, 20, 30], [2, -1, 0, 2], [1, 2, 4, 8])
    assert (totals.tolist(), running.tolist()) == ([18, 20, 48], [18, 38, 86])
