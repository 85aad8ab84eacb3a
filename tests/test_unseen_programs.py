"""The programs that the autoscheduler has not seen, and the scripts that measure it on them."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

FOLDER = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)


def run(script, *words):
    command = [sys.executable, FOLDER / script, *map(str, words)]
    environment = os.environ | {"TILEWRIGHT_CPU_LEVEL": "avx512"}
    return subprocess.run(command, capture_output=True, text=True, check=False, env=environment)


def test_generated_programs_are_valid_repeatable_and_mixed_as_the_manual_says():
    from unseen.generated import generated

    programs = [generated(seed) for seed in range(150)]
    assert [each.description for each in programs[:9]] == [
        generated(n).description for n in range(9)
    ]
    large = 0
    for program in programs:
        with torch.device("meta"):
            module = program.construct().eval().to(program.dtype)
            result = module(*program.inputs("meta"))
        large += max(result.numel(), *map(math.prod, program.shapes)) > 12e6
    plain = sum(each.dtype == torch.float32 and not each.is_channels_last for each in programs)
    alone = sum(each.description.count(";") == 1 for each in programs)
    assert 95 <= plain <= 125 and 40 <= alone <= 65 and large >= 100


def test_cases_are_named_by_set_name_seed_or_range():
    from unseen.cases import ARCHITECTURES, names_of

    assert names_of(["3:5", "conv_mish", "4", "vgg16"]) == ["3", "4", "conv_mish", "vgg16"]
    assert names_of(["architectures"]) == [*ARCHITECTURES]
    with pytest.raises(SystemExit, match=r"there is no case 3:x\. The set cliffs has up2d_silu"):
        names_of(["3:x"])


def test_a_network_with_random_weights_keeps_its_activations_at_the_usual_size():
    from unseen.cases import program_named

    result = program_named("unet").module("cpu")(torch.randn(1, 3, 32, 32))
    assert result.shape == (1, 4, 32, 32) and 0.1 < result.std((2, 3)).mean() < 10


def test_a_program_is_checked_timed_and_profiled_and_a_slow_one_costs_only_itself(tmp_path):
    file = tmp_path / "run.json"
    done = run(
        *["programs.py", "conv3d_thin", "81", "--gpu-timeout=2", "--jobs=1", "--json", file],
        *["--peers=eager", "--device=cpu", "--target=cpu"],
    )
    assert done.returncode == 1 and "programs: 1 of 1 timed" in done.stdout, (
        done.stdout + done.stderr
    )
    slow, row = json.loads(file.read_text())
    assert slow["failures"] == {"race": "it did not finish in 2 s"}
    assert row["description"].startswith("float32[3, 8, 96, 96]; Conv2d(8, 64, 5, stride=2,")
    assert row["us"].keys() == {"ours", "eager"} and row["error"] <= 1
    assert "convolution" in row["kernels"][0]["name"] and row["kernels"][0]["us"] > 0


def test_kernels_are_ranked_over_their_floors_with_no_gpu(tmp_path):
    done = run("floors.py", "3", "13", "--jobs=1", "--keep", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    ranking, builds, spills, refusals = (
        each.split("\n") for each in done.stdout.strip().split("\n\n")
    )
    ratios = [float(line.partition("x")[0]) for line in ranking[1:]]
    assert len(ratios) == 2 and ratios == sorted(ratios, reverse=True) and len(builds) == 3
    assert (spills, refusals) == (["Spills", "  none"], ["Refusals", "  none"])
    assert "max_pool2d" in (tmp_path / "13.txt").read_text()


def test_a_spill_is_read_from_an_explanation():
    from floors import SPILL

    import tilewright as tw

    pipeline = tw.ops.softmax(M=8, N=32768)
    held_by_a_warp = "y.gpu_blocks(i).gpu_threads(j, 64)"
    text = tw.explain(pipeline, held_by_a_warp, target="sm_90a", detail=True)
    assert [name for name, _ in SPILL.findall(text)] == ["softmax_y"]
