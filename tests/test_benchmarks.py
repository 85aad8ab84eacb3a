"""The GPU benchmark's script, tried on the CPU at tiny sizes, and its committed records."""

import ctypes
import json
import lzma
import re
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tilewright as tw

FOLDER = Path(__file__).parents[1] / "benchmarks"
RECORDS = FOLDER / "records/h100.jsonl"


def benchmark(*words, script="gpu.py"):
    command = [sys.executable, FOLDER / script, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_case_is_scaled_checked_and_timed_and_a_failure_costs_one_contender(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "column.schedule").write_text("[cpu]\ny.split(nothing, 2)\n")
    done = benchmark(
        *["column_sum", "--scale=1.5", "--ours=untuned,hand", "--peers=eager", "--jobs=1"],
        *["--tiny", "--device=cpu", "--target=cpu"],
        *["--schedules", tmp_path, "--json", tmp_path / "run.json"],
    )
    assert done.returncode == 1 and "y has no axis nothing" in done.stdout, done.stderr
    (row,) = json.loads((tmp_path / "run.json").read_text())["rows"]
    assert (row["us"].keys(), row["bytes"]) == ({"untuned", "eager"}, 2 * (24 * 24 + 24))
    assert row["builds"]["untuned"]["share_of_allowed_error"] <= 1


def test_a_run_with_no_budget_rebuilds_what_was_tuned(tmp_path):
    pytest.importorskip("torch")

    def run(budget):
        done = benchmark(
            *["transpose", "--scale=1.5", "--ours=tuned", "--peers=eager", "--jobs=1"],
            *["--tiny", "--device=cpu", "--target=cpu", f"--budget={budget}"],
            *["--records", tmp_path / "records.jsonl", "--json", tmp_path / "run.json"],
        )
        assert done.returncode == 0 and "no record" not in done.stderr, done.stdout + done.stderr
        (row,) = json.loads((tmp_path / "run.json").read_text())["rows"]
        return row["builds"]["tuned"]["schedule"], [*row["tuning_seconds"]]

    (tuned, spent), (rebuilt, respent) = run(1), run(0)
    assert (rebuilt, spent, respent) == (tuned, ["tuned"], [])
    assert len((tmp_path / "records.jsonl").read_text().splitlines()) == 1


def test_compacting_records_keeps_every_trial_and_whatever_is_not_settled(tmp_path):
    def record(content, settled, **trials):
        place = {"target": "sm_90a", "device": "GPU", "run": 1}
        return {"content": content, **place, "settled": settled, "trials": trials}

    lines = [record("a", False, p=1, q=2), record("b", False, p=5), record("a", True, p=3), "?"]
    file = tmp_path / "records.jsonl"
    file.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    runpy.run_path(str(FOLDER / "records.py"))["compact"](file)
    kept = [*map(json.loads, file.read_text().splitlines())]
    assert kept == [record("b", False, p=5), record("a", True, p=3, q=2), "?"]


@pytest.mark.filterwarnings("error")  # A damaged or a stale record gives a warning.
def test_builds_take_their_steps_from_the_committed_records():
    def build(pipeline):
        return tw.build(pipeline, target="sm_90a", records=RECORDS, require_records=True)

    assert RECORDS.stat().st_size < 1 << 20
    build(tw.ops.matmul(dtype="bf16", M=4096, N=4096, K=4096))
    build(tw.ops.softmax(dtype="bf16", M=7500, N=998))
    with pytest.raises(tw.Error, match="its record is stale"):
        build(tw.ops.softmax(dtype="bf16", M=7500, N=997))


def test_halides_schedules_compile_with_no_gpu(tmp_path):
    pytest.importorskip("halide")
    cases = ["matmul_1024", "softmax_998", "--scale=0.7"]
    done = benchmark(tmp_path, *cases, script="halide_kernels.py")
    assert done.returncode == 0, done.stderr
    for case in ("matmul_1024@0.7", "softmax_998@0.7"):
        functions = json.loads((tmp_path / case / "kernels.json").read_text())["registers"]
        library = ctypes.CDLL(str(tmp_path / case / "kernels.so"))
        assert len(functions) > 1 and all(hasattr(library, name) for name in functions)


def row(case, failures=(), **us):
    work = {"bytes": 3e6, "flops": 0, "dtype": "bf16", "builds": {}, "tuning_seconds": {}}
    return {"case": case, "us": us, "failures": dict(failures), **work}


def replayed(folder, *rows):
    """Renders a report of `rows`. Returns the lines of its page, and the texts in its chart."""
    run = {"command": "", "device": "GPU", "versions": {}, "jobs": 1, "copy_bytes_per_second": 3e12}
    file, page, chart = folder / "run.json", folder / "page.md", folder / "chart.svg"
    file.write_text(json.dumps(run | {"rows": rows, "growth": [], "failures": {}}))
    benchmark("--replay", file, "--section=gpu", "--page", page, "--chart", chart)
    return page.read_text().splitlines(), {*ElementTree.parse(chart).getroot().itertext()}


def test_the_report_shows_losses_and_failures(tmp_path):
    lines, words = replayed(
        tmp_path,
        row("wins", eager=9.0, inductor=8.0, tuned=2.0, untuned=3.0),
        row("loses", eager=1.0, tuned=4.0),
        row("breaks", {"tuned": "wrong"}, eager=1.0, untuned=0.5),
    )
    assert "| As listed | 2 | **1.00x** | 0.25x, loses | 2.83x | 2.83x |" in lines
    assert "| wins | 9.0 | 8.0 | 2.0 | 3.0 | 1.0 | **4.00x** | 1.50x |" in lines
    assert "| Geometric mean |  |  |  |  |  | **1.00x** | 1.50x |" in lines
    assert "Failed, and so not in a mean: breaks." in lines
    assert {"4.00x", "0.25x", "8.0", "2.0"} <= words


def test_the_report_has_a_mean_for_each_scale_and_one_for_all(tmp_path):
    lines, _ = replayed(
        tmp_path,
        row("op@0.7", eager=9.0, halide=8.0, tuned=1.0),
        row("op@1.3", eager=2.0, tuned=4.0),
    )
    assert "| Times 0.7 | 1 | **8.00x** | 8.00x, op@0.7 | 8.00x | 1.00x |" in lines
    assert "| Times 0.7 and 1.3 | 2 | **2.00x** | 0.50x, op@1.3 | 4.00x | 2.00x |" in lines
    assert "| op | 8.0 | 1.0 | 1.0 | **8.00x** | 2.0 | 4.0 | 1.0 | **0.50x** |" in lines


def test_fitting_mends_a_spoiled_constant_of_the_cost_model(tmp_path):
    with lzma.open(FOLDER / "costs/trials.jsonl.xz", "rt") as lines:
        kept = [it for it in lines if json.loads(it)["case"] in ("matmul_4096", "linear_qkv")]
    trials, table = tmp_path / "trials.xz", tmp_path / "constants.cpp"
    trials.write_bytes(lzma.compress("".join(kept).encode()))
    fitted = (FOLDER.parent / "autoscheduler/cost/constants.cpp").read_text()
    table.write_text(re.sub(r"\.tensor = [^,]+", ".tensor = 2.5", fitted))

    def error(*more):
        report = benchmark(trials, "--table", table, *more, script="fit.py").stdout
        return int(re.search(r"^\| The ops .* (\d+)% \|$", report, re.MULTILINE)[1])

    assert error() > 50
    assert error("--rounds", "8") < 15
    assert float(re.search(r"\.tensor = ([^,]+)", table.read_text())[1]) < 1.5


def test_both_passes_of_an_op_and_of_a_model_with_dropout_are_checked_and_timed(tmp_path):
    pytest.importorskip("torch")
    done = benchmark(
        *["layernorm", "speech", "--peers=eager", "--jobs=1", "--json", tmp_path / "run.json"],
        *["--tiny", "--device=cpu", "--target=cpu"],
        script="training.py",
    )
    assert done.returncode == 0 and "1 of 1 ops timed" in done.stdout, done.stdout + done.stderr
    for row in json.loads((tmp_path / "run.json").read_text()):
        assert row["us"].keys() == {"ours", "eager"} and row["error"]["ours"] <= 1
