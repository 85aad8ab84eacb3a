"""Runs each lesson as a script. A lesson checks its own results, and this checks what it prints."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
LESSONS = sorted((EXAMPLES / "lessons").glob("[0-9]*.py"))
SHOWN = {
    "01_algorithm": ["for dot.k < 104"],
    "02_tile": ["for j.outer < 9"],
    "03_vectorize": ["parallel i.outer", "vectorized dot.j", "Use rfactor(k)"],
    "04_gpu_blocks": ["12 blocks", "reduce dot_tile"],
    "05_stage": ["shared a_tile", "barrier"],
    "06_tensorize": ["multiply.", "the factors are f32 and f32"],
    "07_depth": ["f16[64, 32] x 3", "bytes of shared memory"],
    "08_warp_specialize": ["producer:", "copy.tma", "multiply.wgmma"],
    "09_persistent": ["take_turn"],
    "10_your_own_op": ["on tensor cores", "launches 2 kernels"],
    "11_rolling": ["peak_running", "launches 1 kernel"],
    "12_scan": ["Single-kernel: 1 launch", "Multi-launch: 32 launches", "h is a scan along t"],
    "13_scatter": ["total(at(r), j) += rows(r, j)", "method sorted", "out of range", "Use sorted"],
    "14_training": ["d_slope", "attention_backward", "slopes are 0.05 and 0.40"],
}


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_lesson(lesson, capsys, monkeypatch, one_instruction_set):
    if "import torch" in lesson.read_text():
        pytest.importorskip("torch")
    monkeypatch.syspath_prepend(lesson.parent)
    runpy.run_path(str(lesson), run_name="__main__")
    output = capsys.readouterr().out
    for text in ["Matches the reference", *SHOWN[lesson.stem]]:
        assert text in output


def test_the_index_lists_every_lesson():
    index = (EXAMPLES / "README.md").read_text()
    assert [lesson.stem for lesson in LESSONS if f"(lessons/{lesson.name})" in index] == list(SHOWN)
